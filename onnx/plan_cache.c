#include "onnx/plan_cache.h"

#include "core/integers.h"

/* Costs count nodes, each of which takes about a kilobyte of a plan. So a session keeps up to 512
 * proven plans of a small model, and 8 of the largest. */
enum { BUDGET = 64 << 10, LEAST_COST = BUDGET / 512, MOST_COST = BUDGET / 8 };
enum { MOST_RECENT = 4, MOST_SEEN = 1024, LONG_KEY_BYTES = 16 << 10 };

static void retain_function(void *function) { cf_function_retain(function); }
static void release_function(void *function) { cf_function_release(function); }
static void leave_alone(void *marker) { (void)marker; }

static void prepare(cf_cache *cache, size_t budget, void (*retain)(void *),
                    void (*release)(void *)) {
    cache->budget = budget;
    cache->retain = retain;
    cache->release = release;
}

void cf_plan_cache_init(cf_plan_cache *cache) {
    prepare(&cache->proven, BUDGET, retain_function, release_function);
    prepare(&cache->recent, MOST_RECENT, retain_function, release_function);
    prepare(&cache->seen, MOST_SEEN, leave_alone, leave_alone);
}

void cf_plan_cache_clear(cf_plan_cache *cache) {
    cf_cache_clear(&cache->proven);
    cf_cache_clear(&cache->recent);
    cf_cache_clear(&cache->seen);
}

cf_function *cf_plan_cache_find(cf_plan_cache *cache, const void *key, size_t key_bytes) {
    cf_function *plan = cf_cache_find(&cache->proven, key, key_bytes);
    if (!plan && (plan = cf_cache_find(&cache->recent, key, key_bytes)))
        cf_cache_add(&cache->proven, key, key_bytes, plan,
                     atomic_load_explicit(&cache->cost, memory_order_relaxed));
    return plan;
}

void cf_plan_cache_add(cf_plan_cache *cache, const void *key, size_t key_bytes, cf_function *plan,
                       size_t nodes) {
    size_t cost = (size_t)cf_max64(LEAST_COST, cf_min64((int64_t)nodes, MOST_COST));
    atomic_store_explicit(&cache->cost, cost, memory_order_relaxed);
    if (cf_cache_find(&cache->seen, key, key_bytes)) {
        cf_cache_add(&cache->proven, key, key_bytes, plan, cost);
    } else {
        cf_cache_add(&cache->recent, key, key_bytes, plan, 1);
        cf_cache_add(&cache->seen, key, key_bytes, cache, 1 + key_bytes / LONG_KEY_BYTES);
    }
}
