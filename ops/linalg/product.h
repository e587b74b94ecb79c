/* What the ops that are built on a matrix product share. */
#ifndef CF_OPS_LINALG_PRODUCT_H
#define CF_OPS_LINALG_PRODUCT_H

#include "castfuse/linalg.h"
#include "castfuse/ops.h"
#include "graph/tensor.h"

/* A shape, or another list with an entry for each axis, under construction. */
typedef struct {
    int count;
    int64_t at[CF_MAX_RANK];
} cf_extents;

static inline cf_dims cf_dims_in(const cf_extents *list) {
    return cf_dims_of(list->at, list->count);
}
static inline void cf_extents_add(cf_extents *list, int64_t value) {
    list->at[list->count++] = value;
}

static inline void cf_extents_add_all(cf_extents *list, const int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        cf_extents_add(list, values[i]);
}

/* The product of some extents of a shape that is valid, and so cannot overflow. */
static inline int64_t cf_extents_product(const int64_t *extents, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product *= extents[i];
    return product;
}

/* As cf_unusable, for operands of which those after the first `required` may be NULL. */
cf_tensor *cf_unusable_of(const char *name, cf_tensor *const *operands, int required, int count);

/* Whether `shape` broadcasts to `target` without making it larger. */
bool cf_broadcasts_to(cf_dims shape, cf_dims target);

/* The number dtype that operands promote to. Those that are NULL are passed over. */
cf_status cf_product_dtype(const char *name, cf_tensor *const *operands, int count,
                           cf_dtype *dtype);

/* f32, f64, i32 or i64. */
cf_dtype cf_accumulator(cf_dtype dtype);

/* A cast, unless x has that dtype. The result is borrowed, so this needs an open scope. */
cf_tensor *cf_in_dtype(cf_tensor *x, cf_dtype dtype);

/* x as `dtype`, and then in the dtype that that accumulates in. */
cf_tensor *cf_accumulable(cf_tensor *x, cf_dtype dtype);

/* a as [batch, m, k] times b as [batch, k, n], both in one accumulator dtype, as `shape`. Any
 * extent may be 0. */
cf_tensor *cf_record_product(cf_tensor *a, cf_tensor *b, int64_t batch, int64_t k, cf_dims shape);

#endif
