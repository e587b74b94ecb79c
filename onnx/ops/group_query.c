/* GroupQueryAttention of com.microsoft, which keeps its own cache of keys and values. */
#include "onnx/ops/attention.h"

#include <inttypes.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITION_IDS,
    BIAS,
    SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS
};

/* Where a call's tokens go. The tensors are i64, with a row for each sequence or one for all. */
typedef struct {
    int64_t total, capacity;
    bool first_prompt;
    bool in_place;        /* The caches are donated, and keep what lies past their last token. */
    cf_tensor *positions; /* Of each token, in its sequence. */
    cf_tensor *ends;      /* How many tokens each sequence has after the call. */
    cf_tensor *rows;      /* Of each token, among the keys that are attended to. */
    int64_t row_count;
    /* Of a sliding cache: how many tokens it has dropped before the call, and after it. */
    cf_tensor *dropped, *next_dropped;
} placing;

static void split_heads(cf_import *node, cf_attending *attending) {
    int64_t heads = count_attr(node, "num_heads", 1), groups = count_attr(node, "kv_num_heads", 1);
    if (cf_has_input(node, KEY)) {
        attending->query = cf_split_heads(node, cf_input(node, QUERY), heads);
        attending->key = cf_split_heads(node, cf_input(node, KEY), groups);
        attending->value = cf_split_heads(node, cf_input(node, VALUE), groups);
        return;
    }
    cf_tensor *packed = cf_split_heads(node, cf_input(node, QUERY), heads + 2 * groups);
    attending->query = part_of(packed, 1, 0, heads);
    attending->key = part_of(packed, 1, heads, groups);
    attending->value = part_of(packed, 1, heads + groups, groups);
}

static cf_tensor *normed(cf_import *node, cf_tensor *x, int index, const char *own_epsilon) {
    if (!cf_has_input(node, index)) return x;
    double epsilon = cf_attr_float(node, own_epsilon, cf_attr_float(node, "qk_norm_epsilon", 1e-6));
    return cf_rms_norm(x, -1, cast_like(cf_input(node, index), x), epsilon);
}

static cf_tensor *per_sequence(cf_import *node, int index, int64_t batch) {
    cf_expect_integers(node, index);
    return cf_reshape(converted(cf_input(node, index), CF_I64), CF_DIMS(batch, 1));
}

/* A full cache makes room by dropping all that lies outside the window at once. */
static cf_tensor *dropped_after(cf_tensor *tokens, int64_t capacity, int64_t window) {
    cf_tensor *pitch = cf_int(capacity - window + 1);
    return cf_mul(cf_div(cf_relu(cf_sub(tokens, cf_int(window))), pitch), pitch);
}

/* The new tokens follow the old ones in a longer cache, from which the next one is then cut. */
static void slide(cf_import *node, placing *p, cf_tensor *starts, int64_t count) {
    int64_t window = cf_attr_int(node, "local_window_size", -1);
    p->capacity = cf_has_input(node, PAST_KEY) ? extent_of(cf_input(node, PAST_KEY), 2) : 0;
    if (window < 1 || window > p->capacity) {
        cf_refuse(node, CF_ERR_ARGUMENT,
                  "a sliding cache of %" PRId64 " cannot hold a local_window_size of %" PRId64,
                  p->capacity, window);
        return;
    }
    p->dropped = dropped_after(starts, p->capacity, window);
    p->next_dropped = dropped_after(p->ends, p->capacity, window);
    p->rows = cf_sub(p->positions, p->dropped);
    p->row_count = p->capacity + count;
}

/* Whether attention over the whole of a cache costs only the keys in use, and no shape follows from
 * their number. */
static bool serves_every_length(cf_import *node) {
    static const int others[] = {POSITION_IDS, BIAS, SINK, KEY_SCALE, VALUE_SCALE, QUERY_LENGTHS};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (cf_has_input(node, others[i])) return false;
    return !cf_wants_output(node, 3) && !(cf_attr_float(node, "softcap", 0) > 0) &&
           cf_attr_int(node, "smooth_softmax", 0) != 1;
}

