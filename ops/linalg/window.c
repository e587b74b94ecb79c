#include "ops/linalg/window.h"

#include <inttypes.h>

/* No figure of a window is larger, so a product of two cannot overflow. */
static const int64_t largest_figure = INT32_MAX;

typedef struct {
    const char *what;
    cf_dims given;
    int64_t fallback, least;
    int64_t *to;
} window_list;

static cf_status read_list(const char *name, int rank, window_list list) {
    if (list.given.count != 0 && (list.given.count != rank || !list.given.at))
        return cf_fail(CF_ERR_ARGUMENT, "%s: %s has %d entries for %d spatial axes", name,
                       list.what, list.given.count, rank);
    for (int i = 0; i < rank; i++) {
        list.to[i] = list.given.count ? list.given.at[i] : list.fallback;
        if (list.to[i] < list.least || list.to[i] > largest_figure)
            return cf_fail(CF_ERR_ARGUMENT,
                           "%s: %s has %" PRId64 ", which is outside %" PRId64 " to %" PRId64, name,
                           list.what, list.to[i], list.least, largest_figure);
    }
    return CF_OK;
}

cf_status cf_sliding_init(cf_sliding *sliding, const char *name, const cf_tensor *x, cf_dims kernel,
                          const cf_window *window) {
    static const cf_window defaults = CF_WINDOW_INIT;
    if (!window) window = &defaults;
    if (window->size < sizeof *window)
        return cf_fail(CF_ERR_ARGUMENT, "%s: the window must start from CF_WINDOW_INIT", name);
    int rank = sliding->rank = x->shape.count - 2;
    if (rank < 1 || kernel.count != rank)
        return cf_fail(CF_ERR_SHAPE, "%s: %s is not [batch, channels] and the kernel's %d axes",
                       name, cf_describe(x).text, kernel.count);
    if (rank > CF_MAX_SPATIAL)
        return cf_fail(CF_ERR_LIMIT, "%s: %d spatial axes are past the limit of %d", name, rank,
                       CF_MAX_SPATIAL);
    const window_list lists[] = {
        {"the kernel", kernel, 1, 1, sliding->kernel},
        {"strides", window->strides, 1, 1, sliding->strides},
        {"dilations", window->dilations, 1, 1, sliding->dilations},
        {"pad_before", window->pad_before, 0, -largest_figure, sliding->before},
        {"pad_after", window->pad_after, 0, -largest_figure, sliding->after},
    };
    for (size_t i = 0; i < CF_COUNT(lists); i++)
        CF_TRY(read_list(name, rank, lists[i]));
    return CF_OK;
}

static cf_tensor *pad_spatial(cf_tensor *x, const cf_sliding *sliding, cf_tensor *padding) {
    cf_extents before = {.count = 2}, after = {.count = 2};
    cf_extents_add_all(&before, sliding->before, sliding->rank);
    cf_extents_add_all(&after, sliding->after, sliding->rank);
    for (int i = 0; i < sliding->rank; i++)
        if (sliding->before[i] || sliding->after[i])
            return cf_pad(x, cf_extents_dims(&before), cf_extents_dims(&after), padding);
    return x;
}

cf_tensor *cf_windows(const char *name, cf_tensor *x, const cf_sliding *sliding,
                      cf_tensor *padding) {
    cf_tensor *padded = pad_spatial(x, sliding, padding);
    if (padded->status != CF_OK) return padded;
    const int rank = sliding->rank;
    const int64_t *extents = padded->shape.at;
    cf_extents shape = {2 + 2 * rank, {extents[0], extents[1]}}, strides = {.count = shape.count};
    int64_t step = 1;
    for (int i = rank - 1; i >= 0; step *= extents[2 + i--]) {
        int64_t span = cf_sliding_span(sliding, i), slack = extents[2 + i] - span;
        if (slack < 0)
            return cf_poison(CF_ERR_SHAPE,
                             "%s: the window spans %" PRId64 " along axis %d of %s, which has "
                             "%" PRId64 " with its padding",
                             name, span, 2 + i, cf_describe(x).text, extents[2 + i]);
        int64_t positions = slack / sliding->strides[i] + 1;
        shape.at[2 + i] = sliding->kernel[i];
        shape.at[2 + rank + i] = positions;
        /* A stride that is never taken may be too long to multiply. */
        strides.at[2 + i] = sliding->kernel[i] > 1 ? sliding->dilations[i] * step : 0;
        strides.at[2 + rank + i] = positions > 1 ? sliding->strides[i] * step : 0;
    }
    strides.at[1] = step;
    strides.at[0] = step * extents[1];
    return cf_as_strided(padded, cf_extents_dims(&shape), cf_extents_dims(&strides), 0);
}

cf_extents cf_kernel_axes(const cf_sliding *sliding, int first) {
    cf_extents axes = {0};
    for (int i = 0; i < sliding->rank; i++)
        cf_extents_add(&axes, first + i);
    return axes;
}
