/* Large blocks of pages, which stay mapped after they are given back, within a budget. */
#ifndef CF_CORE_POOL_H
#define CF_CORE_POOL_H

#include <stddef.h>

/* At least *bytes, which becomes the block's real size. NULL on failure, with the error set. */
void *cf_pool_take(size_t *bytes);
void cf_pool_give(void *block, size_t bytes);

#endif
