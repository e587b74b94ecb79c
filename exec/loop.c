#include "exec/loop.h"

#include "core/cache.h"
#include "core/memory.h"
#include "core/refs.h"

#include <string.h>

static void retain_loop(void *loop) { cf_refs_add(&((cf_loop *)loop)->refs); }
static void release_loop(void *loop) { cf_loop_release(loop); }

/* A loop costs its instructions, and a fixed share for the page that its code takes. */
enum { LOOP_COST = 128, BUDGET = 2048 * LOOP_COST };
static cf_cache loops = {.budget = BUDGET, .retain = retain_loop, .release = release_loop};
static atomic_int_least64_t compiled;

int64_t cf_loops_compiled(void) { return atomic_load(&compiled); }

void cf_loop_release(cf_loop *loop) {
    if (!loop || !cf_refs_drop(&loop->refs)) return;
    if (loop->code) loop->code->free(loop->code);
    cf_ir_free(&loop->ir);
    cf_free(loop);
}

static cf_loop *compile(const cf_term *terms, int count, cf_executor executor, cf_isa isa) {
    cf_loop *loop = cf_calloc(1, sizeof *loop);
    if (!loop) return NULL;
    if (cf_lower(terms, count, &loop->ir) != CF_OK) {
        cf_free(loop);
        return NULL;
    }
    atomic_init(&loop->refs, 1);
    if (executor == CF_EXECUTOR_NATIVE)
        loop->code = cf_native_compile(&loop->ir, isa, &loop->declined);
    loop->native = loop->code != NULL;
    if (!loop->code) loop->code = cf_portable_compile(&loop->ir, isa);
    if (!loop->code) {
        cf_loop_release(loop);
        return NULL;
    }
    atomic_fetch_add(&compiled, 1);
    return loop;
}

cf_loop *cf_loop_get(const cf_term *terms, int count, cf_executor executor, cf_isa isa) {
    _Static_assert(sizeof(cf_term) == 12, "padding would make equal loops hash differently");
    cf_term key[1 + CF_MAX_TERMS];
    key[0] = (cf_term){.kind = (uint8_t)executor, .mode = (uint8_t)isa};
    memcpy(key + 1, terms, (size_t)count * sizeof *terms);
    size_t key_bytes = (size_t)(1 + count) * sizeof *key;

    cf_loop *loop = cf_cache_find(&loops, key, key_bytes);
    if (!loop && (loop = compile(terms, count, executor, isa)))
        cf_cache_add(&loops, key, key_bytes, loop, LOOP_COST + (size_t)loop->ir.count);
    return loop;
}
