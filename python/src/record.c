/* record(name, *arguments): calls any op of the C API, by the table that OpTable.cmake writes. */
#include "module.h"

/* The letters of a signature:
 *   t  a tensor, a Python number or None      T  a list of tensors
 *   i  an int, an enum or a bool              l  an int64_t        u  a uint64_t
 *   d  a double                               D  a list of dims    v  a device
 *   s  a string      F  a list of doubles     A  a list of activations; either is NULL if empty */
typedef struct argument {
    cf_tensor *t, **T;
    size_t count;
    int i;
    int64_t l;
    uint64_t u;
    double d;
    cf_dims D;
    cf_device *v;
    const char *s;
    const double *F;
    const cf_activation *A;
    union {
        int64_t dims[CF_MAX_RANK];
        double doubles[2 * CF_MAX_RANK];
        cf_activation activations[3];
    } room;
} argument;

enum { MOST_ARGUMENTS = 20, MOST_RESULTS = 3 };

/* A struct, from an argument for each of its fields. OpTable.cmake has their letters. */
// clang-format off
#define SIZED(type, ...) (&(type){sizeof(type), __VA_ARGS__})
#define QUANTIZED(a) ((cf_quantized){(a)[0].t, (a)[1].t, (a)[2].t})
#define ACTIVATION(a) ((cf_activation){(a)[0].i, (a)[1].d, (a)[2].d})
#define WINDOW(a) SIZED(cf_window, (a)[0].D, (a)[1].D, (a)[2].D, (a)[3].D)
#define ATTENTION_OPTIONS(a)                                                                       \
    SIZED(cf_attention_options, (a)[0].d, (a)[1].d, (a)[2].t, (a)[3].t, (a)[4].t, (a)[5].t,        \
          (a)[6].i, (a)[7].l, (a)[8].l, (a)[9].t)
#define RECURRENT_OPTIONS(a)                                                                       \
    SIZED(cf_recurrent_options, (a)[0].t, (a)[1].t, (a)[2].t, (a)[3].t, (a)[4].t, (a)[5].A,        \
          (a)[6].d, (a)[7].i, (a)[8].i, (a)[9].i, (a)[10].t, (a)[11].t, (a)[12].t, (a)[13].t)
#define RESIZE_OPTIONS(a)                                                                          \
    SIZED(cf_resize_options, (a)[0].i, (a)[1].i, (a)[2].i, (a)[3].i, (a)[4].i, (a)[5].d,           \
          (a)[6].F, (a)[7].F, (a)[8].d)
#define ROI_OPTIONS(a) SIZED(cf_roi_options, (a)[0].d, (a)[1].i, (a)[2].i, (a)[3].l)
// clang-format on

/* An op's results, and then NULLs. */
typedef struct {
    cf_tensor *at[MOST_RESULTS];
} results;

static results of_cf_tensor(cf_tensor *y) { return (results){{y}}; }
static results of_cf_indexed(cf_indexed y) { return (results){{y.values, y.indices}}; }
static results of_cf_quantized(cf_quantized y) { return (results){{y.values, y.scale, y.zero}}; }
static results of_cf_stateful(cf_stateful y) { return (results){{y.outputs, y.state, y.states}}; }
static results of_cf_recurrent_result(cf_recurrent_result y) {
    return (results){{y.outputs, y.state, y.memory}};
}

#define OP(result, name, signature, ...)                                                           \
    static results call_##name(const argument *a) { return of_##result(cf_##name(__VA_ARGS__)); }  \
    _Static_assert(sizeof(signature) - 1 <= MOST_ARGUMENTS, #name " has too many arguments");
#include "op_table.def"
#undef OP

static const struct op {
    const char *name, *signature;
    results (*call)(const argument *a);
} ops[] = {
#define OP(result, name, signature, ...) {#name, signature, call_##name},
#include "op_table.def"
#undef OP
};

enum { OP_COUNT = sizeof ops / sizeof *ops };

static cf_tensor *bare_integer(PyObject *object) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return checked(cf_int(value));
    unsigned long long large = PyLong_AsUnsignedLongLong(object);
    return PyErr_Occurred() ? NULL : checked(cf_uint(large));
}

