/* The passes that make a plan, in the order that they run. They allocate from arenas alone, which
 * jump back to cf_plan_new when memory runs out, so none of them checks an allocation. */
#ifndef CF_FUSION_PLANNER_H
#define CF_FUSION_PLANNER_H

#include "fusion/group.h"
#include "fusion/plan.h"

typedef struct {
    cf_plan *plan;
    cf_arena *keep; /* The plan's. */
    cf_arena *temp; /* Freed when planning ends. */
} cf_planner;

/* The graph with its products of dequantised tensors on integers, and less converting around them.
 */
cf_graph cf_keep_integers(cf_planner *planner, const cf_graph *graph);

/* The graph with every f16 and bf16 intermediate carried as f32. */
cf_graph cf_widen(cf_planner *planner, const cf_graph *graph);

/* The graph in which no f16 result with headroom overflows. */
cf_graph cf_give_headroom(cf_planner *planner, const cf_graph *graph);

/* The graph with the channels last in and between its convolutions. */
cf_graph cf_choose_layouts(cf_planner *planner, const cf_graph *graph);

/* The graph with no typed node left. */
cf_graph cf_decompose(cf_planner *planner, const cf_graph *graph);

/* The graph with its costly functions of one byte as lookups in tables. */
cf_graph cf_tabulate(cf_planner *planner, const cf_graph *graph);

/* The graph with its short reductions across rows as elementwise work. */
cf_graph cf_unroll_reductions(cf_planner *planner, const cf_graph *graph);

/* The graph in an order that puts independent loops next to each other. */
cf_graph cf_line_up_loops(cf_planner *planner, const cf_graph *graph);

/* Removes casts, duplicates and dead nodes, and sets plan->graph and most of plan->fates. */
void cf_rewrite(cf_planner *planner, const cf_graph *graph);

/* The fusion groups in the order that they run. Sets the reasons in plan->places. */
cf_group *cf_group_nodes(cf_planner *planner);

/* Lets matmuls take in the groups that only widen their right operands. */
void cf_attach_prologues(cf_planner *planner, cf_group *groups);

/* Lets depthwise convolutions take in the products that only they read. */
void cf_chain_products(cf_planner *planner, cf_group *groups);

/* Sets plan->steps. */
void cf_make_steps(cf_planner *planner, cf_group *groups);

/* The operands of a CF_ITEM_GATHER. */
const cf_call *cf_bind_gather(cf_planner *planner, const cf_item *item);

/* Lowers a group's items to stages of terms, and binds them. */
cf_kernel *cf_make_kernel(cf_planner *planner, cf_group *group);

/* Plans the body of a group that is a loop. The caller binds its operands. */
cf_loop_step *cf_plan_loop(cf_planner *planner, const cf_group *group);

/* Sets the steps' peers. */
void cf_find_loop_peers(cf_planner *planner);

/* Gives every node in memory its place. */
void cf_plan_memory(cf_planner *planner);

#endif
