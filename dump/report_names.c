/* Names for the nodes, and the choice of those to show. A name is never a position in the graph, or
 * one new node would change every line after it in a diff. */
#include "core/error.h"
#include "core/integers.h"
#include "core/memory.h"
#include "dump/reporter.h"

#include <string.h>

enum { MOST_SUGGESTIONS = 5, LONGEST_LABEL = 1024 };

/* A name is repeated for each primitive and each reader, so a small model with long ones could ask
 * for gigabytes. The end is kept, which is where the names of a model's nodes differ. */
static const char *shortened(const char *label) {
    size_t length = strlen(label);
    if (length <= LONGEST_LABEL) return label;
    const char *tail = label + length - LONGEST_LABEL;
    for (int skipped = 0; skipped < 3 && (*tail & 0xc0) == 0x80; skipped++)
        tail++; /* To the start of a character. */
    return tail;
}

static const char *given_label(const cf_reporter *self, int recorded) {
    const cf_text *label = self->frame->labels[recorded];
    return label && *label->chars ? shortened(label->chars) : NULL;
}

const char *cf_label_of(const cf_reporter *self, int recorded) {
    const char *label = given_label(self, recorded);
    return label ? label : self->recorded_names[recorded];
}

/* Adds 1 to the count of `key`, and returns it. */
static int64_t tally(cf_reporter *self, json_t *counts, const char *key) {
    json_t *count = json_object_get(counts, key);
    if (!count) count = cf_put(self, counts, key, json_integer(0));
    json_integer_set(count, json_integer_value(count) + 1);
    return json_integer_value(count);
}

static const char *keep_words(cf_reporter *self) {
    cf_writer *words = &self->words;
    const char *copy =
        words->failed ? NULL : cf_arena_copy(&self->arena, words->text, words->size + 1, 1);
    words->size = 0;
    self->failed |= !copy;
    return copy ? copy : "";
}

/* Of the nodes with one label, the last is the result of the user's op and takes the label as it
 * is. The others are label#1, label#2 and so on. A node with no label is %add1, %add2 and so on. */
static void name_recorded(cf_reporter *self, json_t *totals, json_t *labels, json_t *ops) {
    const cf_graph *graph = self->plan->recorded;
    for (int n = 0; n < graph->count; n++)
        if (given_label(self, n)) tally(self, totals, given_label(self, n));
    for (int n = 0; n < graph->count; n++) {
        const char *label = given_label(self, n), *op = cf_ops[graph->nodes[n].op].name;
        long long number = label ? tally(self, labels, label) : tally(self, ops, op);
        if (label) cf_write_utf8(&self->words, label);
        if (!label)
            cf_write(&self->words, "%%%s%lld", op, number);
        else if (number < json_integer_value(json_object_get(totals, label)))
            cf_write(&self->words, "#%lld", number);
        self->recorded_names[n] = keep_words(self);
    }
}

/* A planned node takes the name of the recorded one that it stands for. One that the planner added
 * beside it is name~cast1, name~copy1 and so on. */
static void name_planned(cf_reporter *self, json_t *counts, int *heirs) {
    const cf_graph *graph = &self->plan->graph;
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        if (node->slot >= 0 || node->op == self->plan->recorded->nodes[node->origin].op)
            heirs[node->origin] = n + 1;
    }
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        self->planned_names[n] = self->recorded_names[node->origin];
        if (heirs[node->origin] == n + 1) continue;
        cf_write(&self->words, "%s~%s", self->planned_names[n], cf_ops[node->op].name);
        if (!self->words.failed)
            cf_write(&self->words, "%lld", (long long)tally(self, counts, self->words.text));
        self->planned_names[n] = keep_words(self);
    }
}

cf_status cf_name_nodes(cf_reporter *self) {
    self->recorded_names = CF_NEW(&self->arena, const char *, self->plan->recorded->count);
    self->planned_names = CF_NEW(&self->arena, const char *, self->plan->graph.count);
    int *heirs = CF_NEW(&self->arena, int, self->plan->recorded->count);
    if (!self->recorded_names || !self->planned_names || !heirs) return CF_ERR_MEMORY;
    json_t *counts[] = {json_object(), json_object(), json_object(), json_object()};
    name_recorded(self, counts[0], counts[1], counts[2]);
    name_planned(self, counts[3], heirs);
    for (size_t i = 0; i < CF_COUNT(counts); i++)
        json_decref(counts[i]);
    return CF_OK;
}

static cf_status no_such_node(cf_reporter *self) {
    const char *wanted = self->options->node, *previous = "";
    int found = 0;
    cf_write(&self->words, "dump: no node is named '");
    cf_write_plain(&self->words, wanted);
    cf_write(&self->words, "'");
    for (int n = 0; n < self->plan->recorded->count && found < MOST_SUGGESTIONS; n++) {
        const char *label = cf_label_of(self, n);
        if (!strcasestr(label, wanted) || strcmp(label, previous) == 0) continue;
        cf_write(&self->words, found++ ? ", " : "; some names that hold it are ");
        cf_write_plain(&self->words, previous = label);
    }
    if (!found)
        cf_write(&self->words,
                 "; one that only works on shapes, or that no output needs, is in no plan");
    return self->words.failed ? CF_ERR_MEMORY : cf_fail(CF_ERR_ARGUMENT, "%s", self->words.text);
}

static void choose_neighbours(cf_reporter *self, const bool *chosen) {
    const cf_graph *graph = self->plan->recorded;
    for (int n = 0; n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        self->shows_recorded[n] |= chosen[n];
        for (int i = 0; i < node->input_count; i++) {
            self->shows_recorded[node->in[i]] |= chosen[n];
            self->shows_recorded[n] |= chosen[node->in[i]];
        }
    }
}

static void show_all_of(cf_reporter *self, cf_node_list list) {
    for (int i = 0; i < list.count; i++)
        self->shows_planned[list.at[i]] = true;
}

static void choose_steps(cf_reporter *self) {
    const cf_plan *plan = self->plan;
    for (int n = 0; n < plan->graph.count; n++)
        self->shows_planned[n] = self->shows_recorded[plan->graph.nodes[n].origin];
    for (int s = 0; s < plan->step_count; s++) {
        const cf_step *step = &plan->steps[s];
        for (int i = 0; i < step->nodes.count; i++)
            self->shows_step[s] |=
                self->shows_recorded[plan->graph.nodes[step->nodes.at[i]].origin];
        if (!self->shows_step[s]) continue;
        show_all_of(self, step->nodes);
        show_all_of(self, step->reads);
        show_all_of(self, step->writes);
    }
}

cf_status cf_choose_nodes(cf_reporter *self) {
    const char *wanted = self->options->node ? shortened(self->options->node) : NULL;
    int count = self->plan->recorded->count;
    bool *chosen = CF_NEW(&self->arena, bool, count), any = !wanted;
    self->shows_recorded = CF_NEW(&self->arena, bool, count);
    self->shows_planned = CF_NEW(&self->arena, bool, self->plan->graph.count);
    self->shows_step = CF_NEW(&self->arena, bool, self->plan->step_count);
    if (!chosen || !self->shows_recorded || !self->shows_planned || !self->shows_step ||
        self->failed)
        return CF_ERR_MEMORY;
    for (int n = 0; n < count; n++)
        any |= chosen[n] = !wanted || strcmp(cf_label_of(self, n), wanted) == 0 ||
                           strcmp(self->recorded_names[n], wanted) == 0;
    if (!any) return no_such_node(self);
    choose_neighbours(self, chosen);
    choose_steps(self);
    return CF_OK;
}
