/* Attention, and the rotary position embedding that goes before it. */
#include "onnx/ops/attention.h"

#include <inttypes.h>
#include <math.h>

cf_tensor *cf_split_heads(cf_import *node, cf_tensor *x, int64_t heads) {
    if (x && cf_tensor_status(x) != CF_OK) return x;
    if (rank_of(x) != 3 || heads < 1 || extent_of(x, 2) % heads != 0)
        return cf_refuse(node, CF_ERR_SHAPE,
                         "%d axes, the last of %" PRId64 ", are not [batch, sequence, %" PRId64
                         " heads * width]",
                         rank_of(x), extent_of(x, -1), heads);
    return cf_swap_dims(split_axis(x, 2, CF_DIMS(heads, extent_of(x, 2) / heads)), 1, 2);
}

cf_tensor *cf_merge_heads(cf_tensor *x) { return merge_axes(cf_swap_dims(x, 1, 2), 2, 4); }

void cf_attend_after(cf_import *node, cf_attending *attending, cf_tensor *key, cf_tensor *value) {
    if (!key != !value) cf_refuse(node, CF_ERR_FORMAT, "past keys and past values go together");
    if (!key || !value) return;
    attending->key = joined(key, cast_like(attending->key, key), 2);
    attending->value = joined(value, cast_like(attending->value, value), 2);
}

/* A cache may be narrower than the queries, and a strict device would not promote it. */
static cf_tensor *in_common_dtype(const cf_attending *a, cf_tensor *x) {
    cf_dtype dtype = cf_tensor_dtype(a->query);
    bool mixed = cf_tensor_dtype(a->key) != dtype || cf_tensor_dtype(a->value) != dtype;
    return a->in_f64 ? converted(x, CF_F64) : mixed ? widened(x) : x;
}

cf_tensor *cf_attend(const cf_attending *a) {
    return cast_like(cf_attention_with(in_common_dtype(a, a->query), in_common_dtype(a, a->key),
                                       in_common_dtype(a, a->value), &a->options),
                     a->query);
}

cf_tensor *cf_scores_of(const cf_attending *a, cf_scores_stage stage) {
    return cast_like(cf_attention_scores(in_common_dtype(a, a->query), in_common_dtype(a, a->key),
                                         stage, &a->options),
                     a->query);
}

static cf_tensor *heads_of(cf_import *node, int index, const char *count) {
    cf_tensor *x = cf_input(node, index);
    if (rank_of(x) != 3) return x;
    if (!cf_has_attr(node, count))
        return cf_refuse(node, CF_ERR_FORMAT, "inputs of 3 axes need the attribute %s", count);
    return cf_split_heads(node, x, count_attr(node, count, 1));
}

/* A mask that is short of keys hides the rest. */
static void apply_mask(cf_attending *attending, cf_tensor *mask) {
    bool is_bool = cf_tensor_dtype(mask) == CF_BOOL;
    if (!is_bool && !cf_dtype_is_float(cf_tensor_dtype(mask))) mask = widened(mask);
    int64_t missing = extent_of(attending->key, 2) - extent_of(mask, -1);
    if (missing > 0 && extent_of(mask, -1) != 1)
        mask = cf_pad_one_axis(mask, rank_of(mask) - 1, 0, missing,
                               is_bool ? NULL : cf_float(-INFINITY));
    *(is_bool ? &attending->options.mask : &attending->options.bias) = mask;
}

