/* The attention ops of com.microsoft. ONNX Runtime's CPU provider defines what they mean. */
#include "onnx/ops/attention.h"
#include "onnx/ops/quantization.h"

#include <inttypes.h>

static cf_attending start_attending(cf_import *node) {
    cf_attending attending = {.options = CF_ATTENTION_OPTIONS_INIT};
    attending.options.scale = scale_attr(node);
    return attending;
}

/* A mask is the end of each sequence's keys, and then perhaps each one's start; or else it has a
 * flag for each key, or for each query and key. What it hides gets a penalty. */
static void apply_key_mask(cf_import *node, cf_attending *attending, cf_tensor *mask) {
    if (!mask) return;
    cf_tensor *kept;
    int64_t batch = extent_of(attending->query, 0), keys = extent_of(attending->key, 2);
    int64_t count = cf_tensor_size(mask);
    if (rank_of(mask) == 1 && (count == batch || count == 2 * batch)) {
        cf_tensor *key = cf_positions_along(node, keys, 3, 4);
        cf_tensor *bounds = cf_along_axis(converted(mask, CF_I64), 0, 4);
        kept = cf_less(key, part_of(bounds, 0, 0, batch));
        if (count > batch)
            kept = cf_logical_and(kept, cf_greater_equal(key, part_of(bounds, 0, batch, batch)));
    } else if (rank_of(mask) == 2 || rank_of(mask) == 3) {
        cf_dims inserted = rank_of(mask) == 2 ? CF_DIMS(1, 1) : CF_DIMS(1);
        kept = cf_greater(cf_replace_axes(mask, 1, 1, inserted), cf_int(0));
    } else {
        cf_refuse(node, CF_ERR_UNSUPPORTED,
                  "a mask of %d axes and %" PRId64 " elements is not implemented", rank_of(mask),
                  count);
        return;
    }
    cf_tensor *zero = cf_zeros(cf_import_device(node), CF_F32, CF_NO_DIMS);
    double penalty = cf_attr_float(node, "mask_filter_value", -10000);
    cf_tensor *penalties = cf_where(kept, zero, cf_float(penalty)), *bias = attending->options.bias;
    attending->options.bias = bias ? plus_optional(widened(bias), penalties) : penalties;
}

/* The last query is the newest token, and sees every key even if there are more new ones than
 * queries. Only then is that no causal mask. */
static void hide_later_keys(cf_import *node, cf_attending *attending, int64_t past) {
    int64_t queries = extent_of(attending->query, 2), keys = extent_of(attending->key, 2);
    if (queries <= 1) return;
    attending->options.query_offset = cf_int(past);
    attending->options.causal = keys <= past + queries;
    if (attending->options.causal) return;
    cf_tensor *query = cf_positions_along(node, queries, 0, 2);
    cf_tensor *reach =
        cf_where(cf_equal(query, cf_int(queries - 1)), cf_int(keys), cf_add(query, cf_int(past)));
    attending->options.mask = cf_less_equal(cf_positions_along(node, keys, 1, 2), reach);
}

static cf_tensor *attend_masked(cf_import *node, cf_attending *attending, cf_tensor *mask,
                                int64_t past, cf_dtype dtype) {
    apply_key_mask(node, attending, mask);
    if (cf_attr_flag(node, "unidirectional", false)) hide_later_keys(node, attending, past);
    if (cf_wants_output(node, 3))
        cf_set_output(node, 3, converted(cf_scores_of(attending, CF_SCORES_MASKED), dtype));
    return cf_merge_heads(converted(cf_attend(attending), dtype));
}

/* Attends with queries, keys and values that lie side by side in `projected`, and rounds the
 * outputs to `dtype`. */
