/* What dump and profile share: the choice of a format and of colour, and writing the result. */
#ifndef CF_CLI_SHOW_H
#define CF_CLI_SHOW_H

#include "cli/options.h"

/* For flags that have an int64_t `color`. */
#define CLI_COLOR_OPTION(flags)                                                                    \
    {                                                                                              \
        "color", 0, "auto|always|never", cli_as_choice, offsetof(flags, color),                    \
            "Default: auto, which colours a terminal unless NO_COLOR is set."                      \
    }

bool cli_wants_color(int64_t choice, const char *output_path);

/* The format that a file's ending stands for, or NULL. */
const char *cli_format_for(const char *path);

/* It has no folder, so that the dumps of two copies diff cleanly. */
const char *cli_title_of(const char *path);

/* Writes and frees the text that a call of the library gave, and returns the exit status. */
int cli_show(cf_status status, char *text, const char *output_path);

#endif
