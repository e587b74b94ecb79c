/* Activations that a value chooses, as a recurrent layer's are. */
#include "ops/composite.h"

#include <math.h>

static cf_tensor *shrink(cf_tensor *x, double threshold, cf_tensor *bias) {
    cf_tensor *real = cf_working_float(x);
    cf_tensor *above = cf_where(cf_greater(real, cf_float(threshold)), cf_sub(x, bias), cf_int(0));
    return cf_where(cf_less(real, cf_float(-threshold)), cf_add(x, bias), above);
}

static cf_tensor *evaluate(cf_activation_kind kind, cf_tensor *x, double a, double b) {
    switch (kind) {
    case CF_ACTIVATION_RELU: return cf_relu(x);
    case CF_ACTIVATION_TANH: return cf_tanh(x);
    case CF_ACTIVATION_SIGMOID: return cf_sigmoid(x);
    case CF_ACTIVATION_SOFTPLUS: return cf_softplus(x);
    case CF_ACTIVATION_SOFTSIGN: return cf_div(x, cf_add(cf_abs(x), cf_float(1)));
    case CF_ACTIVATION_MISH: return cf_mish(x);
    case CF_ACTIVATION_HARD_SWISH: return cf_mul(x, cf_hard_sigmoid(x, 1.0 / 6, 0.5));
    case CF_ACTIVATION_GELU: return cf_gelu(x);
    case CF_ACTIVATION_GELU_TANH: return cf_gelu_tanh(x);
    case CF_ACTIVATION_SWISH: return cf_mul(x, cf_sigmoid(scaled(x, a)));
    case CF_ACTIVATION_LEAKY_RELU: return cf_leaky_relu(x, a);
    case CF_ACTIVATION_THRESHOLDED_RELU:
        return cf_where(cf_greater(x, cf_float(a)), x, cf_float(0));
    case CF_ACTIVATION_ELU: return cf_elu(x, a);
    case CF_ACTIVATION_CELU:
        return cf_where(cf_greater(x, cf_float(0)), x, scaled(cf_expm1(cf_div(x, cf_float(a))), a));
    case CF_ACTIVATION_SELU: return scaled(cf_elu(x, a), b);
    case CF_ACTIVATION_HARD_SIGMOID: return cf_hard_sigmoid(x, a, b);
    case CF_ACTIVATION_AFFINE: return cf_add(scaled(x, a), cf_float(b));
    case CF_ACTIVATION_SCALED_TANH: return scaled(cf_tanh(scaled(x, b)), a);
    case CF_ACTIVATION_SHRINK: return shrink(x, a, cf_float(b));
    default: return cf_clamp(x, cf_float(a), cf_float(b));
    }
}

static cf_tensor *activate(cf_tensor *x, cf_activation f) {
    /* No float holds every 64-bit integer, so those move by a whole bias as integers. */
    if (cf_is_int(x->dtype) && cf_dtypes[x->dtype].size == 8 && f.b == floor(f.b))
        return shrink(x, f.a,
                      cf_as(cf_full(x->device, CF_I64, CF_NO_DIMS, cf_float(f.b)), x->dtype));
    return cf_as(evaluate(f.kind, cf_working_float(x), f.a, f.b), x->dtype);
}

cf_tensor *cf_activate(cf_tensor *x, cf_activation activation) {
    unsigned takes = activation.kind == CF_ACTIVATION_SHRINK ? CF_TAKES_NUMBERS : CF_TAKES_FLOAT;
    cf_composite op = cf_composite_begin();
    if (cf_check_operand("activate", "the input", x, takes, 0, CF_MAX_RANK) != CF_OK ||
        cf_check_range("activate", "the kind", activation.kind, 0, CF_ACTIVATION_CLAMP) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, activate(x, activation));
}

cf_tensor *cf_gate(cf_tensor *x, cf_tensor *gate, cf_activation activation) {
    cf_composite op = cf_composite_begin();
    if (cf_check_operand("gate", "the input", x, CF_TAKES_FLOAT, 0, CF_MAX_RANK) != CF_OK ||
        cf_check_shaped("gate", "the gate", gate, CF_TAKES_FLOAT, x->shape) != CF_OK)
        return cf_composite_fail(op);
    cf_tensor *wide = cf_working_float(x);
    return cf_composite_end(
        op, cf_as(cf_mul(cf_activate(cf_as_like(gate, wide), activation), wide), x->dtype));
}
