#include "onnx/recorder.h"

#include "core/author.h"
#include "core/cancel.h"
#include "core/float_mode.h"
#include "core/nest.h"
#include "onnx/ops/compose.h"

enum { NODES_BETWEEN_CHECKS = 256 };

static const char *const kind_names[] = {[CF_VALUE_TENSOR] = "a tensor",
                                         [CF_VALUE_SEQUENCE] = "a sequence",
                                         [CF_VALUE_NOTHING] = "an absent optional"};

/* Finds the inputs' sources, and refuses what the row's importer is not written for. */
static bool inspect_inputs(cf_import *import) {
    const cf_onnx_node *node = import->node;
    for (int i = 0; i < node->input_count; i++) {
        const cf_onnx_value *value = cf_input_value(import, i);
        if (!value) continue;
        import->sources |= value->sources;
        if (value->kind != CF_VALUE_TENSOR && node->row->variant != CF_TAKES_CONTAINERS)
            return cf_refuse(import, CF_ERR_DTYPE, "input %d must be a tensor, not %s", i,
                             kind_names[value->kind]);
    }
    return true;
}

static bool may_go_on(cf_import *import) {
    cf_recorder *recorder = import->recorder;
    return recorder->mode == CF_RECORD_CONSTANTS ||
           ++recorder->visited_nodes % NODES_BETWEEN_CHECKS != 0 ||
           cf_import_check(import, cf_check_cancelled());
}

/* Through subgraphs this recurses, at most CF_ONNX_MOST_DEPTH deep. */
static bool record_node(cf_recorder *recorder, const cf_onnx_node *node) {
    cf_import import = {recorder, node, 0};
    recorder->labelled = NULL;
    /* In a loop, these still hold what the last iteration gave. */
    for (int i = 0; i < node->output_count; i++)
        recorder->slots[node->outputs[i]] = NULL;
    if (!may_go_on(&import) || !inspect_inputs(&import)) return false;
    if (recorder->interceptor)
        recorder->interceptor->import(recorder->interceptor->context, &import);
    else
        cf_set_output(&import, 0, node->row->import(&import));
    for (int i = 0; i < node->output_count && recorder->status == CF_OK; i++) {
        cf_onnx_value *value = recorder->slots[node->outputs[i]];
        if (!value && cf_wants_output(&import, i))
            cf_refuse(&import, CF_ERR_UNSUPPORTED, "its output %d is not implemented", i);
    }
    /* A failed importer carries on with defaults, so what it gave means nothing. */
    for (int i = 0; i < node->output_count && recorder->status != CF_OK; i++)
        recorder->slots[node->outputs[i]] = NULL;
    return recorder->status == CF_OK;
}

static bool record_graph(cf_recorder *recorder, const cf_onnx_graph *graph, const int *last_read) {
    cf_onnx_frame frame = {.outer = recorder->frame, .graph = graph, .last_read = last_read};
    recorder->frame = &frame;
    for (; frame.position < graph->node_count; frame.position++) {
        const cf_onnx_node *node = &graph->nodes[frame.position];
        if (node->constant && !recorder->afresh) continue;
        if (cf_node_is_needed(graph, last_read, node) && !record_node(recorder, node)) break;
    }
    recorder->frame = frame.outer;
    recorder->labelled = NULL;
    return recorder->status == CF_OK;
}

bool cf_record_subgraph(cf_import *node, const cf_onnx_graph *graph) {
    return !cf_import_failed(node) && record_graph(node->recorder, graph, graph->last_read);
}

/* Constants */

static bool reads_only_constants(const cf_model *model, const cf_onnx_node *node) {
    for (int i = 0; i < node->read_count; i++)
        if (node->reads[i] != CF_NO_SLOT && !model->constants[node->reads[i]]) return false;
    return true;
}

/* Later recordings may not change a constant, so each gets its tensor now. */
static cf_status hold_outputs(cf_model *model, const cf_onnx_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        cf_onnx_value *value = model->constants[node->outputs[i]];
        if (!value || value->kind == CF_VALUE_NOTHING) continue;
        if (!value->tensor)
            value->tensor = cf_label(cf_tensor_of_host(model->device, value), node->label);
        CF_TRY(cf_tensor_status(value->tensor));
        CF_TRY(cf_model_hold(model, value->tensor));
    }
    return CF_OK;
}

/* A node that fails may lie in a branch that is never taken, so it is left for a run to report. */
static cf_status record_constant(cf_model *model, cf_recorder *recorder, cf_onnx_node *node) {
    node->constant = record_node(recorder, node);
    if (node->constant) return hold_outputs(model, node);
    if (recorder->status == CF_ERR_MEMORY || recorder->status == CF_ERR_CANCELLED)
        return cf_fail(recorder->status, "%s", recorder->message);
    recorder->status = CF_OK;
    return CF_OK;
}

static cf_status record_constants(cf_model *model, cf_recorder *recorder, cf_onnx_graph *graph) {
    cf_onnx_frame frame = {.graph = graph, .last_read = graph->last_read};
    for (; frame.position < graph->node_count; frame.position++) {
        cf_onnx_node *node = &graph->nodes[frame.position];
        if (!cf_node_is_needed(graph, graph->last_read, node)) continue;
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].type == 'g')
                CF_TRY(record_constants(model, recorder, node->attributes[i].graph));
        if (node->has_graphs || !reads_only_constants(model, node)) continue;
        recorder->frame = &frame;
        cf_status status = record_constant(model, recorder, node);
        recorder->frame = NULL;
        CF_TRY(status);
    }
    return CF_OK;
}

/* Ops on strings evaluate their operands by themselves. The first that takes long ends the search
 * for constants. */
static bool always_cancel(void *context) {
    (void)context;
    return true;
}

