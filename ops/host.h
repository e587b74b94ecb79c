/* For an op that does work of its own while it records. These need an open scope. */
#ifndef CF_OPS_HOST_H
#define CF_OPS_HOST_H

#include "ops/composite.h"

/* A new tensor of zeros, with *elements for the op to fill in before it records on it. If the
 * tensor carries an error, *elements is NULL. */
cf_tensor *cf_table(cf_device *device, cf_dtype dtype, cf_dims shape, void *elements);

/* Zeroed memory that the scope owns, and that counts against the device's limit. NULL on failure,
 * with the error set. */
void *cf_scope_memory(cf_device *device, int64_t count, size_t size);

typedef double __attribute__((aligned(1))) cf_unaligned_double;

/* Evaluates x as f64. The elements last as long as the scope. */
cf_status cf_read_doubles(cf_tensor *x, const cf_unaligned_double **elements);

/* Adds about so many nanoseconds to *spent, which starts at 0, and now and then asks whether the
 * run has been cancelled. */
cf_status cf_spend(int64_t *spent, int64_t nanoseconds);

#endif
