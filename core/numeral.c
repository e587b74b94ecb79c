/* libc does the arithmetic. It is never shown a decimal point, nor asked for one, because that is
 * the one thing that the locale changes. */
#include "core/numeral.h"

#include "core/float_mode.h"
#include "core/integers.h"

#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A tie between two doubles has at most 768 digits, so later ones matter only as "not zero". */
    MAX_DIGITS = 800,
    DOUBLE_DIGITS = 17,
    /* Python's choice: beyond these powers of ten, a numeral is scientific. */
    LOWEST_PLAIN = -4,
    HIGHEST_PLAIN = 15
};

/* digits * 10^exponent, with no leading zero. */
typedef struct {
    bool negative;
    int count;
    int64_t exponent;
    char digits[MAX_DIGITS + 1];
} decimal;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Reading */

static bool take_sign(const char **at, const char *end) {
    return *at < end && (**at == '+' || **at == '-') && *(*at)++ == '-';
}

static bool spells(const char *at, const char *end, const char *word) {
    for (; at < end && *word; at++, word++)
        if ((*at | ('a' - 'A')) != *word) return false;
    return at == end && !*word;
}

static bool take_digits(const char **at, const char *end, decimal *value) {
    bool any = false, after_point = false, dropped = false;
    for (; *at < end; ++*at) {
        char c = **at;
        if (c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!is_digit(c)) break;
        any = true;
        value->exponent -= after_point;
        if (value->count == MAX_DIGITS) {
            value->exponent++;
            dropped |= c != '0';
        } else if (value->count || c != '0') {
            value->digits[value->count++] = c;
        }
    }
    if (dropped) {
        value->digits[value->count++] = '1';
        value->exponent--;
    }
    return any;
}

static bool take_exponent(const char *at, const char *end, decimal *value) {
    if (at == end) return true;
    if (*at != 'e' && *at != 'E') return false;
    at++;
    bool negative = take_sign(&at, end);
    if (at == end) return false;
    int64_t exponent = 0;
    for (; at < end && is_digit(*at); at++)
        exponent = cf_min64(exponent * 10 + (*at - '0'), INT64_MAX / 16);
    value->exponent += negative ? -exponent : exponent;
    return at == end;
}

static double read_rounded(const char *text, int rounding) {
    int before = fegetround();
    fesetround(rounding);
    double value = strtod(text, NULL);
    fesetround(before);
    return value;
}

/* For a dtype narrower than f64 the double is rounded to odd, so the second rounding is harmless.
 */
static double decimal_to_float(const decimal *value, cf_dtype dtype) {
    char text[MAX_DIGITS + 32];
    snprintf(text, sizeof text, "%c0%.*se%lld", value->negative ? '-' : '+', value->count,
             value->digits, (long long)value->exponent);
    if (dtype == CF_F64) return read_rounded(text, FE_TONEAREST);
    double below = read_rounded(text, FE_DOWNWARD);
    uint64_t bits;
    memcpy(&bits, &below, sizeof bits);
    return bits & 1 ? below : read_rounded(text, FE_UPWARD);
}

/* Truncates. Whatever is far beyond 64 bits stops growing there. */
static cf_number decimal_to_integer(const decimal *value) {
    cf_u128 whole = 0;
    int64_t places = value->count ? value->count + value->exponent : 0;
    for (int64_t i = 0; i < places && !(whole >> 100); i++)
        whole = whole * 10 + (i < value->count ? value->digits[i] - '0' : 0);
    return (cf_number){.negative = value->negative && whole, .magnitude = whole};
}

CF_IN_FLOAT_MODE static bool parse(cf_string text, cf_dtype dtype, cf_number *number) {
    if (!text.size) return false;
    const char *at = text.data, *end = at + text.size;
    while (at < end && is_blank(*at))
        at++;
    while (at < end && is_blank(end[-1]))
        end--;
    if (spells(at, end, "true") || spells(at, end, "false")) {
        *number = cf_number_of_int(spells(at, end, "true"));
        return true;
    }
    decimal value = {.negative = take_sign(&at, end)};
    if (spells(at, end, "inf") || spells(at, end, "infinity"))
        *number = cf_number_of_float(value.negative ? -INFINITY : INFINITY);
    else if (spells(at, end, "nan"))
        *number = cf_number_of_float(NAN);
    else if (!take_digits(&at, end, &value) || !take_exponent(at, end, &value))
        return false;
    else if (cf_is_int(dtype))
        *number = decimal_to_integer(&value);
    else
        *number = cf_number_of_float(decimal_to_float(&value, dtype));
    return true;
}

