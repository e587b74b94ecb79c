/* Errors, text, and the library's objects as capsules. */
#include "module.h"

static const char tensor_name[] = "castfuse.tensor", device_name[] = "castfuse.device";

PyObject *raise_status(cf_status status) {
    /* Copied first: running Python code may make another call fail, and replace the message. */
    const char *text = cf_last_error();
    return raise_message(status,
                         PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"));
}

PyObject *raise_message(cf_status status, PyObject *message) {
    PyObject *errors = message ? PyImport_ImportModule("castfuse.errors") : NULL;
    PyObject *type = errors ? PyObject_CallMethod(errors, "_class_of", "i", (int)status) : NULL;
    if (type) PyErr_SetObject(type, message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *text_object(const char *text) {
    if (!text) return Py_NewRef(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

bool append_new(PyObject *list, PyObject *item) {
    bool done = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return done;
}

cf_tensor *checked(cf_tensor *result) {
    cf_tensor *tensor = owned(result);
    cf_status status = cf_tensor_status(tensor);
    if (status == CF_OK) return tensor;
    raise_status(status);
    cf_release(tensor);
    return NULL;
}

static void drop_tensor(PyObject *handle) {
    cf_release(PyCapsule_GetPointer(handle, tensor_name));
    settle_loans();
}

PyObject *wrap_tensor(cf_tensor *tensor) {
    if (!tensor) return NULL;
    PyObject *handle = PyCapsule_New(tensor, tensor_name, drop_tensor);
    if (!handle) cf_release(tensor);
    return handle;
}

PyObject *wrap_all(cf_tensor **tensors, size_t count) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++) {
        if (!list)
            cf_release(owned(tensors[i]));
        else if (!append_new(list,
                             tensors[i] ? wrap_tensor(checked(tensors[i])) : Py_NewRef(Py_None)))
            Py_CLEAR(list);
    }
    return list;
}

int as_tensor(PyObject *handle, void *tensor) {
    return (*(cf_tensor **)tensor = PyCapsule_GetPointer(handle, tensor_name)) != NULL;
}

cf_tensor **tensor_list(PyObject *handles, size_t *count) {
    Py_ssize_t size = PyTuple_Size(handles);
    if (size < 0) return NULL;
    cf_tensor **tensors = PyMem_Calloc((size_t)size + 1, sizeof *tensors);
    if (!tensors) return (cf_tensor **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < size; i++) {
        PyObject *handle = PyTuple_GetItem(handles, i);
        if (handle == Py_None || as_tensor(handle, &tensors[i])) continue;
        PyMem_Free(tensors);
        return NULL;
    }
    *count = (size_t)size;
    return tensors;
}

static void drop_device(PyObject *handle) {
    cf_device_release(PyCapsule_GetPointer(handle, device_name));
}

PyObject *wrap_device(cf_device *device) {
    PyObject *handle = PyCapsule_New(device, device_name, drop_device);
    if (!handle) cf_device_release(device);
    return handle;
}

int as_device(PyObject *handle, void *device) {
    return (*(cf_device **)device = PyCapsule_GetPointer(handle, device_name)) != NULL;
}
