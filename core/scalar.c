#include "core/scalar.h"

#include "core/error.h"
#include "core/float_mode.h"
#include "core/integers.h"
#include "core/numeral.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as their low bytes");

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

static cf_u128 low_bits(int count) { return count < 128 ? ((cf_u128)1 << count) - 1 : ~(cf_u128)0; }

/* Integers */

static cf_number load_integer(const cf_dtype_info *type, const void *element) {
    cf_u128 bits = 0;
    memcpy(&bits, element, type->size);
    if (type->kind == CF_KIND_BOOL) return cf_number_of_int(bits != 0);
    bool negative = (type->has & CF_HAS_SIGN) && (bits >> (type->bits - 1) & 1);
    return (cf_number){.negative = negative,
                       .magnitude = (negative ? -bits : bits) & low_bits(type->bits)};
}

static bool store_integer(cf_number number, const cf_dtype_info *type, cf_cast_mode mode,
                          void *element) {
    bool fits = true;
    if (number.is_float) {
        double size = fabs(number.real);
        fits = size < 0x1p128;
        number.negative = number.real < 0;
        number.magnitude = fits ? (cf_u128)size : isnan(size) ? 0 : low_bits(128);
    }
    cf_u128 limit = low_bits(type->digits);
    if (number.negative) limit = type->has & CF_HAS_SIGN ? limit + 1 : 0;
    if (mode == CF_CAST_CHECKED && (!fits || number.magnitude > limit)) return false;
    bool clamps = number.is_float || mode == CF_CAST_SATURATE;
    if (clamps && number.magnitude > limit) number.magnitude = limit;
    cf_u128 bits = (cf_u128)cf_number_int(number) & low_bits(type->bits);
    memcpy(element, &bits, type->size);
    return true;
}

/* Floats narrower than f32, e8m0 aside. Their bits follow from the row of the dtype table. */

static unsigned sign_bit(const cf_dtype_info *type) { return 1u << (type->bits - 1); }

static unsigned infinity_bits(const cf_dtype_info *type) {
    return sign_bit(type) - (1u << (type->digits - 1));
}

static unsigned nan_bits(const cf_dtype_info *type) {
    if (type->has & CF_HAS_INF) return infinity_bits(type) | 1u << (type->digits - 2);
    /* With no NaN at all, -0 stands in for it; with no -0, NaN has taken its place. */
    bool all_ones = (type->has & CF_HAS_NAN) && (type->has & CF_HAS_MINUS_ZERO);
    return all_ones ? sign_bit(type) - 1 : sign_bit(type);
}

static double decode_small(const cf_dtype_info *type, unsigned bits) {
    unsigned rest = bits & (sign_bit(type) - 1), hidden = 1u << (type->digits - 1);
    bool negative = bits & sign_bit(type);
    if (negative && !rest && !(type->has & CF_HAS_MINUS_ZERO)) return NAN;
    int field = (int)(rest / hidden);
    double size = ldexp(rest % hidden + (field ? hidden : 0),
                        type->min_exponent + (field ? field : 1) - type->digits);
    if (size > type->largest)
        size = (type->has & CF_HAS_INF) && rest == infinity_bits(type) ? INFINITY : NAN;
    return negative ? -size : size;
}

/* The bits of the nearest value to `size`, as if the exponent had no upper end. */
static unsigned round_small(const cf_dtype_info *type, double size) {
    int exponent = size < ldexp(1, type->min_exponent) ? type->min_exponent : ilogb(size);
    double scaled = ldexp(size, type->digits - 1 - exponent);
    unsigned whole = (unsigned)scaled;
    double fraction = scaled - whole;
    whole += fraction > 0.5 || (fraction == 0.5 && (whole & 1));
    return ((unsigned)(exponent - type->min_exponent) << (type->digits - 1)) + whole;
}

static unsigned encode_small(const cf_dtype_info *type, double value, bool saturate) {
    if (isnan(value)) return nan_bits(type);
    unsigned sign = signbit(value) ? sign_bit(type) : 0;
    unsigned bits = round_small(type, fmin(fabs(value), 2 * type->largest));
    unsigned largest = round_small(type, type->largest);
    if (bits > largest) {
        if (saturate || !(type->has & CF_HAS_NAN)) return sign | largest;
        return type->has & CF_HAS_INF ? sign | infinity_bits(type) : nan_bits(type);
    }
    return bits || (type->has & CF_HAS_MINUS_ZERO) ? sign | bits : 0;
}

/* An integer that a double cannot hold is rounded to odd, so that rounding the double again, to any
 * narrower float, gives what rounding the integer once would. */
static double sticky_double(cf_number number) {
    if (number.is_float) return number.real;
    int dropped = 0;
    cf_u128 kept = number.magnitude;
    for (; kept >> 53; dropped++)
        kept = kept >> 1 | (kept & 1);
    double size = dropped ? ldexp((double)(uint64_t)kept, dropped) : (double)(uint64_t)kept;
    return number.negative ? -size : size;
}

CF_IN_FLOAT_MODE static uint8_t encode_e8m0(cf_number number, cf_cast_mode mode,
                                            cf_rounding rounding) {
    double value = sticky_double(number);
    bool saturate = mode == CF_CAST_SATURATE;
    if (isnan(value)) return E8M0_NAN;
    if (value <= 0) return saturate ? 0 : E8M0_NAN;
    int exponent;
    double fraction = frexp(fmin(value, 0x1p200), &exponent);
    bool up =
        rounding == CF_ROUND_UP ? fraction > 0.5 : rounding == CF_ROUND_NEAREST && fraction >= 0.75;
    int bits = exponent - 1 + up + E8M0_BIAS;
    if (bits >= E8M0_NAN) return saturate ? E8M0_NAN - 1 : E8M0_NAN;
    if (bits < 0) return saturate ? 0 : E8M0_NAN;
    return (uint8_t)bits;
}

