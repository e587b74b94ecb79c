/* The float functions. The hot ones are written out here, those of f32 with polynomials from
 * fit.py. The rest are calls, wrapped where the library stops short of the whole range. */
#include "fusion/lower/value.h"

#include "core/integers.h"

#include <float.h>
#include <math.h>

/* Adding this to a small F32 rounds it to a whole number n, and leaves in the sum's low bits the
 * exponent field of 2^n. */
#define SHIFTER (0x1.8p23 + 127)

/* c[0] + c[1] x + c[2] x^2 ... by Horner's rule. */
static cf_val polynomial(cf_ir_builder *b, cf_val x, const double *c, size_t count) {
    cf_val sum = cf_ir_number(b, cf_ir_type_of(b, x), c[--count]);
    while (count--)
        sum = cf_ir_fma(b, sum, x, cf_ir_number(b, cf_ir_type_of(b, x), c[count]));
    return sum;
}

/* x * factor + y */
static cf_val scale_add(cf_ir_builder *b, cf_val x, double factor, cf_val y) {
    return cf_ir_fma(b, x, cf_ir_number(b, cf_ir_type_of(b, x), factor), y);
}

static cf_val shifted(cf_ir_builder *b, cf_val x, double factor) {
    return scale_add(b, x, factor, cf_ir_number(b, CF_IR_F32, SHIFTER));
}

/* e^min(x, limit), as 2^n e^r. The lower bound lies far past where the result is 0, because a
 * product that only just underflows costs a microcode assist, and a masked softmax is full of them.
 */
static cf_val exp_f32(cf_ir_builder *b, cf_val x, double limit) {
    static const double c[] = {
        1, 1, 0.49999994, 0.166665211, 0.0416682623, 0.0083686756, 0.00138210668};
    x = cf_ir_at_least(b, cf_ir_at_most(b, x, limit), -170);
    cf_val n = cf_ir_with(b, CF_IR_SUB, shifted(b, x, M_LOG2E), SHIFTER);
    cf_val r = scale_add(b, n, (float)M_LN2 - M_LN2, scale_add(b, n, -M_LN2, x));
    return cf_ir_binary(b, CF_IR_SCALE, polynomial(b, r, c, CF_COUNT(c)), n);
}

/* (e^(k x) - 1) / k, for a k of plus or minus a power of two, and |k x| up to about 20. Its callers
 * flatten out as x grows, which hides the error of taking ln 2 in one piece. */
static cf_val scaled_expm1(cf_ir_builder *b, cf_val x, double k) {
    double c[] = {0.49999997, 0.166665465, 0.0416674353, 0.00836626068, 0.00138706563};
    double power_of_k = 1;
    for (size_t i = 0; i < CF_COUNT(c); i++)
        c[i] *= power_of_k *= k;
    cf_val sum = shifted(b, x, k * M_LOG2E);
    cf_val r = scale_add(b, cf_ir_with(b, CF_IR_SUB, sum, SHIFTER), -M_LN2 / k, x);
    cf_val slope = polynomial(b, r, c, CF_COUNT(c));
    cf_val small = cf_ir_fma(b, cf_ir_binary(b, CF_IR_MUL, r, r), slope, r);
    cf_val power = cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, cf_ir_reinterpret(b, sum), 23));
    return cf_ir_fma(b, power, small,
                     scale_add(b, power, 1 / k, cf_ir_number(b, CF_IR_F32, -1 / k)));
}

static cf_val over_one_more(cf_ir_builder *b, cf_val x) {
    return cf_ir_binary(b, CF_IR_DIV, x, cf_ir_with(b, CF_IR_ADD, x, 1));
}

static cf_val tanh_f32(cf_ir_builder *b, cf_val x) {
    cf_val odds = scaled_expm1(b, cf_ir_at_most(b, cf_ir_abs(b, x), 10), 2);
    return cf_ir_with_sign_of(b, over_one_more(b, odds), x);
}

