/* A value that a cast changes, which is why the cast has to stay. */
#ifndef CF_DUMP_WITNESS_H
#define CF_DUMP_WITNESS_H

#include "core/numeral.h"
#include "graph/graph.h"

typedef struct {
    cf_numeral before, after; /* `after` is "an error" for a checked cast. */
} cf_witness;

/* Looks among the values that `operand` can have. False if the cast changes none of them. */
bool cf_find_witness(const cf_node *operand, const cf_node *cast, cf_witness *witness);

#endif
