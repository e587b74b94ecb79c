/* Codes and quantised blocks, into and out of the bytes that hold them. */
#include "onnx/ops/operands.h"

#include <inttypes.h>
#include <string.h>

/* Pack if the variant is true, and else Unpack. */
static cf_tensor *import_packing(cf_import *node) {
    bool by_bits = cf_has_attr(node, "bits");
    if (by_bits == cf_has_attr(node, "radix") || by_bits == cf_has_attr(node, "group_size"))
        return cf_refuse(node, CF_ERR_FORMAT, "it needs either bits, or radix and group_size");
    int64_t bits = count_attr(node, "bits", 1);
    if (bits > 8)
        return cf_refuse(node, CF_ERR_ARGUMENT, "bits is %" PRId64 ", outside 1 to 8", bits);
    int radix = (int)count_attr(node, "radix", 1 << bits),
        group = (int)count_attr(node, "group_size", 1);
    int axis = axis_attr(node, -1);
    if (cf_variant(node))
        return cf_pack_codes(cf_input(node, 0), axis, radix, group,
                             cf_attr_dtype(node, "output_type", CF_U8));
    return cf_unpack_codes(cf_input(node, 0), axis, radix, group, cf_input_int(node, 1, 0));
}

static cf_tensor *import_dequantize_packed(cf_import *node) {
    static const char family[] = "gguf:";
    const char *format = cf_attr_string(node, "format", "");
    cf_dims shape = cf_attr_ints(node, "shape");
    if (strncmp(format, family, strlen(family)) != 0)
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "the format '%.200s' is not implemented",
                         format);
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] < 0)
            return cf_refuse(node, CF_ERR_SHAPE, "its shape has a negative extent");
    if (!cf_expect_rank(node, 0, 1, 1)) return NULL;
    cf_tensor *y =
        cf_reshape(cf_dequantize_packed(cf_input(node, 0), format + strlen(family)), shape);
    return converted(y, cf_attr_dtype(node, "output_dtype", CF_F32));
}

/* Only the gathered rows are decoded. An index that is out of range takes the first. */
static cf_tensor *import_gather_packed(cf_import *node) {
    // clang-format off
    static const char *const formats[] = { /* By their numbers in GGUF. */
        [2] = "q4_0", [3] = "q4_1", [6] = "q5_0", [7] = "q5_1", [8] = "q8_0", [10] = "q2_k",
        [11] = "q3_k", [12] = "q4_k", [13] = "q5_k", [14] = "q6_k", [20] = "iq4_nl",
        [23] = "iq4_xs", [42] = "q2_0"};
    // clang-format on
    int64_t type = cf_attr_int(node, "packed_type", 0), width = count_attr(node, "K", 1);
    if ((uint64_t)type >= CF_COUNT(formats) || !formats[type])
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "packed_type=%" PRId64 " is not implemented",
                         type);
    if (!cf_expect_rank(node, 0, 2, 2) || !cf_expect_integers(node, 1)) return NULL;
    cf_tensor *table = cf_input(node, 0), *indices = converted(cf_input(node, 1), CF_I64);
    indices = cf_where(cf_less(indices, cf_int(extent_of(table, 0))), cf_relu(indices), cf_int(0));
    cf_tensor *rows = cf_dequantize_packed(cf_select(table, 0, indices), formats[type]);
    return converted(split_axis(rows, rank_of(indices), CF_DIMS(width)),
                     cf_attr_dtype(node, "output_dtype", CF_BF16));
}

#define CODES "axis:i bits:i group_size:i radix:i"

// clang-format off
const cf_importer cf_packing_importers[] = {
    {"Pack", 29, {1, 1}, 1, CODES " output_type:i", import_packing, true},
    {"Unpack", 29, {2, 2}, 1, CODES, import_packing, false},
    {"DequantizePacked", 29, {1, 1}, 1, "format:s! output_dtype:i shape:I!",
     import_dequantize_packed, 0},
    {"com.microsoft.GatherPacked", 1, {2, 2}, 1, "K:i! output_dtype:i packed_type:i!",
     import_gather_packed, 0},
    {0},
};
// clang-format on
