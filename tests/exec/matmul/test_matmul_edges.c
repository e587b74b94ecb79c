/* A small product reads its operands and writes its result where they lie, and nothing past them.
 */
#include "core/cpu.h"
#include "tests/support/fixture.h"

#include <sys/mman.h>

enum { REGION_BYTES = 1 << 20, BATCH = 2, ROWS = 15, DEPTH = 14 };

/* Whole numbers that end at a page which cannot be touched. */
static float *guarded(char *region, int64_t count) {
    ck_assert_int_eq(mprotect(region + REGION_BYTES, REGION_BYTES, PROT_NONE), 0);
    float *values = (float *)(region + REGION_BYTES) - count;
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i * 7 % 11 - 5);
    return values;
}

static void check_width(char *memory, int64_t cols) {
    const float *a = guarded(memory, BATCH * ROWS * DEPTH);
    const float *b = guarded(memory + 2 * REGION_BYTES, BATCH * DEPTH * cols);
    float *c = guarded(memory + 4 * REGION_BYTES, BATCH * ROWS * cols);
    cf_tensor *in[] = {cf_placeholder(test_on, CF_F32, CF_DIMS(BATCH, ROWS, DEPTH)),
                       cf_placeholder(test_on, CF_F32, CF_DIMS(BATCH, DEPTH, cols))};
    cf_function *product;
    ck_assert_ok(cf_function_new(in, 2, (cf_tensor *[]){cf_matmul(in[0], in[1])}, 1, &product));
    ck_assert_ok(cf_function_run(product, (const void *[]){a, b}, (void *[]){c}));
    cf_function_release(product);
    int64_t wrong = 0;
    for (int64_t row = 0; row < BATCH * ROWS; row++) {
        for (int64_t col = 0; col < cols; col++) {
            float sum = 0;
            for (int64_t k = 0; k < DEPTH; k++)
                sum += a[row * DEPTH + k] * b[(row / ROWS * DEPTH + k) * cols + col];
            wrong += sum != c[row * cols + col];
        }
    }
    ck_assert_int_eq(wrong, 0);
}

START_TEST(every_width_stays_inside_its_matrices) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_ISA, _i));
    char *memory =
        mmap(NULL, 6 * REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED);
    for (int64_t cols = 1; cols <= 131; cols++)
        check_width(memory, cols);
    munmap(memory, 6 * REGION_BYTES);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("matmul edges", &tests);
    tcase_add_loop_test(tests, every_width_stays_inside_its_matrices, 0, (int)cf_cpu_isa() + 1);
    return suite;
}
