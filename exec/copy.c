/* Cuts a region into planes. */
#include "exec/copy.h"

/* Whole blocks of a walk's inner axes, evenly spaced on the axis outside those. */
typedef struct {
    int axis;
    int64_t count, size;
} blocks;

/* The most of them that start at `at`, on any axis. */
static blocks most_blocks(cf_walk walk, int64_t at, int64_t end) {
    blocks most = {0};
    int64_t size = 1;
    for (int axis = walk.rank - 2; axis >= 0; axis--) {
        size *= walk.axes[axis + 1].extent;
        const int64_t first = cf_quotient(at, size);
        if (end - at < size || first * size != at) break;
        const int64_t count =
            cf_run_length((cf_walk){axis + 1, walk.axes}, first, cf_quotient(end - at, size));
        if (count > most.count) most = (blocks){axis, count, size};
    }
    return most;
}

typedef struct {
    cf_copy_plane_fn *copy_plane;
    int size;
    bool gather;
} copier;

static void move(const copier *how, cf_plane strided, cf_plane dense, int64_t rows, int64_t cols) {
    how->copy_plane(how->gather ? dense : strided, how->gather ? strided : dense, rows, cols,
                    how->size);
}

/* Rows that are evenly spaced, and `pitch` apart on the dense side. Where blocks of columns
 * outnumber them, those serve as the rows, so that there are few planes. It recurses on fewer axes.
 */
static void copy_rows(const copier *how, cf_plane strided, char *dense, int64_t pitch, int64_t rows,
                      const cf_span *cols) {
    const cf_walk walk = cols->walk;
    const int64_t end = cols->first + cols->count;
    for (int64_t at = cols->first, done; at < end; at += done) {
        char *from = strided.data + cf_walk_offset(walk, at) * how->size;
        char *to = dense + (at - cols->first) * how->size;
        const blocks most = most_blocks(walk, at, end);
        if (most.count <= rows) {
            done = cf_run_length(walk, at, end - at);
            move(how, (cf_plane){from, strided.down, strided.across}, (cf_plane){to, pitch, 1},
                 rows, done);
            continue;
        }
        const cf_span inner = {
            {walk.rank - most.axis - 1, walk.axes + most.axis + 1}, 0, most.size};
        for (int64_t row = 0; row < rows; row++)
            copy_rows(how,
                      (cf_plane){from + row * strided.down * how->size, walk.axes[most.axis].stride,
                                 strided.across},
                      to + row * pitch * how->size, most.size, most.count, &inner);
        done = most.count * most.size;
    }
}

static void copy_region(cf_isa isa, const cf_copy_region *region, char *dense, bool gather) {
    copier how = {CF_ISA_PICK(isa, cf_copy_plane), region->size, gather};
    const int64_t pitch = region->pitch ? region->pitch : region->cols.count;
    const cf_span *rows = &region->rows;
    int64_t end = rows->first + rows->count;
    for (int64_t at = rows->first, run; at < end; at += run) {
        run = cf_run_length(rows->walk, at, end - at);
        cf_plane strided = {region->base + cf_walk_offset(rows->walk, at) * region->size,
                            cf_walk_step(rows->walk), cf_walk_step(region->cols.walk)};
        copy_rows(&how, strided, dense + (at - rows->first) * pitch * region->size, pitch, run,
                  &region->cols);
    }
}

void cf_gather_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, true);
}

void cf_scatter_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, false);
}
