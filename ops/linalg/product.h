/* What the ops that are built on a matrix product share. */
#ifndef CF_OPS_LINALG_PRODUCT_H
#define CF_OPS_LINALG_PRODUCT_H

#include "castfuse/linalg.h"
#include "ops/compose.h"

/* As cf_unusable, for operands of which those after the first `required` may be NULL. */
cf_tensor *cf_unusable_of(const char *name, cf_tensor *const *operands, int required, int count);

/* The dtype that operands of one device promote to. The last one may be NULL. */
cf_status cf_product_dtype(const char *name, cf_tensor *const *operands, size_t count,
                           unsigned takes, cf_dtype *dtype);

/* f32, f64, i32 or i64. */
cf_dtype cf_accumulator(cf_dtype dtype);

/* x as `dtype`, and then in the dtype that that accumulates in. */
cf_tensor *cf_accumulable(cf_tensor *x, cf_dtype dtype);

/* The zeros that a product with an empty operand comes to. They still depend on the operands, of
 * which any but the first may be NULL, so that an error in computing one is found. */
cf_tensor *cf_empty_product(cf_tensor *const *operands, size_t count, cf_dtype dtype,
                            cf_dims shape);

/* a as [batch, m, k] times b as [batch, k, n], both in one accumulator dtype, as `shape`. Any
 * extent may be 0. */
cf_tensor *cf_record_product(cf_tensor *a, cf_tensor *b, int64_t batch, int64_t k, cf_dims shape);

#endif
