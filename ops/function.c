/* Making a function. */
#include "ops/function.h"

#include "core/author.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/refs.h"
#include "dump/dump.h"

#include <limits.h>
#include <string.h>

cf_function *cf_function_retain(cf_function *function) {
    if (function) cf_refs_add(&function->refs);
    return function;
}

void cf_function_release(cf_function *function) {
    if (!function || !cf_refs_drop(&function->refs)) return;
    for (int n = 0; function->labels && n < function->compiled->graph.count; n++)
        cf_text_release(function->labels[n]);
    for (int i = 0; i < function->constant_count; i++)
        cf_buffer_release(function->constants[i]);
    cf_compiled_release(function->compiled);
    cf_device_release(function->device);
    cf_free(function);
}

size_t cf_function_bytes(const cf_function *function) {
    if (!function) return 0;
    size_t bytes = cf_compiled_bytes(function->compiled);
    for (int i = 0; i < function->constant_count; i++)
        if (function->constants[i]->refs == 1)
            bytes += sizeof(cf_buffer) + function->constants[i]->bytes;
    return bytes;
}

static cf_signature *signatures_of(cf_arena *arena, cf_tensor *const *tensors, int count) {
    cf_signature *signatures = CF_NEW(arena, cf_signature, count);
    for (int i = 0; signatures && i < count; i++) {
        cf_dims shape = tensors[i]->shape;
        shape.at = cf_arena_copy(arena, shape.at, (size_t)shape.count, sizeof *shape.at);
        if (!shape.at) return NULL;
        signatures[i] = (cf_signature){tensors[i]->dtype, shape, cf_tensor_bytes(tensors[i])};
    }
    return signatures;
}

/* Gives each placeholder in the graph the slot of its place among the inputs. */
static cf_status bind_inputs(const cf_snapshot *snapshot, cf_graph *graph, cf_tensor *const *inputs,
                             int count) {
    int repeated = -1, unlisted = -1;
    cf_lock(CF_LOCK_GRAPH);
    for (int i = 0; i < count; i++) {
        if (inputs[i]->mark) repeated = i;
        inputs[i]->mark = i + 1;
    }
    for (int n = 0; n < graph->count; n++)
        if (graph->nodes[n].op == CF_OP_PLACEHOLDER &&
            (graph->nodes[n].slot = snapshot->nodes[n].tensor->mark - 1) < 0)
            unlisted = n;
    for (int i = 0; i < count; i++)
        inputs[i]->mark = 0;
    cf_unlock(CF_LOCK_GRAPH);
    if (repeated >= 0)
        return cf_fail(CF_ERR_ARGUMENT, "function: input %d is listed twice", repeated);
    if (unlisted >= 0)
        return cf_fail(CF_ERR_PLACEHOLDER,
                       "function: an output depends on a placeholder %s that is not an input",
                       cf_describe(snapshot->nodes[unlisted].tensor).text);
    return CF_OK;
}

/* A function's scalars never change, so equal ones may be merged, and what is computed from them.
 */
static cf_status note_scalar(cf_arena *arena, cf_node *node, const cf_buffer *buffer) {
    if (node->size != 1 || node->op != CF_OP_DATA) return CF_OK;
    int64_t *bits = CF_NEW(arena, int64_t, 1);
    if (!bits) return CF_ERR_MEMORY;
    memcpy(bits, buffer->data, cf_dtypes[node->dtype].size);
    node->attrs = cf_dims_of(bits, 1);
    return CF_OK;
}

static cf_status bind_constants(cf_function *function, const cf_snapshot *snapshot, bool fold,
                                cf_arena *temp) {
    cf_graph *graph = &function->compiled->graph;
    cf_arena *keep = &function->compiled->arena;
    const cf_settings *settings = &function->device->settings;
    bool *folded = CF_NEW(temp, bool, graph->count);
    if (!folded) return CF_ERR_MEMORY;
    if (fold && settings->fusion)
        CF_TRY(cf_fold_constants(snapshot, graph, settings, temp, folded));
    int most = snapshot->leaf_count;
    for (int n = 0; n < graph->count; n++) {
        /* Its buffer has lost what did not fit f16. */
        folded[n] = folded[n] && !snapshot->nodes[n].tensor->overflowed;
        if (folded[n]) graph->nodes[n].slot = 0;
        most += folded[n];
    }
    const bool *live = cf_graph_live(graph, temp);
    function->constants = CF_NEW(keep, cf_buffer *, most);
    if (!live || !function->constants) return CF_ERR_MEMORY;
    for (int n = 0; n < graph->count; n++) {
        cf_node *node = &graph->nodes[n];
        if (!live[n] || node->slot < 0 || node->op == CF_OP_PLACEHOLDER) continue;
        cf_tensor *tensor = snapshot->nodes[n].tensor;
        CF_TRY(cf_eval(tensor)); /* It may still be on another device. */
        node->slot = function->input_count + function->constant_count;
        function->constants[function->constant_count++] =
            cf_buffer_retain(cf_tensor_buffer(tensor));
        /* A session bounds its plans itself. Were they charged, old ones could fail a new request.
         */
        if (cf_current_author() == CF_BY_MODEL) cf_buffer_refund(cf_tensor_buffer(tensor));
        if (fold) CF_TRY(note_scalar(keep, node, cf_tensor_buffer(tensor)));
    }
    return CF_OK;
}

