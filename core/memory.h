/* The one allocator interface: jemalloc where the build has it, libc elsewhere. */
#ifndef CF_CORE_MEMORY_H
#define CF_CORE_MEMORY_H

#include "castfuse/base.h"

enum { CF_ALIGNMENT = 64 };

/* Each returns NULL on failure, having set the error as cf_fail does. cf_free frees them all. */
void *cf_malloc(size_t bytes);
void *cf_calloc(size_t count, size_t size);
void *cf_malloc_aligned(size_t bytes); /* To CF_ALIGNMENT. */
void *cf_realloc(void *memory, size_t bytes);

/* Returns to the system what our own allocator keeps of freed memory. The C library's is the
 * host's. */
void cf_purge_allocator(void);

/* Makes room for `needed` items in the array at *items (a T **), doubling *capacity as it goes. */
cf_status cf_reserve(void *items, size_t *capacity, size_t needed, size_t item_size);

/* For tests: the nth allocation from now fails, counting from 1; 0 turns that off. Returns how many
 * were still to go, so 0 means that the previous failure was reached. */
int64_t cf_fail_allocation(int64_t nth);

/* Counts one allocation that is made by other means, and says whether it is the one to fail. */
bool cf_allocation_fails(void);

static inline size_t cf_align(size_t bytes) {
    return (bytes + CF_ALIGNMENT - 1) & ~(size_t)(CF_ALIGNMENT - 1);
}

#endif
