/* A fusion group: the nodes that one kernel computes, each seen through a map. */
#ifndef CF_FUSION_GROUP_H
#define CF_FUSION_GROUP_H

#include "fusion/plan.h"
#include "fusion/space.h"

typedef enum {
    CF_ITEM_LOAD,    /* The node is in memory. */
    CF_ITEM_ALIAS,   /* The same values as in[0]: a view, or a cast that a matmul's load does. */
    CF_ITEM_OP,      /* An elementwise op. */
    CF_ITEM_REDUCE,  /* Of in[0], along the group's row axes. */
    CF_ITEM_PRODUCT, /* The group's matmul. */
    CF_ITEM_GATHER   /* An indexed load, from the table in[0] by the indices in[1]. */
} cf_item_kind;

/* One node as one group sees it. */
typedef struct cf_item {
    int node;
    int reader; /* A node that reads it here, or -1. */
    cf_item_kind kind;
    struct cf_group *group;
    const cf_map *map;
    struct cf_item *in[3];
    int stored_in;            /* The node whose memory it is written to, or -1. */
    const cf_map *store_map;  /* Into that node. */
    struct cf_item *next;     /* In its group, operands first. */
    struct cf_item *next_use; /* Of the same node. */
    int index;                /* In its group, once that is lowered. */
} cf_item;

typedef enum {
    CF_GROUP_KERNEL,
    CF_GROUP_LIBRARY,
    CF_GROUP_LOOP,
    CF_GROUP_MATRIX, /* A matmul's operand, which takes in views and exact casts alone. */
    CF_GROUP_WHOLE   /* An operand that must be contiguous in memory. */
} cf_group_kind;

typedef struct cf_group {
    cf_group_kind kind;
    int order; /* A higher one runs earlier. An operand has its reader's. */
    int root;
    cf_space space;
    cf_item *items;
    int weight; /* Its items and stores, which bound a loop's terms and arguments. */
    int stores;

    int64_t row_extent; /* Of its row axes together; 0 if it has none. */
    bool across;        /* See cf_reduces_across. */
    bool in_parts;      /* See cf_is_in_parts. */

    cf_item *product;
    cf_item *operands[CF_MAX_SOURCES]; /* Of its matmul or library kernel; NULL if empty. */
    struct cf_group *owner;            /* For an operand, the group that reads it. */
    bool indexed;                      /* It is an operand of an indexed load. */
    cf_item *sole_use;                 /* Of its root, if that has just one. */
    cf_item **loop_operands;           /* As `operands`. */
    const int *results; /* By output of a loop's body: the LOOP_RESULT that is needed, plus 1. */
    /* A group that makes an operand of this one's matmul, and runs inside this one: the first half
     * of attention or of a chain, or a dequantisation. */
    struct cf_group *feeder;
    bool handed_on;        /* It is another's feeder. */
    struct cf_group *next; /* In the order that they run. */
} cf_group;

/* Whether a matmul decides which part of it runs when. */
static inline bool cf_group_is_tiled(const cf_group *group) {
    return group->product || group->handed_on;
}

/* Whether it is the first step in reducing a long row. */
static inline bool cf_is_in_parts(const cf_node *node) {
    return node->op == CF_OP_REDUCE && node->attrs.count > 3;
}

static inline cf_item *cf_item_value(cf_item *item) {
    while (item->kind == CF_ITEM_ALIAS)
        item = item->in[0];
    return item;
}

/* A widening cast, or an exact one of a scalar, is cheaper to repeat wherever it is read than to
 * store. */
static inline bool cf_is_cheap_cast(const cf_graph *graph, const cf_node *node) {
    if (node->op != CF_OP_CAST || node->probe || cf_node_can_fail(node)) return false;
    int from = cf_dtypes[graph->nodes[node->in[0]].dtype].size, to = cf_dtypes[node->dtype].size;
    return from < to || ((from == to || node->size == 1) && cf_node_is_exact_cast(graph, node));
}

#endif
