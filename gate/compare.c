#include "gate/compare.h"

#include "gate/plan_metrics.h"
#include "gate/report.h"
#include "gate/verdict.h"

#include <string.h>

static const char *const verdict_names[] = {"faster", "ok", "inconclusive", "regression"};

static json_t *start_comparison(json_t *row, const json_t *other) {
    json_t *comparison = json_pack("{ss sb ss s[] s[]}", "verdict", "new", "passed", !other, "with",
                                   cf_tree_text(other, "name"), "notes", "lost_fusions");
    json_object_set_new(row, "comparison", comparison);
    return comparison;
}

static void set_verdict(json_t *comparison, const char *key, cf_verdict found) {
    json_object_set_new(comparison, key, json_string(verdict_names[found]));
}

static bool differs(const json_t *a, const json_t *b, const char *path) {
    return strcmp(cf_tree_text(a, path), cf_tree_text(b, path)) != 0;
}

/* A row of bare calls names no shapes. */
static bool shapes_differ(const json_t *row, const json_t *other) {
    return cf_tree_at(row, "inputs") && cf_tree_at(other, "inputs") &&
           differs(row, other, "inputs");
}

static cf_verdict compare_plans(json_t *comparison, const json_t *row, const json_t *other) {
    const json_t *now = cf_tree_at(row, "plan"), *before = cf_tree_at(other, "plan");
    if (!now || !before) return CF_VERDICT_OK;
    bool same_sizes = !shapes_differ(row, other);
    bool worse = cf_plan_metrics_compare(now, before, same_sizes, cf_tree_at(comparison, "notes"),
                                         cf_tree_at(comparison, "lost_fusions"));
    cf_verdict found = worse        ? CF_VERDICT_REGRESSION
                       : same_sizes ? CF_VERDICT_OK
                                    : CF_VERDICT_INCONCLUSIVE;
    set_verdict(comparison, "plan", found);
    return found;
}

static cf_verdict record_time(json_t *comparison, const json_t *row,
                              const cf_time_finding *finding) {
    set_verdict(comparison, "time", finding->verdict);
    if (finding->ratio.value > 0)
        json_object_set_new(comparison, "ratio", cf_tree_estimate(finding->ratio));
    if (*finding->reason.text)
        cf_tree_note(cf_tree_at(comparison, "notes"), "%s", finding->reason.text);
    double first = cf_tree_number(row, "first_ratio.value");
    if (first > 0)
        cf_tree_note(cf_tree_at(comparison, "notes"),
                     "this second measurement %s the first, which was %.0f%% slower",
                     finding->verdict == CF_VERDICT_REGRESSION ? "confirms" : "does not confirm",
                     (first - 1) * 100);
    return finding->verdict;
}

typedef struct {
    const json_t *report, *row;
} side;

static const char *condition(side of, const char *path) {
    return cf_tree_text(cf_row_conditions(of.report, of.row, path), path);
}

static bool changed(side now, side before, const char *path) {
    return strcmp(condition(now, path), condition(before, path)) != 0;
}

static bool planners_differ(side now, side before) {
    return cf_row_planner_revision(now.report, now.row) !=
           cf_row_planner_revision(before.report, before.row);
}

/* An upgrade of castfuse must not fail a user's gate. Another planner may trade one metric for
 * another, so a rise says nothing about the model. */
static cf_verdict compare_across_planners(json_t *comparison, side now, side before) {
    cf_verdict found = compare_plans(comparison, now.row, before.row);
    double is = cf_row_planner_revision(now.report, now.row),
           was = cf_row_planner_revision(before.report, before.row);
    if (found != CF_VERDICT_REGRESSION || is == was) return found;
    bool saved = now.report != before.report;
    cf_tree_note(cf_tree_at(comparison, "notes"),
                 "the plan is inconclusive: the %s is from revision %g of castfuse's planner, "
                 "and this is revision %g%s",
                 saved ? "baseline" : "reference", was, is,
                 saved ? "; save it again to gate the plan" : "");
    set_verdict(comparison, "plan", CF_VERDICT_INCONCLUSIVE);
    return CF_VERDICT_INCONCLUSIVE;
}

