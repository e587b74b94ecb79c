/* The rules for quantised graphs. Each looks at the recorded graph alone, so that what one means
 * does not depend on what another did. It emits the node's replacement, or declines. */
#ifndef CF_FUSION_QUANTIZED_QUANTIZED_H
#define CF_FUSION_QUANTIZED_QUANTIZED_H

#include "fusion/decompose/emit.h"
#include "fusion/plan.h"

enum { CF_DECLINED = -1 };

/* The operands of a QUANTIZE or a DEQUANTIZE. */
enum { CF_Q_VALUES, CF_Q_SCALE, CF_Q_ZERO };

typedef struct {
    const cf_node *nodes; /* As recorded. */
    const int *built;     /* The new node for each of those so far. */
    cf_fate *fates;
    cf_emitter e;
} cf_quantizer;

/* A copy of a recorded node on another first operand, whose dtype it takes. */
int cf_emit_on(cf_quantizer *self, const cf_node *node, int operand);

/* A MATMUL or a CONV of two dequantised tensors, as the exact integer sum that it means. */
int cf_product_on_integers(cf_quantizer *self, const cf_node *product);

/* A QUANTIZE of what only moves or clips dequantised values, as those moves on the integers. */
int cf_quantize_early(cf_quantizer *self, const cf_node *quantize);

/* A GATHER from a dequantised table, as the dequantising of what it picks. */
int cf_dequantize_late(cf_quantizer *self, const cf_node *gather);

#endif
