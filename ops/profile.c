/* Profiles of a function. */
#include "castfuse/profile.h"

#include "core/error.h"
#include "core/memory.h"
#include "ops/function.h"

typedef struct {
    const cf_function *function;
    cf_tensor *const *inputs;
    cf_tensor **outputs;
} function_call;

static cf_status call_once(void *argument) {
    const function_call *call = argument;
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_function_call(call->function, call->inputs, call->outputs);
    cf_scope_close(scope);
    return status;
}

cf_status cf_function_profile(const cf_function *function, cf_tensor *const *inputs,
                              const cf_profile_options *options, char **text) {
    if (text) *text = NULL;
    if (!function) return cf_fail(CF_ERR_ARGUMENT, "profile: the function is NULL");
    function_call call = {function, inputs,
                          cf_calloc((size_t)function->output_count + 1, sizeof *call.outputs)};
    cf_status status = call.outputs ? cf_profile(call_once, &call, options, text) : CF_ERR_MEMORY;
    cf_free(call.outputs);
    return status;
}
