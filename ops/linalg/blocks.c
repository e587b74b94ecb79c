/* Products and lookups on weights that stay in their blocks. */
#include "exec/matmul/blocks/kernels.h"
#include "exec/matmul/quantized.h"
#include "ops/composite.h"
#include "ops/linalg/product.h"

#include <inttypes.h>

static int64_t row_length(const cf_tensor *x) { return x->shape.at[x->shape.count - 1]; }

static bool fits_f32(cf_dtype dtype) { return cf_is_float(dtype) && cf_dtype_holds(CF_F32, dtype); }

static cf_status check_blocks(cf_tensor *const in[4], int bits, int64_t block) {
    const cf_tensor *a = in[0], *packed = in[1], *scales = in[2], *zeros = in[3];
    if (bits != 2 && bits != 4 && bits != 8)
        return cf_fail(CF_ERR_ARGUMENT, "matmul_blocks: bits must be 2, 4 or 8, not %d", bits);
    if (block <= 0 || block % CF_BLOCK_MULTIPLE || block > INT32_MAX)
        return cf_fail(CF_ERR_ARGUMENT,
                       "matmul_blocks: a block must be a multiple of %d below 2^31, not %" PRId64,
                       CF_BLOCK_MULTIPLE, block);
    if (!fits_f32(a->dtype) || !fits_f32(scales->dtype) || packed->dtype != CF_U8 ||
        (zeros && zeros->dtype != CF_U8 && !fits_f32(zeros->dtype)))
        return cf_fail(CF_ERR_DTYPE, "matmul_blocks: the weights must be u8, a and the scales "
                                     "floats of up to 32 bits, and the zeros either");
    if (a->shape.count == 0) return cf_fail(CF_ERR_SHAPE, "matmul_blocks: a scalar is no matrix");
    int64_t blocks = cf_ceil_div(row_length(a), block);
    int64_t shape[] = {packed->shape.count == 3 ? packed->shape.at[0] : 1, blocks,
                       block * bits / 8};
    for (int i = 1; i < 4; i++) {
        cf_dims want = cf_dims_of(shape, i == 1 ? 3 : 2);
        if (in[i] && !cf_dims_equal(in[i]->shape, want))
            return cf_fail(CF_ERR_SHAPE, "matmul_blocks: beside %s, %s should be %s",
                           cf_describe(a).text, cf_describe(in[i]).text,
                           cf_describe_shape(in[i]->dtype, want).text);
    }
    return CF_OK;
}

static cf_status check_activations(const char *name, cf_dtype activations, int64_t block) {
    if (activations != CF_F32 && activations != CF_I8)
        return cf_fail(CF_ERR_ARGUMENT, "%s: the activations must be f32 or i8", name);
    if (activations == CF_I8 && block % CF_UNIT)
        return cf_fail(CF_ERR_ARGUMENT,
                       "%s: i8 activations need blocks that are a multiple of %d, not %" PRId64,
                       name, CF_UNIT, block);
    return CF_OK;
}

/* `in` is a and the operands of the weights, of which the last may be NULL. */
static cf_tensor *record_product(cf_tensor **in, int count, cf_format_id format, int64_t block,
                                 cf_dtype activations) {
    const cf_tensor *a = in[0];
    const int64_t n = in[1]->shape.at[0], k = row_length(a);
    cf_extents shape = {0};
    cf_extents_add_all(&shape, a->shape.at, a->shape.count - 1);
    cf_extents_add(&shape, n);
    if (a->size == 0 || n == 0)
        return cf_empty_product(in, (size_t)count, a->dtype, cf_extents_dims(&shape));
    cf_scope *scope = cf_scope_open();
    in[0] = cf_as(in[0], CF_F32);
    const int64_t attrs[] = {1,
                             a->size / k,
                             n,
                             k,
                             [4 + CF_BLOCKS_FORMAT] = format,
                             [4 + CF_BLOCKS_LENGTH] = block,
                             [4 + CF_BLOCKS_ON_BYTES] = activations == CF_I8};
    cf_tensor *product = cf_record(&(cf_recipe){.op = CF_OP_MATMUL_BLOCKS,
                                                .dtype = CF_F32,
                                                .shape = cf_extents_dims(&shape),
                                                .attrs = cf_dims_of(attrs, CF_COUNT(attrs)),
                                                .in = in,
                                                .input_count = count - !in[count - 1]});
    return cf_scope_return(scope, cf_as(product, a->dtype));
}

