/* Evaluation, and the cache of plans by structure. */
#include "core/cache.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/refs.h"
#include "core/residence.h"
#include "dump/dump.h"
#include "ops/function.h"

#include <math.h>
#include <string.h>

static void retain_compiled(void *compiled) { cf_refs_add(&((cf_compiled *)compiled)->refs); }
static void release_compiled(void *compiled) { cf_compiled_release(compiled); }

static cf_cache plans = {.budget = 8 << 20, .retain = retain_compiled, .release = release_compiled};

/* Compiling a node takes microseconds. On so few elements the portable executor runs it in less
 * time than recording it took, so compiling a long graph of them would never pay. */
enum { FEW_ELEMENTS = 256, MANY_NODES = 256 };

cf_settings cf_settings_for_evaluation(const cf_graph *graph, cf_settings settings) {
    if (graph->count < MANY_NODES) return settings;
    for (int n = 0; n < graph->count; n++)
        if (graph->nodes[n].size > FEW_ELEMENTS || graph->nodes[n].op == CF_OP_LOOP)
            return settings;
    settings.executor = CF_EXECUTOR_PORTABLE;
    return settings;
}

static cf_compiled *compiled_for(const cf_snapshot *snapshot, const cf_device *device,
                                 const cf_settings *settings) {
    size_t key_bytes = snapshot->word_count * sizeof *snapshot->words;
    cf_compiled *compiled = cf_cache_find(&plans, snapshot->words, key_bytes);
    if (compiled || !(compiled = cf_compiled_new(snapshot))) return compiled;
    cf_settings chosen = cf_settings_for_evaluation(&compiled->graph, *settings);
    if (cf_compiled_plan(compiled, device, &chosen, true) != CF_OK) {
        cf_compiled_release(compiled);
        return NULL;
    }
    size_t bytes = key_bytes + cf_compiled_bytes(compiled);
    cf_cache_add(&plans, snapshot->words, key_bytes, compiled, bytes);
    return compiled;
}

/* The memory for a run's outputs: one for each tensor, and then any that the roomy program adds. */
typedef struct {
    cf_buffer **buffers;
    void **data;
    size_t count;
} result_list;

static cf_status add_result(result_list *results, cf_device *device, size_t bytes) {
    cf_buffer *buffer = cf_buffer_new(device, bytes);
    if (!buffer) return CF_ERR_MEMORY;
    results->buffers[results->count] = buffer;
    results->data[results->count++] = buffer->data;
    return CF_OK;
}

static bool overflowed(const uint16_t *halves, const float *carried, int64_t count) {
    bool any = false;
    for (int64_t i = 0; i < count; i++)
        any |= ((halves[i] & 0x7fff) == 0x7c00) & (fabsf(carried[i]) < INFINITY);
    return any;
}

/* A tensor that is evaluated midway must give later ops what it would have given unevaluated. So
 * one that overflowed gets a leaf in `carried` with its values as f32. */
static cf_status run_roomy(cf_compiled *compiled, const cf_frame *frame, cf_tensor *const *tensors,
                           result_list *results, cf_tensor **carried) {
    const cf_graph *graph = &compiled->graph;
    for (int i = 0; i < graph->output_count; i++)
        if (cf_node_has_headroom(&graph->nodes[graph->outputs[i]]))
            CF_TRY(add_result(results, frame->device, (size_t)tensors[i]->size * sizeof(float)));
    CF_TRY(cf_compiled_run_roomy(compiled, frame));
    for (int i = 0, next = graph->output_count; i < graph->output_count; i++) {
        if (!cf_node_has_headroom(&graph->nodes[graph->outputs[i]])) continue;
        cf_buffer *wide = results->buffers[next++];
        if (!overflowed(results->data[i], wide->data, tensors[i]->size)) continue;
        carried[i] = cf_node_new(&(cf_recipe){.op = CF_OP_DATA,
                                              .dtype = CF_F32,
                                              .shape = tensors[i]->shape,
                                              .device = frame->device});
        if (!carried[i]) return CF_ERR_MEMORY;
        atomic_init(&carried[i]->buffer, cf_buffer_retain(wide));
    }
    return CF_OK;
}

static cf_status run(cf_compiled *compiled, const cf_frame *frame, cf_tensor *const *tensors,
                     result_list *results, cf_tensor **carried) {
    for (int i = 0; i < compiled->graph.output_count; i++)
        CF_TRY(add_result(results, frame->device, cf_tensor_bytes(tensors[i])));
    if (frame->device->dump_folder && !atomic_exchange(&compiled->dumped, true)) {
        const cf_program *program = cf_compiled_plain(compiled);
        CF_TRY(program ? cf_dump_to_folder(program, frame) : CF_ERR_MEMORY);
    }
    bool needs_room;
    CF_TRY(cf_compiled_run(compiled, frame, &needs_room));
    return needs_room ? run_roomy(compiled, frame, tensors, results, carried) : CF_OK;
}

