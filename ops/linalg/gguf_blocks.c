/* GGUF's formats of quantised blocks, as rows of one table. A value is
 *
 *     scale * part's scale * level(code) + offset * part's offset
 *
 * where a block is cut into equal parts, and a format has only some of those terms. Every tensor
 * here has a row for each block. */
#include "exec/matmul/blocks/formats.h"
#include "ops/composite.h"

#include <math.h>
#include <string.h>

/* A list of small numbers. */
typedef struct {
    cf_planes low, high;
    int zero;                              /* Is taken off each. SIGNED for bytes with a sign. */
    float (*level)(int code);              /* Or else what each stands for. */
    cf_tensor *(*read)(cf_tensor *blocks); /* For a layout that is not one of planes. */
} numbers;

enum { SIGNED = -1 };

typedef struct {
    const char *name;
    int length, bytes;
    cf_dtype scale; /* f16 or f32; or bool for none. */
    int scale_at;
    int offset_sign; /* If not 0, an f16 offset follows the scale. */
    numbers codes;
    int parts;
    numbers part_scales; /* And then, with an offset, those of the parts. */
} block_format;

static cf_tensor *read_planes(cf_tensor *blocks, cf_planes from, int count) {
    int bytes = count * from.bits / 8;
    cf_tensor *runs =
        split_axis(part_of(blocks, 1, from.at, bytes), 1, CF_DIMS(bytes / from.run, 1, from.run));
    return merge_axes(cf_unpack_codes(runs, 2, 1 << from.bits, 1, 8 / from.bits), 1, 4);
}

static cf_tensor *with_high_bits(cf_tensor *low, int bits, cf_tensor *high) {
    return cf_bitwise_or(low, cf_shift_left(high, cf_int(bits)));
}

/* Eight scales and eight offsets of six bits. The first four of each fill the low end of a byte.
 * The rest have their high bits above those, and their low bits in the last four bytes. */
static cf_tensor *read_sixes(cf_tensor *blocks) {
    cf_tensor *first = split_axis(part_of(blocks, 1, 4, 8), 1, CF_DIMS(2, 4));
    cf_tensor *low = split_axis(read_planes(blocks, (cf_planes){12, 4, 4}, 8), 1, CF_DIMS(2, 4));
    cf_tensor *second = with_high_bits(low, 4, cf_shift_right(first, cf_int(6)));
    return merge_axes(joined(cf_bitwise_and(first, cf_int(63)), second, 2), 1, 3);
}

/* A byte is a fraction of 256, whose digits in base 3 are the codes. */
static cf_tensor *read_ternary(cf_tensor *blocks) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    static const struct { int at, bytes, digits; } runs[] = {{0, 32, 5}, {32, 16, 5}, {48, 4, 4}};
    cf_tensor *parts[CF_COUNT(runs)];
    for (size_t i = 0; i < CF_COUNT(runs); i++) {
        cf_tensor *run = insert_axis(part_of(blocks, 1, runs[i].at, runs[i].bytes), 1);
        cf_tensor *rest =
            cf_mul(run, cf_from_data(blocks->device, CF_U8, CF_DIMS(runs[i].digits, 1), powers));
        parts[i] =
            merge_axes(cf_shift_right(cf_mul(cf_as(rest, CF_I32), cf_int(3)), cf_int(8)), 1, 3);
    }
    return cf_cat(parts, CF_COUNT(parts), 1);
}

static float sign_level(int code) { return code ? 1 : -1; }

