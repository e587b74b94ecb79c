/* Chains a product to the depthwise convolution that alone reads it: see exec/matmul/producer.h. */
#include "fusion/planner.h"
#include "graph/window.h"

/* A smaller tensor stays in cache anyway. With a longer sum, arithmetic bounds the product and not
 * memory, and the lines in which two bands overlap would cost more to repeat than is saved. */
enum { LEAST_BYTES = 3 << 19, LONGEST_SUM = 128 };

/* Whether the group stores one value for each of its product's, in the same order. */
static bool stores_in_order(const cf_graph *graph, const cf_group *group) {
    const cf_item *stored = group->items;
    while (stored->stored_in < 0)
        stored = stored->next;
    return stored->store_map == group->product->map &&
           graph->nodes[group->root].size == graph->nodes[group->product->node].size;
}

static cf_group *depthwise_reader(const cf_graph *graph, const cf_group *group) {
    const cf_item *use = group->sole_use;
    if (!use || use->group->kind != CF_GROUP_MATRIX || group->stores != 1 || !group->product ||
        group->feeder || group->handed_on)
        return NULL;
    cf_group *reader = use->group->owner;
    const cf_node *first = &graph->nodes[group->product->node];
    const cf_node *second = &graph->nodes[reader->product->node];
    bool suits = first->mode == CF_ON_MATRICES && first->attrs.at[0] == 1 &&
                 first->attrs.at[3] <= LONGEST_SUM && second->mode == CF_ON_CHANNELS &&
                 second->attrs.at[2] == first->attrs.at[2] &&
                 reader->operands[0]->group == use->group && use->map->offset == 0 &&
                 cf_map_is_dense(&use->group->space, use->map) &&
                 cf_space_size(&use->group->space, cf_space_all(&use->group->space)) == first->size;
    return suits && stores_in_order(graph, group) ? reader : NULL;
}

void cf_chain_products(cf_planner *planner, cf_group *groups) {
    const cf_graph *graph = &planner->plan->graph;
    for (cf_group *group = groups; group; group = group->next) {
        if (cf_node_bytes(&graph->nodes[group->root]) < LEAST_BYTES) continue;
        cf_group *reader = depthwise_reader(graph, group);
        if (!reader) continue;
        group->handed_on = true;
        reader->feeder = group;
    }
}
