#include "graph/region.h"

#include "core/error.h"

void cf_region_whole(cf_region *region, cf_dims shape) {
    cf_extents_set(&region->shape, shape);
    region->offset = 0;
    int64_t stride = 1;
    for (int i = shape.count - 1; i >= 0; i--) {
        region->strides[i] = stride;
        stride *= cf_max64(shape.at[i], 1);
    }
}

void cf_region_narrow(cf_region *region, int axis, int64_t start, int64_t count, int64_t step) {
    region->shape.at[axis] = count;
    if (count > 0) region->offset += start * region->strides[axis];
    if (count > 1) region->strides[axis] *= step;
}

void cf_region_move_axis(cf_region *region, int from, int to) {
    int64_t extent = region->shape.at[from], stride = region->strides[from];
    for (int step = to > from ? 1 : -1; from != to; from += step) {
        region->shape.at[from] = region->shape.at[from + step];
        region->strides[from] = region->strides[from + step];
    }
    region->shape.at[to] = extent;
    region->strides[to] = stride;
}

static int64_t slice_position(int64_t position, int64_t extent, bool backward) {
    if (position < 0) position += extent;
    return cf_max64(-backward, cf_min64(position, extent - backward));
}

cf_status cf_region_slice(const char *name, cf_region *region, int axis, int64_t start,
                          int64_t stop, int64_t step) {
    if (step == 0) return cf_fail(CF_ERR_ARGUMENT, "%s: the step on axis %d is 0", name, axis);
    start = slice_position(start, region->shape.at[axis], step < 0);
    stop = slice_position(stop, region->shape.at[axis], step < 0);
    int64_t count = 0;
    if (step > 0 && stop > start) count = (stop - start - 1) / step + 1;
    if (step < 0 && stop < start) count = (stop - start + 1) / step + 1;
    cf_region_narrow(region, axis, start, count, step);
    return CF_OK;
}

int64_t cf_region_offset(const cf_region *region, int64_t position) {
    int64_t offset = region->offset;
    for (int i = region->shape.count - 1; i >= 0; i--) {
        offset += position % region->shape.at[i] * region->strides[i];
        position /= region->shape.at[i];
    }
    return offset;
}

void cf_region_broadcast(cf_region *region, cf_dims from, cf_dims to) {
    cf_extents_set(&region->shape, to);
    region->offset = 0;
    int64_t stride = 1;
    for (int i = 1; i <= to.count; i++) {
        int64_t extent = i <= from.count ? from.at[from.count - i] : 1;
        region->strides[to.count - i] = extent == to.at[to.count - i] ? stride : 0;
        stride *= extent;
    }
}

cf_status cf_region_insert(const char *name, cf_region *region, int axis, int64_t extent,
                           int64_t stride) {
    if (region->shape.count == CF_MAX_RANK)
        return cf_fail(CF_ERR_LIMIT, "%s: needs one more axis than the limit of %d", name,
                       CF_MAX_RANK);
    for (int i = region->shape.count++; i > axis; i--) {
        region->shape.at[i] = region->shape.at[i - 1];
        region->strides[i] = region->strides[i - 1];
    }
    region->shape.at[axis] = extent;
    region->strides[axis] = stride;
    return CF_OK;
}
