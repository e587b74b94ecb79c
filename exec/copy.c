/* Cuts a region into boxes, and those into planes. */
#include "exec/copy.h"

#include "fusion/space.h"

/* One axis of a box. Its strides are in elements. */
typedef struct {
    int64_t extent, to, from;
} edge;

typedef struct {
    cf_plane_copier *copy_plane;
    int size;
    bool gather;
    int rank;
    edge edges[CF_MAX_AXES + 1]; /* Innermost first. */
} box;

static void add_edge(box *b, int64_t extent, int64_t strided, int64_t dense) {
    b->edges[b->rank++] = (edge){extent, b->gather ? dense : strided, b->gather ? strided : dense};
}

/* Adds the axes of the largest box of columns that starts at `at`, and returns its size. */
static int64_t add_columns(box *b, cf_walk walk, int64_t at, int64_t left) {
    int64_t size = 1;
    for (; walk.rank > 1; walk.rank--) {
        const cf_axis inner = walk.axes[walk.rank - 1];
        const int64_t outer = cf_quotient(at, inner.extent);
        if (left < inner.extent || outer * inner.extent != at) break;
        add_edge(b, inner.extent, inner.stride, size);
        at = outer;
        left = cf_quotient(left, inner.extent);
        size *= inner.extent;
    }
    const int64_t count = cf_run_length(walk, at, left);
    add_edge(b, count, cf_walk_step(walk), size);
    return count * size;
}

/* A plane has the innermost axis and the longest other, so that there are few of them. */
static int longest_outer_edge(const box *b) {
    int longest = b->rank - 1;
    for (int i = longest - 1; i > 0; i--)
        if (b->edges[i].extent > b->edges[longest].extent) longest = i;
    return longest;
}

/* Every plane, over the axes up to `axis` but for `rows`. It recurses on fewer axes. */
static void copy_planes(const box *b, int rows, int axis, char *to, char *from) {
    axis -= axis == rows;
    if (axis == 0) {
        const edge *down = &b->edges[rows], *across = &b->edges[0];
        b->copy_plane(to, from, down->to, across->to, down->from, across->from, down->extent,
                      across->extent, b->size);
        return;
    }
    const edge *along = &b->edges[axis];
    for (int64_t i = 0; i < along->extent; i++)
        copy_planes(b, rows, axis - 1, to + i * along->to * b->size,
                    from + i * along->from * b->size);
}

static void copy_region(cf_isa isa, const cf_copy_region *region, char *dense, bool gather) {
    box b; /* Its edges are too many to zero. */
    b.copy_plane = CF_ISA_PICK(isa, cf_plane_copy);
    b.size = region->size;
    b.gather = gather;
    const cf_span *rows = &region->rows, *cols = &region->cols;
    const int64_t pitch = region->pitch ? region->pitch : cols->count;
    for (int64_t row = 0, run; row < rows->count; row += run) {
        run = cf_run_length(rows->walk, rows->first + row, rows->count - row);
        const int64_t start = cf_walk_offset(rows->walk, rows->first + row);
        for (int64_t col = 0, done; col < cols->count; col += done) {
            b.rank = 0;
            done = add_columns(&b, cols->walk, cols->first + col, cols->count - col);
            add_edge(&b, run, cf_walk_step(rows->walk), pitch);
            char *spaced =
                region->base + (start + cf_walk_offset(cols->walk, cols->first + col)) * b.size;
            char *packed = dense + (row * pitch + col) * b.size;
            copy_planes(&b, longest_outer_edge(&b), b.rank - 1, gather ? packed : spaced,
                        gather ? spaced : packed);
        }
    }
}

void cf_gather_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, true);
}

void cf_scatter_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, false);
}
