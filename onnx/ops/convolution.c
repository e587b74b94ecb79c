/* Convolutions, of floats and of quantised integers, and the fold that undoes their patches. */
#include "onnx/ops/gates.h"
#include "onnx/ops/quantization.h"
#include "onnx/ops/window.h"

static cf_tensor *convolve(cf_import *node, cf_tensor *x, cf_tensor *weights, cf_tensor *bias) {
    cf_onnx_window sliding;
    if (!cf_fit_window(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    cf_window window = cf_engine_window(&sliding);
    return cf_conv(x, weights, bias, count_attr(node, "group", 1), &window);
}

/* The variant is true if the channels are last, in the weights too. */
static cf_tensor *import_conv(cf_import *node) {
    if (!cf_expect_one_dtype(node, 0, 3)) return NULL;
    bool last = cf_variant(node);
    return channels_back(convolve(node, channels_first(cf_input(node, 0), last),
                                  channels_first(cf_input(node, 1), last), cf_input(node, 2)),
                         last);
}

/* The variant is true if the channels are last, except in the weights. */
static cf_tensor *import_fused_conv(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *wide = channels_first(widened(x), cf_variant(node));
    cf_tensor *y = convolve(node, wide, cast_like(cf_input(node, 1), wide),
                            cast_like(cf_input(node, 2), wide));
    y = plus_optional(channels_back(y, cf_variant(node)), cf_input(node, 3));
    if (!*cf_attr_string(node, "activation", "")) return cast_like(y, x);
    cf_reals given = cf_attr_floats(node, "activation_params");
    cf_reals second = {given.count > 1, given.count > 1 ? given.at + 1 : NULL};
    cf_activation gate =
        cf_gate_named(node, cf_attr_string(node, "activation", ""), &given, &second);
    return cast_like(cf_activate(y, gate), x);
}

/* The variant is true for the form whose third input is the pads, and whose fourth is the bias. */
static cf_tensor *import_conv_transpose(cf_import *node) {
    bool given_pads = cf_variant(node);
    if (!cf_expect_one_dtype(node, 0, given_pads ? 2 : 3)) return NULL;
    cf_tensor *x = cf_input(node, 0), *weights = cf_input(node, 1);
    cf_onnx_window sliding;
    if (!cf_read_window(node, rank_of(x) - 2, extents_from(weights, 2), &sliding)) return NULL;
    int rank = sliding.rank;
    cf_dims pads = given_pads && cf_expect_extents(node, 2, CF_DIMS(2 * rank))
                       ? cf_input_ints(node, 2)
                       : CF_NO_DIMS;
    for (int i = 0; i < pads.count && sliding.auto_pad == CF_PAD_GIVEN; i++)
        (i < rank ? sliding.before : sliding.after)[i % rank] =
            cf_bounded(node, "a pad", pads.at[i], 0);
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
        int64_t full = (extent - 1) * stride + cf_dilated_span(&sliding, axis) + added;
        if (wanted.count)
            cf_share_padding(&sliding, axis,
                             full - cf_bounded(node, "output_shape", wanted.at[axis], 0));
        else if (same)
            cf_share_padding(&sliding, axis, full - extent * stride);
        sliding.after[axis] -= added;
    }
    cf_window window = cf_engine_window(&sliding);
    return cf_conv_transpose(x, weights, cf_input(node, 2 + given_pads),
                             count_attr(node, "group", 1), &window);
}

/* A parameter with one value, or one for each output channel. */
static cf_tensor *channel_parameter(cf_import *node, int index) {
    cf_tensor *parameter = cf_input(node, index);
    return cf_tensor_size(parameter) == 1 ? cf_whole_parameter(node, index) : parameter;
}

static cf_tensor *import_conv_integer(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *weights = cf_input(node, 1);
    cf_onnx_window sliding;
    if (!cf_fit_window(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    cf_window window = cf_engine_window(&sliding);
    return cf_conv_integer(x, cf_whole_parameter(node, 2), weights, channel_parameter(node, 3),
                           count_attr(node, "group", 1), &window);
}

static cf_tensor *import_qlinear_conv(cf_import *node) {
    bool last = cf_attr_flag(node, "channels_last", false);
    cf_quantized x = {channels_first(cf_input(node, 0), last), cf_whole_parameter(node, 1),
                      cf_whole_parameter(node, 2)};
    cf_quantized w = {cf_input(node, 3), channel_parameter(node, 4), channel_parameter(node, 5)};
    cf_onnx_window sliding;
    if (!cf_fit_window(node, extents_from(x.values, 2), extents_from(w.values, 2), &sliding))
        return NULL;
    cf_window window = cf_engine_window(&sliding);
    cf_tensor *y =
        cf_conv_quantized(x, w, channel_parameter(node, 8), cf_whole_parameter(node, 6),
                          cf_whole_parameter(node, 7), count_attr(node, "group", 1), &window);
    return channels_back(y, last);
}

static cf_tensor *import_deform_conv(cf_import *node) {
    enum { IMAGE, WEIGHTS, OFFSETS, BIAS, MASK };
    cf_tensor *x = cf_input(node, IMAGE), *weights = cf_input(node, WEIGHTS);
    cf_onnx_window sliding;
    if (!cf_fit_window(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    cf_window window = cf_engine_window(&sliding);
    return cf_deform_conv(x, weights, cf_input(node, BIAS), cf_input(node, OFFSETS),
                          cf_input(node, MASK), count_attr(node, "group", 1),
                          count_attr(node, "offset_group", 1), &window);
}

static cf_tensor *import_col2im(cf_import *node) {
    cf_dims image = cf_input_ints(node, 1), block = cf_input_ints(node, 2);
    cf_onnx_window sliding;
    if (!cf_fit_window(node, image, block, &sliding)) return NULL;
    cf_window window = cf_engine_window(&sliding);
    return cf_col2im(cf_input(node, 0), image, block, &window);
}

// clang-format off
const cf_importer cf_convolution_importers[] = {
    {"Conv", 1, {2, 3}, 1, CF_CONV_ATTRIBUTES, import_conv, 0},
    {"ConvTranspose", 1, {2, 3}, 1, CF_CONV_ATTRIBUTES " output_padding:I output_shape:I",
     import_conv_transpose, 0},
    {"ConvInteger", 10, {2, 4}, 1, CF_CONV_ATTRIBUTES, import_conv_integer, 0},
    {"QLinearConv", 10, {8, 9}, 1, CF_CONV_ATTRIBUTES, import_qlinear_conv, 0},
    {"DeformConv", 19, {3, 5}, 1,
     "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I", import_deform_conv, 0},
    {"Col2Im", 18, {3, 3}, 1, "dilations:I pads:I strides:I", import_col2im, 0},
    {"com.microsoft.FusedConv", 1, {2, 4}, 1,
     CF_CONV_ATTRIBUTES " activation:s activation_params:F", import_fused_conv, 0},
    {"com.microsoft.QLinearConv", 1, {8, 9}, 1, CF_CONV_ATTRIBUTES " channels_last:i",
     import_qlinear_conv, 0},
    {"com.microsoft.ConvTransposeWithDynamicPads", 1, {2, 4}, 1,
     "auto_pad:s dilations:I group:i kernel_shape:I output_padding:I strides:I",
     import_conv_transpose, true},
    {"com.microsoft.NhwcConv", 1, {2, 3}, 1, CF_CONV_ATTRIBUTES, import_conv, true},
    {"com.microsoft.NhwcFusedConv", 1, {2, 4}, 1,
     CF_CONV_ATTRIBUTES " activation:s activation_params:F", import_fused_conv, true},
    {0},
};
// clang-format on
