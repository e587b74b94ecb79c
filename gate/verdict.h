/* What two sets of rounds say about a change in time. */
#ifndef CF_GATE_VERDICT_H
#define CF_GATE_VERDICT_H

#include "gate/line.h"
#include "gate/measure.h"

/* From the best to the worst. */
typedef enum {
    CF_VERDICT_FASTER,
    CF_VERDICT_OK,
    CF_VERDICT_INCONCLUSIVE,
    CF_VERDICT_REGRESSION
} cf_verdict;

typedef struct {
    cf_verdict verdict;
    cf_stats_estimate ratio; /* now / before. Its value is 0 where there is nothing to go on. */
    cf_line reason;          /* Empty when all is well. */
    bool wants_more;         /* It is inconclusive, and more rounds might decide. */
} cf_time_finding;

/* `threshold` is a fraction: 0.1 for 10% slower. */

/* For rounds from two runs, which the calibration loops bring to one scale. */
cf_time_finding cf_verdict_calibrated(const cf_rounds *now, const cf_rounds *before,
                                      double threshold);

/* For rounds that were taken alternately, and so met the same noise. */
cf_time_finding cf_verdict_paired(const cf_rounds *now, const cf_rounds *before, double threshold);

/* Whether enough rounds had the CPUs to themselves for a later comparison. */
bool cf_verdict_is_quiet(const cf_rounds *rounds);

/* Whether they are also close enough together to leave most of the threshold to a later run's. */
bool cf_verdict_is_precise(const cf_rounds *rounds, double threshold);

#endif
