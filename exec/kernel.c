/* Takes a kernel's loops over its blocks. */
#include "exec/accumulators.h"
#include "exec/copy.h"
#include "exec/run.h"

typedef struct {
    cf_worker worker;
    int64_t batch, p, rows, q, cols; /* Its corner and its size. */
    bool first;                      /* Nothing is left in scratch from the block before. */
    const cf_tile *tile;
    char *weights;
} block;

/* Where an operand's walks start, and the block's corner counted from there. */
typedef struct {
    char *base;
    int64_t p, q;
    int64_t p_step; /* For a tile, the one stride that planning did not know. */
} origin;

static inline __attribute__((always_inline)) origin origin_of(const block *at,
                                                              const cf_operand *operand) {
    int64_t p_step = cf_walk_step(operand->p);
    if (operand->home == CF_HOME_SCRATCH)
        return (origin){at->worker.scratch + operand->scratch, 0, 0, p_step};
    if (operand->home == CF_HOME_MEMORY) {
        int64_t offset = operand->offset + cf_walk_offset(operand->batch, at->batch);
        if (operand->part_stride)
            offset += at->q / at->worker.kernel->block_q * operand->part_stride;
        char *base =
            cf_run_address(at->worker.run, operand->node) + offset * cf_dtypes[operand->dtype].size;
        return (origin){base, at->p, at->q, p_step};
    }
    const cf_tile *tile = at->tile;
    bool product = operand->home == CF_HOME_PRODUCT;
    return (origin){product ? tile->data : at->weights, at->p - tile->row, at->q - tile->col,
                    product ? tile->stride : tile->cols};
}

/* An operand that the loop reaches in place, from the block's column `skip`. A row kernel comes
 * here a dozen times for every few rows. */
static inline __attribute__((always_inline)) cf_loop_arg
in_place(const block *at, cf_stage_kind kind, const cf_operand *operand, int64_t skip) {
    origin from = origin_of(at, operand);
    int64_t size = cf_dtypes[operand->dtype].size;
    if (operand->lanes) skip &= operand->lanes - 1;
    int64_t q_step = kind == CF_STAGE_PER_ROW ? 0 : cf_walk_step(operand->q);
    return (cf_loop_arg){from.base + (from.p * from.p_step + (from.q + skip) * q_step) * size,
                         (kind == CF_STAGE_ALONG ? from.p_step : q_step) * size};
}

/* The operand's elements for `count` of the block's q from `skip`, laid out as the stage's loop
 * sees them. `tile_rows` is room for a tile's axis. */
static cf_copy_region region_of(const block *at, const cf_stage *stage, const cf_operand *operand,
                                int64_t skip, int64_t count, cf_axis *tile_rows) {
    origin from = origin_of(at, operand);
    int size = cf_dtypes[operand->dtype].size;
    cf_span p = {operand->p, from.p, at->rows}, q = {operand->q, from.q + skip, count};
    if (operand->home == CF_HOME_PRODUCT || operand->home == CF_HOME_WEIGHTS) {
        *tile_rows = (cf_axis){at->tile->rows, from.p_step};
        p.walk = (cf_walk){1, tile_rows};
    }
    if (stage->kind == CF_STAGE_PER_ROW) q = (cf_span){.count = 1};
    return stage->kind == CF_STAGE_ALONG ? (cf_copy_region){from.base, p, q, size, 0}
                                         : (cf_copy_region){from.base, q, p, size, 0};
}

static cf_loop_arg fill_buffer(const block *at, const cf_operand *operand, cf_copy_region region) {
    char *dense = at->worker.scratch + operand->scratch;
    if (operand->access != CF_ACCESS_VECTOR) region.cols.count = 1;
    if (operand->repeats) {
        region.rows.count = 1;
        region.cols = (cf_span){region.cols.walk, 0, at->worker.kernel->block_q};
    }
    if (!operand->written) cf_gather_region(at->worker.run->context.isa, &region, dense);
    return (cf_loop_arg){dense, operand->repeats ? 0 : region.cols.count * region.size};
}

static cf_loop_arg gather(const block *at, const cf_stage *stage, const cf_operand *operand,
                          int64_t skip, int64_t count) {
    cf_run *run = at->worker.run;
    char *dense = at->worker.scratch + operand->scratch;
    const cf_span p = {operand->p, at->p, at->rows}, q = {operand->q, at->q + skip, count};
    const bool along = stage->kind == CF_STAGE_ALONG;
    cf_span cols = along ? q : p;
    if (operand->access != CF_ACCESS_VECTOR) cols.count = 1;
    cf_library_call call;
    cf_bind_library_call(run, operand->gather, &call);
    if (!cf_gather_part(&call, run->context.isa,
                        operand->offset + cf_walk_offset(operand->batch, at->batch), along ? p : q,
                        cols, dense))
        atomic_store_explicit(&run->faulted, true, memory_order_relaxed);
    return (cf_loop_arg){dense, cols.count * cf_dtypes[operand->dtype].size};
}

