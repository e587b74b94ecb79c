/* Recording a loop. The body runs on placeholders, and what depends on those is copied into the
 * LOOP node. Everything else that it reads becomes an operand. */
#include "core/error.h"
#include "core/lock.h"
#include "core/nest.h"
#include "graph/body.h"
#include "ops/composite.h"
#include "ops/function.h"

#include <inttypes.h>

static const char name[] = "scan";

enum { MOST_VALUES = 1 << 24 };

/* Inlined, such a function's locals would be on the stack for each loop of a nest. */
#define APART __attribute__((noinline))

typedef struct {
    cf_device *device;
    cf_scan_spec spec;
    int depth;
    size_t input_count, output_count;
    cf_tensor *const *inputs;
    cf_tensor *position, **arguments, **given; /* The body's. */
    cf_tensor **results;
    cf_arena arena;
} loop;

static cf_status check_tensor(const loop *self, const char *what, size_t index, cf_tensor *x) {
    if (!x) return cf_fail(CF_ERR_ARGUMENT, "%s: %s %zu is NULL", name, what, index);
    CF_TRY(cf_tensor_status(x));
    if (x->op == CF_OP_SEQUENCE || x->dtype == CF_STRING)
        return cf_fail(CF_ERR_DTYPE, "%s: %s %zu is not a tensor of numbers", name, what, index);
    if (x->device != self->device)
        return cf_fail(CF_ERR_DEVICE, "%s: %s %zu is not on the loop's device", name, what, index);
    return CF_OK;
}

static APART cf_status check_inputs(const loop *self) {
    const cf_scan_spec *spec = &self->spec;
    if (!self->device || !spec->body || (self->input_count && !self->inputs))
        return cf_fail(CF_ERR_ARGUMENT, "%s: the device, the body or the inputs are NULL", name);
    CF_TRY(cf_check_range(name, "the count", spec->count, 0, INT64_MAX));
    if (self->depth > CF_MOST_LOOP_DEPTH)
        return cf_fail(CF_ERR_LIMIT, "%s: loops may nest %d deep at most", name,
                       CF_MOST_LOOP_DEPTH);
    for (size_t i = 0; i < self->input_count; i++) {
        cf_tensor *x = self->inputs[i];
        CF_TRY(check_tensor(self, "input", i, x));
        if (i >= spec->carried && (rank_of(x) == 0 || extent_of(x, 0) != spec->count))
            return cf_fail(CF_ERR_SHAPE, "%s: input %zu is %s, and needs %" PRId64 " entries", name,
                           i, cf_describe(x).text, spec->count);
    }
    if (spec->conditional &&
        (!spec->carried || self->inputs[0]->dtype != CF_BOOL || self->inputs[0]->size != 1))
        return cf_fail(CF_ERR_DTYPE, "%s: the condition must be one bool, carried first", name);
    return CF_OK;
}

static APART cf_status check_outputs(loop *self) {
    while (self->output_count > self->spec.carried && !self->given[self->output_count - 1])
        self->output_count--;
    for (size_t i = 0; i < self->output_count; i++) {
        cf_tensor *next = self->given[i];
        CF_TRY(check_tensor(self, "the body's output", i, next));
        const cf_tensor *first = i < self->spec.carried ? self->inputs[i] : next;
        if (next->dtype != first->dtype || !cf_dims_equal(next->shape, first->shape))
            return cf_fail(next->dtype != first->dtype ? CF_ERR_DTYPE : CF_ERR_SHAPE,
                           "%s: carried value %zu starts as %s, and the body gives %s", name, i,
                           cf_describe(first).text, cf_describe(next).text);
    }
    return CF_OK;
}

/* One iteration needs no loop, and then fuses with what is around it. */
static bool runs_once(const loop *self) { return self->spec.count == 1 && !self->spec.conditional; }

static cf_tensor *new_argument(const loop *self, cf_dtype dtype, cf_dims shape) {
    cf_tensor *argument = cf_placeholder(self->device, dtype, shape);
    if (argument->status == CF_OK) argument->loop_depth = (uint8_t)self->depth;
    return argument;
}

