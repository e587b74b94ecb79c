/* The gate's statistics, on synthetic samples whose truth is known. */
#include "gate/verdict.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 1000, ROUNDS = 24 };
#define THRESHOLD 0.1

static unsigned short state[3] = {1, 2, 3};

/* A factor with a median of 1: log-normal, and one time in ten three times as wide. */
static double noise(double spread) {
    double normal = sqrt(-2 * log(1 - erand48(state))) * cos(2 * M_PI * erand48(state));
    return exp(normal * spread * (erand48(state) < 0.1 ? 3 : 1));
}

static void fill(double *samples, size_t count, double median, double spread) {
    for (size_t i = 0; i < count; i++)
        samples[i] = median * noise(spread);
}

/* Ranks from the published tables of the sign test at 5%, two-sided. */
static const struct {
    int count, low, high;
} ranks[] = {{6, 1, 6}, {8, 1, 8}, {9, 2, 8}, {12, 3, 10}, {20, 6, 15}, {24, 7, 18}, {100, 40, 61}};

START_TEST(median_interval_has_the_tabulated_ranks) {
    double samples[STATS_MOST];
    int count = ranks[_i].count;
    for (int i = 0; i < count; i++)
        samples[i] = count - i;
    cf_stats_estimate median = cf_stats_median(samples, count);
    ck_assert_double_eq(median.value, (count + 1) / 2.0);
    ck_assert_double_eq(median.low, ranks[_i].low);
    ck_assert_double_eq(median.high, ranks[_i].high);
}
END_TEST

/* For two samples of 10, the tables of the Mann-Whitney test give U = 23: the interval runs from
 * the 24th to the 77th of the 100 ratios, which here are 2^0 to 2^99. */
START_TEST(ratio_interval_has_the_tabulated_ranks) {
    double after[10], before[10];
    for (int i = 0; i < 10; i++) {
        after[i] = ldexp(1, 10 * i);
        before[i] = ldexp(1, -i);
    }
    cf_stats_estimate ratio = cf_stats_ratio(after, 10, before, 10);
    ck_assert_double_eq(ratio.low, 0x1p23);
    ck_assert_double_eq(ratio.high, 0x1p76);
}
END_TEST

START_TEST(percentiles_are_nearest_ranks) {
    double sorted[200];
    for (int i = 0; i < 200; i++)
        sorted[i] = i + 1;
    ck_assert_double_eq(cf_stats_percentile(sorted, 200, 90), 180);
    ck_assert_double_eq(cf_stats_percentile(sorted, 200, 99), 198);
    ck_assert_double_eq(cf_stats_percentile(sorted, 15, 90), 14);
    ck_assert_double_eq(cf_stats_percentile(sorted, 1, 99), 1);
}
END_TEST

static bool covers(cf_stats_estimate estimate, double truth) {
    return estimate.low <= truth && truth <= estimate.high;
}

START_TEST(intervals_cover_the_truth_95_times_in_100) {
    int covered[3] = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        double before[ROUNDS], after[ROUNDS];
        fill(before, ROUNDS, 2, 0.2);
        fill(after, ROUNDS, 3, 0.2);
        covered[0] += covers(cf_stats_median(before, ROUNDS), 2);
        covered[1] += covers(cf_stats_ratio(after, ROUNDS, before, ROUNDS / 2), 1.5);
        covered[2] += covers(cf_stats_paired_ratio(after, before, ROUNDS), 1.5);
    }
    for (int i = 0; i < 3; i++)
        ck_assert_msg(covered[i] >= 930 && covered[i] <= 990, "interval %d covered %d", i,
                      covered[i]);
}
END_TEST

/* How many times as long as the baseline's each thing takes, and how noisy both runs are. */
typedef struct {
    const char *name;
    double subject, compute, memory, waiting, spread;
    cf_verdict expected;
    int at_least; /* Of 100 trials. */
    int most_regressions;
} scenario;

