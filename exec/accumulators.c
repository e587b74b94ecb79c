#include "exec/accumulators.h"

#include <math.h>

static uint64_t identity_bits(cf_op op, cf_dtype dtype) {
    const cf_dtype_info *info = &cf_dtypes[dtype];
    if (info->kind != CF_KIND_FLOAT) {
        uint64_t largest = UINT64_MAX >> (64 - info->digits);
        if (op == CF_OP_MAX) return cf_dtype_has(dtype, CF_HAS_SIGN) ? ~largest : 0;
        return op == CF_OP_MIN ? largest : op == CF_OP_MUL;
    }
    double wide = op == CF_OP_ADD   ? -0.0
                  : op == CF_OP_MUL ? 1
                  : op == CF_OP_MIN ? INFINITY
                                    : -INFINITY;
    union {
        double f64;
        float f32;
        uint64_t u64;
        uint32_t u32;
    } value = {.f64 = wide};
    if (info->size == 8) return value.u64;
    value.f32 = (float)wide;
    return value.u32;
}

void cf_start_accumulators(void *first, int64_t count, cf_op op, cf_dtype dtype) {
    uint64_t bits = identity_bits(op, dtype);
    if (cf_dtypes[dtype].size == 8)
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)first)[i] = bits;
    else
        for (int64_t i = 0; i < count; i++)
            ((uint32_t *)first)[i] = (uint32_t)bits;
}
