/* Runs one IR in both executors, on the same random data beside guard pages, and compares. */
#ifndef CF_TESTS_EXEC_TWIN_RUNS_H
#define CF_TESTS_EXEC_TWIN_RUNS_H

#include "core/cpu.h"
#include "core/integers.h"
#include "core/memory.h"
#include "exec/loop.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum { REGION_BYTES = 64 << 10, MOST_ROWS = 3 };

static uint64_t random_state;

static inline uint64_t random_bits(void) { return test_random_bits(&random_state); }

static inline int random_below(int count) { return (int)(random_bits() % (uint64_t)count); }

static inline uint64_t float_bits(double value, int size) {
    uint64_t bits = 0;
    float narrow = (float)value;
    memcpy(&bits, size == 8 ? (void *)&value : (void *)&narrow, size == 8 ? 8 : 4);
    return bits;
}

/* Small numbers, edges of every width, rounding ties, and noise. */
static inline uint64_t awkward_bits(int size, bool real) {
    static const double edges[] = {0,      0,      1,      0.5,      2.5,      65520,
                                   0x1p31, 0x1p32, 0x1p63, 0x1p-140, INFINITY, NAN};
    uint64_t noise = random_bits(), sign = noise & 1 ? UINT64_MAX : 0;
    int kind = random_below(8), top = random_below(8 * size);
    if (kind == 0) return noise;
    if (real && size >= 4) {
        double value = kind < 3   ? edges[random_below(CF_COUNT(edges))]
                       : kind < 4 ? ldexp((double)(noise >> 11), top - 53)
                                  : (double)(noise >> 11) * 0x1p-51;
        return float_bits(sign ? -value : value, size);
    }
    if (kind < 4) return (uint64_t)random_below(kind == 1 ? 3 : 70) ^ sign;
    uint64_t power = UINT64_C(1) << top;
    if (kind == 4) return (noise >> (63 - top)) ^ sign;
    return (power + (kind == 5 ? power >> 24 : 0) + (uint64_t)random_below(3) - 1) ^ sign;
}

typedef struct {
    int size;
    cf_access access;
    bool real, reduced;
} arg_layout;

static inline void survey(const cf_ir *ir, arg_layout *layouts) {
    static const int sizes[] = {1, 1, 2, 2, 2, 2, 4, 8};
    for (int i = 0; i < ir->arg_count; i++)
        layouts[i] = (arg_layout){.size = 1, .access = CF_ACCESS_SCALAR};
    for (const cf_inst *inst = ir->insts; inst < ir->insts + ir->count; inst++) {
        bool real = inst->type == CF_IR_F32 || inst->type == CF_IR_F64;
        bool wide = inst->type == CF_IR_I64 || inst->type == CF_IR_F64;
        if (inst->op == CF_IR_LOAD || inst->op == CF_IR_STORE)
            layouts[inst->arg] =
                (arg_layout){sizes[inst->variant],
                             inst->op == CF_IR_LOAD ? inst->imm : CF_ACCESS_VECTOR, real, false};
        if (inst->op == CF_IR_REDUCE)
            layouts[inst->arg] = (arg_layout){wide ? 8 : 4, CF_ACCESS_ROW, real, true};
    }
}

/* Memory that starts or ends where a touch would crash. */
static inline char *guarded(int side, int arg, size_t bytes, bool at_end) {
    static char *regions[2][CF_MAX_LOOP_ARGS];
    if (!regions[side][arg]) {
        char *span = mmap(NULL, 3 * REGION_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ck_assert_int_eq(mprotect(span + REGION_BYTES, REGION_BYTES, PROT_READ | PROT_WRITE), 0);
        regions[side][arg] = span + REGION_BYTES;
    }
    return regions[side][arg] + (at_end ? REGION_BYTES - bytes : 0);
}

static inline bool is_nan_at(const char *element, int size) {
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)size);
    return size == 8 ? bits << 1 > UINT64_C(0x7ff) << 53 : (bits & INT32_MAX) > 0x7f800000;
}

