/* What an op that is composed of public ops is written with:
 *
 *     cf_composite op = cf_composite_begin();
 *     if (cf_check_operand("name", "the input", x, CF_TAKES_FLOAT, 1, 4) != CF_OK)
 *         return cf_composite_fail(op);
 *     return cf_composite_end(op, cf_as(compose(cf_working_float(x)), x->dtype));
 *
 * A check gives the error that an operand carries, or else one that names the op and the operand.
 */
#ifndef CF_OPS_COMPOSITE_H
#define CF_OPS_COMPOSITE_H

#include "castfuse/castfuse.h"
#include "core/axes.h"
#include "core/float_mode.h"
#include "core/sized.h"
#include "ops/compose.h"

typedef struct {
    cf_scope *scope;
    cf_float_mode caller;
} cf_composite;

/* Opens a scope, and keeps the caller's rounding mode out of the op's own arithmetic. */
cf_composite cf_composite_begin(void);

/* These undo that, and give the op's result: `result`, or the thread's latest error. */
cf_tensor *cf_composite_end(cf_composite op, cf_tensor *result);
cf_tensor *cf_composite_fail(cf_composite op);

/* For several results. If one carries an error then all do, and the rest may have been NULL. */
void cf_composite_end_all(cf_composite op, cf_tensor **const *results, int count);

/* `x` is on a device, is of a kind that `takes` has, and has from `least` to `most` axes. */
cf_status cf_check_operand(const char *name, const char *what, cf_tensor *x, unsigned takes,
                           int least, int most);

/* Likewise, but it has this shape, in which -1 matches any extent. */
cf_status cf_check_shaped(const char *name, const char *what, cf_tensor *x, unsigned takes,
                          cf_dims shape);

static inline cf_status cf_check_optional(const char *name, const char *what, cf_tensor *x,
                                          unsigned takes, cf_dims shape) {
    return x ? cf_check_shaped(name, what, x, takes, shape) : CF_OK;
}

/* A count or an enum's value is from `least` to `most`. */
cf_status cf_check_range(const char *name, const char *what, int64_t value, int64_t least,
                         int64_t most);

/* cf_read_sized, with an error. */
cf_status cf_read_options(const char *name, void *own, const void *given, size_t first_size);

/* x in f32, or in f64 if f32 does not hold its dtype. */
static inline cf_tensor *cf_working_float(cf_tensor *x) {
    return cf_as(x, cf_dtype_holds(CF_F32, x->dtype) ? CF_F32 : CF_F64);
}

/* For an op that is exact on integers. */
static inline cf_tensor *cf_widened_if_float(cf_tensor *x) {
    return cf_is_float(x->dtype) ? cf_working_float(x) : x;
}

/* NULL stays NULL, for an optional operand. */
static inline cf_tensor *cf_as_like(cf_tensor *x, cf_tensor *model) {
    if (!x) return NULL;
    return model->status == CF_OK ? cf_as(x, model->dtype) : model;
}

/* x + addend in x's dtype, or x alone if `addend` is NULL. */
static inline cf_tensor *cf_plus_optional(cf_tensor *x, cf_tensor *addend) {
    return addend ? cf_add(x, cf_as_like(addend, x)) : x;
}

#endif
