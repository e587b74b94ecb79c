/* Shorthands over the public ops for lists of axes, views and positions, which composite ops and
 * importers share. Each needs an open scope, and passes on the error that a tensor carries. */
#ifndef CF_CORE_AXES_H
#define CF_CORE_AXES_H

#include "castfuse/ops.h"
#include "core/integers.h"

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
static inline int64_t cf_product_of(cf_dims extents) {
    int64_t product = 1;
    for (int i = 0; i < extents.count; i++)
        if (__builtin_mul_overflow(product, extents.at[i], &product)) product = INT64_MAX;
    return product;
}

/* A reshape that puts `extents` in place of the axes from `first` up to `end`. */
static inline cf_tensor *cf_replace_axes(cf_tensor *x, int first, int end, cf_dims extents) {
    dim_list shape = {0};
    append_all(&shape, extents_of(x, 0, first));
    append_all(&shape, extents);
    append_all(&shape, extents_from(x, end));
    return cf_reshape(x, as_dims(&shape));
}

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
static inline cf_tensor *cf_move_axis(cf_tensor *x, int from, int to) {
    dim_list order = {0};
    for (int axis = 0, next = 0; axis < rank_of(x); axis++) {
        if (next == from) next++;
        append(&order, axis == to ? from : next++);
    }
    return cf_permute(x, as_dims(&order));
}

/* Lays a vector's elements along `axis` of a tensor of `rank` axes. NULL stays NULL. */
static inline cf_tensor *cf_along_axis(cf_tensor *vector, int axis, int rank) {
    if (!vector) return NULL;
    dim_list shape = {0};
    for (int i = 0; i < rank; i++)
        append(&shape, i == axis ? cf_tensor_size(vector) : 1);
    return cf_reshape(vector, as_dims(&shape));
}

/* Pads, or crops, one axis. `value` is NULL for 0. */
static inline cf_tensor *cf_pad_one_axis(cf_tensor *x, int axis, int64_t before, int64_t after,
                                         cf_tensor *value) {
    if (before == 0 && after == 0) return x;
    dim_list befores = {0}, afters = {0};
    for (int i = 0; i < rank_of(x); i++) {
        append(&befores, i == axis ? before : 0);
        append(&afters, i == axis ? after : 0);
    }
    return cf_pad(x, as_dims(&befores), as_dims(&afters), value);
}

/* The i64 positions 0 to count - 1 on the device of `beside`, along `axis` of `rank` axes. */
static inline cf_tensor *positions_along(cf_tensor *beside, int64_t count, int axis, int rank) {
    if (cf_tensor_status(beside) != CF_OK) return beside;
    return cf_along_axis(cf_iota(cf_tensor_device(beside), CF_I64, count), axis, rank);
}

/* Indices for which a negative one is an error, where indexing would count it from the end. */
static inline cf_tensor *never_negative(cf_tensor *indices) {
    return cf_cast_with(indices, CF_U64, CF_CAST_CHECKED);
}

/* The positions as they are, in i64. Evaluating them is an error if one is outside [0, count). */
static inline cf_tensor *cf_checked_positions(cf_tensor *positions, int64_t count) {
    return cf_select(positions_along(positions, count, 0, 1), 0, never_negative(positions));
}

#endif
