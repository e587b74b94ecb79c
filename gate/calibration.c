#include "gate/calibration.h"

#include "exec/openmp.h"
#include "gate/host.h"
#include "gate/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPEATS = 5,
    CHAINS = 12, /* Enough to hide the latency, so that a busy sibling thread shows. */
    COMPUTE_STEPS = 40000,
    BUFFER_BYTES = 64 << 20,
    SLICE_BYTES = 4 << 20,
    LINE_BYTES = 64,
    HANDED_LINES = 256,
    HANDED_BYTES = 2 * HANDED_LINES * LINE_BYTES /* A CPU may fetch lines in pairs. */
};

/* Explicit vectors leave a compiler nothing to choose, so a new compiler takes the same time. */
typedef float lanes __attribute__((vector_size(16)));

/* Hides the operands and keeps the result. gcc forgets the volatile of a local in a parallel
 * region, and would drop the whole loop. */
static const volatile float opaque = 0.5f;
static _Thread_local volatile float sink;

static float multiply_and_add(float factor) {
    lanes chains[CHAINS], total = {0};
    for (int i = 0; i < CHAINS; i++)
        chains[i] = (lanes){1, 2, 3, 4} * opaque;
    for (int step = 0; step < COMPUTE_STEPS; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            chains[i] = chains[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    return total[0] + total[1] + total[2] + total[3];
}

static void compute(cf_calibration *calibration, int threads) {
    (void)calibration;
    float total = 0;
#pragma omp parallel num_threads(threads) reduction(+ : total)
    total += multiply_and_add(opaque);
    sink = total;
}

static void stream(cf_calibration *calibration, int threads) {
    const volatile char *slice = calibration->buffer + calibration->next;
    calibration->next = (calibration->next + SLICE_BYTES) % BUFFER_BYTES;
#pragma omp parallel for num_threads(threads) schedule(static)
    for (size_t at = 0; at < SLICE_BYTES; at += LINE_BYTES)
        (void)slice[at];
}

static double typical_seconds(void (*loop)(cf_calibration *, int), cf_calibration *calibration,
                              int threads) {
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        double start = cf_host_now();
        loop(calibration, threads);
        seconds[i] = cf_host_now() - start;
    }
    return cf_stats_middle(seconds, REPEATS);
}

double cf_calibration_compute(int threads) { return typical_seconds(compute, NULL, threads); }

double cf_calibration_memory(cf_calibration *calibration, int threads) {
    return typical_seconds(stream, calibration, threads);
}

static volatile unsigned char *handed_line(char *buffer, int writer, int line) {
    size_t start = (size_t)writer * HANDED_BYTES % BUFFER_BYTES;
    return (unsigned char *)buffer + start + (size_t)line * (HANDED_BYTES / HANDED_LINES);
}

/* Each line names the next, in an order that visits all and that no prefetcher follows. */
static double hand_over(char *buffer, int threads) {
    double seconds = 0;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for schedule(static)
        for (int thread = 0; thread < threads; thread++)
            for (int line = 0; line < HANDED_LINES; line++)
                *handed_line(buffer, thread, line) = (line * 77 + 13) % HANDED_LINES;
#pragma omp for schedule(static) reduction(+ : seconds)
        for (int thread = 0; thread < threads; thread++) {
            double start = cf_host_now();
            for (int i = 0, line = 0; i < HANDED_LINES; i++)
                line = *handed_line(buffer, (thread + 1) % threads, line);
            seconds += cf_host_now() - start;
        }
    }
    return fmax(seconds / threads, 1e-9);
}

double cf_calibration_handover(cf_calibration *calibration, int threads) {
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++)
        seconds[i] = hand_over(calibration->buffer, threads);
    return cf_stats_middle(seconds, REPEATS);
}

cf_status cf_calibration_prepare(cf_calibration *calibration, int threads) {
    if (threads > 1 && cf_openmp_threads_to_be_had(threads - 1) < threads - 1)
        return cf_fail(CF_ERR_MEMORY, "bench: cannot start %d threads", threads);
    if (calibration->buffer) return CF_OK;
    /* From the C library, so that the pages are the same under any allocator of ours. */
    calibration->buffer = malloc(BUFFER_BYTES);
    if (!calibration->buffer) return cf_fail(CF_ERR_MEMORY, "bench: out of memory");
    memset(calibration->buffer, 1, BUFFER_BYTES);
    return CF_OK;
}

void cf_calibration_free(cf_calibration *calibration) { free(calibration->buffer); }
