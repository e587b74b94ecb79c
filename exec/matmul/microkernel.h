/* The microkernels, which are rows of one table for each instruction set (microkernels_isa.c). */
#ifndef CF_EXEC_MATMUL_MICROKERNEL_H
#define CF_EXEC_MATMUL_MICROKERNEL_H

#include "exec/matmul/kernels.h"
#include "exec/threads.h"

/* How the right operand reaches a microkernel. */
typedef enum {
    /* A panel in the dtype of the sums, which is in cache or soon will be. */
    CF_LAYOUT_PANEL,
    /* The same, but neither b nor c is touched past the strip's columns. So a small matrix can be
     * read where it lies, and the sums can go straight to the result. */
    CF_LAYOUT_RAGGED,
    /* Lines in their stored dtype, straight from memory, for a single tile. The microkernel
     * prefetches the line `ahead.step` bytes past each one that it reads. */
    CF_LAYOUT_STORED,
    /* A panel of i8 with four of k in each lane. A left operand of i16 holds unsigned bytes, with
     * each four in the order 0, 2, 1, 3. */
    CF_LAYOUT_VNNI,
    /* A panel of bf16 with two of k in each lane, the first in the high half. The left operand's
     * pairs are in that order too. */
    CF_LAYOUT_PAIRS,
    /* Lines of the sums' dtype that lie at `b_offsets`. */
    CF_LAYOUT_PLANES,
    /* As a panel, for a depthwise convolution: the left operand has an element for each column.
     * For bytes, each two vectors of a line and of `start` are the even columns and then the odd
     * ones, and a weight is the i16 in that half of its lane, with 0 in the other. */
    CF_LAYOUT_CHANNELS
} cf_panel_layout;

/* Under one panel of up to a cache line, a lone row has so few sums that it waits on them. */
enum { CF_ROW_PANELS = 4 };

/* c = start + a * b, or c += a * b, for part of one panel. Line l of b meets row i of a at
 * a_rows[i] + a_offsets[l]. Unless it is ragged, both b and c have room for the whole vectors that
 * the microkernel takes. */
typedef struct {
    const char *const *a_rows;
    const int64_t *a_offsets, *b_offsets;
    cf_lines b;
    cf_target c;
    int64_t rows, cols, depth;
    bool resume;
    const char *start; /* A line, or NULL for zeros. */
    int64_t a_skip;    /* Added to each row's address, for CF_LAYOUT_CHANNELS. */
    /* Unless 0, a lone row in CF_LAYOUT_STORED takes CF_ROW_PANELS panels, this far apart. */
    int64_t panel_step;
    cf_ahead ahead;
} cf_strip;

typedef struct {
    cf_dtype a, b, sum; /* In the VNNI layout, b is the widest that it takes. */
    cf_panel_layout layout;
    unsigned needs; /* cf_cpu_feature bits. */
    bool narrows; /* It takes only the vectors that hold a strip's columns, not a whole panel's. */
    void (*multiply)(const cf_strip *strip);
} cf_microkernel;

typedef struct {
    int vector_bytes, panel_bytes;
    const cf_microkernel *rows;
    size_t count;
} cf_microkernel_table;

CF_ISA_DECLARE(const cf_microkernel_table, cf_microkernels);

static inline int cf_panel_bytes(cf_isa isa) {
    return CF_ISA_PICK(isa, cf_microkernels)->panel_bytes;
}

/* The first row that takes `b`, and needs no feature that the context lacks; or NULL. The caller
 * brings its left operand into the row's `a`. */
const cf_microkernel *cf_find_microkernel(const cf_context *context, cf_dtype b, cf_dtype sum,
                                          cf_panel_layout layout);

#endif
