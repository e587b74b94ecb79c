/* Mixtures of experts. */
#include "onnx/ops/quantization.h"

#include <math.h>

static cf_tensor *import_grouped_matmul(cf_import *node) {
    if (!cf_expect_rank(node, 0, 2, 2) || !cf_expect_one_dtype(node, 0, 2)) return NULL;
    return cf_grouped_matmul(cf_input(node, 0), cf_input(node, 2), cf_input(node, 1),
                             cf_input(node, 3), cf_attr_int(node, "transB", 0) != 0);
}

/* An expert's layers, in the order of the inputs. BESIDE is gated by UP. */
enum { UP, DOWN, BESIDE };
enum { PLAIN, QUANTIZED };
enum { FIRST_WEIGHTS = 2, FIRST_ZEROS = 11, ROUTER_WEIGHTS = 14 };

static int weights_index(const cf_import *node, int layer) {
    return FIRST_WEIGHTS + layer * (cf_variant(node) == QUANTIZED ? 3 : 2);
}

/* Without a block_size, a row is one block, which is padded to a length that the product takes. */
static cf_tensor *project_quantized(cf_import *node, int layer, cf_tensor *x, cf_tensor *chosen) {
    static const char *const widths[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                         "fc3_expert_weight_bits"};
    int index = weights_index(node, layer),
        bits = cf_bits_attr(node, widths[layer], cf_bits_attr(node, "expert_weight_bits", 4));
    int64_t k = extent_of(x, -1),
            given = cf_bounded(node, "block_size", cf_attr_int(node, "block_size", 0), 0);
    if (!cf_expect_input(node, index + 1) ||
        !cf_expect_extents(node, index, CF_DIMS(-1, -1, cf_ceil_div(k * bits, 8))))
        return NULL;
    cf_tensor *packed = cf_input(node, index), *zeros = cf_input(node, FIRST_ZEROS + layer);
    int64_t block = given ? given : cf_round_up(cf_max64(k, 1), 16), blocks = cf_ceil_div(k, block),
            bytes = block * bits / 8;
    cf_dims shape = CF_DIMS(extent_of(packed, 0), extent_of(packed, 1), blocks);
    packed = split_axis(cf_pad_one_axis(packed, 2, 0, blocks * bytes - extent_of(packed, 2), NULL),
                        2, CF_DIMS(blocks, bytes));
    if (zeros)
        zeros =
            cf_reshape(cf_unpack_fields(zeros, bits, shape.at[rank_of(zeros) == 2 ? 1 : 2]), shape);
    return cf_grouped_matmul_blocks(x, chosen, packed, cf_reshape(cf_input(node, index + 1), shape),
                                    zeros, cf_input(node, index + 2), bits, block);
}

static cf_tensor *project(cf_import *node, int layer, cf_tensor *x, cf_tensor *chosen) {
    int index = weights_index(node, layer);
    if (!cf_expect_input(node, index)) return NULL;
    if (cf_variant(node) == QUANTIZED) return project_quantized(node, layer, x, chosen);
    return cf_grouped_matmul(x, chosen, cf_input(node, index), cf_input(node, index + 1), true);
}

enum { RELU, GELU, SILU, IDENTITY, RELU2, SWIGLU, GEGLU };

static cf_tensor *activate(cf_import *node, int kind, cf_tensor *x) {
    switch (kind) {
    case RELU: return cf_relu(x);
    case SILU: return cf_silu(x);
    case IDENTITY: return x;
    case RELU2: return cf_mul(x, cf_relu(x));
    case SWIGLU: {
        cf_tensor *limit = cf_float(cf_attr_float(node, "swiglu_limit", INFINITY));
        cf_activation swish = {CF_ACTIVATION_SWISH, cf_attr_float(node, "activation_alpha", 1), 0};
        return cf_attr_flag(node, "swiglu_limit_after_activation", false)
                   ? cf_minimum(cf_activate(x, swish), limit)
                   : cf_activate(cf_minimum(x, limit), swish);
    }
    default: return cf_gelu_tanh(x);
    }
}

/* What the chosen experts' last layers take: [tokens, choices, width]. */
static cf_tensor *hidden_units(cf_import *node, cf_tensor *x, cf_tensor *chosen) {
    enum { APART, INTERLEAVED, IN_HALVES };
    int kind =
        cf_attr_choice(node, "activation_type", "relu gelu silu identity relu2 swiglu geglu");
    cf_tensor *gate = project(node, UP, x, chosen), *linear = NULL;
    if (cf_tensor_size(cf_input(node, weights_index(node, BESIDE))) > 0) {
        linear = project(node, BESIDE, x, chosen);
    } else if (kind >= SWIGLU) {
        /* Files from before the attribute are interleaved, and do not say so. */
        int64_t fusion = cf_attr_int(node, "swiglu_fusion", APART), width = extent_of(gate, 2) / 2;
        if (fusion < APART || fusion > IN_HALVES)
            return cf_refuse(node, CF_ERR_UNSUPPORTED, "swiglu_fusion must be 0, 1 or 2");
        int side = fusion == IN_HALVES ? 2 : 3;
        cf_tensor *both = split_axis(gate, 2, side == 2 ? CF_DIMS(2, width) : CF_DIMS(width, 2));
        gate = entry_of(both, side, 0);
        linear = entry_of(both, side, 1);
    }
    if (kind == SWIGLU) {
        double limit = cf_attr_float(node, "swiglu_limit", INFINITY);
        linear = cf_add(cf_clamp(linear, cf_float(-limit), cf_float(limit)),
                        cf_float(cf_attr_float(node, "activation_beta", 0)));
    }
    gate = activate(node, kind, gate);
    return linear ? cf_mul(gate, linear) : gate;
}

