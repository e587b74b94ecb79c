#include "exec/overflow.h"

#include "core/float_mode.h"
#include "core/integers.h"
#include "core/memory.h"
#include "exec/loop.h"

typedef enum { UNKNOWN, SILENT, FLAGGED } answer;

/* Rounds the least value that overflows, and stores it as `stored`. */
static answer try_rounding(const cf_settings *settings, cf_dtype stored) {
    const cf_term terms[] = {
        {.kind = CF_TERM_LOAD, .dtype = CF_F32},
        {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = CF_F16},
        {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = (uint8_t)stored, .in = {1}},
        {.kind = CF_TERM_STORE, .dtype = (uint8_t)stored, .arg = 1, .in = {2}},
    };
    cf_loop *loop = cf_loop_get(terms, CF_COUNT(terms), settings->executor, settings->isa);
    void *scratch = loop ? cf_malloc_aligned(loop->code->scratch_bytes) : NULL;
    answer found = UNKNOWN;
    if (scratch) {
        float value = 65520, result;
        const cf_loop_arg args[] = {{(char *)&value, 0}, {(char *)&result, 0}};
        bool before = cf_overflow_swap(false);
        loop->code->run(loop->code,
                        &(cf_loop_call){.args = args, .rows = 1, .cols = 1, .scratch = scratch});
        found = cf_overflow_swap(before) ? FLAGGED : SILENT;
    }
    cf_free(scratch);
    cf_loop_release(loop);
    return found;
}

bool cf_loops_flag_overflow(const cf_settings *settings) {
    static atomic_int answers[CF_EXECUTOR_PORTABLE + 1][CF_ISA_AVX512 + 1];
    atomic_int *known = &answers[settings->executor][settings->isa];
    answer found = atomic_load_explicit(known, memory_order_relaxed);
    if (found != UNKNOWN) return found == FLAGGED;
    cf_float_mode saved = cf_float_mode_enter();
    found = try_rounding(settings, CF_F16);
    if (found == FLAGGED) found = try_rounding(settings, CF_F32);
    cf_float_mode_leave(saved);
    atomic_store_explicit(known, found, memory_order_relaxed);
    return found == FLAGGED;
}
