/* Statistics that assume nothing about how times are distributed. Intervals are at 95%. */
#ifndef CF_GATE_STATS_H
#define CF_GATE_STATS_H

#include <stddef.h>

/* With fewer samples than this, even their whole range is not a 95% interval of the median. */
enum { STATS_FEWEST = 6, STATS_MOST = 256 };

typedef struct {
    double value, low, high;
} cf_stats_estimate;

/* Sorts `samples`, of which there is at least one. */
double cf_stats_middle(double *samples, size_t count);

/* The least sample that `percent` of them do not exceed. `percent` is from 1 to 100. */
double cf_stats_percentile(const double *sorted, size_t count, size_t percent);

/* Each of these takes from 1 to STATS_MOST positive samples. */

/* The median, between the order statistics that the sign test gives. */
cf_stats_estimate cf_stats_median(const double *samples, size_t count);

/* after / before, for samples that were taken in pairs: the median of the pairs' ratios. */
cf_stats_estimate cf_stats_paired_ratio(const double *after, const double *before, size_t count);

/* after / before, for independent samples: the Hodges-Lehmann estimate, which is the median ratio
 * over all pairs, with the interval that the Mann-Whitney test gives. */
cf_stats_estimate cf_stats_ratio(const double *after, size_t after_count, const double *before,
                                 size_t before_count);

#endif
