#include "exec/matmul/band.h"

#include "exec/copy.h"
#include "exec/matmul/bytes.h"
#include "exec/matmul/producer.h"

#include <string.h>

/* What a band's memory starts with. The offsets follow, then the pixels, and then room for one line
 * as it is stored. Lines are counted through all the padded images, one under the other. */
typedef struct {
    _Alignas(CF_ALIGNMENT) const char *pixels;
    int64_t top, left, width, height;
    int64_t pitch, pixel_bytes;
} band;

/* A microkernel may read a panel's width past the last pixel, and a conversion write past it. */
enum { SPARE_BYTES = CF_MAX_PANEL_BYTES + CF_SPARE_BYTES };

static int64_t offsets_bytes(const cf_product *product, cf_band_form form) {
    int64_t count = form.step ? product->left.depth / form.step : cf_window_taps(product->windows);
    return (int64_t)cf_align((size_t)count * sizeof(int64_t));
}

int64_t cf_band_bytes(const cf_product *product, cf_band_form form, const cf_task_size *size) {
    const cf_windows *windows = product->windows;
    if (!windows) return 0;
    int64_t pixels = (int64_t)cf_band_pixels(windows, size->rows);
    int64_t line = cf_slide_reach(windows->x.slide, cf_min64(windows->x.out, CF_WIDE_IMAGE));
    if (windows->x.out > CF_WIDE_IMAGE) line = pixels / cf_slide_span(windows->y.slide);
    return (int64_t)sizeof(band) + offsets_bytes(product, form) + SPARE_BYTES +
           cf_band_channels(product, size->cols) *
               (pixels * cf_dtypes[form.dtype].size +
                line * cf_dtypes[product->left.matrix.dtype].size);
}

/* The padded line in which the windows of a line of the result start. */
static int64_t top_of(cf_image_axis y, int64_t line) {
    int64_t image = cf_quotient(line, y.out);
    return image * cf_slide_reach(y.slide, y.out) + (line - image * y.out) * y.slide.stride;
}

static void list_offsets(const cf_windows *windows, const band *b, int64_t step, int64_t *offsets) {
    const cf_slide y = windows->y.slide, x = windows->x.slide;
    const int64_t pixel_bytes = b->pixel_bytes;
    for (int64_t i = 0; i < y.kernel; i++) {
        for (int64_t j = 0; j < x.kernel; j++) {
            int64_t tap = i * y.dilation * b->pitch + j * x.dilation * pixel_bytes;
            for (int64_t at = 0; at < pixel_bytes; at += step)
                *offsets++ = tap + at;
        }
    }
}

typedef struct {
    const cf_product *product;
    cf_dtype dtype;
    cf_copy_region source; /* Its rows are pixels, and its columns channels. */
    char *spare_line;
    bool converts;
    uint16_t padding;
} stager;

