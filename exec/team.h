/* Each calling thread has a team of OpenMP threads. This decides how many of them a region gets. */
#ifndef CF_EXEC_TEAM_H
#define CF_EXEC_TEAM_H

#include <stdint.h>

/* Until the next call, regions wake no more than `most` threads unless they ask for more. */
void cf_team_allow(int most);

/* The size to open a region with, for work that can use `wanted` threads. It may be more, and then
 * the rest should do nothing; or fewer, down to 1, if threads are not to be had or do not pay. */
int cf_team_size(int wanted, int64_t now);

/* Reports the nanoseconds that a region saved over the calling thread alone, or lost. */
void cf_team_settle(int64_t saved, int64_t now);

#endif
