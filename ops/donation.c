/* Runs whose outputs lie in the memory of their inputs.
 *
 * An output is written straight over an input only if it assigns to a part of that input, which
 * nothing else reads. No order of the steps can then show the change, and the run may start again
 * from the top, as it does after an overflow or to name a fault. Any other output that meets an
 * input is computed aside, and copied at the end. */
#include "castfuse/ops.h"
#include "core/error.h"
#include "core/memory.h"
#include "ops/function.h"

#include <string.h>

/* As cf_graph_readers, which only a planner may call, since it has a way out for want of memory. */
static void count_readers(const cf_graph *graph, int *readers) {
    for (int i = 0; i < graph->output_count; i++)
        readers[graph->outputs[i]]++;
    for (const cf_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        for (int i = 0; i < node->input_count; i++)
            readers[node->in[i]]++;
}

static int input_under(const cf_function *function, const cf_node *node, const int *readers) {
    if (node->op != CF_OP_SCATTER || node->mode >> CF_UPDATE_SHIFT != CF_UPDATE_ASSIGN) return -1;
    const cf_node *old = &function->compiled->graph.nodes[node->in[0]];
    bool widened = function->compiled->settings.precision == CF_PRECISION_WIDE &&
                   (node->dtype == CF_F16 || node->dtype == CF_BF16);
    return old->op == CF_OP_PLACEHOLDER && readers[node->in[0]] == 1 && !widened ? old->slot : -1;
}

cf_status cf_find_updated_inputs(cf_function *function) {
    const cf_graph *graph = &function->compiled->graph;
    cf_arena temp = {0};
    int *readers = CF_NEW(&temp, int, graph->count);
    int *updated = CF_NEW(&function->compiled->arena, int, function->output_count);
    if (readers) count_readers(graph, readers);
    for (int i = 0; readers && updated && i < function->output_count; i++) {
        const cf_node *node = &graph->nodes[graph->outputs[i]];
        updated[i] = input_under(function, node, readers);
        if (updated[i] >= 0) readers[node->in[0]]++; /* The same output again is a copy. */
    }
    function->updated = readers ? updated : NULL;
    cf_arena_free(&temp);
    return function->updated ? CF_OK : CF_ERR_MEMORY;
}

int cf_function_updated_input(const cf_function *function, size_t output) {
    return function && output < (size_t)function->output_count ? function->updated[output] : -1;
}

static bool goes_aside(const cf_function *function, const void *const *inputs, int index,
                       const void *output) {
    const uintptr_t start = (uintptr_t)output, end = start + function->outputs[index].bytes;
    for (int i = 0; i < function->input_count; i++) {
        const uintptr_t input = (uintptr_t)inputs[i];
        if (input < end && start < input + function->inputs[i].bytes &&
            (i != function->updated[index] || input != start))
            return start < end;
    }
    return false;
}

static cf_status run_and_copy(const cf_function *function, const void *const *inputs,
                              void *const *outputs, void **targets, cf_buffer **aside) {
    for (int i = 0; i < function->output_count; i++) {
        targets[i] = outputs[i];
        if (!goes_aside(function, inputs, i, outputs[i])) continue;
        if (!(aside[i] = cf_buffer_new(function->device, function->outputs[i].bytes)))
            return CF_ERR_MEMORY;
        targets[i] = aside[i]->data;
    }
    CF_TRY(cf_run_function(function, inputs, targets));
    for (int i = 0; i < function->output_count; i++)
        if (aside[i]) memcpy(outputs[i], targets[i], function->outputs[i].bytes);
    return CF_OK;
}

cf_status cf_run_over_inputs(const cf_function *function, const void *const *inputs,
                             void *const *outputs) {
    int direct = 0;
    while (direct < function->output_count &&
           !goes_aside(function, inputs, direct, outputs[direct]))
        direct++;
    if (direct == function->output_count) return cf_run_function(function, inputs, outputs);

    void **targets = cf_calloc((size_t)function->output_count, sizeof *targets);
    cf_buffer **aside = cf_calloc((size_t)function->output_count, sizeof *aside);
    cf_status status =
        targets && aside ? run_and_copy(function, inputs, outputs, targets, aside) : CF_ERR_MEMORY;
    for (int i = 0; aside && i < function->output_count; i++)
        cf_buffer_release(aside[i]);
    cf_free(targets);
    cf_free(aside);
    return status;
}
