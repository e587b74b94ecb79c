/* Exact products of 8-bit integers, four at a time in each 32-bit lane.
 *
 * The right operand becomes unsigned bytes, b' = b + bias, and the left signed ones, a' = a -
 * centre, about the mean of each row. With zero points za and zb,
 *
 *     sum (a - za)(b - zb) = sum a'b' + (centre - za) sum b' - (bias + zb) sum (a - za).
 *
 * Without VNNI, the instruction for a'b' adds neighbouring products in 16 bits, and saturates. It
 * cannot if the neighbours' a' add up to 128 or less either way, which for centred data is nearly
 * always. The rest, the outliers, are set to 0 and their products added one by one. */
#include "core/memory.h"
#include "exec/matmul/block.h"
#include "exec/matmul/weights.h"

#include <string.h>

enum { SATURATING_PAIR_LIMIT = 128, NO_PAIR_LIMIT = 1024 };

/* Lines of the right operand are widened this many at a time, on their way to being quads. */
enum { STAGED_LINES = 64 };

/* Rows of the left operand are padded to this, which is a multiple of every vector's length. */
enum { ROW_MULTIPLE = 16 };

typedef struct {
    const char **rows;
    int64_t *offsets;
    int32_t *row, *centres;
    uint32_t *row_terms[2]; /* centre - za, and the sum of a - za. */
    int8_t *left;
    char *quads, *column_sums;
    cf_outlier *outliers;
    size_t bytes;
} workspace;

static workspace divide(const cf_product *product, char *memory) {
    workspace w = {0};
    int64_t rows = product->max_rows, lines = product->slice / 4;
    w.rows = cf_carve(memory, &w.bytes, rows * (int64_t)sizeof *w.rows);
    w.offsets = cf_carve(memory, &w.bytes, lines * (int64_t)sizeof *w.offsets);
    w.row = cf_carve(memory, &w.bytes, 4 * product->slice + CF_SPARE_BYTES);
    w.centres = cf_carve(memory, &w.bytes, 4 * rows);
    for (int i = 0; i < 2; i++)
        w.row_terms[i] = cf_carve(memory, &w.bytes, 4 * rows + CF_SPARE_BYTES);
    w.left = cf_carve(memory, &w.bytes, rows * cf_line_stride(product->slice, CF_I8));
    if (!product->right.packed) {
        w.quads = cf_carve(memory, &w.bytes, lines * product->tiles->panel_bytes);
        w.column_sums = cf_carve(memory, &w.bytes, 4 * product->max_cols);
    }
    w.outliers = cf_carve(memory, &w.bytes, rows * product->slice * (int64_t)sizeof *w.outliers);
    return w;
}

size_t cf_bytes_scratch(const cf_product *product) { return divide(product, NULL).bytes; }

static int32_t bias_of(const cf_matmul_operand *right) {
    return cf_dtype_has(right->matrix.dtype, CF_HAS_SIGN) ? 128 : 0;
}

void cf_read_vnni(const cf_matmul_operand *right, cf_patch patch, char *to) {
    _Alignas(CF_ALIGNMENT) char staged[STAGED_LINES * CF_MAX_PANEL_BYTES + CF_SPARE_BYTES];
    for (int64_t end = patch.k + patch.depth; patch.k < end; patch.k += STAGED_LINES) {
        patch.depth = cf_min64(STAGED_LINES, end - patch.k);
        CF_ISA_PICK(right->isa, cf_bytes)
            ->pack_quads(to, cf_wide_panel(right, patch, staged), patch.depth, bias_of(right));
        to += STAGED_LINES * right->width;
    }
}

/* `count` zero points from number `first`; `to` has room for whole vectors. */
static void read_zeros(const cf_product *product, cf_lines zeros, int64_t first, int64_t count,
                       uint32_t *to) {
    to[0] = 0;
    if (zeros.data) {
        zeros.data += first * zeros.stride;
        product->right.kernels->widen((cf_target){(char *)to, 0, CF_I32}, zeros, 1,
                                      zeros.stride ? count : 1);
    }
    for (int64_t i = 1; !zeros.stride && i < count; i++)
        to[i] = to[0];
}

