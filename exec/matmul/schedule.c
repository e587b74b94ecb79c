#include "exec/matmul/schedule.h"

#include "exec/matmul/band.h"
#include "exec/matmul/tiny.h"

enum {
    BLOCK_BYTES = 256 << 10, /* Of sums. */
    WIDEST_BLOCK = 4096,
    NARROW_COLUMNS = 128,
    TALLEST_BLOCK = CF_BLOCK_ROWS + 4 * CF_TILE_ROWS,
    TALL_BLOCK_ROWS = 84 * CF_TILE_ROWS,
    /* Fetching a block's operands costs as much as this many more rows and columns would. */
    EDGE_COST = 8,
    /* Weights this small stay in the second cache however often they are read. So their blocks can
     * be short enough for the sums to stay near the first, and their tasks as tall as a band
     * allows.
     */
    LIGHT_BYTES = 128 << 10,
    SHORT_BLOCK_BYTES = 48 << 10,
    SHORT_BLOCK_UNIT = 3 * CF_NARROW_TILE_ROWS,
    BAND_BYTES = 128 << 10,
    CHAINED_BAND_BYTES = 384 << 10, /* The lines that two of these share are computed twice. */
    TALLEST_TASK = 2048,
    MOST_CHANNELS = 256,
};

static int64_t longest_part(cf_cut c) { return cf_ceil_div(cf_cut_units(c), c.parts) * c.unit; }

static bool is_scattered(const cf_matrix *matrix) {
    return !cf_walk_is_dense(matrix->outer) && !cf_walk_is_dense(matrix->inner);
}

/* How much longer than its share of a whole panel's time so many columns take. */
static double waste(int64_t cols, cf_dtype dtype, cf_isa isa) {
    const cf_microkernel_table *table = CF_ISA_PICK(isa, cf_microkernels);
    int unit = (dtype == CF_F32 ? table->vector_bytes : table->panel_bytes) / cf_dtypes[dtype].size;
    return (double)cf_round_up(cols, unit) / (double)cols;
}

/* Whether to compute the transpose. The kernels read the left operand in any layout, one element at
 * a time, but the right one has to be laid out in panels and fill their vectors. */
static bool should_swap(const cf_matmul_call *matmul, cf_isa isa, bool a_weight, bool b_weight) {
    if (matmul->op != CF_OP_MATMUL || matmul->mode) return false;
    const double width = (double)cf_panel_bytes(isa) / cf_dtypes[matmul->dtype].size;
    double plain = waste(matmul->n, matmul->dtype, isa);
    double swapped = waste(matmul->m, matmul->dtype, isa);
    /* Gathering an element costs about as much as a panel's width of multiplications. */
    if (is_scattered(&matmul->b)) plain += width / (double)matmul->m;
    if (is_scattered(&matmul->a)) swapped += width / (double)matmul->n;
    /* Weights stay on the right if they can, where they are packed once. */
    if (b_weight && !a_weight) swapped *= 2;
    /* Rows that run along k would have to be transposed into panels. */
    const int lanes = CF_ISA_PICK(isa, cf_microkernels)->vector_bytes / (int)sizeof(float);
    if (!a_weight && cf_walk_step(matmul->a.inner) == 1) swapped += 0.6 * lanes / (double)matmul->n;
    if (!b_weight && cf_walk_step(matmul->b.inner) == 1) plain += 0.6 * lanes / (double)matmul->m;
    return 1.2 * swapped < plain;
}

static bool is_light(const cf_product *product, int64_t cols) {
    const int64_t size = product->on_bytes ? 1 : cf_dtypes[product->dtype].size;
    return product->mode == CF_ON_CHANNELS ||
           product->left.depth <= cf_quotient(LIGHT_BYTES, cols * size);
}

static bool band_fits(const cf_product *product, int64_t rows, int64_t cols, int64_t bytes) {
    int64_t pixel_bytes = cf_band_channels(product, cols) * cf_dtypes[product->kernel->a].size;
    return cf_band_pixels(product->windows, rows) * (double)pixel_bytes <= (double)bytes;
}

/* Neighbouring bands overlap, so each has whole lines of the result, and as many as fit. */
static cf_cut cut_windows(const cf_product *product, int64_t cols, int64_t band_bytes) {
    const int64_t line = product->windows->x.out;
    const bool wide = line > CF_WIDE_IMAGE, light = is_light(product, cols);
    cf_cut rows = {wide ? line : product->left.extent, wide ? SHORT_BLOCK_UNIT : CF_TILE_ROWS, 1};
    if (light && !wide) rows.unit = line;
    int64_t height = cf_max64(TALLEST_BLOCK / rows.unit, 1) * rows.unit;
    while (light && height < cf_min64(rows.extent, TALLEST_TASK) &&
           band_fits(product, height + rows.unit, cols, band_bytes))
        height += rows.unit;
    rows.parts = cf_ceil_div(rows.extent, height);
    return rows;
}

