/* Dumps of a session. The model is recorded afresh, constants and all, so that a dump is the same
 * before and after a run has folded them. */
#include "castfuse/dump.h"

#include "core/cancel.h"
#include "core/memory.h"
#include "core/sized.h"
#include "onnx/session.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    cf_dump_options options;
    char note[1024];
} request;

static void add_note(request *self, const char *remark) {
    char joined[sizeof self->note];
    const char *before = self->options.note;
    snprintf(joined, sizeof joined, "%.700s%s%.300s", before ? before : "", before ? "; " : "",
             remark);
    self->options.note = memcpy(self->note, joined, sizeof joined);
}

static void note_host_casts(request *self, const cf_recorder *recorder) {
    if (!recorder->folded_casts) return;
    char remark[128];
    snprintf(remark, sizeof remark,
             "casts of shapes and small constants, done while recording and not counted: %zu",
             recorder->folded_casts);
    add_note(self, remark);
}

static void note_earlier_plans(request *self, const cf_recorder *recorder) {
    char remark[300] = CF_RECORDED_AT_EACH_RUN;
    size_t used = strlen(remark);
    if (recorder->evaluations)
        snprintf(
            remark + used, sizeof remark - used,
            ", and this is the last plan alone; plans that ran before it for a shape, a branch "
            "or a loop's iteration, and are neither shown nor counted: %zu; `castfuse profile` "
            "covers them all",
            recorder->evaluations);
    add_note(self, remark);
}

static cf_status dump_plan(cf_session *session, cf_tensor *const *inputs, cf_arena *arena,
                           request *self, char **text) {
    int input_count = session->model.graph->input_count, count = 0;
    cf_tensor **given = CF_NEW(arena, cf_tensor *, input_count);
    if (!given) return CF_ERR_MEMORY;
    for (int i = 0; i < input_count; i++)
        if (inputs[i]) given[count++] = inputs[i];
    cf_recorder recorder = {.model = &session->model, .afresh = true};
    cf_function *function = NULL;
    CF_TRY(cf_session_plan(session, &recorder, inputs, &function));
    note_host_casts(self, &recorder);
    cf_status status = cf_function_dump(function, given, &self->options, text);
    cf_function_release(function);
    return status;
}

/* The tensors that are still to be computed, in `values` and in the sequences among them. */
static size_t list_pending(cf_tensor *const *values, int count, cf_tensor **pending) {
    size_t found = 0;
    for (int i = 0; i < count; i++) {
        for (size_t j = 0; j < cf_part_count(values[i]); j++) {
            if (cf_tensor_is_evaluated(cf_part_of(values[i], j))) continue;
            if (pending) pending[found] = cf_part_of(values[i], j);
            found++;
        }
    }
    return found;
}

static cf_status dump_recording(cf_session *session, cf_tensor *const *inputs, cf_arena *arena,
                                request *self, char **text) {
    int output_count = session->model.graph->output_count;
    cf_tensor **outputs = CF_NEW(arena, cf_tensor *, output_count);
    if (!outputs) return CF_ERR_MEMORY;
    cf_recorder recorder = {.model = &session->model, .afresh = true};
    CF_TRY(cf_record_on_tensors(&recorder, inputs, outputs));
    cf_tensor **pending = CF_NEW(arena, cf_tensor *, list_pending(outputs, output_count, NULL) + 1);
    if (!pending) return CF_ERR_MEMORY;
    size_t count = list_pending(outputs, output_count, pending);
    if (!count) pending[count++] = cf_from_data(session->model.device, CF_U8, CF_DIMS(0), "");
    note_earlier_plans(self, &recorder);
    note_host_casts(self, &recorder);
    return cf_dump(pending, count, &self->options, text);
}

cf_status cf_session_dump(cf_session *session, cf_tensor *const *inputs,
                          const cf_dump_options *options, char **text) {
    if (text) *text = NULL;
    if (!session || !text || (!inputs && cf_session_input_count(session)))
        return cf_fail(CF_ERR_ARGUMENT, "session_dump: an argument is NULL");
    request self = {CF_DUMP_OPTIONS_INIT, ""};
    if (!cf_read_sized(&self.options, options, CF_SIZE_THROUGH(cf_dump_options, context)))
        return cf_fail(CF_ERR_ARGUMENT,
                       "session_dump: the options do not start from CF_DUMP_OPTIONS_INIT");
    CF_TRY(cf_check_files(session->model.files));
    cf_arena arena = {0};
    cf_watch outer = cf_watch_swap((cf_watch){self.options.cancelled, self.options.context});
    cf_scope *scope = cf_scope_open();
    cf_status status = dump_plan(session, inputs, &arena, &self, text);
    if (status == CF_ERR_PLACEHOLDER) status = dump_recording(session, inputs, &arena, &self, text);
    cf_scope_close(scope);
    cf_watch_swap(outer);
    cf_arena_free(&arena);
    return status;
}
