/* What the files of the extension share. Every function here needs the GIL, and one that fails
 * sets a Python exception and returns NULL or false. */
#ifndef CF_PYTHON_MODULE_H
#define CF_PYTHON_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL castfuse_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "castfuse/castfuse.h"

#include <stdio.h>
#include <string.h>

/* handles.c: errors, text, and the library's objects as capsules. */

/* Raises the exception that stands for `status`, with cf_last_error's message. */
PyObject *raise_status(cf_status status);
/* The same with a message of the extension's own, which it takes over. NULL is a failure before. */
PyObject *raise_message(cf_status status, PyObject *message);
/* Bytes that are not UTF-8 survive as surrogates. NULL text gives None. */
PyObject *text_object(const char *text);
/* Appends `item`, which may be NULL after a failure, and drops the reference to it. */
bool append_new(PyObject *list, PyObject *item);

/* Returns an op's result as `owned` does, or raises the error that it carries. */
cf_tensor *checked(cf_tensor *result);
/* These take over the reference, even when they fail. A NULL tensor is a failure before. */
PyObject *wrap_tensor(cf_tensor *tensor);
PyObject *wrap_device(cf_device *device);
/* Takes a call's results, as a list. An absent tensor becomes None. */
PyObject *wrap_all(cf_tensor **tensors, size_t count);
/* Converters for PyArg_ParseTuple's "O&". They borrow. */
int as_tensor(PyObject *handle, void *tensor);
int as_device(PyObject *handle, void *device);
/* Borrows the tensors of a tuple of handles, where None is NULL. Free it with PyMem_Free. */
cf_tensor **tensor_list(PyObject *handles, size_t *count);

/* interrupts.c: calls that may run a Loop without end. */

/* Starts zeroed. */
typedef struct long_call {
    PyObject *run_options; /* The caller's RunOptions, or NULL. */
    PyThreadState *thread;
    int64_t next_poll_ns;
    FILE *kernels; /* Where a profiled run lists them. */
} long_call;

/* Whether a signal handler has raised, or the RunOptions ask for the call to end. */
bool must_stop(const long_call *call);
/* Makes a tensor that the library has just returned the caller's, as it already is unless the
 * library has called back into Python. Every such tensor passes through here once. NULL stays NULL.
 */
cf_tensor *owned(cf_tensor *result);
/* Goes around such a call, with 1 and then -1. The thread must have a scope open. */
void count_open_scopes(int change);
/* Releases the GIL. The next two are called without it. */
void begin_long_call(long_call *call);
/* For the library's `cancelled`, with the long_call as its context. */
bool poll_for_stop(void *call);
/* Takes the GIL back. Fails with what stopped the call, or else with what `status` says. */
bool end_long_call(long_call *call, cf_status status);

/* loans.c: Python objects whose memory the library has borrowed. */

/* Keeps `owner` alive until end_loan is called with the result. */
void *begin_loan(PyObject *owner);
/* A cf_release_fn. It needs no GIL, because it only queues the loan for settle_loans. */
void end_loan(void *loan);
void settle_loans(void);

/* arrays.c: NumPy arrays to tensors and back. */

bool load_dtypes(PyObject *module);
/* Whether tensor_from_array takes `object` as it is. This one never raises. */
bool is_plain_array(PyObject *object, cf_dtype *dtype);
/* Borrows the memory of a plain array of `dtype`. Strings are copied. */
cf_tensor *tensor_from_array(cf_device *device, PyObject *array, cf_dtype dtype, unsigned flags);
/* The same for an object that Python code has made plain. */
cf_tensor *require_plain_array(cf_device *device, PyObject *object, unsigned flags);
/* Views the values of an evaluated tensor, and keeps it alive. Strings are copied. */
PyObject *array_from_tensor(cf_tensor *tensor, bool writable);

/* open.c: takes the arguments of Session._open. */

cf_session *open_model(PyObject *args);

/* session.c and run.c: the base class of InferenceSession. */

typedef struct session_object {
    PyObject_HEAD cf_session *session;
    size_t input_count, output_count;
    PyObject *input_index, *output_index; /* Each maps a name to its position. */
    bool profiled;                        /* Each run is reported to the subclass's _note_run. */
} session_object;

bool add_session_type(PyObject *module);
/* The session of an object of that class, once it has been opened. Also an "O&" converter. */
int as_session(PyObject *object, void *session);
/* As tensor_list, of a tuple that must have an entry for each of the session's inputs. */
cf_tensor **input_list(const cf_session *session, PyObject *handles);
PyObject *session_run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
/* As run, with a dict of the arrays that outputs are bound to. One that is fed too is donated. */
PyObject *session_run_bound(PyObject *self, PyObject *args);

/* function.c: an "O&" converter from a function's handle. It borrows. */

int as_function(PyObject *handle, void *function);

/* The module's functions, file by file. */
extern PyMethodDef bench_functions[], device_functions[], dlpack_functions[], drift_functions[],
    dump_functions[], function_functions[], profile_functions[], record_functions[],
    scan_functions[], tensor_functions[], weights_functions[];

#endif
