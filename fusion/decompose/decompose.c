/* Spells each typed node out as primitives, or as the node of a kernel that takes it whole. */
#include "fusion/decompose/emit.h"
#include "fusion/planner.h"

static cf_decomposer *const decomposers[CF_OP_COUNT] = {
    [CF_OP_ATTENTION] = cf_decompose_attention, [CF_OP_CONV] = cf_decompose_conv,
    [CF_OP_CONV_INT] = cf_decompose_conv,       [CF_OP_POOL] = cf_decompose_pool,
    [CF_OP_QUANTIZE] = cf_decompose_quantize,   [CF_OP_DEQUANTIZE] = cf_decompose_dequantize,
};

cf_graph cf_decompose(cf_planner *planner, const cf_graph *graph) {
    if (!cf_graph_has(graph, CF_TYPED)) return *graph;
    cf_emitter e = {.builder = cf_builder_new(planner->temp, planner->temp, 2 * graph->count),
                    .keep = planner->keep,
                    .tuned = planner->plan->settings.fusion};
    const bool *live = cf_graph_live(graph, planner->temp);
    int *built = CF_NEW(planner->temp, int, graph->count);
    for (int n = 0; n < graph->count; n++) {
        if (!live[n]) continue;
        cf_node node = cf_node_on(planner->temp, &graph->nodes[n], built);
        if (node.slot >= 0 || !cf_op_is(node.op, CF_TYPED)) {
            built[n] = cf_build(&e.builder, &node);
            continue;
        }
        e.origin = node.origin;
        e.why = CF_WHY_PRIMITIVES;
        built[n] = decomposers[node.op](&e, &node);
        cf_fate *fate = &planner->plan->fates[node.origin];
        if (!fate->decomposed) fate->decomposed = (uint8_t)e.why;
    }
    return cf_builder_finish(&e.builder, graph, built);
}
