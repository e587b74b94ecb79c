/* Loops of every shape and layout, against plain C: tails, short rows, the order of reductions,
 * arguments that overlap, and allocations that fail. */
#include "core/integers.h"
#include "core/memory.h"
#include "tests/support/loops.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COLS = 1100, MOST = 5 * MOST_COLS, PAD = 0xA5 };

static const struct {
    int rows, cols;
} shapes[] = {{1, 1},   {700, 1}, {400, 3}, {9, 31},  {40, 32}, {21, 33},  {17, 64},
              {9, 100}, {9, 128}, {3, 129}, {2, 512}, {2, 513}, {1, 1024}, {3, MOST_COLS}};

#define LOAD(type, index, access)                                                                  \
    { .kind = CF_TERM_LOAD, .dtype = type, .mode = access, .arg = index }
#define OP(name, type, ...)                                                                        \
    {                                                                                              \
        .kind = CF_TERM_OP, .op = name, .dtype = type, .in = { __VA_ARGS__ }                       \
    }
#define STORE(type, index, value)                                                                  \
    {                                                                                              \
        .kind = CF_TERM_STORE, .dtype = type, .arg = index, .in = { value }                        \
    }
#define REDUCE(name, type, index, value)                                                           \
    {                                                                                              \
        .kind = CF_TERM_REDUCE, .op = name, .dtype = type, .arg = index, .in = { value }           \
    }

/* Rows of `cols` elements, `gap` elements apart, at an odd address. They end where their allocation
 * does, so that a sanitizer sees any step past them. */
static cf_loop_arg new_rows(cf_dtype dtype, int rows, int cols, int gap) {
    size_t size = cf_dtype_size(dtype), bytes = 1 + ((rows - 1) * (cols + gap) + cols) * size;
    char *memory = malloc(bytes);
    memset(memory, PAD, bytes);
    return (cf_loop_arg){memory + 1, (int64_t)((cols + gap) * size)};
}

static void free_rows(const cf_loop_arg *args, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(args[i].data - 1);
}

static long double get(cf_loop_arg arg, cf_dtype dtype, int row, int col) {
    return oracle_value(dtype, oracle_load(dtype, arg.data + row * arg.row_stride, col));
}

static void put(cf_loop_arg arg, cf_dtype dtype, int row, int col, long double value) {
    oracle_store(dtype, arg.data + row * arg.row_stride, col, oracle_bits(dtype, value));
}

/* out = (i8 matrix + f16 broadcast row) * -(f64 of the row) + scalar, and that row value spread. */
static void check_accesses(int backend, int rows, int cols, int gap) {
    const cf_term terms[] = {
        LOAD(CF_I8, 0, CF_ACCESS_VECTOR),
        LOAD(CF_F16, 1, CF_ACCESS_VECTOR),
        LOAD(CF_F64, 2, CF_ACCESS_ROW),
        LOAD(CF_F32, 3, CF_ACCESS_SCALAR),
        OP(CF_OP_CAST, CF_F32, 0),
        OP(CF_OP_CAST, CF_F32, 1),
        OP(CF_OP_CAST, CF_F32, 2),
        OP(CF_OP_NEG, CF_F32, 6),
        OP(CF_OP_ADD, CF_F32, 4, 5),
        OP(CF_OP_MUL, CF_F32, 8, 7),
        OP(CF_OP_ADD, CF_F32, 9, 3),
        OP(CF_OP_CAST, CF_I16, 7),
        STORE(CF_F32, 4, 10),
        STORE(CF_I16, 5, 11),
    };
    cf_loop_arg args[] = {new_rows(CF_I8, rows, cols, gap),  new_rows(CF_F16, rows, cols, -cols),
                          new_rows(CF_F64, rows, 1, gap),    new_rows(CF_F32, 1, 1, -1),
                          new_rows(CF_F32, rows, cols, gap), new_rows(CF_I16, rows, cols, gap)};
    put(args[3], CF_F32, 0, 0, 0.5);
    for (int i = 0; i < rows * cols; i++) {
        int row = i / cols, col = i % cols;
        put(args[0], CF_I8, row, col, i % 251 - 125);
        put(args[1], CF_F16, 0, col, col);
        put(args[2], CF_F64, row, 0, row + 1);
    }
    cf_loop_call call = {.args = args, .rows = rows, .cols = cols, .streaming = cols % 2 == 0};
    ck_assert(!test_run_terms(backend, terms, CF_COUNT(terms), call));
    for (int i = 0; i < rows * cols; i++) {
        int row = i / cols, col = i % cols;
        bool right = get(args[4], CF_F32, row, col) == (i % 251 - 125 + col) * -(row + 1) + 0.5 &&
                     get(args[5], CF_I16, row, col) == -(row + 1);
        if (gap && row > 0)
            right &= (uint8_t)args[4].data[row * args[4].row_stride - gap * 4] == PAD &&
                     (uint8_t)args[5].data[row * args[5].row_stride - gap * 2] == PAD;
        if (!right) ck_abort_msg("%d x %d, gap %d: wrong at %d, %d", rows, cols, gap, row, col);
    }
    free_rows(args, CF_COUNT(args));
}

