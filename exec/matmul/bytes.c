/* Exact products of 8-bit integers, four of k at a time in each 32-bit lane.
 *
 * The right operand becomes signed bytes, b' = b + bias_b, and the left one what its microkernel
 * takes, a' = a + bias_a. With zero points za and zb,
 *
 *     sum (a - za)(b - zb) = sum a'b' - (za + bias_a) sum b' - (zb + bias_b) sum (a - za). */
#include "core/memory.h"
#include "exec/matmul/block.h"
#include "exec/matmul/weights.h"

#include <string.h>

/* Lines of the right operand are widened this many at a time, on their way to the VNNI layout. */
enum { STAGED_LINES = 64 };

/* The parts of a thread's scratch memory. */
enum { ROWS, OFFSETS, WIDE_ROW, NARROW_ROW, ROW_ZEROS, ROW_SUMS, LEFT, PANEL, COLUMN_SUMS, PARTS };
_Static_assert((int)PARTS <= CF_MOST_SCRATCH_PARTS, "each part has an offset");

static int64_t left_stride(const cf_blocking *blocking) {
    return cf_line_stride(cf_round_up(blocking->slice, CF_CACHE_LINE), blocking->kernel->a);
}

void cf_bytes_divide_scratch(const cf_product *product, int64_t unpacked_cols,
                             cf_blocking *blocking) {
    int64_t rows = blocking->max_rows, lines = blocking->slice / 4;
    cf_add_part(blocking, ROWS, rows * (int64_t)sizeof(char *));
    cf_add_part(blocking, OFFSETS, lines * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, WIDE_ROW, 4 * blocking->slice + CF_SPARE_BYTES);
    cf_add_part(blocking, NARROW_ROW, blocking->slice);
    cf_add_part(blocking, ROW_ZEROS, 4 * rows + CF_SPARE_BYTES);
    cf_add_part(blocking, ROW_SUMS, 4 * rows);
    cf_add_part(blocking, LEFT, rows * left_stride(blocking));
    cf_add_part(blocking, PANEL, unpacked_cols ? lines * product->panel_bytes : 0);
    cf_add_part(blocking, COLUMN_SUMS, 4 * unpacked_cols);
}

