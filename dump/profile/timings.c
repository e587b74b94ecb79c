#include "dump/profile/timings.h"

#include "core/cancel.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/memory.h"
#include "dump/arithmetic.h"
#include "exec/tracer.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FEWEST_RUNS = 3, ENOUGH_RUNS = 21, MOST_RUNS = 500 };
enum { MOST_PLANS = 1000, MOST_EVENTS_OF_A_RUN = 1000000 };

typedef struct {
    cf_tracer tracer;
    cf_timings *timings;
    const cf_dump_options *describing;
    size_t plan_room, kernel_room, event_room;
    cf_timed_run run;
    /* When the run started, moved on by the time spent here since: that is no part of it. */
    int64_t origin;
    cf_status status; /* A tracer cannot end a run, so it keeps its first error for afterwards. */
} stopwatch;

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes, size, hash);
}

static void hash_plan(const cf_plan *plan, const cf_frame *frame, cf_timed_plan *into) {
    uint64_t outline = mix(0, &plan->settings, sizeof plan->settings), extents = 0;
    for (int n = 0; n < plan->recorded->count; n++) {
        const cf_node *node = &plan->recorded->nodes[n];
        const cf_text *label = frame->labels[n];
        outline = mix(outline, (uint8_t[]){node->op, node->dtype, node->mode}, 3);
        if (label) outline = mix(outline, label->chars, strlen(label->chars));
        extents = mix(extents, &node->size, sizeof node->size);
    }
    for (const cf_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const int facts[] = {(int)step->kind, plan->graph.nodes[step->root].origin};
        outline = mix(outline, facts, sizeof facts);
    }
    into->outline = outline;
    into->extents = extents;
}

static cf_status add_plan(stopwatch *self, const cf_program *program, const cf_frame *frame,
                          cf_timed_plan plan) {
    cf_timings *all = self->timings;
    const int steps = program->plan->step_count;
    if (all->plan_count == MOST_PLANS) return CF_ERR_UNSUPPORTED;
    CF_TRY(cf_reserve(&all->plans, &self->plan_room, all->plan_count + 1, sizeof *all->plans));
    CF_TRY(cf_reserve(&all->kernels, &self->kernel_room, all->kernel_count + (size_t)steps,
                      sizeof *all->kernels));
    CF_TRY(cf_report_new(program, frame, NULL, self->describing, &plan.dump));
    plan.device = frame->device;
    plan.settings = program->plan->settings;
    plan.first_kernel = all->kernel_count;
    for (int s = 0; s < steps; s++) {
        cf_timed_kernel *kernel = &all->kernels[all->kernel_count++];
        *kernel = (cf_timed_kernel){.plan = (int)all->plan_count, .step = s};
        cf_classify_kernel(program->plan, &program->plan->steps[s], kernel);
    }
    all->plans[all->plan_count++] = plan;
    self->run.paused = true;
    return CF_OK;
}

static int plan_starts(cf_tracer *tracer, const cf_program *program, const cf_frame *frame) {
    stopwatch *self = (stopwatch *)tracer;
    cf_timings *all = self->timings;
    if (self->status != CF_OK || !program->plan->step_count) return 0;
    const int64_t start = cf_nanoseconds();
    cf_timed_plan plan = {0};
    hash_plan(program->plan, frame, &plan);
    size_t number = 0;
    while (number < all->plan_count && all->plans[number].outline != plan.outline)
        number++;
    if (number == all->plan_count)
        self->status = add_plan(self, program, frame, plan);
    else
        all->plans[number].shapes_vary |= all->plans[number].extents != plan.extents;
    self->origin += cf_nanoseconds() - start;
    return (int)number;
}

static void steps_ran(cf_tracer *tracer, int number, const cf_plan *plan, int first, int end,
                      int64_t start) {
    const int64_t now = cf_nanoseconds();
    stopwatch *self = (stopwatch *)tracer;
    cf_timings *all = self->timings;
    if (self->status != CF_OK) return;
    const size_t count = all->event_count + (size_t)(end - first);
    self->status = count - self->run.first_event > MOST_EVENTS_OF_A_RUN
                       ? CF_ERR_UNSUPPORTED
                       : cf_reserve(&all->events, &self->event_room, count, sizeof *all->events);
    for (int s = first; s < end && self->status == CF_OK; s++)
        all->events[all->event_count++] =
            (cf_timed_event){.kernel = all->plans[number].first_kernel + (size_t)s,
                             .lane = s - first,
                             .lanes = end - first,
                             .start = start - self->origin,
                             .end = now - self->origin,
                             .arithmetic = cf_step_arithmetic(plan, &plan->steps[s]),
                             .bytes = plan->steps[s].bytes};
    self->origin += cf_nanoseconds() - now;
}

