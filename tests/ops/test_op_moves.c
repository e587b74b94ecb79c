/* Every op that makes, moves or indexes elements, on every dtype. The operands' elements have
 * letters, and each result is spelled out in them. */
#include "tests/support/op_table.h"
#include "tests/support/samples.h"

#include <stdlib.h>
#include <string.h>

/* x is [[a, b, c], [d, e, f]], y is [[g, h, i], [j, k, l]] and z is the single element m. */
enum { LETTERS = 13 };
static cf_tensor *x, *y, *z;

static cf_tensor *index_list(cf_dims shape, cf_dims values) {
    return cf_from_data(test_on, CF_I64, shape, values.at);
}

static cf_tensor *flags(cf_dims shape, const char *bytes) {
    return cf_from_data(test_on, CF_BOOL, shape, bytes);
}

static cf_tensor *top(cf_tensor *of) { return cf_slice(of, 0, 0, 1, 1); }

#define D CF_DIMS
#define LIKE_X test_on, cf_tensor_dtype(x)

/* name, call, shape, elements. "1" is one, "#" is zero, "0" is all-zero bits and "?" is anything;
 * and in brackets are elements that were added, in order. */
// clang-format off
#define OPS(X)                                                                                     \
    X(empty, (LIKE_X, D(2, 1)), D(2, 1), "??")                                                     \
    X(zeros, (LIKE_X, D(1, 2)), D(1, 2), "00")                                                     \
    X(full, (LIKE_X, D(3), z), D(3), "mmm")                                                        \
    X(to_device, (x, test_on), D(2, 3), "abcdef")                                                  \
    X(reshape, (x, D(-1, 2)), D(3, 2), "abcdef")                                                   \
    X(transpose, (x), D(3, 2), "adbecf")                                                           \
    X(swap_dims, (cf_reshape(x, D(2, 1, 3)), -1, 0), D(3, 1, 2), "adbecf")                         \
    X(permute, (cf_reshape(x, D(1, 2, 3)), D(-1, 0, 1)), D(3, 1, 2), "adbecf")                     \
    X(flip, (x, D(-1)), D(2, 3), "cbafed")                                                         \
    X(expand, (cf_slice(x, 1, 1, 2, 1), D(2, 2, 2)), D(2, 2, 2), "bbeebbee")                       \
    X(slice, (x, -1, INT64_MAX, INT64_MIN, -2), D(2, 2), "cafd")                                   \
    X(unfold, (x, -1, 2, 1), D(2, 2, 2), "abbcdeef")                                               \
    X(as_strided, (x, D(2, 2), D(-3, 1), 4), D(2, 2), "efbc")                                      \
    X(repeat_dim, (x, -1, 2), D(2, 6), "abcabcdefdef")                                             \
    X(cat, ((cf_tensor *[]){x, cf_slice(x, 1, 0, 0, 1), y}, 3, -1), D(2, 6), "abcghidefjkl")       \
    X(pad, (x, D(1, -1), D(0, 2), z), D(3, 4), "mmmmbcmmefmm")                                     \
    X(slice_assign, (x, D(0, -1), D(2, -4), D(1, -2), cf_slice(y, 1, 0, 2, 1)), D(2, 3), "hbgkej") \
    X(where, (flags(D(2, 1), "\1\0"), x, top(y)), D(2, 3), "abcghi")                               \
    X(mask_fill, (x, flags(D(3), "\1\0\1"), z), D(2, 3), "mbmmem")                                 \
    X(gather, (x, -2, index_list(D(3, 2), D(1, 0, -1, -1, 0, 1))), D(3, 2), "dbdeae")              \
    X(select, (x, -1, index_list(D(2, 1), D(-1, 0))), D(2, 2, 1), "cafd")                          \
    X(gather_nd, (x, index_list(D(2, 2, 1), D(2, 0, 1, -2)), 1), D(2, 2), "caee")                  \
    X(scatter, (x, 1, index_list(D(1, 3), D(2, 0, -1)), top(y), CF_UPDATE_ASSIGN), D(2, 3), "hbidef") \
    X(scatter_nd, (x, index_list(D(1, 1), D(-1)), top(y), CF_UPDATE_ASSIGN), D(2, 3), "abcghi")    \
    X(select_set, (x, 0, index_list(D(1), D(-1)), top(y)), D(2, 3), "abcghi")                      \
    X(scatter_add, (x, 0, index_list(D(2, 3), D(1, 0, 0, 1, 1, 0)), y), D(2, 3), "a[bh][cil][dgj][ek]f") \
    X(select_add, (x, 0, index_list(D(2), D(-1, 1)), y), D(2, 3), "abc[dgj][ehk][fil]")            \
    X(ones, (LIKE_X, D(2)), D(2), "11")                                                            \
    X(iota, (LIKE_X, 2), D(2), "#1")                                                               \
    X(arange, (LIKE_X, cf_int(1), cf_int(-1), cf_int(-1)), D(2), "1#")

