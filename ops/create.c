/* Tensors made from a few numbers: constants and ranges. */
#include "core/float_mode.h"
#include "core/numeral.h"
#include "ops/compose.h"

#include <math.h>

static cf_tensor *filled(const char *name, cf_common of, cf_dims shape, cf_tensor *value) {
    if (cf_check_new(name, of.device, of.dtype, shape, CF_TAKES_ANY) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, cf_expand(cf_filler(name, value, of), shape));
}

cf_tensor *cf_empty(cf_device *device, cf_dtype dtype, cf_dims shape) {
    return filled("empty", (cf_common){device, dtype}, shape, NULL);
}

cf_tensor *cf_zeros(cf_device *device, cf_dtype dtype, cf_dims shape) {
    return filled("zeros", (cf_common){device, dtype}, shape, NULL);
}

cf_tensor *cf_ones(cf_device *device, cf_dtype dtype, cf_dims shape) {
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, filled("ones", (cf_common){device, dtype}, shape, cf_int(1)));
}

cf_tensor *cf_full(cf_device *device, cf_dtype dtype, cf_dims shape, cf_tensor *value) {
    cf_tensor *failed = cf_unusable("full", &value, 1);
    return failed ? failed : filled("full", (cf_common){device, dtype}, shape, value);
}

/* start, start + step, ... Either both numbers are integers, or both are floats. */
typedef struct {
    cf_number start, step;
    int64_t count;
} progression;

static cf_number last_term(const progression *terms) {
    if (terms->start.is_float)
        return cf_number_of_float(terms->start.real +
                                  (double)(terms->count - 1) * terms->step.real);
    return cf_number_of_int(cf_number_int(terms->start) +
                            (terms->count - 1) * cf_number_int(terms->step));
}

static cf_status check_terms(const char *name, cf_common of, const progression *terms) {
    CF_TRY(cf_check_new(name, of.device, of.dtype, CF_DIMS(terms->count), CF_TAKES_NUMBERS));
    cf_number ends[] = {terms->start, last_term(terms)};
    uint64_t element;
    for (int i = 0; i < 2 && terms->count; i++)
        if (!cf_number_store(ends[i], of.dtype, CF_CAST_CHECKED, &element))
            return cf_fail(CF_ERR_VALUE, "%s: the value %s does not fit %s", name,
                           cf_numeral_of(ends[i], CF_F64).text, cf_dtypes[of.dtype].name);
    return CF_OK;
}

/* Integers are exact in wrapping arithmetic, since every term fits. Floats work in f64, so that a
 * long range does not drift. */
static cf_tensor *record_terms(const char *name, cf_common of, const progression *terms) {
    if (check_terms(name, of, terms) != CF_OK) return cf_poison_last();
    cf_dtype counter = terms->count > INT32_MAX ? CF_I64 : CF_I32;
    bool shifted = cf_number_float(terms->start) != 0, spread = cf_number_float(terms->step) != 1;
    if (cf_is_int(of.dtype) && !terms->start.is_float) counter = cf_working_dtype(of.dtype);
    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_positions(of.device, counter, CF_DIMS(terms->count));
    if (terms->start.is_float && (shifted || spread)) x = cf_as(x, CF_F64);
    if (spread) x = cf_apply2(CF_OP_MUL, x, cf_number_like(x, terms->step));
    if (shifted) x = cf_apply2(CF_OP_ADD, x, cf_number_like(x, terms->start));
    return cf_scope_return(scope, cf_as(x, of.dtype));
}

cf_tensor *cf_iota(cf_device *device, cf_dtype dtype, int64_t count) {
    progression terms = {cf_number_of_int(0), cf_number_of_int(1), count};
    return record_terms("iota", (cf_common){device, dtype}, &terms);
}

static int64_t count_integers(cf_i128 start, cf_i128 stop, cf_i128 step) {
    cf_i128 count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
    return count < 0 ? 0 : count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static int64_t count_floats(double start, double stop, double step) {
    double count = ceil((stop - start) / step);
    return count < 0 ? 0 : count >= 0x1p63 ? INT64_MAX : (int64_t)count;
}

CF_IN_FLOAT_MODE static cf_tensor *record_range(cf_device *device, cf_dtype dtype, cf_tensor *start,
                                                cf_tensor *stop, cf_tensor *step) {
    static const char *const roles[] = {"start", "stop", "step"};
    cf_tensor *in[] = {start, stop, step}, *failed = cf_unusable("arange", in, 3);
    if (failed) return failed;
    cf_number given[3];
    double real[3];
    bool integers = true;
    for (int i = 0; i < 3; i++) {
        if ((failed = cf_reject_number("arange", roles[i], in[i], &given[i]))) return failed;
        integers &= !given[i].is_float;
        real[i] = cf_number_float(given[i]);
        if (!isfinite(real[i]) || (i == 2 && real[i] == 0))
            return cf_poison(CF_ERR_VALUE, "arange: the %s cannot be %s", roles[i],
                             cf_numeral_of(given[i], CF_F64).text);
    }
    progression terms = {given[0], given[2], 0};
    terms.count = integers ? count_integers(cf_number_int(given[0]), cf_number_int(given[1]),
                                            cf_number_int(given[2]))
                           : count_floats(real[0], real[1], real[2]);
    if (!integers || cf_dtype_is_float(dtype)) {
        terms.start = cf_number_of_float(real[0]);
        terms.step = cf_number_of_float(real[2]);
    }
    return record_terms("arange", (cf_common){device, dtype}, &terms);
}

cf_tensor *cf_arange(cf_device *device, cf_dtype dtype, cf_tensor *start, cf_tensor *stop,
                     cf_tensor *step) {
    cf_float_mode saved = cf_float_mode_enter();
    cf_tensor *range = record_range(device, dtype, start, stop, step);
    cf_float_mode_leave(saved);
    return range;
}
