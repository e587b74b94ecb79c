#include "gate/subject.h"

#include "castfuse/dump.h"
#include "core/memory.h"
#include "core/sized.h"
#include "dump/arithmetic.h"
#include "exec/tracer.h"
#include "gate/baseline.h"
#include "gate/plan_metrics.h"
#include "gate/report.h"
#include "onnx/session.h"
#include "ops/function.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static cf_status check(const cf_bench_subject *s, bool plan_only) {
    if (!s->name || !*s->name) return cf_fail(CF_ERR_ARGUMENT, "bench: a subject needs a name");
    bool has_plan = s->function || s->session;
    const char *fault = NULL;
    if (s->take_turn ? has_plan || s->call : s->function && s->session)
        fault = "is more than one of a function, a session and another process";
    else if (!has_plan && !s->take_turn && !(s->call && s->device))
        fault = "needs a function, a session, or a call with its device";
    else if (plan_only && !has_plan && !s->take_turn)
        fault = "has no plan, so it can only be timed";
    else if (!s->inputs &&
             (s->session ? cf_session_input_count(s->session) > 0
                         : s->function && s->function->input_count && !s->call && !plan_only))
        fault = "needs its inputs";
    else if (!isfinite(s->work + s->load_seconds + s->first_run_seconds))
        fault = "has a figure that is not finite";
    return fault ? cf_fail(CF_ERR_ARGUMENT, "bench: '%s' %s", s->name, fault) : CF_OK;
}

static void add_shape(cf_line *line, cf_tensor *input) {
    if (cf_tensor_is_sequence(input)) {
        cf_line_add(line, "a sequence of %zu", cf_sequence_length(input));
        return;
    }
    cf_dims shape = cf_tensor_shape(input);
    cf_line_add(line, "[");
    for (int axis = 0; axis < shape.count; axis++)
        cf_line_add(line, "%s%" PRId64, axis ? "," : "", shape.at[axis]);
    cf_line_add(line, "]");
}

/* Two runs can be compared only if they did the same amount of work. Dtypes are the subject's own.
 */
static cf_line input_shapes(const cf_subject *s) {
    cf_line shapes = {""};
    for (size_t i = 0; i < s->input_count; i++) {
        if (!s->given.inputs[i]) continue;
        if (*shapes.text) cf_line_add(&shapes, " ");
        add_shape(&shapes, s->given.inputs[i]);
    }
    return shapes;
}

static cf_status describe(const cf_subject *s) {
    const cf_bench_subject *given = &s->given;
    if (given->session || (given->function && given->inputs))
        CF_TRY(cf_tree_put(s->row, "inputs", json_string(input_shapes(s).text)));
    if (given->function && given->inputs)
        CF_TRY(cf_tree_put(s->row, "kind", json_string("function")));
    if (given->first_run_seconds > 0) {
        CF_TRY(cf_tree_put(s->row, "first_run_seconds", json_real(given->first_run_seconds)));
        CF_TRY(cf_tree_put(s->row, "load_seconds", json_real(given->load_seconds)));
        CF_TRY(cf_tree_put(s->row, "peak_memory_bytes", json_integer(given->peak_memory_bytes)));
    }
    if (given->unit)
        CF_TRY(cf_tree_put(
            s->row, "work",
            json_pack("{sf ss}", "amount", given->work, "unit", cf_line_plain(given->unit).text)));
    const cf_device *device = given->session    ? cf_session_device(given->session)
                              : given->function ? given->function->device
                                                : given->device;
    return cf_row_set_conditions(s->row, device, given->session);
}

/* The other process's report, which has one row or more. NULL on failure. */
static json_t *report_from_elsewhere(const cf_subject *s, double seconds) {
    const char *text = NULL;
    cf_status status = s->given.take_turn(s->given.context, seconds, &text);
    json_t *report = status == CF_OK ? cf_baseline_parse(text ? text : "", text ? strlen(text) : 0,
                                                         s->given.name)
                                     : NULL;
    if (status != CF_OK)
        cf_fail(status, "bench: '%s' could not take its turn", s->given.name);
    else if (!report)
        cf_malformed("bench: the report of '%s': %s", s->given.name, cf_last_error());
    return report;
}

/* The first turn only says what the other process runs, and warms the caches of its files. */
static cf_status describe_from_elsewhere(const cf_subject *s) {
    static const char *const keys[] = {
        "inputs", "kind", "first_run_seconds", "load_seconds", "peak_memory_bytes", "plan"};
    json_t *report = report_from_elsewhere(s, 0);
    if (!report) return cf_last_status();
    const json_t *row = json_array_get(cf_tree_at(report, "rows"), 0);
    cf_status status = cf_row_copy_conditions(s->row, report);
    for (size_t i = 0; i < CF_COUNT(keys) && status == CF_OK; i++)
        if (cf_tree_at(row, keys[i]))
            status = cf_tree_put(s->row, keys[i], json_incref(cf_tree_at(row, keys[i])));
    json_decref(report);
    return status;
}

static cf_status turn_elsewhere(void *context, double slice, double *seconds) {
    const cf_subject *s = context;
    json_t *report = report_from_elsewhere(s, slice);
    if (!report) return cf_last_status();
    cf_rounds rounds;
    bool timed = cf_row_get_rounds(json_array_get(cf_tree_at(report, "rows"), 0), &rounds);
    json_decref(report);
    if (!timed)
        return cf_fail(CF_ERR_FORMAT, "bench: the report of '%s' has no times", s->given.name);
    *seconds = cf_stats_middle(rounds.series[ROUND_SECONDS], rounds.count);
    return CF_OK;
}

