/* Hands a step to the part of the executor that runs it. */
#include "exec/library/library.h"
#include "exec/run.h"

static const cf_node *node_at(const cf_run *run, int node) {
    return &run->program->plan->graph.nodes[node];
}

static char *source_address(const cf_run *run, const cf_source *source) {
    if (source->node < 0) return run->workspace; /* Empty, but a pointer is better than NULL. */
    return cf_run_address(run, source->node) +
           source->offset * cf_dtypes[node_at(run, source->node)->dtype].size;
}

static cf_array array_of(const cf_node *node, void *data) {
    return (cf_array){data, node->dtype, node->shape, node->size};
}

static cf_status run_library_kernel(cf_run *run, const cf_call *call) {
    const cf_node *node = node_at(run, call->node);
    cf_library_call bound = {.op = node->op,
                             .mode = node->mode,
                             .attrs = node->attrs,
                             .out = array_of(node, cf_run_address(run, call->node))};
    for (int i = 0; i < node->input_count; i++)
        bound.in[i] = array_of(node_at(run, node->in[i]), source_address(run, &call->in[i]));
    return cf_library_run(&bound, &run->context);
}

static cf_matrix matrix_of(const cf_run *run, const cf_source *source) {
    bool stored = run->program->plan->places[source->node].storage != CF_IN_REGISTERS;
    return (cf_matrix){.data = stored ? source_address(run, source) : NULL,
                       .dtype = node_at(run, source->node)->dtype,
                       .batch = source->batch,
                       .outer = source->outer,
                       .inner = source->inner,
                       .weight = cf_run_weight(run, source->node)};
}

static cf_matmul_call product_of(const cf_run *run, const cf_call *call) {
    const cf_node *node = node_at(run, call->node);
    const int64_t *attrs = node->attrs.at;
    cf_matmul_call product = {.batch = attrs[0],
                              .m = attrs[1],
                              .n = attrs[2],
                              .k = attrs[3],
                              .dtype = node->dtype,
                              .a = matrix_of(run, &call->in[0]),
                              .b = matrix_of(run, &call->in[1]),
                              .extra_count = node->input_count - 2,
                              .attrs = cf_dims_of(attrs + 4, node->attrs.count - 4)};
    for (int i = 0; i < product.extra_count; i++)
        product.extras[i] = matrix_of(run, &call->in[2 + i]);
    return product;
}

typedef struct {
    cf_run *run;
    const cf_kernel *kernel;
} follower;

static void weigh_tile(void *shared, int thread, const cf_tile *tile, void *weights) {
    const follower *next = shared;
    cf_kernel_run_tile(next->run, next->kernel, thread, tile, weights);
}

static void finish_tile(void *shared, int thread, const cf_tile *tile) {
    weigh_tile(shared, thread, tile, NULL);
}

static cf_status run_product(cf_run *run, const cf_step *step) {
    follower after = {run, step->kernel}, between = {run, step->weighing};
    cf_epilogue epilogue = step->kernel ? (cf_epilogue){.finish = finish_tile, .shared = &after}
                                        : (cf_epilogue){.out = cf_run_address(run, step->root)};
    cf_matmul_call product = product_of(run, step->call);
    if (step->prologue) return cf_run_by_panels(run, step, &product);
    if (!step->scores) return cf_matmul_run(&product, &epilogue, &run->context);
    cf_matmul_call scores = product_of(run, step->scores);
    return cf_attention_run(&scores, &(cf_weighing){weigh_tile, &between}, &product, &epilogue,
                            &run->context);
}

cf_status cf_step_run(cf_run *run, const cf_step *step) {
    cf_status status = step->kind == CF_STEP_KERNEL    ? cf_kernel_run(run, step->kernel)
                       : step->kind == CF_STEP_ROUTINE ? run_library_kernel(run, step->call)
                                                       : run_product(run, step);
    bool faulted = atomic_load_explicit(&run->faulted, memory_order_relaxed);
    return status == CF_OK && faulted ? CF_ERR_VALUE : status;
}
