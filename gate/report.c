#include "gate/report.h"

#include "core/device.h"
#include "gate/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const series_names[ROUND_SERIES] = {"seconds", "compute", "memory", "handover",
                                                       "waiting"};

static const char *const conditions[] = {"planner_revision", "cpu", "settings", "build"};

cf_status cf_tree_no_memory(void) { return cf_fail(CF_ERR_MEMORY, "bench: out of memory"); }

cf_status cf_tree_put(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? CF_OK : cf_tree_no_memory();
}

cf_status cf_tree_append(json_t *array, json_t *value) {
    return json_array_append_new(array, value) == 0 ? CF_OK : cf_tree_no_memory();
}

json_t *cf_tree_new_report(void) {
    return json_pack("{ss si s[]}", "format", REPORT_FORMAT, "version", REPORT_VERSION, "rows");
}

cf_status cf_tree_add_row(json_t *report, json_t *row) {
    json_t *rows = cf_tree_at(report, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_equal(cf_tree_at(json_array_get(rows, i), "name"), cf_tree_at(row, "name")))
            return cf_fail(CF_ERR_ARGUMENT, "bench: two rows are named '%s'",
                           cf_tree_text(row, "name"));
    if (!json_array_size(rows)) CF_TRY(cf_row_copy_conditions(report, row));
    for (size_t i = 0; i < CF_COUNT(conditions); i++)
        if (json_equal(cf_tree_at(row, conditions[i]), cf_tree_at(report, conditions[i])))
            json_object_del(row, conditions[i]);
    return cf_tree_append(rows, json_incref(row));
}

cf_status cf_row_set_conditions(json_t *row, const cf_device *device, bool is_model) {
    static const char *const executors[] = {"native", "portable"};
    static const char *const isas[] = {"baseline", "avx2", "avx512"};
    static const char *const precisions[] = {"exact", "wide", "headroom"};
    const cf_settings *s = &device->settings;
    json_t *own =
        json_pack("{si ss s{si ss ss ss ss} s{ss ss ss ss}}", "planner_revision",
                  cf_planner_revision(), "cpu", cf_host_cpu().text, "settings", "threads",
                  (int)cf_device_get(device, CF_SETTING_THREADS), "fusion",
                  s->fusion ? "on" : "off", "executor", executors[s->executor], "isa", isas[s->isa],
                  "precision", precisions[is_model ? device->model_precision : s->precision],
                  "build", "version", cf_version(), "type", CF_BUILD_TYPE, "compiler", CF_COMPILER,
                  "allocator", cf_allocator_name());
    cf_status status = own ? cf_row_copy_conditions(row, own) : cf_tree_no_memory();
    json_decref(own);
    return status;
}

cf_status cf_row_copy_conditions(json_t *row, const json_t *report) {
    CF_TRY(cf_tree_put(row, "planner_revision", json_integer(1)));
    for (size_t i = 0; i < CF_COUNT(conditions); i++)
        if (cf_tree_at(report, conditions[i]))
            CF_TRY(cf_tree_put(row, conditions[i], json_incref(cf_tree_at(report, conditions[i]))));
    return CF_OK;
}

const json_t *cf_row_conditions(const json_t *report, const json_t *row, const char *path) {
    return cf_tree_at(row, path) ? row : report;
}

double cf_row_threads(const json_t *report, const json_t *row) {
    return cf_tree_number(cf_row_conditions(report, row, "settings.threads"), "settings.threads");
}

void cf_row_forget_comparison(json_t *row) {
    json_object_del(row, "comparison");
    if (!cf_tree_at(row, "against")) json_object_del(row, "first_ratio");
}

json_t *cf_tree_at(const json_t *tree, const char *path) {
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

double cf_tree_number(const json_t *tree, const char *path) {
    return json_number_value(cf_tree_at(tree, path));
}

const char *cf_tree_text(const json_t *tree, const char *path) {
    const char *text = json_string_value(cf_tree_at(tree, path));
    return text ? text : "";
}

double cf_row_planner_revision(const json_t *report, const json_t *row) {
    const json_t *revision =
        cf_tree_at(cf_row_conditions(report, row, "planner_revision"), "planner_revision");
    return revision ? json_number_value(revision) : 1;
}

void cf_tree_note(json_t *notes, const char *format, ...) {
    cf_line line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    json_array_append_new(notes, json_string(cf_line_plain(line.text).text));
}

json_t *cf_tree_estimate(cf_stats_estimate estimate) {
    return json_pack("{sf sf sf}", "value", estimate.value, "low", estimate.low, "high",
                     estimate.high);
}

json_t *cf_tree_percentiles(cf_samples *samples) {
    double median = cf_stats_middle(samples->at, samples->count);
    return json_pack("{sf sf sf sI}", "p50", median, "p90",
                     cf_stats_percentile(samples->at, samples->count, 90), "p99",
                     cf_stats_percentile(samples->at, samples->count, 99), "samples",
                     (json_int_t)samples->count);
}

cf_status cf_row_set_rounds(json_t *row, const cf_rounds *rounds) {
    cf_stats_estimate median = cf_stats_median(rounds->series[ROUND_SECONDS], rounds->count);
    CF_TRY(cf_tree_put(row, "seconds", cf_tree_estimate(median)));
    CF_TRY(cf_tree_put(row, "rounds", json_object()));
    json_t *all = cf_tree_at(row, "rounds");
    for (int series = 0; series < ROUND_SERIES; series++) {
        if (series == ROUND_HANDOVER && !rounds->series[series][0]) continue;
        CF_TRY(cf_tree_put(all, series_names[series], json_array()));
        json_t *values = cf_tree_at(all, series_names[series]);
        for (size_t i = 0; i < rounds->count; i++)
            CF_TRY(cf_tree_append(values, json_real(rounds->series[series][i])));
    }
    return CF_OK;
}

bool cf_row_get_rounds(const json_t *row, cf_rounds *rounds) {
    rounds->count = json_array_size(cf_tree_at(row, "rounds.seconds"));
    if (rounds->count == 0 || rounds->count > STATS_MOST)
        return cf_malformed("rounds.seconds should list 1 to %d times", STATS_MOST);
    for (int series = 0; series < ROUND_SERIES; series++) {
        const char *name = series_names[series];
        json_t *values = cf_tree_at(cf_tree_at(row, "rounds"), name);
        if (series == ROUND_HANDOVER && !values) {
            memset(rounds->series[series], 0, sizeof rounds->series[series]);
            continue;
        }
        if (json_array_size(values) != rounds->count)
            return cf_malformed("rounds.%s should list %zu numbers", name, rounds->count);
        /* Within these bounds, every ratio of ratios is finite. */
        double least = series == ROUND_WAITING ? 0 : 1e-15, most = 1e9;
        for (size_t i = 0; i < rounds->count; i++) {
            json_t *item = json_array_get(values, i);
            double value = json_number_value(item);
            if (!json_is_number(item) || value < least || value > most)
                return cf_malformed("rounds.%s[%zu] is not a measurement", name, i);
            rounds->series[series][i] = value;
        }
    }
    return true;
}
