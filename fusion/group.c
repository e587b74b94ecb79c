/* Grouping walks the graph from the outputs back. A node joins the earliest of the groups that read
 * it, or else starts a group that runs before all the others. Either way it runs no later than any
 * reader, so groups never form a cycle, and each node is looked at once. */
#include "fusion/planner.h"

enum {
    MAX_WEIGHT = CF_MAX_LOOP_ARGS - 8, /* Leaves room for the node that crosses the line. */
    RECENT_USES = 16,
    MAX_USES_THROUGH_VIEWS = 64,
    MAX_HEAD_SIZE = 256
};

typedef struct {
    cf_item *uses;
    int output;    /* Nonzero if it is one. */
    int assembly;  /* For a piece, the ASSEMBLE that is needed, plus 1. */
    int read_by;   /* For a piece, the order of the first group that reads its ASSEMBLE. */
    int reduction; /* A REDUCE of as many elements that it is computed from, plus 1. */
    int family;    /* Union-find over nodes whose elements correspond one to one. */
    const cf_item *relative; /* For a family's head, the member that was grouped last. */
} node_state;

typedef struct {
    cf_arena *arena;
    const cf_graph *graph;
    cf_place *places;
    node_state *state;
    cf_group *groups;
    int group_count;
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
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        self->state[n].family = n;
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
        }
    }
}

static cf_group *new_group(grouper *self, cf_group_kind kind, int root, cf_group *owner) {
    cf_group *group = CF_NEW(self->arena, cf_group, 1);
    group->kind = kind;
    group->root = root;
    group->owner = owner;
    group->space.arena = self->arena;
    if (owner) {
        group->order = owner->order;
    } else {
        group->order = ++self->group_count;
        group->next = self->groups;
        self->groups = group;
    }
    return group;
}

static const cf_map *dense_map(cf_group *group) {
    return cf_map_along(&group->space, NULL, cf_space_all(&group->space), 1);
}

static cf_item *new_item(grouper *self, cf_group *group, int node, const cf_map *map, int reader) {
    cf_item *item = cf_arena_reserve(self->arena, 1, sizeof *item);
    *item = (cf_item){.node = node, .reader = reader, .group = group, .map = map, .stored_in = -1};
    group->weight++;
    return item;
}

/* Notes that a group reads a node. The search for the same use is bounded, to stay linear: a miss
 * costs a second load or a fusion, never a result. */
static cf_item *use(grouper *self, cf_group *group, int node, const cf_map *map, int reader) {
    cf_item **uses = &self->state[node].uses, *item = *uses;
    for (int i = 0; item && i < RECENT_USES; item = item->next_use, i++)
        if (item->group == group && item->map == map) return item;
    item = new_item(self, group, node, map, reader);
    item->next_use = *uses;
    return *uses = item;
}

/* Nodes are settled from last to first, so each group's list ends up with operands first. */
static void settle(cf_item *item, cf_item_kind kind) {
    item->kind = kind;
    item->next = item->group->items;
    item->group->items = item;
    if (kind == CF_ITEM_ALIAS) item->group->weight--;
}

static void store(cf_item *item, int node, const cf_map *map) {
    item->stored_in = node;
    item->store_map = map;
    item->group->weight++;
    item->group->stores++;
}

static void explain(grouper *self, int n, cf_reason why, const cf_item *use_of) {
    if (self->places[n].why) return;
    self->places[n].why = (uint8_t)why;
    self->places[n].reader = use_of ? use_of->reader : -1;
}

static void load_uses(grouper *self, int n, const cf_item *except) {
    for (cf_item *item = self->state[n].uses; item; item = item->next_use)
        if (item != except) settle(item, CF_ITEM_LOAD);
}

static cf_reason operand_reason(const cf_group *group) {
    return group->owner->kind == CF_GROUP_ROUTINE ? CF_WHY_ROUTINE_OPERAND : CF_WHY_MATMUL_OPERAND;
}

/* Each of the following puts a node into a group as `item`, or says why it cannot be. */