#define DEFINE(name, call, ...) static cf_tensor *name##_call(void) { return cf_##name call; }
#define ROW(name, call, shape, elements) {#name, name##_call, shape, elements},
// clang-format on

OPS(DEFINE)

typedef struct {
    const char *name;
    cf_tensor *(*call)(void);
    cf_dims shape;
    const char *elements;
} op_row;

static uint64_t letters[LETTERS];

/* Sums are of small floats, so that they are exact in f32. */
static void make_operands(cf_dtype dtype, bool for_sums) {
    if (dtype == CF_STRING) {
        cf_string words[LETTERS];
        for (int i = 0; i < LETTERS; i++)
            words[i] = (cf_string){&"abcdefghijklm"[i], 1};
        x = cf_from_data(test_on, dtype, D(2, 3), words);
        y = cf_from_data(test_on, dtype, D(2, 3), words + 6);
        z = cf_from_data(test_on, dtype, D(1), words + 12);
        return;
    }
    uint64_t state = 5;
    for (int i = 0; i < LETTERS; i++) {
        uint64_t draw = test_random_bits(&state);
        letters[i] = for_sums && cf_dtype_is_float(dtype)
                         ? oracle_bits(dtype, (i + 1) * 0.25L)
                         : test_wrap(dtype, dtype ? draw : draw & 1);
    }
    x = test_tensor(dtype, D(2, 3), letters);
    y = test_tensor(dtype, D(2, 3), letters + 6);
    z = test_tensor(dtype, D(1), letters + 12);
}

static uint64_t read_element(cf_dtype dtype, const char **spelled) {
    char letter = *(*spelled)++;
    if (letter == '0') return 0;
    if (letter == '1' || letter == '#') return oracle_bits(dtype, letter == '1');
    if (letter != '[') return letters[letter - 'a'];
    long double real = 0;
    __int128 whole = 0;
    while ((letter = *(*spelled)++) != ']') {
        real += oracle_value(dtype, letters[letter - 'a']);
        whole += letters[letter - 'a'];
    }
    return cf_dtype_is_float(dtype) ? oracle_bits(dtype, real) : test_wrap(dtype, whole);
}

static void expect_elements(const char *name, cf_tensor *result, const char *spelled) {
    cf_dtype dtype = cf_tensor_dtype(result);
    const void *values = test_values(result);
    for (int64_t i = 0; i < cf_tensor_size(result) && *spelled != '?'; i++) {
        if (dtype != CF_STRING) {
            uint64_t want = read_element(dtype, &spelled);
            ck_assert_msg(oracle_load(dtype, values, i) == want, "%s on %s, element %d", name,
                          cf_dtype_name(dtype), (int)i);
            continue;
        }
        cf_string got = ((const cf_string *)values)[i];
        ck_assert_msg(spelled[i] == '0' ? !got.size : got.size == 1 && *got.data == spelled[i],
                      "%s on strings, element %d", name, (int)i);
    }
}

static cf_tensor *check_op(int row, cf_dtype dtype, const char **name) {
    const op_row ops[] = {OPS(ROW)}, *op = &ops[row];
    *name = op->name;
    make_operands(dtype, strchr(op->elements, '['));
    cf_tensor *result = op->call();
    if (cf_tensor_status(result) != CF_OK) return result;
    test_expect_shape(op->name, result, op->shape);
    expect_elements(op->name, result, op->elements);
    return result;
}

START_TEST(every_op_on_every_dtype) {
    test_use(_i ? TEST_BACKENDS - 1 : 0, 1);
    const op_row ops[] = {OPS(ROW)};
    test_op_table(TEST_COUNT(ops), check_op);
}
END_TEST

