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
    int vectors, rows;
} tile_form;

SPECIALISED bool streams(tile_form form) {
    return form.layout == CF_LAYOUT_STORED || form.layout == CF_LAYOUT_BLOCKS;
}

typedef vec tile_sums[CF_TILE_ROWS][PANEL_VECTORS];

/* One step of k. */
SPECIALISED void add_line(tile_form form, tile_sums sums, const char *const *a, int64_t offset,
                          const vec *line) {
    UNROLLED for (int i = 0; i < form.rows; i++) {
        bool wide = form.a == CF_F64 || form.a == CF_I64;
        vec element = wide ? splat64(a[i] + offset) : splat32(a[i] + offset);
        UNROLLED for (int j = 0; j < form.vectors; j++) {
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
        add_line(form, sums, a, offset + odd * VECTOR_BYTES, pairs);
    }
}

SPECIALISED void add_panel(tile_form form, tile_sums sums, const char *const *a,
                           const cf_strip *strip, uintptr_t ahead, int64_t ahead_step) {
    const int width = loaded_bytes(form.b);
    const int64_t b_stride = streams(form) ? strip->b.stride : PANEL_BYTES;
    const int64_t *offset = strip->a_offsets, *end = offset + strip->depth;
    uintptr_t b = (uintptr_t)strip->b.data;
    do {
        vec line[PANEL_VECTORS];
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            line[j] = load_as(form.b, (const char *)b + j * width);
            if (streams(form) && j * width % CF_CACHE_LINE == 0)
                prefetch(b + ahead_step + j * width);
        }
        if (!streams(form)) prefetch(ahead += ahead_step);
        if (form.a == CF_I16)
            add_spread_line(form, sums, a, *offset, (const char *)b);
        else
            add_line(form, sums, a, *offset, line);
        b += b_stride;
    } while (++offset != end);
}

SPECIALISED void add_coded_panel(tile_form form, tile_sums sums, const char *const *a,
                                 const cf_strip *strip, bool has_zeros) {
    const int bits = form.b == CF_U2 ? 2 : form.b == CF_U4 ? 4 : 8, per_word = 32 / bits;
    cf_coded_panel from = *strip->coded;
    vec_u32 shift = {0};
    for (int64_t k = 0; k < from.depth; k++) {
        vec line[PANEL_VECTORS];
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) {
            vec_u32 word = (vec_u32)load(from.words + j * VECTOR_BYTES);
            line[j] = dequantized(bits, word >> shift, &from, has_zeros, j * VECTOR_BYTES);
        }
        add_line(form, sums, a, strip->a_offsets[k], line);
        shift += bits;
        if ((k + 1) % per_word) continue;
        shift = (vec_u32){0};
        next_words(&from, per_word, has_zeros);
    }
}

SPECIALISED void multiply_tile(tile_form form, const cf_strip *strip, int64_t row, uintptr_t ahead,
                               int64_t ahead_step) {
    const char *a[CF_TILE_ROWS];
    tile_sums sums;
    const int64_t c_stride = strip->c.stride;
    char *c = strip->c.data + row * c_stride;
    UNROLLED for (int i = 0; i < form.rows; i++) {
        a[i] = strip->a_rows[row + i];
        UNROLLED for (int j = 0; j < form.vectors; j++) sums[i][j] = (vec){0};
    }
    if (strip->resume) {
        UNROLLED for (int i = 0; i < form.rows; i++) {
            UNROLLED for (int j = 0; j < form.vectors; j++) {
                sums[i][j] = load(c + i * c_stride + j * VECTOR_BYTES);
            }
        }
    }

    if (form.layout != CF_LAYOUT_BLOCKS)
        add_panel(form, sums, a, strip, ahead, ahead_step);
    else if (strip->coded->zeros)
        add_coded_panel(form, sums, a, strip, true);
    else
        add_coded_panel(form, sums, a, strip, false);

    UNROLLED for (int i = 0; i < form.rows; i++) {
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            store(c + i * c_stride + j * VECTOR_BYTES, sums[i][j]);
        }
    }
}

SPECIALISED void multiply_run(tile_form form, int rows, const cf_strip *strip, cf_tile_run run) {
    form.rows = rows;
    if (streams(form)) {
        multiply_tile(form, strip, 0, 0, strip->ahead.step);
        return;
    }
    const cf_ahead *ahead = &strip->ahead;
    for (int64_t i = 0; i < run.count; i++) {
        int64_t tile = run.first + i, step = tile < ahead->tiles ? ahead->step : 0;
        uintptr_t start = step ? ahead->start + tile * ahead->tile_step - step : (uintptr_t)strip;
        multiply_tile(form, strip, run.row + i * rows, start, step);
    }
}

SPECIALISED void multiply_rows(tile_form form, const cf_strip *strip, cf_tile_run run) {
    _Static_assert(CF_TILE_ROWS == 6, "each height has a case");
    switch (run.rows) {
    case 1: multiply_run(form, 1, strip, run); break;
    case 2: multiply_run(form, 2, strip, run); break;
    case 3: multiply_run(form, 3, strip, run); break;
    case 4: multiply_run(form, 4, strip, run); break;
    case 5: multiply_run(form, 5, strip, run); break;
    default: multiply_run(form, 6, strip, run); break;
    }
}

/* Defines a function for cf_microkernel.tiles, from the vector header's primitive for one step, and
 * the a, b, layout and vectors of its row. */
#define TILES(name, ...)                                                                           \
    static void name(const cf_strip *strip, cf_tile_run run) {                                     \
        multiply_rows((tile_form){__VA_ARGS__, 0}, strip, run);                                    \
    }

#endif
