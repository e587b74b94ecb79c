/* e^x, and the functions that are made from it. */
#include "fusion/lower/functions.h"

/* Adding this to a small F32 rounds it to a whole number n, and leaves in the sum's low bits the
 * exponent field of 2^n. */
#define SHIFTER (0x1.8p23 + 127)

static cf_val shifted(cf_ir_builder *b, cf_val x, double factor) {
    return cf_ir_scale_add(b, x, factor, cf_ir_number(b, CF_IR_F32, SHIFTER));
}

/* x - n ln 2, with ln 2 in two pieces. */
static cf_val less_multiple_of_ln2(cf_ir_builder *b, cf_val x, cf_val n) {
    return cf_ir_scale_add(b, n, (float)M_LN2 - M_LN2, cf_ir_scale_add(b, n, -M_LN2, x));
}

/* e^x times a power of two, as 2^(n + exponent) e^r, for an x that has been bounded. */
static cf_val scaled_exp(cf_ir_builder *b, cf_val x, int exponent) {
    static const double c[] = {
        1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.0083686756, 0.00138210668};
    cf_val sum = shifted(b, x, M_LOG2E);
    cf_val r = less_multiple_of_ln2(b, x, cf_ir_with(b, CF_IR_SUB, sum, SHIFTER));
    return cf_ir_binary(b, CF_IR_SCALE, cf_ir_polynomial(b, r, c, CF_COUNT(c)),
                        cf_ir_with(b, CF_IR_SUB, sum, SHIFTER - exponent));
}

/* e^min(x, limit). The lower bound scales by 2^-254, whose two halves are both 0. A product that
 * underflows is slow, and a masked softmax would be full of them. */
static cf_val exp_f32(cf_ir_builder *b, cf_val x, double limit) {
    return scaled_exp(b, cf_ir_at_least(b, cf_ir_at_most(b, x, limit), -176), 0);
}

cf_val cf_exp_f32(cf_ir_builder *b, cf_val x) { return exp_f32(b, x, 89); }

/* (e^(k r) - 1) / k, for a k of plus or minus a power of two, and |k r| up to half of ln 2. */
static cf_val small_expm1(cf_ir_builder *b, cf_val r, double k) {
    double c[] = {0.49999997, 0.166665465, 0.0416674353, 0.00836626068, 0.00138706563};
    double power_of_k = 1;
    for (size_t i = 0; i < CF_COUNT(c); i++)
        c[i] *= power_of_k *= k;
    cf_val slope = cf_ir_polynomial(b, r, c, CF_COUNT(c));
    return cf_ir_fma(b, cf_ir_square(b, r), slope, r);
}

/* The F32 whose exponent field is in the low bits of `sum`. */
static cf_val power_from(cf_ir_builder *b, cf_val sum) {
    return cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, cf_ir_reinterpret(b, sum), 23));
}

/* Works out half of the result, because 2^n can overflow where the result does not. */
cf_val cf_expm1_f32(cf_ir_builder *b, cf_val x) {
    cf_val bounded = cf_ir_at_least(b, cf_ir_at_most(b, x, 89), -20);
    cf_val sum = cf_ir_scale_add(b, bounded, M_LOG2E, cf_ir_number(b, CF_IR_F32, SHIFTER - 1));
    cf_val r = less_multiple_of_ln2(b, bounded, cf_ir_with(b, CF_IR_SUB, sum, SHIFTER - 1));
    cf_val power = power_from(b, sum);
    cf_val half = cf_ir_fma(b, power, small_expm1(b, r, 1), cf_ir_with(b, CF_IR_SUB, power, 0.5));
    return cf_ir_identity_below(b, 0x1p-60, x, cf_ir_binary(b, CF_IR_ADD, half, half));
}

/* (e^(k x) - 1) / k, for such a k, and |k x| up to about 20. Its callers flatten out as x grows,
 * which hides the error of taking ln 2 in one piece. */
static cf_val scaled_expm1(cf_ir_builder *b, cf_val x, double k) {
    cf_val sum = shifted(b, x, k * M_LOG2E);
    cf_val r = cf_ir_scale_add(b, cf_ir_with(b, CF_IR_SUB, sum, SHIFTER), -M_LN2 / k, x);
    cf_val small = small_expm1(b, r, k), power = power_from(b, sum);
    return cf_ir_fma(b, power, small,
                     cf_ir_scale_add(b, power, 1 / k, cf_ir_number(b, CF_IR_F32, -1 / k)));
}

static cf_val over_one_more(cf_ir_builder *b, cf_val x) {
    return cf_ir_binary(b, CF_IR_DIV, x, cf_ir_with(b, CF_IR_ADD, x, 1));
}

/* Unlike 1 / (1 + e^-x), this form keeps the subnormal results of a very negative x. */
cf_val cf_sigmoid_f32(cf_ir_builder *b, cf_val x) { return over_one_more(b, exp_f32(b, x, 20)); }

cf_val cf_tanh_f32(cf_ir_builder *b, cf_val x) {
    cf_val odds = scaled_expm1(b, cf_ir_at_most(b, cf_ir_abs(b, x), 10), 2);
    return cf_ir_with_sign_of(b, over_one_more(b, odds), x);
}

