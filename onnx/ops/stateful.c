/* Causal convolution and linear attention, which carry a state from one run to the next. */
#include "onnx/ops/attention.h"

/* [batch, time, channels...] as [batch, channels, time], if `last`. NULL stays NULL. */
static cf_tensor *time_last(cf_tensor *x, bool last) {
    return x && last ? cf_transpose(merge_axes(x, 2, CF_MAX_RANK)) : x;
}

static cf_tensor *laid_out_like(cf_tensor *y, const cf_tensor *x, bool last) {
    return last ? split_axis(cf_transpose(y), 2, extents_from(x, 2)) : y;
}

static cf_tensor *import_causal_conv(cf_import *node) {
    bool last = cf_attr_flag(node, "channels_last", false);
    bool activates = cf_attr_choice(node, "activation", "none silu swish");
    if (!cf_expect_floats(node, 0, 3, last ? CF_MAX_RANK : 3) ||
        !cf_expect_extents(node, 1, CF_DIMS(-1, 1, -1)))
        return NULL;
    cf_tensor *x = cf_input(node, 0);
    cf_stateful y = cf_causal_conv(time_last(widened(x), last), entry_of(cf_input(node, 1), 1, 0),
                                   cf_input(node, 2), time_last(cf_input(node, 3), last),
                                   count_attr(node, "dilation", 1));
    cf_set_output(node, 1, laid_out_like(cast_like(y.state, x), x, last));
    return laid_out_like(cast_like(activates ? cf_silu(y.outputs) : y.outputs, x), x, last);
}

/* Fails the node unless it has the inputs that its update_rule needs. */
static void keep_by_rule(cf_import *node, cf_tensor **decay, cf_tensor **rate) {
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule = cf_attr_choice(node, "update_rule", "gated_delta gated delta linear");
    bool gated = rule == GATED_DELTA || rule == GATED, delta = rule == GATED_DELTA || rule == DELTA;
    if ((gated && !*decay) || (delta && !*rate))
        cf_refuse(node, CF_ERR_FORMAT, "its update_rule needs the input %s",
                  gated && !*decay ? "decay" : "beta");
    if (!gated) *decay = NULL;
    if (!delta) *rate = NULL;
}

static cf_tensor *import_linear_attention(cf_import *node) {
    enum { QUERY, KEY, VALUE, STATE, DECAY, RATE };
    int64_t heads = cf_bounded(node, "v_num_heads", cf_attr_int(node, "v_num_heads", 0), 0);
    if (heads == 0) heads = count_attr(node, "kv_num_heads", 1);
    cf_tensor *q = cf_split_heads(node, cf_input(node, QUERY), count_attr(node, "q_num_heads", 1));
    cf_tensor *k = cf_input(node, KEY), *decay = cf_input(node, DECAY),
              *rate = cf_input(node, RATE);
    keep_by_rule(node, &decay, &rate);
    if (!cf_expect_extents(node, RATE, CF_DIMS(-1, -1, -1))) return NULL;
    cf_stateful y = cf_linear_attention(
        q, cf_split_heads(node, k, extent_of(k, 2) / cf_max64(extent_of(q, 3), 1)),
        cf_split_heads(node, cf_input(node, VALUE), heads),
        decay ? cf_split_heads(node, decay, heads) : NULL, rate ? cf_transpose(rate) : NULL,
        cf_input(node, STATE), scale_attr(node));
    cf_set_output(node, 1, y.state);
    cf_set_output(node, 2, y.states);
    return cf_merge_heads(y.outputs);
}

static cf_tensor *import_linear_attention_gate(cf_import *node) {
    cf_tensor *a = cf_input(node, 0),
              *rate = cf_softplus(plus_optional(widened(a), cf_input(node, 1)));
    if (cf_has_input(node, 3)) cf_set_output(node, 1, cf_sigmoid(cf_input(node, 3)));
    return cast_like(cf_mul(cast_like(cf_input(node, 2), rate), rate), a);
}

/* GatedDeltaNet. Its inputs are [tokens, heads, ...] or [batch, time, heads, ...], and its state is
 * the transpose of LinearAttention's. */

enum {
    NET_QUERY,
    NET_KEY,
    NET_VALUE,
    NET_OFFSETS,
    NET_DECAY,
    NET_RATE,
    NET_STATE,
    NET_LOG_RATES,
    NET_DECAY_BIAS
};

/* An input that starts with `axes` axes of tokens, as [batch, heads, time, ...] in f32. */
static cf_tensor *net_heads(cf_tensor *x, int axes, int64_t batch) {
    if (!x) return NULL;
    int64_t tokens = cf_product_of(extents_of(x, 0, axes));
    return cf_swap_dims(
        cf_replace_axes(widened(x), 0, axes, CF_DIMS(batch, tokens / cf_max64(batch, 1))), 1, 2);
}

