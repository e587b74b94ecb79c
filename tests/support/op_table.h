/* Runs a table of ops on every dtype, and holds docs/ops.md to what it finds. */
#ifndef CF_TESTS_SUPPORT_OP_TABLE_H
#define CF_TESTS_SUPPORT_OP_TABLE_H

#include "tests/support/fixture.h"
#include "tests/support/oracle.h"

#define TEST_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Every value that matters to a dtype: its ends, 0 and 1 with their neighbours, 2^31, 2^53 and
 * 2^63 with theirs, and a float's special values. Returns how many. */
enum { TEST_MOST_EDGES = 64 };
int test_edges(cf_dtype dtype, uint64_t *bits);

cf_tensor *test_tensor(cf_dtype dtype, cf_dims shape, const uint64_t *bits);
const void *test_values(cf_tensor *x);
void test_expect_shape(const char *what, cf_tensor *x, cf_dims shape);

/* The element that an integer wraps to. */
uint64_t test_wrap(cf_dtype dtype, __int128 value);

/* The gap above 1 in the float that ops on `dtype` work in. */
long double test_epsilon(cf_dtype dtype);

/* Whether `got` is what some value within `error` of `want` rounds to. */
bool test_rounds_from(cf_dtype dtype, uint64_t got, long double want, long double error);

/* Checks the values of one op on one dtype, and returns a result of it, or else its refusal. */
typedef cf_tensor *test_op_fn(int row, cf_dtype dtype, const char **name);

/* Every dtype of a kind must get the same entry, and the table must stand in docs/ops.md. */
void test_op_table(int rows, test_op_fn *check);

void test_expect_in_docs(const char *text);

#endif