/* Fills in the workspace's rows, and returns the number of outliers. */
static int64_t narrow_left(const cf_product *product, cf_patch patch, const workspace *w) {
    const cf_byte_kernels *kernels = CF_ISA_PICK(product->left.isa, cf_bytes);
    int64_t stride = cf_line_stride(product->slice, CF_I8);
    cf_byte_row row = {.values = w->row,
                       .count = cf_round_up(patch.depth, ROW_MULTIPLE),
                       .pair_limit =
                           product->tiles->saturates() ? SATURATING_PAIR_LIMIT : NO_PAIR_LIMIT};
    cf_outlier *end = w->outliers;
    for (int64_t i = 0; i < patch.count; i++) {
        cf_patch one = {patch.entry, patch.outer + i, 1, patch.k, patch.depth};
        cf_read_rows(&product->left, one, (char *)w->row, 4 * product->slice + CF_SPARE_BYTES);
        int32_t sum = kernels->sum_row(w->row, patch.depth);
        if (patch.k == 0) {
            uint32_t zero = w->row_terms[0][i];
            w->centres[i] = sum / (int32_t)patch.depth;
            w->row_terms[0][i] = (uint32_t)w->centres[i] - zero;
            w->row_terms[1][i] = 0 - zero * (uint32_t)product->left.depth;
        }
        w->row_terms[1][i] += (uint32_t)sum;
        for (int64_t k = patch.depth; k < row.count; k++)
            w->row[k] = w->centres[i];
        row.index = (unsigned)i;
        row.centre = w->centres[i];
        row.bytes = w->left + i * stride;
        w->rows[i] = (const char *)row.bytes;
        end = kernels->narrow_row(&row, end);
    }
    return end - w->outliers;
}

/* A panel of quads over one slice, with its column sums up to that slice's end or beyond. */
typedef struct {
    const char *quads, *sums;
} quad_panel;

static quad_panel right_panel(const cf_product *product, cf_patch patch, int64_t column,
                              const workspace *w) {
    const cf_matmul_operand *right = &product->right;
    const int64_t line = product->tiles->panel_bytes;
    if (right->packed) {
        int64_t lines = cf_vnni_lines(right->depth);
        const char *start = right->packed + cf_packed_column(right, patch) * lines * 4;
        return (quad_panel){start + patch.k / 4 * line, start + (lines - 1) * line};
    }
    char *sums = w->column_sums + 4 * column;
    if (patch.k == 0) memset(sums, 0, (size_t)line);
    cf_read_vnni(right, patch, w->quads);
    CF_ISA_PICK(right->isa, cf_bytes)->sum_columns(sums, w->quads, cf_ceil_div(patch.depth, 4));
    return (quad_panel){w->quads, sums};
}

static void add_zero_terms(const cf_product *product, cf_patch patch, const cf_strip *strip,
                           const char *column_sums, const workspace *w) {
    uint32_t zeros[CF_MAX_PANEL_BYTES / 4] = {0};
    read_zeros(product, product->zero_points[1], patch.entry * product->right.extent + patch.outer,
               patch.count, zeros);
    for (size_t i = 0; i < CF_COUNT(zeros); i++)
        zeros[i] = 0 - zeros[i] - (uint32_t)bias_of(&product->right);
    CF_ISA_PICK(product->right.isa, cf_bytes)
        ->add_outer(strip->c, strip->rows, (const uint32_t *const *)w->row_terms,
                    (const char *[]){column_sums, (const char *)zeros});
}

/* Packed quads are prefetched as one stream, which runs on into the next panel. */
static cf_ahead quads_ahead(const cf_product *product, const cf_strip *strip) {
    if (!product->right.packed) return (cf_ahead){0};
    int64_t tiles = cf_ceil_div(strip->rows, CF_TILE_ROWS),
            step = cf_ceil_div(strip->b.stride, tiles);
    int64_t panel_bytes = cf_vnni_lines(product->right.depth) * strip->b.stride;
    return (cf_ahead){(uintptr_t)strip->b.data + (uintptr_t)panel_bytes, step, step * strip->depth,
                      tiles};
}

void cf_bytes_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                    char *scratch) {
    const workspace w = divide(product, scratch);
    const int64_t width = product->right.width, total = product->left.depth;
    if (range.first == 0)
        read_zeros(product, product->zero_points[0],
                   block->batch * product->left.extent + block->row, block->rows, w.row_terms[0]);
    for (int64_t i = 0; i < product->slice / 4; i++)
        w.offsets[i] = 4 * i;
    cf_strip strip = {.a_rows = w.rows, .a_offsets = w.offsets, .rows = block->rows};
    for (int64_t k = range.first; k < range.end; k += product->slice) {
        int64_t depth = cf_min64(product->slice, total - k);
        int64_t outliers =
            narrow_left(product, (cf_patch){block->batch, block->row, block->rows, k, depth}, &w);
        strip.depth = cf_ceil_div(depth, 4);
        strip.resume = k > 0;
        for (int64_t j = 0; j < block->cols; j += width) {
            strip.cols = cf_min64(width, block->cols - j);
            cf_patch patch = {block->batch, block->col + j, strip.cols, k, depth};
            quad_panel panel = right_panel(product, patch, j, &w);
            strip.b = (cf_lines){panel.quads, product->tiles->panel_bytes, CF_U8};
            strip.c = (cf_target){(char *)block->data + 4 * j, 4 * block->stride, CF_I32};
            strip.ahead = quads_ahead(product, &strip);
            product->tiles->multiply(&strip);
            CF_ISA_PICK(product->right.isa, cf_bytes)
                ->add_outliers(strip.c, panel.quads, w.outliers, outliers);
            if (k + depth == total) add_zero_terms(product, patch, &strip, panel.sums, &w);
        }
    }
}
