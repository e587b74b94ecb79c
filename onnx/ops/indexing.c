/* Gathers and scatters. */
#include "onnx/ops/fold.h"

#include <inttypes.h>

static cf_tensor *import_gather(cf_import *node) {
    const cf_onnx_value *x = cf_input_value(node, 0), *indices = cf_input_value(node, 1);
    int axis = axis_attr(node, 0);
    if (!cf_expect_integers(node, 1)) return NULL;
    cf_onnx_value *folded = cf_fold_select(node, x, axis, indices->shape, indices->host);
    if (folded) return cf_give(node, folded);
    /* One known index is a view, which fuses with its neighbours. */
    int64_t extent = x->shape.at[axis];
    if (indices->host && indices->size == 1 && indices->host[0] >= -extent &&
        indices->host[0] < extent) {
        int64_t index = indices->host[0] < 0 ? indices->host[0] + extent : indices->host[0];
        return split_axis(part_of(cf_input(node, 0), axis, index, 1), axis, indices->shape);
    }
    return cf_select(cf_input(node, 0), axis, cf_input(node, 1));
}

static cf_tensor *import_gather_elements(cf_import *node) {
    return cf_gather(cf_input(node, 0), axis_attr(node, 0), cf_input(node, 1));
}

static cf_tensor *import_gather_nd(cf_import *node) {
    int64_t batch_dims = cf_attr_int(node, "batch_dims", 0);
    if (batch_dims < 0 || batch_dims > CF_MAX_RANK)
        return cf_refuse(node, CF_ERR_SHAPE, "its batch_dims of %" PRId64 " is out of range",
                         batch_dims);
    return cf_gather_nd(cf_input(node, 0), cf_input(node, 1), (int)batch_dims);
}

static cf_update reduction_of(cf_import *node) {
    static const cf_update updates[] = {CF_UPDATE_ASSIGN, CF_UPDATE_ADD, CF_UPDATE_MUL,
                                        CF_UPDATE_MIN,    CF_UPDATE_MAX, CF_UPDATE_MEAN};
    if (cf_input_dtype(node, 0) != cf_input_dtype(node, 2))
        cf_refuse(node, CF_ERR_DTYPE, "its data is %s, but its updates are %s",
                  cf_dtype_name(cf_input_dtype(node, 0)), cf_dtype_name(cf_input_dtype(node, 2)));
    return updates[cf_attr_choice(node, "reduction", "none add mul min max mean")];
}

static cf_tensor *import_scatter_elements(cf_import *node) {
    return cf_scatter(cf_input(node, 0), axis_attr(node, 0), cf_input(node, 1), cf_input(node, 2),
                      reduction_of(node));
}

static cf_tensor *import_scatter_nd(cf_import *node) {
    return cf_scatter_nd(cf_input(node, 0), cf_input(node, 1), cf_input(node, 2),
                         reduction_of(node));
}

const cf_importer cf_indexing_importers[] = {
    {"Gather", 1, {2, 2}, 1, "axis:i", import_gather, 0},
    {"GatherElements", 11, {2, 2}, 1, "axis:i", import_gather_elements, 0},
    {"GatherND", 11, {2, 2}, 1, "batch_dims:i=0", import_gather_nd, 0},
    {"GatherND", 12, {2, 2}, 1, "batch_dims:i", import_gather_nd, 0},
    {"Scatter", 9, {3, 3}, 1, "axis:i", import_scatter_elements, 0},
    {"ScatterElements", 11, {3, 3}, 1, "axis:i reduction:s=none", import_scatter_elements, 0},
    {"ScatterElements", 16, {3, 3}, 1, "axis:i reduction:s", import_scatter_elements, 0},
    {"ScatterND", 11, {3, 3}, 1, "reduction:s=none", import_scatter_nd, 0},
    {"ScatterND", 16, {3, 3}, 1, "reduction:s", import_scatter_nd, 0},
    {"com.microsoft.GatherND", 1, {2, 2}, 1, "", import_gather_nd, 0},
    {0},
};
