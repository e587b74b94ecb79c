/* Padding and cropping. */
#include "onnx/ops/operands.h"

enum { CONSTANT, REFLECT, EDGE, WRAP };

/* Where a position outside an axis takes its value from. */
static int64_t source_of(int mode, int64_t position, int64_t extent) {
    if (mode == EDGE || extent == 1) return position < 0 ? 0 : extent - 1;
    int64_t period = mode == WRAP ? extent : 2 * (extent - 1);
    int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase;
}

/* The `count` entries from `start`, all of which lie outside the axis. */
static cf_tensor *margin(cf_import *node, cf_tensor *x, int axis, int mode, int64_t start,
                         int64_t count) {
    int64_t extent = extent_of(x, axis);
    if (count == 0) return part_of(x, axis, 0, 0);
    if (extent == 0) return cf_refuse(node, CF_ERR_SHAPE, "axis %d has nothing to pad with", axis);
    int64_t first = source_of(mode, start, extent);
    /* A margin that stays within one copy of the axis is a view. */
    if (mode == EDGE) return cf_repeat_dim(part_of(x, axis, first, 1), axis, count);
    if (mode == WRAP && count <= extent) return part_of(x, axis, first, count);
    if (mode == REFLECT && count < extent)
        return cf_flip(part_of(x, axis, first - count + 1, count), CF_DIMS(axis));
    int64_t *sources = cf_scratch(node, (size_t)count, sizeof *sources);
    if (!sources) return NULL;
    for (int64_t i = 0; i < count; i++)
        sources[i] = source_of(mode, start + i, extent);
    return cf_select(x, axis,
                     cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(count), sources));
}

typedef struct {
    int mode;
    const dim_list *before, *after;
} margins;

static bool grows(const margins *m, int axis) {
    return m->before->at[axis] > 0 || m->after->at[axis] > 0;
}

/* Extends `axis`. Unless `inner` is -1, each of the three parts is first extended along that. */
static cf_tensor *extend(cf_import *node, cf_tensor *x, const margins *m, int axis, int inner) {
    const int64_t before = cf_max64(m->before->at[axis], 0),
                  after = cf_max64(m->after->at[axis], 0);
    cf_tensor *parts[] = {margin(node, x, axis, m->mode, -before, before), x,
                          margin(node, x, axis, m->mode, extent_of(x, axis), after)};
    for (size_t i = 0; inner >= 0 && i < CF_COUNT(parts); i++)
        parts[i] = extend(node, parts[i], m, inner, -1);
    return cf_cat(parts, CF_COUNT(parts), axis);
}

/* Two axes at a time, whose nine parts are each copied once. */
static cf_tensor *pad_from_itself(cf_import *node, cf_tensor *x, const margins *m) {
    int waiting = -1;
    for (int axis = 0; axis < m->before->count; axis++)
        x = cf_pad_one_axis(x, axis, cf_min64(m->before->at[axis], 0),
                            cf_min64(m->after->at[axis], 0), NULL);
    for (int axis = m->before->count - 1; axis >= 0; axis--) {
        if (!grows(m, axis)) continue;
        if (waiting >= 0) x = extend(node, x, m, axis, waiting);
        waiting = waiting < 0 ? axis : -1;
    }
    return waiting < 0 ? x : extend(node, x, m, waiting, -1);
}

/* NULL for zero, which keeps it out of the graph. */
static cf_tensor *filler(cf_import *node, cf_tensor *x) {
    if (cf_has_attr(node, "value")) return cf_float(cf_attr_float(node, "value", 0));
    cf_tensor *value = cf_input(node, 2);
    return cf_tensor_size(value) ? cast_like(cf_reshape(value, CF_NO_DIMS), x) : NULL;
}

static cf_tensor *import_pad(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    int mode = cf_attr_choice(node, "mode", "constant reflect edge wrap");
    cf_dims pads = cf_has_input(node, 1)
                       ? cf_input_ints(node, 1)
                       : cf_attr_ints(node, cf_opset(node) == 1 ? "paddings" : "pads");
    cf_dims listed = cf_input_ints(node, 3);
    if (cf_has_input(node, 3) && listed.count == 0 && pads.count == 0) return x;
    dim_list axes = cf_axes_or_all(node, listed, rank_of(x));
    if (pads.count != 2 * axes.count)
        return cf_refuse(node, CF_ERR_SHAPE, "pads has %d entries, not %d", pads.count,
                         2 * axes.count);
    dim_list before = {.count = rank_of(x)}, after = before;
    for (int i = 0; i < axes.count; i++) {
        before.at[axes.at[i]] = cf_bounded(node, "a pad", pads.at[i], -INT32_MAX);
        after.at[axes.at[i]] = cf_bounded(node, "a pad", pads.at[axes.count + i], -INT32_MAX);
    }
    if (mode == CONSTANT) return cf_pad(x, as_dims(&before), as_dims(&after), filler(node, x));
    return pad_from_itself(node, x, &(margins){mode, &before, &after});
}

static cf_tensor *import_center_crop_pad(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_dims wanted = cf_input_ints(node, 1);
    dim_list axes = cf_axes_or_all(node, cf_attr_ints(node, "axes"), rank_of(x));
    if (wanted.count != axes.count)
        return cf_refuse(node, CF_ERR_SHAPE, "shape has %d entries, not %d", wanted.count,
                         axes.count);
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.at[i];
        int64_t change = cf_bounded(node, "shape", wanted.at[i], 0) - extent_of(x, axis);
        x = cf_pad_one_axis(x, axis, change / 2, change - change / 2, NULL);
    }
    return x;
}

const cf_importer cf_padding_importers[] = {
    {"Pad", 1, {1, 1}, 1, "mode:s paddings:I! value:f", import_pad, 0},
    {"Pad", 2, {1, 1}, 1, "mode:s pads:I! value:f", import_pad, 0},
    {"Pad", 11, {2, 4}, 1, "mode:s", import_pad, 0},
    {"CenterCropPad", 18, {2, 2}, 1, "axes:I", import_center_crop_pad, 0},
    {"com.microsoft.Pad", 1, {2, 3}, 1, "mode:s", import_pad, 0},
    {0},
};
