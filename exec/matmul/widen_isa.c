/* Turns stored elements into the dtype that a product accumulates in, a vector at a time. */
#include "exec/matmul/panel.h"
#include "exec/transpose.h"

#include <math.h>

typedef enum {
    AS_IS,
    FROM_F16,
    FROM_BF16,
    FROM_MINIFLOAT,
    FROM_BOOL,
    FROM_BYTE,
    FROM_SHORT
} decoding;

/* How to get a dtype of up to 32 bits into 32-bit lanes. */
typedef struct {
    decoding kind;
    int size;
    /* Integers: */
    int32_t sign_bit; /* 0 if unsigned. */
    bool to_float;
    /* Floats of a byte or less, with their magnitudes as codes: */
    int fraction_bits, sign_shift;
    int32_t magnitude_mask, largest;
    int32_t infinity, lone_nan; /* -1 where there is none. */
    uint32_t rebias, zero_bits;
    float smallest;
} decoder;

static void describe_minifloat(decoder *d, const cf_dtype_info *info) {
    bool is_signed = info->has & CF_HAS_SIGN, has_zero = info->has & CF_HAS_ZERO;
    int bias = has_zero ? 1 - info->min_exponent : 127;
    d->kind = FROM_MINIFLOAT;
    d->fraction_bits = info->digits - 1;
    d->sign_shift = info->bits - is_signed;
    d->magnitude_mask = (1 << d->sign_shift) - 1;
    d->rebias = (uint32_t)(127 - bias) << 23;
    float largest = (float)info->largest;
    uint32_t largest_bits;
    memcpy(&largest_bits, &largest, sizeof largest);
    d->largest = (int32_t)((largest_bits - d->rebias) >> (23 - d->fraction_bits));
    d->infinity = info->has & CF_HAS_INF ? d->largest + 1 : -1;
    d->lone_nan = is_signed && !(info->has & CF_HAS_MINUS_ZERO) ? 1 << d->sign_shift : -1;
    d->smallest = has_zero ? ldexpf(1, info->min_exponent - d->fraction_bits) : 0;
    d->zero_bits = has_zero ? 0 : 1 << 22; /* 2^-127, which is subnormal as an f32. */
}

static decoder decoder_for(cf_dtype from, bool to_float) {
    const cf_dtype_info *info = &cf_dtypes[from];
    decoder d = {.kind = AS_IS, .size = info->size, .to_float = to_float};
    if (info->size >= 4) return d;
    if (info->kind != CF_KIND_FLOAT) {
        d.kind = from == CF_BOOL ? FROM_BOOL : info->size == 1 ? FROM_BYTE : FROM_SHORT;
        d.sign_bit = info->has & CF_HAS_SIGN ? 1 << (info->bits - 1) : 0;
        d.magnitude_mask = (1 << info->bits) - 1;
    } else if (info->size == 2) {
        d.kind = from == CF_F16 ? FROM_F16 : FROM_BF16;
    } else {
        describe_minifloat(&d, info);
    }
    return d;
}

SPECIALISED vec decode_minifloat(const decoder *d, vec_u32 bits) {
    vec_i32 magnitude = (vec_i32)bits & d->magnitude_mask;
    vec_u32 normal = ((vec_u32)magnitude << (23 - d->fraction_bits)) + d->rebias;
    vec_u32 small = (vec_u32)(__builtin_convertvector(magnitude, vec) * d->smallest) | d->zero_bits;
    vec_u32 value = choose(magnitude < 1 << d->fraction_bits, small, normal);
    vec_i32 special = (magnitude > d->largest) | ((vec_i32)bits == d->lone_nan);
    vec_u32 special_value = 0x7fc00000 ^ ((vec_u32)(magnitude == d->infinity) & 0x400000);
    return (vec)(choose(special, special_value, value) | (bits >> d->sign_shift << 31));
}

SPECIALISED vec decode_integer(const decoder *d, vec_u32 bits) {
    vec_i32 value = (((vec_i32)bits & d->magnitude_mask) ^ d->sign_bit) - d->sign_bit;
    return d->to_float ? __builtin_convertvector(value, vec) : (vec)value;
}

SPECIALISED vec decode(decoding kind, const decoder *d, const char *from) {
    switch (kind) {
    case AS_IS: return load(from);
    case FROM_F16: return load_f16(from);
    case FROM_BF16: return load_bf16(from);
    case FROM_MINIFLOAT: return decode_minifloat(d, load_u8(from));
    case FROM_BOOL: return decode_integer(d, (vec_u32)(load_u8(from) != 0) & 1);
    case FROM_BYTE: return decode_integer(d, load_u8(from));
    default: return decode_integer(d, load_u16(from));
    }
}

