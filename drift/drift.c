/* Taking both runs through a model, and the entry points. */
#include "core/cancel.h"
#include "core/float_mode.h"
#include "core/memory.h"
#include "core/sized.h"
#include "drift/against/report.h"
#include "drift/measure.h"
#include "drift/twins.h"
#include "onnx/session.h"

#include <math.h>

void cf_twin_set(cf_twin *place, cf_twin twin) {
    if (twin.exact) cf_retain(twin.exact);
    if (twin.wide) cf_retain(twin.wide);
    cf_release(place->exact);
    cf_release(place->wide);
    *place = twin;
}

/* Values cross the edge of a subgraph without a node, so their twins are found by the tensor. */

static const cf_twin *among_outputs(const cf_lockstep *self, const cf_onnx_graph *graph,
                                    const cf_tensor *tensor) {
    for (int i = 0; i < graph->output_count; i++)
        if (self->twins[graph->outputs[i].slot].exact == tensor)
            return &self->twins[graph->outputs[i].slot];
    return NULL;
}

static const cf_twin *around_node(const cf_lockstep *self, const cf_onnx_node *node,
                                  const cf_tensor *tensor) {
    const cf_twin *twin = NULL;
    for (int i = 0; !twin && i < node->attribute_count; i++)
        if (node->attributes[i].type == 'g')
            twin = among_outputs(self, node->attributes[i].graph, tensor);
    for (int i = 0; !twin && i < node->read_count; i++)
        if (self->twins[node->reads[i]].exact == tensor) twin = &self->twins[node->reads[i]];
    return twin;
}

/* `owner` is the node that has the subgraph. */
static void carry_twin(cf_lockstep *self, const cf_recorder *recorder, const cf_onnx_node *owner,
                       int slot) {
    cf_tensor *tensor = recorder->slots[slot] ? recorder->slots[slot]->tensor : NULL;
    if (self->twins[slot].exact == tensor) return;
    const cf_twin *twin = tensor ? around_node(self, owner, tensor) : NULL;
    cf_twin_set(&self->twins[slot], twin ? *twin : (cf_twin){.exact = tensor});
}

static void release_dead(cf_lockstep *self, const cf_onnx_frame *frame, const int *slots,
                         int count) {
    for (int i = 0; i < count; i++)
        if (cf_graph_defines(frame->graph, slots[i]) &&
            frame->last_read[slots[i] - frame->graph->first_slot] <= frame->position)
            cf_twin_set(&self->twins[slots[i]], (cf_twin){0});
}

static void take_node(void *context, cf_import *import) {
    cf_lockstep *self = context;
    const cf_recorder *recorder = import->recorder;
    const cf_onnx_frame *frame = recorder->frame, *outer = frame->outer;
    const cf_onnx_node *node = import->node;
    for (int i = 0; outer && i < frame->graph->input_count; i++)
        carry_twin(self, recorder, &outer->graph->nodes[outer->position],
                   frame->graph->inputs[i].slot);
    if (node->has_graphs)
        cf_set_output(import, 0, node->row->import(import));
    else
        cf_compare_node(self, import);
    if (cf_import_failed(import)) return;
    for (int i = 0; node->has_graphs && i < node->output_count; i++)
        carry_twin(self, recorder, node, node->outputs[i]);
    release_dead(self, frame, node->reads, node->read_count);
    release_dead(self, frame, node->outputs, node->output_count);
}

static cf_status note_outputs(const cf_lockstep *self, const cf_onnx_graph *graph) {
    cf_drift *report = self->report;
    report->outputs = CF_NEW(&report->arena, cf_drift_output, graph->output_count + 1);
    if (!report->outputs) return CF_ERR_MEMORY;
    for (int i = 0; i < graph->output_count; i++) {
        const cf_port *port = &graph->outputs[i];
        const cf_twin *twin = &self->twins[port->slot];
        const char *name = cf_arena_copy(&report->arena, port->name, strlen(port->name) + 1, 1);
        if (!name) return CF_ERR_MEMORY;
        report->outputs[report->output_count++] =
            (cf_drift_output){name, twin->wide != NULL, twin->drift, twin->broken};
    }
    return CF_OK;
}

static cf_status run_both(const cf_model *model, cf_tensor *const *inputs, cf_arena *arena,
                          cf_drift *report) {
    cf_lockstep self = {.report = report,
                        .twins = CF_NEW(arena, cf_twin, model->slot_count),
                        .nodes = CF_NEW(arena, cf_drift_node *, model->slot_count)};
    cf_tensor **outputs = CF_NEW(arena, cf_tensor *, model->graph->output_count + 1);
    if (!self.twins || !self.nodes || !outputs) return CF_ERR_MEMORY;
    cf_interceptor interceptor = {take_node, &self};
    /* Afresh, because a node that only casts a weight can overflow too. */
    cf_recorder recorder = {
        .model = model, .interceptor = &interceptor, .afresh = true, .exact = true};
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_record_on_tensors(&recorder, inputs, outputs);
    if (status == CF_OK) status = note_outputs(&self, model->graph);
    cf_scope_close(scope);
    for (size_t slot = 0; slot < model->slot_count; slot++)
        cf_twin_set(&self.twins[slot], (cf_twin){0});
    return status;
}

