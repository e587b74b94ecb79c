/* What a host may hand the executor: odd bytes, vast mappings, small stacks, its own float mode. */
#include "exec/matmul/weights.h"
#include "tests/support/op_table.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

START_TEST(a_product_reads_any_byte_but_0_as_true) {
    static const cf_dtype dtypes[] = {CF_F32, CF_F64, CF_I32, CF_I64};
    static const uint8_t bytes[] = {2, 0, 255, 128};
    test_use(_i, 1);
    cf_tensor *x = cf_borrow(test_on, CF_BOOL, CF_DIMS(2, 2), bytes, 0, NULL, NULL);
    for (int d = 0; d < TEST_COUNT(dtypes); d++) {
        cf_tensor *ones = cf_cast(x, dtypes[d]);
        const void *got = test_values(cf_matmul(ones, ones));
        for (int i = 0; i < 4; i++)
            ck_assert(oracle_value(dtypes[d], oracle_load(dtypes[d], got, i)) == "\1\0\2\1"[i]);
    }
}
END_TEST

/* On x86-64 a long double follows the x87's mode, which is not the vector unit's. */
START_TEST(a_power_overflows_whatever_the_rounding_mode) {
    cf_tensor *base = cf_from_data(test_on, CF_F64, CF_DIMS(2), (double[]){10, DBL_MAX});
    cf_tensor *exponent = cf_from_data(test_on, CF_F64, CF_DIMS(2), (double[]){400, 1});
    fesetround(FE_TOWARDZERO);
    const double *got = test_values(cf_pow(base, exponent));
    ck_assert_int_eq(fegetround(), FE_TOWARDZERO);
    fesetround(FE_TONEAREST);
    ck_assert(isinf(got[0]) && got[1] == DBL_MAX);
}
END_TEST

/* Three short rows, each 2^31 + 16 elements from the next, with nothing readable between. */
START_TEST(offsets_pass_32_bits) {
    enum { ROWS = 3, COLS = 20, WINDOW = 1 << 16 };
    const int64_t pitch = (1LL << 31) + 16;
    size_t bytes = ROWS * (size_t)pitch * sizeof(int16_t);
    int16_t *data =
        mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(data != MAP_FAILED);
    for (int64_t row = 0; row < ROWS; row++) {
        ck_assert_int_eq(mprotect(data + (row << 31), WINDOW, PROT_READ | PROT_WRITE), 0);
        for (int col = 0; col < COLS; col++)
            data[row * pitch + col] = (int16_t)(row + 1);
    }
    test_use(_i, 2);
    cf_tensor *all = cf_borrow(test_on, CF_I16, CF_DIMS(ROWS, pitch), data, 0, NULL, NULL);
    cf_tensor *x = cf_cast(cf_slice(all, 1, 0, COLS, 1), CF_I32), *turned = cf_transpose(x);
    cf_tensor *first = cf_from_data(test_on, CF_I32, CF_DIMS(1), &(int32_t){0});
    const int32_t *sums = test_values(cf_sum(x, CF_DIMS(1), false));
    const int32_t *negated = test_values(cf_neg(turned));
    const int32_t *gram = test_values(cf_matmul(x, turned));
    const int16_t *picked = test_values(cf_select(all, 1, first));
    for (int row = 0; row < ROWS; row++)
        ck_assert(sums[row] == COLS * (row + 1) && negated[row] == -(row + 1) &&
                  gram[row * ROWS + 2] == 3 * COLS * (row + 1) && picked[row] == row + 1);
    munmap(data, bytes);
}
END_TEST

/* A sanitizer cannot see masked loads, so the plane ends where the readable memory does. */
START_TEST(a_convolution_reads_nothing_past_its_input) {
    enum { WINDOW = 1 << 16, HEIGHT = 5 };
    char *pages = mmap(NULL, 2 * WINDOW, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(pages, WINDOW, PROT_READ | PROT_WRITE), 0);
    for (int i = 0; i < WINDOW / 4; i++)
        ((float *)pages)[i] = 1;
    test_use(_i, 1);
    for (int i = 0; i < 4 * 34; i++) {
        int64_t width = 4 + i / 4, stride = 1 + i % 2, filters = 1 + i / 2 % 2;
        cf_window window = CF_WINDOW_INIT;
        window.strides = CF_DIMS(1, stride);
        window.pad_before = window.pad_after = CF_DIMS(0, filters == 1);
        cf_tensor *x = cf_borrow(test_on, CF_F32, CF_DIMS(1, 1, HEIGHT, width),
                                 pages + WINDOW - 4 * HEIGHT * width, 0, NULL, NULL);
        cf_tensor *y =
            cf_conv(x, cf_ones(test_on, CF_F32, CF_DIMS(filters, 1, 3, 3)), NULL, 1, &window);
        ck_assert(*(const float *)test_values(cf_max(y, CF_NO_DIMS, false)) == 9);
    }
    munmap(pages, 2 * WINDOW);
}
END_TEST

