/* A report's heading and summary, and the order of its sections. */
#include "core/error.h"
#include "dump/arithmetic.h"
#include "dump/reporter.h"

/* A dump shows the plan that runs until something overflows, which is that of exact precision. */
static const char *precision_of(const cf_plan *plan) {
    if (plan->settings.precision == CF_PRECISION_WIDE) return "wide";
    if (cf_graph_may_overflow(plan->recorded)) return "headroom";
    for (int n = 0; n < plan->recorded->count; n++)
        if (plan->recorded->nodes[n].headroom) return "headroom";
    return "exact";
}

static void put_heading(cf_reporter *self, json_t *report) {
    static const char *const isas[] = {"baseline", "avx2", "avx512"};
    const cf_settings *settings = &self->plan->settings;
    cf_put_text(self, report, "format", "castfuse-dump");
    cf_put_int(self, report, "version", CF_REPORT_VERSION);
    if (self->options->title) cf_put_text(self, report, "title", self->options->title);
    if (self->options->note) cf_put_text(self, report, "note", self->options->note);
    if (self->options->node) cf_put_text(self, report, "node", self->options->node);
    json_t *entry = cf_put(self, report, "settings", json_object());
    cf_put_text(self, entry, "fusion", settings->fusion ? "on" : "off");
    cf_put_text(self, entry, "precision", precision_of(self->plan));
    cf_put_text(self, entry, "executor",
                settings->executor == CF_EXECUTOR_NATIVE ? "native" : "portable");
    cf_put_text(self, entry, "isa", isas[settings->isa]);
    cf_put_int(self, entry, "threads", settings->threads);
}

/* These count what is in the body of a loop once. */
typedef struct {
    int64_t ops, casts, fates[CF_CAST_STANDALONE + 1], kernels;
} counts;

static void count(const cf_plan *plan, counts *into) {
    const cf_graph *graph = plan->recorded;
    for (int n = 0; n < graph->count; n++) {
        cf_op op = graph->nodes[n].op;
        into->ops += !cf_op_is(op, CF_LEAF) && op != CF_OP_PLACE && op != CF_OP_LOOP_RESULT;
        into->casts += cf_node_is_cast(&graph->nodes[n]);
        into->fates[plan->fates[n].cast] += cf_node_is_cast(&graph->nodes[n]);
    }
    into->kernels += plan->step_count;
    for (const cf_plan *body = plan->bodies; body; body = body->next_body)
        count(body, into);
}

static void put_counts(cf_reporter *self, json_t *summary) {
    counts all = {0};
    count(self->plan, &all);
    cf_put_int(self, summary, "ops", all.ops);
    cf_put_int(self, summary, "casts", all.casts);
    cf_put_int(self, summary, "casts_eliminated", all.fates[CF_CAST_ELIMINATED]);
    cf_put_int(self, summary, "casts_fused", all.fates[CF_CAST_FUSED]);
    cf_put_int(self, summary, "casts_standalone", all.fates[CF_CAST_STANDALONE]);
}

/* None of these depends on the instruction set or the threads, so a baseline of them travels. */
static void put_costs(cf_reporter *self, json_t *entry, const cf_plan *plan) {
    int64_t moved = 0, flops = 0, arithmetic = 0, peak = plan->workspace_bytes;
    for (int s = 0; s < plan->step_count; s++) {
        moved = cf_add_sizes(moved, plan->steps[s].bytes);
        flops = cf_add_sizes(flops, plan->steps[s].flops);
        arithmetic = cf_add_sizes(arithmetic, cf_step_arithmetic(plan, &plan->steps[s]));
    }
    for (int i = 0; i < plan->graph.output_count; i++)
        peak = cf_add_sizes(peak, cf_node_bytes(&plan->graph.nodes[plan->graph.outputs[i]]));
    counts all = {0};
    count(plan, &all);
    cf_put_int(self, entry, "kernels", all.kernels);
    cf_put_int(self, entry, "bytes_moved", moved);
    cf_put_int(self, entry, "workspace_bytes", plan->workspace_bytes);
    cf_put_int(self, entry, "peak_memory_bytes", peak);
    cf_put_int(self, entry, "flops", flops);
    cf_put_int(self, entry, "arithmetic", arithmetic);
}

static void put_summary(cf_reporter *self, json_t *report) {
    json_t *summary = cf_put(self, report, "summary", json_object());
    put_counts(self, summary);
    put_costs(self, summary, self->plan);
    if (self->seconds) {
        double total = 0;
        for (int s = 0; s < self->plan->step_count; s++)
            total += self->seconds[s];
        cf_put(self, summary, "seconds", json_real(total));
    }
    cf_settings settings = self->plan->settings;
    settings.fusion = false;
    cf_plan *unfused = cf_plan_new(self->plan->recorded, &settings);
    self->failed |= !unfused;
    if (unfused) put_costs(self, cf_put(self, report, "unfused", json_object()), unfused);
    cf_plan_free(unfused);
}

static cf_status fill(cf_reporter *self, json_t *report) {
    CF_TRY(cf_name_nodes(self));
    CF_TRY(cf_choose_nodes(self));
    put_heading(self, report);
    put_summary(self, report);
    cf_report_casts(self, report);
    cf_report_kernels(self, report);
    cf_report_graphs(self, report);
    return self->failed || self->words.failed ? CF_ERR_MEMORY : CF_OK;
}

cf_status cf_report_new(const cf_program *program, const cf_frame *frame, const double *seconds,
                        const cf_dump_options *options, json_t **report) {
    cf_reporter self = {.program = program,
                        .plan = program->plan,
                        .frame = frame,
                        .options = options,
                        .seconds = seconds};
    *report = json_object();
    cf_status status = fill(&self, *report);
    cf_free(self.words.text);
    cf_arena_free(&self.arena);
    if (status == CF_OK) return CF_OK;
    json_decref(*report);
    *report = NULL;
    return status == CF_ERR_MEMORY ? cf_fail(status, "dump: out of memory") : status;
}

/* Entries are in the order of their ids. */
const json_t *cf_report_entry(const json_t *report, const char *list, json_int_t id) {
    const json_t *entries = json_object_get(report, list);
    size_t low = 0, high = json_array_size(entries);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const json_t *entry = json_array_get(entries, middle);
        json_int_t found = json_integer_value(json_object_get(entry, "id"));
        if (found == id) return entry;
        if (found < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void cf_write_type(cf_writer *out, const json_t *node) {
    const json_t *shape = json_object_get(node, "shape");
    cf_write(out, "%s[", cf_member_text(node, "dtype"));
    for (size_t i = 0; i < json_array_size(shape); i++)
        cf_write(out, "%s%" JSON_INTEGER_FORMAT, i ? "," : "",
                 json_integer_value(json_array_get(shape, i)));
    cf_write(out, "]");
}
