/* Constant folding. A folded tensor is simply evaluated, so every function that is recorded from it
 * later shares its values. A session records new tensors for each plan, so its plans share theirs
 * by other means. */
#include "core/author.h"
#include "core/error.h"
#include "core/integers.h"
#include "ops/function.h"
#include "ops/shared_constants.h"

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
    if (node->op == CF_OP_VIEW || node->op == CF_OP_PLACE || node->op == CF_OP_LOOP) return false;
    if (settings->precision == CF_PRECISION_WIDE &&
        (node->dtype == CF_F16 || node->dtype == CF_BF16))
        return false;
    int64_t bytes = cf_node_bytes(node);
    return bytes <= SMALL_BYTES || (bytes <= read && !cf_node_is_exact_cast(graph, node));
}

typedef struct {
    const cf_snapshot *snapshot;
    const cf_graph *graph;
    bool *worthy;
    const cf_derivation *derivations; /* NULL unless it is for a session's plan. */
} folding;

static bool is_shared(const folding *self, int n) {
    return self->derivations && cf_node_bytes(&self->graph->nodes[n]) > SMALL_BYTES;
}

static cf_status find_worthy(folding *self, const cf_settings *settings, cf_arena *arena) {
    const cf_graph *graph = self->graph;
    const int64_t *read = source_bytes(graph, arena);
    bool *large = CF_NEW(arena, bool, graph->count), any_large = false;
    if (!read || !large || !(self->worthy = CF_NEW(arena, bool, graph->count)))
        return CF_ERR_MEMORY;
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        self->worthy[n] = node->slot < 0 && !self->snapshot->nodes[n].symbolic &&
                          !self->snapshot->nodes[n].tensor->dequantized &&
                          worth_keeping(graph, node, read[n], settings);
        any_large |= large[n] = self->worthy[n] && cf_node_bytes(node) > SMALL_BYTES;
    }
    if (!any_large || cf_current_author() != CF_BY_MODEL) return CF_OK;
    self->derivations = cf_trace_constants(self->snapshot, graph, settings, large, arena);
    return self->derivations ? CF_OK : CF_ERR_MEMORY;
}

/* From the outputs back, so that what only a folded node reads is not kept. */
static void choose(const folding *self, bool *needed, bool *folded) {
    const cf_graph *graph = self->graph;
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]] = true;
    for (int n = graph->count - 1; n >= 0; n--) {
        const cf_node *node = &graph->nodes[n];
        if (!needed[n] || node->slot >= 0) continue;
        folded[n] = self->worthy[n] &&
                    (!is_shared(self, n) ||
                     cf_claim_constant(&self->derivations[n], self->snapshot->nodes[n].tensor));
        for (int i = 0; i < node->input_count && !folded[n]; i++)
            needed[node->in[i]] = true;
    }
}

cf_status cf_fold_constants(const cf_snapshot *snapshot, const cf_graph *graph,
                            const cf_settings *settings, cf_arena *arena, bool *folded) {
    folding self = {.snapshot = snapshot, .graph = graph};
    bool *needed = CF_NEW(arena, bool, graph->count);
    cf_tensor **tensors = CF_NEW(arena, cf_tensor *, graph->count);
    if (!needed || !tensors) return CF_ERR_MEMORY;
    CF_TRY(find_worthy(&self, settings, arena));
    choose(&self, needed, folded);
    size_t count = 0;
    for (int n = 0; n < graph->count; n++)
        if (folded[n]) tensors[count++] = snapshot->nodes[n].tensor;
    CF_TRY(cf_eval_all(tensors, count));
    for (int n = 0; n < graph->count; n++)
        if (folded[n] && is_shared(&self, n) && !snapshot->nodes[n].tensor->overflowed)
            CF_TRY(cf_share_constant(&self.derivations[n], snapshot->nodes[n].tensor));
    return CF_OK;
}
