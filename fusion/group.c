/* Grouping walks the graph from the outputs back. A node joins the earliest of the groups that read
 * it, or else starts a group that runs before all the others. Either way it runs no later than any
 * reader, so groups never form a cycle, and each node is looked at once. */
#include "fusion/join.h"
#include "fusion/planner.h"

enum { MAX_USES_THROUGH_VIEWS = 64 };

typedef struct {
    bool output;
    int assembly;  /* For a piece, the ASSEMBLE that is needed, plus 1. */
    int read_by;   /* For a piece, the order of the first group that reads its ASSEMBLE. */
    int reduction; /* A REDUCE of as many elements that it is computed from, plus 1. */
    int product;   /* The last product that leads to it and to nothing else, plus 1. */
    int gathers;   /* How many GATHERs lead to it and to nothing else. */
    int family;    /* Union-find over nodes whose elements correspond one to one. */
    const cf_item *relative; /* For a family's head, the member that was grouped last. */
    const cf_item *in_parts; /* Likewise, the last long REDUCE of a member. */
    int *results;            /* For a LOOP that is needed, as in cf_group. */
} node_state;

typedef struct {
    const cf_graph *graph;
    cf_place *places;
    node_state *state;
    cf_grouping made;
    bool fuse;
} grouper;

static int family_of(grouper *self, int n) {
    node_state *state = self->state;
    while (state[n].family != n)
        n = state[n].family = state[state[n].family].family;
    return n;
}

static void find_relations(grouper *self) {
    const cf_graph *graph = self->graph;
    const int *readers = cf_graph_readers(graph, self->made.arena);
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        self->state[n].family = n;
        if (cf_op_is(node->op, CF_PRODUCT)) self->state[n].product = n + 1;
        self->state[n].gathers = node->op == CF_OP_GATHER;
        if (node->op == CF_OP_REDUCE) self->state[n].reduction = n + 1;
        if (!cf_op_is(node->op, CF_ELEMENTWISE) && node->op != CF_OP_PLACE &&
            !cf_node_is_reshape(graph, node))
            continue;
        for (int i = 0; i < node->input_count; i++) {
            int operand = node->in[i];
            if (graph->nodes[operand].size != node->size) continue;
            self->state[family_of(self, n)].family = family_of(self, operand);
            if (self->state[operand].reduction > self->state[n].reduction)
                self->state[n].reduction = self->state[operand].reduction;
            if (readers[operand] == 1) self->state[n].gathers += self->state[operand].gathers;
            if (readers[operand] == 1 && self->state[operand].product > self->state[n].product)
                self->state[n].product = self->state[operand].product;
        }
    }
}

static void explain(grouper *self, int n, cf_reason why, const cf_item *use_of) {
    if (self->places[n].why) return;
    self->places[n].why = (uint8_t)why;
    self->places[n].reader = use_of ? use_of->reader : -1;
}

/* The use in the group that runs first, if there is any. *alone says if it is the only one there.
 */
static cf_item *earliest_use(const grouper *self, int n, bool *alone) {
    cf_item *earliest = self->made.uses[n];
    *alone = true;
    for (cf_item *item = earliest ? earliest->next_use : NULL; item; item = item->next_use) {
        if (item->group->order < earliest->group->order) continue;
        *alone = item->group->order > earliest->group->order;
        if (*alone || item->group->owner) earliest = item;
    }
    return earliest;
}

/* Nodes that share an operand do not read each other, yet one kernel for both reads it once. */
static cf_item *join_relative(grouper *self, int n, const cf_item *first_use) {
    const cf_node *node = &self->graph->nodes[n];
    if (!self->fuse || !(cf_op_is(node->op, CF_ELEMENTWISE) || node->op == CF_OP_PLACE))
        return NULL;
    const cf_item *relative = self->state[family_of(self, n)].relative;
    int first_reader = first_use ? first_use->group->order : self->state[n].read_by;
    if (!relative || first_reader >= relative->group->order) return NULL;
    return cf_join_beside(&self->made, n, relative);
}

