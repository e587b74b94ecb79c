/* The base class of InferenceSession: opening a model and describing it. */
#include "module.h"

typedef const cf_port *(*port_fn)(const cf_session *session, size_t index);

static PyObject *session_type;

int as_session(PyObject *object, void *session) {
    cf_session *open = PyObject_TypeCheck(object, (PyTypeObject *)session_type)
                           ? ((session_object *)object)->session
                           : NULL;
    if (!open) PyErr_SetString(PyExc_TypeError, "expected a session that has opened a model");
    return (*(cf_session **)session = open) != NULL;
}

cf_tensor **input_list(const cf_session *session, PyObject *handles) {
    size_t count;
    cf_tensor **inputs = tensor_list(handles, &count);
    if (!inputs || count == cf_session_input_count(session)) return inputs;
    PyMem_Free(inputs);
    PyErr_SetString(PyExc_ValueError, "expected a handle for each input");
    return NULL;
}

static PyObject *index_ports(const cf_session *session, port_fn port_at) {
    PyObject *index = PyDict_New();
    for (size_t i = 0; index && port_at(session, i); i++) {
        PyObject *name = text_object(cf_port_name(port_at(session, i)));
        PyObject *position = name ? PyLong_FromSize_t(i) : NULL;
        if (!position || PyDict_SetItem(index, name, position) < 0) Py_CLEAR(index);
        Py_XDECREF(name);
        Py_XDECREF(position);
    }
    return index;
}

static PyObject *session_open(PyObject *object, PyObject *args) {
    session_object *self = (session_object *)object;
    cf_session *session = open_model(args);
    if (!session) return NULL;

    PyObject *inputs = index_ports(session, cf_session_input);
    PyObject *outputs = inputs ? index_ports(session, cf_session_output) : NULL;
    /* Another thread may be running the first model, so it can never be replaced. */
    if (outputs && self->session) PyErr_SetString(PyExc_TypeError, "the session is already open");
    if (PyErr_Occurred()) {
        Py_XDECREF(inputs);
        Py_XDECREF(outputs);
        cf_session_close(session);
        return NULL;
    }
    self->session = session;
    self->input_count = cf_session_input_count(session);
    self->output_count = cf_session_output_count(session);
    self->input_index = inputs;
    self->output_index = outputs;
    return Py_NewRef(Py_None);
}

/* A list of extents, symbols and Nones; None if not even the rank is declared. */
static PyObject *port_shape(const cf_port *port) {
    cf_dims shape;
    if (!cf_port_shape(port, &shape)) return Py_NewRef(Py_None);
    PyObject *list = PyList_New(0);
    for (int axis = 0; list && axis < shape.count; axis++) {
        PyObject *extent = shape.at[axis] >= 0 ? PyLong_FromLongLong(shape.at[axis])
                                               : text_object(cf_port_symbol(port, axis));
        if (!append_new(list, extent)) Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe_port(const cf_port *port) {
    cf_dtype dtype;
    const char *dtype_name = cf_port_dtype(port, &dtype) ? cf_dtype_name(dtype) : NULL;
    return Py_BuildValue("NsNzNNN", text_object(cf_port_name(port)), cf_port_type(port),
                         port_shape(port), dtype_name, PyBool_FromLong(cf_port_is_required(port)),
                         PyBool_FromLong(cf_port_is_sequence(port)),
                         PyBool_FromLong(cf_port_is_optional(port)));
}

static PyObject *describe_ports(PyObject *self, port_fn port_at) {
    cf_session *session;
    PyObject *list = as_session(self, &session) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && port_at(session, i); i++)
        if (!append_new(list, describe_port(port_at(session, i)))) Py_CLEAR(list);
    return list;
}

static PyObject *session_inputs(PyObject *self, PyObject *Py_UNUSED(args)) {
    return describe_ports(self, cf_session_input);
}

static PyObject *session_outputs(PyObject *self, PyObject *Py_UNUSED(args)) {
    return describe_ports(self, cf_session_output);
}

static PyObject *session_inferred_outputs(PyObject *self, PyObject *Py_UNUSED(args)) {
    cf_session *session;
    PyObject *list = as_session(self, &session) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < cf_session_output_count(session); i++) {
        const cf_port *port = cf_session_inferred_output(session, i);
        if (!append_new(list, port ? describe_port(port) : PyErr_NoMemory())) Py_CLEAR(list);
    }
    return list;
}

