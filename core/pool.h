/* Large blocks of pages, which stay mapped after they are given back, within a budget. */
#ifndef CF_CORE_POOL_H
#define CF_CORE_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a block of this size should come from here. AddressSanitizer cannot see an overrun inside
 * pooled pages, so under it none does. */
static inline bool cf_pool_suits(size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    bytes = 0;
#endif
    return bytes >= 96 << 10 && bytes <= PTRDIFF_MAX;
}

/* At least *bytes, which becomes the block's real size. NULL on failure, with the error set. */
void *cf_pool_take(size_t *bytes);
void cf_pool_give(void *block, size_t bytes);

#endif
