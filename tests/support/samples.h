/* The values on which a cast from a dtype is most likely to go wrong. */
#ifndef CF_TESTS_SUPPORT_SAMPLES_H
#define CF_TESTS_SUPPORT_SAMPLES_H

#include "castfuse/castfuse.h"

enum { TEST_MOST_SAMPLES = 1 << 16 };

/* Writes elements of `dtype` and returns their count. A type of 16 bits or fewer gives every bit
 * pattern of its storage. A wider one gives the edges and rounding ties of every other dtype, each
 * with its neighbours. */
int test_samples(cf_dtype dtype, void *elements);

/* Steps a generator of random bits. */
uint64_t test_random_bits(uint64_t *state);

#endif
