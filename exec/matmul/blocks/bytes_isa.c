/* Block weights times 8-bit activations. A unit's sum is an exact integer, however the dot
 * primitive gets there, and units join the result in the order of k. */
#include "exec/matmul/blocks/decode.h"
#include "exec/transpose.h"

typedef struct {
    /* It adds a quad of products to each lane: to its i32, or if `narrow` two to each i16. */
    vec (*dot)(vec codes, vec activations, vec sum);
    bool narrow;
    const cf_block_format *f;
} method;

/* A unit is summed in one part or two: by halves of k, or by the nibbles of its codes. Halves may
 * have scales of their own, and 16 bits do not hold the sum of many large products. */
SPECIALISED bool by_nibbles(method m) { return m.narrow && code_bits(m.f) == 8; }

SPECIALISED bool by_halves(method m) {
    return m.f->scaling == CF_SCALED_BYTES || (m.narrow && code_bits(m.f) == 5 && !m.f->zero);
}

SPECIALISED int part_count(method m) { return by_nibbles(m) || by_halves(m) ? 2 : 1; }
SPECIALISED int part_quads(method m) { return by_halves(m) ? QUADS / 2 : QUADS; }

SPECIALISED bool flips_sign(method m) {
    return !m.narrow && code_bits(m.f) == 8 && DOT_LEFT == CF_I8;
}

/* What a part's codes exceed their values by. Its sum starts at minus that times the activations',
 * so a narrow one may wrap on the way, and still ends within 16 bits. */
SPECIALISED int part_zero(method m, int part) {
    return by_nibbles(m) ? part * m.f->zero / 16 : m.f->zero - (flips_sign(m) ? 128 : 0);
}

/* Activations */

/* The fields of a quantised unit, after its quads. SUM is what multiplies the weights' offsets or
 * zero points, and each part has a START. */
enum { SCALE = QUADS, SUM, START };
_Static_assert(START + 2 == CF_QUANTIZED_FIELDS, "each field has a vector");

/* Which k a byte of the quads holds, where a word's codes lie in order. */
static int k_at(const cf_block_format *f, int place) {
    const int per_byte = cf_has_scales_apart(f) ? 8 / f->low.bits : 1, per_word = 4 * per_byte;
    return (place & -per_word) + place % 4 * per_byte + (place & (per_word - 1)) / 4;
}

/* Of values that lie a vector apart, with their scale and its inverse. A unit that is not finite
 * gets the scale NaN, and one too small to invert gets the codes 0. */
static inline vec find_scale(const vec values[CF_UNIT], vec *inverse) {
    vec_i32 largest[4] = {0};
    UNROLLED for (int k = 0; k < CF_UNIT; k += 4) {
        UNROLLED for (int i = 0; i < 4; i++) {
            largest[i] = greater_i32(largest[i], (vec_i32)values[k + i] & INT32_MAX);
        }
    }
    const vec size =
        (vec)greater_i32(greater_i32(largest[0], largest[1]), greater_i32(largest[2], largest[3]));
    const vec_i32 usable = size >= 0x1p-120f;
    *inverse =
        (vec)((vec_i32)(127 / (vec)choose(usable, (vec_u32)size, (vec_u32)splat(1))) & usable);
    return size / 127 + size * 0;
}

/* Writes the quads, and sums the codes by half of the unit and by pair within a quad. */
static inline void write_quads(char *to, const vec values[CF_UNIT], const int order[CF_UNIT],
                               vec inverse, vec_u32 sums[2][2]) {
    const uint32_t rounder_bits = 0x4b400000; /* Adding this float leaves the nearest integer. */
    UNROLLED for (int quad = 0; quad < QUADS; quad++) {
        vec_u32 codes[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            codes[i] = (vec_u32)(values[order[4 * quad + i]] * inverse + 0x1.8p23f);
        }
        store(to + quad * VECTOR_BYTES, (vec)((codes[0] & 0xff) | (codes[1] & 0xff) << 8 |
                                              (codes[2] & 0xff) << 16 | codes[3] << 24));
        sums[quad / 4][0] += codes[0] + codes[1] - 2 * rounder_bits;
        sums[quad / 4][1] += codes[2] + codes[3] - 2 * rounder_bits;
    }
}

