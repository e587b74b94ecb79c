/* Timing that goes on until it has an answer, and confirms a regression. */
#ifndef CF_GATE_DECIDE_H
#define CF_GATE_DECIDE_H

#include "gate/verdict.h"

/* What the timer's rounds so far come to. */
typedef cf_time_finding cf_judge_fn(const cf_timer *timer, void *context);

/* Leaves in the timer the rounds that decide. If a first measurement found a regression, those are
 * a second one's, and `*first` is the first one's ratio; otherwise its value is 0. `paired` says
 * that the judge compares the timer's two subjects, and so can use rounds that were disturbed. */
cf_status cf_time_until_decided(cf_timer *timer, cf_judge_fn *judge, void *context, bool paired,
                                cf_stats_estimate *first);

#endif
