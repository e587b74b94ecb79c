/* A Llama-like transformer: what a GGUF file says about it. */
#ifndef GENERATE_MODEL_H
#define GENERATE_MODEL_H

#include "castfuse/weights.h"

/* A matrix of [outputs, inputs], as it is stored. */
typedef struct {
    cf_tensor *weights, *bias; /* The bias may be NULL. */
    const char *format;        /* Of its blocks; NULL for floats. */
} model_linear;

typedef struct {
    cf_tensor *attention_norm, *mlp_norm;
    cf_tensor *query_norm, *key_norm; /* Either may be NULL. */
    model_linear query, key, value, output, gate, up, down;
} model_layer;

typedef struct {
    cf_device *device;
    int64_t layer_count, hidden, mlp, heads, kv_heads, head_width, vocabulary;
    int64_t context; /* The most positions that it was trained for. */
    double epsilon;

    int64_t rotated; /* How much of a head the rotary embedding turns. */
    bool rotates_neighbours;
    double rope_base, rope_scale;
    cf_tensor *rope_factors; /* One for each pair, or NULL. */

    model_linear embedding, head;
    cf_tensor *output_norm;
    model_layer *layers;

    cf_tensor **held; /* A reference to each of the tensors above. */
    size_t held_count;
} language_model;

/* The model does not need `file` afterwards. Free it even if this fails. */
bool model_load(const cf_weights *file, cf_device *device, language_model *model);
void model_free(language_model *model);

#endif
