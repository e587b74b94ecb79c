/* Timing in rounds. A round runs the calibration loops, and then the subjects turn by turn. */
#ifndef CF_GATE_MEASURE_H
#define CF_GATE_MEASURE_H

#include "castfuse/bench.h"
#include "gate/calibration.h"
#include "gate/stats.h"

typedef enum {
    ROUND_SECONDS, /* The median time of a call. */
    ROUND_COMPUTE, /* The times of the calibration loops. */
    ROUND_MEMORY,
    ROUND_HANDOVER, /* 0 if a baseline lacks it. */
    ROUND_WAITING,  /* The time that our threads went without a CPU, as a share of the round's. */
    ROUND_SERIES
} round_series;

typedef struct {
    size_t count;
    double series[ROUND_SERIES][STATS_MOST];
} cf_rounds;

typedef struct {
    double *at;
    size_t count, room;
} cf_samples;

/* One subject. The caller sets the first four fields and zeroes the rest. */
typedef struct {
    cf_status (*call)(void *context);
    /* In place of `call`: takes a turn elsewhere, and gives the time of a call there. */
    cf_status (*take_turn)(void *context, double slice, double *seconds);
    void *context;
    bool own_threads; /* It has a thread pool that would spin against OpenMP's. */

    cf_rounds rounds;
    cf_samples samples; /* The times of the calls in those rounds. */
    long batch;         /* The calls in a sample. */
    double call_seconds;
} cf_runner;

typedef struct {
    const char *name;
    const cf_bench_options *options;
    cf_calibration *calibration;
    int threads;
    cf_runner runners[2];
    size_t count;
} cf_timer;

enum { CF_MOST_STRETCHES = 10 };

/* Warms the subjects up. End the timer even if this fails. */
cf_status cf_timer_start(cf_timer *timer);
void cf_timer_end(cf_timer *timer);

/* Adds a stretch of rounds, of about `seconds` for each subject. The first takes enough rounds for
 * an interval, however long that is. There is room for CF_MOST_STRETCHES. */
cf_status cf_timer_run(cf_timer *timer, double seconds);

/* Forgets the rounds so far. */
void cf_timer_clear(cf_timer *timer);

/* Times one batch of calls, and adds the time of a call to `samples`. */
cf_status cf_runner_sample(const cf_runner *runner, cf_samples *samples);

/* CF_ERR_CANCELLED if the caller asks for that. */
cf_status cf_bench_poll(const cf_bench_options *options);

#endif
