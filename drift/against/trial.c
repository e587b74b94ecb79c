/* Running the two sides, and the reference with some of the model's layers in it. */
#include "core/cancel.h"
#include "core/dtype.h"
#include "drift/against/pair.h"
#include "onnx/session.h"

#include <float.h>

/* Exact, so that an overflow shows. Afresh, because a node that only casts a weight can overflow.
 */
static cf_recorder recorder_for(const cf_side *side, cf_arena *arena) {
    return (cf_recorder){.model = side->model,
                         .mode = CF_RECORD_ONCE,
                         .arena = arena,
                         .afresh = true,
                         .exact = true};
}

static cf_tensor *moved_to(const cf_side *side, cf_tensor *x) {
    cf_device *from = cf_tensor_device(x);
    return from && from != side->model->device ? cf_to_device(x, side->model->device) : x;
}

static cf_tensor *cast_unless_same(cf_tensor *x, cf_dtype dtype) {
    return cf_tensor_dtype(x) == dtype ? x : cf_cast(x, dtype);
}

/* Samples */

static cf_tensor *input_for(const cf_side *side, const cf_port *port, cf_tensor *given) {
    if (!given || cf_tensor_is_sequence(given)) return given;
    bool converts =
        port->has_dtype && cf_is_real(port->dtype) && cf_is_real(cf_tensor_dtype(given));
    return moved_to(side, converts ? cast_unless_same(given, port->dtype) : given);
}

static cf_status record_side(cf_side *side, cf_tensor **inputs, cf_arena *arena) {
    const cf_onnx_graph *graph = side->graph;
    cf_tensor **outputs = CF_NEW(arena, cf_tensor *, graph->output_count + 1);
    if (!outputs) return CF_ERR_MEMORY;
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = input_for(side, &graph->inputs[i], inputs[i]);
    cf_recorder recorder = recorder_for(side, arena);
    CF_TRY(cf_record_in_arena(&recorder, inputs, outputs));
    side->values = recorder.slots;
    return CF_OK;
}

cf_status cf_begin_sample(cf_pair *pair, cf_tensor *const *sample, cf_arena *arena) {
    const cf_onnx_graph *graph = pair->model.graph, *other = pair->reference.graph;
    cf_tensor **inputs = CF_NEW(arena, cf_tensor *, graph->input_count + 1);
    cf_tensor **others = CF_NEW(arena, cf_tensor *, other->input_count + 1);
    if (!inputs || !others) return CF_ERR_MEMORY;
    for (int i = 0; i < graph->input_count; i++) {
        inputs[i] = sample[i];
        for (int j = 0; sample[i] && j < other->input_count; j++)
            if (pair->namesake[graph->inputs[i].slot] == other->inputs[j].slot)
                others[j] = sample[i];
    }
    CF_TRY(record_side(&pair->model, inputs, arena));
    cf_status status = record_side(&pair->reference, others, arena);
    return status == CF_OK ? CF_OK : cf_fail(status, "the reference: %s", cf_last_error());
}

static cf_status evaluate(const cf_side *side, cf_onnx_value *const *values, const bool *also,
                          cf_arena *arena) {
    cf_tensor **tensors = CF_NEW(arena, cf_tensor *, side->slot_end);
    if (!tensors) return CF_ERR_MEMORY;
    size_t count = 0;
    const cf_onnx_graph *graph = side->graph;
    for (int slot = graph->first_slot; slot < side->slot_end; slot++) {
        const cf_onnx_value *value = values[slot];
        if (!cf_is_tensor(value) || !value->tensor) continue;
        bool is_output = graph->last_read[slot - graph->first_slot] == graph->node_count;
        if (is_output || (also && also[slot] && !value->stays_lazy))
            tensors[count++] = value->tensor;
    }
    return count ? cf_eval_all(tensors, count) : CF_OK;
}

cf_status cf_evaluate_side(const cf_side *side, cf_arena *arena) {
    return evaluate(side, side->values, side->varies, arena);
}

/* Between the sides */

cf_tensor *cf_side_tensor(const cf_side *side, const cf_onnx_value *value) {
    return value->tensor ? value->tensor : cf_tensor_of_host(side->model->device, value);
}

static cf_tensor *grid_scalar(const cf_pair *pair, int slot) {
    if (slot == CF_NO_SLOT) return NULL;
    return cf_reshape(cf_side_tensor(&pair->model, pair->model.values[slot]), CF_NO_DIMS);
}