/* Any type */

static double load_float(const cf_dtype_info *type, const void *element) {
    if (type->size == sizeof(double)) {
        double value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    if (type->size == sizeof(float)) {
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    unsigned bits = 0;
    memcpy(&bits, element, type->size);
    if (type->has & CF_HAS_ZERO) return decode_small(type, bits);
    return bits == E8M0_NAN ? NAN : ldexp(1, (int)bits - E8M0_BIAS);
}

static void store_float(cf_number number, const cf_dtype_info *type, cf_cast_mode mode,
                        void *element) {
    bool saturate = mode == CF_CAST_SATURATE;
    double value = type->size == sizeof(double) ? cf_number_float(number) : sticky_double(number);
    if (saturate && fabs(value) > type->largest) value = copysign(type->largest, value);
    if (type->size == sizeof(double)) {
        memcpy(element, &value, sizeof value);
    } else if (type->size == sizeof(float)) {
        float single = (float)value;
        memcpy(element, &single, sizeof single);
    } else {
        unsigned bits = type->has & CF_HAS_ZERO ? encode_small(type, value, saturate)
                                                : encode_e8m0(number, mode, CF_ROUND_NEAREST);
        memcpy(element, &bits, type->size);
    }
}

static cf_number load(const cf_dtype_info *type, const void *element) {
    if (type->kind != CF_KIND_FLOAT) return load_integer(type, element);
    cf_float_mode saved = cf_float_mode_enter();
    volatile double value = load_float(type, element); /* Or it could sink below the next line. */
    cf_float_mode_leave(saved);
    return cf_number_of_float(value);
}

CF_IN_FLOAT_MODE static bool store_in_mode(cf_number number, const cf_dtype_info *type,
                                           cf_cast_mode mode, void *element) {
    if (type->kind == CF_KIND_INT) return store_integer(number, type, mode, element);
    if (type->kind == CF_KIND_FLOAT)
        store_float(number, type, mode, element);
    else
        *(uint8_t *)element = number.is_float ? number.real != 0 : number.magnitude != 0;
    return true;
}

static bool store(cf_number number, const cf_dtype_info *type, cf_cast_mode mode, void *element) {
    cf_float_mode saved = cf_float_mode_enter();
    bool fits = store_in_mode(number, type, mode, element);
    cf_float_mode_leave(saved);
    return fits;
}

static cf_status convert(const cf_dtype_info *from, const void *value, const cf_dtype_info *to,
                         cf_cast_mode mode, void *result) {
    cf_number number = load(from, value);
    if (store(number, to, mode, result)) return CF_OK;
    cf_dtype shown_as = from->size == sizeof(double) ? CF_F64 : CF_F32;
    return cf_fail(CF_ERR_VALUE, "the %s value %s does not fit %s", from->name,
                   cf_numeral_of(number, shown_as).text, to->name);
}

double cf_number_float(cf_number number) {
    if (number.is_float) return number.real;
    return number.negative ? -(double)number.magnitude : (double)number.magnitude;
}

cf_number cf_number_load(cf_dtype dtype, const void *element) {
    return load(&cf_dtypes[dtype], element);
}

bool cf_number_store(cf_number number, cf_dtype dtype, cf_cast_mode mode, void *element) {
    return store(number, &cf_dtypes[dtype], mode, element);
}

uint8_t cf_number_to_e8m0(cf_number number, cf_cast_mode mode, cf_rounding rounding) {
    cf_float_mode saved = cf_float_mode_enter();
    uint8_t bits = encode_e8m0(number, mode, rounding);
    cf_float_mode_leave(saved);
    return bits;
}

#define INTEGER_ROW(text, type, sign)                                                              \
    {                                                                                              \
        .name = text, .kind = CF_KIND_INT, .size = sizeof(type), .bits = 8 * sizeof(type),         \
        .digits = 8 * sizeof(type) - (sign), .has = CF_HAS_ZERO | ((sign) ? CF_HAS_SIGN : 0)       \
    }

static const cf_dtype_info *scalar_row(cf_scalar_type type) {
    static const cf_dtype_info beyond_dtypes[] = {
        INTEGER_ROW("i128", cf_i128, 1), INTEGER_ROW("u128", cf_u128, 0),
        INTEGER_ROW("ptrdiff_t", ptrdiff_t, 1), INTEGER_ROW("size_t", size_t, 0)};
    cf_dtype dtype = (cf_dtype)type;
    if (cf_dtype_is_valid(dtype)) return dtype == CF_STRING ? NULL : &cf_dtypes[dtype];
    unsigned row = (unsigned)type - CF_SCALAR_I128;
    return row < CF_COUNT(beyond_dtypes) ? &beyond_dtypes[row] : NULL;
}

cf_status cf_scalar_convert(cf_scalar_type from, const void *value, cf_scalar_type to,
                            void *result) {
    const cf_dtype_info *source = scalar_row(from), *target = scalar_row(to);
    if (!source || !target)
        return cf_fail(CF_ERR_DTYPE, "scalar_convert: %d is no scalar type",
                       (int)(source ? to : from));
    if (!value || !result) return cf_fail(CF_ERR_ARGUMENT, "scalar_convert: a pointer is NULL");
    return convert(source, value, target, CF_CAST_CHECKED, result);
}