static void append_node(void *context, const char *name, const char *op) {
    PyObject **list = context;
    if (*list && !append_new(*list, Py_BuildValue("NN", text_object(name), text_object(op))))
        Py_CLEAR(*list);
}

static PyObject *session_nodes(PyObject *self, PyObject *Py_UNUSED(args)) {
    cf_session *session;
    PyObject *list = as_session(self, &session) ? PyList_New(0) : NULL;
    cf_session_visit_nodes(session, append_node, &list);
    return list;
}

static PyObject *session_set_profiled(PyObject *self, PyObject *flag) {
    ((session_object *)self)->profiled = flag == Py_True;
    return Py_NewRef(Py_None);
}

static PyObject *session_info(PyObject *self, PyObject *args) {
    cf_session *session;
    const char *field;
    if (!as_session(self, &session) || !PyArg_ParseTuple(args, "s", &field)) return NULL;
    const char *text = cf_session_info(session, field);
    return text_object(text ? text : "");
}

static PyObject *session_metadata(PyObject *self, PyObject *Py_UNUSED(args)) {
    cf_session *session;
    const char *key, *value;
    PyObject *list = as_session(self, &session) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && cf_session_metadata(session, i, &key, &value); i++)
        if (!append_new(list, Py_BuildValue("NN", text_object(key), text_object(value))))
            Py_CLEAR(list);
    return list;
}

static PyObject *session_files(PyObject *self, PyObject *Py_UNUSED(args)) {
    cf_session *session;
    PyObject *list = as_session(self, &session) ? PyList_New(0) : NULL;
    for (size_t i = 0; list; i++) {
        const char *path;
        uint64_t digest;
        cf_status status = cf_session_file(session, i, &path, &digest);
        if (status == CF_OK && !path) break;
        if (status != CF_OK) raise_status(status);
        if (status != CF_OK ||
            !append_new(list, Py_BuildValue("NK", text_object(path), (unsigned long long)digest)))
            Py_CLEAR(list);
    }
    return list;
}

static void session_dealloc(PyObject *object) {
    session_object *self = (session_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    cf_session_close(self->session);
    Py_XDECREF(self->input_index);
    Py_XDECREF(self->output_index);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
    settle_loans();
}

static PyMethodDef methods[] = {
    {"_run_bound", session_run_bound, METH_VARARGS, NULL},
    {"_open", session_open, METH_VARARGS, NULL},
    {"_input_ports", session_inputs, METH_NOARGS, NULL},
    {"_output_ports", session_outputs, METH_NOARGS, NULL},
    {"_inferred_ports", session_inferred_outputs, METH_NOARGS, NULL},
    {"_nodes", session_nodes, METH_NOARGS, NULL},
    {"_set_profiled", session_set_profiled, METH_O, NULL},
    {"_info", session_info, METH_VARARGS, NULL},
    {"_files", session_files, METH_NOARGS, NULL},
    {"_metadata", session_metadata, METH_NOARGS, NULL},
    {"run", (PyCFunction)(void (*)(void))session_run, METH_FASTCALL | METH_KEYWORDS,
     "run($self, output_names, input_feed, run_options=None)\n--\n\n"
     "Run the model, and return a list of the outputs named, or of all of them for None.\n\n"
     "input_feed maps each input's name to an array, a nested list, a list of arrays for a\n"
     "sequence, or None for an absent optional. Contiguous arrays are read where they lie.\n"
     "The GIL is released, and any number of threads may run one session at once."},
    {0},
};

bool add_session_type(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_new, (void *)PyType_GenericNew},
                           {Py_tp_dealloc, (void *)session_dealloc},
                           {Py_tp_methods, methods},
                           {0}};
    PyType_Spec spec = {"castfuse._core.Session", sizeof(session_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    session_type = PyType_FromSpec(&spec);
    return session_type && PyModule_AddObjectRef(module, "Session", session_type) == 0;
}
