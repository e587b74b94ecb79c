/* Benchmarks and the regression gate. */
#include "module.h"

typedef struct {
    cf_bench_subject subject;
    PyObject *callable;
    cf_tensor **inputs;
    PyObject *error_type, *error, *traceback; /* The first that the callable raised. */
} contender;

/* Streams call this on threads of their own. */
static cf_status call_python(void *context) {
    contender *c = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallNoArgs(c->callable);
    cf_status status = result ? CF_OK : CF_ERR_CANCELLED;
    if (!result && !c->error_type) PyErr_Fetch(&c->error_type, &c->error, &c->traceback);
    PyErr_Clear();
    Py_XDECREF(result);
    PyGILState_Release(state);
    return status;
}

/* From (name, what, inputs, callable, device). `what` is a session, a function's handle or None,
 * and the callable may be None. It borrows them. */
static bool read_contender(PyObject *tuple, contender *c) {
    cf_bench_subject *s = &c->subject;
    PyObject *what, *handles;
    size_t count;
    if (!PyArg_ParseTuple(tuple, "sOOOO&", &s->name, &what, &handles, &c->callable, as_device,
                          &s->device))
        return false;
    if (c->callable != Py_None) {
        s->call = call_python;
        s->context = c;
    }
    if (what == Py_None) return true;
    if (PyCapsule_CheckExact(what))
        c->inputs = as_function(what, &s->function) ? tensor_list(handles, &count) : NULL;
    else
        c->inputs = as_session(what, &s->session) ? input_list(s->session, handles) : NULL;
    s->inputs = c->inputs;
    return c->inputs;
}

static int as_bench_options(PyObject *tuple, void *result) {
    cf_bench_options *options = result;
    int strict, plan_only;
    if (!PyArg_ParseTuple(tuple, "dddppiyy", &options->seconds, &options->budget_seconds,
                          &options->threshold, &strict, &plan_only, &options->streams,
                          &options->baseline_path, &options->save_path))
        return 0;
    options->fail_if_inconclusive = strict;
    options->plan_only = plan_only;
    if (!*options->baseline_path) options->baseline_path = NULL;
    if (!*options->save_path) options->save_path = NULL;
    return 1;
}

typedef struct {
    cf_bench *bench;
    bool passed;
    char *text, *markdown, *json;
    const char *warnings;
} outcome;

/* Every format, so that Python needs no handle on the report. */
static cf_status measure(const cf_bench_options *options, const cf_bench_subject *subject,
                         const cf_bench_subject *reference, outcome *out) {
    cf_status status = cf_bench_new(options, &out->bench);
    if (status == CF_OK)
        status = reference ? cf_bench_add_against(out->bench, subject, reference)
                           : cf_bench_add(out->bench, subject);
    if (status == CF_OK) status = cf_bench_judge(out->bench, &out->passed);
    if (status == CF_OK) status = cf_bench_render(out->bench, "text", &out->text);
    if (status == CF_OK) status = cf_bench_render(out->bench, "markdown", &out->markdown);
    if (status == CF_OK) status = cf_bench_render(out->bench, "json", &out->json);
    return status == CF_OK ? cf_bench_save(out->bench, &out->warnings) : status;
}

static PyObject *run_bench(cf_bench_options options, contender *both, bool paired) {
    outcome out = {0};
    long_call call = {0};
    options.cancelled = poll_for_stop;
    options.context = &call;
    begin_long_call(&call);
    cf_status status = measure(&options, &both[0].subject, paired ? &both[1].subject : NULL, &out);
    PyObject *result = end_long_call(&call, status)
                           ? Py_BuildValue("Nssss", PyBool_FromLong(out.passed), out.text,
                                           out.markdown, out.json, out.warnings)
                           : NULL;
    for (contender *c = both; c < both + 2; c++)
        if (c->error_type) PyErr_Restore(c->error_type, c->error, c->traceback);
    cf_free(out.text);
    cf_free(out.markdown);
    cf_free(out.json);
    cf_bench_free(out.bench);
    return result;
}

static PyObject *bench(PyObject *Py_UNUSED(module), PyObject *args) {
    cf_bench_options options = CF_BENCH_OPTIONS_INIT;
    contender both[] = {{.subject = CF_BENCH_SUBJECT_INIT}, {.subject = CF_BENCH_SUBJECT_INIT}};
    PyObject *subject, *reference;
    if (!PyArg_ParseTuple(args, "O&OO", as_bench_options, &options, &subject, &reference))
        return NULL;
    bool paired = reference != Py_None;
    bool ok = read_contender(subject, &both[0]) && (!paired || read_contender(reference, &both[1]));
    PyObject *result = ok ? run_bench(options, both, paired) : NULL;
    PyMem_Free(both[0].inputs);
    PyMem_Free(both[1].inputs);
    return result;
}

PyMethodDef bench_functions[] = {{"bench", bench, METH_VARARGS, NULL}, {0}};
