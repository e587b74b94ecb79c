/* Experimental ops that left the standard at opset 10, and that no op of today's took over whole.
 */
#include "onnx/ops/operands.h"

#include <inttypes.h>

/* ImageScaler, and Scale, which has no bias. */
static cf_tensor *import_scale(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *y = scaled(widened(x), cf_attr_float(node, "scale", 1));
    cf_reals bias = cf_attr_floats(node, "bias");
    if (bias.count == 0) return cast_like(y, x);
    if (!cf_expect_extents(node, 0, CF_DIMS(-1, bias.count, -1, -1))) return NULL;
    cf_tensor *shifts =
        cf_from_data(cf_import_device(node), CF_F64, CF_DIMS(bias.count, 1, 1), bias.at);
    return cast_like(plus_optional(y, shifts), x);
}

static cf_tensor *import_parametric_softplus(cf_import *node) {
    cf_tensor *x = cf_input(node, 0),
              *y = cf_softplus(scaled(widened(x), cf_attr_float(node, "beta", 1)));
    return cast_like(scaled(y, cf_attr_float(node, "alpha", 1)), x);
}

/* The border is left, top, right and bottom. The scale is a height and a width. */
static cf_tensor *import_crop(cf_import *node) {
    cf_dims border = cf_attr_ints(node, "border"), size = cf_attr_ints(node, "scale");
    if (border.count != 4 || (size.count != 0 && size.count != 2))
        return cf_refuse(node, CF_ERR_SHAPE, "border needs 4 entries, and scale 2");
    if (!cf_expect_rank(node, 0, 4, 4)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    for (int axis = 2; axis < 4; axis++) {
        int64_t start = cf_bounded(node, "border", border.at[3 - axis], 0);
        int64_t room = cf_input_shape(node, 0).at[axis] - start;
        int64_t count = size.count ? size.at[axis - 2]
                                   : room - cf_bounded(node, "border", border.at[5 - axis], 0);
        if (count < 0 || count > room)
            return cf_refuse(node, CF_ERR_SHAPE,
                             "a crop of %" PRId64 " from %" PRId64 " does not fit axis %d", count,
                             start, axis);
        x = part_of(x, axis, start, count);
    }
    return x;
}

const cf_importer cf_retired_importers[] = {
    {"Crop", 1, {1, 1}, 1, "border:I! scale:I", import_crop, 0},
    {"ImageScaler", 1, {1, 1}, 1, "bias:F scale:f", import_scale, 0},
    {"ParametricSoftplus", 1, {1, 1}, 1, "alpha:f beta:f", import_parametric_softplus, 0},
    {"Scale", 1, {1, 1}, 1, "scale:f", import_scale, 0},
    {0},
};
