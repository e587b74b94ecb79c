/* A window that slides over spatial axes, as the attrs of a CONV or a POOL hold it. */
#ifndef CF_GRAPH_WINDOW_H
#define CF_GRAPH_WINDOW_H

#include "castfuse/base.h"
#include "core/integers.h"

/* A view of the windows has each spatial axis twice, and three axes more. */
enum { CF_MAX_SPATIAL = (CF_MAX_RANK - 3) / 2 };

/* Along one axis, tap t of position p lies at p * stride + t * dilation - before. How many
 * positions there are follows from the node's shape. */
typedef struct {
    int64_t kernel, stride, dilation, before;
} cf_slide;

typedef struct {
    int64_t groups, rank;
    cf_slide along[CF_MAX_SPATIAL];
} cf_sliding;

/* Flags in the mode of a CONV or a POOL. The operand and the result are [batch, channels,
 * spatial...] unless the planner has moved the channels last. */
enum { CF_CHANNELS_LAST = 1, CF_CONV_TRANSPOSED = 2, CF_POOL_MAX = 4 };

static inline int64_t cf_slide_span(cf_slide along) {
    return (along.kernel - 1) * along.dilation + 1;
}

static inline cf_dims cf_sliding_attrs(const cf_sliding *sliding) {
    return cf_dims_of(&sliding->groups, 2 + 4 * (int)sliding->rank);
}

static inline cf_sliding cf_sliding_of(const int64_t *attrs) {
    cf_sliding sliding = {.groups = attrs[0], .rank = attrs[1]};
    for (int i = 0, at = 2; i < sliding.rank; i++, at += 4)
        sliding.along[i] = (cf_slide){attrs[at], attrs[at + 1], attrs[at + 2], attrs[at + 3]};
    return sliding;
}

/* The mode of a MATMUL or a MATMUL_INT whose left operand is images, as [batch, pixels, channels].
 * Its attrs end in a cf_windows. Padding counts as 0, or as the one zero point. */
typedef enum {
    CF_ON_MATRICES,
    CF_ON_WINDOWS, /* A row of the product is a window, and k is its taps and then its channels. */
    CF_ON_CHANNELS /* Depthwise: k is the taps alone, and each column reads its own channel. */
} cf_product_mode;

typedef struct {
    int64_t in, out; /* The extents of an image and of its result. */
    cf_slide slide;
} cf_image_axis;

typedef struct {
    cf_image_axis y, x;
} cf_windows;

enum { CF_WINDOWS_ATTRS = sizeof(cf_windows) / sizeof(int64_t) };

static inline const cf_windows *cf_windows_of(cf_dims attrs) {
    return (const cf_windows *)(attrs.at + attrs.count - CF_WINDOWS_ATTRS);
}

static inline int64_t cf_window_taps(const cf_windows *windows) {
    return windows->y.slide.kernel * windows->x.slide.kernel;
}

/* How much of the padded input so many positions read. */
static inline int64_t cf_slide_reach(cf_slide along, int64_t positions) {
    return (positions - 1) * along.stride + cf_slide_span(along);
}

/* A product takes windows a band at a time. Where a line of the result is longer than this, a band
 * stays within one line. */
enum { CF_WIDE_IMAGE = 256 };

/* The most pixels, padding included, in the band of so many consecutive windows. */
static inline double cf_band_pixels(const cf_windows *windows, int64_t count) {
    const cf_image_axis y = windows->y, x = windows->x;
    const int64_t span = cf_slide_span(y.slide);
    if (x.out > CF_WIDE_IMAGE)
        return (double)span * (double)cf_slide_reach(x.slide, cf_min64(count, x.out));
    int64_t more_lines = cf_ceil_div(count - 1, x.out);
    double lines =
        (double)span + (double)more_lines * (double)y.slide.stride +
        (double)cf_ceil_div(more_lines, y.out) * (double)cf_max64(span - y.slide.stride, 0);
    return lines * (double)cf_slide_reach(x.slide, x.out);
}

#endif
