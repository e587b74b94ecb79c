#include "onnx/plan_cache.h"

#include "core/integers.h"

/* Proven plans take at most BUDGET bytes. A small one counts as up to SMALL_WEIGHT times its size,
 * so a small model, which is quick to plan again, keeps only that fraction of them. */
enum { BUDGET = 64 << 20, SMALL_WEIGHT = 8, LARGEST_SMALL = 1 << 20 };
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

static void add_proven(cf_plan_cache *cache, const void *key, size_t key_bytes, cf_function *plan) {
    int64_t bytes = (int64_t)(cf_function_bytes(plan) + key_bytes);
    int64_t cost = cf_max64(bytes, cf_min64(SMALL_WEIGHT * bytes, LARGEST_SMALL));
    cf_cache_add(&cache->proven, key, key_bytes, plan, (size_t)cost);
}

cf_function *cf_plan_cache_find(cf_plan_cache *cache, const void *key, size_t key_bytes) {
    cf_function *plan = cf_cache_find(&cache->proven, key, key_bytes);
    if (!plan && (plan = cf_cache_find(&cache->recent, key, key_bytes)))
        add_proven(cache, key, key_bytes, plan);
    return plan;
}

/* The recent plans take at most BUDGET bytes too, but the latest stays whatever its size. */
void cf_plan_cache_add(cf_plan_cache *cache, const void *key, size_t key_bytes, cf_function *plan) {
    int64_t places = cf_ceil_div((int64_t)cf_function_bytes(plan), BUDGET / MOST_RECENT);
    cf_cache_add(&cache->recent, key, key_bytes, plan, (size_t)cf_min64(places, MOST_RECENT));
    if (cf_cache_find(&cache->seen, key, key_bytes))
        add_proven(cache, key, key_bytes, plan);
    else
        cf_cache_add(&cache->seen, key, key_bytes, cache, 1 + key_bytes / LONG_KEY_BYTES);
}