/* Long rows are read from memory, so reductions of the same ones share a pass. */
static cf_item *reduce_in_parts(grouper *self, int n, cf_item *first_use) {
    const cf_item **sibling = &self->state[family_of(self, self->graph->nodes[n].in[0])].in_parts;
    const int first_reader = first_use ? first_use->group->order : 0;
    cf_item *item = self->fuse && *sibling && first_reader < (*sibling)->group->order
                        ? cf_join_parts(&self->made, n, *sibling)
                        : NULL;
    if (!item) item = cf_start_kernel(&self->made, n, NULL);
    *sibling = item;
    return item;
}

/* Where two products meet, one has to be stored, and that is best done where it is narrow. */
static bool is_narrow_second_product(const grouper *self, const cf_item *use) {
    const cf_group *group = use->group;
    const cf_node *node = &self->graph->nodes[use->node];
    int own = self->state[use->node].product;
    int other = group->product ? group->product->node + 1 : self->state[group->root].product;
    return group->kind == CF_GROUP_KERNEL && own && other && own != other &&
           cf_dtypes[node->dtype].size < cf_dtypes[self->graph->nodes[own - 1].dtype].size;
}

static cf_reason join_first_reader(grouper *self, cf_item *first_use, bool alone, bool stored) {
    int n = first_use->node, reduction = self->state[n].reduction;
    if (self->places[n].why) return self->places[n].why; /* A view or cast has already found one. */
    if (!self->fuse) return CF_WHY_FUSION_OFF;
    /* Gathers come out in their own order, so it is their sum that is transposed, and not each. */
    bool transposes_gathers = self->state[n].gathers > 1 && !cf_reads_in_order(first_use) &&
                              first_use->group->kind == CF_GROUP_KERNEL;
    if (self->graph->nodes[n].laid_anew || transposes_gathers) return CF_WHY_LAYOUT;
    if (is_narrow_second_product(self, first_use)) return CF_WHY_SECOND_MATMUL;
    if (!alone && !first_use->group->owner) return CF_WHY_MANY_VIEWS;
    return cf_join_reader(&self->made, first_use, stored,
                          reduction ? &self->graph->nodes[reduction - 1] : NULL);
}

static void group_computed(grouper *self, int n) {
    node_state *state = &self->state[n];
    bool alone, in_memory = state->output || state->assembly;
    cf_item *first_use = earliest_use(self, n, &alone), *item = NULL;
    bool shared = in_memory || (first_use && self->made.uses[n]->next_use);
    if (first_use) {
        cf_reason why = join_first_reader(self, first_use, alone, shared);
        if (why) explain(self, n, why, first_use);
        item = why ? NULL : first_use;
        in_memory = why || shared;
    }
    cf_load_uses(&self->made, n, item);
    if (!item) item = join_relative(self, n, first_use);
    if (cf_is_in_parts(&self->graph->nodes[n])) item = reduce_in_parts(self, n, first_use);
    if (!item) item = cf_start_kernel(&self->made, n, shared ? NULL : first_use);
    if (in_memory) cf_store_item(item, state->assembly ? state->assembly - 1 : n);
    if (in_memory || !first_use)
        explain(self, n,
                state->output     ? CF_WHY_OUTPUT
                : state->assembly ? CF_WHY_PIECE
                : first_use       ? CF_WHY_SHARED
                                  : CF_WHY_CHECKED_WHOLE,
                NULL);
    self->state[family_of(self, n)].relative = item;
}

/* Views, widening casts and dequantised bytes go into every group that reads them. Leaves in the
 * node's list only the uses that could not take it. A chain that very many read would cost planning
 * time for each of them at every link, so it is cut, except where a link doubles the size, as only
 * a few can. */
