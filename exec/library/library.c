#include "core/error.h"
#include "exec/library/parts.h"

/* More ranges than threads, so that a thread that starts late holds nobody up for long. */
enum { RANGES_PER_THREAD = 8 };

typedef struct {
    int64_t count, step;
    cf_range_fn run;
    void *shared;
} ranges;

static void run_range(void *shared, int thread, int64_t task) {
    (void)thread;
    const ranges *job = shared;
    job->run(job->shared, task * job->step, cf_min64((task + 1) * job->step, job->count));
}

void cf_spread(const cf_context *context, int64_t count, double nanoseconds, cf_range_fn run,
               void *shared) {
    if (count == 0) return;
    double total = (double)count * nanoseconds;
    int threads = cf_threads_for(context, total < 1e15 ? (int64_t)total : (int64_t)1e15);
    ranges job = {count, threads > 1 ? cf_ceil_div(count, threads * RANGES_PER_THREAD) : count, run,
                  shared};
    cf_parallel(threads, cf_ceil_div(count, job.step), run_range, &job);
}

cf_band_tasks cf_share_bands(const cf_context *context, int64_t bands, int64_t band_time,
                             int64_t task_time) {
    cf_band_tasks work = {bands, cf_ceil_div(task_time, band_time),
                          .nanoseconds = bands * band_time};
    work.tasks = cf_ceil_div(bands, work.bands_per_task);
    work.threads = (int)cf_min64(cf_threads_for(context, work.nanoseconds), work.tasks);
    return work;
}

size_t cf_library_scratch(const cf_library_call *call, const cf_context *context) {
    if (call->out.size == 0) return 0;
    switch (call->op) {
    case CF_OP_SORT: return cf_sort_scratch(call, context);
    case CF_OP_DEPTHWISE: return cf_depthwise_scratch(call, context);
    case CF_OP_PLANE_POOL: return cf_plane_pool_scratch(call, context);
    case CF_OP_ATTEND: return cf_attend_scratch(call, context);
    default: return 0;
    }
}

cf_status cf_library_run(const cf_library_call *call, const cf_context *context) {
    if (call->out.size == 0 && !cf_op_is(call->op, CF_FAILS)) return CF_OK;
    switch (call->op) {
    case CF_OP_IOTA: cf_run_iota(call, context); return CF_OK;
    case CF_OP_RANDOM: cf_run_random(call, context); return CF_OK;
    case CF_OP_SCAN: cf_run_scan(call, context); return CF_OK;
    case CF_OP_GATHER: return cf_run_gather(call, context);
    case CF_OP_SCATTER: return cf_run_scatter(call, context);
    case CF_OP_SORT: cf_run_sort(call, context); return CF_OK;
    case CF_OP_GROUPED: return cf_run_grouped(call, context);
    case CF_OP_DEPTHWISE: return cf_run_depthwise(call, context);
    case CF_OP_PLANE_POOL: return cf_run_plane_pool(call, context);
    case CF_OP_ATTEND: return cf_run_attend(call, context);
    default: return cf_fail(CF_ERR_ARGUMENT, "%s has no library kernel", cf_ops[call->op].name);
    }
}