/* As `place`, but the total length stays a tensor, so that one plan serves them all. */
static placing place_at_any_length(cf_import *node, int64_t batch, int64_t count) {
    placing p = {.in_place = true, .capacity = extent_of(cf_input(node, PAST_KEY), 2)};
    p.row_count = p.capacity;
    p.ends = cf_add(per_sequence(node, LAST_POSITIONS, batch), cf_int(1));
    cf_tensor *first_prompt = cf_equal(per_sequence(node, TOTAL_LENGTH, 1), cf_int(count));
    cf_tensor *starts = cf_where(first_prompt, cf_int(0), cf_sub(p.ends, cf_int(count)));
    p.rows = p.positions =
        cf_checked_positions(cf_add(starts, cf_positions_along(node, count, 1, 2)), p.capacity);
    return p;
}

/* A first prompt starts at 0, and is padded on the right; later tokens end at seqlens_k. */
static placing place(cf_import *node, int64_t batch, int64_t count) {
    bool slides = cf_attr_flag(node, "sliding_window_cache", false),
         padded = cf_has_input(node, QUERY_LENGTHS);
    bool in_place = !slides && cf_output_takes_over(node, 1, PAST_KEY) &&
                    cf_output_takes_over(node, 2, PAST_VALUE);
    if (in_place && serves_every_length(node)) return place_at_any_length(node, batch, count);
    placing p = {.in_place = in_place,
                 .total =
                     cf_bounded(node, "total_sequence_length", cf_input_int(node, TOTAL_LENGTH, 0),
                                slides && padded ? 0 : count)};
    p.first_prompt = p.total == count && !padded;
    p.capacity = cf_max64(
        p.total, cf_has_input(node, PAST_KEY) ? extent_of(cf_input(node, PAST_KEY), 2) : 0);
    p.row_count = p.total;
    p.ends = cf_add(per_sequence(node, LAST_POSITIONS, batch), cf_int(1));
    p.positions = cf_positions_along(node, count, 1, 2);
    cf_tensor *starts = cf_zeros(cf_import_device(node), CF_I64, CF_DIMS(1, 1));
    if (!p.first_prompt) {
        starts = cf_sub(p.ends, padded ? per_sequence(node, QUERY_LENGTHS, batch) : cf_int(count));
        p.positions = cf_add(starts, p.positions);
        p.positions = slides ? converted(never_negative(p.positions), CF_I64)
                             : cf_checked_positions(p.positions, padded ? p.capacity : p.total);
    }
    p.rows = p.positions;
    if (slides) slide(node, &p, starts, count);
    return p;
}

static void rotate(cf_import *node, cf_attending *attending, const placing *p) {
    if (!cf_has_input(node, COSINES) || !cf_has_input(node, SINES))
        cf_refuse(node, CF_ERR_FORMAT, "do_rotary needs cos_cache and sin_cache");
    cf_tensor *ids = cf_input(node, POSITION_IDS), *positions = p->positions;
    /* Padding may lie past the end of the tables. */
    if (cf_has_input(node, QUERY_LENGTHS))
        positions = cf_minimum(positions, cf_sub(p->ends, cf_int(1)));
    /* A first prompt counts on from the very first id, and the others are not read. */
    if (ids)
        positions = p->first_prompt
                        ? cf_add(part_of(merge_axes(ids, 0, CF_MAX_RANK), 0, 0, 1), positions)
                        : ids;
    cf_tensor *cosines = cf_select(cf_input(node, COSINES), 0, positions);
    cf_tensor *sines = cf_select(cf_input(node, SINES), 0, positions);
    bool interleaved = cf_attr_flag(node, "rotary_interleaved", false);
    attending->query = cf_rotary_embedding(attending->query, cosines, sines, interleaved);
    attending->key = cf_rotary_embedding(attending->key, cosines, sines, interleaved);
}

