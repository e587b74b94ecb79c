/* Where half precision or quantisation breaks a model. */
#include "module.h"

typedef struct {
    cf_session *session, *reference; /* Without a reference there is one sample. */
    cf_tensor **samples;
    size_t sample_count;
    cf_drift_options options;
} request;

/* Both formats, so that Python needs no handle on the report. */
static cf_status examine(const request *asked, char **text, char **json) {
    cf_drift *report;
    cf_status status =
        asked->reference
            ? cf_session_drift_against(asked->session, asked->reference, asked->samples,
                                       asked->sample_count, &asked->options, &report)
            : cf_session_drift(asked->session, asked->samples, &asked->options, &report);
    if (status == CF_OK) status = cf_drift_render(report, "text", text);
    if (status == CF_OK) status = cf_drift_render(report, "json", json);
    cf_drift_free(report);
    return status;
}

/* Frees the samples. */
static PyObject *answer(request asked, Py_ssize_t top) {
    char *text = NULL, *json = NULL;
    long_call call = {0};
    asked.options.top = top > 0 ? (size_t)top : 0;
    asked.options.cancelled = poll_for_stop;
    asked.options.context = &call;
    begin_long_call(&call);
    cf_status status = examine(&asked, &text, &json);
    PyObject *result = end_long_call(&call, status) ? Py_BuildValue("ss", text, json) : NULL;
    cf_free(text);
    cf_free(json);
    PyMem_Free(asked.samples);
    return result;
}

static PyObject *session_drift(PyObject *Py_UNUSED(module), PyObject *args) {
    request asked = {.options = CF_DRIFT_OPTIONS_INIT};
    PyObject *handles;
    const char *as_dtype;
    Py_ssize_t top;
    if (!PyArg_ParseTuple(args, "O&Osdn", as_session, &asked.session, &handles, &as_dtype,
                          &asked.options.tolerance, &top))
        return NULL;
    cf_status status = cf_dtype_from_name(as_dtype, &asked.options.as_dtype);
    if (status != CF_OK) return raise_status(status);
    asked.samples = input_list(asked.session, handles);
    return asked.samples ? answer(asked, top) : NULL;
}

static PyObject *session_drift_against(PyObject *Py_UNUSED(module), PyObject *args) {
    request asked = {.options = CF_DRIFT_AGAINST_INIT};
    PyObject *handles;
    Py_ssize_t sample_count, top;
    size_t count;
    if (!PyArg_ParseTuple(args, "O&O&O!ndn", as_session, &asked.session, as_session,
                          &asked.reference, &PyTuple_Type, &handles, &sample_count,
                          &asked.options.tolerance, &top))
        return NULL;
    asked.sample_count = (size_t)sample_count;
    if ((size_t)PyTuple_Size(handles) != asked.sample_count * cf_session_input_count(asked.session))
        return PyErr_Format(PyExc_ValueError, "each sample must have an entry for each input");
    asked.samples = tensor_list(handles, &count);
    return asked.samples ? answer(asked, top) : NULL;
}

PyMethodDef drift_functions[] = {
    {"session_drift", session_drift, METH_VARARGS, NULL},
    {"session_drift_against", session_drift_against, METH_VARARGS, NULL},
    {0},
};