static void pad(const stager *s, char *to, int64_t bytes) {
    if (s->padding == 0 || s->dtype != CF_I16) {
        if (bytes) memset(to, s->padding, (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < bytes / 2; i++)
        ((uint16_t *)to)[i] = s->padding;
}

/* The source's pixels where they lie, if that is end to end; or NULL. */
static const char *dense_pixels(const cf_copy_region *from) {
    const cf_span *rows = &from->rows, *cols = &from->cols;
    if (!cf_walk_is_dense(cols->walk) || cf_walk_step(rows->walk) != cols->count ||
        cf_run_length(rows->walk, rows->first, rows->count) < rows->count)
        return NULL;
    return from->base + (cf_walk_offset(rows->walk, rows->first) + cols->first) * from->size;
}

static void copy_pixels(const stager *s, char *to) {
    const cf_matmul_operand *left = &s->product->left;
    const int64_t count = s->source.rows.count * s->source.cols.count;
    const cf_producer *producer = s->product->producer;
    const char *from = producer ? NULL : dense_pixels(&s->source);
    if (!from) {
        char *stored = s->converts ? s->spare_line : to;
        const cf_span *rows = &s->source.rows, *cols = &s->source.cols;
        if (producer)
            cf_produce(
                producer,
                (cf_tile){0, rows->first, rows->count, cols->first, cols->count, .data = NULL},
                stored, s->source.size);
        else
            cf_gather_region(left->isa, &s->source, stored);
        if (!s->converts) return;
        from = s->spare_line;
    }
    if (s->product->on_bytes)
        cf_convert_left(s->product, s->dtype, to, from, count);
    else
        left->kernels->widen((cf_target){to, 0, s->dtype}, (cf_lines){from, 0, left->matrix.dtype},
                             1, count);
}

static stager new_stager(const cf_product *product, cf_dtype dtype, const cf_tile *task) {
    const cf_matrix *images = &product->left.matrix;
    cf_span channels = {images->inner, product->mode == CF_ON_CHANNELS ? task->col : 0,
                        cf_band_channels(product, task->cols)};
    stager s = {.product = product,
                .dtype = dtype,
                .source = {product->producer
                               ? NULL
                               : (char *)cf_matmul_operand_entry(&product->left, task->batch),
                           {images->outer, 0, 0},
                           channels,
                           cf_dtypes[images->dtype].size,
                           0},
                .converts = images->dtype != dtype};
    if (!product->on_bytes) return s;
    s.converts = !cf_left_is(product, dtype);
    s.padding = (uint8_t)product->left_zero;
    return s;
}

void cf_stage_band(const cf_product *product, cf_band_form form, const cf_tile *task,
                   char *memory) {
    const cf_image_axis y = product->windows->y, x = product->windows->x;
    const int64_t line = cf_quotient(task->row, x.out), size = cf_dtypes[form.dtype].size;
    const int64_t last_line = cf_quotient(task->row + task->rows - 1, x.out);
    const int64_t width = cf_slide_reach(x.slide, line == last_line ? task->rows : x.out);
    const int64_t end = top_of(y, last_line) + cf_slide_span(y.slide);
    stager s = new_stager(product, form.dtype, task);
    char *to = memory + sizeof(band) + offsets_bytes(product, form);
    const int64_t pixel = s.source.cols.count * size;
    const band b = {.pixels = to,
                    .top = top_of(y, line),
                    .left = line == last_line ? (task->row - line * x.out) * x.slide.stride : 0,
                    .width = width,
                    .height = end - top_of(y, line),
                    .pitch = width * pixel,
                    .pixel_bytes = pixel};
    *(band *)memory = b;
    list_offsets(product->windows, &b, form.step ? form.step * size : pixel,
                 (int64_t *)(memory + sizeof b));
    s.spare_line = to + b.height * b.pitch + SPARE_BYTES;

    const int64_t column = b.left - x.slide.before, height = cf_slide_reach(y.slide, y.out);
    const int64_t before = cf_min64(cf_max64(-column, 0), width);
    const int64_t inside = cf_max64(cf_min64(x.in - column, width) - before, 0);
    for (int64_t at = b.top; at < end; at++, to += b.pitch) {
        int64_t image = cf_quotient(at, height), row = at - image * height - y.slide.before;
        if (row < 0 || row >= y.in || inside == 0) {
            pad(&s, to, b.pitch);
            continue;
        }
        s.source.rows.first = (image * y.in + row) * x.in + column + before;
        s.source.rows.count = inside;
        pad(&s, to, before * pixel);
        copy_pixels(&s, to + before * pixel);
        pad(&s, to + (before + inside) * pixel, (width - before - inside) * pixel);
    }
    memset(to, 0, CF_MAX_PANEL_BYTES); /* Unused lanes read it, and a subnormal would be slow. */
}

cf_staged_band cf_band_in(const char *memory) {
    const band *b = (const band *)memory;
    return (cf_staged_band){b->pixels, b->width * b->height, (const int64_t *)(b + 1)};
}

static int64_t corner_of(const cf_windows *windows, const band *b, int64_t line, int64_t column) {
    return (top_of(windows->y, line) - b->top) * b->width + column * windows->x.slide.stride -
           b->left;
}

int64_t cf_window_corner(const cf_product *product, const char *memory, int64_t window) {
    const int64_t length = product->windows->x.out, line = cf_quotient(window, length);
    return corner_of(product->windows, (const band *)memory, line, window - line * length);
}

const int64_t *cf_point_at_windows(const cf_product *product, const char *memory, int64_t first,
                                   int64_t count, const char **rows) {
    const band *b = (const band *)memory;
    const cf_image_axis x = product->windows->x;
    const int64_t step = x.slide.stride * b->pixel_bytes;
    int64_t line = cf_quotient(first, x.out), column = first - line * x.out;
    for (int64_t run; count > 0; count -= run, rows += run, line++, column = 0) {
        const char *at = b->pixels + corner_of(product->windows, b, line, column) * b->pixel_bytes;
        run = cf_min64(count, x.out - column);
        for (int64_t i = 0; i < run; i++)
            rows[i] = at + i * step;
    }
    return cf_band_in(memory).offsets;
}