cf_tensor *cf_matmul_blocks_with(cf_tensor *a, cf_tensor *packed, cf_tensor *scales,
                                 cf_tensor *zeros, int bits, int64_t block, cf_dtype activations) {
    cf_tensor *in[] = {a, packed, scales, zeros};
    cf_tensor *failed = cf_unusable_of("matmul_blocks", in, 3, 4);
    if (failed) return failed;
    if (check_blocks(in, bits, block) != CF_OK ||
        check_activations("matmul_blocks", activations, block) != CF_OK)
        return cf_poison_last();
    return record_product(in, 4, cf_format_of_bits(bits, zeros != NULL), block, activations);
}

cf_tensor *cf_matmul_blocks(cf_tensor *a, cf_tensor *packed, cf_tensor *scales, cf_tensor *zeros,
                            int bits, int64_t block) {
    return cf_matmul_blocks_with(a, packed, scales, zeros, bits, block, CF_F32);
}

const char *cf_packed_format_name(int gguf_type) {
    for (int id = 0; gguf_type >= 0 && id < CF_FORMAT_COUNT; id++)
        if (cf_block_formats[id].gguf_type == gguf_type) return cf_block_formats[id].name;
    return NULL;
}

/* NULL, with the error set, if products do not take it. */
static const cf_block_format *find_format(const char *name, const char *format) {
    const cf_block_format *found = cf_gguf_format(format);
    if (!found)
        cf_fail(CF_ERR_UNSUPPORTED, "%s: products do not take the format '%.200s'", name,
                format ? format : "");
    return found;
}

cf_status cf_packed_format_size(const char *format, int64_t *length, int64_t *bytes) {
    const cf_block_format *found = find_format("packed_format_size", format);
    if (!found) return CF_ERR_UNSUPPORTED;
    if (length) *length = found->length;
    if (bytes) *bytes = found->bytes;
    return CF_OK;
}

static cf_status check_rows(const char *name, cf_tensor *bytes) {
    CF_TRY(cf_check_operand(name, "the weights", bytes, CF_TAKES_INT, 2, 2));
    if (bytes->dtype == CF_U8) return CF_OK;
    return cf_fail(CF_ERR_DTYPE, "%s: the weights must be u8, not %s", name,
                   cf_describe(bytes).text);
}

static cf_status check_packed(const cf_tensor *a, cf_tensor *bytes, const cf_block_format *format) {
    CF_TRY(check_rows("matmul_packed", bytes));
    if (!fits_f32(a->dtype))
        return cf_fail(CF_ERR_DTYPE, "matmul_packed: needs floats of up to 32 bits, not %s",
                       cf_describe(a).text);
    if (a->shape.count == 0) return cf_fail(CF_ERR_SHAPE, "matmul_packed: a scalar is no matrix");
    const int64_t k = row_length(a);
    if (k % format->length == 0 && k / format->length * format->bytes == row_length(bytes))
        return CF_OK;
    return cf_fail(
        CF_ERR_SHAPE, "matmul_packed: cannot multiply %s by %s: %s has %d values in every %d bytes",
        cf_describe(a).text, cf_describe(bytes).text, format->name, format->length, format->bytes);
}

cf_tensor *cf_matmul_packed(cf_tensor *a, cf_tensor *bytes, const char *format,
                            cf_dtype activations) {
    cf_tensor *in[] = {a, bytes}, *failed = cf_unusable("matmul_packed", in, 2);
    if (failed) return failed;
    const cf_block_format *found = find_format("matmul_packed", format);
    if (!found || check_packed(a, bytes, found) != CF_OK ||
        check_activations("matmul_packed", activations, found->length) != CF_OK)
        return cf_poison_last();
    return record_product(in, 2, (cf_format_id)(found - cf_block_formats), found->length,
                          activations);
}

cf_tensor *cf_select_packed(cf_tensor *bytes, cf_tensor *indices, const char *format) {
    cf_composite op = cf_composite_begin();
    if (check_rows("select_packed", bytes) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, cf_dequantize_packed(cf_select(bytes, 0, indices), format));
}
