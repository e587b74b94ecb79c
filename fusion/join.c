#include "fusion/join.h"

enum {
    MAX_WEIGHT = CF_MAX_LOOP_ARGS - 8, /* Leaves room for the node that crosses the line. */
    RECENT_USES = 16,
    MAX_HEAD_SIZE = 256
};

static cf_group *new_group(cf_grouping *self, cf_group_kind kind, int root, cf_group *owner) {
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

static cf_item *new_item(cf_grouping *self, cf_group *group, int node, const cf_map *map,
                         int reader) {
    cf_item *item = cf_arena_reserve(self->arena, 1, sizeof *item);
    *item = (cf_item){.node = node, .reader = reader, .group = group, .map = map, .stored_in = -1};
    group->weight++;
    return item;
}

/* Notes that a group reads a node. The search for the same use is bounded, to stay linear: a miss
 * costs a second load or a fusion, never a result. */
static cf_item *use(cf_grouping *self, cf_group *group, int node, const cf_map *map, int reader) {
    cf_item **uses = &self->uses[node], *item = *uses;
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

void cf_store_item(cf_item *item, int node) {
    item->stored_in = node;
    if (!item->store_map) item->store_map = item->map;
    item->group->weight++;
    item->group->stores++;
}

void cf_load_uses(cf_grouping *self, int n, const cf_item *except) {
    for (cf_item *item = self->uses[n]; item; item = item->next_use)
        if (item != except) settle(item, CF_ITEM_LOAD);
}

static cf_reason operand_reason(const cf_group *group) {
    if (group->owner->kind == CF_GROUP_LOOP) return CF_WHY_LOOP;
    bool of_matmul = group->owner->product && !group->indexed;
    return of_matmul ? CF_WHY_MATMUL_OPERAND : CF_WHY_LIBRARY_OPERAND;
}

/* Each of the following puts a node into a group as `item`, or says why it cannot be. */

static cf_reason add_view(cf_grouping *self, cf_item *item) {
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

static cf_reason add_op(cf_grouping *self, cf_item *item) {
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

static cf_reason add_cheap_cast(cf_grouping *self, cf_item *item) {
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

static cf_reason add_reduction(cf_grouping *self, cf_item *item) {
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

static cf_item *use_whole(cf_grouping *self, cf_group *owner, int n, int reader) {
    if (self->graph->nodes[n].size == 0) return NULL;
    cf_group *group = new_group(self, CF_GROUP_WHOLE, n, owner);
    cf_space_add_axis(&group->space, self->graph->nodes[n].size, 0);
    return use(self, group, n, dense_map(group), reader);
}

static cf_item *use_matrix(cf_grouping *self, cf_group *owner, int product, int side) {
    const cf_node *node = &self->graph->nodes[product];
    int64_t batch = node->attrs.at[0], k = node->attrs.at[3];
    if (side == 0 && node->mode) { /* Images: each row is a pixel, and holds its channels. */
        cf_dims shape = self->graph->nodes[node->in[0]].shape;
        k = shape.at[shape.count - 1];
    }
    int64_t outer = self->graph->nodes[node->in[side]].size / batch / k;
    cf_group *group = new_group(self, CF_GROUP_MATRIX, node->in[side], owner);
    cf_space_add_axis(&group->space, batch, CF_ROLE_BATCH);
    cf_space_add_axis(&group->space, side ? k : outer, side ? CF_ROLE_N : CF_ROLE_M);
    cf_space_add_axis(&group->space, side ? outer : k, side ? CF_ROLE_M : CF_ROLE_N);
    return use(self, group, node->in[side], dense_map(group), product);
}

/* The group whose matmul can take this row kernel's results a block at a time, as in attention; or
 * NULL. A block of rows re-reads both other operands, so they must be small beside the scores. */
static cf_group *second_product(const cf_grouping *self, const cf_item *scores) {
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
    bool plain = a->dtype == CF_F32 && b->dtype == CF_F32 && a->op == CF_OP_MATMUL &&
                 b->op == CF_OP_MATMUL && !a->mode && !b->mode && !second->row_extent;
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

static cf_reason add_product(cf_grouping *self, cf_item *item, bool stored) {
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
        group->operands[i] = i < (node->op == CF_OP_MATMUL_BLOCKS ? 1 : 2)
                                 ? use_matrix(self, group, item->node, i)
                                 : use_whole(self, group, node->in[i], item->node);
    group->product = item;
    if (second) second->feeder = group;
    group->handed_on = second != NULL;
    settle(item, CF_ITEM_PRODUCT);
    return CF_WHY_NONE;
}

static cf_reason add(cf_grouping *self, cf_item *item, bool stored) {
    cf_op op = self->graph->nodes[item->node].op;
    if (cf_op_is(op, CF_PRODUCT)) return add_product(self, item, stored);
    if (op == CF_OP_REDUCE) return add_reduction(self, item);
    return op == CF_OP_VIEW ? add_view(self, item) : add_op(self, item);
}

/* A node that its group broadcasts would be computed many times over, unless that is along the
 * group's rows. A group that has none takes those of the reduction that the node comes from. */
static bool once_per_row(cf_group *group, const cf_node *reduce, cf_axes still) {
    cf_space *space = &group->space;
    if (group->row_extent) return still == cf_space_axes(space, CF_ROLE_ROW);
    if (!reduce || group->product) return false;
    if (cf_is_in_parts(reduce) || reduce->attrs.at[1] != cf_space_size(space, still)) return false;
    for (int a = 0; a < space->rank; a++)
        space->role[a] = still >> a & 1 ? CF_ROLE_ROW : 0;
    set_rows(group, reduce);
    return true;
}

cf_reason cf_join_reader(cf_grouping *self, cf_item *item, bool stored, const cf_node *reduce) {
    const cf_node *node = &self->graph->nodes[item->node];
    cf_group *group = item->group;
    if (group->kind != CF_GROUP_KERNEL) return operand_reason(group);
    if (cf_is_in_parts(node)) return CF_WHY_LONG_ROW;
    if (node->op == CF_OP_REDUCE && group->in_parts) return CF_WHY_OTHER_ROWS;
    if (group->weight >= MAX_WEIGHT) return CF_WHY_KERNEL_FULL;
    if (stored && group->handed_on) return CF_WHY_SHARED;

    const cf_space *space = &group->space;
    cf_axes moving = cf_map_axes(space, item->map), still = cf_space_all(space) & ~moving;
    if (cf_space_size(space, moving) > node->size) return CF_WHY_BROADCAST;
    if ((stored || cf_node_can_fail(node)) && !cf_map_covers(space, item->map, node->size))
        return stored ? CF_WHY_PARTLY_READ : CF_WHY_CHECKED_WHOLE;
    if (still &&
        (cf_op_is(node->op, CF_PRODUCT) || group->in_parts || !once_per_row(group, reduce, still)))
        return CF_WHY_BROADCAST;
    return add(self, item, stored);
}

bool cf_reads_in_order(const cf_item *item) {
    const cf_space *space = &item->group->space;
    return space->rank > 0 && item->map->stride[space->rank - 1] == 1;
}

bool cf_join_gather(cf_grouping *self, cf_item *item) {
    const cf_node *node = &self->graph->nodes[item->node];
    cf_group *group = item->group;
    const cf_space *space = &group->space;
    if (group->kind != CF_GROUP_KERNEL || group->weight >= MAX_WEIGHT || group->across ||
        group->handed_on || !cf_reads_in_order(item) ||
        cf_map_axes(space, item->map) != cf_space_all(space) ||
        !cf_map_covers(space, item->map, node->size))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (self->graph->nodes[node->in[i]].size == 0) return false;
    for (int i = 0; i < node->input_count; i++) {
        item->in[i] = use_whole(self, group, node->in[i], item->node);
        item->in[i]->group->indexed = true;
    }
    settle(item, CF_ITEM_GATHER);
    return true;
}

cf_reason cf_repeat_in_reader(cf_grouping *self, cf_item *item) {
    bool is_view = self->graph->nodes[item->node].op == CF_OP_VIEW;
    return is_view ? add_view(self, item) : add_cheap_cast(self, item);
}

cf_item *cf_join_beside(cf_grouping *self, int n, const cf_item *relative) {
    const cf_node *node = &self->graph->nodes[n];
    cf_group *group = relative->group;
    if (group->product || group->in_parts || group->weight >= MAX_WEIGHT ||
        !cf_map_covers(&group->space, relative->map, node->size))
        return NULL;
    cf_item *item = new_item(self, group, n, relative->map, -1);
    if (node->op == CF_OP_PLACE &&
        !(item->store_map = cf_map_through(&group->space, item->map, node->shape,
                                           node->attrs.at + 1, node->attrs.at[0])))
        return NULL;
    return add_op(self, item) == CF_WHY_NONE ? item : NULL;
}

cf_item *cf_join_parts(cf_grouping *self, int n, const cf_item *sibling) {
    const cf_node *nodes = self->graph->nodes;
    cf_group *group = sibling->group;
    if (group->weight >= MAX_WEIGHT || !cf_dims_equal(nodes[n].attrs, nodes[sibling->node].attrs))
        return NULL;
    cf_item *item = new_item(self, group, n, sibling->map, -1);
    item->store_map = sibling->store_map;
    item->in[0] = use(self, group, nodes[n].in[0], sibling->in[0]->map, n);
    settle(item, CF_ITEM_REDUCE);
    return item;
}

/* A node's own shape always fits a fresh space, so this cannot fail. */
cf_item *cf_start_kernel(cf_grouping *self, int n, cf_item *sole_use) {
    const cf_node *node = &self->graph->nodes[n];
    cf_group *group = new_group(self, CF_GROUP_KERNEL, n, NULL);
    cf_space *space = &group->space;
    group->in_parts = cf_is_in_parts(node);
    cf_space_add_axis(space, group->in_parts ? node->size / node->shape.at[1] : node->size, 0);
    cf_item *item = new_item(self, group, n, dense_map(group), -1);
    if (group->in_parts)
        item->store_map =
            cf_map_through(space, item->map, CF_DIMS(node->shape.at[0], node->shape.at[2]),
                           (const int64_t[]){node->shape.at[1] * node->shape.at[2], 1}, 0);
    if (node->op == CF_OP_PLACE)
        item->store_map =
            cf_map_through(space, item->map, node->shape, node->attrs.at + 1, node->attrs.at[0]);
    group->sole_use = sole_use;
    add(self, item, true);
    return item;
}

void cf_start_library_kernel(cf_grouping *self, int n) {
    const cf_node *node = &self->graph->nodes[n];
    cf_group *group = new_group(self, CF_GROUP_LIBRARY, n, NULL);
    for (int i = 0; i < node->input_count; i++)
        group->operands[i] = use_whole(self, group, node->in[i], n);
}

void cf_start_loop(cf_grouping *self, int n, const int *results) {
    const cf_node *node = &self->graph->nodes[n];
    cf_group *group = new_group(self, CF_GROUP_LOOP, n, NULL);
    group->results = results;
    group->loop_operands = CF_NEW(self->arena, cf_item *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        group->loop_operands[i] = use_whole(self, group, node->in[i], n);
}
