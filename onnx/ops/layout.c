/* Ops that rearrange elements, or pass them on. */
#include "onnx/ops/fold.h"

#include <inttypes.h>

static cf_tensor *give_reshaped(cf_import *node, cf_dims shape) {
    return cf_give(node, cf_reshaped(node, cf_input_value(node, 0), shape));
}

static bool within_rank_limit(cf_import *node, int rank) {
    if (rank > CF_MAX_RANK)
        cf_refuse(node, CF_ERR_LIMIT, "rank %d passes the limit of %d", rank, CF_MAX_RANK);
    return !cf_import_failed(node);
}

static cf_tensor *import_identity(cf_import *node) {
    return cf_give(node, cf_input_value(node, 0));
}

static cf_tensor *import_reshape(cf_import *node) {
    const cf_onnx_value *x = cf_input_value(node, 0);
    cf_dims wanted = list_operand(node, "shape", 1);
    bool zero_copies = !cf_attr_flag(node, "allowzero", false);
    if (!within_rank_limit(node, wanted.count)) return NULL;
    int64_t shape[CF_MAX_RANK], known = 1;
    int open_axis = -1;
    bool valid = true;
    for (int axis = 0; axis < wanted.count; axis++) {
        shape[axis] = wanted.at[axis];
        if (shape[axis] == 0 && zero_copies)
            shape[axis] = axis < x->shape.count ? x->shape.at[axis] : -2;
        if (shape[axis] == -1 && open_axis < 0)
            open_axis = axis;
        else
            valid &= shape[axis] >= 0 && !__builtin_mul_overflow(known, shape[axis], &known);
    }
    if (valid && open_axis >= 0 && (valid = known > 0)) {
        shape[open_axis] = cf_quotient(x->size, known);
        known *= shape[open_axis];
    }
    if (!valid || known != x->size)
        return cf_refuse(node, CF_ERR_SHAPE, "cannot reshape %s to %s", cf_show_dims(x->shape).text,
                         cf_show_dims(wanted).text);
    return give_reshaped(node, cf_dims_of(shape, wanted.count));
}

static cf_tensor *import_flatten(cf_import *node) {
    cf_dims shape = cf_input_shape(node, 0);
    int64_t asked = cf_attr_int(node, "axis", 1);
    int axis = asked == shape.count ? shape.count : cf_axis_in(node, asked, shape.count);
    return give_reshaped(
        node, CF_DIMS(cf_extent_of(shape, 0, axis), cf_extent_of(shape, axis, shape.count)));
}

/* A bit for each axis. */
static unsigned axis_set(cf_import *node, cf_dims axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes.count; i++)
        set |= 1u << cf_axis_in(node, axes.at[i], rank);
    return set;
}

static cf_tensor *import_squeeze(cf_import *node) {
    cf_dims shape = cf_input_shape(node, 0);
    unsigned chosen = axis_set(node, list_operand(node, "axes", 1), shape.count);
    int64_t kept[CF_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < shape.count; axis++) {
        bool goes = chosen ? chosen >> axis & 1 : shape.at[axis] == 1;
        if (goes && shape.at[axis] != 1)
            return cf_refuse(node, CF_ERR_SHAPE, "axis %d of %s is not 1", axis,
                             cf_show_dims(shape).text);
        if (!goes) kept[rank++] = shape.at[axis];
    }
    return give_reshaped(node, cf_dims_of(kept, rank));
}

static cf_tensor *import_unsqueeze(cf_import *node) {
    cf_dims shape = cf_input_shape(node, 0), axes = list_operand(node, "axes", 1);
    if (!within_rank_limit(node, axes.count) || !within_rank_limit(node, shape.count + axes.count))
        return NULL;
    int rank = shape.count + axes.count;
    unsigned added = axis_set(node, axes, rank);
    if (__builtin_popcount(added) != axes.count)
        return cf_refuse(node, CF_ERR_SHAPE, "the axes %s repeat", cf_show_dims(axes).text);
    int64_t extents[CF_MAX_RANK];
    for (int axis = 0, old = 0; axis < rank; axis++)
        extents[axis] = added >> axis & 1 ? 1 : shape.at[old++];
    return give_reshaped(node, cf_dims_of(extents, rank));
}

