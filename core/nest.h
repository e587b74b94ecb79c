/* The loops that this thread is recording inside. A loop that is a step and one that is recorded an
 * iteration at a time both count, so that a random op draws the same values in either. */
#ifndef CF_CORE_NEST_H
#define CF_CORE_NEST_H

#include "castfuse/tensor.h"

/* docs/limits.md states this. Planning and running recurse this deep. */
enum { CF_MOST_LOOP_DEPTH = 128 };

/* A random op adds to its seed each loop's position times that loop's cf_seed_stride. */
typedef struct {
    int depth;
    int guarded_depth; /* Of the innermost loop that is a step and may never run its body, or 0. */
    uint64_t known_offset; /* From the positions that are known while recording. */
    cf_tensor *offset;     /* From the rest: a u64 of rank 0, borrowed; or NULL. */
} cf_nest;

cf_nest cf_current_nest(void);

/* Returns the one before, which the caller puts back. */
cf_nest cf_nest_swap(cf_nest nest);

/* Odd, and unrelated from one depth to the next. */
uint64_t cf_seed_stride(int depth);

#endif
