/* A profile's "advice": what takes time that it might not, grouped by its reason. */
#include "core/integers.h"
#include "dump/profile/ranking.h"

#include <string.h>

/* Kinds that are mostly harmless are told only from these shares of a run. */
#define COPIES_MATTER 0.03
#define GAPS_MATTER 0.10
#define PRODUCTS_MATTER 0.25

static const struct {
    const char *reason, *remedy;
} remedies[] = {
    {"float_operand", "Quantise the activations too."},
    {"varying_scale", "Quantise for each output channel, or for the whole tensor."},
    {"fusion_off", "Turn fusion on."},
    {"output", "Drop the outputs that nothing uses, and evaluate once, at the end."},
    {"tangled_view", "Move the reshape that follows a transpose to after the arithmetic."},
    {"routine_operand", "Use a slice where the indices are a regular range."},
    {"loop", "Move the work into the loop's body."},
    {"checked_whole", "Use a saturating cast where a checked one is not needed."},
    {"portable", "Use the native executor, and on few elements a function."},
    {"overflow", "`castfuse drift` names the nodes that overflow."},
    {"float_products", "Quantise to 8 bits, or make the products smaller."},
    {"integer_products", "Make the products smaller, or give them more threads."},
    {"weights", "Store the weights in fewer bits, or run more rows at once."},
    {"plans", "Fix the shapes and branches that depend on data, or record a function once."},
    {"overhead", "Give each call more work, as with a larger batch."},
};

typedef struct {
    cf_ranking *ranking;
    json_t *groups; /* By kind and reason. */
    const cf_ranked *row;
} adviser;

/* Anything that `why` has in brackets speaks of one node, and is left out. */
static json_t *group_of(adviser *self, const char *kind, const char *reason, const char *why) {
    cf_reporter *maker = &self->ranking->maker;
    cf_write(&maker->words, "%s %s", kind, reason);
    if (maker->words.failed) return NULL;
    maker->words.size = 0;
    json_t *group = json_object_get(self->groups, maker->words.text);
    if (group) return group;
    group = cf_put(maker, self->groups, maker->words.text, json_object());
    cf_put_text(maker, group, "kind", kind);
    cf_put_text(maker, group, "reason", reason);
    const char *bracket = strstr(why, " (");
    cf_write_bytes(&maker->words, why, bracket ? (size_t)(bracket - why) : strlen(why));
    cf_put_words(maker, group, "why");
    for (size_t i = 0; i < CF_COUNT(remedies); i++)
        if (strcmp(remedies[i].reason, reason) == 0)
            cf_put_text(maker, group, "remedy", remedies[i].remedy);
    cf_put(maker, group, "kernels", json_array());
    return group;
}

/* Charges the current kernel, once. */
static void charge(adviser *self, const char *kind, const char *reason, const char *why) {
    json_t *group = group_of(self, kind, reason, why), *kernels = json_object_get(group, "kernels");
    const json_int_t rank = self->row - self->ranking->rows;
    const json_t *last = cf_last_of(kernels);
    if (last && json_integer_value(last) == rank) return;
    cf_put_int(&self->ranking->maker, kernels, NULL, rank);
    cf_add_to(self->ranking, group, "seconds", self->row->seconds);
    cf_add_to(self->ranking, group, "least_seconds", self->row->least_seconds);
}

static void charge_for(adviser *self, const char *kind, const json_t *entry) {
    charge(self, kind, cf_member_text(entry, "reason"), cf_member_text(entry, "why"));
}

static bool is(const json_t *entry, const char *key, const char *text) {
    return strcmp(cf_member_text(entry, key), text) == 0;
}