/* 1 - e^-y, where y = -log(erfc |x|) is smooth enough for one polynomial. */
static cf_val erf_f32(cf_ir_builder *b, cf_val x) {
    static const double c[] = {0.128379211,   0.63661623,    0.102817386,     -0.0193335395,
                               0.00022703383, 0.00123286282, -0.000373030605, 3.94338713e-05};
    cf_val a = cf_ir_at_most(b, cf_ir_abs(b, x), 4);
    cf_val y = cf_ir_fma(b, polynomial(b, a, c, CF_COUNT(c)), a, a);
    return cf_ir_with_sign_of(b, scaled_expm1(b, y, -1), x);
}

/* n ln 2 + log(1 + f), with 1 + f between the square roots of 1/2 and 2. */
static cf_val log_f32(cf_ir_builder *b, cf_val x) {
    static const double c[] = {-0.499999911, 0.333339483, -0.250017852, 0.199621543,
                               -0.165700093, 0.149167761, -0.143101543, 0.0874095485};
    enum { ROOT_HALF = 0x3F3504F3, ONE_BINADE = 1 << 23 };
    cf_val tiny = cf_ir_with(b, CF_IR_LT, x, FLT_MIN);
    cf_val normal = cf_ir_select(b, tiny, cf_ir_with(b, CF_IR_MUL, x, 0x1p23), x);
    cf_val origin = cf_ir_bits(b, CF_IR_I32, ROOT_HALF);
    cf_val distance = cf_ir_binary(b, CF_IR_SUB, cf_ir_reinterpret(b, normal),
                                   cf_ir_replace(b, tiny, ROOT_HALF + 23 * ONE_BINADE, origin));
    cf_val n = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F32, cf_ir_with(b, CF_IR_SHR, distance, 23));
    cf_val within = cf_ir_with(b, CF_IR_AND, distance, ONE_BINADE - 1);
    cf_val reduced = cf_ir_reinterpret(b, cf_ir_binary(b, CF_IR_ADD, within, origin));
    cf_val f = cf_ir_with(b, CF_IR_SUB, reduced, 1);
    cf_val curve = polynomial(b, f, c, CF_COUNT(c));
    cf_val y = scale_add(b, n, M_LN2, cf_ir_fma(b, cf_ir_binary(b, CF_IR_MUL, f, f), curve, f));

    y = cf_ir_select(b, cf_ir_with(b, CF_IR_LT, x, INFINITY), y, x);
    y = cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, x, 0), -INFINITY, y);
    return cf_ir_replace(b, cf_ir_with(b, CF_IR_LT, x, 0), NAN, y);
}

/* As SHIFTER, for an F64. */
#define WIDE_SHIFTER (0x1.8p52 + 1023)

/* x * factor, rounded to a whole number. */
static cf_val whole_multiple(cf_ir_builder *b, cf_val x, double factor) {
    cf_val sum = scale_add(b, x, factor, cf_ir_number(b, CF_IR_F64, WIDE_SHIFTER));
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
    cf_val r = scale_add(b, n, -rest_of_ln2, scale_add(b, n, -M_LN2, x));
    return cf_ir_fma(b, cf_ir_binary(b, CF_IR_MUL, r, r), polynomial(b, r, c, CF_COUNT(c)), r);
}

/* 2^n is applied in two halves, each of them normal, so only the last product can round. */
static cf_val exp_f64(cf_ir_builder *b, cf_val x, double limit) {
    x = cf_ir_at_least(b, cf_ir_at_most(b, x, limit), -1100);
    cf_val n = whole_multiple(b, x, M_LOG2E), half = whole_multiple(b, n, 0.5);
    cf_val first = power_of_two(b, half),
           second = power_of_two(b, cf_ir_binary(b, CF_IR_SUB, n, half));
    return cf_ir_binary(b, CF_IR_MUL, cf_ir_fma(b, reduced_expm1(b, x, n), first, first), second);
}

static cf_val tanh_f64(cf_ir_builder *b, cf_val x) {
    cf_val twice = cf_ir_with(b, CF_IR_MUL, cf_ir_at_most(b, cf_ir_abs(b, x), 20), 2);
    cf_val n = whole_multiple(b, twice, M_LOG2E), power = power_of_two(b, n);
    cf_val grown =
        cf_ir_fma(b, power, reduced_expm1(b, twice, n), cf_ir_with(b, CF_IR_SUB, power, 1));
    return cf_ir_with_sign_of(
        b, cf_ir_binary(b, CF_IR_DIV, grown, cf_ir_with(b, CF_IR_ADD, grown, 2)), x);
}