START_TEST(every_access_works_at_every_shape) {
    for (size_t i = 0; i < CF_COUNT(shapes); i++)
        for (int gap = 0; gap < 2; gap++)
            check_accesses(_i, shapes[i].rows, shapes[i].cols, gap);
}
END_TEST

static uint64_t combine(cf_op op, cf_dtype dtype, uint64_t a, uint64_t b) {
    long double x = oracle_value(dtype, a), y = oracle_value(dtype, b);
    if (op == CF_OP_MIN || op == CF_OP_MAX) return (x < y) == (op == CF_OP_MIN) ? a : b;
    if (cf_is_float(dtype))
        return oracle_bits(dtype, op == CF_OP_ADD ? (double)x + (double)y : (double)x * (double)y);
    return (op == CF_OP_ADD ? a + b : a * b) & UINT64_MAX >> (64 - oracle_width(dtype));
}

/* The order that fusion/ir.h lays down, with unused accumulators left out. */
static uint64_t reduce_row(cf_op op, cf_dtype dtype, const char *row, int cols, uint64_t start) {
    uint64_t sums[CF_IR_REDUCE_BYTES / 4] = {0};
    int count = CF_IR_REDUCE_BYTES / (int)cf_dtype_size(dtype);
    for (int col = 0; col < cols; col++) {
        uint64_t x = oracle_load(dtype, row, col);
        sums[col % count] = col < count ? x : combine(op, dtype, sums[col % count], x);
    }
    for (int half = count / 2; half > 0; half /= 2)
        for (int i = 0; i < half && i + half < cols; i++)
            sums[i] = combine(op, dtype, sums[i], sums[i + half]);
    return combine(op, dtype, start, sums[0]);
}

static void check_reduction(cf_op op, cf_dtype dtype, int rows, int cols) {
    const cf_term terms[] = {LOAD(dtype, 0, CF_ACCESS_VECTOR), REDUCE(op, dtype, 1, 0)};
    cf_loop_arg args[] = {new_rows(dtype, rows, cols, 0), new_rows(dtype, rows, 1, 0)};
    static uint64_t wanted[MOST];
    uint64_t state = 1, start = oracle_bits(dtype, 1);
    for (int i = 0; i < rows * cols; i++) {
        uint64_t bits = test_random_bits(&state) | 1;
        if (cf_is_float(dtype)) bits = oracle_bits(dtype, 1 + (double)(int64_t)bits * 0x1p-65);
        oracle_store(dtype, args[0].data, i, bits);
    }
    for (int row = 0; row < rows; row++)
        wanted[row] = reduce_row(op, dtype, args[0].data + row * args[0].row_stride, cols, start);
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        for (int row = 0; row < rows; row++)
            oracle_store(dtype, args[1].data, row, start);
        test_run_terms(backend, terms, 2, (cf_loop_call){.args = args, .rows = rows, .cols = cols});
        for (int row = 0; row < rows; row++)
            if (oracle_load(dtype, args[1].data, row) != wanted[row])
                ck_abort_msg("backend %d, %s of %s, %d x %d", backend, cf_ops[op].name,
                             cf_dtype_name(dtype), rows, cols);
    }
    free_rows(args, CF_COUNT(args));
}

START_TEST(reductions_keep_their_order) {
    static const cf_op ops[] = {CF_OP_ADD, CF_OP_MUL, CF_OP_MIN, CF_OP_MAX};
    static const cf_dtype dtypes[] = {CF_F32, CF_F64, CF_I32, CF_U32, CF_I64, CF_U64};
    for (size_t i = 0; i < CF_COUNT(shapes); i++)
        check_reduction(ops[_i % 4], dtypes[_i / 4], shapes[i].rows, shapes[i].cols);
}
END_TEST

START_TEST(a_value_of_the_row_counts_once_for_each_column) {
    const cf_term terms[] = {LOAD(CF_I32, 0, CF_ACCESS_ROW), LOAD(CF_I32, 1, CF_ACCESS_SCALAR),
                             REDUCE(CF_OP_ADD, CF_I32, 2, 0), REDUCE(CF_OP_ADD, CF_I32, 3, 1)};
    for (size_t i = 0; i < CF_COUNT(shapes); i++) {
        int32_t values[] = {3, 5}, scalar = 7, sums[2] = {0}, total = 0, cols = shapes[i].cols;
        cf_loop_arg args[] = {
            {(char *)values, 4}, {(char *)&scalar, 0}, {(char *)sums, 4}, {(char *)&total, 0}};
        test_run_terms(_i, terms, 4, (cf_loop_call){.args = args, .rows = 2, .cols = cols});
        ck_assert(sums[0] == 3 * cols && sums[1] == 5 * cols && total == 14 * cols);
    }
}
END_TEST

