/* The report's "kernels", which are the plan's steps. */
#include "core/memory.h"
#include "dump/arithmetic.h"
#include "dump/reporter.h"
#include "exec/iterate.h"

#include <math.h>

static const char *kind_of(const cf_step *step) {
    static const char *const kinds[] = {[CF_STEP_KERNEL] = "elementwise",
                                        [CF_STEP_MATMUL] = "matmul",
                                        [CF_STEP_ATTENTION] = "attention",
                                        [CF_STEP_LIBRARY] = "routine",
                                        [CF_STEP_LOOP] = "loop"};
    return step->kind == CF_STEP_KERNEL && step->kernel->reduces ? "row" : kinds[step->kind];
}

static void put_ids(cf_reporter *self, json_t *entry, const char *key, cf_node_list nodes) {
    json_t *ids = cf_put(self, entry, key, json_array());
    for (int i = 0; i < nodes.count; i++)
        cf_put_int(self, ids, NULL, nodes.at[i]);
}

/* Its ops, and the user's names for them, each once. */
static void put_members(cf_reporter *self, json_t *entry, const cf_step *step) {
    put_ids(self, entry, "nodes", step->nodes);
    json_t *ops = cf_put(self, entry, "ops", json_array()), *seen = json_object();
    json_t *names = cf_put(self, entry, "names", json_array());
    for (int i = 0; i < step->nodes.count; i++) {
        const cf_node *node = &self->plan->graph.nodes[step->nodes.at[i]];
        const char *label = cf_label_of(self, node->origin);
        cf_put_text(self, ops, NULL, cf_ops[node->op].name);
        if (json_object_get(seen, label)) continue;
        cf_put(self, seen, label, json_true());
        cf_put_text(self, names, NULL, label);
    }
    json_decref(seen);
}

/* Takes over `listing`. */
static void put_listing(cf_reporter *self, json_t *entry, const char *key, char *listing) {
    self->failed |= !listing;
    if (listing) cf_put_text(self, entry, key, listing);
    cf_free(listing);
}

typedef struct {
    json_t *list;
    int native, portable;
} loop_tally;

static void put_loops(cf_reporter *self, loop_tally *loops, const cf_kernel *kernel) {
    static const char *const runs[] = {[CF_STAGE_ALONG] = "along rows",
                                       [CF_STAGE_ACROSS] = "across rows",
                                       [CF_STAGE_PER_ROW] = "once a row"};
    for (int i = 0; kernel && i < kernel->stage_count; i++) {
        const cf_loop *loop = self->program->loops[kernel->stages[i].loop];
        json_t *entry = cf_put(self, loops->list, NULL, json_object());
        ++*(loop->native ? &loops->native : &loops->portable);
        cf_put_text(self, entry, "runs", runs[kernel->stages[i].kind]);
        cf_put_text(self, entry, "executor", loop->native ? "native" : "portable");
        if (loop->declined) cf_put_text(self, entry, "fallback", loop->declined);
        if (self->options->ir) put_listing(self, entry, "ir", cf_ir_format(&loop->ir));
        if (self->options->assembly && loop->native)
            put_listing(self, entry, "assembly", cf_native_disassemble(loop->code));
    }
}

static void put_execution(cf_reporter *self, json_t *entry, const cf_step *step) {
    loop_tally loops = {cf_put(self, entry, "loops", json_array()), 0, 0};
    put_loops(self, &loops, step->prologue);
    put_loops(self, &loops, step->between);
    put_loops(self, &loops, step->kernel);
    cf_put_text(self, entry, "executor",
                loops.native && loops.portable ? "mixed"
                : loops.native                 ? "native"
                : loops.portable               ? "portable"
                                               : "built-in");
}

static void put_speed(cf_reporter *self, json_t *entry, const cf_step *step, double seconds) {
    double nanoseconds = fmax(seconds * 1e9, 1);
    cf_put(self, entry, "seconds", json_real(seconds));
    cf_put(self, entry, "gb_per_second", json_real((double)step->bytes / nanoseconds));
    if (step->flops)
        cf_put(self, entry, "gflop_per_second", json_real((double)step->flops / nanoseconds));
}

/* A loop's body is a report of its own, of one iteration. */
static void put_body(cf_reporter *self, json_t *entry, int index) {
    const cf_loop_step *loop = self->plan->steps[index].loop;
    const cf_frame frame = {.input_count = (int)loop->head->slot_count, .labels = loop->labels};
    cf_dump_options options = *self->options;
    options.title = options.note = options.node = NULL;
    json_t *body;
    cf_put_int(self, entry, "iterations", loop->head->count);
    cf_put(self, entry, "conditional", json_boolean(loop->head->conditional));
    cf_report_new(cf_loop_body(self->program, index), &frame, NULL, &options, &body);
    cf_put(self, entry, "body", body);
}

void cf_report_kernels(cf_reporter *self, json_t *report) {
    json_t *list = cf_put(self, report, "kernels", json_array());
    for (int s = 0; s < self->plan->step_count; s++) {
        if (!self->shows_step[s]) continue;
        const cf_step *step = &self->plan->steps[s];
        const cf_place *end = &self->plan->places[step->root];
        json_t *entry = cf_put(self, list, NULL, json_object());
        cf_put_int(self, entry, "id", s);
        cf_put_text(self, entry, "name", self->planned_names[step->root]);
        cf_put_text(self, entry, "kind", kind_of(step));
        cf_put_int(self, entry, "root", step->root);
        cf_put_reason(self, entry, end->why, "read by",
                      end->reader < 0 ? NULL : self->planned_names[end->reader]);
        put_members(self, entry, step);
        put_ids(self, entry, "reads", step->reads);
        put_ids(self, entry, "writes", step->writes);
        cf_put_int(self, entry, "bytes", step->bytes);
        cf_put_int(self, entry, "flops", step->flops);
        cf_put_int(self, entry, "arithmetic", cf_step_arithmetic(self->plan, step));
        put_execution(self, entry, step);
        if (step->loop) put_body(self, entry, s);
        if (self->seconds) put_speed(self, entry, step, self->seconds[s]);
    }
}
