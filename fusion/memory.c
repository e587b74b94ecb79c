/* Gives each intermediate an offset in one workspace, for the steps from its first write to its
 * last read. */
#include "core/memory.h"
#include "fusion/planner.h"

#include <string.h>

/* Past this many holes the smallest is forgotten, which keeps planning linear. */
enum { MAX_HOLES = 64 };

/* More than any machine has, and small enough that sums of it do not overflow. */
static const int64_t too_large = (int64_t)1 << 61;

typedef struct {
    int64_t start, bytes;
} hole;

typedef struct {
    hole holes[MAX_HOLES + 1]; /* By address. */
    int count;
    int64_t end;
} heap;

static void remove_hole(heap *self, int index) {
    self->count--;
    memmove(&self->holes[index], &self->holes[index + 1],
            (size_t)(self->count - index) * sizeof(hole));
}

static int64_t take(heap *self, int64_t bytes) {
    int best = -1, last = self->count - 1;
    for (int i = 0; i < self->count; i++)
        if (self->holes[i].bytes >= bytes &&
            (best < 0 || self->holes[i].bytes < self->holes[best].bytes))
            best = i;
    if (best >= 0) {
        hole *found = &self->holes[best];
        int64_t start = found->start;
        *found = (hole){start + bytes, found->bytes - bytes};
        if (found->bytes == 0) remove_hole(self, best);
        return start;
    }
    int64_t start = self->end;
    if (last >= 0 && self->holes[last].start + self->holes[last].bytes == self->end) {
        start = self->holes[last].start;
        self->count--;
    }
    self->end = cf_min64(start + bytes, too_large);
    return start;
}

static void give(heap *self, hole freed) {
    int index = 0;
    while (index < self->count && self->holes[index].start < freed.start)
        index++;
    if (index < self->count && freed.start + freed.bytes == self->holes[index].start) {
        freed.bytes += self->holes[index].bytes;
        remove_hole(self, index);
    }
    if (index > 0 && self->holes[index - 1].start + self->holes[index - 1].bytes == freed.start) {
        self->holes[index - 1].bytes += freed.bytes;
        return;
    }
    memmove(&self->holes[index + 1], &self->holes[index],
            (size_t)(self->count++ - index) * sizeof(hole));
    self->holes[index] = freed;
    if (self->count <= MAX_HOLES) return;
    int smallest = 0;
    for (int i = 1; i < self->count; i++)
        if (self->holes[i].bytes < self->holes[smallest].bytes) smallest = i;
    remove_hole(self, smallest);
}

static int64_t room_for(const cf_plan *plan, int node) {
    return (int64_t)cf_align((size_t)cf_max64(1, cf_node_bytes(&plan->graph.nodes[node])));
}

static void set_place(cf_place *place, cf_storage storage, int64_t at) {
    place->storage = (uint8_t)storage;
    place->at = at;
}

static bool same_walk(cf_walk a, cf_walk b) {
    return a.rank == b.rank &&
           (!a.rank || !memcmp(a.axes, b.axes, (size_t)a.rank * sizeof *a.axes));
}

static bool call_reads(const cf_call *call, int node) {
    for (int i = 0; call && i < CF_MAX_SOURCES; i++)
        if (call->in[i].node == node) return true;
    return false;
}

/* Whether the step reads a node only element by element, each just where it writes `result`. */
static bool reads_in_step(const cf_step *step, const cf_operand *result, int node) {
    const cf_stage *stage = step->kernel->stages;
    for (const cf_operand *arg = stage->args; arg < stage->args + stage->arg_count; arg++) {
        if (call_reads(arg->gather, node)) return false;
        if (arg->home == CF_HOME_MEMORY && arg->node == node &&
            !(arg->offset == result->offset && same_walk(arg->batch, result->batch) &&
              same_walk(arg->p, result->p) && same_walk(arg->q, result->q)))
            return false;
    }
    return !call_reads(step->call, node);
}

/* A node that the step is the last to read, and whose place its one result can take; or -1. That
 * spares the cache a tensor, as in adding a residual. */
static int overwritten_by(const cf_plan *plan, int s, const int *last_step) {
    const cf_step *step = &plan->steps[s];
    const cf_kernel *kernel = step->kernel;
    if (!kernel || kernel->reduces || kernel->stage_count != 1 || step->first || step->prologue ||
        step->writes.count != 1)
        return -1;
    const cf_node *written = &plan->graph.nodes[step->writes.at[0]];
    const cf_operand *result = &kernel->stages->args[kernel->stages->arg_count - 1];
    if (written->op == CF_OP_ASSEMBLE || !result->written) return -1;
    for (int i = 0; i < step->reads.count; i++) {
        const int n = step->reads.at[i];
        const cf_node *node = &plan->graph.nodes[n];
        if (last_step[n] == s && plan->places[n].storage == CF_IN_WORKSPACE &&
            node->size == written->size && cf_node_bytes(node) == cf_node_bytes(written) &&
            reads_in_step(step, result, n))
            return n;
    }
    return -1;
}

static void place_writes(cf_plan *plan, heap *workspace, int s, int *last_step) {
    const cf_step *step = &plan->steps[s];
    for (int i = 0; i < step->writes.count; i++) {
        int node = step->writes.at[i];
        if (plan->places[node].storage != CF_IN_REGISTERS) continue;
        int old = overwritten_by(plan, s, last_step);
        if (old >= 0) last_step[old] = -1;
        set_place(&plan->places[node], CF_IN_WORKSPACE,
                  old >= 0 ? plan->places[old].at : take(workspace, room_for(plan, node)));
    }
}

static void free_dead(const cf_plan *plan, heap *workspace, int s, const int *last_step) {
    const cf_step *step = &plan->steps[s];
    for (int i = 0; i < step->reads.count + step->writes.count; i++) {
        int node =
            i < step->reads.count ? step->reads.at[i] : step->writes.at[i - step->reads.count];
        if (last_step[node] == s && plan->places[node].storage == CF_IN_WORKSPACE)
            give(workspace, (hole){plan->places[node].at, room_for(plan, node)});
    }
}

void cf_plan_memory(cf_planner *planner) {
    cf_plan *plan = planner->plan;
    const cf_graph *graph = &plan->graph;
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        if (node->slot >= 0) set_place(&plan->places[n], CF_IN_SLOT, node->slot);
        if (node->op == CF_OP_LITERAL) set_place(&plan->places[n], CF_IN_PLAN, 0);
    }
    for (int i = 0; i < graph->output_count; i++)
        set_place(&plan->places[graph->outputs[i]], CF_IN_OUTPUT, i);

    int *last_step = CF_NEW(planner->temp, int, graph->count);
    for (int s = 0; s < plan->step_count; s++) {
        const cf_step *step = &plan->steps[s];
        for (int i = 0; i < step->reads.count; i++)
            last_step[step->reads.at[i]] = s;
        for (int i = 0; i < step->writes.count; i++)
            last_step[step->writes.at[i]] = s;
    }
    heap workspace = {.count = 0};
    for (int first = 0, end; first < plan->step_count; first = end) {
        end = first + 1 + plan->steps[first].peers;
        for (int s = first; s < end; s++)
            place_writes(plan, &workspace, s, last_step);
        for (int s = first; s < end; s++)
            free_dead(plan, &workspace, s, last_step);
    }
    plan->workspace_bytes = workspace.end;
}
