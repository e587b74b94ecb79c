/* The periodic functions of F32, and the inverses of the circular ones. */
#include "fusion/lower/functions.h"

/* An angle, as a whole number of half turns and a little over half of one more at most. */
typedef struct {
    cf_val rest;
    cf_val odd; /* The sign bit alone, set if the whole number is odd. */
} half_turns;

/* |x| / pi in F64 lanes, by Payne and Hanek's method. The leading bits of 1 / pi make only whole
 * turns of a large F32, so each band of sizes leaves them out, and uses the next 106. */
static half_turns half_turns_of(cf_ir_builder *b, cf_val x) {
    static const struct {
        double start, high, low;
    } bands[] = {
        {0, 0x1.45f306dc9c883p-2, -0x1.6b01ec5417056p-56},
        {0x1p50, -0x1.1b1bbead603d9p-29, 0x1.5f47d4d377037p-83},
        {0x1p76, -0x1.5ac07b1505c16p-54, 0x1.a6ee06db14acdp-108},
        {0x1p102, -0x1.505c1596447e5p-82, 0x1.b14acc9e21c82p-136},
    };
    cf_val size = cf_ir_widen(b, cf_ir_abs(b, x));
    cf_val high = cf_ir_number(b, CF_IR_F64, bands[0].high);
    cf_val low = cf_ir_number(b, CF_IR_F64, bands[0].low);
    for (size_t i = 1; i < CF_COUNT(bands); i++) {
        cf_val reached = cf_ir_onto(b, CF_IR_LE, bands[i].start, size);
        high = cf_ir_replace(b, reached, bands[i].high, high);
        low = cf_ir_replace(b, reached, bands[i].low, low);
    }
    cf_val sum = cf_ir_fma(b, size, high, cf_ir_number(b, CF_IR_F64, CF_WIDE_SHIFTER));
    cf_val exact = cf_ir_fma(b, size, high, cf_ir_onto(b, CF_IR_SUB, CF_WIDE_SHIFTER, sum));
    cf_val rest = cf_ir_fma(b, size, low, exact);
    return (half_turns){
        rest, cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, cf_ir_reinterpret(b, sum), 63))};
}

/* sin(pi r) */
static cf_val sin_of_half_turns(cf_ir_builder *b, cf_val r) {
    static const double c[] = {3.1415926247264, -5.167708007775, 2.5500339260512, -0.59799997549401,
                               0.077053071550539};
    return cf_ir_binary(b, CF_IR_MUL, cf_ir_polynomial(b, cf_ir_square(b, r), c, CF_COUNT(c)), r);
}

static cf_val cos_of_half_turns(cf_ir_builder *b, cf_val r) {
    return sin_of_half_turns(b, cf_ir_onto(b, CF_IR_SUB, 0.5, cf_ir_abs(b, r)));
}

/* An odd function's value at x, from its F64 value at |x|. */
static cf_val mirrored(cf_ir_builder *b, cf_val wide, cf_val x) {
    cf_val y = cf_ir_narrow(b, wide);
    return cf_ir_binary(b, CF_IR_XOR, y, cf_ir_with(b, CF_IR_AND, x, -0.0));
}

cf_val cf_sin_f32(cf_ir_builder *b, cf_val x) {
    half_turns angle = half_turns_of(b, x);
    return mirrored(b, cf_ir_binary(b, CF_IR_XOR, sin_of_half_turns(b, angle.rest), angle.odd), x);
}

cf_val cf_cos_f32(cf_ir_builder *b, cf_val x) {
    half_turns angle = half_turns_of(b, x);
    return cf_ir_narrow(b, cf_ir_binary(b, CF_IR_XOR, cos_of_half_turns(b, angle.rest), angle.odd));
}

cf_val cf_tan_f32(cf_ir_builder *b, cf_val x) {
    cf_val rest = half_turns_of(b, x).rest, sine = sin_of_half_turns(b, rest);
    return mirrored(b, cf_ir_binary(b, CF_IR_DIV, sine, cos_of_half_turns(b, rest)), x);
}

/* The polynomial of asin holds up to 1/2. Past that, the angle is acos |x|, which is twice the asin
 * of the root of (1 - |x|) / 2. */
typedef struct {
    cf_val angle, folded;
} arc;

static arc folded_asin(cf_ir_builder *b, cf_val x) {
    static const double c[] = {0.166667521, 0.0749530941, 0.0454691574, 0.0241846982, 0.0421585143};
    cf_val size = cf_ir_abs(b, x), folded = cf_ir_above(b, size, 0.5);
    cf_val gap = cf_ir_scale_add(b, size, -0.5, cf_ir_number(b, CF_IR_F32, 0.5));
    cf_val square = cf_ir_select(b, folded, gap, cf_ir_square(b, size));
    cf_val root = cf_ir_sqrt(b, gap);
    cf_val first = cf_ir_select(b, folded, cf_ir_binary(b, CF_IR_ADD, root, root), size);
    return (arc){cf_ir_odd_series(b, first, square, c, CF_COUNT(c)), folded};
}

