/* DEPTHWISE: a band of one plane at a time. Each element sums its taps in order, the padding's
 * too, so bands and threads change no bit. */
#include "exec/library/depthwise.h"

#include "exec/library/parts.h"

#include <string.h>

enum {
    BAND_BYTES =
        16 << 10, /* Staged, unless the window is so tall that bands would mostly overlap. */
    TASK_NANOSECONDS = 20000
};

/* The window along one axis. */
typedef struct {
    int64_t in, out, kernel, stride, dilation, before;
} slide;

static slide slide_along(const cf_library_call *call, int axis) {
    const int64_t *attrs = call->attrs.at + 3 * axis;
    return (slide){call->in[0].shape.at[2 + axis],
                   call->out.shape.at[2 + axis],
                   call->in[1].shape.at[2 + axis],
                   attrs[0],
                   attrs[1],
                   attrs[2]};
}

/* How much of the padded input so many positions read. */
static int64_t reach(slide along, int64_t positions) {
    return (positions - 1) * along.stride + (along.kernel - 1) * along.dilation + 1;
}

typedef struct {
    const cf_library_call *call;
    const cf_depthwise_kernels *kernels;
    slide y, x;
    cf_staging staging;
    int64_t band_rows, bands_in_plane;
    cf_band_tasks work;
    const int64_t *offsets;
    char *staged; /* `staged_bytes` for each thread. */
    size_t staged_bytes;
} plane_job;

/* Where a column of the padded input lies in a staged row. */
static int64_t column_offset(const cf_staging *staging, int64_t column) {
    return column % staging->stride * (staging->pitch / staging->stride) +
           column / staging->stride * (int64_t)sizeof(float);
}

static cf_staging plan_staging(slide x) {
    int64_t half = cf_ceil_div(cf_max64(x.before + x.in, reach(x, x.out)), x.stride);
    half = cf_round_up(half + CF_DEPTHWISE_LANES, CF_DEPTHWISE_LANES);
    cf_staging staging = {x.in, x.stride, .pitch = x.stride * half * (int64_t)sizeof(float)};
    for (int i = 0; i < 2; i++)
        staging.lead[i] = column_offset(&staging, x.before + i);
    return staging;
}

/* `top` is the band's first row of the input, which may be in the padding. */
static void stage_band(const plane_job *all, char *to, int64_t plane, int64_t top, int64_t rows) {
    const int64_t pitch = all->staging.pitch;
    int64_t above = cf_min64(cf_max64(-top, 0), rows);
    int64_t inside = cf_max64(cf_min64(top + rows, all->y.in) - cf_max64(top, 0), 0);
    if (all->bands_in_plane > 1) { /* Or else those rows are never anything but 0. */
        memset(to, 0, (size_t)(above * pitch));
        memset(to + (above + inside) * pitch, 0, (size_t)((rows - above - inside) * pitch));
    }
    if (!inside) return;
    const cf_loose_f32 *from = all->call->in[0].data;
    all->kernels->stage(&all->staging, to + above * pitch,
                        (const char *)(from + (plane * all->y.in + top + above) * all->x.in),
                        inside);
}

static void run_bands(void *shared, int thread, int64_t task) {
    const plane_job *all = shared;
    const cf_array *weights = &all->call->in[1];
    const cf_loose_f32 *biases = all->call->in[2].data;
    char *staged = all->staged + (size_t)thread * all->staged_bytes;
    cf_band band = {.staged = staged,
                    .offsets = all->offsets,
                    .taps = all->y.kernel * all->x.kernel,
                    .cols = all->x.out,
                    .down = all->y.stride * all->staging.pitch,
                    .shared_height = all->y.stride == all->y.dilation ? all->y.kernel : 0};
    int64_t end = cf_min64((task + 1) * all->work.bands_per_task, all->work.bands);
    for (int64_t i = task * all->work.bands_per_task; i < end; i++) {
        int64_t plane = cf_quotient(i, all->bands_in_plane), channels = weights->shape.at[0];
        int64_t row = (i - plane * all->bands_in_plane) * all->band_rows;
        int64_t channel = plane - cf_quotient(plane, channels) * channels;
        band.rows = cf_min64(all->band_rows, all->y.out - row);
        band.weights = (const char *)((const cf_loose_f32 *)weights->data + channel * band.taps);
        band.bias = biases ? biases[channel] : -0.0f;
        band.out =
            (char *)((cf_loose_f32 *)all->call->out.data + (plane * all->y.out + row) * band.cols);
        stage_band(all, staged, plane, row * all->y.stride - all->y.before,
                   reach(all->y, band.rows));
        all->kernels->convolve(&band);
    }
}

static void cut_bands(plane_job *all) {
    int64_t rows = cf_max64(BAND_BYTES / all->staging.pitch, 2 * reach(all->y, 1)) / all->y.stride;
    all->band_rows = cf_min64(cf_round_up(cf_max64(rows, 1), CF_DEPTHWISE_ROWS), all->y.out);
    all->bands_in_plane = cf_ceil_div(all->y.out, all->band_rows);
    all->staged_bytes = (size_t)(reach(all->y, all->band_rows) * all->staging.pitch);
}

static void list_offsets(const plane_job *all, int64_t *offsets) {
    for (int64_t y = 0; y < all->y.kernel; y++)
        for (int64_t x = 0; x < all->x.kernel; x++)
            *offsets++ = y * all->y.dilation * all->staging.pitch +
                         column_offset(&all->staging, x * all->x.dilation);
}

static plane_job plan_job(const cf_library_call *call, const cf_context *context) {
    plane_job all = {.call = call,
                     .kernels = CF_ISA_PICK(context->isa, cf_depthwise),
                     .y = slide_along(call, 0),
                     .x = slide_along(call, 1)};
    all.staging = plan_staging(all.x);
    cut_bands(&all);
    int64_t taps = all.y.kernel * all.x.kernel;
    /* About a nanosecond for each tap of each vector. */
    int64_t band_time = all.band_rows * cf_ceil_div(all.x.out, CF_DEPTHWISE_LANES) * (taps + 4);
    const int64_t planes = call->out.size / (all.y.out * all.x.out);
    all.work = cf_share_bands(context, planes * all.bands_in_plane, band_time, TASK_NANOSECONDS);
    return all;
}

/* Each thread's staged rows, and then the taps' offsets. */
size_t cf_depthwise_scratch(const cf_library_call *call, const cf_context *context) {
    plane_job all = plan_job(call, context);
    return (size_t)all.work.threads * all.staged_bytes +
           (size_t)(all.y.kernel * all.x.kernel) * sizeof(int64_t);
}

cf_status cf_run_depthwise(const cf_library_call *call, const cf_context *context) {
    plane_job all = plan_job(call, context);
    size_t staged_bytes = (size_t)all.work.threads * all.staged_bytes;
    all.staged = memset(context->scratch, 0, staged_bytes);
    int64_t *offsets = (int64_t *)(all.staged + staged_bytes);
    list_offsets(&all, offsets);
    all.offsets = offsets;
    return cf_parallel_cancellable(all.work.threads, all.work.tasks, all.work.nanoseconds,
                                   run_bands, &all);
}
