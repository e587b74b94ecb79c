/* The short chains of a decoder's layers that com.microsoft has a name for. Floats work in f32. */
#include "onnx/ops/operands.h"

#include <math.h>

static cf_tensor *wide_input(cf_import *node, int index) {
    return cf_has_input(node, index) ? widened(cf_input(node, index)) : NULL;
}

static cf_tensor *normed(cf_import *node, cf_tensor *x, cf_tensor *scale) {
    return cf_rms_norm(x, -1, scale, cf_attr_float(node, "epsilon", 1e-5));
}

/* x with its last axis cut into `count` parts, or as it is for a count of 0. */
static cf_tensor *in_parts(cf_tensor *x, int64_t count) {
    return count ? split_axis(x, rank_of(x) - 1, CF_DIMS(count, extent_of(x, -1) / count)) : x;
}

static cf_tensor *like_input(cf_import *node, cf_tensor *y) {
    return converted(cf_reshape(y, cf_input_shape(node, 0)), cf_input_dtype(node, 0));
}

static cf_tensor *import_gated_norm(cf_import *node) {
    enum { SIGMOID = 2 };
    cf_tensor *x = wide_input(node, 0), *scale = wide_input(node, 1);
    cf_activation gate = {CF_ACTIVATION_SWISH, 1, 0};
    if (cf_attr_choice(node, "activation", "silu swish sigmoid") == SIGMOID)
        gate.kind = CF_ACTIVATION_SIGMOID;
    int64_t heads = extent_of(x, -1) / cf_max64(cf_tensor_size(scale), 1);
    return like_input(node, cf_gate(normed(node, in_parts(x, heads), scale),
                                    in_parts(cf_input(node, 2), heads), gate));
}

/* This and the next round after each step, as the nodes that they stand for did. */
static cf_tensor *import_gated_add(cf_import *node) {
    if (cf_has_input(node, 3))
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "the input gate_weight is not implemented");
    return cf_add(cf_input(node, 0), cf_mul(cf_input(node, 1), cf_input(node, 2)));
}

static cf_tensor *import_scaled_silu(cf_import *node) {
    cf_tensor *factor = cf_has_input(node, 1) ? cf_reshape(wide_input(node, 1), CF_NO_DIMS)
                                              : cf_float(cf_attr_float(node, "alpha", 1));
    cf_tensor *z = like_input(node, cf_mul(wide_input(node, 0), factor));
    return cf_mul(z, cf_sigmoid(z));
}

/* Hyper-connections keep several streams, as [..., streams, width] or with those two merged. */

static cf_tensor *streams_of(cf_import *node) {
    return in_parts(wide_input(node, 0),
                    cf_bounded(node, "num_branches", cf_attr_int(node, "num_branches", 0), 0));
}

/* An input with a value for each stream, or for each element of each. */
static cf_tensor *per_stream(cf_import *node, int index, cf_tensor *streams) {
    cf_tensor *x = wide_input(node, index);
    if (cf_tensor_size(x) == cf_tensor_size(streams))
        return cf_reshape(x, cf_tensor_shape(streams));
    dim_list shape = {0};
    append_all(&shape, extents_of(streams, 0, rank_of(streams) - 1));
    append(&shape, 1);
    return cf_reshape(x, as_dims(&shape));
}

static cf_tensor *import_branchwise_norm(cf_import *node) {
    cf_tensor *x = streams_of(node), *scale = wide_input(node, 1);
    return like_input(
        node, normed(node, x, scale ? cf_reshape(scale, CF_DIMS(-1, extent_of(x, -1))) : NULL));
}

static cf_tensor *import_pre_mix(cf_import *node) {
    cf_tensor *x = streams_of(node),
              *sum = cf_sum(cf_mul(x, per_stream(node, 1, x)), CF_DIMS(-2), false);
    return converted(scaled(sum, cf_attr_float(node, "reduction_scale", 1)),
                     cf_input_dtype(node, 0));
}

static cf_tensor *import_post_mix(cf_import *node) {
    cf_tensor *x = streams_of(node), *block = wide_input(node, 1);
    cf_tensor *injected = cf_mul(per_stream(node, 2, x), insert_axis(block, rank_of(block) - 1));
    if (cf_has_input(node, 3)) x = cf_matmul(cf_transpose(wide_input(node, 3)), x);
    return like_input(node, cf_add(x, injected));
}

