/* The graph of one step: some tokens in, their logits out, and their keys and values cached. */
#ifndef GENERATE_GRAPH_H
#define GENERATE_GRAPH_H

#include "castfuse/function.h"
#include "generate/model.h"

typedef enum { LOGITS_OF_NONE, LOGITS_OF_LAST, LOGITS_OF_ALL } which_logits;

typedef struct {
    int64_t tokens;
    which_logits logits;
    int64_t capacity;     /* The positions that a cache has room for. */
    cf_dtype activations; /* For products with block weights: CF_F32 or CF_I8. */
} step_kind;

/* A step's inputs are the tokens and their positions, each i32, and then the caches: keys and
 * values for each layer, each f16 of [1, kv_heads, capacity, head_width]. Its outputs are the
 * caches, and then any logits, as f32. */
enum { STEP_TOKENS, STEP_POSITIONS, STEP_CACHES };

/* The caller releases the function. */
bool graph_plan_step(const language_model *model, step_kind kind, cf_function **function);

#endif