static cf_tensor *import_transpose(cf_import *node) {
    cf_dims order = cf_attr_ints(node, "perm");
    int64_t reversed[CF_MAX_RANK];
    if (order.count == 0) {
        order = cf_dims_of(reversed, cf_input_shape(node, 0).count);
        for (int axis = 0; axis < order.count; axis++)
            reversed[axis] = order.count - 1 - axis;
    }
    return cf_permute(cf_input(node, 0), order);
}

static cf_tensor *import_tile_one_axis(cf_import *node) {
    double times = cf_input_real(node, 1, 1), axis = cf_input_real(node, 2, 0);
    if (!(times >= 0 && times < 0x1p53 && axis >= -CF_MAX_RANK && axis <= CF_MAX_RANK))
        return cf_refuse(node, CF_ERR_VALUE, "cannot tile axis %g %g times", axis, times);
    return cf_repeat_dim(cf_input(node, 0), (int)axis, (int64_t)times);
}

static cf_tensor *import_tile(cf_import *node) {
    cf_dims repeats = cf_input_ints(node, 1), shape = cf_input_shape(node, 0);
    if (repeats.count != shape.count)
        return cf_refuse(node, CF_ERR_SHAPE, "the repeats %s do not match the shape %s",
                         cf_show_dims(repeats).text, cf_show_dims(shape).text);
    cf_tensor *x = cf_input(node, 0);
    for (int axis = 0; axis < shape.count; axis++)
        if (repeats.at[axis] != 1) x = cf_repeat_dim(x, axis, repeats.at[axis]);
    return x;
}

/* `count` entries of an axis, which all exist, `step` apart. */
static cf_onnx_value *sliced(cf_import *node, cf_onnx_value *x, int axis, int64_t start,
                             int64_t count, int64_t step) {
    if (count == x->shape.at[axis] && (step == 1 || count <= 1)) return x;
    if (x->host && count <= CF_HOST_MOST) {
        int64_t indices[CF_HOST_MOST];
        for (int64_t i = 0; i < count; i++)
            indices[i] = start + i * step;
        cf_onnx_value *folded = cf_fold_select(node, x, axis, CF_DIMS(count), indices);
        if (folded) return folded;
    }
    cf_tensor *whole = cf_value_tensor(node, x);
    if (count <= 1) return cf_tensor_value(node, part_of(whole, axis, count ? start : 0, count));
    int64_t stop = start + (count - 1) * step + (step > 0 ? 1 : -1);
    return cf_tensor_value(node, cf_slice(whole, axis, start, stop < 0 ? INT64_MIN : stop, step));
}

static int64_t clamped(int64_t position, int64_t extent, int64_t least, int64_t most) {
    return cf_min64(cf_max64(position < 0 ? position + extent : position, least), most);
}

/* Going backwards, ONNX clamps a start that is before the axis to 0, where Python takes nothing. */
static cf_onnx_value *slice_axis(cf_import *node, cf_onnx_value *x, int axis, int64_t start,
                                 int64_t end, int64_t step) {
    int64_t extent = x->shape.at[axis], last = step > 0 ? extent : extent - 1;
    start = clamped(start, extent, 0, last);
    end = clamped(end, extent, step > 0 ? 0 : -1, last);
    int64_t span = step > 0 ? end - start : start - end;
    int64_t stride = step > 0 ? step : -cf_max64(step, -INT64_MAX);
    return sliced(node, x, axis, start, span > 0 ? cf_quotient(span - 1, stride) + 1 : 0, step);
}

static cf_tensor *import_slice(cf_import *node) {
    cf_onnx_value *x = cf_input_value(node, 0);
    cf_dims starts = list_operand(node, "starts", 1), ends = list_operand(node, "ends", 2);
    cf_dims axes = list_operand(node, "axes", 3), steps = cf_input_ints(node, 4);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        return cf_refuse(node, CF_ERR_SHAPE, "its starts, ends, axes and steps differ in length");
    unsigned seen = 0;
    for (int i = 0; x && i < starts.count; i++) {
        int axis = cf_axis_in(node, axes.count ? axes.at[i] : i, x->shape.count);
        int64_t step = steps.count ? steps.at[i] : 1;
        if (step == 0) cf_refuse(node, CF_ERR_VALUE, "the step on axis %d is 0", axis);
        if (seen >> axis & 1) cf_refuse(node, CF_ERR_SHAPE, "it slices axis %d twice", axis);
        if (cf_import_failed(node)) return NULL;
        seen |= 1u << axis;
        x = slice_axis(node, x, axis, starts.at[i], ends.at[i], step);
    }
    return cf_give(node, x);
}

