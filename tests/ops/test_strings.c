/* Casts between strings and numbers. */
#include "tests/support/op_table.h"
#include "tests/support/samples.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static cf_tensor *text(const char *chars) {
    return cf_from_data(test_on, CF_STRING, CF_NO_DIMS, &(cf_string){chars, strlen(chars)});
}

static void expect_parsed(const char *chars, cf_dtype dtype, long double want) {
    uint64_t got = oracle_load(dtype, test_values(cf_cast(text(chars), dtype)), 0);
    ck_assert_msg(oracle_same(dtype, got, oracle_bits(dtype, want)), "'%.40s' gave %.20Lg", chars,
                  oracle_value(dtype, got));
}

typedef struct {
    const char *text;
    cf_dtype dtype;
    long double value;
} spelling;

/* The floats are as NumPy's repr has them, but for its ".0". */
static const spelling both_ways[] = {
    {"0.1", CF_F32, 0.1f},
    {"0.1", CF_F16, 0.1},
    {"0.30000000000000004", CF_F64, 0.1 + 0.2},
    {"-3", CF_F32, -3},
    {"-0", CF_F64, -0.0},
    {"1500", CF_F32, 1500},
    {"0.0001", CF_F32, 1e-4f},
    {"1.5e-05", CF_F64, 1.5e-5},
    {"1e+16", CF_F64, 1e16},
    {"1000000000000000", CF_F64, 1e15},
    {"1e+23", CF_F64, 1e23},
    {"5e-324", CF_F64, DBL_TRUE_MIN},
    {"1.7976931348623157e+308", CF_F64, DBL_MAX},
    {"5.960464477539063e-08", CF_F64, 0x1p-24},
    {"3.4028235e+38", CF_F32, FLT_MAX},
    {"65500", CF_F16, 65504},
    {"6e-08", CF_F16, 0x1p-24},
    {"INF", CF_BF16, INFINITY},
    {"-INF", CF_F32, -INFINITY},
    {"NaN", CF_F8E4M3FN, NAN},
    {"1", CF_BOOL, 1},
    {"-8", CF_I4, -8},
    {"-9223372036854775808", CF_I64, -0x1p63L},
    {"9007199254740993", CF_I64, 0x1p53L + 1},
    {"18446744073709551615", CF_U64, UINT64_MAX},
};

static const spelling read_only[] = {
    {" +1.5E2\n", CF_F32, 150},
    {".5", CF_F64, 0.5},
    {"5.", CF_F16, 5},
    {"007", CF_U8, 7},
    {"+iNf", CF_F32, INFINITY},
    {"-Infinity", CF_F64, -INFINITY},
    {"nAn", CF_F16, NAN},
    {"1e999", CF_F32, INFINITY},
    {"-1e-999", CF_F32, -0.0},
    {"1e99999999999999999999", CF_F64, INFINITY},
    {"0e99999999999999999999", CF_I8, 0},
    {"100.9", CF_I32, 100},
    {"-0.9", CF_U8, 0},
    {"9.223372036854775807e18", CF_I64, INT64_MAX},
    {"1e-999", CF_BOOL, 1},
    {"0.0", CF_BOOL, 0},
    {"True", CF_BOOL, 1},
    {"false", CF_BOOL, 0},
    /* Each is on a tie or just beside one, where a stop at f64 would lose the difference. */
    {"2049", CF_F16, 2048},
    {"2049.00000000000000000001", CF_F16, 2050},
    {"2050.99999999999999999999", CF_F16, 2050},
    {"-257.00000000000000000001", CF_BF16, -258},
    {"16777217.00000000000000001", CF_F32, 16777218},
    {"17.000000000000000000001", CF_F8E4M3FN, 18},
};

static void check_spellings(void) {
    for (int i = 0; i < TEST_COUNT(read_only); i++)
        expect_parsed(read_only[i].text, read_only[i].dtype, read_only[i].value);
    for (const spelling *row = both_ways; row < both_ways + TEST_COUNT(both_ways); row++) {
        expect_parsed(row->text, row->dtype, row->value);
        uint64_t bits = oracle_bits(row->dtype, row->value);
        const cf_string *got =
            test_values(cf_cast(test_tensor(row->dtype, CF_NO_DIMS, &bits), CF_STRING));
        ck_assert_msg(got->size == strlen(row->text) && !memcmp(got->data, row->text, got->size),
                      "'%.*s', want '%s'", (int)got->size, got->data, row->text);
    }
}

