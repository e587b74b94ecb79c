/* Reading a saved report. */
#ifndef CF_CLI_HARNESS_BASELINE_H
#define CF_CLI_HARNESS_BASELINE_H

#include "cli/files.h"

#include <jansson.h>

/* Takes the bytes of the file at `path`, with a NUL after them. Checks everything that a comparison
 * reads. NULL on failure. */
json_t *baseline_parse(cli_blob file, const char *path);

json_t *baseline_read(const char *path);

#endif
