/* One pass in order, in which each node is rebuilt on its operands' replacements. */
#include "fusion/casts.h"
#include "fusion/nested.h"
#include "fusion/planner.h"
#include "graph/tensor.h"

typedef struct {
    cf_planner *planner;
    cf_builder builder;
    cf_fate *fates;
    bool optimise;
} rewriter;

/* A node that only moves values holds no others than its operands do. */
static cf_dtype_set values_fit(const cf_graph *graph, const cf_node *node) {
    const cf_node *nodes = graph->nodes;
    if (cf_op_is(node->op, CF_PICKS)) return nodes[node->in[0]].fits;
    if (node->op == CF_OP_WHERE) return nodes[node->in[1]].fits & nodes[node->in[2]].fits;
    if (node->op != CF_OP_PLACE && node->op != CF_OP_ASSEMBLE) return node->fits;
    cf_dtype_set common = node->input_count ? ~(cf_dtype_set)0 : node->fits;
    for (int i = 0; i < node->input_count; i++)
        common &= nodes[node->in[i]].fits;
    return common;
}

static cf_dims keep_dims(rewriter *self, cf_dims dims) {
    return cf_dims_of(
        cf_arena_copy(self->planner->keep, dims.at, (size_t)dims.count, sizeof *dims.at),
        dims.count);
}

/* A long row is reduced in parts, so that threads can share it and rounding errors grow slowly.
 * That is a part of the order of a sum, so it is done with fusion off too. A fourth attribute, the
 * length of a part, marks the node whose result is [outer, parts, inner]. */
static int build_reduction(rewriter *self, cf_node node) {
    int operand = node.in[0];
    node.in = &operand;
    while (node.attrs.count == 3 && node.attrs.at[1] > CF_ROW_PART) {
        int64_t outer = node.attrs.at[0], extent = node.attrs.at[1], inner = node.attrs.at[2];
        int64_t parts = cf_ceil_div(extent, CF_ROW_PART);
        cf_node partial = node;
        partial.attrs = keep_dims(self, CF_DIMS(outer, extent, inner, CF_ROW_PART));
        partial.shape = node.attrs = keep_dims(self, CF_DIMS(outer, parts, inner));
        partial.size = outer * parts * inner;
        operand = cf_build(&self->builder, &partial);
    }
    if (node.attrs.at[1] == 1) { /* Nothing to combine: it is a reshape. */
        int64_t *attrs = CF_NEW(self->planner->keep, int64_t, 1 + node.shape.count), dense = 1;
        for (int axis = node.shape.count - 1; axis >= 0; dense *= node.shape.at[axis--])
            attrs[1 + axis] = dense;
        node.op = CF_OP_VIEW;
        node.mode = 0;
        node.attrs = cf_dims_of(attrs, 1 + node.shape.count);
        self->fates[node.origin].why = CF_WHY_SAME_ELEMENTS;
    }
    return self->optimise ? cf_build_shared(&self->builder, &node)
                          : cf_build(&self->builder, &node);
}

static int build_node(rewriter *self, cf_node node, bool sole_reader) {
    cf_builder *builder = &self->builder;
    if (node.op == CF_OP_REDUCE) return build_reduction(self, node);
    if (!self->optimise) return cf_build(builder, &node);
    node.fits = values_fit(&builder->graph, &node);
    /* A piece belongs to one assembly, so neither is ever shared. */
    if (node.op == CF_OP_PLACE) return cf_build(builder, &node);
    if (node.op == CF_OP_CAST) return cf_build_cast(builder, self->fates, node, sole_reader);

    cf_fate *fate = &self->fates[node.origin];
    if (cf_node_is_reshape(&builder->graph, &node) &&
        cf_dims_equal(node.shape, builder->graph.nodes[node.in[0]].shape)) {
        fate->why = CF_WHY_SAME_ELEMENTS;
        return node.in[0];
    }
    int built = cf_build_before_cast(builder, self->fates, &node);
    if (built >= 0) return built;
    built = cf_build_shared(builder, &node);
    if (builder->graph.nodes[built].origin != node.origin && !cf_op_is(node.op, CF_LEAF)) {
        fate->why = CF_WHY_DUPLICATE;
        fate->other = builder->graph.nodes[built].origin;
    }
    return built;
}

static int build_assembly(rewriter *self, cf_node node, const cf_graph *old, const cf_node *was,
                          const int *readers) {
    bool *sole_readers = CF_NEW(self->planner->temp, bool, node.input_count);
    for (int i = 0; i < node.input_count; i++) {
        const int part = old->nodes[was->in[i]].in[0];
        sole_readers[i] = old->nodes[part].op == CF_OP_ASSEMBLE && readers[part] == 1;
    }
    node.fits = values_fit(&self->builder.graph, &node);
    return cf_build_flat_assembly(&self->builder, self->fates, node, sole_readers);
}

