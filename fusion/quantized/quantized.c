#include "fusion/quantized/quantized.h"

#include "fusion/planner.h"

int cf_emit_on(cf_quantizer *self, const cf_node *node, int operand) {
    cf_node copy = cf_node_on(self->e.builder.temp, node, self->built);
    ((int *)copy.in)[0] = operand;
    copy.dtype = cf_emitted(&self->e, operand)->dtype;
    copy.fits = cf_dtype_holders(copy.dtype);
    copy.headroom = false;
    return cf_build(&self->e.builder, &copy);
}

static int apply_rule(cf_quantizer *self, const cf_node *node, bool optimise) {
    if (node->slot >= 0 || node->size == 0) return CF_DECLINED;
    self->e.origin = node->origin;
    switch (node->op) {
    case CF_OP_MATMUL:
    case CF_OP_CONV: return cf_product_on_integers(self, node);
    case CF_OP_QUANTIZE: return optimise ? cf_quantize_early(self, node) : CF_DECLINED;
    case CF_OP_GATHER: return optimise ? cf_dequantize_late(self, node) : CF_DECLINED;
    default: return CF_DECLINED;
    }
}

cf_graph cf_keep_integers(cf_planner *planner, const cf_graph *graph) {
    if (!cf_graph_has(graph, CF_QUANTIZES)) return *graph;
    int *built = CF_NEW(planner->temp, int, graph->count);
    cf_quantizer self = {graph->nodes,
                         built,
                         planner->plan->fates,
                         {.builder = cf_builder_new(planner->temp, planner->temp, graph->count),
                          .keep = planner->keep}};
    const bool *live = cf_graph_live(graph, planner->temp);
    for (int n = 0; n < graph->count; n++) {
        if (!live[n]) continue;
        built[n] = apply_rule(&self, &graph->nodes[n], planner->plan->settings.fusion);
        if (built[n] != CF_DECLINED) continue;
        cf_node node = cf_node_on(planner->temp, &graph->nodes[n], built);
        built[n] = cf_build(&self.e.builder, &node);
    }
    cf_graph kept = cf_builder_finish(&self.e.builder, graph, built);
    kept.carried_outputs = graph->carried_outputs;
    return kept;
}
