#include "drift/measure.h"

#include "castfuse/ops.h"
#include "core/dtype.h"
#include "core/error.h"

#include <float.h>
#include <math.h>

/* A masked score is a lowest value plus a score, and f16's is the highest of those. */
static double masked_below(void) { return -cf_dtypes[CF_F16].largest / 2; }

cf_tensor *cf_widened(cf_tensor *x) {
    return cf_is_half(cf_tensor_dtype(x)) ? cf_cast(x, CF_F32) : x;
}

cf_tensor *cf_as_if_half(cf_tensor *x, cf_dtype half, bool has_mask) {
    if (has_mask)
        x = cf_mask_fill(x, cf_equal(x, cf_float(-FLT_MAX)), cf_float(-cf_dtypes[half].largest));
    return cf_cast(cf_cast(x, half), CF_F32);
}

/* Veltkamp's splitting. Its product would overflow for the very largest, which stay as they are. */
cf_tensor *cf_with_digits_of(cf_tensor *x, cf_dtype half) {
    double factor = ldexp(1, FLT_MANT_DIG - cf_dtypes[half].digits) + 1;
    cf_tensor *scaled = cf_mul(x, cf_float(factor));
    cf_tensor *rounded = cf_sub(scaled, cf_sub(scaled, x));
    return cf_where(cf_less(cf_abs(scaled), cf_float(FLT_MAX)), rounded, x);
}

cf_status cf_find_mask(cf_tensor *x, bool *found) {
    x = cf_widened(x);
    cf_tensor *lowest = cf_logical_or(cf_equal(x, cf_float(-cf_dtypes[CF_F16].largest)),
                                      cf_less_equal(x, cf_float(-cf_dtypes[CF_BF16].largest)));
    return cf_read(cf_any(lowest, CF_NO_DIMS, false), found, sizeof *found);
}

cf_tensor *cf_with_masks_of(cf_tensor *wide, cf_tensor *exact) {
    exact = cf_widened(exact);
    cf_tensor *both = cf_less(cf_maximum(wide, exact), cf_float(masked_below()));
    return cf_where(cf_mask_fill(both, cf_is_inf(exact), cf_bool(false)), exact, wide);
}

/* On the host, in doubles: the square of an f32 may not fit one. */

typedef struct {
    double error, norm; /* Sums of squares. */
} distance;

static void add_pair(distance *sum, double value, double reference) {
    if (!isfinite(value) || !isfinite(reference)) return;
    sum->error += (value - reference) * (value - reference);
    sum->norm += reference * reference;
}

static double relative(distance sum) {
    if (sum.norm > 0) return sqrt(sum.error / sum.norm);
    return sum.error > 0 ? 1 : 0;
}

cf_status cf_floats_of(cf_tensor *x, const void **floats) {
    return cf_data(cf_tensor_dtype(x) == CF_F32 ? x : cf_cast(x, CF_F32), floats);
}

static void note_breakage(cf_breakage *breakage, int64_t index, double exact, double wide) {
    if (isnan(exact) ? isnan(wide) : !isfinite(wide)) return;
    if (!(breakage->infinities + breakage->nans) || fabs(wide) > fabs(breakage->wide)) {
        breakage->index = index;
        breakage->exact = exact;
        breakage->wide = wide;
    }
    ++*(isnan(exact) ? &breakage->nans : &breakage->infinities);
}

cf_status cf_measure(const cf_versions *versions, cf_dtype dtype, bool reads_mask,
                     cf_measures *measures) {
    const void *exacts, *locals, *wides, *probes;
    CF_TRY(cf_floats_of(versions->exact, &exacts));
    CF_TRY(cf_floats_of(versions->local, &locals));
    CF_TRY(cf_floats_of(versions->wide, &wides));
    CF_TRY(cf_floats_of(versions->probe, &probes));
    int64_t size = cf_tensor_size(versions->exact), counted = 0;
    double least_normal = ldexp(1, cf_dtypes[dtype].min_exponent), mask = masked_below();
    distance drift = {0}, rounding = {0}, underflow = {0}, response = {0};
    cf_measures found = {.breakage.size = size};
    for (int64_t i = 0; i < size; i++) {
        double exact = cf_float_at(exacts, i), local = cf_float_at(locals, i),
               wide = cf_float_at(wides, i);
        if (wide < mask && !isnan(exact) && (reads_mask || isinf(wide))) {
            found.has_mask = true;
            continue;
        }
        if (!isfinite(exact)) note_breakage(&found.breakage, i, exact, wide);
        if (isfinite(wide) && fabs(wide) > found.largest) found.largest = fabs(wide);
        add_pair(&drift, exact, wide);
        add_pair(&rounding, exact, local);
        add_pair(&response, cf_float_at(probes, i), wide);
        if (fabs(local) < least_normal) {
            add_pair(&underflow, exact, local);
            found.flushed += exact == 0 && local != 0;
        }
        counted++;
    }
    found.drift = relative(drift);
    found.rounding = relative(rounding);
    found.response = relative(response);
    found.typical = counted ? sqrt(response.norm / (double)counted) : 0;
    found.mostly_underflow = underflow.error > rounding.error / 2;
    *measures = found;
    return CF_OK;
}

cf_status cf_measure_digits(cf_tensor *x, cf_dtype half, bool has_mask, double *error) {
    const void *values, *rounded;
    CF_TRY(cf_floats_of(x, &values));
    CF_TRY(cf_floats_of(cf_with_digits_of(x, half), &rounded));
    distance sum = {0};
    double lowest = has_mask ? masked_below() : -HUGE_VAL;
    for (int64_t i = 0, size = cf_tensor_size(x); i < size; i++)
        if (cf_float_at(values, i) >= lowest)
            add_pair(&sum, cf_float_at(rounded, i), cf_float_at(values, i));
    *error = relative(sum);
    return CF_OK;
}
