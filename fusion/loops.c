/* Plans the bodies of loops, and lines up the loops that can run side by side. */
#include "core/memory.h"
#include "fusion/builder.h"
#include "fusion/planner.h"
#include "graph/body.h"

/* For each node, the most loops on a path from it to an output, not counting itself. Two loops with
 * the same number do not depend on each other. */
static int *count_loops_after(const cf_graph *graph, cf_arena *arena) {
    int *after = CF_NEW(arena, int, graph->count);
    for (int n = graph->count - 1; n >= 0; n--) {
        const cf_node *node = &graph->nodes[n];
        int through = after[n] + (node->op == CF_OP_LOOP);
        for (int i = 0; node->slot < 0 && i < node->input_count; i++)
            if (after[node->in[i]] < through) after[node->in[i]] = through;
    }
    return after;
}

/* A stable sort, in which each such set of loops comes after all its operands and before all its
 * results. It is done with fusion off too, since the order decides which error a run gives. */
cf_graph cf_line_up_loops(cf_planner *planner, const cf_graph *graph) {
    int loops = 0;
    for (int n = 0; n < graph->count; n++)
        loops += graph->nodes[n].op == CF_OP_LOOP;
    if (loops < 2) return *graph;
    int *rank = count_loops_after(graph, planner->temp);
    int *start = CF_NEW(planner->temp, int, 2 * loops + 3);
    for (int n = 0; n < graph->count; n++) {
        rank[n] = 2 * (loops - rank[n]) + (graph->nodes[n].op != CF_OP_LOOP);
        start[rank[n] + 1]++;
    }
    for (int i = 1; i < 2 * loops + 3; i++)
        start[i] += start[i - 1];
    int *moved = CF_NEW(planner->temp, int, graph->count);
    cf_builder builder = cf_builder_new(planner->temp, planner->temp, graph->count);
    for (int n = 0; n < graph->count; n++) {
        moved[n] = start[rank[n]]++;
        builder.graph.nodes[moved[n]] = cf_node_on(planner->temp, &graph->nodes[n], moved);
    }
    builder.graph.count = graph->count;
    return cf_builder_finish(&builder, graph, moved);
}

/* The body as the loop's step runs it. */
typedef struct {
    cf_builder builder;
    cf_text **labels;
} adapter;

static int add_node(adapter *self, cf_node node, cf_text *label) {
    node.origin = self->builder.graph.count;
    self->labels[node.origin] = label;
    return cf_build(&self->builder, &node);
}

/* Under headroom or wide precision, a half crosses the loop's edge as f32. Neither precision lets
 * such a cast change its value. */
static int add_crossing(adapter *self, int n, cf_dtype dtype) {
    if (self->builder.graph.nodes[n].dtype == dtype) return n;
    cf_node cast = cf_unary_node(&self->builder, CF_OP_CAST, dtype, &n, 0);
    cast.headroom = true;
    return add_node(self, cast, self->labels[n]);
}

static cf_dtype crossing_dtype(const cf_node *loop, cf_dtype dtype) {
    bool widened = dtype == CF_F16 ? loop->mode & (CF_LOOP_HEADROOM | CF_LOOP_WIDE)
                                   : dtype == CF_BF16 && loop->mode & CF_LOOP_WIDE;
    return widened ? CF_F32 : dtype;
}

/* It leaves out the stacked outputs that nothing reads. */
static void adapt_body(cf_planner *planner, const cf_node *node, const int *results,
                       cf_loop_step *loop) {
    const cf_node *outer = planner->plan->graph.nodes;
    cf_arena *keep = planner->keep;
    cf_body body;
    cf_body_read(node, keep, &body);
    const int most = body.graph.count + (int)loop->head->slot_count + body.graph.output_count;
    adapter self = {cf_builder_new(keep, keep, most), CF_NEW(keep, cf_text *, most)};
    int *built = CF_NEW(planner->temp, int, body.graph.count);
    for (int n = 0; n < body.graph.count; n++) {
        cf_node own = cf_node_on(planner->temp, &body.graph.nodes[n], built);
        if (own.slot >= 0 && body.operands[own.slot] != CF_POSITION) {
            own.dtype = outer[node->in[body.operands[own.slot]]].dtype;
            if (own.dtype != body.graph.nodes[n].dtype) own.fits = cf_dtype_holders(own.dtype);
        }
        built[n] =
            add_crossing(&self, add_node(&self, own, body.labels[n]), body.graph.nodes[n].dtype);
    }
    int *outputs = CF_NEW(keep, int, body.graph.output_count), count = 0;
    loop->results = CF_NEW(keep, int, body.graph.output_count);
    for (int i = 0; i < body.graph.output_count; i++) {
        if (i >= loop->head->carried && !results[i]) continue;
        int n = body.graph.outputs[i];
        loop->results[count] = results[i] - 1;
        outputs[count++] =
            add_crossing(&self, built[n], crossing_dtype(node, body.graph.nodes[n].dtype));
    }
    loop->recorded =
        (cf_graph){self.builder.graph.nodes, self.builder.graph.count, outputs, count, 0};
    loop->labels = self.labels;
    loop->operands = body.operands;
}