static void write_starts(method m, char *to, vec_u32 sums[2][2]) {
    for (int part = 0; part < part_count(m); part++) {
        vec_u32 pairs[2];
        for (int i = 0; i < 2; i++)
            pairs[i] = (by_halves(m) ? sums[part][i] : sums[0][i] + sums[1][i]) *
                       (uint32_t)-part_zero(m, part);
        store(to + (START + part) * VECTOR_BYTES,
              (vec)(m.narrow ? (pairs[0] & 0xffff) | pairs[1] << 16 : pairs[0] + pairs[1]));
    }
}

__attribute__((noinline)) static void quantize(method m, char *to, cf_lines from, int64_t units) {
    int order[CF_UNIT];
    for (int place = 0; place < CF_UNIT; place++)
        order[place] = k_at(m.f, place);
    for (; units > 0; units--, from.data += 4 * CF_UNIT, to += CF_QUANTIZED_FIELDS * VECTOR_BYTES) {
        vec values[CF_UNIT], inverse;
        for (int k = 0; k < CF_UNIT; k += LANES)
            transpose_lanes((char *)&values[k], VECTOR_BYTES, from.data + 4 * k, from.stride,
                            CF_F32, 0);
        const vec scale = find_scale(values, &inverse);
        vec_u32 sums[2][2] = {0};
        write_quads(to, values, order, inverse, sums);
        write_starts(m, to, sums);
        const vec sum = to_float(sums[0][0] + sums[0][1] + sums[1][0] + sums[1][1]);
        store(to + SCALE * VECTOR_BYTES, scale);
        store(to + SUM * VECTOR_BYTES, cf_has_offset(m.f) ? scale * sum : -sum);
    }
}

/* Weights. An expanded unit has these lines: each part's quads, and then the rest. */

enum { WEIGHT_SCALE, WEIGHT_OFFSET, HALF_SCALES = WEIGHT_OFFSET };

SPECIALISED int quad_lines(method m) { return part_count(m) * part_quads(m); }

SPECIALISED int unit_lines(method m) {
    const bool offsets = cf_has_offset(m.f) || m.f->scaling == CF_SCALED_WITH_ZEROS;
    return quad_lines(m) + (m.f->scaling == CF_SCALED_BYTES ? 3 : 1 + offsets);
}

SPECIALISED vec decode_line(method m, const cursor *c, int line, int v) {
    if (line < quad_lines(m)) {
        const vec_u32 codes = quad_of(m.f, c, line % QUADS, v);
        if (by_nibbles(m)) return (vec)(codes >> line / QUADS * 4 & 0x0f0f0f0f);
        return (vec)(flips_sign(m) ? codes ^ 0x80808080 : codes);
    }
    line -= quad_lines(m);
    if (line == WEIGHT_SCALE) return unit_scale(m.f, c, v);
    if (m.f->scaling != CF_SCALED_BYTES) return unit_offset(m.f, c, v);
    const vec_u32 scale = half_scale(m.f, c, line - HALF_SCALES, v);
    return (vec)(m.narrow ? (scale & 0xffff) | scale << 16 : scale);
}

SPECIALISED void expand(method m, const cf_block_panel *weights, char *to) {
    cursor c = {*weights, 0};
    for (int64_t left = weights->depth; left > 0; left -= CF_UNIT) {
        prefetch_unit(m.f, &c);
        for (int v = 0; v < CF_BLOCK_VECTORS; v++) {
            UNROLLED for (int line = 0; line < quad_lines(m); line++) {
                store(to + line * LINE_BYTES + v * VECTOR_BYTES, decode_line(m, &c, line, v));
            }
            UNROLLED for (int line = quad_lines(m); line < unit_lines(m); line++) {
                store(to + line * LINE_BYTES + v * VECTOR_BYTES, decode_line(m, &c, line, v));
            }
        }
        to += unit_lines(m) * LINE_BYTES;
        pass_scales(m.f, &c, CF_UNIT);
        next_unit(m.f, &c);
    }
}

/* Products */

/* One unit of a tile. Its weights are expanded, or else stored. */
typedef struct {
    int rows, vectors, first;
    bool is_expanded;
    const char *expanded;
    const cursor *stored;
    const char *a; /* The first row's lane. */
} tile;

