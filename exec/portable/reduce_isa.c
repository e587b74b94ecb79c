/* The REDUCE steps, in the order that fusion/ir.h fixes. A step's second operand is the slot that
 * keeps its accumulators from one tile of a row to the next. */
#include "exec/portable/steps.h"

enum { GROUP = CF_IR_REDUCE_BYTES };

/* Combines `bytes` of lanes into as many accumulators. */
typedef void (*combine_fn)(void *restrict sums, const void *restrict lanes, int bytes);

LANE_FUNCTION void fill(char *group, const void *lane, int size) {
    for (int at = 0; at < GROUP; at += size)
        memcpy(group + at, lane, size);
}

LANE_FUNCTION void reduce(const cf_tile_step *step, const cf_lane_tile *tile, combine_fn combine,
                          const void *identity, int size) {
    cf_slot in = tile->slots[step->in[0]], out = tile->slots[step->out];
    char *kept = tile->slots[step->in[1]].data;
    intptr_t bytes = tile->cols * size, rest = bytes % GROUP;
    for (int row = 0; row < tile->rows; row++) {
        _Alignas(VECTOR_BYTES) char sums[GROUP], last[GROUP];
        const char *lanes = in.data + (row * bytes & in.pace);
        if (tile->starts_row)
            fill(sums, identity, size);
        else
            memcpy(sums, kept, GROUP);
        for (intptr_t left = bytes / GROUP; left > 0; left--, lanes += GROUP & in.pace)
            combine(sums, lanes, GROUP);
        if (rest) {
            fill(last, identity, size);
            memcpy(last, lanes, rest);
            combine(sums, last, GROUP);
        }
        if (!tile->ends_row) {
            memcpy(kept, sums, GROUP);
            return;
        }
#pragma GCC unroll 5
        for (int half = GROUP / 2; half >= size; half /= 2)
            combine(sums, sums + half, half);
        combine(out.data + row * out.pace, sums, size);
    }
}

// clang-format off
#define REDUCTIONS(X) /* op, type, lane, identity, formula */                                      \
    X(ADD,   I32, u32, 0,          a[i] + b[i])                                                    \
    X(ADD,   I64, u64, 0,          a[i] + b[i])                                                    \
    X(ADD,   F32, f32, -0.0f,      a[i] + b[i])                                                    \
    X(ADD,   F64, f64, -0.0,       a[i] + b[i])                                                    \
    X(MUL,   I32, u32, 1,          a[i] * b[i])                                                    \
    X(MUL,   I64, u64, 1,          a[i] * b[i])                                                    \
    X(MUL,   F32, f32, 1,          a[i] * b[i])                                                    \
    X(MUL,   F64, f64, 1,          a[i] * b[i])                                                    \
    X(MIN,   I32, i32, INT32_MAX,  LESSER(a[i], b[i]))                                             \
    X(MIN,   I64, i64, INT64_MAX,  LESSER(a[i], b[i]))                                             \
    X(MIN,   F32, f32, INFINITY,   min32(a[i], b[i]))                                              \
    X(MIN,   F64, f64, INFINITY,   min64(a[i], b[i]))                                              \
    X(MAX,   I32, i32, INT32_MIN,  GREATER(a[i], b[i]))                                            \
    X(MAX,   I64, i64, INT64_MIN,  GREATER(a[i], b[i]))                                            \
    X(MAX,   F32, f32, -INFINITY,  max32(a[i], b[i]))                                              \
    X(MAX,   F64, f64, -INFINITY,  max64(a[i], b[i]))                                              \
    X(MIN_U, I32, u32, UINT32_MAX, LESSER(a[i], b[i]))                                             \
    X(MIN_U, I64, u64, UINT64_MAX, LESSER(a[i], b[i]))                                             \
    X(MAX_U, I32, u32, 0,          GREATER(a[i], b[i]))                                            \
    X(MAX_U, I64, u64, 0,          GREATER(a[i], b[i]))
// clang-format on

#define REDUCE_STEP(op, type, Lane, identity, formula)                                             \
    static inline void combine_##op##_##type(void *restrict sums, const void *restrict lanes,      \
                                             int bytes) {                                          \
        Lane *a = sums;                                                                            \
        const Lane *b = lanes;                                                                     \
        INDEPENDENT for (int i = 0; i < bytes / (int)sizeof(Lane); i++) a[i] = formula;            \
    }                                                                                              \
    static void reduce_##op##_##type(const cf_tile_step *step, cf_lane_tile *tile) {               \
        reduce(step, tile, combine_##op##_##type, &(Lane){identity}, sizeof(Lane));                \
    }
#define REDUCE_ROW(op, type, ...) [CF_IR_##op][CF_IR_##type] = reduce_##op##_##type,

REDUCTIONS(REDUCE_STEP)
const cf_reduce_table CF_ISA_NAME(cf_portable_reductions) = {{REDUCTIONS(REDUCE_ROW)}};