static cf_time_finding undecidable(cf_line reason) {
    return (cf_time_finding){.verdict = CF_VERDICT_INCONCLUSIVE, .reason = reason};
}

static cf_time_finding incomparable(const char *what, const char *was, const char *is) {
    return undecidable(
        cf_line_of("time is inconclusive: the %s: %s in the baseline, and %s now", what, was, is));
}

static cf_time_finding compare_times(side now, side before, const cf_rounds *is, double threshold) {
    cf_rounds was;
    double threads = cf_row_threads(now.report, now.row);
    double threads_before = cf_row_threads(before.report, before.row);
    if (!cf_row_get_rounds(before.row, &was))
        return undecidable(cf_line_of("time is inconclusive: the baseline has no times"));
    if (changed(now, before, "cpu"))
        return incomparable("CPU differs", condition(before, "cpu"), condition(now, "cpu"));
    if (threads != threads_before)
        return incomparable("threads differ", cf_line_of("%g", threads_before).text,
                            cf_line_of("%g", threads).text);
    if (shapes_differ(now.row, before.row)) return undecidable((cf_line){""});
    return cf_verdict_calibrated(is, &was, threshold);
}

/* The likeliest causes of a regression, where they are not the model itself. */
static void note_changed_conditions(json_t *notes, side now, side before) {
    static const char *const paths[] = {"settings.fusion",    "settings.executor", "settings.isa",
                                        "settings.precision", "build.version",     "build.type",
                                        "build.compiler",     "build.allocator"};
    for (size_t i = 0; i < CF_COUNT(paths); i++)
        if (changed(now, before, paths[i]))
            cf_tree_note(notes, "%s changed: %s -> %s", paths[i], condition(before, paths[i]),
                         condition(now, paths[i]));
}

/* Plans that differ only because the planner does fail no gate, not even one that wants an answer.
 */
static void conclude(json_t *comparison, side now, side before, cf_verdict found,
                     const cf_bench_options *options) {
    bool excused = planners_differ(now, before) && !shapes_differ(now.row, before.row) &&
                   strcmp(cf_tree_text(comparison, "time"), "inconclusive") != 0;
    bool fails = found == CF_VERDICT_REGRESSION ||
                 (found == CF_VERDICT_INCONCLUSIVE && options->fail_if_inconclusive && !excused);
    if (found == CF_VERDICT_REGRESSION)
        note_changed_conditions(cf_tree_at(comparison, "notes"), now, before);
    set_verdict(comparison, "verdict", found);
    json_object_set_new(comparison, "passed", json_boolean(!fails));
}

static void compare_row(json_t *row, side now, side before, const cf_bench_options *options) {
    json_t *comparison = start_comparison(row, before.row),
           *notes = cf_tree_at(comparison, "notes");
    if (!before.row) return;
    if (shapes_differ(row, before.row))
        cf_tree_note(notes,
                     "bytes, arithmetic and time cannot be compared, as the inputs differ: %s in "
                     "the baseline, "
                     "and %s now",
                     cf_tree_text(before.row, "inputs"), cf_tree_text(row, "inputs"));
    cf_verdict found = compare_across_planners(comparison, now, before);
    cf_rounds rounds;
    if (cf_row_get_rounds(row, &rounds)) {
        cf_time_finding finding = compare_times(now, before, &rounds, options->threshold);
        cf_verdict timed = record_time(comparison, row, &finding);
        if (found == CF_VERDICT_OK || timed > found) found = timed;
    }
    conclude(comparison, now, before, found, options);
}

static const json_t *row_named(const json_t *report, const char *name) {
    const json_t *rows = cf_tree_at(report, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (strcmp(cf_tree_text(json_array_get(rows, i), "name"), name) == 0)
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
    const json_t *rows = cf_tree_at(report, "rows"), *closest = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        size_t shared = shared_tail(name, cf_tree_text(json_array_get(rows, i), "name"));
        if (shared < longest || shared == 0) continue;
        closest = shared > longest ? json_array_get(rows, i) : NULL;
        longest = shared;
    }
    return closest;
}

/* A model's row is named by its path, which may start elsewhere on another checkout. And a lone
 * model is compared with a lone baseline whatever they are called. */
