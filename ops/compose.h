/* The pieces that ops are composed of, once their operands have been checked.
 *
 * These need an open scope: a result belongs to it, or is one of the arguments. They pass an
 * operand's error on, so a composition needs no check between its steps, but it must not take the
 * shape of an intermediate for granted. */
#ifndef CF_OPS_COMPOSE_H
#define CF_OPS_COMPOSE_H

#include "graph/region.h"
#include "ops/operands.h"

/* `x` cast to `dtype`, if it has another. This is a rounding inside an op, so it has headroom where
 * cf_cast would not. */
cf_tensor *cf_as(cf_tensor *x, cf_dtype dtype);

static inline cf_tensor *cf_widened(cf_tensor *x) { return cf_as(x, cf_working_dtype(x->dtype)); }

/* As cf_as, but a bare number becomes a constant, or else an error of the op `name`. */
cf_tensor *cf_operand_as(const char *name, cf_tensor *x, cf_common to);

/* As cf_operand_as, for a value that must fit: a tensor's cast is a checked one. */
cf_tensor *cf_fill_as(const char *name, cf_tensor *value, cf_common to);

/* As cf_fill_as, for a value of one element, which gets rank 0. NULL gives all-zero bits. */
cf_tensor *cf_filler(const char *name, cf_tensor *value, cf_common to);

/* A rank-0 tensor, by a default cast of `number`. */
cf_tensor *cf_constant(cf_common of, cf_number number);

/* Constants with the device and the dtype of `model`. */
cf_tensor *cf_number_like(cf_tensor *model, cf_number number);
static inline cf_tensor *cf_float_like(cf_tensor *model, double value) {
    return cf_number_like(model, cf_number_of_float(value));
}
static inline cf_tensor *cf_int_like(cf_tensor *model, cf_i128 value) {
    return cf_number_like(model, cf_number_of_int(value));
}

/* An elementwise primitive, on operands that broadcast and have the dtypes that it wants. */
cf_tensor *cf_apply(cf_op op, cf_tensor *const *in);
static inline cf_tensor *cf_apply1(cf_op op, cf_tensor *x) { return cf_apply(op, &x); }
static inline cf_tensor *cf_apply2(cf_op op, cf_tensor *a, cf_tensor *b) {
    return cf_apply(op, (cf_tensor *[]){a, b});
}
static inline cf_tensor *cf_apply3(cf_op op, cf_tensor *a, cf_tensor *b, cf_tensor *c) {
    return cf_apply(op, (cf_tensor *[]){a, b, c});
}

/* A node with one operand, of that operand's dtype. */
cf_tensor *cf_derive(cf_op op, int mode, cf_tensor *x, cf_dims shape, cf_dims attrs);

/* A VIEW or a PLACE of `x`. Unlike the rest, this and cf_view need no scope. */
cf_tensor *cf_record_region(cf_op op, cf_tensor *x, const cf_region *region);

/* A VIEW, or for strings a copy. */
cf_tensor *cf_view(cf_tensor *x, const cf_region *region);

/* One operand of an ASSEMBLE: `x` broadcasts to the region of the result. */
typedef struct {
    cf_tensor *x;
    cf_region region;
} cf_part;

/* A REDUCE of a working dtype over the axes in `mask`. Over no elements, it gives `op`'s identity;
 * that of MIN and MAX is the one for values that are 0 or 1. */
cf_tensor *cf_reduce(cf_op op, cf_tensor *x, unsigned mask, bool keep);

/* Each element is its own row-major position. The dtype is an integer of 32 or 64 bits. */
cf_tensor *cf_positions(cf_device *device, cf_dtype dtype, cf_dims shape);

/* cf_scope_return, for an op with two results. */
cf_indexed cf_scope_return_indexed(cf_scope *scope, cf_tensor *values, cf_tensor *indices);

#endif
