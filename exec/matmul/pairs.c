/* Products of bf16 with packed weights, two of k at a time in each 32-bit lane.
 *
 * The instruction for that equals two fused multiply-adds, except that it flushes subnormals. With
 * no tiny operand (kernels.h), every product is a multiple of 2^-126, and so is every sum: none is
 * subnormal. Wherever there is a tiny one, the multiply-adds themselves run, on the same layout. */
#include "exec/matmul/block.h"
#include "exec/matmul/weights.h"

/* The parts of a thread's scratch memory. */
enum { ROWS, OFFSETS, LEFT };

static int64_t left_stride(const cf_blocking *blocking) {
    return cf_line_stride(blocking->slice, CF_BF16);
}

static void divide_scratch(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking) {
    (void)product, (void)size, (void)packed;
    const int64_t rows = blocking->max_rows;
    cf_add_part(blocking, ROWS, rows * (int64_t)sizeof(char *));
    cf_add_part(blocking, OFFSETS, cf_max64(blocking->slice / 2, rows) * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, LEFT, rows * left_stride(blocking));
}

/* Leads the rows and offsets to a copy of a patch, and says whether it has a tiny value. */
static bool address_left(const cf_product *product, cf_patch patch, char *scratch) {
    const uint32_t *parts = product->blocking->parts;
    const char **rows = (const char **)(scratch + parts[ROWS]);
    int64_t *offsets = (int64_t *)(scratch + parts[OFFSETS]);
    cf_target copy = {scratch + parts[LEFT], left_stride(product->blocking), CF_BF16};
    cf_point_at_rows(&product->left, patch, offsets, rows);
    bool tiny =
        CF_ISA_PICK(product->left.isa, cf_pairs)->swap_pairs(copy, rows, patch.count, patch.depth);
    for (int64_t i = 0; i < patch.count; i++)
        rows[i] = copy.data + i * copy.stride;
    for (int64_t line = 0; 2 * line < patch.depth; line++)
        offsets[line] = 4 * line;
    return tiny;
}

static const cf_microkernel *unflushed(cf_isa isa) {
    return cf_find_microkernel(&(cf_context){.isa = isa, .features = CF_CPU_EMULATED}, CF_BF16,
                               CF_F32, CF_LAYOUT_PAIRS);
}

static void multiply(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch) {
    const cf_matmul_operand *right = &product->right;
    const cf_blocking *blocking = product->blocking;
    const int64_t lines = cf_pair_lines(right->depth), line_bytes = product->line_bytes;
    cf_strip strip = {.a_rows = (const char **)(scratch + blocking->parts[ROWS]),
                      .a_offsets = (const int64_t *)(scratch + blocking->parts[OFFSETS]),
                      .rows = block->rows};
    bool tiny = range.first > 0; /* An earlier slice may have left a subnormal sum. */
    for (int64_t k = range.first; k < range.end; k += blocking->slice) {
        const int64_t depth = cf_min64(blocking->slice, right->depth - k);
        tiny |= address_left(product, (cf_patch){block->batch, block->row, block->rows, k, depth},
                             scratch);
        strip.depth = depth / 2;
        strip.resume = k > 0;
        for (int64_t j = 0; j < block->cols; j += right->width) {
            cf_patch patch = {.entry = block->batch, .outer = block->col + j};
            const char *panel = right->packed + cf_packed_column(right, patch) * lines * 4;
            strip.b = (cf_lines){panel + k / 2 * line_bytes, line_bytes, CF_BF16};
            strip.c = (cf_target){(char *)block->data + 4 * j, 4 * block->stride, CF_F32};
            strip.cols = right->width;
            strip.ahead = cf_stream_ahead(product, &strip, lines);
            bool exposed = tiny || panel[(lines - 1) * line_bytes];
            (exposed ? unflushed(right->isa) : product->kernel)->multiply(&strip);
        }
    }
}

const cf_block_method cf_by_pairs = {divide_scratch, NULL, multiply};
