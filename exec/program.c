#include "core/cancel.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/observer.h"
#include "exec/iterate.h"
#include "exec/team.h"
#include "exec/tracer.h"

#include <string.h>

static cf_status compile_kernel(cf_program *program, const cf_kernel *kernel, bool follows_matmul) {
    if (!kernel) return CF_OK;
    const cf_settings *settings = &program->plan->settings;
    for (const cf_stage *stage = kernel->stages; stage < kernel->stages + kernel->stage_count;
         stage++) {
        cf_loop *loop =
            cf_loop_get(stage->terms, stage->term_count, settings->executor, settings->isa);
        if (!loop) return CF_ERR_MEMORY;
        program->loops[stage->loop] = loop;
        size_t bytes = kernel->scratch_bytes + cf_align(loop->code->scratch_bytes);
        if (bytes > program->scratch_bytes) program->scratch_bytes = bytes;
    }
    cf_context most = {.threads = settings->threads};
    int threads = follows_matmul ? most.threads : cf_threads_for(&most, kernel->nanoseconds);
    if (threads > program->threads) program->threads = threads;
    return CF_OK;
}

static cf_context context_of(const cf_settings *settings, char *scratch) {
    return (cf_context){settings->isa, settings->cpu_features, settings->threads, scratch};
}

cf_status cf_program_prepare(cf_program *program, cf_plan *plan) {
    *program = (cf_program){.plan = plan, .threads = 1};
    const cf_context context = context_of(&plan->settings, NULL);
    program->prepared = CF_NEW(&plan->arena, union cf_prepared_step, plan->step_count);
    program->loops = cf_calloc((size_t)plan->loop_count, sizeof *program->loops);
    program->slotted = CF_NEW(&plan->arena, int, plan->graph.count);
    if (!program->prepared || !program->loops || !program->slotted) return CF_ERR_MEMORY;
    for (int node = 0; node < plan->graph.count; node++)
        if (plan->places[node].storage == CF_IN_SLOT)
            program->slotted[program->slotted_count++] = node;
    for (const cf_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        CF_TRY(compile_kernel(program, step->prologue, true));
        CF_TRY(compile_kernel(program, step->between, true));
        CF_TRY(compile_kernel(program, step->kernel, step->call != NULL));
        CF_TRY(cf_step_prepare(program, (int)(step - plan->steps), &context));
    }
    return CF_OK;
}

cf_status cf_program_init(cf_program *program, const cf_graph *recorded,
                          const cf_settings *settings) {
    *program = (cf_program){.plan = cf_plan_new(recorded, settings)};
    cf_status status = program->plan ? cf_program_prepare(program, program->plan) : CF_ERR_MEMORY;
    if (status != CF_OK) cf_program_free(program);
    return status;
}

static void release_code(cf_program *program) {
    for (int s = 0; program->prepared && s < program->plan->step_count; s++)
        if (cf_loop_body(program, s)) release_code(cf_loop_body(program, s));
    for (int i = 0; program->loops && i < program->plan->loop_count; i++)
        cf_loop_release(program->loops[i]);
    cf_free(program->loops);
    cf_loop_release(program->attend_loop);
}

void cf_program_free(cf_program *program) {
    release_code(program);
    cf_plan_free(program->plan);
    *program = (cf_program){0};
}

static _Thread_local cf_tracer *current_tracer;

cf_tracer *cf_tracer_swap(cf_tracer *tracer) {
    cf_tracer *before = current_tracer;
    current_tracer = tracer;
    return before;
}

/* Tells the observer of a step that has just ended, by the labels of its nodes. */
static void report_step(cf_observer observer, const cf_run *run, int index, int64_t start) {
    enum { MOST_NAMES = 32 };
    const cf_plan *plan = run->program->plan;
    const cf_step *step = &plan->steps[index];
    const char *names[MOST_NAMES];
    cf_kernel_event event = {start, cf_nanoseconds(), names, 0};
    int leader = step->call ? step->call->node : step->root;
    for (int i = -1; run->frame->labels && i < step->nodes.count; i++) {
        int origin = plan->graph.nodes[i < 0 ? leader : step->nodes.at[i]].origin, seen = 0;
        const cf_text *label = run->frame->labels[origin];
        if (!label || event.node_count == MOST_NAMES) continue;
        while (seen < event.node_count && strcmp(names[seen], label->chars) != 0)
            seen++;
        if (seen == event.node_count) names[event.node_count++] = label->chars;
    }
    observer.kernel_ran(observer.context, &event);
}

/* Steps that ran side by side share their time. */
static void report_steps(cf_observer observer, const cf_run *run, int first, int end,
                         int64_t start) {
    double *seconds = run->frame->seconds;
    double each = (double)(cf_nanoseconds() - start) * 1e-9 / (end - first);
    for (int s = first; s < end; s++) {
        if (seconds) seconds[s] += each;
        if (observer.kernel_ran) report_step(observer, run, s, start);
    }
}

void cf_run_init(cf_run *run, const cf_program *program, const cf_frame *frame, char *scratch,
                 char *workspace) {
    char *for_calls = scratch + program->scratch_bytes * (size_t)program->threads;
    *run = (cf_run){.program = program,
                    .frame = frame,
                    .context = context_of(&program->plan->settings, for_calls),
                    .scratch = scratch,
                    .workspace = workspace};
}

/* A small run keeps its workspace on the stack, and allocates nothing. */
enum { STACK_BYTES = 24 << 10 };

cf_status cf_program_run_steps(const cf_program *program, const cf_frame *frame, int *failed_step) {
    const cf_plan *plan = program->plan;
    size_t scratch_bytes = cf_program_scratch_bytes(program);
    size_t bytes = scratch_bytes + (size_t)plan->workspace_bytes;
    _Alignas(CF_ALIGNMENT) char stack[STACK_BYTES];
    cf_buffer *heap = NULL;
    if (bytes > sizeof stack && !(heap = cf_buffer_new(frame->device, bytes))) return CF_ERR_MEMORY;
    char *memory = heap ? heap->data : stack;
    cf_run run;
    cf_run_init(&run, program, frame, memory, memory + scratch_bytes);
    cf_team_allow(frame->device, &plan->settings);
    cf_run_pin_constants(&run);
    cf_observer observer = cf_current_observer();
    cf_status status = CF_OK;
    cf_tracer *tracer = frame->names_faults ? NULL : current_tracer;
    const int number = tracer ? tracer->plan_starts(tracer, program, frame) : 0;
    const bool timed = frame->seconds || observer.kernel_ran;
    for (int s = 0, next; s < plan->step_count && status == CF_OK; s = next) {
        int64_t start = timed || tracer ? cf_nanoseconds() : 0;
        *failed_step = s;
        status = cf_step_run(&run, s);
        next = s + 1 + cf_steps_beside(program, s);
        if (tracer) tracer->steps_ran(tracer, number, plan, s, next, start);
        if (timed) report_steps(observer, &run, s, next, start);
        if (status == CF_OK && next < plan->step_count) status = cf_check_cancelled();
    }
    cf_run_unpin_constants(&run);
    cf_buffer_release(heap);
    return status;
}
