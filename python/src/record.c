/* record(name, *arguments): calls any op of the C API, by one table. */
#include "module.h"

/* The letters of a signature:
 *   t  a tensor, a Python number or None      T  a list of tensors
 *   i  an int, an enum or a bool              l  an int64_t        u  a uint64_t
 *   d  a double                               D  a list of dims    v  a device */
typedef struct argument {
    cf_tensor *t, **T;
    size_t count;
    int i;
    int64_t l;
    uint64_t u;
    double d;
    cf_dims D;
    int64_t dims[CF_MAX_RANK];
    cf_device *v;
} argument;

enum { MOST_ARGUMENTS = 8 };

#define UNARY(X, name) X(name, "t", a[0].t)
#define BINARY(X, name) X(name, "tt", a[0].t, a[1].t)
#define TERNARY(X, name) X(name, "ttt", a[0].t, a[1].t, a[2].t)
#define ALONG(X, name) X(name, "ti", a[0].t, a[1].i)
#define ALONG_BY(X, name) X(name, "tii", a[0].t, a[1].i, a[2].i)
#define REDUCE(X, name) X(name, "tDi", a[0].t, a[1].D, a[2].i)
#define VIEW(X, name) X(name, "tD", a[0].t, a[1].D)
#define MAKE(X, name, signature, ...) X(name, "viD" signature, a[0].v, a[1].i, a[2].D __VA_ARGS__)
#define WINDOW(n) (&(cf_window){sizeof(cf_window), a[n].D, a[n + 1].D, a[n + 2].D, a[n + 3].D})
#define CONVOLVE(X, name) X(name, "tttlDDDD", a[0].t, a[1].t, a[2].t, a[3].l, WINDOW(4))

// clang-format off
#define OPS(X)                                                                                     \
    UNARY(X, neg) UNARY(X, abs) UNARY(X, sign) UNARY(X, floor) UNARY(X, ceil) UNARY(X, round)      \
    UNARY(X, trunc) UNARY(X, sqrt) UNARY(X, rsqrt) UNARY(X, reciprocal) UNARY(X, exp)              \
    UNARY(X, expm1) UNARY(X, log) UNARY(X, log1p) UNARY(X, log2) UNARY(X, log10) UNARY(X, erf)     \
    UNARY(X, sin) UNARY(X, cos) UNARY(X, tan) UNARY(X, asin) UNARY(X, acos) UNARY(X, atan)         \
    UNARY(X, sinh) UNARY(X, cosh) UNARY(X, tanh) UNARY(X, asinh) UNARY(X, acosh) UNARY(X, atanh)   \
    UNARY(X, relu) UNARY(X, sigmoid) UNARY(X, silu) UNARY(X, softplus) UNARY(X, mish)              \
    UNARY(X, gelu) UNARY(X, gelu_tanh) UNARY(X, is_nan) UNARY(X, is_inf) UNARY(X, logical_not)     \
    UNARY(X, bitwise_not)                                                                          \
    BINARY(X, add) BINARY(X, sub) BINARY(X, mul) BINARY(X, div) BINARY(X, remainder)               \
    BINARY(X, fmod) BINARY(X, pow) BINARY(X, minimum) BINARY(X, maximum) BINARY(X, atan2)          \
    BINARY(X, equal) BINARY(X, not_equal) BINARY(X, less) BINARY(X, less_equal)                    \
    BINARY(X, greater) BINARY(X, greater_equal) BINARY(X, logical_and) BINARY(X, logical_or)       \
    BINARY(X, logical_xor) BINARY(X, bitwise_and) BINARY(X, bitwise_or) BINARY(X, bitwise_xor)     \
    BINARY(X, shift_left) BINARY(X, shift_right) BINARY(X, matmul)                                 \
    TERNARY(X, clamp) TERNARY(X, where) TERNARY(X, mask_fill) TERNARY(X, dequantize)               \
    ALONG(X, softmax) ALONG(X, log_softmax) ALONG(X, cumsum) ALONG(X, cumprod) ALONG(X, cummin)    \
    ALONG(X, cummax) ALONG(X, bitcast)                                                             \
    ALONG_BY(X, cast_with) ALONG_BY(X, cast_e8m0) ALONG_BY(X, sort) ALONG_BY(X, argsort)           \
    ALONG_BY(X, swap_dims)                                                                         \
    REDUCE(X, sum) REDUCE(X, prod) REDUCE(X, mean) REDUCE(X, min) REDUCE(X, max)                   \
    REDUCE(X, max_abs) REDUCE(X, any) REDUCE(X, all) REDUCE(X, argmin) REDUCE(X, argmax)           \
    VIEW(X, reshape) VIEW(X, permute) VIEW(X, flip) VIEW(X, expand)                                \
    MAKE(X, placeholder, "") MAKE(X, empty, "") MAKE(X, zeros, "") MAKE(X, ones, "")               \
    MAKE(X, full, "t", , a[3].t)                                                                   \
    MAKE(X, random, "u", , a[3].u)                                                                 \
    MAKE(X, random_uniform, "ttu", , a[3].t, a[4].t, a[5].u)                                       \
    MAKE(X, random_normal, "ddu", , a[3].d, a[4].d, a[5].u)                                        \
    MAKE(X, random_bernoulli, "tu", , a[3].t, a[4].u)                                              \
    X(arange, "vittt", a[0].v, a[1].i, a[2].t, a[3].t, a[4].t)                                     \
    X(to_device, "tv", a[0].t, a[1].v)                                                             \
    X(leaky_relu, "td", a[0].t, a[1].d)                                                            \
    X(elu, "td", a[0].t, a[1].d)                                                                   \
    X(hard_sigmoid, "tdd", a[0].t, a[1].d, a[2].d)                                                 \
    X(layer_norm, "tittd", a[0].t, a[1].i, a[2].t, a[3].t, a[4].d)                                 \
    X(rms_norm, "titd", a[0].t, a[1].i, a[2].t, a[3].d)                                            \
    X(slice, "tilll", a[0].t, a[1].i, a[2].l, a[3].l, a[4].l)                                      \
    X(unfold, "till", a[0].t, a[1].i, a[2].l, a[3].l)                                              \
    X(as_strided, "tDDl", a[0].t, a[1].D, a[2].D, a[3].l)                                          \
    X(repeat_dim, "til", a[0].t, a[1].i, a[2].l)                                                   \
    X(cat, "Ti", a[0].T, a[0].count, a[1].i)                                                       \
    X(pad, "tDDt", a[0].t, a[1].D, a[2].D, a[3].t)                                                 \
    X(slice_assign, "tDDDt", a[0].t, a[1].D, a[2].D, a[3].D, a[4].t)                               \
    X(gather, "tit", a[0].t, a[1].i, a[2].t)                                                       \
    X(select, "tit", a[0].t, a[1].i, a[2].t)                                                       \
    X(scatter, "titti", a[0].t, a[1].i, a[2].t, a[3].t, a[4].i)                                    \
    X(select_add, "titt", a[0].t, a[1].i, a[2].t, a[3].t)                                          \
    X(gather_nd, "tti", a[0].t, a[1].t, a[2].i)                                                    \
    X(scatter_nd, "ttti", a[0].t, a[1].t, a[2].t, a[3].i)                                          \
    X(matmul_integer, "tttt", a[0].t, a[1].t, a[2].t, a[3].t)                                      \
    X(matmul_blocks, "ttttil", a[0].t, a[1].t, a[2].t, a[3].t, a[4].i, a[5].l)                     \
    X(attention, "ttttd", a[0].t, a[1].t, a[2].t, a[3].t, a[4].d)                                  \
    X(quantize, "ttti", a[0].t, a[1].t, a[2].t, a[3].i)                                            \
    X(max_pool, "tDDDDD", a[0].t, a[1].D, WINDOW(2))                                               \
    X(average_pool, "tDDDDDi", a[0].t, a[1].D, WINDOW(2), a[6].i)                                  \
    CONVOLVE(X, conv) CONVOLVE(X, conv_transpose)