static const json_t *counterpart(const json_t *report, const json_t *row, const json_t *baseline) {
    const char *name = cf_tree_text(row, "name");
    const json_t *found = row_named(baseline, name), *rows_before = cf_tree_at(baseline, "rows");
    if (found || !cf_tree_at(row, "inputs") || cf_tree_at(row, "kind")) return found;
    if (json_array_size(cf_tree_at(report, "rows")) == 1 && json_array_size(rows_before) == 1)
        return json_array_get(rows_before, 0);
    found = closest_row(baseline, name);
    return found && closest_row(report, cf_tree_text(found, "name")) == row ? found : NULL;
}

cf_time_finding cf_compare_so_far(const json_t *report, const json_t *row, const cf_rounds *rounds,
                                  const json_t *baseline, double threshold) {
    side now = {report, row}, before = {baseline, counterpart(report, row, baseline)};
    const json_t *plan = cf_tree_at(row, "plan"), *old_plan = cf_tree_at(before.row, "plan");
    bool has_failed =
        plan && old_plan && !planners_differ(now, before) &&
        cf_plan_metrics_compare(plan, old_plan, !shapes_differ(row, before.row), NULL, NULL);
    if (!before.row || has_failed) return (cf_time_finding){.verdict = CF_VERDICT_OK};
    return compare_times(now, before, rounds, threshold);
}

/* Two subjects differ in their plans as a matter of course, so those decide only without times. */
static void compare_paired(json_t *row, side now, side before, const cf_bench_options *options) {
    json_t *comparison = start_comparison(row, before.row);
    cf_verdict found = compare_across_planners(comparison, now, before);
    cf_rounds is, was;
    if (cf_row_get_rounds(row, &is) && cf_row_get_rounds(before.row, &was) &&
        is.count == was.count) {
        cf_time_finding finding = cf_verdict_paired(&is, &was, options->threshold);
        found = record_time(comparison, row, &finding);
    }
    conclude(comparison, now, before, found, options);
}

static size_t count_verdicts(const json_t *report, const char *name) {
    const json_t *rows = cf_tree_at(report, "rows");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count += strcmp(cf_tree_text(json_array_get(rows, i), "comparison.verdict"), name) == 0;
    return count;
}

static cf_status summarise(json_t *report, double threshold, bool passed) {
    cf_line summary = {""};
    for (size_t i = CF_COUNT(verdict_names); i-- > 0;) {
        size_t count = count_verdicts(report, verdict_names[i]);
        bool plural = i == CF_VERDICT_REGRESSION && count > 1;
        if (count)
            cf_line_add(&summary, "%s%zu %s%s", *summary.text ? ", " : "", count, verdict_names[i],
                        plural ? "s" : "");
    }
    if (!*summary.text) return passed ? CF_OK : cf_tree_no_memory();
    size_t added = count_verdicts(report, "new"),
           regressions = count_verdicts(report, verdict_names[CF_VERDICT_REGRESSION]);
    if (added) cf_line_add(&summary, ", %zu not in the baseline", added);
    if (!passed && !regressions) cf_line_add(&summary, ": failed for want of an answer");
    return cf_tree_put(report, "comparison",
                       json_pack("{sf sI sb ss}", "threshold", threshold, "regressions",
                                 (json_int_t)regressions, "passed", passed, "summary",
                                 summary.text));
}

cf_status cf_compare_report(json_t *report, const json_t *baseline,
                            const cf_bench_options *options) {
    const json_t *rows = cf_tree_at(report, "rows");
    bool matched = !baseline, passed = true;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        side now = {report, row};
        side before = baseline ? (side){baseline, counterpart(report, row, baseline)}
                               : (side){report, row_named(report, cf_tree_text(row, "against"))};
        if (!baseline && !before.row) continue;
        (baseline ? compare_row : compare_paired)(row, now, before, options);
        matched |= before.row != NULL;
        passed &= json_is_true(cf_tree_at(row, "comparison.passed"));
    }
    if (matched) return summarise(report, options->threshold, passed);
    return cf_fail(CF_ERR_ARGUMENT,
                   "the baseline has nothing to compare with '%s'; its first row is '%s'",
                   cf_tree_text(json_array_get(rows, 0), "name"),
                   cf_tree_text(json_array_get(cf_tree_at(baseline, "rows"), 0), "name"));
}
