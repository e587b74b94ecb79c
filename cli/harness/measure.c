#include "cli/harness/measure.h"

#include "cli/files.h"
#include "cli/harness/calibration.h"
#include "cli/harness/machine.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { FEWEST_ROUNDS = 8, MOST_ROUNDS = 24, MOST_SAMPLES = 4096, BAR_WIDTH = 24 };

/* Shorter calls are timed in batches, so that reading the clock does not count. */
#define SHORTEST_SAMPLE 20e-6
/* A longer call hardly notices what ran before it. */
#define LONGEST_TO_WARM 10e-3
/* In CPUs. Less than this is a brief disturbance, which the rounds that met it show. */
#define CROWDED 0.3

typedef struct {
    const measure_subject *subject;
    long batch;
    double call_seconds;
} runner;

static bool time_batch(const runner *run, double *seconds) {
    double start = machine_now();
    for (long i = 0; i < run->batch; i++)
        if (!run->subject->call(run->subject->context)) return false;
    *seconds = fmax(machine_now() - start, 1e-9) / (double)run->batch;
    return true;
}

/* The first call pays for page faults and packing, so it is left out. */
static bool choose_batch(runner *run, double slice) {
    double shortest = fmax(SHORTEST_SAMPLE, slice / MOST_SAMPLES);
    if (!time_batch(run, &run->call_seconds)) return false;
    for (;; run->batch *= 2) {
        if (!time_batch(run, &run->call_seconds)) return false;
        if (run->call_seconds * (double)run->batch >= shortest) return true;
    }
}

static bool time_slice(runner *run, double slice) {
    if (run->subject->own_threads) machine_settle();
    double samples[MOST_SAMPLES], end = machine_now() + slice;
    if (run->call_seconds < LONGEST_TO_WARM && !time_batch(run, samples)) return false;
    size_t count = 0;
    do {
        if (!time_batch(run, &samples[count++])) return false;
    } while (count < MOST_SAMPLES && machine_now() < end);
    run->call_seconds = stats_middle(samples, count);
    if (run->subject->own_threads) machine_settle();
    return true;
}

static bool run_round(const measure_settings *settings, runner *runners, size_t count,
                      measure_rounds *rounds) {
    size_t round = rounds->count;
    double start = machine_now(), waited = machine_seconds_waited();
    double memory = calibration_memory(settings->threads);
    double compute = calibration_compute(settings->threads);
    /* The order rotates, so that no subject always follows the calibration. */
    for (size_t i = 0; i < count; i++)
        if (!time_slice(&runners[(round + i) % count], settings->seconds / MOST_ROUNDS))
            return false;
    double waiting = fmax(0, machine_seconds_waited() - waited) / (machine_now() - start);
    for (size_t i = 0; i < count; i++) {
        rounds[i].series[ROUND_SECONDS][round] = runners[i].call_seconds;
        rounds[i].series[ROUND_COMPUTE][round] = compute;
        rounds[i].series[ROUND_MEMORY][round] = memory;
        rounds[i].series[ROUND_WAITING][round] = waiting;
        rounds[i].count++;
    }
    return true;
}

/* Beside a busy process castfuse works on fewer threads, which is slower although none of them
 * waits. So a run that was crowded throughout counts against all its rounds. */
static void note_crowding(measure_rounds *rounds, size_t count, double cpus_lacking) {
    for (size_t i = 0; i < count && cpus_lacking > CROWDED; i++)
        for (size_t round = 0; round < rounds[i].count; round++)
            rounds[i].series[ROUND_WAITING][round] =
                fmax(rounds[i].series[ROUND_WAITING][round], cpus_lacking);
}

/* A share of 1 or more clears the bar. */
static void show_progress(const char *name, double share) {
    if (!cli_is_terminal(STDERR_FILENO)) return;
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < share * BAR_WIDTH ? '#' : '-';
    if (share < 1)
        fprintf(stderr, "\r\033[K[%s] %3.0f%% %.44s", bar, share * 100, cli_printable(name).text);
    else
        fputs("\r\033[K", stderr);
}

bool measure(const measure_settings *settings, const measure_subject *subjects, size_t count,
             measure_rounds *rounds) {
    assert(count > 0 && count <= MEASURE_MOST_SUBJECTS);
    runner runners[MEASURE_MOST_SUBJECTS];
    bool ok = true;
    show_progress(settings->name, 0);
    for (size_t i = 0; i < count; i++) {
        rounds[i].count = 0;
        runners[i] = (runner){&subjects[i], 1, 0};
        ok = ok && choose_batch(&runners[i], settings->seconds / MOST_ROUNDS);
    }
    machine_load load = machine_load_now();
    double start = machine_now(), budget = fmax(settings->seconds * (double)count, 1e-9);
    for (double share = 0; ok && share < 1;) {
        ok = run_round(settings, runners, count, rounds);
        double done = (double)rounds->count, spent = (machine_now() - start) / budget;
        share = fmax(done / MOST_ROUNDS, fmin(spent, done / FEWEST_ROUNDS));
        show_progress(settings->name, ok ? share : 1);
    }
    if (!ok) show_progress(settings->name, 1);
    note_crowding(rounds, count, machine_cpus_lacking(load, settings->threads));
    return ok;
}