/* A cache of `length` entries: the past ones, the fresh ones at `rows`, and then zeros. */
static cf_tensor *extend_cache(cf_import *node, cf_tensor *past, cf_tensor *fresh, cf_tensor *rows,
                               int64_t length) {
    if (!past) past = part_of(fresh, 2, 0, 0);
    cf_tensor *slot = cf_positions_along(node, length, 2, 4);
    cf_tensor *start = cf_along_axis(part_of(rows, 1, 0, 1), 0, 4);
    cf_tensor *cache = cf_pad_one_axis(past, 2, 0, length - extent_of(past, 2), NULL);
    cache = cf_where(cf_less(slot, start), cache, cf_int(0));
    if (extent_of(fresh, 2) == 1) return cf_where(cf_equal(slot, start), fresh, cache);
    return cf_write_positions(cache, 2, rows, fresh);
}

static cf_tensor *evict(cf_import *node, cf_tensor *cache, const placing *p) {
    cf_tensor *rows =
        cf_add(cf_sub(p->next_dropped, p->dropped), cf_positions_along(node, p->capacity, 1, 2));
    rows = cf_minimum(rows, cf_int(p->row_count - 1)); /* Past the last token, any row will do. */
    cf_dims shape = CF_DIMS(extent_of(cache, 0), extent_of(cache, 1), p->capacity, 1);
    return cf_gather_nd(cache, cf_expand(insert_axis(insert_axis(rows, 1), 3), shape), 2);
}

/* The scale of a quantised cache, ready to broadcast to it; NULL for a cache of floats. */
static cf_tensor *cache_scale(cf_import *node, int index, cf_tensor *fresh) {
    int kind = cf_attr_choice(node, index == KEY_SCALE ? "k_quant_type" : "v_quant_type",
                              "NONE PER_TENSOR PER_CHANNEL");
    if (!kind || !cf_expect_input(node, index) || !cf_expect_input(node, PAST_KEY)) return NULL;
    int64_t bits = cf_attr_int(node, "kv_cache_bit_width", 8);
    if (bits != 8 && bits != 4 && bits != 0)
        return cf_refuse(node, CF_ERR_UNSUPPORTED,
                         "kv_cache_bit_width=%" PRId64 " is not implemented", bits);
    return cf_reshape(cf_input(node, index),
                      kind == 1 ? CF_NO_DIMS
                                : CF_DIMS(extent_of(fresh, 1), 1, extent_of(fresh, 3)));
}

/* Sets the next cache of keys (0) or of values (1), and gives the rows that are attended to. */
static cf_tensor *remember(cf_import *node, int which, cf_tensor *fresh, const placing *p) {
    cf_tensor *past = cf_input(node, PAST_KEY + which),
              *scale = cache_scale(node, KEY_SCALE + which, fresh);
    /* Codes of 4 bits count from 8, and lie two to a byte. */
    bool packs = scale && cf_attr_int(node, "kv_cache_bit_width", 8) == 4;
    cf_tensor *zero = packs ? cf_int(8) : NULL;
    int64_t width = extent_of(fresh, 3);
    if (scale) fresh = cf_quantize(fresh, scale, zero, packs ? CF_U4 : cf_tensor_dtype(past));
    if (packs) fresh = cf_pack_codes(converted(fresh, CF_U8), 3, 16, 1, CF_U8);
    cf_tensor *cache =
        p->in_place && extent_of(past, 2) == p->capacity
            ? cf_update_cache(past, 2, p->rows, fresh)
            : extend_cache(node, past, fresh, p->rows, p->dropped ? p->row_count : p->capacity);
    cf_set_output(node, 1 + which, p->dropped ? evict(node, cache, p) : cache);
    cache = part_of(cache, 2, 0, p->row_count);
    if (packs) cache = cf_unpack_codes(cache, 3, 16, 1, width);
    return scale ? cf_dequantize(cache, scale, zero) : cache;
}

/* Its columns count from the start of the sequence, whatever the cache has dropped. */
static cf_tensor *bias_of(cf_import *node, const placing *p, int64_t batch) {
    cf_tensor *bias = cf_input(node, BIAS);
    if (!bias || !cf_expect_rank(node, BIAS, 4, 4)) return NULL;
    if (!p->dropped) return cf_pad_one_axis(bias, 3, 0, p->row_count - extent_of(bias, 3), NULL);
    cf_tensor *columns =
        cf_add(cf_along_axis(p->dropped, 0, 4), cf_positions_along(node, p->row_count, 3, 4));
    int64_t shape[] = {batch, extent_of(bias, 1), extent_of(bias, 2), extent_of(bias, 3)};
    bias = cf_expand(bias, cf_dims_of(shape, 4));
    columns = cf_minimum(columns, cf_int(shape[3] - 1));
    shape[3] = p->row_count;
    return cf_gather(bias, 3, cf_expand(columns, cf_dims_of(shape, 4)));
}