/* Only its order of magnitude matters. */
static int64_t guess_nanoseconds(const cf_plan *body) {
    enum { PER_STEP = 50, BYTES_PER_NANOSECOND = 64, FLOPS_PER_NANOSECOND = 64 };
    double total = PER_STEP;
    for (const cf_step *step = body->steps; step < body->steps + body->step_count; step++) {
        total += PER_STEP + (double)step->bytes / BYTES_PER_NANOSECOND +
                 (double)step->flops / FLOPS_PER_NANOSECOND;
        if (step->kernel) total += (double)step->kernel->nanoseconds;
        if (step->loop) total += (double)step->loop->head->count * (double)step->loop->nanoseconds;
    }
    return total < 1e15 ? (int64_t)total : (int64_t)1e15;
}

/* The LOOP node's own memory is the body's workspace, and two of each carried value. */
static void size_node(cf_planner *planner, cf_node *node, cf_loop_step *loop) {
    const int64_t too_large = (int64_t)1 << 60;
    int64_t bytes = cf_min64(loop->body->workspace_bytes, too_large);
    loop->carried_at = CF_NEW(planner->keep, int64_t, 2 * loop->head->carried);
    for (int64_t i = 0; i < 2 * loop->head->carried; i++) {
        loop->carried_at[i] = bytes;
        size_t room = cf_align((size_t)cf_loop_output_bytes(loop, (int)(i / 2)));
        bytes = cf_min64(bytes + (int64_t)room, too_large);
    }
    node->size = bytes;
    node->shape = cf_dims_of(cf_arena_copy(planner->keep, &bytes, 1, sizeof bytes), 1);
}

cf_loop_step *cf_plan_loop(cf_planner *planner, const cf_group *group) {
    cf_plan *plan = planner->plan;
    cf_node *node = &plan->graph.nodes[group->root];
    cf_loop_step *loop = CF_NEW(planner->keep, cf_loop_step, 1);
    loop->head = cf_body_head_of(node);
    adapt_body(planner, node, group->results, loop);
    cf_settings settings = plan->settings;
    settings.precision = node->mode & CF_LOOP_WIDE       ? CF_PRECISION_WIDE
                         : node->mode & CF_LOOP_HEADROOM ? CF_PRECISION_HEADROOM
                                                         : CF_PRECISION_EXACT;
    if (!(loop->body = cf_plan_new(&loop->recorded, &settings))) longjmp(*planner->keep->escape, 1);
    loop->body->next_body = plan->bodies;
    plan->bodies = loop->body;
    loop->nanoseconds = guess_nanoseconds(loop->body);
    size_node(planner, node, loop);
    return loop;
}

void cf_find_loop_peers(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    if (!plan->bodies) return;
    int *written_by = CF_NEW(planner->temp, int, plan->graph.count); /* A step, plus 1. */
    for (int s = 0, first = 0; s < plan->step_count; s++) {
        const cf_step *step = &plan->steps[s];
        bool joins = plan->settings.fusion && step->loop && plan->steps[first].loop &&
                     s - first < CF_MOST_LOOP_PEERS;
        for (int i = 0; joins && i < step->reads.count; i++)
            joins = written_by[step->reads.at[i]] <= first;
        if (!joins) first = s;
        plan->steps[first].peers = s - first;
        for (int i = 0; i < step->writes.count; i++)
            written_by[step->writes.at[i]] = s + 1;
    }
}