cf_status cf_record_constants(cf_model *model) {
    char message[CF_ERROR_BYTES];
    cf_recorder recorder = {.model = model,
                            .mode = CF_RECORD_CONSTANTS,
                            .arena = &model->arena,
                            .slots = model->constants,
                            .message = message};
    cf_float_mode mode = cf_float_mode_enter();
    cf_scope *scope = cf_scope_open();
    cf_watch outer = cf_watch_swap((cf_watch){always_cancel, NULL});
    cf_author author = cf_author_swap(CF_BY_MODEL);
    cf_nest nest = cf_nest_swap((cf_nest){0});
    cf_status status = record_constants(model, &recorder, model->graph);
    cf_nest_swap(nest);
    cf_author_swap(author);
    cf_watch_swap(outer);
    cf_scope_close(scope);
    cf_float_mode_leave(mode);
    return status == CF_ERR_CANCELLED ? CF_OK : status;
}

/* The whole model */

static cf_status bind_inputs(cf_recorder *recorder, cf_onnx_value *const *inputs) {
    const cf_model *model = recorder->model;
    recorder->slots = cf_arena_copy(recorder->arena, model->constants, model->slot_count,
                                    sizeof *recorder->slots);
    if (!recorder->slots) return CF_ERR_MEMORY;
    for (int i = 0; i < model->graph->input_count; i++) {
        cf_onnx_value **slot = &recorder->slots[model->graph->inputs[i].slot];
        if (inputs[i]) {
            if (*slot) recorder->afresh = true; /* What seemed constant depends on this input. */
            *slot = inputs[i];
        } else if (!*slot) {
            if (!(*slot = CF_NEW(recorder->arena, cf_onnx_value, 1))) return CF_ERR_MEMORY;
            (*slot)->kind = CF_VALUE_NOTHING;
        }
    }
    return CF_OK;
}

static bool is_of_declared_kind(const cf_onnx_value *value, const cf_port *port) {
    if (value->kind == CF_VALUE_NOTHING) return port->optional;
    return (value->kind == CF_VALUE_SEQUENCE) == port->sequence;
}

static cf_status take_output(const cf_recorder *recorder, const cf_port *port, cf_tensor **output) {
    const cf_onnx_value *value = recorder->slots[port->slot];
    if (port->has_dtype && !is_of_declared_kind(value, port))
        return cf_fail(CF_ERR_DTYPE, "output '%.200s' is declared as %s, but the model computes %s",
                       port->name, port->type, kind_names[value->kind]);
    if (value->kind == CF_VALUE_NOTHING) return CF_OK;
    if (port->has_dtype && port->dtype != value->dtype)
        return cf_fail(CF_ERR_DTYPE, "output '%.200s' is declared as %s, but the model computes %s",
                       port->name, cf_dtype_name(port->dtype), cf_dtype_name(value->dtype));
    *output = value->tensor ? value->tensor : cf_tensor_of_host(recorder->model->device, value);
    /* An output that other ops may read is rounded for good, as that of a run is. */
    if (recorder->stays_open) *output = cf_without_headroom(*output);
    return cf_tensor_status(*output);
}

static cf_status record_model(cf_recorder *recorder, cf_onnx_value *const *inputs,
                              cf_tensor **outputs) {
    const cf_onnx_graph *graph = recorder->model->graph;
    const bool *wanted = recorder->wanted;
    int *last_read = graph->last_read;
    if (wanted) {
        if (!(last_read = CF_NEW(recorder->arena, int, graph->slot_count))) return CF_ERR_MEMORY;
        cf_find_last_reads(graph, wanted, last_read);
    }
    CF_TRY(bind_inputs(recorder, inputs));
    if (!record_graph(recorder, graph, last_read))
        return cf_fail(recorder->status, "%s", recorder->message);
    cf_scope_label(NULL);
    for (int i = 0; i < graph->output_count; i++) {
        outputs[i] = NULL;
        if (!wanted || wanted[i]) CF_TRY(take_output(recorder, &graph->outputs[i], &outputs[i]));
    }
    return cf_check_heirs(recorder, inputs, outputs);
}

cf_status cf_record_model(cf_recorder *recorder, cf_onnx_value *const *inputs,
                          cf_tensor **outputs) {
    char message[CF_ERROR_BYTES];
    recorder->message = message;
    cf_float_mode mode = cf_float_mode_enter();
    cf_author author = cf_author_swap(recorder->exact ? CF_BY_EXACT : CF_BY_MODEL);
    /* A run is no part of any loop that its caller is recording. */
    cf_nest nest = cf_nest_swap(recorder->stays_open ? cf_current_nest() : (cf_nest){0});
    cf_status status = record_model(recorder, inputs, outputs);
    cf_nest_swap(nest);
    cf_author_swap(author);
    cf_float_mode_leave(mode);
    recorder->message = NULL;
    return status;
}

cf_status cf_record_again(cf_recorder *recorder, int position) {
    const cf_onnx_graph *graph = recorder->model->graph;
    cf_onnx_frame frame = {NULL, graph, graph->last_read, position, position};
    char message[CF_ERROR_BYTES];
    recorder->message = message;
    recorder->frame = &frame;
    recorder->status = CF_OK;
    cf_author author = cf_author_swap(recorder->exact ? CF_BY_EXACT : CF_BY_MODEL);
    cf_nest nest = cf_nest_swap((cf_nest){0});
    bool recorded = record_node(recorder, &graph->nodes[position]);
    cf_nest_swap(nest);
    cf_author_swap(author);
    cf_scope_label(NULL);
    recorder->frame = NULL;
    recorder->labelled = NULL;
    recorder->message = NULL;
    return recorded ? CF_OK : cf_fail(recorder->status, "%s", message);
}
