#include "cli/harness/verdict.h"

#include <math.h>

/* A round is dropped if our threads went without a CPU for more than this share of it. A stalled
 * thread holds up a whole kernel, by a factor that no calibration loop can predict. */
#define MOST_WAITING 0.1
/* A model may feel a change in the machine more than the loops do, or less. So the interval grows
 * by this share of the correction, on both sides. */
#define CORRECTION_DOUBT (1.0 / 3)
/* Rounds of one process share a layout of memory, so they cannot show what another would change. */
#define PROCESS_DOUBT 0.02

static measure_rounds quiet_rounds(const measure_rounds *all) {
    measure_rounds quiet = {0};
    for (size_t i = 0; i < all->count; i++) {
        if (all->series[ROUND_WAITING][i] > MOST_WAITING) continue;
        for (int series = 0; series < ROUND_SERIES; series++)
            quiet.series[series][quiet.count] = all->series[series][i];
        quiet.count++;
    }
    return quiet;
}

bool verdict_is_quiet(const measure_rounds *rounds) {
    size_t quiet = quiet_rounds(rounds).count;
    return quiet >= STATS_FEWEST && 2 * quiet >= rounds->count;
}

static time_finding judge(stats_estimate ratio, double threshold) {
    time_finding finding = {VERDICT_OK, ratio, {""}};
    double limit = 1 + threshold;
    if (ratio.low > limit) {
        finding.verdict = VERDICT_REGRESSION;
        finding.reason =
            cli_print("time: %.0f%% slower (%.0f%% to %.0f%%), against a threshold of %g%%",
                      (ratio.value - 1) * 100, (ratio.low - 1) * 100, (ratio.high - 1) * 100,
                      threshold * 100);
    } else if (ratio.high > limit) {
        finding.verdict = VERDICT_INCONCLUSIVE;
        finding.reason = cli_print(
            "time is inconclusive: the noise leaves it anywhere from %+.0f%% to %+.0f%%, on "
            "both sides of the threshold of %g%%",
            (ratio.low - 1) * 100, (ratio.high - 1) * 100, threshold * 100);
    } else if (ratio.high < 1 / limit) {
        finding.verdict = VERDICT_FASTER;
    }
    return finding;
}

static time_finding too_noisy(const measure_rounds *rounds, const char *which) {
    size_t disturbed = rounds->count - quiet_rounds(rounds).count;
    cli_text why = disturbed ? cli_print("other work took a CPU in %zu of %s %zu rounds", disturbed,
                                         which, rounds->count)
                             : cli_print("%s %zu rounds are too few", which, rounds->count);
    return (time_finding){
        VERDICT_INCONCLUSIVE, {0, 0, 0}, cli_print("time is inconclusive: %s", why.text)};
}

static stats_estimate ratio_of(const measure_rounds *now, const measure_rounds *before,
                               round_series series) {
    return stats_ratio(now->series[series], now->count, before->series[series], before->count);
}

/* The ratio if the subject answers to the machine as a loop with this drift does. Whole runs are
 * corrected, not single rounds: the loops are brief, and would add more noise than they took out.
 */
static stats_estimate corrected(stats_estimate ratio, double drift) {
    double doubt = exp(PROCESS_DOUBT + CORRECTION_DOUBT * fabs(log(drift)));
    return (stats_estimate){ratio.value / drift, ratio.low / drift / doubt,
                            ratio.high / drift * doubt};
}

time_finding verdict_calibrated(const measure_rounds *now, const measure_rounds *before,
                                double threshold) {
    if (!verdict_is_quiet(before)) return too_noisy(before, "the baseline's");
    if (!verdict_is_quiet(now)) return too_noisy(now, "this run's");
    measure_rounds is = quiet_rounds(now), was = quiet_rounds(before);
    /* Nothing says whether arithmetic or memory bounds the subject, so the interval covers both. */
    stats_estimate raw = ratio_of(&is, &was, ROUND_SECONDS);
    double compute_drift = ratio_of(&is, &was, ROUND_COMPUTE).value;
    double memory_drift = ratio_of(&is, &was, ROUND_MEMORY).value;
    stats_estimate compute = corrected(raw, compute_drift), memory = corrected(raw, memory_drift);
    stats_estimate ratio = {sqrt(compute.value * memory.value), fmin(compute.low, memory.low),
                            fmax(compute.high, memory.high)};
    time_finding finding = judge(ratio, threshold);
    if (finding.verdict == VERDICT_INCONCLUSIVE)
        cli_append(&finding.reason,
                   "; the machine's arithmetic took %.2f and its memory %.2f times as long as for "
                   "the baseline",
                   compute_drift, memory_drift);
    return finding;
}

time_finding verdict_paired(const measure_rounds *now, const measure_rounds *before,
                            double threshold) {
    return judge(
        stats_paired_ratio(now->series[ROUND_SECONDS], before->series[ROUND_SECONDS], now->count),
        threshold);
}
