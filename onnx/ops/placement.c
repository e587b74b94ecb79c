/* Ops that put each element in a place computed from its position, or mark such a place. */
#include "onnx/ops/operands.h"

#include <inttypes.h>

static cf_tensor *import_depth_to_space(cf_import *node) {
    if (!cf_expect_rank(node, 0, 4, 4)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    int64_t block = count_attr(node, "blocksize", 1), channels = extent_of(x, 1) / (block * block);
    if (channels * block * block != extent_of(x, 1))
        return cf_refuse(node, CF_ERR_SHAPE, "blocks of %" PRId64 " do not divide the channels",
                         block);
    if (cf_attr_choice(node, "mode", "DCR CRD") == 0)
        x = cf_move_axis(split_axis(x, 1, CF_DIMS(block, block, channels)), 3, 1);
    else
        x = split_axis(x, 1, CF_DIMS(channels, block, block));
    return merge_axes(merge_axes(cf_permute(x, CF_DIMS(0, 1, 4, 2, 5, 3)), 4, 6), 2, 4);
}

static cf_tensor *import_space_to_depth(cf_import *node) {
    if (!cf_expect_rank(node, 0, 4, 4)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    int64_t block = count_attr(node, "blocksize", 1);
    int64_t height = extent_of(x, 2), width = extent_of(x, 3);
    if (height % block || width % block)
        return cf_refuse(node, CF_ERR_SHAPE, "blocks of %" PRId64 " do not divide the image",
                         block);
    x = cf_replace_axes(x, 2, 4, CF_DIMS(height / block, block, width / block, block));
    bool depth_last = cf_attr_choice(node, "mode", "DCR CRD") == 0;
    return merge_axes(
        cf_permute(x, depth_last ? CF_DIMS(0, 3, 5, 1, 2, 4) : CF_DIMS(0, 1, 3, 5, 2, 4)), 1, 4);
}

static cf_tensor *import_reverse_sequence(cf_import *node) {
    if (!cf_expect_rank(node, 0, 2, CF_MAX_RANK) || !cf_expect_integers(node, 1)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    int time = cf_attr_flag(node, "time_axis", false),
        batch = cf_attr_flag(node, "batch_axis", true);
    if (time == batch)
        return cf_refuse(node, CF_ERR_ARGUMENT, "time_axis and batch_axis are equal");
    if (!cf_expect_extents(node, 1, CF_DIMS(extent_of(x, batch)))) return NULL;
    cf_tensor *lengths = cf_checked_positions(cf_input(node, 1), extent_of(x, time) + 1);
    lengths = cf_along_axis(lengths, batch, 2);
    cf_tensor *step = cf_positions_along(node, extent_of(x, time), time, 2);
    cf_tensor *source =
        cf_where(cf_less(step, lengths), cf_sub(cf_sub(lengths, cf_int(1)), step), step);
    cf_tensor *entry = cf_positions_along(node, extent_of(x, batch), batch, 2);
    cf_tensor *rows =
        cf_add(cf_mul(time ? entry : source, cf_int(extent_of(x, 1))), time ? source : entry);
    return cf_select(merge_axes(x, 0, 2), 0, rows);
}

static cf_tensor *import_tensor_scatter(cf_import *node) {
    if (!cf_expect_rank(node, 0, 2, CF_MAX_RANK) || !cf_expect_integers(node, 2)) return NULL;
    cf_tensor *cache = cf_input(node, 0), *update = cf_input(node, 1);
    int axis = axis_attr(node, -2);
    if (axis == 0) return cf_refuse(node, CF_ERR_ARGUMENT, "axis cannot be that of the batch");
    dim_list shape = {0};
    append_all(&shape, cf_tensor_shape(cache));
    shape.at[axis] = -1;
    if (!cf_expect_extents(node, 1, as_dims(&shape)) ||
        !cf_expect_extents(node, 2, CF_DIMS(shape.at[0])))
        return NULL;
    cf_tensor *positions = plus_optional(cf_positions_along(node, extent_of(update, axis), 1, 2),
                                         cf_along_axis(cf_input(node, 2), 0, 2));
    int64_t length = extent_of(cache, axis);
    positions = cf_attr_choice(node, "mode", "linear circular")
                    ? cf_remainder(positions, cf_int(length))
                    : cf_checked_positions(positions, length);
    if (cf_output_takes_over(node, 0, 0)) return cf_update_cache(cache, axis, positions, update);
    return cf_write_positions(cache, axis, positions, update);
}

static cf_tensor *import_one_hot(cf_import *node) {
    cf_tensor *indices = cf_input(node, 0), *values = cf_input(node, 2);
    /* A huge u64 must not wrap into an index that counts from the end. */
    if (cf_tensor_dtype(indices) != CF_I64)
        indices = cf_cast_with(indices, CF_I64, CF_CAST_SATURATE);
    int rank = rank_of(indices) + 1, axis = cf_axis_in(node, cf_attr_int(node, "axis", -1), rank);
    double given = cf_input_real(node, 1, 1);
    if (!(given >= 1 && given <= INT32_MAX))
        return cf_refuse(node, CF_ERR_VALUE, "a depth of %g is out of range", given);
    if (!cf_expect_extents(node, 2, CF_DIMS(2))) return NULL;
    int64_t depth = (int64_t)given;
    indices = cf_where(cf_less(indices, cf_int(0)), cf_add(indices, cf_int(depth)), indices);
    cf_tensor *hot =
        cf_equal(insert_axis(indices, axis), cf_positions_along(node, depth, axis, rank));
    if (cf_tensor_dtype(values) == CF_STRING) return cf_select(values, 0, converted(hot, CF_I64));
    return cf_where(hot, entry_of(values, 0, 1), entry_of(values, 0, 0));
}

static cf_tensor *import_eye_like(cf_import *node) {
    if (!cf_expect_rank(node, 0, 2, 2)) return NULL;
    const int64_t *shape = cf_input_shape(node, 0).at;
    cf_tensor *diagonal =
        cf_sub(cf_positions_along(node, shape[1], 1, 2), cf_positions_along(node, shape[0], 0, 2));
    return converted(cf_equal(diagonal, cf_int(cf_attr_int(node, "k", 0))),
                     cf_attr_dtype(node, "dtype", cf_input_dtype(node, 0)));
}

const cf_importer cf_placement_importers[] = {
    {"DepthToSpace", 1, {1, 1}, 1, "blocksize:i! mode:s", import_depth_to_space, 0},
    {"SpaceToDepth", 1, {1, 1}, 1, "blocksize:i! mode:s", import_space_to_depth, 0},
    {"ReverseSequence", 10, {2, 2}, 1, "batch_axis:i time_axis:i", import_reverse_sequence, 0},
    {"TensorScatter", 24, {2, 3}, 1, "axis:i mode:s", import_tensor_scatter, 0},
    {"OneHot", 9, {3, 3}, 1, "axis:i", import_one_hot, 0},
    {"EyeLike", 9, {1, 1}, 1, "dtype:i k:i", import_eye_like, 0},
    {0},
};
