/* Activations and norms: compositions that work in f32 or f64 inside, and round once. */
#include "ops/compose.h"

#include <math.h>

/* `x` has a working dtype, and `with` holds the op's own parameters. */
typedef cf_tensor *(*formula)(cf_tensor *x, const double *with);

static cf_dtype float_dtype(cf_dtype dtype) { return cf_is_float(dtype) ? dtype : CF_F32; }

static cf_tensor *in_working_float(cf_tensor *x) {
    return cf_as(x, cf_working_dtype(float_dtype(x->dtype)));
}

static cf_tensor *compound(const char *name, formula compute, cf_tensor *x, const double *with) {
    cf_tensor *failed = cf_reject(name, x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, cf_as(compute(in_working_float(x), with), float_dtype(x->dtype)));
}

static cf_tensor *times(cf_tensor *a, cf_tensor *b) { return cf_apply2(CF_OP_MUL, a, b); }
static cf_tensor *scaled(cf_tensor *x, double by) { return times(x, cf_float_like(x, by)); }
static cf_tensor *inverse(cf_tensor *x) { return cf_apply2(CF_OP_DIV, cf_float_like(x, 1), x); }
static cf_tensor *positive_part(cf_tensor *x) { return cf_apply2(CF_OP_MAX, x, cf_int_like(x, 0)); }

static cf_tensor *affine(cf_tensor *x, double slope, double offset) {
    return cf_apply3(CF_OP_FMA, x, cf_float_like(x, slope), cf_float_like(x, offset));
}

static cf_tensor *where_negative(cf_tensor *x, cf_tensor *instead) {
    return cf_apply3(CF_OP_WHERE, cf_apply2(CF_OP_LESS, x, cf_float_like(x, 0)), instead, x);
}

#define UNUSED __attribute__((unused))

static cf_tensor *rsqrt(cf_tensor *x, UNUSED const double *with) {
    return inverse(cf_apply1(CF_OP_SQRT, x));
}

static cf_tensor *leaky_relu(cf_tensor *x, const double *slope) {
    return where_negative(x, scaled(x, *slope));
}

static cf_tensor *elu(cf_tensor *x, const double *alpha) {
    return where_negative(x, scaled(cf_apply1(CF_OP_EXPM1, x), *alpha));
}

static cf_tensor *hard_sigmoid(cf_tensor *x, const double *with) {
    return cf_apply2(CF_OP_MIN, positive_part(affine(x, with[0], with[1])), cf_float_like(x, 1));
}

