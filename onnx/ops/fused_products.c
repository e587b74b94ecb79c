/* Matrix products of quantised operands, and those with a scale or an activation built in. */
#include "onnx/ops/gates.h"
#include "onnx/ops/quantization.h"

#include <inttypes.h>

/* A vector goes along `axis` of a matrix; a parameter of more axes is laid out already. */
static cf_tensor *matrix_parameter(cf_import *node, int index, cf_tensor *matrix, int axis) {
    if (index < 0) return NULL;
    cf_tensor *parameter = cf_input(node, index);
    if (rank_of(parameter) > 1 && cf_tensor_size(parameter) != 1) return parameter;
    return cf_axis_parameter(node, index, matrix, axis);
}

static cf_quantized operand(cf_import *node, cf_tensor *values, int scale, int zero, int axis) {
    return (cf_quantized){values, matrix_parameter(node, scale, values, axis),
                          matrix_parameter(node, zero, values, axis)};
}

cf_quantized cf_left_operand(cf_import *node, int values, int scale, int zero) {
    return operand(node, cf_input(node, values), scale, zero, -2);
}

cf_quantized cf_right_operand(cf_import *node, int values, int scale, int zero) {
    return operand(node, cf_input(node, values), scale, zero, -1);
}

static cf_tensor *sums_of(cf_quantized a, cf_quantized b) {
    return cf_matmul_integer(a.values, a.zero, b.values, b.zero);
}

/* The scale of sums_of(a, b). An operand that is a vector leaves them no axis of rows, or none of
 * columns. */
static cf_tensor *scale_of(cf_quantized a, cf_quantized b) {
    cf_tensor *scale = cf_mul(converted(a.scale, CF_F32), converted(b.scale, CF_F32));
    int rank = rank_of(scale);
    if (rank < 2) return scale;
    if (rank_of(b.values) == 1) return entry_of(scale, rank - 1, 0);
    return rank_of(a.values) == 1 ? entry_of(scale, rank - 2, 0) : scale;
}

cf_tensor *cf_quantized_product(cf_quantized a, cf_quantized b) {
    return cf_mul(converted(sums_of(a, b), CF_F32), scale_of(a, b));
}

static cf_tensor *import_matmul_integer(cf_import *node) {
    return sums_of(cf_left_operand(node, 0, -1, 2), cf_right_operand(node, 1, -1, 3));
}

static cf_tensor *import_matmul_integer16(cf_import *node) {
    if (!cf_expect_integers(node, 0) || !cf_expect_integers(node, 1)) return NULL;
    bool is_signed =
        cf_dtype_is_signed(cf_input_dtype(node, 0)) || cf_dtype_is_signed(cf_input_dtype(node, 1));
    cf_dtype dtype = is_signed ? CF_I32 : CF_U32;
    return cf_matmul(converted(cf_input(node, 0), dtype), converted(cf_input(node, 1), dtype));
}

static cf_tensor *import_qlinear_matmul(cf_import *node) {
    cf_quantized a = cf_left_operand(node, 0, 1, 2), b = cf_right_operand(node, 3, 4, 5);
    return cf_requantized_output(node, sums_of(a, b), scale_of(a, b), 6);
}

static cf_tensor *import_matmul_integer_to_float(cf_import *node) {
    cf_tensor *y =
        cf_quantized_product(cf_left_operand(node, 0, 2, 4), cf_right_operand(node, 1, 3, 5));
    return converted(plus_optional(y, cf_input(node, 6)), cf_input_dtype(node, 2));
}

static cf_tensor *import_dynamic_quantize_matmul(cf_import *node) {
    cf_tensor *y = cf_quantized_product(cf_quantize_dynamic(cf_input(node, 0)),
                                        cf_right_operand(node, 1, 2, 3));
    return plus_optional(y, cf_input(node, 4));
}

static cf_tensor *oriented(cf_import *node, cf_tensor *x, const char *flag) {
    return cf_attr_int(node, flag, 0) && rank_of(x) > 1 ? cf_transpose(x) : x;
}

static cf_tensor *import_qgemm(cf_import *node) {
    if (!cf_expect_rank(node, 0, 2, 2) || !cf_expect_rank(node, 3, 2, 2)) return NULL;
    cf_quantized a = operand(node, oriented(node, cf_input(node, 0), "transA"), 1, 2, -2);
    cf_quantized b = operand(node, oriented(node, cf_input(node, 3), "transB"), 4, 5, -1);
    cf_tensor *sums = plus_optional(sums_of(a, b), cf_input(node, 6));
    cf_tensor *scale = scaled(scale_of(a, b), cf_attr_float(node, "alpha", 1));
    if (cf_has_input(node, 7)) return cf_requantized_output(node, sums, scale, 7);
    return cf_mul(converted(sums, CF_F32), scale);
}

