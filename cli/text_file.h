/* Reading the text files that people edit. They are UTF-8, with or without a byte order mark. */
#ifndef CF_CLI_TEXT_FILE_H
#define CF_CLI_TEXT_FILE_H

#include "cli/files.h"

#include <jansson.h>

/* Returns the text in a file's bytes, which have a NUL after them; or NULL if they are no text.
 * `path` is for the command that would mend it. */
char *cli_text_in(cli_blob file, const char *path);

/* The same, parsed. NULL on failure. */
json_t *cli_json_in(cli_blob file, const char *path);

#endif
