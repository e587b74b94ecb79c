/* The suite's command line, which follows that of `castfuse bench`. */
#include "bench/run.h"

#include <argp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TIME = 256, BUDGET, PLAN_ONLY, SAVE, FROM, SLOWER, INCONCLUSIVE, SETTING };

static const struct argp_option options[] = {
    {"list", 'l', NULL, 0, "Print the names of the rows, and run nothing.", 0},
    {"time", TIME, "SECONDS", 0, "How long to measure each row at first. Default: 200ms.", 0},
    {"budget", BUDGET, "SECONDS", 0, "How long a row may take while noise hides its verdict.", 0},
    {"plan-only", PLAN_ONLY, NULL, 0, "Take the plan metrics, and time nothing.", 0},
    {"save", SAVE, "FILE", 0, "Write a baseline.", 0},
    {"baseline", 'b', "FILE", 0, "Compare with a baseline, and exit with 1 on a regression.", 0},
    {"fail-if-slower", SLOWER, "PERCENT", 0, "The threshold of time. Default: 10%.", 0},
    {"fail-if-inconclusive", INCONCLUSIVE, NULL, 0, "Also exit with 1 without an answer.", 0},
    {"from", FROM, "FILE", 0, "Show or compare what --save wrote, and measure nothing.", 0},
    {"format", 'f', "text|json|markdown", 0, "Default: as the output's name ends, or text.", 0},
    {"output", 'o', "FILE", 0, "Write the report here, not to standard output.", 0},
    {NULL, 0, NULL, 0, "The device, as for castfuse:", 1},
    {"threads", 't', "N", 0, "", 1},
    {"fusion", SETTING + CF_SETTING_FUSION, "off|on", 0, "", 1},
    {"executor", SETTING + CF_SETTING_EXECUTOR, "native|portable", 0, "", 1},
    {"isa", SETTING + CF_SETTING_ISA, "baseline|avx2|avx512", 0, "", 1},
    {"precision", SETTING + CF_SETTING_PRECISION, "exact|wide|headroom", 0, "", 1},
    {"memory-limit", SETTING + CF_SETTING_MEMORY_LIMIT, "SIZE", 0, "", 1},
    {0},
};

typedef struct {
    const char *suffix; /* NULL ends a table. */
    double factor;
} unit;

static const unit counts[] = {{"", 1}, {0}}, percents[] = {{"%", 0.01}, {0}};
static const unit times[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"min", 60}, {0}};
static const unit sizes[] = {{"", 1},       {"B", 1},        {"K", 0x1p10},   {"KiB", 0x1p10},
                             {"KB", 1e3},   {"M", 0x1p20},   {"MiB", 0x1p20}, {"MB", 1e6},
                             {"G", 0x1p30}, {"GiB", 0x1p30}, {"GB", 1e9},     {0}};

static const struct argp_option *option_of(int key) {
    const struct argp_option *option = options;
    while (option->key != key)
        option++;
    return option;
}

static double quantity(int key, const char *text, const unit *units, const char *example) {
    char *end;
    double value = strtod(text, &end);
    for (; units->suffix && end != text && value >= 0; units++)
        if (strcasecmp(end, units->suffix) == 0 && value * units->factor < 0x1p62)
            return value * units->factor;
    bench_stop("--%s expects a value such as %s, not '%s'", option_of(key)->name, example, text);
}

/* The position of `text` among the choices that the help lists. */
static int choice(int key, const char *text) {
    const struct argp_option *option = option_of(key);
    const char *word = option->arg;
    for (int i = 0; *word; i++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(word, text, length) == 0) return i;
        word += length + (word[length] == '|');
    }
    bench_stop("--%s expects one of %s, not '%s'", option->name, option->arg, text);
}

static void set(cf_device *device, int key, const char *text) {
    cf_setting setting = key == 't' ? CF_SETTING_THREADS : (cf_setting)(key - SETTING);
    double value = key == 't'                           ? quantity(key, text, counts, "2")
                   : setting == CF_SETTING_MEMORY_LIMIT ? quantity(key, text, sizes, "2G")
                                                        : choice(key, text);
    if (cf_device_set(device, setting, (int64_t)ceil(value)) != CF_OK)
        bench_stop("--%s: %s", option_of(key)->name, cf_last_error());
}

static error_t take(int key, char *text, struct argp_state *state) {
    static const char *const formats[] = {"text", "json", "markdown"};
    bench_arguments *a = state->input;
    switch (key) {
    case 'l': a->list = true; break;
    case TIME: a->asked.seconds = quantity(key, text, times, "200ms"); break;
    case BUDGET: a->asked.budget_seconds = quantity(key, text, times, "2s"); break;
    case PLAN_ONLY: a->asked.plan_only = true; break;
    case SAVE: a->asked.save_path = text; break;
    case 'b': a->asked.baseline_path = text; break;
    case SLOWER: a->asked.threshold = quantity(key, text, percents, "10%"); break;
    case INCONCLUSIVE: a->asked.fail_if_inconclusive = true; break;
    case FROM: a->asked.from_path = text; break;
    case 'f': a->format = formats[choice(key, text)]; break;
    case 'o': a->output_path = text; break;
    default:
        if (key != 't' && (key < SETTING || key > SETTING + CF_SETTING_MEMORY_LIMIT))
            return ARGP_ERR_UNKNOWN;
        set(a->device, key, text);
    }
    return 0;
}

bench_arguments bench_parse(int argc, char **argv) {
    static const struct argp parser = {
        options, take, "[FILTER...]",
        .doc = "Runs the rows whose names match any FILTER, a regular expression, or else all of "
               "them. Each row is timed turn by turn with its limit.\v"
               "Examples:\n"
               "  castfuse-bench '^casts/f16-' reductions --time 100ms\n"
               "  castfuse-bench --plan-only --baseline bench/plans.json"};
    bench_arguments a = {.asked = CF_BENCH_OPTIONS_INIT};
    a.asked.seconds = 0.2;
    if (cf_device_new(&a.device) != CF_OK) bench_stop("%s", cf_last_error());
    argp_err_exit_status = BENCH_BAD_INPUT;
    int first;
    argp_parse(&parser, argc, argv, 0, &first, &a);
    a.filters = argv + first;
    a.filter_count = argc - first;
    if (a.asked.fail_if_inconclusive && !a.asked.baseline_path)
        bench_stop("--fail-if-inconclusive needs --baseline");
    const char *ending = a.output_path ? strrchr(a.output_path, '.') : NULL;
    if (!a.format && ending && strcasecmp(ending, ".json") == 0) a.format = "json";
    if (!a.format && ending && strcasecmp(ending, ".md") == 0) a.format = "markdown";
    return a;
}
