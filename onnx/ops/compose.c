#include "onnx/ops/compose.h"

#include "core/author.h"

cf_tensor *cf_without_headroom(cf_tensor *x) {
    if (cf_tensor_dtype(x) != CF_F16 || cf_tensor_is_sequence(x)) return x;
    cf_author author = cf_author_swap(CF_BY_EXACT);
    x = cf_cast(x, CF_F16);
    cf_author_swap(author);
    return x;
}

cf_tensor *cf_positions_along(cf_import *node, int64_t count, int axis, int rank) {
    return cf_along_axis(cf_iota(cf_import_device(node), CF_I64, count), axis, rank);
}

cf_tensor *cf_write_positions(cf_tensor *cache, int axis, cf_tensor *positions, cf_tensor *update) {
    if (extent_of(positions, 0) == 1)
        return cf_select_set(cache, axis, entry_of(positions, 0, 0), update);
    dim_list shape = {0};
    for (int i = 0; i < rank_of(cache); i++)
        append(&shape, i == 0 ? extent_of(positions, 0) : i == axis ? extent_of(positions, 1) : 1);
    cf_tensor *indices = cf_expand(cf_reshape(positions, as_dims(&shape)), cf_tensor_shape(update));
    return cf_scatter(cache, axis, indices, update, CF_UPDATE_ASSIGN);
}
