/* The activations that take up to two parameters, both as ops and by name. */
#include "onnx/ops/gates.h"

#include "onnx/ops/operands.h"

#include <math.h>
#include <strings.h>

/* The rows that follow those of the kinds themselves. */
enum { QUICK_GELU = CF_ACTIVATION_CLAMP + 1, GATE_COUNT };

#define GATE(kind, name, first, second, ...)                                                       \
    [CF_ACTIVATION_##kind] = {name, {first, second}, {CF_ACTIVATION_##kind, __VA_ARGS__}}

// clang-format off
static const struct {
    const char *name, *attributes[2]; /* The attributes that hold its parameters. */
    cf_activation usual;
} gates[GATE_COUNT] = {
    GATE(RELU,             "Relu",            NULL,    NULL,    0, 0),
    GATE(TANH,             "Tanh",            NULL,    NULL,    0, 0),
    GATE(SIGMOID,          "Sigmoid",         NULL,    NULL,    0, 0),
    GATE(SOFTPLUS,         "Softplus",        NULL,    NULL,    0, 0),
    GATE(SOFTSIGN,         "Softsign",        NULL,    NULL,    0, 0),
    GATE(MISH,             "Mish",            NULL,    NULL,    0, 0),
    GATE(HARD_SWISH,       "HardSwish",       NULL,    NULL,    0, 0),
    GATE(GELU,             "Gelu",            NULL,    NULL,    0, 0),
    GATE(GELU_TANH,        "FastGelu",        NULL,    NULL,    0, 0),
    GATE(SWISH,            "Swish",           "alpha", NULL,    1, 0),
    GATE(LEAKY_RELU,       "LeakyRelu",       "alpha", NULL,    0.01, 0),
    GATE(THRESHOLDED_RELU, "ThresholdedRelu", "alpha", NULL,    1, 0),
    GATE(ELU,              "Elu",             "alpha", NULL,    1, 0),
    GATE(CELU,             "Celu",            "alpha", NULL,    1, 0),
    GATE(SELU,             "Selu",            "alpha", "gamma", 1.6732632423543772, 1.0507009873554805),
    GATE(HARD_SIGMOID,     "HardSigmoid",     "alpha", "beta",  0.2, 0.5),
    GATE(AFFINE,           "Affine",          "alpha", "beta",  1, 0),
    GATE(SCALED_TANH,      "ScaledTanh",      "alpha", "beta",  1, 1),
    GATE(SHRINK,           "Shrink",          "lambd", "bias",  0.5, 0),
    GATE(CLAMP,            "Clip",            "min",   "max",   -INFINITY, INFINITY),
    [QUICK_GELU] = {"QuickGelu", {"alpha", NULL}, {CF_ACTIVATION_SWISH, 1.702, 0}},
};
// clang-format on

cf_activation cf_gate_named(cf_import *node, const char *name, cf_reals *firsts,
                            cf_reals *seconds) {
    int row = 0;
    while (row < GATE_COUNT && strcasecmp(name, gates[row].name) != 0)
        row++;
    if (row == GATE_COUNT) {
        cf_refuse(node, CF_ERR_UNSUPPORTED, "the activation \"%s\" is not implemented", name);
        return (cf_activation){0};
    }
    cf_activation gate = gates[row].usual;
    cf_reals *lists[] = {firsts, seconds};
    for (int i = 0; i < 2 && gates[row].attributes[i]; i++) {
        if (lists[i]->count == 0) continue;
        *(i ? &gate.b : &gate.a) = *lists[i]->at++;
        lists[i]->count--;
    }
    return gate;
}

/* A second input is a bias to add first. */
static cf_tensor *import_gate(cf_import *node) {
    const char *const *attributes = gates[cf_variant(node)].attributes;
    cf_activation gate = gates[cf_variant(node)].usual;
    if (attributes[0]) gate.a = cf_attr_float(node, attributes[0], gate.a);
    if (attributes[1]) gate.b = cf_attr_float(node, attributes[1], gate.b);
    cf_tensor *x = cf_input(node, 0), *bias = cf_input(node, 1);
    return cast_like(cf_activate(bias ? plus_optional(widened(x), bias) : x, gate), x);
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
    cf_activation gelu = gates[CF_ACTIVATION_GELU].usual;
    return cast_like(cf_gate(part_of(sum, -1, 0, half), part_of(sum, -1, half, half), gelu), x);
}

static cf_tensor *import_gated_unit(cf_import *node) {
    cf_activation gate = {cf_variant(node), cf_attr_float(node, "alpha", 1), 0};
    if (cf_attr_choice(node, "approximate", "none tanh")) gate.kind = CF_ACTIVATION_GELU_TANH;
    return cf_expect_one_dtype(node, 0, 2) ? cf_gate(cf_input(node, 1), cf_input(node, 0), gate)
                                           : NULL;
}

const cf_importer cf_gate_importers[] = {
    {"Celu", 12, {1, 1}, 1, "alpha:f", import_gate, CF_ACTIVATION_CELU},
    {"Elu", 1, {1, 1}, 1, "alpha:f", import_gate, CF_ACTIVATION_ELU},
    {"HardSigmoid", 1, {1, 1}, 1, "alpha:f beta:f", import_gate, CF_ACTIVATION_HARD_SIGMOID},
    {"HardSwish", 14, {1, 1}, 1, "", import_gate, CF_ACTIVATION_HARD_SWISH},
    {"LeakyRelu", 1, {1, 1}, 1, "alpha:f", import_gate, CF_ACTIVATION_LEAKY_RELU},
    {"Mish", 18, {1, 1}, 1, "", import_gate, CF_ACTIVATION_MISH},
    {"PRelu", 1, {2, 2}, 1, "", import_prelu, 0},
    {"Selu", 1, {1, 1}, 1, "alpha:f gamma:f", import_gate, CF_ACTIVATION_SELU},
    {"Shrink", 9, {1, 1}, 1, "bias:f lambd:f", import_gate, CF_ACTIVATION_SHRINK},
    {"Softsign", 1, {1, 1}, 1, "", import_gate, CF_ACTIVATION_SOFTSIGN},
    {"Swish", 24, {1, 1}, 1, "alpha:f", import_gate, CF_ACTIVATION_SWISH},
    {"ThresholdedRelu", 1, {1, 1}, 1, "alpha:f", import_gate, CF_ACTIVATION_THRESHOLDED_RELU},
    {"GeGLU", 29, {2, 2}, 1, "approximate:s", import_gated_unit, CF_ACTIVATION_GELU},
    {"SwiGLU", 28, {2, 2}, 1, "alpha:f", import_gated_unit, CF_ACTIVATION_SWISH},
    {"Affine", 1, {1, 1}, 1, "alpha:f beta:f", import_gate, CF_ACTIVATION_AFFINE},
    {"ScaledTanh", 1, {1, 1}, 1, "alpha:f beta:f", import_gate, CF_ACTIVATION_SCALED_TANH},
    {"com.microsoft.BiasGelu", 1, {2, 2}, 1, "", import_gate, CF_ACTIVATION_GELU},
    {"com.microsoft.BiasSplitGelu", 1, {2, 2}, 1, "", import_bias_split_gelu, 0},
    {"com.microsoft.FastGelu", 1, {1, 2}, 1, "", import_gate, CF_ACTIVATION_GELU_TANH},
    {"com.microsoft.Gelu", 1, {1, 1}, 1, "", import_gate, CF_ACTIVATION_GELU},
    {"com.microsoft.QuickGelu", 1, {1, 1}, 1, "alpha:f", import_gate, QUICK_GELU},
    {0},
};
