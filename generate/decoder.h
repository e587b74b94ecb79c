/* One sequence that is being decoded: its caches, and the steps that have been planned for it.
 * Any number of decoders may share a model. */
#ifndef GENERATE_DECODER_H
#define GENERATE_DECODER_H

#include "generate/graph.h"

typedef struct decoder decoder;

typedef struct {
    int64_t capacity;     /* The most tokens in the sequence. */
    int64_t chunk;        /* The most tokens in one step. It changes no bit of the logits. */
    cf_dtype activations; /* As in step_kind. */
} decoder_options;

/* The model must outlast it. */
decoder *decoder_new(const language_model *model, decoder_options options);
void decoder_free(decoder *d);

/* Appends tokens to the sequence. `logits` has room for the rows that are asked for. */
bool decoder_feed(decoder *d, const int32_t *tokens, int64_t count, which_logits which,
                  float *logits);

/* Plans now what such a call would plan when it came. */
bool decoder_prepare(decoder *d, int64_t count, which_logits which);

/* The function of such a call's first step, for a dump or a benchmark. It lasts until the decoder
 * is asked for another kind of step. NULL on failure. */
const cf_function *decoder_function(decoder *d, int64_t count, which_logits which);

/* Forgets all but the first `length` tokens. */
void decoder_rewind(decoder *d, int64_t length);

#endif
