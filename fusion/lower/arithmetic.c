/* The elementwise ops on bools, integers and floats. */
#include "fusion/lower/value.h"

/* The ops that are one instruction, for signed numbers and for u32 and u64. */
static const struct {
    uint8_t plain, full_unsigned;
} instructions[CF_OP_COUNT] = {
    [CF_OP_ADD] = {CF_IR_ADD, CF_IR_ADD},        [CF_OP_SUB] = {CF_IR_SUB, CF_IR_SUB},
    [CF_OP_MUL] = {CF_IR_MUL, CF_IR_MUL},        [CF_OP_DIV] = {CF_IR_DIV, CF_IR_DIV_U},
    [CF_OP_MIN] = {CF_IR_MIN, CF_IR_MIN_U},      [CF_OP_MAX] = {CF_IR_MAX, CF_IR_MAX_U},
    [CF_OP_AND] = {CF_IR_AND, CF_IR_AND},        [CF_OP_OR] = {CF_IR_OR, CF_IR_OR},
    [CF_OP_XOR] = {CF_IR_XOR, CF_IR_XOR},        [CF_OP_EQUAL] = {CF_IR_EQ, CF_IR_EQ},
    [CF_OP_NOT_EQUAL] = {CF_IR_NE, CF_IR_NE},    [CF_OP_LESS] = {CF_IR_LT, CF_IR_LT_U},
    [CF_OP_SHIFT_LEFT] = {CF_IR_SHL, CF_IR_SHL}, [CF_OP_SHIFT_RIGHT] = {CF_IR_SHR, CF_IR_SHR_U},
};

cf_ir_op cf_instruction_for(cf_op op, cf_dtype dtype) {
    return cf_fills_lane(dtype) ? instructions[op].full_unsigned : instructions[op].plain;
}

static cf_val apply(cf_ir_builder *b, cf_op op, cf_dtype dtype, cf_val x, cf_val y) {
    return cf_ir_binary(b, cf_instruction_for(op, dtype), x, y);
}

static cf_val compare(cf_ir_builder *b, cf_op op, cf_dtype dtype, cf_val x, cf_val y) {
    if (op != CF_OP_LESS_EQUAL) return apply(b, op, dtype, x, y);
    if (cf_fills_lane(dtype)) return cf_ir_not(b, cf_ir_binary(b, CF_IR_LT_U, y, x));
    return cf_ir_binary(b, CF_IR_LE, x, y);
}

/* Moves a remainder with the dividend's sign to the divisor's side of zero. */
static cf_val floor_remainder(cf_ir_builder *b, cf_val rest, cf_val divisor) {
    cf_val signs_differ = cf_ir_binary(b, CF_IR_XOR, cf_ir_with(b, CF_IR_LT, rest, 0),
                                       cf_ir_with(b, CF_IR_LT, divisor, 0));
    cf_val moves = cf_ir_binary(b, CF_IR_AND, signs_differ, cf_ir_with(b, CF_IR_NE, rest, 0));
    return cf_ir_select(b, moves, cf_ir_binary(b, CF_IR_ADD, rest, divisor), rest);
}

static cf_outcome divide_integers(cf_ir_builder *b, cf_op op, cf_dtype dtype, cf_val x, cf_val y) {
    cf_val by_zero = cf_ir_with(b, CF_IR_EQ, y, 0);
    cf_val quotient = apply(b, CF_OP_DIV, dtype, x, y);
    if (op == CF_OP_DIV) return (cf_outcome){cf_value_of_bits(b, dtype, quotient), by_zero};
    cf_val rest = cf_ir_binary(b, CF_IR_SUB, x, cf_ir_binary(b, CF_IR_MUL, quotient, y));
    if (op == CF_OP_REMAINDER && cf_dtype_has(dtype, CF_HAS_SIGN))
        rest = floor_remainder(b, rest, y);
    return (cf_outcome){cf_value_of_number(b, dtype, rest), by_zero};
}

