/* Session.run. Small models spend most of their time here, so a call with plain arrays runs no
 * Python code. Any other feed is first made plain by the subclass's _convert_feed. */
#include "module.h"

#include <stdlib.h>
#include <time.h>

enum { OUTPUT_NAMES, INPUT_FEED, RUN_OPTIONS, PARAMETER_COUNT };
enum { INLINE_PORTS = 32 };

typedef struct run {
    session_object *owner;
    cf_tensor **inputs, **outputs;
    bool *wanted;    /* NULL for every output. */
    PyObject *names; /* A tuple, when `wanted` is set. */
    int *takes_over; /* NULL unless an input is donated. */
    long_call away;
} run;

static bool parse_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                            PyObject *parsed[PARAMETER_COUNT]) {
    static const char *const names[] = {"output_names", "input_feed", "run_options"};
    bool valid = count <= PARAMETER_COUNT;
    for (Py_ssize_t i = 0; valid && i < count; i++)
        parsed[i] = args[i];
    for (Py_ssize_t i = 0; valid && keywords && i < PyTuple_Size(keywords); i++) {
        int at = 0;
        while (at < PARAMETER_COUNT &&
               PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, i), names[at]) != 0)
            at++;
        valid = at < PARAMETER_COUNT && !parsed[at];
        if (valid) parsed[at] = args[count + i];
    }
    if (valid && parsed[OUTPUT_NAMES] && parsed[INPUT_FEED]) return true;
    PyErr_SetString(PyExc_TypeError, "run takes (output_names, input_feed, run_options=None)");
    return false;
}

/* The position of a port, or -1 with an exception. */
static Py_ssize_t find_port(const run *call, PyObject *index, PyObject *name) {
    PyObject *position = PyDict_GetItemWithError(index, name);
    if (position) return PyLong_AsSsize_t(position);
    if (!PyErr_Occurred()) {
        const char *kind = index == call->owner->input_index ? "input" : "output";
        Py_XDECREF(PyObject_CallMethod((PyObject *)call->owner, "_refuse_name", "sO", kind, name));
    }
    return -1;
}

static cf_tensor *converted_sequence(cf_device *device, const cf_port *port, PyObject *list) {
    size_t count = (size_t)PyList_Size(list), made = 0;
    cf_tensor **items = PyMem_Calloc(count + 1, sizeof *items), *sequence = NULL;
    if (!items) return (cf_tensor *)PyErr_NoMemory();
    while (made < count &&
           (items[made] = require_plain_array(device, PyList_GetItem(list, (Py_ssize_t)made), 0)))
        made++;
    if (made == count) {
        cf_dtype dtype = count ? cf_tensor_dtype(items[0]) : CF_F32;
        if (!count) cf_port_dtype(port, &dtype);
        sequence = checked(cf_sequence(dtype, items, count));
    }
    for (size_t i = 0; i < made; i++)
        cf_release(items[i]);
    PyMem_Free(items);
    return sequence;
}

static cf_tensor *feed_tensor(const run *call, Py_ssize_t position, PyObject *value) {
    cf_device *device = cf_session_device(call->owner->session);
    cf_dtype dtype;
    if (is_plain_array(value, &dtype) && dtype != CF_STRING)
        return tensor_from_array(device, value, dtype, 0);

    PyObject *plain =
        PyObject_CallMethod((PyObject *)call->owner, "_convert_feed", "nO", position, value);
    if (!plain) return NULL;
    const cf_port *port = cf_session_input(call->owner->session, (size_t)position);
    cf_tensor *tensor = PyList_Check(plain) ? converted_sequence(device, port, plain)
                                            : require_plain_array(device, plain, 0);
    Py_DECREF(plain);
    return tensor;
}

static bool bind_feed(run *call, PyObject *name, PyObject *value) {
    Py_ssize_t position = find_port(call, call->owner->input_index, name);
    if (position < 0) return false;
    if (value == Py_None || call->inputs[position]) return true;
    return (call->inputs[position] = feed_tensor(call, position, value)) != NULL;
}

