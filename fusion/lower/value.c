/* Encodes, decodes and rounds every dtype, from its row of the dtype table. */
#include "fusion/lower/value.h"

#include "castfuse/ops.h"

#include <math.h>

enum { F32_DIGITS = 24, F32_BIAS = 127, F32_EXPONENT = 0x7F800000, F32_NAN = 0x7FC00000 };

cf_ir_type cf_lane_of(cf_dtype dtype) {
    bool wide = cf_dtypes[dtype].size == 8;
    if (cf_is_float(dtype)) return wide ? CF_IR_F64 : CF_IR_F32;
    return dtype == CF_BOOL ? CF_IR_MASK : wide ? CF_IR_I64 : CF_IR_I32;
}

static uint64_t sign_bit(const cf_dtype_info *format) { return (uint64_t)1 << (format->bits - 1); }

/* The encoding of a float's largest finite value. Infinity's, where there is one, comes next. */
static uint64_t largest_code(const cf_dtype_info *format) {
    int exponent = ilogb(format->largest), fraction_bits = format->digits - 1;
    uint64_t significand = (uint64_t)ldexp(format->largest, fraction_bits - exponent);
    return ((uint64_t)(exponent - format->min_exponent) << fraction_bits) + significand;
}

static uint64_t nan_code(const cf_dtype_info *format) {
    if (format->has & CF_HAS_INF)
        return largest_code(format) + 1 + ((uint64_t)1 << (format->digits - 2));
    if (!(format->has & CF_HAS_SIGN)) return 2 * sign_bit(format) - 1;
    return format->has & CF_HAS_MINUS_ZERO ? sign_bit(format) - 1 : sign_bit(format);
}

/* A normal value's code is the top of its f32's bits, less this. */
static int rebias(const cf_dtype_info *format) {
    return (F32_BIAS - 1 + format->min_exponent) << (format->digits - 1);
}

static double smallest_subnormal(const cf_dtype_info *format) {
    return ldexp(1, format->min_exponent - format->digits + 1);
}

static cf_val decode_minifloat(cf_ir_builder *b, const cf_dtype_info *format, cf_val bits) {
    cf_val code = cf_ir_with_bits(b, CF_IR_AND, bits, sign_bit(format) - 1);
    cf_val top = cf_ir_with(b, CF_IR_ADD, code, rebias(format));
    cf_val normal =
        cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, top, F32_DIGITS - format->digits));
    cf_val steps = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F32, code);
    cf_val subnormal = cf_ir_with(b, CF_IR_MUL, steps, smallest_subnormal(format));
    cf_val is_subnormal = cf_ir_with(b, CF_IR_LT, code, 1 << (format->digits - 1));
    cf_val x = cf_ir_select(b, is_subnormal, subnormal, normal);

    double largest = (double)largest_code(format);
    if (largest_code(format) < sign_bit(format) - 1)
        x = cf_ir_replace(b, cf_ir_above(b, code, largest), NAN, x);
    if (format->has & CF_HAS_INF)
        x = cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, code, largest + 1), INFINITY, x);
    cf_val raised = cf_ir_with(b, CF_IR_SHL, bits, 32 - format->bits);
    if (!(format->has & CF_HAS_MINUS_ZERO))
        x = cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, raised, INT32_MIN), NAN, x);
    return cf_ir_with_sign_of(b, x, cf_ir_reinterpret(b, raised));
}

static cf_val encode_minifloat(cf_ir_builder *b, const cf_dtype_info *format, cf_val x) {
    cf_val magnitude = cf_ir_abs(b, x);
    cf_val top =
        cf_ir_with(b, CF_IR_SHR_U, cf_ir_reinterpret(b, magnitude), F32_DIGITS - format->digits);
    cf_val normal = cf_ir_with(b, CF_IR_SUB, top, rebias(format));
    cf_val steps = cf_ir_with(b, CF_IR_MUL, magnitude, 1 / smallest_subnormal(format));
    cf_val subnormal = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_I32, steps);
    cf_val is_subnormal = cf_ir_with(b, CF_IR_LT, magnitude, ldexp(1, format->min_exponent));
    cf_val code = cf_ir_select(b, is_subnormal, subnormal, normal);
    if (format->has & CF_HAS_INF)
        code = cf_ir_with_bits(b, CF_IR_MIN, code, largest_code(format) + 1);

    cf_val lowered = cf_ir_with(b, CF_IR_SHR_U, cf_ir_reinterpret(b, x), 32 - format->bits);
    code =
        cf_ir_binary(b, CF_IR_OR, code, cf_ir_with_bits(b, CF_IR_AND, lowered, sign_bit(format)));
    if (!(format->has & CF_HAS_NAN)) return code;
    return cf_ir_replace(b, cf_ir_is_nan(b, x), (double)nan_code(format), code);
}

