/* Where half precision breaks a model. */
#include "module.h"

/* Both formats, so that Python needs no handle on the report. */
static cf_status examine(cf_session *session, cf_tensor *const *inputs,
                         const cf_drift_options *options, char **text, char **json) {
    cf_drift *report;
    cf_status status = cf_session_drift(session, inputs, options, &report);
    if (status == CF_OK) status = cf_drift_render(report, "text", text);
    if (status == CF_OK) status = cf_drift_render(report, "json", json);
    cf_drift_free(report);
    return status;
}

static PyObject *session_drift(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_drift_options options = CF_DRIFT_OPTIONS_INIT;
    cf_session *session;
    PyObject *handles;
    const char *as_dtype;
    Py_ssize_t top;
    if (!PyArg_ParseTuple(args, "O&Osdn", as_session, &session, &handles, &as_dtype,
                          &options.tolerance, &top))
        return NULL;
    options.top = top > 0 ? (size_t)top : 0;
    cf_status status = cf_dtype_from_name(as_dtype, &options.as_dtype);
    if (status != CF_OK) return raise_status(status);
    cf_tensor **inputs = input_list(session, handles);
    if (!inputs) return NULL;
    char *text = NULL, *json = NULL;
    long_call call = {0};
    options.cancelled = poll_for_stop;
    options.context = &call;
    begin_long_call(&call);
    status = examine(session, inputs, &options, &text, &json);
    PyObject *result = end_long_call(&call, status) ? Py_BuildValue("ss", text, json) : NULL;
    cf_free(text);
    cf_free(json);
    PyMem_Free(inputs);
    return result;
}

PyMethodDef drift_functions[] = {{"session_drift", session_drift, METH_VARARGS, NULL}, {0}};
