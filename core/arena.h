/* Many small allocations that are freed together. A zeroed cf_arena is an empty one. */
#ifndef CF_CORE_ARENA_H
#define CF_CORE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

typedef struct cf_arena {
    struct cf_arena_block *blocks;
    char *next, *end;
    size_t total;
    /* Where to jump when memory runs out, for a pass whose only resource is its arenas. Without
     * it, a failed allocation returns NULL. The error is set either way. */
    jmp_buf *escape;
} cf_arena;

/* Zeroed, and aligned to 8. */
void *cf_arena_alloc(cf_arena *arena, size_t count, size_t size);
/* The same, not zeroed, for a large array that is written before it is read. */
void *cf_arena_reserve(cf_arena *arena, size_t count, size_t size);
void *cf_arena_copy(cf_arena *arena, const void *items, size_t count, size_t size);
void cf_arena_free(cf_arena *arena);

#define CF_NEW(arena, type, count) ((type *)cf_arena_alloc(arena, (size_t)(count), sizeof(type)))

#endif
