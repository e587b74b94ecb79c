/* Normalisations. Each works in f32 or f64 and rounds once. */
#include "onnx/ops/quantization.h"

#include <inttypes.h>

typedef enum { CENTRED, ROOT_MEAN_SQUARE } norm_kind;

/* Input `index`, with a value for each channel of x, in x's dtype and ready to broadcast. */
static cf_tensor *per_channel(cf_import *node, int index, cf_tensor *x) {
    cf_expect_extents(node, index, CF_DIMS(extent_of(x, 1)));
    return cf_along_axis(cast_like(cf_input(node, index), x), 1, rank_of(x));
}

/* x in the precision that stash_type asks the statistics to have, or in a better one. */
static cf_tensor *stashed(cf_import *node, cf_tensor *x) {
    return cf_attr_dtype(node, "stash_type", CF_F32) == CF_F64 ? converted(x, CF_F64) : widened(x);
}

static cf_tensor *mean_square(cf_tensor *x, cf_dims axes) {
    return cf_mean(cf_mul(x, x), axes, true);
}

static cf_tensor *batch_parameter(cf_import *node, int index, cf_tensor *x) {
    if (cf_attr_flag(node, "spatial", true)) return per_channel(node, index, x);
    return cf_reshape(cast_like(cf_input(node, index), x), extents_from(x, 1));
}

/* Sets the output that moves input `index` toward this batch's statistic, and returns that. */
static cf_tensor *track(cf_import *node, int index, cf_tensor *statistic) {
    cf_tensor *old = cf_input(node, index);
    double momentum = cf_attr_float(node, "momentum", 0.9);
    cf_tensor *seen = cf_reshape(statistic, cf_tensor_shape(old));
    cf_tensor *moved = cf_add(scaled(cast_like(old, seen), momentum), scaled(seen, 1 - momentum));
    cf_set_output(node, index - 2, cast_like(moved, old));
    return statistic;
}

/* Between the two attributes that have said so, the outputs alone did. */
static bool is_training(cf_import *node) {
    if (cf_opset(node) < 7) return !cf_attr_flag(node, "is_test", false);
    if (cf_opset(node) >= 14) return cf_attr_flag(node, "training_mode", false);
    for (int i = 1; i < cf_output_count(node); i++)
        if (cf_has_output(node, i)) return true;
    return false;
}

static cf_tensor *import_batch_norm(cf_import *node) {
    if (!cf_expect_floats(node, 0, 1, CF_MAX_RANK)) return NULL;
    cf_tensor *input = cf_input(node, 0), *x = widened(input);
    cf_tensor *mean = batch_parameter(node, 3, x), *variance = batch_parameter(node, 4, x);
    cf_tensor *epsilon = cf_float(cf_attr_float(node, "epsilon", 1e-5));
    if (is_training(node)) {
        dim_list axes = axis_range(2, cf_attr_flag(node, "spatial", true) ? rank_of(x) : 2);
        append(&axes, 0);
        mean = track(node, 3, cf_mean(x, as_dims(&axes), true));
        variance = track(node, 4, mean_square(cf_sub(x, mean), as_dims(&axes)));
        cf_dims shape = cf_input_shape(node, 3);
        if (cf_wants_output(node, 3))
            cf_set_output(node, 3, cast_like(cf_reshape(mean, shape), input));
        if (cf_wants_output(node, 4))
            cf_set_output(node, 4,
                          cast_like(cf_reshape(cf_rsqrt(cf_add(variance, epsilon)), shape), input));
    }
    /* These two fold into constants, which leaves a multiply and an add for an epilogue. */
    cf_tensor *factor = cf_div(batch_parameter(node, 1, x), cf_sqrt(cf_add(variance, epsilon)));
    cf_tensor *shift = cf_sub(batch_parameter(node, 2, x), cf_mul(mean, factor));
    return cast_like(cf_add(cf_mul(x, factor), shift), input);
}

static cf_tensor *import_instance_norm(cf_import *node) {
    return cf_instance_norm(cf_input(node, 0), cf_input(node, 1), cf_input(node, 2),
                            cf_attr_float(node, "epsilon", 1e-5));
}