/* The call reads its exponent as unsigned, which keeps the parity that 1 and -1 depend on. */
static cf_outcome integer_power(cf_ir_builder *b, cf_dtype dtype, cf_val base, cf_val exponent) {
    cf_draft call = {
        .op = CF_IR_CALL2, .type = cf_lane_of(dtype), .variant = CF_OP_POW, .in = {base, exponent}};
    cf_val power = cf_ir_emit(b, call);
    if (!cf_dtype_has(dtype, CF_HAS_SIGN))
        return cf_faultless(b, cf_value_of_bits(b, dtype, power));
    cf_val negative = cf_ir_with(b, CF_IR_LT, exponent, 0);
    cf_val large =
        cf_ir_binary(b, CF_IR_OR, cf_ir_above(b, base, 1), cf_ir_with(b, CF_IR_LT, base, -1));
    power = cf_ir_replace(b, cf_ir_binary(b, CF_IR_AND, negative, large), 0, power);
    cf_val fault = cf_ir_binary(b, CF_IR_AND, negative, cf_ir_with(b, CF_IR_EQ, base, 0));
    return (cf_outcome){cf_value_of_bits(b, dtype, power), fault};
}

static cf_value integer_op(cf_ir_builder *b, cf_op op, cf_value x, cf_value y) {
    cf_dtype dtype = x.dtype;
    bool is_signed = cf_dtype_has(dtype, CF_HAS_SIGN);
    cf_val zero = cf_ir_bits(b, cf_lane_of(dtype), 0);
    switch (op) {
    /* Low bits depend on low bits alone, so a chain of these wraps only at its end. */
    case CF_OP_ADD:
    case CF_OP_SUB:
    case CF_OP_MUL: return cf_value_of_bits(b, dtype, apply(b, op, dtype, x.bits, y.bits));
    case CF_OP_SHIFT_LEFT: return cf_value_of_bits(b, dtype, apply(b, op, dtype, x.bits, y.number));
    case CF_OP_NOT: return cf_value_of_bits(b, dtype, cf_ir_not(b, x.bits));
    case CF_OP_NEG: return cf_value_of_bits(b, dtype, cf_ir_binary(b, CF_IR_SUB, zero, x.bits));
    case CF_OP_ABS: {
        if (!is_signed) return x;
        cf_val negated = cf_ir_binary(b, CF_IR_SUB, zero, x.number);
        return cf_value_of_bits(b, dtype, cf_ir_binary(b, CF_IR_MAX, x.number, negated));
    }
    case CF_OP_SIGN: {
        cf_val sign = cf_ir_with(b, cf_instruction_for(CF_OP_MIN, dtype), x.number, 1);
        return cf_value_of_number(b, dtype, is_signed ? cf_ir_with(b, CF_IR_MAX, sign, -1) : sign);
    }
    case CF_OP_FLOOR:
    case CF_OP_CEIL:
    case CF_OP_ROUND:
    case CF_OP_TRUNC: return x;
    default: return cf_value_of_number(b, dtype, apply(b, op, dtype, x.number, y.number));
    }
}

static cf_val float_op(cf_ir_builder *b, cf_op op, cf_val x, cf_val y, cf_val z) {
    if (instructions[op].plain) return cf_ir_binary(b, instructions[op].plain, x, y);
    switch (op) {
    case CF_OP_NEG: return cf_ir_negate(b, x);
    case CF_OP_ABS: return cf_ir_abs(b, x);
    case CF_OP_SIGN: {
        cf_val zero_or_nan = cf_ir_abs(b, x);
        cf_val rest = cf_ir_replace(b, cf_ir_with(b, CF_IR_LT, x, 0), -1, zero_or_nan);
        return cf_ir_replace(b, cf_ir_above(b, x, 0), 1, rest);
    }
    case CF_OP_REMAINDER: {
        cf_val rest = floor_remainder(b, cf_lower_function(b, CF_OP_FMOD, x, y), y);
        return cf_ir_with_sign_of(b, cf_ir_abs(b, rest), y);
    }
    case CF_OP_FMA: return cf_ir_fma(b, x, y, z);
    case CF_OP_FLOOR: return cf_ir_round(b, CF_IR_FLOOR, x);
    case CF_OP_CEIL: return cf_ir_round(b, CF_IR_CEIL, x);
    case CF_OP_ROUND: return cf_ir_round(b, CF_IR_NEAREST, x);
    case CF_OP_TRUNC: return cf_ir_round(b, CF_IR_TRUNC, x);
    case CF_OP_SQRT: return cf_ir_unary(b, CF_IR_SQRT, cf_ir_type_of(b, x), x);
    default: return cf_lower_function(b, op, x, y);
    }
}

enum {
    EXACT = 1,     /* A format with infinity, NaN and -0 holds the result with no rounding. */
    KEEPS_NAN = 2, /* A NaN result has an operand's payload, or none. */
};

