/* Small pieces that the importers are composed from. Each accepts a tensor that carries an error,
 * and passes the error on. */
#ifndef CF_ONNX_OPS_COMPOSE_H
#define CF_ONNX_OPS_COMPOSE_H

#include "core/axes.h"
#include "onnx/importer.h"

/* The float dtype that a compound op works in, so that its result is rounded once. */
static inline cf_dtype working_dtype(const cf_tensor *x) {
    return cf_dtype_holds(CF_F32, cf_tensor_dtype(x)) ? CF_F32 : CF_F64;
}

/* Records nothing if x has the dtype, or a dump would count a cast that the model never had. */
static inline cf_tensor *converted(cf_tensor *x, cf_dtype dtype) {
    return cf_tensor_dtype(x) == dtype ? x : cf_cast(x, dtype);
}

static inline cf_tensor *widened(cf_tensor *x) { return converted(x, working_dtype(x)); }

/* For an op that is exact on integers. */
static inline cf_tensor *widened_if_float(cf_tensor *x) {
    return cf_dtype_is_float(cf_tensor_dtype(x)) ? widened(x) : x;
}

/* NULL stays NULL, for an optional operand. */
static inline cf_tensor *cast_like(cf_tensor *x, const cf_tensor *model) {
    return x ? converted(x, cf_tensor_dtype(model)) : NULL;
}

/* x + addend in x's dtype, or x alone if `addend` is NULL. */
static inline cf_tensor *plus_optional(cf_tensor *x, cf_tensor *addend) {
    return addend ? cf_add(x, cast_like(addend, x)) : x;
}

/* An f16 that is too large becomes infinity. Any other tensor stays as it is. */
cf_tensor *cf_without_headroom(cf_tensor *x);

/* The i64 positions 0 to count - 1, along `axis` of `rank` axes. */
cf_tensor *cf_positions_along(cf_import *node, int64_t count, int axis, int rank);

/* `cache` with `update` written along `axis`, at the i64 `positions` [batch, update's extent]. */
cf_tensor *cf_write_positions(cf_tensor *cache, int axis, cf_tensor *positions, cf_tensor *update);

/* The same for a cache that is donated. It is rounded as an output is, so it is never widened. */
static inline cf_tensor *cf_update_cache(cf_tensor *cache, int axis, cf_tensor *positions,
                                         cf_tensor *update) {
    return cf_write_positions(cache, axis, positions, cf_without_headroom(update));
}

#endif
