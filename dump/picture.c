#include "dump/picture.h"

#include "core/memory.h"
#include "dump/reporter.h"

#include <stdlib.h>
#include <string.h>

enum { NOBODY = -1, SEVERAL = -2, MOST_OPS_NAMED = 4 };

/* What is known of one entry of the report's list. Entries refer to each other by position. */
typedef struct {
    const json_t *node;
    bool is_hidden, is_output, is_in_kernel;
    int group;  /* The last group that it was a member of. */
    int result; /* Of its box in that group; before that is decided, of its readers' box. */
    int next;   /* The next member of that box. */
    int first;  /* For a result, its box's first member. */
    int box;    /* The last that holds it. */
    int reader; /* The last box that was linked to it. */
    int due;    /* The first kernel that needs it. */
    int next_due;
} spot;

typedef struct {
    cf_reporter maker; /* Only its arena, its words and its note of failure are used. */
    const json_t *report;
    bool is_planned;
    json_t *boxes;
    spot *spots;
    int count, groups;
    int *positions; /* By id. */
    int id_count;
    int *members; /* Room for every entry. */
} sketch;

static bool is_op(const json_t *node, const char *op) {
    return strcmp(cf_member_text(node, "op"), op) == 0;
}

/* NOBODY if the report leaves it out. */
static int position_of(const sketch *self, const json_t *id) {
    json_int_t n = json_integer_value(id);
    return json_is_integer(id) && n < self->id_count ? self->positions[n] - 1 : NOBODY;
}

static int operand_count(const spot *s) {
    return (int)json_array_size(json_object_get(s->node, "inputs"));
}

static int operand(const sketch *self, const spot *s, int index) {
    return position_of(self, json_array_get(json_object_get(s->node, "inputs"), (size_t)index));
}

static const json_t *recorded_id(const sketch *self, const json_t *node) {
    return json_object_get(node, self->is_planned ? "recorded" : "id");
}

/* Beside inputs, data is weights. A lazy tensor has no inputs, and its data is what it starts from.
 */
static void hide_constants(sketch *self) {
    bool has_inputs = false;
    for (int n = 0; n < self->count; n++)
        has_inputs |= is_op(self->spots[n].node, "input");
    for (spot *s = self->spots; s < self->spots + self->count; s++) {
        const json_t *origin = cf_report_find(self->report, "recorded", recorded_id(self, s->node));
        const char *removal = cf_member_text(json_object_get(origin, "removed"), "reason");
        bool is_data = is_op(s->node, "data");
        bool is_folded = strcmp(removal, "folded") == 0 && (is_data || !self->is_planned);
        bool is_constant = is_data && (has_inputs || json_object_get(s->node, "value"));
        s->is_hidden = (is_folded || is_constant) && !s->is_output && !s->is_in_kernel;
    }
}

/* A node joins the box of its readers if they are all in one that has its label. Going by the label
 * alone would draw a cycle wherever a loop or a scope gives one label twice. */
static void fold(sketch *self, int count) {
    int group = ++self->groups;
    for (int i = 0; i < count; i++) {
        spot *s = &self->spots[self->members[i]];
        s->group = group;
        s->result = s->is_output || json_object_get(s->node, "stored") ? SEVERAL : NOBODY;
    }
    for (int i = count - 1; i >= 0; i--) {
        int n = self->members[i];
        spot *s = &self->spots[n];
        bool joins = s->result >= 0 && operand_count(s) &&
                     json_equal(json_object_get(s->node, "label"),
                                json_object_get(self->spots[s->result].node, "label"));
        if (!joins) s->result = n;
        s->next = joins ? self->spots[s->result].first : NOBODY;
        self->spots[s->result].first = n;
        for (int k = 0; k < operand_count(s); k++) {
            int at = operand(self, s, k);
            if (at < 0 || self->spots[at].group != group) continue;
            int *theirs = &self->spots[at].result;
            *theirs = *theirs == NOBODY || *theirs == s->result ? s->result : SEVERAL;
        }
    }
}

