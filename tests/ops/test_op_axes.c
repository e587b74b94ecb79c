/* Every op along axes on every dtype. The oracle sees one line at a time: the elements that share
 * their place on the other axes. */
#include "tests/support/op_table.h"
#include "tests/support/samples.h"

#include <math.h>

typedef __int128 wide;
typedef long double real;

enum { MOST = 256, RANK = 3 };

typedef struct {
    int count, at; /* `at` is the position of the result along the line. */
    real x[MOST];
} line;

/* An integer result is in `whole`, since a sum or a product may be past a long double. */
typedef struct {
    real value;
    wide whole;
    real scale; /* The error may be this many units of the last place of 1. */
} answer;

static answer exactly(real value) {
    return (answer){value, isfinite(value) ? (wide)fmodl(value, 0x1p100L) : 0, 0};
}

static answer sum_of(const line *in, int count) {
    answer sum = {count ? -0.0L : 0, 0, 0};
    for (int i = 0; i < count; i++) {
        sum.value += in->x[i];
        sum.whole += exactly(in->x[i]).whole;
        sum.scale += count * fabsl(in->x[i]);
    }
    return sum;
}

static answer product_of(const line *in, int count) {
    answer product = {1, 1, 0};
    for (int i = 0; i < count; i++) {
        product.value *= in->x[i];
        product.whole = (uint64_t)product.whole * (uint64_t)exactly(in->x[i]).whole;
    }
    product.scale = count * fabsl(product.value);
    return product;
}

/* The first NaN, or else the first extreme; with `zeros`, -0 is below +0. */
static int best_of(const line *in, int count, int sign, bool zeros) {
    int best = 0;
    for (int i = 1; i < count && !isnan(in->x[best]); i++) {
        real x = sign * in->x[i], held = sign * in->x[best];
        if (!(x <= held) || (zeros && x == held && signbit(held) && !signbit(x))) best = i;
    }
    return best;
}

static answer extreme_of(const line *in, int count, int sign) {
    return exactly(in->x[best_of(in, count, sign, true)]);
}

static bool is_below(real a, real b) { return a < b || (isnan(b) && !isnan(a)); }

/* The element that has exactly `at` others before it in a stable order. */
static int ranked(const line *in, bool descending) {
    for (int i = 0;; i++) {
        int before = 0;
        for (int j = 0; j < in->count; j++) {
            real a = in->x[descending ? i : j], b = in->x[descending ? j : i];
            before += is_below(a, b) || (!is_below(b, a) && j < i);
        }
        if (before == in->at) return i;
    }
}

static answer mean_of(const line *in) {
    answer sum = sum_of(in, in->count);
    return (answer){sum.value / in->count, in->count ? sum.whole / in->count : 0, sum.scale};
}

static answer largest_size(const line *in) {
    real low = extreme_of(in, in->count, -1).value, high = extreme_of(in, in->count, 1).value;
    return exactly(fabsl(-low > high ? low : high));
}

static int count_true(const line *in) {
    int count = 0;
    for (int i = 0; i < in->count; i++)
        count += in->x[i] != 0;
    return count;
}

static answer softmax_of(const line *in, bool logarithm) {
    real top = extreme_of(in, in->count, 1).value, total = 0, shifted = in->x[in->at] - top;
    for (int i = 0; i < in->count; i++)
        total += expl(in->x[i] - top);
    real value = logarithm ? shifted - logl(total) : expl(shifted) / total;
    return (answer){value, 0, (in->count + 8 - shifted) * (logarithm ? 1 : value) + 0x1p-2000L};
}

static answer norm_of(const line *in, bool centred, real scale, real bias) {
    real mean = centred ? mean_of(in).value : 0, squares = 0;
    for (int i = 0; i < in->count; i++)
        squares += (in->x[i] - mean) * (in->x[i] - mean);
    real factor = scale / sqrtl(squares / in->count + 0.25L);
    return (answer){(in->x[in->at] - mean) * factor + bias, 0,
                    4 * (in->count + sum_of(in, in->count).scale * factor / in->count)};
}

/* REDUCES takes several axes and leaves one result; TAILS runs over an axis and those after it; TOP
 * keeps half of the line. TAME wants floats whose sums and products cannot overflow. */
enum { REDUCES = 1, TAILS = 2, TOP = 4, TAME = 8, NEEDS_ONE = 16, INTS_NEED_ONE = 32, SMALL = 64 };
enum { EXTREME = REDUCES | NEEDS_ONE };

