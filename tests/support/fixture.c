#include "tests/support/fixture.h"

#include <string.h>

cf_device *device;
static cf_scope *scope;

static void set_up(void) {
    ck_assert_ok(cf_device_new(&device));
    ck_assert_ok(cf_device_set(device, CF_SETTING_FUSION, 1));
    scope = cf_scope_open();
}

static void tear_down(void) {
    cf_scope_close(scope);
    cf_device_release(device);
}

Suite *test_suite_with_device(const char *name, TCase **tests) {
    Suite *suite = test_suite_of(name, tests);
    tcase_add_checked_fixture(*tests, set_up, tear_down);
    return suite;
}

void test_fails(cf_tensor *tensor, cf_status status, const char *words) {
    ck_assert_int_eq(cf_eval(tensor), status);
    ck_assert_msg(strstr(cf_last_error(), words), "'%s' lacks '%s'", cf_last_error(), words);
}

void test_has_floats(cf_tensor *tensor, const float *want, size_t count) {
    const void *got;
    ck_assert_ok(cf_data(tensor, &got));
    ck_assert_int_eq(cf_tensor_dtype(tensor), CF_F32);
    ck_assert_int_eq(cf_tensor_size(tensor), (int64_t)count);
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq(((const float *)got)[i], want[i]);
}
