/* Small pieces that the importers are composed from. Each accepts a tensor that carries an error,
 * and passes the error on. */
#ifndef CF_ONNX_OPS_COMPOSE_H
#define CF_ONNX_OPS_COMPOSE_H

#include "core/integers.h"
#include "onnx/importer.h"

/* A shape or a list of axes being built. It has room past the largest rank, so that the op which
 * is given too long a list is the one to say so. */
typedef struct {
    int count;
    int64_t at[2 * CF_MAX_RANK];
} dim_list;

static inline void append(dim_list *list, int64_t value) {
    if (list->count < (int)CF_COUNT(list->at)) list->at[list->count++] = value;
}

static inline void append_all(dim_list *list, cf_dims values) {
    for (int i = 0; i < values.count; i++)
        append(list, values.at[i]);
}

static inline cf_dims as_dims(const dim_list *list) { return cf_dims_of(list->at, list->count); }

static inline int rank_of(const cf_tensor *x) { return cf_tensor_shape(x).count; }

/* A negative axis counts from the end, and one that x lacks has an extent of 1. */
static inline int64_t extent_of(const cf_tensor *x, int axis) {
    cf_dims shape = cf_tensor_shape(x);
    if (axis < 0) axis += shape.count;
    return axis >= 0 && axis < shape.count ? shape.at[axis] : 1;
}

/* The extents of the axes from `first` up to `end`, as far as x has them. */
static inline cf_dims extents_of(const cf_tensor *x, int first, int end) {
    cf_dims shape = cf_tensor_shape(x);
    if (end > shape.count) end = shape.count;
    return first >= 0 && first < end ? cf_dims_of(shape.at + first, end - first) : CF_NO_DIMS;
}

static inline cf_dims extents_from(const cf_tensor *x, int first) {
    return extents_of(x, first, CF_MAX_RANK);
}

/* The axes from `first` up to `end`. */
static inline dim_list axis_range(int first, int end) {
    dim_list axes = {0};
    for (int axis = first; axis < end; axis++)
        append(&axes, axis);
    return axes;
}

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

static inline cf_tensor *scaled(cf_tensor *x, double factor) {
    return factor == 1 ? x : cf_mul(x, cf_float(factor));
}

/* `count` entries of an axis, from `start`. */
static inline cf_tensor *part_of(cf_tensor *x, int axis, int64_t start, int64_t count) {
    return cf_slice(x, axis, start, start + count, 1);
}

static inline cf_tensor *joined(cf_tensor *a, cf_tensor *b, int axis) {
    return cf_cat((cf_tensor *[]){a, b}, 2, axis);
}

/* INT64_MAX if it overflows, which every op refuses as an extent. */
int64_t cf_product_of(cf_dims extents);

/* A reshape that puts `extents` in place of the axes from `first` up to `end`. */
cf_tensor *cf_replace_axes(cf_tensor *x, int first, int end, cf_dims extents);

static inline cf_tensor *merge_axes(cf_tensor *x, int first, int end) {
    return cf_replace_axes(x, first, end, CF_DIMS(cf_product_of(extents_of(x, first, end))));
}

static inline cf_tensor *split_axis(cf_tensor *x, int axis, cf_dims extents) {
    return cf_replace_axes(x, axis, axis + 1, extents);
}

static inline cf_tensor *insert_axis(cf_tensor *x, int axis) {
    return cf_replace_axes(x, axis, axis, CF_DIMS(1));
}

/* Entry `index` of an axis, without that axis. */
static inline cf_tensor *entry_of(cf_tensor *x, int axis, int64_t index) {
    return cf_replace_axes(part_of(x, axis, index, 1), axis, axis + 1, CF_NO_DIMS);
}

/* Moves one axis, and keeps the order of the others. */
cf_tensor *cf_move_axis(cf_tensor *x, int from, int to);

/* Lays a vector's elements along `axis` of a tensor of `rank` axes. NULL stays NULL. */
cf_tensor *cf_along_axis(cf_tensor *vector, int axis, int rank);

/* The i64 positions 0 to count - 1, laid out likewise. */
cf_tensor *cf_positions_along(cf_import *node, int64_t count, int axis, int rank);

/* Pads, or crops, one axis. `value` is NULL for 0. */
cf_tensor *cf_pad_one_axis(cf_tensor *x, int axis, int64_t before, int64_t after, cf_tensor *value);

/* Indices for which a negative one is an error, where indexing would count it from the end. */
static inline cf_tensor *never_negative(cf_tensor *indices) {
    return cf_cast_with(indices, CF_U64, CF_CAST_CHECKED);
}

/* The i64 positions as they are. Evaluating them is an error if one is outside [0, count). */
cf_tensor *cf_checked_positions(cf_import *node, cf_tensor *positions, int64_t count);

/* `cache` with `update` written along `axis`, at the i64 `positions` [batch, update's extent]. */
cf_tensor *cf_write_positions(cf_tensor *cache, int axis, cf_tensor *positions, cf_tensor *update);

#endif
