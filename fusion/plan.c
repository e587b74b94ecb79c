#include "core/memory.h"
#include "fusion/planner.h"

bool cf_step_only_converts(const cf_plan *plan, const cf_step *step) {
    for (int i = 0; i < step->nodes.count; i++) {
        const cf_node *node = &plan->graph.nodes[step->nodes.at[i]];
        if (node->op != CF_OP_CAST && node->op != CF_OP_VIEW &&
            !cf_op_is(plan->recorded->nodes[node->origin].op, CF_QUANTIZES))
            return false;
    }
    return step->kind == CF_STEP_KERNEL;
}

static bool converts_for_another(const cf_plan *plan, const cf_step *step) {
    if (!cf_step_only_converts(plan, step)) return false;
    for (int i = 0; i < step->writes.count; i++)
        if (plan->places[step->writes.at[i]].storage == CF_IN_WORKSPACE) return true;
    return false;
}

/* A rewrite can only say why a node may go. Whether it went depends on its other readers. */
static void settle_fates(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    bool *runs = CF_NEW(planner->temp, bool, plan->recorded->count);
    for (const cf_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        cf_cast_fate fate = converts_for_another(plan, step) ? CF_CAST_STANDALONE : CF_CAST_FUSED;
        for (int i = 0; i < step->nodes.count; i++) {
            const cf_node *node = &plan->graph.nodes[step->nodes.at[i]];
            cf_fate *recorded = &plan->fates[node->origin];
            const cf_node *origin = &plan->recorded->nodes[node->origin];
            if (node->op != origin->op && (!recorded->decomposed || node->op == CF_OP_VIEW))
                continue;
            runs[node->origin] = true;
            if (cf_node_is_cast(origin) && recorded->cast < fate) recorded->cast = (uint8_t)fate;
        }
    }
    for (int n = 0; n < plan->recorded->count; n++) {
        const cf_node *node = &plan->recorded->nodes[n];
        cf_fate *fate = &plan->fates[n];
        bool assembled = node->op == CF_OP_ASSEMBLE && fate->planned >= 0 && !fate->why;
        if (runs[n] || assembled || cf_op_is(node->op, CF_LEAF)) {
            fate->why = fate->decomposed;
            fate->other = -1;
        } else if (!fate->why) {
            fate->why = CF_WHY_UNUSED;
        }
    }
}

static void run_passes(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    cf_graph graph = *plan->recorded;
    plan->fates = CF_NEW(planner->keep, cf_fate, graph.count);
    const bool *live = cf_graph_live(&graph, planner->temp);
    for (int n = 0; n < graph.count; n++) {
        bool folded = !live[n] || graph.nodes[n].slot >= 0;
        plan->fates[n] =
            (cf_fate){.why = folded ? CF_WHY_FOLDED : CF_WHY_NONE, .other = -1, .planned = -1};
    }
    graph = cf_keep_integers(planner, &graph);
    if (plan->settings.precision == CF_PRECISION_WIDE) graph = cf_widen(planner, &graph);
    if (plan->settings.precision == CF_PRECISION_HEADROOM)
        graph = cf_give_headroom(planner, &graph);
    graph = cf_choose_layouts(planner, &graph);
    graph = cf_decompose(planner, &graph);
    graph = cf_tabulate(planner, &graph);
    graph = cf_unroll_reductions(planner, &graph);
    graph = cf_line_up_loops(planner, &graph);
    cf_rewrite(planner, &graph);
    cf_group *groups = cf_group_nodes(planner);
    cf_attach_prologues(planner, groups);
    cf_chain_products(planner, groups);
    cf_make_steps(planner, groups);
    cf_find_loop_peers(planner);
    cf_plan_memory(planner);
    settle_fates(planner);
}

static bool try_passes(cf_planner *planner) {
    jmp_buf escape;
    planner->keep->escape = planner->temp->escape = &escape;
    if (setjmp(escape)) return false;
    run_passes(planner);
    return true;
}

cf_plan *cf_plan_new(const cf_graph *recorded, const cf_settings *settings) {
    cf_plan *plan = cf_malloc(sizeof *plan);
    if (!plan) return NULL;
    *plan = (cf_plan){.settings = *settings, .recorded = recorded};
    cf_arena temp = {0};
    bool planned = try_passes(&(cf_planner){plan, &plan->arena, &temp});
    plan->arena.escape = NULL;
    cf_arena_free(&temp);
    if (planned) return plan;
    cf_plan_free(plan);
    return NULL;
}

void cf_plan_free(cf_plan *plan) {
    if (!plan) return;
    for (cf_plan *body; (body = plan->bodies); cf_plan_free(body))
        plan->bodies = body->next_body;
    cf_arena_free(&plan->arena);
    cf_free(plan);
}

size_t cf_plan_bytes(const cf_plan *plan) {
    size_t bytes = plan->arena.total;
    for (const cf_plan *body = plan->bodies; body; body = body->next_body)
        bytes += cf_plan_bytes(body);
    return bytes;
}
