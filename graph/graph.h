/* A graph as a flat array that belongs to one owner, which is what planning works on. */
#ifndef CF_GRAPH_GRAPH_H
#define CF_GRAPH_GRAPH_H

#include "core/arena.h"
#include "graph/op.h"

typedef struct {
    uint8_t op, dtype, mode;
    /* An op that can fail, asked instead for the bool "it would" of each element. Its attribute is
     * the dtype that it had. */
    bool probe;
    bool headroom; /* It reads and gives f16 values that may be past the range of f16. */
    /* Of a leaf that is one f32: it is +0, or positive and below 2^100; and it is +0. */
    bool tame, is_zero;
    bool repeats;   /* It is cheaper to compute in each kernel that reads it than to store. */
    bool laid_anew; /* A copy into another layout, which is of no use unless it is stored. */
    int input_count;
    const int *in; /* Earlier nodes. */
    cf_dims shape, attrs;
    int64_t size;
    /* Where a run finds its values, or -1. Every leaf has a slot, and so does a folded constant. A
     * leaf with an attribute is a known scalar, and that is its bits. */
    int slot;
    int origin;        /* The recorded node that it stands for. */
    cf_dtype_set fits; /* The dtypes that hold every value that it can have. */
} cf_node;

typedef struct {
    cf_node *nodes;
    int count;
    int *outputs;
    int output_count;
    int carried_outputs; /* So many outputs, the last, are wanted as the f32 that carries them. */
} cf_graph;

static inline int64_t cf_node_bytes(const cf_node *node) {
    return node->size * cf_dtypes[node->dtype].size;
}

static inline bool cf_node_can_fail(const cf_node *node) {
    if (node->probe) return false;
    if (node->op == CF_OP_CAST)
        return (node->mode & CF_CAST_MODE_MASK) == CF_CAST_CHECKED && !cf_is_float(node->dtype);
    return cf_op_is(node->op, CF_FAILS) ||
           (cf_op_is(node->op, CF_FAILS_ON_INT) && !cf_is_float(node->dtype));
}

static inline bool cf_node_is_cast(const cf_node *node) {
    return node->op == CF_OP_CAST || cf_op_is(node->op, CF_QUANTIZES);
}

static inline bool cf_node_has_headroom(const cf_node *node) {
    return node->headroom && node->dtype == CF_F16 && node->slot < 0;
}

/* Whether operands that fit f16 may give it a finite result that does not. */
static inline bool cf_node_may_overflow(const cf_graph *graph, const cf_node *node) {
    if (node->op == CF_OP_DEQUANTIZE) return true;
    if (node->op != CF_OP_CAST)
        return cf_op_is(node->op, CF_ELEMENTWISE) &&
               !cf_op_is(node->op, CF_NEVER_ROUNDS | CF_TYPED);
    return node->mode != CF_CAST_SATURATE &&
           !cf_dtype_holds(CF_F16, graph->nodes[node->in[0]].dtype);
}

/* Whether it is a view of all its operand's elements in their own order. */
bool cf_node_is_reshape(const cf_graph *graph, const cf_node *node);

/* Whether it is a cast that gives every value back unchanged. */
static inline bool cf_node_is_exact_cast(const cf_graph *graph, const cf_node *node) {
    return node->op == CF_OP_CAST && node->mode == CF_CAST_DEFAULT && !node->probe &&
           (graph->nodes[node->in[0]].fits & cf_dtype_bit(node->dtype));
}

/* Whether a node that is still to be computed has one of these traits. */
bool cf_graph_has(const cf_graph *graph, unsigned traits);

/* Whether a node with headroom rounds to f16, here or in the body of a loop. */
bool cf_graph_may_overflow(const cf_graph *graph);

/* How often each node is an operand or an output. */
int *cf_graph_readers(const cf_graph *graph, cf_arena *arena);

/* A flag for each node: whether an output depends on it. A node with a slot depends on nothing. */
bool *cf_graph_live(const cf_graph *graph, cf_arena *arena);

#endif
