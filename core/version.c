#include "castfuse/base.h"

const char *cf_version(void) { return CF_VERSION; }

/* A user's baseline gates plans only within a revision, so raise this with any change of plans
 * since the last release, and save bench/plans.json again. */
int cf_planner_revision(void) { return 2; }
