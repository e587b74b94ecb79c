/* Chooses the order in which each tensor lies in memory. A convolution wants its channels last. The
 * ops after it keep them there for as long as they can, and one that cannot reads a transposed
 * view. Views cost nothing, so a region converts only at its ends, and inside the kernels that are
 * there.
 */
#include "fusion/decompose/emit.h"
#include "fusion/planner.h"
#include "graph/window.h"

enum { AS_RECORDED = -1, DECLINED = -1 };

/* The new node with an old one's values, and the old one's axis that lies last in it. */
typedef struct {
    int node, axis;
} laid_out;

typedef struct {
    const cf_graph *graph;
    laid_out *laid;
    const bool *fans_out;
    cf_emitter e;
} chooser;

/* Where the elements of this shape are, if `axis` lies last. */
static cf_region stored_region(cf_dims shape, int axis) {
    cf_region region;
    cf_region_whole(&region, shape);
    if (axis == AS_RECORDED) return region;
    cf_region_move_axis(&region, axis, shape.count - 1);
    cf_region_whole(&region, cf_extents_dims(&region.shape));
    cf_region_move_axis(&region, shape.count - 1, axis);
    return region;
}

/* An old node's values with leading axes of 1 up to `rank`, and then with `axis` last. */
static int arranged(chooser *self, int n, int rank, int axis) {
    const cf_node *node = &self->graph->nodes[n];
    laid_out laid = self->laid[n];
    if ((laid.axis == axis && node->shape.count == rank) ||
        (laid.axis == AS_RECORDED && node->size == 1 && node->shape.count < rank))
        return laid.node;
    cf_region view = stored_region(node->shape, laid.axis);
    while (view.shape.count < rank)
        cf_region_insert("layout", &view, 0, 1, 0);
    if (axis != AS_RECORDED) cf_region_move_axis(&view, axis, rank - 1);
    self->e.origin = node->origin;
    return cf_emit_region(&self->e, CF_OP_VIEW, laid.node, &view);
}

static int as_recorded(chooser *self, int n) {
    return arranged(self, n, self->graph->nodes[n].shape.count, AS_RECORDED);
}

/* A copy of `node` on the new operands `in`, whose shape has `axis` last. */
static laid_out build(chooser *self, cf_node node, const int *in, int axis) {
    node.in = in;
    if (axis != AS_RECORDED) {
        cf_region moved;
        cf_region_whole(&moved, node.shape);
        cf_region_move_axis(&moved, axis, node.shape.count - 1);
        node.shape.at =
            cf_arena_copy(self->e.keep, moved.shape.at, (size_t)node.shape.count, sizeof(int64_t));
    }
    return (laid_out){cf_build(&self->e.builder, &node), axis};
}

static laid_out keep_recorded(chooser *self, const cf_node *node) {
    cf_node copy = *node;
    if (node->slot >= 0) copy.input_count = 0;
    int *in = CF_NEW(self->e.builder.temp, int, copy.input_count);
    for (int i = 0; i < copy.input_count; i++) {
        const cf_node *operand = &self->graph->nodes[node->in[i]];
        in[i] = operand->op == CF_OP_PLACE ? keep_recorded(self, operand).node
                                           : as_recorded(self, node->in[i]);
    }
    return build(self, copy, in, AS_RECORDED);
}

/* Each of the following lays a node out to suit its operands, or declines. */
static const laid_out declined = {DECLINED, AS_RECORDED};

/* Channels first, the windows between a row's padded edges would not fill a vector, and each edge
 * would take a strided pass. */
static bool is_mostly_edges(const cf_node *pool) {
    const cf_sliding sliding = cf_sliding_of(pool->attrs.at);
    return sliding.rank > 1 && sliding.along[sliding.rank - 1].before > 0 &&
           pool->shape.at[pool->shape.count - 1] < CF_FEW_LANES &&
           pool->shape.at[1] >= CF_FEW_LANES;
}

/* Its rows fill most of their vectors, so transposing would cost more than it saves. */
static bool has_wide_planes(const chooser *self, const cf_node *conv) {
    const cf_sliding sliding = cf_sliding_of(conv->attrs.at);
    return cf_conv_suits_planes(conv, &self->graph->nodes[conv->in[1]], &sliding) &&
           2 * conv->shape.at[3] >= 3 * CF_FEW_LANES;
}

/* Other pools stay as they are. So does a depthwise convolution with wide planes, or too few
 * channels to fill a vector. */
static bool wants_channels_last(const chooser *self, const cf_node *node) {
    if (self->laid[node->in[0]].axis == 1) return true;
    if (node->op == CF_OP_POOL) return is_mostly_edges(node);
    const int64_t *weights = self->graph->nodes[node->in[1]].shape.at, groups = node->attrs.at[0];
    return node->mode & CF_CONV_TRANSPOSED || weights[1] > 1 || weights[0] > groups ||
           node->op == CF_OP_CONV_INT || (groups >= CF_FEW_LANES && !has_wide_planes(self, node));
}

