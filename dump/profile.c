#include "core/error.h"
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

static cf_status time_runs(const cf_program *program, cf_frame frame, double budget,
                           cf_arena *arena, double *seconds) {
    size_t steps = (size_t)program->plan->step_count, runs = 0;
    size_t most = FEWEST_RUNS + MOST_SAMPLES / (steps + 1);
    if (most > MOST_RUNS) most = MOST_RUNS;
    double *samples = CF_NEW(arena, double, most *steps);
    if (!samples) return CF_ERR_MEMORY;
    CF_TRY(cf_program_run(program, &frame));
    for (double spent = 0; runs < FEWEST_RUNS || (runs < most && spent < budget); runs++) {
        frame.seconds = samples + runs * steps;
        CF_TRY(cf_program_run(program, &frame));
        for (size_t s = 0; s < steps; s++)
            spent += frame.seconds[s];
    }
    take_medians(samples, runs, steps, seconds);
    return CF_OK;
}

cf_status cf_profile(const cf_program *program, const cf_frame *frame, double budget,
                     double *seconds) {
    const cf_graph *graph = program->plan->recorded;
    cf_arena arena = {0};
    cf_buffer **buffers = CF_NEW(&arena, cf_buffer *, graph->output_count);
    void **outputs = CF_NEW(&arena, void *, graph->output_count);
    bool ready = buffers && outputs;
    for (int i = 0; ready && i < graph->output_count; i++) {
        buffers[i] =
            cf_buffer_new(frame->device, (size_t)cf_node_bytes(&graph->nodes[graph->outputs[i]]));
        ready = buffers[i] != NULL;
        if (ready) outputs[i] = buffers[i]->data;
    }
    cf_frame own = *frame;
    own.outputs = outputs;
    cf_status status = ready ? time_runs(program, own, budget, &arena, seconds) : CF_ERR_MEMORY;
    for (int i = 0; buffers && i < graph->output_count; i++)
        cf_buffer_release(buffers[i]);
    cf_arena_free(&arena);
    return status;
}
