/* Running a session: through a plan where it has one, and else by recording on the inputs. */
#include "core/cancel.h"
#include "core/memory.h"
#include "core/observer.h"
#include "core/sized.h"
#include "onnx/plans.h"

/* Through a plan */

static cf_status call_on_subset(const cf_function *function, const cf_onnx_graph *graph,
                                cf_tensor *const *inputs, const cf_run_options *options,
                                cf_tensor **outputs) {
    const bool *wanted = options->wanted;
    const int *takes_over = options->takes_over;
    /* The inputs that are given, where each input is among those, and `takes_over` in such terms.
     */
    cf_tensor **given = cf_malloc((size_t)(graph->input_count + graph->output_count + 1) *
                                  (sizeof *given + sizeof(int)));
    if (!given) return CF_ERR_MEMORY;
    int *places = (int *)(given + graph->input_count), *donors = places + graph->input_count;
    int count = 0;
    for (int i = 0; i < graph->input_count; i++)
        if (inputs[i]) given[places[i] = count++] = inputs[i];
    count = 0;
    for (int i = 0; i < graph->output_count; i++)
        if (!wanted || wanted[i])
            donors[count++] = takes_over && takes_over[i] >= 0 ? places[takes_over[i]] : -1;
    cf_status status =
        cf_function_call_donating(function, given, takes_over ? donors : NULL, outputs);
    cf_free(given);
    if (status != CF_OK || !wanted) return status;

    for (int i = graph->output_count - 1; i >= 0; i--)
        outputs[i] = wanted[i] ? outputs[--count] : NULL;
    return CF_OK;
}

/* Inputs that are left out at the end, as defaults are, need no closing up. */
static bool has_gap(cf_tensor *const *inputs, int count) {
    for (int i = 1; i < count; i++)
        if (inputs[i] && !inputs[i - 1]) return true;
    return false;
}

/* By recording */

cf_status cf_record_in_arena(cf_recorder *recorder, cf_tensor *const *inputs, cf_tensor **outputs) {
    CF_TRY(cf_check_feeds(recorder->model, inputs));
    recorder->mode = CF_RECORD_ONCE;
    const cf_onnx_graph *graph = recorder->model->graph;
    cf_onnx_value **values = CF_NEW(recorder->arena, cf_onnx_value *, graph->input_count);
    if (!values) return CF_ERR_MEMORY;
    for (int i = 0; i < graph->input_count; i++) {
        if (!inputs[i]) continue;
        /* Integers may decide shapes. Floats are data, and belong in kernels. */
        values[i] = cf_dtype_is_float(cf_tensor_dtype(inputs[i]))
                        ? cf_value_of_tensor(recorder->arena, inputs[i])
                        : cf_value_with_host(recorder->arena, inputs[i]);
        if (!values[i]) return cf_last_status();
        values[i]->sources = cf_input_bit((size_t)i);
    }
    return cf_record_model(recorder, values, outputs);
}

cf_status cf_record_on_tensors(cf_recorder *recorder, cf_tensor *const *inputs,
                               cf_tensor **outputs) {
    cf_arena arena = {0};
    recorder->arena = &arena;
    cf_status status = cf_record_in_arena(recorder, inputs, outputs);
    cf_arena_free(&arena);
    recorder->arena = NULL;
    return status;
}

/* The tensors of `values`, those inside sequences too, for the caller to free. */
static cf_status evaluate_parts(cf_tensor *const *values, int count, cf_tensor ***parts) {
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += cf_part_count(values[i]);
    cf_tensor **next = *parts = cf_calloc(total + 1, sizeof *next);
    if (!next) return CF_ERR_MEMORY;
    for (int i = 0; i < count; i++)
        for (size_t j = 0; j < cf_part_count(values[i]); j++)
            *next++ = cf_part_of(values[i], j);
    return total ? cf_eval_all(*parts, total) : CF_OK;
}

/* A result may be an input, a weight or another result, so each is copied to memory of its own. */
static cf_status replace_by_copies(cf_device *device, cf_tensor **outputs, int count,
                                   cf_tensor **parts) {
    for (int i = 0; i < count; i++) {
        size_t length = cf_part_count(outputs[i]);
        for (size_t j = 0; j < length; j++) {
            const void *elements;
            CF_TRY(cf_data(parts[j], &elements));
            parts[j] = cf_from_data(device, cf_tensor_dtype(parts[j]), cf_tensor_shape(parts[j]),
                                    elements);
        }
        if (!outputs[i]) continue;
        outputs[i] = cf_tensor_is_sequence(outputs[i])
                         ? cf_sequence(cf_tensor_dtype(outputs[i]), parts, length)
                         : parts[0];
        CF_TRY(cf_tensor_status(outputs[i]));
        parts += length;
    }
    return CF_OK;
}

/* Moves an evaluated output into the input that it takes over. */
static cf_status move_into(cf_tensor *donated, cf_tensor **output) {
    cf_device *device = cf_tensor_device(*output);
    cf_tensor *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = cf_placeholder(device, cf_tensor_dtype(*output), cf_tensor_shape(*output));
    cf_function *copy;
    CF_TRY(cf_function_new(ends, 2, &ends[1], 1, &copy));
    cf_status status =
        cf_function_call_donating(copy, (cf_tensor *[]){donated, *output}, (int[]){0}, output);
    cf_function_release(copy);
    return status;
}

