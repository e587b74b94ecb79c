/* Softmax and its kin. Before opset 13, the axis and all that follow it count as one. */
#include "onnx/ops/quantization.h"

static cf_tensor *hardmax(cf_tensor *x, int axis) {
    if (cf_tensor_size(x) == 0) return x;
    cf_tensor *positions = cf_iota(cf_tensor_device(x), CF_I64, extent_of(x, axis));
    return cast_like(
        cf_equal(cf_argmax(x, CF_DIMS(axis), true), cf_along_axis(positions, axis, rank_of(x))), x);
}

enum { SOFT, LOG_SOFT, HARD };
static cf_tensor *(*const maxima[])(cf_tensor *x, int axis) = {cf_softmax, cf_log_softmax, hardmax};

static cf_tensor *along(cf_import *node, cf_tensor *x, int axis, bool flattens) {
    cf_tensor *(*maximum)(cf_tensor *, int) = maxima[cf_variant(node)];
    if (!flattens || axis == rank_of(x) - 1) return maximum(x, axis);
    return cf_reshape(maximum(merge_axes(x, axis, rank_of(x)), axis), cf_tensor_shape(x));
}

static cf_tensor *import_softmax(cf_import *node) {
    if (!cf_expect_floats(node, 0, 1, CF_MAX_RANK)) return NULL;
    bool flattens = cf_opset(node) < 13;
    return along(node, cf_input(node, 0), axis_attr(node, flattens ? 1 : -1), flattens);
}

static cf_tensor *import_qlinear_softmax(cf_import *node) {
    bool flattens = cf_attr_int(node, "opset", 13) < 13;
    cf_tensor *y = along(node, cf_real_input(node, 0), axis_attr(node, -1), flattens);
    return cf_quantized_output(node, y, 3, 0);
}

const cf_importer cf_softmax_importers[] = {
    {"Softmax", 1, {1, 1}, 1, "axis:i", import_softmax, SOFT},
    {"LogSoftmax", 1, {1, 1}, 1, "axis:i", import_softmax, LOG_SOFT},
    {"Hardmax", 1, {1, 1}, 1, "axis:i", import_softmax, HARD},
    {"com.microsoft.QLinearSoftmax", 1, {2, 5}, 1, "axis:i opset:i!", import_qlinear_softmax, SOFT},
    {0},
};