/* The second round has a decimal comma, on a machine that has such a locale. */
START_TEST(numerals_are_read_and_written) {
    check_spellings();
    if (setlocale(LC_ALL, "de_DE.UTF-8")) check_spellings();
    setlocale(LC_ALL, "C");
}
END_TEST

START_TEST(a_far_digit_breaks_a_tie) {
    char chars[2100];
    snprintf(chars, sizeof chars, "9007199254740993.%02000d", 1);
    expect_parsed(chars, CF_F64, 0x1p53 + 2);
    snprintf(chars, sizeof chars, "0.%02000de2001", 25);
    expect_parsed(chars, CF_I32, 250);
}
END_TEST

START_TEST(text_reads_back) {
    static uint64_t samples[TEST_MOST_SAMPLES];
    cf_dtype dtype = (cf_dtype)_i;
    int count = test_samples(dtype, samples), step = count / 2000 * 2 + 1;
    cf_tensor *x =
        cf_slice(cf_from_data(test_on, dtype, CF_DIMS(count), samples), 0, 0, count, step);
    const void *back = test_values(cf_cast(cf_cast(x, CF_STRING), dtype));
    for (int i = 0; i < count; i += step) {
        uint64_t want = test_wrap(dtype, oracle_load(dtype, samples, i));
        if (!oracle_same(dtype, oracle_load(dtype, back, i / step), want))
            ck_abort_msg("%s %Lg", cf_dtype_name(dtype), oracle_value(dtype, want));
    }
}
END_TEST

START_TEST(bad_text_is_named) {
    static const char *const bad[] = {"",    " ",     "-",    ".",   "e5",  "1e",   "1e+",
                                      "1,5", "1.2.3", "0x10", "1 2", "--1", "infi", "nan(1)"};
    for (int i = 0; i < TEST_COUNT(bad); i++)
        test_expect_error(cf_cast(text(bad[i]), CF_F32), CF_ERR_VALUE, "is not a number");
    cf_string words[] = {{"1", 1}, {"256", 3}, {"pear", 4}};
    cf_tensor *x = cf_from_data(test_on, CF_STRING, CF_DIMS(3), words);
    test_expect_error(cf_cast(x, CF_F16), CF_ERR_VALUE,
                      "string to f16: \"pear\" at index 2 is not a number");
    test_expect_error(cf_cast(x, CF_U8), CF_ERR_VALUE,
                      "string to u8: \"256\" at index 1 does not fit");
    test_expect_error(cf_cast(text("18446744073709551616"), CF_U64), CF_ERR_VALUE, "does not fit");
    test_expect_error(cf_cast(text("NaN"), CF_I32), CF_ERR_VALUE, "does not fit");
    ck_assert_mem_eq(test_values(cf_cast_with(text("-1e50"), CF_I8, CF_CAST_SATURATE)), "\x80", 1);
    test_expect_error(cf_cast(cf_placeholder(test_on, CF_F32, CF_DIMS(1)), CF_STRING),
                      CF_ERR_PLACEHOLDER, "f32[1] depends on a placeholder");
}
END_TEST

START_TEST(a_result_owns_its_text) {
    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_scope_return(scope, cf_expand(text("kept"), CF_DIMS(2)));
    text("lost");
    ck_assert_mem_eq(((const cf_string *)test_values(x))[1].data, "kept", 4);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("strings", &tests);
    tcase_add_test(tests, numerals_are_read_and_written);
    tcase_add_test(tests, a_far_digit_breaks_a_tie);
    tcase_add_loop_test(tests, text_reads_back, 0, CF_STRING);
    tcase_add_test(tests, bad_text_is_named);
    tcase_add_test(tests, a_result_owns_its_text);
    return suite;
}
