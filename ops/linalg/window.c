#include "ops/linalg/window.h"

#include "core/sized.h"

#include <inttypes.h>

/* No figure of a window is larger, so a product of two cannot overflow. */
static const int64_t largest_figure = INT32_MAX;

typedef struct {
    const char *what;
    cf_dims given;
    int64_t fallback, least;
    int64_t *to;
} window_list;

static cf_status read_entry(const char *name, int rank, int axis, window_list list) {
    if (list.given.count != 0 && (list.given.count != rank || !list.given.at))
        return cf_fail(CF_ERR_ARGUMENT, "%s: %s has %d entries for %d spatial axes", name,
                       list.what, list.given.count, rank);
    *list.to = list.given.count ? list.given.at[axis] : list.fallback;
    if (*list.to >= list.least && *list.to <= largest_figure) return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT,
                   "%s: %s has %" PRId64 ", which is outside %" PRId64 " to %" PRId64, name,
                   list.what, *list.to, list.least, largest_figure);
}

cf_status cf_check_window(const char *name, const cf_tensor *x, cf_dims kernel,
                          const cf_window *given, cf_padded_window *window) {
    cf_window lists = CF_WINDOW_INIT;
    if (!cf_read_sized(&lists, given, CF_SIZE_THROUGH(cf_window, pad_after)))
        return cf_fail(CF_ERR_ARGUMENT, "%s: the window must start from CF_WINDOW_INIT", name);
    int rank = x->shape.count - 2;
    if (rank < 1 || kernel.count != rank)
        return cf_fail(CF_ERR_SHAPE, "%s: %s is not [batch, channels] and the kernel's %d axes",
                       name, cf_describe(x).text, kernel.count);
    if (rank > CF_MAX_SPATIAL)
        return cf_fail(CF_ERR_LIMIT, "%s: %d spatial axes are past the limit of %d", name, rank,
                       CF_MAX_SPATIAL);
    *window = (cf_padded_window){.sliding = {.groups = 1, .rank = rank}};
    for (int axis = 0; axis < rank; axis++) {
        cf_slide *along = &window->sliding.along[axis];
        const window_list entries[] = {
            {"the kernel", kernel, 1, 1, &along->kernel},
            {"strides", lists.strides, 1, 1, &along->stride},
            {"dilations", lists.dilations, 1, 1, &along->dilation},
            {"pad_before", lists.pad_before, 0, -largest_figure, &along->before},
            {"pad_after", lists.pad_after, 0, -largest_figure, &window->after[axis]},
        };
        for (size_t i = 0; i < CF_COUNT(entries); i++)
            CF_TRY(read_entry(name, rank, axis, entries[i]));
    }
    return CF_OK;
}

cf_status cf_windowed_shape(const char *name, const cf_tensor *x, int64_t channels,
                            const cf_padded_window *window, cf_extents *shape) {
    *shape = (cf_extents){2, {x->shape.at[0], channels}};
    cf_extents padded = {2, {x->shape.at[0], x->shape.at[1]}}, windows = padded;
    for (int i = 0; i < window->sliding.rank; i++) {
        cf_slide along = window->sliding.along[i];
        int64_t extent = x->shape.at[2 + i] + along.before + window->after[i];
        if (extent < cf_slide_span(along))
            return cf_fail(CF_ERR_SHAPE,
                           "%s: the window spans %" PRId64 " along axis %d of %s, which has "
                           "%" PRId64 " with its padding",
                           name, cf_slide_span(along), 2 + i, cf_describe(x).text, extent);
        cf_extents_add(shape, (extent - cf_slide_span(along)) / along.stride + 1);
        cf_extents_add(&padded, cf_max64(extent, x->shape.at[2 + i]));
        cf_extents_add_all(&windows, (int64_t[]){along.kernel, shape->at[2 + i]}, 2);
    }
    /* The planner may spell out either of these, and checks no size itself. */
    int64_t size;
    CF_TRY(cf_check_shape(name, x->dtype, cf_extents_dims(&padded), &size));
    CF_TRY(cf_check_shape(name, x->dtype, cf_extents_dims(&windows), &size));
    return cf_check_shape(name, x->dtype, cf_extents_dims(shape), &size);
}