/* The largest tasks that fit the cache. */
static void cut_to_fit(cf_schedule *s, const cf_product *product) {
    const int64_t m = product->left.extent, n = product->right.extent, width = product->right.width;
    /* Swapped, rows become the runs that the epilogue writes, and memory is slow on short runs. */
    bool tall = s->swapped && !product->on_bytes && n <= NARROW_COLUMNS;
    s->rows = (cf_cut){m, CF_TILE_ROWS, cf_ceil_div(m, tall ? TALL_BLOCK_ROWS : TALLEST_BLOCK)};
    int64_t fitting =
        product->mode == CF_ON_CHANNELS
            ? MOST_CHANNELS
            : cf_quotient(BLOCK_BYTES, longest_part(s->rows) * cf_dtypes[product->dtype].size);
    s->cols =
        (cf_cut){n, width, cf_ceil_div(n, cf_round_up(cf_min64(fitting, WIDEST_BLOCK), width))};
    if (product->windows)
        s->rows = cut_windows(product, longest_part(s->cols), BAND_BYTES);
    else if (!s->swapped && m > TALLEST_BLOCK && is_light(product, longest_part(s->cols)))
        s->rows.unit = SHORT_BLOCK_UNIT;
    s->lines = cf_quotient(m, s->rows.extent);
}

/* Few channels and many lines, on the edges of both products' panels. */
static void cut_chain(cf_schedule *s, const cf_product *product, const cf_product *producer) {
    int64_t unit = product->right.width;
    while (unit % producer->right.width)
        unit += product->right.width;
    const int64_t cols = cf_max64(unit, CF_MAX_PANEL_BYTES / cf_dtypes[product->kernel->a].size);
    s->cols = (cf_cut){product->right.extent, unit, 1};
    s->cols.parts = cf_ceil_div(cf_cut_units(s->cols), cols / unit);
    s->rows = cut_windows(product, longest_part(s->cols), CHAINED_BAND_BYTES);
    s->lines = cf_quotient(product->left.extent, s->rows.extent);
}

/* The time until the last thread is done, in no particular unit. */
static double finishing_time(int64_t strips, cf_cut rows, cf_cut cols, int threads) {
    double rounds = (double)cf_ceil_div(strips * rows.parts * cols.parts, threads);
    return rounds * (double)(cf_min64(longest_part(rows), rows.extent) + EDGE_COST) *
           (double)(longest_part(cols) + EDGE_COST);
}

/* Cuts finer, if that evens out the work. */
static void cut_for_threads(cf_schedule *s, int64_t batch, int threads) {
    cf_cut rows = s->rows, cols = s->cols;
    const int64_t least_cols = cols.parts, entries = batch * s->lines;
    const int64_t most_rows = cf_min64(cf_cut_units(rows), rows.parts + threads);
    double best = finishing_time(entries, rows, cols, threads);
    for (; rows.parts <= most_rows; rows.parts++) {
        int64_t strips = entries * rows.parts, tasks = cf_round_up(strips * least_cols, threads);
        cols.parts = cf_min64(cf_cut_units(cols), cf_quotient(tasks, strips));
        double time = finishing_time(entries, rows, cols, threads);
        if (time >= best) continue;
        best = time;
        s->rows = rows;
        s->cols = cols;
    }
}

/* Cores that share a machine do not run at one speed, so each thread gets a few tasks, and the
 * faster takes over the rest. That is done only where it repeats no work. */
static void cut_for_sharing(cf_schedule *s, const cf_product *product, int64_t batch, int threads,
                            int64_t nanoseconds) {
    enum { TASKS_PER_THREAD = 8, SHORTEST_TASK = 20000 };
    const cf_dtype left = product->left.matrix.dtype;
    if (product->on_bytes && product->mode != CF_ON_CHANNELS) nanoseconds /= 4;
    const int64_t wanted = cf_min64(TASKS_PER_THREAD * threads, nanoseconds / SHORTEST_TASK);
    const bool in_place = product->windows || (left == product->kernel->a && left != CF_BF16);
    while (2 * batch * s->lines * s->rows.parts * s->cols.parts <= wanted) {
        const bool light = is_light(product, longest_part(s->cols));
        if (light && longest_part(s->rows) >= cf_max64(4 * SHORT_BLOCK_UNIT, 4 * s->rows.unit))
            s->rows.parts *= 2;
        else if (in_place && cf_cut_units(s->cols) % (2 * s->cols.parts) == 0)
            s->cols.parts *= 2;
        else
            break;
    }
}

