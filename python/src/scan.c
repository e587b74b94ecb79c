/* cf_scan, with a Python function as its body. */
#include "module.h"

/* How many results the body stacks is known only once it has run. docs/limits.md states this. */
enum { MOST_STACKED = 1024 };

typedef struct {
    PyObject *function;
    PyObject *given; /* What it returned, which keeps those tensors alive. */
    cf_scan_spec spec;
} python_body;

static PyObject *call_body(const python_body *body, cf_tensor *position, cf_tensor *const *inputs) {
    PyObject *handles = PyList_New(0);
    for (size_t i = 0; handles && i <= body->spec.carried + body->spec.scanned; i++)
        if (!append_new(handles, wrap_tensor(cf_retain(i ? inputs[i - 1] : position))))
            Py_CLEAR(handles);
    if (!handles) return NULL;
    count_open_scopes(1);
    PyObject *given = PyObject_CallFunctionObjArgs(body->function, handles, NULL);
    count_open_scopes(-1);
    Py_DECREF(handles);
    return given;
}

static cf_status record_body(void *context, cf_tensor *position, cf_tensor *const *inputs,
                             cf_tensor **outputs) {
    python_body *body = context;
    size_t count = 0;
    body->given = call_body(body, position, inputs);
    cf_tensor **given = body->given ? tensor_list(body->given, &count) : NULL;
    if (given && count > body->spec.carried + MOST_STACKED)
        raise_message(CF_ERR_LIMIT,
                      PyUnicode_FromFormat("scan: the body may stack %d results", MOST_STACKED));
    else if (given)
        memcpy(outputs, given, count * sizeof *given);
    PyMem_Free(given);
    return PyErr_Occurred() ? CF_ERR_ARGUMENT : CF_OK;
}

static PyObject *scan(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_device *device;
    PyObject *handles;
    python_body body = {.spec = CF_SCAN_SPEC_INIT};
    long long count;
    Py_ssize_t carried;
    int reverse, conditional;
    if (!PyArg_ParseTuple(args, "O&OOnLpp", as_device, &device, &body.function, &handles, &carried,
                          &count, &reverse, &conditional))
        return NULL;
    size_t input_count, output_count = (size_t)carried + MOST_STACKED;
    cf_tensor **inputs = tensor_list(handles, &input_count);
    if (!inputs) return NULL;
    body.spec = (cf_scan_spec){.size = sizeof body.spec,
                               .body = record_body,
                               .context = &body,
                               .count = count,
                               .carried = (size_t)carried,
                               .scanned = input_count - (size_t)carried,
                               .stacked = MOST_STACKED,
                               .reverse = reverse,
                               .conditional = conditional};
    cf_tensor **outputs = PyMem_Calloc(output_count, sizeof *outputs);
    PyObject *results = outputs ? NULL : PyErr_NoMemory();
    if (outputs) {
        cf_status status = cf_scan(device, &body.spec, inputs, outputs);
        if (status == CF_OK)
            results = wrap_all(outputs, (size_t)PyTuple_Size(body.given));
        else if (!PyErr_Occurred())
            raise_status(status);
    }
    Py_XDECREF(body.given);
    PyMem_Free(inputs);
    PyMem_Free(outputs);
    return results;
}

PyMethodDef scan_functions[] = {
    {"scan", scan, METH_VARARGS, NULL},
    {0},
};
