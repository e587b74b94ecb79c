/* castfuse bench */
#include "castfuse/bench.h"

#include "cli/clock.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/other_build.h"
#include "cli/step.h"
#include "cli/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    cf_bench_options asked;
    cli_feed_flags feeds;
    cli_device_flags device_flags;
    const char *against, *against_build, *output_path;
    int64_t format, streams;
    bool saves_to_output;

    cf_device *device;
    cf_bench *report;
} bench;

static const cli_help help = {
    "castfuse bench MODEL... [OPTIONS]",
    "Reports each model's load time, first run, times, peak memory and slowest kernels.\n"
    "With --baseline it is a regression gate: it exits with 1 if the plan got worse, or if the\n"
    "time surely did. Where noise hides the answer it measures on, and in the end says\n"
    "\"inconclusive\".",
    "  castfuse bench model.onnx --save baseline.json\n"
    "  castfuse bench model.onnx --baseline baseline.json --fail-if-slower 10% --format markdown\n"
    "  castfuse bench model_fp16.onnx --against model.onnx --shape batch=1,seq=128\n"
    "  castfuse bench model.onnx --against-build old/bin/castfuse\n"};

#define ASKED(field) offsetof(bench, asked.field)

static const cli_option measuring[] = {
    {"time", 0, "SECONDS", cli_as_seconds, ASKED(seconds),
     "How long to measure each one at first, such as 5s or 200ms. Default: 2s."},
    {"budget", 0, "SECONDS", cli_as_seconds, ASKED(budget_seconds),
     "How long a measurement may go on while noise hides its verdict. Default: eight times as long "
     "as it took at first."},
    {"streams", 0, "N", cli_as_count, offsetof(bench, streams),
     "Also measure the throughput of N threads that run the model at once."},
    {"plan-only", 0, NULL, cli_as_flag, ASKED(plan_only),
     "Take the plan metrics, and time nothing."},
    {"save", 0, "FILE", cli_as_text, ASKED(save_path), "Write a baseline."},
    {"from", 0, "FILE", cli_as_text, ASKED(from_path),
     "Show or compare what --save wrote earlier, and measure nothing."},
    {"format", 'f', "text|json|markdown", cli_as_choice, offsetof(bench, format),
     "Default: as the output file's name ends (.json, .md), or else text."},
    {"output", 'o', "FILE", cli_as_text, offsetof(bench, output_path),
     "Write the report here, not to standard output."},
    {0},
};

static const cli_option comparing[] = {
    {"baseline", 'b', "FILE", cli_as_text, ASKED(baseline_path),
     "Compare with a baseline, and exit with 1 on a regression."},
    {"against", 'a', "MODEL", cli_as_text, offsetof(bench, against),
     "Time this model turn by turn with the one given, which is judged against it."},
    {"against-build", 0, "PROGRAM", cli_as_text, offsetof(bench, against_build),
     "Time each model turn by turn in this castfuse and in that one, which it is judged against."},
    {"fail-if-slower", 0, "PERCENT", cli_as_percent, ASKED(threshold),
     "Time is a regression when its whole interval is slower than this, twice. Default: 10%."},
    {"fail-if-inconclusive", 0, NULL, cli_as_flag, ASKED(fail_if_inconclusive),
     "Also exit with 1 when there is no answer."},
    {0},
};

static void show_progress(void *context, const char *name, double share) {
    enum { WIDTH = 24 };
    (void)context;
    char bar[WIDTH + 1] = {0};
    for (int i = 0; i < WIDTH; i++)
        bar[i] = i < share * WIDTH ? '#' : '-';
    fputs("\r\033[K", stderr);
    if (share < 1) fprintf(stderr, "[%s] %3.0f%% %.44s", bar, share * 100, name);
}

/* `line` scans one of /proc/self/status. 0 where there is none. */
static int64_t status_bytes(const char *line) {
    FILE *file = fopen("/proc/self/status", "re");
    if (!file) return 0;
    char text[512];
    long long kibibytes = 0;
    while (fgets(text, sizeof text, file) && sscanf(text, line, &kibibytes) != 1)
        continue;
    fclose(file);
    return kibibytes * 1024;
}

static void reset_peak_memory(void) {
    cf_trim_memory();
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (!file) return;
    fputs("5", file);
    fclose(file);
}

static bool load(const bench *b, const char *path, cli_model *model, cf_bench_subject *subject) {
    reset_peak_memory();
    int64_t resident = status_bytes("VmRSS: %lld");
    double start = cli_now();
    if (!cli_model_open(b->device, path, model)) return false;
    subject->load_seconds = cli_now() - start;
    if (!cli_feed(model, &b->feeds)) return false;
    subject->session = model->session;
    subject->inputs = model->inputs;
    if (model->step) {
        if (b->streams) return cli_fail("--streams takes ONNX models, not %s", path);
        subject->function = cli_step_function(model->step);
        subject->call = cli_step_run;
        subject->context = model->step;
    }
    if (b->asked.plan_only) return true;
    cf_scope *scope = cf_scope_open();
    start = cli_now();
    bool ok = cli_model_run(model);
    cf_scope_close(scope);
    subject->first_run_seconds = cli_now() - start;
    int64_t peak = status_bytes("VmHWM: %lld");
    subject->peak_memory_bytes = peak > resident ? peak - resident : 0;
    return ok;
}