static cf_tensor *import_engram_gate(cf_import *node) {
    enum { KEY, QUERY, VALUE, KEY_SCALE, QUERY_SCALE, RESULT_SCALE };
    cf_tensor *key = normed(node, wide_input(node, KEY), wide_input(node, KEY_SCALE));
    cf_tensor *query = normed(node, wide_input(node, QUERY), wide_input(node, QUERY_SCALE));
    cf_tensor *dot =
        scaled(cf_sum(cf_mul(key, query), CF_DIMS(-1), true), 1 / sqrt((double)extent_of(key, -1)));
    cf_tensor *gate =
        cf_sigmoid(cf_mul(cf_sign(dot), cf_sqrt(cf_maximum(cf_abs(dot), cf_float(1e-6)))));
    cf_tensor *y = cf_mul(gate, insert_axis(wide_input(node, VALUE), 2));
    if (cf_wants_output(node, 1) && cf_expect_input(node, RESULT_SCALE))
        cf_set_output(node, 1, like_input(node, normed(node, y, wide_input(node, RESULT_SCALE))));
    return like_input(node, y);
}

/* Hashes each token with the one, two or more before it, for the rows of Engram's tables. */
static cf_tensor *import_ngram_hashes(cf_import *node) {
    enum { IDS, MULTIPLIERS, SIZES, PAST, OFFSETS, END_ID, SEGMENTS, LONGEST = 64 };
    int64_t reach =
        cf_bounded(node, "max_ngram_size", cf_attr_int(node, "max_ngram_size", 0), 2) - 1;
    if (reach >= LONGEST)
        return cf_refuse(node, CF_ERR_LIMIT, "max_ngram_size passes the limit of %d", LONGEST);
    if (cf_has_input(node, SEGMENTS))
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "the input segment_ids is not implemented");
    int64_t heads = count_attr(node, "n_head_per_ngram", 1);
    cf_tensor *ids = cf_input(node, IDS), *past = cf_input(node, PAST),
              *end = cf_input(node, END_ID);
    if (!cf_expect_rank(node, IDS, 2, 2) || !cf_expect_integers(node, IDS) ||
        !cf_expect_extents(node, PAST, CF_DIMS(-1, reach)))
        return NULL;
    cf_tensor *all = past ? joined(past, ids, 1)
                          : cf_pad_one_axis(ids, 1, reach, 0,
                                            end ? end : cf_int(cf_attr_int(node, "pad_id", 0)));
    int64_t count = extent_of(ids, 1);
    cf_set_output(node, 1, part_of(all, 1, count, reach));
    cf_tensor *multipliers = cf_input(node, MULTIPLIERS),
              *mix = cf_mul(ids, entry_of(multipliers, 0, 0));
    cf_tensor *mixes[LONGEST], *ended = cf_bool(false);
    for (int64_t back = 1; back <= reach; back++) {
        cf_tensor *earlier = part_of(all, 1, reach - back, count);
        if (end && cf_attr_int(node, "reset_on_eos", 0)) {
            ended = cf_logical_or(ended, cf_equal(earlier, end));
            earlier = cf_where(ended, end, earlier);
        }
        mix = cf_bitwise_xor(mix, cf_mul(earlier, entry_of(multipliers, 0, back)));
        mixes[back - 1] = cf_repeat_dim(insert_axis(mix, 2), 2, heads);
    }
    return plus_optional(cf_remainder(cf_cat(mixes, (size_t)reach, 2), cf_input(node, SIZES)),
                         cf_input(node, OFFSETS));
}

// clang-format off
const cf_importer cf_decoder_importers[] = {
    {"com.microsoft.GatedRMSNorm", 1, {3, 3}, 1, "activation:s epsilon:f", import_gated_norm, 0},
    {"com.microsoft.GatedAdd", 1, {3, 4}, 1, "", import_gated_add, 0},
    {"com.microsoft.ScaledSiLU", 1, {1, 2}, 1, "alpha:f", import_scaled_silu, 0},
    {"com.microsoft.BranchwiseRMSNorm", 1, {1, 2}, 1, "epsilon:f num_branches:i",
     import_branchwise_norm, 0},
    {"com.microsoft.HyperConnectionPreMix", 1, {2, 2}, 1, "num_branches:i reduction_scale:f",
     import_pre_mix, 0},
    {"com.microsoft.HyperConnectionPostMix", 1, {3, 4}, 1, "num_branches:i", import_post_mix, 0},
    {"com.microsoft.EngramGate", 1, {5, 6}, 2, "epsilon:f", import_engram_gate, 0},
    {"com.microsoft.NGramHashMapping", 1, {3, 7}, 2,
     "max_ngram_size:i! n_head_per_ngram:i! pad_id:i! reset_on_eos:i", import_ngram_hashes, 0},
    {0},
};
// clang-format on
