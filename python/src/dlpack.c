/* NumPy does the work of DLPack, but knows neither bfloat16 nor float8. Those cross as unsigned
 * integers, and this file reads and corrects the type code in the capsule. */
#include "module.h"

#include <dlpack/dlpack.h>

/* DLManagedTensorVersioned of DLPack 1, which older headers lack. */
typedef struct versioned_tensor {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    DLTensor tensor;
} versioned_tensor;

static DLTensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return &((DLManagedTensor *)PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
    versioned_tensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned && versioned->major == 1) return &versioned->tensor;
    PyErr_SetString(PyExc_BufferError, "expected an unused capsule of DLPack 0 or 1");
    return NULL;
}

static PyObject *dlpack_code(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const DLTensor *tensor = tensor_in(capsule);
    return tensor ? PyLong_FromLong(tensor->dtype.code) : NULL;
}

static PyObject *dlpack_set_code(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    unsigned char code;
    DLTensor *tensor = PyArg_ParseTuple(args, "Ob", &capsule, &code) ? tensor_in(capsule) : NULL;
    if (!tensor) return NULL;
    tensor->dtype.code = code;
    return Py_NewRef(Py_None);
}

PyMethodDef dlpack_functions[] = {
    {"dlpack_code", dlpack_code, METH_O, NULL},
    {"dlpack_set_code", dlpack_set_code, METH_VARARGS, NULL},
    {0},
};
