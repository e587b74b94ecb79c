/* castfuse bench */
#include "castfuse/dump.h"
#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/harness/compare.h"
#include "cli/harness/harness.h"
#include "cli/harness/machine.h"
#include "cli/harness/plan_metrics.h"
#include "cli/values.h"

#include <math.h>
#include <string.h>

#define DEFAULT_SECONDS 2.0
/* Of the time for measuring, spent again to find the slowest kernels. */
#define PROFILE_SHARE 0.1

typedef struct {
    harness harness;
    cli_feed_flags feeds;
    const char *against;
} bench;

typedef struct {
    cli_model model;
    json_t *row;
} contender;

static const cli_help help = {
    "castfuse bench MODEL... [OPTIONS]",
    "Reports each model's load time, first run, median time, peak memory and slowest kernels.\n"
    "With --baseline it is a regression gate: it exits with 1 if the plan got worse, or if the\n"
    "time surely did. Where noise hides the answer it says \"inconclusive\", and exits with 0.",
    "  castfuse bench model.onnx --save baseline.json\n"
    "  castfuse bench model.onnx --baseline baseline.json --fail-if-slower 10% --format markdown\n"
    "  castfuse bench model_fp16.onnx --against model.onnx --shape batch=1,seq=128\n"};

static const cli_option options[] = {
    {"against", 'a', "MODEL", cli_as_text, offsetof(bench, against),
     "Time this model alternately with the one given, which is judged against it."},
    {0},
};

static bool run_model(void *context) {
    cf_scope *scope = cf_scope_open();
    bool ok = cli_model_run(context);
    cf_scope_close(scope);
    return ok;
}

/* Two runs can be compared only if they did the same amount of work. Dtypes are the model's own. */
static json_t *input_shapes(const cli_model *model) {
    cli_text shapes = {""};
    for (size_t i = 0; i < model->input_count; i++) {
        cli_text value = cli_show_value(model->inputs[i], false);
        const char *shape = strchr(value.text, '[');
        if (model->inputs[i])
            cli_append(&shapes, "%s%s", *shapes.text ? " " : "", shape ? shape : value.text);
    }
    return json_string(shapes.text);
}

static void set_number(json_t *row, const char *key, double value) {
    json_object_set_new(row, key, json_real(value));
}

static bool load(bench *b, const char *path, const char *name, contender *c) {
    cf_trim_memory();
    double resident = machine_reset_peak_memory(), start = machine_now();
    if (!cli_model_open(b->harness.device, path, &c->model)) return false;
    double load_seconds = machine_now() - start;
    if (!cli_feed(&c->model, &b->feeds)) return false;
    c->row = harness_add_row(&b->harness, name);
    json_object_set_new(c->row, "inputs", input_shapes(&c->model));
    if (b->harness.plan_only) return true;
    start = machine_now();
    if (!run_model(&c->model)) return false;
    set_number(c->row, "first_run_seconds", machine_now() - start);
    set_number(c->row, "load_seconds", load_seconds);
    double peak = fmax(0, machine_peak_memory() - resident);
    json_object_set_new(c->row, "peak_memory_bytes", json_integer((json_int_t)peak));
    return true;
}

static bool time_models(const bench *b, contender *contenders, size_t count) {
    measure_subject subjects[MEASURE_MOST_SUBJECTS];
    measure_rounds rounds[MEASURE_MOST_SUBJECTS];
    for (size_t i = 0; i < count; i++)
        subjects[i] = (measure_subject){run_model, &contenders[i].model, false};
    if (!harness_measure(&b->harness, contenders->model.path, subjects, count, rounds))
        return false;
    for (size_t i = 0; i < count; i++)
        report_set_rounds(contenders[i].row, &rounds[i]);
    return true;
}

static bool add_plan(const bench *b, const contender *c) {
    cf_dump_options asked = CF_DUMP_OPTIONS_INIT;
    asked.format = "json";
    if (!b->harness.plan_only)
        asked.profile_seconds = fmax(b->harness.seconds * PROFILE_SHARE, 1e-6);
    char *dump;
    if (cf_session_dump(c->model.session, c->model.inputs, &asked, &dump) != CF_OK)
        return cli_fail("%s: %s", c->model.path, cf_last_error());
    return plan_metrics_set(c->row, dump);
}

/* One model, or one and its rival. */
static bool bench_together(bench *b, const char *const *paths, size_t count) {
    contender contenders[MEASURE_MOST_SUBJECTS] = {0};
    cf_scope *scope = cf_scope_open();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        bool repeats = i > 0 && strcmp(paths[i], paths[0]) == 0;
        ok = load(b, paths[i], cli_print("%s%s", paths[i], repeats ? " (again)" : "").text,
                  &contenders[i]);
    }
    ok = ok && (b->harness.plan_only || time_models(b, contenders, count));
    for (size_t i = 0; ok && i < count; i++)
        ok = add_plan(b, &contenders[i]);
    if (ok && count > 1) compare_paired(contenders[0].row, contenders[1].row, b->harness.threshold);
    cf_scope_close(scope);
    for (size_t i = 0; i < count; i++)
        cli_model_close(&contenders[i].model);
    return ok;
}

static bool check_usage(const bench *b, cli_list models) {
    if (b->harness.from_path)
        return (!models.count && !b->against) ||
               cli_fail("--from measures nothing, so it takes no MODEL");
    if (!models.count) return cli_fail("bench needs a MODEL; see `castfuse bench --help`");
    if (b->against && (models.count > 1 || b->harness.baseline_path))
        return cli_fail("--against goes with one MODEL, and without --baseline");
    for (size_t i = 0; i < models.count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(models.at[i], models.at[j]) == 0)
                return cli_fail("%s is listed twice", models.at[i]);
    return true;
}

int cli_bench(int argc, char **argv) {
    bench b = {0};
    const cli_group groups[] = {harness_group(&b.harness, DEFAULT_SECONDS),
                                {"Two models", options, &b},
                                cli_feed_group(&b.feeds),
                                cli_device_group(&b.harness.device_flags),
                                {0}};
    cli_list models;
    bool ok = cli_parse(argc, argv, &help, groups, &models) && check_usage(&b, models);
    cli_device_for_models(&b.harness.device_flags);
    ok = ok && harness_open(&b.harness);
    for (size_t i = 0; ok && i < models.count; i++)
        ok = bench_together(&b, (const char *[]){models.at[i], b.against}, b.against ? 2 : 1);
    cli_feed_flags_free(&b.feeds);
    return harness_close(&b.harness, ok);
}
