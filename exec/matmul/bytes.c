/* Exact products of 8-bit integers, four of k at a time in each 32-bit lane.
 *
 * The right operand becomes signed bytes, b' = b + bias_b, and the left one what its microkernel
 * takes, a' = a + bias_a. With the zero points moved likewise, to za' and zb',
 *
 *     sum (a - za)(b - zb) = sum a'b' - za' sum b' - zb' (sum a' - k za').
 *
 * A model's weights mostly have zb' = 0, and its activations one za'. Then the second term is where
 * the sums start, and there is no third. */
#include "exec/matmul/bytes.h"

#include "exec/copy.h"
#include "exec/matmul/band.h"
#include "exec/matmul/weights.h"

#include <string.h>

/* The parts of a thread's scratch memory. */
enum { ROWS, OFFSETS, GATHERED, ROW_TERMS, ROW_SUMS, LEFT, PANEL, COLUMN_SUMS, BAND, PARTS };
_Static_assert((int)PARTS <= CF_MOST_SCRATCH_PARTS, "each part has an offset");

/* A microkernel reads whole groups of four. Windows whose pixels are not made of those are staged
 * as bytes, and then copied out into rows. */
static cf_band_form band_form(const cf_product *product) {
    const cf_dtype a = product->kernel->a;
    if (product->windows && cf_band_channels(product, 0) % 4)
        return (cf_band_form){a == CF_I16 ? CF_U8 : a, 0};
    return (cf_band_form){a, 4};
}

static int64_t row_stride(const cf_blocking *blocking, cf_dtype dtype) {
    return cf_line_stride(cf_round_up(blocking->slice + 16, CF_CACHE_LINE), dtype);
}

static void divide_scratch(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking) {
    const int64_t rows = blocking->max_rows, lines = blocking->slice / 4;
    const cf_band_form form = band_form(product);
    const bool in_band = product->windows && form.step;
    cf_add_part(blocking, ROWS, rows * (int64_t)sizeof(char *));
    cf_add_part(blocking, OFFSETS, cf_max64(lines, rows) * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, GATHERED,
                in_band            ? 0
                : product->windows ? rows * row_stride(blocking, CF_U8)
                                   : row_stride(blocking, product->left.matrix.dtype));
    cf_add_part(blocking, ROW_TERMS, 2 * 4 * rows + CF_SPARE_BYTES);
    cf_add_part(blocking, ROW_SUMS, rows * product->line_bytes);
    cf_add_part(blocking, LEFT, in_band ? 0 : rows * row_stride(blocking, blocking->kernel->a));
    cf_add_part(blocking, PANEL, packed ? 0 : lines * product->line_bytes);
    cf_add_part(blocking, COLUMN_SUMS, packed ? 0 : 4 * size->cols);
    cf_add_part(blocking, BAND, cf_band_bytes(product, form, size));
}

/* One thread's block. */
typedef struct {
    const cf_product *product;
    const cf_byte_kernels *kernels;
    char *scratch;
} work;

static void *part(const work *w, int which) {
    return w->scratch + w->product->blocking->parts[which];
}

static void stage(const cf_product *product, const cf_tile *task, char *scratch) {
    cf_stage_band(product, band_form(product), task, scratch + product->blocking->parts[BAND]);
}

/* Points ROWS, which lead to windows of bytes, at copies of a slice of them. */
static void copy_windows(const work *w, cf_patch patch, const int64_t *taps) {
    const cf_blocking *blocking = w->product->blocking;
    const cf_slide across = w->product->windows->x.slide;
    const int64_t channels = cf_band_channels(w->product, 0);
    const int64_t taps_in_run = across.dilation == 1 ? across.kernel : 1;
    const int64_t run = taps_in_run * channels;
    const char **rows = part(w, ROWS);
    cf_target copies = {part(w, GATHERED), row_stride(blocking, CF_U8), CF_U8};
    for (int64_t done = 0, count; done < patch.depth; done += count) {
        int64_t index = cf_quotient(patch.k + done, run), within = patch.k + done - index * run;
        count = cf_min64(run - within, patch.depth - done);
        w->kernels->gather_runs((cf_target){copies.data + done, copies.stride, CF_U8}, rows,
                                patch.count, taps[index * taps_in_run] + within, count);
    }
    for (int64_t i = 0; i < patch.count; i++)
        rows[i] = copies.data + i * copies.stride;
    if (blocking->kernel->a != CF_I16) return;
    char *spread = part(w, LEFT);
    for (int64_t i = 0; i < patch.count; i++, spread += row_stride(blocking, CF_I16)) {
        w->kernels->convert_row(spread, CF_I16, rows[i], patch.depth, false);
        rows[i] = spread;
    }
}

