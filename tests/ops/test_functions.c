#include "tests/support/fixture.h"
#include "tests/support/plans.h"

#include <string.h>

static cf_tensor *floats(float a, float b) {
    return cf_from_data(test_on, CF_F32, CF_DIMS(2), (float[]){a, b});
}

START_TEST(a_function_is_recorded_once_and_called_many_times) {
    cf_tensor *in[] = {cf_placeholder(test_on, CF_F32, CF_DIMS(2)),
                       cf_placeholder(test_on, CF_F32, CF_DIMS(2))};
    cf_tensor *y = cf_sub(cf_mul(in[1], floats(2, 3)), in[0]), *out;
    test_expect_error(y, CF_ERR_PLACEHOLDER, "placeholder");
    cf_function *function;
    ck_assert_ok(cf_function_new(in, 2, &y, 1, &function));
    for (int i = 0; i < 3; i++) {
        ck_assert_ok(
            cf_function_call(function, (cf_tensor *[]){floats(1, 1), cf_neg(floats(i, 5))}, &out));
        ck_assert_floats(out, -2.0f * i - 1, -16);
    }
    float a[] = {1, 2}, b[] = {10, 20}, got[2];
    ck_assert_ok(cf_function_run(function, (const void *[]){a, b}, (void *[]){got}));
    ck_assert(got[0] == 19 && got[1] == 58);

    cf_tensor *wrong[] = {floats(1, 1), cf_cast(floats(1, 1), CF_F16)};
    ck_assert_int_eq(cf_function_call(function, wrong, &out), CF_ERR_DTYPE);
    ck_assert_str_eq(cf_last_error(), "call: input 1 is f16[2], and the function takes f32[2]");
    ck_assert_ptr_null(out);
    cf_function_release(function);
}
END_TEST

START_TEST(a_call_may_replace_its_inputs) {
    cf_tensor *x = cf_placeholder(test_on, CF_F32, CF_DIMS(2)), *y = cf_add(x, x);
    cf_tensor *state = floats(1, 2);
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &function));
    for (int i = 0; i < 3; i++)
        ck_assert_ok(cf_function_call(function, &state, &state));
    ck_assert_floats(state, 8, 16);
    cf_function_release(function);
}
END_TEST

START_TEST(an_output_takes_over_a_donated_input) {
    cf_tensor *in[] = {cf_placeholder(test_on, CF_F32, CF_DIMS(2)),
                       cf_placeholder(test_on, CF_F32, CF_DIMS(2))};
    cf_tensor *first = cf_zeros(test_on, CF_I64, CF_DIMS(1));
    cf_tensor *kept = cf_select_set(in[0], 0, first, cf_float(7));
    cf_tensor *out[] = {cf_select_set(in[1], 0, first, cf_float(8)), kept, cf_add(in[1], kept)};
    cf_function *function;
    ck_assert_ok(cf_function_new(in, 2, out, 3, &function));
    ck_assert_int_eq(cf_function_updated_input(function, 0), -1); /* The sum reads its input. */
    ck_assert_int_eq(cf_function_updated_input(function, 1), 0);
    ck_assert_int_eq(cf_function_updated_input(function, 3), -1);
    float a[] = {1, 2}, b[] = {10, 20}, sum[2];
    ck_assert_ok(cf_function_run(function, (const void *[]){a, b}, (void *[]){b, a, sum}));
    ck_assert(a[0] == 7 && a[1] == 2 && b[0] == 8 && b[1] == 20 && sum[0] == 17 && sum[1] == 22);

    cf_tensor *given[] = {floats(1, 2), floats(10, 20)};
    ck_assert_ok(cf_function_call_donating(function, given, (int[]){-1, 0, 1}, out));
    ck_assert(out[1] == given[0] && out[2] == given[1]);
    ck_assert_floats(out[0], 8, 20);
    ck_assert_floats(out[2], 17, 22);
    given[1] = cf_borrow(test_on, CF_F32, CF_DIMS(2), b, CF_BORROW_WEIGHT, NULL, NULL);
    static const int refused[][3] = {{0, 0, -1}, {-1, 2, -1}, {-2, -1, -1}, {1, -1, -1}};
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(cf_function_call_donating(function, given, refused[i], out),
                         CF_ERR_ARGUMENT);
    cf_function_release(function);
}
END_TEST