/* The operand that is not buffered serves as the other's buffer. */
static void copy_chunk(const block *at, const cf_stage *stage, int64_t skip, int64_t count) {
    const bool scatters = stage->args[1].buffered;
    cf_axis tile_rows;
    cf_copy_region region = region_of(at, stage, &stage->args[scatters], skip, count, &tile_rows);
    cf_loop_arg dense = in_place(at, stage->kind, &stage->args[!scatters], skip);
    region.pitch = dense.row_stride / region.size;
    (scatters ? cf_scatter_region : cf_gather_region)(at->worker.run->context.isa, &region,
                                                      dense.data);
}

static void run_chunk(const block *at, const cf_stage *stage, int64_t skip, int64_t count) {
    if (stage->copies) {
        copy_chunk(at, stage, skip, count);
        return;
    }
    cf_loop_arg args[CF_MAX_LOOP_ARGS];
    cf_axis tile_rows;
    bool scatters = false;
    for (int i = 0; i < stage->arg_count; i++) {
        const cf_operand *operand = &stage->args[i];
        if (!operand->buffered)
            args[i] = in_place(at, stage->kind, operand, skip);
        else if (operand->home == CF_HOME_GATHER)
            args[i] = gather(at, stage, operand, skip, count);
        else if (operand->repeats && !at->first)
            args[i] = (cf_loop_arg){at->worker.scratch + operand->scratch, 0};
        else
            args[i] =
                fill_buffer(at, operand, region_of(at, stage, operand, skip, count, &tile_rows));
        scatters |= operand->buffered && operand->written;
    }
    bool along = stage->kind == CF_STAGE_ALONG;
    cf_call_loop(&at->worker, stage, args, along ? at->rows : count, along ? count : at->rows);

    for (int i = 0; scatters && i < stage->arg_count; i++) {
        const cf_operand *operand = &stage->args[i];
        if (!operand->buffered || !operand->written) continue;
        cf_copy_region region = region_of(at, stage, operand, skip, count, &tile_rows);
        cf_scatter_region(at->worker.run->context.isa, &region, args[i].data);
    }
}

static void start_totals(const block *at, const cf_stage *stage) {
    for (const cf_operand *arg = stage->args; arg < stage->args + stage->arg_count; arg++)
        if (arg->reduction)
            cf_start_accumulators(at->worker.scratch + (arg->lanes ? arg->totals : arg->scratch),
                                  at->rows, arg->reduction, arg->dtype);
}

/* The rows of accumulators that a chunk of `count` elements reaches. */
static cf_lane_rows lane_rows(const block *at, const cf_operand *arg, int64_t count) {
    return (cf_lane_rows){.first = at->worker.scratch + arg->scratch,
                          .totals = at->worker.scratch + arg->totals,
                          .rows = cf_min64(arg->lanes, count),
                          .stride = cf_walk_step(arg->q),
                          .cols = at->rows,
                          .op = arg->reduction,
                          .dtype = arg->dtype};
}

/* The block's q from `first` to `end`, which is one chunk of a stage across rows. */
static void run_across(const block *at, const cf_stage *stage, int64_t first, int64_t end) {
    const cf_kernel *kernel = at->worker.kernel;
    const cf_operand *args_end = stage->args + stage->arg_count;
    for (const cf_operand *arg = stage->args; arg < args_end; arg++) {
        if (!arg->lanes || kernel->q <= arg->lanes) continue;
        cf_lane_rows lanes = lane_rows(at, arg, end - first);
        cf_start_accumulators(lanes.first, lanes.rows * lanes.stride, lanes.op, lanes.dtype);
    }
    for (int64_t skip = first; skip < end; skip += kernel->chunk_q)
        run_chunk(at, stage, skip, cf_min64(kernel->chunk_q, end - skip));
    for (const cf_operand *arg = stage->args; arg < args_end; arg++) {
        if (!arg->lanes) continue;
        cf_lane_rows lanes = lane_rows(at, arg, end - first);
        CF_ISA_PICK(at->worker.run->context.isa, cf_fold_lanes)(&lanes);
    }
}

