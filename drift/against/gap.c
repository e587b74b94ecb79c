#include "drift/against/gap.h"

#include "core/dtype.h"
#include "core/error.h"
#include "drift/measure.h"
#include "onnx/value.h"

#include <math.h>

/* A mask is near f32's lowest value in the reference. A converter may raise it as far as -10,000.
 */
static bool is_masked(double value, double reference) { return reference < -1e30 && value < -5e3; }

static inline void add_pair(cf_gap *gap, double value, double reference) {
    gap->count++;
    gap->unequal += value != reference;
    if (is_masked(value, reference)) return;
    if (!isfinite(value) || !isfinite(reference)) {
        gap->broken |= isnan(value) ? !isnan(reference) : value != reference;
        if (!isfinite(reference)) return;
        value = reference;
    }
    gap->error += (value - reference) * (value - reference);
    gap->norm += reference * reference;
    gap->own_norm += value * value;
    gap->product += value * reference;
    if (reference < gap->least || !gap->has_range) gap->least = reference;
    if (reference > gap->greatest || !gap->has_range) gap->greatest = reference;
    gap->has_range = true;
}

cf_status cf_gap_add(cf_gap *gap, cf_tensor *x, cf_tensor *reference) {
    const void *values, *references;
    CF_TRY(cf_floats_of(x, &values));
    CF_TRY(cf_floats_of(reference, &references));
    cf_gap sum = *gap;
    sum.of_integers = !cf_is_float(cf_tensor_dtype(reference));
    bool fits = cf_same_dims(cf_tensor_shape(x), cf_tensor_shape(reference));
    sum.broken |= !fits;
    for (int64_t i = 0, size = fits ? cf_tensor_size(x) : 0; i < size; i++)
        add_pair(&sum, cf_float_at(values, i), cf_float_at(references, i));
    *gap = sum;
    return CF_OK;
}

cf_status cf_gap_add_clipping(cf_gap *gap, cf_tensor *reference, double low, double high) {
    const void *references;
    CF_TRY(cf_floats_of(reference, &references));
    cf_gap sum = *gap;
    for (int64_t i = 0, size = cf_tensor_size(reference); i < size; i++) {
        double value = cf_float_at(references, i);
        add_pair(&sum, value < low ? low : value > high ? high : value, value);
    }
    *gap = sum;
    return CF_OK;
}

double cf_gap_error(const cf_gap *gap) {
    if (gap->broken) return HUGE_VAL;
    if (gap->of_integers) return gap->count ? (double)gap->unequal / (double)gap->count : 0;
    return gap->norm > 0 ? sqrt(gap->error / gap->norm) : gap->error > 0;
}

double cf_gap_cosine(const cf_gap *gap) {
    if (gap->broken) return 0;
    if (gap->norm == 0 || gap->own_norm == 0) return gap->norm == gap->own_norm;
    return fmin(gap->product / sqrt(gap->norm) / sqrt(gap->own_norm), 1);
}
