/* Block weights times f32 activations. Each weight gets the value that dequantising gives it, and
 * joins its sum in the order of k. */
#include "exec/matmul/blocks/decode.h"
#include "exec/matmul/panel.h"

enum { HALF = CF_UNIT / 2 };

/* What turns the codes of half a unit into weights. */
typedef struct {
    vec scale, offset;
} levels;

SPECIALISED levels levels_of(const cf_block_format *f, const cursor *c, int half, int v) {
    levels l = {unit_scale(f, c, v), unit_offset(f, c, v)};
    if (f->scaling == CF_SCALED_BYTES) l.scale *= to_float(half_scale(f, c, half, v));
    if (f->zero && !cf_has_scales_apart(f)) l.offset = l.scale * (float)-f->zero;
    return l;
}

/* Weight k of the unit. A GGUF code times its scale is exact, so the multiply-add rounds as a
 * product and then a sum would. */
SPECIALISED vec weight_of(const cf_block_format *f, const cursor *c, levels l, int k, int v) {
    if (!cf_has_scales_apart(f))
        return multiply_add_f32(to_float(byte_of(quad_of(f, c, k / 4, v), k % 4)), l.scale,
                                l.offset);
    const int bits = f->low.bits;
    const vec_u32 word = words_at(c, k * bits / 32 * 4, v);
    const vec value = bits == 8 ? to_float(byte_of(word, k % 4)) - (float)f->zero
                                : code_value(bits, word >> k * bits % 32, (float)f->zero);
    return (f->scaling == CF_SCALED_WITH_ZEROS ? value - l.offset : value) * l.scale;
}

typedef vec tile_sums[CF_MOST_STREAMED_ROWS][CF_BLOCK_VECTORS];

/* The part of the result that is in registers: `vectors` from the panel's `first`. */
typedef struct {
    int rows, vectors, first;
} tile_form;

SPECIALISED void add_half(const cf_block_format *f, tile_form form, const cursor *c, int half,
                          const levels *l, cf_lines a, tile_sums sums) {
    UNROLLED for (int k = HALF * half; k < HALF * half + HALF; k++) {
        UNROLLED for (int v = 0; v < form.vectors; v++) {
            const vec weight = weight_of(f, c, l[v], k, form.first + v);
            UNROLLED for (int i = 0; i < form.rows; i++) {
                sums[i][v] =
                    multiply_add_f32(splat_f32(a.data + i * a.stride + 4 * k), weight, sums[i][v]);
                keep_in_order(&sums[i][v]);
            }
        }
    }
}

SPECIALISED bool scales_halves(const cf_block_format *f) {
    return cf_has_scales_apart(f) || f->scaling == CF_SCALED_BYTES;
}

SPECIALISED void stream(const cf_block_format *f, tile_form form, const cf_block_panel *weights,
                        cf_lines a, cf_target to) {
    tile_sums sums;
    levels l[CF_BLOCK_VECTORS];
    to.data += form.first * VECTOR_BYTES;
    UNROLLED for (int i = 0; i < form.rows; i++) {
        UNROLLED for (int v = 0; v < form.vectors; v++) {
            sums[i][v] = load(to.data + i * to.stride + v * VECTOR_BYTES);
        }
    }
    cursor c = {*weights, 0};
    for (int64_t left = weights->depth; left > 0; left -= CF_UNIT, a.data += 4 * CF_UNIT) {
        prefetch_unit(f, &c);
        UNROLLED for (int half = 0; half < 2; half++) {
            if (cf_has_scales_apart(f) && half && left == HALF) break;
            UNROLLED for (int v = 0; v < form.vectors; v++) {
                if (!half || scales_halves(f)) l[v] = levels_of(f, &c, half, form.first + v);
            }
            add_half(f, form, &c, half, l, a, sums);
            pass_scales(f, &c, HALF);
        }
        next_unit(f, &c);
    }
    UNROLLED for (int i = 0; i < form.rows; i++) {
        UNROLLED for (int v = 0; v < form.vectors; v++) {
            store(to.data + i * to.stride + v * VECTOR_BYTES, sums[i][v]);
        }
    }
}

SPECIALISED void dequantize(const cf_block_format *f, const cf_block_panel *weights,
                            char *restrict to) {
    const int64_t depth = weights->depth;
    cursor c = {*weights, 0};
    for (int64_t left = depth; left > 0; left -= CF_UNIT, to += CF_UNIT * PANEL_BYTES) {
        prefetch_unit(f, &c);
        UNROLLED for (int half = 0; half < 2; half++) {
            if (cf_has_scales_apart(f) && half && left == HALF) break;
            for (int v = 0; v < CF_BLOCK_VECTORS; v++) {
                const levels l = levels_of(f, &c, half, v);
                char *out =
                    to + v / PANEL_VECTORS * depth * PANEL_BYTES + v % PANEL_VECTORS * VECTOR_BYTES;
                vec values[HALF];
                UNROLLED for (int k = 0; k < HALF; k++) {
                    values[k] = weight_of(f, &c, l, HALF * half + k, v);
                    if (k % 4 < 3) continue; /* A store would make it read the quad again. */
                    UNROLLED for (int i = k - 3; i <= k; i++) {
                        store(out + (HALF * half + i) * PANEL_BYTES, values[i]);
                    }
                }
            }
            pass_scales(f, &c, HALF);
        }
        next_unit(f, &c);
    }
}

#define FORMAT(id) &cf_block_formats[CF_FORMAT_##id]
#define KERNELS(id, ...)                                                                           \
    static void stream_row_##id(const cf_block_panel *weights, const char *a, char *sums) {        \
        stream(FORMAT(id), (tile_form){1, CF_BLOCK_VECTORS, 0}, weights, (cf_lines){.data = a},    \
               (cf_target){.data = sums});                                                         \
    }                                                                                              \
    static void stream_tile_##id(const cf_block_panel *weights, cf_lines a, cf_target sums) {      \
        for (int v = 0; v < CF_BLOCK_VECTORS; v += TILE_VECTORS)                                   \
            stream(FORMAT(id), (tile_form){CF_BLOCK_TILE_ROWS, TILE_VECTORS, v}, weights, a,       \
                   sums);                                                                          \
    }                                                                                              \
    static void stream_tall_tile_##id(const cf_block_panel *weights, cf_lines a, cf_target sums) { \
        for (int v = 0; v < CF_BLOCK_VECTORS; v += TILE_VECTORS / 2)                               \
            stream(FORMAT(id), (tile_form){CF_MOST_STREAMED_ROWS, TILE_VECTORS / 2, v}, weights,   \
                   a, sums);                                                                       \
    }                                                                                              \
    static void dequantize_##id(const cf_block_panel *weights, char *to) {                         \
        dequantize(FORMAT(id), weights, to);                                                       \
    }
CF_BLOCK_FORMATS(KERNELS)

#define ROW(id, ...) {stream_row_##id, stream_tile_##id, stream_tall_tile_##id, dequantize_##id},
static const cf_float_block_kernels kernels[] = {CF_BLOCK_FORMATS(ROW)};

cf_float_block_table CF_ISA_NAME(cf_float_blocks) = kernels;
