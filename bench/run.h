/* The one run of the suite, which main.c sets up and row.c adds to. */
#ifndef CF_BENCH_RUN_H
#define CF_BENCH_RUN_H

#include "castfuse/bench.h"

/* The exit statuses are the command's. */
enum { BENCH_FAILED = 1, BENCH_BAD_INPUT = 2 };

typedef struct {
    cf_bench_options asked;
    const char *format, *output_path;
    bool list;
    char **filters;
    int filter_count;
    cf_device *device;
} bench_arguments;

/* Ends the process on bad usage, and after --help. */
bench_arguments bench_parse(int argc, char **argv);

cf_bench *bench_report(void);
bool bench_is_plan_only(void);

/* Whether the row of this name is to run. */
bool bench_selects(const char *name);

/* Prints the message, and exits with BENCH_BAD_INPUT. */
_Noreturn void bench_stop(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
