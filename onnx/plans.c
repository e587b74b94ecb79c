#include "onnx/plans.h"

#include "core/author.h"
#include "core/dtype.h"
#include "core/memory.h"

/* The last bit of a set stands for many inputs, so it is never pinned. */
static bool is_pinned(cf_input_set pinned, int index) { return index < 63 && pinned >> index & 1; }

/* Flags, lengths and shapes take few values. A batch of tokens, even a small one, does not. */
static bool can_pin(const cf_tensor *input) {
    int64_t most = cf_tensor_shape(input).count <= 1 ? CF_HOST_MOST : 1;
    return cf_tensor_size(input) <= most && cf_dtypes[cf_tensor_dtype(input)].kind <= CF_KIND_INT;
}

static bool fits_a_function(const cf_tensor *tensor) {
    return !cf_tensor_is_sequence(tensor) && cf_tensor_dtype(tensor) != CF_STRING;
}

static cf_status cannot_plan(const char *reason) {
    return cf_fail(CF_ERR_PLACEHOLDER, "the model is recorded at each run, since %s", reason);
}

/* Recording */

/* A copy, because the plan outlives the caller's memory. */
static cf_onnx_value *pinned_value(cf_recorder *recorder, cf_tensor *input) {
    const void *elements;
    if (cf_data(input, &elements) != CF_OK) return NULL;
    cf_tensor *copy = cf_from_data(recorder->model->device, cf_tensor_dtype(input),
                                   cf_tensor_shape(input), elements);
    return cf_tensor_status(copy) == CF_OK ? cf_value_with_host(recorder->arena, copy) : NULL;
}

static cf_status record_function(cf_recorder *recorder, cf_tensor *const *inputs,
                                 cf_input_set pinned, cf_function **function) {
    const cf_onnx_graph *graph = recorder->model->graph;
    const bool *wanted = recorder->wanted;
    cf_onnx_value **values = CF_NEW(recorder->arena, cf_onnx_value *, graph->input_count);
    cf_tensor **parameters = CF_NEW(recorder->arena, cf_tensor *, graph->input_count);
    cf_tensor **results = CF_NEW(recorder->arena, cf_tensor *, graph->output_count);
    if (!values || !parameters || !results) return CF_ERR_MEMORY;
    size_t parameter_count = 0, result_count = 0;
    for (int i = 0; i < graph->input_count; i++) {
        if (!inputs[i]) continue;
        cf_tensor *parameter = cf_placeholder(recorder->model->device, cf_tensor_dtype(inputs[i]),
                                              cf_tensor_shape(inputs[i]));
        CF_TRY(cf_tensor_status(parameter));
        parameters[parameter_count++] = cf_label(parameter, graph->inputs[i].name);
        values[i] = is_pinned(pinned, i) ? pinned_value(recorder, inputs[i])
                                         : cf_value_of_tensor(recorder->arena, parameter);
        if (!values[i]) return cf_last_status();
        if (!is_pinned(pinned, i)) values[i]->sources = cf_input_bit((size_t)i);
    }
    CF_TRY(cf_record_model(recorder, values, results));
    for (int i = 0; i < graph->output_count; i++) {
        if (wanted && !wanted[i]) continue;
        if (!results[i] || !fits_a_function(results[i]))
            return cannot_plan("it gives a sequence, strings or an absent optional");
        results[result_count++] = results[i];
    }
    if (parameter_count + result_count == 0) return cannot_plan("it takes and gives nothing");
    cf_author author = cf_author_swap(CF_BY_MODEL);
    cf_status status =
        cf_function_new(parameters, parameter_count, results, result_count, function);
    cf_author_swap(author);
    return status;
}

static cf_status record_plan(cf_recorder *recorder, cf_tensor *const *inputs, cf_input_set pinned,
                             cf_function **function) {
    cf_arena arena = {0};
    recorder->mode = CF_RECORD_PLAN;
    recorder->arena = &arena;
    cf_scope *scope = cf_scope_open();
    cf_status status = record_function(recorder, inputs, pinned, function);
    cf_scope_close(scope);
    cf_arena_free(&arena);
    recorder->arena = NULL;
    return status;
}

static bool can_pin_all(const cf_onnx_graph *graph, cf_tensor *const *inputs, cf_input_set set) {
    if (set & cf_input_bit(63)) return false;
    for (int i = 0; i < graph->input_count; i++)
        if (is_pinned(set, i) && inputs[i] && !can_pin(inputs[i])) return false;
    return true;
}

