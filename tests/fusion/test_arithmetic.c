/* The exactly specified elementwise ops on every dtype, against 128-bit and long double arithmetic,
 * and the ops that move raw bits. */
#include "core/integers.h"
#include "tests/support/loops.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { VALUES = 72, PAIRS = VALUES * VALUES };

typedef __int128 wide;

static uint64_t xs[PAIRS], ys[PAIRS], zs[PAIRS], got[PAIRS], wanted[PAIRS];
static uint8_t faults[PAIRS];

static void fill_pairs(cf_dtype dtype) {
    static const long double edges[] = {0,  0.5, 1,  1.5, 2,       2.5,     3,       7,        8,
                                        31, 32,  63, 64,  0x1p31L, 0x1p53L, 0x1p63L, INFINITY, NAN};
    uint64_t values[VALUES], state = dtype, top = (uint64_t)1 << (oracle_width(dtype) - 1);
    size_t count = 0;
    for (size_t i = 0; i < 2 * CF_COUNT(edges); i++)
        values[count++] = oracle_bits(dtype, i % 2 ? -edges[i / 2] : edges[i / 2]);
    for (int step = -2; step <= 2; step++) {
        values[count++] = top + step;
        values[count++] = step;
    }
    while (count < VALUES)
        values[count++] = test_random_bits(&state);
    uint64_t used = 2 * top - 1;
    for (int i = 0; i < PAIRS; i++) {
        oracle_store(dtype, xs, i, values[i / VALUES] & used);
        oracle_store(dtype, ys, i, values[i % VALUES] & used);
    }
}

static wide integer_power(wide base, wide exponent) {
    if (exponent < 0) return base == 1 ? 1 : base != -1 ? 0 : exponent % 2 ? -1 : 1;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result *= result * (exponent >> bit & 1 ? (uint64_t)base : 1);
    return result;
}

static wide integer_op(cf_op op, wide a, wide b, int width) {
    bool shifts_out = b < 0 || b >= width;
    switch (op) {
    case CF_OP_ADD: return a + b;
    case CF_OP_SUB: return a - b;
    case CF_OP_MUL: return (uint64_t)a * (uint64_t)b;
    case CF_OP_DIV: return a / b;
    case CF_OP_FMOD: return a % b;
    case CF_OP_REMAINDER: return (a % b + b) % b;
    case CF_OP_POW: return integer_power(a, b);
    case CF_OP_MIN: return a < b ? a : b;
    case CF_OP_MAX: return a > b ? a : b;
    case CF_OP_NEG: return -a;
    case CF_OP_ABS: return a < 0 ? -a : a;
    case CF_OP_SIGN: return (a > 0) - (a < 0);
    case CF_OP_AND: return a & b;
    case CF_OP_OR: return a | b;
    case CF_OP_XOR: return a ^ b;
    case CF_OP_NOT: return ~a;
    case CF_OP_SHIFT_LEFT: return shifts_out ? 0 : (uint64_t)a << b;
    default: return a >> (shifts_out ? 127 : b);
    }
}

/* Python's rule, with the one inexact step left for the caller to round. */
static double floor_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* In doubles: exact for f64, and with over twice the digits of any other dtype. */
static double float_op(cf_op op, double a, double b) {
    bool unordered = isnan(a) || isnan(b), a_first = a < b || (a == b && signbit(a));
    switch (op) {
    case CF_OP_ADD: return a + b;
    case CF_OP_SUB: return a - b;
    case CF_OP_MUL: return a * b;
    case CF_OP_DIV: return a / b;
    case CF_OP_FMOD: return fmod(a, b);
    case CF_OP_REMAINDER: return floor_remainder(a, b);
    case CF_OP_MIN: return unordered ? NAN : a_first ? a : b;
    case CF_OP_MAX: return unordered ? NAN : a_first ? b : a;
    case CF_OP_NEG: return -a;
    case CF_OP_ABS: return fabs(a);
    case CF_OP_SIGN: return isnan(a) ? a : (a > 0) - (a < 0);
    case CF_OP_FLOOR: return floor(a);
    case CF_OP_CEIL: return ceil(a);
    case CF_OP_ROUND: return nearbyint(a);
    case CF_OP_TRUNC: return trunc(a);
    default: return sqrt(a);
    }
}

static bool comparison(cf_op op, long double a, long double b) {
    if (op == CF_OP_EQUAL || op == CF_OP_NOT_EQUAL) return (a == b) == (op == CF_OP_EQUAL);
    return op == CF_OP_LESS ? a < b : a <= b;
}

