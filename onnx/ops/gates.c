/* The activations that take up to two parameters, both as ops and by name. */
#include "onnx/ops/gates.h"

#include "onnx/ops/operands.h"

#include <math.h>
#include <strings.h>

// clang-format off
#define GATES(X) /* id, name, the attributes that hold its parameters, their defaults */           \
    X(RELU,             "Relu",            NULL,    NULL,    0, 0)                                 \
    X(TANH,             "Tanh",            NULL,    NULL,    0, 0)                                 \
    X(SIGMOID,          "Sigmoid",         NULL,    NULL,    0, 0)                                 \
    X(SOFTPLUS,         "Softplus",        NULL,    NULL,    0, 0)                                 \
    X(SOFTSIGN,         "Softsign",        NULL,    NULL,    0, 0)                                 \
    X(MISH,             "Mish",            NULL,    NULL,    0, 0)                                 \
    X(HARD_SWISH,       "HardSwish",       NULL,    NULL,    0, 0)                                 \
    X(GELU,             "Gelu",            NULL,    NULL,    0, 0)                                 \
    X(FAST_GELU,        "FastGelu",        NULL,    NULL,    0, 0)                                 \
    X(QUICK_GELU,       "QuickGelu",       "alpha", NULL,    1.702, 0)                             \
    X(SWISH,            "Swish",           "alpha", NULL,    1, 0)                                 \
    X(LEAKY_RELU,       "LeakyRelu",       "alpha", NULL,    0.01, 0)                              \
    X(THRESHOLDED_RELU, "ThresholdedRelu", "alpha", NULL,    1, 0)                                 \
    X(ELU,              "Elu",             "alpha", NULL,    1, 0)                                 \
    X(CELU,             "Celu",            "alpha", NULL,    1, 0)                                 \
    X(SELU,             "Selu",            "alpha", "gamma", 1.6732632423543772, 1.0507009873554805)\
    X(HARD_SIGMOID,     "HardSigmoid",     "alpha", "beta",  0.2, 0.5)                             \
    X(AFFINE,           "Affine",          "alpha", "beta",  1, 0)                                 \
    X(SCALED_TANH,      "ScaledTanh",      "alpha", "beta",  1, 1)                                 \
    X(SHRINK,           "Shrink",          "lambd", "bias",  0.5, 0)                               \
    X(CLIP,             "Clip",            "min",   "max",   -INFINITY, INFINITY)
// clang-format on

#define GATE_ENUM(id, ...) id,
enum { GATES(GATE_ENUM) GATE_COUNT };

#define GATE_ROW(id, name, first, second, ...) {name, {first, second}, {__VA_ARGS__}},
static const struct {
    const char *name, *attributes[2];
    double defaults[2];
} gates[GATE_COUNT] = {GATES(GATE_ROW)};

static cf_tensor *shrink(cf_tensor *x, double threshold, cf_tensor *bias) {
    cf_tensor *real = widened(x);
    cf_tensor *above = cf_where(cf_greater(real, cf_float(threshold)), cf_sub(x, bias), cf_int(0));
    return cf_where(cf_less(real, cf_float(-threshold)), cf_add(x, bias), above);
}

static cf_tensor *evaluate(int kind, cf_tensor *x, double a, double b) {
    switch (kind) {
    case RELU: return cf_relu(x);
    case TANH: return cf_tanh(x);
    case SIGMOID: return cf_sigmoid(x);
    case SOFTPLUS: return cf_softplus(x);
    case SOFTSIGN: return cf_div(x, cf_add(cf_abs(x), cf_float(1)));
    case MISH: return cf_mish(x);
    case HARD_SWISH: return cf_mul(x, cf_hard_sigmoid(x, 1.0 / 6, 0.5));
    case GELU: return cf_gelu(x);
    case FAST_GELU: return cf_gelu_tanh(x);
    case QUICK_GELU:
    case SWISH: return cf_mul(x, cf_sigmoid(scaled(x, a)));
    case LEAKY_RELU: return cf_leaky_relu(x, a);
    case THRESHOLDED_RELU: return cf_where(cf_greater(x, cf_float(a)), x, cf_float(0));
    case ELU: return cf_elu(x, a);
    case CELU:
        return cf_where(cf_greater(x, cf_float(0)), x, scaled(cf_expm1(cf_div(x, cf_float(a))), a));
    case SELU: return scaled(cf_elu(x, a), b);
    case HARD_SIGMOID: return cf_hard_sigmoid(x, a, b);
    case AFFINE: return cf_add(scaled(x, a), cf_float(b));
    case SCALED_TANH: return scaled(cf_tanh(scaled(x, b)), a);
    case SHRINK: return shrink(x, a, cf_float(b));
    default: return cf_clamp(x, cf_float(a), cf_float(b));
    }
}

cf_tensor *cf_gate_apply(cf_gate gate, cf_tensor *x) {
    return cast_like(evaluate(gate.kind, widened(x), gate.parameters[0], gate.parameters[1]), x);
}

