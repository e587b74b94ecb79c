#include "generate/decoder.h"

#include "castfuse/device.h"
#include "generate/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Each count of tokens has a plan of its own, so only the latest few are kept. */
enum { MOST_STEPS = 8 };

typedef struct {
    step_kind kind;
    cf_function *function;
} step;

struct decoder {
    const language_model *model;
    decoder_options options;
    int64_t length;
    step steps[MOST_STEPS]; /* The one that was used last comes first. */
    int32_t *positions;     /* 0, 1, 2... */
    /* A cache is in both lists, which donates it: a step writes its new rows and copies nothing. */
    size_t cache_count, cache_bytes;
    const void **inputs;
    void **outputs;
};

/* Its pages take no memory until the sequence reaches them. Huge ones would, a head at a time. */
static void *new_cache(const decoder *d) {
    void *cache = mmap(NULL, d->cache_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (cache == MAP_FAILED) {
        gen_fail_with(CF_ERR_MEMORY, "there is no room for the caches of %" PRId64 " tokens",
                      d->options.capacity);
        return NULL;
    }
    madvise(cache, d->cache_bytes, MADV_NOHUGEPAGE);
    return cache;
}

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
    if (__builtin_mul_overflow(capacity, row_bytes, &d->cache_bytes)) d->cache_bytes = SIZE_MAX;
    for (size_t i = 0; i < d->cache_count; i++)
        if (!(d->inputs[STEP_CACHES + i] = d->outputs[i] = new_cache(d))) return false;
    return true;
}

static bool check_options(const language_model *model, decoder_options options) {
    if (cf_device_get(model->device, CF_SETTING_PRECISION) == CF_PRECISION_WIDE)
        return gen_fail("a GGUF model cannot run in wide precision, which would copy its f16 "
                        "caches at each step; all else is f32 already");
    return (options.capacity > 0 && options.chunk > 0) ||
           gen_fail("a decoder's capacity and chunk must each be 1 or more");
}

decoder *decoder_new(const language_model *model, decoder_options options) {
    decoder *d = check_options(model, options) ? gen_alloc(1, sizeof *d) : NULL;
    if (!d) return NULL;
    *d = (decoder){model, options, .cache_count = 2 * (size_t)model->layer_count};
    if (make_room(d)) return d;
    decoder_free(d);
    return NULL;
}

void decoder_free(decoder *d) {
    if (!d) return;
    for (int i = 0; i < MOST_STEPS; i++)
        cf_function_release(d->steps[i].function);
    for (size_t i = 0; d->outputs && i < d->cache_count && d->outputs[i]; i++)
        munmap(d->outputs[i], d->cache_bytes);
    free(d->outputs);
    free(d->inputs);
    free(d->positions);
    free(d);
}

static bool is_of_kind(const step *known, step_kind kind) {
    return known->function && known->kind.tokens == kind.tokens &&
           known->kind.logits == kind.logits;
}

/* The next step when `left` tokens are still to be fed. One plan serves every position. */
static const step *step_for(decoder *d, int64_t left, which_logits which) {
    step_kind kind = {left < d->options.chunk ? left : d->options.chunk, which, d->options.capacity,
                      d->options.activations};
    if (which == LOGITS_OF_LAST && kind.tokens < left) kind.logits = LOGITS_OF_NONE;
    size_t at = 0;
    while (at < MOST_STEPS - 1 && !is_of_kind(&d->steps[at], kind))
        at++;
    step next = d->steps[at];
    if (!is_of_kind(&next, kind)) {
        if (!graph_plan_step(d->model, next.kind = kind, &next.function)) return NULL;
        cf_function_release(d->steps[at].function);
    }
    memmove(d->steps + 1, d->steps, at * sizeof next);
    d->steps[0] = next;
    return d->steps;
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
