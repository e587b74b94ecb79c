/* Gives a report's rows their "comparison": a verdict, with its evidence in words. */
#ifndef CF_CLI_HARNESS_COMPARE_H
#define CF_CLI_HARNESS_COMPARE_H

#include <jansson.h>
#include <stdbool.h>

/* Compares each row with its namesake in `baseline`. Fails if none has one. */
bool compare_with_baseline(json_t *report, const json_t *baseline, double threshold);

/* Compares two rows that were timed alternately. Two models differ in their plans as a matter of
 * course, so plans decide only where there are no times. */
void compare_paired(json_t *row, const json_t *other, double threshold);

/* Counts the verdicts into the report's own "comparison", and returns the regressions. */
size_t compare_summarise(json_t *report, double threshold);

#endif
