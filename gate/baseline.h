/* A saved report's file. */
#ifndef CF_GATE_BASELINE_H
#define CF_GATE_BASELINE_H

#include "castfuse/base.h"

#include <jansson.h>

/* Takes the bytes of the file at `path`, with a NUL after them. Checks everything that a comparison
 * reads. NULL on failure. */
json_t *cf_baseline_parse(const char *bytes, size_t size, const char *path);

json_t *cf_baseline_read(const char *path);

/* Fails if saving there would destroy what is no baseline, or is a newer one. */
cf_status cf_baseline_check_target(const char *path);

/* A reader sees the old content or the new, never a mixture. */
cf_status cf_baseline_write(const char *path, const char *text);

bool cf_same_file(const char *a, const char *b);

#endif
