/* Getting elements to the host in the middle of a recording. */
#include "core/dtype.h"
#include "core/memory.h"
#include "onnx/limits.h"
#include "onnx/recorder.h"

#include <inttypes.h>
#include <sys/random.h>
#include <time.h>

typedef struct {
    cf_tensor **at;
    size_t count, room;
} pending_list;

static cf_status add_tensor(pending_list *list, cf_tensor *tensor) {
    if (cf_tensor_is_evaluated(tensor) || cf_tensor_is_symbolic(tensor)) return CF_OK;
    CF_TRY(cf_reserve(&list->at, &list->room, list->count + 1, sizeof *list->at));
    list->at[list->count++] = tensor;
    return CF_OK;
}

static cf_status add_value(pending_list *list, const cf_recorder *recorder, cf_onnx_value *value) {
    if (!value || !value->tensor) return CF_OK;
    if (value->kind == CF_VALUE_TENSOR) return add_tensor(list, value->tensor);
    int length = (int)cf_sequence_length(value->tensor);
    for (int i = value->settled_items; i < length; i++)
        CF_TRY(add_tensor(list, cf_sequence_item(value->tensor, (size_t)i)));
    if (value->home != &recorder->model->arena) value->settled_items = length;
    return CF_OK;
}

/* Constants stay as they are: evaluating one could widen a weight. */
static cf_status add_live_values(pending_list *list, const cf_recorder *recorder,
                                 cf_onnx_frame *frame) {
    const cf_onnx_graph *graph = frame->graph;
    for (; frame->settled < frame->position; frame->settled++) {
        const cf_onnx_node *node = &graph->nodes[frame->settled];
        for (int i = 0; !node->constant && i < node->output_count; i++) {
            int slot = node->outputs[i];
            if (slot == CF_NO_SLOT || frame->last_read[slot - graph->first_slot] < frame->position)
                continue;
            cf_onnx_value *value = recorder->slots[slot];
            if (!value->stays_lazy && value->home != &recorder->model->arena)
                CF_TRY(add_value(list, recorder, value));
        }
    }
    return CF_OK;
}

static cf_status settle(pending_list *list, cf_recorder *recorder, cf_onnx_value *const *values,
                        int count) {
    for (int i = 0; i < count; i++)
        CF_TRY(add_value(list, recorder, values[i]));
    for (cf_onnx_frame *frame = recorder->frame; frame; frame = frame->outer)
        CF_TRY(add_live_values(list, recorder, frame));
    recorder->evaluations += list->count > 0;
    return list->count ? cf_eval_all(list->at, list->count) : CF_OK;
}

/* The engine's message names the node at fault, which is seldom the one that asked. */
static bool check_evaluation(cf_import *node, cf_status status) {
    cf_recorder *recorder = node->recorder;
    if (status != CF_OK && recorder->status == CF_OK) {
        recorder->status = status;
        memcpy(recorder->message, cf_last_error(), strlen(cf_last_error()) + 1);
    }
    return recorder->status == CF_OK;
}

bool cf_settle(cf_import *node, cf_onnx_value *const *values, int count) {
    if (cf_import_failed(node)) return false;
    pending_list list = {0};
    cf_status status = settle(&list, node->recorder, values, count);
    cf_free(list.at);
    return check_evaluation(node, status);
}

static const void *elements_of(cf_import *node, cf_onnx_value *value) {
    if (cf_import_failed(node)) return NULL;
    if (cf_tensor_is_symbolic(value->tensor)) {
        cf_refuse(node, CF_ERR_PLACEHOLDER, "a shape or a branch depends on the inputs' values");
        node->recorder->blocked_by = value->sources;
        return NULL;
    }
    bool pending = !cf_tensor_is_evaluated(value->tensor);
    if (pending && cf_avoids_work(node->recorder)) {
        cf_give_up_plan(node, "it needs an evaluation");
        return NULL;
    }
    bool shares_work = pending && node->recorder->mode == CF_RECORD_ONCE && value->sources;
    const void *elements = NULL;
    if (shares_work && !cf_settle(node, &value, 1)) return NULL;
    if (!check_evaluation(node, cf_data(value->tensor, &elements))) return NULL;
    return elements ? elements : "";
}