typedef vec tile_sums[CF_BLOCK_TILE_ROWS][CF_BLOCK_VECTORS];

SPECIALISED vec weight_line(method m, tile t, int line, int v) {
    return t.is_expanded ? load(t.expanded + line * LINE_BYTES + (t.first + v) * VECTOR_BYTES)
                         : decode_line(m, t.stored, line, t.first + v);
}

SPECIALISED vec field_of(tile t, int field, int row) {
    return splat32(t.a + field * VECTOR_BYTES + 4 * row);
}

SPECIALISED void sum_part(method m, tile t, int part, tile_sums sums) {
    UNROLLED for (int i = 0; i < t.rows; i++) {
        UNROLLED for (int v = 0; v < t.vectors; v++) {
            sums[i][v] = part_zero(m, part) ? field_of(t, START + part, i) : (vec){0};
        }
    }
    UNROLLED for (int quad = 0; quad < part_quads(m); quad++) {
        const int line = part * part_quads(m) + quad;
        UNROLLED for (int i = 0; i < t.rows; i++) {
            const vec a = field_of(t, line % QUADS, i);
            UNROLLED for (int v = 0; v < t.vectors; v++) {
                sums[i][v] = m.dot(weight_line(m, t, line, v), a, sums[i][v]);
                keep_in_order(&sums[i][v]);
            }
        }
    }
}

/* A part's sum as i32, times what it counts for. */
SPECIALISED vec_u32 weigh_part(method m, tile t, int part, int v, vec sum) {
    const vec factor =
        m.f->scaling == CF_SCALED_BYTES ? weight_line(m, t, quad_lines(m) + HALF_SCALES + part, v)
        : m.narrow ? (vec)((vec_u32){0} + (by_nibbles(m) && part ? 0x100010 : 0x10001))
                   : (vec)((vec_u32){0} + 1);
    return m.narrow ? multiply_pairs(sum, factor) : (vec_u32)sum * (vec_u32)factor;
}

SPECIALISED vec add_unit(method m, tile t, int row, int v, vec_u32 whole, vec total) {
    vec sum = to_float(whole);
    const vec scale = weight_line(m, t, quad_lines(m) + WEIGHT_SCALE, v) * field_of(t, SCALE, row);
    const int offset = quad_lines(m) + WEIGHT_OFFSET;
    if (m.f->scaling == CF_SCALED_WITH_ZEROS)
        sum = multiply_add_f32(weight_line(m, t, offset, v), field_of(t, SUM, row), sum);
    total = multiply_add_f32(sum, scale, total);
    if (!cf_has_offset(m.f)) return total;
    return multiply_add_f32(weight_line(m, t, offset, v), field_of(t, SUM, row), total);
}

/* The integer sums take the registers, so the totals stay in the cache. */
SPECIALISED void multiply_unit(method m, tile t, cf_target totals) {
    tile_sums sums;
    vec_u32 earlier[CF_BLOCK_TILE_ROWS][CF_BLOCK_VECTORS];
    UNROLLED for (int part = 0; part < part_count(m); part++) {
        sum_part(m, t, part, sums);
        UNROLLED for (int i = 0; i < t.rows; i++) {
            UNROLLED for (int v = 0; v < t.vectors; v++) {
                vec_u32 whole = weigh_part(m, t, part, v, sums[i][v]);
                if (part) whole += earlier[i][v];
                earlier[i][v] = whole;
                if (part + 1 < part_count(m)) continue;
                char *total = totals.data + i * totals.stride + (t.first + v) * VECTOR_BYTES;
                store(total, add_unit(m, t, i, v, whole, load(total)));
            }
        }
    }
}

SPECIALISED void stream_row(method m, const cf_block_panel *weights, const char *a, char *sums) {
    vec totals[CF_BLOCK_VECTORS];
    memcpy(totals, sums, sizeof totals);
    cursor c = {*weights, 0};
    for (int64_t unit = 0, units = weights->depth / CF_UNIT; unit < units; unit++) {
        prefetch_unit(m.f, &c);
        multiply_unit(m, (tile){1, CF_BLOCK_VECTORS, .stored = &c, .a = a},
                      (cf_target){.data = (char *)totals});
        a += (unit + 1) % LANES ? 4 : 4 + (CF_QUANTIZED_FIELDS - 1) * VECTOR_BYTES;
        pass_scales(m.f, &c, CF_UNIT);
        next_unit(m.f, &c);
    }
    memcpy(sums, totals, sizeof totals);
}

