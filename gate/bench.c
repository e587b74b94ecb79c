/* A report from its start to its verdicts and its file. */
#include "gate/bench.h"

#include "core/memory.h"
#include "core/sized.h"
#include "dump/writer.h"
#include "gate/baseline.h"
#include "gate/compare.h"
#include "gate/render.h"
#include "gate/report.h"
#include "gate/streams.h"

#include <locale.h>
#include <math.h>
#include <string.h>

static cf_status check_options(const cf_bench_options *options) {
    const double figures[] = {options->seconds, options->budget_seconds, options->threshold};
    static const char *const names[] = {"time", "budget", "threshold"};
    for (size_t i = 0; i < CF_COUNT(figures); i++)
        if (!isfinite(figures[i]) || figures[i] < 0)
            return cf_fail(CF_ERR_ARGUMENT, "bench: the %s must be finite, and 0 or more",
                           names[i]);
    if (options->streams < 0 || options->streams > CF_MOST_STREAMS)
        return cf_fail(CF_ERR_ARGUMENT, "bench: there may be up to %d streams", CF_MOST_STREAMS);
    if (options->streams && (options->plan_only || options->from_path))
        return cf_fail(CF_ERR_ARGUMENT, "bench: streams cannot be measured when nothing is timed");
    return CF_OK;
}

static cf_status copy_path(const char *given, const char **own) {
    if (!given) return CF_OK;
    char *copy = cf_malloc(strlen(given) + 1);
    *own = copy ? memcpy(copy, given, strlen(given) + 1) : NULL;
    return copy ? CF_OK : CF_ERR_MEMORY;
}

static cf_status read_earlier_report(cf_bench *bench) {
    bench->report = cf_baseline_read(bench->options.from_path);
    if (!bench->report) return cf_last_status();
    json_t *rows = cf_tree_at(bench->report, "rows");
    json_object_del(bench->report, "comparison");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        cf_row_forget_comparison(row);
        if (bench->options.plan_only && cf_tree_at(row, "plan")) {
            json_object_del(row, "rounds");
            json_object_del(row, "seconds");
            json_object_del(row, "percentiles");
        }
        /* The median is worked out anew, so that a script may pool the rounds of several runs. */
        cf_rounds rounds;
        if (cf_row_get_rounds(row, &rounds)) CF_TRY(cf_row_set_rounds(row, &rounds));
    }
    return CF_OK;
}

static cf_status open_files(cf_bench *bench, const cf_bench_options *given) {
    cf_bench_options *own = &bench->options;
    *own = *given;
    own->baseline_path = own->save_path = own->from_path = NULL;
    CF_TRY(copy_path(given->baseline_path, &own->baseline_path));
    CF_TRY(copy_path(given->save_path, &own->save_path));
    CF_TRY(copy_path(given->from_path, &own->from_path));
    if (own->baseline_path && !(bench->baseline = cf_baseline_read(own->baseline_path)))
        return cf_last_status();
    if (own->save_path) CF_TRY(cf_baseline_check_target(own->save_path));
    if (own->from_path) return read_earlier_report(bench);
    bench->report = cf_tree_new_report();
    return bench->report ? CF_OK : cf_tree_no_memory();
}

cf_status cf_bench_new(const cf_bench_options *options, cf_bench **bench) {
    if (!bench) return cf_fail(CF_ERR_ARGUMENT, "bench: there is no place for the report");
    *bench = NULL;
    cf_bench_options given = CF_BENCH_OPTIONS_INIT;
    if (!cf_read_sized(&given, options, CF_SIZE_THROUGH(cf_bench_options, context)))
        return cf_fail(CF_ERR_ARGUMENT, "bench: the options must start from CF_BENCH_OPTIONS_INIT");
    CF_TRY(check_options(&given));
    cf_bench *made = cf_calloc(1, sizeof *made);
    if (!made) return CF_ERR_MEMORY;
    cf_status status = open_files(made, &given);
    if (status == CF_OK)
        *bench = made;
    else
        cf_bench_free(made);
    return status;
}