const void *cf_host_data(cf_import *node, cf_tensor *tensor) {
    cf_onnx_value *value = cf_tensor_value(node, tensor);
    return value ? elements_of(node, value) : NULL;
}

const int64_t *cf_value_words(cf_import *node, cf_onnx_value *value) {
    if (!value || cf_import_failed(node)) return NULL;
    if (value->host) return value->host;
    if (value->kind != CF_VALUE_TENSOR || value->dtype == CF_STRING) {
        cf_refuse(node, CF_ERR_DTYPE, "it needs a tensor of numbers");
        return NULL;
    }
    if (value->size > CF_ONNX_MOST_HOST_NUMBERS) {
        cf_refuse(node, CF_ERR_LIMIT, "a list of %" PRId64 " numbers passes the limit of %d",
                  value->size, CF_ONNX_MOST_HOST_NUMBERS);
        return NULL;
    }
    const void *elements = elements_of(node, value);
    int64_t *words = cf_scratch(node, (size_t)value->size, sizeof *words);
    if (!elements || !words) return NULL;
    cf_load_words(value->dtype, elements, value->size, words);
    if (value->home == node->recorder->arena && value->size <= CF_HOST_MOST &&
        cf_words_are_exact(value->dtype, words, value->size))
        value->host = words;
    return words;
}

bool cf_input_is_known(const cf_import *node, int index) {
    const cf_onnx_value *value = cf_input_value(node, index);
    return !value || value->host || value->sources == 0;
}

cf_dims cf_input_ints(cf_import *node, int index) {
    cf_onnx_value *value = cf_input_value(node, index);
    if (value && cf_is_float(value->dtype))
        cf_refuse(node, CF_ERR_DTYPE, "input %d must hold integers, not %s", index,
                  cf_dtype_name(value->dtype));
    const int64_t *words = cf_value_words(node, value);
    return words ? cf_dims_of(words, (int)value->size) : CF_NO_DIMS;
}

cf_reals cf_input_reals(cf_import *node, int index) {
    cf_onnx_value *value = cf_input_value(node, index);
    const int64_t *words = cf_value_words(node, value);
    double *reals = words ? cf_scratch(node, (size_t)value->size, sizeof *reals) : NULL;
    if (!reals) return (cf_reals){0};
    for (int64_t i = 0; i < value->size; i++)
        reals[i] = cf_is_float(value->dtype) ? cf_real_of_word(words[i])
                   : value->dtype == CF_U64  ? (double)(uint64_t)words[i]
                                             : (double)words[i];
    return (cf_reals){(int)value->size, reals};
}

static bool has_one_element(cf_import *node, int index) {
    const cf_onnx_value *value = cf_input_value(node, index);
    if (value && value->size != 1)
        cf_refuse(node, CF_ERR_SHAPE, "input %d must have one element, not the shape %s", index,
                  cf_show_dims(value->shape).text);
    return value && value->size == 1;
}

int64_t cf_input_int(cf_import *node, int index, int64_t otherwise) {
    cf_dims list = has_one_element(node, index) ? cf_input_ints(node, index) : CF_NO_DIMS;
    return list.count ? list.at[0] : otherwise;
}

double cf_input_real(cf_import *node, int index, double otherwise) {
    cf_reals list = has_one_element(node, index) ? cf_input_reals(node, index) : (cf_reals){0};
    return list.count ? list.at[0] : otherwise;
}

void cf_give_up_plan(cf_import *node, const char *reason) {
    if (cf_import_failed(node)) return;
    cf_refuse(node, CF_ERR_PLACEHOLDER, "%s", reason);
    node->recorder->blocked_by = 0;
}

uint64_t cf_fresh_seed(cf_import *node) {
    if (node->recorder->mode != CF_RECORD_ONCE) {
        if (!node->recorder->shapes_only)
            cf_give_up_plan(node, "it needs new random numbers at each run");
        return 0;
    }
    /* The step is large and odd, so that sessions with neighbouring seeds share no draw. */
    _Atomic(uint64_t) *next = node->recorder->model->next_seed;
    if (next) return atomic_fetch_add(next, UINT64_C(0x9e3779b97f4a7c15));
    /* A counter of our own would repeat in the children of a fork. */
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