static cf_tensor *attend_projected(cf_import *node, cf_tensor *projected, int mask, int past_index,
                                   cf_tensor *bias, cf_dtype dtype) {
    if (cf_tensor_status(projected) != CF_OK) return projected;
    int64_t heads = count_attr(node, "num_heads", 1), total = extent_of(projected, 2), start = 0;
    cf_dims sizes = cf_attr_ints(node, "qkv_hidden_sizes");
    cf_tensor *parts[3];
    for (int i = 0; i < 3; i++) {
        int64_t size =
            i < sizes.count ? cf_bounded(node, "a hidden size", sizes.at[i], 1) : total / 3;
        parts[i] = cf_split_heads(node, part_of(projected, 2, start, size), heads);
        start += size;
    }
    if (start != total || sizes.count > 3)
        return cf_refuse(node, CF_ERR_SHAPE, "the hidden sizes do not add up to %" PRId64, total);
    cf_attending attending = start_attending(node);
    attending.query = parts[0];
    attending.key = parts[1];
    attending.value = parts[2];
    attending.options.bias = bias;
    cf_tensor *past = cf_input(node, past_index);
    if (!cf_expect_extents(node, past_index, CF_DIMS(2, -1, -1, -1, -1))) return NULL;
    if (past) cf_attend_after(node, &attending, entry_of(past, 0, 0), entry_of(past, 0, 1));
    if (cf_wants_output(node, 1))
        cf_set_output(node, 1,
                      joined(insert_axis(converted(attending.key, dtype), 0),
                             insert_axis(converted(attending.value, dtype), 0), 0));
    return attend_masked(node, &attending, cf_input(node, mask), past ? extent_of(past, 3) : 0,
                         dtype);
}

static cf_tensor *import_attention(cf_import *node) {
    cf_tensor *projected = cf_matmul(widened(cf_input(node, 0)), widened(cf_input(node, 1)));
    return attend_projected(node, plus_optional(projected, cf_input(node, 2)), 3, 4,
                            cf_input(node, 5), cf_input_dtype(node, 0));
}

static cf_tensor *import_quantized_attention(cf_import *node) {
    cf_tensor *bias = cf_input(node, 2);
    cf_tensor *projected =
        cf_quantized_product(cf_left_operand(node, 0, 3, 6), cf_right_operand(node, 1, 4, 7));
    return attend_projected(node, plus_optional(projected, bias), 5, 8, NULL,
                            cf_tensor_dtype(bias));
}

/* Where MultiHeadAttention and DecoderMaskedMultiHeadAttention have each input after the first
 * three. The past values follow the past keys, and their length follows those. */
static const struct multi_head_inputs {
    int bias, mask, score_bias, past, beams;
} layouts[] = {{3, 4, 5, 6, 9}, {10, 3, 4, 5, 9}};

/* The heads of MultiHeadAttention's query (0), key (1) or value (2), with their part of the bias,
 * which starts at *offset. Inputs of 5 axes are [batch, sequence, heads, 2 or 3, width]. */
static cf_tensor *multi_head_operand(cf_import *node, int index, int64_t *offset) {
    cf_tensor *x = cf_input(node, index), *bias = cf_input(node, layouts[cf_variant(node)].bias);
    if (rank_of(x) == 4) return x; /* A cache for cross attention, which has had its bias. */
    for (int first = 0; first <= index && first < 2; first++)
        if (cf_input_shape(node, first).count == 5)
            x = merge_axes(entry_of(cf_input(node, first), 3, index - first), 2, 4);
    if (!x) return cf_refuse(node, CF_ERR_FORMAT, "input %d is missing", index);
    int64_t size = extent_of(x, -1);
    if (bias) x = plus_optional(widened(x), part_of(bias, 0, *offset, size));
    *offset += size;
    return cf_split_heads(node, x, count_attr(node, "num_heads", 1));
}

/* The first `length` positions of a buffer. In a beam search, each is in the row of the beam that
 * `beams`, [batch, beam, position], names. */
static cf_tensor *buffered_past(cf_import *node, cf_tensor *buffer, int64_t length, int beams) {
    cf_tensor *past = part_of(buffer, 2, 0, length), *chosen = cf_input(node, beams);
    if (!chosen || !cf_expect_rank(node, beams, 3, 3) || extent_of(chosen, 1) == 1) return past;
    past = split_axis(past, 0, extents_of(chosen, 0, 2));
    chosen = insert_axis(insert_axis(part_of(chosen, 2, 0, length), 2), 4);
    return merge_axes(cf_gather(past, 1, cf_expand(chosen, cf_tensor_shape(past))), 0, 2);
}

