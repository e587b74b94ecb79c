/* The float functions against libm in a wider type, and the same bits on every backend.
 * tests/accuracy tries every f32. */
#include "core/cpu.h"
#include "core/integers.h"
#include "tests/support/loops.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"
#include "tests/support/ulps.h"

enum { BATCH = 1 << 14 };

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static long double sigmoidl(long double x) { return 1 / (1 + expl(-x)); }

#define ONE(op, name)                                                                              \
    { CF_OP_##op, name, name##l, NULL }
static const struct {
    cf_op op;
    double (*plain)(double);
    long double (*wide)(long double);
    long double (*of_two)(long double, long double);
} functions[] = {
    ONE(SQRT, sqrt),
    ONE(EXP, exp),
    ONE(LOG, log),
    ONE(TANH, tanh),
    ONE(ERF, erf),
    ONE(EXPM1, expm1),
    ONE(SIGMOID, sigmoid),
    ONE(LOG1P, log1p),
    ONE(LOG2, log2),
    ONE(LOG10, log10),
    ONE(SIN, sin),
    ONE(COS, cos),
    ONE(TAN, tan),
    ONE(ASIN, asin),
    ONE(ACOS, acos),
    ONE(ATAN, atan),
    ONE(SINH, sinh),
    ONE(COSH, cosh),
    ONE(ASINH, asinh),
    ONE(ACOSH, acosh),
    ONE(ATANH, atanh),
    {CF_OP_POW, NULL, NULL, powl},
    {CF_OP_ATAN2, NULL, NULL, atan2l},
    {CF_OP_FMOD, NULL, NULL, fmodl},
};

typedef union {
    float f32[BATCH];
    double f64[BATCH];
    uint32_t bits32[BATCH];
} batch;

static batch x, y, got, other;

static double ulps_f64(double have, long double want) {
    if (isnan(have) || isnan(want)) return isnan(have) && isnan(want) ? 0 : INFINITY;
    if (!signbit(have) != !signbit(want)) return INFINITY;
    if (have == (double)want) return 0;
    return (double)(fabsl(have - want) / ldexpl(1, ilogbl(fmaxl(fabsl(want), DBL_MIN)) - 52));
}

static double error_at(int function, cf_dtype dtype, int i) {
    long double (*of_two)(long double, long double) = functions[function].of_two;
    if (dtype == CF_F64)
        return ulps_f64(got.f64[i],
                        of_two ? of_two(x.f64[i], y.f64[i]) : functions[function].wide(x.f64[i]));
    return test_ulps_f32(got.f32[i], of_two ? (double)of_two(x.f32[i], y.f32[i])
                                            : functions[function].plain(x.f32[i]));
}

static void run(int backend, int function, cf_dtype dtype, batch *result) {
    cf_term term = {.kind = CF_TERM_OP, .op = functions[function].op, .dtype = dtype};
    test_run_op(backend, term, dtype, (const void *[]){&x, &y}, result, BATCH);
}

static double worst_error(int function, cf_dtype dtype) {
    run(0, function, dtype, &got);
    double worst = 0;
    for (int i = 0; i < BATCH; i++) {
        double error = error_at(function, dtype, i);
        if (error > worst) worst = error;
        if (error <= TEST_MOST_ULPS) continue;
        ck_abort_msg("%s %s(%La, %La) = %La is %g ULP off", cf_dtype_name(dtype),
                     cf_ops[functions[function].op].name,
                     oracle_value(dtype, oracle_load(dtype, &x, i)),
                     oracle_value(dtype, oracle_load(dtype, &y, i)),
                     oracle_value(dtype, oracle_load(dtype, &got, i)), error);
    }
    return worst;
}

/* Where a function has a pole or a corner, overflows, or changes its method. */
static const double edges[] = {0,      0x1p-1074,  DBL_MIN, 0x1p-149, FLT_MIN, 1e-20,    0.5,
                               1,      2,          3,       M_PI_2,   M_PI,    3.92,     4,
                               9.02,   10,         17,      20,       40,      87.4,     88.5,
                               88.72,  88.73,      89.41,   89.42,    103.9,   104,      170,
                               709,    709.782712, 710.47,  710.48,   745,     0x1p120,  0x1p121,
                               0x1p61, 1.1e38,     FLT_MAX, 1e155,    DBL_MAX, INFINITY, NAN};

/* Every pair of edges, then by turns any bits at all and a value of everyday size. */
static void fill_operands(cf_dtype dtype) {
    const int signed_edges = 2 * CF_COUNT(edges);
    uint64_t state = 1;
    for (int i = 0; i < BATCH; i++) {
        for (int k = 0; k < 2; k++) {
            uint64_t bits = test_random_bits(&state);
            int edge = k ? i / signed_edges : i % signed_edges;
            if (i < signed_edges * signed_edges)
                bits = oracle_bits(dtype, edge % 2 ? -edges[edge / 2] : edges[edge / 2]);
            else if (i % 4)
                bits = oracle_bits(dtype, ldexp((double)(int64_t)bits, -64 + (int)(bits % 8)));
            oracle_store(dtype, k ? &y : &x, i, bits);
        }
    }
}

START_TEST(functions_are_accurate_and_agree_everywhere) {
    int function = _i / 2;
    cf_dtype dtype = _i % 2 ? CF_F64 : CF_F32;
    fill_operands(dtype);
    ck_assert_double_le(worst_error(function, dtype), TEST_MOST_ULPS);
    for (int backend = 1; backend < TEST_BACKENDS; backend++) {
        run(backend, function, dtype, &other);
        for (int i = 0; i < BATCH; i++)
            if (!oracle_same(dtype, oracle_load(dtype, &got, i), oracle_load(dtype, &other, i)))
                ck_abort_msg("%s differs on backend %d at %La", cf_ops[functions[function].op].name,
                             backend, oracle_value(dtype, oracle_load(dtype, &x, i)));
    }
}
END_TEST

START_TEST(f32_functions_are_accurate_over_the_whole_range) {
    for (uint64_t bits = 0; bits >> 32 == 0;) {
        for (int i = 0; i < BATCH; i++, bits += 16411)
            x.bits32[i] = (uint32_t)bits;
        ck_assert_double_le(worst_error(_i, CF_F32), TEST_MOST_ULPS);
    }
}
END_TEST

/* The f32s that lie nearest to a multiple of pi / 2, and the ends of the reduction's bands. */
START_TEST(angles_near_a_zero_or_a_pole_are_accurate) {
    static const float angles[] = {0x1.f9cbe2p+7f,  0x1.47d0fep+34f, 0x1.f37c8ap+95f,
                                   0x1.32ede2p+85f, 0x1.628d4cp+40f, 0x1.13093p+76f,
                                   0x1p50f,         0x1p76f,         0x1p102f};
    for (int i = 0; i < BATCH; i++) {
        int nth = i / (int)CF_COUNT(angles);
        x.f32[i] = ldexpf(angles[i % CF_COUNT(angles)], nth % 4);
        x.bits32[i] -= (uint32_t)nth / 4;
    }
    ck_assert_double_le(worst_error(_i, CF_F32), TEST_MOST_ULPS);
}
END_TEST

/* Programs truncate such results, or compare them for equality. */
START_TEST(f32_results_that_need_no_rounding_are_exact) {
    int exact = 0;
    for (int i = 0; i < BATCH; i++) {
        x.f32[i] = (float)(i % 4096 - 100);
        y.f32[i] = 0.5f * (float)((i >> 12) + 1);
    }
    for (int i = 0; i <= 10; i++) {
        x.f32[i] = (float)pow(10, i);
        x.f32[11 + i] = (float)-i, y.f32[11 + i] = 7;
    }
    run(0, _i, CF_F32, &got);
    for (int i = 0; i < BATCH; i++) {
        long double want = functions[_i].of_two ? functions[_i].of_two(x.f32[i], y.f32[i])
                                                : functions[_i].plain(x.f32[i]);
        if ((float)want != want) continue;
        exact++;
        if (got.f32[i] != want) ck_abort_msg("(%g, %g) gives %a", x.f32[i], y.f32[i], got.f32[i]);
    }
    ck_assert_int_gt(exact, 0);
}
END_TEST

START_TEST(no_f32_function_is_a_call) {
    const cf_term terms[] = {
        {.kind = CF_TERM_LOAD, .dtype = CF_F32},
        {.kind = CF_TERM_OP, .op = functions[_i].op, .dtype = CF_F32},
        {.kind = CF_TERM_STORE, .dtype = CF_F32, .arg = 1, .in = {1}},
    };
    cf_loop *loop = cf_loop_get(terms, CF_COUNT(terms), CF_EXECUTOR_NATIVE, cf_cpu_isa());
    ck_assert_ptr_nonnull(loop);
    ck_assert_msg(loop->native || cf_cpu_isa() == CF_ISA_BASELINE, "%s", loop->declined);
    cf_loop_release(loop);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("math", &tests);
    int of_one = 0;
    while (functions[of_one].plain)
        of_one++;
    tcase_add_loop_test(tests, functions_are_accurate_and_agree_everywhere, 0,
                        2 * CF_COUNT(functions));
    tcase_add_loop_test(tests, f32_functions_are_accurate_over_the_whole_range, 0, of_one);
    tcase_add_loop_test(tests, angles_near_a_zero_or_a_pole_are_accurate, 0, of_one);
    tcase_add_loop_test(tests, f32_results_that_need_no_rounding_are_exact, 0, CF_COUNT(functions));
    tcase_add_loop_test(tests, no_f32_function_is_a_call, 0, CF_COUNT(functions));
    return suite;
}