/* In opset 18, a scale or a bias has a value for each group. */
static cf_tensor *group_parameter(cf_import *node, int index, int64_t groups) {
    cf_tensor *parameter = cf_input(node, index);
    if (cf_opset(node) >= 21 || !cf_expect_extents(node, index, CF_DIMS(groups))) return parameter;
    int64_t members = extent_of(cf_input(node, 0), 1) / groups;
    return merge_axes(cf_repeat_dim(insert_axis(parameter, 1), 1, members), 0, 2);
}

static cf_tensor *import_group_norm(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, CF_MAX_RANK)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    int64_t groups = count_attr(node, "num_groups", 1);
    cf_tensor *y =
        cf_group_norm(stashed(node, x), groups, group_parameter(node, 1, groups),
                      group_parameter(node, 2, groups), cf_attr_float(node, "epsilon", 1e-5));
    return cast_like(y, x);
}

static cf_tensor *inverse_deviation(cf_tensor *centred, cf_dims axes, double epsilon) {
    return cf_rsqrt(cf_add(mean_square(centred, axes), cf_float(epsilon)));
}

/* Sets outputs 1 and 2 to the mean and the inverse deviation, over the axes from `axis` on. */
static void give_statistics(cf_import *node, cf_tensor *x, int axis, norm_kind kind, double epsilon,
                            cf_dtype dtype) {
    dim_list axes = axis_range(axis, rank_of(x));
    cf_tensor *mean = cf_mean(x, as_dims(&axes), true);
    if (kind == CENTRED) x = cf_sub(x, mean);
    cf_set_output(node, 1, converted(mean, dtype));
    cf_set_output(node, 2, converted(inverse_deviation(x, as_dims(&axes), epsilon), dtype));
}

/* The stash type is the least precision that the statistics may have. */
static cf_tensor *import_layer_norm(cf_import *node) {
    int axis = axis_attr(node, -1);
    double epsilon = cf_attr_float(node, "epsilon", 1e-5f);
    cf_dtype stash = cf_attr_dtype(node, "stash_type", CF_F32);
    if (!cf_dtype_is_float(stash))
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "the attribute 'stash_type' is %s",
                         cf_dtype_name(stash));
    if (!cf_expect_floats(node, 0, 1, CF_MAX_RANK)) return NULL;
    cf_tensor *input = cf_input(node, 0), *x = stash == CF_F64 ? converted(input, CF_F64) : input;
    if (cf_wants_output(node, 1) || cf_wants_output(node, 2))
        give_statistics(node, widened(x), axis, CENTRED, epsilon, stash);
    return cast_like(cf_layer_norm(x, axis, cf_input(node, 1), cf_input(node, 2), epsilon), input);
}

static cf_tensor *import_rms_norm(cf_import *node) {
    cf_tensor *x = stashed(node, cf_input(node, 0)), *scale = cf_input(node, 1);
    int axis = axis_attr(node, -1);
    double epsilon = cf_attr_float(node, "epsilon", 1e-5);
    if (cf_wants_output(node, 1)) {
        dim_list axes = axis_range(axis, rank_of(x));
        cf_set_output(node, 1, converted(inverse_deviation(x, as_dims(&axes), epsilon), CF_F32));
    }
    return cast_like(cf_rms_norm(x, axis, cast_like(scale, x), epsilon), scale);
}

static cf_tensor *import_skip_norm(cf_import *node) {
    bool centred = cf_variant(node) == CENTRED;
    cf_tensor *x = cf_input(node, 0), *sum = plus_optional(widened(x), cf_input(node, 1));
    sum = plus_optional(sum, cf_input(node, centred ? 4 : 3));
    double epsilon = cf_attr_float(node, "epsilon", 1e-12);
    if (cf_wants_output(node, 1) || cf_wants_output(node, 2))
        give_statistics(node, sum, rank_of(sum) - 1, cf_variant(node), epsilon, CF_F32);
    cf_set_output(node, 3, cast_like(sum, x));
    cf_tensor *scale = cast_like(cf_input(node, 2), sum);
    if (!centred) return cast_like(cf_rms_norm(sum, -1, scale, epsilon), x);
    return cast_like(cf_layer_norm(sum, -1, scale, cast_like(cf_input(node, 3), sum), epsilon), x);
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };

