/* NumPy arrays to tensors and back, without a copy. */
#include "module.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are shared between the two sides");

/* Importing ml_dtypes teaches NumPy the narrow names. */
static const char *const numpy_names[] = {
    [CF_BOOL] = "bool",
    [CF_I8] = "int8",
    [CF_I16] = "int16",
    [CF_I32] = "int32",
    [CF_I64] = "int64",
    [CF_U8] = "uint8",
    [CF_U16] = "uint16",
    [CF_U32] = "uint32",
    [CF_U64] = "uint64",
    [CF_F16] = "float16",
    [CF_BF16] = "bfloat16",
    [CF_F32] = "float32",
    [CF_F64] = "float64",
    [CF_FLEX32] = "float32",
    [CF_F8E4M3FN] = "float8_e4m3fn",
    [CF_F8E4M3FNUZ] = "float8_e4m3fnuz",
    [CF_F8E5M2] = "float8_e5m2",
    [CF_F8E5M2FNUZ] = "float8_e5m2fnuz",
    [CF_F8E8M0] = "float8_e8m0fnu",
    [CF_F4E2M1] = "float4_e2m1fn",
    [CF_I4] = "int4",
    [CF_U4] = "uint4",
    [CF_I2] = "int2",
    [CF_U2] = "uint2",
    [CF_STRING] = "object",
};
enum { DTYPE_COUNT = sizeof numpy_names / sizeof *numpy_names };

static PyArray_Descr *descriptors[DTYPE_COUNT];

static bool load_dtype(cf_dtype dtype, PyObject *rows) {
    PyObject *name = PyUnicode_FromString(numpy_names[dtype]);
    bool found = name && PyArray_DescrConverter(name, &descriptors[dtype]);
    Py_XDECREF(name);
    return found && append_new(rows, Py_BuildValue("sO", cf_dtype_name(dtype), descriptors[dtype]));
}

bool load_dtypes(PyObject *module) {
    PyObject *narrow = PyImport_ImportModule("ml_dtypes");
    PyObject *rows = narrow ? PyList_New(0) : NULL;
    bool done = rows != NULL;
    for (int dtype = 0; done && dtype < DTYPE_COUNT; dtype++)
        done = load_dtype(dtype, rows);
    done = done && PyModule_AddObjectRef(module, "dtypes", rows) == 0;
    Py_XDECREF(rows);
    Py_XDECREF(narrow);
    return done;
}

bool is_plain_array(PyObject *object, cf_dtype *dtype) {
    if (!PyArray_Check(object)) return false;
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_IS_C_CONTIGUOUS(array) || !PyArray_ISNOTSWAPPED(array)) return false;
    int type = PyArray_TYPE(array);
    if (type == NPY_LONGLONG) type = NPY_INT64;
    if (type == NPY_ULONGLONG) type = NPY_UINT64;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (descriptors[i]->type_num != type) continue;
        *dtype = i;
        return true;
    }
    return false;
}

static cf_dims shape_of(PyArrayObject *array) {
    return cf_dims_of((const int64_t *)PyArray_DIMS(array), PyArray_NDIM(array));
}

/* Points `string` at the bytes of `item`, which `kept` then keeps alive. */
static bool read_string(PyObject *item, PyObject *kept, cf_string *string) {
    if (!item || (!PyUnicode_Check(item) && !PyBytes_Check(item))) {
        PyErr_SetString(PyExc_TypeError, "an array of objects may hold only str and bytes");
        return false;
    }
    PyObject *bytes = PyBytes_Check(item)
                          ? Py_NewRef(item)
                          : PyUnicode_AsEncodedString(item, "utf-8", "surrogateescape");
    if (!append_new(kept, bytes)) return false;
    *string = (cf_string){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    return true;
}

static cf_tensor *copy_strings(cf_device *device, PyArrayObject *array) {
    npy_intp count = PyArray_SIZE(array);
    PyObject **items = PyArray_DATA(array);
    cf_string *strings = PyMem_Calloc((size_t)count + 1, sizeof *strings);
    PyObject *kept = strings ? PyList_New(0) : PyErr_NoMemory();
    bool read = kept != NULL;
    for (npy_intp i = 0; read && i < count; i++)
        read = read_string(items[i], kept, &strings[i]);
    cf_tensor *tensor =
        read ? checked(cf_from_data(device, CF_STRING, shape_of(array), strings)) : NULL;
    Py_XDECREF(kept);
    PyMem_Free(strings);
    return tensor;
}

cf_tensor *tensor_from_array(cf_device *device, PyObject *object, cf_dtype dtype, unsigned flags) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (dtype == CF_STRING) return copy_strings(device, array);
    void *loan = begin_loan(object);
    if (!loan) return NULL;
    return checked(
        cf_borrow(device, dtype, shape_of(array), PyArray_DATA(array), flags, end_loan, loan));
}

cf_tensor *require_plain_array(cf_device *device, PyObject *object, unsigned flags) {
    cf_dtype dtype;
    if (is_plain_array(object, &dtype)) return tensor_from_array(device, object, dtype, flags);
    PyErr_SetString(PyExc_TypeError, "expected a contiguous array in the machine's byte order");
    return NULL;
}

static PyObject *new_array(const cf_tensor *tensor, const void *data, int flags) {
    cf_dims shape = cf_tensor_shape(tensor);
    PyArray_Descr *descriptor = descriptors[cf_tensor_dtype(tensor)];
    Py_INCREF((PyObject *)descriptor);
    return PyArray_NewFromDescr(&PyArray_Type, descriptor, shape.count, (const npy_intp *)shape.at,
                                NULL, (void *)data, flags, NULL);
}

static PyObject *string_array(const cf_tensor *tensor, const cf_string *strings) {
    PyObject *array = new_array(tensor, NULL, 0);
    for (int64_t i = 0; array && i < cf_tensor_size(tensor); i++) {
        PyObject **item = (PyObject **)PyArray_DATA((PyArrayObject *)array) + i;
        Py_XDECREF(*item);
        *item =
            PyUnicode_DecodeUTF8(strings[i].data, (Py_ssize_t)strings[i].size, "surrogateescape");
        if (!*item) Py_CLEAR(array);
    }
    return array;
}

PyObject *array_from_tensor(cf_tensor *tensor, bool writable) {
    const void *data;
    cf_status status = cf_data(tensor, &data);
    if (status != CF_OK) return raise_status(status);
    if (cf_tensor_dtype(tensor) == CF_STRING) return string_array(tensor, data);
    if (cf_tensor_size(tensor) == 0) return new_array(tensor, NULL, 0);

    PyObject *array = new_array(tensor, data, writable ? NPY_ARRAY_WRITEABLE : 0);
    PyObject *owner = array ? wrap_tensor(cf_retain(tensor)) : NULL;
    if (!owner || PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) Py_CLEAR(array);
    return array;
}