void cf_read_vnni(const cf_matmul_operand *right, cf_patch patch, char *to) {
    _Alignas(CF_ALIGNMENT) char staged[STAGED_LINES * CF_MAX_PANEL_BYTES + CF_SPARE_BYTES];
    const int32_t bias = cf_vnni_bias(right->matrix.dtype);
    for (int64_t end = patch.k + patch.depth; patch.k < end; patch.k += STAGED_LINES) {
        patch.depth = cf_min64(STAGED_LINES, end - patch.k);
        CF_ISA_PICK(right->isa, cf_bytes)
            ->pack_panel(to, cf_wide_panel(right, patch, staged), patch.depth, bias);
        to += STAGED_LINES * right->width;
    }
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

/* A left operand that is stored wider holds values of its zero points' dtype. */
static bool left_is_signed(const cf_product *product) {
    cf_dtype stored = product->left.matrix.dtype;
    return cf_dtype_has(cf_dtypes[stored].size == 1 ? stored : product->zero_points[0].dtype,
                        CF_HAS_SIGN);
}

static bool has_rows_of_bytes(const cf_matrix *matrix) {
    return (matrix->dtype == CF_U8 || matrix->dtype == CF_I8) && cf_walk_is_dense(matrix->inner);
}

/* The bytes of the patch's first row. */
static const char *left_row(const work *w, cf_patch patch) {
    const cf_matmul_operand *left = &w->product->left;
    if (has_rows_of_bytes(&left->matrix))
        return cf_matmul_operand_entry(left, patch.entry) +
               cf_walk_offset(left->matrix.outer, patch.outer) + patch.k;
    patch.count = 1;
    cf_read_rows(left, patch, part(w, WIDE_ROW), 4 * w->product->blocking->slice + CF_SPARE_BYTES);
    w->kernels->narrow_row(part(w, NARROW_ROW), part(w, WIDE_ROW), patch.depth);
    return part(w, NARROW_ROW);
}

/* Points ROWS at a slice of the left operand, and adds to ROW_SUMS. */
static void address_left(const work *w, cf_patch patch) {
    const cf_blocking *blocking = w->product->blocking;
    const cf_matrix *matrix = &w->product->left.matrix;
    /* A microkernel reads whole groups of four. */
    bool in_place =
        has_rows_of_bytes(matrix) && matrix->dtype == blocking->kernel->a && patch.depth % 4 == 0;
    cf_byte_row row = {.count = patch.depth, .is_signed = left_is_signed(w->product)};
    const char **rows = part(w, ROWS);
    uint32_t *sums = part(w, ROW_SUMS);
    char *packed = part(w, LEFT);
    const int64_t stride = left_stride(blocking);
    for (int64_t i = 0; i < patch.count; i++, patch.outer++, packed += stride) {
        row.bytes = left_row(w, patch);
        rows[i] = in_place ? row.bytes : packed;
        sums[i] += w->kernels->pack_row(in_place ? NULL : packed, blocking->kernel->a, row);
    }
}

/* Starts ROW_SUMS as sums of a - za, and sets ROW_ZEROS to -(za + bias_a). */
static void start_rows(const work *w, const cf_tile *block) {
    const cf_product *product = w->product;
    uint32_t *zeros = part(w, ROW_ZEROS), *sums = part(w, ROW_SUMS);
    int32_t bias = 128 * (left_is_signed(product) - (product->blocking->kernel->a == CF_I8));
    read_zeros(product, product->zero_points[0], block->batch * product->left.extent + block->row,
               block->rows, zeros);
    for (int64_t i = 0; i < block->rows; i++) {
        sums[i] = 0 - zeros[i] * (uint32_t)product->left.depth;
        zeros[i] = 0 - zeros[i] - (uint32_t)bias;
    }
}

static void list_offsets(const work *w) {
    const cf_blocking *blocking = w->product->blocking;
    const int64_t vector = CF_ISA_PICK(w->product->left.isa, cf_microkernels)->vector_bytes;
    const int64_t odd_vectors = blocking->kernel->a == CF_I16 ? -vector : 0;
    int64_t *offsets = part(w, OFFSETS);
    for (int64_t k = 0; k < blocking->slice; k += 4)
        *offsets++ = k + (k & odd_vectors);
}

/* A panel over one slice, with its column sums up to that slice's end or beyond. */
typedef struct {
    const char *lines, *sums;
} vnni_panel;

static vnni_panel right_panel(const work *w, cf_patch patch, int64_t column) {
    const cf_matmul_operand *right = &w->product->right;
    const int64_t line = w->product->panel_bytes;
    if (right->packed) {
        int64_t lines = cf_vnni_lines(right->depth);
        const char *start = right->packed + cf_packed_column(right, patch) * lines * 4;
        return (vnni_panel){start + patch.k / 4 * line, start + (lines - 1) * line};
    }
    char *sums = (char *)part(w, COLUMN_SUMS) + 4 * column;
    if (patch.k == 0) memset(sums, 0, (size_t)line);
    cf_read_vnni(right, patch, part(w, PANEL));
    w->kernels->sum_columns(sums, part(w, PANEL), cf_ceil_div(patch.depth, 4));
    return (vnni_panel){part(w, PANEL), sums};
}

static void add_zero_terms(const work *w, cf_patch patch, const cf_strip *strip,
                           const char *column_sums) {
    const cf_product *product = w->product;
    uint32_t zeros[CF_MAX_PANEL_BYTES / 4] = {0};
    read_zeros(product, product->zero_points[1], patch.entry * product->right.extent + patch.outer,
               patch.count, zeros);
    for (size_t i = 0; i < CF_COUNT(zeros); i++)
        zeros[i] = 0 - zeros[i] - (uint32_t)cf_vnni_bias(product->right.matrix.dtype);
    w->kernels->add_outer(strip->c, strip->rows,
                          (const uint32_t *[]){part(w, ROW_ZEROS), part(w, ROW_SUMS)},
                          (const char *[]){column_sums, (const char *)zeros});
}

/* Packed panels are prefetched as one stream, which runs on into the next panel. */
static cf_ahead panel_ahead(const cf_product *product, const cf_strip *strip) {
    if (!product->right.packed) return (cf_ahead){0};
    int64_t tiles = cf_ceil_div(strip->rows, CF_TILE_ROWS),
            step = cf_ceil_div(strip->b.stride, tiles);
    int64_t panel_bytes = cf_vnni_lines(product->right.depth) * strip->b.stride;
    return (cf_ahead){(uintptr_t)strip->b.data + (uintptr_t)panel_bytes, step, step * strip->depth,
                      tiles};
}

void cf_bytes_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                    char *scratch) {
    const work w = {product, CF_ISA_PICK(product->left.isa, cf_bytes), scratch};
    const int64_t width = product->right.width, total = product->left.depth;
    const int64_t slice = product->blocking->slice;
    if (range.first == 0) start_rows(&w, block);
    list_offsets(&w);
    cf_strip strip = {
        .a_rows = part(&w, ROWS), .a_offsets = part(&w, OFFSETS), .rows = block->rows};
    for (int64_t k = range.first; k < range.end; k += slice) {
        int64_t depth = cf_min64(slice, total - k);
        address_left(&w, (cf_patch){block->batch, block->row, block->rows, k, depth});
        strip.depth = cf_ceil_div(depth, 4);
        strip.resume = k > 0;
        for (int64_t j = 0; j < block->cols; j += width) {
            int64_t cols = cf_min64(width, block->cols - j);
            cf_patch patch = {block->batch, block->col + j, cols, k, depth};
            vnni_panel panel = right_panel(&w, patch, j);
            strip.b = (cf_lines){panel.lines, product->panel_bytes, CF_I8};
            strip.c = (cf_target){(char *)block->data + 4 * j, 4 * block->stride, CF_I32};
            strip.ahead = panel_ahead(product, &strip);
            cf_multiply_strip(cf_kernel_for(product, cols), &strip);
            if (k + depth == total) add_zero_terms(&w, patch, &strip, panel.sums);
        }
    }
}
