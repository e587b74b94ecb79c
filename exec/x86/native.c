/* The native executor's entry points. This is the one file of the folder that every CPU builds. */
#include "exec/loop.h"

static const char needs_avx2[] = "the native executor needs an x86-64 CPU with AVX2";

#ifdef __x86_64__

#include "core/memory.h"
#include "exec/x86/assembler.h"
#include "exec/x86/pages.h"

#include <stdio.h>
#include <string.h>

static const char no_memory[] = "there is no memory to compile it";

typedef struct {
    cf_code code;
    const uint8_t *pages;
    size_t entry, size;
    int arg_count;
    int64_t step_columns, main_columns; /* Powers of two. */
} native_code;

static bool run(const cf_code *code, const cf_loop_call *call) {
    const native_code *native = (const native_code *)code;
    /* The caller has just stored these a word at a time. Loading them as vectors, as the compiler
     * otherwise would, stalls until every earlier store has reached the cache. */
    const volatile cf_loop_call *fresh = call;
    const volatile cf_loop_arg *args = call->args;
    int64_t cols = fresh->cols;
    x86_frame *frame = call->scratch;
    *frame = (x86_frame){.rows = fresh->rows,
                         .cols = cols,
                         .main_end = cols & -native->main_columns,
                         .single_end = cols & -native->step_columns,
                         .tail = cols & (native->step_columns - 1),
                         .streaming = call->streaming};
    for (int i = 0; i < native->arg_count; i++)
        frame->args[i] = (cf_loop_arg){args[i].data, args[i].row_stride};
    uint32_t (*kernel)(x86_frame *) = (uint32_t(*)(x86_frame *))(native->pages + native->entry);
    return kernel(frame) != 0;
}

static void release(cf_code *code) {
    native_code *native = (native_code *)code;
    cf_x86_unmap(native->pages, native->size);
    cf_free(native);
}

static void name_kernel(const native_code *native, const x86_program *p) {
    static atomic_int serial;
    char name[80];
    snprintf(name, sizeof name, "castfuse_kernel_%d_%s_%d_args_%d_insts", serial++,
             p->avx512 ? "avx512" : "avx2", p->ir->arg_count, p->ir->count);
    cf_x86_name_for_perf(native->pages + native->entry, native->size - native->entry, name);
}

static cf_code *install(const x86_assembler *a, const char **declined) {
    const x86_program *p = a->program;
    native_code *native = cf_malloc(sizeof *native);
    if (!native) return NULL;
    *native = (native_code){
        .code = {.run = run, .free = release, .scratch_bytes = cf_align((size_t)p->frame_bytes)},
        .pages = cf_x86_map(a->bytes, (size_t)a->size, declined),
        .entry = (size_t)p->pool_bytes,
        .size = (size_t)a->size,
        .arg_count = p->ir->arg_count,
        .step_columns = step_lanes(p),
        .main_columns = step_lanes(p) * p->unroll};
    if (!native->pages) {
        cf_free(native);
        return NULL;
    }
    name_kernel(native, p);
    return &native->code;
}

static cf_code *compile(cf_arena *arena, const cf_ir *ir, bool avx512, const char **declined) {
    x86_program program = {
        .arena = arena, .ir = ir, .avx512 = avx512, .vector_bytes = avx512 ? 64 : 32};
    cf_x86_select(&program);
    x86_assembler assembler = {.program = &program};
    cf_x86_assemble(&assembler);
    if (!assembler.failed) return install(&assembler, declined);
    *declined = "the encoder refused one of its instructions";
    return NULL;
}

/* The arena belongs to the caller, because a longjmp leaves this frame's locals undefined. */
static cf_code *compile_or_escape(cf_arena *arena, const cf_ir *ir, bool avx512,
                                  const char **declined) {
    *declined = no_memory;
    if (setjmp(*arena->escape)) return NULL;
    return compile(arena, ir, avx512, declined);
}

cf_code *cf_native_compile(const cf_ir *ir, cf_isa isa, const char **declined) {
    *declined = isa == CF_ISA_BASELINE ? needs_avx2 : cf_x86_unsupported(ir);
    if (*declined) return NULL;
    jmp_buf escape;
    cf_arena arena = {.escape = &escape};
    cf_code *code = compile_or_escape(&arena, ir, isa == CF_ISA_AVX512, declined);
    cf_arena_free(&arena);
    return code;
}

char *cf_native_disassemble(const cf_code *code) {
    enum { LINE_BYTES = 128 };
    const native_code *native = (const native_code *)code;
    const uint8_t *start = native->pages + native->entry;
    char *text = NULL;
    size_t length = 0, capacity = 0, size = native->size - native->entry;
    ZydisDisassembledInstruction decoded;
    for (size_t at = 0; at < size; at += decoded.info.length) {
        if (ZYAN_FAILED(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, at, start + at, size - at,
                                              &decoded)))
            break;
        if (cf_reserve(&text, &capacity, length + LINE_BYTES, 1) != CF_OK) {
            cf_free(text);
            return NULL;
        }
        length += (size_t)snprintf(text + length, LINE_BYTES, "%04zx  %s\n", at, decoded.text);
    }
    return text;
}

#else

cf_code *cf_native_compile(const cf_ir *ir, cf_isa isa, const char **declined) {
    (void)ir;
    (void)isa;
    *declined = needs_avx2;
    return NULL;
}

char *cf_native_disassemble(const cf_code *code) {
    (void)code;
    return NULL;
}

#endif