static cf_tensor *import_attention(cf_import *node) {
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
    cf_attending a = {
        .query = heads_of(node, QUERY, "q_num_heads"),
        .key = heads_of(node, KEY, "kv_num_heads"),
        .value = heads_of(node, VALUE, "kv_num_heads"),
        .in_f64 = cf_attr_dtype(node, "softmax_precision", CF_F32) == CF_F64,
        .options = CF_ATTENTION_OPTIONS_INIT,
    };
    a.options.scale = cf_attr_float(node, "scale", NAN);
    a.options.softcap = fmax(cf_attr_float(node, "softcap", 0), 0);
    a.options.causal = cf_attr_flag(node, "is_causal", false);
    a.options.window_before = cf_attr_int(node, "left_window_size", -1);
    a.options.window_after = cf_attr_int(node, "right_window_size", -1);
    a.options.lengths = cf_input(node, LENGTHS);
    int64_t stage = cf_attr_int(node, "qk_matmul_output_mode", 0);
    if (stage < CF_SCORES_SCALED || stage > CF_SCORES_WEIGHTS)
        return cf_refuse(node, CF_ERR_UNSUPPORTED,
                         "qk_matmul_output_mode=%" PRId64 " is not implemented", stage);
    if (a.options.scale == 0) return cf_refuse(node, CF_ERR_ARGUMENT, "the scale is 0");
    cf_tensor *past = cf_input(node, PAST_KEY);
    cf_attend_after(node, &a, past, cf_input(node, PAST_VALUE));
    if (cf_has_input(node, MASK)) apply_mask(&a, cf_input(node, MASK));
    /* The queries follow the past keys, or else are the last of a cache's real ones. */
    if (past)
        a.options.query_offset = cf_int(extent_of(past, 2));
    else if (a.options.lengths)
        a.options.query_offset =
            cf_sub(converted(a.options.lengths, CF_I64), cf_int(extent_of(a.query, 2)));
    cf_set_output(node, 1, a.key);
    cf_set_output(node, 2, a.value);
    if (cf_wants_output(node, 3)) cf_set_output(node, 3, cf_scores_of(&a, (cf_scores_stage)stage));
    cf_tensor *y = cf_attend(&a);
    return cf_input_shape(node, QUERY).count == 3 ? cf_merge_heads(y) : y;
}

static cf_tensor *import_flex_attention(cf_import *node) {
    for (int i = 0; i < 3; i++)
        if (!cf_expect_floats(node, i, 4, 4)) return NULL;
    cf_tensor *query = cf_input(node, 0), *values = cf_input(node, 2);
    cf_dtype dtype = cf_attr_dtype(node, "softmax_precision", working_dtype(query));
    cf_attending a = {query, cf_input(node, 1), values, dtype == CF_F64, CF_ATTENTION_OPTIONS_INIT};
    a.options.scale = cf_attr_float(node, "scale", NAN);
    if (!cf_has_attr(node, "score_mod") && !cf_has_attr(node, "prob_mod")) return cf_attend(&a);
    cf_tensor *scores =
        cf_attention_scores(widened(in_common_dtype(&a, query)),
                            widened(in_common_dtype(&a, a.key)), CF_SCORES_SCALED, &a.options);
    scores = cf_apply_graph(node, "score_mod", converted(scores, dtype));
    cf_tensor *weights = widened(cf_apply_graph(node, "prob_mod", cf_softmax(scores, -1)));
    int64_t groups = cf_max64(extent_of(values, 1), 1);
    weights = split_axis(weights, 1, CF_DIMS(groups, extent_of(query, 1) / groups));
    return cast_like(
        merge_axes(cf_matmul(weights, insert_axis(cast_like(values, weights), 2)), 1, 3), query);
}

/* Of angles for three streams of positions, [3, batch, sequence, angles], each pair takes one: in
 * three sections, or by turns as long as a stream's section lasts. */