static void write_cast(sketch *self, const spot *s) {
    int from = operand(self, s, 0);
    cf_write(&self->maker.words, "cast");
    if (from >= 0)
        cf_write(&self->maker.words, " from %s", cf_member_text(self->spots[from].node, "dtype"));
}

/* "reduce, sub, exp, div + 2 casts" */
static void write_work(sketch *self, const spot *result) {
    cf_writer *words = &self->maker.words;
    const char *named[MOST_OPS_NAMED + 1];
    int count = 0, casts = 0;
    for (int n = result->first; n >= 0; n = self->spots[n].next) {
        const json_t *node = self->spots[n].node;
        bool is_known = is_op(node, "cast");
        casts += is_known;
        for (int i = 0; i < count; i++)
            is_known |= is_op(node, named[i]);
        if (is_known || count > MOST_OPS_NAMED) continue;
        named[count] = cf_member_text(node, "op");
        cf_write(words, "%s%s", count ? ", " : "", count < MOST_OPS_NAMED ? named[count] : "...");
        count++;
    }
    if (!count && casts == 1)
        write_cast(self, result);
    else if (casts)
        cf_write(words, "%s%d cast%s", count ? " + " : "", casts, casts > 1 ? "s" : "");
}

static const char *tone_of(const sketch *self, const spot *result) {
    bool only_casts = true, all_gone = true;
    for (int n = result->first; n >= 0; n = self->spots[n].next) {
        only_casts &= is_op(self->spots[n].node, "cast");
        all_gone &= json_object_get(self->spots[n].node, "removed") != NULL;
    }
    const json_t *cast = cf_report_find(self->report, "casts", recorded_id(self, result->node));
    if (only_casts && cast) return cf_member_text(cast, "fate");
    return all_gone ? "gone" : operand_count(result) ? "op" : "leaf";
}

static void put_id(sketch *self, json_t *list, const spot *s) {
    cf_put(&self->maker, list, NULL, json_incref(json_object_get(s->node, "id")));
}

static void put_links(sketch *self, json_t *box, const spot *result, int position) {
    json_t *nodes = cf_put(&self->maker, box, "nodes", json_array());
    json_t *constants = cf_put(&self->maker, box, "constants", json_array());
    json_t *from = cf_put(&self->maker, box, "from", json_array());
    for (int n = result->first; n >= 0; n = self->spots[n].next) {
        spot *s = &self->spots[n];
        s->box = position;
        put_id(self, nodes, s);
        for (int k = 0; k < operand_count(s); k++) {
            int at = operand(self, s, k);
            spot *read = at < 0 ? NULL : &self->spots[at];
            if (!read || read->box == position || read->reader == position) continue;
            read->reader = position;
            if (read->is_hidden) put_id(self, constants, read);
            if (read->box >= 0) cf_put_int(&self->maker, from, NULL, read->box);
        }
    }
}

/* Draws the first `count` of `members`. `kernel` may be NULL. */
static void put_group(sketch *self, int count, const json_t *kernel) {
    cf_reporter *maker = &self->maker;
    fold(self, count);
    for (int i = 0; i < count; i++) {
        const spot *s = &self->spots[self->members[i]];
        if (s->result != self->members[i]) continue;
        int position = (int)json_array_size(self->boxes);
        json_t *box = cf_put(maker, self->boxes, NULL, json_object());
        cf_put_text(maker, box, "label", cf_member_text(s->node, "label"));
        cf_write_type(&maker->words, s->node);
        cf_put_words(maker, box, "type");
        write_work(self, s);
        cf_put_words(maker, box, "work");
        cf_put_text(maker, box, "tone", tone_of(self, s));
        put_links(self, box, s, position);
        if (kernel) cf_put(maker, box, "kernel", json_incref(json_object_get(kernel, "id")));
        if (s->is_output) cf_put(maker, box, "output", json_true());
    }
}

static void draw_recorded(sketch *self) {
    int count = 0;
    hide_constants(self);
    for (int n = 0; n < self->count; n++)
        if (!self->spots[n].is_hidden) self->members[count++] = n;
    put_group(self, count, NULL);
}

