/* Shares a product's tasks among threads. */
#include "core/cancel.h"
#include "core/error.h"
#include "exec/matmul/schedule.h"
#include "exec/matmul/tiny.h"

#include <string.h>

/* The rows whose band a thread's scratch holds. Each is on a cache line of its own. */
typedef struct {
    _Alignas(CF_ALIGNMENT) int64_t batch;
    int64_t row, rows;
} staged_rows;

typedef struct {
    const cf_schedule *how;
    const cf_matmul_call *matmul;
    const cf_epilogue *epilogue;
    cf_product product;
    const cf_product *producer;
    char *memory;
    staged_rows *staged; /* By thread. */
    cf_k_range range;    /* What a task does of its block. */
} job;

static cf_tile transpose_tile(const cf_product *product, const cf_tile *tile, char *to) {
    const int64_t size = cf_dtypes[product->dtype].size;
    const int64_t stride = cf_line_stride(tile->rows, product->dtype);
    cf_lines from = {tile->data, tile->stride * size, product->dtype};
    if (size == 4) {
        product->right.kernels->transpose((cf_target){to, stride, product->dtype}, from, tile->rows,
                                          tile->cols);
    } else {
        for (int64_t i = 0; i < tile->rows; i++)
            for (int64_t j = 0; j < tile->cols; j++)
                memcpy(to + j * stride + i * 8, from.data + i * from.stride + j * 8, 8);
    }
    return (cf_tile){tile->batch, tile->col, tile->cols, tile->row, tile->rows, to, stride / size};
}

static void run_block(const job *j, int thread, cf_tile *block, char *scratch) {
    const cf_schedule *s = j->how;
    const bool stays_inside = j->product.blocking->ragged || block->cols % s->cols.unit == 0;
    if (!j->epilogue->finish && !s->swapped && stays_inside) {
        block->stride = s->cols.extent;
        block->data = (char *)j->epilogue->out +
                      ((block->batch * j->matmul->m + block->row) * block->stride + block->col) *
                          cf_dtypes[j->product.dtype].size;
        cf_product_block(&j->product, block, j->range, scratch);
        return;
    }
    char *sums = block->data = scratch + s->scratch_bytes;
    block->stride = s->stride;
    cf_product_block(&j->product, block, j->range, scratch);
    if (j->range.end < j->matmul->k) return;
    cf_tile turned;
    if (s->swapped) turned = transpose_tile(&j->product, block, sums + s->sums_bytes);
    cf_finish_tile(j->epilogue, j->matmul, j->product.left.isa, thread,
                   s->swapped ? &turned : block);
}

static cf_tile tile_of(const cf_schedule *s, int64_t task) {
    int64_t strip = cf_quotient(task, s->cols.parts), col_part = task - strip * s->cols.parts;
    int64_t line = cf_quotient(strip, s->rows.parts), row_part = strip - line * s->rows.parts;
    cf_tile tile = {.batch = cf_quotient(line, s->lines),
                    .row = cf_cut_start(s->rows, row_part),
                    .col = cf_cut_start(s->cols, col_part)};
    tile.rows = cf_cut_start(s->rows, row_part + 1) - tile.row;
    tile.cols = cf_cut_start(s->cols, col_part + 1) - tile.col;
    tile.row += (line - tile.batch * s->lines) * s->rows.extent;
    return tile;
}

static void stage(const job *j, int thread, const cf_tile *task, char *scratch) {
    const cf_block_method *method = j->product.blocking->method;
    staged_rows *held = &j->staged[thread];
    if (j->product.mode == CF_ON_WINDOWS && held->rows && held->batch == task->batch &&
        held->row == task->row)
        return;
    *held = (staged_rows){task->batch, task->row, task->rows};
    if (!j->producer) {
        method->stage(&j->product, task, scratch);
        return;
    }
    const cf_producer_plan *plan = j->how->producer;
    cf_product fed = j->product;
    fed.producer = &(cf_producer){plan, j->producer, j->matmul->handover, thread,
                                  scratch + j->how->thread_bytes - plan->end};
    method->stage(&fed, task, scratch);
}

static void run_task(void *shared, int thread, int64_t task) {
    const job *j = shared;
    const cf_blocking *blocking = j->product.blocking;
    char *scratch = j->memory + (size_t)thread * j->how->thread_bytes;
    cf_tile block = tile_of(j->how, task);
    if (j->product.windows && j->range.first == 0) stage(j, thread, &block, scratch);
    for (const int64_t end = block.row + block.rows; block.row < end; block.row += block.rows) {
        block.rows = cf_min64(blocking->max_rows, end - block.row);
        run_block(j, thread, &block, scratch);
    }
}

typedef struct {
    job *all;
    int64_t first_task;
} team;

/* A block keeps to one thread's memory, whichever thread takes it next. */
static void continue_block(void *shared, int thread, int64_t place) {
    (void)thread;
    const team *blocks = shared;
    run_task(blocks->all, (int)place, blocks->first_task + place);
}

/* For a k so long that a block has to be cancellable itself: a block for each thread at a time,
 * and a leg of k at a time. */
static cf_status run_in_legs(job *j) {
    const int threads = j->how->threads;
    const int64_t depth = j->matmul->k, tasks = j->how->tasks;
    const int64_t leg = cf_round_up(j->how->leg, j->product.blocking->slice);
    for (team blocks = {j, 0}; blocks.first_task < tasks; blocks.first_task += threads) {
        for (int64_t k = 0; k < depth; k += leg) {
            CF_TRY(cf_check_cancelled());
            j->range = (cf_k_range){k, cf_min64(k + leg, depth)};
            cf_parallel(threads, cf_min64(threads, tasks - blocks.first_task), continue_block,
                        &blocks);
        }
    }
    return CF_OK;
}

static cf_status run_job(job *j, int64_t nanoseconds) {
    const cf_schedule *s = j->how;
    return s->leg ? run_in_legs(j)
                  : cf_parallel_cancellable(s->threads, s->tasks, nanoseconds, run_task, j);
}

static cf_status run_chain(job *j, int64_t nanoseconds, const cf_context *context) {
    cf_product producer;
    cf_product_init(&producer, j->matmul->producer, false, context);
    CF_TRY(cf_product_begin(&producer, j->how->producer->blockings, context));
    j->producer = &producer;
    cf_status status = run_job(j, nanoseconds);
    j->producer = NULL;
    cf_product_end(&producer);
    return status;
}

cf_status cf_matmul_run(const cf_matmul_plan *plan, const cf_matmul_call *product,
                        const cf_epilogue *epilogue, const cf_context *context) {
    if (plan->blocks) return cf_blocks_run(plan->blocks, product, epilogue, context);
    const cf_schedule *s = plan->by_weights[product->a.weight != NULL][product->b.weight != NULL];
    if (cf_is_tiny_batch(product)) return cf_tiny_batch_run(product, epilogue, context);
    staged_rows staged[s->threads];
    for (int i = 0; product->mode && i < s->threads; i++)
        staged[i].rows = 0;
    job j = {s,
             product,
             epilogue,
             .memory = context->scratch,
             .staged = staged,
             .range = {0, product->k}};
    cf_product_init(&j.product, product, s->swapped, context);
    CF_TRY(cf_product_begin(&j.product, s->blockings, context));
    if (product->held) cf_hold_product(product->held, s, &j.product, j.memory);
    cf_status status =
        s->producer ? run_chain(&j, plan->nanoseconds, context) : run_job(&j, plan->nanoseconds);
    cf_product_end(&j.product);
    return status;
}
