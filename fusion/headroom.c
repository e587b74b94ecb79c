/* The graph that runs under headroom once an f16 result has overflowed. Each f16 op works in f32,
 * as its lowering does anyway, and is followed by a rounding that leaves a value too large for f16
 * alone. So until something overflows, it has the bits of the graph as recorded. Like wide
 * precision it comes before any rewrite, and so fusion changes no bit of it. */
#include "fusion/builder.h"
#include "fusion/planner.h"

/* Whether a node's values are carried in f32, and may be past the range of its own dtype. */
static bool is_carried(const cf_graph *graph, const cf_node *node, const bool *carried) {
    if (node->slot >= 0 || node->dtype != CF_F16) return false;
    if (node->op == CF_OP_LOOP_RESULT) return true;
    if (!node->headroom) return false;
    if (cf_node_may_overflow(graph, node)) return true;
    if (node->op == CF_OP_QUANTIZE || (node->op == CF_OP_CAST && node->mode == CF_CAST_SATURATE))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (carried[node->in[i]]) return true;
    return false;
}

/* The pieces of an assembly all have its dtype. */
static const bool *find_carried(cf_arena *arena, const cf_graph *graph) {
    bool *carried = CF_NEW(arena, bool, graph->count);
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        carried[n] = is_carried(graph, node, carried);
        for (int i = 0; node->op == CF_OP_ASSEMBLE && i < node->input_count; i++)
            carried[node->in[i]] = carried[n];
    }
    return carried;
}

typedef struct {
    const cf_graph *graph;
    const bool *carried;
    int *carrier; /* The new node with each old one's values. */
    cf_builder builder;
} carrying;

static int operand_for(carrying *self, int n, int index) {
    const cf_node *node = &self->graph->nodes[n];
    int operand = node->in[index], from = self->carrier[operand];
    if (self->graph->nodes[operand].dtype != CF_F16) return from;
    if (node->op == CF_OP_LOOP)
        return index < cf_body_head_of(node)->carried ? cf_build_as(&self->builder, from, CF_F32)
                                                      : from;
    if (!node->headroom) return cf_build_as(&self->builder, from, CF_F16);
    bool takes_any = node->op == CF_OP_CAST || cf_op_is(node->op, CF_PRODUCT);
    bool in_f32 = self->carried[n] || (cf_op_is(node->op, CF_COMPARES) &&
                                       (self->carried[node->in[0]] || self->carried[node->in[1]]));
    return in_f32 && !takes_any ? cf_build_as(&self->builder, from, CF_F32) : from;
}

static int carry_node(carrying *self, int n) {
    cf_builder *builder = &self->builder;
    cf_node node = self->graph->nodes[n];
    if (node.slot >= 0) node.input_count = 0;
    bool rounds = self->carried[n] && cf_node_may_overflow(self->graph, &node);
    int *in = CF_NEW(builder->temp, int, node.input_count);
    for (int i = 0; i < node.input_count; i++)
        in[i] = operand_for(self, n, i);
    node.in = in;
    if (node.op == CF_OP_LOOP) node.mode |= CF_LOOP_HEADROOM;
    if (self->carried[n]) {
        node.dtype = CF_F32;
        node.fits = cf_dtype_holders(CF_F32);
    }
    if (!rounds) return cf_build(builder, &node);
    /* A cast by way of f32 would round twice. */
    int exact = node.op == CF_OP_CAST ? in[0] : cf_build(builder, &node);
    cf_node rounding = cf_unary_node(builder, CF_OP_ROUND_HALF, CF_F32, &exact, node.origin);
    return cf_build(builder, &rounding);
}

cf_graph cf_give_headroom(cf_planner *planner, const cf_graph *graph) {
    carrying self = {graph, find_carried(planner->temp, graph),
                     CF_NEW(planner->temp, int, graph->count),
                     cf_builder_new(planner->temp, planner->temp, 2 * graph->count)};
    for (int n = 0; n < graph->count; n++)
        self.carrier[n] = carry_node(&self, n);
    int *outputs = CF_NEW(planner->temp, int, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        int output = graph->outputs[i];
        bool whole = i >= graph->output_count - graph->carried_outputs;
        outputs[i] = cf_build_as(&self.builder, self.carrier[output],
                                 whole ? CF_F32 : graph->nodes[output].dtype);
    }
    self.builder.graph.outputs = outputs;
    self.builder.graph.output_count = graph->output_count;
    return self.builder.graph;
}
