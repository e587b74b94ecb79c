/* Choosing the next token from its logits. */
#ifndef GENERATE_SAMPLER_H
#define GENERATE_SAMPLER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double temperature; /* 0 takes the likeliest token. */
    double top_p;       /* Only the likeliest tokens that together reach this are drawn from. */
    uint64_t state;     /* Starts as the seed. */
} sampler;

/* Fails if a logit is NaN, or the largest is not finite. */
bool sampler_choose(sampler *s, const float *logits, int64_t count, int32_t *token);

#endif