static const scenario scenarios[] = {
    {"no change", 1, 1, 1, 0, 0.02, CF_VERDICT_OK, 99, 0},
    {"30% slower", 1.3, 1, 1, 0, 0.03, CF_VERDICT_REGRESSION, 99, 100},
    {"30% faster", 0.7, 1, 1, 0, 0.03, CF_VERDICT_FASTER, 99, 0},
    {"at the threshold", 1.1, 1, 1, 0, 0.03, CF_VERDICT_INCONCLUSIVE, 95, 2},
    {"a slower machine", 1.08, 1.08, 1.08, 0, 0.01, CF_VERDICT_OK, 95, 0},
    {"a machine three times slower", 3, 3, 3, 0, 0.03, CF_VERDICT_INCONCLUSIVE, 99, 0},
    {"slower memory alone", 1.5, 1, 1.5, 0, 0.03, CF_VERDICT_INCONCLUSIVE, 99, 0},
    {"feels the machine more than the loops", 1.5, 1.3, 1.3, 0, 0.03, CF_VERDICT_INCONCLUSIVE, 99,
     0},
    {"a regression that a faster machine hides", 1.08, 0.8, 0.8, 0, 0.02, CF_VERDICT_REGRESSION, 95,
     100},
    {"a regression on a slower machine", 3, 1.5, 1.5, 0, 0.03, CF_VERDICT_REGRESSION, 99, 100},
    {"a stolen CPU that the loops miss", 4, 1, 1, 0.6, 0.03, CF_VERDICT_INCONCLUSIVE, 100, 0},
    {"wild noise", 1, 1, 1, 0, 0.5, CF_VERDICT_INCONCLUSIVE, 90, 1},
};

static cf_rounds simulate(const scenario *s, double spread) {
    cf_rounds rounds = {.count = ROUNDS};
    fill(rounds.series[ROUND_SECONDS], ROUNDS, 0.095 * s->subject, spread);
    fill(rounds.series[ROUND_COMPUTE], ROUNDS, 0.0003 * s->compute, spread);
    fill(rounds.series[ROUND_MEMORY], ROUNDS, 0.0002 * s->memory, spread);
    fill(rounds.series[ROUND_WAITING], ROUNDS, s->waiting, 0);
    return rounds;
}

START_TEST(calibrated_verdicts) {
    const scenario *s = &scenarios[_i];
    int counts[CF_VERDICT_REGRESSION + 1] = {0};
    for (int trial = 0; trial < 100; trial++) {
        cf_rounds before = simulate(&scenarios[0], s->spread), now = simulate(s, s->spread);
        cf_time_finding finding = cf_verdict_calibrated(&now, &before, THRESHOLD);
        counts[finding.verdict]++;
        ck_assert(!*finding.reason.text == (finding.verdict <= CF_VERDICT_OK));
    }
    ck_assert_msg(counts[s->expected] >= s->at_least &&
                      counts[CF_VERDICT_REGRESSION] <= s->most_regressions,
                  "%s: %d faster, %d ok, %d inconclusive, %d regressions", s->name, counts[0],
                  counts[1], counts[2], counts[3]);
}
END_TEST

START_TEST(disturbed_rounds_are_dropped) {
    cf_rounds before = simulate(&scenarios[0], 0.01), now = simulate(&scenarios[0], 0.01);
    for (int i = 0; i < ROUNDS / 2; i++) {
        now.series[ROUND_SECONDS][i] *= 5;
        now.series[ROUND_WAITING][i] = 0.5;
    }
    ck_assert_int_eq(cf_verdict_calibrated(&now, &before, THRESHOLD).verdict, CF_VERDICT_OK);
    now.series[ROUND_WAITING][ROUNDS - 1] = 0.5;
    cf_time_finding finding = cf_verdict_calibrated(&before, &now, THRESHOLD);
    ck_assert_int_eq(finding.verdict, CF_VERDICT_INCONCLUSIVE);
    ck_assert_ptr_nonnull(strstr(finding.reason.text, "13 of the baseline's 24 rounds"));
}
END_TEST

