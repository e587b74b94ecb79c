/* Numbers as text, the same in every locale. */
#ifndef CF_CORE_NUMERAL_H
#define CF_CORE_NUMERAL_H

#include "core/scalar.h"

typedef struct {
    char text[48];
} cf_numeral;

/* An integer in full. A float, which is a value of `dtype`, with the fewest digits that read back
 * as that value: "0.1", "3", "1e+20", "INF", "-INF", "NaN". */
cf_numeral cf_numeral_of(cf_number number, cf_dtype dtype);

/* Reads a plain or scientific numeral, or "inf", "infinity", "nan", "true" or "false" in any case,
 * with blanks around it or not. The result is meant for cf_number_store into `dtype`, which then
 * rounds or truncates as if from the text itself. False if the text is no numeral. */
bool cf_numeral_parse(cf_string text, cf_dtype dtype, cf_number *number);

#endif
