/* Hands a step to the part of the executor that prepares it, and then to the one that runs it. */
#include "core/memory.h"
#include "exec/iterate.h"
#include "exec/library/library.h"

_Static_assert((int)CF_MAX_LIBRARY_INPUTS <= CF_MAX_SOURCES, "a call holds every operand");

static cf_array array_of(const cf_node *node) {
    return (cf_array){NULL, node->dtype, node->shape, node->size};
}

/* With no data yet. Field by field, since a kernel's gather comes here for every block, and zeroing
 * it all takes longer than the rest. */
static void describe_call(const cf_program *program, const cf_call *call,
                          cf_library_call *described) {
    const cf_plan *plan = program->plan;
    const cf_node *node = &plan->graph.nodes[call->node];
    described->op = node->op;
    described->mode = node->mode;
    described->attrs = node->attrs;
    described->out = array_of(node);
    described->table = NULL;
    described->exponentials = node->op == CF_OP_ATTEND ? program->attend_loop->code : NULL;
    for (int i = 0; i < CF_MAX_LIBRARY_INPUTS; i++)
        described->in[i] =
            i < node->input_count ? array_of(&plan->graph.nodes[node->in[i]]) : (cf_array){0};
}

void cf_bind_library_call(const cf_run *run, const cf_call *call, cf_library_call *bound) {
    const cf_plan *plan = run->program->plan;
    describe_call(run->program, call, bound);
    bound->table = cf_run_table(run, call);
    for (int i = 0; i < plan->graph.nodes[call->node].input_count; i++)
        bound->in[i].data = cf_source_address(run, &call->in[i]);
}

static cf_status run_library_kernel(cf_run *run, const cf_call *call) {
    cf_library_call bound;
    cf_bind_library_call(run, call, &bound);
    bound.out.data = cf_run_address(run, call->node);
    return cf_library_run(&bound, &run->context);
}

/* Without a run, it has no data. */
static cf_matrix matrix_of(const cf_plan *plan, const cf_run *run, const cf_source *source) {
    bool stored = run && plan->places[source->node].storage != CF_IN_REGISTERS;
    return (cf_matrix){.data = stored ? cf_source_address(run, source) : NULL,
                       .dtype = plan->graph.nodes[source->node].dtype,
                       .batch = source->batch,
                       .outer = source->outer,
                       .inner = source->inner,
                       .weight = run ? cf_run_weight(run, source->node) : NULL};
}

static cf_matmul_call product_of(const cf_plan *plan, const cf_run *run, const cf_call *call) {
    const cf_node *node = &plan->graph.nodes[call->node];
    const int64_t *attrs = node->attrs.at;
    cf_matmul_call product = {.batch = attrs[0],
                              .m = attrs[1],
                              .n = attrs[2],
                              .k = attrs[3],
                              .dtype = node->dtype,
                              .a = matrix_of(plan, run, &call->in[0]),
                              .b = matrix_of(plan, run, &call->in[1]),
                              .op = node->op,
                              .attrs = cf_dims_of(attrs + 4, node->attrs.count - 4),
                              .mode = node->mode};
    for (int i = 2; i < node->input_count; i++)
        product.extras[i - 2] = matrix_of(plan, run, &call->in[i]);
    return product;
}

/* False for want of memory. */
static bool prepare_product(cf_plan *plan, const cf_step *step, const cf_context *context,
                            union cf_prepared_step *prepared, size_t *bytes) {
    cf_arena *arena = &plan->arena;
    cf_matmul_call product = product_of(plan, NULL, step->call);
    if (step->prologue)
        return (prepared->panels = cf_panels_prepare(step, &product, context, arena, bytes));
    cf_matmul_call first;
    if (step->first) first = product_of(plan, NULL, step->first);
    if (step->kind == CF_STEP_MATMUL) {
        product.producer = step->first ? &first : NULL;
        return (prepared->matmul = cf_matmul_prepare(&product, context, arena, bytes));
    }
    return (prepared->attention = cf_attention_prepare(&first, &product, context, arena, bytes));
}

cf_status cf_step_prepare(cf_program *program, int index, const cf_context *context) {
    const cf_step *step = &program->plan->steps[index];
    if (step->loop) /* Its first peer may have prepared it. */
        return cf_loop_body(program, index) ? CF_OK : cf_loops_prepare(program, index, context);
    size_t bytes = 0;
    if (step->kind == CF_STEP_LIBRARY) {
        cf_library_call call;
        if (program->plan->graph.nodes[step->call->node].op == CF_OP_ATTEND &&
            !program->attend_loop &&
            !(program->attend_loop = cf_attend_loop(&program->plan->settings)))
            return CF_ERR_MEMORY;
        describe_call(program, step->call, &call);
        bytes = cf_library_scratch(&call, context);
    } else if (step->kind != CF_STEP_KERNEL &&
               !prepare_product(program->plan, step, context, &program->prepared[index], &bytes)) {
        return CF_ERR_MEMORY;
    }
    if (bytes > program->call_scratch_bytes) program->call_scratch_bytes = cf_align(bytes);
    return CF_OK;
}

static void finish_tile(void *shared, int thread, const cf_tile *tile) {
    cf_follow(shared, thread, tile, NULL);
}

static cf_epilogue epilogue_of(cf_run *run, const cf_step *step, cf_follower *after) {
    if (!step->kernel) return (cf_epilogue){.out = cf_run_address(run, step->root)};
    cf_follower_init(after, run, step->kernel);
    return (cf_epilogue){.finish = finish_tile, .shared = after};
}

static cf_status run_held_product(cf_run *run, const cf_step *step, const cf_held_product *held) {
    cf_follower after;
    const cf_epilogue epilogue = epilogue_of(run, step, &after);
    cf_held_product_run(held, cf_source_address(run, &step->call->in[0]), &epilogue);
    return CF_OK;
}

static cf_status run_product(cf_run *run, int index) {
    const cf_plan *plan = run->program->plan;
    const cf_step *step = &plan->steps[index];
    const union cf_prepared_step prepared = run->program->prepared[index];
    cf_held_product *held = run->held ? &run->held[index] : NULL;
    if (held && held->kernel) return run_held_product(run, step, held);
    cf_matmul_call product = product_of(plan, run, step->call);
    if (step->prologue) return cf_panels_run(prepared.panels, run, step, &product);
    cf_follower after, between;
    const cf_epilogue epilogue = epilogue_of(run, step, &after);
    product.held = step->first ? NULL : held;
    if (!step->first) return cf_matmul_run(prepared.matmul, &product, &epilogue, &run->context);
    cf_follower_init(&between, run, step->between);
    cf_matmul_call first = product_of(plan, run, step->first);
    cf_handover handover = {cf_follow, &between};
    if (step->kind == CF_STEP_ATTENTION)
        return cf_attention_run(prepared.attention, &first, &handover, &product, &epilogue,
                                &run->context);
    product.producer = &first;
    product.handover = &handover;
    return cf_matmul_run(prepared.matmul, &product, &epilogue, &run->context);
}

cf_status cf_step_run(cf_run *run, int index) {
    const cf_step *step = &run->program->plan->steps[index];
    if (step->loop) return cf_loops_run(run, index);
    cf_status status = step->kind == CF_STEP_KERNEL    ? cf_kernel_run(run, step->kernel)
                       : step->kind == CF_STEP_LIBRARY ? run_library_kernel(run, step->call)
                                                       : run_product(run, index);
    bool faulted = atomic_load_explicit(&run->faulted, memory_order_relaxed);
    return status == CF_OK && faulted ? CF_ERR_VALUE : status;
}
