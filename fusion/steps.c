/* Turns each group into a step, and counts what it touches. */
#include "fusion/planner.h"

#include <stdlib.h>

static cf_source bind_source(cf_planner *planner, cf_item *item) {
    if (!item) return (cf_source){.node = -1};
    item = cf_item_value(item);
    cf_source source = {.node = item->node, .offset = item->map->offset};
    if (item->group->kind != CF_GROUP_MATRIX) return source;
    const cf_space *space = &item->group->space;
    cf_walk *walks[] = {&source.batch, &source.outer, &source.inner};
    static const unsigned roles[] = {CF_ROLE_BATCH, CF_ROLE_M, CF_ROLE_N};
    for (size_t i = 0; i < CF_COUNT(roles); i++) {
        cf_axis_list axes = cf_axis_list_of(cf_space_axes(space, roles[i]));
        *walks[i] = cf_map_keep_walk(space, item->map, &axes, planner->keep);
    }
    return source;
}

const cf_call *cf_bind_gather(cf_planner *planner, const cf_item *item) {
    cf_call *call = CF_NEW(planner->keep, cf_call, 1);
    call->node = item->node;
    for (int i = 0; i < CF_MAX_SOURCES; i++)
        call->in[i] = bind_source(planner, i < 2 ? item->in[i] : NULL);
    return call;
}

static cf_call *bind_call(cf_planner *planner, const cf_group *group) {
    cf_call *call = CF_NEW(planner->keep, cf_call, 1);
    call->node = group->product ? group->product->node : group->root;
    for (int i = 0; i < CF_MAX_SOURCES; i++)
        call->in[i] = bind_source(planner, group->operands[i]);
    return call;
}

/* One of a step's lists of nodes while it grows. */
typedef struct {
    cf_node_list list;
    int *seen_in; /* For each node, the latest step that listed it, plus 1. */
} collector;

typedef struct {
    const cf_graph *graph;
    cf_step *step;
    int number;
    collector nodes, reads, writes;
} census;

static void collect(const census *self, collector *into, int node) {
    if (into->seen_in[node] == self->number) return;
    into->seen_in[node] = self->number;
    into->list.at[into->list.count++] = node;
}

static void count_access(census *self, collector *into, int n, const cf_item *item,
                         const cf_map *map) {
    const cf_node *node = &self->graph->nodes[n];
    const cf_space *space = &item->group->space;
    collect(self, into, n);
    int64_t elements = cf_min64(cf_space_size(space, cf_map_axes(space, map)), node->size);
    /* Sixteen of the largest tensors would overflow the sum. */
    self->step->bytes =
        cf_min64(self->step->bytes + elements * cf_dtypes[node->dtype].size, INT64_MAX / 2);
}

/* A gather reads only the part of its table that it picks. */
static void discount_table(census *self, const cf_node *node) {
    self->step->bytes -=
        cf_max64(0, cf_node_bytes(&self->graph->nodes[node->in[0]]) - cf_node_bytes(node));
}

/* `inside` is a node that is handed on within the step, and so never reaches memory; or -1. */
static void count_items(census *self, const cf_group *group, int inside) {
    for (const cf_item *item = group->items; item; item = item->next) {
        if (item->kind != CF_ITEM_LOAD) collect(self, &self->nodes, item->node);
        if (item->node == inside) continue;
        if (item->kind == CF_ITEM_GATHER) {
            count_items(self, item->in[0]->group, inside);
            count_items(self, item->in[1]->group, inside);
            discount_table(self, &self->graph->nodes[item->node]);
        }
        if (item->kind == CF_ITEM_LOAD)
            count_access(self, &self->reads, item->node, item, item->map);
        if (item->stored_in >= 0)
            count_access(self, &self->writes, item->stored_in, item, item->store_map);
    }
}

static void count_library_kernel(census *self, const cf_group *group) {
    const cf_node *node = &self->graph->nodes[group->root];
    collect(self, &self->nodes, group->root);
    collect(self, &self->writes, group->root);
    self->step->bytes += cf_node_bytes(node);
    if (cf_op_is(node->op, CF_PICKS)) discount_table(self, node);
}

/* So many times `each`, as far as that leaves room for sums. */
static int64_t repeated(int64_t count, double each) {
    return (double)count * each < 1e18 ? count * (int64_t)each : (int64_t)1e18;
}

/* It moves what its body does. One that ends on a condition may have no other bound, and counts as
 * one iteration. */
