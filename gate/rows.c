/* A subject's way to its row in the report. */
#include "core/memory.h"
#include "gate/bench.h"
#include "gate/compare.h"
#include "gate/decide.h"
#include "gate/outputs.h"
#include "gate/report.h"
#include "gate/streams.h"

#include <math.h>

/* Of the time for measuring, spent again to find the slowest kernels. */
#define PROFILE_SHARE 0.1

typedef enum { ALONE, AGAINST, BESIDE } company;

typedef struct {
    cf_bench *bench;
    company company;
    cf_subject subjects[2];
    size_t row_count; /* A limit has no row. */
    cf_timer timer;
} addition;

static cf_time_finding judge_rounds(const cf_timer *timer, void *context) {
    const addition *a = context;
    const cf_bench *bench = a->bench;
    const cf_rounds *rounds = &timer->runners[0].rounds;
    double threshold = bench->options.threshold;
    if (a->company == AGAINST)
        return cf_verdict_paired(rounds, &timer->runners[1].rounds, threshold);
    cf_time_finding finding = {.verdict = CF_VERDICT_OK};
    if (bench->baseline)
        finding =
            cf_compare_so_far(bench->report, a->subjects->row, rounds, bench->baseline, threshold);
    /* A baseline that is noisy could decide nothing later. */
    finding.wants_more |= bench->options.save_path && !cf_verdict_is_precise(rounds, threshold);
    return finding;
}

static cf_status put_limit(const addition *a) {
    const cf_rounds *ours = &a->timer.runners[0].rounds, *its = &a->timer.runners[1].rounds;
    const double *seconds = its->series[ROUND_SECONDS];
    cf_stats_estimate ratio =
        cf_stats_paired_ratio(ours->series[ROUND_SECONDS], seconds, its->count);
    return cf_tree_put(a->subjects->row, "limit",
                       json_pack("{ss so so}", "name", cf_tree_text(a->subjects[1].row, "name"),
                                 "seconds", cf_tree_estimate(cf_stats_median(seconds, its->count)),
                                 "ratio", cf_tree_estimate(ratio)));
}

static cf_status time_subjects(addition *a) {
    cf_timer *timer = &a->timer;
    json_t *row = a->subjects->row;
    for (size_t i = 0; i < timer->count; i++)
        cf_subject_make_runner(&a->subjects[i], &timer->runners[i]);
    timer->name = cf_tree_text(row, "name");
    timer->threads = (int)fmin(cf_row_threads(a->bench->report, row), CF_MOST_STREAMS);
    cf_stats_estimate first;
    CF_TRY(cf_timer_start(timer));
    CF_TRY(cf_time_until_decided(timer, judge_rounds, a, a->company == AGAINST, &first));
    if (first.value > 0) CF_TRY(cf_tree_put(row, "first_ratio", cf_tree_estimate(first)));
    for (size_t i = 0; i < a->row_count; i++) {
        cf_runner *runner = &timer->runners[i];
        row = a->subjects[i].row;
        CF_TRY(cf_row_set_rounds(row, &runner->rounds));
        if (runner->samples.count)
            CF_TRY(cf_tree_put(row, "percentiles", cf_tree_percentiles(&runner->samples)));
        if (timer->options->streams) CF_TRY(cf_measure_streams(runner, timer->options, row));
    }
    return a->company == BESIDE ? put_limit(a) : CF_OK;
}

static cf_status measure_rows(addition *a, const cf_bench_subject *const *given) {
    cf_bench *bench = a->bench;
    const cf_bench_options *options = &bench->options;
    double profile = options->plan_only ? 0 : fmax(options->seconds * PROFILE_SHARE, 1e-6);
    for (size_t i = 0; i < a->timer.count; i++)
        CF_TRY(cf_subject_open(given[i], options, &a->subjects[i]));
    for (size_t i = 0; i < a->row_count; i++) {
        CF_TRY(cf_tree_add_row(bench->report, a->subjects[i].row));
        CF_TRY(cf_subject_add_plan(&a->subjects[i], options, profile));
    }
    if (a->company == AGAINST)
        CF_TRY(cf_tree_put(a->subjects->row, "against",
                           json_incref(cf_tree_at(a->subjects[1].row, "name"))));
    if (options->plan_only) return CF_OK;
    CF_TRY(time_subjects(a));
    return a->company == AGAINST ? cf_compare_outputs(&a->subjects[0], &a->subjects[1]) : CF_OK;
}

static cf_status add(cf_bench *bench, company with, const cf_bench_subject *subject,
                     const cf_bench_subject *other) {
    if (!bench) return cf_fail(CF_ERR_ARGUMENT, "bench: there is no report to add to");
    if (bench->options.from_path)
        return cf_fail(CF_ERR_ARGUMENT, "bench: a report from a file takes no more rows");
    if (with == AGAINST && bench->baseline)
        return cf_fail(CF_ERR_ARGUMENT, "bench: a row has a reference or a baseline, not both");
    if (with == BESIDE && bench->options.plan_only) with = ALONE;
    addition *a = cf_calloc(1, sizeof *a);
    if (!a) return CF_ERR_MEMORY;
    a->bench = bench;
    a->company = with;
    a->row_count = with == AGAINST ? 2 : 1;
    a->timer.options = &bench->options;
    a->timer.calibration = &bench->calibration;
    a->timer.count = with == ALONE ? 1 : 2;
    json_t *rows = cf_tree_at(bench->report, "rows");
    size_t kept = json_array_size(rows);
    cf_status status = measure_rows(a, (const cf_bench_subject *[]){subject, other});
    while (status != CF_OK && json_array_size(rows) > kept)
        json_array_remove(rows, kept);
    cf_timer_end(&a->timer);
    for (size_t i = 0; i < a->timer.count; i++)
        cf_subject_close(&a->subjects[i]);
    cf_free(a);
    return status;
}

cf_status cf_bench_add(cf_bench *bench, const cf_bench_subject *subject) {
    return add(bench, ALONE, subject, NULL);
}

cf_status cf_bench_add_against(cf_bench *bench, const cf_bench_subject *subject,
                               const cf_bench_subject *reference) {
    return add(bench, AGAINST, subject, reference);
}

cf_status cf_bench_add_beside(cf_bench *bench, const cf_bench_subject *subject,
                              const cf_bench_subject *limit) {
    return add(bench, BESIDE, subject, limit);
}
