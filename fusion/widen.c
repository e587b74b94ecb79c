/* Wide precision, as a change to the graph before anything else, so that fusion still changes no
 * bit. Leaves and the views of them stay narrow, and are widened where arithmetic first meets them.
 */
#include "fusion/builder.h"
#include "fusion/planner.h"

static bool is_half(cf_dtype dtype) { return dtype == CF_F16 || dtype == CF_BF16; }

/* The dtype in which `node` wants an operand that was recorded as `recorded`, and is now `carried`.
 */
static cf_dtype operand_dtype(const cf_node *node, int index, cf_dtype recorded, cf_dtype carried) {
    if (node->op == CF_OP_BITCAST || !is_half(recorded)) return recorded;
    if (node->op == CF_OP_LOOP) return index < cf_body_head_of(node)->carried ? CF_F32 : carried;
    bool takes_any = node->op == CF_OP_CAST || cf_op_is(node->op, CF_PRODUCT);
    return takes_any || cf_op_is(node->op, CF_PICKS) ? carried : CF_F32;
}

/* A saturating cast stays, because its clamp is something that the graph asked for. */
static cf_dtype result_dtype(const cf_builder *builder, const cf_node *node) {
    if (!is_half(node->dtype) || node->input_count == 0 || node->op == CF_OP_BITCAST ||
        node->op == CF_OP_QUANTIZE || (node->op == CF_OP_CAST && node->mode == CF_CAST_SATURATE))
        return node->dtype;
    return cf_op_is(node->op, CF_PICKS) ? builder->graph.nodes[node->in[0]].dtype : CF_F32;
}

static bool rounds(const cf_node *node) {
    return !cf_op_is(node->op, CF_PICKS) && node->op != CF_OP_PLACE && node->op != CF_OP_ASSEMBLE &&
           node->op != CF_OP_WHERE && node->op != CF_OP_COPY;
}

cf_graph cf_widen(cf_planner *planner, const cf_graph *graph) {
    cf_builder builder = cf_builder_new(planner->temp, planner->temp, graph->count);
    int *carrier = CF_NEW(planner->temp, int, graph->count);
    for (int n = 0; n < graph->count; n++) {
        cf_node node = graph->nodes[n];
        if (node.slot >= 0) node.input_count = 0;
        int *in = CF_NEW(planner->temp, int, node.input_count);
        for (int i = 0; i < node.input_count; i++) {
            int from = carrier[node.in[i]];
            in[i] = cf_build_as(&builder, from,
                                operand_dtype(&node, i, graph->nodes[node.in[i]].dtype,
                                              builder.graph.nodes[from].dtype));
        }
        node.in = in;
        if (node.op == CF_OP_LOOP) node.mode |= CF_LOOP_WIDE;
        cf_dtype dtype = result_dtype(&builder, &node);
        if (dtype != node.dtype) {
            planner->plan->fates[n].widened = rounds(&node);
            node.dtype = (uint8_t)dtype;
            node.fits = cf_dtype_holders(dtype);
        }
        carrier[n] = cf_build(&builder, &node);
    }
    builder.graph.output_count = graph->output_count;
    builder.graph.outputs = CF_NEW(planner->temp, int, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        int output = graph->outputs[i];
        builder.graph.outputs[i] =
            cf_build_as(&builder, carrier[output], graph->nodes[output].dtype);
    }
    return builder.graph;
}
