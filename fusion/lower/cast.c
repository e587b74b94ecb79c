/* Every cast, derived from the two rows of the dtype table. */
#include "fusion/lower/value.h"

#include <math.h>

static cf_val convert(cf_ir_builder *b, cf_ir_type type, cf_val x) {
    return cf_ir_unary(b, CF_IR_CONVERT, type, x);
}

static bool is_signed(cf_dtype dtype) { return cf_dtype_has(dtype, CF_HAS_SIGN); }

static uint64_t largest_integer(cf_dtype dtype) {
    return UINT64_MAX >> (64 - cf_dtypes[dtype].digits);
}

static double least_integer(cf_dtype dtype) {
    return is_signed(dtype) ? -ldexp(1, cf_dtypes[dtype].digits) : 0;
}

static int lane_digits(cf_ir_type lane) {
    return cf_dtypes[lane == CF_IR_F64 ? CF_F64 : CF_F32].digits;
}

static cf_val clamp_integer(cf_ir_builder *b, cf_value x, cf_dtype to) {
    bool narrows = cf_dtypes[to].digits < cf_dtypes[x.dtype].digits;
    cf_val clamped = x.number;
    if (is_signed(x.dtype) && (narrows || !is_signed(to)))
        clamped = cf_ir_with(b, CF_IR_MAX, clamped, least_integer(to));
    if (!narrows) return clamped;
    cf_ir_op min = cf_fills_lane(x.dtype) ? CF_IR_MIN_U : CF_IR_MIN;
    return cf_ir_with_bits(b, min, clamped, largest_integer(to));
}

static cf_outcome integer_to_integer(cf_ir_builder *b, cf_value x, cf_dtype to, cf_cast_mode mode) {
    cf_val clamped = clamp_integer(b, x, to);
    bool always_fits = clamped == x.number, wraps = mode == CF_CAST_DEFAULT && !always_fits;
    cf_val lane = convert(b, cf_lane_of(to), wraps ? x.number : clamped);
    if (cf_fills_lane(x.dtype))
        lane = cf_ir_with_bits(b, CF_IR_AND, lane, largest_integer(x.dtype));
    cf_outcome outcome =
        cf_faultless(b, wraps ? cf_value_of_bits(b, to, lane) : cf_value_of_number(b, to, lane));
    if (mode == CF_CAST_CHECKED && !always_fits)
        outcome.fault = cf_ir_binary(b, CF_IR_NE, clamped, x.number);
    return outcome;
}

static cf_val at_least_mask(cf_ir_builder *b, cf_val x, double bound) {
    return cf_ir_binary(b, CF_IR_LE, cf_ir_number(b, cf_ir_type_of(b, x), bound), x);
}

/* Converts by the cheapest route that is right for every finite value of `from` that `to` holds.
 * AVX2 has no conversion to I64, and pays dearly for each. */
static cf_val truncate_in_range(cf_ir_builder *b, cf_val x, cf_dtype from, cf_dtype to) {
    cf_ir_type lane = cf_lane_of(to);
    if (lane == CF_IR_I64 && cf_dtypes[from].largest < 0x1p31) {
        cf_val whole = convert(b, lane, convert(b, CF_IR_I32, x));
        if (!is_signed(to) || !cf_dtype_has(from, CF_HAS_INF)) return whole;
        return cf_ir_replace(b, cf_ir_with(b, CF_IR_EQ, x, -INFINITY), least_integer(to), whole);
    }
    double half = ldexp(1, cf_ir_width(lane) - 1);
    if (!cf_fills_lane(to) || cf_dtypes[from].largest < half) return convert(b, lane, x);
    /* The upper half of an unsigned range has the bits of the negative numbers. Those would
     * truncate the other way, so any fraction must go first. */
    if (lane == CF_IR_I32 && cf_ir_type_of(b, x) == CF_IR_F64) x = cf_ir_round(b, CF_IR_TRUNC, x);
    cf_val negative = cf_ir_with(b, CF_IR_SUB, x, 2 * half);
    return convert(b, lane, cf_ir_select(b, cf_ir_with(b, CF_IR_LT, x, half), x, negative));
}

