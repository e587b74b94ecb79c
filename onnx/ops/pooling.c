/* Pools over the spatial axes of [batch, channels, spatial...]. */
#include "onnx/ops/window.h"

enum { POOL_AVERAGE, POOL_MAX, POOL_LP_FLOAT, POOL_LP_INTEGER };

/* Makes the last means along an axis leave out the taps that hang over the padding. */
static cf_tensor *uncount_overhang(cf_import *node, const cf_onnx_window *sliding, int axis,
                                   cf_tensor *means) {
    int64_t taps = sliding->kernel[axis], windows = sliding->outputs[axis];
    int64_t counted = taps - cf_ceil_div(sliding->overhang[axis], sliding->dilations[axis]);
    if (counted == taps) return means;
    cf_tensor *window = cf_positions_along(node, windows, axis + 2, sliding->rank + 2);
    return cf_where(cf_equal(window, cf_int(windows - 1)),
                    scaled(means, (double)taps / (double)counted), means);
}

/* The engine takes what ceil_mode lets hang over for more padding, and stores neither. */
cf_tensor *cf_import_average_pool(cf_import *node, cf_tensor *x) {
    cf_onnx_window sliding;
    if (!cf_fit_pool(node, x, &sliding)) return NULL;
    bool padded = false, hangs_over = false;
    for (int axis = 0; axis < sliding.rank; axis++) {
        padded |= sliding.before[axis] > 0 || sliding.after[axis] > sliding.overhang[axis];
        hangs_over |= sliding.overhang[axis] > 0;
    }
    bool count_padding = cf_attr_flag(node, "count_include_pad", false) && padded;
    cf_dims kernel = cf_dims_of(sliding.kernel, sliding.rank);
    cf_window window = cf_engine_window(&sliding);
    if (!count_padding || !hangs_over) return cf_average_pool(x, kernel, &window, count_padding);
    cf_tensor *means = cf_average_pool(widened_if_float(x), kernel, &window, true);
    for (int axis = 0; axis < sliding.rank; axis++)
        means = uncount_overhang(node, &sliding, axis, means);
    return cast_like(means, x);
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

/* The variant is true if the channels are last. */
static cf_tensor *import_max_pool(cf_import *node) {
    cf_tensor *x = channels_first(cf_input(node, 0), cf_variant(node));
    cf_onnx_window sliding;
    if (!cf_fit_pool(node, x, &sliding)) return NULL;
    cf_dims kernel = cf_dims_of(sliding.kernel, sliding.rank);
    cf_window window = cf_engine_window(&sliding);
    if (!cf_wants_output(node, 1))
        return channels_back(cf_max_pool(x, kernel, &window), cf_variant(node));
    cf_indexed y = cf_max_pool_with_indices(x, kernel, &window);
    bool by_columns = cf_attr_flag(node, "storage_order", false);
    cf_set_output(node, 1, by_columns ? column_major(node, x, y.indices) : y.indices);
    return y.values;
}

static double power_of(cf_import *node) {
    return cf_variant(node) == POOL_LP_FLOAT ? cf_attr_float(node, "p", 2)
                                             : (double)cf_attr_int(node, "p", 2);
}

static cf_tensor *import_lp_pool(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_onnx_window sliding;
    if (!cf_fit_pool(node, x, &sliding)) return NULL;
    cf_window window = cf_engine_window(&sliding);
    return cf_lp_pool(x, power_of(node), cf_dims_of(sliding.kernel, sliding.rank), &window);
}

/* The image as one line, under one window. A pad gives an empty image something to cover. */
static cf_tensor *global_lp_pool(cf_import *node, cf_tensor *x) {
    cf_tensor *line = merge_axes(x, 2, CF_MAX_RANK);
    if (extent_of(line, 2) == 0) line = cf_pad_one_axis(line, 2, 0, 1, NULL);
    cf_tensor *y = cf_lp_pool(line, power_of(node), extents_from(line, 2), NULL);
    while (cf_tensor_status(y) == CF_OK && rank_of(y) < rank_of(x))
        y = insert_axis(y, 2);
    return y;
}

static cf_tensor *import_global_pool(cf_import *node) {
    if (!cf_expect_rank(node, 0, 3, CF_MAX_RANK)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    dim_list axes = axis_range(2, rank_of(x));
    switch (cf_variant(node)) {
    case POOL_AVERAGE: return cf_mean(x, as_dims(&axes), true);
    case POOL_MAX: return cf_max(x, as_dims(&axes), true);
    default: return global_lp_pool(node, x);
    }
}

/* The indices count within the result, whether its shape is given or implied. */
static cf_tensor *import_max_unpool(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    cf_onnx_window sliding;
    if (!cf_read_window(node, rank_of(x) - 2, cf_attr_ints(node, "kernel_shape"), &sliding) ||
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

#define POOL CF_WINDOW_ATTRIBUTES " kernel_shape:I!"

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
    {"com.microsoft.NhwcMaxPool", 1, {1, 1}, 1, POOL " ceil_mode:i dilations:I", import_max_pool, true},
    {0},
};
// clang-format on
