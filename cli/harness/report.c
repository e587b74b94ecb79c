#include "cli/harness/report.h"

#include "cli/device.h"
#include "cli/harness/machine.h"

#include <stdlib.h>
#include <string.h>

static const char *const series_names[ROUND_SERIES] = {"seconds", "compute", "memory", "waiting"};

json_t *report_new(const cf_device *device) {
    return json_pack("{ss si ss so s{ss ss ss ss} s[]}", "format", REPORT_FORMAT, "version",
                     REPORT_VERSION, "cpu", machine_cpu().text, "settings",
                     cli_device_settings(device), "build", "version", cf_version(), "type",
                     CLI_BUILD_TYPE, "compiler", CLI_COMPILER, "allocator", cf_allocator_name(),
                     "rows");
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

char *report_json(const json_t *report) {
    char *body = cli_need(json_dumps(report, JSON_INDENT(1) | JSON_REAL_PRECISION(6)));
    char *text = cli_format("%s\n", body);
    free(body);
    return text;
}
