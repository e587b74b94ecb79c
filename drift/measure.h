/* The arithmetic of a comparison. The functions that give a tensor record it in the open scope. */
#ifndef CF_DRIFT_MEASURE_H
#define CF_DRIFT_MEASURE_H

#include "drift/report.h"

#include <string.h>

static inline bool cf_is_half(cf_dtype dtype) { return dtype == CF_F16 || dtype == CF_BF16; }

/* f16 and bf16 as f32, and any other dtype as it is. */
cf_tensor *cf_widened(cf_tensor *x);

/* An f32 tensor with the values that it would have as `half`. With `has_mask`, f32's lowest value
 * becomes that of `half`, as it does when a model is exported in half precision. */
cf_tensor *cf_as_if_half(cf_tensor *x, cf_dtype half, bool has_mask);

/* An f32 tensor with the digits of `half`, but its own range: nothing overflows or underflows. */
cf_tensor *cf_with_digits_of(cf_tensor *x, cf_dtype half);

/* Whether any element is -inf or a float dtype's lowest value. */
cf_status cf_find_mask(cf_tensor *x, bool *found);

/* `wide`, with the exact run's value wherever both are masked. In a row that is masked from end to
 * end the wide run would keep scores that are meant to be lost, and softmax would seem to err. */
cf_tensor *cf_with_masks_of(cf_tensor *wide, cf_tensor *exact);

/* Evaluates `x` as f32. The elements may be unaligned. */
cf_status cf_floats_of(cf_tensor *x, const void **floats);

static inline double cf_float_at(const void *floats, int64_t index) {
    float value;
    memcpy(&value, (const char *)floats + (size_t)index * sizeof value, sizeof value);
    return value;
}

/* One output of one node, computed in four ways. */
typedef struct {
    cf_tensor *exact; /* As the model says, from the exact run's inputs. */
    cf_tensor *local; /* In f32, from the same inputs. */
    cf_tensor *wide;  /* In f32, from the wide run's inputs. */
    cf_tensor *probe; /* In f32, from those inputs rounded to the digits of half precision. */
} cf_versions;

typedef struct {
    double drift;            /* exact against wide */
    double rounding;         /* exact against local */
    double response;         /* probe against wide */
    double largest, typical; /* The wide values' peak and root mean square. */
    int64_t flushed;
    bool mostly_underflow; /* Most of `rounding` comes from values too small to be normal. */
    bool has_mask;
    cf_breakage breakage;
} cf_measures;

/* `dtype` is the one that the exact run rounds to. With `reads_mask`, very negative elements are
 * taken for masked ones, and are left out. */
cf_status cf_measure(const cf_versions *versions, cf_dtype dtype, bool reads_mask,
                     cf_measures *measures);

/* The relative error of rounding `x` to the digits of `half`, very negative elements aside. */
cf_status cf_measure_digits(cf_tensor *x, cf_dtype half, bool has_mask, double *error);

#endif
