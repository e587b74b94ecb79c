/* The attributes that convolutions and pools share: how a window slides over the spatial axes of
 * [batch, channels, spatial...]. */
#ifndef CF_ONNX_OPS_SLIDING_H
#define CF_ONNX_OPS_SLIDING_H

#include "onnx/ops/operands.h"

#define CF_SLIDING_ATTRIBUTES "auto_pad:s pads:I strides:I"
#define CF_CONV_ATTRIBUTES CF_SLIDING_ATTRIBUTES " dilations:I group:i kernel_shape:I"

typedef enum { CF_PAD_GIVEN, CF_PAD_SAME_UPPER, CF_PAD_SAME_LOWER, CF_PAD_VALID } cf_auto_pad;

typedef struct {
    int rank; /* Of the spatial axes. */
    cf_auto_pad auto_pad;
    int64_t kernel[CF_MAX_RANK], strides[CF_MAX_RANK], dilations[CF_MAX_RANK];
    int64_t before[CF_MAX_RANK], after[CF_MAX_RANK];
    /* How much of `after` is not padding, but what ceil_mode lets the last window hang over. */
    int64_t overhang[CF_MAX_RANK];
    int64_t outputs[CF_MAX_RANK];
} cf_sliding;

/* Reads the attributes as they stand, for a kernel that must have `rank` axes. */
bool cf_sliding_read(cf_import *node, int rank, cf_dims kernel, cf_sliding *sliding);

/* The same, and then settles the padding and the outputs for an image of the extents `spatial`. */
bool cf_sliding_fit(cf_import *node, cf_dims spatial, cf_dims kernel, cf_sliding *sliding);

/* Shares `total` between both ends of an axis, as auto_pad says. */
void cf_sliding_share_padding(cf_sliding *sliding, int axis, int64_t total);

/* The extent that a dilated window covers. */
static inline int64_t cf_sliding_span(const cf_sliding *sliding, int axis) {
    return (sliding->kernel[axis] - 1) * sliding->dilations[axis] + 1;
}

/* It borrows from `sliding`. */
cf_window cf_sliding_window(const cf_sliding *sliding);

/* Pads x with `value`, or crops that padding off again if `sign` is -1. */
cf_tensor *cf_sliding_pad(const cf_sliding *sliding, cf_tensor *x, int sign, cf_tensor *value);

/* Every window of an image that is already padded: [batch, channels, kernel, outputs...], with the
 * kernel's elements along one axis. */
cf_tensor *cf_sliding_patches(const cf_sliding *sliding, cf_tensor *padded);

/* AveragePool on x, with the node's attributes. */
cf_tensor *cf_import_average_pool(cf_import *node, cf_tensor *x);

#endif