cf_gate cf_gate_named(cf_import *node, const char *name, cf_reals *firsts, cf_reals *seconds) {
    cf_gate gate = {0};
    while (gate.kind < GATE_COUNT && strcasecmp(name, gates[gate.kind].name) != 0)
        gate.kind++;
    if (gate.kind == GATE_COUNT) {
        cf_refuse(node, CF_ERR_UNSUPPORTED, "the activation \"%s\" is not implemented", name);
        return (cf_gate){0};
    }
    cf_reals *lists[] = {firsts, seconds};
    for (int i = 0; i < 2 && gates[gate.kind].attributes[i]; i++) {
        gate.parameters[i] = gates[gate.kind].defaults[i];
        if (lists[i]->count == 0) continue;
        gate.parameters[i] = *lists[i]->at++;
        lists[i]->count--;
    }
    return gate;
}

/* A second input is a bias to add first. */
static cf_tensor *import_gate(cf_import *node) {
    cf_gate gate = {.kind = cf_variant(node)};
    for (int i = 0; i < 2 && gates[gate.kind].attributes[i]; i++)
        gate.parameters[i] =
            cf_attr_float(node, gates[gate.kind].attributes[i], gates[gate.kind].defaults[i]);
    cf_tensor *x = cf_input(node, 0);
    return cast_like(cf_gate_apply(gate, plus_optional(widened(x), cf_input(node, 1))), x);
}

/* No float holds every 64-bit integer, so those move by a whole bias as integers. */
static cf_tensor *import_shrink(cf_import *node) {
    double threshold = cf_attr_float(node, "lambd", 0.5), bias = cf_attr_float(node, "bias", 0);
    cf_tensor *x = cf_input(node, 0);
    if (!cf_dtype_is_integer(cf_tensor_dtype(x)) || cf_dtype_size(cf_tensor_dtype(x)) < 8 ||
        bias != floor(bias))
        return import_gate(node);
    cf_tensor *whole = cf_full(cf_import_device(node), CF_I64, CF_NO_DIMS, cf_float(bias));
    return shrink(x, threshold, cast_like(whole, x));
}

static cf_tensor *import_prelu(cf_import *node) {
    if (!cf_expect_one_dtype(node, 0, 2)) return NULL;
    cf_tensor *x = cf_input(node, 0), *slope = cf_input(node, 1);
    /* Before broadcasting came to ONNX, a vector held a slope for each channel. */
    if (cf_opset(node) < 7 && rank_of(slope) == 1 && rank_of(x) > 1)
        slope = cf_along_axis(slope, 1, rank_of(x));
    return cf_where(cf_less(x, cf_int(0)), cf_mul(x, slope), x);
}

/* One half of the last axis gates the other. */
static cf_tensor *import_bias_split_gelu(cf_import *node) {
    cf_tensor *x = cf_input(node, 0), *sum = plus_optional(widened(x), cf_input(node, 1));
    int64_t width = extent_of(x, -1), half = width / 2;
    if (width % 2) return cf_refuse(node, CF_ERR_SHAPE, "the last axis has an odd extent");
    return cast_like(cf_mul(part_of(sum, -1, 0, half), cf_gelu(part_of(sum, -1, half, half))), x);
}

const cf_importer cf_gate_importers[] = {
    {"Celu", 12, {1, 1}, 1, "alpha:f", import_gate, CELU},
    {"Elu", 1, {1, 1}, 1, "alpha:f", import_gate, ELU},
    {"HardSigmoid", 1, {1, 1}, 1, "alpha:f beta:f", import_gate, HARD_SIGMOID},
    {"HardSwish", 14, {1, 1}, 1, "", import_gate, HARD_SWISH},
    {"LeakyRelu", 1, {1, 1}, 1, "alpha:f", import_gate, LEAKY_RELU},
    {"Mish", 18, {1, 1}, 1, "", import_gate, MISH},
    {"PRelu", 1, {2, 2}, 1, "", import_prelu, 0},
    {"Selu", 1, {1, 1}, 1, "alpha:f gamma:f", import_gate, SELU},
    {"Shrink", 9, {1, 1}, 1, "bias:f lambd:f", import_shrink, SHRINK},
    {"Softsign", 1, {1, 1}, 1, "", import_gate, SOFTSIGN},
    {"Swish", 24, {1, 1}, 1, "alpha:f", import_gate, SWISH},
    {"ThresholdedRelu", 1, {1, 1}, 1, "alpha:f", import_gate, THRESHOLDED_RELU},
    {"com.microsoft.BiasGelu", 1, {2, 2}, 1, "", import_gate, GELU},
    {"com.microsoft.BiasSplitGelu", 1, {2, 2}, 1, "", import_bias_split_gelu, 0},
    {"com.microsoft.FastGelu", 1, {1, 2}, 1, "", import_gate, FAST_GELU},
    {"com.microsoft.Gelu", 1, {1, 1}, 1, "", import_gate, GELU},
    {"com.microsoft.QuickGelu", 1, {1, 1}, 1, "alpha:f", import_gate, QUICK_GELU},
    {0},
};