cf_tensor *cf_off_grid(const cf_pair *pair, cf_tensor *x, cf_grid grid) {
    if (!grid.scale) return x;
    return cf_dequantize(x, grid_scalar(pair, grid.scale), grid_scalar(pair, grid.zero));
}

/* A mask of f32's lowest value becomes a narrower float's lowest, as it does in an export. */
static cf_tensor *as_form(const cf_pair *pair, cf_tensor *x, int form) {
    cf_grid grid = pair->grids[form];
    cf_dtype dtype = pair->model.values[form]->dtype;
    x = moved_to(&pair->model, x);
    if (grid.scale)
        return cf_quantize(x, grid_scalar(pair, grid.scale), grid_scalar(pair, grid.zero), dtype);
    if (cf_tensor_dtype(x) == CF_F32 && cf_dtypes[dtype].size < sizeof(float))
        x = cf_mask_fill(x, cf_equal(x, cf_float(-FLT_MAX)), cf_float(-cf_dtypes[dtype].largest));
    return cast_unless_same(x, dtype);
}

/* Trials */

static cf_status begin_recorder(cf_recorder *recorder, const cf_side *side, cf_arena *arena) {
    *recorder = recorder_for(side, arena);
    recorder->slots =
        cf_arena_copy(arena, side->values, side->model->slot_count, sizeof *side->values);
    return recorder->slots ? CF_OK : CF_ERR_MEMORY;
}

cf_status cf_begin_trial(cf_trial *trial, const cf_pair *pair, cf_arena *arena) {
    *trial = (cf_trial){.pair = pair, .changed = CF_NEW(arena, bool, pair->reference.slot_end)};
    if (!trial->changed) return CF_ERR_MEMORY;
    CF_TRY(begin_recorder(&trial->model, &pair->model, arena));
    CF_TRY(begin_recorder(&trial->reference, &pair->reference, arena));
    return cf_check_cancelled();
}

static cf_status advance(cf_trial *trial, int end) {
    const cf_onnx_graph *graph = trial->pair->reference.graph;
    for (; trial->position < end; trial->position++) {
        const cf_onnx_node *node = &graph->nodes[trial->position];
        bool is_stale = false;
        for (int i = 0; i < node->read_count; i++)
            is_stale |= trial->changed[node->reads[i]];
        if (!is_stale || !cf_node_is_needed(graph, graph->last_read, node)) continue;
        CF_TRY(cf_record_again(&trial->reference, trial->position));
        for (int i = 0; i < node->output_count; i++)
            trial->changed[node->outputs[i]] = node->outputs[i] != CF_NO_SLOT;
    }
    return CF_OK;
}

static cf_status put(cf_recorder *recorder, int slot, cf_tensor *x) {
    CF_TRY(cf_tensor_status(x));
    cf_onnx_value *value = cf_value_of_tensor(recorder->arena, x);
    if (!value) return CF_ERR_MEMORY;
    value->sources = recorder->slots[slot]->sources;
    recorder->slots[slot] = value;
    return CF_OK;
}

cf_status cf_apply_layer(cf_trial *trial, const cf_layer *layer) {
    const cf_pair *pair = trial->pair;
    const cf_side *reference = &pair->reference;
    CF_TRY(advance(trial, reference->producer[layer->target] + 1));
    for (int i = 0; i < layer->entries.count; i++) {
        int form = layer->entries.at[i];
        cf_tensor *x = cf_side_tensor(reference, trial->reference.slots[pair->stands_for[form]]);
        CF_TRY(put(&trial->model, form, as_form(pair, x, form)));
    }
    for (int i = 0; i < layer->nodes.count; i++)
        CF_TRY(cf_record_again(&trial->model, layer->nodes.at[i]));
    cf_tensor *y = cf_side_tensor(&pair->model, trial->model.slots[layer->form]);
    y = cf_off_grid(pair, y, pair->grids[layer->form]);
    y = moved_to(reference, cast_unless_same(y, reference->values[layer->target]->dtype));
    CF_TRY(cf_eval(y));
    trial->changed[layer->target] = true;
    return put(&trial->reference, layer->target, y);
}

cf_status cf_finish_trial(cf_trial *trial) {
    const cf_side *reference = &trial->pair->reference;
    CF_TRY(advance(trial, reference->graph->node_count));
    return evaluate(reference, trial->reference.slots, NULL, trial->reference.arena);
}
