#include "generate/sampler.h"

#include "generate/error.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    float weight;
    int32_t token;
} candidate;

/* SplitMix64, in [0, 1). Unlike the C library's generators, it mixes neighbouring seeds well. */
static double uniform(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static bool find_likeliest(const float *logits, int64_t count, int32_t *token) {
    float best = -INFINITY;
    for (int32_t i = 0; i < count; i++) {
        if (logits[i] <= best) continue;
        best = logits[ *token = i];
        if (isnan(best)) break;
    }
    return isfinite(best) ||
           gen_fail(
               "the model gives a logit of %g: its weights are damaged, or a key or a value is too "
               "large for its f16 cache",
               best);
}

static int by_weight(const void *a, const void *b) {
    const candidate *x = a, *y = b;
    return x->weight != y->weight ? (x->weight < y->weight ? 1 : -1) : x->token - y->token;
}

/* Moves the nucleus to the front, and returns its size. `total` becomes its weight. */
static int64_t keep_nucleus(candidate *all, int64_t count, double top_p, double *total) {
    /* Those below this weigh less than 1 - top_p together, so most of the sort can be skipped. */
    double negligible = (1 - top_p) * *total / (double)count, wanted = top_p * *total;
    int64_t left = 0, kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (all[i].weight >= negligible) all[left++] = all[i];
    qsort(all, (size_t)left, sizeof *all, by_weight);
    for (*total = 0; kept < left && *total < wanted; kept++)
        *total += all[kept].weight;
    return kept;
}

bool sampler_choose(sampler *s, const float *logits, int64_t count, int32_t *token) {
    if (!find_likeliest(logits, count, token)) return false;
    if (s->temperature == 0) return true;
    candidate *all = gen_alloc((size_t)count, sizeof *all);
    if (!all) return false;
    double total = 0;
    for (int32_t i = 0; i < count; i++) {
        all[i] = (candidate){expf((float)((logits[i] - logits[*token]) / s->temperature)), i};
        total += all[i].weight;
    }
    if (s->top_p < 1) count = keep_nucleus(all, count, s->top_p, &total);
    double point = uniform(&s->state) * total;
    for (int64_t i = 0; i < count && point >= 0; i++) {
        if (all[i].weight > 0) *token = all[i].token;
        point -= all[i].weight;
    }
    free(all);
    return true;
}
