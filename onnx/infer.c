/* Inferring what a model leaves out of its outputs' declarations. The importers know every op's
 * shapes already, so the model is recorded at several sizes of its symbolic axes. An extent that
 * never changes is a number, and one that always equals an input's has that symbol. */
#include "core/integers.h"
#include "core/memory.h"
#include "onnx/schema.h"
#include "onnx/session.h"

#include <stdio.h>

/* Symbol i has the extent first + i * step. Some models need all of them equal, or multiples of a
 * stride. The two ends show an extent that is clamped, and an axis that is squeezed. */
static const struct {
    int64_t first, step;
} trials[] = {{1, 0}, {2, 1}, {7, 0}, {64, 32}, {256, 0}, {2080, -32}, {1000003, 2}};
enum { TRIAL_COUNT = CF_COUNT(trials), FIRST_LARGE_TRIAL = 3, MOST_SYMBOLS = 64 };

struct cf_inferred_port {
    cf_port port;
    int64_t extents[CF_MAX_RANK];
    const char *symbols[CF_MAX_RANK];
    char type[48];
};

/* What the trials so far agree on, for one output. */
typedef struct {
    int trials, rank; /* The rank is -1 once two differ, and so is an extent. */
    int latest_trial;
    cf_dtype dtype;
    int64_t extents[CF_MAX_RANK];
    uint64_t equal_to[CF_MAX_RANK]; /* A bit for each symbol. */
} finding;

typedef struct {
    const cf_model *model;
    const char *symbols[MOST_SYMBOLS]; /* NULL for an axis that has no name. */
    int symbol_count;
    bool *wanted;
    finding *findings;
} inference;

/* Every trial meets the axes in one order, and so numbers them alike. Any past the last share its
 * number, which then has no name. */
static int symbol_number(inference *self, const char *name) {
    for (int i = 0; name && i < self->symbol_count; i++)
        if (self->symbols[i] && strcmp(self->symbols[i], name) == 0) return i;
    bool full = self->symbol_count == MOST_SYMBOLS;
    int number = full ? MOST_SYMBOLS - 1 : self->symbol_count++;
    self->symbols[number] = full ? NULL : name;
    return number;
}

static int64_t extent_in(int trial, int symbol) {
    return trials[trial].first + symbol * trials[trial].step;
}

/* NULL if the declaration does not say enough. */
static cf_onnx_value *trial_input(inference *self, cf_arena *arena, int index, int trial) {
    const cf_port *port = &self->model->graph->inputs[index];
    if (!port->has_dtype || !port->has_shape || port->sequence || port->optional) return NULL;
    int64_t extents[CF_MAX_RANK];
    for (int axis = 0; axis < port->shape.count; axis++)
        extents[axis] = port->shape.at[axis] >= 0
                            ? port->shape.at[axis]
                            : extent_in(trial, symbol_number(self, port->symbols[axis]));
    cf_tensor *input =
        cf_placeholder(self->model->device, port->dtype, cf_dims_of(extents, port->shape.count));
    cf_onnx_value *value = cf_tensor_status(input) ? NULL : cf_value_of_tensor(arena, input);
    if (value) value->sources = cf_input_bit((size_t)index);
    return value;
}

static void note_value(const inference *self, finding *found, const cf_onnx_value *value,
                       int trial) {
    bool first = found->trials++ == 0;
    found->latest_trial = trial;
    found->dtype = value->dtype;
    found->rank = first || found->rank == value->shape.count ? value->shape.count : -1;
    for (int axis = 0; axis < found->rank; axis++) {
        int64_t extent = value->shape.at[axis];
        uint64_t equal_to = 0;
        for (int i = 0; i < self->symbol_count; i++)
            equal_to |= (uint64_t)(extent == extent_in(trial, i)) << i;
        found->extents[axis] = first || found->extents[axis] == extent ? extent : -1;
        found->equal_to[axis] = first ? equal_to : found->equal_to[axis] & equal_to;
    }
}

