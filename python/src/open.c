/* Opening a model with the options that InferenceSession has made plain. */
#include "module.h"

static bool read_extents(PyObject *tuple, cf_fixed_extent *extents) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        int is_denotation;
        long long extent;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "spL", &extents[i].name, &is_denotation,
                              &extent))
            return false;
        extents[i].is_denotation = is_denotation;
        extents[i].extent = extent;
    }
    return true;
}

static bool read_initializers(PyObject *tuple, cf_initializer *initializers) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        int required;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO&p", &initializers[i].name, as_tensor,
                              &initializers[i].tensor, &required))
            return false;
        initializers[i].required = required;
    }
    return true;
}

static bool read_names(PyObject *tuple, const char **names) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &names[i])) return false;
    return true;
}

static bool read_source(PyObject *source, bool is_path, cf_open_options *options) {
    const char *bytes = PyBytes_AsString(source);
    size_t size = (size_t)PyBytes_Size(source);
    if (is_path) {
        if (strlen(bytes) != size)
            PyErr_SetString(PyExc_ValueError, "the model's path holds a null byte");
        options->path = bytes;
        return strlen(bytes) == size;
    }
    options->bytes = bytes;
    options->byte_count = size;
    options->release = end_loan;
    return (options->context = begin_loan(source)) != NULL;
}

static cf_session *open_with(cf_device *device, const cf_open_options *options) {
    cf_session *session;
    PyThreadState *thread = PyEval_SaveThread();
    cf_status status = cf_session_open_with(device, options, &session);
    PyEval_RestoreThread(thread);
    if (status != CF_OK) raise_status(status);
    settle_loans();
    return session;
}

cf_session *open_model(PyObject *args) {
    cf_open_options options = CF_OPEN_OPTIONS_INIT;
    cf_device *device;
    PyObject *source, *extent_rows, *initializer_rows, *given_seed, *extra_names;
    int is_path;
    if (!PyArg_ParseTuple(args, "O&SpO!O!OyO!", as_device, &device, &source, &is_path,
                          &PyTuple_Type, &extent_rows, &PyTuple_Type, &initializer_rows,
                          &given_seed, &options.save_path, &PyTuple_Type, &extra_names))
        return NULL;
    if (!*options.save_path) options.save_path = NULL;
    uint64_t seed = given_seed == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(given_seed);
    if (PyErr_Occurred()) return NULL;
    if (given_seed != Py_None) options.seed = &seed;

    options.extent_count = (size_t)PyTuple_Size(extent_rows);
    options.initializer_count = (size_t)PyTuple_Size(initializer_rows);
    cf_fixed_extent *extents = PyMem_Calloc(options.extent_count, sizeof *extents);
    cf_initializer *initializers = PyMem_Calloc(options.initializer_count, sizeof *initializers);
    options.extra_output_count = (size_t)PyTuple_Size(extra_names);
    const char **extra_outputs = PyMem_Calloc(options.extra_output_count, sizeof *extra_outputs);
    options.extra_outputs = extra_outputs;
    options.extents = extents;
    options.initializers = initializers;
    cf_session *session = NULL;
    if (!extents || !initializers || !extra_outputs)
        PyErr_NoMemory();
    else if (read_extents(extent_rows, extents) &&
             read_initializers(initializer_rows, initializers) &&
             read_names(extra_names, extra_outputs) && read_source(source, is_path, &options))
        session = open_with(device, &options);
    PyMem_Free(extents);
    PyMem_Free(extra_outputs);
    PyMem_Free(initializers);
    return session;
}
