#include "generate/decoder.h"

#include "generate/error.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct step {
    step_kind kind;
    cf_function *function;
    struct step *next;
} step;

struct decoder {
    const language_model *model;
    decoder_options options;
    int64_t length;
    step *steps;
    int32_t *positions; /* 0, 1, 2... */
    /* A cache is in both lists, which donates it: a step writes its new rows and copies nothing. */
    size_t cache_count;
    const void **inputs;
    void **outputs;
};

/* A cache's pages are not touched until the sequence reaches them. */
static bool make_room(decoder *d) {
    const language_model *m = d->model;
    size_t capacity = (size_t)d->options.capacity;
    d->positions = gen_alloc(capacity, sizeof *d->positions);
    d->inputs = gen_alloc(STEP_CACHES + d->cache_count, sizeof *d->inputs);
    d->outputs = gen_alloc(d->cache_count + 1, sizeof *d->outputs);
    if (!d->positions || !d->inputs || !d->outputs) return false;
    for (size_t i = 0; i < capacity; i++)
        d->positions[i] = (int32_t)i;
    size_t row_bytes = (size_t)(m->kv_heads * m->head_width) * cf_dtype_size(CF_F16);
    for (size_t i = 0; i < d->cache_count; i++)
        if (!(d->inputs[STEP_CACHES + i] = d->outputs[i] = gen_alloc(capacity, row_bytes)))
            return false;
    return true;
}

decoder *decoder_new(const language_model *model, decoder_options options) {
    decoder *d = gen_alloc(1, sizeof *d);
    if (!d) return NULL;
    *d = (decoder){model, options, .cache_count = 2 * (size_t)model->layer_count};
    if (make_room(d)) return d;
    decoder_free(d);
    return NULL;
}

void decoder_free(decoder *d) {
    if (!d) return;
    while (d->steps) {
        step *next = d->steps->next;
        cf_function_release(d->steps->function);
        free(d->steps);
        d->steps = next;
    }
    for (size_t i = 0; d->outputs && i < d->cache_count; i++)
        free(d->outputs[i]);
    free(d->outputs);
    free(d->inputs);
    free(d->positions);
    free(d);
}

/* The next step when `left` tokens are still to be fed. One plan serves every position. */
static const step *step_for(decoder *d, int64_t left, which_logits which) {
    step_kind kind = {left < d->options.chunk ? left : d->options.chunk, which, d->options.capacity,
                      d->options.activations};
    if (which == LOGITS_OF_LAST && kind.tokens < left) kind.logits = LOGITS_OF_NONE;
    for (const step *known = d->steps; known; known = known->next)
        if (known->kind.tokens == kind.tokens && known->kind.logits == kind.logits) return known;
    step *made = gen_alloc(1, sizeof *made);
    if (!made || !graph_plan_step(d->model, kind, &made->function)) {
        free(made);
        return NULL;
    }
    made->kind = kind;
    made->next = d->steps;
    return d->steps = made;
}

bool decoder_prepare(decoder *d, int64_t count, which_logits which) {
    for (; count > 0; count -= d->options.chunk)
        if (!step_for(d, count, which)) return false;
    return true;
}

const cf_function *decoder_function(decoder *d, int64_t count, which_logits which) {
    const step *first = step_for(d, count, which);
    return first ? first->function : NULL;
}

static bool check_tokens(const decoder *d, const int32_t *tokens, int64_t count) {
    if (count > d->options.capacity - d->length)
        return gen_fail("the sequence would pass its %" PRId64 " tokens", d->options.capacity);
    for (int64_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= d->model->vocabulary)
            return gen_fail("the token %" PRId32 " is not in the vocabulary of %" PRId64, tokens[i],
                            d->model->vocabulary);
    return true;
}

bool decoder_feed(decoder *d, const int32_t *tokens, int64_t count, which_logits which,
                  float *logits) {
    if (!check_tokens(d, tokens, count)) return false;
    for (int64_t done = 0; done < count;) {
        const step *next = step_for(d, count - done, which);
        if (!next) return false;
        d->inputs[STEP_TOKENS] = tokens + done;
        d->inputs[STEP_POSITIONS] = d->positions + d->length;
        d->outputs[d->cache_count] =
            which == LOGITS_OF_ALL ? logits + done * d->model->vocabulary : logits;
        if (!gen_ok(cf_function_run(next->function, d->inputs, d->outputs))) return false;
        d->length += next->kind.tokens;
        done += next->kind.tokens;
    }
    return true;
}

void decoder_rewind(decoder *d, int64_t length) {
    if (length < d->length) d->length = length;
}
