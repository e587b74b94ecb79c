/* Dumps of lazy tensors and functions. tests/python/test_command_dump.py covers sessions. */
#include "core/memory.h"
#include "tests/support/suite.h"

#include <jansson.h>
#include <string.h>

static cf_device *device;
static cf_scope *scope;

static void open_device(void) {
    device = test_device(0);
    ck_assert_ok(cf_device_set(device, CF_SETTING_FUSION, 1));
    scope = cf_scope_open();
}

static void close_device(void) {
    cf_scope_close(scope);
    cf_device_release(device);
}

static cf_tensor *data(cf_dtype dtype) {
    static const char zeros[64 * sizeof(double)];
    return cf_label(cf_from_data(device, dtype, CF_DIMS(64), zeros), "x");
}

/* f16 -> f32 -> f16 goes, and the two casts around the exponential stay. */
static cf_tensor *chain(cf_tensor *x) {
    cf_tensor *same = cf_label(cf_cast(cf_label(cf_cast(x, CF_F32), "up"), CF_F16), "down");
    return cf_label(cf_cast(cf_exp(cf_mul(cf_cast(same, CF_F64), cf_float(0.3))), CF_BF16), "y");
}

static char *text_of(cf_tensor *tensor) {
    char *text;
    ck_assert_ok(cf_dump(&tensor, 1, NULL, &text));
    return text;
}

static void assert_holds(const char *text, const char *part) {
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.1500s", part, text);
}

START_TEST(a_lazy_tensor_is_explained_and_stays_lazy) {
    cf_tensor *y = chain(data(CF_F16));
    char *text = text_of(y);
    ck_assert(!cf_tensor_is_evaluated(y));
    assert_holds(text, "casts    4: 2 eliminated, 2 fused, 0 standalone\n");
    assert_holds(
        text,
        "down: f32 -> f16, eliminated\n      it undoes a cast that changed no value (see up)");
    assert_holds(text, "y: f64 -> bf16, fused, costs 0 B\n      it turns 0.1 into 0.10009765625;");
    assert_holds(text, "%mul1: f64[64] = mul(%cast1, 0.3)");
    cf_free(text);
}
END_TEST

static const struct {
    cf_dtype from, via, to;
    cf_cast_mode mode;
    const char *words;
} witnesses[] = {
    {CF_I32, CF_I32, CF_U8, CF_CAST_DEFAULT, "it turns -1 into 255;"},
    {CF_I32, CF_I32, CF_U8, CF_CAST_SATURATE, "it turns -1 into 0;"},
    {CF_I32, CF_I32, CF_U8, CF_CAST_CHECKED, "it turns -1 into an error;"},
    {CF_I32, CF_I32, CF_F32, CF_CAST_DEFAULT, "it turns 16777217 into 16777216;"},
    {CF_I64, CF_I64, CF_F64, CF_CAST_DEFAULT, "it turns 9007199254740993 into 9007199254740992;"},
    {CF_F16, CF_F16, CF_F32, CF_CAST_SATURATE, "it turns INF into 3.4028234663852886e+38;"},
    {CF_U8, CF_I64, CF_I8, CF_CAST_DEFAULT, "it turns 255 into -1;"},
    {CF_U8, CF_F64, CF_F16, CF_CAST_DEFAULT, "it changes no value, but f16 is needed"},
};

START_TEST(a_kept_cast_shows_a_value_that_it_changes) {
    cf_tensor *x = cf_cast(data(witnesses[_i].from), witnesses[_i].via);
    char *text = text_of(cf_cast_with(x, witnesses[_i].to, witnesses[_i].mode));
    assert_holds(text, witnesses[_i].words);
    cf_free(text);
}
END_TEST

START_TEST(a_profile_needs_values_for_placeholders) {
    cf_tensor *x = cf_placeholder(device, CF_F16, CF_DIMS(64)), *y = chain(x),
              *values = data(CF_F16);
    cf_dump_options options = CF_DUMP_OPTIONS_INIT;
    options.format = "json";
    options.profile_seconds = 1e-6;
    char *text;
    cf_free(text_of(y));
    ck_assert_int_eq(cf_dump(&y, 1, &options, &text), CF_ERR_PLACEHOLDER);
    ck_assert_ptr_null(text);

    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &function));
    ck_assert_int_eq(cf_function_dump(function, (cf_tensor *[]){data(CF_F32)}, &options, &text),
                     CF_ERR_DTYPE);
    ck_assert_ok(cf_function_dump(function, &values, &options, &text));
    json_t *report = json_loads(text, 0, NULL);
    double seconds = 0;
    int bytes = 0;
    ck_assert_int_eq(
        json_unpack(report, "{s[{sF si}!]}", "kernels", "seconds", &seconds, "bytes", &bytes), 0);
    ck_assert_double_gt(seconds, 0);
    ck_assert_int_eq(bytes, 64 * 2 + 8 + 64 * 2);
    json_decref(report);
    cf_free(text);
    cf_function_release(function);
}
END_TEST

