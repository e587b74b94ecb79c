/* Devices and their settings. */
#include "module.h"

static PyObject *device_new(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    cf_device *device;
    cf_status status = cf_device_new(&device);
    return status == CF_OK ? wrap_device(device) : raise_status(status);
}

static PyObject *device_set(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_device *device;
    int setting;
    long long value;
    if (!PyArg_ParseTuple(args, "O&iL", as_device, &device, &setting, &value)) return NULL;
    cf_status status = cf_device_set(device, setting, value);
    return status == CF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *device_get(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_device *device;
    int setting;
    if (!PyArg_ParseTuple(args, "O&i", as_device, &device, &setting)) return NULL;
    return PyLong_FromLongLong(cf_device_get(device, setting));
}

static PyObject *trim_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    cf_trim_memory();
    return Py_NewRef(Py_None);
}

PyMethodDef device_functions[] = {
    {"device_new", device_new, METH_NOARGS, NULL},
    {"device_set", device_set, METH_VARARGS, NULL},
    {"device_get", device_get, METH_VARARGS, NULL},
    {"trim_memory", trim_memory, METH_NOARGS,
     "trim_memory()\n--\n\nReturn to the system the freed buffers that are kept for reuse."},
    {0},
};