static cf_tensor *silu(cf_tensor *x, UNUSED const double *with) {
    return times(x, cf_apply1(CF_OP_SIGMOID, x));
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static cf_tensor *softplus(cf_tensor *x, UNUSED const double *with) {
    cf_tensor *small = cf_apply1(CF_OP_EXP, cf_apply1(CF_OP_NEG, cf_apply1(CF_OP_ABS, x)));
    return cf_apply2(CF_OP_ADD, positive_part(x), cf_apply1(CF_OP_LOG1P, small));
}

/* With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2). It has reached 1 by 20. */
static cf_tensor *mish(cf_tensor *x, UNUSED const double *with) {
    cf_tensor *two = cf_float_like(x, 2);
    cf_tensor *e = cf_apply1(CF_OP_EXP, cf_apply2(CF_OP_MIN, x, cf_float_like(x, 20)));
    cf_tensor *n = times(e, cf_apply2(CF_OP_ADD, e, two));
    return times(x, cf_apply2(CF_OP_DIV, n, cf_apply2(CF_OP_ADD, n, two)));
}

static cf_tensor *gelu(cf_tensor *x, UNUSED const double *with) {
    return times(x, affine(cf_apply1(CF_OP_ERF, scaled(x, M_SQRT1_2)), 0.5, 0.5));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static cf_tensor *gelu_tanh(cf_tensor *x, UNUSED const double *with) {
    const double linear = M_2_SQRTPI * M_SQRT2, cubic = 0.044715 * linear;
    return times(x, cf_apply1(CF_OP_SIGMOID, times(x, affine(times(x, x), cubic, linear))));
}

cf_tensor *cf_rsqrt(cf_tensor *x) { return compound("rsqrt", rsqrt, x, NULL); }
cf_tensor *cf_elu(cf_tensor *x, double alpha) { return compound("elu", elu, x, &alpha); }
cf_tensor *cf_silu(cf_tensor *x) { return compound("silu", silu, x, NULL); }
cf_tensor *cf_softplus(cf_tensor *x) { return compound("softplus", softplus, x, NULL); }
cf_tensor *cf_mish(cf_tensor *x) { return compound("mish", mish, x, NULL); }
cf_tensor *cf_gelu(cf_tensor *x) { return compound("gelu", gelu, x, NULL); }
cf_tensor *cf_gelu_tanh(cf_tensor *x) { return compound("gelu_tanh", gelu_tanh, x, NULL); }

cf_tensor *cf_leaky_relu(cf_tensor *x, double slope) {
    return compound("leaky_relu", leaky_relu, x, &slope);
}

cf_tensor *cf_hard_sigmoid(cf_tensor *x, double alpha, double beta) {
    return compound("hard_sigmoid", hard_sigmoid, x, (double[]){alpha, beta});
}

/* These two round once as they are, so they need no wider dtype. */

cf_tensor *cf_reciprocal(cf_tensor *x) {
    cf_tensor *failed = cf_reject("reciprocal", x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, inverse(cf_as(x, float_dtype(x->dtype))));
}

cf_tensor *cf_relu(cf_tensor *x) {
    cf_tensor *failed = cf_reject("relu", x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    if (!cf_dtype_has(x->dtype, CF_HAS_SIGN)) return cf_result(x);
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, positive_part(x));
}

/* Along rows. Each reduction keeps its axes, so that the planner makes one kernel of it all. */

typedef cf_tensor *(*row_formula)(cf_tensor *x, cf_tensor *largest, unsigned axes);

static cf_tensor *minus(cf_tensor *a, cf_tensor *b) { return cf_apply2(CF_OP_SUB, a, b); }

static cf_tensor *softmax(cf_tensor *x, cf_tensor *largest, unsigned axes) {
    cf_tensor *weights = cf_apply1(CF_OP_EXP, minus(x, largest));
    return times(weights, inverse(cf_reduce(CF_OP_ADD, weights, axes, true)));
}

/* The largest weight is 1, which would swallow the others if they are tiny, so the ones are counted
 * apart. Each pass starts from x, so that a row too long for one kernel stores nothing between. */
static cf_tensor *log_softmax(cf_tensor *x, cf_tensor *largest, unsigned axes) {
    cf_tensor *zero = cf_int_like(x, 0), *one = cf_int_like(x, 1), *shifted = minus(x, largest);
    cf_tensor *others = cf_apply3(CF_OP_WHERE, cf_apply2(CF_OP_EQUAL, shifted, zero), zero,
                                  cf_apply1(CF_OP_EXP, shifted));
    cf_tensor *rest = cf_reduce(CF_OP_ADD, others, axes, true);
    cf_tensor *ones = cf_apply3(CF_OP_WHERE, cf_apply2(CF_OP_EQUAL, x, largest), one, zero);
    cf_tensor *ties = minus(cf_reduce(CF_OP_ADD, ones, axes, true), one);
    cf_tensor *shifted_again = cf_apply2(CF_OP_ADD, x, cf_apply1(CF_OP_NEG, largest));
    return minus(shifted_again, cf_apply1(CF_OP_LOG1P, cf_apply2(CF_OP_ADD, rest, ties)));
}

static cf_tensor *along(const char *name, row_formula compute, cf_tensor *x, int axis) {
    cf_tensor *failed = cf_reject_axis(name, x, CF_TAKES_NO_STRING, &axis);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    cf_tensor *wide = in_working_float(x);
    cf_tensor *y = compute(wide, cf_reduce(CF_OP_MAX, wide, 1u << axis, true), 1u << axis);
    return cf_scope_return(scope, cf_as(y, float_dtype(x->dtype)));
}

cf_tensor *cf_softmax(cf_tensor *x, int axis) { return along("softmax", softmax, x, axis); }
cf_tensor *cf_log_softmax(cf_tensor *x, int axis) {
    return along("log_softmax", log_softmax, x, axis);
}

static cf_tensor *mean_from(cf_tensor *x, int axis) {
    unsigned mask = (1u << x->shape.count) - (1u << axis);
    cf_tensor *count = cf_int_like(x, cf_extent_product(x->shape, axis, x->shape.count));
    return cf_apply2(CF_OP_DIV, cf_reduce(CF_OP_ADD, x, mask, true), count);
}

static cf_tensor *norm(const char *name, bool centred, cf_tensor *x, int axis, cf_tensor *scale,
                       cf_tensor *bias, double epsilon) {
    cf_tensor *in[] = {x, scale ? scale : x, bias ? bias : x};
    cf_common common;
    cf_tensor *failed = cf_reject_axis(name, x, CF_TAKES_NO_STRING, &axis);
    if (failed || (failed = cf_reject_mix(name, in, 3, 0, CF_TAKES_NO_STRING, &common)))
        return failed;
    if (cf_check_broadcast(name, "the scale", in[1], x->shape) != CF_OK ||
        cf_check_broadcast(name, "the bias", in[2], x->shape) != CF_OK)
        return cf_poison_last();

    cf_scope *scope = cf_scope_open();
    cf_dtype dtype = float_dtype(common.dtype);
    common.dtype = cf_working_dtype(dtype);
    cf_tensor *y = cf_as(x, common.dtype);
    if (centred) y = minus(y, mean_from(y, axis));
    cf_tensor *variance = mean_from(times(y, y), axis);
    y = times(y, rsqrt(cf_apply2(CF_OP_ADD, variance, cf_float_like(y, epsilon)), NULL));
    if (scale) scale = cf_operand_as(name, scale, common);
    if (bias) bias = cf_operand_as(name, bias, common);
    if (scale && bias)
        y = cf_apply3(CF_OP_FMA, y, scale, bias);
    else if (scale || bias)
        y = scale ? times(y, scale) : cf_apply2(CF_OP_ADD, y, bias);
    return cf_scope_return(scope, cf_as(y, dtype));
}

cf_tensor *cf_layer_norm(cf_tensor *x, int axis, cf_tensor *scale, cf_tensor *bias,
                         double epsilon) {
    return norm("layer_norm", true, x, axis, scale, bias, epsilon);
}

cf_tensor *cf_rms_norm(cf_tensor *x, int axis, cf_tensor *scale, double epsilon) {
    return norm("rms_norm", false, x, axis, scale, NULL, epsilon);
}
