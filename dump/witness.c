#include "dump/witness.h"

#include "core/integers.h"

#include <math.h>
#include <string.h>

/* Tried first, because they are easy to read. */
static const double familiar[] = {0.1, 0.5, 2, -1, 300, 70000, 0, -0.0, INFINITY, -INFINITY, NAN};

static bool same_value(cf_number a, cf_number b) {
    if (!a.is_float && !b.is_float) return cf_number_int(a) == cf_number_int(b);
    double x = cf_number_float(a), y = cf_number_float(b);
    if (isnan(x) || isnan(y)) return isnan(x) && isnan(y);
    if (x != y || !signbit(x) != !signbit(y)) return false;
    /* The integer may have been rounded on its way to a double. */
    return a.is_float == b.is_float || (cf_i128)x == cf_number_int(a.is_float ? b : a);
}

static bool convert(cf_number value, cf_dtype to, int mode, cf_number *result) {
    uint8_t element[sizeof(double)];
    cf_cast_mode range = (cf_cast_mode)(mode & CF_CAST_MODE_MASK);
    if (to == CF_F8E8M0)
        element[0] = cf_number_to_e8m0(value, range, (cf_rounding)(mode >> CF_ROUNDING_SHIFT));
    else if (!cf_number_store(value, to, range, element))
        return false;
    *result = cf_number_load(to, element);
    return true;
}

/* Moves `value` to one nearby that every dtype in `fits` holds, if it can. */
static bool settle(cf_number *value, cf_dtype_set fits) {
    fits &= ~cf_dtype_bit(CF_STRING);
    /* Infinity is no example for an integer, whose largest value has too many digits to read. */
    bool finite = isfinite(cf_number_float(*value));
    for (cf_dtype_set rest = finite ? fits : 0; rest; rest &= rest - 1)
        convert(*value, (cf_dtype)__builtin_ctz(rest), CF_CAST_DEFAULT, value);
    for (cf_dtype_set rest = fits; rest; rest &= rest - 1) {
        cf_number held;
        convert(*value, (cf_dtype)__builtin_ctz(rest), CF_CAST_DEFAULT, &held);
        if (!same_value(*value, held)) return false;
    }
    return true;
}

/* With a double's digits, or else 0.1 as an f32 and 0.1 as an f16 would read the same. */
static cf_numeral in_full(cf_number value) {
    return cf_numeral_of(value, value.is_float ? CF_F64 : CF_I64);
}

static bool try_value(cf_number value, const cf_node *operand, const cf_node *cast,
                      cf_witness *witness) {
    cf_number result;
    if (!settle(&value, operand->fits)) return false;
    convert(value, operand->dtype, CF_CAST_DEFAULT, &value);
    bool fits = convert(value, cast->dtype, cast->mode, &result);
    if (fits && same_value(value, result)) return false;
    *witness = (cf_witness){cf_numeral_of(value, operand->dtype),
                            fits ? in_full(result) : (cf_numeral){"an error"}};
    if (strcmp(witness->before.text, witness->after.text) == 0) witness->before = in_full(value);
    return true;
}

bool cf_find_witness(const cf_node *operand, const cf_node *cast, cf_witness *witness) {
    bool saturates = (cast->mode & CF_CAST_MODE_MASK) == CF_CAST_SATURATE;
    if ((operand->fits & cf_dtype_bit(cast->dtype)) && !saturates) return false;
    for (size_t i = 0; i < CF_COUNT(familiar); i++)
        if (try_value(cf_number_of_float(familiar[i]), operand, cast, witness)) return true;
    /* One digit too many, at every width; then a value too large or too small. */
    for (int bits = 1; bits < 64; bits++)
        if (try_value(cf_number_of_int(((cf_i128)1 << bits) + 1), operand, cast, witness))
            return true;
    for (int exponent = 1; exponent <= 150; exponent++)
        if (try_value(cf_number_of_float(ldexp(1, exponent)), operand, cast, witness) ||
            try_value(cf_number_of_float(ldexp(1, -exponent)), operand, cast, witness))
            return true;
    return false;
}