static cf_val truncate_and_clamp(cf_ir_builder *b, cf_val x, cf_dtype from, cf_dtype to) {
    cf_ir_type lane = cf_lane_of(to);
    int digits = cf_dtypes[to].digits;
    if (is_signed(to)) x = cf_ir_replace(b, cf_ir_is_nan(b, x), 0, x);
    /* This makes an unsigned type's NaN 0 too. CONVERT itself stops at the lane's least value. */
    if (digits != cf_ir_width(lane) - 1) x = cf_ir_with(b, CF_IR_GREATER, x, least_integer(to));
    bool holds_largest = digits <= lane_digits(cf_ir_type_of(b, x));
    if (holds_largest) x = cf_ir_with(b, CF_IR_LESSER, x, (double)largest_integer(to));
    cf_val whole = truncate_in_range(b, x, from, to);
    if (holds_largest) return whole;
    cf_val largest = cf_ir_bits(b, lane, largest_integer(to));
    return cf_ir_select(b, at_least_mask(b, x, ldexp(1, digits)), largest, whole);
}

/* Whether a float has no fraction, as a quantised one has none before it is clamped. */
static bool is_whole(const cf_ir_builder *b, cf_val x) {
    const cf_draft *made = &b->drafts[x];
    if (made->op == CF_IR_CONVERT) return !cf_ir_is_float(cf_ir_type_of(b, made->in[0]));
    return made->op == CF_IR_ROUND ||
           (made->op == CF_IR_ADD && b->drafts[made->in[0]].op == CF_IR_ROUND &&
            is_whole(b, made->in[1]));
}

/* For a type narrower than its lane. A minimum or maximum with a hoisted bound, such as quantising
 * ends in, only moves the cast's own bounds, so it costs nothing for each element. A NaN converts
 * to the lane's least value, whose low bits are already the 0 that it should give. */
static cf_value truncate_narrow(cf_ir_builder *b, cf_val x, cf_dtype to) {
    cf_val low = cf_ir_number(b, cf_ir_type_of(b, x), least_integer(to));
    cf_val high = cf_ir_number(b, cf_ir_type_of(b, x), (double)largest_integer(to));
    if (!is_signed(to) && is_whole(b, x)) { /* This way round, a NaN and -0 both become 0. */
        x = cf_ir_binary(b, CF_IR_LESSER, cf_ir_binary(b, CF_IR_GREATER, x, low), high);
        cf_value value = cf_value_of_number(b, to, convert(b, CF_IR_I32, x));
        value.whole = x;
        return value;
    }
    for (cf_draft last = b->drafts[x]; last.op == CF_IR_MIN || last.op == CF_IR_MAX;
         last = b->drafts[x]) {
        int hoisted = b->drafts[last.in[1]].access > last.access;
        if (b->drafts[last.in[hoisted]].access == last.access) break;
        cf_val bound = last.in[hoisted], nan = cf_ir_is_nan(b, bound);
        bound = cf_ir_binary(b, CF_IR_LESSER, cf_ir_binary(b, CF_IR_GREATER, bound, low), high);
        low = cf_ir_replace(b, nan, 0, last.op == CF_IR_MAX ? bound : low);
        high = cf_ir_replace(b, nan, 0, last.op == CF_IR_MIN ? bound : high);
        x = last.in[!hoisted];
    }
    x = cf_ir_binary(b, CF_IR_LESSER, high, cf_ir_binary(b, CF_IR_GREATER, low, x));
    cf_val bits = convert(b, CF_IR_I32, x);
    cf_val number = is_signed(to)
                        ? cf_ir_replace(b, cf_ir_with_bits(b, CF_IR_EQ, bits, 0x80000000), 0, bits)
                        : cf_ir_with(b, CF_IR_MAX, bits, 0);
    return (cf_value){.dtype = to, .number = number, .bits = bits, .clamps = !is_signed(to)};
}

