#include "core/nest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static _Thread_local cf_nest current;

cf_nest cf_current_nest(void) { return current; }

cf_nest cf_nest_swap(cf_nest nest) {
    cf_nest before = current;
    current = nest;
    return before;
}

uint64_t cf_seed_stride(int depth) { return XXH3_64bits(&depth, sizeof depth) | 1; }
