/* Makes a new graph a node at a time. */
#ifndef CF_FUSION_BUILDER_H
#define CF_FUSION_BUILDER_H

#include "graph/graph.h"

typedef struct {
    cf_graph graph;
    int room;
    cf_arena *temp; /* For the nodes. */
    cf_arena *keep; /* For what they point to. */
    int *table;     /* Each node's index plus 1, by hash, for cf_build_shared. */
    int table_size;
} cf_builder;

cf_builder cf_builder_new(cf_arena *temp, cf_arena *keep, int expected);

/* Appends a copy of the node and its list of operands. Earlier pointers to nodes go stale. */
int cf_build(cf_builder *builder, const cf_node *node);

/* As cf_build, unless an equal node was made this way: then it returns that one. */
int cf_build_shared(cf_builder *builder, const cf_node *node);

/* An op on one node, with that node's shape. It points at `operand`. */
cf_node cf_unary_node(const cf_builder *builder, cf_op op, cf_dtype dtype, const int *operand,
                      int origin);

/* A copy of `node` that reads built[i] for each operand i. One with a slot reads nothing. */
cf_node cf_node_on(cf_arena *arena, const cf_node *node, const int *built);

/* The new graph, whose outputs are built[i] for each output i of the old one. */
cf_graph cf_builder_finish(cf_builder *builder, const cf_graph *old, const int *built);

/* The node itself if it has this dtype, and else a default cast of it. */
int cf_build_as(cf_builder *builder, int node, cf_dtype dtype);

#endif
