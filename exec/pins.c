/* Pins the constants that a run reads as they are stored. A matmul or a lookup sees to its own
 * weights, since it may read a packed form instead. */
#include "core/residence.h"
#include "exec/run.h"

typedef void (*pin_fn)(cf_buffer *buffer, cf_pin pin);

static void visit_call(const cf_run *run, const cf_call *call, bool is_matmul, pin_fn visit) {
    for (int i = 0; call && i < run->program->plan->graph.nodes[call->node].input_count; i++) {
        int node = call->in[i].node;
        if (node >= 0 && !(is_matmul && cf_run_weight(run, node)) &&
            !(i == 0 && cf_run_table(run, call)))
            visit(cf_run_constant(run, node), CF_PIN_RUN);
    }
}

static void visit_kernel(const cf_run *run, const cf_kernel *kernel, pin_fn visit) {
    for (int p = 0; kernel && p < kernel->stage_count; p++) {
        const cf_stage *stage = &kernel->stages[p];
        for (const cf_operand *arg = stage->args; arg < stage->args + stage->arg_count; arg++) {
            if (arg->home == CF_HOME_MEMORY) visit(cf_run_constant(run, arg->node), CF_PIN_RUN);
            visit_call(run, arg->gather, false, visit);
        }
    }
}

static bool has_anything_to_pin(const cf_run *run) {
    for (int i = 0; i < run->program->slotted_count; i++) {
        const cf_buffer *constant = cf_run_constant(run, run->program->slotted[i]);
        if (constant && cf_buffer_needs_pins(constant)) return true;
    }
    return false;
}

static void visit_steps(const cf_run *run, pin_fn visit) {
    if (!has_anything_to_pin(run)) return;
    const cf_plan *plan = run->program->plan;
    for (const cf_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        visit_kernel(run, step->prologue, visit);
        visit_kernel(run, step->between, visit);
        visit_kernel(run, step->kernel, visit);
        visit_call(run, step->first, true, visit);
        visit_call(run, step->call, step->kind != CF_STEP_LIBRARY, visit);
    }
}

void cf_run_pin_constants(const cf_run *run) { visit_steps(run, cf_buffer_pin); }
void cf_run_unpin_constants(const cf_run *run) { visit_steps(run, cf_buffer_unpin); }
