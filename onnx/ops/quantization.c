/* Into and out of quantised form, and the ops that do both around a float op. */
#include "onnx/ops/quantization.h"

#include "onnx/ops/window.h"

#include <inttypes.h>

cf_tensor *cf_whole_parameter(cf_import *node, int index) {
    cf_tensor *parameter = cf_input(node, index);
    if (!parameter) return NULL;
    if (cf_tensor_size(parameter) == 1) return cf_reshape(parameter, CF_NO_DIMS);
    return cf_refuse(node, CF_ERR_SHAPE, "input %d has %" PRId64 " elements, not 1", index,
                     cf_tensor_size(parameter));
}

cf_tensor *cf_axis_parameter(cf_import *node, int index, const cf_tensor *x, int64_t axis) {
    cf_tensor *parameter = cf_input(node, index);
    if (!parameter || cf_tensor_size(parameter) == 1 || rank_of(x) == 0)
        return cf_whole_parameter(node, index);
    int along = cf_axis_in(node, axis, rank_of(x));
    cf_expect_extents(node, index, CF_DIMS(extent_of(x, along)));
    return cf_along_axis(parameter, along, rank_of(x));
}

cf_tensor *cf_requantized_output(cf_import *node, cf_tensor *sums, cf_tensor *scale, int index) {
    cf_tensor *step = cf_div(widened(scale), widened(cf_whole_parameter(node, index)));
    return cf_requantize(sums, step, cf_whole_parameter(node, index + 1));
}

static cf_tensor *import_dynamic_quantize(cf_import *node) {
    cf_quantized q = cf_quantize_dynamic(cf_input(node, 0));
    cf_set_output(node, 1, q.scale);
    cf_set_output(node, 2, q.zero);
    return q.values;
}

/* Gives each block along `axis` an axis of its own, over which its parameters broadcast. */
static cf_quantized split_blocks(cf_quantized q, int axis, int64_t block) {
    int64_t extent = extent_of(q.values, axis), blocks = cf_ceil_div(extent, block);
    block = cf_min64(block, extent);
    cf_tensor *whole = cf_pad_one_axis(q.values, axis, 0, blocks * block - extent, NULL);
    return (cf_quantized){split_axis(whole, axis, CF_DIMS(blocks, block)),
                          insert_axis(q.scale, axis + 1),
                          q.zero ? insert_axis(q.zero, axis + 1) : NULL};
}

static cf_tensor *join_blocks(cf_tensor *y, int axis, int64_t extent) {
    return part_of(merge_axes(y, axis, axis + 2), axis, 0, extent);
}

/* The shape of the parameters that x has in blocks along `axis`. */
static dim_list blocked_shape(cf_tensor *x, int axis, int64_t block) {
    dim_list shape = {0};
    append_all(&shape, cf_tensor_shape(x));
    shape.at[axis] = cf_ceil_div(shape.at[axis], block);
    return shape;
}

static cf_tensor *quantize(cf_import *node, cf_quantized q) {
    cf_dtype to = cf_attr_dtype(node, "output_dtype", q.zero ? cf_tensor_dtype(q.zero) : CF_U8);
    if (q.zero && cf_tensor_dtype(q.zero) != to)
        return cf_refuse(node, CF_ERR_DTYPE, "output_dtype is not the zero point's dtype");
    cf_dtype usual = cf_tensor_dtype(q.scale);
    if (usual == CF_F8E8M0 || !cf_dtype_is_float(usual)) usual = working_dtype(q.scale);
    cf_dtype precision = cf_attr_dtype(node, "precision", usual);
    cf_tensor *x = converted(q.values, precision), *scale = converted(q.scale, precision);
    if (!cf_dtype_is_float(to) || cf_attr_flag(node, "saturate", true))
        return cf_quantize(x, scale, q.zero, to);
    return converted(plus_optional(cf_div(widened(x), widened(scale)), q.zero), to);
}

static cf_tensor *dequantize(cf_import *node, cf_quantized q) {
    cf_dtype given = cf_tensor_dtype(q.scale);
    cf_dtype to = cf_attr_dtype(node, "output_dtype", given == CF_F8E8M0 ? CF_F32 : given);
    return converted(cf_dequantize(q.values, to == given ? q.scale : widened(q.scale), q.zero), to);
}