/* `options` holds the defaults. */
static cf_status read_request(const cf_session *session, const cf_drift_options *given,
                              cf_drift_options *options) {
    if (!cf_read_sized(options, given, CF_SIZE_THROUGH(cf_drift_options, context)))
        return cf_fail(CF_ERR_ARGUMENT,
                       "drift: the options do not start from CF_DRIFT_OPTIONS_INIT");
    if (options->as_dtype != CF_F32 && !cf_is_half(options->as_dtype))
        return cf_fail(CF_ERR_DTYPE, "drift: a model can be tried as f16 or bf16, and no other");
    if (!(options->tolerance > 0 && isfinite(options->tolerance)))
        return cf_fail(CF_ERR_ARGUMENT, "drift: the tolerance must be finite and above 0");
    if (cf_device_get(session->model.device, CF_SETTING_PRECISION) == CF_PRECISION_WIDE)
        return cf_fail(
            CF_ERR_ARGUMENT,
            "drift: the precision must not be wide; the wide run is made beside an exact one");
    return CF_OK;
}

static cf_status examine(const cf_model *model, cf_tensor *const *inputs, cf_drift *report) {
    cf_arena arena = {0};
    cf_status status = run_both(model, inputs, &arena, report);
    cf_arena_free(&arena);
    return status == CF_OK ? cf_drift_judge(report) : status;
}

/* Without a reference there is one sample. */
static cf_status make_report(cf_session *session, cf_session *reference, cf_tensor *const *samples,
                             size_t sample_count, const cf_drift_options *options,
                             cf_drift **report) {
    CF_TRY(cf_check_files(session->model.files));
    cf_drift *made = cf_calloc(1, sizeof *made);
    if (!made) return CF_ERR_MEMORY;
    made->options = *options;
    cf_watch outer = cf_watch_swap((cf_watch){options->cancelled, options->context});
    cf_float_mode saved = cf_float_mode_enter();
    cf_status status =
        reference ? cf_survey(&session->model, &reference->model, samples, sample_count, made)
                  : examine(&session->model, samples, made);
    cf_float_mode_leave(saved);
    cf_watch_swap(outer);
    if (status == CF_OK)
        *report = made;
    else
        cf_drift_free(made);
    return status;
}

cf_status cf_session_drift(cf_session *session, cf_tensor *const *inputs,
                           const cf_drift_options *given, cf_drift **report) {
    if (report) *report = NULL;
    if (!session || !report || (!inputs && cf_session_input_count(session)))
        return cf_fail(CF_ERR_ARGUMENT, "drift: an argument is NULL");
    cf_drift_options options = CF_DRIFT_OPTIONS_INIT;
    CF_TRY(read_request(session, given, &options));
    return make_report(session, NULL, inputs, 1, &options, report);
}

cf_status cf_session_drift_against(cf_session *session, cf_session *reference,
                                   cf_tensor *const *samples, size_t sample_count,
                                   const cf_drift_options *given, cf_drift **report) {
    if (report) *report = NULL;
    if (!session || !reference || !report || (!samples && cf_session_input_count(session)))
        return cf_fail(CF_ERR_ARGUMENT, "drift: an argument is NULL");
    if (sample_count == 0 || sample_count > INT_MAX)
        return cf_fail(CF_ERR_ARGUMENT, "drift: there must be from 1 to %d samples, not %zu",
                       INT_MAX, sample_count);
    cf_drift_options options = CF_DRIFT_AGAINST_INIT;
    CF_TRY(read_request(session, given, &options));
    if (options.as_dtype != CF_F32)
        return cf_fail(CF_ERR_ARGUMENT, "drift: a model that is compared with a reference is taken "
                                        "as it is, and not as another dtype");
    CF_TRY(cf_check_files(reference->model.files));
    return make_report(session, reference, samples, sample_count, &options, report);
}

size_t cf_drift_checked_count(const cf_drift *report) {
    if (!report || !report->against) return report ? report->node_count : 0;
    return report->against->layer_count + report->against->output_count;
}

size_t cf_drift_finding_count(const cf_drift *report) { return report ? report->finding_count : 0; }

void cf_drift_free(cf_drift *report) {
    if (!report) return;
    cf_free(report->nodes);
    cf_arena_free(&report->arena);
    cf_free(report);
}
