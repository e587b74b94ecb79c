/* Convolutions, of floats and of quantised integers, and the fold that undoes their patches. */
#include "onnx/ops/gates.h"
#include "onnx/ops/quantization.h"
#include "onnx/ops/sliding.h"

static cf_tensor *convolve(cf_import *node, cf_tensor *x, cf_tensor *weights, cf_tensor *bias) {
    cf_sliding sliding;
    if (!cf_sliding_fit(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    cf_window window = cf_sliding_window(&sliding);
    return cf_conv(x, weights, bias, count_attr(node, "group", 1), &window);
}

static cf_tensor *import_conv(cf_import *node) {
    if (!cf_expect_one_dtype(node, 0, 3)) return NULL;
    return convolve(node, cf_input(node, 0), cf_input(node, 1), cf_input(node, 2));
}

static cf_tensor *import_fused_conv(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *wide = widened(x);
    cf_tensor *y = convolve(node, wide, cast_like(cf_input(node, 1), wide),
                            cast_like(cf_input(node, 2), wide));
    y = plus_optional(y, cf_input(node, 3));
    if (!cf_has_attr(node, "activation")) return cast_like(y, x);
    cf_reals given = cf_attr_floats(node, "activation_params");
    cf_reals second = {given.count > 1, given.count > 1 ? given.at + 1 : NULL};
    cf_gate gate = cf_gate_named(node, cf_attr_string(node, "activation", ""), &given, &second);
    return cast_like(cf_gate_apply(gate, y), x);
}

static cf_tensor *import_conv_transpose(cf_import *node) {
    if (!cf_expect_one_dtype(node, 0, 3)) return NULL;
    cf_tensor *x = cf_input(node, 0), *weights = cf_input(node, 1);
    cf_sliding sliding;
    if (!cf_sliding_read(node, rank_of(x) - 2, extents_from(weights, 2), &sliding)) return NULL;
    int rank = sliding.rank;
    cf_dims extra = cf_attr_ints(node, "output_padding");
    cf_dims wanted = cf_attr_ints(node, "output_shape");
    if (wanted.count == rank + 2) wanted = cf_dims_of(wanted.at + 2, rank);
    if ((extra.count && extra.count != rank) || (wanted.count && wanted.count != rank))
        return cf_refuse(node, CF_ERR_SHAPE, "output_padding and output_shape need %d entries",
                         rank);
    bool same = sliding.auto_pad == CF_PAD_SAME_UPPER || sliding.auto_pad == CF_PAD_SAME_LOWER;
    for (int axis = 0; axis < rank; axis++) {
        int64_t extent = cf_bounded(node, "a spatial extent", extent_of(x, axis + 2), 0);
        int64_t stride = sliding.strides[axis];
        int64_t added = extra.count ? cf_bounded(node, "output_padding", extra.at[axis], 0) : 0;
        int64_t full = (extent - 1) * stride + cf_sliding_span(&sliding, axis) + added;
        if (wanted.count)
            cf_sliding_share_padding(&sliding, axis,
                                     full - cf_bounded(node, "output_shape", wanted.at[axis], 0));
        else if (same)
            cf_sliding_share_padding(&sliding, axis, full - extent * stride);
        sliding.after[axis] -= added;
    }
    cf_window window = cf_sliding_window(&sliding);
    return cf_conv_transpose(x, weights, cf_input(node, 2), count_attr(node, "group", 1), &window);
}

/* The i32 convolution of two quantised inputs, each given with the index of its zero point. */
static cf_tensor *convolve_integers(cf_import *node, int image, int image_zero, int filters,
                                    int filter_zero) {
    cf_tensor *x = cf_input(node, image), *weights = cf_input(node, filters);
    cf_tensor *x_zero = cf_whole_parameter(node, image_zero);
    cf_tensor *weight_zero = cf_axis_parameter(node, filter_zero, weights, 0);
    cf_sliding sliding;
    if (!cf_sliding_fit(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    if (count_attr(node, "group", 1) > 1)
        return convolve(node, cf_centred(x, x_zero), cf_centred(weights, weight_zero), NULL);
    /* As a product of bytes, neither the weights nor the patches are widened. */
    cf_tensor *patches = cf_sliding_patches(&sliding, cf_sliding_pad(&sliding, x, 1, x_zero));
    patches = merge_axes(merge_axes(patches, 3, CF_MAX_RANK), 1, 3);
    if (weight_zero) weight_zero = cf_along_axis(weight_zero, 0, 2);
    cf_tensor *y =
        cf_matmul_integer(merge_axes(weights, 1, CF_MAX_RANK), weight_zero, patches, x_zero);
    return split_axis(y, 2, cf_dims_of(sliding.outputs, sliding.rank));
}

static cf_tensor *import_conv_integer(cf_import *node) {
    return convolve_integers(node, 0, 2, 1, 3);
}

static cf_tensor *import_qlinear_conv(cf_import *node) {
    cf_tensor *y = convolve_integers(node, 0, 2, 3, 5);
    y = plus_optional(y, cf_axis_parameter(node, 8, y, 1));
    cf_tensor *scale = cf_mul(cf_whole_parameter(node, 1), cf_axis_parameter(node, 4, y, 1));
    return cf_requantize(node, y, scale, 6);
}

/* Adds each patch onto the pixels that it would have been cut from. */
static cf_tensor *import_col2im(cf_import *node) {
    cf_dims image = cf_input_ints(node, 1), block = cf_input_ints(node, 2);
    cf_sliding sliding;
    if (!cf_expect_rank(node, 0, 3, 3) || !cf_sliding_fit(node, image, block, &sliding))
        return NULL;
    cf_tensor *columns = widened_if_float(cf_input(node, 0));
    int64_t taps = cf_product_of(block), channels = extent_of(columns, 1) / taps;
    int64_t places = cf_product_of(cf_dims_of(sliding.outputs, sliding.rank));
    if (!cf_expect_extents(node, 0, CF_DIMS(-1, channels * taps, places))) return NULL;

    dim_list padded = {0};
    for (int axis = 0; axis < sliding.rank; axis++)
        append(&padded, sliding.before[axis] + image.at[axis] + sliding.after[axis]);
    int64_t pixels = cf_product_of(as_dims(&padded)), batch = extent_of(columns, 0);
    cf_tensor *pixel = split_axis(cf_positions_along(node, pixels, 2, 3), 2, as_dims(&padded));
    cf_tensor *targets = cf_reshape(cf_sliding_patches(&sliding, pixel), CF_DIMS(taps, places));
    cf_tensor *y = cf_zeros(cf_import_device(node), cf_tensor_dtype(columns),
                            CF_DIMS(batch, channels, pixels));
    y = cf_select_add(y, 2, targets, split_axis(columns, 1, CF_DIMS(channels, taps)));
    y = cf_sliding_pad(&sliding, split_axis(y, 2, as_dims(&padded)), -1, NULL);
    return converted(y, cf_input_dtype(node, 0));
}

// clang-format off
const cf_importer cf_convolution_importers[] = {
    {"Conv", 1, {2, 3}, 1, CF_CONV_ATTRIBUTES, import_conv, 0},
    {"ConvTranspose", 1, {2, 3}, 1, CF_CONV_ATTRIBUTES " output_padding:I output_shape:I",
     import_conv_transpose, 0},
    {"ConvInteger", 10, {2, 4}, 1, CF_CONV_ATTRIBUTES, import_conv_integer, 0},
    {"QLinearConv", 10, {8, 9}, 1, CF_CONV_ATTRIBUTES, import_qlinear_conv, 0},
    {"Col2Im", 18, {3, 3}, 1, "dilations:I pads:I strides:I", import_col2im, 0},
    {"com.microsoft.FusedConv", 1, {2, 4}, 1,
     CF_CONV_ATTRIBUTES " activation:s activation_params:F", import_fused_conv, 0},
    {0},
};
// clang-format on