static bool applies(cf_op op, cf_dtype dtype) {
    bool bitwise = op >= CF_OP_AND && op <= CF_OP_SHIFT_RIGHT;
    if (cf_is_float(dtype)) return !bitwise && op != CF_OP_POW && op != CF_OP_FMA;
    if (cf_is_int(dtype)) return !cf_op_is(op, CF_FLOAT_ONLY);
    return (op >= CF_OP_EQUAL && op <= CF_OP_NOT) || op == CF_OP_MIN || op == CF_OP_MAX;
}

static uint64_t expected(cf_op op, cf_dtype dtype, int i) {
    long double a = oracle_value(dtype, oracle_load(dtype, xs, i));
    long double b = oracle_value(dtype, oracle_load(dtype, ys, i));
    faults[i] = cf_is_int(dtype) && cf_op_is(op, CF_FAILS_ON_INT) &&
                (op == CF_OP_POW ? a == 0 && b < 0 : b == 0);
    if (faults[i]) return 0;
    if (cf_op_is(op, CF_COMPARES)) return comparison(op, a, b);
    if (cf_is_float(dtype)) return oracle_bits(dtype, float_op(op, (double)a, (double)b));
    int width = oracle_width(dtype);
    return (uint64_t)integer_op(op, (wide)a, (wide)b, width) & UINT64_MAX >> (64 - width);
}

static void expect_wanted(int backend, cf_term term, cf_dtype from) {
    for (int i = 0; i < PAIRS; i++) {
        uint64_t have = oracle_load(term.dtype, got, i);
        if (faults[i] || oracle_same(term.dtype, have, wanted[i])) continue;
        ck_abort_msg("backend %d, %s %s(%#" PRIx64 ", %#" PRIx64 "): got %#" PRIx64
                     ", want %#" PRIx64,
                     backend, cf_dtype_name(from), cf_ops[term.op].name, oracle_load(from, xs, i),
                     oracle_load(from, ys, i), have, wanted[i]);
    }
}

static void check_op(cf_op op, cf_dtype dtype) {
    for (int i = 0; i < PAIRS; i++)
        wanted[i] = expected(op, dtype, i);
    bool any_fault = memchr(faults, 1, PAIRS);
    const void *operands[] = {xs, ys};
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        cf_term term = {.kind = CF_TERM_OP, .op = op};
        term.dtype = cf_op_is(op, CF_COMPARES) ? CF_BOOL : dtype;
        ck_assert(test_run_op(backend, term, dtype, operands, got, PAIRS) == any_fault);
        expect_wanted(backend, term, dtype);
        if (!cf_op_is(op, CF_FAILS_ON_INT)) continue;
        term.kind = CF_TERM_FAULT;
        ck_assert(!test_run_op(backend, term, dtype, operands, got, PAIRS));
        ck_assert(memcmp(got, faults, PAIRS) == 0);
    }
}

START_TEST(every_op_matches_wider_arithmetic) {
    fill_pairs(_i);
    for (cf_op op = CF_OP_ADD; op <= CF_OP_SQRT; op++)
        if (applies(op, _i)) check_op(op, _i);
}
END_TEST

/* Half of the addends all but cancel the product, or lie on a tie that only the product breaks. */
START_TEST(fma_rounds_once) {
    float *a = (float *)xs, *b = (float *)ys, *c = (float *)zs;
    fill_pairs(CF_F32);
    uint64_t state = 1;
    for (int i = 0; i < PAIRS; i++) {
        c[i] = i % 2 ? -a[i] * b[i] : b[test_random_bits(&state) % VALUES];
        if (i % 7 == 0) {
            float nudge = ldexpf(1, -16 - i % 8);
            a[i] = (i % 3 ? 0x1p-24f : -0x1p-24f) * (1 + nudge);
            b[i] = 1 - nudge;
            c[i] = 1 + (float)(i % 5) * 0x1p-23f;
        }
        wanted[i] = oracle_bits(CF_F32, fmaf(a[i], b[i], c[i]));
    }
    cf_term term = {.kind = CF_TERM_OP, .op = CF_OP_FMA, .dtype = CF_F32};
    memset(faults, 0, sizeof faults);
    test_run_op(_i, term, CF_F32, (const void *[]){a, b, c}, got, PAIRS);
    expect_wanted(_i, term, CF_F32);
}
END_TEST

