/* Attention, and the rotary position embedding that goes before it. */
#include "onnx/ops/attention.h"

#include <float.h>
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

void cf_attend_only(cf_attending *attending, cf_tensor *visible) {
    attending->visible = attending->visible ? cf_logical_and(attending->visible, visible) : visible;
}

void cf_attend_add_bias(cf_attending *attending, cf_tensor *bias) {
    attending->bias = attending->bias ? plus_optional(widened(attending->bias), bias) : bias;
}

/* `past` counts the keys before the first query. */
static void hide_later_keys(cf_import *node, cf_attending *attending, cf_tensor *past) {
    cf_tensor *keys = cf_positions_along(node, extent_of(attending->key, 2), 1, 2);
    cf_tensor *queries = cf_positions_along(node, extent_of(attending->query, 2), 0, 2);
    cf_attend_only(attending, cf_less_equal(keys, cf_add(queries, past)));
}

void cf_attend_causally(cf_import *node, cf_attending *attending, int64_t past) {
    if (extent_of(attending->key, 2) > past + 1) hide_later_keys(node, attending, cf_int(past));
}

void cf_attend_after(cf_import *node, cf_attending *attending, cf_tensor *key, cf_tensor *value) {
    if (!key != !value) cf_refuse(node, CF_ERR_FORMAT, "past keys and past values go together");
    if (!key || !value) return;
    attending->key = joined(key, cast_like(attending->key, key), 2);
    attending->value = joined(value, cast_like(attending->value, value), 2);
}

/* The product of each head of x with the head of `shared` that serves its group. */
static cf_tensor *grouped_product(cf_tensor *x, cf_tensor *shared) {
    int64_t groups = extent_of(shared, 1), members = extent_of(x, 1) / groups;
    cf_tensor *rows = merge_axes(split_axis(x, 1, CF_DIMS(groups, members)), 2, 4);
    cf_tensor *y = cf_matmul(rows, cast_like(shared, x));
    return merge_axes(split_axis(y, 2, CF_DIMS(members, extent_of(x, 2))), 1, 3);
}

static cf_tensor *capped(cf_tensor *scores, double cap) {
    return cap > 0 ? scaled(cf_tanh(cf_div(scores, cf_float(cap))), cap) : scores;
}

static cf_tensor *hidden_as(cf_tensor *scores, cf_tensor *visible, double score) {
    return visible ? cf_where(visible, scores, cf_float(score)) : scores;
}

static cf_tensor *softmax_with_sink(cf_tensor *scores, cf_tensor *sink) {
    cf_tensor *top = cf_maximum(cf_max(scores, CF_DIMS(-1), true), sink);
    cf_tensor *terms = cf_exp(cf_sub(scores, top));
    return cf_div(terms, cf_add(cf_sum(terms, CF_DIMS(-1), true), cf_exp(cf_sub(sink, top))));
}

/* A hidden score is finite, so a query that sees no key (padding, say) gets no NaN to spread to
 * the other queries in the next layer. */
static const double HIDDEN_SCORE = -FLT_MAX;

static cf_tensor *attend_in_steps(const cf_attending *a, double scale) {
    cf_tensor *query = a->in_f64 ? converted(a->query, CF_F64) : widened(a->query);
    cf_tensor *raw = scaled(grouped_product(query, cf_transpose(a->key)), scale);
    cf_tensor *biased = plus_optional(a->caps_before_bias ? capped(raw, a->softcap) : raw, a->bias);
    cf_tensor *last = a->caps_before_bias ? biased : capped(biased, a->softcap);
    cf_tensor *scores = hidden_as(last, a->visible, HIDDEN_SCORE);
    cf_tensor *weights =
        a->sink ? softmax_with_sink(scores, cast_like(a->sink, scores)) : cf_softmax(scores, -1);
    if (a->stages) {
        a->stages[CF_SCORES_SCALED] = raw;
        a->stages[CF_SCORES_BIASED] = hidden_as(biased, a->visible, -INFINITY);
        a->stages[CF_SCORES_CAPPED] = hidden_as(last, a->visible, -INFINITY);
        a->stages[CF_SCORES_WEIGHTS] = weights;
    }
    return cast_like(grouped_product(weights, a->value), a->query);
}

