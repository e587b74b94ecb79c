/* Decides which OpenMP threads a region gets, and how many.
 *
 * The first thread that needs a team gets OpenMP's own, which is the quickest to wake. All other
 * callers on a device take turns with one shared team, and work alone while it is out. */
#ifndef CF_EXEC_TEAM_H
#define CF_EXEC_TEAM_H

#include "core/device.h"
#include "exec/openmp.h"

/* Says whom the calling thread's regions work for, until the next call. `device` only tells
 * callers apart, and may be released meanwhile. */
void cf_team_allow(const cf_device *device, const cf_settings *settings);

/* Runs `work` as thread 0, and on other threads. Those may be more than the `wanted` that it can
 * use, and then the rest should do nothing; or fewer, so thread 0 must be able to do it all.
 * Returns false, with nothing run, if threads are not to be had or do not pay. */
bool cf_team_run(int wanted, int64_t now, cf_region_fn *work, void *shared);

/* Reports the nanoseconds that a region saved over the calling thread alone, or lost. */
void cf_team_settle(int64_t saved, int64_t now);

/* Gives the team another chance at once, if stalls have made the calling thread work alone. */
void cf_team_resume(void);

#endif
