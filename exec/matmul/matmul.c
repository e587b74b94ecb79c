/* Cuts a product into blocks, and shares them among threads. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "exec/matmul/block.h"

#include <string.h>

enum {
    BLOCK_BYTES = 256 << 10, /* Of sums. */
    WIDEST_BLOCK = 4096,
    NARROW_COLUMNS = 128,
    TALL_BLOCK_ROWS = 84 * CF_TILE_ROWS,
    /* Fetching a block's operands costs as much as this many more rows and columns would. */
    EDGE_COST = 8,
};

/* An extent, cut at multiples of `unit` into `parts` that are as equal as can be. */
typedef struct {
    int64_t extent, unit, parts;
} cut;

static int64_t units_of(cut c) { return cf_ceil_div(c.extent, c.unit); }
static int64_t longest_part(cut c) { return cf_ceil_div(units_of(c), c.parts) * c.unit; }

static int64_t part_start(cut c, int64_t part) {
    int64_t units = units_of(c), each = cf_quotient(units, c.parts);
    return cf_min64(c.extent, (part * each + cf_min64(part, units - each * c.parts)) * c.unit);
}

/* One way to compute a product: as it is, or its transpose. */
typedef struct {
    bool swapped;
    int threads;
    cut rows, cols;
    int64_t tasks;
    int64_t leg; /* If not 0, k is so long that a task takes only this much of it. */
    /* Each thread has scratch, sums, and the sums transposed. */
    size_t scratch_bytes, sums_bytes, thread_bytes;
    cf_blocking blockings[2];
} schedule;

/* Only a run knows which operands are weights. Most products have one schedule whichever are. */
struct cf_matmul_plan {
    const schedule *by_weights[2][2];
    int64_t nanoseconds;
};

typedef struct {
    const schedule *how;
    const cf_matmul_call *matmul;
    const cf_epilogue *epilogue;
    cf_product product;
    char *memory;
    cf_k_range range; /* What a task does of its block. */
} job;

static bool is_scattered(const cf_matrix *matrix) {
    return !cf_walk_is_dense(matrix->outer) && !cf_walk_is_dense(matrix->inner);
}

/* Whether to compute the transpose. The kernels read the left operand in any layout, one element at
 * a time, but the right one has to be laid out in panels and fill their vectors. */
static bool should_swap(const cf_matmul_call *matmul, int64_t width, bool a_weight, bool b_weight) {
    if (matmul->op != CF_OP_MATMUL) return false;
    double plain = (double)cf_round_up(matmul->n, width) / (double)matmul->n;
    double swapped = (double)cf_round_up(matmul->m, width) / (double)matmul->m;
    /* Gathering an element costs about as much as a panel's width of multiplications. */
    if (is_scattered(&matmul->b)) plain += (double)width / (double)matmul->m;
    if (is_scattered(&matmul->a)) swapped += (double)width / (double)matmul->n;
    if (a_weight && !b_weight && is_scattered(&matmul->b)) plain *= 1.25;
    /* Weights stay on the right if they can, where they are packed once. */
    if (b_weight && !a_weight) swapped *= 2;
    return 1.2 * swapped < plain;
}

/* The time until the last thread is done, in no particular unit. */
static double finishing_time(int64_t batch, cut rows, cut cols, int threads) {
    double rounds = (double)cf_ceil_div(batch * rows.parts * cols.parts, threads);
    return rounds * (double)(cf_min64(longest_part(rows), rows.extent) + EDGE_COST) *
           (double)(longest_part(cols) + EDGE_COST);
}

/* Starts from the largest blocks that fit the cache, and cuts finer if that evens out the work. */
static void cut_blocks(schedule *s, const cf_product *product, int64_t batch, int threads) {
    int64_t m = product->left.extent, n = product->right.extent, width = product->right.width;
    /* Swapped, rows become the runs that the epilogue writes, and memory is slow on short runs. */
    bool tall = s->swapped && !product->on_bytes && n <= NARROW_COLUMNS;
    cut rows = {m, CF_TILE_ROWS, cf_ceil_div(m, tall ? TALL_BLOCK_ROWS : CF_BLOCK_ROWS)},
        cols = {n, width, 1};
    int64_t fitting = cf_quotient(BLOCK_BYTES, longest_part(rows) * cf_dtypes[product->dtype].size);
    int64_t least_cols = cf_ceil_div(n, cf_round_up(cf_min64(fitting, WIDEST_BLOCK), width));
    cols.parts = least_cols;
    s->rows = rows;
    s->cols = cols;
    if (threads == 1) return;
    int64_t most_rows = cf_min64(units_of(rows), rows.parts + threads);
    double best = finishing_time(batch, rows, cols, threads);
    for (; rows.parts <= most_rows; rows.parts++) {
        int64_t strips = batch * rows.parts, tasks = cf_round_up(strips * least_cols, threads);
        cols.parts = cf_min64(units_of(cols), cf_quotient(tasks, strips));
        double time = finishing_time(batch, rows, cols, threads);
        if (time >= best) continue;
        best = time;
        s->rows = rows;
        s->cols = cols;
    }
}

