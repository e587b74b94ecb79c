#include "tests/support/oracle.h"

#include <math.h>
#include <string.h>

typedef enum { BOOLEAN, SIGNED, UNSIGNED, IEEE, FN, FNUZ, FINITE, POWERS } family;

typedef struct {
    family family;
    int width, fraction_bits, bias;
    uint64_t largest, nan; /* Codes. A format with no NaN turns one into -0. */
} format;

static const format formats[ORACLE_DTYPES] = {
    [CF_BOOL] = {BOOLEAN, 1, 0, 0, 0, 0},
    [CF_I2] = {SIGNED, 2, 0, 0, 0, 0},
    [CF_I4] = {SIGNED, 4, 0, 0, 0, 0},
    [CF_I8] = {SIGNED, 8, 0, 0, 0, 0},
    [CF_I16] = {SIGNED, 16, 0, 0, 0, 0},
    [CF_I32] = {SIGNED, 32, 0, 0, 0, 0},
    [CF_I64] = {SIGNED, 64, 0, 0, 0, 0},
    [CF_U2] = {UNSIGNED, 2, 0, 0, 0, 0},
    [CF_U4] = {UNSIGNED, 4, 0, 0, 0, 0},
    [CF_U8] = {UNSIGNED, 8, 0, 0, 0, 0},
    [CF_U16] = {UNSIGNED, 16, 0, 0, 0, 0},
    [CF_U32] = {UNSIGNED, 32, 0, 0, 0, 0},
    [CF_U64] = {UNSIGNED, 64, 0, 0, 0, 0},
    [CF_F16] = {IEEE, 16, 10, 15, 0x7BFF, 0x7E00},
    [CF_BF16] = {IEEE, 16, 7, 127, 0x7F7F, 0x7FC0},
    [CF_F32] = {IEEE, 32, 23, 127, 0x7F7FFFFF, 0x7FC00000},
    [CF_FLEX32] = {IEEE, 32, 23, 127, 0x7F7FFFFF, 0x7FC00000},
    [CF_F64] = {IEEE, 64, 52, 1023, 0x7FEFFFFFFFFFFFFF, 0x7FF8000000000000},
    [CF_F8E5M2] = {IEEE, 8, 2, 15, 0x7B, 0x7E},
    [CF_F8E4M3FN] = {FN, 8, 3, 7, 0x7E, 0x7F},
    [CF_F8E4M3FNUZ] = {FNUZ, 8, 3, 8, 0x7F, 0x80},
    [CF_F8E5M2FNUZ] = {FNUZ, 8, 2, 16, 0x7F, 0x80},
    [CF_F4E2M1] = {FINITE, 4, 1, 1, 0x7, 0x8},
    [CF_F8E8M0] = {POWERS, 8, 0, 127, 0xFE, 0xFF},
};

/* Unless it is one of the first two, the value is significand * 2^exponent. */
typedef struct {
    bool nan, infinite, negative;
    uint64_t significand;
    int exponent;
} exact;

static uint64_t ones(int count) { return count ? UINT64_MAX >> (64 - count) : 0; }
static bool is_zero(exact x) { return !x.nan && !x.infinite && x.significand == 0; }
/* Of a finite value other than 0: the n for which it is in [2^n, 2^(n + 1)). */
static int binade(exact x) { return x.exponent + 63 - __builtin_clzll(x.significand); }

static exact decode(const format *f, uint64_t bits) {
    if (f->family == BOOLEAN) return (exact){.significand = (bits & 0xFF) != 0};
    bits &= ones(f->width);
    if (f->family == UNSIGNED) return (exact){.significand = bits};
    if (f->family == POWERS)
        return (exact){.nan = bits == f->nan, .significand = 1, .exponent = (int)bits - f->bias};
    exact x = {.negative = bits >> (f->width - 1)};
    if (f->family == SIGNED) {
        x.significand = (x.negative ? -bits : bits) & ones(f->width);
        return x;
    }
    uint64_t code = bits & ones(f->width - 1);
    int field = (int)(code >> f->fraction_bits);
    x.infinite = f->family == IEEE && code == f->largest + 1;
    x.nan = f->family == FNUZ ? bits == f->nan : code > f->largest && !x.infinite;
    x.significand = (code & ones(f->fraction_bits)) | (uint64_t)(field != 0) << f->fraction_bits;
    x.exponent = (field ? field : 1) - f->bias - f->fraction_bits;
    return x;
}

/* |x| / 2^unit, to the nearest whole number, and on a tie the even one. */
static uint64_t count_units(exact x, int unit) {
    int shift = unit - x.exponent;
    if (shift <= 0) return x.significand << -shift;
    if (shift > 64) return 0;
    uint64_t whole = shift == 64 ? 0 : x.significand >> shift;
    uint64_t rest = x.significand & ones(shift), half = (uint64_t)1 << (shift - 1);
    return whole + (rest > half || (rest == half && whole % 2));
}