static cf_task_size size_tasks(const cf_schedule *s, const cf_product *product) {
    const int64_t rows = cf_min64(longest_part(s->rows), s->rows.extent);
    cf_task_size size = {rows, longest_part(s->cols), {rows, rows}};
    if (s->swapped || !is_light(product, size.cols)) return size;
    int64_t fitting = cf_quotient(SHORT_BLOCK_BYTES, size.cols * cf_dtypes[product->dtype].size);
    fitting = cf_max64(fitting / SHORT_BLOCK_UNIT, 1) * SHORT_BLOCK_UNIT;
    size.block_rows[false] = cf_min64(rows, TALLEST_BLOCK);
    /* A panel that has to be widened first is better shared by many rows. */
    bool as_packed = product->mode == CF_ON_CHANNELS ||
                     product->kernel->layout != CF_LAYOUT_PANEL ||
                     product->right.matrix.dtype == product->dtype;
    size.block_rows[true] = as_packed ? cf_min64(rows, fitting) : size.block_rows[false];
    return size;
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

/* Rows that are not whole panels lie end to end if they can, so that the epilogue may join them. */
static int64_t sums_stride(const cf_schedule *s, const cf_product *product, int64_t cols) {
    const int64_t bytes = s->cols.extent * cf_dtypes[product->dtype].size;
    bool dense = s->cols.parts == 1 && product->kernel->narrows && s->rows.extent > CF_BLOCK_ROWS &&
                 bytes % CF_CACHE_LINE == 0 && bytes % CF_MAX_PANEL_BYTES;
    return dense || product->kernel->layout == CF_LAYOUT_PLANES
               ? bytes
               : cf_line_stride(cols, product->dtype);
}

static const cf_schedule *new_schedule(const cf_matmul_call *matmul, bool swapped, int threads,
                                       const cf_context *context, cf_arena *arena) {
    cf_schedule *s = CF_NEW(arena, cf_schedule, 1);
    if (!s) return NULL;
    cf_product product, producer;
    cf_product_init(&product, matmul, s->swapped = swapped, context);
    if (matmul->producer) {
        cf_product_init(&producer, matmul->producer, false, context);
        cut_chain(s, &product, &producer);
    } else {
        cut_to_fit(s, &product);
    }
    if (threads > 1) cut_for_threads(s, matmul->batch, threads);
    if (threads > 1 && !matmul->producer)
        cut_for_sharing(s, &product, matmul->batch, threads, cf_matmul_nanoseconds(matmul));
    const cf_task_size size = size_tasks(s, &product);
    s->tasks = matmul->batch * s->lines * s->rows.parts * s->cols.parts;
    s->threads = (int)cf_min64(threads, s->tasks);
    s->scratch_bytes = cf_product_fit(&product, &size, context, s->blockings);
    if (!is_light(&product, size.cols)) s->leg = longest_leg(matmul, s->blockings, size.cols);
    const int64_t line_bytes = sums_stride(s, &product, size.cols);
    s->stride = line_bytes / cf_dtypes[matmul->dtype].size;
    s->sums_bytes =
        cf_align((size_t)(cf_max64(size.block_rows[0], size.block_rows[1]) * line_bytes));
    s->thread_bytes = s->scratch_bytes + s->sums_bytes;
    if (swapped) s->thread_bytes += (size_t)(size.cols * cf_line_stride(size.rows, matmul->dtype));
    if (!matmul->producer) return s;
    cf_producer_plan *plan = CF_NEW(arena, cf_producer_plan, 1);
    if (!(s->producer = plan)) return NULL;
    cf_producer_prepare(plan, &producer, size.cols, context);
    s->thread_bytes = cf_align(s->thread_bytes) + plan->end;
    return s;
}

const cf_matmul_plan *cf_matmul_prepare(const cf_matmul_call *product, const cf_context *context,
                                        cf_arena *arena, size_t *scratch_bytes) {
    cf_matmul_plan *plan = CF_NEW(arena, cf_matmul_plan, 1);
    if (!plan) return NULL;
    if (product->op == CF_OP_MATMUL_BLOCKS)
        return (plan->blocks = cf_blocks_prepare(product, context, arena, scratch_bytes)) ? plan
                                                                                          : NULL;
    plan->nanoseconds = cf_matmul_nanoseconds(product);
    if (product->producer) plan->nanoseconds += cf_matmul_nanoseconds(product->producer);
    if (cf_is_tiny_batch(product)) {
        *scratch_bytes = cf_tiny_batch_scratch(product, context);
        return plan;
    }
    const int threads = cf_threads_for(context, plan->nanoseconds);
    const cf_schedule *made[2] = {0};
    *scratch_bytes = 0;
    for (int weights = 0; weights < 4; weights++) {
        bool swapped = should_swap(product, context->isa, weights / 2, weights % 2);
        if (!made[swapped]) made[swapped] = new_schedule(product, swapped, threads, context, arena);
        const cf_schedule *s = plan->by_weights[weights / 2][weights % 2] = made[swapped];
        if (!s) return NULL;
        size_t bytes = (size_t)s->threads * s->thread_bytes;
        if (bytes > *scratch_bytes) *scratch_bytes = bytes;
    }
    return plan;
}