/* The deepest frames: planning, compiling, packing bytes, sorting, and explaining an error. */
static void *run_deep_work(void *statuses) {
    cf_scope *scope = cf_scope_open();
    cf_tensor *bytes = cf_ones(test_on, CF_U8, CF_DIMS(8, 2000));
    cf_tensor *product = cf_matmul_integer(cf_transpose(bytes), cf_int(3), bytes, NULL);
    cf_tensor *top = cf_argtopk(cf_softmax(cf_cast(product, CF_F32), 1), 3, 1, true);
    ((cf_status *)statuses)[0] = cf_eval(top);
    ((cf_status *)statuses)[1] = cf_eval(cf_div(top, top));
    cf_scope_close(scope);
    return NULL;
}

START_TEST(a_stack_of_128_kib_is_enough) {
    size_t bytes = 128 << 10;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    bytes *= 16; /* For their own use of it. */
#endif
    pthread_attr_t attributes;
    pthread_t thread;
    cf_status statuses[2];
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, bytes), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run_deep_work, statuses), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    ck_assert(statuses[0] == CF_OK && statuses[1] == CF_ERR_VALUE);
}
END_TEST

/* The limit has no room for the value's copy in 64 bits, or with a maximum for the unfused graph.
 */
START_TEST(explaining_an_error_keeps_to_the_memory_limit) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_MEMORY_LIMIT, 4 << 20));
    cf_tensor *x = cf_expand(cf_full(test_on, CF_I8, CF_DIMS(1), cf_int(-1)), CF_DIMS(1 << 20));
    x = cf_cast_with(x, CF_U8, CF_CAST_CHECKED);
    ck_assert_int_eq(cf_eval(_i ? cf_max(x, CF_DIMS(0), false) : x), CF_ERR_VALUE);
    ck_assert_ptr_nonnull(strstr(cf_last_error(), "memory limit"));
}
END_TEST

/* A window that slides down a weight, as one over a table of positions does. */
START_TEST(a_weight_keeps_few_packed_copies_of_itself) {
    enum { ROWS = 1024, WINDOW = 256, COLS = 64 };
    static float table[ROWS][COLS];
    cf_buffer *weight = cf_buffer_borrow(table, sizeof table, CF_BORROW_WEIGHT, NULL, NULL);
    cf_context context = {.isa = cf_cpu_isa(), .threads = 1};
    int packed = 0;
    for (int row = 0; row <= ROWS - WINDOW; row++) {
        cf_matrix window = {table[row], CF_F32, .outer = {1, &(cf_axis){COLS, 1}},
                            .inner = {1, &(cf_axis){WINDOW, COLS}}, .weight = weight};
        cf_matmul_operand operand =
            cf_matmul_operand_of(&window, COLS, WINDOW, CF_F32, context.isa);
        for (int use = 0; use < 2; use++)
            ck_assert_ok(cf_use_packed_weights(&operand, CF_FORM_PANELS, &context));
        packed += operand.packed != NULL;
    }
    cf_buffer_release(weight);
    ck_assert_int_eq(packed, 4 * ROWS / WINDOW);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("embedding", &tests);
    tcase_add_loop_test(tests, a_product_reads_any_byte_but_0_as_true, 0, TEST_BACKENDS);
    tcase_add_test(tests, a_power_overflows_whatever_the_rounding_mode);
    tcase_add_loop_test(tests, offsets_pass_32_bits, 0, TEST_BACKENDS);
    tcase_add_loop_test(tests, a_convolution_reads_nothing_past_its_input, 0, TEST_BACKENDS);
    tcase_add_test(tests, a_stack_of_128_kib_is_enough);
    tcase_add_loop_test(tests, explaining_an_error_keeps_to_the_memory_limit, 0, 2);
    tcase_add_test(tests, a_weight_keeps_few_packed_copies_of_itself);
    return suite;
}
