/* A convolution with too few outputs to fill its vectors has its lanes run over pixels instead. The
 * band is turned into a plane for each channel, where each tap of consecutive windows is one load,
 * and the weights are what is broadcast. Windows that straddle two lines are computed and dropped.
 */
#include "exec/copy.h"
#include "exec/matmul/band.h"

#include <string.h>

/* The parts of a thread's scratch memory. */
enum { WEIGHTS, WEIGHT_OFFSETS, PIXEL_OFFSETS, PLANES, SUMS, BAND };

enum { MOST_OUTPUTS = 24, LONGEST_SUM = 1024 };

static const cf_band_form band_form = {CF_F32, 0};

bool cf_suits_planes(const cf_product *product) {
    const int64_t n = product->right.extent, k = product->left.depth;
    if (product->mode != CF_ON_WINDOWS || product->dtype != CF_F32 || k > LONGEST_SUM ||
        n > cf_min64(MOST_OUTPUTS, product->right.width))
        return false;
    const cf_image_axis x = product->windows->x;
    if (x.slide.stride > 1 || product->windows->y.slide.stride > 1) return false;
    /* In multiply-adds for a pixel. A tile of one vector waits on its loads. */
    const int lanes = CF_ISA_PICK(product->left.isa, cf_microkernels)->vector_bytes / 4;
    const double across = (double)(cf_round_up(n, lanes) * k) * (n <= lanes ? 1.15 : 1);
    const double dropped = (double)cf_slide_reach(x.slide, x.out) / (double)x.out;
    const double turning = (double)(lanes * (cf_band_channels(product, 0) + n));
    return (double)(cf_max64(n, 2) * k) * 1.1 * dropped + turning < across;
}

/* Each has room for the last tile to run past its end. */
static int64_t plane_bytes(int64_t pixels) {
    return cf_line_stride(pixels + CF_MAX_PANEL_BYTES / 4, CF_F32);
}

static void divide_scratch(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking) {
    (void)packed;
    const int64_t k = product->left.depth;
    const int64_t plane = plane_bytes((int64_t)cf_band_pixels(product->windows, size->rows));
    cf_add_part(blocking, WEIGHTS, k * product->line_bytes + CF_SPARE_BYTES);
    cf_add_part(blocking, WEIGHT_OFFSETS, k * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, PIXEL_OFFSETS, k * (int64_t)sizeof(int64_t));
    cf_add_part(blocking, PLANES, cf_band_channels(product, 0) * plane);
    cf_add_part(blocking, SUMS, product->right.extent * plane);
    cf_add_part(blocking, BAND, cf_band_bytes(product, band_form, size));
}

static cf_patch all_weights(const cf_product *product, const cf_tile *block) {
    return (cf_patch){block->batch, 0, product->right.extent, 0, product->left.depth};
}

static void stage(const cf_product *product, const cf_tile *task, char *scratch) {
    const uint32_t *parts = product->blocking->parts;
    cf_stage_band(product, band_form, task, scratch + parts[BAND]);
    const cf_staged_band band = cf_band_in(scratch + parts[BAND]);
    const int64_t channels = cf_band_channels(product, 0), plane = plane_bytes(band.pixel_count);
    char *planes = scratch + parts[PLANES];
    cf_copy_plane(product->left.isa, (cf_plane){planes, plane / 4, 1},
                  (cf_plane){(char *)band.pixels, 1, channels}, channels, band.pixel_count, 4);
    for (int64_t c = 0; c < channels; c++) /* A stale subnormal would be slow. */
        memset(planes + c * plane + 4 * band.pixel_count, 0, CF_MAX_PANEL_BYTES);

    int64_t *weights = (int64_t *)(scratch + parts[WEIGHT_OFFSETS]);
    int64_t *pixels = (int64_t *)(scratch + parts[PIXEL_OFFSETS]);
    for (int64_t tap = 0, k = 0; k < product->left.depth; tap++) {
        const int64_t within = cf_quotient(band.offsets[tap], channels);
        for (int64_t c = 0; c < channels; c++, k++) {
            weights[k] = k * product->line_bytes;
            pixels[k] = c * plane + within;
        }
    }
    cf_wide_panel(&product->right, all_weights(product, task), scratch + parts[WEIGHTS]);
}

/* Leaves each output's sums for the windows at `count` pixels from `first` as a row of SUMS. */
static void sum_pixels(const cf_product *product, const cf_tile *block, int64_t first,
                       int64_t count, char *scratch) {
    const uint32_t *parts = product->blocking->parts;
    const cf_matmul_operand *right = &product->right;
    const char *panel = right->packed && right->packed_dtype == CF_F32
                            ? cf_stored_panel(right, all_weights(product, block)).data
                            : scratch + parts[WEIGHTS];
    const char *outputs[MOST_OUTPUTS];
    for (int64_t i = 0; i < right->extent; i++)
        outputs[i] = panel + 4 * i;
    const cf_microkernel_table *table = CF_ISA_PICK(right->isa, cf_microkernels);
    /* A vector less leaves registers for a taller tile. */
    const bool tall = right->extent > CF_TILE_ROWS && table->panel_bytes > 2 * table->vector_bytes;
    cf_strip strip = {.a_rows = outputs,
                      .a_offsets = (const int64_t *)(scratch + parts[WEIGHT_OFFSETS]),
                      .b_offsets = (const int64_t *)(scratch + parts[PIXEL_OFFSETS]),
                      .rows = right->extent,
                      .cols = (table->panel_bytes - (tall ? table->vector_bytes : 0)) / 4,
                      .depth = right->depth};
    for (int64_t at = 0; at < count; at += strip.cols) {
        strip.b.data = scratch + parts[PLANES] + 4 * (first + at);
        strip.c = (cf_target){scratch + parts[SUMS] + 4 * at, plane_bytes(count), CF_F32};
        product->kernel->multiply(&strip);
    }
}

static void multiply(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch) {
    (void)range;
    const char *band = scratch + product->blocking->parts[BAND];
    char *sums = scratch + product->blocking->parts[SUMS];
    const int64_t first = cf_window_corner(product, band, block->row);
    const int64_t count = cf_window_corner(product, band, block->row + block->rows - 1) + 1 - first;
    sum_pixels(product, block, first, count, scratch);
    const int64_t line = product->windows->x.out;
    for (int64_t done = 0, run; done < block->rows; done += run) {
        const int64_t row = block->row + done;
        run = cf_min64(block->rows - done, (cf_quotient(row, line) + 1) * line - row);
        char *from = sums + 4 * (cf_window_corner(product, band, row) - first);
        cf_copy_plane(product->left.isa,
                      (cf_plane){(char *)block->data + 4 * done * block->stride, block->stride, 1},
                      (cf_plane){from, 1, plane_bytes(count) / 4}, run, block->cols, 4);
    }
}

const cf_block_method cf_by_planes = {divide_scratch, stage, multiply};