/* A view's values in memory, for readers that would each transpose them. */
static int stored_anew(chooser *self, int view, const cf_node *original) {
    cf_node copy =
        cf_unary_node(&self->e.builder, CF_OP_COPY, original->dtype, &view, original->origin);
    copy.laid_anew = true;
    return cf_build(&self->e.builder, &copy);
}

static laid_out lay_windows(chooser *self, const cf_node *node) {
    if (!wants_channels_last(self, node)) return declined;
    int in[CF_MAX_SOURCES] = {arranged(self, node->in[0], node->shape.count, 1)};
    if (node->op == CF_OP_POOL && self->laid[node->in[0]].axis != 1)
        in[0] = stored_anew(self, in[0], &self->graph->nodes[node->in[0]]);
    for (int i = 1; i < node->input_count; i++)
        in[i] = as_recorded(self, node->in[i]);
    cf_node moved = *node;
    moved.mode |= CF_CHANNELS_LAST;
    return build(self, moved, in, 1);
}

static laid_out lay_elementwise(chooser *self, const cf_node *node) {
    int axis = AS_RECORDED, in[3];
    for (int i = 0; i < node->input_count && axis == AS_RECORDED; i++)
        if (cf_dims_equal(self->graph->nodes[node->in[i]].shape, node->shape))
            axis = self->laid[node->in[i]].axis;
    if (axis == AS_RECORDED) return declined;
    for (int i = 0; i < node->input_count; i++)
        in[i] = arranged(self, node->in[i], node->shape.count, axis);
    return build(self, *node, in, axis);
}

/* The region that a VIEW or a PLACE has in a tensor of `shape` whose `axis` lies last. False if no
 * strides describe it. */
static bool restride(chooser *self, const cf_node *node, cf_dims shape, int axis,
                     cf_region *region) {
    cf_map given = {.offset = node->attrs.at[0]};
    cf_space space = {.arena = self->e.builder.temp};
    for (int i = 0; i < node->shape.count; i++) {
        if (node->shape.at[i] > 1) given.stride[space.rank] = node->attrs.at[1 + i];
        cf_space_add_axis(&space, node->shape.at[i], 0);
    }
    space.maps = &given;
    const int rank = space.rank;
    const cf_map *map =
        cf_map_through(&space, &given, shape, stored_region(shape, axis).strides, 0);
    if (!map || space.rank != rank) return false;
    *region = (cf_region){.offset = map->offset};
    for (int i = 0, a = 0; i < node->shape.count; i++)
        cf_region_add_axis(region, node->shape.at[i], 1,
                           node->shape.at[i] > 1 ? map->stride[a++] : 0);
    return true;
}

/* As a model does that moves its channels last for a few ops of its own, and then back. */
static bool puts_channels_first(const cf_node *view) {
    const int64_t *strides = view->attrs.at + 1;
    return view->shape.count > 2 && view->shape.at[1] > 1 && strides[1] == 1;
}

/* A view that merges the channels with what follows them, as a group norm's does. Several readers
 * would each transpose the tensor, and a part of its channels at a time, so it is done once. */
static laid_out view_of_copy(chooser *self, const cf_node *node) {
    int copy = stored_anew(self, as_recorded(self, node->in[0]), &self->graph->nodes[node->in[0]]);
    return build(self, *node, &copy, AS_RECORDED);
}

static laid_out lay_view(chooser *self, const cf_node *node) {
    laid_out from = self->laid[node->in[0]];
    const cf_node *operand = &self->graph->nodes[node->in[0]];
    cf_region view;
    if (from.axis == AS_RECORDED && !puts_channels_first(node)) return declined;
    if (!restride(self, node, operand->shape, from.axis, &view))
        return from.axis != AS_RECORDED && node->size == operand->size &&
                       self->fans_out[node - self->graph->nodes]
                   ? view_of_copy(self, node)
                   : declined;
    int axis = AS_RECORDED;
    for (int i = 0; i < view.shape.count - 1; i++)
        if (view.strides[i] == 1 && view.strides[view.shape.count - 1] != 1) axis = i;
    if (axis != AS_RECORDED) cf_region_move_axis(&view, axis, view.shape.count - 1);
    self->e.origin = node->origin;
    return (laid_out){cf_emit_region(&self->e, CF_OP_VIEW, from.node, &view), axis};
}

static laid_out lay_assembly(chooser *self, const cf_node *node) {
    const cf_node *nodes = self->graph->nodes;
    const int rank = node->shape.count;
    int axis = AS_RECORDED;
    for (int i = 0; i < node->input_count && axis == AS_RECORDED; i++)
        if (nodes[nodes[node->in[i]].in[0]].shape.count == rank)
            axis = self->laid[nodes[node->in[i]].in[0]].axis;
    if (axis == AS_RECORDED) return declined;
    int *places = CF_NEW(self->e.builder.temp, int, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const cf_node *place = &nodes[node->in[i]];
        cf_region region;
        if (place->shape.count != rank || place->size == 0 ||
            !restride(self, place, node->shape, axis, &region))
            return declined;
        cf_region_move_axis(&region, axis, rank - 1);
        int piece = arranged(self, place->in[0], rank, axis);
        self->e.origin = place->origin;
        places[i] = cf_emit_region(&self->e, CF_OP_PLACE, piece, &region);
    }
    return build(self, *node, places, axis);
}

