/* A session's insides, for the code that shows or instruments a model. */
#ifndef CF_ONNX_SESSION_H
#define CF_ONNX_SESSION_H

#include "onnx/plan_cache.h"
#include "onnx/recorder.h"

struct cf_session {
    cf_model model;
    cf_plan_cache plans;
    /* Small integer inputs that decide a shape or a branch. A plan holds for one value of each. */
    _Atomic(cf_input_set) pinned;
    /* A shape or a branch depends on more than those, so no plan can be kept. */
    atomic_bool unplannable;
    _Atomic(struct cf_inferred_port *) inferred; /* For each output, once it has been asked for. */
};

/* The tensors in an input or output: itself, a sequence's items, or none if it is NULL. */
static inline size_t cf_part_count(const cf_tensor *value) {
    return cf_tensor_is_sequence(value) ? cf_sequence_length(value) : value != NULL;
}

static inline cf_tensor *cf_part_of(cf_tensor *value, size_t index) {
    return cf_tensor_is_sequence(value) ? cf_sequence_item(value, index) : value;
}

/* Checks a run's inputs against the model's declarations. */
cf_status cf_check_feeds(const cf_model *model, cf_tensor *const *inputs);

/* Records the model on the caller's own tensors, in the open scope, as cf_record_model does. The
 * caller sets the recorder's model, and any of its wanted, interceptor and afresh. */
cf_status cf_record_on_tensors(cf_recorder *recorder, cf_tensor *const *inputs,
                               cf_tensor **outputs);

/* The same in the recorder's own arena, so that its slots can be read afterwards. */
cf_status cf_record_in_arena(cf_recorder *recorder, cf_tensor *const *inputs, cf_tensor **outputs);

/* Makes the function for inputs like these, without keeping it. It takes the inputs that are given,
 * pinned ones too, and gives the outputs that are wanted. The caller sets the recorder as above,
 * and can read its counts afterwards. CF_ERR_PLACEHOLDER means that the model cannot be planned
 * for these inputs, and has to be recorded on them. */
cf_status cf_session_plan(cf_session *session, cf_recorder *recorder, cf_tensor *const *inputs,
                          cf_function **function);

/* In the note of a dump that shows only the last of a run's plans. */
#define CF_RECORDED_AT_EACH_RUN "this model is recorded at each run"

#endif
