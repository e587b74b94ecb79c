/* A report is one JSON tree: what --save writes, --baseline reads and every format renders.
 * docs/regression-gate.md lists its fields. */
#ifndef CF_GATE_REPORT_H
#define CF_GATE_REPORT_H

#include "gate/line.h"
#include "gate/measure.h"

#include <jansson.h>

#define REPORT_FORMAT "castfuse-bench"
enum { REPORT_VERSION = 1 };

/* A report with no rows yet. NULL for want of memory. */
json_t *cf_tree_new_report(void);

/* Shares the row. The first one's conditions become the report's, and a later one keeps only those
 * that differ. Fails if the name is taken. */
cf_status cf_tree_add_row(json_t *report, json_t *row);

/* These two take over the value, which is NULL after an allocation has failed. */
cf_status cf_tree_put(json_t *object, const char *key, json_t *value);
cf_status cf_tree_append(json_t *array, json_t *value);
cf_status cf_tree_no_memory(void);

/* The member at a path such as "plan.kernels", or NULL. `tree` may be NULL. */
json_t *cf_tree_at(const json_t *tree, const char *path);
/* The same, as 0 or "" if it is absent. */
double cf_tree_number(const json_t *tree, const char *path);
const char *cf_tree_text(const json_t *tree, const char *path);

/* A row's conditions are "planner_revision", "cpu", "settings" and "build". */
cf_status cf_row_set_conditions(json_t *row, const cf_device *device, bool is_model);
cf_status cf_row_copy_conditions(json_t *row, const json_t *report);
/* The row if it has a condition of its own at `path`, or else the report. */
const json_t *cf_row_conditions(const json_t *report, const json_t *row, const char *path);
/* 1 if the report names none. */
double cf_row_planner_revision(const json_t *report, const json_t *row);
double cf_row_threads(const json_t *report, const json_t *row);

/* Drops what held only beside the baseline that the row was measured with. */
void cf_row_forget_comparison(json_t *row);

/* Adds a line of text to an array. */
void cf_tree_note(json_t *notes, const char *format, ...) CF_PRINTF(2);

json_t *cf_tree_estimate(cf_stats_estimate estimate);
/* Sorts the samples, of which there is at least one. */
json_t *cf_tree_percentiles(cf_samples *samples);

/* Gives `row` its "rounds", and the "seconds" that they come to. */
cf_status cf_row_set_rounds(json_t *row, const cf_rounds *rounds);
/* Fails, and says what is wrong, unless `row` has sound rounds. */
bool cf_row_get_rounds(const json_t *row, cf_rounds *rounds);

#endif
