/* A bounded, thread-safe map from bytes to reference-counted values, which forgets the least
 * recently used. It finds by xxHash and confirms by comparing, so a collision cannot run the wrong
 * code. Fill in the first three fields and zero the rest. */
#ifndef CF_CORE_CACHE_H
#define CF_CORE_CACHE_H

#include <stddef.h>

enum { CF_CACHE_BUCKETS = 512 };

typedef struct cf_cache {
    size_t budget; /* The most that the entries' costs may add up to. */
    void (*retain)(void *value);
    void (*release)(void *value);
    size_t cost;
    struct cf_cache_entry *newest, *oldest, *buckets[CF_CACHE_BUCKETS];
} cf_cache;

/* Returns a new reference, or NULL. */
void *cf_cache_find(cf_cache *cache, const void *key, size_t key_bytes);

/* Keeps a reference of its own. With no memory for it, or no room in the budget, it keeps nothing.
 */
void cf_cache_add(cf_cache *cache, const void *key, size_t key_bytes, void *value, size_t cost);

void cf_cache_clear(cf_cache *cache);

#endif
