/* Casts of one element by exact integer arithmetic. It shares no code and no table with the
 * library. An element is given by its bits, in the low end of a uint64_t. */
#ifndef CF_TESTS_SUPPORT_ORACLE_H
#define CF_TESTS_SUPPORT_ORACLE_H

#include "castfuse/castfuse.h"

/* The numeric dtypes are those below this. */
enum { ORACLE_DTYPES = CF_STRING };

/* How many of an element's bits are in use. */
int oracle_width(cf_dtype dtype);

uint64_t oracle_load(cf_dtype dtype, const void *elements, int64_t index);
void oracle_store(cf_dtype dtype, void *elements, int64_t index, uint64_t bits);

/* False when a checked cast must fail. A NaN result is the canonical one. `rounding` counts only
 * for e8m0. */
bool oracle_cast(cf_dtype from, uint64_t bits, cf_dtype to, cf_cast_mode mode, cf_rounding rounding,
                 uint64_t *result);

/* A long double holds every value of every dtype. oracle_bits is a default cast from one. */
long double oracle_value(cf_dtype dtype, uint64_t bits);
uint64_t oracle_bits(cf_dtype dtype, long double value);

/* Whether two elements have the same bits, or are both NaN. */
bool oracle_same(cf_dtype dtype, uint64_t a, uint64_t b);

#endif
