/* A convolution's input is never padded in memory. A task copies the band of it that its windows
 * read into the cache, with the padding, in the dtype that the microkernel takes. Every tap then
 * lies at a fixed distance from its window's corner. */
#ifndef CF_EXEC_MATMUL_BAND_H
#define CF_EXEC_MATMUL_BAND_H

#include "exec/matmul/block.h"

typedef struct {
    cf_dtype dtype;
    int step; /* The channels between two offsets; or 0 for one offset to a tap. */
} cf_band_form;

/* The channels of a pixel that a task of so many columns reads. */
static inline int64_t cf_band_channels(const cf_product *product, int64_t cols) {
    return product->mode == CF_ON_CHANNELS
               ? cols
               : cf_quotient(product->left.depth, cf_window_taps(product->windows));
}

/* 0 for a product on matrices. */
int64_t cf_band_bytes(const cf_product *product, cf_band_form form, const cf_task_size *size);

void cf_stage_band(const cf_product *product, cf_band_form form, const cf_tile *task, char *memory);

/* A band's pixels lie end to end, padding included. */
typedef struct {
    const char *pixels;
    int64_t pixel_count;
    const int64_t *offsets; /* In bytes, within a window. */
} cf_staged_band;

cf_staged_band cf_band_in(const char *memory);

/* The pixel of the band at which one of the task's windows starts. */
int64_t cf_window_corner(const cf_product *product, const char *memory, int64_t window);

/* Points `rows` at some of the task's windows, and returns the offsets within each. */
const int64_t *cf_point_at_windows(const cf_product *product, const char *memory, int64_t first,
                                   int64_t count, const char **rows);

#endif
