/* Memory straight from the system. */
#ifndef CF_CORE_PAGES_H
#define CF_CORE_PAGES_H

#include <stddef.h>

enum { CF_HUGE_PAGE = 2 << 20 };

/* Zeros, in huge pages as far as they fit, for munmap to free. `flags` are added to mmap's. NULL on
 * failure, with no error set. */
void *cf_pages_map(size_t bytes, int flags);

/* Lets the system have the whole pages in a range. Those of a file come back from it when they are
 * read, and others as zeros. */
void cf_pages_drop(const void *start, size_t bytes);

#endif
