/* Laziness, ownership, devices, and errors that travel in tensors. */
#include "core/integers.h"
#include "core/memory.h"
#include "tests/support/fixture.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static const float three[] = {1, 2, 3};

static cf_tensor *one_two_three(cf_device *on) {
    return cf_from_data(on, CF_F32, CF_DIMS(3), three);
}
static void count_release(void *count) { ++*(int *)count; }

START_TEST(nothing_is_computed_until_it_is_asked_for) {
    float data[] = {1, 2, 3};
    cf_tensor *y = cf_add(cf_borrow(test_on, CF_F32, CF_DIMS(3), data, 0, NULL, NULL), cf_int(1));
    ck_assert(!cf_tensor_is_evaluated(y));
    data[0] = 7;
    ck_assert_floats(y, 8, 3, 4);
    ck_assert(cf_tensor_is_evaluated(y));
}
END_TEST

START_TEST(an_evaluated_tensor_lets_go_of_its_operands) {
    int releases = 0;
    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_borrow(test_on, CF_F32, CF_DIMS(3), three, 0, count_release, &releases);
    cf_tensor *y = cf_scope_return(scope, cf_mul(cf_neg(x), x));
    ck_assert_int_eq(releases, 0);
    ck_assert_floats(y, -1, -4, -9);
    ck_assert_int_eq(releases, 1);
    test_expect_error(cf_borrow(test_on, CF_F32, CF_DIMS(-1), three, 0, count_release, &releases),
                      CF_ERR_SHAPE, "negative extent");
    ck_assert_int_eq(releases, 2);
}
END_TEST

START_TEST(closing_a_scope_closes_those_inside_it) {
    int releases = 0;
    cf_scope *outer = cf_scope_open();
    cf_tensor *kept = cf_retain(one_two_three(test_on));
    for (int i = 0; i < 100; i++) {
        cf_scope_open();
        cf_borrow(test_on, CF_F32, CF_DIMS(3), three, 0, count_release, &releases);
    }
    cf_scope_close(outer);
    ck_assert_int_eq(releases, 100);
    ck_assert_floats(kept, 1, 2, 3);
    cf_release(kept);
}
END_TEST

START_TEST(the_first_mistake_is_reported_and_the_device_lives_on) {
    cf_tensor *x = one_two_three(test_on), *two = cf_slice(x, 0, 0, 2, 1);
    test_expect_error(cf_reshape(cf_exp(cf_add(x, two)), CF_DIMS(9)), CF_ERR_SHAPE,
                      "add: cannot broadcast f32[3] with f32[2]");
    test_expect_error(cf_from_data(test_on, CF_F32, CF_DIMS(1LL << 32, 1LL << 32), three),
                      CF_ERR_LIMIT, "too large");
    test_expect_error(cf_expand(cf_slice(x, 0, 0, 1, 1), CF_DIMS(1LL << 50)), CF_ERR_MEMORY,
                      "memory limit");
    test_expect_error(cf_neg(NULL), CF_ERR_ARGUMENT, "NULL");
    float small[2];
    ck_assert_int_eq(cf_read(x, small, sizeof small), CF_ERR_ARGUMENT);
    ck_assert_floats(cf_add(x, x), 2, 4, 6);
}
END_TEST

START_TEST(a_bad_value_is_found_whatever_is_read_of_it) {
    enum { N = 100003 };
    int32_t *data = calloc(N, sizeof *data);
    data[70001] = 300;
    data[N - 1] = -1;
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, 1 + 2 * _i));
    cf_tensor *x = cf_from_data(test_on, CF_I32, CF_DIMS(N), data);
    free(data);
    cf_tensor *narrow = cf_label(cf_cast_with(x, CF_U8, CF_CAST_CHECKED), "to bytes");
    const char *message =
        "node 'to bytes': checked cast: the i32 value 300 at index 70001 does not fit u8";
    test_expect_error(cf_flip(narrow, CF_NO_DIMS), CF_ERR_VALUE, message);
    test_expect_error(cf_slice(narrow, 0, 0, 4, 1), CF_ERR_VALUE, message);
    test_expect_error(cf_slice(narrow, 0, 0, 0, 1), CF_ERR_VALUE, message);
    test_expect_error(cf_div(x, cf_add(x, cf_int(1))), CF_ERR_VALUE,
                      "division by zero at index 100002");
    ck_assert_ok(cf_eval(cf_cast_with(cf_slice(x, 0, 0, 70001, 1), CF_U8, CF_CAST_CHECKED)));
}
END_TEST

START_TEST(tensors_move_between_devices_and_do_not_mix) {
    cf_device *other;
    ck_assert_ok(cf_device_copy(test_on, &other));
    cf_tensor *x = one_two_three(test_on);
    test_expect_error(cf_add(x, one_two_three(other)), CF_ERR_DEVICE, "different devices");
    for (int i = 0; i < 5000; i++)
        x = cf_add(cf_to_device(x, i % 2 ? test_on : other), cf_int(1));
    cf_device_release(other);
    ck_assert(!cf_tensor_is_evaluated(x));
    ck_assert_floats(x, 5001, 5002, 5003);
}
END_TEST