static uint64_t encode_float(const format *f, exact x, bool saturate) {
    if (x.nan) return f->nan;
    uint64_t code = 0;
    if (x.infinite || (!is_zero(x) && binade(x) > f->bias + 1)) {
        code = UINT64_MAX;
    } else if (!is_zero(x)) {
        int field = binade(x) + f->bias > 1 ? binade(x) + f->bias : 1;
        code = ((uint64_t)(field - 1) << f->fraction_bits) +
               count_units(x, field - f->bias - f->fraction_bits);
    }
    if (code > f->largest) {
        if (!saturate && (f->family == FN || f->family == FNUZ)) return f->nan;
        code = f->largest + (!saturate && f->family == IEEE);
    }
    if (f->family == FNUZ && code == 0) return 0;
    return code | (uint64_t)x.negative << (f->width - 1);
}

static uint64_t encode_power(const format *f, exact x, bool saturate, cf_rounding rounding) {
    if (x.nan) return f->nan;
    if (x.negative || is_zero(x)) return saturate ? 0 : f->nan;
    if (x.infinite) return saturate ? f->largest : f->nan;
    uint64_t fraction = x.significand << __builtin_clzll(x.significand) << 1;
    bool up =
        rounding == CF_ROUND_UP ? fraction != 0 : rounding == CF_ROUND_NEAREST && fraction >> 63;
    int code = binade(x) + up + f->bias;
    if (code >= 0 && code <= (int)f->largest) return (uint64_t)code;
    return !saturate ? f->nan : code < 0 ? 0 : f->largest;
}

/* Returns whether the value, once truncated, fits. */
static bool encode_integer(const format *f, exact x, bool wrap, uint64_t *result) {
    *result = 0;
    if (x.nan || is_zero(x)) return !x.nan;
    uint64_t limit = f->family == SIGNED ? ones(f->width - 1) + x.negative
                     : x.negative        ? 0
                                         : ones(f->width);
    bool huge = x.infinite || binade(x) >= 64;
    uint64_t whole = 0;
    if (!huge && binade(x) >= 0)
        whole = x.exponent >= 0 ? x.significand << x.exponent : x.significand >> -x.exponent;
    bool fits = !huge && whole <= limit;
    if (!fits && !wrap) whole = limit;
    *result = (x.negative ? -whole : whole) & ones(f->width);
    return fits;
}

static bool encode(const format *f, exact x, bool from_integer, cf_cast_mode mode,
                   cf_rounding rounding, uint64_t *result) {
    switch (f->family) {
    case SIGNED:
    case UNSIGNED:
        return encode_integer(f, x, from_integer && mode == CF_CAST_DEFAULT, result) ||
               mode != CF_CAST_CHECKED;
    case BOOLEAN: *result = !is_zero(x); break;
    case POWERS: *result = encode_power(f, x, mode == CF_CAST_SATURATE, rounding); break;
    default: *result = encode_float(f, x, mode == CF_CAST_SATURATE); break;
    }
    return true;
}

bool oracle_cast(cf_dtype from, uint64_t bits, cf_dtype to, cf_cast_mode mode, cf_rounding rounding,
                 uint64_t *result) {
    const format *source = &formats[from];
    return encode(&formats[to], decode(source, bits), source->family < IEEE, mode, rounding,
                  result);
}

long double oracle_value(cf_dtype dtype, uint64_t bits) {
    exact x = decode(&formats[dtype], bits);
    if (x.nan) return NAN;
    long double magnitude = x.infinite ? INFINITY : ldexpl(x.significand, x.exponent);
    return x.negative ? -magnitude : magnitude;
}

uint64_t oracle_bits(cf_dtype dtype, long double value) {
    exact x = {.nan = isnan(value), .infinite = isinf(value), .negative = signbit(value)};
    if (isfinite(value)) {
        long double scaled = ldexpl(frexpl(fabsl(value), &x.exponent), 64);
        /* Where a long double has more than 64 digits, the rest must still break a tie. */
        x.significand = (uint64_t)scaled | (scaled != truncl(scaled));
        x.exponent -= 64;
    }
    uint64_t bits;
    encode(&formats[dtype], x, false, CF_CAST_DEFAULT, CF_ROUND_NEAREST, &bits);
    return bits;
}

bool oracle_same(cf_dtype dtype, uint64_t a, uint64_t b) {
    return a == b || (decode(&formats[dtype], a).nan && decode(&formats[dtype], b).nan);
}

int oracle_width(cf_dtype dtype) { return formats[dtype].width; }

uint64_t oracle_load(cf_dtype dtype, const void *elements, int64_t index) {
    int size = (formats[dtype].width + 7) / 8;
    const unsigned char *bytes = (const unsigned char *)elements + index * size;
    uint64_t bits = 0;
    while (size--)
        bits = bits << 8 | bytes[size];
    return bits;
}

void oracle_store(cf_dtype dtype, void *elements, int64_t index, uint64_t bits) {
    int size = (formats[dtype].width + 7) / 8;
    memcpy((char *)elements + index * size, &bits, size);
}