static float uneven_level(int code) {
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

/* Twice an f4e2m1, with no -0. So the two scales below are halved. */
static float f4_level(int code) {
    static const int8_t sizes[] = {0, 1, 2, 3, 4, 6, 8, 12};
    return (float)(code < 8 ? sizes[code] : -sizes[code - 8]);
}

static float e8m0_level(int code) { return ldexpf(1, code - 128); }

/* An f8e4m3fn with no sign, whose NaN counts as 0. */
static float e4m3_level(int code) {
    int exponent = code >> 3 & 15, fraction = code & 7;
    if (code == 127) return 0;
    return exponent ? ldexpf((float)(8 + fraction), exponent - 11) : ldexpf((float)fraction, -10);
}

#define PLAIN(...)                                                                                 \
    { __VA_ARGS__, NULL, NULL }
#define LEVELS(at, bits, run, function)                                                            \
    { .low = {at, bits, run}, .level = function }
#define WHOLE                                                                                      \
    1, { .zero = 0 }

// clang-format off
static const block_format other_formats[] = {
    /* name, length, bytes, scale and its place, offset, codes, parts and their scales */
    {"q1_0",   128,  18, CF_F16,    0,  0, LEVELS(2, 1, 1, sign_level),         WHOLE},
    {"q2_0",    64,  18, CF_F16,    0,  0, PLAIN({2, 2, 1},   {0},          1), WHOLE},
    {"q8_1",    32,  36, CF_F16,    0,  0, PLAIN({4, 8, 1},   {0},     SIGNED), WHOLE},
    {"q2_k",   256,  84, CF_F16,   80, -1, PLAIN({16, 2, 32}, {0},          0), 16, PLAIN({0, 4, 16}, {0}, 0)},
    {"q3_k",   256, 110, CF_F16,  108,  0, PLAIN({32, 2, 32}, {0, 1, 32},   4), 16, PLAIN({96, 4, 8}, {104, 2, 4}, 32)},
    {"q8_k",   256, 292, CF_F32,    0,  0, PLAIN({4, 8, 1},   {0},     SIGNED), WHOLE},
    {"iq4_nl",  32,  18, CF_F16,    0,  0, LEVELS(2, 4, 16, uneven_level),      WHOLE},
    {"iq4_xs", 256, 136, CF_F16,    0,  0, LEVELS(8, 4, 16, uneven_level),       8, PLAIN({4, 4, 1}, {2, 2, 1}, 32)},
    {"tq1_0",  256,  54, CF_F16,   52,  0, {.zero = 1, .read = read_ternary},   WHOLE},
    {"tq2_0",  256,  66, CF_F16,   64,  0, PLAIN({0, 2, 32},  {0},          1), WHOLE},
    {"mxfp4",   32,  17, CF_BOOL,   0,  0, LEVELS(1, 4, 16, f4_level),           1, LEVELS(0, 8, 1, e8m0_level)},
    {"nvfp4",   64,  36, CF_BOOL,   0,  0, LEVELS(4, 4, 8, f4_level),            4, LEVELS(0, 8, 1, e4m3_level)},
};
// clang-format on

/* One of the formats that products take. */
static block_format describe(const cf_block_format *f) {
    block_format format = {f->name,
                           f->length,
                           f->bytes,
                           CF_F16,
                           f->scale_at,
                           0,
                           PLAIN(f->low, f->high, f->is_signed ? SIGNED : f->zero),
                           WHOLE};
    if (f->scaling == CF_SCALED_OFFSET) format.offset_sign = 1;
    if (f->scaling == CF_SCALED_SIXES) {
        format.offset_sign = -1;
        format.parts = 8;
        format.part_scales.read = read_sixes;
    } else if (f->scaling == CF_SCALED_BYTES) {
        format.parts = 16;
        format.part_scales = (numbers){.low = {f->scale_at - 16, 8, 1}, .zero = SIGNED};
    }
    return format;
}

/* It has no name if there is none. */
static block_format find_format(const char *name) {
    if (cf_gguf_format(name)) return describe(cf_gguf_format(name));
    for (size_t i = 0; name && i < CF_COUNT(other_formats); i++)
        if (strcmp(other_formats[i].name, name) == 0) return other_formats[i];
    return (block_format){0};
}

/* As f32; NULL if the format has no such list. */
static cf_tensor *read_numbers(cf_tensor *blocks, const numbers *list, int count) {
    if (!list->read && !list->low.bits) return NULL;
    cf_tensor *codes = list->read ? list->read(blocks) : read_planes(blocks, list->low, count);
    if (list->high.bits)
        codes = with_high_bits(codes, list->low.bits, read_planes(blocks, list->high, count));
    if (list->zero == SIGNED) return cf_as(cf_bitcast(codes, CF_I8), CF_F32);
    if (!list->level) return cf_sub(cf_as(codes, CF_F32), cf_int(list->zero));
    float levels[256];
    for (int code = 0; code < 1 << list->low.bits; code++)
        levels[code] = list->level(code);
    return cf_select(cf_from_data(blocks->device, CF_F32, CF_DIMS(1 << list->low.bits), levels), 0,
                     codes);
}

static cf_tensor *read_float(cf_tensor *blocks, int at, cf_dtype dtype) {
    cf_tensor *word =
        cf_pack_codes(part_of(blocks, 1, at, cf_dtypes[dtype].size), 1, 256, 1, CF_U32);
    return cf_as(cf_bitcast(dtype == CF_F16 ? cf_as(word, CF_U16) : word, dtype), CF_F32);
}

/* As [blocks, parts, 1]. Either may be NULL. */
static cf_tensor *for_each_part(cf_tensor *whole, cf_tensor *parts, int first, int count) {
    if (parts) parts = part_of(parts, 1, first, count);
    return insert_axis(whole && parts ? cf_mul(whole, parts) : whole ? whole : parts, 2);
}

static cf_tensor *decode(cf_tensor *blocks, const block_format *f) {
    if (blocks->status != CF_OK) return blocks;
    cf_tensor *codes = read_numbers(blocks, &f->codes, f->length);
    cf_tensor *parts =
        read_numbers(blocks, &f->part_scales, f->offset_sign ? 2 * f->parts : f->parts);
    cf_tensor *scale = f->scale == CF_BOOL ? NULL : read_float(blocks, f->scale_at, f->scale);
    cf_tensor *y = cf_mul(for_each_part(scale, parts, 0, f->parts),
                          split_axis(codes, 1, CF_DIMS(f->parts, f->length / f->parts)));
    if (!f->offset_sign) return y;
    cf_tensor *offset =
        for_each_part(read_float(blocks, f->scale_at + 2, CF_F16), parts, f->parts, f->parts);
    return f->offset_sign > 0 ? cf_add(y, offset) : cf_sub(y, offset);
}

static cf_tensor *dequantize(cf_tensor *bytes, const char *format) {
    const char *name = "dequantize_packed";
    if (cf_check_operand(name, "the bytes", bytes, CF_TAKES_INT, 1, CF_MAX_RANK) != CF_OK)
        return cf_poison_last();
    if (bytes->dtype != CF_U8)
        return cf_poison(CF_ERR_DTYPE, "%s: the bytes must be u8, not %s", name,
                         cf_describe(bytes).text);
    const block_format f = find_format(format);
    if (!f.name)
        return cf_poison(CF_ERR_UNSUPPORTED, "%s: the format '%.200s' is not implemented", name,
                         format ? format : "");
    if (extent_of(bytes, -1) % f.bytes)
        return cf_poison(CF_ERR_SHAPE, "%s: the rows of %s are not whole blocks of %d bytes", name,
                         cf_describe(bytes).text, f.bytes);
    dim_list shape = {0};
    append_all(&shape, extents_of(bytes, 0, rank_of(bytes) - 1));
    append(&shape, cf_product_of(CF_DIMS(extent_of(bytes, -1) / f.bytes, f.length)));
    cf_tensor *blocks = cf_reshape(bytes, CF_DIMS(bytes->size / f.bytes, f.bytes));
    return cf_reshape(decode(blocks, &f), as_dims(&shape));
}

cf_tensor *cf_dequantize_packed(cf_tensor *bytes, const char *format) {
    cf_composite op = cf_composite_begin();
    return cf_composite_end(op, dequantize(bytes, format));
}
