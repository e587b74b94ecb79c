/* What sort of work a kernel is, for the totals by op and the choice of a limit. */
#include "dump/profile/timings.h"
#include "exec/matmul/quantized.h"

static cf_peak peak_of(const cf_plan *plan, const cf_step *step) {
    const cf_node *nodes = plan->graph.nodes;
    if (step->loop) {
        const cf_plan *body = step->loop->body;
        const cf_step *heaviest = NULL;
        for (const cf_step *s = body->steps; s < body->steps + body->step_count; s++)
            if (!heaviest || s->flops > heaviest->flops) heaviest = s;
        return heaviest ? peak_of(body, heaviest) : CF_PEAK_F32;
    }
    const cf_node *leader = &nodes[step->call ? step->call->node : step->root];
    if (step->call && cf_op_is(leader->op, CF_PRODUCT)) {
        cf_dtype a = nodes[step->call->in[0].node].dtype, b = nodes[step->call->in[1].node].dtype;
        if (leader->op != CF_OP_MATMUL && cf_is_int(nodes[leader->in[0]].dtype))
            return CF_PEAK_INT8;
        if (leader->op == CF_OP_MATMUL_BLOCKS && leader->attrs.at[CF_BLOCKS_ON_BYTES])
            return CF_PEAK_INT8;
        if (a == CF_BF16 && b == CF_BF16) return CF_PEAK_BF16;
    }
    return leader->dtype == CF_F64 ? CF_PEAK_F64 : CF_PEAK_F32;
}

static bool only_moves(const cf_plan *plan, const cf_step *step) {
    for (int i = 0; i < step->nodes.count; i++) {
        cf_op op = plan->graph.nodes[step->nodes.at[i]].op;
        if (op != CF_OP_VIEW && op != CF_OP_COPY && op != CF_OP_PLACE) return false;
    }
    return true;
}

static const char *op_of(const cf_plan *plan, const cf_step *step, const cf_node *leader) {
    const cf_op recorded = plan->recorded->nodes[leader->origin].op;
    if (step->loop) return "loop";
    if (step->kind == CF_STEP_ATTENTION) return "attention";
    if (step->call && cf_op_is(recorded, CF_WINDOWED))
        return leader->op == CF_OP_MATMUL_INT ? "conv_int" : cf_ops[recorded].name;
    if (step->call) return cf_ops[leader->op].name;
    if (only_moves(plan, step)) return "copy";
    if (cf_step_only_converts(plan, step)) return "cast";
    for (int i = 0; i < step->nodes.count; i++) {
        cf_op origin = plan->recorded->nodes[plan->graph.nodes[step->nodes.at[i]].origin].op;
        if (origin == CF_OP_POOL) return "pool";
    }
    return step->kernel->reduces ? "reduce" : "elementwise";
}

void cf_classify_kernel(const cf_plan *plan, const cf_step *step, cf_timed_kernel *kernel) {
    kernel->leader = step->call ? step->call->node : step->root;
    kernel->op = op_of(plan, step, &plan->graph.nodes[kernel->leader]);
    kernel->peak = peak_of(plan, step);
}
