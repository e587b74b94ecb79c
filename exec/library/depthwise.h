/* The vectorised steps of a depthwise convolution.
 *
 * A band of a plane's rows is staged with its padding. Under a stride of 2, a staged row has its
 * even columns and then its odd ones. So every tap is a contiguous load at a fixed distance. */
#ifndef CF_EXEC_LIBRARY_DEPTHWISE_H
#define CF_EXEC_LIBRARY_DEPTHWISE_H

#include "core/cpu.h"

/* Rows of the result that are summed at once, and the most lanes that a vector has. */
enum { CF_DEPTHWISE_ROWS = 4, CF_DEPTHWISE_LANES = 16 };

/* How staged rows lie, in bytes. Each half has room for a vector more than it holds. */
typedef struct {
    int64_t width;   /* Of the input, in elements. */
    int64_t stride;  /* 1 or 2. */
    int64_t lead[2]; /* Where the input's first and second columns go. */
    int64_t pitch;
} cf_staging;

/* Rows of the result, from staged ones. */
typedef struct {
    char *out;
    const char *staged, *weights;
    const int64_t *offsets; /* Of each tap, in bytes. */
    int64_t taps, rows, cols;
    int64_t down;          /* Staged bytes between two rows of the result. */
    int64_t shared_height; /* The window's, if its rows too lie `down` apart; or 0. */
    float bias;
} cf_band;

typedef struct {
    /* Writes nothing but zeros over the padding. */
    void (*stage)(const cf_staging *how, char *to, const char *from, int64_t rows);
    void (*convolve)(const cf_band *band);
} cf_depthwise_kernels;

CF_ISA_DECLARE(const cf_depthwise_kernels, cf_depthwise);

#endif