/* With g_idx each feature names its own block, so the weights are dequantised whole. */
static cf_tensor *regrouped_weights(cf_import *node, cf_quantized w, int bits, int64_t k) {
    cf_tensor *blocks = never_negative(part_of(cf_input(node, 4), 0, 0, k));
    cf_tensor *codes = merge_axes(w.values, 1, 3);
    codes = part_of(cf_unpack_fields(codes, bits, extent_of(codes, 1) * (8 / bits)), 1, 0, k);
    return cf_transpose(
        cf_dequantize(codes, cf_select(widened(w.scale), 1, blocks),
                      w.zero ? cf_select(w.zero, 1, blocks) : cf_int(1 << (bits - 1))));
}

/* accuracy_level allows the activations to be rounded, and 4 allows bytes. Exact ones meet every
 * level. */
static cf_dtype nbits_activations(cf_import *node, int64_t block) {
    return cf_attr_int(node, "accuracy_level", 0) == 4 && block % 32 == 0 ? CF_I8 : CF_F32;
}

static cf_tensor *import_matmul_nbits(cf_import *node) {
    int64_t k = count_attr(node, "K", 1), n = count_attr(node, "N", 1);
    int64_t block = count_attr(node, "block_size", 1);
    int bits = cf_bits_attr(node, "bits", 4);
    cf_tensor *a = cf_input(node, 0), *zeros = cf_input(node, 3);
    if (extent_of(a, -1) != k)
        return cf_refuse(node, CF_ERR_SHAPE, "K is %" PRId64 ", but A has rows of %" PRId64, k,
                         extent_of(a, -1));
    if (cf_tensor_size(cf_input(node, 1)) == 0) { /* An adapter that is left out. */
        cf_tensor *nothing = cf_zeros(cf_import_device(node), cf_tensor_dtype(a), CF_DIMS(0, n));
        return plus_optional(cf_matmul(part_of(a, -1, 0, 0), nothing), cf_input(node, 5));
    }
    int64_t blocks = cf_ceil_div(k, block);
    if (zeros && cf_tensor_dtype(zeros) == CF_U8)
        zeros = cf_unpack_fields(cf_reshape(zeros, CF_DIMS(n, cf_ceil_div(blocks * bits, 8))), bits,
                                 blocks);
    else if (zeros)
        zeros = cf_reshape(zeros, CF_DIMS(n, blocks));
    cf_tensor *packed = cf_reshape(cf_input(node, 1), CF_DIMS(n, blocks, block * bits / 8));
    cf_tensor *scales = cf_reshape(cf_input(node, 2), CF_DIMS(n, blocks));
    cf_tensor *wide = widened_if_float(a);
    cf_tensor *y =
        cf_has_input(node, 4)
            ? cf_matmul(wide,
                        regrouped_weights(node, (cf_quantized){packed, scales, zeros}, bits, k))
            : cf_matmul_blocks_with(wide, packed, scales, zeros, bits, block,
                                    nbits_activations(node, block));
    return cast_like(plus_optional(y, cf_input(node, 5)), a);
}

/* bitsandbytes' weights: a flat run of 4-bit codes, high bits first, each of which picks one of 16
 * levels for its block's largest magnitude to scale. */
static cf_tensor *import_matmul_bnb4(cf_import *node) {
    enum { FP4, NF4, KINDS, CODES = 16 };
    // clang-format off
    static const float levels[KINDS][CODES] = {
        [FP4] = {0, 1 / 192.f, 2 / 3.f, 1, 1 / 3.f, 0.5f, 1 / 6.f, 0.25f,
                 -0.f, -1 / 192.f, -2 / 3.f, -1, -1 / 3.f, -0.5f, -1 / 6.f, -0.25f},
        [NF4] = {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f,
                 -0.091050036f, 0, 0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f,
                 0.562617f, 0.72295684f, 1}};
    // clang-format on
    int64_t k = count_attr(node, "K", 1), n = count_attr(node, "N", 1);
    int64_t block = count_attr(node, "block_size", 1), blocks = cf_ceil_div(n * k, block);
    int kind = cf_attr_flag(node, "quant_type", false);
    if (!cf_expect_extents(node, 1, CF_DIMS(cf_ceil_div(n * k, 2))) ||
        !cf_expect_extents(node, 2, CF_DIMS(blocks)))
        return NULL;
    float pairs[CODES * CODES][2];
    for (int byte = 0; byte < CODES * CODES; byte++) {
        pairs[byte][0] = levels[kind][byte / CODES];
        pairs[byte][1] = levels[kind][byte % CODES];
    }
    cf_tensor *table =
        cf_from_data(cf_import_device(node), CF_F32, CF_DIMS(CODES * CODES, 2), pairs);
    cf_tensor *flat = merge_axes(cf_select(table, 0, cf_input(node, 1)), 0, 2);
    flat = cf_pad_one_axis(flat, 0, 0, blocks * block - extent_of(flat, 0), NULL);
    cf_tensor *scales = insert_axis(converted(cf_input(node, 2), CF_F32), 1);
    flat = merge_axes(cf_mul(split_axis(flat, 0, CF_DIMS(blocks, block)), scales), 0, 2);
    cf_tensor *weights = split_axis(part_of(flat, 0, 0, n * k), 0, CF_DIMS(n, k));
    if (cf_attr_flag(node, "transB", true)) weights = cf_transpose(weights);
    cf_tensor *a = cf_input(node, 0);
    return cast_like(cf_matmul(converted(a, CF_F32), weights), a);
}

