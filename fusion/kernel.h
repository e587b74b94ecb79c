/* A fused kernel, bound to its extents and strides.
 *
 * Its elements form a batch of p x q matrices, which run a block at a time. An elementwise kernel
 * is one loop over the block. A row kernel reduces along q: its blocks hold whole rows, and it
 * runs several stages on one while it is in cache, with what they hand on kept in scratch
 * memory. */
#ifndef CF_FUSION_KERNEL_H
#define CF_FUSION_KERNEL_H

#include "fusion/term.h"
#include "graph/walk.h"

/* A reduction has one order, in which an element's place depends on its index alone. A row is cut
 * into parts, whose results are reduced as a row in turn. A part's chunks are combined in sequence,
 * and a chunk runs through the lanes of a REDUCE (fusion/ir.h). */
enum { CF_ROW_CHUNK = 4096, CF_ROW_PART = 65536 };

/* The vectors run across rows that are short, or that have many others interleaved with them. Then
 * each lane of a REDUCE is a row of accumulators, so this choice changes no bit. */
enum { CF_FEW_LANES = 16 };

static inline bool cf_reduces_across(int64_t extent, int64_t inner) {
    return extent < CF_FEW_LANES || inner >= CF_FEW_LANES;
}

typedef enum {
    CF_HOME_MEMORY,  /* A node's storage. */
    CF_HOME_GATHER,  /* Nowhere: it is gathered into its buffer, a block at a time. */
    CF_HOME_SCRATCH, /* The thread's own, for one block. */
    CF_HOME_PRODUCT, /* The tile that a matmul has just finished. */
    CF_HOME_WEIGHTS  /* The part of an operand that a matmul is about to read. */
} cf_home;

/* One argument of a stage's loop. */
typedef struct {
    uint8_t home, dtype;
    uint8_t access; /* cf_access */
    bool written;
    /* Its strides are not those that a loop takes, so it is copied through scratch. */
    bool buffered;
    bool repeats;      /* It is buffered, and the same in every block. */
    uint8_t reduction; /* For an accumulator, the op whose identity it starts at; or 0. */
    /* If not 0, it is so many rows of accumulators, which take the block's q in rotation. They are
     * folded into the row of totals at `totals`, in the thread's scratch. */
    uint8_t lanes;
    size_t totals;
    int node;                     /* Whose storage it is in, for CF_HOME_MEMORY. */
    const struct cf_call *gather; /* For CF_HOME_GATHER. Its walks are over that result. */
    int64_t offset;               /* In elements. */
    cf_walk batch, p, q;          /* Outside CF_HOME_MEMORY, they count from the block's corner. */
    int64_t part_stride;          /* Between the results for one part of a long row and the next. */
    size_t scratch;               /* Where it lives, or is buffered, in the thread's scratch. */
} cf_operand;

typedef enum {
    CF_STAGE_ALONG,  /* The loop's rows are p and its columns are q. */
    CF_STAGE_ACROSS, /* Its rows are q and its columns are p. */
    CF_STAGE_PER_ROW /* One value for each p, as a single row. */
} cf_stage_kind;

typedef struct {
    cf_stage_kind kind;
    int loop;     /* Its index among all the plan's stages. */
    bool streams; /* It reaches, in place, memory that no other block does. */
    bool copies;  /* It only moves its first operand to its second, and just one is buffered. */
    cf_term *terms;
    int term_count;
    cf_operand *args;
    int arg_count;
} cf_stage;

typedef struct {
    int64_t batch, p, q;
    int64_t block_p, block_q;
    int64_t chunk_q; /* How much of a block's q one call of a loop covers. */
    /* If not 0, rows are so short that a loop takes this many as one, and `joined_block` a call. */
    int32_t joined, joined_block;
    cf_stage *stages;
    int stage_count;
    bool reduces;
    bool rounds_half;     /* One of its ops gives an f16 that may have overflowed. */
    size_t scratch_bytes; /* For each thread, besides what its loops ask for. */
    int64_t nanoseconds;  /* A rough guess at the time on one thread. */
    bool streaming;       /* It moves more than a cache holds. */
} cf_kernel;

#endif
