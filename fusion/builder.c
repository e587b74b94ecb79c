#include "fusion/builder.h"

#include "graph/tensor.h"

#include <string.h>

cf_builder cf_builder_new(cf_arena *temp, cf_arena *keep, int expected) {
    int room = expected + expected / 4 + 8;
    return (cf_builder){.graph.nodes = cf_arena_reserve(temp, (size_t)room, sizeof(cf_node)),
                        .room = room,
                        .temp = temp,
                        .keep = keep};
}

int cf_build(cf_builder *builder, const cf_node *node) {
    cf_graph *graph = &builder->graph;
    if (graph->count == builder->room) {
        builder->room *= 2;
        graph->nodes = memcpy(CF_NEW(builder->temp, cf_node, builder->room), graph->nodes,
                              (size_t)graph->count * sizeof(cf_node));
    }
    cf_node *copy = &graph->nodes[graph->count];
    *copy = *node;
    copy->in = cf_arena_copy(builder->keep, node->in, (size_t)node->input_count, sizeof(int));
    return graph->count++;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

/* Leaves are told apart by their slots, except for known scalars, which go by their bits. */
static int identity(const cf_node *node) { return node->attrs.count ? -1 : node->slot; }

static uint64_t hash_node(const cf_node *node) {
    uint64_t hash = mix((uint64_t)node->op << 16 | (uint64_t)node->dtype << 8 | node->mode,
                        (uint64_t)identity(node) << 24);
    uint64_t operands = 0; /* A sum, so that the order of commuting operands does not count. */
    for (int i = 0; i < node->input_count; i++)
        operands += mix(1, (uint64_t)node->in[i]);
    for (int i = 0; i < node->attrs.count; i++)
        hash = mix(hash, (uint64_t)node->attrs.at[i]);
    return mix(mix(hash, operands), (uint64_t)node->size);
}

static bool equal_nodes(const cf_node *a, const cf_node *b) {
    if (a->op != b->op || a->dtype != b->dtype || a->mode != b->mode || a->probe != b->probe ||
        identity(a) != identity(b) || a->input_count != b->input_count ||
        !cf_dims_equal(a->shape, b->shape) || !cf_dims_equal(a->attrs, b->attrs))
        return false;
    if (cf_op_is(a->op, CF_COMMUTES) && a->in[0] == b->in[1] && a->in[1] == b->in[0]) return true;
    for (int i = 0; i < a->input_count; i++)
        if (a->in[i] != b->in[i]) return false;
    return true;
}

static int *entry_for(const cf_builder *builder, const cf_node *node) {
    size_t mask = (size_t)builder->table_size - 1, at = hash_node(node) & mask;
    while (builder->table[at] && !equal_nodes(&builder->graph.nodes[builder->table[at] - 1], node))
        at = (at + 1) & mask;
    return &builder->table[at];
}

static void grow_table(cf_builder *builder) {
    const int *old = builder->table;
    int old_size = builder->table_size;
    for (builder->table_size = 16; builder->table_size < 2 * builder->room;)
        builder->table_size *= 2;
    builder->table = CF_NEW(builder->temp, int, builder->table_size);
    for (int i = 0; i < old_size; i++)
        if (old[i]) *entry_for(builder, &builder->graph.nodes[old[i] - 1]) = old[i];
}

int cf_build_shared(cf_builder *builder, const cf_node *node) {
    if (builder->table_size < 2 * builder->room) grow_table(builder);
    int *entry = entry_for(builder, node);
    if (!*entry) *entry = cf_build(builder, node) + 1;
    return *entry - 1;
}

cf_node cf_unary_node(const cf_builder *builder, cf_op op, cf_dtype dtype, const int *operand,
                      int origin) {
    const cf_node *from = &builder->graph.nodes[*operand];
    return (cf_node){.op = (uint8_t)op,
                     .dtype = (uint8_t)dtype,
                     .input_count = 1,
                     .in = operand,
                     .shape = from->shape,
                     .size = from->size,
                     .slot = -1,
                     .origin = origin,
                     .fits = cf_dtype_holders(dtype)};
}

int cf_build_as(cf_builder *builder, int node, cf_dtype dtype) {
    if (builder->graph.nodes[node].dtype == dtype) return node;
    cf_node cast =
        cf_unary_node(builder, CF_OP_CAST, dtype, &node, builder->graph.nodes[node].origin);
    return cf_build_shared(builder, &cast);
}

static int *renumbered(cf_arena *arena, const int *nodes, int count, const int *built) {
    int *list = cf_arena_reserve(arena, (size_t)count, sizeof *list);
    for (int i = 0; i < count; i++)
        list[i] = built[nodes[i]];
    return list;
}

cf_node cf_node_on(cf_arena *arena, const cf_node *node, const int *built) {
    cf_node copy = *node;
    if (node->slot >= 0) copy.input_count = 0;
    copy.in = renumbered(arena, node->in, copy.input_count, built);
    return copy;
}

cf_graph cf_builder_finish(cf_builder *builder, const cf_graph *old, const int *built) {
    builder->graph.outputs = renumbered(builder->temp, old->outputs, old->output_count, built);
    builder->graph.output_count = old->output_count;
    return builder->graph;
}
