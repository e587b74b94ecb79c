#include "onnx/ops/operands.h"

#include <inttypes.h>

bool cf_expect_input(cf_import *node, int index) {
    if (!cf_has_input(node, index)) cf_refuse(node, CF_ERR_FORMAT, "input %d is missing", index);
    return !cf_import_failed(node);
}

bool cf_expect_all_inputs(cf_import *node) {
    for (int i = 0; i < cf_input_count(node); i++)
        cf_expect_input(node, i);
    return !cf_import_failed(node);
}

bool cf_expect_one_dtype(cf_import *node, int first, int end) {
    cf_dtype dtype = cf_input_dtype(node, first);
    for (int i = first + 1; i < end; i++)
        if (cf_has_input(node, i) && cf_input_dtype(node, i) != dtype)
            cf_refuse(node, CF_ERR_DTYPE, "input %d is %s, but input %d is %s", first,
                      cf_dtype_name(dtype), i, cf_dtype_name(cf_input_dtype(node, i)));
    return !cf_import_failed(node);
}

bool cf_expect_extents(cf_import *node, int index, cf_dims extents) {
    if (!cf_has_input(node, index)) return !cf_import_failed(node);
    if (!cf_expect_rank(node, index, extents.count, extents.count)) return false;
    cf_dims shape = cf_input_shape(node, index);
    for (int axis = 0; axis < shape.count; axis++)
        if (extents.at[axis] >= 0 && shape.at[axis] != extents.at[axis])
            cf_refuse(node, CF_ERR_SHAPE,
                      "axis %d of input %d has an extent of %" PRId64 ", not %" PRId64, axis, index,
                      shape.at[axis], extents.at[axis]);
    return !cf_import_failed(node);
}

bool cf_expect_floats(cf_import *node, int index, int least, int most) {
    cf_dtype dtype = cf_input_dtype(node, index);
    if (!cf_dtype_is_float(dtype))
        cf_refuse(node, CF_ERR_DTYPE, "input %d is %s, not a float", index, cf_dtype_name(dtype));
    return cf_expect_rank(node, index, least, most);
}

bool cf_expect_integers(cf_import *node, int index) {
    cf_dtype dtype = cf_input_dtype(node, index);
    if (cf_has_input(node, index) && !cf_dtype_is_integer(dtype))
        cf_refuse(node, CF_ERR_DTYPE, "input %d is %s, not an integer", index,
                  cf_dtype_name(dtype));
    return !cf_import_failed(node);
}

int64_t cf_bounded(cf_import *node, const char *name, int64_t value, int64_t least) {
    if (value >= least && value <= INT32_MAX) return value;
    cf_refuse(node, CF_ERR_ARGUMENT, "%s is %" PRId64 ", outside %" PRId64 " to %d", name, value,
              least, INT32_MAX);
    return least;
}

dim_list cf_axes_or_all(cf_import *node, cf_dims axes, int rank) {
    if (axes.count == 0) return axis_range(0, rank);
    dim_list list = {0};
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = cf_axis_in(node, axes.at[i], rank);
        if (seen >> axis & 1) cf_refuse(node, CF_ERR_ARGUMENT, "axis %d is listed twice", axis);
        if (cf_import_failed(node)) return (dim_list){0};
        seen |= 1u << axis;
        append(&list, axis);
    }
    return list;
}
