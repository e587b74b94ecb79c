/* A row's way from its recorded graph to its entry in the report. */
#include "bench/run.h"
#include "bench/suite.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS = 16, ALIGNMENT = 64, SMALLEST_SHARED_COPY = 128 << 10 };

typedef struct {
    bench_fn *call;
    void *context;
} timed_call;

struct bench_row {
    char name[256];
    cf_scope *scope;
    uint64_t seed;
    size_t input_count, output_count;
    cf_tensor *values[MOST_PORTS], *inputs[MOST_PORTS], *outputs[MOST_PORTS];
    void *in[MOST_PORTS], *out[MOST_PORTS];
    cf_function *function;
    timed_call subject, limit;
    const char *limit_name, *unit;
    bool limit_has_own_threads, limit_agrees;
    double tolerance, work;
    char *copy; /* For the memcpy limit: its source, then its target. */
    size_t copy_bytes;
};

static bench_row current;

void bench_check(cf_status status) {
    if (status != CF_OK) bench_stop("%s: %s", current.name, cf_last_error());
}

int bench_threads(void) { return (int)cf_device_get(bench_device(), CF_SETTING_THREADS); }

bench_row *bench_begin(const char *format, ...) {
    current = (bench_row){0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current.name, sizeof current.name, format, arguments);
    va_end(arguments);
    if (!bench_selects(current.name)) return NULL;
    current.scope = cf_scope_open();
    return &current;
}

cf_tensor *bench_random(cf_dtype dtype, cf_dims shape) {
    cf_device *device = bench_device();
    uint64_t seed = ++current.seed;
    if (cf_dtype_is_float(dtype))
        return cf_cast(cf_random_normal(device, CF_F32, shape, 0, 1, seed), dtype);
    if (!cf_dtype_holds(dtype, CF_U8) && dtype != CF_I8)
        return cf_random(device, dtype, shape, seed);
    return cf_random_uniform(device, dtype, shape, cf_int(0), cf_int(120), seed);
}

cf_tensor *bench_input(bench_row *row, cf_tensor *values) {
    bench_check(cf_tensor_status(values));
    if (row->input_count == MOST_PORTS) bench_stop("%s: too many inputs", row->name);
    row->values[row->input_count] = values;
    return row->inputs[row->input_count++] =
               cf_placeholder(bench_device(), cf_tensor_dtype(values), cf_tensor_shape(values));
}

void bench_output(bench_row *row, cf_tensor *result) {
    bench_check(cf_tensor_status(result));
    if (row->output_count == MOST_PORTS) bench_stop("%s: too many outputs", row->name);
    row->outputs[row->output_count++] = result;
}

void bench_call(bench_row *row, bench_fn *call, void *context) {
    row->subject = (timed_call){call, context};
}

void bench_limit(bench_row *row, const char *name, bench_fn *call, void *context) {
    row->limit_name = name;
    row->limit = (timed_call){call, context};
}

static void copy_on_all_threads(const void *const *in, void *const *out, void *context) {
    (void)in, (void)out;
    const bench_row *row = context;
    size_t bytes = row->copy_bytes, parts = bytes < SMALLEST_SHARED_COPY ? 1 : bench_threads();
    if (parts == 1) {
        memcpy(row->copy + bytes, row->copy, bytes);
        return;
    }
#pragma omp parallel for num_threads(parts) schedule(static)
    for (size_t part = 0; part < parts; part++) {
        size_t start = bytes * part / parts, end = bytes * (part + 1) / parts;
        memcpy(row->copy + bytes + start, row->copy + start, end - start);
    }
}

void bench_limit_memcpy(bench_row *row) { bench_limit(row, "memcpy", copy_on_all_threads, row); }

void bench_limit_has_own_threads(bench_row *row) { row->limit_has_own_threads = true; }

void bench_limit_agrees(bench_row *row, double tolerance) {
    row->limit_agrees = true;
    row->tolerance = tolerance;
}

void bench_work(bench_row *row, double amount, const char *unit) {
    row->work = amount;
    row->unit = unit;
}

