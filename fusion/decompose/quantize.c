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

/* Bytes with one scale are a quarter the size of their floats, and take three instructions. */
static int repeated_if(cf_emitter *e, bool cheap, int n) {
    e->builder.graph.nodes[n].repeats = cheap;
    return n;
}

int cf_decompose_dequantize(cf_emitter *e, const cf_node *node) {
    int steps = node->in[VALUES];
    cf_dtype stored = cf_emitted(e, steps)->dtype, wide = cf_emitted(e, node->in[SCALE])->dtype;
    bool cheap = cf_is_int(stored) && cf_dtypes[stored].size == 1 &&
                 cf_emitted(e, node->in[SCALE])->size == 1;
    if (node->input_count > ZERO) {
        cf_dtype exact = cf_dtype_holds(wide, stored) ? wide : CF_F64;
        steps = cf_emit_as(e, steps, exact);
        steps = repeated_if(e, cheap, CF_EMIT(e, SUB, steps, cf_emit_as(e, node->in[ZERO], exact)));
    }
    int values = CF_EMIT(e, MUL, cf_emit_as(e, steps, wide), node->in[SCALE]);
    return cf_emit_as(e, repeated_if(e, cheap, values), node->dtype);
}
