/* What the products of bytes share. A microkernel's left operand holds a' = a + bias_a, where the
 * bias is 0, or the 128 that changes a byte's sign. */
#ifndef CF_EXEC_MATMUL_BYTES_H
#define CF_EXEC_MATMUL_BYTES_H

#include "exec/matmul/block.h"

/* Sets the product's left_zero and right_is_centred. */
void cf_read_zero_points(cf_product *product);

/* `count` zero points from number `first`; `to` has room for whole vectors. */
void cf_read_zeros(const cf_product *product, cf_lines zeros, int64_t first, int64_t count,
                   uint32_t *to);

/* The same for a panel's columns, with 0 after them. `to` has room for the widest panel. */
void cf_read_column_zeros(const cf_product *product, cf_patch panel, uint32_t *to);

/* Whether the left operand is stored `as` a microkernel takes it. */
bool cf_left_is(const cf_product *product, cf_dtype as);

/* Writes whole vectors of a' from contiguous elements of the left operand. */
void cf_convert_left(const cf_product *product, cf_dtype as, char *to, const char *from,
                     int64_t count);

/* The left operand's values are those of its zero points' dtype, however they are stored. */
static inline bool cf_left_is_signed(const cf_product *product) {
    const cf_lines *zeros = &product->zero_points[0];
    return cf_dtype_has(zeros->data ? zeros->dtype : product->left.matrix.dtype, CF_HAS_SIGN);
}

static inline uint32_t cf_left_bias(const cf_product *product) {
    return (uint32_t)(128 * (cf_left_is_signed(product) - (product->kernel->a == CF_I8)));
}

#endif