/* Phi-3.5's router. A chosen expert's share is a softmax over itself and the runners-up that come
 * within 2% of it. */
static cf_tensor *sparse_shares(cf_tensor *logits, int64_t k) {
    cf_tensor *ranked = insert_axis(cf_sort(logits, 1, true), 1);
    cf_tensor *chosen = cf_transpose(part_of(ranked, 2, 0, k)), *gaps = cf_sub(chosen, ranked);
    cf_tensor *left_out =
        cf_logical_or(cf_less(positions_along(logits, extent_of(logits, 1), 2, 3),
                              positions_along(logits, k, 1, 3)),
                      cf_greater(cf_div(gaps, cf_maximum(cf_abs(ranked), chosen)), cf_float(0.02)));
    return cf_reciprocal(
        cf_sum(cf_where(left_out, cf_float(0), cf_exp(cf_neg(gaps))), CF_DIMS(2), false));
}

static cf_tensor *import_mixture(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, 3)) return NULL;
    cf_tensor *input = cf_input(node, 0), *x = merge_axes(widened(input), 0, rank_of(input) - 1);
    if (!cf_expect_extents(node, 1,
                           CF_DIMS(extent_of(x, 0), extent_of(cf_input(node, FIRST_WEIGHTS), 0))))
        return NULL;
    cf_indexed route =
        cf_route(cast_like(cf_input(node, 1), x), cf_input(node, ROUTER_WEIGHTS),
                 count_attr(node, "k", 1), cf_attr_flag(node, "normalize_routing_weights", false));
    if (cf_attr_flag(node, "use_sparse_mixer", false))
        route.values = sparse_shares(cast_like(cf_input(node, 1), x), extent_of(route.indices, 1));
    cf_tensor *answers = project(node, DOWN, hidden_units(node, x, route.indices), route.indices);
    cf_tensor *y = cf_sum(cf_mul(answers, insert_axis(route.values, 2)), CF_DIMS(1), false);
    return cast_like(cf_reshape(y, cf_tensor_shape(input)), input);
}

/* Whether each element of a row is among its `k` largest. */
static cf_tensor *among_best(cf_import *node, cf_tensor *scores, int64_t k) {
    cf_tensor *none = cf_zeros(cf_import_device(node), CF_BOOL, cf_tensor_shape(scores));
    return cf_scatter(none, 1, cf_argtopk(scores, k, 1, true), cf_bool(true), CF_UPDATE_ASSIGN);
}

/* Chooses the best groups of experts, and then the best experts within those. */
static cf_tensor *import_group_router(cf_import *node) {
    cf_tensor *input = cf_input(node, 0),
              *logits = merge_axes(widened(input), 0, rank_of(input) - 1);
    if (cf_has_input(node, 2)) logits = cf_matmul(logits, cf_transpose(widened(cf_input(node, 2))));
    cf_tensor *weights = cf_sigmoid(logits), *scores = plus_optional(weights, cf_input(node, 1));
    cf_set_output(node, 1, scores);
    cf_set_output(node, 2, weights);
    int64_t groups = count_attr(node, "n_group", 1), members = extent_of(scores, 1) / groups;
    cf_tensor *grouped = split_axis(scores, 1, CF_DIMS(groups, members));
    cf_tensor *best =
        cf_topk(grouped, cf_min64(count_attr(node, "group_topk", 2), members), 2, true);
    cf_tensor *open =
        among_best(node, cf_sum(best, CF_DIMS(2), false), count_attr(node, "topk_group", 1));
    scores = merge_axes(cf_where(insert_axis(open, 2), grouped, cf_float(-INFINITY)), 1, 3);
    return cast_like(cf_where(among_best(node, scores, count_attr(node, "top_k", 1)),
                              cf_log(cf_maximum(weights, cf_float(1e-20))),
                              cf_float(cf_attr_float(node, "router_sentinel", -10000))),
                     input);
}

#define MIXTURE                                                                                    \
    "activation_alpha:f activation_beta:f activation_type:s k:i normalize_routing_weights:i "      \
    "swiglu_fusion:i swiglu_limit:f swiglu_limit_after_activation:i use_sparse_mixer:i"

// clang-format off
const cf_importer cf_expert_importers[] = {
    {"GroupedMatMul", 29, {3, 4}, 1, "transB:i", import_grouped_matmul, 0},
    {"com.microsoft.MoE", 1, {3, 8}, 1, MIXTURE, import_mixture, PLAIN},
    {"com.microsoft.QMoE", 1, {3, 21}, 1,
     MIXTURE " accuracy_level:i block_size:i expert_weight_bits:i fc1_expert_weight_bits:i "
     "fc2_expert_weight_bits:i fc3_expert_weight_bits:i quant_type:s=int weights_prepacked:i",
     import_mixture, QUANTIZED},
    {"com.microsoft.MoEGroupRouter", 1, {2, 3}, 3,
     "group_topk:i n_group:i router_sentinel:f top_k:i! topk_group:i", import_group_router, 0},
    {0},
};
// clang-format on