static bool bench_model(const bench *b, const char *path) {
    cli_model model = {0}, rival = {0};
    cf_bench_subject subject = CF_BENCH_SUBJECT_INIT, reference = CF_BENCH_SUBJECT_INIT;
    cli_text again = cli_print("%s (again)", path);
    subject.name = path;
    reference.name = b->against && strcmp(b->against, path) == 0 ? again.text : b->against;
    cf_scope *scope = cf_scope_open();
    bool ok = load(b, path, &model, &subject) &&
              (b->against ? load(b, b->against, &rival, &reference) &&
                                cli_ok(cf_bench_add_against(b->report, &subject, &reference))
                          : cli_ok(cf_bench_add(b->report, &subject)));
    cf_scope_close(scope);
    cli_model_close(&model);
    cli_model_close(&rival);
    return ok;
}

/* Our own turns are processes too, so that the two builds differ in nothing else. */
static bool bench_builds(const bench *b, const char *path) {
    const char *programs[] = {"/proc/self/exe", b->against_build};
    const char *models[] = {path, b->against ? b->against : path};
    cli_text other = cli_print("%s (%s)", models[1], b->against_build);
    cli_build builds[2];
    cf_bench_subject subjects[] = {CF_BENCH_SUBJECT_INIT, CF_BENCH_SUBJECT_INIT};
    for (size_t i = 0; i < 2; i++) {
        builds[i] = (cli_build){programs[i], models[i], &b->feeds, b->device_flags,
                                .plan_only = b->asked.plan_only};
        subjects[i].name = i ? other.text : path;
        subjects[i].take_turn = cli_build_take_turn;
        subjects[i].context = &builds[i];
    }
    setenv("TERM", "dumb", 1); /* Or each turn would draw its own bar over ours. */
    cf_status status = cf_bench_add_against(b->report, &subjects[0], &subjects[1]);
    free(builds[0].report);
    free(builds[1].report);
    return !builds[0].failed && !builds[1].failed && cli_ok(status);
}

static bool output_spares(const bench *b, const char *path) {
    return !path || !b->output_path ||
           (strcmp(path, b->output_path) != 0 && !cli_same_file(path, b->output_path)) ||
           cli_fail("--output would overwrite the baseline %s", path);
}

static bool check_usage(const bench *b, cli_list models) {
    const cf_bench_options *asked = &b->asked;
    if (!output_spares(b, asked->baseline_path) || !output_spares(b, asked->save_path) ||
        !output_spares(b, asked->from_path))
        return false;
    if (asked->from_path)
        return (!models.count && !b->against && !b->against_build) ||
               cli_fail("--from measures nothing, so it takes no MODEL");
    if (!models.count) return cli_fail("bench needs a MODEL; see `castfuse bench --help`");
    if (b->against && (models.count > 1 || asked->baseline_path))
        return cli_fail("--against goes with one MODEL, and without --baseline");
    if (b->against_build && (asked->baseline_path || b->streams))
        return cli_fail("--against-build goes without --baseline and --streams");
    if (asked->fail_if_inconclusive && !asked->baseline_path && !b->against && !b->against_build)
        return cli_fail("--fail-if-inconclusive needs --baseline, --against or --against-build");
    for (size_t i = 0; i < models.count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(models.at[i], models.at[j]) == 0)
                return cli_fail("%s is listed twice", models.at[i]);
    return true;
}

static bool open_report(bench *b) {
    cf_bench_options asked = b->asked;
    asked.streams = (int)fmin((double)b->streams, INT32_MAX);
    if (cli_is_terminal(STDERR_FILENO)) asked.progress = show_progress;
    b->saves_to_output = asked.save_path && (cli_is_standard_output(asked.save_path) ||
                                             cli_same_file(asked.save_path, "/dev/stdout"));
    if (b->saves_to_output) asked.save_path = NULL;
    cli_device_flags flags = b->device_flags;
    cli_device_for_models(&flags);
    return cli_ok(cf_bench_new(&asked, &b->report)) && cli_device_new(&flags, &b->device);
}

static bool write_as(const bench *b, const char *format, const char *path) {
    char *text;
    bool ok = cli_ok(cf_bench_render(b->report, format, &text)) &&
              cli_write_file(path, text, strlen(text));
    cf_free(text);
    return ok;
}

static const char *chosen_format(const bench *b) {
    static const char *const formats[] = {"text", "json", "markdown"};
    if (b->format != CLI_UNSET) return formats[b->format];
    if (cli_ends_with(b->output_path, ".json")) return "json";
    return cli_ends_with(b->output_path, ".md") ? "markdown" : "text";
}

/* The report comes first, so that a baseline that cannot be saved does not lose it too. */
static int conclude(const bench *b) {
    bool passed;
    const char *warnings = "";
    bool ok = cli_ok(cf_bench_judge(b->report, &passed)) &&
              write_as(b, chosen_format(b), b->output_path) &&
              (b->saves_to_output ? write_as(b, "baseline", NULL)
                                  : cli_ok(cf_bench_save(b->report, &warnings)));
    fputs(warnings, stderr);
    return !ok ? CLI_BAD_INPUT : passed ? CLI_SUCCESS : CLI_FINDING;
}

int cli_bench(int argc, char **argv) {
    bench b = {.asked = CF_BENCH_OPTIONS_INIT, .format = CLI_UNSET};
    const cli_group groups[] = {{"Measuring", measuring, &b},
                                {"Comparing", comparing, &b},
                                cli_feed_group(&b.feeds),
                                cli_device_group(&b.device_flags),
                                {0}};
    cli_list models;
    bool ok =
        cli_parse(argc, argv, &help, groups, &models) && check_usage(&b, models) && open_report(&b);
    for (size_t i = 0; ok && i < models.count; i++)
        ok = b.against_build ? bench_builds(&b, models.at[i]) : bench_model(&b, models.at[i]);
    int status = ok ? conclude(&b) : CLI_BAD_INPUT;
    cli_feed_flags_free(&b.feeds);
    cf_bench_free(b.report);
    cf_device_release(b.device);
    return status;
}
