#include "onnx/ops/compose.h"

#include <inttypes.h>

int64_t cf_product_of(cf_dims extents) {
    int64_t product = 1;
    for (int i = 0; i < extents.count; i++)
        if (__builtin_mul_overflow(product, extents.at[i], &product)) product = INT64_MAX;
    return product;
}

cf_tensor *cf_replace_axes(cf_tensor *x, int first, int end, cf_dims extents) {
    dim_list shape = {0};
    append_all(&shape, extents_of(x, 0, first));
    append_all(&shape, extents);
    append_all(&shape, extents_from(x, end));
    return cf_reshape(x, as_dims(&shape));
}

cf_tensor *cf_move_axis(cf_tensor *x, int from, int to) {
    dim_list order = {0};
    for (int axis = 0, next = 0; axis < rank_of(x); axis++) {
        if (next == from) next++;
        append(&order, axis == to ? from : next++);
    }
    return cf_permute(x, as_dims(&order));
}

cf_tensor *cf_along_axis(cf_tensor *vector, int axis, int rank) {
    if (!vector) return NULL;
    dim_list shape = {0};
    for (int i = 0; i < rank; i++)
        append(&shape, i == axis ? cf_tensor_size(vector) : 1);
    return cf_reshape(vector, as_dims(&shape));
}

cf_tensor *cf_positions_along(cf_import *node, int64_t count, int axis, int rank) {
    return cf_along_axis(cf_iota(cf_import_device(node), CF_I64, count), axis, rank);
}

cf_tensor *cf_pad_one_axis(cf_tensor *x, int axis, int64_t before, int64_t after,
                           cf_tensor *value) {
    if (before == 0 && after == 0) return x;
    dim_list befores = {0}, afters = {0};
    for (int i = 0; i < rank_of(x); i++) {
        append(&befores, i == axis ? before : 0);
        append(&afters, i == axis ? after : 0);
    }
    return cf_pad(x, as_dims(&befores), as_dims(&afters), value);
}

cf_tensor *cf_checked_positions(cf_import *node, cf_tensor *positions, int64_t count) {
    /* Indexing alone would take a negative position to count from the end. */
    return cf_select(cf_positions_along(node, count, 0, 1), 0,
                     cf_cast_with(positions, CF_U64, CF_CAST_CHECKED));
}

cf_tensor *cf_write_positions(cf_tensor *cache, int axis, cf_tensor *positions, cf_tensor *update) {
    dim_list shape = {0};
    for (int i = 0; i < rank_of(cache); i++)
        append(&shape, i == 0 ? extent_of(positions, 0) : i == axis ? extent_of(positions, 1) : 1);
    cf_tensor *indices = cf_expand(cf_reshape(positions, as_dims(&shape)), cf_tensor_shape(update));
    return cf_scatter(cache, axis, indices, update, CF_UPDATE_ASSIGN);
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
    return cf_expect_rank(node, index, least, most) && !cf_import_failed(node);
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
