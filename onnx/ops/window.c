#include "onnx/ops/window.h"

#include <inttypes.h>

/* Copies a list of `count` settings, which are `least` if it is absent. */
static void read_list(cf_import *node, const char *name, cf_dims list, int count, int64_t least,
                      int64_t *out) {
    if (list.count != 0 && list.count != count) {
        cf_refuse(node, CF_ERR_SHAPE, "%s has %d entries, not %d", name, list.count, count);
        return;
    }
    for (int i = 0; i < count; i++)
        out[i] = list.count ? cf_bounded(node, name, list.at[i], least) : least;
}

bool cf_read_window(cf_import *node, int rank, cf_dims kernel, cf_onnx_window *sliding) {
    *sliding = (cf_onnx_window){.rank = rank};
    if (rank < 1 || rank > CF_MAX_RANK - 2 || kernel.count != rank) {
        cf_refuse(node, CF_ERR_SHAPE, "a kernel of %d axes cannot slide over %d spatial axes",
                  kernel.count, rank);
        return false;
    }
    if (*cf_attr_string(node, "auto_pad", ""))
        sliding->auto_pad = cf_attr_choice(node, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
    int64_t pads[2 * CF_MAX_RANK] = {0};
    read_list(node, "kernel_shape", kernel, rank, 1, sliding->kernel);
    read_list(node, "strides", cf_attr_ints(node, "strides"), rank, 1, sliding->strides);
    read_list(node, "dilations", cf_attr_ints(node, "dilations"), rank, 1, sliding->dilations);
    read_list(node, "pads", cf_attr_ints(node, "pads"), 2 * rank, 0, pads);
    cf_dims stated = cf_attr_ints(node, "kernel_shape");
    for (int i = 0; i < rank; i++) {
        if (stated.count && (stated.count != rank || stated.at[i] != kernel.at[i]))
            cf_refuse(node, CF_ERR_SHAPE, "kernel_shape is not the shape of the weights");
        if (sliding->auto_pad != CF_PAD_GIVEN) continue;
        sliding->before[i] = pads[i];
        sliding->after[i] = pads[rank + i];
    }
    return !cf_import_failed(node);
}

void cf_share_padding(cf_onnx_window *sliding, int axis, int64_t total) {
    int64_t shared = cf_max64(total, 0);
    bool odd_one_last = sliding->auto_pad == CF_PAD_SAME_UPPER;
    sliding->before[axis] = odd_one_last ? shared / 2 : shared - shared / 2;
    sliding->after[axis] = total - sliding->before[axis];
}

static void fit_axis(cf_import *node, cf_onnx_window *sliding, int axis, int64_t extent,
                     bool pools) {
    bool hangs = cf_attr_flag(node, "ceil_mode", false);
    int64_t span = cf_dilated_span(sliding, axis), stride = sliding->strides[axis];
    if (sliding->auto_pad == CF_PAD_SAME_UPPER || sliding->auto_pad == CF_PAD_SAME_LOWER) {
        int64_t covered = (cf_ceil_div(extent, stride) - 1) * stride + span;
        cf_share_padding(sliding, axis, cf_max64(covered - extent, 0));
    }
    int64_t room = extent + sliding->before[axis] + sliding->after[axis] - span;
    int64_t steps = room < 0 ? -1 : room / stride;
    /* ceil_mode adds a window that hangs over, unless it would start beyond the image. Without it,
     * ONNX Runtime rounds a negative quotient toward 0, and shipped models count on that. */
    if (room < 0) hangs = pools;
    if (hangs && room > -stride && room % stride != 0 &&
        (steps + 1) * stride < extent + sliding->before[axis]) {
        sliding->overhang[axis] = ++steps * stride - room;
        sliding->after[axis] += sliding->overhang[axis];
    }
    if (steps < 0)
        cf_refuse(node, CF_ERR_SHAPE,
                  "a window of %" PRId64 " does not fit the %" PRId64 " of padded axis %d", span,
                  room + span, axis + 2);
    sliding->outputs[axis] = steps + 1;
}

static bool fit(cf_import *node, cf_dims spatial, cf_dims kernel, bool pools,
                cf_onnx_window *sliding) {
    if (!cf_read_window(node, spatial.count, kernel, sliding)) return false;
    for (int axis = 0; axis < spatial.count; axis++)
        fit_axis(node, sliding, axis, cf_bounded(node, "a spatial extent", spatial.at[axis], 0),
                 pools);
    return !cf_import_failed(node);
}

bool cf_fit_window(cf_import *node, cf_dims spatial, cf_dims kernel, cf_onnx_window *sliding) {
    return fit(node, spatial, kernel, false, sliding);
}

bool cf_fit_pool(cf_import *node, const cf_tensor *x, cf_onnx_window *sliding) {
    return fit(node, extents_from(x, 2), cf_attr_ints(node, "kernel_shape"), true, sliding);
}

cf_window cf_engine_window(const cf_onnx_window *sliding) {
    cf_window window = CF_WINDOW_INIT;
    window.strides = cf_dims_of(sliding->strides, sliding->rank);
    window.dilations = cf_dims_of(sliding->dilations, sliding->rank);
    window.pad_before = cf_dims_of(sliding->before, sliding->rank);
    window.pad_after = cf_dims_of(sliding->after, sliding->rank);
    return window;
}