/* Adding a power of two whose last place is the format's leaves the rounding to the adder. */
static cf_val round_minifloat(cf_ir_builder *b, const cf_dtype_info *format, cf_val x,
                              bool saturate) {
    saturate |= !(format->has & (CF_HAS_INF | CF_HAS_NAN));
    cf_val magnitude = cf_ir_at_most(b, cf_ir_abs(b, x), format->largest * (saturate ? 1 : 2));
    cf_val binade = cf_ir_with_bits(b, CF_IR_AND, magnitude, F32_EXPONENT);
    binade = cf_ir_at_least(b, binade, ldexp(1, format->min_exponent));
    cf_val shifter = cf_ir_with(b, CF_IR_MUL, binade, ldexp(1, F32_DIGITS - format->digits));
    cf_val sum = cf_ir_binary(b, CF_IR_ADD, magnitude, shifter);
    cf_val rounded = cf_ir_binary(b, CF_IR_SUB, sum, shifter);
    if (!saturate) {
        double beyond = format->has & CF_HAS_INF ? INFINITY : NAN;
        rounded = cf_ir_replace(b, cf_ir_above(b, rounded, format->largest), beyond, rounded);
    }
    rounded = cf_ir_with_sign_of(b, rounded, x);
    if (!(format->has & CF_HAS_MINUS_ZERO)) return cf_ir_with(b, CF_IR_ADD, rounded, 0.0);
    if (format->has & CF_HAS_NAN) return rounded;
    return cf_ir_replace(b, cf_ir_is_nan(b, x), -0.0, rounded);
}

/* The code is an f32's exponent field, except that 0 stands for the subnormal 2^-127. */
static cf_val decode_power_of_two(cf_ir_builder *b, cf_val bits) {
    cf_val raised = cf_ir_with(b, CF_IR_SHL, bits, F32_DIGITS - 1);
    cf_val field = cf_ir_with(b, CF_IR_AND, raised, F32_EXPONENT);
    field = cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, field, F32_EXPONENT), F32_NAN, field);
    return cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_MAX, field, 1 << (F32_DIGITS - 2)));
}

cf_value cf_value_power_of_two(cf_ir_builder *b, cf_dtype dtype, cf_val x, bool saturate,
                               int rounding) {
    const uint64_t fraction = ((uint64_t)1 << 52) - 1;
    const uint64_t nudges[] = {
        [CF_ROUND_NEAREST] = fraction / 2 + 1, [CF_ROUND_UP] = fraction, [CF_ROUND_DOWN] = 0};
    double largest = cf_dtypes[dtype].largest, least = ldexp(1, cf_dtypes[dtype].min_exponent);
    if (saturate) x = cf_ir_at_least(b, cf_ir_at_most(b, x, largest), least);
    cf_val nudged = cf_ir_with_bits(b, CF_IR_ADD, cf_ir_reinterpret(b, x), nudges[rounding]);
    cf_val power = cf_ir_reinterpret(b, cf_ir_with_bits(b, CF_IR_AND, nudged, ~fraction));
    /* A NaN has become an infinity or a zero, and so is out of range too. */
    cf_val fits = cf_ir_binary(b, CF_IR_AND, cf_ir_above(b, power, least / 2),
                               cf_ir_with(b, CF_IR_LE, power, largest));
    cf_val narrow = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F32, power);
    return cf_value_of_number(b, dtype, cf_ir_replace(b, cf_ir_not(b, fits), NAN, narrow));
}

static cf_val decode_float(cf_ir_builder *b, cf_dtype dtype, cf_val bits) {
    if (cf_dtypes[dtype].size >= 4) return cf_ir_reinterpret(b, bits);
    if (dtype == CF_BF16) return cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHL, bits, 16));
    if (dtype == CF_F16)
        return cf_ir_unary(b, CF_IR_FROM_F16, CF_IR_F32, cf_ir_with(b, CF_IR_AND, bits, 0xFFFF));
    if (!cf_dtype_has(dtype, CF_HAS_ZERO)) return decode_power_of_two(b, bits);
    return decode_minifloat(b, &cf_dtypes[dtype], bits);
}