/* A recording that fails still tells of the outputs that it reached. */
static void record_trial(inference *self, cf_arena *arena, int trial) {
    const cf_onnx_graph *graph = self->model->graph;
    cf_onnx_value **inputs = CF_NEW(arena, cf_onnx_value *, graph->input_count);
    cf_tensor **outputs = CF_NEW(arena, cf_tensor *, graph->output_count);
    if (!inputs || !outputs) return;
    self->symbol_count = 0;
    for (int i = 0; i < graph->input_count; i++)
        if (!(inputs[i] = trial_input(self, arena, i, trial))) return;
    cf_recorder recorder = {.model = self->model,
                            .mode = CF_RECORD_PLAN,
                            .arena = arena,
                            .wanted = self->wanted,
                            .shapes_only = true};
    cf_record_model(&recorder, inputs, outputs);
    for (int i = 0; recorder.slots && i < graph->output_count; i++) {
        const cf_onnx_value *value = recorder.slots[graph->outputs[i].slot];
        if (self->wanted[i] && value && value->kind == CF_VALUE_TENSOR)
            note_value(self, &self->findings[i], value, trial);
    }
}

static bool leaves_something_out(const cf_port *port) {
    if (port->sequence || port->optional) return false;
    for (int axis = 0; axis < port->shape.count; axis++)
        if (port->shape.at[axis] < 0 && !port->symbols[axis]) return true;
    return !port->has_dtype || !port->has_shape;
}

static bool names_one_symbol(uint64_t set) { return set && !(set & (set - 1)); }

static void fill_in(const inference *self, const finding *found, struct cf_inferred_port *out) {
    cf_port *port = &out->port;
    if (found->trials && !port->has_dtype) {
        snprintf(out->type, sizeof out->type, "tensor(%s)",
                 cf_onnx_type_of_dtype(found->dtype)->name);
        port->type = out->type;
        port->dtype = found->dtype;
        port->has_dtype = true;
    }
    /* After a stride, small extents all come to the same. */
    if (found->trials < 2 || found->latest_trial < FIRST_LARGE_TRIAL || found->rank < 0) return;
    if (port->has_shape && port->shape.count != found->rank) return;
    for (int axis = 0; axis < found->rank; axis++) {
        out->extents[axis] = port->has_shape ? port->shape.at[axis] : -1;
        out->symbols[axis] = port->has_shape ? port->symbols[axis] : NULL;
        if (out->extents[axis] >= 0 || out->symbols[axis]) continue;
        out->extents[axis] = found->extents[axis];
        if (names_one_symbol(found->equal_to[axis]))
            out->symbols[axis] = self->symbols[__builtin_ctzll(found->equal_to[axis])];
    }
    port->shape = cf_dims_of(out->extents, found->rank);
    port->symbols = out->symbols;
    port->has_shape = true;
}

static void run_trials(inference *self) {
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        cf_arena arena = {0};
        cf_scope *scope = cf_scope_open();
        record_trial(self, &arena, trial);
        cf_scope_close(scope);
        cf_arena_free(&arena);
    }
}

static struct cf_inferred_port *infer(const cf_model *model) {
    int count = model->graph->output_count;
    cf_arena arena = {0};
    inference self = {.model = model,
                      .wanted = CF_NEW(&arena, bool, count),
                      .findings = CF_NEW(&arena, finding, count)};
    struct cf_inferred_port *ports =
        self.wanted && self.findings ? cf_calloc((size_t)count, sizeof *ports) : NULL;
    bool any = false;
    for (int i = 0; ports && i < count; i++)
        any |= self.wanted[i] = leaves_something_out(&model->graph->outputs[i]);
    if (any && cf_check_files(model->files) == CF_OK) run_trials(&self);
    for (int i = 0; ports && i < count; i++) {
        ports[i].port = model->graph->outputs[i];
        fill_in(&self, &self.findings[i], &ports[i]);
    }
    cf_arena_free(&arena);
    return ports;
}

/* Threads may race to infer, and then all take the first that is done. */
const cf_port *cf_session_inferred_output(cf_session *session, size_t index) {
    if (index >= cf_session_output_count(session)) return NULL;
    struct cf_inferred_port *kept = atomic_load(&session->inferred);
    if (kept) return &kept[index].port;
    struct cf_inferred_port *made = infer(&session->model);
    if (!made) return NULL;
    if (atomic_compare_exchange_strong(&session->inferred, &kept, made)) return &made[index].port;
    cf_free(made);
    return &kept[index].port;
}