static bool bind_feeds(run *call, PyObject *mapping) {
    PyObject *feeds = PyDict_Check(mapping) ? Py_NewRef(mapping)
                                            : PyObject_CallMethod((PyObject *)call->owner,
                                                                  "_as_dict", "(O)", mapping);
    bool bound = feeds != NULL;
    PyObject *name, *value;
    for (Py_ssize_t at = 0; bound && PyDict_Next(feeds, &at, &name, &value);) {
        Py_INCREF(name); /* A conversion runs Python code, which could change the dict. */
        Py_INCREF(value);
        bound = bind_feed(call, name, value);
        Py_DECREF(name);
        Py_DECREF(value);
    }
    Py_XDECREF(feeds);
    return bound;
}

static bool choose_outputs(run *call, PyObject *names, bool *flags) {
    if (names == Py_None) return true;
    if (PyUnicode_Check(names)) {
        PyErr_SetString(PyExc_TypeError, "output_names must be a list of names, or None");
        return false;
    }
    if (!(call->names = PySequence_Tuple(names))) return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(call->names); i++) {
        Py_ssize_t position =
            find_port(call, call->owner->output_index, PyTuple_GetItem(call->names, i));
        if (position < 0) return false;
        flags[position] = true;
        call->wanted = flags;
    }
    return true;
}

/* The input that is the very array in which an output is wanted, or -1. */
static int input_at(const run *call, PyObject *target) {
    cf_dtype dtype;
    PyArrayObject *array = (PyArrayObject *)target;
    if (!is_plain_array(target, &dtype) || dtype == CF_STRING || !PyArray_ISWRITEABLE(array) ||
        PyArray_SIZE(array) == 0)
        return -1;
    for (size_t i = 0; i < call->owner->input_count; i++) {
        cf_tensor *input = call->inputs[i];
        const void *data;
        if (!input || cf_tensor_is_sequence(input) || cf_tensor_dtype(input) != dtype ||
            cf_data(input, &data) != CF_OK || data != PyArray_DATA(array))
            continue;
        cf_dims shape = cf_tensor_shape(input);
        bool same = shape.count == PyArray_NDIM(array);
        for (int axis = 0; same && axis < shape.count; axis++)
            same = shape.at[axis] == PyArray_DIM(array, axis);
        if (same) return (int)i;
    }
    return -1;
}

/* `targets` maps the names of some outputs to the arrays that they are bound to, or is NULL. */
static bool find_donations(run *call, PyObject *targets) {
    PyObject *name, *target;
    for (Py_ssize_t at = 0; targets && PyDict_Next(targets, &at, &name, &target);) {
        Py_ssize_t output = find_port(call, call->owner->output_index, name);
        if (output < 0) return false;
        int input = input_at(call, target);
        for (size_t i = 0; call->takes_over && i < call->owner->output_count; i++)
            if (call->takes_over[i] == input) input = -1;
        if (input < 0) continue;
        if (!call->takes_over) {
            size_t bytes = call->owner->output_count * sizeof(int);
            if (!(call->takes_over = PyMem_Malloc(bytes))) return PyErr_NoMemory() != NULL;
            memset(call->takes_over, -1, bytes);
        }
        call->takes_over[output] = input;
    }
    return true;
}

/* In the layout that _profiling.py reads. */
static void list_kernel(void *context, const cf_kernel_event *event) {
    FILE *kernels = ((long_call *)context)->kernels;
    int64_t head[] = {event->start_ns, event->end_ns, event->node_count};
    fwrite(head, sizeof head, 1, kernels);
    for (int i = 0; i < event->node_count; i++)
        fwrite(event->nodes[i], strlen(event->nodes[i]) + 1, 1, kernels);
}

static bool execute(run *call) {
    if (call->away.run_options && must_stop(&call->away)) return false;
    cf_run_options options = {sizeof options,
                              call->wanted,
                              poll_for_stop,
                              &call->away,
                              call->away.kernels ? list_kernel : NULL,
                              call->takes_over};
    begin_long_call(&call->away);
    cf_status status = cf_session_run(call->owner->session, call->inputs, call->outputs, &options);
    for (size_t i = 0; i < call->owner->output_count; i++)
        owned(call->outputs[i]);
    return end_long_call(&call->away, status);
}

