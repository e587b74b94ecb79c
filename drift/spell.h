/* Numbers and names as the reports spell them, in any locale. */
#ifndef CF_DRIFT_SPELL_H
#define CF_DRIFT_SPELL_H

#include "dump/writer.h"

#include <jansson.h>

void cf_write_number(cf_writer *out, double value, int digits);
/* Padded on the right to `width`. */
void cf_write_percent(cf_writer *out, double share, int width);
/* As a JSON string of printable ASCII. */
void cf_write_quoted(cf_writer *out, const char *name);

/* These give NULL on failure. */
json_t *cf_name_json(const char *name);
/* A string if the number is not finite. */
json_t *cf_number_json(double value);
/* Takes over both, either of which may be NULL. */
json_t *cf_appended(json_t *list, json_t *item);

#endif