/* Returns the bytes that it spans, the gaps between its rows included. */
static inline size_t fill_arg(cf_loop_arg args[2][CF_MAX_LOOP_ARGS], int arg, arg_layout layout,
                              int rows, int cols) {
    int width = layout.access == CF_ACCESS_VECTOR ? cols : 1, stride = width + random_below(3);
    if (layout.access == CF_ACCESS_SCALAR || (layout.reduced && random_below(4) == 0)) stride = 0;
    size_t bytes = (size_t)((rows - 1) * stride + width) * (size_t)layout.size;
    bool at_end = random_below(4) != 0;
    for (int side = 0; side < 2; side++)
        args[side][arg] = (cf_loop_arg){guarded(side, arg, bytes, at_end), stride * layout.size};
    /* One NaN or infinity would hide the order of a sum. */
    bool tame = layout.real && layout.size >= 4 && random_below(2);
    for (size_t at = 0; at < bytes; at += (size_t)layout.size) {
        uint64_t bits = tame
                            ? float_bits(0.5 + (double)(random_bits() >> 11) * 0x1p-53, layout.size)
                            : awkward_bits(layout.size, layout.real);
        memcpy(args[0][arg].data + at, &bits, (size_t)layout.size);
    }
    memcpy(args[1][arg].data, args[0][arg].data, bytes);
    return bytes;
}

static inline bool run_code(const cf_code *code, cf_loop_call call) {
    call.scratch = cf_malloc_aligned(code->scratch_bytes + 1);
    bool fault = code->run(code, &call);
    cf_free(call.scratch);
    return fault;
}

static inline void compare_once(const cf_ir *ir, cf_code *const codes[2], int cols, int seed) {
    arg_layout layouts[CF_MAX_LOOP_ARGS];
    cf_loop_arg args[2][CF_MAX_LOOP_ARGS];
    size_t spans[CF_MAX_LOOP_ARGS];
    cf_loop_call call = {
        .rows = 1 + random_below(MOST_ROWS), .cols = cols, .streaming = random_below(2)};
    survey(ir, layouts);
    for (int i = 0; i < ir->arg_count; i++)
        spans[i] = fill_arg(args, i, layouts[i], (int)call.rows, cols);
    bool faults[2];
    for (int side = 0; side < 2; side++) {
        call.args = args[side];
        faults[side] = run_code(codes[side], call);
    }
    if (faults[0] != faults[1]) ck_abort_msg("seed %d, %d columns: only one faults", seed, cols);
    for (int i = 0; i < ir->arg_count; i++) {
        int size = layouts[i].size;
        for (size_t at = 0; at < spans[i]; at += (size_t)size) {
            const char *a = args[0][i].data + at, *b = args[1][i].data + at;
            if (memcmp(a, b, (size_t)size) == 0) continue;
            if (layouts[i].reduced && layouts[i].real && is_nan_at(a, size) && is_nan_at(b, size))
                continue;
            unsigned long long bits[2] = {0};
            memcpy(&bits[0], a, (size_t)size);
            memcpy(&bits[1], b, (size_t)size);
            ck_abort_msg("seed %d, %d columns, argument %d, element %zu: portable %llx, native "
                         "%llx\n%.2000s",
                         seed, cols, i, at / (size_t)size, bits[0], bits[1], cf_ir_format(ir));
        }
    }
}

/* Takes over `native`. The lengths reach every loop, and every length of tail over the seeds. */
static inline void compare_executors(const cf_ir *ir, cf_code *native, int seed) {
    cf_code *codes[2] = {cf_portable_compile(ir, cf_cpu_isa()), native};
    const int lengths[] = {1 + random_below(16), 16 * (1 + random_below(8)),
                           17 + random_below(200)};
    for (size_t i = 0; i < CF_COUNT(lengths); i++)
        compare_once(ir, codes, lengths[i], seed);
    for (int side = 0; side < 2; side++)
        codes[side]->free(codes[side]);
}

#endif
