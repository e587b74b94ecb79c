/* A run of positions that is really several strided axes, counted in row-major order. */
#ifndef CF_GRAPH_WALK_H
#define CF_GRAPH_WALK_H

#include "core/integers.h"

typedef struct {
    int64_t extent;
    int64_t stride; /* In elements; may be 0 or negative. */
} cf_axis;

/* Outermost axis first. No extent is 1 and no two axes could be merged, so an evenly spaced walk
 * has rank 1, or rank 0 if it has a single position. */
typedef struct {
    int rank;
    const cf_axis *axes;
} cf_walk;

/* The distance between the innermost neighbours; 0 for a single position. */
static inline int64_t cf_walk_step(cf_walk walk) {
    return walk.rank ? walk.axes[walk.rank - 1].stride : 0;
}

static inline int64_t cf_walk_offset(cf_walk walk, int64_t position) {
    int64_t offset = 0;
    for (int i = walk.rank - 1; i > 0; i--) {
        int64_t outer = cf_quotient(position, walk.axes[i].extent);
        offset += (position - outer * walk.axes[i].extent) * walk.axes[i].stride;
        position = outer;
    }
    return walk.rank ? offset + position * walk.axes[0].stride : 0;
}

#endif
