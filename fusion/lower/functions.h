/* The float functions that are written in the kernel IR, for math.c to choose from. Their
 * polynomials come from fit.py.
 *
 * None of them branches. Where F32 lanes would need pairs of numbers to stay accurate, a function
 * of F32 works in F64 lanes and rounds once. */
#ifndef CF_FUSION_LOWER_FUNCTIONS_H
#define CF_FUSION_LOWER_FUNCTIONS_H

#include "core/integers.h"
#include "fusion/lower/builder.h"

#include <math.h>

/* Adding this to an F64 below 2^51 in size rounds it to a whole number, and leaves that number in
 * the sum's low bits. */
#define CF_WIDE_SHIFTER 0x1.8p52

static inline cf_val cf_ir_widen(cf_ir_builder *b, cf_val x) {
    return cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F64, x);
}

static inline cf_val cf_ir_narrow(cf_ir_builder *b, cf_val x) {
    return cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F32, x);
}

static inline cf_val cf_ir_square(cf_ir_builder *b, cf_val x) {
    return cf_ir_binary(b, CF_IR_MUL, x, x);
}

static inline cf_val cf_ir_sqrt(cf_ir_builder *b, cf_val x) {
    return cf_ir_unary(b, CF_IR_SQRT, cf_ir_type_of(b, x), x);
}

/* value op x, for an op whose operands do not commute. */
static inline cf_val cf_ir_onto(cf_ir_builder *b, cf_ir_op op, double value, cf_val x) {
    return cf_ir_binary(b, op, cf_ir_number(b, cf_ir_type_of(b, x), value), x);
}

/* x * factor + y */
static inline cf_val cf_ir_scale_add(cf_ir_builder *b, cf_val x, double factor, cf_val y) {
    return cf_ir_fma(b, x, cf_ir_number(b, cf_ir_type_of(b, x), factor), y);
}

/* c[0] + c[1] x + c[2] x^2 ... by Horner's rule. */
static inline cf_val cf_ir_polynomial(cf_ir_builder *b, cf_val x, const double *c, size_t count) {
    cf_val sum = cf_ir_number(b, cf_ir_type_of(b, x), c[--count]);
    while (count--)
        sum = cf_ir_fma(b, sum, x, cf_ir_number(b, cf_ir_type_of(b, x), c[count]));
    return sum;
}

/* x + c[0] x^3 + c[1] x^5 ..., given the square of x. */
static inline cf_val cf_ir_odd_series(cf_ir_builder *b, cf_val x, cf_val square, const double *c,
                                      size_t count) {
    cf_val cube = cf_ir_binary(b, CF_IR_MUL, x, square);
    return cf_ir_fma(b, cube, cf_ir_polynomial(b, square, c, count), x);
}

/* x where it is smaller than `bound`, and y elsewhere. */
static inline cf_val cf_ir_identity_below(cf_ir_builder *b, double bound, cf_val x, cf_val y) {
    return cf_ir_select(b, cf_ir_with(b, CF_IR_LT, cf_ir_abs(b, x), bound), x, y);
}

/* exponential.c */
cf_val cf_exp_f32(cf_ir_builder *b, cf_val x);
cf_val cf_exp_f64(cf_ir_builder *b, cf_val x);
cf_val cf_sigmoid_f32(cf_ir_builder *b, cf_val x);
cf_val cf_sigmoid_f64(cf_ir_builder *b, cf_val x);
cf_val cf_tanh_f32(cf_ir_builder *b, cf_val x);
cf_val cf_tanh_f64(cf_ir_builder *b, cf_val x);
cf_val cf_expm1_f32(cf_ir_builder *b, cf_val x);
cf_val cf_erf_f32(cf_ir_builder *b, cf_val x);
cf_val cf_sinh_f32(cf_ir_builder *b, cf_val x);
cf_val cf_cosh_f32(cf_ir_builder *b, cf_val x);
/* 2^x in F64 lanes, good for a result that will be rounded to F32. */
cf_val cf_wide_exp2(cf_ir_builder *b, cf_val x);

/* logarithm.c */
cf_val cf_log_f32(cf_ir_builder *b, cf_val x);
cf_val cf_log1p_f32(cf_ir_builder *b, cf_val x);
cf_val cf_log2_f32(cf_ir_builder *b, cf_val x);
cf_val cf_log10_f32(cf_ir_builder *b, cf_val x);
cf_val cf_asinh_f32(cf_ir_builder *b, cf_val x);
cf_val cf_acosh_f32(cf_ir_builder *b, cf_val x);
cf_val cf_atanh_f32(cf_ir_builder *b, cf_val x);
cf_val cf_pow_f32(cf_ir_builder *b, cf_val x, cf_val y);

/* periodic.c */
cf_val cf_sin_f32(cf_ir_builder *b, cf_val x);
cf_val cf_cos_f32(cf_ir_builder *b, cf_val x);
cf_val cf_tan_f32(cf_ir_builder *b, cf_val x);
cf_val cf_asin_f32(cf_ir_builder *b, cf_val x);
cf_val cf_acos_f32(cf_ir_builder *b, cf_val x);
cf_val cf_atan_f32(cf_ir_builder *b, cf_val x);
cf_val cf_atan2_f32(cf_ir_builder *b, cf_val y, cf_val x);
cf_val cf_fmod_f32(cf_ir_builder *b, cf_val x, cf_val y);

#endif
