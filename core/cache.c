#include "core/cache.h"

#include "core/lock.h"
#include "core/memory.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct cf_cache_entry {
    struct cf_cache_entry *newer, *older, *next; /* `next` is in its bucket. */
    uint64_t hash;
    void *value;
    size_t cost, key_bytes;
    char key[];
} entry;

static entry **slot_of(cf_cache *cache, uint64_t hash, const void *key, size_t key_bytes) {
    entry **slot = &cache->buckets[hash % CF_CACHE_BUCKETS];
    while (*slot && ((*slot)->hash != hash || (*slot)->key_bytes != key_bytes ||
                     (key_bytes && memcmp((*slot)->key, key, key_bytes) != 0)))
        slot = &(*slot)->next;
    return slot;
}

static void unlink_entry(cf_cache *cache, entry *e) {
    *(e->newer ? &e->newer->older : &cache->newest) = e->older;
    *(e->older ? &e->older->newer : &cache->oldest) = e->newer;
}

static void make_newest(cf_cache *cache, entry *e) {
    e->newer = NULL;
    e->older = cache->newest;
    *(e->older ? &e->older->newer : &cache->oldest) = e;
    cache->newest = e;
}

/* Returns the evicted entries as a list, to be released once the lock is not held. */
static entry *evict(cf_cache *cache, size_t budget) {
    entry *evicted = NULL;
    while (cache->cost > budget) {
        entry *e = cache->oldest;
        unlink_entry(cache, e);
        *slot_of(cache, e->hash, e->key, e->key_bytes) = e->next;
        cache->cost -= e->cost;
        e->next = evicted;
        evicted = e;
    }
    return evicted;
}

static void release_entries(const cf_cache *cache, entry *list) {
    for (entry *next; list; list = next) {
        next = list->next;
        cache->release(list->value);
        cf_free(list);
    }
}

void *cf_cache_find(cf_cache *cache, const void *key, size_t key_bytes) {
    uint64_t hash = XXH3_64bits(key, key_bytes);
    cf_lock(CF_LOCK_CACHE);
    entry *e = *slot_of(cache, hash, key, key_bytes);
    void *value = e ? e->value : NULL;
    if (e) {
        cache->retain(value);
        unlink_entry(cache, e);
        make_newest(cache, e);
    }
    cf_unlock(CF_LOCK_CACHE);
    return value;
}

void cf_cache_add(cf_cache *cache, const void *key, size_t key_bytes, void *value, size_t cost) {
    if (cost == 0) cost = 1; /* Or nothing would bound the number of entries. */
    entry *e = cost <= cache->budget ? cf_malloc(sizeof *e + key_bytes) : NULL;
    if (!e) return;
    *e = (entry){
        .hash = XXH3_64bits(key, key_bytes), .value = value, .cost = cost, .key_bytes = key_bytes};
    if (key_bytes) memcpy(e->key, key, key_bytes);
    cache->retain(value);

    cf_lock(CF_LOCK_CACHE);
    entry **slot = slot_of(cache, e->hash, key, key_bytes), *unwanted = e;
    if (!*slot) {
        *slot = e;
        make_newest(cache, e);
        cache->cost += cost;
        unwanted = evict(cache, cache->budget);
    }
    cf_unlock(CF_LOCK_CACHE);
    release_entries(cache, unwanted);
}

void cf_cache_clear(cf_cache *cache) {
    cf_lock(CF_LOCK_CACHE);
    entry *all = evict(cache, 0);
    cf_unlock(CF_LOCK_CACHE);
    release_entries(cache, all);
}
