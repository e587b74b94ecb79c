#include "dump/arithmetic.h"

#include "graph/attention.h"
#include "graph/window.h"

#include <math.h>

static double count_kernel(const cf_kernel *kernel) {
    double total = 0;
    for (int s = 0; kernel && s < kernel->stage_count; s++) {
        const cf_stage *stage = &kernel->stages[s];
        int ops = 0;
        for (const cf_term *term = stage->terms; term < stage->terms + stage->term_count; term++)
            if (term->kind != CF_TERM_LOAD && term->kind != CF_TERM_STORE)
                ops += term->op == CF_OP_FMA ? 2 : term->op != CF_OP_COPY;
        double rows = (double)kernel->batch * (double)kernel->p;
        total += ops * rows * (stage->kind == CF_STAGE_PER_ROW ? 1 : (double)kernel->q);
    }
    return total;
}

static double extent_from_end(const cf_node *node, int back) {
    return node->shape.count < back ? 1 : (double)node->shape.at[node->shape.count - back];
}

static double count_library_kernel(const cf_graph *graph, const cf_node *node) {
    const double size = (double)node->size;
    switch (node->op) {
    case CF_OP_GROUPED: return 2 * size * extent_from_end(&graph->nodes[node->in[0]], 1);
    case CF_OP_DEPTHWISE: {
        const cf_node *filters = &graph->nodes[node->in[1]];
        return 2 * size * extent_from_end(filters, 1) * extent_from_end(filters, 2);
    }
    case CF_OP_PLANE_POOL: { /* Down every column of the input, and then across. */
        const cf_windows *windows = cf_windows_of(node->attrs);
        const double columns = (double)windows->x.in / (double)windows->x.out;
        return size * (columns * (double)(windows->y.slide.kernel - 1) +
                       (double)(windows->x.slide.kernel - 1));
    }
    case CF_OP_ATTEND: { /* Its two products, as if no key were hidden. */
        const cf_attend_attrs *how = (const void *)node->attrs.at;
        return 2 * (double)how->keys * size * (1 + (double)how->depth / extent_from_end(node, 1));
    }
    case CF_OP_SORT: { /* The comparisons of a merge sort, or of a heap of those that are kept. */
        const double levels = ilogb(fmax(2 * extent_from_end(node, 1) - 1, 2));
        return (double)graph->nodes[node->in[0]].size * levels;
    }
    case CF_OP_SCAN:
    case CF_OP_RANDOM: return size;
    case CF_OP_SCATTER:
        return node->mode >> CF_UPDATE_SHIFT ? (double)graph->nodes[node->in[2]].size : 0;
    default: return 0;
    }
}

static double count_step(const cf_plan *plan, const cf_step *step) {
    if (step->kind == CF_STEP_LIBRARY)
        return count_library_kernel(&plan->graph, &plan->graph.nodes[step->call->node]);
    if (!step->loop)
        return (double)step->flops + count_kernel(step->prologue) + count_kernel(step->between) +
               count_kernel(step->kernel);
    const cf_plan *body = step->loop->body;
    double each = 0;
    for (int s = 0; s < body->step_count; s++)
        each += count_step(body, &body->steps[s]);
    return step->loop->head->conditional ? each : each * (double)step->loop->head->count;
}

int64_t cf_step_arithmetic(const cf_plan *plan, const cf_step *step) {
    return (int64_t)fmin(count_step(plan, step), 1e18);
}