cf_tensor *cf_attend(cf_import *node, const cf_attending *a) {
    cf_tensor *heads[] = {a->query, a->key, a->value};
    for (size_t i = 0; i < CF_COUNT(heads); i++) {
        if (!heads[i] || cf_tensor_status(heads[i]) != CF_OK) return heads[i];
        if (rank_of(heads[i]) != 4)
            return cf_refuse(node, CF_ERR_SHAPE, "heads need 4 axes, not %d", rank_of(heads[i]));
    }
    int64_t groups = extent_of(a->key, 1);
    if (groups < 1 || extent_of(a->query, 1) % groups != 0 || extent_of(a->value, 1) != groups)
        return cf_refuse(node, CF_ERR_SHAPE,
                         "%" PRId64 " query heads cannot share %" PRId64 " key and %" PRId64
                         " value heads",
                         extent_of(a->query, 1), groups, extent_of(a->value, 1));
    double scale = a->scale != 0 ? a->scale : 1 / sqrt((double)extent_of(a->query, 3));
    if (a->softcap > 0 || a->sink || a->stages || a->in_f64) return attend_in_steps(a, scale);
    cf_tensor *mask = a->bias;
    if (a->visible) {
        mask = mask ? widened(mask) : cf_zeros(cf_import_device(node), CF_F32, CF_NO_DIMS);
        mask = hidden_as(mask, a->visible, HIDDEN_SCORE);
    }
    /* A cache may be narrower than the queries, and a strict device would not promote it. */
    bool mixed = cf_tensor_dtype(a->key) != cf_tensor_dtype(a->query) ||
                 cf_tensor_dtype(a->value) != cf_tensor_dtype(a->query);
    for (size_t i = 0; mixed && i < CF_COUNT(heads); i++)
        heads[i] = widened(heads[i]);
    return cast_like(cf_attention(heads[0], heads[1], heads[2], mask, scale), a->query);
}

static cf_tensor *heads_of(cf_import *node, int index, const char *count) {
    cf_tensor *x = cf_input(node, index);
    if (rank_of(x) != 3) return x;
    if (!cf_has_attr(node, count))
        return cf_refuse(node, CF_ERR_FORMAT, "inputs of 3 axes need the attribute %s", count);
    return cf_split_heads(node, x, count_attr(node, count, 1));
}

/* Exporters hide a key by adding this to its score, or something lower. */
static const double MILDEST_PENALTY = -10000;

/* A mask that is short of keys hides the rest. */
static void apply_mask(cf_attending *attending, cf_tensor *mask) {
    bool is_bool = cf_tensor_dtype(mask) == CF_BOOL;
    if (!is_bool && !cf_dtype_is_float(cf_tensor_dtype(mask))) mask = widened(mask);
    int64_t missing = extent_of(attending->key, 2) - extent_of(mask, -1);
    if (missing > 0 && extent_of(mask, -1) != 1)
        mask = cf_pad_one_axis(mask, rank_of(mask) - 1, 0, missing,
                               is_bool ? NULL : cf_float(-INFINITY));
    if (is_bool) {
        cf_attend_only(attending, mask);
        return;
    }
    cf_attend_add_bias(attending, mask);
    /* The cap comes after the mask, and would bring a hidden key back at the lowest score. */
    if (attending->softcap > 0)
        cf_attend_only(attending,
                       cf_logical_not(cf_less_equal(widened(mask), cf_float(MILDEST_PENALTY))));
}

/* Only the first `lengths` keys of a cache count, and the queries are the last of those. */
static void apply_lengths(cf_import *node, cf_attending *attending, cf_tensor *lengths,
                          bool aligns_queries) {
    lengths = cf_along_axis(converted(lengths, CF_I64), 0, 4);
    cf_attend_only(attending,
                   cf_less(cf_positions_along(node, extent_of(attending->key, 2), 3, 4), lengths));
    if (aligns_queries)
        hide_later_keys(node, attending, cf_sub(lengths, cf_int(extent_of(attending->query, 2))));
}

/* Whether each query sees any key. It reads only the masks, so layers that share them share it. */
static cf_tensor *sees_a_key(const cf_attending *attending) {
    cf_tensor *open = attending->visible;
    if (attending->bias) {
        cf_tensor *finite = cf_not_equal(widened(attending->bias), cf_float(-INFINITY));
        open = open ? cf_logical_and(open, finite) : finite;
    }
    return rank_of(open) > 0 ? cf_any(open, CF_DIMS(-1), true) : open;
}

