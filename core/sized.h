/* Public structs that start with their `size`, so that a release can add fields at their end. */
#ifndef CF_CORE_SIZED_H
#define CF_CORE_SIZED_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The size that a struct had while `field` was its last. */
#define CF_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Copies a caller's struct over `own`, which holds the defaults and keeps those of any field that
 * the caller was built without. `given` may be NULL. False if it is smaller than `first_size`, that
 * of the struct's first release. */
static inline bool cf_read_sized(void *own, const void *given, size_t first_size) {
    if (!given) return true;
    size_t own_size = *(const size_t *)own, size = *(const size_t *)given;
    if (size < first_size) return false;
    memcpy((size_t *)own + 1, (const size_t *)given + 1,
           (size < own_size ? size : own_size) - sizeof size);
    return true;
}

#endif