static void count_loop(census *self, const cf_group *group) {
    const cf_loop_step *loop = self->step->loop;
    for (int i = 0; i < loop->operand_count; i++)
        if (group->loop_operands[i]) count_items(self, group->loop_operands[i]->group, -1);
    for (int i = -1; i < loop->recorded.output_count; i++) {
        int n = i < 0 ? group->root : loop->results[i];
        if (n < 0) continue;
        collect(self, &self->nodes, n);
        collect(self, &self->writes, n);
    }
    double bytes = 0, flops = 0;
    for (int s = 0; s < loop->body->step_count; s++) {
        bytes += (double)loop->body->steps[s].bytes;
        flops += (double)loop->body->steps[s].flops;
    }
    const int64_t count = loop->head->conditional ? 1 : loop->head->count;
    self->step->bytes = repeated(count, bytes);
    self->step->flops = repeated(count, flops);
}

static void count_group(census *self, const cf_group *group, int inside) {
    for (int i = 0; i < CF_MAX_SOURCES; i++)
        if (group->operands[i]) count_items(self, group->operands[i]->group, inside);
    count_items(self, group, inside);
    if (group->kind == CF_GROUP_LIBRARY) count_library_kernel(self, group);
    if (group->kind == CF_GROUP_LOOP) count_loop(self, group);
    if (group->product) {
        const cf_node *node = &self->graph->nodes[group->product->node];
        double flops = 2.0 * (double)node->size * (double)node->attrs.at[3];
        self->step->flops += flops < 1e18 ? (int64_t)flops : (int64_t)1e18;
    }
}

static cf_node_list keep_list(cf_planner *planner, collector *from) {
    cf_node_list list = from->list;
    from->list.count = 0;
    list.at = cf_arena_copy(planner->keep, list.at, (size_t)list.count, sizeof(int));
    return list;
}

static collector new_collector(cf_planner *planner) {
    int count = planner->plan->graph.count;
    return (collector){{CF_NEW(planner->temp, int, count), 0}, CF_NEW(planner->temp, int, count)};
}

static void take_census(cf_planner *planner, census *self, const cf_group *group) {
    int inside = group->feeder ? group->feeder->root : -1;
    if (group->feeder) {
        count_group(self, group->feeder, inside);
        planner->plan->places[inside] = (cf_place){.reader = -1};
    }
    count_group(self, group, inside);
    self->step->nodes = keep_list(planner, &self->nodes);
    self->step->reads = keep_list(planner, &self->reads);
    self->step->writes = keep_list(planner, &self->writes);
}

static bool is_bare_product(const cf_group *group) {
    return group->product && group->product->node == group->root &&
           group->items == group->product && !group->product->next;
}

static cf_step make_loop_step(cf_planner *planner, const cf_group *group) {
    cf_loop_step *loop = cf_plan_loop(planner, group);
    loop->operand_count = planner->plan->graph.nodes[group->root].input_count;
    loop->in = CF_NEW(planner->keep, cf_source, loop->operand_count);
    for (int i = 0; i < loop->operand_count; i++)
        loop->in[i] = bind_source(planner, group->loop_operands[i]);
    return (cf_step){.kind = CF_STEP_LOOP, .loop = loop, .root = group->root};
}

static cf_step make_step(cf_planner *planner, cf_group *group) {
    if (group->kind == CF_GROUP_LOOP) return make_loop_step(planner, group);
    bool chained = group->feeder && group->feeder->product;
    bool attends = chained && group->feeder->row_extent;
    cf_step step = {.kind = group->kind == CF_GROUP_LIBRARY ? CF_STEP_LIBRARY
                            : attends                       ? CF_STEP_ATTENTION
                            : group->product                ? CF_STEP_MATMUL
                                                            : CF_STEP_KERNEL,
                    .root = group->root};
    if (group->feeder && !chained) step.prologue = cf_make_kernel(planner, group->feeder);
    if (chained) {
        step.first = bind_call(planner, group->feeder);
        step.between = cf_make_kernel(planner, group->feeder);
    }
    if (step.kind != CF_STEP_KERNEL) step.call = bind_call(planner, group);
    if (step.kind != CF_STEP_LIBRARY && (step.prologue || !is_bare_product(group)))
        step.kernel = cf_make_kernel(planner, group);
    return step;
}

void cf_make_steps(cf_planner *planner, cf_group *groups) {
    cf_plan *plan = planner->plan;
    plan->steps = CF_NEW(planner->keep, cf_step, groups ? groups->order : 0);
    census tally = {.graph = &plan->graph,
                    .nodes = new_collector(planner),
                    .reads = new_collector(planner),
                    .writes = new_collector(planner)};
    for (cf_group *group = groups; group; group = group->next) {
        if (group->handed_on) continue;
        tally.step = &plan->steps[plan->step_count];
        tally.number = ++plan->step_count;
        *tally.step = make_step(planner, group);
        take_census(planner, &tally, group);
    }
}