/* In opset 1 the lengths have the data's own dtype. */
static cf_dims split_lengths(cf_import *node) {
    cf_onnx_value *lengths = cf_input_value(node, 1);
    if (!lengths || cf_opset(node) > 1) return list_operand(node, "split", 1);
    lengths = cf_tensor_value(node, cf_cast(cf_input(node, 1), CF_I64));
    const int64_t *words = cf_value_words(node, lengths);
    return words ? cf_dims_of(words, (int)lengths->size) : CF_NO_DIMS;
}

static cf_tensor *import_split(cf_import *node) {
    cf_onnx_value *x = cf_input_value(node, 0);
    int axis = axis_attr(node, 0);
    int parts = cf_output_count(node);
    cf_dims lengths = split_lengths(node);
    if (cf_import_failed(node)) return NULL;
    if (cf_attr_int(node, "num_outputs", parts) != parts ||
        (lengths.count && lengths.count != parts))
        return cf_refuse(node, CF_ERR_SHAPE, "it has %d outputs, but asks for another number",
                         parts);
    int64_t extent = x->shape.at[axis], even = cf_ceil_div(extent, parts), start = 0;
    bool fits = lengths.count || cf_opset(node) >= 18 || even * parts == extent;
    for (int i = 0; fits && i < parts; i++) {
        int64_t length = lengths.count ? lengths.at[i] : cf_min64(even, extent - start);
        if (!(fits = length >= 0 && length <= extent - start)) break;
        if (cf_wants_output(node, i))
            cf_set_value(node, i, sliced(node, x, axis, start, length, 1));
        start += length;
    }
    if (fits && start == extent) return NULL;
    return cf_refuse(node, CF_ERR_SHAPE,
                     "cannot split an extent of %" PRId64 " into %d parts of %s", extent, parts,
                     lengths.count ? cf_show_dims(lengths).text : "one length");
}

static bool lines_up(cf_dims a, cf_dims b, int axis) {
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (i != axis && a.at[i] != b.at[i]) return false;
    return a.count == b.count;
}

/* An empty operand that does not line up is left out: it is how exporters start a list. */
static cf_tensor *import_concat(cf_import *node) {
    int count = cf_input_count(node), full = 0, kept = 0;
    if (!cf_expect_all_inputs(node) || !cf_expect_one_dtype(node, 0, count)) return NULL;
    while (full < count && cf_input_value(node, full)->size == 0)
        full++;
    cf_dims shape = cf_input_shape(node, full % count);
    int axis = cf_axis_in(node, cf_attr_int(node, "axis", 1), shape.count);
    if (cf_import_failed(node)) return NULL;
    cf_onnx_value *folded = count == 1 ? cf_input_value(node, 0) : cf_fold_concat(node, axis);
    if (folded) return cf_give(node, folded);
    cf_tensor **parts = cf_scratch(node, (size_t)count, sizeof *parts);
    if (!parts) return NULL;
    for (int i = 0; i < count; i++)
        if (cf_input_value(node, i)->size || lines_up(cf_input_shape(node, i), shape, axis))
            parts[kept++] = cf_input(node, i);
    return cf_cat(parts, (size_t)kept, axis);
}

