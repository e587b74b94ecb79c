/* How far tensors are from the reference's, summed over the samples. */
#ifndef CF_DRIFT_AGAINST_GAP_H
#define CF_DRIFT_AGAINST_GAP_H

#include "castfuse/tensor.h"

/* Starts zeroed. Elements that are masked on both sides are left out. */
typedef struct {
    double error, norm, own_norm, product; /* Sums of squares, and the dot product. */
    double least, greatest;                /* Of the reference's finite values. */
    int64_t count, unequal;
    bool has_range, of_integers;
    bool broken; /* The shapes differ, or an element is infinite or NaN on one side alone. */
} cf_gap;

cf_status cf_gap_add(cf_gap *gap, cf_tensor *x, cf_tensor *reference);

/* Adds the gap between `reference` and the nearest values from `low` to `high`. */
cf_status cf_gap_add_clipping(cf_gap *gap, cf_tensor *reference, double low, double high);

/* The relative error; or for integers, the share that differ. Infinite if the gap is broken. */
double cf_gap_error(const cf_gap *gap);
double cf_gap_cosine(const cf_gap *gap);

#endif