static cf_val call(cf_ir_builder *b, cf_op op, cf_val x) {
    cf_draft draft = {.op = CF_IR_CALL1, .type = cf_ir_type_of(b, x), .variant = op, .in = {x}};
    return cf_ir_emit(b, draft);
}

/* SLEEF's asinh and acosh overflow where x^2 does, and its log1p near the largest value. That far
 * out each is log(factor * |x|), and so twice its own value at the root of |x| / factor. */
static cf_val call_logarithmic(cf_ir_builder *b, cf_op op, cf_val x, double factor) {
    cf_val size = op == CF_OP_ASINH ? cf_ir_abs(b, x) : x;
    cf_val far = cf_ir_above(b, size, cf_ir_type_of(b, x) == CF_IR_F32 ? 0x1p60 : 0x1p120);
    cf_val root =
        cf_ir_unary(b, CF_IR_SQRT, cf_ir_type_of(b, x), cf_ir_with(b, CF_IR_MUL, size, 1 / factor));
    cf_val y = call(b, op, cf_ir_select(b, far, root, size));
    y = cf_ir_select(b, far, cf_ir_binary(b, CF_IR_ADD, y, y), y);
    return op == CF_OP_ASINH ? cf_ir_with_sign_of(b, y, x) : y;
}

/* SLEEF's sinh and cosh overflow a little before their results do. There, a step of 2 toward
 * zero divides each by e^2. */
static cf_val call_hyperbolic(cf_ir_builder *b, cf_op op, cf_val x) {
    cf_val size = cf_ir_abs(b, x);
    cf_val far = cf_ir_above(b, size, cf_ir_type_of(b, x) == CF_IR_F32 ? 88.5 : 709);
    cf_val y = call(b, op, cf_ir_select(b, far, cf_ir_with(b, CF_IR_SUB, size, 2), size));
    y = cf_ir_select(b, far, cf_ir_with(b, CF_IR_MUL, y, M_E * M_E), y);
    return op == CF_OP_SINH ? cf_ir_with_sign_of(b, y, x) : y;
}

/* SLEEF's tan and log1p halve x on the way, and so lose the last bit of a subnormal. */
static cf_val identity_near_zero(cf_ir_builder *b, cf_val x, cf_val y) {
    return cf_ir_select(b, cf_ir_with(b, CF_IR_LT, cf_ir_abs(b, x), 0x1p-60), x, y);
}

cf_val cf_lower_function(cf_ir_builder *b, cf_op op, cf_val x, cf_val y) {
    cf_ir_type type = cf_ir_type_of(b, x);
    bool f32 = type == CF_IR_F32;
    if (cf_ops[op].arity == 2)
        return cf_ir_emit(b,
                          (cf_draft){.op = CF_IR_CALL2, .type = type, .variant = op, .in = {x, y}});
    switch (op) {
    case CF_OP_EXP: return f32 ? exp_f32(b, x, 89) : exp_f64(b, x, 710);
    case CF_OP_LOG: return f32 ? log_f32(b, x) : call(b, op, x);
    case CF_OP_TANH: return f32 ? tanh_f32(b, x) : tanh_f64(b, x);
    case CF_OP_ERF: return f32 ? erf_f32(b, x) : call(b, op, x);
    /* Unlike 1 / (1 + e^-x), this form keeps the subnormal results of a very negative x. */
    case CF_OP_SIGMOID: return over_one_more(b, f32 ? exp_f32(b, x, 20) : exp_f64(b, x, 40));
    case CF_OP_ASINH:
    case CF_OP_ACOSH: return call_logarithmic(b, op, x, 2);
    case CF_OP_LOG1P: return identity_near_zero(b, x, call_logarithmic(b, op, x, 1));
    case CF_OP_TAN: return identity_near_zero(b, x, call(b, op, x));
    case CF_OP_SINH:
    case CF_OP_COSH: return call_hyperbolic(b, op, x);
    default: return call(b, op, x);
    }
}
