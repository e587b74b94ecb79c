/* Every elementwise op on every pair of edge values of every dtype, against libm's long double and
 * 128-bit integers. */
#include "tests/support/op_table.h"

#include <math.h>
#include <string.h>

typedef __int128 wide;
typedef long double real;

static wide floor_remainder(wide i, wide j) { return (i % j + j) % j; }

static real real_remainder(real x, real y) {
    real rest = fmodl(x, y);
    return rest == 0 ? copysignl(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

static wide int_power(wide base, wide exponent) {
    if (exponent < 0) return base == 1 ? 1 : base != -1 ? 0 : exponent % 2 ? -1 : 1;
    uint64_t power = 1;
    for (uint64_t square = (uint64_t)base; exponent; exponent /= 2, square *= square)
        if (exponent % 2) power *= square;
    return power;
}

static real least(real x, real y) {
    return isnan(x) || isnan(y) ? NAN : x < y || (x == y && signbit(x)) ? x : y;
}
static real most(real x, real y) { return -least(-x, -y); }
static real logistic(real x) { return 1 / (1 + expl(-x)); }
static real soft(real x) { return x > 50 ? x : log1pl(expl(x)); }
static real inner_tanh(real x) { return sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x); }

/* FRAGILE: 0 is no divisor, nor a base for a negative power. CANCELS: the error follows the size of
 * the operand, not of the result. INEXACT: a long double cannot hold the result. */
enum { FRAGILE = 1, CANCELS = 2, INEXACT = 4 };

/* name, call on a and b, oracle on the floats x and y, on the integers i and j of width w, error in
 * units of the last place, flags. Where integers promote to f32, the float oracle serves. */
// clang-format off
#define OPS(X)                                                                                     \
    X(add, (a, b), x + y, i + j, 0, 0)                                                             \
    X(mul, (a, b), x * y, (wide)((unsigned __int128)i * j), 0, 0)                                  \
    X(minimum, (a, b), least(x, y), i < j ? i : j, 0, 0)                                           \
    X(maximum, (a, b), most(x, y), i > j ? i : j, 0, 0)                                            \
    X(clamp, (a, b, cf_bool(true)), least(most(x, y), 1), i < 1 && j < 1 ? (i > j ? i : j) : 1, 0, 0) \
    X(relu, (a), most(x, 0), i > 0 ? i : 0, 0, 0)                                                  \
    X(sub, (a, b), x - y, i - j, 0, 0)                                                             \
    X(div, (a, b), x / y, i / j, 0, FRAGILE | INEXACT)                                             \
    X(remainder, (a, b), real_remainder(x, y), floor_remainder(i, j), 0, FRAGILE)                  \
    X(fmod, (a, b), fmodl(x, y), i % j, 0, FRAGILE)                                                \
    X(pow, (a, b), powl(x, y), int_power(i, j), 3, FRAGILE)                                        \
    X(neg, (a), -x, -i, 0, 0)                                                                      \
    X(abs, (a), fabsl(x), i < 0 ? -i : i, 0, 0)                                                    \
    X(sign, (a), isnan(x) ? x : (x > 0) - (x < 0), (i > 0) - (i < 0), 1, 0)                        \
    X(floor, (a), floorl(x), i, 0, 0)                                                              \
    X(ceil, (a), ceill(x), i, 0, 0)                                                                \
    X(round, (a), nearbyintl(x), i, 0, 0)                                                          \
    X(trunc, (a), truncl(x), i, 0, 0)                                                              \
    X(sqrt, (a), sqrtl(x), 0, 0, INEXACT)                                                          \
    X(rsqrt, (a), 1 / sqrtl(x), 0, 2, 0)                                                           \
    X(reciprocal, (a), 1 / x, 0, 0, INEXACT)                                                       \
    X(exp, (a), expl(x), 0, 3, 0)                                                                  \
    X(expm1, (a), expm1l(x), 0, 3, 0)                                                              \
    X(log, (a), logl(x), 0, 3, 0)                                                                  \
    X(log1p, (a), log1pl(x), 0, 3, 0)                                                              \
    X(log2, (a), log2l(x), 0, 3, 0)                                                                \
    X(log10, (a), log10l(x), 0, 3, 0)                                                              \
    X(erf, (a), erfl(x), 0, 3, 0)                                                                  \
    X(sin, (a), sinl(x), 0, 3, 0)                                                                  \
    X(cos, (a), cosl(x), 0, 3, 0)                                                                  \
    X(tan, (a), tanl(x), 0, 3, 0)                                                                  \
    X(asin, (a), asinl(x), 0, 3, 0)                                                                \
    X(acos, (a), acosl(x), 0, 3, 0)                                                                \
    X(atan, (a), atanl(x), 0, 3, 0)                                                                \
    X(atan2, (a, b), atan2l(x, y), 0, 3, 0)                                                        \
    X(sinh, (a), sinhl(x), 0, 3, 0)                                                                \
    X(cosh, (a), coshl(x), 0, 3, 0)                                                                \
    X(tanh, (a), tanhl(x), 0, 3, 0)                                                                \
    X(asinh, (a), asinhl(x), 0, 3, 0)                                                              \
    X(acosh, (a), acoshl(x), 0, 3, 0)                                                              \
    X(atanh, (a), atanhl(x), 0, 3, 0)                                                              \
    X(sigmoid, (a), logistic(x), 0, 3, 0)                                                          \
    X(leaky_relu, (a, 0.1), x < 0 ? 0.1L * x : x, 0, 1, 0)                                         \
    X(elu, (a, 1.5), x < 0 ? 1.5L * expm1l(x) : x, 0, 4, 0)                                        \
    X(hard_sigmoid, (a, 0.2, 0.5), least(most(0.2L * x + 0.5L, 0), 1), 0, 1, CANCELS)              \
    X(silu, (a), x * logistic(x), 0, 4, CANCELS)                                                   \
    X(softplus, (a), soft(x), 0, 6, 0)                                                             \
    X(mish, (a), x * tanhl(soft(x)), 0, 6, CANCELS)                                                \
    X(gelu, (a), x * (erfcl(-x / sqrtl(2)) / 2), 0, 3, CANCELS)                                    \
    X(gelu_tanh, (a), x * ((1 + tanhl(inner_tanh(x))) / 2), 0, 3, CANCELS)                         \
    X(equal, (a, b), x == y, i == j, 0, 0)                                                         \
    X(not_equal, (a, b), x != y, i != j, 0, 0)                                                     \
    X(less, (a, b), x < y, i < j, 0, 0)                                                            \
    X(less_equal, (a, b), x <= y, i <= j, 0, 0)                                                    \
    X(greater, (a, b), x > y, i > j, 0, 0)                                                         \
    X(greater_equal, (a, b), x >= y, i >= j, 0, 0)                                                 \
    X(is_nan, (a), isnan(x), 0, 0, 0)                                                              \
    X(is_inf, (a), isinf(x), 0, 0, 0)                                                              \
    X(logical_and, (a, b), x != 0 && y != 0, i && j, 0, 0)                                         \
    X(logical_or, (a, b), x != 0 || y != 0, i || j, 0, 0)                                          \
    X(logical_xor, (a, b), (x != 0) != (y != 0), !i != !j, 0, 0)                                   \
    X(logical_not, (a), x == 0, !i, 0, 0)                                                          \
    X(bitwise_and, (a, b), 0, i & j, 0, 0)                                                         \
    X(bitwise_or, (a, b), 0, i | j, 0, 0)                                                          \
    X(bitwise_xor, (a, b), 0, i ^ j, 0, 0)                                                         \
    X(bitwise_not, (a), 0, w == 1 ? !i : ~i, 0, 0)                                                 \
    X(shift_left, (a, b), 0, j < 0 || j >= w ? 0 : (uint64_t)i << j, 0, 0)                         \
    X(shift_right, (a, b), 0, i >> (j < 0 || j >= w ? w : j), 0, 0)

#define SPARE __attribute__((unused))
#define DEFINE(name, call, on_floats, on_ints, ...)                                                \
    static cf_tensor *name##_call(cf_tensor *a, SPARE cf_tensor *b) { return cf_##name call; }     \
    static real name##_floats(SPARE real x, SPARE real y) { return on_floats; }                    \
    static wide name##_ints(SPARE wide i, SPARE wide j, SPARE int w) { return on_ints; }
#define ROW(name, call, on_floats, on_ints, ...) {#name, name##_call, name##_floats, name##_ints, __VA_ARGS__},
// clang-format on

OPS(DEFINE)

typedef struct {
    const char *name;
    cf_tensor *(*call)(cf_tensor *a, cf_tensor *b);
    real (*on_floats)(real x, real y);
    wide (*on_ints)(wide i, wide j, int w);
    int ulps;
    unsigned flags;
} op_row;

static const op_row ops[] = {OPS(ROW)};

static bool is_right(const op_row *op, cf_dtype from, real x, real y, cf_dtype to, uint64_t got) {
    if (!cf_dtype_is_float(from) && !cf_dtype_is_float(to))
        return got == test_wrap(to, op->on_ints((wide)x, (wide)y, oracle_width(from)));
    if (!cf_dtype_is_float(from)) {
        x = oracle_value(to, oracle_bits(to, x));
        y = oracle_value(to, oracle_bits(to, y));
    }
    real want = op->on_floats(x, y);
    real size = op->flags & CANCELS ? fmaxl(fabsl(want), fminl(fabsl(x), 8)) : fabsl(want);
    /* The least error that is not "exact", for an inexact op whose result is 0. */
    real error = op->ulps ? op->ulps * test_epsilon(to) * size + 0x1p-2000L : 0;
    /* The oracle may have rounded onto a tie between two doubles. */
    if (to == CF_F64 && (op->flags & INEXACT)) error = size * 0x1p-64L;
    return test_rounds_from(to, got, want, error);
}

static cf_tensor *check_strings(const op_row *op) {
    cf_string words[] = {{"ab", 2}, {"abc", 3}, {"", 0}, {"abc", 2}};
    cf_tensor *x = cf_from_data(test_on, CF_STRING, CF_DIMS(4), words);
    cf_tensor *result = op->call(x, cf_from_data(test_on, CF_STRING, CF_NO_DIMS, words));
    for (int i = 0; cf_tensor_status(result) == CF_OK && i < 4; i++)
        ck_assert(oracle_load(CF_BOOL, test_values(result), i) == op->on_ints(i % 3, 0, 8));
    return result;
}

static cf_tensor *check_op(int row, cf_dtype dtype, const char **name) {
    const op_row *op = &ops[row];
    *name = op->name;
    if (dtype == CF_STRING) return check_strings(op);
    static uint64_t a[TEST_MOST_EDGES * TEST_MOST_EDGES], b[TEST_MOST_EDGES * TEST_MOST_EDGES];
    uint64_t edges[TEST_MOST_EDGES];
    cf_tensor *none = test_tensor(dtype, CF_DIMS(0, 1), a);
    cf_tensor *empty = op->call(none, test_tensor(dtype, CF_DIMS(3), a));
    if (cf_tensor_status(empty) != CF_OK) return empty;
    ck_assert_ok(cf_eval(empty));
    ck_assert_int_eq(cf_tensor_size(empty), 0);

    int n = test_edges(dtype, edges), others = cf_tensor_shape(empty).at[1] == 3 ? n : 1, count = 0;
    for (int i = 0; i < n * others; i++) {
        a[count] = edges[i % n];
        b[count] = edges[i / n];
        real y = oracle_value(dtype, b[count]);
        bool fails = op->call == pow_call ? a[count] == 0 && y < 0 : y == 0;
        count += !((op->flags & FRAGILE) && !cf_dtype_is_float(dtype) && fails);
    }
    cf_tensor *result =
        op->call(test_tensor(dtype, CF_DIMS(count), a), test_tensor(dtype, CF_DIMS(count), b));
    test_expect_shape(op->name, result, CF_DIMS(count));
    cf_dtype to = cf_tensor_dtype(result);
    const void *values = test_values(result);
    for (int i = 0; i < count; i++) {
        real x = oracle_value(dtype, a[i]), y = oracle_value(dtype, b[i]);
        uint64_t got = oracle_load(to, values, i);
        if (!is_right(op, dtype, x, y, to, got))
            ck_abort_msg("%s on %s %.20Lg, %.20Lg gave %.20Lg", op->name, cf_dtype_name(dtype), x,
                         y, oracle_value(to, got));
    }
    return result;
}

START_TEST(every_op_on_every_dtype) {
    test_use(_i ? TEST_BACKENDS - 1 : 0, 1);
    test_op_table(TEST_COUNT(ops), check_op);
}
END_TEST

START_TEST(constant_powers) {
    cf_dtype dtype = (cf_dtype)_i;
    uint64_t edges[TEST_MOST_EDGES];
    int count = test_edges(dtype, edges);
    const op_row op = {"pow", pow_call, pow_floats, pow_ints, 3, 0};
    for (int exponent = 0; exponent <= 66; exponent++) {
        if (oracle_value(dtype, oracle_bits(dtype, exponent)) != exponent) continue;
        cf_tensor *power = cf_pow(test_tensor(dtype, CF_DIMS(count), edges), cf_int(exponent));
        const void *values = test_values(power);
        for (int i = 0; i < count; i++)
            if (!is_right(&op, dtype, oracle_value(dtype, edges[i]), exponent, dtype,
                          oracle_load(dtype, values, i)))
                ck_abort_msg("%s: %Lg to the %d", cf_dtype_name(dtype),
                             oracle_value(dtype, edges[i]), exponent);
    }
}
END_TEST

START_TEST(a_constant_exponent_still_broadcasts) {
    cf_tensor *x = cf_from_data(test_on, CF_I8, CF_DIMS(2), (int8_t[]){-100, 3});
    cf_tensor *cube = cf_pow(x, cf_from_data(test_on, CF_I32, CF_DIMS(1, 1), (int32_t[]){3}));
    test_expect_shape("pow", cube, CF_DIMS(1, 2));
    ck_assert_mem_eq(test_values(cube), ((int32_t[]){-1000000, 27}), 8);
}
END_TEST

START_TEST(a_bare_shift_count_need_not_fit) {
    cf_tensor *x = cf_from_data(test_on, CF_I8, CF_DIMS(2), (int8_t[]){-100, 100});
    ck_assert_mem_eq(test_values(cf_shift_right(x, cf_int(257))), "\xff\0", 2);
    ck_assert_mem_eq(test_values(cf_shift_left(cf_bitcast(x, CF_U8), cf_int(-1))), "\0\0", 2);
    ck_assert_mem_eq(test_values(cf_shift_right(x, cf_int(2))), ((int8_t[]){-25, 25}), 2);
}
END_TEST

START_TEST(bitcasts_move_bits) {
    cf_dtype from = (cf_dtype)_i;
    uint64_t edges[TEST_MOST_EDGES];
    int count = test_edges(from, edges), width = from == CF_BOOL ? 8 : oracle_width(from);
    for (cf_dtype to = 0; to < CF_STRING; to++) {
        cf_tensor *y = cf_bitcast(test_tensor(from, CF_DIMS(count), edges), to);
        if (width != (to == CF_BOOL ? 8 : oracle_width(to))) {
            test_expect_error(y, CF_ERR_DTYPE, "bits");
            continue;
        }
        const void *values = test_values(y);
        for (int i = 0; i < count; i++)
            ck_assert_uint_eq(oracle_load(to, values, i), test_wrap(to, edges[i]));
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("elementwise ops", &tests);
    tcase_add_loop_test(tests, every_op_on_every_dtype, 0, 2);
    tcase_add_loop_test(tests, constant_powers, CF_I8, CF_STRING);
    tcase_add_test(tests, a_constant_exponent_still_broadcasts);
    tcase_add_test(tests, a_bare_shift_count_need_not_fit);
    tcase_add_loop_test(tests, bitcasts_move_bits, 0, CF_STRING);
    return suite;
}
