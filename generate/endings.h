/* The tokens that end an answer. */
#ifndef GENERATE_ENDINGS_H
#define GENERATE_ENDINGS_H

#include "castfuse/weights.h"

enum { MOST_ENDINGS = 8 };

typedef struct {
    double tokens[MOST_ENDINGS];
    size_t count;
} endings;

/* Needs an open scope. */
bool endings_read(const cf_weights *file, endings *found);
bool endings_hold(const endings *all, int32_t token);

#endif