bool cf_numeral_parse(cf_string text, cf_dtype dtype, cf_number *number) {
    cf_float_mode saved = cf_float_mode_enter();
    bool parsed = parse(text, dtype, number);
    cf_float_mode_leave(saved);
    return parsed;
}

/* Writing */

static void round_to_digits(double size, int count, decimal *value) {
    char text[64];
    int before = fegetround(); /* On x86 that is the x87's, which cf_float_mode leaves alone. */
    fesetround(FE_TONEAREST);
    snprintf(text, sizeof text, "%.*e", count - 1, size);
    fesetround(before);
    const char *at = text;
    for (value->count = 0; *at != 'e'; at++)
        if (is_digit(*at)) value->digits[value->count++] = *at;
    value->exponent = strtol(at + 1, NULL, 10) - (count - 1);
}

static void step_up(decimal *value) {
    for (; value->count && value->digits[value->count - 1] == '9'; value->count--)
        value->exponent++;
    if (value->count)
        value->digits[value->count - 1]++;
    else
        value->digits[value->count++] = '1';
}

static bool reads_back(const decimal *value, double size, cf_dtype dtype) {
    uint64_t element = 0;
    cf_number_store(cf_number_of_float(decimal_to_float(value, dtype)), dtype, CF_CAST_DEFAULT,
                    &element);
    return cf_number_load(dtype, &element).real == size;
}

/* Floats are twice as far apart above a power of two as below it, so the numeral above may read
 * back where the nearer one below does not. */
static bool fits_in_digits(double size, cf_dtype dtype, int count, decimal *value) {
    round_to_digits(size, count, value);
    if (reads_back(value, size, dtype)) return true;
    step_up(value);
    return reads_back(value, size, dtype);
}

static void find_shortest(double size, cf_dtype dtype, decimal *value) {
    int fewest = 1, enough = DOUBLE_DIGITS;
    while (fewest < enough) {
        int count = (fewest + enough) / 2;
        if (fits_in_digits(size, dtype, count, value))
            enough = count;
        else
            fewest = count + 1;
    }
    fits_in_digits(size, dtype, enough, value);
}

static void write_decimal(const decimal *value, char *out, size_t room) {
    int leading = value->count - 1 + (int)value->exponent;
    bool plain = leading >= LOWEST_PLAIN && leading <= HIGHEST_PLAIN;
    int first = plain ? leading : 0, last = first - (value->count - 1);
    char *at = out;
    for (int place = first > 0 ? first : 0; place >= last || place >= 0; place--) {
        if (place == -1) *at++ = '.';
        *at++ = place <= first && place >= last ? value->digits[first - place] : '0';
    }
    *at = 0;
    if (!plain) snprintf(at, room - (size_t)(at - out), "e%+03d", leading);
}

static void write_integer(cf_u128 magnitude, char *out) {
    int count = 1;
    for (cf_u128 rest = magnitude / 10; rest; rest /= 10)
        count++;
    for (out[count] = 0; count--; magnitude /= 10)
        out[count] = (char)('0' + magnitude % 10);
}

CF_IN_FLOAT_MODE static cf_numeral spell(cf_number number, cf_dtype dtype) {
    if (number.is_float && isnan(number.real)) return (cf_numeral){"NaN"};
    if (number.is_float && isinf(number.real))
        return number.real < 0 ? (cf_numeral){"-INF"} : (cf_numeral){"INF"};
    cf_numeral numeral = {"-"};
    char *out = numeral.text + (number.is_float ? signbit(number.real) != 0 : number.negative);
    if (number.is_float && number.real != 0) {
        decimal value = {0};
        find_shortest(fabs(number.real), dtype, &value);
        write_decimal(&value, out, sizeof numeral.text - 1);
    } else {
        write_integer(number.is_float ? 0 : number.magnitude, out);
    }
    return numeral;
}

cf_numeral cf_numeral_of(cf_number number, cf_dtype dtype) {
    cf_float_mode saved = cf_float_mode_enter();
    cf_numeral numeral = spell(number, dtype);
    cf_float_mode_leave(saved);
    return numeral;
}
