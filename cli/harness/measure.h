/* Timing in rounds. A round runs the calibration loops, then each subject for a slice of time. */
#ifndef CF_CLI_HARNESS_MEASURE_H
#define CF_CLI_HARNESS_MEASURE_H

#include "cli/fail.h"
#include "cli/harness/stats.h"

typedef struct {
    bool (*call)(void *context); /* Fails as cli_fail does. */
    void *context;
    bool own_threads; /* It has a thread pool that would spin against OpenMP's. */
} measure_subject;

typedef enum {
    ROUND_SECONDS, /* The median time of a call. */
    ROUND_COMPUTE, /* The times of the two calibration loops. */
    ROUND_MEMORY,
    ROUND_WAITING, /* The time that our threads went without a CPU, as a share of the round's. */
    ROUND_SERIES
} round_series;

typedef struct {
    size_t count;
    double series[ROUND_SERIES][STATS_MOST];
} measure_rounds;

typedef struct {
    const char *name; /* For the progress bar. */
    double seconds;   /* For each subject. Slow calls take longer, to get enough rounds. */
    int threads;
} measure_settings;

enum { MEASURE_MOST_SUBJECTS = 2 };

/* Times the subjects alternately, and fills one of `rounds` for each. */
bool measure(const measure_settings *settings, const measure_subject *subjects, size_t count,
             measure_rounds *rounds);

#endif
