#include "cli/harness/compare.h"

#include "cli/harness/plan_metrics.h"
#include "cli/harness/report.h"
#include "cli/harness/verdict.h"

#include <string.h>

static const char *const verdict_names[] = {"faster", "ok", "inconclusive", "regression"};

static json_t *start_comparison(json_t *row, const json_t *other) {
    json_t *comparison = json_pack("{ss ss s[] s[]}", "verdict", "new", "with",
                                   report_text(other, "name"), "notes", "lost_fusions");
    json_object_set_new(row, "comparison", comparison);
    return comparison;
}

static void set_verdict(json_t *comparison, const char *key, verdict found) {
    json_object_set_new(comparison, key, json_string(verdict_names[found]));
}

static bool differs(const json_t *a, const json_t *b, const char *path) {
    return strcmp(report_text(a, path), report_text(b, path)) != 0;
}

static verdict compare_plans(json_t *comparison, const json_t *row, const json_t *other) {
    const json_t *now = report_at(row, "plan"), *before = report_at(other, "plan");
    if (!now || !before) return VERDICT_OK;
    bool same_sizes = !differs(row, other, "inputs");
    bool worse = plan_metrics_compare(now, before, same_sizes, report_at(comparison, "notes"),
                                      report_at(comparison, "lost_fusions"));
    verdict found = worse ? VERDICT_REGRESSION : same_sizes ? VERDICT_OK : VERDICT_INCONCLUSIVE;
    set_verdict(comparison, "plan", found);
    return found;
}

static verdict record_time(json_t *comparison, const time_finding *finding) {
    set_verdict(comparison, "time", finding->verdict);
    if (finding->ratio.value > 0)
        json_object_set_new(comparison, "ratio", report_estimate(finding->ratio));
    if (*finding->reason.text)
        report_note(report_at(comparison, "notes"), "%s", finding->reason.text);
    return finding->verdict;
}

typedef struct {
    const json_t *report, *row;
} side;

/* An upgrade of castfuse must not fail a user's gate. Another planner may trade one metric for
 * another, so a rise says nothing about the model. */
static verdict compare_with_saved_plan(json_t *comparison, side now, side before) {
    verdict found = compare_plans(comparison, now.row, before.row);
    double is = report_planner_revision(now.report), was = report_planner_revision(before.report);
    if (found != VERDICT_REGRESSION || is == was) return found;
    report_note(report_at(comparison, "notes"),
                "the plan is inconclusive: the baseline is from revision %g of castfuse's planner, "
                "and this is revision %g; save it again to gate the plan",
                was, is);
    set_verdict(comparison, "plan", VERDICT_INCONCLUSIVE);
    return VERDICT_INCONCLUSIVE;
}

static time_finding incomparable(const char *what, const char *was, const char *is) {
    return (time_finding){
        VERDICT_INCONCLUSIVE,
        {0, 0, 0},
        cli_print("time is inconclusive: the %s: %s in the baseline, and %s now", what, was, is)};
}

static time_finding compare_times(side now, side before, const measure_rounds *is,
                                  double threshold) {
    measure_rounds was;
    double threads = report_number(now.report, "settings.threads");
    double threads_before = report_number(before.report, "settings.threads");
    if (!report_get_rounds(before.row, &was))
        return (time_finding){
            VERDICT_INCONCLUSIVE, {0, 0, 0}, {"time is inconclusive: the baseline has no times"}};
    if (differs(now.report, before.report, "cpu"))
        return incomparable("CPU differs", report_text(before.report, "cpu"),
                            report_text(now.report, "cpu"));
    if (threads != threads_before)
        return incomparable("threads differ", cli_print("%g", threads_before).text,
                            cli_print("%g", threads).text);
    if (differs(now.row, before.row, "inputs"))
        return (time_finding){VERDICT_INCONCLUSIVE, {0, 0, 0}, {""}};
    return verdict_calibrated(is, &was, threshold);
}

/* The likeliest causes of a regression, where they are not the model itself. */
static void note_changed_conditions(json_t *notes, side now, side before) {
    static const char *const paths[] = {"settings.fusion",    "settings.executor", "settings.isa",
                                        "settings.precision", "build.version",     "build.type",
                                        "build.compiler",     "build.allocator"};
    for (size_t i = 0; i < CLI_COUNT(paths); i++)
        if (differs(now.report, before.report, paths[i]))
            report_note(notes, "%s changed: %s -> %s", paths[i],
                        report_text(before.report, paths[i]), report_text(now.report, paths[i]));
}

