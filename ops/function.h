/* What is inside a cf_function. */
#ifndef CF_OPS_FUNCTION_H
#define CF_OPS_FUNCTION_H

#include "castfuse/function.h"
#include "ops/compiled.h"

/* The settings under which `graph` is evaluated, as against being made into a function. */
cf_settings cf_settings_for_evaluation(const cf_graph *graph, cf_settings settings);

typedef struct {
    cf_dtype dtype;
    cf_dims shape;
    size_t bytes;
} cf_signature;

struct cf_function {
    atomic_int_least64_t refs;
    cf_device *device;
    cf_compiled *compiled;
    cf_text **labels; /* By recorded node; NULL where there is none. */
    cf_signature *inputs, *outputs;
    int input_count, output_count;
    cf_buffer **constants; /* By slot, after the inputs. */
    int constant_count;
    const int *updated; /* By output: cf_function_updated_input. */
};

/* cf_function_new, with a choice. Without `fold` it computes nothing, so it can show how tensors
 * would be evaluated. */
cf_status cf_function_build(cf_tensor *const *inputs, size_t input_count, cf_tensor *const *outputs,
                            size_t output_count, bool fold, cf_function **function);

static inline cf_frame cf_function_frame(const cf_function *function, const void *const *inputs,
                                         void *const *outputs) {
    return (cf_frame){.device = function->device,
                      .inputs = inputs,
                      .input_count = function->input_count,
                      .constants = function->constants,
                      .constants_last = true,
                      .outputs = outputs,
                      .labels = function->labels};
}

/* Sets function->updated, once the function is planned. */
cf_status cf_find_updated_inputs(cf_function *function);

/* Both run it on memory that has been checked. Only the second lets an output overlap an input. */
cf_status cf_run_function(const cf_function *function, const void *const *inputs,
                          void *const *outputs);
cf_status cf_run_over_inputs(const cf_function *function, const void *const *inputs,
                             void *const *outputs);

/* Checks a tensor against one of the function's placeholders, evaluates it and points at its
 * values. */
cf_status cf_function_input(const cf_function *function, int index, cf_tensor *tensor, void **data);

/* The device of tensors that can be planned together, or an error that starts with `name`. */
cf_status cf_common_device(const char *name, cf_tensor *const *tensors, size_t count,
                           cf_device **device);

/* Evaluates the constant nodes that are worth keeping, and sets their flags in `folded`. */
cf_status cf_fold_constants(const cf_snapshot *snapshot, const cf_graph *graph,
                            const cf_settings *settings, cf_arena *arena, bool *folded);

#endif
