/* The report's "casts": what became of each one that was recorded. */
#include "dump/reporter.h"
#include "dump/witness.h"

/* Where a recorded cast runs. */
typedef struct {
    const cf_node *planned;
    int step; /* The first that runs it, or one that does nothing else. */
    int last_step, step_count;
    int64_t bytes; /* Moved by the steps that do nothing else. */
} placement;

static void place_casts(const cf_plan *plan, placement *placements) {
    for (int s = 0; s < plan->step_count; s++) {
        const cf_step *step = &plan->steps[s];
        bool alone = cf_step_only_converts(plan, step);
        for (int i = 0; i < step->nodes.count; i++) {
            const cf_node *node = &plan->graph.nodes[step->nodes.at[i]];
            placement *place = &placements[node->origin];
            bool quantizes = cf_op_is(plan->recorded->nodes[node->origin].op, CF_QUANTIZES);
            if (node->op == CF_OP_VIEW || (node->op != CF_OP_CAST && !quantizes)) continue;
            if (place->planned && place->last_step == s) continue;
            if (!place->planned || alone) {
                place->planned = node;
                place->step = s;
            }
            if (alone) place->bytes = cf_add_sizes(place->bytes, step->bytes);
            place->last_step = s;
            place->step_count++;
        }
    }
}

static void write_placement(cf_reporter *self, const placement *place, cf_cast_fate fate) {
    const cf_step *step = &self->plan->steps[place->step];
    const cf_place *end = &self->plan->places[step->root];
    if (fate == CF_CAST_STANDALONE) {
        cf_write(&self->words, "it has a kernel of its own: %s", cf_reasons[end->why].words);
        if (end->reader >= 0)
            cf_write(&self->words, " (read by %s)", self->planned_names[end->reader]);
    } else if (place->bytes) {
        cf_write(&self->words, "its kernel has no arithmetic to join: %s",
                 cf_reasons[end->why].words);
    } else {
        cf_write(&self->words, "it runs inside kernel %s", self->planned_names[step->root]);
        if (place->step_count > 1) cf_write(&self->words, " and %d more", place->step_count - 1);
    }
}

static void put_kept(cf_reporter *self, json_t *entry, const placement *place, cf_cast_fate fate) {
    const cf_node *cast = place->planned, *operand = &self->plan->graph.nodes[cast->in[0]];
    cf_witness witness;
    bool lossy = cf_find_witness(operand, cast, &witness);
    cf_put_text(self, entry, "reason", lossy ? "lossy" : "exact");
    if (lossy)
        cf_write(&self->words, "it turns %s into %s; ", witness.before.text, witness.after.text);
    else
        cf_write(&self->words, "it changes no value, but %s is needed; ",
                 cf_dtypes[cast->dtype].name);
    write_placement(self, place, fate);
    cf_put_words(self, entry, "why");
    cf_put_text(self, entry, "runs_from", cf_dtypes[operand->dtype].name);
    cf_put_text(self, entry, "runs_to", cf_dtypes[cast->dtype].name);
    cf_put_int(self, entry, "kernel", place->step);
    if (!lossy) return;
    json_t *example = cf_put(self, entry, "example", json_object());
    cf_put_text(self, example, "before", witness.before.text);
    cf_put_text(self, example, "after", witness.after.text);
}

static void put_scaling(cf_reporter *self, json_t *entry, const cf_node *cast,
                        const placement *place, cf_cast_fate fate) {
    bool lossy = cast->op == CF_OP_QUANTIZE;
    cf_put_text(self, entry, "reason", lossy ? "lossy" : "exact");
    cf_write(&self->words, lossy ? "it rounds to steps of its scale; "
                                 : "an op needs the floats that its integers stand for; ");
    write_placement(self, place, fate);
    cf_put_words(self, entry, "why");
    cf_put_text(self, entry, "runs_from",
                cf_dtypes[self->plan->recorded->nodes[cast->in[0]].dtype].name);
    cf_put_text(self, entry, "runs_to", cf_dtypes[cast->dtype].name);
    cf_put_int(self, entry, "kernel", place->step);
}

static void put_cast(cf_reporter *self, json_t *list, int n, const placement *place) {
    static const char *const fates[] = {[CF_CAST_ELIMINATED] = "eliminated",
                                        [CF_CAST_FUSED] = "fused",
                                        [CF_CAST_STANDALONE] = "standalone"};
    const cf_node *cast = &self->plan->recorded->nodes[n];
    const cf_node *operand = &self->plan->recorded->nodes[cast->in[0]];
    cf_cast_fate fate = self->plan->fates[n].cast;
    json_t *entry = cf_put(self, list, NULL, json_object());
    cf_put_int(self, entry, "id", n);
    cf_put_text(self, entry, "name", self->recorded_names[n]);
    cf_put_text(self, entry, "from", cf_dtypes[operand->dtype].name);
    cf_put_text(self, entry, "to", cf_dtypes[cast->dtype].name);
    cf_put_text(self, entry, "fate", fates[fate]);
    if (place->planned && cast->op != CF_OP_CAST)
        put_scaling(self, entry, cast, place, fate);
    else if (place->planned)
        put_kept(self, entry, place, fate);
    else
        cf_put_removal(self, entry, n);
    cf_put_int(self, entry, "bytes", place->bytes);
    cf_put_int(self, entry, "bytes_alone",
               cf_add_sizes(cf_node_bytes(operand), cf_node_bytes(cast)));
}

void cf_report_casts(cf_reporter *self, json_t *report) {
    const cf_graph *graph = self->plan->recorded;
    placement *placements = CF_NEW(&self->arena, placement, graph->count);
    self->failed |= !placements;
    if (!placements) return;
    place_casts(self->plan, placements);
    json_t *list = cf_put(self, report, "casts", json_array());
    for (int n = 0; n < graph->count; n++)
        if (cf_node_is_cast(&graph->nodes[n]) && self->shows_recorded[n])
            put_cast(self, list, n, &placements[n]);
}