static void mask_scores(cf_import *node, cf_attending *attending, const placing *p) {
    cf_attention_options *options = &attending->options;
    options->scale = scale_attr(node);
    options->softcap = fmax(cf_attr_float(node, "softcap", 0), 0);
    options->causal = cf_attr_flag(node, "causal", true);
    if (extent_of(p->rows, 1) > 0) options->query_offset = entry_of(p->rows, 1, 0);
    if (!options->causal) options->lengths = entry_of(p->ends, 1, 0);
    int64_t window = cf_attr_int(node, "local_window_size", -1);
    if (window == 0) cf_refuse(node, CF_ERR_ARGUMENT, "a local_window_size of 0 hides every key");
    if (window > 0 && !options->causal)
        cf_refuse(node, CF_ERR_ARGUMENT, "a local_window_size needs causal=1");
    if (window > 0) options->window_before = window - 1;
    options->bias = bias_of(node, p, extent_of(attending->query, 0));
    options->sink = cf_input(node, SINK);
    if (!options->sink && cf_attr_int(node, "smooth_softmax", 0) == 1)
        options->sink = cf_zeros(cf_import_device(node), CF_F32, CF_DIMS(1));
}

/* Before the softmax too, a hidden key's score shows as 0. */
static void give_scores(cf_import *node, const cf_attending *a, const placing *p) {
    int64_t stage = cf_attr_int(node, "qk_output", 0);
    if (p->dropped || (stage != 1 && stage != 2)) {
        cf_refuse(node, CF_ERR_UNSUPPORTED,
                  "output_qk needs a qk_output of 1 or 2, and a cache that does not slide");
        return;
    }
    cf_tensor *scores = cf_scores_of(a, stage == 1 ? CF_SCORES_MASKED : CF_SCORES_WEIGHTS);
    cf_set_output(node, 3,
                  cf_mask_fill(scores, cf_equal(scores, cf_float(-INFINITY)), cf_float(0)));
}

static cf_tensor *import_group_query_attention(cf_import *node) {
    if (!cf_has_input(node, LAST_POSITIONS) || !cf_has_input(node, TOTAL_LENGTH))
        return cf_refuse(node, CF_ERR_FORMAT, "seqlens_k and total_sequence_length are required");
    if (cf_has_input(node, PAST_KEY) != cf_has_input(node, PAST_VALUE))
        return cf_refuse(node, CF_ERR_FORMAT, "past keys and past values go together");
    cf_attending a = {.options = CF_ATTENTION_OPTIONS_INIT};
    split_heads(node, &a);
    a.query = normed(node, a.query, QUERY_NORM, "q_norm_epsilon");
    a.key = normed(node, a.key, KEY_NORM, "k_norm_epsilon");
    placing p = place(node, extent_of(a.query, 0), extent_of(a.query, 2));
    if (cf_attr_flag(node, "do_rotary", false)) rotate(node, &a, &p);
    a.key = remember(node, 0, a.key, &p);
    a.value = remember(node, 1, a.value, &p);
    mask_scores(node, &a, &p);
    if (cf_wants_output(node, 3)) give_scores(node, &a, &p);
    return cf_merge_heads(cf_attend(&a));
}

// clang-format off
const cf_importer cf_group_query_importers[] = {
    {"com.microsoft.GroupQueryAttention", 1, {1, 17}, 4,
     "causal:i do_rotary:i k_norm_epsilon:f k_quant_type:s kv_cache_bit_width:i kv_num_heads:i! "
     "local_window_size:i num_heads:i! q_norm_epsilon:f qk_norm_epsilon:f qk_output:i "
     "rotary_interleaved:i scale:f sliding_window_cache:i smooth_softmax:i softcap:f v_quant_type:s",
     import_group_query_attention, 0},
    {0},
};
// clang-format on
