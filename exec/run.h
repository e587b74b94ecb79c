/* One run of a program, as its steps see it. */
#ifndef CF_EXEC_RUN_H
#define CF_EXEC_RUN_H

#include "exec/matmul/matmul.h"
#include "exec/program.h"

typedef struct {
    const cf_program *program;
    const cf_frame *frame;
    cf_context context;
    char *workspace;
    char *scratch;       /* The program's scratch_bytes for each thread. */
    atomic_bool faulted; /* A loop found a value that is an error. */
} cf_run;

/* The constant that holds a planned node's values, or NULL. */
static inline cf_buffer *cf_run_constant(const cf_run *run, int node) {
    const cf_place *place = &run->program->plan->places[node];
    return place->storage == CF_IN_SLOT && place->at >= run->frame->input_count
               ? run->frame->constants[place->at - run->frame->input_count]
               : NULL;
}

/* The same, if many runs will read it. */
static inline cf_buffer *cf_run_weight(const cf_run *run, int node) {
    cf_buffer *constant = cf_run_constant(run, node);
    bool lasts = constant && (run->frame->constants_last || constant->flags & CF_BORROW_WEIGHT);
    return lasts ? constant : NULL;
}

/* The steps run between these two: see core/residence.h. */
void cf_run_pin_constants(const cf_run *run);
void cf_run_unpin_constants(const cf_run *run);

static inline char *cf_run_address(const cf_run *run, int node) {
    const cf_place *place = &run->program->plan->places[node];
    if (place->storage == CF_IN_WORKSPACE) return run->workspace + place->at;
    if (place->storage == CF_IN_PLAN) return (char *)run->program->plan->graph.nodes[node].attrs.at;
    if (place->storage == CF_IN_OUTPUT) return run->frame->outputs[place->at];
    const cf_buffer *constant = cf_run_constant(run, node);
    return constant ? constant->data : (char *)run->frame->inputs[place->at];
}

/* Runs all of a kernel, on as many threads as it is worth. Fails only if it is cancelled. */
cf_status cf_kernel_run(cf_run *run, const cf_kernel *kernel);

/* Runs the part of a kernel that reads one tile of its matmul. `weights` takes the result of one
 * that makes a matmul's operand. */
void cf_kernel_run_tile(cf_run *run, const cf_kernel *kernel, int thread, const cf_tile *tile,
                        void *weights);

/* As cf_matmul_prepare and cf_matmul_run, for a step that has a prologue. Of product->b, only the
 * dtype and the walks count. */
typedef struct cf_panels_plan cf_panels_plan;
const cf_panels_plan *cf_panels_prepare(const cf_step *step, const cf_matmul_call *product,
                                        const cf_context *context, cf_arena *arena,
                                        size_t *scratch_bytes);
cf_status cf_panels_run(const cf_panels_plan *plan, cf_run *run, const cf_step *step,
                        const cf_matmul_call *product);

/* What a step with a product settles before it first runs. */
union cf_prepared_step {
    const cf_matmul_plan *matmul;
    const cf_attention_plan *attention;
    const cf_panels_plan *panels;
};

/* Sets the step's entry of program->prepared, and makes room for it in call_scratch_bytes. */
cf_status cf_step_prepare(cf_program *program, int index, const cf_context *context);
cf_status cf_step_run(cf_run *run, int index);

#endif