/* QuantizeLinear if the variant is true, and else DequantizeLinear. */
static cf_tensor *import_linear(cf_import *node) {
    cf_tensor *(*convert)(cf_import *, cf_quantized) = cf_variant(node) ? quantize : dequantize;
    cf_tensor *x = cf_input(node, 0);
    int64_t named = cf_attr_int(node, "axis", 1);
    int64_t block = cf_bounded(node, "block_size", cf_attr_int(node, "block_size", 0), 0);
    if (block == 0 || cf_tensor_size(cf_input(node, 1)) == 1)
        return convert(node, (cf_quantized){x, cf_axis_parameter(node, 1, x, named),
                                            cf_axis_parameter(node, 2, x, named)});
    int axis = cf_axis_in(node, named, rank_of(x));
    dim_list shape = blocked_shape(x, axis, block);
    if (!cf_expect_extents(node, 1, as_dims(&shape)) ||
        !cf_expect_extents(node, 2, as_dims(&shape)))
        return NULL;
    cf_quantized q = {x, cf_input(node, 1), cf_input(node, 2)};
    return join_blocks(convert(node, split_blocks(q, axis, block)), axis, extent_of(x, axis));
}

cf_tensor *cf_unpack_fields(cf_tensor *packed, int bits, int64_t count) {
    return bits == 8 ? packed : cf_unpack_codes(packed, -1, 1 << bits, 1, count);
}

int cf_bits_attr(cf_import *node, const char *name, int otherwise) {
    int64_t bits = cf_attr_int(node, name, otherwise);
    if (bits == 2 || bits == 4 || bits == 8) return (int)bits;
    cf_refuse(node, CF_ERR_UNSUPPORTED, "%s=%" PRId64 " is not implemented", name, bits);
    return 8;
}

/* The parameters of the gathered entries. One entry may stand for all. */
static cf_tensor *gather_parameter(cf_import *node, int index, int axis, cf_tensor *indices) {
    cf_tensor *parameter = cf_input(node, index);
    if (!parameter) return NULL;
    return cf_select(parameter, axis,
                     extent_of(parameter, axis) == 1 ? cf_mul(indices, cf_int(0)) : indices);
}

/* Only the gathered entries are unpacked and scaled, so the table stays narrow. An index that is
 * out of range gives zeros. */
static cf_tensor *import_gather_block_quantized(cf_import *node) {
    if (!cf_expect_integers(node, 1)) return NULL;
    cf_tensor *table = cf_input(node, 0), *given = converted(cf_input(node, 1), CF_I64);
    int rank = rank_of(table);
    int gathered = cf_axis_in(node, cf_attr_int(node, "gather_axis", 0), rank);
    int axis = cf_axis_in(node, cf_attr_int(node, "quantize_axis", 1), rank);
    bool packed = cf_tensor_dtype(table) == CF_U8;
    int bits = packed ? cf_bits_attr(node, "bits", 4) : 8;
    int64_t length = extent_of(table, axis) * (8 / bits), count = extent_of(table, gathered);
    int64_t block = cf_bounded(node, "block_size", cf_attr_int(node, "block_size", 128), 0);
    if (block == 0) block = cf_max64(length, 1);
    if (bits < 8 && (axis == gathered || axis != rank - 1))
        return cf_refuse(node, CF_ERR_UNSUPPORTED,
                         "quantize_axis=%d is not implemented with gather_axis=%d", axis, gathered);
    given = cf_where(cf_less(given, cf_int(0)), cf_add(given, cf_int(count)), given);
    cf_tensor *indices = cf_clamp(given, cf_int(0), cf_int(count - 1));
    cf_tensor *blocks = axis == gathered ? cf_div(indices, cf_int(block)) : indices;
    cf_quantized q = {cf_select(table, gathered, indices),
                      gather_parameter(node, 2, gathered, blocks),
                      gather_parameter(node, 3, gathered, blocks)};
    if (packed) {
        q.values = cf_unpack_fields(q.values, bits, length);
        q.zero = q.zero ? cf_unpack_fields(q.zero, bits, extent_of(q.scale, -1))
                        : cf_full(cf_import_device(node), CF_U8, cf_tensor_shape(q.scale),
                                  cf_int(1 << (bits - 1)));
    }
    int moved = axis > gathered ? axis + rank_of(indices) - 1 : axis;
    cf_tensor *y = axis == gathered ? dequantize(node, q)
                                    : join_blocks(dequantize(node, split_blocks(q, moved, block)),
                                                  moved, length);
    cf_tensor *found = cf_equal(given, indices);
    for (int after = gathered + 1; after < rank; after++)
        found = insert_axis(found, rank_of(found));
    return cf_where(found, y, cf_float(0));
}

cf_tensor *cf_real_input(cf_import *node, int index) {
    if (!cf_expect_input(node, index) || !cf_expect_input(node, index + 1)) return NULL;
    return cf_dequantize(cf_input(node, index), cf_whole_parameter(node, index + 1),
                         cf_whole_parameter(node, index + 2));
}

