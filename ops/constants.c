/* Constant folding. A folded tensor is simply evaluated, so every function that is recorded from it
 * later shares its values. */
#include "core/integers.h"
#include "ops/function.h"

/* Up to this size a constant is kept even if it outgrows what it was made from. */
enum { SMALL_BYTES = 32 << 10 };

/* For each node, the most memory that is read to make it. */
static int64_t *source_bytes(const cf_graph *graph, cf_arena *arena) {
    int64_t *bytes = CF_NEW(arena, int64_t, graph->count);
    for (int n = 0; bytes && n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        int64_t own = cf_node_bytes(node), read = node->slot >= 0 ? own : 0;
        for (int i = 0; i < node->input_count && read < own; i++)
            read = node->op == CF_OP_ASSEMBLE ? read + bytes[node->in[i]]
                                              : cf_max64(read, bytes[node->in[i]]);
        bytes[n] = cf_min64(read, own);
    }
    return bytes;
}

/* Views cost nothing to repeat. Widening or expanding a large constant would trade cheap arithmetic
 * for memory traffic. Wide precision would round a half-precision value by storing it. */
static bool worth_keeping(const cf_graph *graph, const cf_node *node, int64_t read,
                          const cf_settings *settings) {
    if (node->op == CF_OP_VIEW || node->op == CF_OP_PLACE) return false;
    if (settings->precision == CF_PRECISION_WIDE &&
        (node->dtype == CF_F16 || node->dtype == CF_BF16))
        return false;
    int64_t bytes = cf_node_bytes(node);
    return bytes <= SMALL_BYTES || (bytes <= read && !cf_node_is_exact_cast(graph, node));
}

cf_status cf_fold_constants(const cf_snapshot *snapshot, const cf_graph *graph,
                            const cf_settings *settings, cf_arena *arena, bool *folded) {
    const int64_t *read = source_bytes(graph, arena);
    bool *needed = CF_NEW(arena, bool, graph->count);
    cf_tensor **tensors = CF_NEW(arena, cf_tensor *, graph->count);
    if (!read || !needed || !tensors) return CF_ERR_MEMORY;
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]] = true;
    for (int n = graph->count - 1; n >= 0; n--) {
        const cf_node *node = &graph->nodes[n];
        if (!needed[n] || node->slot >= 0) continue;
        folded[n] = !snapshot->nodes[n].symbolic && worth_keeping(graph, node, read[n], settings);
        for (int i = 0; i < node->input_count && !folded[n]; i++)
            needed[node->in[i]] = true;
    }
    size_t count = 0;
    for (int n = 0; n < graph->count; n++)
        if (folded[n]) tensors[count++] = snapshot->nodes[n].tensor;
    return cf_eval_all(tensors, count);
}
