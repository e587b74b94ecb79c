/* The ways in which a node can enter a group. group.c decides which to try, and in what order. */
#ifndef CF_FUSION_JOIN_H
#define CF_FUSION_JOIN_H

#include "fusion/group.h"

/* The groups so far. Nodes enter them from the last to the first. */
typedef struct {
    cf_arena *arena;
    const cf_graph *graph;
    cf_item **uses;   /* For each node, the items through which groups read it. */
    cf_group *groups; /* In the order that they run. */
    int group_count;
} cf_grouping;

/* Computes a node inside the group of one of its uses, or says why it cannot. With `stored` it goes
 * to memory too. `reduce` is a REDUCE of as many elements that it is computed from, or NULL. */
cf_reason cf_join_reader(cf_grouping *self, cf_item *item, bool stored, const cf_node *reduce);

/* Makes a GATHER that has no other use an indexed load of its reader, if that pays. */
bool cf_join_gather(cf_grouping *self, cf_item *item);

/* Whether the group's last axis runs along consecutive elements of the node. */
bool cf_reads_in_order(const cf_item *item);

/* As cf_join_reader, for a view or a cheap cast, which every reader repeats. */
cf_reason cf_repeat_in_reader(cf_grouping *self, cf_item *item);

/* Computes an elementwise node beside another whose elements correspond to its own; or NULL. */
cf_item *cf_join_beside(cf_grouping *self, int n, const cf_item *relative);

/* The same for the first step of a long REDUCE, beside another over such rows; or NULL. */
cf_item *cf_join_parts(cf_grouping *self, int n, const cf_item *sibling);

/* These give a node a group of its own, which runs before all the others. */
cf_item *cf_start_kernel(cf_grouping *self, int n, cf_item *sole_use);
void cf_start_library_kernel(cf_grouping *self, int n);
void cf_start_loop(cf_grouping *self, int n, const int *results);

/* Makes every use of a node but one, which may be NULL, a load from memory. */
void cf_load_uses(cf_grouping *self, int n, const cf_item *except);

/* Writes an item to the memory of `node`: its own, or that of the assembly that it is a piece of.
 */
void cf_store_item(cf_item *item, int node);

#endif
