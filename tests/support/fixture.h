/* A device and an open scope for each test. */
#ifndef CF_TESTS_SUPPORT_FIXTURE_H
#define CF_TESTS_SUPPORT_FIXTURE_H

#include "tests/support/suite.h"

extern cf_device *test_on;

/* As test_suite_of, with the fixture around each test. */
Suite *test_suite_with_device(const char *name, TCase **tests);

/* Replaces the device with one of test_device. */
void test_use(int backend, int threads);

/* Fails unless recording or evaluating `x` gives the status, with `words` in its message. */
void test_expect_error(cf_tensor *x, cf_status status, const char *words);

/* Asserts that an f32 tensor has exactly these values. */
#define ck_assert_floats(tensor, ...)                                                              \
    test_has_floats(tensor, (const float[]){__VA_ARGS__},                                          \
                    sizeof((const float[]){__VA_ARGS__}) / sizeof(float))
void test_has_floats(cf_tensor *tensor, const float *want, size_t count);

#endif
