/* Teams that any thread can borrow for one region.
 *
 * OpenMP keeps a team for each thread that opens a region, and no other thread can use or end it.
 * So a shared team is a region that a thread of ours opens and never leaves. Its members wait
 * inside for work, which also lets us choose whether they spin. */
#ifndef CF_EXEC_SHARED_TEAM_H
#define CF_EXEC_SHARED_TEAM_H

#include "exec/openmp.h"

typedef struct cf_shared_team cf_shared_team;

/* Callers that give the same `key` take turns with one team. NULL while another of them has it, or
 * if memory runs out. A team that is idle may pass to another key. */
cf_shared_team *cf_shared_team_borrow(const void *key);
void cf_shared_team_return(cf_shared_team *team);

/* Its members, among whom the borrower is not. A new team has none. */
int cf_shared_team_size(const cf_shared_team *team);

/* Adds up to `count` members, and returns how many. */
int cf_shared_team_grow(cf_shared_team *team, int count);

/* Runs `work` as thread 0, and offers it to members as threads 1 to `threads` - 1. One that has not
 * started when the caller is done is left out. */
void cf_shared_team_run(cf_shared_team *team, int threads, bool spinning, cf_region_fn *work,
                        void *shared);

#endif
