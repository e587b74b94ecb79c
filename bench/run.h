/* The one run of the suite, which main.c sets up and row.c adds to. */
#ifndef CF_BENCH_RUN_H
#define CF_BENCH_RUN_H

#include "cli/harness/harness.h"

harness *bench_harness(void);

/* Whether the row of this name is to run. */
bool bench_selects(const char *name);

#endif
