/* What a typed node is spelled out with. Each function appends primitives, which stand for the node
 * that is being decomposed, and returns the last. */
#ifndef CF_FUSION_DECOMPOSE_EMIT_H
#define CF_FUSION_DECOMPOSE_EMIT_H

#include "fusion/builder.h"
#include "fusion/reason.h"
#include "graph/region.h"
#include "graph/window.h"

typedef struct {
    cf_builder builder;
    cf_arena *keep; /* For shapes and attrs, which the plan goes on pointing at. */
    int origin;
    bool tuned;    /* Kernels for whole nodes may be used. */
    cf_reason why; /* What the decomposition has to say for itself. */
} cf_emitter;

/* Valid until the next node is emitted. Its shape lasts. */
static inline const cf_node *cf_emitted(const cf_emitter *e, int n) {
    return &e->builder.graph.nodes[n];
}

/* Of `node`, only op, dtype, mode, operands, shape and attrs count. All are copied. */
int cf_emit(cf_emitter *e, cf_node node);

int cf_emit_number(cf_emitter *e, cf_dtype dtype, double value);
int cf_emit_cast(cf_emitter *e, int x, cf_dtype to, cf_cast_mode mode);
static inline int cf_emit_as(cf_emitter *e, int x, cf_dtype dtype) {
    return cf_emitted(e, x)->dtype == dtype ? x : cf_emit_cast(e, x, dtype, CF_CAST_DEFAULT);
}

/* An elementwise op. Its operands broadcast, and spare ones are ignored. */
int cf_emit_op(cf_emitter *e, cf_op op, const int in[3]);
#define CF_EMIT(e, op, ...) cf_emit_op(e, CF_OP_##op, (const int[3]){__VA_ARGS__})

/* A VIEW or a PLACE. */
int cf_emit_region(cf_emitter *e, cf_op op, int x, const cf_region *region);
int cf_emit_reshape(cf_emitter *e, int x, cf_dims shape);
int cf_emit_assembly(cf_emitter *e, const int *places, int count, cf_dims shape);

/* Reduces one axis of x, in a wide dtype, and calls the result `shape`. */
int cf_emit_reduce(cf_emitter *e, cf_op op, int x, int axis, cf_dims shape);

/* Combines up to CF_FEW_LANES terms as a reduction would, but elementwise. It uses `terms` up. */
int cf_emit_fold(cf_emitter *e, cf_op op, int *terms, int count);

/* a as [batch, m, k] times b as [batch, k, n]. */
int cf_emit_matmul(cf_emitter *e, int a, int b, int64_t batch, int64_t k, cf_dims shape);

/* The part of x that starts at `first` and has the extents of `shape`, with the scalar `fill` where
 * that lies outside x. Returns the node that holds it, and where it lies in that. */
int cf_emit_padded(cf_emitter *e, int x, const int64_t *first, cf_dims shape, int fill,
                   cf_region *where);

/* Whether a CONV, with its channels first, can be a DEPTHWISE. */
bool cf_conv_suits_planes(const cf_node *node, const cf_node *weights, const cf_sliding *sliding);

/* The decompositions. The node's operands are those of the new graph. */
typedef int cf_decomposer(cf_emitter *e, const cf_node *node);
cf_decomposer cf_decompose_attention, cf_decompose_conv, cf_decompose_pool, cf_decompose_quantize,
    cf_decompose_dequantize;

#endif
