/* What surrounds one fuzzed input: a small device, and a check that nothing is left on it. */
#ifndef TESTS_FUZZ_TRIAL_H
#define TESTS_FUZZ_TRIAL_H

#include "castfuse/castfuse.h"

typedef struct {
    cf_device *device;
    cf_scope *scope;
} trial;

trial start_trial(cf_executor executor);
void end_trial(trial ended);

/* Aborts, which is a finding, unless the promise holds. */
void require(bool holds, const char *promise);

#endif