static cf_status fill(cf_function *function, cf_snapshot *snapshot, cf_tensor *const *inputs,
                      cf_tensor *const *outputs, bool fold) {
    cf_compiled *compiled = function->compiled = cf_compiled_new(snapshot);
    if (!compiled) return CF_ERR_MEMORY;
    function->inputs = signatures_of(&compiled->arena, inputs, function->input_count);
    function->outputs = signatures_of(&compiled->arena, outputs, function->output_count);
    cf_text **labels = CF_NEW(&compiled->arena, cf_text *, snapshot->count);
    if (!function->inputs || !function->outputs || !labels) return CF_ERR_MEMORY;
    for (size_t n = 0; n < snapshot->count; n++) {
        labels[n] = snapshot->nodes[n].label;
        snapshot->nodes[n].label = NULL;
    }
    function->labels = labels;
    CF_TRY(bind_inputs(snapshot, &compiled->graph, inputs, function->input_count));

    cf_arena temp = {0};
    cf_status status = bind_constants(function, snapshot, fold, &temp);
    cf_arena_free(&temp);
    CF_TRY(status);
    cf_settings settings = function->device->settings;
    if (!fold) settings = cf_settings_for_evaluation(&compiled->graph, settings);
    CF_TRY(cf_compiled_plan(compiled, function->device, &settings, false));
    CF_TRY(cf_find_updated_inputs(function));
    if (!fold || !function->device->dump_folder) return CF_OK;
    cf_frame frame = cf_function_frame(function, NULL, NULL);
    const cf_program *program = cf_compiled_plain(compiled);
    return program ? cf_dump_to_folder(program, &frame) : CF_ERR_MEMORY;
}

static cf_status check_ends(cf_tensor *const *inputs, size_t input_count, cf_tensor *const *outputs,
                            size_t output_count, cf_device **device) {
    CF_TRY(cf_common_device("function", inputs, input_count, device));
    CF_TRY(cf_common_device("function", outputs, output_count, device));
    if (!*device) return cf_fail(CF_ERR_DEVICE, "function: none of its tensors is on a device");
    if (input_count > INT_MAX / 2) return cf_fail(CF_ERR_LIMIT, "function: too many inputs");
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i]->op != CF_OP_PLACEHOLDER)
            return cf_fail(CF_ERR_ARGUMENT, "function: input %zu is not a placeholder", i);
    for (size_t i = 0; i < output_count; i++)
        if (outputs[i]->dtype == CF_STRING)
            return cf_fail(CF_ERR_PLACEHOLDER,
                           "function: output %zu is of strings, which never enter a kernel", i);
    return CF_OK;
}

cf_status cf_function_build(cf_tensor *const *inputs, size_t input_count, cf_tensor *const *outputs,
                            size_t output_count, bool fold, cf_function **function) {
    if (!function) return cf_fail(CF_ERR_ARGUMENT, "function: the result pointer is NULL");
    *function = NULL;
    cf_device *device = NULL;
    CF_TRY(check_ends(inputs, input_count, outputs, output_count, &device));
    cf_function *made = cf_malloc(sizeof *made);
    if (!made) return CF_ERR_MEMORY;
    *made = (cf_function){.refs = 1,
                          .device = cf_device_retain(device),
                          .input_count = (int)input_count,
                          .output_count = (int)output_count};
    cf_float_mode saved = cf_float_mode_enter();
    cf_snapshot snapshot;
    cf_status status = cf_snapshot_take(outputs, output_count, &device->settings, &snapshot);
    if (status == CF_OK) {
        status = fill(made, &snapshot, inputs, outputs, fold);
        cf_snapshot_free(&snapshot);
    }
    cf_float_mode_leave(saved);
    if (status == CF_OK)
        *function = made;
    else
        cf_function_release(made);
    return status;
}

cf_status cf_function_new(cf_tensor *const *inputs, size_t input_count, cf_tensor *const *outputs,
                          size_t output_count, cf_function **function) {
    return cf_function_build(inputs, input_count, outputs, output_count, true, function);
}
