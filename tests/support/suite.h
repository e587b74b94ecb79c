/* What every C test program shares. */
#ifndef CF_TESTS_SUPPORT_SUITE_H
#define CF_TESTS_SUPPORT_SUITE_H

#include "castfuse/castfuse.h"

#include <check.h>

/* Each program defines this. */
Suite *test_suite(void);

/* A suite with one case, to which the caller adds its tests. */
Suite *test_suite_of(const char *name, TCase **tests);

#define ck_assert_ok(call) ck_assert_msg((call) == CF_OK, "%s: %s", #call, cf_last_error())

/* Every executor on every instruction set, for tcase_add_loop_test(..., 0, TEST_BACKENDS). A set
 * that this CPU lacks runs as the best that it has. */
enum { TEST_BACKENDS = 5 };

/* The caller releases it. */
cf_device *test_device(int backend);

#endif
