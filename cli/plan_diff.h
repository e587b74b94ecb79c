/* What changed between the plans of two JSON dumps. docs/dumps.md lists the fields. */
#ifndef CF_CLI_PLAN_DIFF_H
#define CF_CLI_PLAN_DIFF_H

#include <jansson.h>
#include <stdbool.h>

/* Any member of a dump may be missing, or of another type. The caller releases the result. */
json_t *cli_diff_plans(const json_t *before, const json_t *after);

/* For people. The caller frees it. */
char *cli_describe_diff(const json_t *diff, bool color);

#endif
