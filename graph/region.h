/* The arithmetic of offsets and strides that views and assemblies are recorded with. */
#ifndef CF_GRAPH_REGION_H
#define CF_GRAPH_REGION_H

#include "core/integers.h"
#include "graph/extents.h"

/* Some of a tensor's row-major elements: those at offset + i * strides[0] + ... */
typedef struct {
    cf_extents shape;
    int64_t offset;
    int64_t strides[CF_MAX_RANK];
} cf_region;

/* Every element of a tensor of this shape. */
void cf_region_whole(cf_region *region, cf_dims shape);

/* The elements of a tensor of shape `from`, as they broadcast to `to`. */
void cf_region_broadcast(cf_region *region, cf_dims from, cf_dims to);

/* Adds an axis. CF_ERR_LIMIT if there is no room for it. */
cf_status cf_region_insert(const char *name, cf_region *region, int axis, int64_t extent,
                           int64_t stride);

/* Appends an axis that moves `step` times `stride`. There must be room for it. */
static inline void cf_region_add_axis(cf_region *region, int64_t extent, int64_t step,
                                      int64_t stride) {
    /* A step that is never taken may be too long to multiply. */
    region->strides[region->shape.count] = extent > 1 ? step * stride : 0;
    cf_extents_add(&region->shape, extent);
}

/* Makes axis `from` axis `to`, and keeps the others in their order. */
void cf_region_move_axis(cf_region *region, int from, int to);

/* Keeps `count` positions of one axis, from `start` and `step` apart. */
void cf_region_narrow(cf_region *region, int axis, int64_t start, int64_t count, int64_t step);

/* Narrows as cf_slice does. CF_ERR_ARGUMENT for a step of 0. */
cf_status cf_region_slice(const char *name, cf_region *region, int axis, int64_t start,
                          int64_t stop, int64_t step);

/* Where the element at a row-major position of the region lies. */
int64_t cf_region_offset(const cf_region *region, int64_t position);

#endif
