/* The loops of a register-blocked tile. Every microkernel is a copy of them, so all sum in the
 * order of k, and give the same bits. */
#ifndef CF_EXEC_MATMUL_TILE_H
#define CF_EXEC_MATMUL_TILE_H

#include "exec/matmul/microkernel.h"
#include "exec/matmul/panel.h"

typedef struct {
    vec (*multiply_add)(vec a, vec b, vec sum);
    cf_dtype a, b;
    cf_panel_layout layout;
    bool narrows;
    int vectors, rows;
    bool alone; /* It is the only tile of its strip, and the panel comes from memory. */
} tile_form;

SPECIALISED bool streams(tile_form form) { return form.alone || form.layout == CF_LAYOUT_STORED; }

/* The others have no load to spare, and small panels. */
SPECIALISED bool looks_ahead(tile_form form) {
    return !streams(form) && form.layout != CF_LAYOUT_CHANNELS && form.layout != CF_LAYOUT_PLANES &&
           form.vectors > 1;
}

SPECIALISED bool is_ragged(tile_form form, int vector) {
    return form.layout == CF_LAYOUT_RAGGED && vector == form.vectors - 1;
}

/* Bytes of a depthwise convolution load as i16. Of each two vectors of sums, one has the even
 * channels and the other the odd ones, until they are stored. */
SPECIALISED bool deals_channels(tile_form form) {
    return form.layout == CF_LAYOUT_CHANNELS && form.a == CF_U8;
}

typedef vec tile_sums[CF_NARROW_TILE_ROWS][PANEL_VECTORS];

/* One step of k. */
SPECIALISED void add_line(tile_form form, tile_sums sums, const char *const *a, int64_t offset,
                          const vec *line) {
    UNROLLED for (int i = 0; i < form.rows; i++) {
        bool wide = form.a == CF_F64 || form.a == CF_I64;
        vec element = wide ? splat64(a[i] + offset) : splat32(a[i] + offset);
        if (form.a == CF_F32) element = splat_f32(a[i] + offset);
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            if (deals_channels(form))
                element = load_byte_pairs(a[i] + offset + j / 2 * 2 * LANES);
            else if (form.layout == CF_LAYOUT_CHANNELS)
                element = load(a[i] + offset + j * VECTOR_BYTES);
            sums[i][j] = form.multiply_add(element, line[j], sums[i][j]);
        }
    }
}

/* Four steps of k, as two pairs of i16. */
SPECIALISED void add_spread_line(tile_form form, tile_sums sums, const char *const *a,
                                 int64_t offset, const char *b) {
    UNROLLED for (int odd = 0; odd < 2; odd++) {
        vec pairs[PANEL_VECTORS];
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            pairs[j] = spread_bytes(load(b + j * VECTOR_BYTES), odd, true);
        }
        add_line(form, sums, a, offset + 4 * odd, pairs);
    }
}

SPECIALISED void add_panel(tile_form form, tile_sums sums, const char *const *a,
                           const cf_strip *strip, uintptr_t ahead, int64_t ahead_step) {
    const cf_dtype loaded = form.layout == CF_LAYOUT_STORED ? form.b : CF_F32;
    const int width = loaded_bytes(loaded);
    const int64_t b_stride = strip->b.stride, last_lanes = strip->cols - (form.vectors - 1) * LANES;
    const int64_t *offset = strip->a_offsets, *end = offset + strip->depth;
    uintptr_t b = (uintptr_t)strip->b.data;
    const uintptr_t planes = b;
    const int64_t *b_offset = strip->b_offsets;
    do {
        vec line[PANEL_VECTORS];
        if (form.layout == CF_LAYOUT_PLANES) b = planes + (uintptr_t)*b_offset++;
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            const char *from = (const char *)b + j * width;
            line[j] = is_ragged(form, j) ? load_first(from, last_lanes) : load_as(loaded, from);
            if (streams(form) && j * width % CF_CACHE_LINE == 0)
                prefetch(b + ahead_step + j * width);
        }
        if (looks_ahead(form)) prefetch(ahead += ahead_step);
        if (form.a == CF_I16)
            add_spread_line(form, sums, a, *offset, (const char *)b);
        else
            add_line(form, sums, a, *offset, line);
        b += b_stride;
    } while (++offset != end);
}

SPECIALISED void multiply_tile(tile_form form, const cf_strip *strip, int64_t row, uintptr_t ahead,
                               int64_t ahead_step) {
    static const char zeros[PANEL_BYTES];
    const char *a[CF_NARROW_TILE_ROWS];
    tile_sums sums;
    const int64_t c_stride = strip->c.stride, from_stride = strip->resume ? c_stride : 0;
    const int64_t cols = strip->cols;
    char *c = strip->c.data + row * c_stride;
    const char *from = strip->resume ? c : strip->start ? strip->start : zeros;
    UNROLLED for (int i = 0; i < form.rows; i++) {
        a[i] = strip->a_rows[row + i] + (form.layout == CF_LAYOUT_CHANNELS ? strip->a_skip : 0);
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            const char *at = from + i * from_stride + j * VECTOR_BYTES;
            sums[i][j] = is_ragged(form, j) ? load_first(at, cols - j * LANES) : load(at);
        }
    }

    add_panel(form, sums, a, strip, ahead, ahead_step);

    UNROLLED for (int i = 0; i < form.rows; i++) {
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            char *to = c + i * c_stride + j * VECTOR_BYTES;
            if (is_ragged(form, j))
                store_first(to, sums[i][j], cols - j * LANES);
            else if (!deals_channels(form))
                store(to, sums[i][j]);
            else if (j + 1 < form.vectors || j * LANES < cols)
                store(to, interleave(sums[i][j & ~1], sums[i][j | 1], j % 2));
        }
    }
}

