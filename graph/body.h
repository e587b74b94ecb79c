/* A LOOP node's attributes, which spell its body out. So two loops are the same if their words are,
 * and whatever hashes, compares or copies nodes needs to know nothing of them.
 *
 * Its operands are the first carried values, the scanned tensors, and what else the body reads. The
 * body's outputs are the next carried values and the stacked entries, and each has a LOOP_RESULT.
 */
#ifndef CF_GRAPH_BODY_H
#define CF_GRAPH_BODY_H

#include "graph/snapshot.h"

/* A LOOP's mode. The planner sets the last two, with which it takes and gives f32 for f16, or for
 * f16 and bf16, and its body is planned in that precision. */
enum { CF_LOOP_MAY_OVERFLOW = 1, CF_LOOP_HEADROOM = 2, CF_LOOP_WIDE = 4 };

/* The attributes start with this. */
typedef struct {
    int64_t count, carried, scanned, reverse, conditional;
    int64_t node_count, slot_count, output_count;
} cf_body_head;

static inline const cf_body_head *cf_body_head_of(const cf_node *loop) {
    return (const cf_body_head *)loop->attrs.at;
}

/* In place of an operand: the slot holds the position. */
enum { CF_POSITION = -1 };

typedef struct {
    cf_graph graph;
    const int64_t *operands; /* For each slot, the LOOP's operand that it reads. */
    cf_text **labels;        /* By node. They lie in the attributes, and are never released. */
} cf_body;

/* `head` needs only its first row. The attributes are in `arena`. */
cf_status cf_body_write(cf_body_head head, const cf_snapshot *snapshot, const int64_t *operands,
                        cf_arena *arena, cf_dims *attrs);

/* It points into the attributes, and into `arena`. */
cf_status cf_body_read(const cf_node *loop, cf_arena *arena, cf_body *body);

#endif