static const uint8_t float_traits[CF_OP_COUNT] = {
    [CF_OP_ADD] = KEEPS_NAN,
    [CF_OP_SUB] = KEEPS_NAN,
    [CF_OP_MUL] = KEEPS_NAN,
    [CF_OP_DIV] = KEEPS_NAN,
    [CF_OP_FMA] = KEEPS_NAN,
    [CF_OP_SQRT] = KEEPS_NAN,
    [CF_OP_EXP] = KEEPS_NAN,
    [CF_OP_SIGMOID] = KEEPS_NAN,
    [CF_OP_TANH] = KEEPS_NAN,
    [CF_OP_ERF] = KEEPS_NAN,
    [CF_OP_NEG] = EXACT | KEEPS_NAN,
    [CF_OP_ABS] = EXACT | KEEPS_NAN,
    [CF_OP_SIGN] = EXACT | KEEPS_NAN,
    [CF_OP_FLOOR] = EXACT | KEEPS_NAN,
    [CF_OP_CEIL] = EXACT | KEEPS_NAN,
    [CF_OP_ROUND] = EXACT | KEEPS_NAN,
    [CF_OP_TRUNC] = EXACT | KEEPS_NAN,
    [CF_OP_FMOD] = EXACT,
    [CF_OP_MIN] = EXACT,
    [CF_OP_MAX] = EXACT,
};

/* A narrow float works in F32, which has over twice its digits: rounding twice does no harm. */
static cf_value float_value(cf_ir_builder *b, cf_op op, const cf_value in[3]) {
    cf_dtype dtype = in[0].dtype;
    cf_val lane = float_op(b, op, in[0].number, in[1].number, in[2].number);
    bool long_nan = !(float_traits[op] & KEEPS_NAN) || dtype == CF_F64 || in[0].long_nan ||
                    in[1].long_nan || in[2].long_nan;
    if (!(float_traits[op] & EXACT) || !cf_dtype_has(dtype, CF_HAS_INF))
        return cf_value_rounded(b, dtype, lane, false, long_nan);
    cf_value value = cf_value_of_number(b, dtype, lane);
    value.long_nan = long_nan;
    return value;
}

static cf_outcome on_numbers(cf_ir_builder *b, cf_op op, const cf_value in[3]) {
    cf_dtype dtype = in[0].dtype;
    cf_val x = in[0].number, y = in[1].number;
    if (cf_op_is(op, CF_COMPARES))
        return cf_faultless(b, cf_value_of_number(b, CF_BOOL, compare(b, op, dtype, x, y)));
    if (cf_is_float(dtype)) return cf_faultless(b, float_value(b, op, in));
    if (op == CF_OP_POW) return integer_power(b, dtype, x, y);
    if (cf_op_is(op, CF_FAILS_ON_INT)) return divide_integers(b, op, dtype, x, y);
    return cf_faultless(b, integer_op(b, op, in[0], in[1]));
}

/* Any op but logic works on 0 and 1, and then asks whether the result is not 0. */
static cf_outcome on_bools(cf_ir_builder *b, cf_op op, const cf_value in[3]) {
    cf_val x = in[0].number, y = in[1].number, mask;
    switch (op) {
    case CF_OP_AND:
    case CF_OP_MIN: mask = cf_ir_binary(b, CF_IR_AND, x, y); break;
    case CF_OP_OR:
    case CF_OP_MAX: mask = cf_ir_binary(b, CF_IR_OR, x, y); break;
    case CF_OP_XOR:
    case CF_OP_NOT_EQUAL: mask = cf_ir_binary(b, CF_IR_XOR, x, y); break;
    case CF_OP_NOT: mask = cf_ir_not(b, x); break;
    default: {
        cf_value bytes[3];
        for (int i = 0; i < 3; i++)
            bytes[i] = cf_value_of_number(b, CF_U8, in[i].bits);
        cf_outcome outcome = on_numbers(b, op, bytes);
        outcome.value = cf_lower_cast(b, outcome.value, CF_BOOL, CF_CAST_DEFAULT).value;
        return outcome;
    }
    }
    return cf_faultless(b, cf_value_of_number(b, CF_BOOL, mask));
}

cf_outcome cf_lower_arithmetic(cf_ir_builder *b, cf_op op, const cf_value in[3]) {
    return in[0].dtype == CF_BOOL ? on_bools(b, op, in) : on_numbers(b, op, in);
}