/* Taken one by one, each link would be computed from the start, and allocate for all before it. */
START_TEST(the_links_of_a_chain_move_in_linear_work) {
    enum { LINKS = 2000, PLENTY = 1 << 30 };
    cf_device *other;
    ck_assert_ok(cf_device_copy(test_on, &other));
    cf_tensor *one = one_two_three(test_on), *x = one, *sum = cf_to_device(one, other);
    for (int i = 1; i < LINKS; i++)
        sum = cf_add(sum, cf_to_device(x = cf_add(x, one), other));
    cf_device_release(other);
    cf_fail_allocation(PLENTY);
    float total = LINKS * (LINKS + 1) / 2.0f;
    ck_assert_floats(sum, total, 2 * total, 3 * total);
    ck_assert_int_lt(PLENTY - cf_fail_allocation(0), 12 * LINKS);
}
END_TEST

START_TEST(a_very_long_chain_is_planned_and_released) {
    cf_tensor *x = one_two_three(test_on), *y = x;
    for (int i = 0; i < 100000; i++)
        y = _i ? cf_flip(y, CF_NO_DIMS) : cf_add(y, x);
    float times = _i ? 1 : 100001;
    ck_assert_floats(y, times, 2 * times, 3 * times);
}
END_TEST

START_TEST(the_memory_limit_counts_what_is_in_use) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_MEMORY_LIMIT, 3 << 20));
    for (int i = 0; i < 3; i++) {
        cf_scope *scope = cf_scope_open();
        ck_assert_ok(cf_eval(cf_ones(test_on, CF_U8, CF_DIMS(2 << 20))));
        test_expect_error(cf_ones(test_on, CF_U8, CF_DIMS(2 << 20)), CF_ERR_MEMORY,
                          "limit of 3145728");
        cf_scope_close(scope);
    }
}
END_TEST

START_TEST(the_callers_float_mode_changes_nothing_and_is_kept) {
    const float in[] = {1, 0x1p-126f}, want[] = {0x1.555556p-2f, 0x1.555558p-128f};
    float got[2];
    fesetround(FE_DOWNWARD);
#ifdef __x86_64__
    unsigned flushing = _mm_getcsr() | 0x8040;
    _mm_setcsr(flushing);
#endif
    cf_tensor *x = cf_expand(cf_from_data(test_on, CF_F32, CF_DIMS(2), in), CF_DIMS(300000, 2));
    cf_tensor *y = cf_min(cf_mul(x, cf_float(0x1.5555555555555p-2)), CF_DIMS(0), false);
    ck_assert_ok(cf_read(y, got, sizeof got));
    ck_assert_int_eq(fegetround(), FE_DOWNWARD);
#ifdef __x86_64__
    ck_assert_uint_eq(_mm_getcsr() >> 6, flushing >> 6);
#endif
    ck_assert_mem_eq(got, want, sizeof want);
}
END_TEST