/* where(x == x, x, x), bitcast to itself, so every NaN passes through all three movers. */
START_TEST(moves_keep_raw_bits_and_a_bitcast_can_canonicalise) {
    static uint64_t source[TEST_MOST_SAMPLES], raw[TEST_MOST_SAMPLES], tidy[TEST_MOST_SAMPLES];
    cf_dtype dtype = _i;
    cf_term terms[] = {
        {.kind = CF_TERM_LOAD, .dtype = dtype},
        {.kind = CF_TERM_LOAD, .dtype = dtype},
        {.kind = CF_TERM_OP, .op = CF_OP_EQUAL, .dtype = CF_BOOL},
        {.kind = CF_TERM_OP, .op = CF_OP_WHERE, .dtype = dtype, .in = {2, 0, 1}},
        {.kind = CF_TERM_OP, .op = CF_OP_COPY, .dtype = dtype, .in = {3}},
        {.kind = CF_TERM_OP, .op = CF_OP_BITCAST, .dtype = dtype, .in = {4}},
        {.kind = CF_TERM_OP, .op = CF_OP_BITCAST, .dtype = dtype, .mode = 1, .in = {4}},
        {.kind = CF_TERM_STORE, .dtype = dtype, .arg = 1, .in = {5}},
        {.kind = CF_TERM_STORE, .dtype = dtype, .arg = 2, .in = {6}},
    };
    cf_loop_arg args[] = {{(char *)source, 0}, {(char *)raw, 0}, {(char *)tidy, 0}};
    cf_loop_call call = {.args = args, .rows = 1, .cols = test_samples(dtype, source)};
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        test_run_terms(backend, terms, CF_COUNT(terms), call);
        for (int i = 0; i < call.cols; i++) {
            uint64_t bits = oracle_load(dtype, source, i), canonical;
            bits = dtype == CF_BOOL ? bits != 0 : bits & UINT64_MAX >> (64 - oracle_width(dtype));
            oracle_cast(dtype, bits, dtype, CF_CAST_DEFAULT, CF_ROUND_NEAREST, &canonical);
            if (oracle_load(dtype, raw, i) != bits || oracle_load(dtype, tidy, i) != canonical)
                ck_abort_msg("backend %d, %s %#" PRIx64, backend, cf_dtype_name(dtype), bits);
        }
    }
}
END_TEST

/* Rounding to bf16 skips its test for NaN where the lowering expects no long payload. */
START_TEST(every_op_carries_nan_into_bf16) {
    static const cf_dtype sources[] = {CF_BF16, CF_F16, CF_F32, CF_F64, CF_F8E4M3FN};
    memset(xs, 0xFF, sizeof xs);
    for (int i = 0; i < PAIRS; i++)
        oracle_store(CF_BF16, ys, i, 0x3F7F + i);
    cf_loop_arg args[] = {{(char *)xs, 0}, {(char *)ys, 0}, {(char *)got, 0}};
    for (size_t k = 0; k < CF_COUNT(sources); k++) {
        for (cf_op op = CF_OP_ADD; op <= CF_OP_ATANH; op++) {
            if (op >= CF_OP_EQUAL && op <= CF_OP_SHIFT_RIGHT) continue;
            cf_term terms[] = {
                {.kind = CF_TERM_LOAD, .dtype = sources[k]},
                {.kind = CF_TERM_LOAD, .dtype = CF_BF16, .arg = 1},
                {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = CF_F32, .in = {0}},
                {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = CF_F32, .in = {1}},
                {.kind = CF_TERM_OP, .op = CF_OP_DIV, .dtype = CF_F32, .in = {3, 3}},
                {.kind = CF_TERM_OP, .op = op, .dtype = CF_F32, .in = {2, 3, 4}},
                {.kind = CF_TERM_OP, .op = CF_OP_CAST, .dtype = CF_BF16, .in = {5}},
                {.kind = CF_TERM_STORE, .dtype = CF_BF16, .arg = 2, .in = {6}},
            };
            test_run_terms(_i, terms, CF_COUNT(terms), (cf_loop_call){args, 1, 4, false, NULL});
            for (int i = 0; i < 4; i++)
                ck_assert_msg(isnan(oracle_value(CF_BF16, oracle_load(CF_BF16, got, i))),
                              "%s of a %s NaN", cf_ops[op].name, cf_dtype_name(sources[k]));
        }
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("arithmetic", &tests);
    tcase_add_loop_test(tests, every_op_matches_wider_arithmetic, 0, ORACLE_DTYPES);
    tcase_add_loop_test(tests, fma_rounds_once, 0, TEST_BACKENDS);
    tcase_add_loop_test(tests, moves_keep_raw_bits_and_a_bitcast_can_canonicalise, 0,
                        ORACLE_DTYPES);
    tcase_add_loop_test(tests, every_op_carries_nan_into_bf16, 0, TEST_BACKENDS);
    return suite;
}
