/* A short reduction across rows would pass each element through a row of accumulators. Unrolled
 * into elementwise work on slices, in the same order, it keeps its sums in registers, and fuses
 * with whatever follows. The work that only it reads is sliced too, down to loads and gathers. */
#include "fusion/decompose/emit.h"
#include "fusion/planner.h"

/* The most nodes that the slices of one reduction may come to, and the least work worth that. */
enum { MOST_NODES = 64, LEAST_ELEMENTS = 4096 };

typedef struct {
    const cf_node *nodes;
    const int *readers;
    int *built;
    cf_emitter e;
    int from_last; /* The reduced axis, counted from the end, as broadcasting does. */
    int64_t size;  /* Of the reduction's operand. */
} unroller;

/* The reduced axis among a node's own, or -1 if it is broadcast along that. */
static int axis_in(const unroller *self, const cf_node *node) {
    int axis = node->shape.count - self->from_last;
    return axis >= 0 && node->shape.at[axis] > 1 ? axis : -1;
}

static bool is_private(const unroller *self, int n) {
    return self->readers[n] == 1 && self->nodes[n].slot < 0 && self->nodes[n].size == self->size;
}

static bool is_sliced_op(const unroller *self, int n) {
    const cf_node *node = &self->nodes[n];
    return is_private(self, n) && cf_op_is(node->op, CF_ELEMENTWISE) && !node->probe &&
           !node->laid_anew;
}

/* One whose first axis of indices is the reduced one. */
static bool is_sliced_gather(const unroller *self, int n) {
    const cf_node *node = &self->nodes[n];
    return is_private(self, n) && node->op == CF_OP_GATHER && node->mode == CF_INDEX_SLICES &&
           self->nodes[node->in[1]].shape.count > 0 && node->attrs.at[0] == axis_in(self, node);
}

/* How many nodes a slice takes. Too many, if slicing would send to memory what a reduction fuses.
 */
static int cost_of(const unroller *self, int n, int depth) {
    if (!is_sliced_op(self, n)) {
        while (self->nodes[n].op == CF_OP_VIEW && is_private(self, n))
            n = self->nodes[n].in[0];
        return is_sliced_op(self, n) ? MOST_NODES : 1;
    }
    int cost = depth < MOST_NODES ? 1 : MOST_NODES;
    for (int i = 0; i < self->nodes[n].input_count && cost < MOST_NODES; i++)
        cost += cost_of(self, self->nodes[n].in[i], depth + 1);
    return cost;
}

static int view_of_slice(unroller *self, int n, int axis, int position) {
    cf_region view;
    cf_region_whole(&view, self->nodes[n].shape);
    cf_region_narrow(&view, axis, position, 1, 1);
    return cf_emit_region(&self->e, CF_OP_VIEW, self->built[n], &view);
}

static int slice_of(unroller *self, int n, int position) {
    const cf_node *node = &self->nodes[n];
    const int axis = axis_in(self, node);
    if (axis < 0) return self->built[n];
    cf_node slice = cf_node_on(self->e.builder.temp, node, self->built);
    int *in = (int *)slice.in;
    if (is_sliced_gather(self, n))
        in[1] = view_of_slice(self, node->in[1], 0, position);
    else if (is_sliced_op(self, n))
        for (int i = 0; i < node->input_count; i++)
            in[i] = slice_of(self, node->in[i], position);
    else
        return view_of_slice(self, n, axis, position);
    int64_t *shape =
        cf_arena_copy(self->e.keep, node->shape.at, (size_t)node->shape.count, sizeof *shape);
    slice.size /= shape[axis];
    shape[axis] = 1;
    slice.shape.at = shape;
    return cf_build(&self->e.builder, &slice);
}

static bool is_short_and_across(const cf_node *node) {
    return node->op == CF_OP_REDUCE && node->slot < 0 && node->size >= LEAST_ELEMENTS &&
           node->attrs.at[1] > 1 && node->attrs.at[1] <= CF_FEW_LANES &&
           node->attrs.at[2] >= CF_FEW_LANES;
}

/* An operand with other readers is left alone: they may share a row kernel, as in a softmax. */
static bool suits(unroller *self, const cf_node *reduce) {
    if (!is_short_and_across(reduce) || self->readers[reduce->in[0]] > 1) return false;
    const cf_node *operand = &self->nodes[reduce->in[0]];
    const int64_t extent = reduce->attrs.at[1];
    int axis = operand->shape.count - 1;
    for (int64_t inner = 1;
         axis > 0 && (inner < reduce->attrs.at[2] || operand->shape.at[axis] == 1);)
        inner *= operand->shape.at[axis--];
    self->from_last = operand->shape.count - axis;
    self->size = operand->size;
    return operand->shape.at[axis] == extent &&
           cf_extent_product(operand->shape, 0, axis) == reduce->attrs.at[0] &&
           cost_of(self, reduce->in[0], 0) * extent <= MOST_NODES;
}

static int unroll(unroller *self, const cf_node *reduce) {
    const int extent = (int)reduce->attrs.at[1];
    int terms[CF_FEW_LANES];
    self->e.origin = reduce->origin;
    for (int i = 0; i < extent; i++)
        terms[i] = slice_of(self, reduce->in[0], i);
    return cf_emit_reshape(&self->e, cf_emit_fold(&self->e, reduce->mode, terms, extent),
                           reduce->shape);
}

cf_graph cf_unroll_reductions(cf_planner *planner, const cf_graph *graph) {
    bool any = false;
    for (int n = 0; n < graph->count; n++)
        any |= is_short_and_across(&graph->nodes[n]);
    if (!any || !planner->plan->settings.fusion) return *graph;
    unroller self = {.nodes = graph->nodes,
                     .readers = cf_graph_readers(graph, planner->temp),
                     .built = CF_NEW(planner->temp, int, graph->count),
                     .e = {.builder = cf_builder_new(planner->temp, planner->temp, graph->count),
                           .keep = planner->keep}};
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        if (suits(&self, node)) {
            self.built[n] = unroll(&self, node);
            cf_fate *fate = &planner->plan->fates[node->origin];
            if (!fate->decomposed) fate->decomposed = CF_WHY_PRIMITIVES;
        } else {
            cf_node copy = cf_node_on(planner->temp, node, self.built);
            self.built[n] = cf_build(&self.e.builder, &copy);
        }
    }
    return cf_builder_finish(&self.e.builder, graph, self.built);
}
