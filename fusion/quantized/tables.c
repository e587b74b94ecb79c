/* Elementwise work from one tensor of bytes and scalars to other bytes has just 256 results, as a
 * quantised sigmoid or SiLU has. The same ops on 0 to 255 fill a table, so a lookup has their bits.
 */
#include "fusion/decompose/emit.h"
#include "fusion/planner.h"

/* A lookup is a kernel of its own, which pays from so many costly ops on so many elements. */
enum { LEAST_COST = 2, LEAST_ELEMENTS = 16 << 10, LONGEST_CHAIN = 256, NONE = -1 };

/* The earliest tensor of bytes that a node is such a function of, or NONE; and the ops on the way,
 * with those on two paths counted twice. */
typedef struct {
    int source, length, cost;
} chain;

typedef struct {
    const cf_node *nodes;
    chain *chains;
    int *built;
    cf_emitter e;
} tabulator;

static bool is_byte(cf_dtype dtype) { return dtype == CF_U8 || dtype == CF_I8; }

static chain chain_to(const tabulator *self, int n) {
    const cf_node *node = &self->nodes[n];
    const chain fresh = {is_byte(node->dtype) && node->size >= LEAST_ELEMENTS ? n : NONE, 0, 0};
    if (node->slot >= 0 || !cf_op_is(node->op, CF_ELEMENTWISE) || cf_node_can_fail(node) ||
        node->probe || node->dtype == CF_F16) /* An f16 is watched for overflow. */
        return fresh;
    chain joined = {NONE, 1, cf_op_is(node->op, CF_COSTLY)};
    for (int i = 0; i < node->input_count; i++) {
        const cf_node *operand = &self->nodes[node->in[i]];
        const chain before = self->chains[node->in[i]];
        if (operand->size == 1) continue;
        if (before.source == NONE || (joined.source != NONE && joined.source != before.source) ||
            !cf_dims_equal(operand->shape, node->shape))
            return fresh;
        joined = (chain){before.source, joined.length + before.length, joined.cost + before.cost};
    }
    return joined.source == NONE || joined.length > LONGEST_CHAIN ? fresh : joined;
}

/* The chain's ops on `bytes` in place of its source. Repeats go when the graph is rewritten. */
static int on_every_byte(tabulator *self, int n, int bytes) {
    const cf_node *node = &self->nodes[n];
    if (node->size == 1) return cf_emit_reshape(&self->e, self->built[n], CF_NO_DIMS);
    if (self->chains[n].source == n) return bytes;
    int in[3];
    for (int i = 0; i < node->input_count; i++)
        in[i] = on_every_byte(self, node->in[i], bytes);
    cf_node copy = *node;
    copy.in = in;
    copy.shape = cf_emitted(&self->e, bytes)->shape;
    copy.size = cf_emitted(&self->e, bytes)->size;
    return cf_build(&self->e.builder, &copy);
}

static int look_up(tabulator *self, int n) {
    cf_emitter *e = &self->e;
    const cf_node *node = &self->nodes[n];
    const int source = self->chains[n].source;
    e->origin = node->origin;
    int counts = cf_emit(e, (cf_node){.op = CF_OP_IOTA, .dtype = CF_I32, .shape = CF_DIMS(256)});
    int table = on_every_byte(self, n, cf_emit_as(e, counts, self->nodes[source].dtype));
    return cf_emit(e, (cf_node){.op = CF_OP_GATHER,
                                .dtype = node->dtype,
                                .mode = CF_INDEX_SLICES,
                                .input_count = 2,
                                .in = (const int[]){table, self->built[source]},
                                .shape = node->shape,
                                .attrs = CF_DIMS(0)});
}

static bool is_tabulated(const tabulator *self, int n) {
    return is_byte(self->nodes[n].dtype) && self->chains[n].cost >= LEAST_COST;
}

cf_graph cf_tabulate(cf_planner *planner, const cf_graph *graph) {
    if (!planner->plan->settings.fusion) return *graph;
    tabulator self = {.nodes = graph->nodes, .chains = CF_NEW(planner->temp, chain, graph->count)};
    bool any = false;
    for (int n = 0; n < graph->count; n++) {
        self.chains[n] = chain_to(&self, n);
        any |= is_tabulated(&self, n);
    }
    if (!any) return *graph;
    self.built = CF_NEW(planner->temp, int, graph->count);
    self.e = (cf_emitter){.builder = cf_builder_new(planner->temp, planner->temp, 2 * graph->count),
                          .keep = planner->keep};
    for (int n = 0; n < graph->count; n++) {
        cf_node copy = cf_node_on(planner->temp, &graph->nodes[n], self.built);
        self.built[n] =
            is_tabulated(&self, n) ? look_up(&self, n) : cf_build(&self.e.builder, &copy);
    }
    return cf_builder_finish(&self.e.builder, graph, self.built);
}