static cf_tensor *import_trilu(cf_import *node) {
    bool upper = cf_attr_flag(node, "upper", true);
    if (!cf_expect_rank(node, 0, 2, CF_MAX_RANK) || !cf_expect_integers(node, 1)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    cf_tensor *diagonal = cf_sub(cf_positions_along(node, extent_of(x, -1), 1, 2),
                                 cf_positions_along(node, extent_of(x, -2), 0, 2));
    cf_tensor *k = cf_has_input(node, 1)
                       ? converted(cf_reshape(cf_input(node, 1), CF_NO_DIMS), CF_I64)
                       : cf_int(0);
    return cf_where(upper ? cf_greater_equal(diagonal, k) : cf_less_equal(diagonal, k), x,
                    cf_zeros(cf_import_device(node), cf_tensor_dtype(x), CF_NO_DIMS));
}

static cf_tensor *import_unfold(cf_import *node) {
    int axis = cf_axis_in(node, cf_attr_int(node, "dim", -1), cf_input_shape(node, 0).count);
    return cf_unfold(cf_input(node, 0), axis, count_attr(node, "size", 1),
                     count_attr(node, "step", 1));
}

static cf_tensor *drop_at_random(cf_import *node, double ratio) {
    if (!(ratio > 0 && ratio < 1))
        return cf_refuse(node, CF_ERR_VALUE, "its ratio of %g is not in [0, 1)", ratio);
    uint64_t seed =
        cf_has_attr(node, "seed") ? (uint64_t)cf_attr_int(node, "seed", 0) : cf_fresh_seed(node);
    cf_tensor *x = cf_input(node, 0);
    cf_tensor *kept = cf_random_bernoulli(cf_import_device(node), CF_BOOL, cf_tensor_shape(x),
                                          cf_float(1 - ratio), seed);
    cf_set_output(node, 1, kept);
    cf_tensor *scaled_up =
        cf_where(kept, scaled(widened_if_float(x), 1 / (1 - ratio)), cf_float(0));
    return converted(scaled_up, cf_tensor_dtype(x));
}

/* Before opset 12 nothing in a model asks for training, and a session is for inference. */
static cf_tensor *import_dropout(cf_import *node) {
    double ratio = cf_input_int(node, 2, false) ? cf_input_real(node, 1, 0.5) : 0;
    if (ratio != 0) return drop_at_random(node, ratio);
    if (cf_wants_output(node, 1))
        cf_set_output(node, 1,
                      cf_ones(cf_import_device(node),
                              cf_opset(node) < 10 ? cf_input_dtype(node, 0) : CF_BOOL,
                              cf_input_shape(node, 0)));
    return import_identity(node);
}

const cf_importer cf_layout_importers[] = {
    {"Identity", 1, {1, 1}, 1, "", import_identity, CF_TAKES_CONTAINERS},
    {"Reshape", 1, {1, 1}, 1, "shape:I", import_reshape, 0},
    {"Reshape", 5, {2, 2}, 1, "allowzero:i=0", import_reshape, 0},
    {"Reshape", 14, {2, 2}, 1, "allowzero:i", import_reshape, 0},
    {"Flatten", 1, {1, 1}, 1, "axis:i", import_flatten, 0},
    {"Squeeze", 1, {1, 1}, 1, "axes:I", import_squeeze, 0},
    {"Squeeze", 13, {1, 2}, 1, "", import_squeeze, 0},
    {"Unsqueeze", 1, {1, 1}, 1, "axes:I!", import_unsqueeze, 0},
    {"Unsqueeze", 13, {2, 2}, 1, "", import_unsqueeze, 0},
    {"Transpose", 1, {1, 1}, 1, "perm:I", import_transpose, 0},
    {"Tile", 1, {3, 3}, 1, "", import_tile_one_axis, 0},
    {"Tile", 6, {2, 2}, 1, "", import_tile, 0},
    {"Slice", 1, {1, 1}, 1, "starts:I! ends:I! axes:I", import_slice, 0},
    {"Slice", 10, {3, 5}, 1, "", import_slice, 0},
    {"Split", 1, {1, 2}, CF_MANY, "axis:i split:I", import_split, 0},
    {"Split", 2, {1, 1}, CF_MANY, "axis:i split:I", import_split, 0},
    {"Split", 13, {1, 2}, CF_MANY, "axis:i", import_split, 0},
    {"Split", 18, {1, 2}, CF_MANY, "axis:i num_outputs:i", import_split, 0},
    {"Concat", 1, {1, CF_MANY}, 1, "axis:i", import_concat, 0},
    {"Concat", 4, {1, CF_MANY}, 1, "axis:i!", import_concat, 0},
    {"Trilu", 14, {1, 2}, 1, "upper:i", import_trilu, 0},
    {"Dropout", 1, {1, 1}, 2, "is_test:i ratio:f", import_dropout, 0},
    {"Dropout", 7, {1, 1}, 2, "ratio:f", import_dropout, 0},
    {"Dropout", 12, {1, 3}, 2, "seed:i", import_dropout, 0},
    {"DynamicSlice", 1, {3, 4}, 1, "", import_slice, 0},
    {"MemcpyFromHost", 1, {1, 1}, 1, "", import_identity, CF_TAKES_CONTAINERS},
    {"MemcpyToHost", 1, {1, 1}, 1, "", import_identity, CF_TAKES_CONTAINERS},
    {"com.microsoft.ExpandDims", 1, {2, 2}, 1, "", import_unsqueeze, 0},
    {"com.microsoft.Trilu", 1, {1, 2}, 1, "upper:i", import_trilu, 0},
    {"com.microsoft.UnfoldTensor", 1, {1, 1}, 1, "dim:i size:i! step:i", import_unfold, 0},
    {0},
};
