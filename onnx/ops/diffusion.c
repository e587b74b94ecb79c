/* What ONNX Runtime's optimiser fuses in image models, with their channels last. */
#include "onnx/ops/window.h"

/* SkipGroupNorm first adds a skip, which may have one value for each image and channel, and a bias.
 */
static cf_tensor *import_group_norm(cf_import *node) {
    enum { IMAGE, SCALE, SHIFT, SKIP, BIAS };
    if (!cf_expect_floats(node, IMAGE, 4, 4)) return NULL;
    bool last = cf_attr_flag(node, "channels_last", true);
    cf_tensor *x = cf_input(node, IMAGE), *sum = channels_first(widened(x), last),
              *skip = cf_input(node, SKIP);
    if (skip)
        sum = plus_optional(sum, rank_of(skip) == 2 ? cf_replace_axes(skip, 2, 2, CF_DIMS(1, 1))
                                                    : channels_first(skip, last));
    sum = plus_optional(sum, cf_along_axis(cf_input(node, BIAS), 1, 4));
    cf_set_output(node, 1, cast_like(channels_back(sum, last), x));
    cf_tensor *y = cf_group_norm(sum, count_attr(node, "groups", 1), cf_input(node, SCALE),
                                 cf_input(node, SHIFT), cf_attr_float(node, "epsilon", 1e-5));
    return cast_like(channels_back(cf_attr_flag(node, "activation", false) ? cf_silu(y) : y, last),
                     x);
}

static cf_tensor *import_bias_add(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    return cast_like(plus_optional(plus_optional(widened(x), cf_input(node, 1)), cf_input(node, 2)),
                     x);
}

static cf_tensor *import_gemm_gelu(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *product = cf_matmul(widened(x), widened(cf_input(node, 1)));
    return cast_like(cf_gelu_tanh(plus_optional(product, cf_input(node, 2))), x);
}

#define GROUPS "activation:i! channels_last:i epsilon:f groups:i!"

const cf_importer cf_diffusion_importers[] = {
    {"com.microsoft.GroupNorm", 1, {3, 3}, 1, GROUPS, import_group_norm, 0},
    {"com.microsoft.SkipGroupNorm", 1, {4, 5}, 2, GROUPS, import_group_norm, 0},
    {"com.microsoft.BiasAdd", 1, {3, 3}, 1, "", import_bias_add, 0},
    {"com.microsoft.GemmFastGelu", 1, {2, 3}, 1, "", import_gemm_gelu, 0},
    {0},
};
