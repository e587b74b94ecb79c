/* A report as text. The caller frees each with cf_free. NULL for want of memory. */
#ifndef CF_GATE_RENDER_H
#define CF_GATE_RENDER_H

#include <jansson.h>
#include <stdbool.h>

/* A table and its notes, for a terminal or as Markdown. */
char *cf_render_table(const json_t *report, bool markdown);

/* JSON with a line for each row, so that a committed baseline diffs well. */
char *cf_render_rows(const json_t *report);

#endif
