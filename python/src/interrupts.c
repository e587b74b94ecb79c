/* Calling the library without the GIL, in a way that Ctrl-C can end. */
#include "module.h"

#include <time.h>

/* Taking the GIL at every iteration of a Loop would stall it behind other Python threads. */
static const int64_t poll_interval_ns = 20 * 1000 * 1000;

static _Thread_local int open_scopes;

void count_open_scopes(int change) { open_scopes += change; }

cf_tensor *owned(cf_tensor *result) { return result && open_scopes ? cf_retain(result) : result; }

bool must_stop(const long_call *call) {
    if (PyErr_Occurred() || PyErr_CheckSignals() < 0) return true;
    if (!call->run_options) return false;
    PyObject *result = PyObject_CallMethod(call->run_options, "_check", NULL);
    Py_XDECREF(result);
    return !result;
}

void begin_long_call(long_call *call) { call->thread = PyEval_SaveThread(); }

bool poll_for_stop(void *context) {
    long_call *call = context;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now = (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
    if (call->next_poll_ns == 0) call->next_poll_ns = now + poll_interval_ns;
    if (now < call->next_poll_ns) return false;

    PyEval_RestoreThread(call->thread);
    /* A signal handler or a finaliser may make tensors here, where the library may have a scope
     * open. With one that is surely open, `owned` knows whose they are. */
    cf_scope *scope = cf_scope_open();
    cf_scope_label(NULL);
    count_open_scopes(1);
    bool stop = must_stop(call);
    count_open_scopes(-1);
    cf_scope_close(scope);
    call->thread = PyEval_SaveThread();
    if (!stop) call->next_poll_ns = now + poll_interval_ns;
    return stop;
}

bool end_long_call(long_call *call, cf_status status) {
    PyEval_RestoreThread(call->thread);
    if (PyErr_Occurred()) return false;
    if (status != CF_OK) raise_status(status);
    return status == CF_OK;
}
