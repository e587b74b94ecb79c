#include "onnx/ops/compose.h"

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
    return cf_select(cf_positions_along(node, count, 0, 1), 0, never_negative(positions));
}

cf_tensor *cf_write_positions(cf_tensor *cache, int axis, cf_tensor *positions, cf_tensor *update) {
    dim_list shape = {0};
    for (int i = 0; i < rank_of(cache); i++)
        append(&shape, i == 0 ? extent_of(positions, 0) : i == axis ? extent_of(positions, 1) : 1);
    cf_tensor *indices = cf_expand(cf_reshape(positions, as_dims(&shape)), cf_tensor_shape(update));
    return cf_scatter(cache, axis, indices, update, CF_UPDATE_ASSIGN);
}