static cf_outcome float_to_integer(cf_ir_builder *b, cf_value source, cf_dtype to,
                                   cf_cast_mode mode) {
    cf_val x = source.number;
    cf_outcome outcome = cf_faultless(
        b, cf_dtypes[to].size < 4
               ? truncate_narrow(b, x, to)
               : cf_value_of_number(b, to, truncate_and_clamp(b, x, source.dtype, to)));
    if (mode != CF_CAST_CHECKED) return outcome;
    int digits = cf_dtypes[to].digits;
    /* Where MIN - 1 is no value of the lane, neither is anything between it and MIN. */
    bool has_bound = !is_signed(to) || digits < lane_digits(cf_ir_type_of(b, x));
    cf_val high_enough = has_bound ? cf_ir_above(b, x, least_integer(to) - 1)
                                   : at_least_mask(b, x, least_integer(to));
    cf_val low_enough = cf_ir_with(b, CF_IR_LT, x, ldexp(1, digits));
    outcome.fault = cf_ir_not(b, cf_ir_binary(b, CF_IR_AND, high_enough, low_enough));
    return outcome;
}

/* Rounds to odd: clears the low bits, and sets the one above them if any was set. A later rounding
 * to at least two bits fewer then gives what it would have given on the original. */
static cf_val drop_bits(cf_ir_builder *b, cf_val bits, int count) {
    uint64_t low = ((uint64_t)1 << count) - 1;
    cf_val carry = cf_ir_with_bits(b, CF_IR_ADD, cf_ir_with_bits(b, CF_IR_AND, bits, low), low);
    return cf_ir_with_bits(b, CF_IR_AND, cf_ir_binary(b, CF_IR_OR, bits, carry), ~low);
}

/* An integer with no more digits than the float `lane` has, rounded to odd. */
static cf_val shorten_integer(cf_ir_builder *b, cf_value x, cf_ir_type lane) {
    int digits = lane_digits(lane), width = cf_ir_width(cf_lane_of(x.dtype));
    if (cf_dtypes[x.dtype].digits <= digits) return x.number;
    uint64_t limit = (uint64_t)1 << digits, shift = is_signed(x.dtype) ? limit : 0;
    cf_val shifted = shift ? cf_ir_with_bits(b, CF_IR_ADD, x.number, shift) : x.number;
    cf_val is_short = cf_ir_with_bits(b, CF_IR_LT_U, shifted, limit + shift);
    return cf_ir_select(b, is_short, x.number, drop_bits(b, x.number, width - digits));
}

/* Each half goes into the fraction of a power of two, which then comes off exactly. */
static cf_val u64_to_f64(cf_ir_builder *b, cf_val x) {
    cf_val high = cf_ir_reinterpret(b, cf_ir_with(b, CF_IR_SHR_U, x, 32));
    cf_val low = cf_ir_reinterpret(b, cf_ir_with_bits(b, CF_IR_AND, x, UINT32_MAX));
    high = cf_ir_with(b, CF_IR_SUB, cf_ir_with(b, CF_IR_OR, high, 0x1p84), 0x1p84 + 0x1p52);
    return cf_ir_binary(b, CF_IR_ADD, high, cf_ir_with(b, CF_IR_OR, low, 0x1p52));
}

static cf_val nearest_float(cf_ir_builder *b, cf_dtype from, cf_val x, cf_ir_type lane) {
    if (!cf_fills_lane(from)) return convert(b, lane, x);
    if (cf_ir_type_of(b, x) == CF_IR_I32) {
        cf_val high = convert(b, lane, cf_ir_with(b, CF_IR_SHR_U, x, 16));
        cf_val low = convert(b, lane, cf_ir_with(b, CF_IR_AND, x, 0xFFFF));
        return cf_ir_fma(b, high, cf_ir_number(b, lane, 0x10000), low);
    }
    if (lane == CF_IR_F64) return u64_to_f64(b, x);
    cf_val large = cf_ir_with(b, CF_IR_LT, x, 0);
    cf_val half =
        cf_ir_binary(b, CF_IR_OR, cf_ir_with(b, CF_IR_SHR_U, x, 1), cf_ir_with(b, CF_IR_AND, x, 1));
    cf_val rounded = convert(b, lane, cf_ir_select(b, large, half, x));
    return cf_ir_select(b, large, cf_ir_binary(b, CF_IR_ADD, rounded, rounded), rounded);
}

