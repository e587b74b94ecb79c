/* Quantising and dequantising are elementwise, so as primitives they fuse with their neighbours. */
#include "fusion/decompose/emit.h"

enum { VALUES, SCALE, ZERO };

int cf_decompose_quantize(cf_emitter *e, const cf_node *node) {
    int steps = CF_EMIT(e, DIV, node->in[VALUES], node->in[SCALE]);
    if (cf_is_int(node->dtype)) {
        /* Adding the zero point must not round anything that the target can hold. */
        if (cf_dtypes[node->dtype].size > 2) steps = cf_emit_as(e, steps, CF_F64);
        steps = CF_EMIT(e, ROUND, steps);
    }
    if (node->input_count > ZERO)
        steps = CF_EMIT(e, ADD, steps, cf_emit_as(e, node->in[ZERO], cf_emitted(e, steps)->dtype));
    return cf_emit_cast(e, steps, node->dtype, CF_CAST_SATURATE);
}

int cf_decompose_dequantize(cf_emitter *e, const cf_node *node) {
    int steps = node->in[VALUES];
    if (node->input_count > ZERO) {
        cf_dtype exact =
            cf_dtype_holds(node->dtype, cf_emitted(e, steps)->dtype) ? node->dtype : CF_F64;
        steps = cf_emit_as(e, steps, exact);
        steps = CF_EMIT(e, SUB, steps, cf_emit_as(e, node->in[ZERO], exact));
    }
    return CF_EMIT(e, MUL, cf_emit_as(e, steps, node->dtype), node->in[SCALE]);
}
