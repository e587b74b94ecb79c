#include "gate/decide.h"

#include "gate/host.h"

#include <math.h>

enum { DEFAULT_STRETCHES = 8 };
/* In seconds: longer than most spells in which a shared machine is slow. */
#define SHORTEST_CONFIRMATION 5.0

typedef enum {
    PAIRED,
    ALONE,
    /* Confirms a regression of a lone subject, which has to last through the whole budget. */
    CONFIRMING
} measurement;

static cf_status measure(cf_timer *timer, cf_judge_fn *judge, void *context, measurement kind,
                         cf_time_finding *finding) {
    const cf_bench_options *options = timer->options;
    double start = cf_host_now();
    cf_timer_clear(timer);
    CF_TRY(cf_timer_run(timer, options->seconds));
    double first = cf_host_now() - start;
    double usual = fmax(DEFAULT_STRETCHES * first, kind == CONFIRMING ? SHORTEST_CONFIRMATION : 0);
    double end = start + (options->budget_seconds > 0 ? options->budget_seconds : usual);
    for (int stretches = 1;; stretches++) {
        *finding = judge(timer, context);
        double left = end - cf_host_now();
        bool goes_on = finding->wants_more ||
                       (kind == CONFIRMING && finding->verdict == CF_VERDICT_REGRESSION);
        if (!goes_on || left < first / 2 || stretches == CF_MOST_STRETCHES) return CF_OK;
        /* Whatever disturbed these rounds may have ended, and they would outvote the quiet ones. */
        if (kind != PAIRED && !cf_verdict_is_quiet(&timer->runners->rounds)) cf_timer_clear(timer);
        double next = fmin(left, fmax(first, left / (CF_MOST_STRETCHES - stretches)));
        CF_TRY(cf_timer_run(timer, next / (double)timer->count));
    }
}

cf_status cf_time_until_decided(cf_timer *timer, cf_judge_fn *judge, void *context, bool paired,
                                cf_stats_estimate *first) {
    cf_time_finding finding;
    *first = (cf_stats_estimate){0, 0, 0};
    CF_TRY(measure(timer, judge, context, paired ? PAIRED : ALONE, &finding));
    if (finding.verdict != CF_VERDICT_REGRESSION) return CF_OK;
    *first = finding.ratio;
    /* New pages for the workspace, in case it was their place in the caches that was slow. */
    cf_trim_memory();
    CF_TRY(cf_timer_start(timer));
    return measure(timer, judge, context, paired ? PAIRED : CONFIRMING, &finding);
}