/* The result is a new reference, and NULL for None. */
static cf_tensor *operand(PyObject *object) {
    cf_tensor *tensor;
    if (object == Py_None) return NULL;
    if (PyBool_Check(object)) return checked(cf_bool(object == Py_True));
    if (PyLong_Check(object)) return bare_integer(object);
    if (PyFloat_Check(object)) return checked(cf_float(PyFloat_AsDouble(object)));
    return as_tensor(object, &tensor) ? cf_retain(tensor) : NULL;
}

static void parse_dims(PyObject *object, argument *into) {
    PyObject *items = PySequence_Tuple(object);
    Py_ssize_t count = items ? PyTuple_Size(items) : 0;
    if (count > CF_MAX_RANK)
        raise_message(CF_ERR_LIMIT, PyUnicode_FromFormat("%zd axes are more than the limit of %d",
                                                         count, CF_MAX_RANK));
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        into->room.dims[i] = PyLong_AsLongLong(PyTuple_GetItem(items, i));
    into->D = cf_dims_of(into->room.dims, (int)count);
    Py_XDECREF(items);
}

static void parse_doubles(PyObject *items, argument *into) {
    Py_ssize_t count = PyTuple_Size(items);
    if (count > 2 * CF_MAX_RANK) PyErr_SetString(PyExc_ValueError, "too many numbers");
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        into->room.doubles[i] = PyFloat_AsDouble(PyTuple_GetItem(items, i));
    if (count > 0) into->F = into->room.doubles;
}

static void parse_activations(PyObject *items, argument *into) {
    cf_activation *f = into->room.activations;
    PyArg_ParseTuple(items, "|(idd)(idd)(idd)", &f[0].kind, &f[0].a, &f[0].b, &f[1].kind, &f[1].a,
                     &f[1].b, &f[2].kind, &f[2].a, &f[2].b);
    if (PyTuple_Size(items) > 0) into->A = f;
}

static bool parse(char letter, PyObject *object, argument *into) {
    switch (letter) {
    case 't': into->t = operand(object); break;
    case 'T': into->T = tensor_list(object, &into->count); break;
    case 'i': PyArg_Parse(object, "i", &into->i); break;
    case 'l': into->l = PyLong_AsLongLong(object); break;
    case 'u': into->u = PyLong_AsUnsignedLongLongMask(object); break;
    case 'd': into->d = PyFloat_AsDouble(object); break;
    case 'D': parse_dims(object, into); break;
    case 's': PyArg_Parse(object, "s", &into->s); break;
    case 'F': parse_doubles(object, into); break;
    case 'A': parse_activations(object, into); break;
    default: as_device(object, &into->v);
    }
    return !PyErr_Occurred();
}

static const struct op *find_op(PyObject *name, Py_ssize_t argument_count) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    for (int i = 0; text && i < OP_COUNT; i++)
        if (strcmp(ops[i].name, text) == 0 && strlen(ops[i].signature) == (size_t)argument_count)
            return &ops[i];
    if (text) PyErr_Format(PyExc_TypeError, "no op %s takes %zd arguments", text, argument_count);
    return NULL;
}

/* A handle, or a list of them for an op with several results. */
static PyObject *wrap_results(results y) {
    if (!y.at[1]) return wrap_tensor(checked(y.at[0]));
    PyObject *handles = PyList_New(0);
    for (int i = 0; i < MOST_RESULTS && y.at[i]; i++) {
        if (!handles)
            cf_release(owned(y.at[i]));
        else if (!append_new(handles, wrap_tensor(checked(y.at[i]))))
            Py_CLEAR(handles);
    }
    return handles;
}

static PyObject *record(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *name = PyTuple_GetItem(args, 0);
    const struct op *op = name ? find_op(name, PyTuple_Size(args) - 1) : NULL;
    if (!op) return NULL;

    argument arguments[MOST_ARGUMENTS];
    size_t count = strlen(op->signature);
    memset(arguments, 0, count * sizeof *arguments);
    bool parsed = true;
    for (size_t i = 0; parsed && i < count; i++)
        parsed = parse(op->signature[i], PyTuple_GetItem(args, (Py_ssize_t)i + 1), &arguments[i]);
    PyObject *result = parsed ? wrap_results(op->call(arguments)) : NULL;
    for (size_t i = 0; i < count; i++) {
        cf_release(arguments[i].t);
        PyMem_Free(arguments[i].T);
    }
    return result;
}

PyMethodDef record_functions[] = {{"record", record, METH_VARARGS, NULL}, {0}};
