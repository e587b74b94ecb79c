/* Pools over the spatial axes of [batch, channels, spatial...]. */
#include "onnx/ops/sliding.h"

enum { POOL_AVERAGE, POOL_MAX, POOL_LP_FLOAT, POOL_LP_INTEGER };

static bool fit_pool(cf_import *node, cf_tensor *x, cf_sliding *sliding) {
    return cf_sliding_fit(node, extents_from(x, 2), cf_attr_ints(node, "kernel_shape"), sliding);
}

cf_tensor *cf_import_average_pool(cf_import *node, cf_tensor *x) {
    cf_sliding sliding;
    if (!fit_pool(node, x, &sliding)) return NULL;
    bool count_padding = cf_attr_flag(node, "count_include_pad", false), hangs_over = false;
    for (int axis = 0; axis < sliding.rank; axis++)
        hangs_over |= sliding.overhang[axis] > 0;
    if (count_padding && hangs_over) {
        /* Padding counts and the overhang does not, so the padding becomes part of the image. */
        cf_sliding padding = sliding;
        for (int axis = 0; axis < sliding.rank; axis++) {
            padding.after[axis] -= sliding.overhang[axis];
            sliding.before[axis] = 0;
            sliding.after[axis] = sliding.overhang[axis];
        }
        x = cf_sliding_pad(&padding, x, 1, NULL);
        count_padding = false;
    }
    cf_window window = cf_sliding_window(&sliding);
    return cf_average_pool(x, cf_dims_of(sliding.kernel, sliding.rank), &window, count_padding);
}

static cf_tensor *import_average_pool(cf_import *node) {
    return cf_import_average_pool(node, cf_input(node, 0));
}

/* Maps row-major positions in x to those that have the spatial axes in reverse order. */
static cf_tensor *column_major(cf_import *node, cf_tensor *x, cf_tensor *positions) {
    dim_list shape = {0}, order = axis_range(0, 2);
    append_all(&shape, extents_of(x, 0, 2));
    for (int axis = rank_of(x) - 1; axis >= 2; axis--) {
        append(&shape, extent_of(x, axis));
        append(&order, axis);
    }
    cf_tensor *table =
        cf_reshape(cf_positions_along(node, cf_tensor_size(x), 0, 1), as_dims(&shape));
    return cf_select(cf_reshape(cf_permute(table, as_dims(&order)), CF_DIMS(-1)), 0, positions);
}

/* The first position in each window that holds its maximum. Padding has a position past every
 * other, so it loses a tie. */
static cf_tensor *positions_of_maxima(cf_import *node, const cf_sliding *sliding, cf_tensor *x,
                                      cf_tensor *maxima) {
    cf_tensor *nowhere = cf_int(INT64_MAX);
    cf_tensor *positions =
        cf_reshape(cf_positions_along(node, cf_tensor_size(x), 0, 1), cf_tensor_shape(x));
    positions = cf_sliding_patches(sliding, cf_sliding_pad(sliding, positions, 1, nowhere));
    cf_tensor *values = cf_sliding_patches(sliding, cf_sliding_pad(sliding, x, 1, NULL));
    cf_tensor *wins =
        cf_logical_or(cf_equal(values, insert_axis(maxima, 2)), cf_not_equal(values, values));
    cf_tensor *first = cf_min(cf_where(wins, positions, nowhere), CF_DIMS(2), false);
    return cf_attr_flag(node, "storage_order", false) ? column_major(node, x, first) : first;
}

static cf_tensor *import_max_pool(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_sliding sliding;
    if (!fit_pool(node, x, &sliding)) return NULL;
    cf_window window = cf_sliding_window(&sliding);
    cf_tensor *y = cf_max_pool(x, cf_dims_of(sliding.kernel, sliding.rank), &window);
    if (cf_wants_output(node, 1)) cf_set_output(node, 1, positions_of_maxima(node, &sliding, x, y));
    return y;
}