static cf_status run_and_publish(const cf_snapshot *snapshot, cf_compiled *compiled,
                                 cf_device *device, cf_tensor *const *tensors) {
    size_t count = (size_t)snapshot->output_count;
    void **lists =
        cf_calloc(5 * count + (size_t)snapshot->leaf_count + snapshot->count, sizeof(void *));
    if (!lists) return CF_ERR_MEMORY;
    result_list results = {.data = lists, .buffers = (cf_buffer **)(lists + 2 * count)};
    cf_tensor **carried = (cf_tensor **)(lists + 4 * count);
    cf_buffer **leaves = (cf_buffer **)(carried + count);
    cf_text **labels = (cf_text **)(leaves + snapshot->leaf_count);
    for (size_t n = 0, slot = 0; n < snapshot->count; n++) {
        labels[n] = snapshot->nodes[n].label;
        if (snapshot->nodes[n].leaf) leaves[slot++] = cf_tensor_buffer(snapshot->nodes[n].tensor);
    }
    cf_frame frame = {
        .device = device, .constants = leaves, .outputs = results.data, .labels = labels};
    cf_status status = run(compiled, &frame, tensors, &results, carried);
    for (size_t i = 0; i < results.count; i++) {
        if (status == CF_OK && i < count) {
            cf_publish(tensors[i], results.buffers[i], carried[i]);
        } else {
            cf_buffer_release(results.buffers[i]);
            if (i < count) cf_release(carried[i]);
        }
    }
    cf_free(lists);
    return status;
}

/* Tensors that wait to be evaluated, each with a reference. */
typedef struct {
    cf_tensor **at;
    size_t count, room;
} tensor_list;

static cf_status append(tensor_list *list, cf_tensor *tensor) {
    CF_TRY(cf_reserve(&list->at, &list->room, list->count + 1, sizeof *list->at));
    list->at[list->count++] = cf_retain(tensor);
    return CF_OK;
}

static void free_list(tensor_list *list) {
    while (list->count)
        cf_release(list->at[--list->count]);
    cf_free(list->at);
}

/* Finishes a move between devices, or else adds its source to `waiting`. */
static cf_status try_transfer(cf_tensor *tensor, tensor_list *waiting) {
    cf_lock(CF_LOCK_GRAPH);
    cf_tensor *source = tensor->input_count ? cf_retain(tensor->in[0]) : NULL;
    cf_unlock(CF_LOCK_GRAPH);
    if (!source) return CF_OK;
    cf_buffer *buffer = cf_tensor_buffer(source);
    if (buffer) cf_publish(tensor, cf_buffer_retain(buffer), NULL);
    cf_status status = buffer ? CF_OK : append(waiting, source);
    cf_release(source);
    return status;
}

/* Evaluates the tensors, unless they read some that are still on another device: those it adds to
 * `waiting` instead, and after them their sources. `tensors` may be a part of that list. */
static cf_status try_eval(cf_tensor *const *tensors, size_t count, tensor_list *waiting) {
    cf_device *device = tensors[0]->device;
    cf_settings settings = device->settings;
    cf_snapshot snapshot;
    CF_TRY(cf_snapshot_take(tensors, count, &settings, &snapshot));
    size_t before = waiting->count;
    cf_status status = CF_OK;
    for (size_t n = 0; n < snapshot.count && status == CF_OK; n++)
        if (snapshot.nodes[n].leaf && !cf_tensor_buffer(snapshot.nodes[n].tensor))
            status = append(waiting, snapshot.nodes[n].tensor);
    for (size_t i = before, end = waiting->count; i < end && status == CF_OK; i++)
        status = try_transfer(waiting->at[i], waiting);
    if (status == CF_OK && waiting->count == before) {
        cf_compiled *compiled = compiled_for(&snapshot, device, &settings);
        status = compiled ? run_and_publish(&snapshot, compiled, device, tensors) : CF_ERR_MEMORY;
        cf_compiled_release(compiled);
    }
    cf_snapshot_free(&snapshot);
    return status;
}

/* How many tensors at the end of the list can share a plan. Taken one by one, the links of a chain
 * would each be computed from its start. */
static size_t count_peers(const tensor_list *list) {
    const cf_device *device = list->at[list->count - 1]->device;
    size_t peers = 0;
    for (; peers < list->count; peers++) {
        const cf_tensor *tensor = list->at[list->count - 1 - peers];
        if (tensor->op == CF_OP_TRANSFER || tensor->device != device) break;
    }
    return peers;
}