static cf_status record_and_evaluate(const cf_model *model, cf_tensor *const *inputs,
                                     cf_tensor **outputs, const cf_run_options *options) {
    cf_tensor **parts = NULL;
    CF_TRY(cf_check_feeds(model, inputs));
    cf_status status = evaluate_parts(inputs, model->graph->input_count, &parts);
    cf_free(parts);
    CF_TRY(status);
    cf_recorder recorder = {
        .model = model, .wanted = options->wanted, .takes_over = options->takes_over};
    CF_TRY(cf_record_on_tensors(&recorder, inputs, outputs));
    status = evaluate_parts(outputs, model->graph->output_count, &parts);
    if (status == CF_OK)
        status = replace_by_copies(model->device, outputs, model->graph->output_count, parts);
    cf_free(parts);
    for (int i = 0; status == CF_OK && options->takes_over && i < model->graph->output_count; i++)
        if (outputs[i] && options->takes_over[i] >= 0)
            status = move_into(inputs[options->takes_over[i]], &outputs[i]);
    return status;
}

/* Closes `scope`, and hands the outputs on as an op's results; on failure, clears them. */
static cf_status hand_over(cf_scope *scope, cf_status status, cf_tensor **outputs, int count) {
    for (int i = 0; i < count; i++)
        outputs[i] = status == CF_OK && outputs[i] ? cf_retain(outputs[i]) : NULL;
    cf_scope_close(scope);
    for (int i = 0; i < count; i++) {
        cf_tensor *retained = outputs[i];
        if (!retained) continue;
        /* Only an enclosing scope can fail to take it, and that scope owns the others. */
        outputs[i] = cf_scope_return(cf_scope_open(), retained);
        cf_release(retained);
        if (status == CF_OK) status = cf_tensor_status(outputs[i]);
    }
    for (int i = 0; status != CF_OK && i < count; i++)
        outputs[i] = NULL;
    return status;
}

/* Entry points */

typedef cf_status (*request_fn)(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                                const cf_run_options *options);

static cf_status run(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                     const cf_run_options *options) {
    const cf_onnx_graph *graph = session->model.graph;
    CF_TRY(cf_check_donors(graph, inputs, options->takes_over));
    cf_function *function = NULL;
    cf_status status = atomic_load_explicit(&session->unplannable, memory_order_relaxed)
                           ? CF_ERR_PLACEHOLDER
                           : cf_find_plan(session, inputs, options, &function);
    if (status == CF_ERR_PLACEHOLDER) {
        cf_scope *scope = cf_scope_open();
        status = record_and_evaluate(&session->model, inputs, outputs, options);
        return hand_over(scope, status, outputs, graph->output_count);
    }
    CF_TRY(status);
    status = options->wanted || options->takes_over || has_gap(inputs, graph->input_count)
                 ? call_on_subset(function, graph, inputs, options, outputs)
                 : cf_function_call(function, inputs, outputs);
    cf_function_release(function);
    return status;
}

static cf_status record(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                        const cf_run_options *options) {
    if (options->takes_over)
        return cf_fail(CF_ERR_ARGUMENT, "session_record: only a run can be donated its inputs");
    cf_recorder recorder = {
        .model = &session->model, .wanted = options->wanted, .stays_open = true};
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_record_on_tensors(&recorder, inputs, outputs);
    return hand_over(scope, status, outputs, session->model.graph->output_count);
}

static cf_status serve(const char *name, request_fn request, cf_session *session,
                       cf_tensor *const *inputs, cf_tensor **outputs, const cf_run_options *given) {
    const cf_onnx_graph *graph = session ? session->model.graph : NULL;
    if (!graph || (!outputs && graph->output_count))
        return cf_fail(CF_ERR_ARGUMENT, "%s: an argument is NULL", name);
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = NULL;
    if (!inputs && graph->input_count)
        return cf_fail(CF_ERR_ARGUMENT, "%s: the inputs are NULL", name);
    cf_run_options options = CF_RUN_OPTIONS_INIT;
    if (!cf_read_sized(&options, given, CF_SIZE_THROUGH(cf_run_options, context)))
        return cf_fail(CF_ERR_ARGUMENT, "%s: the options do not start from CF_RUN_OPTIONS_INIT",
                       name);
    CF_TRY(cf_check_files(session->model.files));
    cf_watch outer = cf_watch_swap((cf_watch){options.cancelled, options.context});
    cf_observer before = cf_observer_swap((cf_observer){options.kernel_ran, options.context});
    cf_status status = request(session, inputs, outputs, &options);
    cf_observer_swap(before);
    cf_watch_swap(outer);
    return status;
}

cf_status cf_session_run(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                         const cf_run_options *options) {
    return serve("session_run", run, session, inputs, outputs, options);
}

cf_status cf_session_record(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                            const cf_run_options *options) {
    return serve("session_record", record, session, inputs, outputs, options);
}