cf_status cf_subject_open(const cf_bench_subject *given, const cf_bench_options *options,
                          cf_subject *s) {
    *s = (cf_subject){.given = CF_BENCH_SUBJECT_INIT};
    if (!given ||
        !cf_read_sized(&s->given, given, CF_SIZE_THROUGH(cf_bench_subject, peak_memory_bytes)))
        return cf_fail(CF_ERR_ARGUMENT, "bench: a subject must start from CF_BENCH_SUBJECT_INIT");
    CF_TRY(check(&s->given, options->plan_only));
    const cf_function *function = s->given.function;
    if (s->given.take_turn && options->streams)
        return cf_fail(CF_ERR_ARGUMENT, "bench: streams cannot be measured in another process");
    s->input_count =
        function ? (size_t)function->input_count : cf_session_input_count(s->given.session);
    s->output_count =
        function ? (size_t)function->output_count : cf_session_output_count(s->given.session);
    s->row = json_object();
    CF_TRY(cf_tree_put(s->row, "name", json_string(cf_line_plain(s->given.name).text)));
    return s->given.take_turn ? describe_from_elsewhere(s) : describe(s);
}

void cf_subject_close(cf_subject *s) { json_decref(s->row); }

bool cf_subject_has_outputs(const cf_subject *s) {
    return (s->given.function || s->given.session) && (s->given.inputs || !s->input_count);
}

cf_status cf_subject_run(const cf_subject *s, cf_tensor **outputs) {
    cf_status status = s->given.function
                           ? cf_function_call(s->given.function, s->given.inputs, outputs)
                           : cf_session_run(s->given.session, s->given.inputs, outputs, NULL);
    return status == CF_OK ? CF_OK : cf_fail(status, "%s: %s", s->given.name, cf_last_error());
}

static cf_status run_and_discard(void *context) {
    const cf_subject *s = context;
    cf_tensor *few[16];
    cf_tensor **outputs =
        s->output_count <= CF_COUNT(few) ? few : cf_calloc(s->output_count, sizeof *outputs);
    if (!outputs) return CF_ERR_MEMORY;
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_subject_run(s, outputs);
    cf_scope_close(scope);
    if (outputs != few) cf_free(outputs);
    return status;
}

static cf_status call_given(void *context) {
    const cf_bench_subject *given = context;
    cf_status status = given->call(given->context);
    if (status == CF_OK) return CF_OK;
    return cf_fail(status, "%s: its call failed%s%s", given->name,
                   cf_last_status() == status ? ": " : "",
                   cf_last_status() == status ? cf_last_error() : "");
}

void cf_subject_make_runner(cf_subject *s, cf_runner *runner) {
    runner->own_threads = s->given.own_threads || s->given.take_turn;
    runner->context = s->given.call ? (void *)&s->given : s;
    if (s->given.take_turn)
        runner->take_turn = turn_elsewhere;
    else
        runner->call = s->given.call ? call_given : run_and_discard;
}

typedef struct {
    cf_tracer tracer;
    double arithmetic;
} tally;

static int ignore_plan(cf_tracer *self, const cf_program *program, const cf_frame *frame) {
    (void)self, (void)program, (void)frame;
    return 0;
}

static void count_steps(cf_tracer *self, int number, const cf_plan *plan, int first, int end,
                        int64_t start) {
    (void)number, (void)start;
    for (int i = first; i < end; i++)
        ((tally *)self)->arithmetic += (double)cf_step_arithmetic(plan, &plan->steps[i]);
}

/* The first run also computes constants. Several follow, since two random draws may agree. */
static cf_status count_whole_runs(cf_subject *s, const cf_bench_options *options) {
    enum { RUNS = 3 };
    json_t *plan = cf_tree_at(s->row, "plan");
    CF_TRY(run_and_discard(s));
    for (int run = 0; run < RUNS; run++) {
        CF_TRY(cf_bench_poll(options));
        tally count = {{ignore_plan, count_steps}, 0};
        cf_tracer *outer = cf_tracer_swap(&count.tracer);
        cf_status status = run_and_discard(s);
        cf_tracer_swap(outer);
        CF_TRY(status);
        double total = fmin(count.arithmetic, 1e18);
        if (run && total != cf_tree_number(plan, "arithmetic"))
            return cf_tree_put(plan, "varies", json_true());
        CF_TRY(cf_tree_put(plan, "arithmetic", json_integer((json_int_t)total)));
    }
    return CF_OK;
}

cf_status cf_subject_add_plan(cf_subject *s, const cf_bench_options *options,
                              double profile_seconds) {
    const cf_bench_subject *given = &s->given;
    if (!given->function && !given->session) return CF_OK;
    cf_dump_options asked = CF_DUMP_OPTIONS_INIT;
    asked.format = "json";
    asked.profile_seconds = cf_subject_has_outputs(s) ? profile_seconds : 0;
    asked.cancelled = options->cancelled;
    asked.context = options->context;
    char *dump;
    cf_status status = given->function
                           ? cf_function_dump(given->function, given->inputs, &asked, &dump)
                           : cf_session_dump(given->session, given->inputs, &asked, &dump);
    if (status != CF_OK) return cf_fail(status, "%s: %s", given->name, cf_last_error());
    status = cf_plan_metrics_set(s->row, dump);
    bool has_more_plans = given->session && strstr(dump, "\"" CF_RECORDED_AT_EACH_RUN);
    cf_free(dump);
    return status == CF_OK && has_more_plans ? count_whole_runs(s, options) : status;
}