static void run_block(const block *at) {
    const cf_kernel *kernel = at->worker.kernel;
    if (kernel->joined && at->cols == kernel->q) {
        cf_loop_arg args[CF_MAX_LOOP_ARGS];
        for (int i = 0; i < kernel->stages->arg_count; i++)
            args[i] = in_place(at, CF_STAGE_ALONG, &kernel->stages->args[i], 0);
        cf_run_joined_rows(&at->worker, args, at->rows);
        return;
    }
    for (const cf_stage *stage = kernel->stages; stage < kernel->stages + kernel->stage_count;
         stage++) {
        if (kernel->reduces) start_totals(at, stage);
        int64_t cols = stage->kind == CF_STAGE_PER_ROW ? 1 : at->cols;
        if (stage->kind == CF_STAGE_ACROSS)
            for (int64_t first = 0; first < cols; first += CF_ROW_CHUNK)
                run_across(at, stage, first, cf_min64(first + CF_ROW_CHUNK, cols));
        else
            for (int64_t skip = 0; skip < cols; skip += kernel->chunk_q)
                run_chunk(at, stage, skip, cf_min64(kernel->chunk_q, cols - skip));
    }
}

static block first_block(cf_run *run, const cf_kernel *kernel, int thread) {
    return (block){.worker = cf_worker_of(run, kernel, thread), .first = true};
}

void cf_kernel_run_tile(cf_run *run, const cf_kernel *kernel, int thread, const cf_tile *tile,
                        void *weights) {
    block at = first_block(run, kernel, thread);
    at.batch = tile->batch;
    at.tile = tile;
    at.weights = weights;
    bool flag = cf_start_watching(&at.worker);
    int64_t p_end = tile->row + tile->rows, q_end = tile->col + tile->cols;
    for (at.p = tile->row; at.p < p_end; at.p += kernel->block_p) {
        at.rows = cf_min64(kernel->block_p, p_end - at.p);
        for (at.q = tile->col; at.q < q_end; at.q += kernel->block_q) {
            at.cols = cf_min64(kernel->block_q, q_end - at.q);
            run_block(&at);
        }
    }
    cf_stop_watching(&at.worker, flag);
}

typedef struct {
    cf_run *run;
    const cf_kernel *kernel;
    int64_t p_blocks, q_blocks, blocks, blocks_per_task;
} kernel_job;

static void run_task(void *shared, int thread, int64_t task) {
    const kernel_job *all = shared;
    const cf_kernel *kernel = all->kernel;
    int64_t index = task * all->blocks_per_task;
    int64_t end = cf_min64(index + all->blocks_per_task, all->blocks);
    int64_t band = cf_quotient(index, all->q_blocks);
    block at = first_block(all->run, kernel, thread);
    at.batch = cf_quotient(band, all->p_blocks);
    at.p = (band - at.batch * all->p_blocks) * kernel->block_p;
    at.q = (index - band * all->q_blocks) * kernel->block_q;
    bool flag = cf_start_watching(&at.worker);
    for (; index < end; index++, at.first = false) {
        at.rows = cf_min64(kernel->block_p, kernel->p - at.p);
        at.cols = cf_min64(kernel->block_q, kernel->q - at.q);
        run_block(&at);
        if ((at.q += kernel->block_q) < kernel->q) continue;
        at.q = 0;
        if ((at.p += kernel->block_p) < kernel->p) continue;
        at.p = 0;
        at.batch++;
    }
    cf_stop_watching(&at.worker, flag);
}

/* Enough tasks that a thread which falls behind holds nobody up for long. But a short one is not
 * worth taking over, since its data is in the other thread's cache. */
enum { TASKS_PER_THREAD = 16, TASK_NANOSECONDS = 25000 };

/* A run can be cancelled only between tasks. */
enum { LONGEST_TASK_NANOSECONDS = 5000000 };

cf_status cf_kernel_run(cf_run *run, const cf_kernel *kernel) {
    kernel_job all = {.run = run,
                      .kernel = kernel,
                      .p_blocks = cf_ceil_div(kernel->p, kernel->block_p),
                      .q_blocks = cf_ceil_div(kernel->q, kernel->block_q)};
    all.blocks = all.blocks_per_task = kernel->batch * all.p_blocks * all.q_blocks;
    int threads = all.blocks > 1 ? cf_threads_for(&run->context, kernel->nanoseconds) : 1;
    if (threads == 1 && kernel->nanoseconds <= LONGEST_TASK_NANOSECONDS) {
        run_task(&all, 0, 0);
        return CF_OK;
    }
    int64_t each = cf_min64(kernel->nanoseconds / TASK_NANOSECONDS / threads, TASKS_PER_THREAD);
    each = cf_max64(each, 1 + kernel->nanoseconds / LONGEST_TASK_NANOSECONDS / threads);
    all.blocks_per_task = cf_ceil_div(all.blocks, threads * each);
    return cf_parallel_cancellable(threads, cf_ceil_div(all.blocks, all.blocks_per_task),
                                   kernel->nanoseconds, run_task, &all);
}
