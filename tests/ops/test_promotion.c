#include "tests/support/op_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *promoted(cf_dtype a, cf_dtype b) {
    cf_dtype result;
    return cf_promote(a, b, &result) == CF_OK ? cf_dtype_name(result) : "error";
}

static cf_tensor *one(cf_dtype dtype) { return cf_ones(test_on, dtype, CF_DIMS(1)); }

/* From the Array API standard, then from PyTorch, then the pairs that neither has. */
START_TEST(known_pairs) {
    static const struct {
        cf_dtype a, b;
        const char *want;
    } pairs[] = {
        {CF_I8, CF_I32, "i32"},
        {CF_U8, CF_U64, "u64"},
        {CF_U8, CF_I8, "i16"},
        {CF_U16, CF_I8, "i32"},
        {CF_U32, CF_I16, "i64"},
        {CF_U16, CF_I32, "i32"},
        {CF_F32, CF_F64, "f64"},
        {CF_BOOL, CF_U8, "u8"},
        {CF_I64, CF_F16, "f16"},
        {CF_U64, CF_F32, "f32"},
        {CF_BOOL, CF_BF16, "bf16"},
        {CF_F16, CF_BF16, "f32"},
        {CF_U64, CF_I8, "error"},
        {CF_FLEX32, CF_F32, "f32"},
        {CF_FLEX32, CF_F16, "flex32"},
        {CF_F8E4M3FN, CF_F8E5M2, "f16"},
        {CF_F8E8M0, CF_F4E2M1, "bf16"},
        {CF_F8E8M0, CF_I8, "f32"},
        {CF_U2, CF_I2, "i4"},
        {CF_U4, CF_I4, "i8"},
        {CF_STRING, CF_STRING, "string"},
        {CF_STRING, CF_I32, "error"},
    };
    for (int i = 0; i < TEST_COUNT(pairs); i++)
        ck_assert_str_eq(promoted(pairs[i].a, pairs[i].b), pairs[i].want);
    ck_assert_str_eq(promoted((cf_dtype)-1, CF_I8), "error");
}
END_TEST

START_TEST(ops_promote_and_within_a_kind_lose_nothing) {
    cf_dtype a = (cf_dtype)_i, to;
    uint64_t edges[TEST_MOST_EDGES];
    int count = test_edges(a, edges);
    for (cf_dtype b = 0; b < CF_STRING; b++) {
        ck_assert_str_eq(promoted(a, b), promoted(b, a));
        cf_tensor *product = cf_mul(test_tensor(a, CF_DIMS(count), edges), one(b));
        if (cf_promote(a, b, &to) != CF_OK) {
            test_expect_error(product, CF_ERR_DTYPE, "no dtype holds both");
            continue;
        }
        ck_assert_int_eq(cf_tensor_dtype(product), to);
        const void *values = test_values(product);
        for (int i = 0; i < count && cf_dtype_is_float(a) == cf_dtype_is_float(to); i++) {
            long double want = oracle_value(a, edges[i]),
                        got = oracle_value(to, oracle_load(to, values, i));
            if (got != want && !(isnan(got) && isnan(want)))
                ck_abort_msg("%s times %s lost %Lg", cf_dtype_name(a), cf_dtype_name(b), want);
        }
    }
}
END_TEST

START_TEST(bare_numbers_follow_the_tensor) {
    ck_assert_int_eq(cf_tensor_dtype(cf_add(one(CF_U8), cf_int(255))), CF_U8);
    ck_assert_int_eq(cf_tensor_dtype(cf_add(cf_float(0.1), one(CF_BF16))), CF_BF16);
    ck_assert_int_eq(cf_tensor_dtype(cf_add(one(CF_I64), cf_float(1))), CF_F32);
    ck_assert_int_eq(cf_tensor_dtype(cf_add(one(CF_BOOL), cf_int(2))), CF_I64);
    ck_assert_int_eq(cf_tensor_dtype(cf_where(one(CF_BOOL), cf_int(2), cf_float(1))), CF_F32);
    ck_assert_int_eq(cf_tensor_dtype(cf_where(one(CF_BOOL), cf_int(2), cf_uint(1))), CF_U64);
    ck_assert_mem_eq(test_values(cf_sub(cf_uint(UINT64_MAX), one(CF_U64))),
                     &(uint64_t){UINT64_MAX - 1}, 8);
    /* Through f32 this would be a tie, and go down. */
    cf_tensor *just_above = cf_mul(one(CF_F16), cf_float(1 + 0x1p-11 + 0x1p-40));
    ck_assert_mem_eq(test_values(just_above), &(uint16_t){0x3c01}, 2);
}
END_TEST

START_TEST(a_strict_device_mixes_nothing) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_STRICT_DTYPES, 1));
    cf_tensor *half = one(CF_F16), *single = one(CF_F32);
    test_expect_error(cf_add(half, single), CF_ERR_DTYPE,
                      "add: cannot mix f16[1] with f32[1]: the device is strict");
    test_expect_error(cf_mul(one(CF_I32), cf_float(0.5)), CF_ERR_DTYPE, "strict");
    test_expect_error(cf_cat((cf_tensor *[]){half, single}, 2, 0), CF_ERR_DTYPE, "strict");
    test_expect_error(cf_rms_norm(half, 0, single, 0), CF_ERR_DTYPE, "strict");
    cf_tensor *fine = cf_where(one(CF_BOOL), cf_gelu(cf_softmax(half, 0)), cf_int(2));
    ck_assert_ok(
        cf_eval(cf_select(fine, 0, cf_mean(cf_argmax(fine, CF_NO_DIMS, true), CF_NO_DIMS, true))));
}
END_TEST

static void expect_table(cf_dims dtypes) {
    char *text;
    size_t size;
    FILE *table = open_memstream(&text, &size);
    for (int row = -2; row < dtypes.count; row++) {
        fprintf(table, row < 0 ? "| %s |" : "| **%s** |",
                row == -2   ? "with"
                : row == -1 ? "---"
                            : cf_dtype_name((cf_dtype)dtypes.at[row]));
        for (int i = 0; i < dtypes.count; i++) {
            cf_dtype b = (cf_dtype)dtypes.at[i];
            fprintf(table, " %s |",
                    row == -2   ? cf_dtype_name(b)
                    : row == -1 ? "---"
                                : promoted((cf_dtype)dtypes.at[row], b));
        }
        fputc('\n', table);
    }
    fclose(table);
    test_expect_in_docs(text);
    free(text);
}

START_TEST(the_docs_have_the_tables) {
    expect_table(_i ? CF_DIMS(CF_F4E2M1, CF_F8E4M3FN, CF_F8E4M3FNUZ, CF_F8E5M2, CF_F8E5M2FNUZ,
                              CF_F8E8M0, CF_F16, CF_BF16, CF_FLEX32, CF_F32, CF_F64)
                    : CF_DIMS(CF_BOOL, CF_U2, CF_U4, CF_U8, CF_U16, CF_U32, CF_U64, CF_I2, CF_I4,
                              CF_I8, CF_I16, CF_I32, CF_I64));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("promotion", &tests);
    tcase_add_test(tests, known_pairs);
    tcase_add_loop_test(tests, ops_promote_and_within_a_kind_lose_nothing, 0, CF_STRING);
    tcase_add_test(tests, bare_numbers_follow_the_tensor);
    tcase_add_test(tests, a_strict_device_mixes_nothing);
    tcase_add_loop_test(tests, the_docs_have_the_tables, 0, 2);
    return suite;
}
