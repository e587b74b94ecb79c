/* Plain loops, which the compiler vectorises for each instruction set. */
#include "exec/accumulators.h"

#include "exec/library/parts.h"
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

static void combine(const cf_lane_rows *lanes, void *into, const void *from) {
    const bool wide = lanes->dtype == CF_F64;
    if (cf_is_float(lanes->dtype) && lanes->op == CF_OP_ADD)
        (wide ? add_f64 : add_f32)(into, from, lanes->cols);
    else if (cf_is_float(lanes->dtype) && lanes->op == CF_OP_MUL)
        (wide ? multiply_f64 : multiply_f32)(into, from, lanes->cols);
    else
        cf_combine(&(cf_combination){CF_COMBINE_PAIRS, lanes->op, lanes->dtype, lanes->cols,
                                     .out = into, .in = from, .earlier = into});
}

void CF_ISA_NAME(cf_fold_lanes)(const cf_lane_rows *lanes) {
    int64_t size = cf_dtypes[lanes->dtype].size, pitch = lanes->stride * size, rows = lanes->rows;
    char *first = lanes->first;
    for (int64_t half = CF_IR_REDUCE_BYTES / size / 2; half; half /= 2) {
        for (int64_t row = half; row < rows; row++)
            combine(lanes, first + (row - half) * pitch, first + row * pitch);
        if (rows > half) rows = half;
    }
    combine(lanes, lanes->totals, first);
}
