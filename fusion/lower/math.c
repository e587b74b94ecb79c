/* Chooses each float function's lowering. All those of F32 are written in the IR, and so are the
 * hot ones of F64. The rest are calls, wrapped where the library stops short of the whole range. */
#include "fusion/lower/functions.h"
#include "fusion/lower/value.h"

static cf_val call(cf_ir_builder *b, cf_op op, cf_val x) {
    return cf_ir_emit(b,
                      (cf_draft){.op = CF_IR_CALL1, .type = CF_IR_F64, .variant = op, .in = {x}});
}

/* SLEEF's asinh and acosh overflow where x^2 does, and its log1p near the largest value. That far
 * out each is log(factor * |x|), and so twice its own value at the root of |x| / factor. */
static cf_val call_logarithmic(cf_ir_builder *b, cf_op op, cf_val x, double factor) {
    cf_val size = op == CF_OP_ASINH ? cf_ir_abs(b, x) : x;
    cf_val far = cf_ir_above(b, size, 0x1p120);
    cf_val root = cf_ir_sqrt(b, cf_ir_with(b, CF_IR_MUL, size, 1 / factor));
    cf_val y = call(b, op, cf_ir_select(b, far, root, size));
    y = cf_ir_select(b, far, cf_ir_binary(b, CF_IR_ADD, y, y), y);
    return op == CF_OP_ASINH ? cf_ir_with_sign_of(b, y, x) : y;
}

/* SLEEF's sinh and cosh overflow a little before their results do. There, a step of 2 toward
 * zero divides each by e^2. */
static cf_val call_hyperbolic(cf_ir_builder *b, cf_op op, cf_val x) {
    cf_val size = cf_ir_abs(b, x);
    cf_val far = cf_ir_above(b, size, 709);
    cf_val y = call(b, op, cf_ir_select(b, far, cf_ir_with(b, CF_IR_SUB, size, 2), size));
    y = cf_ir_select(b, far, cf_ir_with(b, CF_IR_MUL, y, M_E * M_E), y);
    return op == CF_OP_SINH ? cf_ir_with_sign_of(b, y, x) : y;
}

static cf_val function_of_f64(cf_ir_builder *b, cf_op op, cf_val x, cf_val y) {
    if (cf_ops[op].arity == 2)
        return cf_ir_emit(
            b, (cf_draft){.op = CF_IR_CALL2, .type = CF_IR_F64, .variant = op, .in = {x, y}});
    switch (op) {
    case CF_OP_EXP: return cf_exp_f64(b, x);
    case CF_OP_SIGMOID: return cf_sigmoid_f64(b, x);
    case CF_OP_TANH: return cf_tanh_f64(b, x);
    case CF_OP_ASINH:
    case CF_OP_ACOSH: return call_logarithmic(b, op, x, 2);
    /* SLEEF's log1p and tan halve x on the way, and so lose the last bit of a subnormal. */
    case CF_OP_LOG1P: return cf_ir_identity_below(b, 0x1p-60, x, call_logarithmic(b, op, x, 1));
    case CF_OP_TAN: return cf_ir_identity_below(b, 0x1p-60, x, call(b, op, x));
    case CF_OP_SINH:
    case CF_OP_COSH: return call_hyperbolic(b, op, x);
    default: return call(b, op, x);
    }
}

static const struct {
    cf_val (*of_one)(cf_ir_builder *b, cf_val x);
    cf_val (*of_two)(cf_ir_builder *b, cf_val x, cf_val y);
} functions_of_f32[CF_OP_COUNT] = {
    [CF_OP_EXP] = {.of_one = cf_exp_f32},         [CF_OP_EXPM1] = {.of_one = cf_expm1_f32},
    [CF_OP_SIGMOID] = {.of_one = cf_sigmoid_f32}, [CF_OP_ERF] = {.of_one = cf_erf_f32},
    [CF_OP_LOG] = {.of_one = cf_log_f32},         [CF_OP_LOG1P] = {.of_one = cf_log1p_f32},
    [CF_OP_LOG2] = {.of_one = cf_log2_f32},       [CF_OP_LOG10] = {.of_one = cf_log10_f32},
    [CF_OP_SIN] = {.of_one = cf_sin_f32},         [CF_OP_COS] = {.of_one = cf_cos_f32},
    [CF_OP_TAN] = {.of_one = cf_tan_f32},         [CF_OP_ASIN] = {.of_one = cf_asin_f32},
    [CF_OP_ACOS] = {.of_one = cf_acos_f32},       [CF_OP_ATAN] = {.of_one = cf_atan_f32},
    [CF_OP_SINH] = {.of_one = cf_sinh_f32},       [CF_OP_COSH] = {.of_one = cf_cosh_f32},
    [CF_OP_TANH] = {.of_one = cf_tanh_f32},       [CF_OP_ASINH] = {.of_one = cf_asinh_f32},
    [CF_OP_ACOSH] = {.of_one = cf_acosh_f32},     [CF_OP_ATANH] = {.of_one = cf_atanh_f32},
    [CF_OP_POW] = {.of_two = cf_pow_f32},         [CF_OP_ATAN2] = {.of_two = cf_atan2_f32},
    [CF_OP_FMOD] = {.of_two = cf_fmod_f32},
};

cf_val cf_lower_function(cf_ir_builder *b, cf_op op, cf_val x, cf_val y) {
    if (cf_ir_type_of(b, x) == CF_IR_F64) return function_of_f64(b, op, x, y);
    return cf_ops[op].arity == 2 ? functions_of_f32[op].of_two(b, x, y)
                                 : functions_of_f32[op].of_one(b, x);
}
