/* Cuts a region into planes. */
#include "exec/copy.h"

/* How many whole runs of `run` positions from `at` lie evenly spaced on the next axis out. */
static int64_t whole_runs(cf_walk walk, int64_t at, int64_t end, int64_t run) {
    if (walk.rank <= 1 || run != walk.axes[walk.rank - 1].extent) return 1;
    int64_t first = cf_quotient(at, run);
    return cf_run_length((cf_walk){walk.rank - 1, walk.axes}, first, cf_quotient(end, run) - first);
}

typedef struct {
    cf_copy_plane_fn *copy_plane;
    int size;
    bool gather;
    int64_t pitch;
} copier;

static void move(const copier *how, cf_plane strided, cf_plane dense, int64_t rows, int64_t cols) {
    how->copy_plane(how->gather ? dense : strided, how->gather ? strided : dense, rows, cols,
                    how->size);
}

/* Rows that are evenly spaced. Where the runs of columns outnumber them, each row is a plane. */
static void copy_rows(const copier *how, cf_plane strided, char *dense, int64_t rows,
                      const cf_span *cols) {
    int64_t end = cols->first + cols->count;
    for (int64_t at = cols->first, run, runs; at < end; at += run * runs) {
        run = cf_run_length(cols->walk, at, end - at);
        runs = whole_runs(cols->walk, at, end, run);
        char *from = strided.data + cf_walk_offset(cols->walk, at) * how->size;
        char *to = dense + (at - cols->first) * how->size;
        if (runs <= rows) {
            runs = 1;
            move(how, (cf_plane){from, strided.down, strided.across}, (cf_plane){to, how->pitch, 1},
                 rows, run);
            continue;
        }
        int64_t between = cols->walk.axes[cols->walk.rank - 2].stride;
        for (int64_t row = 0; row < rows; row++)
            move(how, (cf_plane){from + row * strided.down * how->size, between, strided.across},
                 (cf_plane){to + row * how->pitch * how->size, run, 1}, runs, run);
    }
}

static void copy_region(cf_isa isa, const cf_copy_region *region, char *dense, bool gather) {
    copier how = {CF_ISA_PICK(isa, cf_copy_plane), region->size, gather,
                  region->pitch ? region->pitch : region->cols.count};
    const cf_span *rows = &region->rows;
    int64_t end = rows->first + rows->count;
    for (int64_t at = rows->first, run; at < end; at += run) {
        run = cf_run_length(rows->walk, at, end - at);
        cf_plane strided = {region->base + cf_walk_offset(rows->walk, at) * region->size,
                            cf_walk_step(rows->walk), cf_walk_step(region->cols.walk)};
        copy_rows(&how, strided, dense + (at - rows->first) * how.pitch * region->size, run,
                  &region->cols);
    }
}

void cf_gather_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, true);
}

void cf_scatter_region(cf_isa isa, const cf_copy_region *region, char *dense) {
    copy_region(isa, region, dense, false);
}
