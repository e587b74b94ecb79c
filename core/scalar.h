/* One element of any numeric dtype on the host, converted exactly as a kernel's cast would. */
#ifndef CF_CORE_SCALAR_H
#define CF_CORE_SCALAR_H

#include "castfuse/ops.h"
#include "castfuse/scalar.h"
#include "core/dtype.h"

typedef __int128 cf_i128;
typedef unsigned __int128 cf_u128;

/* Any value of any numeric type, exactly. */
typedef struct {
    bool is_float;
    bool negative; /* Of an integer, as is `magnitude`. */
    cf_u128 magnitude;
    double real;
} cf_number;

static inline cf_number cf_number_of_float(double value) {
    return (cf_number){.is_float = true, .real = value};
}

static inline cf_number cf_number_of_int(cf_i128 value) {
    return (cf_number){.negative = value < 0,
                       .magnitude = value < 0 ? -(cf_u128)value : (cf_u128)value};
}

/* The value of an integer number, wrapped if it is 2^127 or more. */
static inline cf_i128 cf_number_int(cf_number number) {
    return (cf_i128)(number.negative ? -number.magnitude : number.magnitude);
}

/* The nearest double. */
double cf_number_float(cf_number number);

/* `element` need not be aligned, here or below. */
cf_number cf_number_load(cf_dtype dtype, const void *element);

/* False, with nothing written and no error set, if the mode is checked and it does not fit. */
bool cf_number_store(cf_number number, cf_dtype dtype, cf_cast_mode mode, void *element);

uint8_t cf_number_to_e8m0(cf_number number, cf_cast_mode mode, cf_rounding rounding);

#endif
