/* The order of the loops over one block: slices of k, panels, chunks of the slice, and tiles. */
#include "exec/matmul/band.h"

/* How far a streaming tile prefetches down a matrix's rows. */
enum { SWEEP_AHEAD_LINES = 16 };

/* A right operand that spans so many stays in the first cache. */
enum { SMALL_ELEMENTS = 4096 };

/* The parts of a thread's scratch memory. */
enum { ROWS, OFFSETS, PANEL, LEFT, BAND, PARTS };
_Static_assert((int)PARTS <= CF_MOST_SCRATCH_PARTS, "each part has an offset");

typedef struct {
    const char **rows;
    int64_t *offsets;
    char *panel, *left, *band;
} workspace;

/* Widened, the left operand has a line for each k if that is how it is stored. */
static bool is_column_major(const cf_matrix *matrix) {
    return matrix->outer.rank == 1 && cf_walk_step(matrix->outer) == 1 && matrix->inner.rank == 1 &&
           cf_walk_step(matrix->inner) != 1;
}

static bool is_read_in_place(const cf_matmul_operand *left) {
    return left->matrix.dtype == left->wide && !is_column_major(&left->matrix);
}

static int64_t left_stride(const cf_product *product, const cf_blocking *blocking) {
    int64_t count = is_column_major(&product->left.matrix) ? blocking->max_rows : blocking->slice;
    return cf_line_stride(count, product->dtype) + CF_SPARE_BYTES;
}

static cf_band_form band_form(const cf_product *product) {
    return (cf_band_form){product->dtype, 1};
}

static void divide_scratch(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking) {
    (void)packed;
    int64_t rows = blocking->max_rows, panel = blocking->chunk * product->line_bytes;
    cf_add_part(blocking, ROWS, rows * (int64_t)sizeof(char *));
    cf_add_part(blocking, OFFSETS, cf_max64(blocking->slice, rows) * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, PANEL, panel + CF_SPARE_BYTES);
    int64_t lines = is_column_major(&product->left.matrix) ? blocking->slice : rows;
    cf_add_part(blocking, LEFT,
                product->windows || is_read_in_place(&product->left)
                    ? 0
                    : lines * left_stride(product, blocking));
    cf_add_part(blocking, BAND, cf_band_bytes(product, band_form(product), size));
}

static void stage(const cf_product *product, const cf_tile *task, char *scratch) {
    cf_stage_band(product, band_form(product), task, scratch + product->blocking->parts[BAND]);
}

static workspace workspace_in(char *scratch, const uint32_t *parts) {
    return (workspace){(const char **)(scratch + parts[ROWS]),
                       (int64_t *)(scratch + parts[OFFSETS]), scratch + parts[PANEL],
                       scratch + parts[LEFT], scratch + parts[BAND]};
}

void cf_point_at_rows(const cf_matmul_operand *left, cf_patch patch, int64_t *offsets,
                      const char **rows) {
    const int size = cf_dtypes[left->matrix.dtype].size;
    const char *base = cf_matmul_operand_entry(left, patch.entry) + patch.k * size;
    cf_walk_offsets(left->matrix.outer, patch.outer, patch.count, size, offsets);
    for (int64_t i = 0; i < patch.count; i++)
        rows[i] = base + offsets[i];
}

/* Sets the workspace's rows to lead to a patch of the left operand, and returns its offsets. */
static const int64_t *address_left(const cf_product *product, cf_patch patch, const workspace *w) {
    const cf_matmul_operand *left = &product->left;
    const int size = cf_dtypes[product->dtype].size;
    if (product->windows)
        return cf_point_at_windows(product, w->band, patch.outer, patch.count, w->rows) + patch.k;
    if (is_read_in_place(left)) {
        cf_point_at_rows(left, (cf_patch){patch.entry, patch.outer, patch.count, 0, 0}, w->offsets,
                         w->rows);
        cf_walk_offsets(left->matrix.inner, patch.k, patch.depth, size, w->offsets);
        return w->offsets;
    }
    bool by_k = is_column_major(&left->matrix);
    int64_t stride = left_stride(product, product->blocking);
    (by_k ? cf_read_columns : cf_read_rows)(left, patch, w->left, stride);
    for (int64_t i = 0; i < patch.count; i++)
        w->rows[i] = w->left + i * (by_k ? size : stride);
    for (int64_t k = 0; k < patch.depth; k++)
        w->offsets[k] = k * (by_k ? stride : size);
    return w->offsets;
}

/* With one tile, nothing is read twice, so panels go from memory straight into registers. Returns
 * how many of the `left` columns from the patch's first it took. */
