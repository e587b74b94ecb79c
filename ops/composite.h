/* What an op that is composed of public ops is written with. It checks its arguments, and then
 * records, all in one scope:
 *
 *     cf_scope *scope = cf_scope_open();
 *     return cf_scope_return(scope, check(x) == CF_OK ? compose(x) : cf_poison_last());
 *
 * A check gives the error that an operand carries, or else one that names the op and the operand.
 */
#ifndef CF_OPS_COMPOSITE_H
#define CF_OPS_COMPOSITE_H

#include "castfuse/castfuse.h"
#include "core/axes.h"
#include "core/sized.h"
#include "ops/compose.h"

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

/* cf_scope_return, for an op with several results. A mistake in one is carried by all. */
void cf_scope_return_all(cf_scope *scope, cf_tensor **const *results, int count);

#endif
