#include "gate/verdict.h"

#include <math.h>

/* A round is dropped if our threads went without a CPU for more than this share of it. A stalled
 * thread holds up a whole kernel, by a factor that no calibration loop can predict. */
#define MOST_WAITING 0.1
/* A model may feel a change in the machine more than the loops do, or less. So the interval grows
 * by this share of the correction, and by twice that on the side where an error fails a build. */
#define CORRECTION_DOUBT (1.0 / 3)
/* Rounds of one process share a layout of memory, so they cannot show what another would change. */
#define PROCESS_DOUBT 0.02
/* A handover that changes by more than this factor shows threads that share a cache in only one of
 * the two runs. A host moves them so for minutes, and the other loops do not feel it. */
#define SAME_PLACES 2.0
enum { FASTEST_PERCENT = 10 };

static cf_rounds quiet_rounds(const cf_rounds *all) {
    cf_rounds quiet = {0};
    for (size_t i = 0; i < all->count; i++) {
        if (all->series[ROUND_WAITING][i] > MOST_WAITING) continue;
        for (int series = 0; series < ROUND_SERIES; series++)
            quiet.series[series][quiet.count] = all->series[series][i];
        quiet.count++;
    }
    return quiet;
}

bool cf_verdict_is_quiet(const cf_rounds *rounds) {
    size_t quiet = quiet_rounds(rounds).count;
    return quiet >= STATS_FEWEST && 2 * quiet >= rounds->count;
}

bool cf_verdict_is_precise(const cf_rounds *rounds, double threshold) {
    if (!cf_verdict_is_quiet(rounds)) return false;
    cf_rounds quiet = quiet_rounds(rounds);
    cf_stats_estimate median = cf_stats_median(quiet.series[ROUND_SECONDS], quiet.count);
    return median.high <= median.low * (1 + threshold / 4);
}

static cf_time_finding judge(cf_stats_estimate ratio, double threshold) {
    cf_time_finding finding = {.verdict = CF_VERDICT_OK, .ratio = ratio};
    double limit = 1 + threshold;
    if (ratio.low > limit) {
        finding.verdict = CF_VERDICT_REGRESSION;
        finding.reason =
            cf_line_of("time: %.0f%% slower (%.0f%% to %.0f%%), against a threshold of %g%%",
                       (ratio.value - 1) * 100, (ratio.low - 1) * 100, (ratio.high - 1) * 100,
                       threshold * 100);
    } else if (ratio.high > limit) {
        finding.verdict = CF_VERDICT_INCONCLUSIVE;
        finding.wants_more = true;
        finding.reason = cf_line_of(
            "time is inconclusive: the noise leaves it anywhere from %+.0f%% to %+.0f%%, on "
            "both sides of the threshold of %g%%",
            (ratio.low - 1) * 100, (ratio.high - 1) * 100, threshold * 100);
    } else if (ratio.high < 1 / limit) {
        finding.verdict = CF_VERDICT_FASTER;
    }
    return finding;
}

static cf_time_finding too_noisy(const cf_rounds *rounds, bool is_baseline) {
    const char *which = is_baseline ? "the baseline's" : "this run's";
    size_t disturbed = rounds->count - quiet_rounds(rounds).count;
    cf_line why = disturbed ? cf_line_of("other work took a CPU in %zu of %s %zu rounds", disturbed,
                                         which, rounds->count)
                            : cf_line_of("%s %zu rounds are too few", which, rounds->count);
    return (cf_time_finding){CF_VERDICT_INCONCLUSIVE,
                             {0, 0, 0},
                             cf_line_of("time is inconclusive: %s", why.text),
                             !is_baseline};
}

static cf_stats_estimate ratio_of(const cf_rounds *now, const cf_rounds *before,
                                  round_series series) {
    return cf_stats_ratio(now->series[series], now->count, before->series[series], before->count);
}

/* The ratio if the subject answers to the machine as a loop with this drift does. Whole runs are
 * corrected, not single rounds: the loops are brief, and would add more noise than they took out.
 */
static cf_stats_estimate corrected(cf_stats_estimate ratio, double drift) {
    double doubt = CORRECTION_DOUBT * fabs(log(drift));
    return (cf_stats_estimate){ratio.value / drift,
                               ratio.low / drift / exp(PROCESS_DOUBT + 2 * doubt),
                               ratio.high / drift * exp(PROCESS_DOUBT + doubt)};
}

/* A neighbour on the host can slow a model by a quarter for seconds, and no loop with it. But noise
 * only adds time, so a subject is no slower than its fastest rounds say. Sorts the times. */
static double ratio_at_best(cf_rounds *now, cf_rounds *before) {
    cf_stats_middle(now->series[ROUND_SECONDS], now->count);
    return cf_stats_percentile(now->series[ROUND_SECONDS], now->count, FASTEST_PERCENT) /
           cf_stats_middle(before->series[ROUND_SECONDS], before->count);
}

/* How many times as long a handover takes, or 1 if the threads lie as they did. */
static double moved_apart(const cf_rounds *now, const cf_rounds *before) {
    if (!now->series[ROUND_HANDOVER][0] || !before->series[ROUND_HANDOVER][0]) return 1;
    double drift = ratio_of(now, before, ROUND_HANDOVER).value;
    return fmax(drift, 1 / drift) > SAME_PLACES ? drift : 1;
}

cf_time_finding cf_verdict_calibrated(const cf_rounds *now, const cf_rounds *before,
                                      double threshold) {
    if (!cf_verdict_is_quiet(before)) return too_noisy(before, true);
    if (!cf_verdict_is_quiet(now)) return too_noisy(now, false);
    cf_rounds is = quiet_rounds(now), was = quiet_rounds(before);
    /* Nothing says whether arithmetic or memory bounds the subject, so the interval covers both. */
    cf_stats_estimate raw = ratio_of(&is, &was, ROUND_SECONDS);
    double compute_drift = ratio_of(&is, &was, ROUND_COMPUTE).value;
    double memory_drift = ratio_of(&is, &was, ROUND_MEMORY).value;
    cf_stats_estimate compute = corrected(raw, compute_drift),
                      memory = corrected(raw, memory_drift);
    cf_stats_estimate ratio = {sqrt(compute.value * memory.value), fmin(compute.low, memory.low),
                               fmax(compute.high, memory.high)};
    ratio.low =
        fmin(ratio.low, ratio_at_best(&is, &was) / fmin(1, fmax(compute_drift, memory_drift)));
    /* A subject may spend none of its time on handovers, or all of it. */
    double apart = moved_apart(&is, &was);
    ratio.low /= fmax(apart, 1);
    ratio.high /= fmin(apart, 1);
    cf_time_finding finding = judge(ratio, threshold);
    if (finding.verdict == CF_VERDICT_INCONCLUSIVE && apart != 1)
        cf_line_add(&finding.reason,
                    "; passing data between threads took %.2f times as long as for the baseline",
                    apart);
    else if (finding.verdict == CF_VERDICT_INCONCLUSIVE)
        cf_line_add(&finding.reason,
                    "; the machine's arithmetic took %.2f and its memory %.2f times as long as for "
                    "the baseline",
                    compute_drift, memory_drift);
    return finding;
}

cf_time_finding cf_verdict_paired(const cf_rounds *now, const cf_rounds *before, double threshold) {
    return judge(cf_stats_paired_ratio(now->series[ROUND_SECONDS], before->series[ROUND_SECONDS],
                                       now->count),
                 threshold);
}
