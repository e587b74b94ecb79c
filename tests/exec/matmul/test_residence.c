/* A packed weight replaces the stored one, which comes back when anything needs it. */
#include "castfuse/castfuse.h"
#include "exec/matmul/weights.h"
#include "tests/support/op_table.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    cf_dtype dtype;
    int k, n;
    bool transposed;
    int parts;      /* It is multiplied in so many slices of its columns. */
    bool fits_bf16; /* Or else its last element alone does not. */
} layout;

static const layout layouts[] = {
    {CF_F32, 131, 203, false, 1, false},   {CF_F32, 131, 203, true, 1, true},
    {CF_F32, 131, 201, false, 3, true},    {CF_F32, 131, 201, true, 3, false},
    {CF_I8, 515, 203, false, 1, true},     {CF_U8, 515, 203, true, 1, true},
    {CF_F32, 130, 17001, false, 1, true},  {CF_F32, 130, 17001, true, 1, false},
    {CF_F32, 131, 203, false, 1, true},    {CF_F32, 131, 203, true, 1, false},
    {CF_F32, 130, 17001, false, 1, false},
};

typedef struct {
    layout is;
    char *memory;
    size_t bytes;
    cf_tensor *tensor;
    cf_function *product;
} weight;

static int value_at(const layout *is, int k, int n) {
    if (!is->fits_bf16 && k == is->k - 1 && n == is->n - 1) return 257;
    return (k * 7 + n * 13) % 251 - (is->dtype == CF_U8 ? 0 : 125);
}

static void write_values(const layout *is, char *to) {
    for (int k = 0; k < is->k; k++) {
        for (int n = 0; n < is->n; n++) {
            int at = is->transposed ? n * is->k + k : k * is->n + n;
            if (is->dtype == CF_F32)
                ((float *)to)[at] = (float)value_at(is, k, n);
            else
                to[at] = (char)value_at(is, k, n);
        }
    }
}

