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

/** Calls it on the caller's memory, which is the fastest way. Each pointer must lead to as many
 *  bytes as its tensor has, with any alignment, and no output may overlap another or an input.
 *  Errors: those of cf_eval, after which the outputs hold anything. */
CF_API cf_status cf_function_run(const cf_function *function, const void *const *inputs,
                                 void *const *outputs);

CF_END_DECLS

#endif
