#include "ops/composite.h"

#include <inttypes.h>

cf_composite cf_composite_begin(void) {
    return (cf_composite){cf_scope_open(), cf_float_mode_enter()};
}

cf_tensor *cf_composite_end(cf_composite op, cf_tensor *result) {
    cf_float_mode_leave(op.caller);
    return cf_scope_return(op.scope, result);
}

cf_tensor *cf_composite_fail(cf_composite op) { return cf_composite_end(op, cf_poison_last()); }

void cf_composite_end_all(cf_composite op, cf_tensor **const *results, int count) {
    cf_tensor *failed = NULL;
    for (int i = 0; i < count && !failed; i++)
        if ((*results[i])->status != CF_OK) failed = *results[i];
    for (int i = 0; i < count; i++)
        *results[i] = cf_retain(failed ? failed : *results[i]);
    cf_float_mode_leave(op.caller);
    cf_scope_close(op.scope);
    for (int i = 0; i < count; i++)
        *results[i] = cf_scope_adopt(*results[i]);
}

cf_status cf_check_operand(const char *name, const char *what, cf_tensor *x, unsigned takes,
                           int least, int most) {
    cf_tensor *failed = cf_reject(name, x, CF_TAKES_ANY);
    if (failed) return cf_tensor_status(failed);
    if (!cf_is_taken(x->dtype, takes))
        return cf_fail(CF_ERR_DTYPE, "%s: %s cannot be of %s", name, what,
                       cf_dtypes[x->dtype].name);
    int rank = x->shape.count;
    if (rank >= least && rank <= most) return CF_OK;
    const char *bound = rank < least ? "at least " : "at most ";
    return cf_fail(CF_ERR_SHAPE, "%s: %s must have %s%d axes, unlike %s", name, what,
                   least == most ? "" : bound, rank < least ? least : most, cf_describe(x).text);
}

cf_status cf_check_shaped(const char *name, const char *what, cf_tensor *x, unsigned takes,
                          cf_dims shape) {
    CF_TRY(cf_check_operand(name, what, x, takes, shape.count, shape.count));
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] >= 0 && x->shape.at[i] != shape.at[i])
            return cf_fail(CF_ERR_SHAPE,
                           "%s: axis %d of %s has an extent of %" PRId64 ", not %" PRId64, name, i,
                           what, x->shape.at[i], shape.at[i]);
    return CF_OK;
}

cf_status cf_check_range(const char *name, const char *what, int64_t value, int64_t least,
                         int64_t most) {
    if (value >= least && value <= most) return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT, "%s: %s is %" PRId64 ", outside %" PRId64 " to %" PRId64, name,
                   what, value, least, most);
}

cf_status cf_read_options(const char *name, void *own, const void *given, size_t first_size) {
    if (cf_read_sized(own, given, first_size)) return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT, "%s: the options must start from their _INIT macro", name);
}