/* Folding evaluates a constant, and only with fusion on. */
START_TEST(a_power_is_the_same_once_its_exponent_is_evaluated) {
    cf_tensor *x = cf_random(test_on, CF_F32, CF_DIMS(1000), 1);
    cf_tensor *three = cf_cast(cf_full(test_on, CF_I32, CF_NO_DIMS, cf_int(3)), CF_F32);
    cf_tensor *before = cf_pow(x, three);
    ck_assert_ok(cf_eval(three));
    const void *want;
    ck_assert_ok(cf_data(before, &want));
    test_has_floats(cf_pow(x, three), want, 1000);
}
END_TEST

START_TEST(the_inputs_must_be_the_placeholders) {
    cf_tensor *x = cf_placeholder(test_on, CF_F32, CF_DIMS(2)), *y = cf_neg(x);
    cf_function *function;
    ck_assert_int_eq(cf_function_new(NULL, 0, &y, 1, &function), CF_ERR_PLACEHOLDER);
    ck_assert_int_eq(cf_function_new(&y, 1, &y, 1, &function), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_function_new((cf_tensor *[]){x, x}, 2, &y, 1, &function), CF_ERR_ARGUMENT);
    ck_assert_ptr_null(function);
}
END_TEST

START_TEST(no_output_shares_memory) {
    cf_tensor *x = cf_placeholder(test_on, CF_F32, CF_DIMS(2)), *weight = floats(5, 6),
              *y = cf_neg(x);
    cf_tensor *outputs[] = {x, weight, y, y, cf_reshape(y, CF_DIMS(2, 1))}, *got[5];
    cf_tensor *input = floats(1, 2);
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, outputs, 5, &function));
    ck_assert_ok(cf_function_call(function, &input, got));
    const float first[] = {1, 5, -1, -1, -1};
    for (int i = 0; i < 5; i++) {
        const void *data;
        ck_assert_ok(cf_data(got[i], &data));
        ck_assert_float_eq(*(const float *)data, first[i]);
        memset((void *)data, 0, 2 * sizeof(float));
    }
    ck_assert_floats(input, 1, 2);
    ck_assert_floats(weight, 5, 6);
    cf_function_release(function);
}
END_TEST

START_TEST(constants_fold_but_large_weights_stay_narrow) {
    cf_tensor *x = cf_placeholder(test_on, CF_F32, CF_DIMS(1, 256));
    cf_tensor *weights = cf_cast(test_zeros(test_on, CF_F16, CF_DIMS(256, 256)), CF_F32);
    cf_tensor *bias = cf_exp(cf_cast(test_zeros(test_on, CF_F16, CF_DIMS(256)), CF_F32));
    cf_tensor *y = cf_add(cf_matmul(x, cf_transpose(weights)), bias);
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &function));
    test_plan_facts facts = test_facts_of(function);
    ck_assert(cf_tensor_is_evaluated(bias) && !cf_tensor_is_evaluated(weights));
    ck_assert_int_eq(facts.kernels, 1);
    ck_assert_int_eq(facts.casts[CF_CAST_FUSED], 1);
    ck_assert_reason(facts, CF_WHY_FOLDED);
    cf_function_release(function);
}
END_TEST

START_TEST(equal_scalars_merge_and_signed_zeros_do_not) {
    cf_tensor *x = cf_placeholder(test_on, CF_F32, CF_DIMS(2)), *input = floats(1, 2), *got[3];
    cf_tensor *outputs[3];
    for (int i = 0; i < 3; i++)
        outputs[i] = cf_reciprocal(cf_mul(x, cf_float(i ? 0.0 : -0.0)));
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, outputs, 3, &function));
    ck_assert_reason(test_facts_of(function), CF_WHY_DUPLICATE);
    ck_assert_ok(cf_function_call(function, &input, got));
    ck_assert_floats(cf_sign(got[0]), -1, -1);
    ck_assert_floats(cf_sign(got[2]), 1, 1);
    cf_function_release(function);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("functions", &tests);
    tcase_add_test(tests, a_function_is_recorded_once_and_called_many_times);
    tcase_add_test(tests, a_call_may_replace_its_inputs);
    tcase_add_test(tests, an_output_takes_over_a_donated_input);
    tcase_add_test(tests, a_power_is_the_same_once_its_exponent_is_evaluated);
    tcase_add_test(tests, the_inputs_must_be_the_placeholders);
    tcase_add_test(tests, no_output_shares_memory);
    tcase_add_test(tests, constants_fold_but_large_weights_stay_narrow);
    tcase_add_test(tests, equal_scalars_merge_and_signed_zeros_do_not);
    return suite;
}
