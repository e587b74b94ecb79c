/* Dumps of graphs and their plans. */
#include "module.h"

/* An "O&" converter from (format, node, profile_seconds, ir, assembly). It borrows the text. */
static int as_dump_options(PyObject *tuple, void *result) {
    cf_dump_options options = CF_DUMP_OPTIONS_INIT;
    int ir, assembly;
    if (!PyArg_ParseTuple(tuple, "szdpp", &options.format, &options.node, &options.profile_seconds,
                          &ir, &assembly))
        return 0;
    options.ir = ir;
    options.assembly = assembly;
    *(cf_dump_options *)result = options;
    return 1;
}

/* The tensors are the inputs of `session`, or with none they are what is dumped. */
static PyObject *dump_of(cf_session *session, PyObject *handles, cf_dump_options options) {
    size_t count = 0;
    cf_tensor **tensors = session ? input_list(session, handles) : tensor_list(handles, &count);
    if (!tensors) return NULL;
    char *text;
    long_call call = {0};
    options.cancelled = poll_for_stop;
    options.context = &call;
    begin_long_call(&call);
    cf_status status = session ? cf_session_dump(session, tensors, &options, &text)
                               : cf_dump(tensors, count, &options, &text);
    PyObject *result = end_long_call(&call, status) ? text_object(text) : NULL;
    cf_free(text);
    PyMem_Free(tensors);
    return result;
}

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *handles;
    cf_dump_options options;
    if (!PyArg_ParseTuple(args, "OO&", &handles, as_dump_options, &options)) return NULL;
    return dump_of(NULL, handles, options);
}

static PyObject *session_dump(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_session *session;
    PyObject *inputs;
    cf_dump_options options;
    if (!PyArg_ParseTuple(args, "O&OO&", as_session, &session, &inputs, as_dump_options, &options))
        return NULL;
    return dump_of(session, inputs, options);
}

PyMethodDef dump_functions[] = {
    {"dump", dump, METH_VARARGS, NULL},
    {"session_dump", session_dump, METH_VARARGS, NULL},
    {0},
};