static cf_val encode_float(cf_ir_builder *b, cf_dtype dtype, cf_val x) {
    if (dtype == CF_F16) return cf_ir_unary(b, CF_IR_TO_F16, CF_IR_I32, x);
    cf_val bits = cf_ir_reinterpret(b, x);
    if (cf_dtypes[dtype].size >= 4) return bits;
    if (dtype == CF_BF16) return cf_ir_with(b, CF_IR_SHR_U, bits, 16);
    if (!cf_dtype_has(dtype, CF_HAS_ZERO)) return cf_ir_with(b, CF_IR_SHR_U, bits, F32_DIGITS - 1);
    return encode_minifloat(b, &cf_dtypes[dtype], x);
}

static cf_val extend_integer(cf_ir_builder *b, cf_dtype dtype, cf_val bits) {
    int used = cf_dtypes[dtype].bits, spare = cf_ir_width(cf_lane_of(dtype)) - used;
    if (!cf_dtype_has(dtype, CF_HAS_SIGN))
        return cf_ir_with_bits(b, CF_IR_AND, bits, UINT64_MAX >> (64 - used));
    return cf_ir_with(b, CF_IR_SHR, cf_ir_with(b, CF_IR_SHL, bits, spare), spare);
}

static bool has_long_nans(cf_dtype dtype) {
    return cf_is_float(dtype) && cf_dtypes[dtype].digits > cf_dtypes[CF_BF16].digits;
}

cf_value cf_value_of_number(cf_ir_builder *b, cf_dtype dtype, cf_val number) {
    cf_value value = {dtype, number, number, has_long_nans(dtype), false, 0};
    if (cf_is_float(dtype)) value.bits = encode_float(b, dtype, number);
    if (dtype == CF_BOOL) value.bits = cf_ir_replace(b, number, 1, cf_ir_bits(b, CF_IR_I32, 0));
    return value;
}

cf_value cf_value_of_bits(cf_ir_builder *b, cf_dtype dtype, cf_val bits) {
    if (dtype == CF_BOOL) {
        cf_val byte = extend_integer(b, CF_U8, bits);
        return cf_value_of_number(b, dtype, cf_ir_with(b, CF_IR_NE, byte, 0));
    }
    cf_val number =
        cf_is_float(dtype) ? decode_float(b, dtype, bits) : extend_integer(b, dtype, bits);
    return (cf_value){dtype, number, bits, has_long_nans(dtype), false, 0};
}

cf_val cf_canonical_bits(cf_ir_builder *b, cf_value x) {
    if (!cf_dtype_has(x.dtype, CF_HAS_NAN)) return x.bits;
    cf_val nan = cf_ir_bits(b, cf_ir_type_of(b, x.bits), nan_code(&cf_dtypes[x.dtype]));
    return cf_ir_select(b, cf_ir_is_nan(b, x.number), nan, x.bits);
}

/* Adds just under half of the last place, and one more where that place is odd. */
static cf_value round_bf16(cf_ir_builder *b, cf_val x, bool long_nan) {
    if (long_nan) x = cf_ir_replace(b, cf_ir_is_nan(b, x), NAN, x);
    cf_val bits = cf_ir_reinterpret(b, x);
    cf_val odd = cf_ir_with(b, CF_IR_AND, cf_ir_with(b, CF_IR_SHR_U, bits, 16), 1);
    cf_val sum = cf_ir_binary(b, CF_IR_ADD, cf_ir_with(b, CF_IR_ADD, bits, 0x7FFF), odd);
    cf_val number = cf_ir_reinterpret(b, cf_ir_with_bits(b, CF_IR_AND, sum, 0xFFFF0000));
    return (cf_value){CF_BF16, number, cf_ir_with(b, CF_IR_SHR_U, sum, 16), false, false, 0};
}

cf_value cf_value_rounded(cf_ir_builder *b, cf_dtype dtype, cf_val x, bool saturate,
                          bool long_nan) {
    const cf_dtype_info *format = &cf_dtypes[dtype];
    if (!(format->has & CF_HAS_ZERO)) {
        cf_val wide = cf_ir_unary(b, CF_IR_CONVERT, CF_IR_F64, x);
        return cf_value_power_of_two(b, dtype, wide, saturate, CF_ROUND_NEAREST);
    }
    cf_value value;
    if (format->size == 1) {
        value = cf_value_of_number(b, dtype, round_minifloat(b, format, x, saturate));
    } else {
        if (saturate) x = cf_ir_at_least(b, cf_ir_at_most(b, x, format->largest), -format->largest);
        if (dtype == CF_BF16) return round_bf16(b, x, long_nan);
        value = cf_value_of_number(b, dtype, x);
        if (dtype == CF_F16) value.number = cf_ir_unary(b, CF_IR_ROUND_F16, CF_IR_F32, x);
    }
    value.long_nan = long_nan;
    return value;
}
