#include "core/pool.h"

#include "castfuse/device.h"
#include "core/error.h"
#include "core/integers.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/pages.h"

#include <string.h>
#include <sys/mman.h>

/* A decoder gives back two caches for each of its layers at every step, and then takes as many. */
enum { MAX_IDLE = 512, GRAIN = 64 << 10, ALWAYS_KEPT = 4 << 20 };
static const size_t most_idle_bytes = (size_t)1 << 30;

typedef struct {
    void *start;
    size_t bytes;
} idle_block;

static struct {
    idle_block idle[MAX_IDLE]; /* Oldest first. */
    int count;
    size_t idle_bytes, used_bytes, peak_bytes;
} pool;

static idle_block remove_idle(int index) {
    idle_block removed = pool.idle[index];
    pool.count--;
    memmove(&pool.idle[index], &pool.idle[index + 1],
            (size_t)(pool.count - index) * sizeof(idle_block));
    pool.idle_bytes -= removed.bytes;
    return removed;
}

/* Unmaps the oldest blocks until no more than `budget` bytes are idle, and a slot is free. */
static void shrink(size_t budget) {
    while (pool.idle_bytes > budget || pool.count == MAX_IDLE) {
        idle_block oldest = remove_idle(0);
        munmap(oldest.start, oldest.bytes);
    }
}

/* The smallest that wastes under half of itself, and of those the newest, which may be in cache. */
static int best_idle(size_t bytes) {
    int best = -1;
    for (int i = 0; i < pool.count; i++) {
        size_t size = pool.idle[i].bytes;
        if (size >= bytes && size / 2 < bytes && (best < 0 || size <= pool.idle[best].bytes))
            best = i;
    }
    return best;
}

/* The largest of the large blocks that are too small. */
static int best_outgrown(size_t bytes) {
    int best = -1;
    for (int i = 0; i < pool.count; i++) {
        size_t size = pool.idle[i].bytes;
        if (size >= CF_HUGE_PAGE && size < bytes && (best < 0 || size >= pool.idle[best].bytes))
            best = i;
    }
    return best;
}

static idle_block take_locked(size_t bytes) {
    int index = best_idle(bytes);
    if (index >= 0) return remove_idle(index);
    /* As inputs get longer, each run then faults in only the end of its workspace. */
    index = best_outgrown(bytes);
    idle_block outgrown = index >= 0 ? remove_idle(index) : (idle_block){0};
    /* All the pages together stay within twice the most that was ever in use at once, so sizes
     * that keep growing do not leave every earlier one resident. */
    size_t used = pool.used_bytes + bytes, peak = used > pool.peak_bytes ? used : pool.peak_bytes;
    shrink(2 * peak - used + ALWAYS_KEPT);
    void *start = outgrown.start ? cf_pages_grow(outgrown.start, outgrown.bytes, bytes)
                                 : cf_pages_map(bytes, 0);
    if (!start) {
        shrink(0);
        start = cf_pages_map(bytes, 0);
    }
    return (idle_block){start, start ? bytes : 0};
}

void *cf_pool_take(size_t *bytes) {
    idle_block taken = {0};
    if (*bytes <= PTRDIFF_MAX / 4 && !cf_allocation_fails()) {
        cf_lock(CF_LOCK_POOL);
        taken = take_locked((size_t)cf_round_up((int64_t)*bytes, GRAIN));
        pool.used_bytes += taken.bytes;
        if (pool.used_bytes > pool.peak_bytes) pool.peak_bytes = pool.used_bytes;
        cf_unlock(CF_LOCK_POOL);
    }
    if (!taken.start) cf_fail(CF_ERR_MEMORY, "out of memory: cannot map %zu bytes", *bytes);
    *bytes = taken.bytes;
    return taken.start;
}

void cf_pool_give(void *start, size_t bytes) {
    cf_lock(CF_LOCK_POOL);
    pool.used_bytes -= bytes;
    pool.idle[pool.count++] = (idle_block){start, bytes};
    pool.idle_bytes += bytes;
    shrink(most_idle_bytes);
    cf_unlock(CF_LOCK_POOL);
}

void cf_trim_memory(void) {
    cf_lock(CF_LOCK_POOL);
    shrink(0);
    pool.peak_bytes = pool.used_bytes;
    cf_unlock(CF_LOCK_POOL);
    cf_purge_allocator();
}