/* `angle`, or its distance from `whole` in the lanes of the mask. */
static cf_val reflected(cf_ir_builder *b, cf_val mask, double whole, cf_val angle) {
    return cf_ir_select(b, mask, cf_ir_onto(b, CF_IR_SUB, whole, angle), angle);
}

cf_val cf_asin_f32(cf_ir_builder *b, cf_val x) {
    arc found = folded_asin(b, x);
    return cf_ir_with_sign_of(b, reflected(b, found.folded, M_PI_2, found.angle), x);
}

cf_val cf_acos_f32(cf_ir_builder *b, cf_val x) {
    arc found = folded_asin(b, x);
    cf_val near = cf_ir_onto(b, CF_IR_SUB, M_PI_2, cf_ir_with_sign_of(b, found.angle, x));
    cf_val far = reflected(b, cf_ir_with(b, CF_IR_LT, x, 0), M_PI, found.angle);
    return cf_ir_select(b, found.folded, far, near);
}

/* The angle of a slope from 0 to 1; or, where it is `steep`, of that slope's reciprocal. */
static cf_val first_quadrant(cf_ir_builder *b, cf_val slope, cf_val steep) {
    static const double c[] = {-0.333331525,  0.199937686,  -0.142110243,  0.106658928,
                               -0.0755199343, 0.0432094261, -0.0163665209, 0.00292035984};
    cf_val angle = cf_ir_odd_series(b, slope, cf_ir_square(b, slope), c, CF_COUNT(c));
    return reflected(b, steep, M_PI_2, angle);
}

cf_val cf_atan_f32(cf_ir_builder *b, cf_val x) {
    cf_val size = cf_ir_abs(b, x), steep = cf_ir_above(b, size, 1);
    cf_val slope = cf_ir_select(b, steep, cf_ir_onto(b, CF_IR_DIV, 1, size), size);
    return cf_ir_with_sign_of(b, first_quadrant(b, slope, steep), x);
}

cf_val cf_atan2_f32(cf_ir_builder *b, cf_val y, cf_val x) {
    cf_val rise = cf_ir_abs(b, y), run = cf_ir_abs(b, x);
    cf_val steep = cf_ir_binary(b, CF_IR_LT, run, rise);
    cf_val lesser = cf_ir_select(b, steep, run, rise);
    cf_val slope = cf_ir_binary(b, CF_IR_DIV, lesser, cf_ir_select(b, steep, rise, run));
    /* Two zeros, or two infinities, have no quotient. */
    cf_val level = cf_ir_replace(b, cf_ir_above(b, rise, 0), 1, rise);
    slope = cf_ir_select(b, cf_ir_binary(b, CF_IR_EQ, rise, run), level, slope);
    cf_val leftward = cf_ir_with(b, CF_IR_LT, cf_ir_reinterpret(b, x), 0);
    return cf_ir_with_sign_of(b, reflected(b, leftward, M_PI, first_quadrant(b, slope, steep)), y);
}

/* Long division in F64 lanes. A quotient of F32s has up to 277 bits, and each step takes away the
 * next 47. What is left is always short enough to be exact, but may be negative. */
cf_val cf_fmod_f32(cf_ir_builder *b, cf_val x, cf_val y) {
    enum { DIGITS = 47 };
    cf_val rest = cf_ir_widen(b, cf_ir_abs(b, x));
    /* An infinite divisor would make a NaN of its product with 0. */
    cf_val divisor = cf_ir_at_most(b, cf_ir_widen(b, cf_ir_abs(b, y)), 0x1p130);
    cf_val inverse = cf_ir_onto(b, CF_IR_DIV, 1, divisor);
    for (int place = 5 * DIGITS; place >= 0; place -= DIGITS) {
        cf_val shifter = cf_ir_number(b, CF_IR_F64, ldexp(CF_WIDE_SHIFTER, place));
        cf_val sum = cf_ir_fma(b, rest, inverse, shifter);
        rest = cf_ir_fma(b, cf_ir_binary(b, CF_IR_SUB, shifter, sum), divisor, rest);
    }
    cf_val raised = cf_ir_binary(b, CF_IR_ADD, rest, divisor);
    rest = cf_ir_select(b, cf_ir_with(b, CF_IR_LT, rest, 0), raised, rest);
    return cf_ir_with_sign_of(b, cf_ir_narrow(b, rest), x);
}