static cf_tensor *argument_for(const loop *self, size_t index) {
    cf_tensor *x = self->inputs[index];
    bool carried = index < self->spec.carried;
    if (runs_once(self)) return carried ? x : entry_of(x, 0, 0);
    cf_tensor *argument = new_argument(self, x->dtype, extents_from(x, carried ? 0 : 1));
    if (argument->status != CF_OK) return argument;
    argument->computed = carried ? cf_is_float(x->dtype) : x->computed;
    argument->was_half = !carried && x->was_half;
    return argument;
}

static cf_status record_body(loop *self) {
    cf_nest nest = cf_current_nest();
    nest.depth = self->depth;
    if (self->spec.conditional) nest.guarded_depth = self->depth;
    self->position = runs_once(self) ? cf_zeros(self->device, CF_I64, CF_NO_DIMS)
                                     : new_argument(self, CF_I64, CF_NO_DIMS);
    if (!runs_once(self)) {
        cf_tensor *step = cf_as(self->position, CF_U64);
        step = cf_apply2(CF_OP_MUL, step, cf_int_like(step, cf_seed_stride(self->depth)));
        nest.offset = nest.offset ? cf_apply2(CF_OP_ADD, nest.offset, step) : step;
    }
    CF_TRY(cf_tensor_status(self->position));
    for (size_t i = 0; i < self->input_count; i++)
        CF_TRY(cf_tensor_status(self->arguments[i] = argument_for(self, i)));
    const cf_nest outer = cf_nest_swap(nest);
    cf_status status =
        self->spec.body(self->spec.context, self->position, self->arguments, self->given);
    cf_nest_swap(outer);
    return status == CF_OK ? check_outputs(self) : status;
}

/* Says which operand each of the body's slots reads, and lists those after the loop's inputs. */
static cf_status bind_slots(const loop *self, const cf_snapshot *body, int64_t *slots,
                            cf_tensor **operands, int *operand_count) {
    bool foreign = false;
    cf_lock(CF_LOCK_GRAPH);
    for (size_t i = 0; i < self->input_count; i++) {
        operands[(*operand_count)++] = self->inputs[i];
        self->arguments[i]->mark = (int)i + 1;
    }
    for (const cf_snapshot_node *node = body->nodes; node < body->nodes + body->count; node++) {
        if (!node->leaf) continue;
        cf_tensor *leaf = node->tensor;
        bool outside = leaf->loop_depth < self->depth || !node->symbolic;
        foreign |= !outside && !leaf->mark && leaf != self->position;
        *slots++ = outside ? *operand_count : leaf->mark ? leaf->mark - 1 : CF_POSITION;
        if (outside) operands[(*operand_count)++] = leaf;
    }
    for (size_t i = 0; i < self->input_count; i++)
        self->arguments[i]->mark = 0;
    cf_unlock(CF_LOCK_GRAPH);
    return foreign ? cf_fail(CF_ERR_PLACEHOLDER,
                             "%s: the body reads a tensor from inside another loop", name)
                   : CF_OK;
}

static cf_status record_node(loop *self, const cf_snapshot *body, cf_tensor **node) {
    const cf_scan_spec *spec = &self->spec;
    int64_t *slots = CF_NEW(&self->arena, int64_t, body->leaf_count);
    cf_tensor **operands =
        CF_NEW(&self->arena, cf_tensor *, self->input_count + (size_t)body->leaf_count);
    if (!slots || !operands) return CF_ERR_MEMORY;
    cf_recipe recipe = {.op = CF_OP_LOOP, .dtype = CF_U8, .in = operands, .device = self->device};
    CF_TRY(bind_slots(self, body, slots, operands, &recipe.input_count));
    cf_graph graph;
    CF_TRY(cf_snapshot_graph(body, &self->arena, &graph));
    recipe.mode = cf_graph_may_overflow(&graph) ? CF_LOOP_MAY_OVERFLOW : 0;
    cf_body_head head = {.count = spec->count,
                         .carried = (int64_t)spec->carried,
                         .scanned = (int64_t)spec->scanned,
                         .reverse = spec->reverse,
                         .conditional = spec->conditional};
    CF_TRY(cf_body_write(head, body, slots, &self->arena, &recipe.attrs));
    CF_TRY(cf_tensor_status(*node = cf_record(&recipe)));
    /* An operand may be something that the body evaluated. */
    if ((*node)->loop_depth >= self->depth) (*node)->loop_depth = (uint8_t)(self->depth - 1);
    return CF_OK;
}

