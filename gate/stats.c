#include "gate/stats.h"

#include "core/memory.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TAIL 0.025      /* Left out on each side of an interval. */
#define TAIL_Z 1.959964 /* The same, in deviations of a normal distribution. */

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double cf_stats_middle(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, by_value);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

double cf_stats_percentile(const double *sorted, size_t count, size_t percent) {
    return sorted[(count * percent + 99) / 100 - 1];
}

static cf_stats_estimate trimmed(double *samples, size_t count, size_t dropped) {
    double middle = cf_stats_middle(samples, count);
    return (cf_stats_estimate){middle, samples[dropped], samples[count - 1 - dropped]};
}

/* The largest k for which P(Binomial(count, 1/2) <= k) is within the tail; 0 if there is none. */
static size_t sign_test_limit(size_t count) {
    double term = ldexp(1, -(int)count), sum = term;
    for (size_t k = 0;; k++) {
        term *= (double)(count - k) / (double)(k + 1);
        sum += term;
        if (sum > TAIL) return k;
    }
}

cf_stats_estimate cf_stats_median(const double *samples, size_t count) {
    assert(count > 0 && count <= STATS_MOST);
    double sorted[STATS_MOST];
    memcpy(sorted, samples, count * sizeof *samples);
    return trimmed(sorted, count, sign_test_limit(count));
}

cf_stats_estimate cf_stats_paired_ratio(const double *after, const double *before, size_t count) {
    assert(count > 0 && count <= STATS_MOST);
    double ratios[STATS_MOST];
    for (size_t i = 0; i < count; i++)
        ratios[i] = after[i] / before[i];
    return trimmed(ratios, count, sign_test_limit(count));
}

cf_stats_estimate cf_stats_ratio(const double *after, size_t after_count, const double *before,
                                 size_t before_count) {
    size_t pairs = after_count * before_count;
    double *ratios = cf_calloc(pairs, sizeof *ratios);
    if (!ratios) return (cf_stats_estimate){1, 1e-9, 1e9}; /* Which decides nothing. */
    for (size_t i = 0; i < pairs; i++)
        ratios[i] = after[i / before_count] / before[i % before_count];
    /* The normal approximation of U, with the correction for continuity. */
    double deviation = sqrt((double)(pairs * (after_count + before_count + 1)) / 12);
    double limit = floor((double)pairs / 2 - TAIL_Z * deviation - 0.5);
    cf_stats_estimate ratio = trimmed(ratios, pairs, limit > 0 ? (size_t)limit : 0);
    cf_free(ratios);
    return ratio;
}
