/* The logarithms of F32, and the functions that are made from them. */
#include "fusion/lower/functions.h"

#include <float.h>

/* The bits of F32s. */
enum { ROOT_HALF = 0x3F3504F3, FOUR = 0x40800000, ONE_BINADE = 1 << 23 };

/* log(2^n (1 + f)), with 1 + f between the square roots of 1/2 and 2. `distance` is how far the
 * bits of that number lie above the first root's, which gives n. */
static cf_val log_of_parts(cf_ir_builder *b, cf_val distance, cf_val f) {
    static const double c[] = {-0.499999911, 0.333339483, -0.250017852, 0.199621543,
                               -0.165700093, 0.149167761, -0.143101543, 0.0874095485};
    cf_val n = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F32, cf_ir_with(b, CF_IR_SHR, distance, 23));
    cf_val curve = cf_ir_polynomial(b, f, c, CF_COUNT(c));
    return cf_ir_scale_add(b, n, M_LN2, cf_ir_fma(b, cf_ir_square(b, f), curve, f));
}

/* Mends y, a logarithm of x, where x is not a finite number above 0. */
static cf_val with_edges(cf_ir_builder *b, cf_val x, cf_val y) {
    y = cf_ir_select(b, cf_ir_with(b, CF_IR_LT, x, INFINITY), y, x);
    y = cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, x, 0), -INFINITY, y);
    return cf_ir_replace(b, cf_ir_with(b, CF_IR_LT, x, 0), NAN, y);
}

cf_val cf_log_f32(cf_ir_builder *b, cf_val x) {
    cf_val tiny = cf_ir_with(b, CF_IR_LT, x, FLT_MIN);
    cf_val normal = cf_ir_select(b, tiny, cf_ir_with(b, CF_IR_MUL, x, 0x1p23), x);
    cf_val origin = cf_ir_bits(b, CF_IR_I32, ROOT_HALF);
    cf_val distance = cf_ir_binary(b, CF_IR_SUB, cf_ir_reinterpret(b, normal),
                                   cf_ir_replace(b, tiny, ROOT_HALF + 23 * ONE_BINADE, origin));
    cf_val within = cf_ir_with(b, CF_IR_AND, distance, ONE_BINADE - 1);
    cf_val reduced = cf_ir_reinterpret(b, cf_ir_binary(b, CF_IR_ADD, within, origin));
    return with_edges(b, x, log_of_parts(b, distance, cf_ir_with(b, CF_IR_SUB, reduced, 1)));
}

/* The rounded 1 + x only chooses n, and f is 2^-n x + (2^-n - 1), which keeps all of a small x. The
 * power comes by way of 4 times itself, which is still normal at the largest n. */
cf_val cf_log1p_f32(cf_ir_builder *b, cf_val x) {
    cf_val sum = cf_ir_with(b, CF_IR_ADD, x, 1);
    cf_val distance = cf_ir_with(b, CF_IR_SUB, cf_ir_reinterpret(b, sum), ROOT_HALF);
    cf_val binades = cf_ir_with(b, CF_IR_AND, distance, -ONE_BINADE);
    cf_val scaled = cf_ir_binary(b, CF_IR_SUB, cf_ir_reinterpret(b, x), binades);
    cf_val power = cf_ir_reinterpret(b, cf_ir_onto(b, CF_IR_SUB, FOUR, binades));
    cf_val offset = cf_ir_scale_add(b, power, 0.25, cf_ir_number(b, CF_IR_F32, -1));
    cf_val f = cf_ir_binary(b, CF_IR_ADD, cf_ir_reinterpret(b, scaled), offset);
    cf_val y = with_edges(b, sum, log_of_parts(b, distance, f));
    return cf_ir_binary(b, CF_IR_OR, y, cf_ir_with(b, CF_IR_AND, x, -0.0)); /* For -0. */
}

/* Of a normal F64 above 0, to 37 bits: n + log2(m), by a series in (m - 1) / (m + 1). Infinity
 * gives 1024, and 0 gives -1023. */
static cf_val wide_log2(cf_ir_builder *b, cf_val x) {
    static const double c[] = {2.8853900817901, 0.96179667333481, 0.57708358544002,
                               0.41167271410286, 0.34072992547925};
    const uint64_t one = 0x3FF0000000000000, root_half = 0x3FE6A09E667F3BCD, binade = 1ull << 52;
    cf_val raised = cf_ir_with_bits(b, CF_IR_ADD, cf_ir_reinterpret(b, x), one - root_half);
    cf_val within = cf_ir_with_bits(b, CF_IR_AND, raised, binade - 1);
    cf_val m = cf_ir_reinterpret(b, cf_ir_with_bits(b, CF_IR_ADD, within, root_half));
    cf_val field = cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHR_U, raised, 52));
    cf_val n = cf_ir_with(b, CF_IR_SUB, cf_ir_with(b, CF_IR_OR, field, CF_WIDE_SHIFTER),
                          CF_WIDE_SHIFTER + 1023);
    cf_val s =
        cf_ir_binary(b, CF_IR_DIV, cf_ir_with(b, CF_IR_SUB, m, 1), cf_ir_with(b, CF_IR_ADD, m, 1));
    return cf_ir_fma(b, cf_ir_polynomial(b, cf_ir_square(b, s), c, CF_COUNT(c)), s, n);
}

