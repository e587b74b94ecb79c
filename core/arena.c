#include "core/arena.h"

#include "core/memory.h"
#include "core/pool.h"

#include <string.h>

struct cf_arena_block {
    struct cf_arena_block *previous;
    size_t mapping; /* The size of its pages in the pool, or 0. */
    char bytes[];
};

enum { SMALLEST_BLOCK = 2 << 10, LARGEST_BLOCK = 1 << 20 };

static char *add_block(cf_arena *arena, size_t bytes) {
    size_t whole = bytes > PTRDIFF_MAX ? bytes : sizeof(struct cf_arena_block) + bytes;
    bool pooled = cf_pool_suits(whole);
    struct cf_arena_block *block = pooled ? cf_pool_take(&whole) : cf_malloc(whole);
    if (!block) {
        if (arena->escape) longjmp(*arena->escape, 1);
        return NULL;
    }
    block->mapping = pooled ? whole : 0;
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->total += bytes;
    return block->bytes;
}

void *cf_arena_reserve(cf_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return add_block(arena, SIZE_MAX);
    bytes = (bytes + 7) & ~(size_t)7;
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        size_t room = arena->total < SMALLEST_BLOCK  ? SMALLEST_BLOCK
                      : arena->total > LARGEST_BLOCK ? LARGEST_BLOCK
                                                     : arena->total;
        /* A large request gets a block of its own, so the rest of the current one is not lost. */
        if (bytes > room / 2) return add_block(arena, bytes);
        char *start = add_block(arena, room);
        if (!start) return NULL;
        arena->next = start;
        arena->end = start + room;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

void *cf_arena_alloc(cf_arena *arena, size_t count, size_t size) {
    void *memory = cf_arena_reserve(arena, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *cf_arena_copy(cf_arena *arena, const void *items, size_t count, size_t size) {
    void *memory = cf_arena_reserve(arena, count, size);
    return memory && count ? memcpy(memory, items, count * size) : memory;
}

void cf_arena_free(cf_arena *arena) {
    while (arena->blocks) {
        struct cf_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        if (block->mapping)
            cf_pool_give(block, block->mapping);
        else
            cf_free(block);
    }
    *arena = (cf_arena){0};
}