START_TEST(the_callers_float_mode_changes_no_numeral_and_no_bound) {
    const double in[] = {0x1p-1074, 0x1.0000000000001p0, 0x1.0000000000003p0};
    const char *const want[] = {"5e-324", "1.0000000000000002", "1.0000000000000007"};
    cf_tensor *x = cf_from_data(test_on, CF_F64, CF_DIMS(3), in), *tiny = cf_float(in[0]);
    fenv_t plain;
    fegetenv(&plain);
    fesetround(_i ? FE_UPWARD : FE_DOWNWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
    cf_tensor *text = cf_cast(x, CF_STRING), *back = cf_cast(text, CF_F64);
    cf_tensor *drawn = cf_random_uniform(test_on, CF_F64, CF_DIMS(1), cf_int(0), tiny, 0);
    fesetenv(&plain);
    cf_string got[3];
    double values[3];
    ck_assert_ok(cf_read(text, got, sizeof got));
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(got[i].data, want[i]);
    ck_assert_ok(cf_read(back, values, sizeof values));
    ck_assert_mem_eq(values, in, sizeof in);
    ck_assert_ok(cf_eval(drawn));
}
END_TEST

START_TEST(null_is_refused_or_ignored) {
    cf_tensor *x = one_two_three(test_on), *none = NULL;
    cf_device *made = test_on;
    cf_function *function;
    const void *data = three;
    const cf_status statuses[] = {
        cf_device_new(NULL),
        cf_device_copy(NULL, &made),
        cf_device_copy(test_on, NULL),
        cf_device_set(NULL, CF_SETTING_THREADS, 1),
        cf_dtype_from_name(NULL, &(cf_dtype){0}),
        cf_dtype_from_name("f32", NULL),
        cf_promote(CF_F32, CF_F32, NULL),
        cf_eval(NULL),
        cf_eval_all(NULL, 1),
        cf_eval_all(&none, 1),
        cf_read(NULL, NULL, 0),
        cf_read(x, NULL, sizeof three),
        cf_data(NULL, &data),
        cf_data(x, NULL),
        cf_function_new(NULL, 1, &x, 1, &function),
        cf_function_new(NULL, 0, &none, 1, &function),
        cf_function_new(NULL, 0, &x, 1, NULL),
        cf_function_call(NULL, &x, &none),
        cf_function_run(NULL, NULL, NULL),
        cf_tensor_status(cf_from_data(NULL, CF_F32, CF_DIMS(3), three)),
        cf_tensor_status(cf_from_data(test_on, CF_F32, CF_DIMS(3), NULL)),
        cf_tensor_status(cf_from_data(test_on, CF_F32, cf_dims_of(NULL, 1), three)),
        cf_tensor_status(cf_from_data(test_on, CF_STRING, CF_NO_DIMS, &(cf_string){NULL, 1})),
        cf_tensor_status(cf_borrow(test_on, CF_F32, CF_DIMS(3), three, 8, NULL, NULL)),
        cf_tensor_status(cf_placeholder(NULL, CF_F32, CF_NO_DIMS)),
        cf_tensor_status(cf_to_device(x, NULL)),
        cf_tensor_status(cf_to_device(NULL, test_on)),
        cf_tensor_status(cf_sequence(CF_F32, NULL, 1)),
        cf_tensor_status(cf_scope_return(cf_scope_open(), NULL)),
    };
    for (size_t i = 0; i < CF_COUNT(statuses); i++)
        ck_assert_msg(statuses[i] == CF_ERR_ARGUMENT, "call %zu gave %d", i, statuses[i]);
    ck_assert(!made && !function && !data);
    cf_scope_close(NULL);
    cf_release(cf_retain(cf_label(NULL, "nothing")));
    cf_device_release(cf_device_retain(NULL));
    cf_function_release(cf_function_retain(NULL));
    ck_assert(!cf_tensor_size(NULL) && !cf_tensor_bytes(NULL) && !cf_tensor_shape(NULL).count);
    ck_assert_floats(x, 1, 2, 3);
}
END_TEST

START_TEST(a_setting_that_makes_no_sense_is_refused_by_name) {
    ck_assert_int_eq(cf_device_set(test_on, CF_SETTING_THREADS, -1), CF_ERR_ARGUMENT);
    cf_device *made;
    setenv("CASTFUSE_ISA", "sse9", 1);
    ck_assert_int_eq(cf_device_new(&made), CF_ERR_ARGUMENT);
    ck_assert_str_eq(cf_last_error(),
                     "CASTFUSE_ISA is 'sse9', and must be one of baseline|avx2|avx512");
    setenv("CASTFUSE_ISA", "baseline", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    ck_assert_ok(cf_device_new(&made));
    ck_assert_int_eq(cf_device_get(made, CF_SETTING_ISA), CF_ISA_BASELINE);
    ck_assert_int_eq(cf_device_get(made, CF_SETTING_THREADS), 1);
    cf_device_release(made);
}
END_TEST

START_TEST(any_allocation_may_fail) {
    bool reached = true;
    for (int64_t nth = 1; reached; nth++) {
        cf_fail_allocation(nth);
        cf_scope *scope = cf_scope_open();
        cf_scope_label("label");
        cf_tensor *x = one_two_three(test_on), *y = x;
        for (int i = 0; i < 20; i++)
            y = cf_add(cf_cast(cf_cast(y, CF_F16), CF_F32), x);
        y = cf_sum(
            cf_cumsum(cf_matmul(cf_reshape(y, CF_DIMS(3, 1)), cf_reshape(x, CF_DIMS(1, 3))), 0),
            CF_NO_DIMS, false);
        float got = 0;
        cf_status status = cf_read(y, &got, sizeof got);
        cf_scope_close(scope);
        reached = cf_fail_allocation(0) == 0;
        ck_assert_msg(status == CF_OK ? got == 21 * 6 * 10 : reached && status == CF_ERR_MEMORY,
                      "allocation %d: %g, %s", (int)nth, got, cf_last_error());
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("tensors", &tests);
    tcase_add_test(tests, nothing_is_computed_until_it_is_asked_for);
    tcase_add_test(tests, an_evaluated_tensor_lets_go_of_its_operands);
    tcase_add_test(tests, closing_a_scope_closes_those_inside_it);
    tcase_add_test(tests, the_first_mistake_is_reported_and_the_device_lives_on);
    tcase_add_loop_test(tests, a_bad_value_is_found_whatever_is_read_of_it, 0, 2);
    tcase_add_test(tests, tensors_move_between_devices_and_do_not_mix);
    tcase_add_test(tests, the_links_of_a_chain_move_in_linear_work);
    tcase_add_loop_test(tests, a_very_long_chain_is_planned_and_released, 0, 2);
    tcase_add_test(tests, the_memory_limit_counts_what_is_in_use);
    tcase_add_test(tests, the_callers_float_mode_changes_nothing_and_is_kept);
    tcase_add_loop_test(tests, the_callers_float_mode_changes_no_numeral_and_no_bound, 0, 2);
    tcase_add_test(tests, null_is_refused_or_ignored);
    tcase_add_test(tests, a_setting_that_makes_no_sense_is_refused_by_name);
    tcase_add_test(tests, any_allocation_may_fail);
    return suite;
}
