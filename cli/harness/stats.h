/* Statistics that assume nothing about how times are distributed. Intervals are at 95%. */
#ifndef CF_CLI_HARNESS_STATS_H
#define CF_CLI_HARNESS_STATS_H

#include <stddef.h>

/* With fewer samples than this, even their whole range is not a 95% interval of the median. */
enum { STATS_FEWEST = 6, STATS_MOST = 256 };

typedef struct {
    double value, low, high;
} stats_estimate;

/* Sorts `samples`, of which there is at least one. */
double stats_middle(double *samples, size_t count);

/* Each of these takes from 1 to STATS_MOST positive samples. */

/* The median, between the order statistics that the sign test gives. */
stats_estimate stats_median(const double *samples, size_t count);

/* after / before, for samples that were taken in pairs: the median of the pairs' ratios. */
stats_estimate stats_paired_ratio(const double *after, const double *before, size_t count);

/* after / before, for independent samples: the Hodges-Lehmann estimate, which is the median ratio
 * over all pairs, with the interval that the Mann-Whitney test gives. */
stats_estimate stats_ratio(const double *after, size_t after_count, const double *before,
                           size_t before_count);

#endif
