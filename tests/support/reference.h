/* Tensor ops done an element at a time, straight from their definitions, with nothing of the
 * engine's but the names of the dtypes. Results are allocated with malloc, for reference_free. */
#ifndef CF_TESTS_SUPPORT_REFERENCE_H
#define CF_TESTS_SUPPORT_REFERENCE_H

#include "tests/support/oracle.h"

typedef struct {
    cf_dtype dtype;
    int rank;
    int64_t shape[CF_MAX_RANK];
    int64_t size;
    uint64_t *bits;
    bool fails; /* Computing it is an error. */
} reference;

typedef enum {
    REF_ADD,
    REF_MUL,
    REF_MIN,
    REF_MAX,
    REF_SUB,
    REF_DIV,
    REF_LESS,
    REF_OPS
} reference_op;

reference reference_new(cf_dtype dtype, int rank, const int64_t *shape);
void reference_free(reference *x);

reference reference_cast(const reference *x, cf_dtype to, cf_cast_mode mode);
/* These two broadcast. */
reference reference_binary(reference_op op, const reference *a, const reference *b);
reference reference_where(const reference *condition, const reference *a, const reference *b);
/* Element (i, j, ...) is x's row-major element offset + i * strides[0] + ... */
reference reference_view(const reference *x, int rank, const int64_t *shape, const int64_t *strides,
                         int64_t offset);
reference reference_cat(const reference *a, const reference *b, int axis);
/* In the order that docs/numerics.md gives. Keeps the axis, as an extent of 1. */
reference reference_reduce(reference_op op, const reference *x, int axis);
/* Of two integer matrices. */
reference reference_matmul(const reference *a, const reference *b);

/* The product of the extents after `axis`. */
int64_t reference_stride(const reference *x, int axis);

#endif
