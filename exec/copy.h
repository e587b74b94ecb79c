/* Copies between any strided layout and a dense tile, which is how loops that take only contiguous
 * rows reach transposed, flipped, windowed and very short ones. */
#ifndef CF_EXEC_COPY_H
#define CF_EXEC_COPY_H

#include "core/cpu.h"
#include "graph/walk.h"

/* Consecutive positions of a walk. */
typedef struct {
    cf_walk walk;
    int64_t first, count;
} cf_span;

/* How many of the `limit` positions from `first` lie evenly spaced on the walk's innermost axis. */
static inline int64_t cf_run_length(cf_walk walk, int64_t first, int64_t limit) {
    if (walk.rank <= 1) return limit;
    int64_t extent = walk.axes[walk.rank - 1].extent;
    return cf_min64(limit, (cf_quotient(first, extent) + 1) * extent - first);
}

typedef struct {
    char *base; /* Where both walks start. */
    cf_span rows, cols;
    int size;      /* Of an element: 1, 2, 4 or 8. */
    int64_t pitch; /* Elements between the rows of the dense side, or 0 for cols.count. */
} cf_copy_region;

void cf_gather_region(cf_isa isa, const cf_copy_region *region, char *dense);
void cf_scatter_region(cf_isa isa, const cf_copy_region *region, char *dense);

/* A matrix with a stride, in elements, for each of its two axes. */
typedef struct {
    char *data;
    int64_t down, across;
} cf_plane;

/* The planes come apart. Passed whole, each would be stored by words and loaded as a vector, which
 * waits until every earlier store has reached the cache. */
typedef void cf_plane_copier(char *to, char *from, int64_t to_down, int64_t to_across,
                             int64_t from_down, int64_t from_across, int64_t rows, int64_t cols,
                             int size);
CF_ISA_DECLARE(cf_plane_copier, cf_plane_copy);

static inline void cf_copy_plane(cf_isa isa, cf_plane to, cf_plane from, int64_t rows, int64_t cols,
                                 int size) {
    cf_plane_copier *copy = CF_ISA_PICK(isa, cf_plane_copy);
    copy(to.data, from.data, to.down, to.across, from.down, from.across, rows, cols, size);
}

#endif