/* 1 - e^-y, where y = -log(erfc |x|) is smooth enough for one polynomial. */
cf_val cf_erf_f32(cf_ir_builder *b, cf_val x) {
    static const double c[] = {0.128379211,   0.63661623,    0.102817386,     -0.0193335395,
                               0.00022703383, 0.00123286282, -0.000373030605, 3.94338713e-05};
    cf_val a = cf_ir_at_most(b, cf_ir_abs(b, x), 4);
    cf_val y = cf_ir_fma(b, cf_ir_polynomial(b, a, c, CF_COUNT(c)), a, a);
    return cf_ir_with_sign_of(b, scaled_expm1(b, y, -1), x);
}

/* (e^|x| + sign e^-|x|) / 2. It halves first, since e^|x| overflows before the result does. */
static cf_val hyperbolic(cf_ir_builder *b, cf_val x, double sign) {
    cf_val half = scaled_exp(b, cf_ir_at_most(b, cf_ir_abs(b, x), 90), -1);
    return cf_ir_binary(b, CF_IR_ADD, half, cf_ir_onto(b, CF_IR_DIV, sign / 4, half));
}

cf_val cf_cosh_f32(cf_ir_builder *b, cf_val x) { return hyperbolic(b, x, 1); }

/* Below 1 the difference would cancel, so a polynomial takes over. */
cf_val cf_sinh_f32(cf_ir_builder *b, cf_val x) {
    static const double c[] = {0.166666672, 0.00833331048, 0.000198428941, 2.78222956e-06};
    cf_val a = cf_ir_abs(b, x);
    cf_val near = cf_ir_odd_series(b, a, cf_ir_square(b, a), c, CF_COUNT(c));
    cf_val far = hyperbolic(b, x, -1);
    return cf_ir_with_sign_of(b, cf_ir_select(b, cf_ir_with(b, CF_IR_LT, a, 1), near, far), x);
}

/* As SHIFTER, for an F64. */
#define WIDE_SHIFTER (CF_WIDE_SHIFTER + 1023)

/* x * factor, rounded to a whole number. */
static cf_val whole_multiple(cf_ir_builder *b, cf_val x, double factor) {
    cf_val sum = cf_ir_scale_add(b, x, factor, cf_ir_number(b, CF_IR_F64, WIDE_SHIFTER));
    return cf_ir_with(b, CF_IR_SUB, sum, WIDE_SHIFTER);
}

/* For a whole n that gives a normal number. */
static cf_val power_of_two(cf_ir_builder *b, cf_val n) {
    cf_val bits = cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_ADD, n, WIDE_SHIFTER));
    return cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, bits, 52));
}

/* e^r - 1 for r = x - n ln 2, by its series, whose first 13 terms leave out under 2^-56 of it. */
static cf_val reduced_expm1(cf_ir_builder *b, cf_val x, cf_val n) {
    const double rest_of_ln2 = 0x1.abc9e3b39803fp-56;
    double c[12], factorial = 1;
    for (size_t i = 0; i < CF_COUNT(c); i++)
        c[i] = 1 / (factorial *= (double)i + 2);
    cf_val r = cf_ir_scale_add(b, n, -rest_of_ln2, cf_ir_scale_add(b, n, -M_LN2, x));
    return cf_ir_fma(b, cf_ir_square(b, r), cf_ir_polynomial(b, r, c, CF_COUNT(c)), r);
}

/* 2^n is applied in two halves, each of them normal, so only the last product can round. */
static cf_val exp_f64(cf_ir_builder *b, cf_val x, double limit) {
    x = cf_ir_at_least(b, cf_ir_at_most(b, x, limit), -1100);
    cf_val n = whole_multiple(b, x, M_LOG2E), half = whole_multiple(b, n, 0.5);
    cf_val first = power_of_two(b, half),
           second = power_of_two(b, cf_ir_binary(b, CF_IR_SUB, n, half));
    return cf_ir_binary(b, CF_IR_MUL, cf_ir_fma(b, reduced_expm1(b, x, n), first, first), second);
}

cf_val cf_exp_f64(cf_ir_builder *b, cf_val x) { return exp_f64(b, x, 710); }
cf_val cf_sigmoid_f64(cf_ir_builder *b, cf_val x) { return over_one_more(b, exp_f64(b, x, 40)); }

cf_val cf_tanh_f64(cf_ir_builder *b, cf_val x) {
    cf_val twice = cf_ir_with(b, CF_IR_MUL, cf_ir_at_most(b, cf_ir_abs(b, x), 20), 2);
    cf_val n = whole_multiple(b, twice, M_LOG2E), power = power_of_two(b, n);
    cf_val grown =
        cf_ir_fma(b, power, reduced_expm1(b, twice, n), cf_ir_with(b, CF_IR_SUB, power, 1));
    return cf_ir_with_sign_of(
        b, cf_ir_binary(b, CF_IR_DIV, grown, cf_ir_with(b, CF_IR_ADD, grown, 2)), x);
}

cf_val cf_wide_exp2(cf_ir_builder *b, cf_val x) {
    static const double c[] = {1,
                               0.69314720286205,
                               0.24022647913241,
                               0.05550332454766,
                               0.0096184373490252,
                               0.0013398881257894,
                               0.00015353381029707};
    x = cf_ir_at_least(b, cf_ir_at_most(b, x, 200), -200);
    cf_val n = cf_ir_round(b, CF_IR_NEAREST, x), r = cf_ir_binary(b, CF_IR_SUB, x, n);
    return cf_ir_binary(b, CF_IR_MUL, cf_ir_polynomial(b, r, c, CF_COUNT(c)), power_of_two(b, n));
}
