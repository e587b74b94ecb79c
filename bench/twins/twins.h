/* The chains of rows/chains.c, fused by hand with intrinsics. Each rounds where its graph does,
 * sums in the same order, and uses the library's polynomials, so it gives the same bits. */
#ifndef CF_BENCH_TWINS_TWINS_H
#define CF_BENCH_TWINS_TWINS_H

#include "core/cpu.h"

typedef enum {
    CHAIN_NORMALIZE,
    CHAIN_BIAS_GELU,
    CHAIN_SWIGLU,
    CHAIN_REQUANTIZE,
    CHAIN_CAST_LADDER,
    CHAIN_ADAM,
    CHAIN_ADD_RMSNORM,
    CHAIN_MASKED_SOFTMAX,
    CHAIN_COUNT
} chain_id;

enum { TWIN_COLUMNS = 1024 };

/* Computes the elements from `begin` to `end`, which are whole rows. */
typedef void twin_fn(const void *const *in, void *const *out, int64_t begin, int64_t end);

/* Those for data in memory prefetch it. The baseline build has none. */
typedef struct {
    twin_fn *in_cache, *in_memory;
} twin_table[CHAIN_COUNT];

CF_ISA_DECLARE(const twin_table, twins);

#endif
