/* The vectorised steps of attention over a range of keys. Keys and values are f32, f16 or bf16, and
 * are widened in registers. */
#ifndef CF_EXEC_LIBRARY_ATTEND_H
#define CF_EXEC_LIBRARY_ATTEND_H

#include "castfuse/dtype.h"
#include "core/cpu.h"

enum {
    CF_ATTEND_TILE_ROWS = 6,
    CF_ATTEND_MOST_LANES = 16,
    CF_ATTEND_WIDEST_PANEL = 4 * CF_ATTEND_MOST_LANES
};

/* sums = a @ b, or sums += a @ b, along k in sequence. Pitches are in bytes. */
typedef struct {
    char *sums; /* Each row has room for whole vectors. */
    const char *a, *b;
    int64_t sums_pitch, a_pitch, b_pitch;
    int64_t rows, cols, k; /* At most CF_ATTEND_TILE_ROWS rows. */
    intptr_t ahead;        /* How far from each part of b to prefetch. */
    cf_dtype dtype;        /* Of b. */
    bool adds;
} cf_attend_tile;

typedef struct {
    int panel_keys;
    /* Makes `panel` [depth, panel_keys], in the keys' own dtype. `depth` is a multiple of
     * depth_step. */
    void (*transpose)(char *panel, const char *keys, int64_t pitch, int64_t depth, cf_dtype dtype);
    int depth_step;
    void (*multiply)(const cf_attend_tile *tile);
    /* Multiplies in place, and returns the largest product or -FLT_MAX. It passes over NaN. */
    float (*scale)(float *row, int64_t count, float factor);
} cf_attend_kernels;

CF_ISA_DECLARE(const cf_attend_kernels, cf_attend);

#endif