static cf_reason add_view(grouper *self, cf_item *item) {
    const cf_node *node = &self->graph->nodes[item->node];
    cf_group *group = item->group;
    const cf_map *map = cf_map_through(&group->space, item->map, node->shape, node->attrs.at + 1,
                                       node->attrs.at[0]);
    if (group->kind == CF_GROUP_WHOLE && !(map && cf_map_is_dense(&group->space, map)))
        return operand_reason(group);
    if (!map) return CF_WHY_TANGLED_VIEW;
    item->in[0] = use(self, group, node->in[0], map, item->reader);
    settle(item, CF_ITEM_ALIAS);
    return CF_WHY_NONE;
}

static cf_reason add_op(grouper *self, cf_item *item) {
    const cf_node *node = &self->graph->nodes[item->node];
    const cf_map *maps[3];
    for (int i = 0; i < node->input_count; i++) {
        const cf_node *operand = &self->graph->nodes[node->in[i]];
        maps[i] = operand->size == node->size ? item->map
                                              : cf_map_broadcast(&item->group->space, item->map,
                                                                 node->shape, operand->shape);
        if (!maps[i]) return CF_WHY_TANGLED_VIEW;
    }
    for (int i = 0; i < node->input_count; i++)
        item->in[i] = use(self, item->group, node->in[i], maps[i], item->node);
    settle(item, node->op == CF_OP_PLACE ? CF_ITEM_ALIAS : CF_ITEM_OP);
    return CF_WHY_NONE;
}

static cf_reason add_cheap_cast(grouper *self, cf_item *item) {
    const cf_node *node = &self->graph->nodes[item->node];
    cf_group *group = item->group;
    if (group->kind == CF_GROUP_KERNEL)
        return group->weight < MAX_WEIGHT ? add_op(self, item) : CF_WHY_KERNEL_FULL;
    /* A matmul loads any dtype that its own holds, whatever the values are known to be. */
    if (group->kind == CF_GROUP_WHOLE || !cf_node_is_exact_cast(self->graph, node) ||
        !cf_dtype_holds(node->dtype, self->graph->nodes[node->in[0]].dtype))
        return operand_reason(group);
    item->in[0] = use(self, group, node->in[0], item->map, item->reader);
    settle(item, CF_ITEM_ALIAS);
    return CF_WHY_NONE;
}

static void set_rows(cf_group *group, const cf_node *reduce) {
    group->row_extent = reduce->attrs.at[1];
    group->across = cf_reduces_across(reduce->attrs.at[1], reduce->attrs.at[2]);
}

static cf_reason add_reduction(grouper *self, cf_item *item) {
    const cf_node *node = &self->graph->nodes[item->node];
    int64_t outer = node->attrs.at[0], extent = node->attrs.at[1], inner = node->attrs.at[2];
    cf_group *group = item->group;
    cf_space *space = &group->space;
    if (group->row_extent
            ? group->row_extent != extent || group->across != cf_reduces_across(extent, inner) ||
                  (cf_map_axes(space, item->map) & cf_space_axes(space, CF_ROLE_ROW))
            : group->product != NULL)
        return CF_WHY_OTHER_ROWS;
    const cf_map *first = cf_map_through(space, item->map, CF_DIMS(outer, inner),
                                         (const int64_t[]){extent * inner, 1}, 0);
    if (!first || space->rank == CF_MAX_AXES) return CF_WHY_TANGLED_VIEW;
    if (!group->row_extent) cf_space_add_axis(space, extent, CF_ROLE_ROW);
    set_rows(group, node);
    const cf_map *row = cf_map_along(space, first, cf_space_axes(space, CF_ROLE_ROW), inner);
    item->in[0] = use(self, group, node->in[0], row, item->node);
    settle(item, CF_ITEM_REDUCE);
    return CF_WHY_NONE;
}

static cf_item *use_whole(grouper *self, cf_group *owner, int n, int reader) {
    if (self->graph->nodes[n].size == 0) return NULL;
    cf_group *group = new_group(self, CF_GROUP_WHOLE, n, owner);
    cf_space_add_axis(&group->space, self->graph->nodes[n].size, 0);
    return use(self, group, n, dense_map(group), reader);
}

static cf_item *use_matrix(grouper *self, cf_group *owner, int product, int side) {
    const cf_node *node = &self->graph->nodes[product];
    int64_t k = node->attrs.at[3];
    cf_group *group = new_group(self, CF_GROUP_MATRIX, node->in[side], owner);
    cf_space_add_axis(&group->space, node->attrs.at[0], CF_ROLE_BATCH);
    cf_space_add_axis(&group->space, side ? k : node->attrs.at[1], side ? CF_ROLE_N : CF_ROLE_M);
    cf_space_add_axis(&group->space, side ? node->attrs.at[2] : k, side ? CF_ROLE_M : CF_ROLE_N);
    return use(self, group, node->in[side], dense_map(group), product);
}