void cf_bench_free(cf_bench *bench) {
    if (!bench) return;
    cf_free((char *)bench->options.baseline_path);
    cf_free((char *)bench->options.save_path);
    cf_free((char *)bench->options.from_path);
    json_decref(bench->report);
    json_decref(bench->baseline);
    cf_calibration_free(&bench->calibration);
    cf_free(bench->warnings);
    cf_free(bench);
}

/* The host's locale must not put commas in the figures. */
static locale_t enter_c_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t before) {
    if (before) freelocale(uselocale(before));
}

/* A copy of the report, with its verdicts. NULL on failure. */
static json_t *judged(const cf_bench *bench) {
    if (!bench || !json_array_size(cf_tree_at(bench->report, "rows"))) {
        cf_fail(CF_ERR_ARGUMENT, "there is nothing to report");
        return NULL;
    }
    json_t *report = json_deep_copy(bench->report);
    locale_t before = enter_c_locale();
    cf_status status =
        report ? cf_compare_report(report, bench->baseline, &bench->options) : cf_tree_no_memory();
    leave_c_locale(before);
    if (status == CF_OK) return report;
    json_decref(report);
    return NULL;
}

cf_status cf_bench_judge(cf_bench *bench, bool *passed) {
    if (!passed) return cf_fail(CF_ERR_ARGUMENT, "bench: there is no place for the verdict");
    *passed = false;
    json_t *report = judged(bench);
    if (!report) return cf_last_status();
    *passed = !json_is_false(cf_tree_at(report, "comparison.passed"));
    json_decref(report);
    return CF_OK;
}

cf_status cf_bench_render(cf_bench *bench, const char *format, char **text) {
    if (!text) return cf_fail(CF_ERR_ARGUMENT, "bench: there is no place for the text");
    *text = NULL;
    if (!format) format = "text";
    bool markdown = strcmp(format, "markdown") == 0, baseline = strcmp(format, "baseline") == 0;
    bool table = markdown || strcmp(format, "text") == 0;
    if (!table && !baseline && strcmp(format, "json") != 0)
        return cf_fail(
            CF_ERR_ARGUMENT,
            "bench: there is no format '%.40s'; there are text, markdown, json, baseline", format);
    json_t *report = judged(bench);
    if (!report) return cf_last_status();
    locale_t before = enter_c_locale();
    *text = table ? cf_render_table(report, markdown)
                  : cf_render_rows(baseline ? bench->report : report);
    leave_c_locale(before);
    json_decref(report);
    return *text ? CF_OK : cf_tree_no_memory();
}

static void warn_of_noise(const json_t *report, cf_writer *warnings) {
    const json_t *rows = cf_tree_at(report, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        cf_rounds rounds;
        if (!cf_row_get_rounds(row, &rounds) || cf_verdict_is_quiet(&rounds)) continue;
        cf_write(warnings,
                 "warning: other work took a CPU while %s ran, so comparisons with its saved time "
                 "will be inconclusive\n",
                 cf_line_plain(cf_tree_text(row, "name")).text);
    }
}

static cf_status save(cf_bench *bench, cf_writer *warnings) {
    const char *path = bench->options.save_path, *baseline = bench->options.baseline_path;
    bool passed;
    CF_TRY(cf_bench_judge(bench, &passed));
    if (!path) return CF_OK;
    if (!passed && baseline && cf_same_file(baseline, path)) {
        cf_write(warnings, "warning: %s was not replaced, because the gate failed\n",
                 cf_line_plain(path).text);
        return CF_OK;
    }
    warn_of_noise(bench->report, warnings);
    char *text;
    CF_TRY(cf_bench_render(bench, "baseline", &text));
    cf_status status = cf_baseline_write(path, text);
    cf_free(text);
    return status;
}

cf_status cf_bench_save(cf_bench *bench, const char **warnings) {
    if (warnings) *warnings = "";
    if (!bench) return cf_fail(CF_ERR_ARGUMENT, "there is nothing to report");
    cf_writer lines = {0};
    cf_status status = save(bench, &lines);
    cf_free(bench->warnings);
    bench->warnings = cf_writer_finish(&lines);
    if (warnings && bench->warnings) *warnings = bench->warnings;
    return status;
}