#define INDEXED_OPS(X)                                                                             \
    REDUCE(X, min_with_indices) REDUCE(X, max_with_indices) ALONG_BY(X, sort_with_indices)         \
    X(topk_with_indices, "tlii", a[0].t, a[1].l, a[2].i, a[3].i)

#define CALL(name, signature, ...)                                                                 \
    static cf_indexed call_##name(const argument *a) { return (cf_indexed){cf_##name(__VA_ARGS__), NULL}; }
#define CALL_INDEXED(name, signature, ...)                                                         \
    static cf_indexed call_##name(const argument *a) { return cf_##name(__VA_ARGS__); }
#define ROW(name, signature, ...) {#name, signature, call_##name},
OPS(CALL)
INDEXED_OPS(CALL_INDEXED)

static const struct op {
    const char *name, *signature;
    cf_indexed (*call)(const argument *a);
} ops[] = {OPS(ROW) INDEXED_OPS(ROW)};
// clang-format on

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
        into->dims[i] = PyLong_AsLongLong(PyTuple_GetItem(items, i));
    into->D = cf_dims_of(into->dims, (int)count);
    Py_XDECREF(items);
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

static PyObject *wrap_result(cf_indexed result) {
    PyObject *values = wrap_tensor(checked(result.values));
    if (!result.indices) return values;
    if (values) return Py_BuildValue("NN", values, wrap_tensor(checked(result.indices)));
    cf_release(owned(result.indices));
    return NULL;
}

static PyObject *record(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *name = PyTuple_GetItem(args, 0);
    const struct op *op = name ? find_op(name, PyTuple_Size(args) - 1) : NULL;
    if (!op) return NULL;

    argument arguments[MOST_ARGUMENTS] = {0};
    bool parsed = true;
    for (int i = 0; parsed && op->signature[i]; i++)
        parsed = parse(op->signature[i], PyTuple_GetItem(args, i + 1), &arguments[i]);
    PyObject *result = parsed ? wrap_result(op->call(arguments)) : NULL;
    for (int i = 0; i < MOST_ARGUMENTS; i++) {
        cf_release(arguments[i].t);
        PyMem_Free(arguments[i].T);
    }
    return result;
}

PyMethodDef record_functions[] = {{"record", record, METH_VARARGS, NULL}, {0}};
