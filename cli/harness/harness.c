#include "cli/harness/harness.h"

#include "cli/files.h"
#include "cli/harness/baseline.h"
#include "cli/harness/compare.h"
#include "cli/harness/render.h"
#include "cli/harness/verdict.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {
    {"time", 0, "SECONDS", cli_as_seconds, offsetof(harness, seconds),
     "How long to measure each one, such as 5s or 200ms."},
    {"plan-only", 0, NULL, cli_as_flag, offsetof(harness, plan_only),
     "Take the plan metrics, and time nothing."},
    {"save", 0, "FILE", cli_as_text, offsetof(harness, save_path), "Write a baseline."},
    {"baseline", 'b', "FILE", cli_as_text, offsetof(harness, baseline_path),
     "Compare with a baseline, and exit with 1 on a regression."},
    {"fail-if-slower", 0, "PERCENT", cli_as_percent, offsetof(harness, threshold),
     "Time is a regression when its whole interval is slower than this. Default: 10%."},
    {"from", 0, "FILE", cli_as_text, offsetof(harness, from_path),
     "Show or compare what --save wrote earlier, and measure nothing."},
    {"format", 'f', "text|json|markdown", cli_as_choice, offsetof(harness, format),
     "Default: as the output file's name ends (.json, .md), or else text."},
    {"output", 'o', "FILE", cli_as_text, offsetof(harness, output_path),
     "Write the report here, not to standard output."},
    {0},
};

cli_group harness_group(harness *h, double default_seconds) {
    h->seconds = default_seconds;
    h->threshold = 0.1;
    h->format = CLI_UNSET;
    return (cli_group){"Measuring", options, h};
}

/* A file that cannot be read as a baseline may be a newer one, or no baseline at all. */
static bool may_save(const char *path) {
    if (!path || !cli_has_content(path)) return true;
    json_t *old = baseline_read(path);
    json_decref(old);
    return old || cli_fail("%s; it was left as it is, so remove it to save there", cli_error());
}

static bool output_spares(const harness *h, const char *path) {
    return !path || !h->output_path ||
           (strcmp(path, h->output_path) != 0 && !cli_same_file(path, h->output_path)) ||
           cli_fail("--output would overwrite the baseline %s", path);
}

static bool read_earlier_report(harness *h) {
    h->report = baseline_read(h->from_path);
    json_t *rows = report_at(h->report, "rows");
    json_object_del(h->report, "comparison");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_del(row, "comparison");
        if (h->plan_only && report_at(row, "plan")) {
            json_object_del(row, "rounds");
            json_object_del(row, "seconds");
        }
        /* The median is worked out anew, so that a script may pool the rounds of several runs. */
        measure_rounds rounds;
        if (report_get_rounds(row, &rounds)) report_set_rounds(row, &rounds);
    }
    return h->report;
}

bool harness_open(harness *h) {
    if (h->baseline_path && !(h->baseline = baseline_read(h->baseline_path))) return false;
    if (!may_save(h->save_path) || !output_spares(h, h->baseline_path) ||
        !output_spares(h, h->save_path) || !output_spares(h, h->from_path))
        return false;
    if (h->from_path) return read_earlier_report(h);
    if (!cli_device_new(&h->device_flags, &h->device)) return false;
    h->report = report_new(h->device);
    return true;
}

json_t *harness_add_row(harness *h, const char *name) {
    json_t *row = json_pack("{ss}", "name", cli_printable(name).text);
    json_array_append_new(report_at(h->report, "rows"), row);
    return row;
}

bool harness_measure(const harness *h, const char *name, const measure_subject *subjects,
                     size_t count, measure_rounds *rounds) {
    measure_settings settings = {name, h->seconds,
                                 (int)cf_device_get(h->device, CF_SETTING_THREADS)};
    return measure(&settings, subjects, count, rounds);
}

static harness_format chosen_format(const harness *h) {
    if (h->format != CLI_UNSET) return (harness_format)h->format;
    if (cli_ends_with(h->output_path, ".json")) return HARNESS_JSON;
    return cli_ends_with(h->output_path, ".md") ? HARNESS_MARKDOWN : HARNESS_TEXT;
}

static bool write_report(const json_t *report, harness_format format, const char *path) {
    char *text = format == HARNESS_JSON ? report_json(report)
                                        : render_report(report, format == HARNESS_MARKDOWN);
    bool ok = cli_write_file(path, text, strlen(text));
    free(text);
    return ok;
}

static void warn_of_noise(const json_t *report) {
    const json_t *rows = report_at(report, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        measure_rounds rounds;
        if (!report_get_rounds(json_array_get(rows, i), &rounds) || verdict_is_quiet(&rounds))
            continue;
        fprintf(stderr,
                "warning: other work took a CPU while %s ran, so comparisons with its saved time "
                "will be inconclusive\n",
                cli_printable(report_text(json_array_get(rows, i), "name")).text);
    }
}

static bool save(const harness *h, const json_t *measured, size_t regressions) {
    if (!h->save_path) return true;
    /* Otherwise a second try would pass. */
    if (regressions && h->baseline_path && cli_same_file(h->baseline_path, h->save_path)) {
        fprintf(stderr, "warning: %s was not replaced, because of the regression\n",
                cli_printable(h->save_path).text);
        return true;
    }
    warn_of_noise(measured);
    return write_report(measured, HARNESS_JSON, h->save_path);
}

static int conclude(harness *h) {
    if (!json_array_size(report_at(h->report, "rows"))) {
        cli_fail("there is nothing to report");
        return CLI_BAD_INPUT;
    }
    json_t *measured = json_deep_copy(h->report);
    bool ok = !h->baseline || compare_with_baseline(h->report, h->baseline, h->threshold);
    size_t regressions = compare_summarise(h->report, h->threshold);
    /* The report comes first, so that a baseline that cannot be saved does not lose it too. */
    ok = ok && write_report(h->report, chosen_format(h), h->output_path) &&
         save(h, measured, regressions);
    json_decref(measured);
    return !ok ? CLI_BAD_INPUT : regressions ? CLI_FINDING : CLI_SUCCESS;
}

int harness_close(harness *h, bool ok) {
    int status = ok ? conclude(h) : CLI_BAD_INPUT;
    json_decref(h->report);
    json_decref(h->baseline);
    cf_device_release(h->device);
    return status;
}
