/* A window that slides over spatial axes, as the attrs of a CONV or a POOL hold it. */
#ifndef CF_GRAPH_WINDOW_H
#define CF_GRAPH_WINDOW_H

#include "castfuse/base.h"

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

#endif