static int by_position(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* Into `members`, each once and operands first. */
static int gather_members(sketch *self, const json_t *kernel) {
    const json_t *ids = json_object_get(kernel, "nodes");
    int count = 0, group = ++self->groups;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int n = position_of(self, json_array_get(ids, i));
        if (n < 0 || self->spots[n].group == group) continue;
        self->spots[n].group = group;
        self->spots[n].is_in_kernel = true;
        self->members[count++] = n;
    }
    qsort(self->members, (size_t)count, sizeof *self->members, by_position);
    return count;
}

/* What no kernel runs, such as an input or a concatenation that its pieces were written into, is
 * drawn just before the first kernel that needs it. `waiting` gets a list for each kernel, and one
 * for the end. */
static void schedule_the_rest(sketch *self, const json_t *kernels, int *waiting) {
    int kernel_count = (int)json_array_size(kernels);
    for (int n = 0; n < self->count; n++)
        self->spots[n].due = kernel_count;
    for (int k = kernel_count - 1; k >= 0; k--)
        for (int i = gather_members(self, json_array_get(kernels, (size_t)k)); i-- > 0;)
            self->spots[self->members[i]].due = k;
    hide_constants(self);
    for (int k = 0; k <= kernel_count; k++)
        waiting[k] = NOBODY;
    for (int n = self->count - 1; n >= 0; n--) {
        spot *s = &self->spots[n];
        for (int k = 0; k < operand_count(s); k++) {
            int at = operand(self, s, k);
            if (at >= 0 && self->spots[at].due > s->due) self->spots[at].due = s->due;
        }
        if (s->is_in_kernel || s->is_hidden) continue;
        s->next_due = waiting[s->due];
        waiting[s->due] = n;
    }
}

static void draw_planned(sketch *self) {
    const json_t *kernels = json_object_get(self->report, "kernels");
    int *waiting = CF_NEW(&self->maker.arena, int, json_array_size(kernels) + 1);
    self->maker.failed |= !waiting;
    if (!waiting) return;
    schedule_the_rest(self, kernels, waiting);
    for (size_t k = 0; k <= json_array_size(kernels); k++) {
        const json_t *kernel = json_array_get(kernels, k);
        int count = 0;
        for (int n = waiting[k]; n >= 0; n = self->spots[n].next_due)
            self->members[count++] = n;
        put_group(self, count, NULL);
        if (kernel) put_group(self, gather_members(self, kernel), kernel);
    }
}

static bool start_side(sketch *self, json_t *picture, const char *side) {
    const json_t *nodes = json_object_get(self->report, side);
    const json_t *outputs = json_object_get(self->report, "outputs");
    cf_arena *arena = &self->maker.arena;
    self->is_planned = strcmp(side, "planned") == 0;
    self->boxes = cf_put(&self->maker, picture, side, json_array());
    self->count = (int)json_array_size(nodes);
    self->id_count = (int)cf_member_number(cf_last_of(nodes), "id") + 1;
    self->spots = CF_NEW(arena, spot, self->count);
    self->members = CF_NEW(arena, int, self->count);
    self->positions = CF_NEW(arena, int, self->id_count);
    self->maker.failed |= !self->spots || !self->members || !self->positions;
    if (self->maker.failed) return false;
    for (int n = 0; n < self->count; n++) {
        const json_t *node = json_array_get(nodes, (size_t)n);
        self->spots[n] = (spot){.node = node, .box = NOBODY, .reader = NOBODY};
        self->positions[(int)cf_member_number(node, "id")] = n + 1;
    }
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        int n = position_of(self, json_object_get(json_array_get(outputs, i), side));
        if (n >= 0) self->spots[n].is_output = true;
    }
    return true;
}

json_t *cf_picture_new(const json_t *report) {
    sketch self = {.report = report};
    json_t *picture = json_object();
    if (start_side(&self, picture, "recorded")) draw_recorded(&self);
    if (start_side(&self, picture, "planned")) draw_planned(&self);
    cf_free(self.maker.words.text);
    cf_arena_free(&self.maker.arena);
    if (!self.maker.failed && !self.maker.words.failed) return picture;
    json_decref(picture);
    return NULL;
}
