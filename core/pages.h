/* Memory straight from the system. */
#ifndef CF_CORE_PAGES_H
#define CF_CORE_PAGES_H

#include <stddef.h>

enum { CF_HUGE_PAGE = 2 << 20 };

/* Zeros, in huge pages as far as they fit, for munmap to free. `flags` are added to mmap's. NULL on
 * failure, with no error set. */
void *cf_pages_map(size_t bytes, int flags);

/* Moves such a mapping to the start of a longer one, with the pages that it has. On failure it is
 * unmapped, and the result is NULL. */
void *cf_pages_grow(void *start, size_t bytes, size_t new_bytes);

/* Lets the system have the whole pages in a range. Those of a file come back from it when they are
 * read, and others as zeros. */
void cf_pages_drop(const void *start, size_t bytes);

#endif