static cf_dims keep_attrs(chooser *self, cf_dims attrs) {
    return cf_dims_of(cf_arena_copy(self->e.keep, attrs.at, (size_t)attrs.count, sizeof *attrs.at),
                      attrs.count);
}

/* Along the channels, or along what comes after them. A reduction has one order in any layout. */
static laid_out lay_reduction(chooser *self, const cf_node *node) {
    laid_out from = self->laid[node->in[0]];
    if (from.axis == AS_RECORDED) return declined;
    cf_dims shape = self->graph->nodes[node->in[0]].shape;
    int64_t before = cf_extent_product(shape, 0, from.axis), channels = shape.at[from.axis];
    int64_t outer = node->attrs.at[0], extent = node->attrs.at[1], inner = node->attrs.at[2];
    cf_node moved = *node;
    if (outer == before && extent == channels) {
        moved.attrs = keep_attrs(self, CF_DIMS(outer * inner, extent, 1));
        return build(self, moved, &from.node, AS_RECORDED);
    }
    if (outer % (before * channels) || from.axis >= node->shape.count ||
        !cf_dims_equal(cf_dims_of(shape.at, from.axis + 1),
                       cf_dims_of(node->shape.at, from.axis + 1)))
        return declined;
    moved.attrs = keep_attrs(self, CF_DIMS(outer / channels, extent, inner * channels));
    return build(self, moved, &from.node, from.axis);
}

/* Whole slices along another axis, as a resize takes them. */
static laid_out lay_gather(chooser *self, const cf_node *node) {
    laid_out from = self->laid[node->in[0]];
    int64_t axis = node->attrs.at[0];
    if (from.axis == AS_RECORDED || node->mode != CF_INDEX_SLICES || axis == from.axis)
        return declined;
    /* A filter's taps are a second axis of indices. They are summed along whole vectors. */
    const int index_axes = self->graph->nodes[node->in[1]].shape.count;
    bool filters = index_axes == 2 && axis > from.axis && node->shape.at[from.axis] >= CF_FEW_LANES;
    if (index_axes != 1 && !filters) return declined;
    cf_node moved = *node;
    moved.attrs = keep_attrs(self, CF_DIMS(axis - (axis > from.axis)));
    return build(self, moved, (int[]){from.node, as_recorded(self, node->in[1])}, from.axis);
}

static laid_out lay_out(chooser *self, const cf_node *node) {
    if (node->slot >= 0 || node->size == 0) return declined;
    switch (node->op) {
    case CF_OP_CONV:
    case CF_OP_CONV_INT:
    case CF_OP_POOL: return lay_windows(self, node);
    case CF_OP_VIEW: return lay_view(self, node);
    case CF_OP_ASSEMBLE: return lay_assembly(self, node);
    case CF_OP_REDUCE: return lay_reduction(self, node);
    case CF_OP_GATHER: return lay_gather(self, node);
    default: return cf_op_is(node->op, CF_ELEMENTWISE) ? lay_elementwise(self, node) : declined;
    }
}

/* Whether each node has several readers, itself or through views. */
static const bool *find_fans(const cf_graph *graph, cf_arena *arena) {
    const int *readers = cf_graph_readers(graph, arena);
    bool *fans_out = CF_NEW(arena, bool, graph->count);
    for (int n = graph->count - 1; n >= 0; n--) {
        fans_out[n] |= readers[n] > 1;
        if (graph->nodes[n].op == CF_OP_VIEW) fans_out[graph->nodes[n].in[0]] |= fans_out[n];
    }
    return fans_out;
}

cf_graph cf_choose_layouts(cf_planner *planner, const cf_graph *graph) {
    if (!planner->plan->settings.fusion || !cf_graph_has(graph, CF_WINDOWED)) return *graph;
    chooser self = {graph,
                    CF_NEW(planner->temp, laid_out, graph->count),
                    find_fans(graph, planner->temp),
                    {.builder = cf_builder_new(planner->temp, planner->temp, 2 * graph->count),
                     .keep = planner->keep}};
    const bool *live = cf_graph_live(graph, planner->temp);
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        if (!live[n] || node->op == CF_OP_PLACE) continue; /* Its assembly lays a piece out. */
        self.laid[n] = lay_out(&self, node);
        if (self.laid[n].node == DECLINED) self.laid[n] = keep_recorded(&self, node);
    }
    int *built = CF_NEW(planner->temp, int, graph->count);
    for (int i = 0; i < graph->output_count; i++)
        built[graph->outputs[i]] = as_recorded(&self, graph->outputs[i]);
    return cf_builder_finish(&self.e.builder, graph, built);
}
