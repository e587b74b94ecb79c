/* IOTA and RANDOM: each element is a function of its position. */
#include "exec/library/parts.h"

static bool is_wide(const cf_array *array) { return cf_dtypes[array->dtype].size == 8; }

static void count_up(void *shared, int64_t first, int64_t end) {
    const cf_array *out = shared;
    void *words = out->data;
    bool wide = is_wide(out);
    for (int64_t i = first; i < end; i++)
        cf_word_set(words, i, i, wide);
}

void cf_run_iota(const cf_library_call *call, const cf_context *context) {
    cf_array out = call->out;
    cf_spread(context, out.size, 0.3, count_up, &out);
}

/* SplitMix64, whose nth word is a hash of key + n * GAMMA and so needs no state. */
static const uint64_t GAMMA = 0x9e3779b97f4a7c15;

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

typedef struct {
    cf_array out;
    uint64_t key, bound;
} generator;

/* Scales 128 random bits, since with 64 a large bound would favour some values two to one. */
static uint64_t draw_below(uint64_t key, uint64_t counter, uint64_t bound) {
    unsigned __int128 high = scramble(key + counter), low = scramble(~key + counter);
    return (uint64_t)((high * bound + (low * bound >> 64)) >> 64);
}

static void draw(void *shared, int64_t first, int64_t end) {
    const generator job = *(const generator *)shared;
    bool wide = is_wide(&job.out);
    for (int64_t i = first; i < end; i++) {
        uint64_t counter = (uint64_t)i * GAMMA;
        uint64_t word = job.bound ? draw_below(job.key, counter, job.bound)
                                  : scramble(job.key + counter) >> (wide ? 0 : 32);
        cf_word_set(job.out.data, i, (int64_t)word, wide);
    }
}

void cf_run_random(const cf_library_call *call, const cf_context *context) {
    const int64_t *attrs = call->attrs.at;
    uint64_t seed = (uint64_t)attrs[0];
    if (call->in[0].data) seed += (uint64_t)cf_word_get(call->in[0].data, 0, true);
    /* Scrambled, or the sequences of nearby seeds would be related. */
    uint64_t key = scramble(scramble(seed + GAMMA) + (uint64_t)attrs[1]);
    generator job = {call->out, key, (uint64_t)attrs[2]};
    cf_spread(context, job.out.size, 1.5, draw, &job);
}