/* The past lies at the front of buffers that keep their shape. Returns its length. */
static int64_t attend_in_buffers(cf_import *node, cf_attending *attending,
                                 const struct multi_head_inputs *in) {
    int64_t length =
        cf_bounded(node, "past_sequence_length", cf_input_int(node, in->past + 2, 0), 0);
    cf_tensor *fresh[] = {attending->key, attending->value}, *past[2];
    for (int i = 0; i < 2; i++) {
        if (!cf_expect_input(node, in->past + i) || !cf_expect_rank(node, in->past + i, 4, 4))
            return 0;
        cf_tensor *buffer = cf_input(node, in->past + i);
        int64_t end = length + extent_of(fresh[i], 2);
        if (end > extent_of(buffer, 2))
            cf_refuse(node, CF_ERR_SHAPE, "%" PRId64 " positions do not fit a buffer of %" PRId64,
                      end, extent_of(buffer, 2));
        cf_set_output(node, 1 + i,
                      cf_slice_assign(buffer, CF_DIMS(0, 0, length),
                                      CF_DIMS(INT64_MAX, INT64_MAX, end), CF_DIMS(1, 1, 1),
                                      cast_like(fresh[i], buffer)));
        past[i] = buffered_past(node, buffer, length, in->beams);
    }
    cf_attend_after(node, attending, past[0], past[1]);
    return length;
}

static cf_tensor *import_multi_head_attention(cf_import *node) {
    const struct multi_head_inputs *in = &layouts[cf_variant(node)];
    int64_t offset = 0;
    cf_attending attending = start_attending(node);
    attending.options.bias = cf_input(node, in->score_bias);
    attending.query = multi_head_operand(node, 0, &offset);
    attending.key = multi_head_operand(node, 1, &offset);
    attending.value = multi_head_operand(node, 2, &offset);
    cf_dtype dtype = cf_input_dtype(node, 0);
    cf_tensor *past = cf_input(node, in->past), *mask = cf_input(node, in->mask);
    if (past && cf_has_input(node, in->past + 2)) {
        int64_t length = attend_in_buffers(node, &attending, in);
        /* The mask may be as long as the buffers. */
        if (rank_of(mask) > 1) mask = part_of(mask, -1, 0, extent_of(attending.key, 2));
        return attend_masked(node, &attending, mask, length, dtype);
    }
    if (past && cf_has_input(node, in->beams))
        return cf_refuse(node, CF_ERR_FORMAT, "cache_indirection needs past_sequence_length");
    cf_attend_after(node, &attending, past, cf_input(node, in->past + 1));
    cf_set_output(node, 1, converted(attending.key, dtype));
    cf_set_output(node, 2, converted(attending.value, dtype));
    return attend_masked(node, &attending, mask, past ? extent_of(past, 2) : 0, dtype);
}

#define MASKED "mask_filter_value:f num_heads:i! scale:f unidirectional:i"
#define PROJECTED MASKED " do_rotary:i=0 past_present_share_buffer:i=0"

// clang-format off
const cf_importer cf_microsoft_attention_importers[] = {
    {"com.microsoft.Attention", 1, {2, 6}, 2,
     PROJECTED " qkv_hidden_sizes:I rotary_embedding_dim:i", import_attention, 0},
    {"com.microsoft.QAttention", 1, {5, 9}, 2, PROJECTED, import_quantized_attention, 0},
    {"com.microsoft.MultiHeadAttention", 1, {1, 10}, 4, MASKED, import_multi_head_attention, 0},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", 1, {1, 11}, 4,
     "mask_filter_value:f num_heads:i! output_qk:i past_present_share_buffer:i scale:f",
     import_multi_head_attention, 1},
    {0},
};
// clang-format on