static cf_tensor *net_decay(cf_import *node, cf_tensor *raw) {
    enum { NONE, SOFTPLUS, QWEN };
    int activation = cf_attr_choice(node, "gate_activation", "none softplus qwen sigmoid kda");
    if (rank_of(raw) == 3) raw = insert_axis(raw, 3);
    if (activation == NONE || !cf_expect_input(node, NET_LOG_RATES) ||
        !cf_expect_input(node, NET_DECAY_BIAS))
        return raw;
    cf_tensor *rates = cf_exp(cf_along_axis(cast_like(cf_input(node, NET_LOG_RATES), raw), 1, 4));
    raw = plus_optional(
        raw, cf_reshape(cf_input(node, NET_DECAY_BIAS), CF_DIMS(extent_of(raw, 1), 1, -1)));
    if (activation <= QWEN) return cf_mul(cf_neg(rates), cf_softplus(raw));
    return scaled(cf_sigmoid(cf_mul(rates, raw)), cf_attr_float(node, "gate_lower_bound", -5));
}

static cf_tensor *unit_length(cf_tensor *x) {
    return cf_mul(x, cf_rsqrt(cf_add(cf_sum(cf_mul(x, x), CF_DIMS(-1), true), cf_float(1e-12))));
}

/* Queries, keys and values that lie side by side, in the sizes that the state implies. */
static void unpack_net_heads(cf_import *node, cf_tensor *state, cf_tensor *qkv[3]) {
    cf_tensor *packed = qkv[0];
    int64_t heads = extent_of(state, 1), width = extent_of(state, 2),
            depth = cf_max64(extent_of(state, 3), 1);
    int64_t key_width = (extent_of(packed, -1) - heads * width) / 2;
    int last = rank_of(packed) - 1;
    if (!cf_expect_input(node, NET_STATE)) return;
    for (int i = 0; i < 2; i++)
        qkv[i] = split_axis(part_of(packed, last, i * key_width, key_width), last,
                            CF_DIMS(key_width / depth, depth));
    qkv[2] = split_axis(cf_slice(packed, last, 2 * key_width, INT64_MAX, 1), last,
                        CF_DIMS(heads, width));
}

static cf_tensor *import_gated_delta_net(cf_import *node) {
    if (cf_has_input(node, NET_OFFSETS))
        return cf_refuse(node, CF_ERR_UNSUPPORTED, "the input cu_seqlens is not implemented");
    if (!cf_expect_extents(node, NET_STATE, CF_DIMS(-1, -1, -1, -1))) return NULL;
    cf_tensor *state = cf_input(node, NET_STATE);
    cf_tensor *in[] = {cf_input(node, NET_QUERY), cf_input(node, NET_KEY),
                       cf_input(node, NET_VALUE)};
    if (!in[NET_KEY] != !in[NET_VALUE])
        return cf_refuse(node, CF_ERR_FORMAT, "keys and values go together");
    if (!in[NET_KEY]) unpack_net_heads(node, state, in);
    int axes = rank_of(in[0]) - 2;
    if (axes != 2 && !cf_expect_input(node, NET_STATE)) return NULL;
    int64_t batch = extent_of(axes == 2 ? in[0] : state, 0);
    cf_tensor *q = net_heads(in[0], axes, batch), *k = net_heads(in[1], axes, batch);
    cf_tensor *decay = net_heads(cf_input(node, NET_DECAY), axes, batch),
              *rate = net_heads(cf_input(node, NET_RATE), axes, batch);
    keep_by_rule(node, &decay, &rate);
    if (rate && cf_attr_choice(node, "beta_activation", "none sigmoid")) rate = cf_sigmoid(rate);
    bool unit = cf_attr_flag(node, "qk_l2_norm", false);
    cf_stateful y =
        cf_linear_attention(unit ? unit_length(q) : q, unit ? unit_length(k) : k,
                            net_heads(in[2], axes, batch), decay ? net_decay(node, decay) : NULL,
                            rate, state ? cf_transpose(state) : NULL, scale_attr(node));
    cf_set_output(node, 1, cf_transpose(y.state));
    return cast_like(
        cf_replace_axes(cf_swap_dims(y.outputs, 1, 2), 0, 2, extents_of(in[0], 0, axes)), in[0]);
}

#define LINEAR "chunk_size:i kv_num_heads:i! q_num_heads:i! scale:f update_rule:s"

// clang-format off
const cf_importer cf_stateful_importers[] = {
    {"CausalConvWithState", 27, {2, 4}, 2, "activation:s dilation:i", import_causal_conv, 0},
    {"LinearAttention", 27, {3, 6}, 3, LINEAR " v_num_heads:i", import_linear_attention, 0},
    {"com.microsoft.CausalConvWithState", 1, {2, 4}, 2,
     "activation:s channels_last:i dilation:i input_channel_offset:i=0 input_channels:i=0 ndim:i=1 "
     "state_channels_last:i=-1 state_length:i=0 state_update_capacity:i=0 state_window:i=0",
     import_causal_conv, 0},
    {"com.microsoft.LinearAttention", 1, {3, 6}, 2, LINEAR " state_window:i=0",
     import_linear_attention, 0},
    {"com.microsoft.LinearAttentionGate", 1, {3, 4}, 2, "", import_linear_attention_gate, 0},
    {"com.microsoft.GatedDeltaNet", 1, {1, 9}, 3,
     "beta_activation:s chunk_size:i gate_activation:s gate_lower_bound:f qk_l2_norm:i scale:f "
     "state_update_capacity:i=0 update_rule:s", import_gated_delta_net, 0},
    {0},
};
// clang-format on