/* With `tracer`, or else NULL. */
static cf_status time_run(stopwatch *self, cf_tracer *tracer, cf_status (*run)(void *),
                          void *argument) {
    CF_TRY(cf_check_cancelled());
    self->run = (cf_timed_run){.first_event = self->timings->event_count};
    cf_tracer *outer = cf_tracer_swap(tracer);
    self->origin = cf_nanoseconds();
    cf_status status = run(argument);
    self->run.nanoseconds = cf_nanoseconds() - self->origin;
    cf_tracer_swap(outer);
    self->run.event_count = self->timings->event_count - self->run.first_event;
    if (status != CF_OK || self->status == CF_OK) return status;
    if (self->status != CF_ERR_UNSUPPORTED) return self->status;
    return cf_fail(self->status,
                   "profile: it takes at most %d different plans, and %d kernels in one run",
                   MOST_PLANS, MOST_EVENTS_OF_A_RUN);
}

static int by_time(const void *left, const void *right) {
    const cf_timed_run *a = left, *b = right;
    if (a->paused != b->paused) return a->paused - b->paused;
    return (a->nanoseconds > b->nanoseconds) - (a->nanoseconds < b->nanoseconds);
}

static void choose_typical(cf_timings *all, cf_timed_run *unwatched) {
    size_t count = all->run_count;
    qsort(unwatched, count, sizeof *unwatched, by_time);
    const cf_timed_run *lower = &unwatched[(count - 1) / 2], *upper = &unwatched[count / 2];
    all->seconds = (double)(lower->nanoseconds + upper->nanoseconds) * 0.5e-9;
    qsort(all->runs, count, sizeof *all->runs, by_time);
    while (!all->runs[0].paused && all->runs[count - 1].paused)
        count--;
    const size_t left_out = (count + 1) / 4;
    all->typical = all->runs + left_out;
    all->typical_count = count - 2 * left_out;
}

/* With no budget given: a second, or up to eight for runs enough to give a steady median. */
static bool has_enough(const cf_timings *all, double spent, double budget) {
    const bool is_slow = spent > 2.0 * (double)all->run_count;
    if (all->run_count == MOST_RUNS || all->event_count > MOST_EVENTS_OF_A_RUN) return true;
    if (all->run_count < FEWEST_RUNS && !is_slow) return false;
    return spent >= (budget > 0 ? budget : all->run_count < ENOUGH_RUNS ? 8 : 1);
}

/* Watched and unwatched runs take turns, so that both see the same machine. */
cf_status cf_take_timings(cf_status (*run)(void *argument), void *argument,
                          const cf_dump_options *describing, cf_timings *all) {
    *all = (cf_timings){.runs = cf_calloc(2 * MOST_RUNS, sizeof *all->runs)};
    if (!all->runs) return CF_ERR_MEMORY;
    cf_timed_run *unwatched = all->runs + MOST_RUNS;
    stopwatch self = {.tracer = {plan_starts, steps_ran}, .timings = all, .describing = describing};
    CF_TRY(time_run(&self, NULL, run, argument));
    all->first_seconds = (double)self.run.nanoseconds * 1e-9;
    for (double spent = 0; !has_enough(all, spent, describing->profile_seconds);) {
        CF_TRY(time_run(&self, &self.tracer, run, argument));
        all->runs[all->run_count] = self.run;
        spent += (double)self.run.nanoseconds * 1e-9;
        CF_TRY(time_run(&self, NULL, run, argument));
        unwatched[all->run_count++] = self.run;
        spent += (double)self.run.nanoseconds * 1e-9;
    }
    choose_typical(all, unwatched);
    return CF_OK;
}

void cf_timings_free(cf_timings *timings) {
    for (size_t i = 0; i < timings->plan_count; i++)
        json_decref(timings->plans[i].dump);
    cf_free(timings->plans);
    cf_free(timings->kernels);
    cf_free(timings->events);
    cf_free(timings->runs);
}