SPECIALISED void decode_lines(decoding kind, decoder d, cf_target to, cf_lines from, int64_t lines,
                              int64_t count) {
    const int64_t vectors = count / LANES, step = LANES * d.size, rest = count % LANES * d.size;
    for (int64_t line = 0; line < lines; line++) {
        const char *in = from.data + line * from.stride;
        char *out = to.data + line * to.stride;
        if (vectors == PANEL_VECTORS) {
            UNROLLED for (int i = 0; i < PANEL_VECTORS; i++) {
                store(out + i * VECTOR_BYTES, decode(kind, &d, in + i * step));
            }
        } else {
            for (int64_t i = 0; i < vectors; i++)
                store(out + i * VECTOR_BYTES, decode(kind, &d, in + i * step));
        }
        if (rest) {
            vec part = rest % 4 ? load_part(in + vectors * step, rest)
                                : load_first(in + vectors * step, rest / 4);
            store(out + vectors * VECTOR_BYTES, decode(kind, &d, (const char *)&part));
        }
    }
}

static void widen_to_32(decoder d, cf_target to, cf_lines from, int64_t lines, int64_t count) {
    switch (d.kind) {
    case AS_IS: decode_lines(AS_IS, d, to, from, lines, count); break;
    case FROM_F16: decode_lines(FROM_F16, d, to, from, lines, count); break;
    case FROM_BF16: decode_lines(FROM_BF16, d, to, from, lines, count); break;
    case FROM_MINIFLOAT: decode_lines(FROM_MINIFLOAT, d, to, from, lines, count); break;
    case FROM_BOOL: decode_lines(FROM_BOOL, d, to, from, lines, count); break;
    case FROM_BYTE: decode_lines(FROM_BYTE, d, to, from, lines, count); break;
    case FROM_SHORT: decode_lines(FROM_SHORT, d, to, from, lines, count); break;
    }
}

/* Writes two vectors. */
static void extend_to_64(char *out, cf_dtype to, cf_dtype from, vec lanes) {
    typedef double doubles __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef int64_t longs __attribute__((vector_size(2 * VECTOR_BYTES)));
    longs whole = from == CF_U32 ? __builtin_convertvector((vec_u32)lanes, longs)
                                 : __builtin_convertvector((vec_i32)lanes, longs);
    if (to == CF_F64)
        whole = (longs)(cf_is_float(from) ? __builtin_convertvector(lanes, doubles)
                                          : __builtin_convertvector(whole, doubles));
    memcpy(out, &whole, sizeof whole);
}

static void widen_to_64(decoder d, cf_target to, cf_lines from, int64_t lines, int64_t count) {
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t i = 0; i < count; i += LANES) {
            vec lanes;
            cf_lines part = {from.data + line * from.stride + i * d.size, 0, from.dtype};
            widen_to_32(d, (cf_target){.data = (char *)&lanes}, part, 1,
                        cf_min64(LANES, count - i));
            extend_to_64(to.data + line * to.stride + i * 8, to.dtype, from.dtype, lanes);
        }
    }
}

static void widen(cf_target to, cf_lines from, int64_t lines, int64_t count) {
    decoder d = decoder_for(from.dtype, to.dtype == CF_F32);
    if (d.size == 8)
        widen_to_32((decoder){.kind = AS_IS, .size = 4}, to, from, lines, 2 * count);
    else if (cf_dtypes[to.dtype].size == 8)
        widen_to_64(d, to, from, lines, count);
    else
        widen_to_32(d, to, from, lines, count);
}

SPECIALISED void transpose_square(cf_dtype dtype, cf_target to, cf_lines from) {
    transpose_lanes(to.data, to.stride, from.data, from.stride, dtype, LANES * from.stride);
}

/* A square that is cut short, or whose dtype has no load of its own. */
static void transpose_slowly(cf_target to, cf_lines from, int64_t lines, int64_t count) {
    vec square[LANES];
    cf_target staged = {(char *)square, VECTOR_BYTES, to.dtype};
    widen(staged, from, lines, count);
    for (int64_t i = lines; i < LANES; i++)
        square[i] = (vec){0};
    transpose_square(CF_F32, staged, (cf_lines){staged.data, VECTOR_BYTES, to.dtype});
    for (int64_t i = 0; i < count; i++)
        store(to.data + i * to.stride, square[i]);
}

static void transpose(cf_target to, cf_lines from, int64_t lines, int64_t count) {
    const int size = cf_dtypes[from.dtype].size;
    for (int64_t line = 0; line < lines; line += LANES) {
        for (int64_t i = 0; i < count; i += LANES) {
            cf_target out = {to.data + i * to.stride + line * 4, to.stride, to.dtype};
            cf_lines in = {from.data + line * from.stride + i * size, from.stride, from.dtype};
            bool whole = line + LANES <= lines && i + LANES <= count;
            if (whole && size == 4)
                transpose_square(CF_F32, out, in);
            else if (whole && from.dtype == CF_F16)
                transpose_square(CF_F16, out, in);
            else if (whole && from.dtype == CF_BF16)
                transpose_square(CF_BF16, out, in);
            else
                transpose_slowly(out, in, cf_min64(LANES, lines - line),
                                 cf_min64(LANES, count - i));
        }
    }
}

const cf_widen_kernels CF_ISA_NAME(cf_widening) = {widen, transpose};
