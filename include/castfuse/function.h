/** A function is a plan with placeholders: record once, call many times with no recording. */
#ifndef CASTFUSE_FUNCTION_H
#define CASTFUSE_FUNCTION_H

#include "castfuse/tensor.h"

CF_BEGIN_DECLS

/** Immutable, so any number of threads may call one at once. */
typedef struct cf_function cf_function;

/** A tensor that stands for an argument. Ops record on it as on any other, strings aside. */
CF_API cf_tensor *cf_placeholder(cf_device *device, cf_dtype dtype, cf_dims shape);

/** Plans `outputs` in terms of `inputs`, which must be distinct placeholders and include every one
 *  that the outputs depend on. Any other tensor that they read is kept as a constant, and what
 *  depends on constants alone is computed now, unless that would widen or expand a large one. */
CF_API cf_status cf_function_new(cf_tensor *const *inputs, size_t input_count,
                                 cf_tensor *const *outputs, size_t output_count,
                                 cf_function **function);

CF_API cf_function *cf_function_retain(cf_function *function);
CF_API void cf_function_release(cf_function *function);

/** Calls it on tensors of the placeholders' dtypes and shapes, evaluating them first. The outputs
 *  are evaluated, and owned as an op's result is. Each has memory of its own, so a caller that
 *  holds the only reference may write to its cf_data. On failure they are all NULL. */
CF_API cf_status cf_function_call(const cf_function *function, cf_tensor *const *inputs,
                                  cf_tensor **outputs);

/** Calls it on the caller's memory, which is the fastest way. Each pointer must lead to as many
 *  bytes as its tensor has, and no output may overlap another or an input. */
CF_API cf_status cf_function_run(const cf_function *function, const void *const *inputs,
                                 void *const *outputs);

CF_END_DECLS

#endif