/* Pins more inputs for as long as that helps, and leaves in `pinned` the set that the plan has. */
static cf_status plan_with_pins(cf_session *session, cf_recorder *recorder,
                                cf_tensor *const *inputs, cf_input_set *pinned,
                                cf_function **function) {
    const cf_onnx_graph *graph = session->model.graph;
    CF_TRY(cf_check_feeds(&session->model, inputs));
    for (int i = 0; i < graph->input_count; i++)
        if (inputs[i] && !fits_a_function(inputs[i]))
            return cannot_plan("it takes a sequence or strings");
    if (!can_pin_all(graph, inputs, *pinned))
        return cannot_plan("a shape or a branch depends on a large input");
    for (const cf_recorder start = *recorder;; *recorder = start) {
        cf_status status = record_plan(recorder, inputs, *pinned, function);
        if (status != CF_ERR_PLACEHOLDER) return status;
        cf_input_set more = recorder->blocked_by & ~*pinned;
        if (!more || !can_pin_all(graph, inputs, more)) {
            atomic_store_explicit(&session->unplannable, true, memory_order_relaxed);
            return status;
        }
        *pinned |= more;
        atomic_fetch_or_explicit(&session->pinned, more, memory_order_relaxed);
    }
}

cf_status cf_session_plan(cf_session *session, cf_recorder *recorder, cf_tensor *const *inputs,
                          cf_function **function) {
    cf_input_set pinned = atomic_load_explicit(&session->pinned, memory_order_relaxed);
    return plan_with_pins(session, recorder, inputs, &pinned, function);
}

/* Keys */

enum { STACK_WORDS = 512, ABSENT = -1 };

/* Counts past its room without writing, so that the caller can try again with enough. */
typedef struct {
    int64_t *words;
    size_t count, room;
} key;

static inline void put(key *k, int64_t word) {
    if (k->count < k->room) k->words[k->count] = word;
    k->count++;
}

static bool put_elements(key *k, cf_tensor *input) {
    const void *elements;
    int64_t words[CF_HOST_MOST];
    if (!can_pin(input) || cf_data(input, &elements) != CF_OK) return false;
    cf_load_words(cf_tensor_dtype(input), elements, cf_tensor_size(input), words);
    for (int64_t i = 0; i < cf_tensor_size(input); i++)
        put(k, words[i]);
    return true;
}

/* Equal keys mean equally valid inputs, so a hit needs no other check. False if there is no key: an
 * error or a bare number has no device. */
static bool write_key(key *k, const cf_model *model, cf_tensor *const *inputs,
                      const cf_run_options *options, cf_input_set pinned) {
    put(k, (int64_t)pinned);
    for (int i = 0; i < model->graph->input_count; i++) {
        cf_tensor *input = inputs[i];
        if (!input) {
            put(k, ABSENT);
            continue;
        }
        if (cf_tensor_device(input) != model->device || cf_tensor_is_sequence(input)) return false;
        cf_dims shape = cf_tensor_shape(input);
        put(k, (int64_t)cf_tensor_dtype(input) << 8 | shape.count);
        for (int axis = 0; axis < shape.count; axis++)
            put(k, shape.at[axis]);
        if (is_pinned(pinned, i) && !put_elements(k, input)) return false;
    }
    for (int i = 0; options->wanted && i < model->graph->output_count; i++)
        if (!options->wanted[i]) put(k, i);
    for (int i = 0; options->takes_over && i < model->graph->output_count; i++)
        put(k, -2 - (int64_t)options->takes_over[i]); /* Negative, unlike the words before. */
    return true;
}

/* Looks a plan up, or keeps `plan` if that is not NULL. */
static cf_function *use_cache(cf_session *session, cf_tensor *const *inputs,
                              const cf_run_options *options, cf_input_set pinned,
                              cf_function *plan) {
    int64_t on_stack[STACK_WORDS];
    key k = {on_stack, 0, STACK_WORDS};
    if (!write_key(&k, &session->model, inputs, options, pinned)) return NULL;
    if (k.count > k.room) {
        k = (key){cf_malloc(k.count * sizeof *k.words), 0, k.count};
        if (!k.words) return NULL;
        write_key(&k, &session->model, inputs, options, pinned);
    }
    if (plan)
        cf_plan_cache_add(&session->plans, k.words, k.count * sizeof *k.words, plan);
    else
        plan = cf_plan_cache_find(&session->plans, k.words, k.count * sizeof *k.words);
    if (k.words != on_stack) cf_free(k.words);
    return plan;
}

cf_status cf_find_plan(cf_session *session, cf_tensor *const *inputs, const cf_run_options *options,
                       cf_function **function) {
    cf_input_set pinned = atomic_load_explicit(&session->pinned, memory_order_relaxed);
    if ((*function = use_cache(session, inputs, options, pinned, NULL))) return CF_OK;
    cf_recorder recorder = {
        .model = &session->model, .wanted = options->wanted, .takes_over = options->takes_over};
    CF_TRY(plan_with_pins(session, &recorder, inputs, &pinned, function));
    use_cache(session, inputs, options, pinned, *function);
    return CF_OK;
}
