/* Files of weights. */
#include "module.h"

static PyObject *shape_object(cf_dims shape) {
    PyObject *list = PyList_New(0);
    for (int axis = 0; list && axis < shape.count; axis++)
        if (!append_new(list, PyLong_FromLongLong(shape.at[axis]))) Py_CLEAR(list);
    return list;
}

static PyObject *list_tensors(const cf_weights *weights) {
    PyObject *list = PyList_New(0);
    const char *name;
    for (size_t i = 0; list && (name = cf_weights_name(weights, i)); i++) {
        PyObject *row = Py_BuildValue(
            "NNsN", text_object(name), wrap_tensor(checked(cf_weights_tensor(weights, name))),
            cf_weights_type(weights, name), shape_object(cf_weights_shape(weights, name)));
        if (!append_new(list, row)) Py_CLEAR(list);
    }
    return list;
}

static PyObject *value_object(const cf_weights *weights, const char *key) {
    cf_tensor *value = cf_weights_metadata(weights, key);
    if (cf_tensor_status(value) != CF_ERR_UNSUPPORTED) return wrap_tensor(checked(value));
    cf_release(owned(value));
    return Py_NewRef(Py_None);
}

static PyObject *list_metadata(const cf_weights *weights) {
    PyObject *list = PyList_New(0);
    const char *key;
    for (size_t i = 0; list && (key = cf_weights_key(weights, i)); i++)
        if (!append_new(list, Py_BuildValue("NN", text_object(key), value_object(weights, key))))
            Py_CLEAR(list);
    return list;
}

static PyObject *load_weights(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_device *device;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", as_device, &device, &path)) return NULL;
    cf_weights *weights;
    PyThreadState *thread = PyEval_SaveThread();
    cf_status status = cf_weights_open(device, path, &weights);
    PyEval_RestoreThread(thread);
    if (status != CF_OK) return raise_status(status);
    PyObject *tensors = list_tensors(weights);
    PyObject *both = tensors ? Py_BuildValue("NN", tensors, list_metadata(weights)) : NULL;
    cf_weights_close(weights);
    return both;
}

PyMethodDef weights_functions[] = {{"load_weights", load_weights, METH_VARARGS, NULL}, {0}};
