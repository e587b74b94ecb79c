/* A depthwise convolution, with its channels last. Each lane sums one channel's taps in order, the
 * padding's too. Bytes have their weights centred, as b - zb, and start at -za' sum (b - zb). */
#include "exec/matmul/band.h"
#include "exec/matmul/bytes.h"

/* The parts of a thread's scratch memory. */
enum { ROWS, PANELS, BAND };

static cf_band_form band_form(const cf_product *product) {
    return (cf_band_form){product->kernel->a, 0};
}

/* A line for each tap, and one that the sums start at. */
static int64_t panel_bytes(const cf_product *product) {
    return (product->left.depth + 1) * product->line_bytes;
}

static bool reads_packed(const cf_product *product) {
    return product->right.packed && product->right.packed_dtype == product->dtype;
}

static void divide_scratch(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking) {
    (void)packed;
    cf_add_part(blocking, ROWS, blocking->max_rows * (int64_t)sizeof(char *));
    cf_add_part(blocking, PANELS,
                size->cols / product->right.width * panel_bytes(product) + CF_SPARE_BYTES);
    cf_add_part(blocking, BAND, cf_band_bytes(product, band_form(product), size));
}

static cf_patch panel_at(const cf_product *product, const cf_tile *block, int64_t j) {
    return (cf_patch){0, block->col + j, cf_min64(product->right.width, block->cols - j), 0,
                      product->left.depth};
}

static void centre(const cf_product *product, cf_patch patch, char *panel) {
    const cf_byte_kernels *kernels = CF_ISA_PICK(product->right.isa, cf_bytes);
    char *start = panel + patch.depth * product->line_bytes;
    uint32_t zeros[CF_MAX_PANEL_BYTES / 4];
    cf_read_column_zeros(product, patch, zeros);
    kernels->centre_panel(panel, patch.depth, (const char *)zeros);
    kernels->scale_line(start, start, product->line_bytes, 0 - product->left_zero);
}

static void stage(const cf_product *product, const cf_tile *task, char *scratch) {
    const uint32_t *parts = product->blocking->parts;
    cf_stage_band(product, band_form(product), task, scratch + parts[BAND]);
    char *panel = scratch + parts[PANELS];
    for (int64_t j = 0; !reads_packed(product) && j < task->cols; j += product->right.width) {
        cf_wide_panel(&product->right, panel_at(product, task, j), panel);
        if (product->on_bytes) centre(product, panel_at(product, task, j), panel);
        panel += panel_bytes(product);
    }
}

static void multiply(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch) {
    const uint32_t *parts = product->blocking->parts;
    const char **rows = (const char **)(scratch + parts[ROWS]), *panel = scratch + parts[PANELS];
    cf_strip strip = {.a_rows = rows,
                      .a_offsets = cf_point_at_windows(product, scratch + parts[BAND], block->row,
                                                       block->rows, rows),
                      .rows = block->rows,
                      .depth = range.end};
    for (int64_t j = 0; j < block->cols; j += product->right.width, panel += panel_bytes(product)) {
        cf_patch patch = panel_at(product, block, j);
        strip.cols = patch.count;
        strip.a_skip = j * cf_dtypes[product->kernel->a].size;
        strip.b = reads_packed(product) ? cf_stored_panel(&product->right, patch)
                                        : (cf_lines){panel, product->line_bytes, product->dtype};
        strip.c = (cf_target){(char *)block->data + 4 * j, 4 * block->stride, product->dtype};
        if (product->on_bytes) strip.start = panel + patch.depth * product->line_bytes;
        product->kernel->multiply(&strip);
    }
}

const cf_block_method cf_by_channels = {divide_scratch, stage, multiply};
