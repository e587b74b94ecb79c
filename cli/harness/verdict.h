/* What two sets of rounds say about a change in time. */
#ifndef CF_CLI_HARNESS_VERDICT_H
#define CF_CLI_HARNESS_VERDICT_H

#include "cli/harness/measure.h"
#include "cli/text.h"

/* From the best to the worst. */
typedef enum { VERDICT_FASTER, VERDICT_OK, VERDICT_INCONCLUSIVE, VERDICT_REGRESSION } verdict;

typedef struct {
    verdict verdict;
    stats_estimate ratio; /* now / before. Its value is 0 where there is nothing to go on. */
    cli_text reason;      /* Empty when all is well. */
} time_finding;

/* `threshold` is a fraction: 0.1 for 10% slower. */

/* For rounds from two runs, which the calibration loops bring to one scale. */
time_finding verdict_calibrated(const measure_rounds *now, const measure_rounds *before,
                                double threshold);

/* For rounds that were taken alternately, and so met the same noise. */
time_finding verdict_paired(const measure_rounds *now, const measure_rounds *before,
                            double threshold);

/* Whether enough rounds had the CPUs to themselves for a later comparison. */
bool verdict_is_quiet(const measure_rounds *rounds);

#endif