/* The group whose matmul can take this row kernel's results a block at a time, as in attention; or
 * NULL. A block of rows re-reads both other operands, so they must be small beside the scores. */
static cf_group *second_product(const grouper *self, const cf_item *scores) {
    const cf_group *group = scores->group;
    cf_item *weights = group->sole_use;
    if (!weights || weights->group->kind != CF_GROUP_MATRIX || group->stores != 1) return NULL;
    cf_group *second = weights->group->owner;
    const cf_node *a = &self->graph->nodes[scores->node];
    const cf_node *b = &self->graph->nodes[second->product->node];
    const int64_t *first_dims = a->attrs.at, *second_dims = b->attrs.at;
    bool feeds_left = second->operands[0]->group == weights->group &&
                      cf_map_is_dense(&weights->group->space, weights->map) &&
                      self->graph->nodes[weights->node].size == a->size;
    bool lines_up = first_dims[0] == second_dims[0] && first_dims[1] == second_dims[1] &&
                    first_dims[2] == second_dims[3] && first_dims[2] == group->row_extent &&
                    cf_map_is_dense(&group->space, scores->map) &&
                    cf_space_axes(&group->space, CF_ROLE_ROW) >> (group->space.rank - 1);
    bool plain = a->dtype == CF_F32 && b->dtype == CF_F32 && a->input_count == 2 &&
                 b->input_count == 2 && !second->row_extent;
    return feeds_left && lines_up && plain && first_dims[3] <= MAX_HEAD_SIZE &&
                   second_dims[2] <= MAX_HEAD_SIZE
               ? second
               : NULL;
}

/* Whether the row axes are the last ones, with nothing between them. */
static bool rows_are_innermost(const cf_space *space) {
    cf_axes rows = cf_space_axes(space, CF_ROLE_ROW);
    return rows + (rows & -rows) == (cf_axes)1 << space->rank;
}

static cf_reason add_product(grouper *self, cf_item *item, bool stored) {
    const cf_node *node = &self->graph->nodes[item->node];
    int64_t m = node->attrs.at[1], n = node->attrs.at[2];
    cf_group *group = item->group, *second = NULL;
    cf_space *space = &group->space;
    if (group->product) return CF_WHY_SECOND_MATMUL;
    if (group->row_extent &&
        (stored || !rows_are_innermost(space) || !(second = second_product(self, item))))
        return CF_WHY_WHOLE_ROWS;
    if (!cf_map_covers(space, item->map, node->size)) return CF_WHY_PARTLY_READ;
    if (item->map->offset || !cf_map_split_at(space, item->map, n) ||
        !cf_map_split_at(space, item->map, m * n))
        return CF_WHY_TANGLED_VIEW;
    for (int a = 0; a < space->rank; a++) {
        int64_t stride = item->map->stride[a];
        space->role[a] |= stride >= m * n ? CF_ROLE_BATCH : stride >= n ? CF_ROLE_M : CF_ROLE_N;
    }
    for (int i = 0; i < node->input_count; i++)
        group->operands[i] = i == 0 || node->input_count == 2
                                 ? use_matrix(self, group, item->node, i)
                                 : use_whole(self, group, node->in[i], item->node);
    group->product = item;
    if (second) second->feeder = group;
    group->handed_on = second != NULL;
    settle(item, CF_ITEM_PRODUCT);
    return CF_WHY_NONE;
}

static cf_reason add(grouper *self, cf_item *item, bool stored) {
    switch (self->graph->nodes[item->node].op) {
    case CF_OP_VIEW: return add_view(self, item);
    case CF_OP_REDUCE: return add_reduction(self, item);
    case CF_OP_MATMUL: return add_product(self, item, stored);
    default: return add_op(self, item);
    }
}

/* A node that its group broadcasts would be computed many times over, unless that is along the
 * group's rows. A group that has none takes those of the reduction that the node comes from. */