/* The F32 factor * log2(wide). `like` is an F32 that is 0, negative, infinite or NaN where `wide`
 * is. */
static cf_val scaled_log2(cf_ir_builder *b, double factor, cf_val wide, cf_val like) {
    cf_val y = wide_log2(b, wide);
    return with_edges(b, like,
                      cf_ir_narrow(b, factor == 1 ? y : cf_ir_with(b, CF_IR_MUL, y, factor)));
}

cf_val cf_log2_f32(cf_ir_builder *b, cf_val x) { return scaled_log2(b, 1, cf_ir_widen(b, x), x); }

cf_val cf_log10_f32(cf_ir_builder *b, cf_val x) {
    return scaled_log2(b, M_LN2 / M_LN10, cf_ir_widen(b, x), x);
}

/* log(x + sqrt(x^2 + offset)) */
static cf_val log_with_root(cf_ir_builder *b, cf_val x, double offset) {
    cf_val wide = cf_ir_widen(b, x);
    cf_val root = cf_ir_sqrt(b, cf_ir_with(b, CF_IR_ADD, cf_ir_square(b, wide), offset));
    return scaled_log2(b, M_LN2, cf_ir_binary(b, CF_IR_ADD, wide, root), x);
}

/* Below this, asinh and atanh round to x itself. Above it, 1 + x loses nothing in an F64. */
#define ROUNDS_TO_ITSELF 0x1p-12

cf_val cf_asinh_f32(cf_ir_builder *b, cf_val x) {
    cf_val y = cf_ir_with_sign_of(b, log_with_root(b, cf_ir_abs(b, x), 1), x);
    return cf_ir_identity_below(b, ROUNDS_TO_ITSELF, x, y);
}

cf_val cf_acosh_f32(cf_ir_builder *b, cf_val x) {
    return cf_ir_replace(b, cf_ir_with(b, CF_IR_LT, x, 1), NAN, log_with_root(b, x, -1));
}

cf_val cf_atanh_f32(cf_ir_builder *b, cf_val x) {
    cf_val wide = cf_ir_widen(b, x);
    cf_val odds = cf_ir_binary(b, CF_IR_DIV, cf_ir_with(b, CF_IR_ADD, wide, 1),
                               cf_ir_onto(b, CF_IR_SUB, 1, wide));
    cf_val y = scaled_log2(b, M_LN2 / 2, odds, cf_ir_narrow(b, odds));
    return cf_ir_identity_below(b, ROUNDS_TO_ITSELF, x, y);
}

/* 2^(y log2 |x|), and then the special cases of C's pow. */
cf_val cf_pow_f32(cf_ir_builder *b, cf_val x, cf_val y) {
    cf_val size = cf_ir_abs(b, x), wide = cf_ir_widen(b, size);
    cf_val logarithm = with_edges(b, wide, wide_log2(b, wide));
    cf_val product = cf_ir_binary(b, CF_IR_MUL, logarithm, cf_ir_widen(b, y));
    cf_val power = cf_ir_narrow(b, cf_wide_exp2(b, product));
    cf_val is_one =
        cf_ir_binary(b, CF_IR_OR, cf_ir_with(b, CF_IR_EQ, size, 1), cf_ir_with(b, CF_IR_EQ, y, 0));
    power = cf_ir_replace(b, is_one, 1, power);

    /* A y that is too large for an I32 is even, and so is what it converts to. */
    cf_val fractional = cf_ir_binary(b, CF_IR_NE, cf_ir_round(b, CF_IR_TRUNC, y), y);
    cf_val odd = cf_ir_with(b, CF_IR_SHL, cf_ir_unary(b, CF_IR_CONVERT, CF_IR_I32, y), 31);
    odd = cf_ir_reinterpret(b, cf_ir_replace(b, fractional, 0, odd));
    power = cf_ir_binary(b, CF_IR_OR, power, cf_ir_binary(b, CF_IR_AND, x, odd));
    cf_val negative =
        cf_ir_binary(b, CF_IR_AND, cf_ir_with(b, CF_IR_LT, x, 0), cf_ir_above(b, x, -INFINITY));
    return cf_ir_replace(b, cf_ir_binary(b, CF_IR_AND, negative, fractional), NAN, power);
}
