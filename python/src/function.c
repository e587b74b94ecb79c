/* What maps a list of tensors to another: a recorded function, or a session that records. */
#include "module.h"

static const char function_name[] = "castfuse.function";

static void drop_function(PyObject *handle) {
    cf_function_release(PyCapsule_GetPointer(handle, function_name));
    settle_loans();
}

int as_function(PyObject *handle, void *function) {
    return (*(cf_function **)function = PyCapsule_GetPointer(handle, function_name)) != NULL;
}

static PyObject *plan_function(cf_tensor **inputs, size_t input_count, cf_tensor **outputs,
                               size_t output_count) {
    cf_function *function;
    PyThreadState *thread = PyEval_SaveThread();
    cf_status status = cf_function_new(inputs, input_count, outputs, output_count, &function);
    PyEval_RestoreThread(thread);
    if (status != CF_OK) return raise_status(status);
    PyObject *handle = PyCapsule_New(function, function_name, drop_function);
    if (!handle) cf_function_release(function);
    return handle;
}

static PyObject *function_new(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *input_handles, *output_handles;
    size_t input_count, output_count;
    if (!PyArg_ParseTuple(args, "OO", &input_handles, &output_handles)) return NULL;
    cf_tensor **inputs = tensor_list(input_handles, &input_count);
    cf_tensor **outputs = inputs ? tensor_list(output_handles, &output_count) : NULL;
    PyObject *handle = outputs ? plan_function(inputs, input_count, outputs, output_count) : NULL;
    PyMem_Free(inputs);
    PyMem_Free(outputs);
    return handle;
}

/* Calls `function`, or else records `session`. */
static PyObject *apply(const cf_function *function, cf_session *session, PyObject *handles,
                       const int *takes_over, size_t output_count) {
    size_t input_count;
    cf_tensor **inputs =
        function ? tensor_list(handles, &input_count) : input_list(session, handles);
    if (!inputs) return NULL;
    cf_tensor **outputs = PyMem_Calloc(output_count + 1, sizeof *outputs);
    PyObject *result = outputs ? NULL : PyErr_NoMemory();
    if (outputs) {
        long_call away = {0};
        cf_run_options options = {sizeof options, NULL, poll_for_stop, &away, NULL, NULL};
        begin_long_call(&away);
        cf_status status = function
                               ? cf_function_call_donating(function, inputs, takes_over, outputs)
                               : cf_session_record(session, inputs, outputs, &options);
        if (end_long_call(&away, status)) result = wrap_all(outputs, output_count);
    }
    PyMem_Free(inputs);
    PyMem_Free(outputs);
    return result;
}

static PyObject *function_call(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle, *inputs;
    Py_ssize_t output_count, bytes;
    const char *takes_over; /* Packed ints, or None. */
    if (!PyArg_ParseTuple(args, "OOnz#", &handle, &inputs, &output_count, &takes_over, &bytes))
        return NULL;
    cf_function *function = PyCapsule_GetPointer(handle, function_name);
    if (!function) return NULL;
    return apply(function, NULL, inputs, (const void *)takes_over, (size_t)output_count);
}

static PyObject *function_updated_input(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handle;
    Py_ssize_t output;
    if (!PyArg_ParseTuple(args, "On", &handle, &output)) return NULL;
    cf_function *function = PyCapsule_GetPointer(handle, function_name);
    return function ? PyLong_FromLong(cf_function_updated_input(function, (size_t)output)) : NULL;
}

static PyObject *session_record(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_session *session;
    PyObject *inputs;
    if (!PyArg_ParseTuple(args, "O&O", as_session, &session, &inputs)) return NULL;
    return apply(NULL, session, inputs, NULL, cf_session_output_count(session));
}

PyMethodDef function_functions[] = {
    {"function_new", function_new, METH_VARARGS, NULL},
    {"function_call", function_call, METH_VARARGS, NULL},
    {"function_updated_input", function_updated_input, METH_VARARGS, NULL},
    {"session_record", session_record, METH_VARARGS, NULL},
    {0},
};
