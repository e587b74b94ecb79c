/* A loop (fusion/term.h) that is ready to run, by one executor or the other. */
#ifndef CF_EXEC_LOOP_H
#define CF_EXEC_LOOP_H

#include "core/device.h"
#include "fusion/ir.h"

/* The bytes of an element of a load's or a store's argument. */
static inline int cf_element_bytes(cf_ir_memory memory) {
    if (memory <= CF_MEM_I8) return 1;
    return memory == CF_MEM_BITS64 ? 8 : memory == CF_MEM_BITS32 ? 4 : 2;
}

typedef struct {
    char *data;
    int64_t row_stride; /* In bytes. */
} cf_loop_arg;

typedef struct {
    const cf_loop_arg *args;
    int64_t rows, cols; /* Both at least 1. */
    bool streaming;     /* The data is too large for any cache, so prefetching pays. */
    void *scratch;      /* The code's scratch_bytes, aligned to CF_ALIGNMENT. */
} cf_loop_call;

/* What an executor makes of the IR. Each embeds this at the start of a struct of its own. */
typedef struct cf_code {
    /* True if a CHECK found a fault. Touches no byte but the elements of its arguments. */
    bool (*run)(const struct cf_code *code, const cf_loop_call *call);
    void (*free)(struct cf_code *code);
    size_t scratch_bytes;
} cf_code;

/* Runs every IR. NULL for want of memory. */
cf_code *cf_portable_compile(const cf_ir *ir, cf_isa isa);

/* NULL, with a static reason in words, when it declines the IR or the host forbids it. */
cf_code *cf_native_compile(const cf_ir *ir, cf_isa isa, const char **declined);

/* One line an instruction, of code that cf_native_compile made. The caller frees it. */
char *cf_native_disassemble(const cf_code *code);

typedef struct {
    atomic_int_least64_t refs;
    cf_ir ir;
    cf_code *code;
    bool native;
    const char *declined; /* Why it is portable when native was asked for, or NULL. */
} cf_loop;

/* Finds the loop in the cache, or lowers and compiles it. NULL on failure, with the error set. */
cf_loop *cf_loop_get(const cf_term *terms, int count, cf_executor executor, cf_isa isa);
void cf_loop_release(cf_loop *loop);

/* How many loops this process has compiled, so that tests can see what the cache saves. */
int64_t cf_loops_compiled(void);

#endif
