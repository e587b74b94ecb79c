/* What the attention ops share. Heads are laid out as [batch, heads, sequence, width]. */
#ifndef CF_ONNX_OPS_ATTENTION_H
#define CF_ONNX_OPS_ATTENTION_H

#include "onnx/ops/operands.h"

/* The steps after which an op may hand out its scores. */
typedef enum {
    CF_SCORES_SCALED,
    CF_SCORES_BIASED,
    CF_SCORES_CAPPED,
    CF_SCORES_WEIGHTS,
    CF_SCORES_STAGES
} cf_scores_stage;

/* Every field after the first three is optional, and each tensor broadcasts to the scores. */
typedef struct {
    cf_tensor *query, *key, *value;
    cf_tensor *bias;    /* Added to the scores. */
    cf_tensor *visible; /* False where a query may not see a key. */
    cf_tensor *sink;    /* One more score in each softmax, which weighs no value. */
    double scale;       /* 0 for 1 / sqrt(width). */
    double softcap;
    bool caps_before_bias;
    bool in_f64;
    cf_tensor **stages; /* Gets the scores at each cf_scores_stage. */
} cf_attending;

cf_tensor *cf_attend(cf_import *node, const cf_attending *attending);

/* Narrows what is visible to where `visible` holds too. */
void cf_attend_only(cf_attending *attending, cf_tensor *visible);
void cf_attend_add_bias(cf_attending *attending, cf_tensor *bias);
/* Lets query i see the keys up to past + i. */
void cf_attend_causally(cf_import *node, cf_attending *attending, int64_t past);

/* From [batch, sequence, heads * width], and back. */
cf_tensor *cf_split_heads(cf_import *node, cf_tensor *x, int64_t heads);
cf_tensor *cf_merge_heads(cf_tensor *x);

/* Appends the keys and values to the past ones, which may be NULL, in the dtype of those. */
void cf_attend_after(cf_import *node, cf_attending *attending, cf_tensor *key, cf_tensor *value);

/* Rotates pairs at the front of each head by angles given as [batch, sequence, pairs]. */
cf_tensor *cf_rotate_heads(cf_import *node, cf_tensor *x, cf_tensor *cosines, cf_tensor *sines,
                           bool interleaved);

#endif
