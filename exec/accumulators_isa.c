/* Plain loops, which the compiler vectorises for each instruction set. */
#include "exec/accumulators.h"

#include "fusion/ir.h"

#define COMBINE(name, type, operator)                                                              \
    static void name(void *restrict into, const void *restrict from, int64_t count) {              \
        for (int64_t i = 0; i < count; i++)                                                        \
            ((type *)into)[i] = ((type *)into)[i] operator((const type *)from)[i];                 \
    }

COMBINE(add_f32, float, +)
COMBINE(add_f64, double, +)
COMBINE(multiply_f32, float, *)
COMBINE(multiply_f64, double, *)

void CF_ISA_NAME(cf_fold_lanes)(const cf_lane_rows *lanes) {
    bool wide = lanes->dtype == CF_F64, adds = lanes->op == CF_OP_ADD;
    void (*combine)(void *restrict, const void *restrict, int64_t) =
        adds ? (wide ? add_f64 : add_f32) : (wide ? multiply_f64 : multiply_f32);
    int64_t size = cf_dtypes[lanes->dtype].size, pitch = lanes->stride * size, rows = lanes->rows;
    char *first = lanes->first;
    for (int64_t half = CF_IR_REDUCE_BYTES / size / 2; half; half /= 2) {
        for (int64_t row = half; row < rows; row++)
            combine(first + (row - half) * pitch, first + row * pitch, lanes->cols);
        if (rows > half) rows = half;
    }
    combine(lanes->totals, first, lanes->cols);
}