/* A running sum down the rows, which also stores what each element was before. */
START_TEST(a_row_sees_what_the_last_one_stored) {
    const cf_term terms[] = {LOAD(CF_I32, 0, CF_ACCESS_VECTOR), LOAD(CF_I32, 1, CF_ACCESS_VECTOR),
                             OP(CF_OP_ADD, CF_I32, 0, 1), STORE(CF_I32, 1, 2), STORE(CF_I32, 2, 1)};
    static int32_t ones[MOST], sums[MOST_COLS], before[MOST];
    for (int i = 0; i < MOST; i++)
        ones[i] = 1;
    for (size_t i = 0; i < CF_COUNT(shapes); i++) {
        int rows = shapes[i].rows, cols = shapes[i].cols;
        memset(sums, 0, sizeof sums);
        cf_loop_arg args[] = {
            {(char *)ones, 4 * cols}, {(char *)sums, 0}, {(char *)before, 4 * cols}};
        test_run_terms(_i, terms, 5, (cf_loop_call){.args = args, .rows = rows, .cols = cols});
        for (int k = 0; k < rows * cols; k++)
            if (before[k] != k / cols || sums[k % cols] != rows)
                ck_abort_msg("%d x %d", rows, cols);
    }
}
END_TEST

START_TEST(only_the_elements_themselves_can_fault) {
    const cf_term terms[] = {LOAD(CF_I32, 0, CF_ACCESS_VECTOR), OP(CF_OP_DIV, CF_I32, 0, 0)};
    for (size_t i = 0; i < CF_COUNT(shapes); i++) {
        int rows = shapes[i].rows, cols = shapes[i].cols;
        static int32_t divisors[MOST];
        memset(divisors, 0, sizeof divisors);
        for (int k = 0; k < rows * cols; k++)
            divisors[k + k / cols] = 1;
        cf_loop_arg arg = {(char *)divisors, 4 * (cols + 1)};
        cf_loop_call call = {.args = &arg, .rows = rows, .cols = cols};
        ck_assert(!test_run_terms(_i, terms, 2, call));
        divisors[rows * (cols + 1) - 2] = 0;
        ck_assert(test_run_terms(_i, terms, 2, call));
    }
}
END_TEST

/* The longest list there can be, of an op whose lowering is among the longest. */
START_TEST(a_failed_allocation_is_an_error) {
    static cf_term terms[CF_MAX_TERMS] = {LOAD(CF_F8E5M2, 0, CF_ACCESS_VECTOR)};
    for (int i = 1; i < CF_MAX_TERMS - 1; i++)
        terms[i] = (cf_term)OP(CF_OP_LOG, CF_F8E5M2, i - 1);
    terms[CF_MAX_TERMS - 1] = (cf_term)STORE(CF_F8E5M2, 1, CF_MAX_TERMS - 2);
    for (int64_t nth = 1;; nth++) {
        cf_ir ir;
        cf_fail_allocation(nth);
        cf_code *code = NULL;
        if (cf_lower(terms, CF_MAX_TERMS, &ir) == CF_OK)
            code = cf_portable_compile(&ir, CF_ISA_BASELINE);
        bool failed = cf_fail_allocation(0) == 0;
        ck_assert(failed == !code);
        if (code) code->free(code);
        cf_ir_free(&ir);
        if (!failed) break;
    }
}
END_TEST

START_TEST(the_ir_prints_and_a_stored_f16_rounds_once) {
    const cf_term terms[] = {LOAD(CF_F16, 0, CF_ACCESS_VECTOR), LOAD(CF_F16, 1, CF_ACCESS_ROW),
                             OP(CF_OP_MUL, CF_F16, 0, 1), STORE(CF_F16, 2, 2)};
    cf_ir ir;
    ck_assert_ok(cf_lower(terms, CF_COUNT(terms), &ir));
    char *text = cf_ir_format(&ir);
    ck_assert_str_eq(text, "%0: f32 = load.f16 arg0\n"
                           "%1: f32 = load.f16 arg1  ; each row\n"
                           "%2: f32 = mul %0 %1\n"
                           "store.f16 arg2 %2\n");
    cf_free(text);
    cf_ir_free(&ir);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("loop shapes", &tests);
    tcase_add_loop_test(tests, every_access_works_at_every_shape, 0, TEST_BACKENDS);
    tcase_add_loop_test(tests, reductions_keep_their_order, 0, 4 * 6);
    tcase_add_loop_test(tests, a_value_of_the_row_counts_once_for_each_column, 0, TEST_BACKENDS);
    tcase_add_loop_test(tests, a_row_sees_what_the_last_one_stored, 0, TEST_BACKENDS);
    tcase_add_loop_test(tests, only_the_elements_themselves_can_fault, 0, TEST_BACKENDS);
    tcase_add_test(tests, a_failed_allocation_is_an_error);
    tcase_add_test(tests, the_ir_prints_and_a_stored_f16_rounds_once);
    return suite;
}
