#include "core/memory.h"

#include "core/error.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifdef CF_USE_JEMALLOC
#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>

const char *cf_allocator_name(void) { return "jemalloc"; }

/* Only jemalloc's own entry points are called, so the host's malloc is never involved. */
static void *allocate(size_t bytes) { return je_mallocx(bytes, 0); }
static void *allocate_aligned(size_t bytes) {
    return je_mallocx(bytes, MALLOCX_ALIGN(CF_ALIGNMENT));
}
static void *reallocate(void *memory, size_t bytes) { return je_rallocx(memory, bytes, 0); }

void cf_free(void *memory) {
    if (memory) je_dallocx(memory, 0);
}

void cf_purge_allocator(void) {
    _Static_assert(MALLCTL_ARENAS_ALL == 4096, "the name below stands for all arenas");
    je_mallctl("arena.4096.purge", NULL, NULL, NULL, 0);
}
#else
const char *cf_allocator_name(void) { return "libc"; }

static void *allocate(size_t bytes) { return malloc(bytes); }
static void *allocate_aligned(size_t bytes) {
    void *memory;
    return posix_memalign(&memory, CF_ALIGNMENT, bytes) == 0 ? memory : NULL;
}
static void *reallocate(void *memory, size_t bytes) { return realloc(memory, bytes); }

void cf_free(void *memory) { free(memory); }
void cf_purge_allocator(void) {}
#endif

static atomic_int_least64_t until_failure;

int64_t cf_fail_allocation(int64_t nth) {
    int64_t left = atomic_exchange(&until_failure, nth);
    return left > 0 ? left : 0;
}

bool cf_allocation_fails(void) {
    return atomic_load_explicit(&until_failure, memory_order_relaxed) > 0 &&
           atomic_fetch_sub(&until_failure, 1) == 1;
}

static bool may_allocate(size_t bytes) { return bytes <= PTRDIFF_MAX && !cf_allocation_fails(); }

static void *checked(void *memory, size_t bytes) {
    if (!memory) cf_fail(CF_ERR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

/* Neither allocator defines a request for nothing. */
static size_t nonzero(size_t bytes) { return bytes ? bytes : 1; }

void *cf_malloc(size_t bytes) {
    return checked(may_allocate(bytes) ? allocate(nonzero(bytes)) : NULL, bytes);
}

void *cf_malloc_aligned(size_t bytes) {
    return checked(may_allocate(bytes) ? allocate_aligned(nonzero(bytes)) : NULL, bytes);
}

void *cf_realloc(void *memory, size_t bytes) {
    if (!memory) return cf_malloc(bytes);
    return checked(may_allocate(bytes) ? reallocate(memory, nonzero(bytes)) : NULL, bytes);
}

void *cf_calloc(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    void *memory = cf_malloc(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

cf_status cf_reserve(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return CF_OK;
    size_t grown = *capacity < 8 ? 16 : *capacity * 2, bytes;
    if (grown < needed) grown = needed;
    if (__builtin_mul_overflow(grown, item_size, &bytes)) bytes = SIZE_MAX;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = cf_realloc(memory, bytes);
    if (!memory) return CF_ERR_MEMORY;
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return CF_OK;
}
