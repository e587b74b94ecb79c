/* Every cast, in each mode and on each backend, against exact arithmetic. */
#include "core/integers.h"
#include "tests/support/loops.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static uint64_t source[TEST_MOST_SAMPLES], wanted[TEST_MOST_SAMPLES], got[TEST_MOST_SAMPLES];
static uint8_t faults[TEST_MOST_SAMPLES];

static void expect_wanted(int backend, cf_dtype from, cf_term cast, int count) {
    size_t size = cf_dtype_size(cast.dtype);
    if (memcmp(got, wanted, count * size) == 0) return;
    for (int i = 0; i < count; i++) {
        uint64_t have = oracle_load(cast.dtype, got, i), want = oracle_load(cast.dtype, wanted, i);
        if (faults[i] || oracle_same(cast.dtype, have, want)) continue;
        ck_abort_msg("backend %d, %s %#" PRIx64 " to %s, mode %d: got %#" PRIx64 ", want %#" PRIx64,
                     backend, cf_dtype_name(from), oracle_load(from, source, i),
                     cf_dtype_name(cast.dtype), cast.mode, have, want);
    }
}

static void check_cast(cf_dtype from, cf_dtype to, cf_cast_mode mode, cf_rounding rounding,
                       int count) {
    bool any_fault = false;
    for (int i = 0; i < count; i++) {
        uint64_t bits;
        faults[i] = !oracle_cast(from, oracle_load(from, source, i), to, mode, rounding, &bits);
        any_fault |= faults[i];
        oracle_store(to, wanted, i, bits);
    }
    cf_term cast = {.op = CF_OP_CAST, .dtype = to, .mode = mode | rounding << CF_ROUNDING_SHIFT};
    const void *operands[] = {source};
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        cast.kind = CF_TERM_OP;
        bool right = test_run_op(backend, cast, from, operands, got, count) == any_fault;
        expect_wanted(backend, from, cast, count);
        if (mode == CF_CAST_CHECKED) {
            cast.kind = CF_TERM_FAULT;
            right &= !test_run_op(backend, cast, from, operands, got, count);
            right &= memcmp(got, faults, count) == 0;
        }
        if (!right)
            ck_abort_msg("backend %d, %s to %s, mode %d: the faults are wrong", backend,
                         cf_dtype_name(from), cf_dtype_name(to), mode);
    }
}

START_TEST(every_cast_matches_exact_arithmetic) {
    int count = test_samples(_i, source);
    ck_assert_int_ge(count, 256);
    for (int to = 0; to < ORACLE_DTYPES; to++) {
        cf_rounding last = to == CF_F8E8M0 ? CF_ROUND_DOWN : CF_ROUND_NEAREST;
        for (cf_cast_mode mode = 0; mode <= CF_CAST_CHECKED; mode++)
            for (cf_rounding rounding = 0; rounding <= last; rounding++)
                check_cast(_i, to, mode, rounding, count);
    }
}
END_TEST

/* A store takes a result's encoding, and the next op its number: each can be wrong alone. */
START_TEST(a_rounded_value_is_what_was_stored) {
    int count = test_samples(CF_F32, source);
    cf_term terms[] = {{.kind = CF_TERM_LOAD, .dtype = CF_F32},
                       {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = _i},
                       {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = CF_F64, .in = {1}},
                       {.kind = CF_TERM_STORE, .dtype = CF_F64, .arg = 1, .in = {2}}};
    for (int i = 0; i < count; i++) {
        uint64_t bits = oracle_load(CF_F32, source, i);
        oracle_cast(CF_F32, bits, _i, CF_CAST_DEFAULT, CF_ROUND_NEAREST, &bits);
        oracle_cast(_i, bits, CF_F64, CF_CAST_DEFAULT, CF_ROUND_NEAREST, &wanted[i]);
    }
    memset(faults, 0, sizeof faults);
    cf_loop_arg args[] = {{(char *)source, 0}, {(char *)got, 0}};
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        test_run_terms(backend, terms, 4, (cf_loop_call){.args = args, .rows = 1, .cols = count});
        expect_wanted(backend, CF_F32, terms[2], count);
    }
}
END_TEST

/* From the formats' published tables, so that the oracle and the library cannot be wrong together.
 */
START_TEST(the_oracle_knows_published_values) {
    static const struct {
        cf_dtype dtype;
        double value;
        uint64_t bits;
    } known[] = {
        {CF_F16, 65519.99, 0x7BFF},  {CF_F16, 65520, 0x7C00},      {CF_F16, 0x1p-25, 0},
        {CF_F16, 0x1.8p-24, 2},      {CF_BF16, 3.140625, 0x4049},  {CF_F32, 0.1, 0x3DCCCCCD},
        {CF_F8E4M3FN, 464, 0x7E},    {CF_F8E4M3FN, 465, 0x7F},     {CF_F8E4M3FN, -0x1p-9, 0x81},
        {CF_F8E4M3FNUZ, 240, 0x7F},  {CF_F8E4M3FNUZ, -0.0, 0},     {CF_F8E4M3FNUZ, 0x1p-10, 1},
        {CF_F8E5M2, 57344, 0x7B},    {CF_F8E5M2, -INFINITY, 0xFC}, {CF_F8E5M2FNUZ, INFINITY, 0x80},
        {CF_F8E5M2FNUZ, 0x1p-17, 1}, {CF_F4E2M1, 2.5, 0x4},        {CF_F4E2M1, -100, 0xF},
        {CF_F4E2M1, NAN, 0x8},       {CF_F8E8M0, 1.5, 0x80},       {CF_F8E8M0, 0x1p-127, 0},
        {CF_F8E8M0, 0, 0xFF},        {CF_I4, -9.5, 0x8},           {CF_U8, -0.9, 0},
    };
    for (size_t i = 0; i < CF_COUNT(known); i++)
        ck_assert_msg(oracle_bits(known[i].dtype, known[i].value) == known[i].bits, "row %zu", i);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("casts", &tests);
    tcase_add_loop_test(tests, every_cast_matches_exact_arithmetic, 0, ORACLE_DTYPES);
    tcase_add_loop_test(tests, a_rounded_value_is_what_was_stored, 0, ORACLE_DTYPES);
    tcase_add_test(tests, the_oracle_knows_published_values);
    return suite;
}