static cf_tensor *import_attention(cf_import *node) {
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
    cf_tensor *stages[CF_SCORES_STAGES] = {0};
    cf_attending attending = {
        .query = heads_of(node, QUERY, "q_num_heads"),
        .key = heads_of(node, KEY, "kv_num_heads"),
        .value = heads_of(node, VALUE, "kv_num_heads"),
        .scale = cf_attr_float(node, "scale", 0),
        .softcap = cf_attr_float(node, "softcap", 0),
        .in_f64 = cf_attr_dtype(node, "softmax_precision", CF_F32) == CF_F64,
        .stages = cf_wants_output(node, 3) ? stages : NULL,
    };
    int64_t stage = cf_attr_int(node, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= CF_SCORES_STAGES)
        return cf_refuse(node, CF_ERR_UNSUPPORTED,
                         "qk_matmul_output_mode=%" PRId64 " is not implemented", stage);
    if (cf_attr_float(node, "scale", 1) == 0)
        return cf_refuse(node, CF_ERR_ARGUMENT, "the scale is 0");
    cf_expect_integers(node, LENGTHS);
    cf_expect_extents(node, LENGTHS, CF_DIMS(extent_of(attending.query, 0)));
    cf_tensor *past = cf_input(node, PAST_KEY), *lengths = cf_input(node, LENGTHS);
    bool causal = cf_attr_flag(node, "is_causal", false);
    cf_attend_after(node, &attending, past, cf_input(node, PAST_VALUE));
    if (cf_has_input(node, MASK)) apply_mask(&attending, cf_input(node, MASK));
    if (lengths) apply_lengths(node, &attending, lengths, causal && !past);
    if (causal && (past || !lengths))
        cf_attend_causally(node, &attending, past ? extent_of(past, 2) : 0);
    cf_tensor *y = cf_attend(node, &attending);
    if (lengths || cf_has_input(node, MASK)) {
        cf_tensor *sees = sees_a_key(&attending);
        y = hidden_as(y, sees, 0);
        if (attending.stages)
            stages[CF_SCORES_WEIGHTS] = hidden_as(stages[CF_SCORES_WEIGHTS], sees, 0);
    }
    cf_set_output(node, 1, attending.key);
    cf_set_output(node, 2, attending.value);
    if (stages[stage]) cf_set_output(node, 3, cast_like(stages[stage], y));
    return cf_input_shape(node, QUERY).count == 3 ? cf_merge_heads(y) : y;
}

cf_tensor *cf_rotate_heads(cf_import *node, cf_tensor *x, cf_tensor *cosines, cf_tensor *sines,
                           bool interleaved) {
    if (cf_tensor_status(cosines) != CF_OK) return cosines;
    int64_t pairs = extent_of(cosines, -1), width = extent_of(x, 3);
    if (rank_of(cosines) != 3 || 2 * pairs > width)
        return cf_refuse(node, CF_ERR_SHAPE,
                         "the angles are not [batch, sequence, at most %" PRId64 "]", width / 2);
    cf_tensor *front = widened(part_of(x, 3, 0, 2 * pairs));
    int side = interleaved ? 4 : 3;
    front = split_axis(front, 3, interleaved ? CF_DIMS(pairs, 2) : CF_DIMS(2, pairs));
    cosines = insert_axis(insert_axis(cast_like(cosines, front), 1), side);
    sines = insert_axis(insert_axis(cast_like(sines, front), 1), side);
    /* (a, b) becomes (a cos - b sin, b cos + a sin): one expression for both, with no join. */
    const float signs[] = {-1, 1};
    cf_tensor *sign = cf_from_data(cf_import_device(node), CF_F32, CF_DIMS(2), signs);
    sines = cf_mul(sines, cf_along_axis(cast_like(sign, front), side, 5));
    cf_tensor *turned =
        cf_add(cf_mul(front, cosines), cf_mul(cf_flip(front, CF_DIMS(side)), sines));
    turned = merge_axes(cast_like(turned, x), 3, 5);
    return 2 * pairs == width ? turned : joined(turned, cf_slice(x, 3, 2 * pairs, width, 1), 3);
}

/* The variant is true for com.microsoft, which lists the positions before the angles, may give
 * only the first position, and may leave the number of heads to follow from the angles. */
static cf_tensor *import_rotary(cf_import *node) {
    bool microsoft = cf_variant(node);
    if (!cf_expect_floats(node, 0, 3, 4)) return NULL;
    if (cf_attr_float(node, "scale", 1) != 1 || cf_attr_int(node, "is_packed_batching", 0))
        return cf_refuse(node, CF_ERR_UNSUPPORTED,
                         "scale and is_packed_batching are implemented at their defaults alone");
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
    cf_tensor *y =
        cf_rotate_heads(node, x, part_of(cosines, -1, 0, width / 2),
                        part_of(sines, -1, 0, width / 2), cf_attr_flag(node, "interleaved", false));
    return rank_of(input) == 3 ? cf_merge_heads(y) : y;
}

#define ROTARY "interleaved:i num_heads:i rotary_embedding_dim:i"

// clang-format off
const cf_importer cf_attention_importers[] = {
    {"Attention", 23, {3, 7}, 4,
     "is_causal:i kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "
     "softmax_precision:i", import_attention, 0},
    {"RotaryEmbedding", 23, {3, 4}, 1, ROTARY, import_rotary, false},
    {"com.microsoft.RotaryEmbedding", 1, {4, 4}, 1, ROTARY " is_packed_batching:i scale:f",
     import_rotary, true},
    {0},
};
// clang-format on