START_TEST(a_long_graph_of_small_tensors_is_compiled_only_as_a_function) {
    ck_assert_ok(cf_device_set(device, CF_SETTING_EXECUTOR, CF_EXECUTOR_NATIVE));
    cf_tensor *x = cf_placeholder(device, CF_F32, CF_DIMS(16)), *y = x;
    for (int i = 0; i < 300; i++)
        y = cf_sqrt(y);
    char *evaluated = text_of(y), *called;
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &function));
    ck_assert_ok(cf_function_dump(function, NULL, NULL, &called));
    assert_holds(evaluated, "executor portable");
    assert_holds(called, "executor native");
    cf_free(evaluated);
    cf_free(called);
    cf_function_release(function);
}
END_TEST

static bool counts_down(void *left) { return --*(int *)left < 0; }

START_TEST(a_function_is_profiled_until_it_is_cancelled) {
    cf_tensor *x = cf_placeholder(device, CF_F16, CF_DIMS(64)), *y = chain(x),
              *values = data(CF_F16);
    cf_function *function;
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &function));
    cf_profile_options options = CF_PROFILE_OPTIONS_INIT, unset = {0};
    char *text;
    ck_assert_ok(cf_function_profile(function, &values, NULL, &text));
    assert_holds(text, "1 kernel in 1 plan");
    assert_holds(text, "elementwise   y\n");
    cf_free(text);
    options.cancelled = counts_down;
    options.context = &(int){4};
    ck_assert_int_eq(cf_function_profile(function, &values, &options, &text), CF_ERR_CANCELLED);
    ck_assert_ptr_null(text);
    ck_assert_int_eq(cf_function_profile(function, &values, &unset, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_function_profile(function, NULL, NULL, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_function_profile(NULL, NULL, NULL, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_session_profile(NULL, NULL, NULL, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_profile(NULL, NULL, NULL, &text), CF_ERR_ARGUMENT);
    cf_function_release(function);
}
END_TEST

START_TEST(bad_arguments_are_errors) {
    cf_tensor *x = data(CF_F32), *poisoned = cf_reshape(x, CF_DIMS(5));
    cf_dump_options unset = {0};
    char *text;
    ck_assert_int_eq(cf_dump(&poisoned, 1, NULL, &text), CF_ERR_SHAPE);
    ck_assert_int_eq(cf_dump(&x, 1, &unset, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_dump(&x, 1, NULL, NULL), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_dump(NULL, 1, NULL, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_dump(NULL, 0, NULL, &text), CF_ERR_DEVICE);
    ck_assert_int_eq(cf_function_dump(NULL, NULL, NULL, &text), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_session_dump(NULL, NULL, NULL, &text), CF_ERR_ARGUMENT);
}
END_TEST

/* A dump either fails or is whole: a piece of one would mislead. */
START_TEST(any_allocation_may_fail) {
    cf_tensor *y = cf_softmax(chain(data(CF_F16)), 0);
    cf_dump_options options = CF_DUMP_OPTIONS_INIT;
    options.format = (const char *[]){"text", "json", "dot", "html"}[_i];
    options.ir = true;
    char *whole, *text;
    ck_assert_ok(cf_dump(&y, 1, &options, &whole));
    for (int64_t nth = 1, left = 0; left == 0; nth++) {
        cf_fail_allocation(nth);
        cf_status status = cf_dump(&y, 1, &options, &text);
        left = cf_fail_allocation(0);
        if (status == CF_OK)
            ck_assert(strcmp(text, whole) == 0);
        else
            ck_assert(status == CF_ERR_MEMORY && !text && left == 0);
        cf_free(text);
    }
    cf_free(whole);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("dump", &tests);
    tcase_add_checked_fixture(tests, open_device, close_device);
    tcase_add_test(tests, a_lazy_tensor_is_explained_and_stays_lazy);
    tcase_add_loop_test(tests, a_kept_cast_shows_a_value_that_it_changes, 0,
                        sizeof witnesses / sizeof *witnesses);
    tcase_add_test(tests, a_profile_needs_values_for_placeholders);
    tcase_add_test(tests, a_long_graph_of_small_tensors_is_compiled_only_as_a_function);
    tcase_add_test(tests, a_function_is_profiled_until_it_is_cancelled);
    tcase_add_test(tests, bad_arguments_are_errors);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 4);
    return suite;
}
