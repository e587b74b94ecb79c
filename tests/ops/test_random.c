/* Random tensors. The seeds are fixed, and each bound on a statistic is five standard errors. */
#include "tests/support/op_table.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { COUNT = 20000 };
#define SHAPE CF_DIMS(COUNT)

/* Every value is in [low, high), and the share below `mark` is as expected. */
static void expect_spread(cf_tensor *x, long double low, long double high, long double mark,
                          double share) {
    cf_dtype dtype = cf_tensor_dtype(x);
    const void *values = test_values(x);
    double below = 0;
    for (int i = 0; i < COUNT; i++) {
        long double value = oracle_value(dtype, oracle_load(dtype, values, i));
        if (!(value >= low && value < high)) ck_abort_msg("%s: %Lg", cf_dtype_name(dtype), value);
        below += value < mark;
    }
    ck_assert_msg(fabs(below / COUNT - share) <= 5 * sqrt(share * (1 - share) / COUNT),
                  "%s: %g below %Lg, want %g", cf_dtype_name(dtype), below / COUNT, mark, share);
}

static cf_tensor *default_range(cf_dtype dtype) {
    cf_tensor *x = cf_random(test_on, dtype, SHAPE, 1);
    if (cf_tensor_status(x) != CF_OK) return x;
    long double span = cf_dtype_is_float(dtype) ? 1 : ldexpl(1, oracle_width(dtype));
    long double low = cf_dtype_is_integer(dtype) && cf_dtype_is_signed(dtype) ? -span / 2 : 0;
    expect_spread(x, low, low + span, low + span / 2, 0.5);
    return x;
}

static cf_tensor *uniform(cf_dtype dtype) {
    bool real = cf_dtype_is_float(dtype);
    int low = real ? 2 : 0, high = real ? 4 : 2;
    cf_tensor *x = cf_random_uniform(test_on, dtype, SHAPE, cf_int(low), cf_int(high), 2);
    if (cf_tensor_status(x) == CF_OK)
        expect_spread(x, low, high, low + 1, dtype == CF_F8E8M0 ? 1 : 0.5);
    return x;
}

/* Centred where every dtype has a tie or a smooth run of values. */
static cf_tensor *normal(cf_dtype dtype) {
    double middle = dtype == CF_F8E8M0 ? 1.5 : 0.5;
    long double mark = cf_dtype_is_integer(dtype) || dtype == CF_F8E8M0 ? middle : 1;
    if (mark == 1) middle = (double)(1 + oracle_value(dtype, oracle_bits(dtype, 1) - 1)) / 2;
    cf_tensor *x = cf_random_normal(test_on, dtype, SHAPE, middle, 0.05, 3);
    if (cf_tensor_status(x) == CF_OK) expect_spread(x, 0, 2.5, mark, 0.5);
    return x;
}

static cf_tensor *bernoulli(cf_dtype dtype) {
    cf_tensor *x = cf_random_bernoulli(test_on, dtype, SHAPE, cf_float(0.2), 4);
    if (cf_tensor_status(x) != CF_OK) return x;
    expect_spread(cf_equal(x, cf_bool(true)), 0, 2, 1, 0.8);
    if (dtype != CF_F8E8M0) expect_spread(x, 0, 1.001L, 0x1p-200L, 0.8);
    return x;
}

static const struct {
    const char *name;
    cf_tensor *(*check)(cf_dtype dtype);
} ops[] = {{"random", default_range},
           {"random_bernoulli", bernoulli},
           {"random_uniform", uniform},
           {"random_normal", normal}};

static cf_tensor *check_op(int row, cf_dtype dtype, const char **name) {
    *name = ops[row].name;
    if (dtype == CF_STRING && ops[row].check == normal)
        return cf_random_normal(test_on, dtype, SHAPE, 0, 1, 0);
    return ops[row].check(dtype);
}

START_TEST(every_op_on_every_dtype) { test_op_table(TEST_COUNT(ops), check_op); }
END_TEST

START_TEST(wide_ranges_are_even) {
    /* Scaling only 64 bits would give the multiples of 3 half of the draws. */
    cf_tensor *x = cf_random_uniform(test_on, CF_U64, SHAPE, cf_int(0), cf_uint(3ull << 62), 5);
    expect_spread(x, 0, 0x3p62L, 0x1p62L, 1.0 / 3);
    expect_spread(cf_remainder(x, cf_int(3)), 0, 3, 1, 1.0 / 3);
    expect_spread(cf_random_uniform(test_on, CF_I8, SHAPE, cf_int(-128), cf_int(128), 6), -128, 128,
                  127, 255.0 / 256);
    expect_spread(
        cf_random_uniform(test_on, CF_F32, SHAPE, cf_float(-FLT_MAX), cf_float(FLT_MAX), 7),
        -FLT_MAX, FLT_MAX, FLT_MAX / 2, 0.75);
}
END_TEST

START_TEST(wide_precision_stays_below_the_upper_bound) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_PRECISION, CF_PRECISION_WIDE));
    expect_spread(uniform(_i ? CF_BF16 : CF_F16), 2, 4, 3, 0.5);
}
END_TEST

START_TEST(normal_follows_its_curve) {
    cf_tensor *x = cf_random_normal(test_on, _i ? CF_F64 : CF_F32, SHAPE, 10, 2, 8);
    for (int z = -3; z <= 3; z++)
        expect_spread(x, -10, 30, 10 + 2 * z, erfc(-z / M_SQRT2) / 2);
}
END_TEST

START_TEST(neighbours_and_seeds_are_unrelated) {
    cf_tensor *x = cf_random(test_on, CF_F32, CF_DIMS(COUNT + 1), 9),
              *head = cf_slice(x, 0, 0, COUNT, 1);
    expect_spread(cf_maximum(head, cf_slice(x, 0, 1, COUNT + 1, 1)), 0, 1, 0.5, 0.25);
    expect_spread(cf_maximum(head, cf_random(test_on, CF_F32, SHAPE, 10)), 0, 1, 0.5, 0.25);
}
END_TEST

START_TEST(only_seed_and_position_matter) {
    test_use(0, 1);
    const void *want = test_values(cf_random_normal(test_on, CF_F32, CF_DIMS(COUNT + 9), 0, 1, 11));
    test_use(_i, 3);
    const void *got =
        test_values(cf_random_normal(test_on, CF_F32, CF_DIMS(4, COUNT / 4), 0, 1, 11));
    ck_assert(memcmp(got, want, COUNT * sizeof(float)) == 0);
}
END_TEST

START_TEST(probabilities_broadcast) {
    cf_tensor *certain = cf_from_data(test_on, CF_F32, CF_DIMS(2), (float[]){0, 1});
    ck_assert_mem_eq(test_values(cf_random_bernoulli(test_on, CF_U8, CF_DIMS(3, 2), certain, 12)),
                     "\0\1\0\1\0\1", 6);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("random", &tests);
    tcase_add_test(tests, every_op_on_every_dtype);
    tcase_add_test(tests, wide_ranges_are_even);
    tcase_add_loop_test(tests, wide_precision_stays_below_the_upper_bound, 0, 2);
    tcase_add_loop_test(tests, normal_follows_its_curve, 0, 2);
    tcase_add_test(tests, neighbours_and_seeds_are_unrelated);
    tcase_add_loop_test(tests, only_seed_and_position_matter, 0, TEST_BACKENDS);
    tcase_add_test(tests, probabilities_broadcast);
    return suite;
}