// clang-format off
#define OPS(X) /* name, call, oracle on the line `in` of n elements, flags */                      \
    X(sum, (x, axes, keep), sum_of(in, n), REDUCES | TAME)                                         \
    X(prod, (x, axes, keep), product_of(in, n), REDUCES | TAME)                                    \
    X(cumsum, (x, axis), sum_of(in, in->at + 1), TAME)                                             \
    X(cumprod, (x, axis), product_of(in, in->at + 1), TAME)                                        \
    X(mean, (x, axes, keep), mean_of(in), REDUCES | TAME | INTS_NEED_ONE)                          \
    X(max_abs, (x, axes, keep), largest_size(in), EXTREME)                                         \
    X(min, (x, axes, keep), extreme_of(in, n, -1), EXTREME)                                        \
    X(max, (x, axes, keep), extreme_of(in, n, 1), EXTREME)                                         \
    X(min_with_indices, (x, axes, keep).values, extreme_of(in, n, -1), EXTREME)                    \
    X(max_with_indices, (x, axes, keep).values, extreme_of(in, n, 1), EXTREME)                     \
    X(cummin, (x, axis), extreme_of(in, in->at + 1, -1), 0)                                        \
    X(cummax, (x, axis), extreme_of(in, in->at + 1, 1), 0)                                         \
    X(sort, (x, axis, keep), exactly(in->x[ranked(in, keep)]), 0)                                  \
    X(sort_with_indices, (x, axis, keep).values, exactly(in->x[ranked(in, keep)]), 0)              \
    X(topk, (x, k, axis, keep), exactly(in->x[ranked(in, keep)]), TOP)                             \
    X(topk_with_indices, (x, k, axis, keep).values, exactly(in->x[ranked(in, keep)]), TOP)         \
    X(any, (x, axes, keep), exactly(count_true(in) > 0), REDUCES)                                  \
    X(all, (x, axes, keep), exactly(count_true(in) == n), REDUCES)                                 \
    X(argmin, (x, axes, keep), exactly(best_of(in, n, -1, false)), EXTREME)                        \
    X(argmax, (x, axes, keep), exactly(best_of(in, n, 1, false)), EXTREME)                         \
    X(argsort, (x, axis, keep), exactly(ranked(in, keep)), 0)                                      \
    X(argtopk, (x, k, axis, keep), exactly(ranked(in, keep)), TOP)                                 \
    X(softmax, (x, axis), softmax_of(in, false), TAME | SMALL)                                     \
    X(log_softmax, (x, axis), softmax_of(in, true), TAME | SMALL)                                  \
    X(layer_norm, (x, axis, cf_bool(true), cf_bool(true), 0.25), norm_of(in, true, 1, 1), TAILS | TAME | SMALL) \
    X(rms_norm, (x, axis, NULL, 0.25), norm_of(in, false, 1, 0), TAILS | TAME | SMALL)

#define SPARE __attribute__((unused))
#define PARAMETERS cf_tensor *x, SPARE cf_dims axes, SPARE int axis, SPARE int k, SPARE bool keep
#define DEFINE(name, call, oracle, flags)                                                          \
    static cf_tensor *name##_call(PARAMETERS) { return cf_##name call; }                           \
    static answer name##_oracle(const line *in, SPARE int n, SPARE bool keep) { return oracle; }
#define ROW(name, call, oracle, flags) {#name, name##_call, name##_oracle, flags},
// clang-format on

OPS(DEFINE)

typedef struct {
    const char *name;
    cf_tensor *(*call)(PARAMETERS);
    answer (*oracle)(const line *in, int n, bool keep);
    unsigned flags;
} op_row;

static const op_row ops[] = {OPS(ROW)};

/* `keep` doubles as the direction of a sort. */
typedef struct {
    int64_t shape[RANK];
    int64_t axes[RANK];
    int axis_count;
    bool keep;
} layout;

static const layout layouts[] = {
    {{3, 4, 5}, {-1}, 1, false},  {{3, 4, 5}, {0}, 1, true},      {{3, 4, 5}, {-2}, 1, true},
    {{2, 1, 37}, {2}, 1, true},   {{3, 1, 5}, {1}, 1, false},     {{3, 4, 2}, {-1, 0}, 2, false},
    {{3, 4, 2}, {0, 2}, 2, true}, {{3, 4, 2}, {0, -2}, 2, false}, {{2, 3, 4}, {0}, 0, false},
    {{0, 4, 5}, {1}, 1, false},   {{3, 0, 5}, {1}, 1, true},      {{3, 2, 0}, {0, 2}, 2, false},
};

