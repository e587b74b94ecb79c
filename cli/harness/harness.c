#include "cli/harness/harness.h"

#include "cli/files.h"
#include "cli/harness/render.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {
    {"time", 0, "SECONDS", cli_as_seconds, offsetof(harness, seconds),
     "How long to measure each one, such as 5s or 200ms."},
    {"plan-only", 0, NULL, cli_as_flag, offsetof(harness, plan_only),
     "Take the plan metrics, and time nothing."},
    {"save", 0, "FILE", cli_as_text, offsetof(harness, save_path), "Write a baseline."},
    {"format", 'f', "table|json|markdown", cli_as_choice, offsetof(harness, format),
     "Default: table."},
    {"output", 'o', "FILE", cli_as_text, offsetof(harness, output_path),
     "Write the report here, not to standard output."},
    {0},
};

cli_group harness_group(harness *h, double default_seconds) {
    h->seconds = default_seconds;
    return (cli_group){"Measuring", options, h};
}

bool harness_open(harness *h) {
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

static bool write_report(const json_t *report, harness_format format, const char *path) {
    char *text = format == HARNESS_JSON ? report_json(report)
                                        : render_report(report, format == HARNESS_MARKDOWN);
    bool ok = cli_write_file(path, text, strlen(text));
    free(text);
    return ok;
}

int harness_close(harness *h, bool ok) {
    ok = ok && (!h->save_path || write_report(h->report, HARNESS_JSON, h->save_path)) &&
         write_report(h->report, (harness_format)h->format, h->output_path);
    json_decref(h->report);
    cf_device_release(h->device);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}