SPECIALISED void multiply(method m, cf_block_strip strip) {
    for (int64_t row = 0; row < strip.rows; row += CF_BLOCK_TILE_ROWS) {
        tile t = {CF_BLOCK_TILE_ROWS, TILE_VECTORS, .is_expanded = true, .expanded = strip.expanded,
                  .a = strip.a.data + row / LANES * strip.a.stride + row % LANES * 4};
        const cf_target totals = {.data = strip.sums.data + row * strip.sums.stride,
                                  .stride = strip.sums.stride};
        for (int64_t unit = 0; unit < strip.units; unit++) {
            prefetch(strip.ahead += strip.ahead_step);
            for (t.first = 0; t.first < CF_BLOCK_VECTORS; t.first += TILE_VECTORS)
                multiply_unit(m, t, totals);
            t.expanded += unit_lines(m) * LINE_BYTES;
            t.a += CF_QUANTIZED_FIELDS * VECTOR_BYTES;
        }
    }
}

/* Where it is not the only way, it is there to be tested, and a call keeps the code small. */
#if defined(DOT_FEATURE) && defined(VECTOR_DOTS_NARROW)
__attribute__((noinline))
#endif
static vec
dot_slowly(vec codes, vec activations, vec sum) {
    return dot_bytes_emulated(codes, activations, sum);
}

#define METHOD(id, dot, narrow) ((method){dot, narrow, &cf_block_formats[CF_FORMAT_##id]})
#define KERNELS(id, dot, narrow)                                                                   \
    static void quantize_##id##_##dot(char *to, cf_lines from, int64_t units) {                    \
        quantize(METHOD(id, dot, narrow), to, from, units);                                        \
    }                                                                                              \
    static void stream_##id##_##dot(const cf_block_panel *weights, const char *a, char *sums) {    \
        stream_row(METHOD(id, dot, narrow), weights, a, sums);                                     \
    }                                                                                              \
    static void expand_##id##_##dot(const cf_block_panel *weights, char *to) {                     \
        expand(METHOD(id, dot, narrow), weights, to);                                              \
    }                                                                                              \
    static void multiply_##id##_##dot(const cf_block_strip *strip) {                               \
        multiply(METHOD(id, dot, narrow), *strip);                                                 \
    }
#define ROW(id, dot)                                                                               \
    {quantize_##id##_##dot, stream_##id##_##dot, expand_##id##_##dot, multiply_##id##_##dot},

#define SLOW_KERNELS(id, ...) KERNELS(id, dot_slowly, false)
#define SLOW_ROW(id, ...) ROW(id, dot_slowly)
CF_BLOCK_FORMATS(SLOW_KERNELS)

#ifdef DOT_FEATURE
#define DOT_KERNELS(id, ...) KERNELS(id, dot_bytes, false)
#define DOT_ROW(id, ...) ROW(id, dot_bytes)
CF_BLOCK_FORMATS(DOT_KERNELS)
#endif

#ifdef VECTOR_DOTS_NARROW
#define NARROW_KERNELS(id, ...) KERNELS(id, dot_bytes_narrow, true)
#define NARROW_ROW(id, ...) ROW(id, dot_bytes_narrow)
CF_BLOCK_FORMATS(NARROW_KERNELS)
#endif

static const cf_byte_block_row rows[] = {
#ifdef DOT_FEATURE
    {DOT_FEATURE, {CF_BLOCK_FORMATS(DOT_ROW)}},
#endif
#ifdef VECTOR_DOTS_NARROW
    {CF_CPU_EMULATED, {CF_BLOCK_FORMATS(SLOW_ROW)}},
    {0, {CF_BLOCK_FORMATS(NARROW_ROW)}},
#else
    {0, {CF_BLOCK_FORMATS(SLOW_ROW)}},
#endif
};

cf_byte_block_table CF_ISA_NAME(cf_byte_blocks) = rows;