static int64_t try_streaming(const cf_product *product, cf_patch patch, int64_t left,
                             cf_strip *strip) {
    const int64_t width = product->right.width;
    if (!product->blocking->streaming || strip->rows > CF_TILE_ROWS || patch.count < width)
        return 0;
    const cf_lines stored = cf_stored_panel(&product->right, patch);
    const cf_microkernel *kernel = cf_streaming_kernel(product->blocking, stored.dtype);
    if (!stored.data || !kernel) return 0;
    const bool several =
        cf_takes_several_panels(product, strip->rows) && left >= CF_ROW_PANELS * width;
    patch.outer += width;
    strip->panel_step = several ? cf_stored_panel(&product->right, patch).data - stored.data : 0;
    strip->b = stored;
    strip->depth = patch.depth;
    strip->ahead.step = stored.stride != width * cf_dtypes[stored.dtype].size
                            ? SWEEP_AHEAD_LINES * stored.stride
                            : CF_STREAM_AHEAD_BYTES / (several ? CF_ROW_PANELS : 1);
    kernel->multiply(strip);
    return several ? CF_ROW_PANELS * width : width;
}

/* A copy gains nothing if it is read once, or if its lines lie together or in the first cache. */
static bool is_best_in_place(const cf_matmul_operand *right, int64_t rows) {
    const int64_t step = cf_walk_step(right->matrix.inner);
    return step >= 0 &&
           (rows <= CF_TILE_ROWS || step <= right->width || step <= SMALL_ELEMENTS / right->depth);
}

static cf_lines panel_lines(const cf_product *product, cf_patch patch, int64_t rows,
                            const workspace *w) {
    if (product->blocking->ragged && is_best_in_place(&product->right, rows)) {
        const cf_lines stored = cf_stored_panel(&product->right, patch);
        if (stored.data && stored.dtype == product->dtype) return stored;
    }
    return (cf_lines){cf_wide_panel(&product->right, patch, w->panel), product->line_bytes,
                      product->dtype};
}

/* One panel over one slice. `next` is the slice of a panel that will come after it. */
static void multiply_panel(const cf_product *product, cf_patch patch, cf_patch next,
                           cf_strip *strip, const workspace *w) {
    const int64_t end = patch.k + patch.depth, tiles = cf_strip_tiles(product, strip->rows);
    while (patch.k < end) {
        patch.depth = strip->depth = cf_min64(product->blocking->chunk, end - patch.k);
        strip->b = panel_lines(product, patch, strip->rows, w);
        patch.k += patch.depth;
        cf_patch coming = patch.k < end ? patch : next;
        coming.depth = cf_min64(product->blocking->chunk, product->left.depth - coming.k);
        strip->ahead = cf_panel_ahead(&product->right, coming, tiles, strip->depth);
        const bool ragged = product->blocking->ragged && strip->cols < product->right.width;
        (ragged ? product->blocking->ragged : product->blocking->kernel)->multiply(strip);
        strip->a_offsets += strip->depth;
        strip->resume = true;
    }
}

/* The panel after `patch` in the order of the loops, or a guess at the next block's first. */
static cf_patch panel_after(const cf_product *product, const cf_tile *block, cf_patch patch) {
    patch.outer += product->right.width;
    if (patch.outer < block->col + block->cols) return patch;
    patch.k += patch.depth;
    if (patch.k < product->left.depth) {
        patch.outer = block->col;
        return patch;
    }
    patch.k = 0;
    if (patch.outer < product->right.extent) return patch;
    patch.outer = 0;
    if (block->row + block->rows == product->left.extent && patch.entry + 1 < product->batch)
        patch.entry++;
    return patch;
}

static void multiply(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch) {
    const workspace w = workspace_in(scratch, product->blocking->parts);
    const int64_t size = cf_dtypes[product->dtype].size, width = product->right.width;
    cf_strip strip = {.a_rows = w.rows, .rows = block->rows};
    for (int64_t k = range.first; k < range.end; k += product->blocking->slice) {
        int64_t depth = cf_min64(product->blocking->slice, product->left.depth - k);
        const int64_t *offsets =
            address_left(product, (cf_patch){block->batch, block->row, block->rows, k, depth}, &w);
        for (int64_t j = 0, streamed; j < block->cols; j += streamed ? streamed : width) {
            strip.cols = cf_min64(width, block->cols - j);
            strip.resume = k > 0;
            strip.a_offsets = offsets;
            strip.c =
                (cf_target){(char *)block->data + j * size, block->stride * size, product->dtype};
            cf_patch patch = {block->batch, block->col + j, strip.cols, k, depth};
            if (!(streamed = try_streaming(product, patch, block->cols - j, &strip)))
                multiply_panel(product, patch, panel_after(product, block, patch), &strip, &w);
        }
    }
}

const cf_block_method cf_by_panels = {divide_scratch, stage, multiply};