static void fill(const op_row *op, cf_dtype dtype, uint64_t seed, uint64_t *bits) {
    uint64_t edges[TEST_MOST_EDGES];
    int count = test_edges(dtype, edges);
    bool tame = op->flags & (cf_dtype_is_float(dtype) ? TAME : SMALL);
    for (int i = 0; i < MOST; i++) {
        uint64_t draw = test_random_bits(&seed);
        real size = 0.5L + (real)(draw >> 40) / 0x1p23L;
        bool negative = draw & 1 && cf_dtype_is_signed(dtype);
        bits[i] =
            tame ? oracle_bits(dtype, negative ? -size : size) : edges[draw % (unsigned)count];
    }
}

static unsigned axis_mask(const op_row *op, const layout *how) {
    unsigned mask = how->axis_count ? 0 : 7;
    for (int i = 0; i < how->axis_count; i++)
        mask |= 1u << (how->axes[i] + RANK) % RANK;
    return op->flags & TAILS ? 8 - mask : mask;
}

/* Gathers the line through element `index` of a tensor of the shape `out`. */
static void find_line(const int64_t *shape, const int64_t *out, unsigned mask, int64_t index,
                      const real *values, line *found) {
    int64_t place[] = {index / out[2] / out[1], index / out[2] % out[1], index % out[2]};
    found->count = 0;
    for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; i++) {
        int64_t other[] = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
        unsigned differing = 0;
        for (int axis = 0; axis < RANK; axis++)
            differing |= (unsigned)(other[axis] != place[axis]) << axis;
        if (!differing) found->at = found->count;
        if (!(differing & ~mask)) found->x[found->count++] = values[i];
    }
}

static void check_layout(const op_row *op, cf_dtype dtype, const layout *how) {
    uint64_t bits[MOST];
    real values[MOST];
    fill(op, dtype, (uint64_t)(how - layouts), bits);
    for (int i = 0; i < MOST; i++)
        values[i] = oracle_value(dtype, bits[i]);
    unsigned mask = axis_mask(op, how);
    int64_t out[RANK], shape[RANK], length = 1;
    int rank = 0, k = (int)how->shape[(how->axes[0] + RANK) % RANK] / (how->keep ? 9 : 2);
    for (int i = 0; i < RANK; i++) {
        bool along = mask >> i & 1, goes = along && (op->flags & REDUCES);
        length *= along ? how->shape[i] : 1;
        out[i] = goes ? 1 : along && (op->flags & TOP) ? k : how->shape[i];
        if (!goes || how->keep) shape[rank++] = out[i];
    }
    cf_tensor *result =
        op->call(test_tensor(dtype, cf_dims_of(how->shape, RANK), bits),
                 cf_dims_of(how->axes, how->axis_count), (int)how->axes[0], k, how->keep);
    if (!length && (op->flags & (NEEDS_ONE | (cf_dtype_is_float(dtype) ? 0 : INTS_NEED_ONE)))) {
        test_expect_error(result, CF_ERR_SHAPE, "is empty");
        return;
    }
    test_expect_shape(op->name, result, cf_dims_of(shape, rank));
    cf_dtype to = cf_tensor_dtype(result);
    const void *elements = test_values(result);
    for (int64_t i = 0; i < cf_tensor_size(result); i++) {
        line in;
        find_line(how->shape, out, mask, i, values, &in);
        answer want = op->oracle(&in, in.count, how->keep);
        uint64_t got = oracle_load(to, elements, i);
        if (cf_dtype_is_float(to)
                ? !test_rounds_from(to, got, want.value, want.scale * test_epsilon(to))
                : got != test_wrap(to, want.whole))
            ck_abort_msg("%s on %s, layout %d, element %d: %.20Lg, want %.20Lg", op->name,
                         cf_dtype_name(dtype), (int)(how - layouts), (int)i, oracle_value(to, got),
                         want.value);
    }
}

static cf_tensor *check_op(int row, cf_dtype dtype, const char **name) {
    const op_row *op = &ops[row];
    *name = op->name;
    cf_tensor *result = op->call(cf_zeros(test_on, dtype, CF_DIMS(2)), CF_NO_DIMS, 0, 1, false);
    for (int i = 0; cf_tensor_status(result) == CF_OK && i < TEST_COUNT(layouts); i++)
        if ((op->flags & REDUCES) || layouts[i].axis_count == 1)
            check_layout(op, dtype, &layouts[i]);
    return result;
}

