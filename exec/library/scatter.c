#include "castfuse/ops.h"
#include "exec/library/picks.h"
#include "graph/extents.h"

#include <string.h>

enum { COLUMNS_PER_STRIP = 64, SHORT_RUN = 8 };

/* Applies `width` elements of each run. */
static void update(const cf_picks *job, const cf_transfer *runs, int64_t width) {
    static const cf_op ops[] = {[CF_UPDATE_ADD] = CF_OP_ADD,
                                [CF_UPDATE_MUL] = CF_OP_MUL,
                                [CF_UPDATE_MIN] = CF_OP_MIN,
                                [CF_UPDATE_MAX] = CF_OP_MAX};
    cf_update how = (cf_update)(job->call->mode >> CF_UPDATE_SHIFT);
    cf_combination step = {
        CF_COMBINE_AT,      ops[how],           job->call->out.dtype,     .count = runs->count,
        .out = runs->table, .in = runs->listed, .offsets = runs->offsets, .lines = width,
        .pitch = 1,         .step = job->inner};
    if (how == CF_UPDATE_ASSIGN) {
        cf_move_runs(runs, width * job->size);
    } else if (width <= SHORT_RUN) {
        cf_combine(&step);
    } else {
        step.form = CF_COMBINE_PAIRS;
        step.count = width;
        for (int64_t i = 0; i < runs->count; i++) {
            step.earlier = step.out = runs->table + runs->offsets[i] * job->size;
            step.in = runs->listed + i * runs->pitch;
            cf_combine(&step);
        }
    }
}

/* Applies some picks in order, each to the elements of its run from `start` on. */
static void scatter_part(cf_picks *job, int64_t first, int64_t end, int64_t start, int64_t width) {
    int64_t offsets[CF_PICK_BLOCK], pitch = job->inner * job->size;
    char *table = (char *)job->call->out.data + start * job->size;
    char *updates = (char *)job->call->in[2].data + start * job->size;
    for (; first < end; first += CF_PICK_BLOCK) {
        int64_t count = cf_min64(CF_PICK_BLOCK, end - first);
        if (!cf_locate_picks(job, first, count, offsets)) return;
        update(
            job,
            &(cf_transfer){table, updates + first * pitch, offsets, count, job->size, pitch, true},
            width);
    }
}

/* Threads take parts that cannot meet, so duplicates apply in order at any thread count: either
 * different positions of the axes before the indexed one, or different strips of each run. */

static int64_t count_slabs(const cf_picks *job) {
    return cf_extent_product(job->call->in[job->form == CF_INDEX_ELEMENTS].shape, 0, job->axis);
}

static void scatter_slabs(void *shared, int64_t first, int64_t end) {
    cf_picks *job = shared;
    int64_t each = job->rows * job->columns / count_slabs(job);
    scatter_part(job, first * each, end * each, 0, job->inner);
}

static void scatter_strips(void *shared, int64_t first, int64_t end) {
    cf_picks *job = shared;
    int64_t start = first * COLUMNS_PER_STRIP;
    scatter_part(job, 0, job->rows * job->columns, start,
                 cf_min64(end * COLUMNS_PER_STRIP, job->inner) - start);
}

static void copy_range(void *shared, int64_t first, int64_t end) {
    const cf_picks *job = shared;
    memcpy((char *)job->call->out.data + first * job->size,
           (const char *)job->call->in[0].data + first * job->size,
           (size_t)((end - first) * job->size));
}

cf_status cf_run_scatter(const cf_library_call *call, const cf_context *context) {
    cf_picks job;
    cf_describe_picks(&job, call, context->isa);
    if (call->out.data != call->in[0].data) /* Else the caller has donated it. */
        cf_spread(context, call->out.size, 0.1 * (double)job.size, copy_range, &job);
    if (call->in[2].size == 0 || call->out.size == 0) return cf_check_indices(&job);
    int64_t slabs = count_slabs(&job), strips = cf_ceil_div(job.inner, COLUMNS_PER_STRIP);
    int64_t parts = cf_max64(slabs, strips);
    cf_spread(context, parts, (double)call->in[2].size / (double)parts,
              parts == slabs ? scatter_slabs : scatter_strips, &job);
    return atomic_load(&job.failed) ? cf_check_indices(&job) : CF_OK;
}