static void examine_node(adviser *self, const json_t *dump, const json_t *kernel,
                         const json_t *node) {
    const json_t *id = json_object_get(node, "recorded");
    const json_t *cast = cf_report_find(dump, "casts", id);
    const json_t *recorded = cf_report_find(dump, "recorded", id);
    const json_t *floats = json_object_get(recorded, "in_floats");
    const json_t *removed = json_object_get(recorded, "removed");
    if (is(cast, "fate", "standalone") &&
        json_equal(json_object_get(cast, "kernel"), json_object_get(kernel, "id")))
        charge_for(self, "standalone_cast", kernel);
    if (floats && (is(node, "op", "matmul") || is(node, "op", "depthwise") ||
                   is(node, "op", "matmul_blocks")))
        charge_for(self, "in_floats", floats);
    if (is(removed, "reason", "windows")) charge_for(self, "fallback", removed);
}

/* What is found in the body of a loop is charged the whole loop. */
static void examine(adviser *self, const json_t *dump, const json_t *kernel) {
    size_t i;
    const json_t *item, *body = json_object_get(kernel, "body");
    json_array_foreach(json_object_get(kernel, "nodes"), i, item)
        examine_node(self, dump, kernel, cf_report_find(dump, "planned", item));
    json_array_foreach(json_object_get(kernel, "loops"), i, item) {
        const char *declined = cf_member_text(item, "fallback");
        if (*declined)
            charge(self, "not_compiled", declined, declined);
        else if (is(item, "executor", "portable"))
            charge(self, "not_compiled", "portable", "the portable executor was chosen");
    }
    json_array_foreach(json_object_get(body, "kernels"), i, item) examine(self, body, item);
}

static void examine_row(adviser *self) {
    const cf_ranked *row = self->row;
    const cf_settings *settings = &self->ranking->timings->plans[row->kernel->plan].settings;
    examine(self, row->dump, row->entry);
    if (!settings->fusion && !cf_member_number(row->entry, "flops"))
        charge(self, "unfused", "fusion_off", cf_reasons[CF_WHY_FUSION_OFF].words);
    else if (strcmp(row->kernel->op, "copy") == 0)
        charge_for(self, "copy", row->entry);
    if (settings->precision == CF_PRECISION_HEADROOM)
        charge(self, "headroom", "overflow", "f16 values may overflow, so they move as f32");
    if (!cf_member_number(row->entry, "flops")) return;
    if (row->bound >= CF_PEAK_MEMORY)
        charge(self, "product", "weights", "their bytes take longer than their arithmetic");
    else if (row->bound == CF_PEAK_INT8)
        charge(self, "product", "integer_products", "8-bit arithmetic bounds them");
    else
        charge(self, "product", "float_products", "float arithmetic bounds them");
}

static void examine_gaps(adviser *self) {
    double plans = 0;
    size_t i;
    const json_t *plan;
    json_array_foreach(json_object_get(self->ranking->profile, "plans"), i, plan) plans +=
        cf_member_number(plan, "calls");
    json_t *group = plans > 1.5
                        ? group_of(self, "between", "plans",
                                   "the run stops between plans to record and plan what follows")
                        : group_of(self, "between", "overhead",
                                   "recording, checks and allocation are paid at each call");
    cf_add_to(self->ranking, group, "seconds", self->ranking->between_seconds);
}

void cf_put_advice(cf_ranking *ranking) {
    adviser self = {ranking, json_object(), NULL};
    for (self.row = ranking->rows; self.row < ranking->rows + ranking->row_count; self.row++)
        examine_row(&self);
    examine_gaps(&self);
    json_t *all = cf_slowest_first(ranking, self.groups), *group;
    json_t *list = cf_put(&ranking->maker, ranking->profile, "advice", json_array());
    ranking->maker.failed |= !all;
    size_t i;
    json_array_foreach(all, i, group) {
        double least = is(group, "kind", "copy")      ? COPIES_MATTER
                       : is(group, "kind", "between") ? GAPS_MATTER
                       : is(group, "kind", "product") ? PRODUCTS_MATTER
                                                      : 0;
        if (cf_member_number(group, "seconds") >=
            least * (ranking->kernel_seconds + ranking->between_seconds))
            cf_put(&ranking->maker, list, NULL, json_incref(group));
    }
    json_decref(all);
    json_decref(self.groups);
}