static cf_tensor *mix_streams(cf_import *node, cf_tensor *angles, int64_t pairs) {
    cf_dims sections = cf_attr_ints(node, "mrope_section");
    int64_t sum = 0;
    for (int i = 0; i < sections.count; i++)
        sum += cf_bounded(node, "mrope_section", sections.at[i], 0);
    if (sections.count != 3 || sum != pairs)
        cf_refuse(node, CF_ERR_SHAPE, "mrope_section needs 3 entries that add up to %" PRId64,
                  pairs);
    if (!cf_expect_extents(node, 1, CF_DIMS(3, -1, -1))) return NULL;
    bool by_turns = cf_attr_flag(node, "mrope_layout", false);
    angles = part_of(angles, -1, 0, pairs);
    cf_tensor *pair = cf_positions_along(node, pairs, 0, 1), *mixed = entry_of(angles, 0, 0);
    for (int64_t stream = 1, start = sections.at[0]; stream < 3; start += sections.at[stream++]) {
        cf_tensor *takes =
            by_turns ? cf_logical_and(cf_equal(cf_remainder(pair, cf_int(3)), cf_int(stream)),
                                      cf_less(pair, cf_int(3 * sections.at[stream])))
                     : cf_greater_equal(pair, cf_int(start));
        mixed = cf_where(takes, entry_of(angles, 0, stream), mixed);
    }
    return mixed;
}

/* The variant is true for com.microsoft, which lists the positions before the angles, may give
 * only the first position, and may leave the number of heads to follow from the angles. */
static cf_tensor *import_rotary(cf_import *node) {
    bool microsoft = cf_variant(node);
    if (!cf_expect_floats(node, 0, 3, 4)) return NULL;
    cf_tensor *input = cf_input(node, 0), *positions = cf_input(node, microsoft ? 1 : 3);
    cf_tensor *cosines = cf_input(node, 1 + microsoft), *sines = cf_input(node, 2 + microsoft);
    int64_t heads = cf_attr_int(node, "num_heads", 0), pairs = extent_of(cosines, -1);
    if (microsoft && heads == 0 && pairs > 0) heads = extent_of(input, 2) / pairs / 2;
    cf_tensor *x = rank_of(input) == 3 ? cf_split_heads(node, input, heads) : input;
    int64_t width = cf_attr_int(node, "rotary_embedding_dim", 0);
    if (width == 0) width = extent_of(x, 3);
    if (width / 2 > pairs || width < 0)
        return cf_refuse(node, CF_ERR_SHAPE, "%" PRId64 " angles cannot rotate a width of %" PRId64,
                         pairs, width);
    if (microsoft && rank_of(positions) < 2)
        positions = cf_add(cf_reshape(positions, CF_NO_DIMS),
                           cf_positions_along(node, extent_of(x, 2), 1, 2));
    if (positions) {
        cosines = cf_select(cosines, 0, positions);
        sines = cf_select(sines, 0, positions);
    }
    if (cf_has_attr(node, "mrope_section")) {
        cosines = mix_streams(node, cosines, width / 2);
        sines = mix_streams(node, sines, width / 2);
    }
    cf_tensor *y =
        cf_rotary_embedding(x, part_of(cosines, -1, 0, width / 2), part_of(sines, -1, 0, width / 2),
                            cf_attr_flag(node, "interleaved", false));
    return rank_of(input) == 3 ? cf_merge_heads(y) : y;
}

#define ATTENTION                                                                                  \
    "is_causal:i kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "          \
    "softmax_precision:i"
#define ROTARY "interleaved:i num_heads:i rotary_embedding_dim:i"

// clang-format off
const cf_importer cf_attention_importers[] = {
    {"Attention", 23, {3, 7}, 4, ATTENTION " left_window_size:i=-1 right_window_size:i=-1",
     import_attention, 0},
    {"Attention", 25, {3, 7}, 4, ATTENTION " left_window_size:i right_window_size:i",
     import_attention, 0},
    {"RotaryEmbedding", 23, {3, 4}, 1, ROTARY, import_rotary, false},
    {"com.microsoft.RotaryEmbedding", 1, {4, 4}, 1, ROTARY " is_packed_batching:i=0 scale:f=1",
     import_rotary, true},
    {"com.microsoft.MRotaryEmbedding", 1, {4, 4}, 1,
     ROTARY " is_packed_batching:i=0 mrope_layout:i mrope_section:I! scale:f=1", import_rotary, true},
    {"ai.onnx.preview.FlexAttention", 1, {3, 3}, 1,
     "prob_mod:g scale:f score_mod:g softmax_precision:i", import_flex_attention, 0},
    {0},
};
// clang-format on
