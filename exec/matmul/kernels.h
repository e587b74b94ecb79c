/* The loops that lay operands out for the microkernels. They are built once for each instruction
 * set.
 *
 * A panel is a strip of the right operand a few vectors wide, stored as one line for each k. A tile
 * is a few rows of the result under one panel, and stays in registers while k runs. */
#ifndef CF_EXEC_MATMUL_KERNELS_H
#define CF_EXEC_MATMUL_KERNELS_H

#include "core/cpu.h"
#include "core/dtype.h"

enum { CF_TILE_ROWS = 6, CF_NARROW_TILE_ROWS = 8 }; /* Under a whole panel, and a narrower one. */
enum { CF_MAX_PANEL_BYTES = 256, CF_CACHE_LINE = 64 };

/* How far a lone tile prefetches in a packed panel. */
enum { CF_STREAM_AHEAD_BYTES = 4096 };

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

/* These convert exactly. They round each line that they write up to whole vectors, with zeros. */
typedef struct {
    void (*widen)(cf_target to, cf_lines from, int64_t lines, int64_t count);
    /* Writes `count` lines of `lines` elements, of a 32-bit dtype. */
    void (*transpose)(cf_target to, cf_lines from, int64_t lines, int64_t count);
} cf_widen_kernels;

/* Sums wrap. Lines are `line_bytes` long, which is a number of whole vectors. */
typedef struct {
    /* From a panel of i32, which `bias` brings into i8's range, to the VNNI layout. */
    void (*pack_panel)(char *to, const char *panel, int64_t depth, int line_bytes, int32_t bias);
    /* Adds to the line `sums`. */
    void (*sum_columns)(char *sums, const char *panel, int64_t lines, int line_bytes);
    void (*scale_line)(char *to, const char *line, int line_bytes, uint32_t factor);
    /* Takes the line `zeros` from each line of a whole panel of i32, and puts their sum after them,
     * all in the layout of channels. */
    void (*centre_panel)(char *panel, int64_t lines, const char *zeros);
    /* Keeps the low byte of each. */
    void (*narrow_row)(char *to, const int32_t *row, int64_t count);
    /* Writes whole vectors of bytes `as` a microkernel's left operand, with 128 added or taken away
     * if that changes the sign. */
    void (*convert_row)(char *to, cf_dtype as, const char *bytes, int64_t count, bool is_signed);
    /* Copies `count` bytes from `offset` past each of `rows`, and up to a vector more. */
    void (*gather_runs)(cf_target to, const char *const *rows, int64_t row_count, int64_t offset,
                        int64_t count);
    /* Adds two outer products to the vectors of c that hold its first `line_bytes`. */
    void (*add_outer)(cf_target c, int64_t rows, int line_bytes, const uint32_t *const by_row[2],
                      const char *const by_column[2]);
} cf_byte_kernels;

/* A bf16 is tiny if it is not 0, and below 2^-56 in size. */
typedef struct {
    /* From a panel of f32, with an even depth, to the layout of pairs. */
    void (*pack_panel)(char *to, const char *panel, int64_t depth, int line_bytes);
    bool (*has_tiny)(const char *vectors, int64_t bytes);
    /* Writes whole vectors of each row with its pairs swapped, and says whether any value is tiny.
     */
    bool (*swap_pairs)(cf_target to, const char *const *rows, int64_t row_count, int64_t count);
} cf_pair_kernels;

CF_ISA_DECLARE(const cf_pair_kernels, cf_pairs);
CF_ISA_DECLARE(const cf_byte_kernels, cf_bytes);
CF_ISA_DECLARE(const cf_widen_kernels, cf_widening);

#endif
