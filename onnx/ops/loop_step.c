#include "onnx/ops/loop_step.h"

#include "core/axes.h"
#include "onnx/loader.h"
#include "onnx/ops/fold.h"
#include "onnx/ops/iterations.h"

/* So few iterations cost little to record, and then fuse, and keep their shape arithmetic on the
 * host. */
enum { FEW_ITERATIONS = 4 };

/* A loop that may end early gathers into room for all its iterations, if that is no more. */
enum { MOST_SPARE_BYTES = 64 << 20 };

/* Its cf_scan carries the condition if that may change, then the loop's own values, and then the
 * number of iterations if that decides a shape. */
typedef struct {
    cf_import *node;
    const cf_onnx_loop *loop;
    cf_scan_spec spec;
    bool counts;
} attempt;

cf_onnx_value *cf_as_declared(cf_import *node, const cf_port *port, cf_onnx_value *scalar) {
    return port->shape.count == 1 ? cf_reshaped(node, scalar, CF_DIMS(1)) : scalar;
}

static bool is_true(const cf_onnx_value *value) {
    return value && value->host && value->dtype == CF_BOOL && value->size == 1 && value->host[0];
}

/* Whether the body gives the condition that it took, or a constant that is true. */
static bool keeps_going(const cf_recorder *recorder, const cf_onnx_graph *body) {
    int slot = body->outputs[0].slot;
    for (int i = body->node_count - 1; i >= 0; i--) {
        const cf_onnx_node *node = &body->nodes[i];
        if (strcmp(node->row->name, "Identity") == 0 && node->outputs[0] == slot)
            slot = node->reads[0];
    }
    if (!cf_graph_defines(body, slot)) return is_true(recorder->slots[slot]);
    return slot == body->inputs[1].slot ||
           (!recorder->afresh && is_true(recorder->model->constants[slot]));
}

/* Never a known value, whatever the loop starts from. */
static cf_onnx_value *argument(cf_import *node, cf_tensor *tensor) {
    cf_onnx_value *value = cf_tensor_value(node, tensor);
    if (value) value->sources = ~(cf_input_set)0;
    return value;
}

static void bind_arguments(const attempt *self, cf_tensor *position, cf_tensor *const *inputs) {
    cf_import *node = self->node;
    const cf_port *port = self->loop->body->inputs;
    cf_onnx_value **slots = node->recorder->slots;
    if (self->loop->condition) {
        slots[port[0].slot] =
            argument(node, port[0].shape.count == 1 ? insert_axis(position, 0) : position);
        slots[port[1].slot] = cf_as_declared(node, &port[1], cf_host_scalar(node, CF_BOOL, true));
        port += 2;
    }
    for (int i = 0; i < self->loop->carried; i++)
        slots[port++->slot] = argument(node, inputs[self->spec.conditional + i]);
    for (int i = 0; i < self->loop->scanned; i++)
        slots[port++->slot] = argument(node, inputs[self->spec.carried + (size_t)i]);
}

static bool has_room_to_spare(const attempt *self, cf_tensor *const *entries) {
    int64_t limit = cf_device_get(cf_import_device(self->node), CF_SETTING_MEMORY_LIMIT);
    int64_t room = cf_min64(MOST_SPARE_BYTES, limit / 4) / self->spec.count;
    for (size_t i = 0; i < self->spec.stacked && room >= 0; i++)
        room -= cf_max64(1, (int64_t)cf_tensor_bytes(entries[i]));
    return room >= 0;
}

static cf_status record_body(void *context, cf_tensor *position, cf_tensor *const *inputs,
                             cf_tensor **outputs) {
    const attempt *self = context;
    cf_import *node = self->node;
    const cf_onnx_graph *body = self->loop->body;
    bind_arguments(self, position, inputs);
    if (!cf_record_subgraph(node, body)) return node->recorder->status;
    const int first = self->loop->condition && !self->spec.conditional;
    const int carried = (int)self->spec.carried - self->counts;
    for (int i = 0; first + i < body->output_count; i++)
        outputs[i + (self->counts && i >= carried)] =
            cf_value_tensor(node, node->recorder->slots[body->outputs[first + i].slot]);
    if (self->spec.conditional) outputs[0] = cf_reshape(outputs[0], CF_NO_DIMS);
    if (self->counts) outputs[carried] = cf_add(position, cf_int(1));
    for (size_t i = 0; i < self->spec.carried + self->spec.stacked; i++)
        CF_TRY(cf_tensor_status(outputs[i]));
    return !self->counts || has_room_to_spare(self, outputs + self->spec.carried) ? CF_OK
                                                                                  : CF_ERR_LIMIT;
}

/* The body's values end with its own arena, as its tensors do with the scope that cf_scan opens. */
static cf_status try_scan(attempt *self, cf_tensor *const *inputs, cf_tensor **outputs) {
    cf_recorder *recorder = self->node->recorder;
    cf_device *device = cf_import_device(self->node);
    cf_arena arena = {0}, *outer = recorder->arena;
    const bool was_in_step = recorder->in_loop_step;
    const size_t item_bytes = recorder->item_bytes;
    const int64_t iterations = recorder->unevaluated_iterations;
    recorder->arena = &arena;
    recorder->in_loop_step = true;
    cf_status status = cf_scan(device, &self->spec, inputs, outputs);
    cf_arena_free(&arena);
    recorder->arena = outer;
    recorder->labelled = NULL;
    recorder->in_loop_step = was_in_step;
    recorder->item_bytes = item_bytes;
    if (status == CF_OK || status == CF_ERR_CANCELLED) return status;
    recorder->status = CF_OK; /* If it is the model's mistake, the first iteration will say so. */
    recorder->unevaluated_iterations = iterations;
    return status;
}