static void compare_row(json_t *row, side now, side before, double threshold) {
    json_t *comparison = start_comparison(row, before.row), *notes = report_at(comparison, "notes");
    if (!before.row) return;
    if (differs(row, before.row, "inputs"))
        report_note(notes,
                    "bytes and time cannot be compared, as the inputs differ: %s in the baseline, "
                    "and %s now",
                    report_text(before.row, "inputs"), report_text(row, "inputs"));
    verdict found = compare_with_saved_plan(comparison, now, before);
    measure_rounds rounds;
    if (report_get_rounds(row, &rounds)) {
        time_finding finding = compare_times(now, before, &rounds, threshold);
        verdict timed = record_time(comparison, &finding);
        if (found == VERDICT_OK || timed > found) found = timed;
    }
    if (found == VERDICT_REGRESSION) note_changed_conditions(notes, now, before);
    set_verdict(comparison, "verdict", found);
}

static const json_t *row_named(const json_t *report, const char *name) {
    const json_t *rows = report_at(report, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(report_text(json_array_get(rows, i), "name"), name) == 0)
            return json_array_get(rows, i);
    return NULL;
}

/* How many of the last components two paths share. */
static size_t shared_tail(const char *a, const char *b) {
    size_t i = strlen(a), j = strlen(b), components = 0;
    for (; i && j && a[i - 1] == b[j - 1]; i--, j--)
        components += a[i - 1] == '/';
    return components + ((!i || a[i - 1] == '/') && (!j || b[j - 1] == '/'));
}

/* The one row whose path ends most like `name`, or NULL if there is a tie or none. */
static const json_t *closest_row(const json_t *report, const char *name) {
    const json_t *rows = report_at(report, "rows"), *closest = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        size_t shared = shared_tail(name, report_text(json_array_get(rows, i), "name"));
        if (shared < longest || shared == 0) continue;
        closest = shared > longest ? json_array_get(rows, i) : NULL;
        longest = shared;
    }
    return closest;
}

/* A model's row is named by its path, which may start elsewhere on another checkout. And a lone
 * model is compared with a lone baseline whatever they are called. */
static const json_t *counterpart(const json_t *report, const json_t *row, const json_t *baseline) {
    const char *name = report_text(row, "name");
    const json_t *found = row_named(baseline, name), *rows_before = report_at(baseline, "rows");
    if (found || !report_at(row, "inputs")) return found;
    if (json_array_size(report_at(report, "rows")) == 1 && json_array_size(rows_before) == 1)
        return json_array_get(rows_before, 0);
    found = closest_row(baseline, name);
    return found && closest_row(report, report_text(found, "name")) == row ? found : NULL;
}

bool compare_with_baseline(json_t *report, const json_t *baseline, double threshold) {
    const json_t *rows = report_at(report, "rows");
    size_t matched = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        side before = {baseline, counterpart(report, row, baseline)};
        matched += before.row != NULL;
        compare_row(row, (side){report, row}, before, threshold);
    }
    return matched ||
           cli_fail("the baseline has nothing to compare with '%s'; its first row is '%s'",
                    report_text(json_array_get(rows, 0), "name"),
                    report_text(json_array_get(report_at(baseline, "rows"), 0), "name"));
}

void compare_paired(json_t *row, const json_t *other, double threshold) {
    json_t *comparison = start_comparison(row, other);
    verdict found = compare_plans(comparison, row, other);
    measure_rounds is, was;
    if (report_get_rounds(row, &is) && report_get_rounds(other, &was)) {
        time_finding finding = verdict_paired(&is, &was, threshold);
        found = record_time(comparison, &finding);
    }
    set_verdict(comparison, "verdict", found);
}

static size_t count_verdicts(const json_t *report, const char *name) {
    const json_t *rows = report_at(report, "rows");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count += strcmp(report_text(json_array_get(rows, i), "comparison.verdict"), name) == 0;
    return count;
}

size_t compare_summarise(json_t *report, double threshold) {
    cli_text summary = {""};
    for (size_t i = CLI_COUNT(verdict_names); i-- > 0;) {
        size_t count = count_verdicts(report, verdict_names[i]);
        bool plural = i == VERDICT_REGRESSION && count > 1;
        if (count)
            cli_append(&summary, "%s%zu %s%s", *summary.text ? ", " : "", count, verdict_names[i],
                       plural ? "s" : "");
    }
    if (!*summary.text) return 0;
    size_t added = count_verdicts(report, "new"),
           regressions = count_verdicts(report, verdict_names[VERDICT_REGRESSION]);
    if (added) cli_append(&summary, ", %zu not in the baseline", added);
    json_object_set_new(report, "comparison",
                        json_pack("{sf sI ss}", "threshold", threshold, "regressions",
                                  (json_int_t)regressions, "summary", summary.text));
    return regressions;
}