static bool once_per_row(grouper *self, const cf_item *item, cf_axes still) {
    cf_group *group = item->group;
    cf_space *space = &group->space;
    if (group->row_extent) return still == cf_space_axes(space, CF_ROLE_ROW);
    int source = self->state[item->node].reduction - 1;
    if (source < 0 || group->product) return false;
    const cf_node *reduce = &self->graph->nodes[source];
    if (reduce->attrs.count > 3 || reduce->attrs.at[1] != cf_space_size(space, still)) return false;
    for (int a = 0; a < space->rank; a++)
        space->role[a] = still >> a & 1 ? CF_ROLE_ROW : 0;
    set_rows(group, reduce);
    return true;
}

static cf_reason join_reader(grouper *self, cf_item *item, bool stored) {
    const cf_node *node = &self->graph->nodes[item->node];
    cf_group *group = item->group;
    if (!self->fuse) return CF_WHY_FUSION_OFF;
    if (group->kind != CF_GROUP_KERNEL) return operand_reason(group);
    if (node->op == CF_OP_REDUCE && node->attrs.count > 3) return CF_WHY_LONG_ROW;
    if (node->op == CF_OP_REDUCE && group->in_parts) return CF_WHY_OTHER_ROWS;
    if (group->weight >= MAX_WEIGHT) return CF_WHY_KERNEL_FULL;
    if (stored && group->handed_on) return CF_WHY_SHARED;

    const cf_space *space = &group->space;
    cf_axes moving = cf_map_axes(space, item->map), still = cf_space_all(space) & ~moving;
    if (cf_space_size(space, moving) > node->size) return CF_WHY_BROADCAST;
    if ((stored || cf_node_can_fail(node)) && !cf_map_covers(space, item->map, node->size))
        return stored ? CF_WHY_PARTLY_READ : CF_WHY_CHECKED_WHOLE;
    if (still && (node->op == CF_OP_MATMUL || group->in_parts || !once_per_row(self, item, still)))
        return CF_WHY_BROADCAST;
    return add(self, item, stored);
}

/* The use in the group that runs first, if there is any. *alone says if it is the only one there.
 */
static cf_item *earliest_use(const grouper *self, int n, bool *alone) {
    cf_item *earliest = self->state[n].uses;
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
    cf_group *group = relative ? relative->group : NULL;
    if (!group || group->product || group->in_parts || group->weight >= MAX_WEIGHT ||
        (first_use ? first_use->group->order : self->state[n].read_by) >= group->order ||
        !cf_map_covers(&group->space, relative->map, node->size))
        return NULL;
    cf_item *item = new_item(self, group, n, relative->map, -1);
    if (node->op == CF_OP_PLACE &&
        !(item->store_map = cf_map_through(&group->space, item->map, node->shape,
                                           node->attrs.at + 1, node->attrs.at[0])))
        return NULL;
    return add_op(self, item) == CF_WHY_NONE ? item : NULL;
}

/* A node's own shape always fits a fresh space, so this cannot fail. */
static cf_item *start_group(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    cf_group *group = new_group(self, CF_GROUP_KERNEL, n, NULL);
    cf_space *space = &group->space;
    group->in_parts = node->op == CF_OP_REDUCE && node->attrs.count > 3;
    cf_space_add_axis(space, group->in_parts ? node->size / node->shape.at[1] : node->size, 0);
    cf_item *item = new_item(self, group, n, dense_map(group), -1);
    if (group->in_parts)
        item->store_map =
            cf_map_through(space, item->map, CF_DIMS(node->shape.at[0], node->shape.at[2]),
                           (const int64_t[]){node->shape.at[1] * node->shape.at[2], 1}, 0);
    if (node->op == CF_OP_PLACE)
        item->store_map =
            cf_map_through(space, item->map, node->shape, node->attrs.at + 1, node->attrs.at[0]);
    cf_item *uses = self->state[n].uses;
    if (uses && !uses->next_use && !self->state[n].output) group->sole_use = uses;
    add(self, item, true);
    return item;
}