/* A float lane that rounds to `to` as the integer itself does. */
static cf_val integer_as_float(cf_ir_builder *b, cf_value x, cf_dtype to) {
    const cf_dtype_info *format = &cf_dtypes[to];
    if (x.whole && cf_ir_type_of(b, x.whole) == cf_lane_of(to)) return x.whole;
    /* What an F32 has to round is out of a small range anyway. */
    bool small_range = format->largest < 0x1p23;
    if (format->size >= 4 || small_range)
        return nearest_float(b, x.dtype, x.number, cf_lane_of(to));
    cf_ir_type lane = cf_lane_of(x.dtype) == CF_IR_I64 ? CF_IR_F64 : CF_IR_F32;
    return nearest_float(b, x.dtype, shorten_integer(b, x, lane), lane);
}

static cf_value to_float(cf_ir_builder *b, cf_value x, cf_dtype to, unsigned mode) {
    bool saturate = (mode & CF_CAST_MODE_MASK) == CF_CAST_SATURATE;
    bool exact = cf_dtype_holders(x.dtype) & cf_dtype_bit(to);
    cf_val lane = cf_is_float(x.dtype) ? x.number : integer_as_float(b, x, to);
    if (exact && !(saturate && cf_dtype_has(x.dtype, CF_HAS_INF))) {
        if (x.dtype == to) return x;
        cf_value value = cf_value_of_number(b, to, convert(b, cf_lane_of(to), lane));
        value.long_nan = x.long_nan;
        return value;
    }
    if (!cf_dtype_has(to, CF_HAS_ZERO)) {
        int rounding = (int)(mode >> CF_ROUNDING_SHIFT);
        return cf_value_power_of_two(b, to, convert(b, CF_IR_F64, lane), saturate, rounding);
    }
    if (cf_ir_type_of(b, lane) == CF_IR_F64 && cf_dtypes[to].size < 4) {
        /* Keeping so few digits makes the F32 exact even where it is subnormal. */
        int dropped = lane_digits(CF_IR_F64) - (cf_dtypes[to].digits + 2);
        lane = cf_ir_reinterpret(b, drop_bits(b, cf_ir_reinterpret(b, lane), dropped));
    }
    return cf_value_rounded(b, to, convert(b, cf_lane_of(to), lane), saturate, x.long_nan);
}

static cf_value from_bool(cf_ir_builder *b, cf_value x, cf_dtype to, unsigned mode) {
    if (!cf_dtype_has(to, CF_HAS_ZERO))
        return to_float(b, cf_value_of_number(b, CF_U8, x.bits), to, mode);
    cf_val zero = cf_ir_number(b, cf_lane_of(to), 0);
    cf_value value = cf_value_of_number(b, to, cf_ir_replace(b, x.number, 1, zero));
    value.long_nan = false;
    return value;
}

cf_outcome cf_lower_cast(cf_ir_builder *b, cf_value x, cf_dtype to, unsigned mode) {
    if (to == CF_BOOL) {
        if (x.dtype != CF_BOOL) x = cf_value_of_number(b, to, cf_ir_with(b, CF_IR_NE, x.number, 0));
        return cf_faultless(b, x);
    }
    if (x.dtype == CF_BOOL) return cf_faultless(b, from_bool(b, x, to, mode));
    if (cf_is_float(to)) return cf_faultless(b, to_float(b, x, to, mode));
    if (cf_is_float(x.dtype)) return float_to_integer(b, x, to, mode & CF_CAST_MODE_MASK);
    return integer_to_integer(b, x, to, mode & CF_CAST_MODE_MASK);
}
