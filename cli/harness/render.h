/* A report for people. */
#ifndef CF_CLI_HARNESS_RENDER_H
#define CF_CLI_HARNESS_RENDER_H

#include <jansson.h>
#include <stdbool.h>

/* A table and its notes, for a terminal or as Markdown. The caller frees it. */
char *render_report(const json_t *report, bool markdown);

#endif