/* A graph may cross between devices any number of times, so this keeps a stack of its own. */
static cf_status eval_waiting(tensor_list *waiting) {
    while (waiting->count) {
        cf_tensor *top = waiting->at[waiting->count - 1];
        if (cf_tensor_buffer(top)) {
            cf_release(waiting->at[--waiting->count]);
        } else if (top->op == CF_OP_TRANSFER) {
            CF_TRY(try_transfer(top, waiting));
        } else {
            size_t peers = count_peers(waiting);
            CF_TRY(try_eval(waiting->at + waiting->count - peers, peers, waiting));
        }
    }
    return CF_OK;
}

static cf_status eval_pending(const tensor_list *pending) {
    tensor_list waiting = {0};
    cf_float_mode saved = cf_float_mode_enter();
    cf_status status = try_eval(pending->at, pending->count, &waiting);
    if (status == CF_OK && waiting.count) {
        status = eval_waiting(&waiting);
        if (status == CF_OK) status = try_eval(pending->at, pending->count, &waiting);
    }
    cf_float_mode_leave(saved);
    free_list(&waiting);
    return status;
}

cf_status cf_common_device(const char *name, cf_tensor *const *tensors, size_t count,
                           cf_device **device) {
    if (count && !tensors) return cf_fail(CF_ERR_ARGUMENT, "%s: the list of tensors is NULL", name);
    for (size_t i = 0; i < count; i++) {
        CF_TRY(cf_tensor_status(tensors[i]));
        if (tensors[i]->op == CF_OP_SEQUENCE)
            return cf_fail(CF_ERR_DTYPE, "%s: tensor %zu is a sequence", name, i);
        if (!*device) *device = tensors[i]->device;
        if (tensors[i]->device && tensors[i]->device != *device)
            return cf_fail(CF_ERR_DEVICE, "%s: the tensors are on different devices", name);
    }
    return CF_OK;
}

/* A dequantised tensor keeps its operands, so they are evaluated too, and let go of theirs. */
static cf_status append_with_sources(tensor_list *pending, cf_tensor *tensor) {
    CF_TRY(append(pending, tensor));
    if (!tensor->dequantized) return CF_OK;
    while (tensor->op != CF_OP_DEQUANTIZE)
        tensor = tensor->in[0];
    for (int i = 0; i < tensor->input_count; i++)
        if (!cf_tensor_buffer(tensor->in[i])) CF_TRY(append(pending, tensor->in[i]));
    return CF_OK;
}

cf_status cf_eval_all(cf_tensor *const *tensors, size_t count) {
    cf_device *device = NULL;
    CF_TRY(cf_common_device("eval", tensors, count, &device));
    tensor_list pending = {0};
    cf_status status = CF_OK;
    for (size_t i = 0; i < count && status == CF_OK; i++) {
        if (tensors[i]->symbolic)
            status =
                cf_fail(CF_ERR_PLACEHOLDER, "eval: %s depends on a placeholder, so it has no value",
                        cf_describe(tensors[i]).text);
        else if (!cf_tensor_buffer(tensors[i]))
            status = append_with_sources(&pending, tensors[i]);
    }
    if (status == CF_OK && pending.count) status = eval_pending(&pending);
    free_list(&pending);
    return status;
}

cf_status cf_eval(cf_tensor *tensor) {
    return cf_tensor_is_evaluated(tensor) ? CF_OK : cf_eval_all(&tensor, 1);
}

cf_status cf_data(cf_tensor *tensor, const void **data) {
    if (!data) return cf_fail(CF_ERR_ARGUMENT, "data: the result pointer is NULL");
    *data = NULL;
    CF_TRY(cf_eval(tensor));
    *data = cf_buffer_expose(cf_tensor_buffer(tensor));
    return CF_OK;
}

cf_status cf_read(cf_tensor *tensor, void *out, size_t bytes) {
    CF_TRY(cf_tensor_status(tensor));
    if (bytes != cf_tensor_bytes(tensor))
        return cf_fail(CF_ERR_ARGUMENT, "read: %s has %zu bytes, not %zu", cf_describe(tensor).text,
                       cf_tensor_bytes(tensor), bytes);
    if (bytes && !out) return cf_fail(CF_ERR_ARGUMENT, "read: the destination is NULL");
    CF_TRY(cf_eval(tensor));
    cf_buffer *buffer = cf_tensor_buffer(tensor);
    cf_buffer_pin(buffer, CF_PIN_RUN);
    if (bytes) memcpy(out, buffer->data, bytes);
    cf_buffer_unpin(buffer, CF_PIN_RUN);
    return CF_OK;
}
