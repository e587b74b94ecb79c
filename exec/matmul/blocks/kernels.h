/* The kernels of block weights. Each is written once, and built for every format and instruction
 * set.
 *
 * A panel of them is CF_BLOCK_VECTORS vectors wide, with a column in each lane. They go through k a
 * unit at a time: 32 weights of each column, which meet one block of 8-bit activations. */
#ifndef CF_EXEC_MATMUL_BLOCKS_KERNELS_H
#define CF_EXEC_MATMUL_BLOCKS_KERNELS_H

#include "exec/matmul/blocks/formats.h"
#include "exec/matmul/kernels.h"

/* A sum waits for its last multiply-add, so a lone row needs four to keep the core busy. */
enum { CF_BLOCK_VECTORS = 4 };
enum { CF_UNIT = 32, CF_BLOCK_TILE_ROWS = 4, CF_MOST_STREAMED_ROWS = 6 };

/* The vectors that a quantised unit takes, with another unit in each lane; and the most lines that
 * an expanded unit of weights does. */
enum { CF_QUANTIZED_FIELDS = 12, CF_MOST_EXPANDED_LINES = 18 };

/* A range of k of one panel, from the start of a stored block. */
typedef struct {
    const char *data; /* As layout.h says, or lines of words where the scales are apart. */
    int64_t depth;    /* Whole units; or for f32 activations and scales apart, halves. */
    const char *scales, *zeros; /* Lines of f32, if they are apart. */
    int64_t block,
        left_in_block; /* How much of k a line of them serves, and the first still does. */
} cf_block_panel;

/* With f32 activations. Sums are lines of a panel's width, which the kernels add to. */
typedef struct {
    void (*stream_row)(const cf_block_panel *weights, const char *a, char *sums);
    /* CF_BLOCK_TILE_ROWS rows. */
    void (*stream_tile)(const cf_block_panel *weights, cf_lines a, cf_target sums);
    /* CF_MOST_STREAMED_ROWS rows. */
    void (*stream_tall_tile)(const cf_block_panel *weights, cf_lines a, cf_target sums);
    /* Writes as many of the f32 microkernels' panels as it is wide, one after another. */
    void (*dequantize)(const cf_block_panel *weights, char *to);
} cf_float_block_kernels;

/* Tiles under one expanded panel. */
typedef struct {
    const char *expanded;
    int64_t units;
    cf_lines a; /* A line for each vector's worth of rows. */
    cf_target sums;
    int64_t rows; /* A multiple of CF_BLOCK_TILE_ROWS. */
    uintptr_t ahead;
    int64_t
        ahead_step; /* It prefetches from `ahead`, so much further on for each unit of a tile. */
} cf_block_strip;

/* With 8-bit activations. */
typedef struct {
    /* Takes `units` units from each of a vector's worth of lines of f32, a line to a lane. */
    void (*quantize)(char *to, cf_lines from, int64_t units);
    /* Here the lanes of `a` are consecutive units of one row. */
    void (*stream_row)(const cf_block_panel *weights, const char *a, char *sums);
    void (*expand)(const cf_block_panel *weights, char *to);
    void (*multiply)(const cf_block_strip *strip);
} cf_byte_block_kernels;

typedef struct {
    unsigned
        needs; /* cf_cpu_feature bits. The first row that fits is taken, and the last has none. */
    cf_byte_block_kernels by_format[CF_FORMAT_COUNT];
} cf_byte_block_row;

typedef const cf_float_block_kernels *const cf_float_block_table;
typedef const cf_byte_block_row *const cf_byte_block_table;
CF_ISA_DECLARE(cf_float_block_table, cf_float_blocks);
CF_ISA_DECLARE(cf_byte_block_table, cf_byte_blocks);

#endif
