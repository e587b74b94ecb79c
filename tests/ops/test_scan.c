#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "tests/support/fixture.h"

/* Carries a sum of entries, each weighted by its position, and stacks it. */
static cf_status add_entry(void *context, cf_tensor *position, cf_tensor *const *in,
                           cf_tensor **out) {
    ++*(int *)context;
    out[0] = out[1] = cf_add(in[0], cf_mul(in[1], cf_cast(position, CF_F32)));
    return CF_OK;
}

static cf_scan_spec summing(int *calls, int64_t count) {
    cf_scan_spec spec = CF_SCAN_SPEC_INIT;
    spec.body = add_entry;
    spec.context = calls;
    spec.count = count;
    spec.carried = spec.scanned = spec.stacked = 1;
    return spec;
}

static cf_tensor *zero(void) { return cf_zeros(test_on, CF_F32, CF_NO_DIMS); }

START_TEST(a_body_is_recorded_once) {
    int calls = 0;
    cf_scan_spec spec = summing(&calls, 4);
    cf_tensor *values[] = {zero(),
                           cf_from_data(test_on, CF_F32, CF_DIMS(4), (float[]){9, 1, 2, 3})};
    ck_assert_ok(cf_scan(test_on, &spec, values, values));
    ck_assert_int_eq(calls, 1);
    ck_assert_floats(values[1], 0, 1, 5, 14);
    ck_assert_floats(values[0], 14);
}
END_TEST

START_TEST(a_function_does_not_grow_with_its_loop) {
    size_t bytes[2];
    for (int i = 0, calls = 0; i < 2; i++) {
        cf_scan_spec spec = summing(&calls, i ? 1000000 : 10);
        cf_tensor *in[] = {zero(), cf_placeholder(test_on, CF_F32, CF_DIMS(spec.count))}, *out[2];
        ck_assert_ok(cf_scan(test_on, &spec, in, out));
        cf_function *function;
        ck_assert_ok(cf_function_new(&in[1], 1, out, 2, &function));
        bytes[i] = cf_function_bytes(function);
        cf_function_release(function);
    }
    ck_assert_uint_eq(bytes[0], bytes[1]);
}
END_TEST

START_TEST(a_mistake_leaves_no_outputs) {
    int calls = 0;
    cf_scan_spec spec = summing(&calls, 4);
    cf_tensor *in[] = {zero(), cf_zeros(test_on, CF_F32, CF_DIMS(4, 2))}, *out[] = {in[0], in[0]};
    ck_assert_int_eq(cf_scan(test_on, &spec, in, out), CF_ERR_SHAPE);
    ck_assert_str_eq(cf_last_error(),
                     "scan: carried value 0 starts as f32[], and the body gives f32[2]");
    ck_assert(!out[0] && !out[1]);
    spec.conditional = true;
    ck_assert_int_eq(cf_scan(test_on, &spec, in, out), CF_ERR_DTYPE);
    spec.count = -1;
    ck_assert_int_eq(cf_scan(test_on, &spec, in, out), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_scan(test_on, NULL, in, out), CF_ERR_ARGUMENT);
}
END_TEST

static cf_status nest_again(void *context, cf_tensor *position, cf_tensor *const *in,
                            cf_tensor **out) {
    (void)position;
    return cf_scan(test_on, context, in, out);
}

START_TEST(nesting_has_a_limit) {
    cf_scan_spec spec = {.size = sizeof spec, .body = nest_again, .count = 2, .carried = 1};
    spec.context = &spec;
    cf_tensor *x = zero();
    ck_assert_int_eq(cf_scan(test_on, &spec, &x, &x), CF_ERR_LIMIT);
}
END_TEST

static cf_status divide_by_position(void *context, cf_tensor *position, cf_tensor *const *in,
                                    cf_tensor **out) {
    return add_entry(context, cf_remainder(position, position), in, out);
}

/* Two loops, of which the second divides by zero if `failing`. */
static cf_status run_two(int64_t count, bool failing) {
    int calls = 0;
    cf_scan_spec spec = summing(&calls, count);
    cf_tensor *ends[2], *out[2];
    for (int i = 0; i < 2; i++) {
        cf_tensor *in[] = {zero(), cf_ones(test_on, CF_F32, CF_DIMS(count))};
        spec.reverse = i;
        spec.body = i && failing ? divide_by_position : add_entry;
        CF_TRY(cf_scan(test_on, &spec, in, out));
        ends[i] = out[0];
    }
    return cf_eval_all(ends, 2);
}

START_TEST(any_allocation_may_fail) {
    const cf_status usual = _i ? CF_ERR_VALUE : CF_OK;
    bool reached = true;
    for (int nth = 1; reached; nth++) {
        cf_scope *scope = cf_scope_open();
        cf_fail_allocation(nth);
        cf_status status = run_two(300, _i);
        reached = cf_fail_allocation(0) == 0;
        ck_assert_msg(status == usual || (reached && status == CF_ERR_MEMORY), "%d: %s", nth,
                      cf_last_error());
        cf_scope_close(scope);
    }
}
END_TEST

static cf_status count_on(void *context, cf_tensor *position, cf_tensor *const *in,
                          cf_tensor **out) {
    (void)context;
    out[0] = cf_add(in[0], position);
    return CF_OK;
}

static bool at_third_question(void *questions) { return ++*(int *)questions == 3; }

/* A loop test: _i is how many loops there are, which may then run side by side. */
START_TEST(an_endless_loop_can_be_cancelled) {
    cf_scan_spec spec = {.size = sizeof spec, .body = count_on, .count = INT64_MAX, .carried = 1};
    cf_tensor *sums[2];
    for (int i = 0; i < _i; i++) {
        sums[i] = cf_from_data(test_on, CF_I64, CF_NO_DIMS, &(int64_t){i});
        ck_assert_ok(cf_scan(test_on, &spec, &sums[i], &sums[i]));
    }
    int questions = 0;
    cf_watch outer = cf_watch_swap((cf_watch){at_third_question, &questions});
    cf_status status = cf_eval_all(sums, (size_t)_i);
    cf_watch_swap(outer);
    ck_assert_int_eq(status, CF_ERR_CANCELLED);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("scan", &tests);
    tcase_add_test(tests, a_body_is_recorded_once);
    tcase_add_test(tests, a_function_does_not_grow_with_its_loop);
    tcase_add_test(tests, a_mistake_leaves_no_outputs);
    tcase_add_test(tests, nesting_has_a_limit);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
    tcase_add_loop_test(tests, an_endless_loop_can_be_cancelled, 1, 3);
    return suite;
}
