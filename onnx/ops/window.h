/* The attributes that convolutions and pools share: how a window slides over the spatial axes of
 * [batch, channels, spatial...]. */
#ifndef CF_ONNX_OPS_WINDOW_H
#define CF_ONNX_OPS_WINDOW_H

#include "onnx/ops/operands.h"

#define CF_WINDOW_ATTRIBUTES "auto_pad:s pads:I strides:I"
#define CF_CONV_ATTRIBUTES CF_WINDOW_ATTRIBUTES " dilations:I group:i kernel_shape:I"

typedef enum { CF_PAD_GIVEN, CF_PAD_SAME_UPPER, CF_PAD_SAME_LOWER, CF_PAD_VALID } cf_auto_pad;

typedef struct {
    int rank; /* Of the spatial axes. */
    cf_auto_pad auto_pad;
    int64_t kernel[CF_MAX_RANK], strides[CF_MAX_RANK], dilations[CF_MAX_RANK];
    int64_t before[CF_MAX_RANK], after[CF_MAX_RANK];
    /* How much of `after` is not padding, but what a pool's last window hangs over. */
    int64_t overhang[CF_MAX_RANK];
    int64_t outputs[CF_MAX_RANK];
} cf_onnx_window;

/* Reads the attributes as they stand, for a kernel that must have `rank` axes. */
bool cf_read_window(cf_import *node, int rank, cf_dims kernel, cf_onnx_window *sliding);

/* The same, and then settles the padding and the outputs for an image of the extents `spatial`. */
bool cf_fit_window(cf_import *node, cf_dims spatial, cf_dims kernel, cf_onnx_window *sliding);

/* The same for a pool of x, whose one window may hang over a small image by less than a stride. */
bool cf_fit_pool(cf_import *node, const cf_tensor *x, cf_onnx_window *sliding);

/* Shares `total` between both ends of an axis, as auto_pad says. */
void cf_share_padding(cf_onnx_window *sliding, int axis, int64_t total);

/* The extent that a dilated window covers. */
static inline int64_t cf_dilated_span(const cf_onnx_window *sliding, int axis) {
    return (sliding->kernel[axis] - 1) * sliding->dilations[axis] + 1;
}

/* It borrows from `sliding`. */
cf_window cf_engine_window(const cf_onnx_window *sliding);

/* Moves the channels from the last axis if `last`, and back again. */
static inline cf_tensor *channels_first(cf_tensor *x, bool last) {
    return last && rank_of(x) > 2 ? cf_move_axis(x, rank_of(x) - 1, 1) : x;
}
static inline cf_tensor *channels_back(cf_tensor *x, bool last) {
    return last && rank_of(x) > 2 ? cf_move_axis(x, 1, rank_of(x) - 1) : x;
}

/* AveragePool on x, with the node's attributes. */
cf_tensor *cf_import_average_pool(cf_import *node, cf_tensor *x);

#endif
