/* Reading a saved report. */
#ifndef CF_CLI_HARNESS_BASELINE_H
#define CF_CLI_HARNESS_BASELINE_H

#include "cli/files.h"

#include <jansson.h>

/* Takes UTF-8 or UTF-16, with or without a byte order mark, and with a NUL after its bytes. Checks
 * everything that a comparison reads. NULL on failure. */
json_t *baseline_parse(cli_blob file);

json_t *baseline_read(const char *path);

#endif
