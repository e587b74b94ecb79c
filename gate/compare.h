/* Gives a report's rows their "comparison": a verdict, with its evidence in words. */
#ifndef CF_GATE_COMPARE_H
#define CF_GATE_COMPARE_H

#include "gate/verdict.h"

#include <jansson.h>

/* Compares each row with its namesake in `baseline`, and fails if none has one. With no baseline,
 * compares each row with the one that it was timed "against". Then counts the verdicts into the
 * report's own "comparison". */
cf_status cf_compare_report(json_t *report, const json_t *baseline,
                            const cf_bench_options *options);

/* What these rounds of a row say beside the baseline's. OK where time can decide nothing, as when
 * the plan has failed already. */
cf_time_finding cf_compare_so_far(const json_t *report, const json_t *row, const cf_rounds *rounds,
                                  const json_t *baseline, double threshold);

#endif