/* With no node, the loop runs once or never. */
static cf_tensor *result_of(const loop *self, cf_tensor *node, size_t index) {
    cf_tensor *given = self->given[index];
    bool carried = index < self->spec.carried;
    dim_list shape = {0};
    if (!carried) append(&shape, self->spec.count);
    append_all(&shape, given->shape);
    if (runs_once(self)) return carried ? given : cf_reshape(given, as_dims(&shape));
    if (!node)
        return carried ? self->inputs[index]
                       : cf_zeros(self->device, given->dtype, as_dims(&shape));
    return cf_record(&(cf_recipe){.op = CF_OP_LOOP_RESULT,
                                  .dtype = given->dtype,
                                  .shape = as_dims(&shape),
                                  .attrs = CF_DIMS((int64_t)index),
                                  .in = &node,
                                  .input_count = 1});
}

static APART cf_status record_results(loop *self) {
    cf_tensor *node = NULL;
    if (self->spec.count > 0 && !runs_once(self)) {
        cf_snapshot body;
        CF_TRY(cf_snapshot_take_body(self->given, self->output_count, self->depth, &body));
        cf_status status = record_node(self, &body, &node);
        cf_snapshot_free(&body);
        CF_TRY(status);
    }
    for (size_t i = 0; i < self->output_count; i++)
        CF_TRY(cf_tensor_status(self->results[i] = result_of(self, node, i)));
    return CF_OK;
}

static cf_status record_loop(loop *self) {
    CF_TRY(check_inputs(self));
    self->arguments = CF_NEW(&self->arena, cf_tensor *, self->input_count);
    self->given = CF_NEW(&self->arena, cf_tensor *, self->output_count);
    self->results = CF_NEW(&self->arena, cf_tensor *, self->output_count);
    if (!self->arguments || !self->given || !self->results) return CF_ERR_MEMORY;
    /* The body may set labels of its own. */
    const cf_text *label = cf_scope_current_label();
    CF_TRY(record_body(self));
    if (label != cf_scope_current_label()) cf_scope_label(label ? label->chars : NULL);
    return record_results(self);
}

static cf_status read_spec(loop *self, const cf_scan_spec *given, cf_tensor **outputs) {
    cf_scan_spec *spec = &self->spec;
    CF_TRY(cf_read_options(name, spec, given, CF_SIZE_THROUGH(cf_scan_spec, conditional)));
    if (spec->carried > MOST_VALUES || spec->scanned > MOST_VALUES || spec->stacked > MOST_VALUES)
        return cf_fail(CF_ERR_LIMIT, "%s: it has too many inputs or outputs", name);
    self->input_count = spec->carried + spec->scanned;
    self->output_count = spec->carried + spec->stacked;
    return outputs || !self->output_count
               ? CF_OK
               : cf_fail(CF_ERR_ARGUMENT, "%s: the list of outputs is NULL", name);
}

cf_status cf_scan(cf_device *device, const cf_scan_spec *spec, cf_tensor *const *inputs,
                  cf_tensor **outputs) {
    loop self = {.device = device,
                 .spec = CF_SCAN_SPEC_INIT,
                 .depth = cf_current_nest().depth + 1,
                 .inputs = inputs};
    CF_TRY(read_spec(&self, spec, outputs));
    /* First, so that nothing can fail once the results are made. */
    cf_status status = cf_scope_reserve(self.output_count);
    cf_scope *scope = cf_scope_open();
    if (status == CF_OK) status = record_loop(&self);
    for (size_t i = 0; i < self.spec.carried + self.spec.stacked; i++)
        outputs[i] = status == CF_OK && i < self.output_count ? cf_retain(self.results[i]) : NULL;
    cf_scope_close(scope);
    for (size_t i = 0; status == CF_OK && i < self.output_count; i++)
        outputs[i] = cf_scope_adopt(outputs[i]);
    cf_arena_free(&self.arena);
    return status;
}