SPECIALISED void multiply_lone_row(tile_form form, const cf_strip *strip) {
    const int width = loaded_bytes(form.b);
    const int64_t panel_step = strip->panel_step, ahead = strip->ahead.step;
    const char *a = strip->a_rows[0], *b = strip->b.data;
    vec sums[CF_ROW_PANELS * PANEL_VECTORS];
    UNROLLED for (size_t i = 0; i < CF_COUNT(sums); i++) {
        sums[i] = strip->resume ? load(strip->c.data + i * VECTOR_BYTES) : (vec){0};
    }
    for (int64_t k = 0; k < strip->depth; k++, b += strip->b.stride) {
        const vec element = splat_f32(a + strip->a_offsets[k]);
        UNROLLED for (int i = 0; i < (int)CF_COUNT(sums); i++) {
            const char *from = b + i / PANEL_VECTORS * panel_step + i % PANEL_VECTORS * width;
            if (i % PANEL_VECTORS == 0) prefetch((uintptr_t)from + ahead);
            sums[i] = form.multiply_add(element, load_as(form.b, from), sums[i]);
        }
    }
    UNROLLED for (size_t i = 0; i < CF_COUNT(sums); i++) {
        store(strip->c.data + i * VECTOR_BYTES, sums[i]);
    }
}

/* `count` tiles of `rows` rows each from `row`, which are tiles `first` and on of their strip. */
typedef struct {
    int64_t row, first, count;
    int rows;
} tile_run;

SPECIALISED void multiply_run(tile_form form, int rows, const cf_strip *strip, tile_run run) {
    form.rows = rows;
    if (streams(form)) {
        multiply_tile(form, strip, 0, 0, form.alone ? CF_STREAM_AHEAD_BYTES : strip->ahead.step);
        return;
    }
    const cf_ahead *ahead = &strip->ahead;
    for (int64_t i = 0; i < run.count; i++) {
        int64_t tile = run.first + i, step = tile < ahead->tiles ? ahead->step : 0;
        uintptr_t start = step ? ahead->start + tile * ahead->tile_step - step : (uintptr_t)strip;
        multiply_tile(form, strip, run.row + i * rows, start, step);
    }
}

/* Under a whole panel, tiles differ by one row at most: a last tile of one or two would wait on its
 * own sums. Narrow ones come in fewer heights, to keep the code small. */
static inline tile_run next_run(tile_run last, int64_t total, bool narrow) {
    tile_run run = {last.row + last.count * last.rows, last.first + last.count, 1, 0};
    const int64_t left = total - run.row;
    if (narrow && left >= CF_NARROW_TILE_ROWS) {
        run.rows = CF_NARROW_TILE_ROWS;
        run.count = left / CF_NARROW_TILE_ROWS;
    } else if (narrow || left <= CF_TILE_ROWS) {
        run.rows = (int)(narrow ? cf_min64(left, 4) : left);
    } else {
        int64_t tiles = (left + CF_TILE_ROWS - 1) / CF_TILE_ROWS;
        run.rows = (int)cf_ceil_div(left, tiles);
        run.count = left - (run.rows - 1) * tiles;
    }
    return run;
}

SPECIALISED void multiply_rows(tile_form form, int vectors, const cf_strip *strip) {
    _Static_assert(CF_TILE_ROWS == 6, "each height has a case");
    const bool narrow = vectors < PANEL_VECTORS;
    form.vectors = vectors;
    for (tile_run run = {0}; (run = next_run(run, strip->rows, narrow)).rows;) {
        if (run.rows == 1)
            multiply_run(form, 1, strip, run);
        else if (run.rows == 2)
            multiply_run(form, 2, strip, run);
        else if (run.rows == 3)
            multiply_run(form, 3, strip, run);
        else if (run.rows == 4)
            multiply_run(form, 4, strip, run);
        else if (run.rows == 5 && !narrow)
            multiply_run(form, 5, strip, run);
        else
            multiply_run(form, narrow ? CF_NARROW_TILE_ROWS : CF_TILE_ROWS, strip, run);
    }
}

SPECIALISED void multiply_strip(tile_form form, const cf_strip *strip) {
    const bool packs_lanes = form.layout == CF_LAYOUT_VNNI || form.layout == CF_LAYOUT_PAIRS;
    const bool odd_too = form.narrows && !deals_channels(form);
    tile_form lone = form;
    lone.alone = true;
    if (form.layout == CF_LAYOUT_STORED && (int)PANEL_BYTES <= CF_CACHE_LINE && strip->panel_step)
        multiply_lone_row(form, strip);
    else if (packs_lanes && strip->rows <= CF_TILE_ROWS && strip->ahead.tiles &&
             strip->b.stride == PANEL_BYTES && strip->cols == PANEL_VECTORS * LANES)
        multiply_rows(lone, PANEL_VECTORS, strip);
    else if (odd_too && strip->cols <= LANES)
        multiply_rows(form, 1, strip);
    else if (form.narrows && PANEL_VECTORS > 2 && strip->cols <= 2 * LANES)
        multiply_rows(form, 2, strip);
    else if (odd_too && PANEL_VECTORS > 3 && strip->cols <= 3 * LANES)
        multiply_rows(form, 3, strip);
    else
        multiply_rows(form, PANEL_VECTORS, strip);
}

/* Defines a function for cf_microkernel.multiply, from the vector header's primitive for one step,
 * and the a, b, layout and narrows of its row. */
#define TILES(name, ...)                                                                           \
    static void name(const cf_strip *strip) {                                                      \
        multiply_strip((tile_form){__VA_ARGS__, 0, 0, false}, strip);                              \
    }

#endif
