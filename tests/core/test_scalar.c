#include "core/scalar.h"
#include "tests/support/op_table.h"
#include "tests/support/samples.h"

#include <math.h>

static void check_element(cf_dtype from, uint64_t bits, cf_dtype to, cf_cast_mode mode,
                          cf_rounding rounding) {
    uint64_t want = 0, got = 0;
    bool fits = oracle_cast(from, bits, to, mode, rounding, &want), stored = true;
    if (to == CF_F8E8M0)
        got = cf_number_to_e8m0(cf_number_load(from, &bits), mode, rounding);
    else
        stored = cf_number_store(cf_number_load(from, &bits), to, mode, &got);
    if (stored != fits || (fits && !oracle_same(to, got, want)))
        ck_abort_msg("%s %llx to %s, mode %d: %llx, want %llx", cf_dtype_name(from),
                     (unsigned long long)bits, cf_dtype_name(to), mode, (unsigned long long)got,
                     (unsigned long long)want);
}

START_TEST(host_casts_are_exact) {
    static uint64_t samples[TEST_MOST_SAMPLES];
    cf_dtype from = (cf_dtype)_i;
    int count = test_samples(from, samples);
    for (cf_dtype to = 0; to < CF_STRING; to++)
        for (int i = 0; i < count; i += cf_dtype_size(from) == 2 && to != CF_F8E4M3FN ? 7 : 1)
            for (cf_cast_mode mode = 0; mode <= CF_CAST_CHECKED; mode++)
                for (cf_rounding way = 0; way <= (to == CF_F8E8M0 ? CF_ROUND_DOWN : 0); way++)
                    check_element(from, oracle_load(from, samples, i), to, mode, way);
}
END_TEST

static const struct {
    cf_scalar_type type;
    int bits;
    bool is_signed;
} integers[] = {
    {CF_SCALAR_I8, 8, true},      {CF_SCALAR_I16, 16, true},
    {CF_SCALAR_I32, 32, true},    {CF_SCALAR_I64, 64, true},
    {CF_SCALAR_I128, 128, true},  {CF_SCALAR_PTRDIFF, 8 * sizeof(ptrdiff_t), true},
    {CF_SCALAR_U8, 8, false},     {CF_SCALAR_U16, 16, false},
    {CF_SCALAR_U32, 32, false},   {CF_SCALAR_U64, 64, false},
    {CF_SCALAR_U128, 128, false}, {CF_SCALAR_SIZE, 8 * sizeof(size_t), false},
};

static int digits(int row) { return integers[row].bits - integers[row].is_signed; }

START_TEST(integer_ends_fit_or_fail) {
    cf_u128 most = ~(cf_u128)0 >> (128 - digits(_i)), least = ~most;
    for (int to = 0; to < TEST_COUNT(integers); to++) {
        cf_u128 got = 0;
        cf_status status = cf_scalar_convert(integers[_i].type, &most, integers[to].type, &got);
        bool fits = digits(to) >= digits(_i);
        ck_assert(fits ? status == CF_OK && got == most : status == CF_ERR_VALUE && got == 0);
        if (!integers[_i].is_signed) continue;
        status = cf_scalar_convert(integers[_i].type, &least, integers[to].type, &got);
        ck_assert_int_eq(status, fits && integers[to].is_signed ? CF_OK : CF_ERR_VALUE);
        if (status == CF_OK) ck_assert_mem_eq(&got, &least, integers[to].bits / 8);
    }
}
END_TEST

static cf_status from_double(double value, int row, cf_u128 *got) {
    *got = 0;
    return cf_scalar_convert(CF_SCALAR_F64, &value, integers[row].type, got);
}

START_TEST(floats_truncate_or_fail) {
    cf_u128 got;
    double end = ldexp(1, digits(_i));
    ck_assert(from_double(1.8, _i, &got) == CF_OK && got == 1);
    ck_assert(from_double(-0.9, _i, &got) == CF_OK && got == 0);
    ck_assert(from_double(nextafter(end, 0), _i, &got) == CF_OK &&
              got == (cf_u128)nextafter(end, 0));
    ck_assert_int_eq(from_double(-1, _i, &got), integers[_i].is_signed ? CF_OK : CF_ERR_VALUE);
    ck_assert_int_eq(from_double(-end, _i, &got), integers[_i].is_signed ? CF_OK : CF_ERR_VALUE);
    double unfit[] = {end, -1.5 * end, NAN, INFINITY, -INFINITY};
    for (int i = 0; i < TEST_COUNT(unfit); i++)
        ck_assert_int_eq(from_double(unfit[i], _i, &got), CF_ERR_VALUE);
}
END_TEST

START_TEST(floats_round_once_and_overflow_to_infinity) {
    float single;
    double twice;
    uint16_t half;
    bool truth;
    cf_u128 above_tie = ((cf_u128)1 << 127) + ((cf_u128)1 << 103) + 1, most = ~(cf_u128)0;
    ck_assert_ok(cf_scalar_convert(CF_SCALAR_U128, &above_tie, CF_SCALAR_FLEX32, &single));
    ck_assert(single == 0x1.000002p127f);
    ck_assert_ok(cf_scalar_convert(CF_SCALAR_U128, &most, CF_SCALAR_F64, &twice));
    ck_assert(twice == 0x1p128);
    ck_assert_ok(cf_scalar_convert(CF_SCALAR_F64, &(double){1e39}, CF_SCALAR_F32, &single));
    ck_assert(single == INFINITY);
    ck_assert_ok(cf_scalar_convert(CF_SCALAR_I128, &(cf_i128){-65520}, CF_SCALAR_F16, &half));
    ck_assert_uint_eq(half, 0xfc00);
    ck_assert_ok(
        cf_scalar_convert(CF_SCALAR_U128, &(cf_u128){(cf_u128)1 << 64}, CF_SCALAR_BOOL, &truth));
    ck_assert(truth);
}
END_TEST

START_TEST(errors_name_the_cause) {
    cf_i128 lowest = (cf_i128)((cf_u128)1 << 127);
    size_t size;
    ck_assert_int_eq(cf_scalar_convert(CF_SCALAR_I128, &lowest, CF_SCALAR_SIZE, &size),
                     CF_ERR_VALUE);
    ck_assert_str_eq(cf_last_error(),
                     "the i128 value -170141183460469231731687303715884105728 does not fit size_t");
    ck_assert_int_eq(cf_scalar_convert(CF_SCALAR_F32, &(float){256.1f}, CF_SCALAR_U8, &size),
                     CF_ERR_VALUE);
    ck_assert_str_eq(cf_last_error(), "the f32 value 256.1 does not fit u8");
    ck_assert_int_eq(cf_scalar_convert((cf_scalar_type)CF_STRING, &lowest, CF_SCALAR_U8, &size),
                     CF_ERR_DTYPE);
    ck_assert_int_eq(cf_scalar_convert(CF_SCALAR_U8, &lowest, (cf_scalar_type)260, &size),
                     CF_ERR_DTYPE);
    ck_assert_int_eq(cf_scalar_convert(CF_SCALAR_U8, NULL, CF_SCALAR_U8, &size), CF_ERR_ARGUMENT);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("scalar conversion", &tests);
    tcase_add_loop_test(tests, host_casts_are_exact, 0, CF_STRING);
    tcase_add_loop_test(tests, integer_ends_fit_or_fail, 0, TEST_COUNT(integers));
    tcase_add_loop_test(tests, floats_truncate_or_fail, 0, TEST_COUNT(integers));
    tcase_add_test(tests, floats_round_once_and_overflow_to_infinity);
    tcase_add_test(tests, errors_name_the_cause);
    return suite;
}