static int64_t longest_leg(const cf_matmul_call *matmul, const cf_blocking blockings[2],
                           int64_t cols) {
    if (cf_matmul_nanoseconds(matmul) <= CF_LONGEST_MATMUL_TASK) return 0;
    /* Estimated apart, since the whole product's estimate may have reached its ceiling. */
    cf_matmul_call block = {1, blockings->max_rows, cols, blockings[1].slice,
                            .dtype = matmul->dtype};
    int64_t leg = cf_ceil_div(CF_LONGEST_MATMUL_TASK, cf_matmul_nanoseconds(&block)) * block.k;
    return leg < matmul->k ? leg : 0;
}

static const schedule *new_schedule(const cf_matmul_call *matmul, bool swapped, int threads,
                                    const cf_context *context, cf_arena *arena) {
    schedule *s = CF_NEW(arena, schedule, 1);
    if (!s) return NULL;
    cf_product product;
    cf_product_init(&product, matmul, s->swapped = swapped, context->isa);
    cut_blocks(s, &product, matmul->batch, threads);
    int64_t rows = cf_min64(longest_part(s->rows), s->rows.extent), cols = longest_part(s->cols);
    s->tasks = matmul->batch * s->rows.parts * s->cols.parts;
    s->threads = (int)cf_min64(threads, s->tasks);
    s->scratch_bytes = cf_product_fit(&product, rows, cols, context, s->blockings);
    s->leg = longest_leg(matmul, s->blockings, cols);
    s->sums_bytes = (size_t)(rows * cf_line_stride(cols, matmul->dtype));
    s->thread_bytes = s->scratch_bytes + s->sums_bytes;
    if (swapped) s->thread_bytes += (size_t)(cols * cf_line_stride(rows, matmul->dtype));
    return s;
}

const cf_matmul_plan *cf_matmul_prepare(const cf_matmul_call *product, const cf_context *context,
                                        cf_arena *arena, size_t *scratch_bytes) {
    cf_matmul_plan *plan = CF_NEW(arena, cf_matmul_plan, 1);
    if (!plan) return NULL;
    plan->nanoseconds = cf_matmul_nanoseconds(product);
    const int threads = cf_threads_for(context, plan->nanoseconds);
    const int64_t width = cf_panel_bytes(context->isa) / cf_dtypes[product->dtype].size;
    const schedule *made[2] = {0};
    *scratch_bytes = 0;
    for (int weights = 0; weights < 4; weights++) {
        bool swapped = should_swap(product, width, weights / 2, weights % 2);
        if (!made[swapped]) made[swapped] = new_schedule(product, swapped, threads, context, arena);
        const schedule *s = plan->by_weights[weights / 2][weights % 2] = made[swapped];
        if (!s) return NULL;
        size_t bytes = (size_t)s->threads * s->thread_bytes;
        if (bytes > *scratch_bytes) *scratch_bytes = bytes;
    }
    return plan;
}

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

static void run_block(void *shared, int thread, int64_t task) {
    const job *j = shared;
    const schedule *s = j->how;
    char *scratch = j->memory + (size_t)thread * s->thread_bytes;
    char *sums = scratch + s->scratch_bytes;
    int64_t strip = cf_quotient(task, s->cols.parts), col_part = task - strip * s->cols.parts;
    int64_t batch = cf_quotient(strip, s->rows.parts), row_part = strip - batch * s->rows.parts;
    cf_dtype dtype = j->product.dtype;
    cf_tile block = {.batch = batch,
                     .row = part_start(s->rows, row_part),
                     .col = part_start(s->cols, col_part),
                     .data = sums,
                     .stride =
                         cf_line_stride(longest_part(s->cols), dtype) / cf_dtypes[dtype].size};
    block.rows = part_start(s->rows, row_part + 1) - block.row;
    block.cols = part_start(s->cols, col_part + 1) - block.col;
    if (!j->epilogue->finish && !s->swapped && block.cols % s->cols.unit == 0) {
        /* Whole panels write nothing outside the block, so they can go straight to the result. */
        block.stride = s->cols.extent;
        block.data = (char *)j->epilogue->out +
                     ((batch * s->rows.extent + block.row) * block.stride + block.col) *
                         cf_dtypes[dtype].size;
        cf_product_block(&j->product, &block, j->range, scratch);
        return;
    }
    cf_product_block(&j->product, &block, j->range, scratch);
    if (j->range.end < j->matmul->k) return;
    if (s->swapped) block = transpose_tile(&j->product, &block, sums + s->sums_bytes);
    cf_finish_tile(j->epilogue, j->matmul, thread, &block);
}

typedef struct {
    job *all;
    int64_t first_task;
} team;

/* A block keeps to one thread's memory, whichever thread takes it next. */
static void continue_block(void *shared, int thread, int64_t place) {
    (void)thread;
    const team *blocks = shared;
    run_block(blocks->all, (int)place, blocks->first_task + place);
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

cf_status cf_matmul_run(const cf_matmul_plan *plan, const cf_matmul_call *product,
                        const cf_epilogue *epilogue, const cf_context *context) {
    const schedule *s = plan->by_weights[product->a.weight != NULL][product->b.weight != NULL];
    job j = {s, product, epilogue, .memory = context->scratch, .range = {0, product->k}};
    cf_product_init(&j.product, product, s->swapped, context->isa);
    CF_TRY(cf_product_begin(&j.product, s->blockings, context));
    cf_status status =
        s->leg ? run_in_legs(&j)
               : cf_parallel_cancellable(s->threads, s->tasks, plan->nanoseconds, run_block, &j);
    cf_product_end(&j.product);
    return status;
}
