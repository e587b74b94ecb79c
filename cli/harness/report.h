/* A report is one JSON tree: what --save writes, --baseline reads and every format renders.
 * docs/regression-gate.md lists its fields. */
#ifndef CF_CLI_HARNESS_REPORT_H
#define CF_CLI_HARNESS_REPORT_H

#include "castfuse/device.h"
#include "cli/harness/measure.h"

#include <jansson.h>

#define REPORT_FORMAT "castfuse-bench"
enum { REPORT_VERSION = 1 };

/* A report with no rows yet, of this machine and this build. */
json_t *report_new(const cf_device *device);

/* The member at a path such as "plan.kernels", or NULL. `tree` may be NULL. */
json_t *report_at(const json_t *tree, const char *path);
/* The same, as 0 or "" if it is absent. */
double report_number(const json_t *tree, const char *path);
const char *report_text(const json_t *tree, const char *path);

/* Of the planner that made the report's plans: 1 if it names none. */
double report_planner_revision(const json_t *report);

/* Adds a line of text to an array. */
void report_note(json_t *notes, const char *format, ...) CLI_PRINTF(2);

json_t *report_estimate(stats_estimate estimate);

/* Gives `row` its "rounds", and the "seconds" that they come to. */
void report_set_rounds(json_t *row, const measure_rounds *rounds);
/* Fails, and says what is wrong, unless `row` has sound rounds. */
bool report_get_rounds(const json_t *row, measure_rounds *rounds);

/* The caller frees it. */
char *report_json(const json_t *report);

#endif
