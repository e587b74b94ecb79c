/* Profiles of a session. */
#include "castfuse/profile.h"

#include "core/error.h"
#include "core/memory.h"
#include "core/sized.h"

typedef struct {
    cf_session *session;
    cf_tensor *const *inputs;
    cf_tensor **outputs;
    cf_run_options options;
} session_call;

static cf_status run_once(void *argument) {
    const session_call *call = argument;
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_session_run(call->session, call->inputs, call->outputs, &call->options);
    cf_scope_close(scope);
    return status;
}

cf_status cf_session_profile(cf_session *session, cf_tensor *const *inputs,
                             const cf_profile_options *options, char **text) {
    if (text) *text = NULL;
    if (!session) return cf_fail(CF_ERR_ARGUMENT, "profile: the session is NULL");
    cf_profile_options read = CF_PROFILE_OPTIONS_INIT; /* cf_profile refuses what this cannot. */
    (void)cf_read_sized(&read, options, CF_SIZE_THROUGH(cf_profile_options, context));
    session_call call = {session, inputs,
                         cf_calloc(cf_session_output_count(session) + 1, sizeof *call.outputs),
                         CF_RUN_OPTIONS_INIT};
    call.options.cancelled = read.cancelled;
    call.options.context = read.context;
    cf_status status = call.outputs ? cf_profile(run_once, &call, options, text) : CF_ERR_MEMORY;
    cf_free(call.outputs);
    return status;
}
