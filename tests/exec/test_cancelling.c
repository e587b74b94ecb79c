/* Work that memory does not bound can be cancelled, and cutting it up for that changes no result.
 */
#include "core/cancel.h"
#include "tests/support/op_table.h"

static bool after_so_many(void *asks_left) { return --*(int *)asks_left <= 0; }

static cf_tensor *broadcast(cf_dtype dtype, cf_dims shape) {
    return cf_expand(cf_ones(test_on, dtype, CF_DIMS(1)), shape);
}

static cf_tensor *many_rows(void) {
    return cf_sum(cf_tanh(broadcast(CF_F32, CF_DIMS(1 << 22, 1 << 16))), CF_DIMS(1), false);
}

static cf_tensor *one_long_row(void) {
    return cf_sum(cf_tanh(broadcast(CF_F32, CF_DIMS(1LL << 38))), CF_DIMS(0), false);
}

static cf_tensor *product_of(cf_dtype dtype, int64_t side, int64_t k) {
    return cf_matmul(broadcast(dtype, CF_DIMS(side, k)), broadcast(dtype, CF_DIMS(k, side)));
}

static cf_tensor *many_blocks(void) { return product_of(CF_F32, 1 << 14, 1 << 14); }
static cf_tensor *one_long_block(void) { return product_of(CF_I8, 2, 1LL << 50); }

static cf_tensor *dequantised(int64_t m, int64_t n, int64_t k) {
    cf_tensor *codes = cf_ones(test_on, CF_I8, CF_DIMS(k, n));
    return cf_matmul(broadcast(CF_F32, CF_DIMS(m, k)), cf_dequantize(codes, cf_float(2), NULL));
}

static cf_tensor *long_panels(void) { return dequantised(1 << 20, 64, 1 << 17); }
static cf_tensor *many_panels(void) { return dequantised(1 << 11, 1 << 12, 1 << 13); }

static cf_tensor *attention(void) {
    cf_tensor *keys = broadcast(CF_F32, CF_DIMS(1, 1, 1 << 14, 8));
    return cf_attention(broadcast(CF_F32, CF_DIMS(1, 1, 1 << 20, 8)), keys, keys, NULL, 1);
}

static cf_tensor *(*const long_work[])(void) = {
    many_rows, one_long_row, many_blocks, one_long_block, long_panels, many_panels, attention};

/* Each has at most one step before its long one, so the last ask comes from inside that. */
START_TEST(long_work_is_cancelled_from_within) {
    enum { ASKS = 2 };
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, 1 + _i % 2));
    cf_tensor *x = long_work[_i]();
    int asks_left = ASKS;
    cf_watch before = cf_watch_swap((cf_watch){after_so_many, &asks_left});
    ck_assert_int_eq(cf_eval(x), CF_ERR_CANCELLED);
    cf_watch_swap(before);
    ck_assert_int_eq(asks_left, 0);
    ck_assert(!cf_tensor_is_evaluated(x));
}
END_TEST

START_TEST(a_run_that_is_cancelled_between_steps_can_be_made_again) {
    cf_tensor *x = cf_cumsum(cf_cumsum(cf_ones(test_on, CF_I32, CF_DIMS(4)), 0), 0);
    cf_watch before = cf_watch_swap((cf_watch){after_so_many, &(int){1}});
    ck_assert_int_eq(cf_eval(x), CF_ERR_CANCELLED);
    cf_watch_swap(before);
    ck_assert_mem_eq(test_values(x), ((int32_t[]){1, 3, 6, 10}), 4 * sizeof(int32_t));
}
END_TEST

/* Three blocks on two threads. Entry i has a[k] = i + 2 * (k is odd), and b[k][j] = j + 1. */
START_TEST(a_product_that_runs_in_legs_is_whole) {
    enum { ENTRIES = 3, N = 2, K = 10 << 20 };
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, 2));
    static uint8_t left[ENTRIES * K];
    for (int i = 0; i < ENTRIES * K; i++)
        left[i] = (uint8_t)(i / K + 2 * (i % 2));
    cf_dtype dtype = _i ? CF_I32 : CF_F64;
    cf_tensor *a = cf_borrow(test_on, CF_U8, CF_DIMS(ENTRIES, 1, K), left, 0, NULL, NULL);
    cf_tensor *b = cf_from_data(test_on, CF_U8, CF_DIMS(N), (uint8_t[]){1, 2});
    b = cf_expand(b, CF_DIMS(ENTRIES, K, N));
    int asks_left = 1000;
    cf_watch before = cf_watch_swap((cf_watch){after_so_many, &asks_left});
    const void *got = test_values(cf_matmul(cf_cast(a, dtype), cf_cast(b, dtype)));
    cf_watch_swap(before);
    /* Two legs for each of two teams. Narrower vectors make blocks that are too small to need any.
     */
    if (cf_device_get(test_on, CF_SETTING_ISA) == CF_ISA_AVX512)
        ck_assert_int_ge(1000 - asks_left, 4);
    for (int i = 0; i < ENTRIES * N; i++)
        ck_assert_int_eq((int64_t)oracle_value(dtype, oracle_load(dtype, got, i)),
                         (i / N + 1) * (i % N + 1) * K);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("cancelling", &tests);
    tcase_add_loop_test(tests, long_work_is_cancelled_from_within, 0, TEST_COUNT(long_work));
    tcase_add_test(tests, a_run_that_is_cancelled_between_steps_can_be_made_again);
    tcase_add_loop_test(tests, a_product_that_runs_in_legs_is_whole, 0, 2);
    return suite;
}