static cf_verdict after_a_move(double subject, double handover_before, double handover_now) {
    cf_rounds before = simulate(&scenarios[0], 0.005), now = simulate(&scenarios[0], 0.005);
    for (int i = 0; i < ROUNDS; i++) {
        now.series[ROUND_SECONDS][i] *= subject;
        before.series[ROUND_HANDOVER][i] = handover_before;
        now.series[ROUND_HANDOVER][i] = handover_now;
    }
    return cf_verdict_calibrated(&now, &before, THRESHOLD).verdict;
}

START_TEST(threads_that_moved_neither_fake_a_regression_nor_hide_one) {
    ck_assert_int_eq(after_a_move(1.5, 6e-6, 24e-6), CF_VERDICT_INCONCLUSIVE);
    ck_assert_int_eq(after_a_move(1, 24e-6, 6e-6), CF_VERDICT_INCONCLUSIVE);
    ck_assert_int_eq(after_a_move(1, 6e-6, 24e-6), CF_VERDICT_OK);
    ck_assert_int_eq(after_a_move(6, 6e-6, 24e-6), CF_VERDICT_REGRESSION);
    ck_assert_int_eq(after_a_move(1.5, 6e-6, 9e-6), CF_VERDICT_REGRESSION);
    ck_assert_int_eq(after_a_move(1.5, 0, 24e-6), CF_VERDICT_REGRESSION);
}
END_TEST

START_TEST(a_slow_spell_that_the_loops_miss_is_no_regression) {
    cf_rounds before = simulate(&scenarios[0], 0.005), now = simulate(&scenarios[0], 0.005);
    for (int i = 0; i < ROUNDS; i++)
        now.series[ROUND_SECONDS][i] *= i < 4 ? 1 : 1.3;
    ck_assert_int_eq(cf_verdict_calibrated(&now, &before, THRESHOLD).verdict,
                     CF_VERDICT_INCONCLUSIVE);
}
END_TEST

START_TEST(a_baseline_is_precise_if_it_is_quiet_and_steady) {
    cf_rounds steady = simulate(&scenarios[0], 0.005), wild = simulate(&scenarios[0], 0.2);
    ck_assert(cf_verdict_is_precise(&steady, THRESHOLD));
    ck_assert(!cf_verdict_is_precise(&wild, THRESHOLD));
    fill(steady.series[ROUND_WAITING], ROUNDS, 0.5, 0);
    ck_assert(!cf_verdict_is_precise(&steady, THRESHOLD));
}
END_TEST

START_TEST(pairing_cancels_noise_that_both_sides_meet) {
    cf_rounds before = simulate(&scenarios[0], 0.8), now = before;
    for (int i = 0; i < ROUNDS; i++)
        now.series[ROUND_SECONDS][i] *= 1.15 * noise(0.01);
    cf_time_finding finding = cf_verdict_paired(&now, &before, THRESHOLD);
    ck_assert_int_eq(finding.verdict, CF_VERDICT_REGRESSION);
    ck_assert_double_eq_tol(finding.ratio.value, 1.15, 0.02);
    ck_assert_int_eq(cf_verdict_paired(&now, &before, 0.2).verdict, CF_VERDICT_OK);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("statistics", &tests);
    tcase_add_loop_test(tests, median_interval_has_the_tabulated_ranks, 0, CF_COUNT(ranks));
    tcase_add_test(tests, ratio_interval_has_the_tabulated_ranks);
    tcase_add_test(tests, percentiles_are_nearest_ranks);
    tcase_add_test(tests, intervals_cover_the_truth_95_times_in_100);
    tcase_add_loop_test(tests, calibrated_verdicts, 0, CF_COUNT(scenarios));
    tcase_add_test(tests, disturbed_rounds_are_dropped);
    tcase_add_test(tests, a_baseline_is_precise_if_it_is_quiet_and_steady);
    tcase_add_test(tests, threads_that_moved_neither_fake_a_regression_nor_hide_one);
    tcase_add_test(tests, a_slow_spell_that_the_loops_miss_is_no_regression);
    tcase_add_test(tests, pairing_cancels_noise_that_both_sides_meet);
    return suite;
}
