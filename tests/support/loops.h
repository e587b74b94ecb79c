/* Runs lists of terms directly, with no graph or planner in the way. */
#ifndef CF_TESTS_SUPPORT_LOOPS_H
#define CF_TESTS_SUPPORT_LOOPS_H

#include "exec/loop.h"

/* Runs the loop on one of the TEST_BACKENDS, and returns whether it found a fault. */
bool test_run_terms(int backend, const cf_term *terms, int count, cf_loop_call call);

/* Applies one CF_TERM_OP or CF_TERM_FAULT to `count` elements of each operand, all of dtype `from`.
 * The term's `in` are ignored. */
bool test_run_op(int backend, cf_term op, cf_dtype from, const void *const *operands, void *result,
                 int64_t count);

#endif
