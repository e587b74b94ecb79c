/* The library kernels on data large enough for their vector loops and their threads. */
#include "tests/support/op_table.h"
#include "tests/support/samples.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LONGEST = 20011 };

typedef struct {
    long double value;
    int64_t position;
} entry;

static int direction;

static int by_value(const void *left, const void *right) {
    const entry *a = left, *b = right;
    int order = isnan(a->value) || isnan(b->value) ? !!isnan(a->value) - !!isnan(b->value)
                                                   : (a->value > b->value) - (a->value < b->value);
    return order ? order * direction : a->position < b->position ? -1 : 1;
}

typedef enum { ANY_BITS, EDGES, ALL_EQUAL, RISING, PEAK, CLUSTERS, PATTERNS } pattern;

static void fill(cf_dtype dtype, pattern kind, int64_t count, uint64_t *bits) {
    uint64_t edges[TEST_MOST_EDGES], state = (uint64_t)count;
    unsigned edge_count = (unsigned)test_edges(dtype, edges);
    for (int64_t i = 0; i < count; i++) {
        uint64_t draw = test_random_bits(&state), at = (uint64_t)i;
        /* Clusters lie far apart, and differ inside only in bits that an argsort leaves for later.
         */
        uint64_t choices[] = {draw,
                              edges[draw % edge_count],
                              UINT64_MAX,
                              at,
                              i < count / 2 ? at : (uint64_t)count - at,
                              draw & 0xc0000000000000ff};
        bits[i] = test_wrap(dtype, choices[kind]);
    }
}

static void check_order(cf_dtype dtype, pattern kind, int64_t rows, int64_t count,
                        bool descending) {
    static uint64_t bits[LONGEST];
    static entry want[LONGEST];
    fill(dtype, kind, rows * count, bits);
    cf_scope *scope = cf_scope_open();
    cf_tensor *x = test_tensor(dtype, CF_DIMS(rows, count), bits);
    int64_t k = count > 1000 ? count / ((kind + descending) % 3 ? 17 + 100 * kind * kind : 10)
                             : (count + 19) / 20;
    const void *values = test_values(cf_sort(x, 1, descending));
    const int64_t *order = test_values(cf_argsort(x, 1, descending));
    const int64_t *top = test_values(cf_argtopk(x, k, 1, descending));
    direction = descending ? -1 : 1;
    for (int64_t row = 0, start = 0; row < rows; row++, start += count) {
        for (int64_t i = 0; i < count; i++)
            want[i] = (entry){oracle_value(dtype, bits[start + i]), i};
        qsort(want, (size_t)count, sizeof *want, by_value);
        for (int64_t i = 0; i < count; i++)
            if (oracle_load(dtype, values, start + i) != bits[start + want[i].position] ||
                order[start + i] != want[i].position ||
                (i < k && top[row * k + i] != want[i].position))
                ck_abort_msg("%s, pattern %d, element %d of %d", cf_dtype_name(dtype), kind, (int)i,
                             (int)count);
    }
    cf_scope_close(scope);
}

START_TEST(sorts_are_stable_at_every_length) {
    static const cf_dtype dtypes[] = {CF_I32, CF_U32, CF_F32, CF_I64, CF_U64, CF_F64};
    test_use(2 + _i, 3);
    for (int i = 0; i < TEST_COUNT(dtypes); i++) {
        for (int count = 1 + i % 3; count < 600; count += 3)
            check_order(dtypes[i], count % 4 ? ANY_BITS : EDGES, 1, count, count % 2);
        for (pattern kind = 0; kind < PATTERNS; kind++)
            check_order(dtypes[i], kind, 1, LONGEST, (i + kind + _i) % 2);
        check_order(dtypes[i], ANY_BITS, 13, 1201, true);
    }
}
END_TEST

static const int64_t shapes[][3] = {{1, 30000, 1}, {40, 700, 1}, {3, 20, 1100}, {50, 200, 3}};
enum { MOST = 66000 };
static float in[MOST], want[MOST];
static int32_t picks[MOST];

static cf_tensor *random_floats(const int64_t *shape) {
    uint64_t state = 1;
    for (int i = 0; i < MOST; i++) {
        in[i] = (float)(test_random_bits(&state) >> 40) / 0x1p20f - 8;
        picks[i] =
            (int32_t)(test_random_bits(&state) % (uint64_t)(2 * shape[1])) - (int32_t)shape[1];
    }
    return cf_from_data(test_on, CF_F32, cf_dims_of(shape, 3), in);
}

static void expect_want(cf_tensor *x) {
    const float *got = test_values(x);
    for (int64_t i = 0, size = cf_tensor_size(x); i < size; i++)
        if (got[i] != want[i]) ck_abort_msg("element %d: %a, want %a", (int)i, got[i], want[i]);
}