/* Points ROWS at a slice of a matrix, or at a copy of it. */
static void address_matrix(const work *w, cf_patch patch) {
    const cf_matmul_operand *left = &w->product->left;
    const cf_dtype a = w->product->kernel->a;
    const bool dense = cf_walk_is_dense(left->matrix.inner);
    const char **rows = part(w, ROWS);
    if (dense) cf_point_at_rows(left, patch, part(w, OFFSETS), rows);
    if (dense && patch.depth % 4 == 0 && cf_left_is(w->product, a)) return;
    char *copy = part(w, LEFT);
    if (dense && patch.depth % 4 == 0 && left->matrix.outer.rank == 1 &&
        cf_walk_step(left->matrix.outer) == patch.depth) {
        /* Rows of a few channels would each be mostly a tail. */
        cf_convert_left(w->product, a, copy, rows[0], patch.count * patch.depth);
        for (int64_t i = 0; i < patch.count; i++)
            rows[i] = copy + i * patch.depth * cf_dtypes[a].size;
        return;
    }
    cf_copy_region row = {(char *)cf_matmul_operand_entry(left, patch.entry),
                          {left->matrix.outer, patch.outer, 1},
                          {left->matrix.inner, patch.k, patch.depth},
                          cf_dtypes[left->matrix.dtype].size,
                          0};
    const int64_t stride = row_stride(w->product->blocking, a);
    for (int64_t i = 0; i < patch.count; i++, row.rows.first++, copy += stride) {
        if (!dense) cf_gather_region(left->isa, &row, part(w, GATHERED));
        cf_convert_left(w->product, a, copy, dense ? rows[i] : part(w, GATHERED), patch.depth);
        rows[i] = copy;
    }
}

/* Points ROWS at a slice of a', and returns its offsets. */
static const int64_t *address_left(const work *w, cf_patch patch) {
    if (w->product->windows) {
        const int64_t *offsets =
            cf_point_at_windows(w->product, part(w, BAND), patch.outer, patch.count, part(w, ROWS));
        if (band_form(w->product).step) return offsets + patch.k / 4;
        copy_windows(w, patch, offsets);
    } else {
        address_matrix(w, patch);
    }
    const int64_t step = 4 * cf_dtypes[w->product->kernel->a].size;
    int64_t *offsets = part(w, OFFSETS);
    for (int64_t line = 0; 4 * line < patch.depth; line++)
        offsets[line] = line * step;
    return offsets;
}

/* Adds a slice to ROW_SUMS, as its product with a column of ones. */
static void sum_rows(const work *w, cf_strip strip, int64_t depth) {
    _Alignas(CF_ALIGNMENT) uint32_t ones[CF_MAX_PANEL_BYTES / 4] = {0x01010101};
    strip.b = (cf_lines){(const char *)ones, 0, CF_I8};
    strip.c = (cf_target){part(w, ROW_SUMS), w->product->line_bytes, CF_I32};
    strip.cols = 1;
    strip.ahead.tiles = 0;
    if ((strip.depth = depth / 4)) w->product->kernel->multiply(&strip);
    if (depth % 4 == 0) return;
    ones[0] >>= 32 - depth % 4 * 8;
    strip.a_offsets += strip.depth;
    strip.resume |= strip.depth > 0;
    strip.depth = 1;
    w->product->kernel->multiply(&strip);
}