START_TEST(empty_tensors_move) {
    make_operands(_i ? CF_STRING : CF_F16, false);
    cf_tensor *none = cf_slice(x, 1, 2, 1, 1), *no_index = cf_zeros(test_on, CF_I32, D(0));
    const struct {
        cf_tensor *result;
        cf_dims shape;
        const char *elements;
    } cases[] = {
        {cf_reshape(none, D(-1, 5)), D(0, 5), ""},
        {cf_flip(cf_transpose(none), CF_NO_DIMS), D(0, 2), ""},
        {cf_expand(z, D(3, 0)), D(3, 0), ""},
        {cf_repeat_dim(x, 0, 0), D(0, 3), ""},
        {cf_repeat_dim(none, 0, 3), D(6, 0), ""},
        {cf_unfold(x, 1, 0, 2), D(2, 2, 0), ""},
        {cf_cat((cf_tensor *[]){none, none}, 2, 0), D(4, 0), ""},
        {cf_pad(none, D(0, 1), D(0, 0), NULL), D(2, 1), "00"},
        {cf_select(x, 0, no_index), D(0, 3), ""},
        {cf_select(none, 0, cf_int(1)), D(0), ""},
        {cf_gather(x, 1, cf_reshape(no_index, D(2, 0))), D(2, 0), ""},
        {cf_gather_nd(x, cf_reshape(no_index, D(2, 0)), 0), D(2, 2, 3), "abcdefabcdef"},
        {cf_scatter_nd(x, cf_reshape(no_index, D(0, 2)), z, CF_UPDATE_ASSIGN), D(2, 3), "abcdef"},
        {cf_scatter_nd(x, no_index, y, CF_UPDATE_ASSIGN), D(2, 3), "ghijkl"},
    };
    for (int i = 0; i < TEST_COUNT(cases); i++) {
        test_expect_shape("empty", cases[i].result, cases[i].shape);
        expect_elements("empty", cases[i].result, cases[i].elements);
    }
}
END_TEST

static uint64_t state;
static int64_t between(int low, int high) {
    return low + (int64_t)(test_random_bits(&state) % (unsigned)(high - low + 1));
}

/* Which element of Python's range(extent)[start:stop:step] `position` is, or -1; and their count.
 */
static int64_t rank_in_slice(int64_t extent, int64_t start, int64_t stop, int64_t step,
                             int64_t position, int64_t *count) {
    int64_t found = -1;
    start += start < 0 ? extent : 0;
    stop += stop < 0 ? extent : 0;
    if (step > 0 ? start < 0 : start >= extent) start = step > 0 ? 0 : extent - 1;
    *count = 0;
    for (int64_t i = start; i >= 0 && i < extent && (stop - i) * step > 0; i += step, ++*count)
        if (i == position) found = *count;
    return found;
}

static cf_tensor *numbered(const int64_t *shape, int first) {
    int64_t size = shape[0] * shape[1] * shape[2];
    return cf_reshape(cf_arange(test_on, CF_I32, cf_int(first), cf_int(first + size), cf_int(1)),
                      cf_dims_of(shape, 3));
}

START_TEST(random_slices_are_read_and_assigned) {
    for (int round = 0; round < 300; round++) {
        int64_t shape[3], starts[3], stops[3], steps[3], counts[3];
        for (int i = 0; i < 3; i++) {
            shape[i] = between(1, 7);
            steps[i] = between(1, 3) * (between(0, 1) ? 1 : -1);
            starts[i] = between(0, 2) ? (steps[i] > 0 ? -9 : 9) : between(-8, 8);
            stops[i] = between(0, 2) ? (steps[i] > 0 ? 9 : -9) : between(-8, 8);
            rank_in_slice(shape[i], starts[i], stops[i], steps[i], 0, &counts[i]);
        }
        cf_tensor *whole = numbered(shape, 0), *part = whole;
        for (int i = 0; i < 3; i++)
            part = cf_slice(part, i, starts[i], stops[i], steps[i]);
        test_expect_shape("slice", part, cf_dims_of(counts, 3));
        const int32_t *assigned =
            test_values(cf_slice_assign(whole, cf_dims_of(starts, 3), cf_dims_of(stops, 3),
                                        cf_dims_of(steps, 3), numbered(counts, 1000)));
        const int32_t *read = test_values(part);
        for (int64_t at = 0; at < cf_tensor_size(whole); at++) {
            int64_t place[] = {at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]};
            int64_t inside = 0, count;
            for (int i = 0; i < 3 && inside >= 0; i++) {
                int64_t rank =
                    rank_in_slice(shape[i], starts[i], stops[i], steps[i], place[i], &count);
                inside = rank < 0 ? -1 : inside * count + rank;
            }
            if (assigned[at] != (inside < 0 ? at : 1000 + inside) ||
                (inside >= 0 && read[inside] != at))
                ck_abort_msg("element %d", (int)at);
        }
    }
}
END_TEST

