/* What the attention ops share. Heads are laid out as [batch, heads, sequence, width]. */
#ifndef CF_ONNX_OPS_ATTENTION_H
#define CF_ONNX_OPS_ATTENTION_H

#include "onnx/ops/operands.h"

#include <math.h>

typedef struct {
    cf_tensor *query, *key, *value;
    bool in_f64;
    cf_attention_options options;
} cf_attending;

/* These two give the queries' dtype. */
cf_tensor *cf_attend(const cf_attending *attending);
cf_tensor *cf_scores_of(const cf_attending *attending, cf_scores_stage stage);

/* The node's scale in com.microsoft's way, and in LinearAttention's: 0 stands for the default. */
static inline double scale_attr(const cf_import *node) {
    double scale = cf_attr_float(node, "scale", 0);
    return scale != 0 ? scale : NAN;
}

/* From [batch, sequence, heads * width], and back. */
cf_tensor *cf_split_heads(cf_import *node, cf_tensor *x, int64_t heads);
cf_tensor *cf_merge_heads(cf_tensor *x);

/* Appends the keys and values to the past ones, which may be NULL, in the dtype of those. */
void cf_attend_after(cf_import *node, cf_attending *attending, cf_tensor *key, cf_tensor *value);

#endif