/* Sets ROW_TERMS to each row's -za', and then to its sum a' - k za'. */
static void find_row_terms(const work *w, const cf_tile *block) {
    const cf_product *product = w->product;
    uint32_t *zeros = part(w, ROW_TERMS), *centred = zeros + block->rows;
    const uint32_t *sums = part(w, ROW_SUMS), bias = cf_left_bias(product);
    cf_read_zeros(product, product->zero_points[0],
                  block->batch * product->left.extent + block->row, block->rows, zeros);
    for (int64_t i = 0; i < block->rows; i++) {
        zeros[i] = 0 - zeros[i] - bias;
        centred[i] = product->right_is_centred ? 0
                                               : sums[i * product->right.width] +
                                                     zeros[i] * (uint32_t)product->left.depth;
    }
}

/* A panel over one slice, with its column sums up to that slice's end or beyond. */
typedef struct {
    const char *lines, *sums;
} vnni_panel;

static vnni_panel right_panel(const work *w, cf_patch patch, int64_t column) {
    const cf_matmul_operand *right = &w->product->right;
    const int line = w->product->line_bytes;
    if (right->packed) {
        int64_t lines = cf_vnni_lines(right->depth);
        const char *start = right->packed + cf_packed_column(right, patch) * lines * 4;
        return (vnni_panel){start + patch.k / 4 * line, start + (lines - 1) * line};
    }
    char *sums = (char *)part(w, COLUMN_SUMS) + 4 * column;
    if (patch.k == 0) memset(sums, 0, (size_t)line);
    cf_read_vnni(right, patch, part(w, PANEL));
    w->kernels->sum_columns(sums, part(w, PANEL), cf_ceil_div(patch.depth, 4), line);
    return (vnni_panel){part(w, PANEL), sums};
}

static void add_zero_terms(const work *w, cf_patch patch, const cf_strip *strip,
                           const char *column_sums) {
    const cf_product *product = w->product;
    const uint32_t *terms = part(w, ROW_TERMS);
    uint32_t zeros[CF_MAX_PANEL_BYTES / 4];
    cf_read_column_zeros(product, patch, zeros);
    for (size_t i = 0; i < CF_COUNT(zeros); i++)
        zeros[i] = 0 - zeros[i] - (uint32_t)cf_vnni_bias(product->right.matrix.dtype);
    w->kernels->add_outer(strip->c, strip->rows, 4 * (int)strip->cols,
                          (const uint32_t *[]){terms, terms + strip->rows},
                          (const char *[]){column_sums, (const char *)zeros});
}

static void multiply(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch) {
    const work w = {product, CF_ISA_PICK(product->left.isa, cf_bytes), scratch};
    const int64_t width = product->right.width, total = product->left.depth;
    const int64_t slice = product->blocking->slice;
    const bool folds =
        product->right.packed && product->right_is_centred && !product->zero_points[0].stride;
    _Alignas(CF_ALIGNMENT) char start[CF_MAX_PANEL_BYTES];
    cf_strip strip = {.a_rows = part(&w, ROWS), .rows = block->rows, .start = folds ? start : NULL};
    for (int64_t k = range.first; k < range.end; k += slice) {
        const int64_t depth = cf_min64(slice, total - k);
        const bool adds_terms = !folds && k + depth == total;
        strip.a_offsets =
            address_left(&w, (cf_patch){block->batch, block->row, block->rows, k, depth});
        strip.depth = cf_ceil_div(depth, 4);
        strip.resume = k > 0;
        if (!product->right_is_centred) sum_rows(&w, strip, depth);
        if (adds_terms) find_row_terms(&w, block);
        for (int64_t j = 0; j < block->cols; j += width) {
            strip.cols = cf_min64(width, block->cols - j);
            cf_patch patch = {block->batch, block->col + j, strip.cols, k, depth};
            vnni_panel panel = right_panel(&w, patch, j);
            strip.b = (cf_lines){panel.lines, product->line_bytes, CF_I8};
            strip.c = (cf_target){(char *)block->data + 4 * j, 4 * block->stride, CF_I32};
            if (product->right.packed)
                strip.ahead = cf_stream_ahead(product, &strip, cf_vnni_lines(total));
            if (folds)
                w.kernels->scale_line(start, panel.sums, product->line_bytes,
                                      0 - product->left_zero);
            product->kernel->multiply(&strip);
            if (adds_terms) add_zero_terms(&w, patch, &strip, panel.sums);
        }
    }
}

const cf_block_method cf_by_bytes = {divide_scratch, stage, multiply};
