/* Reads the codes and scales of a panel of any format, for the files that are built for each
 * instruction set. `v` says which of the panel's vectors. */
#ifndef CF_EXEC_MATMUL_BLOCKS_DECODE_H
#define CF_EXEC_MATMUL_BLOCKS_DECODE_H

#include "exec/matmul/blocks/kernels.h"
#include "exec/vector.h"

enum { COLUMNS = CF_BLOCK_VECTORS * LANES, LINE_BYTES = CF_BLOCK_VECTORS * VECTOR_BYTES };

/* A quad is four codes, one in each byte of a lane. */
enum { QUADS = CF_UNIT / 4 };

/* A tile takes so many of the panel's vectors at a time. */
enum { TILE_VECTORS = VECTOR_REGISTERS / 8 };

typedef struct {
    cf_block_panel at; /* Its data is the start of the stored block. */
    unsigned unit;     /* Within that. */
} cursor;

SPECIALISED int code_bits(const cf_block_format *f) { return f->low.bits + f->high.bits; }

SPECIALISED vec_u32 words_at(const cursor *c, int64_t at, int v) {
    return (vec_u32)load(c->at.data + at * COLUMNS + v * VECTOR_BYTES);
}

SPECIALISED vec halves_at(const cursor *c, int at, int v) {
    return load_f16(c->at.data + at * COLUMNS + v * VECTOR_BYTES / 2);
}

/* A quad's bits of one plane, moved `up` within their bytes. Lengths are powers of two, so the
 * places of the unit and of the quad in it add. */
SPECIALISED vec_u32 plane_bits(cf_planes plane, unsigned up, const cursor *c, unsigned quad,
                               int v) {
    const unsigned bits = (unsigned)plane.bits, run = plane.run < 4 ? 4 : (unsigned)plane.run;
    const unsigned per_run = run * 8 / bits, i = CF_UNIT * c->unit, j = 4 * quad;
    const int64_t unit_at = i / per_run * run + i % run, quad_at = j / per_run * run + j % run;
    const unsigned shift = (i % per_run / run + j % per_run / run) * bits;
    const uint32_t mask = 0x01010101u * ((1u << bits) - 1) << up;
    const vec_u32 word = words_at(c, plane.at + unit_at + quad_at, v);
    if (!up) return word >> shift & mask;
    if (per_run > CF_UNIT) return word >> shift << up & mask;
    return (shift < up ? word << (up - shift) : word >> (shift - up)) & mask;
}

/* Unsigned codes, with the format's zero not taken off. */
SPECIALISED vec_u32 quad_of(const cf_block_format *f, const cursor *c, int quad, int v) {
    vec_u32 codes = plane_bits(f->low, 0, c, (unsigned)quad, v);
    if (f->high.bits) codes |= plane_bits(f->high, (unsigned)f->low.bits, c, (unsigned)quad, v);
    return f->is_signed ? codes ^ 0x80808080 : codes;
}

SPECIALISED vec to_float(vec_u32 integers) {
    return __builtin_convertvector((vec_i32)integers, vec);
}

/* The unit's s, or with `second` its t. The first four of each fill the low end of a byte. The rest
 * have their high bits above those, and their low bits in the third word. */
SPECIALISED vec six_bits(const cf_block_format *f, const cursor *c, int second, int v) {
    const unsigned shift = c->unit % 4 * 8;
    const vec_u32 first = words_at(c, f->scale_at + 4 + 4 * second, v);
    if (c->unit < 4) return to_float(first >> shift & 63);
    return to_float((words_at(c, f->scale_at + 12, v) >> (shift + 4 * second) & 15) |
                    (first >> (shift + 2) & 48));
}

/* The s of one half of a unit of CF_SCALED_BYTES, as i32. */
SPECIALISED vec_u32 half_scale(const cf_block_format *f, const cursor *c, int half, int v) {
    const vec_u32 word = words_at(c, f->scale_at - 16 + (int64_t)(c->unit / 2 * 4), v);
    return (vec_u32)((vec_i32)(word << (24 - 8 * half - c->unit % 2 * 16)) >> 24);
}

/* These products are exact. The scale of CF_SCALED_BYTES lacks the halves' own. */
SPECIALISED vec unit_scale(const cf_block_format *f, const cursor *c, int v) {
    if (cf_has_scales_apart(f)) return load(c->at.scales + v * VECTOR_BYTES);
    const vec d = halves_at(c, f->scale_at, v);
    return f->scaling == CF_SCALED_SIXES ? d * six_bits(f, c, 0, v) : d;
}

/* The offset, or the zero points that are apart; or zeros. */
SPECIALISED vec unit_offset(const cf_block_format *f, const cursor *c, int v) {
    if (f->scaling == CF_SCALED_WITH_ZEROS) return load(c->at.zeros + v * VECTOR_BYTES);
    if (!cf_has_offset(f)) return (vec){0};
    const vec m = halves_at(c, f->scale_at + 2, v);
    return f->scaling == CF_SCALED_SIXES ? -(m * six_bits(f, c, 1, v)) : m;
}

/* A block's first unit may read its last bytes, so the distance counts from the next block. */
SPECIALISED void prefetch_unit(const cf_block_format *f, const cursor *c) {
    const int ahead = f->bytes * COLUMNS + CF_STREAM_AHEAD_BYTES;
    const int bytes = f->bytes * COLUMNS * CF_UNIT / f->length;
    const uintptr_t start = (uintptr_t)c->at.data + c->unit * bytes + ahead;
    /* Unrolled, it streams a tenth slower on Zen 5. */
    _Pragma("GCC unroll 1") for (int at = 0; at < bytes; at += CF_CACHE_LINE) prefetch(start + at);
}

/* Moves scales that are apart on by so much of k. */
SPECIALISED void pass_scales(const cf_block_format *f, cursor *c, int depth) {
    if (!cf_has_scales_apart(f) || (c->at.left_in_block -= depth) > 0) return;
    c->at.left_in_block = c->at.block;
    c->at.scales += LINE_BYTES;
    if (f->scaling == CF_SCALED_WITH_ZEROS) c->at.zeros += LINE_BYTES;
    UNROLLED for (int at = 0; at < LINE_BYTES; at += CF_CACHE_LINE) {
        prefetch((uintptr_t)c->at.scales + at + 8 * LINE_BYTES);
    }
}

SPECIALISED void next_unit(const cf_block_format *f, cursor *c) {
    if (f->length > CF_UNIT && ++c->unit < (unsigned)f->length / CF_UNIT) return;
    c->unit = 0;
    c->at.data += f->bytes * COLUMNS;
}

#endif
