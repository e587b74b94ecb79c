/* One run of a program, as its steps see it. */
#ifndef CF_EXEC_RUN_H
#define CF_EXEC_RUN_H

#include "core/float_mode.h"
#include "exec/library/library.h"
#include "exec/matmul/held.h"
#include "exec/program.h"

typedef struct {
    const cf_program *program;
    const cf_frame *frame;
    cf_context context;
    char *workspace;
    char *scratch;         /* The program's scratch_bytes for each thread. */
    cf_held_product *held; /* By step, in a loop's body; or NULL. */
    atomic_bool faulted;   /* A loop found a value that is an error. */
} cf_run;

/* `scratch` has cf_program_scratch_bytes, and both are aligned. */
void cf_run_init(cf_run *run, const cf_program *program, const cf_frame *frame, char *scratch,
                 char *workspace);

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

/* The weight that a call picks whole rows of, or NULL. */
static inline cf_buffer *cf_run_table(const cf_run *run, const cf_call *call) {
    const cf_node *nodes = run->program->plan->graph.nodes, *node = &nodes[call->node];
    if (node->op != CF_OP_GATHER || node->mode != CF_INDEX_SLICES || node->attrs.at[0] != 0 ||
        call->in[0].node < 0 || nodes[node->in[0]].size == nodes[node->in[0]].shape.at[0])
        return NULL;
    return cf_run_weight(run, call->in[0].node);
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

/* With the data of its operands, and none of its own. */
void cf_bind_library_call(const cf_run *run, const cf_call *call, cf_library_call *bound);

static inline char *cf_source_address(const cf_run *run, const cf_source *source) {
    if (source->node < 0) return run->workspace; /* Empty, but a pointer is better than NULL. */
    return cf_run_address(run, source->node) +
           source->offset * cf_dtypes[run->program->plan->graph.nodes[source->node].dtype].size;
}

/* One thread at work on a kernel. */
typedef struct {
    cf_run *run;
    const cf_kernel *kernel;
    char *scratch;
} cf_worker;

static inline cf_worker cf_worker_of(cf_run *run, const cf_kernel *kernel, int thread) {
    return (cf_worker){run, kernel, run->scratch + (size_t)thread * run->program->scratch_bytes};
}

/* These two go around a thread's blocks. The first returns the flag for the second to put back. */
static inline bool cf_start_watching(const cf_worker *w) {
    return w->kernel->rounds_half && w->run->frame->overflow_faults && cf_overflow_swap(false);
}

static inline void cf_stop_watching(const cf_worker *w, bool before) {
    if (w->kernel->rounds_half && w->run->frame->overflow_faults && cf_overflow_swap(before))
        atomic_store_explicit(&w->run->faulted, true, memory_order_relaxed);
}

static inline void cf_call_loop(const cf_worker *worker, const cf_stage *stage,
                                const cf_loop_arg *args, int64_t rows, int64_t cols) {
    cf_loop_call call = {.args = args,
                         .rows = rows,
                         .cols = cols,
                         .streaming = worker->kernel->streaming && stage->streams,
                         .scratch = worker->scratch + worker->kernel->scratch_bytes};
    const cf_code *code = worker->run->program->loops[stage->loop]->code;
    if (code->run(code, &call))
        atomic_store_explicit(&worker->run->faulted, true, memory_order_relaxed);
}

/* Whole rows of a kernel that joins them (cf_join_short_rows). It uses `args` up. */
void cf_run_joined_rows(const cf_worker *worker, cf_loop_arg *args, int64_t rows);

/* Runs all of a kernel, on as many threads as it is worth. Fails only if it is cancelled. */
cf_status cf_kernel_run(cf_run *run, const cf_kernel *kernel);

/* Runs the part of a kernel that reads one tile of its matmul. `weights` takes the result of one
 * that makes a matmul's operand. */
void cf_kernel_run_tile(cf_run *run, const cf_kernel *kernel, int thread, const cf_tile *tile,
                        void *weights);

typedef struct {
    char *base;
    int64_t batch, row; /* Strides in bytes, as is `col`. */
    int32_t col, home;
} cf_bound_arg;

/* A kernel that runs on the tiles of a product, with its operands looked up if they allow that. */
typedef struct {
    cf_run *run;
    const cf_kernel *kernel;
    int arg_count;
    cf_bound_arg args[CF_MAX_LOOP_ARGS];
} cf_follower;

void cf_follower_init(cf_follower *follower, cf_run *run, const cf_kernel *kernel);

/* As cf_kernel_run_tile, for the cf_follower that is `shared`. */
void cf_follow(void *shared, int thread, const cf_tile *tile, void *result);

/* As cf_matmul_prepare and cf_matmul_run, for a step that has a prologue. Of product->b, only the
 * dtype and the walks count. */
typedef struct cf_panels_plan cf_panels_plan;
const cf_panels_plan *cf_panels_prepare(const cf_step *step, const cf_matmul_call *product,
                                        const cf_context *context, cf_arena *arena,
                                        size_t *scratch_bytes);
cf_status cf_panels_run(const cf_panels_plan *plan, cf_run *run, const cf_step *step,
                        const cf_matmul_call *product);

typedef struct cf_loop_program cf_loop_program;

/* What a step with a product or a loop settles before it first runs. */
union cf_prepared_step {
    const cf_matmul_plan *matmul;
    const cf_attention_plan *attention;
    const cf_panels_plan *panels;
    cf_loop_program *loop;
};

/* Sets the step's entry of program->prepared, and makes room for it in call_scratch_bytes. */
cf_status cf_step_prepare(cf_program *program, int index, const cf_context *context);
cf_status cf_step_run(cf_run *run, int index);

#endif
