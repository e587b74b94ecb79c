/* Dequantisation goes into a matmul's load: an elementwise group that widens the right operand, and
 * does nothing else, runs a panel at a time just before that panel is multiplied. */
#include "fusion/planner.h"

/* A smaller operand stays in cache even when it is made whole. */
enum { LEAST_BYTES = 256 << 10 };

static int64_t bytes_loaded(const cf_graph *graph, const cf_group *group) {
    int64_t bytes = 0;
    for (const cf_item *item = group->items; item && bytes < INT64_MAX / 4; item = item->next)
        if (item->kind == CF_ITEM_LOAD) bytes += cf_node_bytes(&graph->nodes[item->node]);
    return bytes;
}

/* The matmul whose right operand is this group's only result; or NULL. */
static cf_group *reading_product(const cf_graph *graph, const cf_group *group) {
    const cf_item *use = group->sole_use;
    if (!use || use->group->kind != CF_GROUP_MATRIX || group->stores != 1 || group->product ||
        group->row_extent)
        return NULL;
    cf_group *reader = use->group->owner;
    const cf_node *product = &graph->nodes[reader->product->node];
    bool plain = product->attrs.at[0] == 1 && product->op == CF_OP_MATMUL && !product->mode &&
                 !reader->feeder && !reader->handed_on;
    return plain && reader->operands[1]->group == use->group ? reader : NULL;
}

static cf_walk walk_of(const cf_item *use, unsigned role, cf_axis *room) {
    cf_axis_list axes = cf_axis_list_of(cf_space_axes(&use->group->space, role));
    return cf_map_walk(&use->group->space, use->map, &axes, room);
}

/* The length of the operand's rows, if it is read whole as [k, n] or as [n, k]; or 0. */
static int64_t row_length(const cf_item *use, int64_t size) {
    cf_axis room[2][CF_MAX_AXES];
    cf_walk n = walk_of(use, CF_ROLE_M, room[0]), k = walk_of(use, CF_ROLE_N, room[1]);
    if (n.rank != 1 || k.rank != 1 || use->map->offset != 0 ||
        n.axes->extent * k.axes->extent != size)
        return 0;
    if (n.axes->stride == 1 && k.axes->stride == n.axes->extent) return n.axes->extent;
    return k.axes->stride == 1 && n.axes->stride == k.axes->extent ? k.axes->extent : 0;
}

static const cf_map *stored_map(const cf_group *group) {
    const cf_item *item = group->items;
    while (item->stored_in < 0)
        item = item->next;
    return item->store_map;
}

void cf_attach_prologues(cf_planner *planner, cf_group *groups) {
    const cf_graph *graph = &planner->plan->graph;
    for (cf_group *group = groups; group && planner->plan->settings.fusion; group = group->next) {
        const cf_node *root = &graph->nodes[group->root];
        cf_group *reader =
            cf_node_bytes(root) >= LEAST_BYTES ? reading_product(graph, group) : NULL;
        if (!reader || bytes_loaded(graph, group) >= cf_node_bytes(root)) continue;
        const cf_map *map = stored_map(group);
        int64_t length = row_length(group->sole_use, root->size);
        if (!length || !cf_map_split_at(&group->space, map, length)) continue;
        for (cf_axes left = cf_space_all(&group->space); left; left &= left - 1) {
            int a = __builtin_ctz(left);
            group->space.role[a] = map->stride[a] >= length ? CF_ROLE_M : CF_ROLE_N;
        }
        group->handed_on = true;
        reader->feeder = group;
    }
}