/* Its pages are touched, so that no timed call pays for them. */
static void *new_memory(size_t bytes) {
    size_t padded = (bytes / ALIGNMENT + 1) * ALIGNMENT;
    void *memory = aligned_alloc(ALIGNMENT, padded);
    if (!memory) bench_stop("%s: out of memory", current.name);
    return memset(memory, 1, padded);
}

static void fill_memory(bench_row *row) {
    size_t total = 0;
    for (size_t i = 0; i < row->input_count; i++) {
        size_t bytes = cf_tensor_bytes(row->values[i]);
        row->in[i] = new_memory(bytes);
        bench_check(cf_read(row->values[i], row->in[i], bytes));
        total += bytes;
    }
    for (size_t i = 0; i < row->output_count; i++) {
        row->out[i] = new_memory(cf_tensor_bytes(row->outputs[i]));
        total += cf_tensor_bytes(row->outputs[i]);
    }
    if (!row->unit) bench_work(row, (double)total, "B");
    if (row->limit.call != copy_on_all_threads) return;
    row->copy_bytes = total / 2;
    row->copy = new_memory(total);
}

static cf_status run_job(void *context) {
    const timed_call *work = context;
    work->call((const void *const *)current.in, current.out, work->context);
    return CF_OK;
}

static cf_status run_function(void *context) {
    const bench_row *row = context;
    return cf_function_run(row->function, (const void *const *)row->in, row->out);
}

static cf_tensor *copy_of_output(const bench_row *row, size_t index) {
    const cf_tensor *like = row->outputs[index];
    cf_tensor *copy =
        cf_from_data(bench_device(), cf_tensor_dtype(like), cf_tensor_shape(like), row->out[index]);
    return cf_cast(copy, CF_F64);
}

/* A limit that computed something else would be no limit. */
static void check_agreement(bench_row *row, const cf_bench_subject *subject) {
    cf_scope *scope = cf_scope_open();
    cf_tensor *ours[MOST_PORTS];
    bench_check(subject->call(subject->context));
    for (size_t i = 0; i < row->output_count; i++) {
        ours[i] = copy_of_output(row, i);
        memset(row->out[i], 0xff, cf_tensor_bytes(row->outputs[i]));
    }
    run_job(&row->limit);
    for (size_t i = 0; i < row->output_count; i++) {
        cf_tensor *gap = cf_abs(cf_sub(copy_of_output(row, i), ours[i]));
        cf_tensor *relative = cf_div(gap, cf_add(cf_abs(ours[i]), cf_float(1)));
        double worst;
        bench_check(cf_read(cf_max(relative, CF_NO_DIMS, false), &worst, sizeof worst));
        if (!(worst <= row->tolerance))
            bench_stop("%s: output %zu of %s differs by %g", row->name, i, row->limit_name, worst);
    }
    cf_scope_close(scope);
}

static void add_to_report(bench_row *row) {
    cf_bench_subject subject = CF_BENCH_SUBJECT_INIT;
    subject.name = row->name;
    subject.function = row->function;
    subject.device = bench_device();
    subject.call = row->function ? run_function : run_job;
    subject.context = row->function ? (void *)row : &row->subject;
    if (!bench_is_plan_only()) {
        fill_memory(row);
        subject.work = row->work;
        subject.unit = row->unit;
    }
    if (bench_is_plan_only() || !row->limit.call) {
        bench_check(cf_bench_add(bench_report(), &subject));
        return;
    }
    if (row->limit_agrees) check_agreement(row, &subject);
    cf_bench_subject limit = CF_BENCH_SUBJECT_INIT;
    limit.name = row->limit_name;
    limit.device = bench_device();
    limit.call = run_job;
    limit.context = &row->limit;
    limit.own_threads = row->limit_has_own_threads;
    bench_check(cf_bench_add_beside(bench_report(), &subject, &limit));
}

void bench_end(bench_row *row) {
    if (!row->subject.call)
        bench_check(cf_function_new(row->inputs, row->input_count, row->outputs, row->output_count,
                                    &row->function));
    if (row->function || !bench_is_plan_only()) add_to_report(row);
    for (size_t i = 0; i < MOST_PORTS; i++) {
        free(row->in[i]);
        free(row->out[i]);
    }
    free(row->copy);
    cf_function_release(row->function);
    cf_scope_close(row->scope);
}
