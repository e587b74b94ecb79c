/* Which plans a session keeps. A decoder meets each shape once, and keeping all of those would cost
 * it memory and page faults for nothing. So a plan is kept for long only when its key comes again.
 * Safe from any thread. */
#ifndef CF_ONNX_PLAN_CACHE_H
#define CF_ONNX_PLAN_CACHE_H

#include "castfuse/function.h"
#include "core/cache.h"

typedef struct {
    cf_cache proven;
    cf_cache recent;
    cf_cache seen; /* Keys alone, of many more plans than `recent` holds. */
} cf_plan_cache;

/* For a zeroed cache. */
void cf_plan_cache_init(cf_plan_cache *cache);
void cf_plan_cache_clear(cf_plan_cache *cache);

/* Returns a new reference, or NULL. */
cf_function *cf_plan_cache_find(cf_plan_cache *cache, const void *key, size_t key_bytes);

void cf_plan_cache_add(cf_plan_cache *cache, const void *key, size_t key_bytes, cf_function *plan);

#endif
