/* Reads the operands and zero points of a product of bytes. */
#include "exec/matmul/bytes.h"
#include "exec/matmul/weights.h"

#include <string.h>

/* On their way to bytes, so many lines of a panel or elements of a row are widened at a time. */
enum { STAGED_LINES = 64, STAGED_ELEMENTS = 512 };

void cf_read_vnni(const cf_matmul_operand *right, cf_patch patch, char *to) {
    _Alignas(CF_ALIGNMENT) char staged[STAGED_LINES * CF_MAX_PANEL_BYTES + CF_SPARE_BYTES];
    const int32_t bias = cf_vnni_bias(right->matrix.dtype);
    for (int64_t end = patch.k + patch.depth; patch.k < end; patch.k += STAGED_LINES) {
        patch.depth = cf_min64(STAGED_LINES, end - patch.k);
        CF_ISA_PICK(right->isa, cf_bytes)
            ->pack_panel(to, cf_wide_panel(right, patch, staged), patch.depth, 4 * right->width,
                         bias);
        to += STAGED_LINES * right->width;
    }
}

void cf_read_zeros(const cf_product *product, cf_lines zeros, int64_t first, int64_t count,
                   uint32_t *to) {
    to[0] = 0;
    if (zeros.data) {
        zeros.data += first * zeros.stride;
        product->right.kernels->widen((cf_target){(char *)to, 0, CF_I32}, zeros, 1,
                                      zeros.stride ? count : 1);
    }
    for (int64_t i = 1; !zeros.stride && i < count; i++)
        to[i] = to[0];
}

void cf_read_column_zeros(const cf_product *product, cf_patch panel, uint32_t *to) {
    memset(to, 0, CF_MAX_PANEL_BYTES);
    cf_read_zeros(product, product->zero_points[1],
                  panel.entry * product->right.extent + panel.outer, panel.count, to);
}

void cf_read_zero_points(cf_product *product) {
    uint32_t first[CF_MAX_PANEL_BYTES / 4];
    cf_read_zeros(product, product->zero_points[0], 0, 1, first);
    product->left_zero = first[0] + cf_left_bias(product);
    const cf_lines right = product->zero_points[1];
    cf_read_zeros(product, right, 0, 1, first);
    product->right_is_centred = (int32_t)first[0] == -cf_vnni_bias(product->right.matrix.dtype) &&
                                (!right.data || memcmp(right.data, right.data + 1,
                                                       (size_t)product->right_zero_count - 1) == 0);
}

bool cf_left_is(const cf_product *product, cf_dtype as) {
    return product->left.matrix.dtype == as && as != CF_I16 &&
           cf_left_is_signed(product) == (as == CF_I8);
}

void cf_convert_left(const cf_product *product, cf_dtype as, char *to, const char *from,
                     int64_t count) {
    const cf_byte_kernels *kernels = CF_ISA_PICK(product->left.isa, cf_bytes);
    const cf_dtype stored = product->left.matrix.dtype;
    const bool is_signed = cf_left_is_signed(product);
    if (stored == CF_U8 || stored == CF_I8) {
        kernels->convert_row(to, as, from, count, is_signed);
        return;
    }
    for (int64_t i = 0; i < count; i += STAGED_ELEMENTS) {
        int32_t wide[STAGED_ELEMENTS];
        char narrow[STAGED_ELEMENTS];
        int64_t length = cf_min64(STAGED_ELEMENTS, count - i);
        product->left.kernels->widen((cf_target){(char *)wide, 0, CF_I32},
                                     (cf_lines){from + i * cf_dtypes[stored].size, 0, stored}, 1,
                                     length);
        kernels->narrow_row(narrow, wide, length);
        kernels->convert_row(to + i * cf_dtypes[as].size, as, narrow, length, is_signed);
    }
}