static cf_tensor *lp_norm(cf_import *node, cf_tensor *x, cf_dims axes, bool keep) {
    double p = cf_variant(node) == POOL_LP_FLOAT ? cf_attr_float(node, "p", 2)
                                                 : (double)cf_attr_int(node, "p", 2);
    if (!(p > 0)) return cf_refuse(node, CF_ERR_ARGUMENT, "p is %g, and must be positive", p);
    cf_tensor *sum = cf_sum(cf_pow(cf_abs(widened(x)), cf_float(p)), axes, keep);
    return cast_like(p == 2 ? cf_sqrt(sum) : cf_pow(sum, cf_float(1 / p)), x);
}

static cf_tensor *import_lp_pool(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_sliding sliding;
    if (!fit_pool(node, x, &sliding)) return NULL;
    cf_tensor *patches = cf_sliding_patches(&sliding, cf_sliding_pad(&sliding, x, 1, NULL));
    return lp_norm(node, patches, CF_DIMS(2), false);
}

static cf_tensor *import_global_pool(cf_import *node) {
    if (!cf_expect_rank(node, 0, 3, CF_MAX_RANK)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    dim_list axes = axis_range(2, rank_of(x));
    switch (cf_variant(node)) {
    case POOL_AVERAGE: return cf_mean(x, as_dims(&axes), true);
    case POOL_MAX: return cf_max(x, as_dims(&axes), true);
    default: return lp_norm(node, x, as_dims(&axes), true);
    }
}

/* The indices count within the result, whether its shape is given or implied. */
static cf_tensor *import_max_unpool(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_sliding sliding;
    if (!cf_sliding_read(node, rank_of(x) - 2, cf_attr_ints(node, "kernel_shape"), &sliding) ||
        !cf_expect_extents(node, 1, cf_tensor_shape(x)) || !cf_expect_integers(node, 1))
        return NULL;
    dim_list implied = {0};
    append_all(&implied, extents_of(x, 0, 2));
    for (int axis = 0; axis < sliding.rank; axis++) {
        int64_t extent = cf_bounded(node, "a spatial extent", extent_of(x, axis + 2), 1);
        int64_t full = (extent - 1) * sliding.strides[axis] + sliding.kernel[axis];
        append(&implied, full - sliding.before[axis] - sliding.after[axis]);
    }
    cf_dims wanted = cf_has_input(node, 2) ? cf_input_ints(node, 2) : as_dims(&implied);
    if (wanted.count != implied.count)
        return cf_refuse(node, CF_ERR_SHAPE, "output_shape needs %d entries", implied.count);
    cf_tensor *zeros = cf_zeros(cf_import_device(node), cf_tensor_dtype(x), wanted);
    cf_tensor *y = cf_scatter(merge_axes(zeros, 0, CF_MAX_RANK), 0,
                              never_negative(merge_axes(cf_input(node, 1), 0, CF_MAX_RANK)),
                              merge_axes(x, 0, CF_MAX_RANK), CF_UPDATE_ASSIGN);
    return cf_reshape(y, wanted);
}

#define POOL CF_SLIDING_ATTRIBUTES " kernel_shape:I!"

// clang-format off
const cf_importer cf_pooling_importers[] = {
    {"AveragePool", 1, {1, 1}, 1, POOL " ceil_mode:i count_include_pad:i dilations:I",
     import_average_pool, 0},
    {"MaxPool", 1, {1, 1}, 2, POOL " ceil_mode:i dilations:I storage_order:i", import_max_pool, 0},
    {"LpPool", 1, {1, 1}, 1, POOL " p:f", import_lp_pool, POOL_LP_FLOAT},
    {"LpPool", 2, {1, 1}, 1, POOL " ceil_mode:i dilations:I p:i", import_lp_pool, POOL_LP_INTEGER},
    {"GlobalAveragePool", 1, {1, 1}, 1, "", import_global_pool, POOL_AVERAGE},
    {"GlobalMaxPool", 1, {1, 1}, 1, "", import_global_pool, POOL_MAX},
    {"GlobalLpPool", 1, {1, 1}, 1, "p:f", import_global_pool, POOL_LP_FLOAT},
    {"GlobalLpPool", 2, {1, 1}, 1, "p:i", import_global_pool, POOL_LP_INTEGER},
    {"MaxUnpool", 9, {2, 3}, 1, "kernel_shape:I! pads:I strides:I", import_max_unpool, 0},
    {0},
};
// clang-format on
