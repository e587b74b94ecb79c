#include "cli/harness/report.h"

#include "cli/device.h"
#include "cli/harness/machine.h"

#include <stdlib.h>
#include <string.h>

static const char *const series_names[ROUND_SERIES] = {"seconds", "compute", "memory", "waiting"};

json_t *report_new(const cf_device *device) {
    return json_pack("{ss si si ss so s{ss ss ss ss} s[]}", "format", REPORT_FORMAT, "version",
                     REPORT_VERSION, "planner_revision", cf_planner_revision(), "cpu",
                     machine_cpu().text, "settings", cli_device_settings(device), "build",
                     "version", cf_version(), "type", CLI_BUILD_TYPE, "compiler", CLI_COMPILER,
                     "allocator", cf_allocator_name(), "rows");
}

json_t *report_at(const json_t *tree, const char *path) {
    for (;;) {
        size_t length = strcspn(path, ".");
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)length, path);
        json_t *member = json_object_get(tree, key);
        if (!path[length]) return member;
        tree = member;
        path += length + 1;
    }
}

double report_number(const json_t *tree, const char *path) {
    return json_number_value(report_at(tree, path));
}

const char *report_text(const json_t *tree, const char *path) {
    const char *text = json_string_value(report_at(tree, path));
    return text ? text : "";
}

double report_planner_revision(const json_t *report) {
    const json_t *revision = report_at(report, "planner_revision");
    return revision ? json_number_value(revision) : 1;
}

void report_note(json_t *notes, const char *format, ...) {
    cli_text line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    json_array_append_new(notes, json_string(cli_printable(line.text).text));
}

json_t *report_estimate(stats_estimate estimate) {
    return json_pack("{sf sf sf}", "value", estimate.value, "low", estimate.low, "high",
                     estimate.high);
}

void report_set_rounds(json_t *row, const measure_rounds *rounds) {
    json_t *all = json_object();
    for (int series = 0; series < ROUND_SERIES; series++) {
        json_t *values = json_array();
        for (size_t i = 0; i < rounds->count; i++)
            json_array_append_new(values, json_real(rounds->series[series][i]));
        json_object_set_new(all, series_names[series], values);
    }
    stats_estimate median = stats_median(rounds->series[ROUND_SECONDS], rounds->count);
    json_object_set_new(row, "seconds", report_estimate(median));
    json_object_set_new(row, "rounds", all);
}

bool report_get_rounds(const json_t *row, measure_rounds *rounds) {
    rounds->count = json_array_size(report_at(row, "rounds.seconds"));
    if (rounds->count == 0 || rounds->count > STATS_MOST)
        return cli_fail("rounds.seconds should list 1 to %d times", STATS_MOST);
    for (int series = 0; series < ROUND_SERIES; series++) {
        const char *name = series_names[series];
        json_t *values = report_at(report_at(row, "rounds"), name);
        if (json_array_size(values) != rounds->count)
            return cli_fail("rounds.%s should list %zu numbers", name, rounds->count);
        /* Within these bounds, every ratio of ratios is finite. */
        double least = series == ROUND_WAITING ? 0 : 1e-15, most = 1e9;
        for (size_t i = 0; i < rounds->count; i++) {
            json_t *item = json_array_get(values, i);
            double value = json_number_value(item);
            if (!json_is_number(item) || value < least || value > most)
                return cli_fail("rounds.%s[%zu] is not a measurement", name, i);
            rounds->series[series][i] = value;
        }
    }
    return true;
}

static void put_json(FILE *out, const char *before, const json_t *value) {
    fputs(before, out);
    json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
}

/* A line for each row, so that a committed baseline diffs well. */
char *report_json(const json_t *report) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = cli_need(open_memstream(&text, &size));
    json_t *head = json_copy((json_t *)report), *rows = report_at(report, "rows");
    json_object_del(head, "rows");
    put_json(out, "", head);
    json_decref(head);
    fseek(out, -1, SEEK_CUR); /* Over the closing brace. */
    fputs(", \"rows\": [", out);
    for (size_t i = 0; i < json_array_size(rows); i++)
        put_json(out, i ? ",\n" : "\n", json_array_get(rows, i));
    fputs("\n]}\n", out);
    return cli_need(fclose(out) == 0 ? text : NULL);
}
