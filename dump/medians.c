/* The times that a dump of one plan gives its kernels. */
#include "core/memory.h"
#include "dump/dump.h"

#include <stdlib.h>

/* The first run packs weights and faults pages in, so one more than these is made. */
enum { FEWEST_RUNS = 3, MOST_RUNS = 200, MOST_SAMPLES = 1 << 21 };

static int by_time(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void take_medians(const double *samples, size_t runs, size_t steps, double *seconds) {
    for (size_t s = 0; s < steps; s++) {
        double times[MOST_RUNS];
        for (size_t run = 0; run < runs; run++)
            times[run] = samples[run * steps + s];
        qsort(times, runs, sizeof *times, by_time);
        seconds[s] = times[runs / 2];
    }
}

cf_status cf_time_steps(const cf_program *program, cf_frame frame, double budget, double *seconds) {
    size_t steps = (size_t)program->plan->step_count, runs = 0;
    size_t most = FEWEST_RUNS + MOST_SAMPLES / (steps + 1);
    if (most > MOST_RUNS) most = MOST_RUNS;
    double *samples = cf_calloc(most * steps + 1, sizeof *samples);
    if (!samples) return CF_ERR_MEMORY;
    cf_status status = cf_program_run(program, &frame);
    for (double spent = 0;
         status == CF_OK && (runs < FEWEST_RUNS || (runs < most && spent < budget)); runs++) {
        frame.seconds = samples + runs * steps;
        status = cf_program_run(program, &frame);
        for (size_t s = 0; s < steps; s++)
            spent += frame.seconds[s];
    }
    if (status == CF_OK) take_medians(samples, runs, steps, seconds);
    cf_free(samples);
    return status;
}
