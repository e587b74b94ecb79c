/* Profiles of whatever a Python callable computes. */
#include "module.h"

static cf_status call_once(void *work) {
    PyObject *result = PyErr_CheckSignals() < 0 ? NULL : PyObject_CallNoArgs(work);
    Py_XDECREF(result);
    return result ? CF_OK : CF_ERR_CANCELLED;
}

static PyObject *profile(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *work;
    cf_profile_options options = CF_PROFILE_OPTIONS_INIT;
    if (!PyArg_ParseTuple(args, "Osdi", &work, &options.format, &options.seconds, &options.rows))
        return NULL;
    char *text;
    cf_status status = cf_profile(call_once, work, &options, &text);
    if (status != CF_OK) return PyErr_Occurred() ? NULL : raise_status(status);
    PyObject *result = text_object(text);
    cf_free(text);
    return result;
}

PyMethodDef profile_functions[] = {
    {"profile", profile, METH_VARARGS, NULL},
    {0},
};