/* Returns each node's replacement, or -1. */
static int *build_nodes(rewriter *self, const cf_graph *graph) {
    cf_arena *temp = self->planner->temp;
    const bool *live = cf_graph_live(graph, temp);
    const int *readers = cf_graph_readers(graph, temp);
    int *replacement = CF_NEW(temp, int, graph->count);
    for (int n = 0; n < graph->count; n++) {
        replacement[n] = -1;
        if (!live[n]) continue;
        cf_node node = graph->nodes[n];
        if (node.slot >= 0 && !cf_op_is(node.op, CF_LEAF)) {
            node.op = CF_OP_DATA;
            node.mode = 0;
            node.input_count = 0;
            node.attrs = CF_NO_DIMS;
        }
        int few[CF_MAX_SOURCES];
        int *in = node.input_count <= CF_MAX_SOURCES ? few : CF_NEW(temp, int, node.input_count);
        for (int i = 0; i < node.input_count; i++)
            in[i] = replacement[node.in[i]];
        bool sole_reader = node.input_count == 1 && readers[node.in[0]] == 1;
        node.in = in;
        replacement[n] = node.op == CF_OP_ASSEMBLE && self->optimise
                             ? build_assembly(self, node, graph, &graph->nodes[n], readers)
                             : build_node(self, node, sole_reader);
    }
    return replacement;
}

/* The node under a chain of reshapes. `known` keeps each link's answer, plus 1, or a chain whose
 * links are all outputs would take quadratic time. */
static int without_reshapes(rewriter *self, int *known, int n) {
    const cf_graph *graph = &self->builder.graph;
    int end = n;
    while (!known[end] && cf_node_is_reshape(graph, &graph->nodes[end]))
        end = graph->nodes[end].in[0];
    int found = known[end] ? known[end] - 1 : end;
    for (; n != end; n = graph->nodes[n].in[0]) {
        self->fates[graph->nodes[n].origin].why = CF_WHY_SAME_ELEMENTS;
        known[n] = found + 1;
    }
    return found;
}

/* Each output gets a node that is computed for it alone, so none aliases a leaf or another. A shape
 * is only a name for the elements, so an output that is a reshape is whatever it reshapes. */
static void build_outputs(rewriter *self, const cf_graph *graph, const int *replacement) {
    cf_builder *builder = &self->builder;
    bool *taken = CF_NEW(self->planner->temp, bool, builder->graph.count);
    int *known = CF_NEW(self->planner->temp, int, builder->graph.count);
    builder->graph.output_count = graph->output_count;
    builder->graph.outputs = CF_NEW(self->planner->keep, int, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        int output = without_reshapes(self, known, replacement[graph->outputs[i]]);
        const cf_node *node = &builder->graph.nodes[output];
        if (cf_op_is(node->op, CF_LEAF) || taken[output]) {
            cf_node copy = cf_unary_node(builder, CF_OP_COPY, node->dtype, &output,
                                         graph->nodes[graph->outputs[i]].origin);
            output = cf_build(builder, &copy);
        } else {
            taken[output] = true;
        }
        builder->graph.outputs[i] = output;
    }
}

/* Makes the live nodes the plan's graph. Returns each node's index there, or -1. */
static int *keep_live_nodes(rewriter *self) {
    const cf_graph *built = &self->builder.graph;
    const bool *live = cf_graph_live(built, self->planner->temp);
    int *index = CF_NEW(self->planner->temp, int, built->count), count = 0;
    for (int n = 0; n < built->count; n++)
        index[n] = live[n] ? count++ : -1;

    cf_node *nodes = cf_arena_reserve(self->planner->keep, (size_t)count, sizeof *nodes);
    for (int n = 0; n < built->count; n++) {
        if (!live[n]) continue;
        int *in = (int *)built->nodes[n].in; /* The builder's own copy. */
        for (int i = 0; i < built->nodes[n].input_count; i++)
            in[i] = index[in[i]];
        nodes[index[n]] = built->nodes[n];
    }
    for (int i = 0; i < built->output_count; i++)
        built->outputs[i] = index[built->outputs[i]];
    self->planner->plan->graph = (cf_graph){nodes, count, built->outputs, built->output_count, 0};
    return index;
}

void cf_rewrite(cf_planner *planner, const cf_graph *graph) {
    cf_plan *plan = planner->plan;
    rewriter self = {planner, cf_builder_new(planner->temp, planner->keep, graph->count),
                     plan->fates, plan->settings.fusion};
    const int *replacement = build_nodes(&self, graph);
    build_outputs(&self, graph, replacement);
    const int *index = keep_live_nodes(&self);
    for (int n = 0; n < graph->count; n++) {
        cf_fate *fate = &plan->fates[graph->nodes[n].origin];
        int planned = replacement[n] < 0 ? -1 : index[replacement[n]];
        /* A typed node's values are those of the last node that it became. */
        if (planned >= 0 && (fate->planned < 0 || fate->decomposed)) fate->planned = planned;
    }
}
