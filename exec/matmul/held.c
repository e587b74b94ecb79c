#include "exec/matmul/schedule.h"

#include <string.h>

enum { AHEAD = 16, DEEPEST = 512, MOST_WEIGHTS = 256 << 10 };

// clang-format off
#define TWO(at) (at), (at) + 4
#define EIGHT(at) TWO(at), TWO((at) + 8), TWO((at) + 16), TWO((at) + 24)
#define RUN_32(at) EIGHT(at), EIGHT((at) + 32), EIGHT((at) + 64), EIGHT((at) + 96)
#define RUN_128(at) RUN_32(at), RUN_32((at) + 128), RUN_32((at) + 256), RUN_32((at) + 384)
// clang-format on
static const int64_t f32_offsets[DEEPEST] = {RUN_128(0), RUN_128(512), RUN_128(1024),
                                             RUN_128(1536)};

static bool is_one_short_tile(const cf_schedule *s, const cf_product *product) {
    const cf_matmul_operand *left = &product->left;
    return s->tasks == 1 && !s->swapped && !product->mode && left->extent <= CF_TILE_ROWS &&
           left->depth <= DEEPEST && left->depth * product->right.extent <= MOST_WEIGHTS;
}

static bool has_plain_rows(const cf_matrix *left) {
    return left->dtype == CF_F32 && !left->weight && left->outer.rank <= 1 &&
           cf_walk_is_dense(left->inner);
}

void cf_hold_product(cf_held_product *held, const cf_schedule *s, const cf_product *product,
                     char *scratch) {
    const cf_matmul_operand *left = &product->left, *right = &product->right;
    if (product->dtype != CF_F32 || !right->packed || !is_one_short_tile(s, product) ||
        !has_plain_rows(&left->matrix))
        return;
    const cf_lines panels = cf_stored_panel(right, (cf_patch){0});
    const cf_microkernel *kernel = cf_streaming_kernel(product->blocking, panels.dtype);
    const bool several = kernel && cf_takes_several_panels(product, left->extent);
    if (!kernel && panels.dtype == CF_F32) kernel = product->blocking->kernel;
    *held = (cf_held_product){
        .kernel = kernel,
        .panels = panels,
        .sums = {0, 0, left->extent, 0, right->extent, scratch + s->scratch_bytes, s->stride},
        .depth = left->depth,
        .width = right->width,
        .row_bytes = cf_walk_step(left->matrix.outer) * (int64_t)sizeof(float),
        .takes_several = several};
}

void cf_held_product_run(const cf_held_product *held, const char *left,
                         const cf_epilogue *epilogue) {
    const cf_tile *sums = &held->sums;
    const int64_t size = sizeof(float), panel_bytes = held->depth * held->panels.stride;
    const char *rows[CF_TILE_ROWS];
    for (int64_t i = 0; i < sums->rows; i++)
        rows[i] = left + i * held->row_bytes;
    cf_strip strip = {.a_rows = rows,
                      .a_offsets = f32_offsets,
                      .b = held->panels,
                      .c = {sums->data, sums->stride * size, CF_F32},
                      .rows = sums->rows,
                      .depth = held->depth,
                      .ahead.step = AHEAD * held->panels.stride};
    for (int64_t rest = sums->cols, count; rest > 0; rest -= count * held->width) {
        count = held->takes_several && rest >= CF_ROW_PANELS * held->width ? CF_ROW_PANELS : 1;
        strip.panel_step = count > 1 ? panel_bytes : 0;
        strip.cols = cf_min64(rest, held->width);
        held->kernel->multiply(&strip);
        strip.b.data += count * panel_bytes;
        strip.c.data += count * held->width * size;
    }
    if (epilogue->finish) epilogue->finish(epilogue->shared, 0, sums);
    for (int64_t i = 0; !epilogue->finish && i < sums->rows; i++)
        memcpy((float *)epilogue->out + i * sums->cols, (float *)sums->data + i * sums->stride,
               (size_t)(sums->cols * size));
}