/* An input's rows at `ids`, or all of it. In the quantised form, whose variant is true, the five
 * inputs' scales follow the mask, and then their zero points. */
static cf_tensor *embedding(cf_import *node, int index, cf_tensor *ids) {
    cf_tensor *x = ids ? cf_select(cf_input(node, index), 0, ids) : cf_input(node, index);
    int scale = MASK + 1 + index - WORDS;
    if (!cf_variant(node) || !cf_expect_input(node, scale)) return x;
    return cf_dequantize(x, cf_whole_parameter(node, scale),
                         cf_whole_parameter(node, scale + MASK - WORDS));
}

static cf_tensor *import_embed_norm(cf_import *node) {
    for (int i = WORDS; i <= BIAS; i++)
        if (i != SEGMENTS && !cf_expect_input(node, i)) return NULL;
    if (cf_has_input(node, SEGMENT_IDS) != cf_has_input(node, SEGMENTS))
        return cf_refuse(node, CF_ERR_FORMAT, "segment_ids and segment_embedding go together");
    cf_tensor *ids = cf_input(node, IDS), *words = embedding(node, WORDS, ids);
    if (!cf_expect_rank(node, IDS, 2, 2) || !cf_expect_extents(node, MASK, cf_tensor_shape(ids)))
        return NULL;
    cf_tensor *places = !cf_variant(node) && cf_has_input(node, POSITION_IDS)
                            ? cf_input(node, POSITION_IDS)
                            : cf_positions_along(node, extent_of(ids, 1), 1, 2);
    cf_tensor *sum = widened(words);
    sum = plus_optional(sum, embedding(node, POSITIONS, places));
    if (cf_has_input(node, SEGMENT_IDS))
        sum = plus_optional(sum, embedding(node, SEGMENTS, cf_input(node, SEGMENT_IDS)));
    cf_tensor *lengths = cf_has_input(node, MASK)
                             ? cf_sum(converted(cf_equal(cf_input(node, MASK), cf_int(1)), CF_I32),
                                      CF_DIMS(1), false)
                             : cf_zeros(cf_import_device(node), CF_I32, extents_of(ids, 0, 1));
    cf_set_output(node, 1, lengths);
    cf_set_output(node, 2, cast_like(sum, words));
    cf_tensor *y = cf_layer_norm(sum, -1, cast_like(embedding(node, SCALE, NULL), sum),
                                 cast_like(embedding(node, BIAS, NULL), sum),
                                 cf_attr_float(node, "epsilon", 1e-12));
    return cast_like(y, words);
}

static cf_tensor *import_lp_norm(cf_import *node) {
    cf_tensor *input = cf_input(node, 0), *x = widened(input);
    int64_t axis = axis_attr(node, -1);
    int64_t p = cf_attr_int(node, "p", 2);
    if (p != 1 && p != 2)
        return cf_refuse(node, CF_ERR_ARGUMENT, "p is %" PRId64 ", not 1 or 2", p);
    cf_tensor *sum = cf_sum(p == 1 ? cf_abs(x) : cf_mul(x, x), CF_DIMS(axis), true);
    cf_tensor *norm = p == 1 ? sum : cf_sqrt(sum);
    return cast_like(cf_where(cf_equal(norm, cf_float(0)), cf_float(0), cf_div(x, norm)), input);
}

static cf_tensor *import_mean_variance_norm(cf_import *node) {
    cf_tensor *input = cf_input(node, 0), *x = widened(input);
    cf_dims named = cf_has_attr(node, "axes") ? cf_attr_ints(node, "axes") : CF_DIMS(0, 2, 3);
    dim_list each_image =
        axis_range(cf_attr_flag(node, "across_channels", false) ? 1 : 2, rank_of(x));
    if (cf_opset(node) < 9) {
        append(&each_image, 0);
        named = as_dims(&each_image);
    }
    dim_list axes = cf_axes_or_all(node, named, rank_of(x));
    cf_tensor *centred = cf_sub(x, cf_mean(x, as_dims(&axes), true));
    if (!cf_attr_flag(node, "normalize_variance", true)) return cast_like(centred, input);
    cf_tensor *deviation = cf_sqrt(mean_square(centred, as_dims(&axes)));
    return cast_like(
        cf_div(centred, cf_add(deviation, cf_float(cf_attr_float(node, "epsilon", 1e-9)))), input);
}

