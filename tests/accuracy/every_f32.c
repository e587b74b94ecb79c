/* Measures each f32 function on all 2^32 inputs against SLEEF's f64, and one of two operands
 * on 2^32 / 15 pairs. Both executors run every input and must agree; the other instruction sets run
 * a share.
 *
 * CK_RUN_CASE=name picks one function, and ULP_STRIDE=n takes every nth input. */
#include "core/integers.h"
#include "tests/support/loops.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"
#include "tests/support/ulps.h"

#include <sleef.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__AVX512F__)
#define WIDTH 8
#elif defined(__AVX__)
#define WIDTH 4
#else
#define WIDTH 2
#endif
#define JOIN(name, width, accuracy) Sleef_##name##d##width##_##accuracy
#define OF_WIDTH(name, width, accuracy) JOIN(name, width, accuracy)
#define SLEEF(name, accuracy) OF_WIDTH(name, WIDTH, accuracy)

typedef double doubles __attribute__((vector_size(WIDTH * sizeof(double))));

enum { BATCH = 1 << 13, OTHER_EXECUTOR = 2, BATCHES_PER_FULL_COMPARISON = 61 };

static doubles sigmoid(doubles x) { return 1 / (1 + SLEEF(exp, u10)(-x)); }

static doubles remainders(doubles x, doubles y) {
    for (int i = 0; i < WIDTH; i++)
        x[i] = fmod(x[i], y[i]);
    return x;
}

static doubles power(doubles x, doubles y) { return SLEEF(pow, u10)(x, y); }
static doubles angle(doubles y, doubles x) { return SLEEF(atan2, u35)(y, x); }

// clang-format off
#define OF_ONE(X) /* op, SLEEF's name, its quickest variant */                                     \
    X(EXP, exp, u10)     X(EXPM1, expm1, u10) X(ERF, erf, u10)                                     \
    X(LOG, log, u35)     X(LOG1P, log1p, u10) X(LOG2, log2, u35)   X(LOG10, log10, u10)            \
    X(SIN, sin, u35)     X(COS, cos, u35)     X(TAN, tan, u35)                                     \
    X(ASIN, asin, u35)   X(ACOS, acos, u35)   X(ATAN, atan, u35)                                   \
    X(SINH, sinh, u35)   X(COSH, cosh, u35)   X(TANH, tanh, u35)                                   \
    X(ASINH, asinh, u10) X(ACOSH, acosh, u10) X(ATANH, atanh, u10)

#define ORACLE(op, name, accuracy)                                                                 \
    static doubles name##_oracle(doubles x) { return SLEEF(name, accuracy)(x); }
OF_ONE(ORACLE)

#define ROW(op, name, accuracy) {CF_OP_##op, .of_one = name##_oracle},
static const struct {
    cf_op op;
    doubles (*of_one)(doubles);
    doubles (*of_two)(doubles, doubles);
} functions[] = {
    OF_ONE(ROW)
    {CF_OP_SIGMOID, .of_one = sigmoid},
    {CF_OP_POW, .of_two = power},
    {CF_OP_ATAN2, .of_two = angle},
    {CF_OP_FMOD, .of_two = remainders},
};
// clang-format on

static union {
    float f32[BATCH];
    uint32_t bits[BATCH];
} x, y, got, other;

static union {
    double f64[BATCH];
    doubles vectors[BATCH / WIDTH];
} wide_x, wide_y, want, errors;

/* A y to go with each x. By turns: any bits, one of about x's size, one of everyday size, and one
 * that spreads x^y over the whole range. One in eight is made a whole number. */
static void fill_second_operands(uint64_t *state) {
    for (int i = 0; i < BATCH; i++) {
        uint64_t bits = test_random_bits(state);
        float spread = (float)(int32_t)bits * 0x1p-31f;
        switch (bits >> 62) {
        case 0: y.bits[i] = (uint32_t)bits; break;
        case 1: y.f32[i] = x.f32[i] * spread * 4; break;
        case 2: y.f32[i] = spread * 8; break;
        default: y.f32[i] = spread * 160 / log2f(fabsf(x.f32[i])); break;
        }
        if ((bits >> 59 & 7) == 0) y.f32[i] = rintf(y.f32[i]);
    }
}

static void run(int backend, cf_op op, float *result) {
    cf_term term = {.kind = CF_TERM_OP, .op = op, .dtype = CF_F32};
    test_run_op(backend, term, CF_F32, (const void *[]){&x, &y}, result, BATCH);
}

static void expect_same_bits(int backend, cf_op op) {
    run(backend, op, other.f32);
    int differences = 0;
    for (int i = 0; i < BATCH; i++)
        differences += (got.bits[i] != other.bits[i]) & !(isnan(got.f32[i]) & isnan(other.f32[i]));
    if (differences) ck_abort_msg("backend %d differs in the batch from %a", backend, x.f32[0]);
}

/* Returns whether any error is above `worst`. */
static bool measure(int function, double worst) {
    for (int i = 0; i < BATCH; i++)
        wide_x.f64[i] = x.f32[i], wide_y.f64[i] = y.f32[i];
    for (int i = 0; i < BATCH / WIDTH; i++)
        want.vectors[i] = functions[function].of_one
                              ? functions[function].of_one(wide_x.vectors[i])
                              : functions[function].of_two(wide_x.vectors[i], wide_y.vectors[i]);
    int64_t above = 0;
    for (int i = 0; i < BATCH; i++) {
        errors.f64[i] = test_ulps_f32(got.f32[i], want.f64[i]);
        above += errors.f64[i] > worst;
    }
    return above;
}

START_TEST(is_accurate_and_the_same_everywhere) {
    cf_op op = functions[_i].op;
    const char *asked = getenv("ULP_STRIDE");
    uint64_t stride = asked ? strtoull(asked, NULL, 10) : 1, state = 1;
    ck_assert_uint_gt(stride, 0);
    if (functions[_i].of_two) stride = 16 * stride - 1;
    double worst = 0;
    char where[100] = "";
    for (uint64_t batch = 0; batch * BATCH * stride >> 32 == 0; batch++) {
        for (uint32_t i = 0; i < BATCH; i++)
            x.bits[i] = ((uint32_t)batch * BATCH + i) * (uint32_t)stride;
        if (functions[_i].of_two) fill_second_operands(&state);
        run(0, op, got.f32);
        for (int backend = 1; backend < TEST_BACKENDS; backend++)
            if (backend == OTHER_EXECUTOR || batch % BATCHES_PER_FULL_COMPARISON == 0)
                expect_same_bits(backend, op);
        if (!measure(_i, worst)) continue;
        int at = 0;
        for (int i = 0; i < BATCH; i++)
            if (errors.f64[i] > worst) worst = errors.f64[at = i];
        snprintf(where, sizeof where, "(%a, %a) gives %a for %a", x.f32[at], y.f32[at], got.f32[at],
                 want.f64[at]);
    }
    printf("%-8s %.2f ULP  %s\n", cf_ops[op].name, worst, where);
    fflush(stdout);
    ck_assert_double_le(worst, op == CF_OP_FMOD ? 0 : TEST_MOST_ULPS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("every f32");
    for (int i = 0; i < (int)CF_COUNT(functions); i++) {
        TCase *tests = tcase_create(cf_ops[functions[i].op].name);
        tcase_set_timeout(tests, 0);
        tcase_add_loop_test(tests, is_accurate_and_the_same_everywhere, i, i + 1);
        suite_add_tcase(suite, tests);
    }
    return suite;
}