START_TEST(random_pads_surround_and_crop) {
    for (int round = 0; round < 300; round++) {
        int64_t shape[3], before[3], after[3], out[3];
        for (int i = 0; i < 3; i++) {
            shape[i] = between(0, 5);
            before[i] = between(-3, 3);
            out[i] = between(0, 7);
            after[i] = out[i] - shape[i] - before[i];
        }
        cf_tensor *padded =
            cf_pad(numbered(shape, 0), cf_dims_of(before, 3), cf_dims_of(after, 3), cf_int(-1));
        test_expect_shape("pad", padded, cf_dims_of(out, 3));
        const int32_t *got = test_values(padded);
        for (int64_t at = 0; at < cf_tensor_size(padded); at++) {
            int64_t place[] = {at / out[2] / out[1], at / out[2] % out[1], at % out[2]}, want = 0;
            for (int i = 0; i < 3 && want >= 0; i++) {
                int64_t source = place[i] - before[i];
                want = source < 0 || source >= shape[i] ? -1 : want * shape[i] + source;
            }
            if (got[at] != want) ck_abort_msg("round %d, element %d", round, (int)at);
        }
    }
}
END_TEST

START_TEST(every_update_on_every_dtype) {
    cf_dtype dtype = (cf_dtype)_i;
    make_operands(dtype, true);
    cf_tensor *cells = index_list(D(3, 2), D(1, 0, 0, -1, -1, 0));
    for (cf_update how = CF_UPDATE_MUL; how <= CF_UPDATE_MAX; how++) {
        const void *got = test_values(cf_scatter_nd(x, cells, cf_reshape(top(y), D(3)), how));
        long double d = oracle_value(dtype, letters[3]), g = oracle_value(dtype, letters[6]),
                    i = oracle_value(dtype, letters[8]);
        long double first = (d < g) == (how == CF_UPDATE_MIN) ? d : g;
        uint64_t want = oracle_bits(dtype, (first < i) == (how == CF_UPDATE_MIN) ? first : i);
        if (how == CF_UPDATE_MUL)
            want = cf_dtype_is_float(dtype)
                       ? oracle_bits(dtype, d * g * i)
                       : test_wrap(dtype, letters[3] * letters[6] * letters[8]);
        ck_assert_uint_eq(oracle_load(dtype, got, 3), want);
        ck_assert_uint_eq(oracle_load(dtype, got, 4), letters[4]);
    }
}
END_TEST

START_TEST(any_integer_dtype_indexes) {
    make_operands(CF_F32, false);
    for (cf_dtype dtype = 0; dtype < CF_STRING; dtype++) {
        cf_tensor *picked = cf_select(x, 1, test_tensor(dtype, D(2), (uint64_t[]){1, 0}));
        if (cf_dtype_is_integer(dtype))
            expect_elements("select", picked, "baed");
        else
            test_expect_error(picked, CF_ERR_DTYPE, "select: the indices must be integers");
    }
}
END_TEST

START_TEST(ranges_are_exact) {
    cf_tensor *high =
        cf_arange(test_on, CF_U64, cf_uint(UINT64_MAX), cf_uint(UINT64_MAX - 5), cf_int(-2));
    test_expect_shape("arange", high, D(3));
    ck_assert_mem_eq(test_values(high), ((uint64_t[]){UINT64_MAX, UINT64_MAX - 2, UINT64_MAX - 4}),
                     24);
    cf_tensor *across =
        cf_arange(test_on, CF_I64, cf_int(INT64_MIN), cf_int(INT64_MAX), cf_int(INT64_MAX));
    test_expect_shape("arange", across, D(3));
    ck_assert_mem_eq(test_values(across), ((int64_t[]){INT64_MIN, -1, INT64_MAX - 1}), 24);
    cf_tensor *tenths = cf_arange(test_on, CF_F32, cf_float(0.5), cf_int(1000), cf_float(0.1));
    test_expect_shape("arange", tenths, D(9995));
    ck_assert_float_eq(((const float *)test_values(tenths))[9994], 999.9f);
    test_expect_shape("arange", cf_arange(test_on, CF_U8, cf_int(0), cf_int(256), cf_int(1)),
                      D(256));
    test_expect_shape("arange", cf_arange(test_on, CF_U8, cf_int(3), cf_int(1), cf_int(5)), D(0));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("ops that move elements", &tests);
    tcase_add_loop_test(tests, every_op_on_every_dtype, 0, 2);
    tcase_add_loop_test(tests, empty_tensors_move, 0, 2);
    tcase_add_test(tests, random_slices_are_read_and_assigned);
    tcase_add_test(tests, random_pads_surround_and_crop);
    tcase_add_loop_test(tests, every_update_on_every_dtype, 0, CF_STRING);
    tcase_add_test(tests, any_integer_dtype_indexes);
    tcase_add_test(tests, ranges_are_exact);
    return suite;
}
