/* Short texts for people, returned by value: cli_seconds(t).text. */
#ifndef CF_CLI_TEXT_H
#define CF_CLI_TEXT_H

#include "castfuse/tensor.h"
#include "cli/fail.h"

typedef struct {
    char text[4096];
} cli_text;

/* Both cut what does not fit. */
cli_text cli_print(const char *format, ...) CLI_PRINTF(1);
void cli_append(cli_text *text, const char *format, ...) CLI_PRINTF(2);

/* Valid UTF-8 on one line that cannot steer a terminal: any other byte becomes \xNN. */
cli_text cli_printable(const char *text);

cli_text cli_seconds(double seconds);     /* "1.25 ms" */
cli_text cli_bytes(double bytes);         /* "3.00 MiB" */
cli_text cli_describe(const cf_tensor *); /* "f32[2,3]" */

cli_text cli_join_path(const char *folder, const char *name);

/* In either case. False if `text` is NULL. */
bool cli_ends_with(const char *text, const char *end);

#endif
