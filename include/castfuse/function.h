/** A function is a plan with placeholders: record once, call many times with no recording. */
#ifndef CASTFUSE_FUNCTION_H
#define CASTFUSE_FUNCTION_H

#include "castfuse/tensor.h"

CF_BEGIN_DECLS

/** Reference-counted and immutable, so any number of threads may call one at once. */
typedef struct cf_function cf_function;

/** A tensor that stands for an argument, owned as an op's result is. Ops record on it as on any
 *  other, but whatever needs its values gives CF_ERR_PLACEHOLDER, and so does CF_STRING. */
CF_API cf_tensor *cf_placeholder(cf_device *device, cf_dtype dtype, cf_dims shape);

/** Plans `outputs` in terms of `inputs`, which must be distinct placeholders and include every one
 *  that the outputs depend on. Any other tensor that they read is kept as a constant, and what
 *  depends on constants alone is computed now, unless that would widen or expand a large one.
 *
 *  The caller releases the function, which is NULL on failure. It outlives the tensors.
 *  Errors: one that a tensor carries, or that computing a constant meets; CF_ERR_ARGUMENT for an
 *  input that is repeated or is no placeholder; CF_ERR_PLACEHOLDER for one that is missing, or an
 *  output of strings; CF_ERR_DEVICE unless they are on one device. */
CF_API cf_status cf_function_new(cf_tensor *const *inputs, size_t input_count,
                                 cf_tensor *const *outputs, size_t output_count,
                                 cf_function **function);

/** Adds a reference that belongs to the caller, and returns `function`. NULL is ignored. */
CF_API cf_function *cf_function_retain(cf_function *function);

/** Drops a reference. The outputs of earlier calls stay valid. NULL is ignored. */
CF_API void cf_function_release(cf_function *function);

/** About how much memory its last release would free: its plan, and the constants that nothing else
 *  holds. 0 for NULL. */
CF_API size_t cf_function_bytes(const cf_function *function);

/** Calls it on tensors, evaluating them first. The two lists are as long as cf_function_new's, and
 *  may be one array. The outputs are evaluated, and owned as an op's result is. Each has memory of
 *  its own, so a caller that holds the only reference may write to its cf_data.
 *
 *  Errors: CF_ERR_DTYPE, CF_ERR_SHAPE or CF_ERR_DEVICE for an input that differs from its
 *  placeholder, and those of cf_eval. The outputs are then all NULL. */
CF_API cf_status cf_function_call(const cf_function *function, cf_tensor *const *inputs,
                                  cf_tensor **outputs);

/** As cf_function_call, but some inputs are donated. `takes_over` has an entry for each output: -1,
 *  or an input of its dtype and shape. That output is written over the input's values, and is the
 *  input itself, with one more reference. NULL donates nothing.
 *
 *  A donated tensor comes from cf_from_data, from cf_borrow on writable memory with no flags, or
 *  from an earlier call. Nothing may need its old values: no other thread, no function that keeps
 *  it as a constant, and no tensor that is still to be evaluated.
 *
 *  Errors: also CF_ERR_ARGUMENT for an entry that is no such input, or that is there twice. What a
 *  failure leaves in a donated input is as for cf_function_run. */
CF_API cf_status cf_function_call_donating(const cf_function *function, cf_tensor *const *inputs,
                                           const int *takes_over, cf_tensor **outputs);

/** Calls it on the caller's memory, which is the fastest way. Each pointer must lead to as many
 *  bytes as its tensor has, with any alignment, and no output may overlap another.
 *
 *  An output may have an input's memory, which donates that input. The results are the same. The
 *  output is computed aside and then copied, unless it is cf_function_updated_input's.
 *
 *  Errors: those of cf_eval, after which the outputs hold anything. A donated input then keeps its
 *  values, except where an update in place was to write. */
CF_API cf_status cf_function_run(const cf_function *function, const void *const *inputs,
                                 void *const *outputs);

/** The input that an output updates in place if it is donated, so that only the new elements are
 *  written; or -1. The output must be a cf_select_set, or a scatter that assigns, of a placeholder
 *  that nothing else reads. Under wide precision, f16 and bf16 are never updated in place. */
CF_API int cf_function_updated_input(const cf_function *function, size_t output);

CF_END_DECLS

#endif