static void group_computed(grouper *self, int n) {
    node_state *state = &self->state[n];
    bool alone, in_memory = state->output || state->assembly;
    cf_item *first_use = earliest_use(self, n, &alone), *item = NULL;
    if (first_use) {
        bool shared = in_memory || state->uses->next_use;
        cf_reason why = self->places[n].why; /* A view or cast has already found one. */
        if (!why && (alone || first_use->group->owner || !self->fuse))
            why = join_reader(self, first_use, shared);
        else if (!why)
            why = CF_WHY_MANY_VIEWS;
        if (why) explain(self, n, why, first_use);
        item = why ? NULL : first_use;
        in_memory = why || shared;
    }
    load_uses(self, n, item);
    if (!item) item = join_relative(self, n, first_use);
    if (!item) item = start_group(self, n);
    if (in_memory)
        store(item, state->assembly ? state->assembly - 1 : n,
              item->store_map ? item->store_map : item->map);
    if (in_memory || !first_use)
        explain(self, n,
                state->output     ? CF_WHY_OUTPUT
                : state->assembly ? CF_WHY_PIECE
                : first_use       ? CF_WHY_SHARED
                                  : CF_WHY_CHECKED_WHOLE,
                NULL);
    self->state[family_of(self, n)].relative = item;
}

/* Views and widening casts go into every group that reads them. Leaves in the node's list only the
 * uses that could not take it. A chain that very many read would cost planning time for each of
 * them at every link, so it is cut. */
static void repeat_in_readers(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    int count = 0;
    for (const cf_item *item = self->state[n].uses; item; item = item->next_use)
        count++;
    bool crowded = count > MAX_USES_THROUGH_VIEWS && node->op == CF_OP_VIEW &&
                   self->graph->nodes[node->in[0]].op == CF_OP_VIEW &&
                   node->size <= self->graph->nodes[node->in[0]].size;
    for (cf_item **link = &self->state[n].uses, *item; (item = *link);) {
        cf_reason why = crowded                  ? CF_WHY_SHARED
                        : node->op == CF_OP_VIEW ? add_view(self, item)
                                                 : add_cheap_cast(self, item);
        if (why) {
            explain(self, n, why, item);
            link = &item->next_use;
        } else {
            *link = item->next_use;
        }
    }
}

static void group_routine(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    load_uses(self, n, NULL);
    explain(self, n, CF_WHY_ROUTINE, NULL);
    cf_group *group = new_group(self, CF_GROUP_ROUTINE, n, NULL);
    for (int i = 0; i < node->input_count; i++)
        group->operands[i] = use_whole(self, group, node->in[i], n);
}

/* It has no kernel of its own: each piece is stored into it by whatever computes that piece. */
static void group_assembly(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    bool alone;
    const cf_item *first_use = earliest_use(self, n, &alone);
    load_uses(self, n, NULL);
    explain(self, n, CF_WHY_PIECE, NULL);
    for (int i = 0; i < node->input_count; i++) {
        self->state[node->in[i]].assembly = n + 1;
        self->state[node->in[i]].read_by = first_use ? first_use->group->order : 0;
    }
}

static void group_node(grouper *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    const node_state *state = &self->state[n];
    /* An output is stored in any case, so one kernel computes it and the others read that. */
    if (node->op == CF_OP_VIEW ||
        (self->fuse && !state->output && cf_is_cheap_cast(self->graph, node)))
        repeat_in_readers(self, n);
    bool needed = state->uses || state->output || state->assembly || cf_node_can_fail(node);
    if (!needed || (node->size == 0 && !cf_op_is(node->op, CF_FAILS))) return;

    if (cf_op_is(node->op, CF_LEAF)) {
        load_uses(self, n, NULL);
    } else if (node->op == CF_OP_ASSEMBLE) {
        group_assembly(self, n);
    } else if (cf_op_is(node->op, CF_ROUTINE)) {
        group_routine(self, n);
    } else {
        group_computed(self, n);
    }
}

cf_group *cf_group_nodes(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    const cf_graph *graph = &plan->graph;
    plan->places = CF_NEW(planner->keep, cf_place, graph->count);
    grouper self = {.arena = planner->temp,
                    .graph = graph,
                    .places = plan->places,
                    .state = CF_NEW(planner->temp, node_state, graph->count),
                    .fuse = plan->settings.fusion};
    for (int i = 0; i < graph->output_count; i++)
        self.state[graph->outputs[i]].output = 1;
    find_relations(&self);
    for (int n = graph->count - 1; n >= 0; n--) {
        plan->places[n].reader = -1;
        group_node(&self, n);
    }
    return self.groups;
}