static weight weight_of(layout is) {
    weight w = {is, .bytes = (size_t)is.k * (size_t)is.n * cf_dtype_size(is.dtype)};
    w.memory = mmap(NULL, w.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(w.memory != MAP_FAILED);
    write_values(&is, w.memory);
    w.tensor =
        cf_borrow(test_on, is.dtype, is.transposed ? CF_DIMS(is.n, is.k) : CF_DIMS(is.k, is.n),
                  w.memory, CF_BORROW_DONATED, NULL, NULL);
    cf_tensor *matrix = is.transposed ? cf_transpose(w.tensor) : w.tensor;
    cf_tensor *x = cf_placeholder(test_on, is.dtype, CF_DIMS(1, is.k)), *y[3];
    for (int i = 0; i < is.parts; i++) {
        int64_t columns = is.n / is.parts;
        cf_tensor *part = cf_slice(matrix, 1, i * columns, (i + 1) * columns, 1);
        y[i] = is.dtype == CF_F32 ? cf_matmul(x, part) : cf_matmul_integer(x, NULL, part, NULL);
    }
    ck_assert_ok(cf_function_new(&x, 1, y, (size_t)is.parts, &w.product));
    return w;
}

/* A row of ones gives the sums of the columns. */
static bool multiplies_rightly(const weight *w) {
    const layout *is = &w->is;
    float *ones = malloc((size_t)is->k * sizeof *ones);
    union {
        float real;
        int32_t integer;
    } *sums = malloc((size_t)is->n * sizeof *sums);
    memset(ones, 1, (size_t)is->k);
    for (int k = 0; is->dtype == CF_F32 && k < is->k; k++)
        ones[k] = 1;
    void *outputs[3];
    for (int i = 0; i < is->parts; i++)
        outputs[i] = sums + i * is->n / is->parts;
    bool right = cf_function_run(w->product, (const void *[]){ones}, outputs) == CF_OK;
    for (int n = 0; n < is->n && right; n++) {
        int sum = 0;
        for (int k = 0; k < is->k; k++)
            sum += value_at(is, k, n);
        right = is->dtype == CF_F32 ? sums[n].real == (float)sum : sums[n].integer == sum;
    }
    free(ones);
    free(sums);
    return right;
}

static bool holds_the_values(const weight *w, cf_tensor *tensor) {
    char *want = malloc(w->bytes), *got = malloc(w->bytes);
    write_values(&w->is, want);
    bool right = cf_read(tensor, got, w->bytes) == CF_OK && memcmp(got, want, w->bytes) == 0;
    free(want);
    free(got);
    return right;
}

static bool is_in_memory(const weight *w) {
    size_t pages = w->bytes / (size_t)sysconf(_SC_PAGESIZE), present = 0;
    unsigned char *flags = malloc(pages + 1);
    ck_assert_int_eq(mincore(w->memory, w->bytes, flags), 0);
    for (size_t i = 0; i < pages; i++)
        present += flags[i] & 1;
    free(flags);
    return present > 0;
}

static void let_go(weight *w) {
    cf_function_release(w->product);
    munmap(w->memory, w->bytes);
}

static cf_tensor *copied_by_a_kernel(cf_tensor *x) {
    return cf_maximum(x, cf_int(cf_tensor_dtype(x) == CF_U8 ? 0 : -128));
}

START_TEST(a_packed_weight_leaves_memory_and_comes_back) {
    weight w = weight_of(layouts[_i]);
    ck_assert(multiplies_rightly(&w) && is_in_memory(&w));
    ck_assert(multiplies_rightly(&w) && !is_in_memory(&w));
    ck_assert(holds_the_values(&w, copied_by_a_kernel(w.tensor)));
    ck_assert(multiplies_rightly(&w) && !is_in_memory(&w));
    ck_assert(holds_the_values(&w, w.tensor));
    let_go(&w);
}
END_TEST

START_TEST(f32_is_packed_as_bf16_only_if_that_holds_it) {
    enum { SIDE = 128 };
    static float values[SIDE * SIDE];
    values[SIDE * SIDE - 1] = _i ? 256 : 257;
    cf_buffer *buffer = cf_buffer_borrow(values, sizeof values, CF_BORROW_WEIGHT, NULL, NULL);
    const cf_axis axes[] = {{SIDE, 1}, {SIDE, SIDE}};
    const cf_matrix matrix = {.data = values,
                              .dtype = CF_F32,
                              .outer = {1, &axes[0]},
                              .inner = {1, &axes[1]},
                              .weight = buffer};
    const cf_context context = {.isa = cf_cpu_isa(), .threads = 1};
    cf_matmul_operand operand = cf_matmul_operand_of(&matrix, SIDE, SIDE, CF_F32, context.isa);
    operand.may_halve = true;
    for (int use = 0; use < 2; use++)
        ck_assert_ok(cf_use_packed_weights(&operand, CF_FORM_PANELS, &context));
    ck_assert(operand.packed && operand.packed_dtype == (_i ? CF_BF16 : CF_F32));
    cf_buffer_release(buffer);
}
END_TEST

START_TEST(data_that_has_been_shown_stays) {
    weight w = weight_of(layouts[0]);
    ck_assert(multiplies_rightly(&w) && multiplies_rightly(&w));
    const float *data = test_values(w.tensor);
    ck_assert(multiplies_rightly(&w));
    for (int i = 0; i < w.is.k * w.is.n; i++)
        if (data[i] != (float)value_at(&w.is, i / w.is.n, i % w.is.n))
            ck_abort_msg("element %d", i);
    let_go(&w);
}
END_TEST

START_TEST(an_evicted_weight_serves_as_a_left_operand) {
    weight w = weight_of(layouts[1]);
    ck_assert(multiplies_rightly(&w) && multiplies_rightly(&w));
    const float *sums =
        test_values(cf_matmul(w.tensor, cf_ones(test_on, CF_F32, CF_DIMS(w.is.k, 64))));
    for (int n = 0; n < w.is.n; n++) {
        int sum = 0;
        for (int k = 0; k < w.is.k; k++)
            sum += value_at(&w.is, k, n);
        ck_assert(sums[n * 64] == (float)sum);
    }
    let_go(&w);
}
END_TEST

static void *multiply_often(void *w) {
    for (int i = 0; i < 4; i++)
        if (!multiplies_rightly(w)) return NULL;
    return w;
}

START_TEST(threads_multiply_and_read_while_it_is_packed) {
    for (int round = 0; round < 20; round++) {
        weight w = weight_of(layouts[_i]);
        pthread_t threads[3];
        for (int i = 0; i < TEST_COUNT(threads); i++)
            ck_assert_int_eq(pthread_create(&threads[i], NULL, multiply_often, &w), 0);
        for (int i = 0; i < 3; i++)
            ck_assert(holds_the_values(&w, copied_by_a_kernel(w.tensor)));
        for (int i = 0; i < TEST_COUNT(threads); i++) {
            void *right;
            pthread_join(threads[i], &right);
            ck_assert_ptr_nonnull(right);
        }
        let_go(&w);
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("residence", &tests);
    tcase_add_loop_test(tests, a_packed_weight_leaves_memory_and_comes_back, 0,
                        TEST_COUNT(layouts));
    tcase_add_loop_test(tests, f32_is_packed_as_bf16_only_if_that_holds_it, 0, 2);
    tcase_add_test(tests, data_that_has_been_shown_stays);
    tcase_add_test(tests, an_evicted_weight_serves_as_a_left_operand);
    tcase_add_loop_test(tests, threads_multiply_and_read_while_it_is_packed, 0, 5);
    return suite;
}
