/* The inner loops of the matrix product, which are built once for each instruction set.
 *
 * A panel is a strip of the right operand a few vectors wide, stored as one line for each k. A tile
 * is a few rows of the result under one panel, and stays in registers while k runs. */
#ifndef CF_EXEC_MATMUL_KERNELS_H
#define CF_EXEC_MATMUL_KERNELS_H

#include "core/cpu.h"
#include "core/dtype.h"

enum { CF_TILE_ROWS = 6, CF_MAX_PANEL_BYTES = 256, CF_CACHE_LINE = 64 };

/* Widening may write up to this far past the end of a line. */
enum { CF_SPARE_BYTES = 2 * CF_CACHE_LINE };

/* Evenly spaced runs of elements. Strides and offsets in this folder count bytes. */
typedef struct {
    const char *data;
    int64_t stride;
    cf_dtype dtype;
} cf_lines;

typedef struct {
    char *data;
    int64_t stride;
    cf_dtype dtype;
} cf_target;

/* Memory to prefetch while computing. Each of the first `tiles` tiles starts `tile_step` after the
 * one before, and moves on by `step` for each k. These addresses need not be valid. */
typedef struct {
    uintptr_t start;
    int64_t step, tile_step, tiles;
} cf_ahead;

/* Lines of a panel of block-quantised weights. Each starts with what holds the first k. */
typedef struct {
    const char *words;  /* 32 / bits elements to a lane, low bits first. */
    const char *scales; /* f32, a line for each block. */
    const char *zeros;  /* Likewise, or NULL for the middle of the range. */
    int bits;
    int64_t block, left_in_block; /* Multiples of 16. */
    int64_t depth;
} cf_coded_panel;

/* c = a * b, or c += a * b, for part of one panel. Element (i, k) of a is at a_rows[i] +
 * a_offsets[k]. Both b and c have room for a whole panel's width. */
typedef struct {
    const char *const *a_rows;
    const int64_t *a_offsets;
    cf_lines b;
    cf_target c;
    int64_t rows, cols, depth;
    bool resume;
    cf_ahead ahead;
    const cf_coded_panel *coded; /* In place of b, if b's dtype is u4. */
} cf_strip;

typedef struct {
    int panel_bytes;
    /* For a b that is in cache, or soon will be. Its dtype is c's; or else u8, and then each step
     * of k is a quad: four signed bytes of a times four unsigned ones in each lane of b. */
    void (*multiply)(const cf_strip *strip);
    /* For one f32 tile, and an f32, f16, bf16 or u4 b that comes straight from memory. It
     * prefetches the line `ahead.step` bytes past each one of b that it reads. */
    void (*stream)(const cf_strip *strip);
    /* Whether the sum of the first two products of a quad, or of the last two, stops at 16 bits. */
    bool (*saturates)(void);
} cf_tile_kernels;

/* These convert exactly. They round each line that they write up to whole vectors, with zeros. */
typedef struct {
    void (*widen)(cf_target to, cf_lines from, int64_t lines, int64_t count);
    /* Writes `count` lines of `lines` elements, of a 32-bit dtype. */
    void (*transpose)(cf_target to, cf_lines from, int64_t lines, int64_t count);
    /* Writes a panel of f32, with its depth rounded up to whole words. */
    void (*dequantize)(char *to, const cf_coded_panel *from);
} cf_widen_kernels;

enum { CF_OUTLIER_ROW_BITS = 8, CF_OUTLIER_K_BITS = 11 };

/* An element of the left operand that the kernel for quads cannot take. */
typedef struct {
    unsigned row : CF_OUTLIER_ROW_BITS, k : CF_OUTLIER_K_BITS;
    signed value : 13;
} cf_outlier;

typedef struct {
    const int32_t *values;
    int8_t *bytes; /* Gets each value less `centre`, or 0 for an outlier. */
    int64_t count; /* A whole number of vectors. */
    unsigned index;
    int32_t centre, pair_limit;
} cf_byte_row;

/* Panels here are of i32, or of quads. Sums wrap. */
typedef struct {
    void (*pack_quads)(char *to, const char *panel, int64_t depth, int32_t bias);
    /* Adds to the line `sums`. */
    void (*sum_columns)(char *sums, const char *quads, int64_t lines);
    int32_t (*sum_row)(const int32_t *row, int64_t count);
    /* Appends the row's outliers, and returns their end. */
    cf_outlier *(*narrow_row)(const cf_byte_row *row, cf_outlier *outliers);
    void (*add_outliers)(cf_target c, const char *quads, const cf_outlier *outliers, int64_t count);
    /* Adds two outer products to a panel's width of c. */
    void (*add_outer)(cf_target c, int64_t rows, const uint32_t *const by_row[2],
                      const char *const by_column[2]);
} cf_byte_kernels;

CF_ISA_DECLARE(const cf_byte_kernels, cf_bytes);
CF_ISA_DECLARE(const cf_tile_kernels, cf_tiles);
CF_ISA_DECLARE(const cf_widen_kernels, cf_widening);

#endif