cf_tensor *cf_quantized_output(cf_import *node, cf_tensor *y, int scale, int model) {
    if (!cf_expect_input(node, scale)) return NULL;
    return cf_quantize(y, cf_whole_parameter(node, scale), cf_whole_parameter(node, scale + 1),
                       cf_input_dtype(node, model));
}

enum { ADD, MUL, SIGMOID, LEAKY_RELU, GLOBAL_POOL, POOL };

static cf_tensor *import_qlinear_binary(cf_import *node) {
    cf_tensor *a = cf_real_input(node, 0), *b = cf_real_input(node, 3);
    return cf_quantized_output(node, cf_variant(node) == ADD ? cf_add(a, b) : cf_mul(a, b), 6, 0);
}

static cf_tensor *pool(cf_import *node, cf_tensor *x) {
    if (!cf_expect_rank(node, 0, 3, CF_MAX_RANK)) return NULL;
    bool last = cf_attr_flag(node, "channels_last", false);
    dim_list spatial = axis_range(2, rank_of(x));
    x = channels_first(x, last);
    return channels_back(cf_variant(node) == POOL ? cf_import_average_pool(node, x)
                                                  : cf_mean(x, as_dims(&spatial), true),
                         last);
}

static cf_tensor *import_qlinear_unary(cf_import *node) {
    cf_tensor *x = cf_real_input(node, 0), *y;
    switch (cf_variant(node)) {
    case SIGMOID: y = cf_sigmoid(x); break;
    case LEAKY_RELU: y = cf_leaky_relu(x, cf_attr_float(node, "alpha", 0.01)); break;
    default: y = pool(node, x);
    }
    return cf_quantized_output(node, y, 3, 0);
}

static cf_tensor *import_qlinear_where(cf_import *node) {
    cf_tensor *y = cf_where(cf_input(node, 0), cf_real_input(node, 1), cf_real_input(node, 4));
    return cf_quantized_output(node, y, 7, 1);
}

static cf_tensor *import_qlinear_concat(cf_import *node) {
    int count = (cf_input_count(node) - 2) / 3;
    if (2 + 3 * count != cf_input_count(node))
        return cf_refuse(node, CF_ERR_FORMAT, "each part needs a scale and a zero point");
    cf_tensor **parts = cf_scratch(node, (size_t)count, sizeof *parts);
    if (!parts) return NULL;
    for (int i = 0; i < count; i++)
        parts[i] = cf_quantized_output(node, cf_real_input(node, 2 + 3 * i), 0, 2);
    return cf_cat(parts, (size_t)count,
                  cf_axis_in(node, cf_attr_int(node, "axis", 0), rank_of(cf_input(node, 2))));
}

// clang-format off
const cf_importer cf_quantization_importers[] = {
    {"QuantizeLinear", 10, {2, 3}, 1, "axis:i block_size:i output_dtype:i precision:i saturate:i",
     import_linear, true},
    {"DequantizeLinear", 10, {2, 3}, 1, "axis:i block_size:i output_dtype:i", import_linear, false},
    {"DynamicQuantizeLinear", 11, {1, 1}, 3, "", import_dynamic_quantize, 0},
    {"com.microsoft.QuantizeLinear", 1, {2, 3}, 1, "axis:i", import_linear, true},
    {"com.microsoft.DequantizeLinear", 1, {2, 3}, 1, "axis:i", import_linear, false},
    {"com.microsoft.GatherBlockQuantized", 1, {3, 4}, 1,
     "bits:i block_size:i gather_axis:i quantize_axis:i", import_gather_block_quantized, 0},
    {"com.microsoft.QLinearAdd", 1, {2, 8}, 1, "", import_qlinear_binary, ADD},
    {"com.microsoft.QLinearMul", 1, {2, 8}, 1, "", import_qlinear_binary, MUL},
    {"com.microsoft.QLinearSigmoid", 1, {2, 5}, 1, "", import_qlinear_unary, SIGMOID},
    {"com.microsoft.QLinearLeakyRelu", 1, {2, 5}, 1, "alpha:f", import_qlinear_unary, LEAKY_RELU},
    {"com.microsoft.QLinearGlobalAveragePool", 1, {5, 5}, 1, "channels_last:i",
     import_qlinear_unary, GLOBAL_POOL},
    {"com.microsoft.QLinearAveragePool", 1, {2, 5}, 1,
     CF_WINDOW_ATTRIBUTES " ceil_mode:i channels_last:i count_include_pad:i kernel_shape:I!",
     import_qlinear_unary, POOL},
    {"com.microsoft.QLinearConcat", 1, {5, CF_MANY}, 1, "axis:i!", import_qlinear_concat, 0},
    {"com.microsoft.QLinearWhere", 1, {9, 9}, 1, "", import_qlinear_where, 0},
    {0},
};
// clang-format on
