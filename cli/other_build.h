/* A build of castfuse as a subject of a benchmark: each turn is a process of its own. */
#ifndef CF_CLI_OTHER_BUILD_H
#define CF_CLI_OTHER_BUILD_H

#include "cli/device.h"
#include "cli/feeds.h"

typedef struct {
    const char *program, *model;
    const cli_feed_flags *feeds;
    cli_device_flags device; /* As the user gave them, since an older build has other defaults. */
    bool plan_only;
    bool failed; /* cli_error then says why. */
    char *report;
} cli_build;

/* For cf_bench_subject, with a cli_build as its context. The caller frees the last `report`. */
cf_status cli_build_take_turn(void *build, double seconds, const char **json);

#endif