static bool execute_profiled(run *call) {
    char *kernels;
    size_t size;
    if (!(call->away.kernels = open_memstream(&kernels, &size))) return PyErr_NoMemory() != NULL;
    struct timespec start;
    clock_gettime(CLOCK_MONOTONIC, &start);
    bool ran = execute(call), listed = !ferror(call->away.kernels);
    listed &= fclose(call->away.kernels) == 0;
    PyObject *noted = NULL;
    if (ran)
        noted = listed ? PyObject_CallMethod((PyObject *)call->owner, "_note_run", "Ly#",
                                             start.tv_sec * 1000000000LL + start.tv_nsec, kernels,
                                             (Py_ssize_t)size)
                       : PyErr_NoMemory();
    free(kernels);
    Py_XDECREF(noted);
    return noted != NULL;
}

/* The items are copied: two sequences may share one, and it may even be an input. */
static PyObject *sequence_list(const cf_tensor *sequence) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < cf_sequence_length(sequence); i++) {
        PyObject *view = array_from_tensor(cf_sequence_item(sequence, i), false);
        if (!view || !append_new(list, PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER)))
            Py_CLEAR(list);
        Py_XDECREF(view);
    }
    return list;
}

static PyObject *output_object(cf_tensor *output) {
    if (!output) return Py_NewRef(Py_None);
    return cf_tensor_is_sequence(output) ? sequence_list(output) : array_from_tensor(output, true);
}

static PyObject *collect_outputs(const run *call) {
    Py_ssize_t count =
        call->wanted ? PyTuple_Size(call->names) : (Py_ssize_t)call->owner->output_count;
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        Py_ssize_t position = i;
        if (call->wanted)
            position = find_port(call, call->owner->output_index, PyTuple_GetItem(call->names, i));
        PyObject *output = position < 0 ? NULL : output_object(call->outputs[position]);
        if (!output || PyList_SetItem(list, i, output) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *run_with(PyObject *self, PyObject *parsed[PARAMETER_COUNT], PyObject *targets) {
    run call = {.owner = (session_object *)self};
    if (!call.owner->session && !as_session(self, &call.owner->session)) return NULL;
    if (parsed[RUN_OPTIONS] != Py_None) call.away.run_options = parsed[RUN_OPTIONS];

    /* A slot for each port, and then room for the flags of the outputs. */
    size_t ports = call.owner->input_count + call.owner->output_count;
    size_t slot_count = ports + call.owner->output_count / sizeof(cf_tensor *) + 1;
    cf_tensor *inline_slots[INLINE_PORTS];
    cf_tensor **slots =
        slot_count <= INLINE_PORTS ? inline_slots : PyMem_Malloc(slot_count * sizeof *slots);
    if (!slots) return PyErr_NoMemory();
    memset(slots, 0, slot_count * sizeof *slots);
    call.inputs = slots;
    call.outputs = slots + call.owner->input_count;

    bool ran = choose_outputs(&call, parsed[OUTPUT_NAMES], (bool *)(slots + ports)) &&
               bind_feeds(&call, parsed[INPUT_FEED]) && find_donations(&call, targets) &&
               (call.owner->profiled ? execute_profiled(&call) : execute(&call));
    PyObject *result = ran ? collect_outputs(&call) : NULL;

    for (size_t i = 0; i < ports; i++)
        cf_release(slots[i]);
    if (slots != inline_slots) PyMem_Free(slots);
    PyMem_Free(call.takes_over);
    Py_XDECREF(call.names);
    settle_loans();
    return result;
}

PyObject *session_run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *parsed[PARAMETER_COUNT] = {0};
    return parse_arguments(args, count, keywords, parsed) ? run_with(self, parsed, NULL) : NULL;
}

PyObject *session_run_bound(PyObject *self, PyObject *args) {
    PyObject *parsed[PARAMETER_COUNT], *targets;
    if (!PyArg_ParseTuple(args, "OOOO!", &parsed[OUTPUT_NAMES], &parsed[INPUT_FEED],
                          &parsed[RUN_OPTIONS], &PyDict_Type, &targets))
        return NULL;
    return run_with(self, parsed, targets);
}