static bool was_refused(const cf_import *node) {
    for (size_t i = 0; i < CF_COUNT(node->recorder->refused_steps); i++)
        if (node->recorder->refused_steps[i] == node->node) return true;
    return false;
}

static void note_refusal(const cf_import *node) {
    cf_recorder *recorder = node->recorder;
    recorder->refused_steps[recorder->refusals++ % CF_COUNT(recorder->refused_steps)] = node->node;
}

/* Runs the loop, and cuts what it gathered to the iterations that it took. False if it took none,
 * since the shapes of empty outputs are the declared ones. */
static bool cut_to_length(const attempt *self, cf_onnx_value **results) {
    cf_import *node = self->node;
    const size_t carried = self->spec.carried, count = carried + self->spec.stacked;
    if (cf_tensor_is_symbolic(results[0]->tensor) || !cf_settle(node, results, (int)count))
        return false;
    const int64_t *taken = cf_value_words(node, results[carried - 1]);
    if (!taken || *taken == 0) return false;
    cf_import_device(node);
    for (size_t i = carried; i < count; i++)
        results[i - 1] = cf_tensor_value(node, part_of(results[i]->tensor, 0, 0, *taken));
    return true;
}

static cf_onnx_value **take_results(const attempt *self, cf_tensor *const *outputs) {
    cf_import *node = self->node;
    for (int i = node->node->input_count; i < node->node->read_count; i++) {
        const cf_onnx_value *read = node->recorder->slots[node->node->reads[i]];
        if (read) node->sources |= read->sources;
    }
    const size_t count = self->spec.carried + self->spec.stacked;
    cf_onnx_value **results = cf_scratch(node, count, sizeof *results);
    for (size_t i = 0; results && i < count; i++)
        results[i] = cf_tensor_value(node, outputs[i]);
    if (cf_import_failed(node) || (self->counts && !cut_to_length(self, results))) return NULL;
    return cf_import_failed(node) ? NULL : results + self->spec.conditional;
}

/* Whether a later node reads an integer that the loop carries from the host. A step would leave it
 * unknown, and if it decides a shape the model would have no plan. */
static bool carries_a_shape(const attempt *self) {
    const cf_onnx_frame *frame = self->node->recorder->frame;
    for (int i = 0; i < self->loop->carried; i++) {
        const cf_onnx_value *first = self->loop->inputs[i];
        if (!first->host || cf_dtype_is_float(first->dtype) || !cf_wants_output(self->node, i))
            continue;
        int slot = self->node->node->outputs[i];
        if (frame->last_read[slot - frame->graph->first_slot] < frame->graph->node_count)
            return true;
    }
    return false;
}

static bool is_worth_trying(const attempt *self) {
    const cf_recorder *recorder = self->node->recorder;
    if (recorder->interceptor || was_refused(self->node)) return false;
    if (self->spec.count <= CF_MOST_PLANNED_ITERATIONS && carries_a_shape(self)) return false;
    if (!self->spec.conditional) return self->spec.count > FEW_ITERATIONS;
    const cf_onnx_value *condition = self->loop->condition;
    bool can_evaluate =
        recorder->mode == CF_RECORD_ONCE && !recorder->in_loop_step && !recorder->shapes_only;
    return self->spec.count > 0 && (!condition->host || is_true(condition)) &&
           (!self->counts || can_evaluate);
}

cf_onnx_value **cf_record_loop_step(cf_import *node, const cf_onnx_loop *loop) {
    if (cf_import_failed(node)) return NULL;
    const bool conditional =
        loop->condition && !(is_true(loop->condition) && keeps_going(node->recorder, loop->body));
    const int stacked = loop->body->output_count - loop->carried - (loop->condition != NULL);
    attempt self = {node, loop, .counts = conditional && stacked > 0};
    self.spec = (cf_scan_spec){.size = sizeof self.spec,
                               .body = record_body,
                               .context = &self,
                               .count = loop->count,
                               .carried = (size_t)conditional + (size_t)loop->carried + self.counts,
                               .scanned = (size_t)loop->scanned,
                               .stacked = (size_t)stacked,
                               .conditional = conditional};
    if (!is_worth_trying(&self)) return NULL;
    cf_tensor **inputs = cf_scratch(node, self.spec.carried + self.spec.scanned, sizeof *inputs);
    cf_tensor **outputs = cf_scratch(node, self.spec.carried + self.spec.stacked, sizeof *outputs);
    if (cf_import_failed(node)) return NULL;
    if (conditional) inputs[0] = cf_reshape(cf_value_tensor(node, loop->condition), CF_NO_DIMS);
    for (int i = 0; i < loop->carried + loop->scanned; i++)
        inputs[conditional + i] = cf_value_tensor(node, loop->inputs[i]);
    if (self.counts)
        inputs[self.spec.carried - 1] = cf_zeros(cf_import_device(node), CF_I64, CF_NO_DIMS);
    if (cf_import_failed(node)) return NULL;
    if (try_scan(&self, inputs, outputs) == CF_OK) return take_results(&self, outputs);
    note_refusal(node);
    return NULL;
}
