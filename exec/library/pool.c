/* PLANE_POOL: a band of one plane at a time, so that what lies between its two passes stays in the
 * first cache. Rows of padding are left out, and its columns hold a value that changes nothing. */
#include "exec/library/pool.h"

#include "exec/library/parts.h"
#include "graph/window.h"

#include <math.h>

enum { BAND_BYTES = 12 << 10, TASK_NANOSECONDS = 10000 };

typedef struct {
    const cf_library_call *call;
    const cf_pool_kernels *kernels;
    cf_image_axis y, x;
    int64_t pitch; /* Of staged rows, in elements. */
    int64_t band_rows, bands_in_plane;
    cf_band_tasks work;
    float *staged; /* A band's rows for each thread. */
} pool_job;

/* Rows of the result that have all their taps go together, and each of the others alone. */
static void fold_down(const pool_job *all, float *staged, int64_t plane, int64_t row, int64_t end) {
    const cf_slide y = all->y.slide;
    const int64_t line = all->x.in * (int64_t)sizeof(float);
    const char *in = (const char *)all->call->in[0].data + plane * all->y.in * line;
    cf_folding job = {.out = (char *)(staged + all->x.slide.before),
                      .out_pitch = all->pitch * (int64_t)sizeof(float),
                      .in_pitch = y.stride * line,
                      .cols = all->x.in,
                      .tap_step = line,
                      .stride = 1,
                      .largest = all->call->mode & CF_POOL_MAX};
    for (; row < end; row += job.rows, job.out += job.rows * job.out_pitch) {
        const int64_t top = row * y.stride - y.before, room = all->y.in - top - y.kernel;
        job.in = in + cf_max64(top, 0) * line;
        job.taps = y.kernel + cf_min64(top, 0) + cf_min64(room, 0);
        job.rows = job.taps < y.kernel ? 1 : cf_min64(cf_quotient(room, y.stride) + 1, end - row);
        all->kernels->fold(&job);
    }
}

static void fold_across(const pool_job *all, const float *staged, int64_t line, int64_t rows) {
    const int64_t size = sizeof(float);
    all->kernels->fold(&(cf_folding){.out = (char *)all->call->out.data + line * all->x.out * size,
                                     .in = (const char *)staged,
                                     .out_pitch = all->x.out * size,
                                     .in_pitch = all->pitch * size,
                                     .rows = rows,
                                     .cols = all->x.out,
                                     .taps = all->x.slide.kernel,
                                     .tap_step = size,
                                     .stride = all->x.slide.stride,
                                     .largest = all->call->mode & CF_POOL_MAX});
}

static void run_bands(void *shared, int thread, int64_t task) {
    const pool_job *all = shared;
    const int64_t count = all->band_rows * all->pitch;
    float *staged = all->staged + thread * count;
    const float neutral = all->call->mode & CF_POOL_MAX ? -INFINITY : -0.0f;
    for (int64_t i = 0; i < count; i += CF_POOL_COLUMNS)
        for (int j = 0; j < CF_POOL_COLUMNS; j++)
            staged[i + j] = neutral;
    const int64_t end = cf_min64((task + 1) * all->work.bands_per_task, all->work.bands);
    for (int64_t i = task * all->work.bands_per_task; i < end; i++) {
        const int64_t plane = cf_quotient(i, all->bands_in_plane);
        const int64_t row = (i - plane * all->bands_in_plane) * all->band_rows;
        const int64_t rows = cf_min64(all->band_rows, all->y.out - row);
        fold_down(all, staged, plane, row, row + rows);
        fold_across(all, staged, plane * all->y.out + row, rows);
    }
}

static pool_job plan_job(const cf_library_call *call, const cf_context *context) {
    const cf_windows *windows = cf_windows_of(call->attrs);
    const cf_image_axis y = windows->y, x = windows->x;
    pool_job all = {.call = call, .kernels = CF_ISA_PICK(context->isa, cf_plane_pool), y, x};
    all.pitch = cf_round_up(cf_max64(x.slide.before + x.in, cf_slide_reach(x.slide, x.out) + 1),
                            CF_POOL_COLUMNS);
    all.band_rows = cf_min64(cf_ceil_div(BAND_BYTES / sizeof(float), all.pitch), y.out);
    all.bands_in_plane = cf_ceil_div(y.out, all.band_rows);
    /* About half a nanosecond for each tap of each vector. */
    const int64_t vectors = all.band_rows * all.pitch / CF_POOL_COLUMNS;
    const int64_t band_time = vectors * (y.slide.kernel + x.slide.kernel) / 2;
    const int64_t planes = call->out.size / (all.y.out * all.x.out);
    all.work = cf_share_bands(context, planes * all.bands_in_plane, band_time, TASK_NANOSECONDS);
    return all;
}

size_t cf_plane_pool_scratch(const cf_library_call *call, const cf_context *context) {
    const pool_job all = plan_job(call, context);
    return (size_t)(all.work.threads * all.band_rows * all.pitch) * sizeof(float);
}

cf_status cf_run_plane_pool(const cf_library_call *call, const cf_context *context) {
    pool_job all = plan_job(call, context);
    all.staged = (float *)context->scratch;
    return cf_parallel_cancellable(all.work.threads, all.work.tasks, all.work.nanoseconds,
                                   run_bands, &all);
}
