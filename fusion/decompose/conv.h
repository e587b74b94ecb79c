/* A plain convolution, which is also what each phase of a transposed one is. */
#ifndef CF_FUSION_DECOMPOSE_CONV_H
#define CF_FUSION_DECOMPOSE_CONV_H

#include "fusion/decompose/emit.h"
#include "graph/window.h"

typedef struct {
    int x;
    bool channels_last, transposed;
    int weights; /* As [groups, kernel..., channels of a group, outputs of a group...]. */
    bool on_bytes;
    int x_zero, weight_zero; /* For bytes: a scalar; and a scalar, or one for each column. */
    cf_sliding sliding;
    int64_t positions[CF_MAX_SPATIAL];
} cf_convolution;

/* The operands of a CONV, and of a CONV_INT. */
enum { CF_CONV_INPUT, CF_CONV_WEIGHTS, CF_CONV_BIAS, CF_CONV_X_ZERO = 2, CF_CONV_WEIGHT_ZERO };

static inline bool cf_conv_has_bias(const cf_node *node) {
    return node->op == CF_OP_CONV && node->input_count > CF_CONV_BIAS;
}

/* All but the weights and the positions. */
cf_convolution cf_convolution_of(cf_emitter *e, const cf_node *node);

static inline int cf_channel_axis(const cf_convolution *c) {
    return c->channels_last ? 1 + (int)c->sliding.rank : 1;
}

static inline int cf_spatial_axis(const cf_convolution *c, int i) {
    return i + (c->channels_last ? 1 : 2);
}

/* The sums, in the order [batch, positions..., groups, outputs of a group...], as `shape`. */
int cf_emit_convolution(cf_emitter *e, const cf_convolution *c, cf_dims shape);

cf_decomposer cf_decompose_transposed_conv;

#endif