START_TEST(scans_run_in_order) {
    test_use(0, 1 + _i % 2 * 2);
    const int64_t *shape = shapes[_i / 2];
    cf_tensor *x = random_floats(shape);
    for (int64_t i = 0; i < cf_tensor_size(x); i++)
        want[i] = i / shape[2] % shape[1] ? want[i - shape[2]] + in[i] : in[i];
    expect_want(cf_cumsum(x, 1));
}
END_TEST

/* Float sums show the order in which duplicates were applied. */
START_TEST(indexing_is_the_same_on_any_threads) {
    test_use(0, 1 + _i % 2 * 2);
    const int64_t *shape = shapes[_i / 2];
    cf_tensor *x = random_floats(shape);
    int64_t size = cf_tensor_size(x);
    for (int slices = 0; slices <= 1; slices++) {
        static int64_t target[MOST];
        for (int64_t i = 0; i < size; i++) {
            int64_t along = i / shape[2] % shape[1], index = picks[slices ? along : i];
            target[i] = i + ((index + shape[1]) % shape[1] - along) * shape[2];
            want[i] = in[target[i]];
        }
        cf_tensor *indices =
            cf_from_data(test_on, CF_I32, slices ? CF_DIMS(shape[1]) : cf_dims_of(shape, 3), picks);
        expect_want((slices ? cf_select : cf_gather)(x, 1, indices));
        for (int64_t i = 0; i < 2 * size; i++)
            if (i < size)
                want[i] = in[i];
            else
                want[target[i - size]] += in[i - size];
        expect_want((slices ? cf_select_add : cf_scatter_add)(x, 1, indices, x));
    }
}
END_TEST

START_TEST(the_first_bad_index_is_reported) {
    test_use(0, 1 + _i);
    cf_tensor *x = random_floats(shapes[1]);
    picks[13 * 700 + 5] = -701;
    for (int i = 14 * 700; i < MOST; i++)
        picks[i] = 700;
    cf_tensor *indices = cf_from_data(test_on, CF_I32, cf_tensor_shape(x), picks);
    const char *words =
        "the index -701 at position [13,5,0] is out of range for axis 1, of extent 700";
    test_expect_error(cf_gather(x, 1, indices), CF_ERR_VALUE, words);
    test_expect_error(cf_scatter_add(x, 1, indices, x), CF_ERR_VALUE, words);
}
END_TEST

/* Reading any other row of the table is a fault, even through a cast of all of it. */
START_TEST(a_lookup_touches_only_its_rows) {
    enum { ROWS = 1024, ROW_BYTES = 1 << 16, COLUMNS = ROW_BYTES / 2 };
    char *table = mmap(NULL, ROWS * ROW_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(table != MAP_FAILED);
    int64_t rows[] = {700, 3};
    for (int i = 0; i < 2; i++) {
        ck_assert(mprotect(table + rows[i] * ROW_BYTES, ROW_BYTES, PROT_READ | PROT_WRITE) == 0);
        oracle_store(CF_F16, table + rows[i] * ROW_BYTES, 9, oracle_bits(CF_F16, rows[i]));
    }
    cf_tensor *x = cf_borrow(test_on, CF_F16, CF_DIMS(ROWS, COLUMNS), table, 0, NULL, NULL);
    cf_dtype dtype = _i ? CF_F32 : CF_F16;
    const void *found = test_values(
        cf_select(_i ? cf_cast(x, dtype) : x, 0, cf_from_data(test_on, CF_I64, CF_DIMS(2), rows)));
    for (int i = 0; i < 2; i++)
        ck_assert(oracle_value(dtype, oracle_load(dtype, found, i * COLUMNS + 9)) == rows[i]);
    munmap(table, ROWS * ROW_BYTES);
}
END_TEST

START_TEST(operands_need_no_alignment) {
    enum { COUNT = 1000 };
    static _Alignas(8) char bytes[1 + COUNT * sizeof(int64_t)];
    for (int i = 0; i < COUNT; i++)
        oracle_store(CF_I64, bytes + 1, i, (uint64_t)(COUNT - 1 - i));
    cf_tensor *x = cf_borrow(test_on, CF_I64, CF_DIMS(COUNT), bytes + 1, 0, NULL, NULL);
    const int64_t *sorted = test_values(cf_sort(x, 0, false)),
                  *picked = test_values(cf_select(x, 0, x));
    const int64_t *least = test_values(cf_cummin(x, 0));
    for (int i = 0; i < COUNT; i++)
        ck_assert(sorted[i] == i && picked[i] == i && least[i] == COUNT - 1 - i);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("library kernels", &tests);
    tcase_add_loop_test(tests, sorts_are_stable_at_every_length, 0, 3);
    tcase_add_loop_test(tests, scans_run_in_order, 0, 2 * TEST_COUNT(shapes));
    tcase_add_loop_test(tests, indexing_is_the_same_on_any_threads, 0, 2 * TEST_COUNT(shapes));
    tcase_add_loop_test(tests, the_first_bad_index_is_reported, 0, 3);
    tcase_add_loop_test(tests, a_lookup_touches_only_its_rows, 0, 2);
    tcase_add_test(tests, operands_need_no_alignment);
    return suite;
}