static void repeat_in_readers(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    int count = 0;
    for (const cf_item *item = self->made.uses[n]; item; item = item->next_use)
        count++;
    bool crowded = count > MAX_USES_THROUGH_VIEWS && node->op == CF_OP_VIEW &&
                   self->graph->nodes[node->in[0]].op == CF_OP_VIEW &&
                   node->size < 2 * self->graph->nodes[node->in[0]].size;
    for (cf_item **link = &self->made.uses[n], *item; (item = *link);) {
        cf_reason why = crowded ? CF_WHY_SHARED : cf_repeat_in_reader(&self->made, item);
        if (why) {
            explain(self, n, why, item);
            link = &item->next_use;
        } else {
            *link = item->next_use;
        }
    }
}

static void group_library_kernel(grouper *self, int n) {
    cf_item *use = self->made.uses[n];
    if (self->fuse && self->graph->nodes[n].op == CF_OP_GATHER && use && !use->next_use &&
        !self->state[n].output && !self->places[n].why && cf_join_gather(&self->made, use))
        return;
    cf_load_uses(&self->made, n, NULL);
    explain(self, n, CF_WHY_LIBRARY, NULL);
    cf_start_library_kernel(&self->made, n);
}

/* It has no kernel of its own: each piece is stored into it by whatever computes that piece. */
static void group_assembly(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    bool alone;
    const cf_item *first_use = earliest_use(self, n, &alone);
    cf_load_uses(&self->made, n, NULL);
    explain(self, n, CF_WHY_PIECE, NULL);
    for (int i = 0; i < node->input_count; i++) {
        self->state[node->in[i]].assembly = n + 1;
        self->state[node->in[i]].read_by = first_use ? first_use->group->order : 0;
    }
}

/* It has no kernel either: its loop writes it. */
static void group_loop_result(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    const cf_body_head *head = cf_body_head_of(&self->graph->nodes[node->in[0]]);
    node_state *loop = &self->state[node->in[0]];
    cf_load_uses(&self->made, n, NULL);
    explain(self, n, CF_WHY_LOOP, NULL);
    if (!loop->results) loop->results = CF_NEW(self->made.arena, int, head->output_count);
    loop->results[node->attrs.at[0]] = n + 1;
}

static void group_node(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    const node_state *state = &self->state[n];
    /* An output is stored in any case, so one kernel computes it and the others read that. */
    if (node->op == CF_OP_VIEW ||
        (self->fuse && !state->output && (node->repeats || cf_is_cheap_cast(self->graph, node))))
        repeat_in_readers(self, n);
    bool needed = self->made.uses[n] || state->results || state->output || state->assembly ||
                  cf_node_can_fail(node);
    if (!needed || (node->size == 0 && !cf_op_is(node->op, CF_FAILS))) return;

    if (cf_op_is(node->op, CF_LEAF)) {
        cf_load_uses(&self->made, n, NULL);
    } else if (node->op == CF_OP_ASSEMBLE) {
        group_assembly(self, n);
    } else if (node->op == CF_OP_LOOP_RESULT) {
        group_loop_result(self, n);
    } else if (node->op == CF_OP_LOOP) {
        explain(self, n, CF_WHY_LOOP, NULL);
        cf_start_loop(&self->made, n, state->results);
    } else if (cf_op_is(node->op, CF_LIBRARY)) {
        group_library_kernel(self, n);
    } else {
        group_computed(self, n);
    }
}

cf_group *cf_group_nodes(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    const cf_graph *graph = &plan->graph;
    plan->places = CF_NEW(planner->keep, cf_place, graph->count);
    grouper self = {
        .graph = graph,
        .places = plan->places,
        .state = CF_NEW(planner->temp, node_state, graph->count),
        .made = {planner->temp, graph, CF_NEW(planner->temp, cf_item *, graph->count), NULL, 0},
        .fuse = plan->settings.fusion};
    for (int i = 0; i < graph->output_count; i++)
        self.state[graph->outputs[i]].output = true;
    find_relations(&self);
    for (int n = graph->count - 1; n >= 0; n--) {
        plan->places[n].reader = -1;
        group_node(&self, n);
    }
    return self.made.groups;
}