static cf_tensor *import_local_response_norm(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, CF_MAX_RANK)) return NULL;
    cf_tensor *input = cf_input(node, 0), *x = widened(input);
    int64_t size = count_attr(node, "size", 1);
    if (cf_tensor_size(input) == 0) return input;
    /* A window gains nothing from reaching further than the other end of the channels. */
    int64_t before = cf_min64((size - 1) / 2, extent_of(x, 1) - 1);
    int64_t after = cf_min64(size / 2, extent_of(x, 1) - 1);
    cf_tensor *squares = cf_pad_one_axis(cf_mul(x, x), 1, before, after, NULL);
    cf_tensor *windows = cf_move_axis(cf_unfold(squares, 1, before + 1 + after, 1), rank_of(x), 1);
    cf_tensor *energy = scaled(cf_sum(windows, CF_DIMS(1), false),
                               cf_attr_float(node, "alpha", 1e-4) / (double)size);
    cf_tensor *base = cf_add(energy, cf_float(cf_attr_float(node, "bias", 1)));
    return cast_like(cf_div(x, cf_pow(base, cf_float(cf_attr_float(node, "beta", 0.75)))), input);
}

#define BATCH "epsilon:f momentum:f"
#define LAYER "axis:i epsilon:f stash_type:i"

// clang-format off
const cf_importer cf_normalization_importers[] = {
    {"BatchNormalization", 1, {5, 5}, 5, BATCH " is_test:i spatial:i", import_batch_norm, 0},
    {"BatchNormalization", 7, {5, 5}, 5, BATCH " spatial:i training_mode:i=0",
     import_batch_norm, 0},
    {"BatchNormalization", 14, {5, 5}, 3, BATCH " spatial:i=1 training_mode:i",
     import_batch_norm, 0},
    {"InstanceNormalization", 1, {3, 3}, 1, "epsilon:f", import_instance_norm, 0},
    {"GroupNormalization", 18, {3, 3}, 1, "epsilon:f num_groups:i! stash_type:i=1",
     import_group_norm, 0},
    {"GroupNormalization", 21, {3, 3}, 1, "epsilon:f num_groups:i! stash_type:i",
     import_group_norm, 0},
    /* ONNX Runtime's optimiser wrote this op into models before opset 17 had it. */
    {"LayerNormalization", 1, {2, 3}, 3, LAYER, import_layer_norm, 0},
    {"RMSNormalization", 23, {2, 2}, 1, LAYER, import_rms_norm, 0},
    {"SimplifiedLayerNormalization", 1, {2, 2}, 2, LAYER, import_rms_norm, 0},
    {"LpNormalization", 1, {1, 1}, 1, "axis:i p:i", import_lp_norm, 0},
    {"MeanVarianceNormalization", 1, {1, 1}, 1, "across_channels:i normalize_variance:i",
     import_mean_variance_norm, 0},
    {"MeanVarianceNormalization", 9, {1, 1}, 1, "axes:I epsilon:f", import_mean_variance_norm, 0},
    {"LRN", 1, {1, 1}, 1, "alpha:f beta:f bias:f size:i!", import_local_response_norm, 0},
    {"com.microsoft.SkipLayerNormalization", 1, {3, 5}, 4, "epsilon:f", import_skip_norm, CENTRED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, {3, 4}, 4, "epsilon:f", import_skip_norm,
     ROOT_MEAN_SQUARE},
    {"com.microsoft.EmbedLayerNormalization", 1, {1, 9}, 3, "epsilon:f mask_index_type:i",
     import_embed_norm, 0},
    {"com.microsoft.QEmbedLayerNormalization", 1, {1, 18}, 2, "epsilon:f", import_embed_norm, true},
    {0},
};
// clang-format on
