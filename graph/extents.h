/* Shapes, and other short lists of integers. */
#ifndef CF_GRAPH_EXTENTS_H
#define CF_GRAPH_EXTENTS_H

#include "castfuse/base.h"

/* A shape or a list of strides that owns its room. */
typedef struct {
    int count;
    int64_t at[CF_MAX_RANK];
} cf_extents;

static inline cf_dims cf_extents_dims(const cf_extents *extents) {
    return cf_dims_of(extents->at, extents->count);
}

static inline void cf_extents_set(cf_extents *extents, cf_dims dims) {
    extents->count = dims.count;
    for (int i = 0; i < dims.count; i++)
        extents->at[i] = dims.at[i];
}

/* The product of the extents from `first` up to, but not including, `end`. */
static inline int64_t cf_extent_product(cf_dims shape, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape.at[i];
    return product;
}

static inline void cf_extents_add(cf_extents *list, int64_t value) {
    list->at[list->count++] = value;
}

static inline void cf_extents_add_all(cf_extents *list, const int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        cf_extents_add(list, values[i]);
}

static inline bool cf_dims_equal(cf_dims a, cf_dims b) {
    if (a.count != b.count) return false;
    for (int i = 0; i < a.count; i++)
        if (a.at[i] != b.at[i]) return false;
    return true;
}

#endif
