#include "tests/support/fixture.h"

#include <string.h>

cf_device *test_on;
static cf_scope *scope;

static void set_up(void) {
    test_on = test_device(0);
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_FUSION, 1));
    scope = cf_scope_open();
}

static void tear_down(void) {
    cf_scope_close(scope);
    cf_device_release(test_on);
}

Suite *test_suite_with_device(const char *name, TCase **tests) {
    Suite *suite = test_suite_of(name, tests);
    tcase_add_checked_fixture(*tests, set_up, tear_down);
    return suite;
}

void test_use(int backend, int threads) {
    cf_device_release(test_on);
    test_on = test_device(backend);
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, threads));
}

void test_expect_error(cf_tensor *x, cf_status status, const char *words) {
    cf_status got = cf_eval(x);
    ck_assert_msg(got == status && strstr(cf_last_error(), words),
                  "want status %d with '%s', got %d with '%s'", status, words, got,
                  got ? cf_last_error() : "");
}

void test_has_floats(cf_tensor *tensor, const float *want, size_t count) {
    const void *got;
    ck_assert_ok(cf_data(tensor, &got));
    ck_assert_int_eq(cf_tensor_dtype(tensor), CF_F32);
    ck_assert_int_eq(cf_tensor_size(tensor), (int64_t)count);
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq(((const float *)got)[i], want[i]);
}
