#include "gate/measure.h"

#include "core/memory.h"
#include "gate/host.h"

#include <math.h>

enum { FEWEST_ROUNDS = 8, MOST_ROUNDS = 24, MOST_SAMPLES = 4096, MOST_TURNS = 8 };
_Static_assert(MOST_ROUNDS *CF_MOST_STRETCHES <= STATS_MOST, "every stretch must fit");

/* Shorter calls are timed in batches, so that reading the clock does not count. */
#define SHORTEST_SAMPLE 20e-6
/* A longer call hardly notices what ran before it. */
#define LONGEST_TO_WARM 10e-3
/* In CPUs. Less than this is a brief disturbance, which the rounds that met it show. */
#define CROWDED 0.3

cf_status cf_bench_poll(const cf_bench_options *options) {
    bool stops = options->cancelled && options->cancelled(options->context);
    return stops ? cf_fail(CF_ERR_CANCELLED, "bench: the measurement was cancelled") : CF_OK;
}

static cf_status time_batch(const cf_runner *run, double *seconds) {
    double start = cf_host_now();
    for (long i = 0; i < run->batch; i++)
        CF_TRY(run->call(run->context));
    *seconds = fmax(cf_host_now() - start, 1e-9) / (double)run->batch;
    return CF_OK;
}

cf_status cf_runner_sample(const cf_runner *runner, cf_samples *samples) {
    CF_TRY(cf_reserve(&samples->at, &samples->room, samples->count + 1, sizeof *samples->at));
    CF_TRY(time_batch(runner, &samples->at[samples->count]));
    samples->count++;
    return CF_OK;
}

/* The first call pays for page faults and packing, so it is left out. */
static cf_status choose_batch(cf_runner *run, double slice) {
    double shortest = fmax(SHORTEST_SAMPLE, fmin(slice, 10) / MOST_SAMPLES);
    run->batch = 1;
    CF_TRY(time_batch(run, &run->call_seconds));
    for (;; run->batch *= 2) {
        CF_TRY(time_batch(run, &run->call_seconds));
        if (run->call_seconds * (double)run->batch >= shortest) return CF_OK;
    }
}

cf_status cf_timer_start(cf_timer *timer) {
    CF_TRY(cf_calibration_prepare(timer->calibration, timer->threads));
    for (cf_runner *run = timer->runners; run < timer->runners + timer->count; run++)
        if (run->call) CF_TRY(choose_batch(run, timer->options->seconds / MOST_ROUNDS));
    return CF_OK;
}

void cf_timer_clear(cf_timer *timer) {
    for (size_t i = 0; i < timer->count; i++)
        timer->runners[i].rounds.count = timer->runners[i].samples.count = 0;
}

void cf_timer_end(cf_timer *timer) {
    for (size_t i = 0; i < timer->count; i++)
        cf_free(timer->runners[i].samples.at);
}

static cf_status take_turn(const cf_timer *timer, cf_runner *run, double slice) {
    if (run->own_threads) cf_host_settle();
    CF_TRY(cf_bench_poll(timer->options));
    if (run->take_turn) return run->take_turn(run->context, slice, &run->call_seconds);
    double end = cf_host_now() + slice, warming;
    if (run->call_seconds < LONGEST_TO_WARM) CF_TRY(time_batch(run, &warming));
    do {
        CF_TRY(cf_runner_sample(run, &run->samples));
        CF_TRY(cf_bench_poll(timer->options));
    } while (cf_host_now() < end);
    if (run->own_threads) cf_host_settle();
    return CF_OK;
}

/* The shorter the turns, the more of the noise two subjects share. */
static size_t turns_in(const cf_timer *timer, double slice) {
    double turns = timer->count > 1 ? MOST_TURNS : 1;
    for (const cf_runner *run = timer->runners; run < timer->runners + timer->count; run++) {
        double calls = (double)run->batch * (run->call_seconds < LONGEST_TO_WARM ? 3 : 1);
        turns = run->own_threads ? 1 : fmin(turns, slice / (calls * run->call_seconds));
    }
    return (size_t)fmax(turns, 1);
}

static cf_status run_round(cf_timer *timer, double slice) {
    size_t round = timer->runners->rounds.count, turns = turns_in(timer, slice);
    size_t first[] = {timer->runners[0].samples.count, timer->runners[1].samples.count};
    double start = cf_host_now(), waited = cf_host_seconds_waited();
    double memory = cf_calibration_memory(timer->calibration, timer->threads);
    double handover = cf_calibration_handover(timer->calibration, timer->threads);
    double compute = cf_calibration_compute(timer->threads);
    /* The order rotates, so that no subject always follows the calibration. */
    for (size_t i = 0; i < turns * timer->count; i++)
        CF_TRY(
            take_turn(timer, &timer->runners[(round + i) % timer->count], slice / (double)turns));
    double waiting = fmax(0, cf_host_seconds_waited() - waited) / (cf_host_now() - start);
    for (size_t i = 0; i < timer->count; i++) {
        cf_runner *run = &timer->runners[i];
        if (run->call)
            run->call_seconds =
                cf_stats_middle(run->samples.at + first[i], run->samples.count - first[i]);
        run->rounds.series[ROUND_SECONDS][round] = run->call_seconds;
        run->rounds.series[ROUND_COMPUTE][round] = compute;
        run->rounds.series[ROUND_MEMORY][round] = memory;
        run->rounds.series[ROUND_HANDOVER][round] = handover;
        run->rounds.series[ROUND_WAITING][round] = waiting;
        run->rounds.count++;
    }
    return CF_OK;
}

/* Beside a busy process castfuse works on fewer threads, which is slower although none of them
 * waits. So a stretch that was crowded throughout counts against all its rounds. */
static void note_crowding(cf_timer *timer, size_t first, double cpus_lacking) {
    for (size_t i = 0; i < timer->count && cpus_lacking > CROWDED; i++) {
        cf_rounds *rounds = &timer->runners[i].rounds;
        for (size_t round = first; round < rounds->count; round++)
            rounds->series[ROUND_WAITING][round] =
                fmax(rounds->series[ROUND_WAITING][round], cpus_lacking);
    }
}

static void tell_progress(const cf_timer *timer, double share) {
    const cf_bench_options *options = timer->options;
    if (options->progress) options->progress(options->context, timer->name, fmin(share, 1));
}

cf_status cf_timer_run(cf_timer *timer, double seconds) {
    const cf_rounds *rounds = &timer->runners->rounds;
    size_t first = rounds->count;
    cf_host_load load = cf_host_load_now();
    double start = cf_host_now(), allowed = fmax(seconds * (double)timer->count, 1e-9);
    cf_status status = CF_OK;
    for (double share = 0; status == CF_OK && share < 1;) {
        tell_progress(timer, share);
        status = run_round(timer, seconds / MOST_ROUNDS);
        double spent = (cf_host_now() - start) / allowed;
        share = fmax((double)(rounds->count - first) / MOST_ROUNDS,
                     fmin(spent, (double)rounds->count / FEWEST_ROUNDS));
    }
    tell_progress(timer, 1);
    note_crowding(timer, first, cf_host_cpus_lacking(load, timer->threads));
    return status;
}