START_TEST(every_op_on_every_dtype) {
    test_use(_i ? TEST_BACKENDS - 1 : 0, 1);
    test_op_table(TEST_COUNT(ops), check_op);
}
END_TEST

START_TEST(pairs_have_their_indices) {
    cf_tensor *x = cf_from_data(test_on, CF_I16, CF_DIMS(5), (int16_t[]){4, -7, 9, 9, -7});
    ck_assert_mem_eq(test_values(cf_min_with_indices(x, CF_NO_DIMS, false).indices), &(int64_t){1},
                     8);
    ck_assert_mem_eq(test_values(cf_max_with_indices(x, CF_NO_DIMS, true).indices), &(int64_t){2},
                     8);
    ck_assert_mem_eq(test_values(cf_sort_with_indices(x, 0, true).indices),
                     ((int64_t[]){2, 3, 0, 1, 4}), 40);
    ck_assert_mem_eq(test_values(cf_topk_with_indices(x, 2, -1, false).indices),
                     ((int64_t[]){1, 4}), 16);
}
END_TEST

START_TEST(a_long_mean_is_exact) {
    static const int64_t pairs[][2] = {
        {INT64_MAX, INT64_MAX - 3}, {INT64_MIN, INT64_MIN + 3}, {INT64_MIN, INT64_MAX}, {-1, -4}};
    cf_tensor *x =
        cf_expand(cf_from_data(test_on, CF_I64, CF_DIMS(2), pairs[_i]), CF_DIMS(50001, 2));
    int64_t mean = (int64_t)(((wide)pairs[_i][0] + pairs[_i][1]) / 2);
    uint64_t as_unsigned = (uint64_t)(((wide)(uint64_t)pairs[_i][0] + (uint64_t)pairs[_i][1]) / 2);
    ck_assert_mem_eq(test_values(cf_mean(x, CF_NO_DIMS, false)), &mean, 8);
    ck_assert_mem_eq(test_values(cf_mean(cf_bitcast(x, CF_U64), CF_NO_DIMS, false)), &as_unsigned,
                     8);
}
END_TEST

/* In f16 itself, adding 1 to 2048 changes nothing. */
START_TEST(half_precision_accumulates_in_f32) {
    cf_tensor *ones = cf_ones(test_on, CF_F16, CF_DIMS(4000));
    uint64_t want = oracle_bits(CF_F16, 4000);
    cf_tensor *bin = cf_select_add(cf_zeros(test_on, CF_F16, CF_DIMS(1)), 0,
                                   cf_zeros(test_on, CF_U8, CF_DIMS(4000)), ones);
    ck_assert_uint_eq(oracle_load(CF_F16, test_values(bin), 0), want);
    ck_assert_uint_eq(oracle_load(CF_F16, test_values(cf_sum(ones, CF_NO_DIMS, false)), 0), want);
    ck_assert_uint_eq(oracle_load(CF_F16, test_values(cf_cumsum(ones, 0)), 3999), want);
}
END_TEST

START_TEST(norms_scale_and_shift_each_column) {
    cf_tensor *x = cf_from_data(test_on, CF_F32, CF_DIMS(2, 2), (float[]){1, 5, 8, 0});
    cf_tensor *scale = cf_from_data(test_on, CF_F64, CF_DIMS(2), (double[]){3, 5});
    ck_assert_mem_eq(test_values(cf_layer_norm(x, 1, scale, cf_int(10), 0)),
                     ((double[]){7, 15, 13, 5}), 32);
    ck_assert_mem_eq(test_values(cf_layer_norm(x, 1, NULL, scale, 0)), ((double[]){2, 6, 4, 4}),
                     32);
    ck_assert_mem_eq(test_values(cf_rms_norm(cf_sub(x, cf_int(3)), 1, scale, 0)),
                     ((double[]){-3, 5}), 16);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("ops along axes", &tests);
    tcase_add_loop_test(tests, every_op_on_every_dtype, 0, 2);
    tcase_add_test(tests, pairs_have_their_indices);
    tcase_add_loop_test(tests, a_long_mean_is_exact, 0, 4);
    tcase_add_test(tests, half_precision_accumulates_in_f32);
    tcase_add_test(tests, norms_scale_and_shift_each_column);
    return suite;
}
