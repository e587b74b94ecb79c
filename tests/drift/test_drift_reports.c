/* Drift from C: failing allocations, bad arguments and who owns what. tests/python/test_drift.py
 * checks what it finds. */
#include "castfuse/drift.h"
#include "core/device.h"
#include "core/integers.h"
#include "core/memory.h"
#include "tests/onnx/models.h"

#include <fenv.h>

/* Both models at least double x, which is then too large for f16. */
static cf_status examine(cf_session *session, const cf_drift_options *options, cf_drift **report) {
    static const float x[WIDTH] = {1, 2, 3, 4, 5, 40000};
    static const int64_t n = 2;
    cf_device *device = cf_session_device(session);
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_from_data(device, CF_F32, CF_DIMS(1, WIDTH), x),
                           cf_from_data(device, CF_I64, CF_NO_DIMS, &n)};
    cf_status status = cf_session_drift(session, inputs, options, report);
    cf_scope_close(scope);
    return status;
}

START_TEST(any_allocation_may_fail) {
    static const char *const culprits[] = {"at product (MatMul", "at after (Add"};
    message model = test_models[_i].write();
    cf_device *device = test_device(0);
    cf_drift_options options = CF_DRIFT_OPTIONS_INIT;
    options.as_dtype = CF_F16;
    int failures = 0;
    for (int64_t nth = 1, unreached = 0; unreached == 0; nth++) {
        cf_session *session;
        ck_assert_ok(cf_session_open_memory(device, model.bytes, model.size, NULL, NULL, &session));
        cf_drift *report;
        char *text = NULL, *json = NULL;
        cf_fail_allocation(nth);
        cf_status status = examine(session, &options, &report);
        cf_session_close(session);
        if (status == CF_OK) status = cf_drift_render(report, NULL, &text);
        if (status == CF_OK) status = cf_drift_render(report, "json", &json);
        unreached = cf_fail_allocation(0);
        ck_assert_msg(status == CF_OK || (status == CF_ERR_MEMORY && unreached == 0),
                      "allocation %d: status %d, %s", (int)nth, status, cf_last_error());
        failures += status != CF_OK;
        if (text) ck_assert_msg(strstr(text, culprits[_i]), "allocation %d: %s", (int)nth, text);
        if (json) ck_assert_ptr_nonnull(strstr(json, "\"kind\": \"overflow\""));
        cf_free(text);
        cf_free(json);
        cf_drift_free(report);
        ck_assert_int_eq(device->refs, 1);
        ck_assert_int_eq(device->memory_used, 0);
    }
    ck_assert_int_gt(failures, 20);
    cf_device_release(device);
}
END_TEST

/* The reference is another session, on another device. */
START_TEST(any_allocation_may_fail_against_a_reference) {
    static const float x[WIDTH] = {1, 2, 3, 4, 5, 6};
    static const int64_t n = 2;
    message model = test_models[_i].write();
    cf_device *devices[] = {test_device(0), test_device(0)};
    cf_session *sessions[2];
    for (int i = 0; i < 2; i++)
        ck_assert_ok(
            cf_session_open_memory(devices[i], model.bytes, model.size, NULL, NULL, &sessions[i]));
    cf_scope *scope = cf_scope_open();
    cf_tensor *inputs[] = {cf_from_data(devices[0], CF_F32, CF_DIMS(1, WIDTH), x),
                           cf_from_data(devices[0], CF_I64, CF_NO_DIMS, &n)};
    cf_drift *report;
    ck_assert_int_eq(cf_session_drift_against(sessions[0], NULL, inputs, 1, NULL, &report),
                     CF_ERR_ARGUMENT);
    for (int64_t nth = 1, unreached = 0; unreached == 0; nth++) {
        char *text = NULL;
        cf_fail_allocation(nth);
        cf_status status =
            cf_session_drift_against(sessions[0], sessions[1], inputs, 1, NULL, &report);
        if (status == CF_OK) status = cf_drift_render(report, "json", &text);
        unreached = cf_fail_allocation(0);
        ck_assert_msg(status == CF_OK || (status == CF_ERR_MEMORY && unreached == 0),
                      "allocation %d: status %d, %s", (int)nth, status, cf_last_error());
        if (text) {
            ck_assert_uint_gt(cf_drift_checked_count(report), 1);
            ck_assert_uint_eq(cf_drift_finding_count(report), 0);
            ck_assert_msg(!strstr(text, "Infinity"), "allocation %d: %s", (int)nth, text);
        }
        cf_free(text);
        cf_drift_free(report);
    }
    cf_scope_close(scope);
    for (int i = 0; i < 2; i++) {
        cf_session_close(sessions[i]);
        ck_assert_int_eq(devices[i]->refs, 1);
        cf_device_release(devices[i]);
    }
}
END_TEST

static char *json_of(cf_session *session) {
    cf_drift_options options = CF_DRIFT_OPTIONS_INIT;
    options.as_dtype = CF_BF16;
    cf_drift *report;
    char *json;
    ck_assert_ok(examine(session, &options, &report));
    ck_assert_ok(cf_drift_render(report, "json", &json));
    cf_drift_free(report);
    return json;
}

START_TEST(the_callers_rounding_mode_changes_no_figure) {
    message model = planned_model();
    cf_device *device = test_device(0);
    cf_session *session;
    ck_assert_ok(cf_session_open_memory(device, model.bytes, model.size, NULL, NULL, &session));
    char *usual = json_of(session);
    fesetround(FE_UPWARD);
    char *upward = json_of(session);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    ck_assert(strcmp(upward, usual) == 0);
    cf_free(usual);
    cf_free(upward);
    cf_session_close(session);
    cf_device_release(device);
}
END_TEST

START_TEST(bad_requests_are_refused) {
    message model = planned_model();
    cf_device *device = test_device(0);
    cf_session *session;
    ck_assert_ok(cf_session_open_memory(device, model.bytes, model.size, NULL, NULL, &session));
    cf_drift *report;
    char *text;
    ck_assert_ok(examine(session, NULL, &report));
    ck_assert_uint_eq(cf_drift_finding_count(report), 0);
    ck_assert_int_eq(cf_drift_render(report, "svg", &text), CF_ERR_ARGUMENT);
    cf_drift_free(report);

    ck_assert_int_eq(examine(session, &(cf_drift_options){0}, &report), CF_ERR_ARGUMENT);
    ck_assert_ptr_null(report);
    ck_assert_int_eq(cf_session_drift(session, NULL, NULL, &report), CF_ERR_ARGUMENT);
    ck_assert_ok(cf_device_set(device, CF_SETTING_PRECISION, CF_PRECISION_WIDE));
    ck_assert_int_eq(examine(session, NULL, &report), CF_ERR_ARGUMENT);
    cf_session_close(session);
    cf_device_release(device);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("drift", &tests);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, CF_COUNT(test_models));
    tcase_add_loop_test(tests, any_allocation_may_fail_against_a_reference, 0,
                        CF_COUNT(test_models));
    tcase_add_test(tests, the_callers_rounding_mode_changes_no_figure);
    tcase_add_test(tests, bad_requests_are_refused);
    return suite;
}
