/* Lazy tensors: making them from arrays, asking about them and evaluating them. */
#include "module.h"

static PyObject *from_array(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_device *device;
    PyObject *array;
    int is_weight;
    if (!PyArg_ParseTuple(args, "O&Op", as_device, &device, &array, &is_weight)) return NULL;
    return wrap_tensor(require_plain_array(device, array, is_weight ? CF_BORROW_WEIGHT : 0));
}

static PyObject *to_array(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_tensor *tensor;
    int writable;
    if (!PyArg_ParseTuple(args, "O&p", as_tensor, &tensor, &writable)) return NULL;
    return array_from_tensor(tensor, writable);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *handle) {
    cf_tensor *tensor;
    if (!as_tensor(handle, &tensor)) return NULL;
    cf_dims shape = cf_tensor_shape(tensor);
    PyObject *extents = PyList_New(0);
    for (int axis = 0; extents && axis < shape.count; axis++)
        if (!append_new(extents, PyLong_FromLongLong(shape.at[axis]))) Py_CLEAR(extents);
    return extents ? Py_BuildValue("iN", (int)cf_tensor_dtype(tensor), extents) : NULL;
}

static PyObject *is_evaluated(PyObject *Py_UNUSED(module), PyObject *handle) {
    cf_tensor *tensor;
    return as_tensor(handle, &tensor) ? PyBool_FromLong(cf_tensor_is_evaluated(tensor)) : NULL;
}

static PyObject *label(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_tensor *tensor;
    const char *text;
    if (!PyArg_ParseTuple(args, "O&s", as_tensor, &tensor, &text)) return NULL;
    cf_label(tensor, text);
    return Py_NewRef(Py_None);
}

static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *handles) {
    size_t count;
    cf_tensor **tensors = tensor_list(handles, &count);
    if (!tensors) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    cf_status status = cf_eval_all(tensors, count);
    PyEval_RestoreThread(thread);
    PyMem_Free(tensors);
    if (status != CF_OK) return raise_status(status);
    settle_loans();
    return Py_NewRef(Py_None);
}

static PyObject *promote(PyObject *Py_UNUSED(module), PyObject *args) {
    int a, b;
    cf_dtype result;
    if (!PyArg_ParseTuple(args, "ii", &a, &b)) return NULL;
    cf_status status = cf_promote(a, b, &result);
    return status == CF_OK ? PyLong_FromLong(result) : raise_status(status);
}

PyMethodDef tensor_functions[] = {
    {"from_array", from_array, METH_VARARGS, NULL}, {"to_array", to_array, METH_VARARGS, NULL},
    {"describe", describe, METH_O, NULL},           {"is_evaluated", is_evaluated, METH_O, NULL},
    {"label", label, METH_VARARGS, NULL},           {"evaluate", evaluate, METH_O, NULL},
    {"promote", promote, METH_VARARGS, NULL},       {0},
};
