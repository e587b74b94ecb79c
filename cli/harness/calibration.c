#include "cli/harness/calibration.h"

#include "cli/harness/machine.h"
#include "cli/harness/stats.h"

#include <stdlib.h>
#include <string.h>

enum {
    REPEATS = 5,
    CHAINS = 12, /* Enough to hide the latency, so that a busy sibling thread shows. */
    COMPUTE_STEPS = 40000,
    BUFFER_BYTES = 64 << 20,
    SLICE_BYTES = 4 << 20,
    LINE_BYTES = 64
};

/* Explicit vectors leave a compiler nothing to choose, so a new compiler takes the same time. */
typedef float lanes __attribute__((vector_size(16)));

/* Hides the operands and keeps the result. gcc forgets the volatile of a local in a parallel
 * region, and would drop the whole loop. */
static volatile float opaque = 0.5f, sink;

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

static void compute(int threads) {
    float total = 0;
#pragma omp parallel num_threads(threads) reduction(+ : total)
    total += multiply_and_add(opaque);
    sink = total;
}

static char *buffer; /* Lasts as long as the process. */

static void stream(int threads) {
    static size_t start;
    const volatile char *slice = buffer + start;
    start = (start + SLICE_BYTES) % BUFFER_BYTES;
#pragma omp parallel for num_threads(threads) schedule(static)
    for (size_t at = 0; at < SLICE_BYTES; at += LINE_BYTES)
        (void)slice[at];
}

static double typical_seconds(void (*loop)(int threads), int threads) {
    double seconds[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        double start = machine_now();
        loop(threads);
        seconds[i] = machine_now() - start;
    }
    return stats_middle(seconds, REPEATS);
}

double calibration_compute(int threads) { return typical_seconds(compute, threads); }

double calibration_memory(int threads) {
    if (!buffer) buffer = memset(cli_need(malloc(BUFFER_BYTES)), 1, BUFFER_BYTES);
    return typical_seconds(stream, threads);
}
