/* The vectorised step of a pool along planes. It runs twice for a band: down the input into staged
 * rows, and then across those into the result. */
#ifndef CF_EXEC_LIBRARY_POOL_H
#define CF_EXEC_LIBRARY_POOL_H

#include "core/cpu.h"

/* The most taps along an axis, and the fewest columns: no vector has more lanes. */
enum { CF_POOL_TAPS = 16, CF_POOL_COLUMNS = 16 };

/* Element (i, j) of the result folds the taps from `in + i * in_pitch`, at column `j * stride`.
 * Under a stride of 2, it may read one column more. Pitches and steps are in bytes. */
typedef struct {
    char *out;
    const char *in;
    int64_t out_pitch, in_pitch, rows, cols;
    int64_t taps, tap_step, stride;
    bool largest; /* Or else their sum, in the order of a reduction. */
} cf_folding;

typedef struct {
    void (*fold)(const cf_folding *job);
} cf_pool_kernels;

CF_ISA_DECLARE(const cf_pool_kernels, cf_plane_pool);

#endif
