/* The formats of block weights that products read at their stored width. */
#ifndef CF_EXEC_MATMUL_BLOCKS_FORMATS_H
#define CF_EXEC_MATMUL_BLOCKS_FORMATS_H

#include <stdbool.h>
#include <string.h>

/* From the byte `at`, runs of `run` bytes: each gives its lowest fields first, then the next. */
typedef struct {
    int at, bits, run;
} cf_planes;

/* What a weight is, where d and m are the f16s at `scale_at`. */
typedef enum {
    CF_SCALED,           /* d * (code - zero) */
    CF_SCALED_OFFSET,    /* d * code + m */
    CF_SCALED_SIXES,     /* d * s * code - m * t, with a 6-bit s and t for each 32, after m. */
    CF_SCALED_BYTES,     /* d * s * (code - zero), with an i8 s for each 16, before d. */
    CF_SCALED_APART,     /* (code - zero) * scale. Codes lie in order, and scales in an operand. */
    CF_SCALED_WITH_ZEROS /* The same, with the zero points in another. */
} cf_scaling;

typedef struct {
    const char *name;
    int gguf_type; /* -1 if it is not one. */
    int length, bytes;
    cf_scaling scaling;
    int scale_at;
    int zero;
    bool is_signed;      /* A code is stored less its zero. */
    cf_planes low, high; /* A code's bits. */
} cf_block_format;

// clang-format off
#define CF_BLOCK_FORMATS(X) /* id, and then as above */                                            \
    X(Q4_0, "q4_0",  2,  32,  18, CF_SCALED,              0,   8, false, { 2, 4, 16}, {0})         \
    X(Q4_1, "q4_1",  3,  32,  20, CF_SCALED_OFFSET,       0,   0, false, { 4, 4, 16}, {0})         \
    X(Q5_0, "q5_0",  6,  32,  22, CF_SCALED,              0,  16, false, { 6, 4, 16}, {2, 1, 1})   \
    X(Q5_1, "q5_1",  7,  32,  24, CF_SCALED_OFFSET,       0,   0, false, { 8, 4, 16}, {4, 1, 1})   \
    X(Q8_0, "q8_0",  8,  32,  34, CF_SCALED,              0, 128, true,  { 2, 8,  4}, {0})         \
    X(Q4_K, "q4_k", 12, 256, 144, CF_SCALED_SIXES,        0,   0, false, {16, 4, 32}, {0})         \
    X(Q5_K, "q5_k", 13, 256, 176, CF_SCALED_SIXES,        0,   0, false, {48, 4, 32}, {16, 1, 32}) \
    X(Q6_K, "q6_k", 14, 256, 210, CF_SCALED_BYTES,      208,  32, false, { 0, 4, 64}, {128, 2, 32})\
    X(U2,   "u2",   -1,  32,   8, CF_SCALED_APART,        0,   2, false, { 0, 2,  4}, {0})         \
    X(U2_Z, "u2",   -1,  32,   8, CF_SCALED_WITH_ZEROS,   0,   0, false, { 0, 2,  4}, {0})         \
    X(U4,   "u4",   -1,  32,  16, CF_SCALED_APART,        0,   8, false, { 0, 4,  4}, {0})         \
    X(U4_Z, "u4",   -1,  32,  16, CF_SCALED_WITH_ZEROS,   0,   0, false, { 0, 4,  4}, {0})         \
    X(U8,   "u8",   -1,  32,  32, CF_SCALED_APART,        0, 128, false, { 0, 8,  4}, {0})         \
    X(U8_Z, "u8",   -1,  32,  32, CF_SCALED_WITH_ZEROS,   0,   0, false, { 0, 8,  4}, {0})
// clang-format on

#define CF_FORMAT_ENUM(id, ...) CF_FORMAT_##id,
typedef enum { CF_BLOCK_FORMATS(CF_FORMAT_ENUM) CF_FORMAT_COUNT } cf_format_id;

/* It is static so that a kernel, which is built for one row, sees that row as constants. */
#define CF_FORMAT_ROW(id, ...) {__VA_ARGS__},
static const cf_block_format cf_block_formats[] = {CF_BLOCK_FORMATS(CF_FORMAT_ROW)};

static inline bool cf_has_scales_apart(const cf_block_format *format) {
    return format->scaling == CF_SCALED_APART || format->scaling == CF_SCALED_WITH_ZEROS;
}

static inline bool cf_has_offset(const cf_block_format *format) {
    return format->scaling == CF_SCALED_OFFSET || format->scaling == CF_SCALED_SIXES;
}

/* NULL if none has the name. */
static inline const cf_block_format *cf_gguf_format(const char *name) {
    for (int id = 0; name && id < CF_FORMAT_COUNT; id++)
        if (cf_block_formats[id].gguf_type >= 0 && strcmp(cf_block_formats[id].name, name) == 0)
            return &cf_block_formats[id];
    return NULL;
}

/* Of cf_matmul_blocks's weights. */
static inline cf_format_id cf_format_of_bits(int bits, bool has_zeros) {
    return (bits == 2 ? CF_FORMAT_U2 : bits == 4 ? CF_FORMAT_U4 : CF_FORMAT_U8) + has_zeros;
}

#endif
