/* The evidence that noise cannot touch: what a plan costs, and which nodes share its kernels. */
#ifndef CF_GATE_PLAN_METRICS_H
#define CF_GATE_PLAN_METRICS_H

#include "castfuse/base.h"

#include <jansson.h>

/* Gives a row its "plan" from a dump in JSON, and its "slowest_kernels" if that has a profile. */
cf_status cf_plan_metrics_set(json_t *row, const char *dump);

/* Fails, and says what is wrong, unless a saved "plan" is sound. */
bool cf_plan_metrics_check(const json_t *plan);

/* Adds a line to `notes` for each change, and returns whether any is for the worse. It then names
 * the lost fusions too, in `notes` and in `lost`. Bytes and arithmetic count only with
 * `same_sizes`. `notes` and `lost` may be NULL. */
bool cf_plan_metrics_compare(const json_t *now, const json_t *before, bool same_sizes,
                             json_t *notes, json_t *lost);

#endif