/* Transposing the batch moves the first axis to just before the last. */
static cf_tensor *fused_operand(cf_import *node, int index, const char *batch, const char *matrix) {
    cf_tensor *x = cf_input(node, index);
    if (cf_attr_int(node, batch, 0) && cf_expect_rank(node, index, 3, CF_MAX_RANK))
        x = cf_move_axis(x, 0, rank_of(x) - 2);
    return oriented(node, x, matrix);
}

/* FusedMatMul, and FusedGemm with its third input and its activation. */
static cf_tensor *import_fused_product(cf_import *node) {
    cf_tensor *a = fused_operand(node, 0, "transBatchA", "transA");
    cf_tensor *b = fused_operand(node, 1, "transBatchB", "transB");
    /* A product that only fits its dtype once it is scaled must not be rounded before that. */
    cf_tensor *y = scaled(cf_matmul(widened(a), widened(b)), cf_attr_float(node, "alpha", 1));
    double weight = cf_attr_float(node, "beta", 1);
    if (cf_has_input(node, 2) && weight != 0)
        y = cf_add(y, scaled(cast_like(cf_input(node, 2), y), weight));
    if (*cf_attr_string(node, "activation", "")) {
        const char *name =
            cf_has_attr(node, "activation_gamma") ? "activation_gamma" : "activation_beta";
        double alpha = cf_attr_float(node, "activation_alpha", 0);
        double beta = cf_attr_float(node, name, 0);
        cf_reals first = {cf_has_attr(node, "activation_alpha"), &alpha};
        cf_reals second = {cf_has_attr(node, name), &beta};
        y = cf_activate(
            y, cf_gate_named(node, cf_attr_string(node, "activation", ""), &first, &second));
    }
    return cast_like(y, a);
}

#define GEMM "alpha:f transA:i transB:i"

// clang-format off
const cf_importer cf_fused_product_importers[] = {
    {"MatMulInteger", 10, {2, 4}, 1, "", import_matmul_integer, 0},
    {"QLinearMatMul", 10, {8, 8}, 1, "", import_qlinear_matmul, 0},
    {"com.microsoft.MatMulIntegerToFloat", 1, {4, 7}, 1, "", import_matmul_integer_to_float, 0},
    {"com.microsoft.DynamicQuantizeMatMul", 1, {3, 5}, 1, "", import_dynamic_quantize_matmul, 0},
    {"com.microsoft.QGemm", 1, {6, 9}, 1, GEMM, import_qgemm, 0},
    {"com.microsoft.MatMulNBits", 1, {3, 6}, 1,
     "K:i! N:i! accuracy_level:i bits:i block_size:i! weight_prepacked:i=0", import_matmul_nbits, 0},
    {"com.microsoft.MatMulBnb4", 1, {3, 3}, 1,
     "K:i! N:i! block_size:i! quant_type:i! training_mode:i=0 transB:i", import_matmul_bnb4, 0},
    {"com.microsoft.FusedMatMul", 1, {2, 2}, 1, GEMM " transBatchA:i transBatchB:i",
     import_fused_product, 0},
    {"com.microsoft.FusedGemm", 1, {2, 3}, 1,
     GEMM " activation:s activation_alpha:f activation_beta:f activation_gamma:f beta:f",
     import_fused_product, 0},
    {"com.microsoft.TransposeMatMul", 1, {2, 2}, 1, GEMM, import_fused_product, 0},
    {"com.microsoft.MatMulInteger16", 1, {2, 2}, 1, "", import_matmul_integer16, 0},
    {0},
};
// clang-format on
