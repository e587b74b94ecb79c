/* New pages hold zeros, so a mark that is still there shows that a page was kept. */
#include "castfuse/device.h"
#include "core/pages.h"
#include "core/pool.h"
#include "tests/support/suite.h"

START_TEST(a_block_that_is_outgrown_keeps_its_pages) {
    cf_trim_memory();
    size_t before = 0;
    for (int step = 1; step < 5; step++) {
        size_t bytes = (size_t)step * (CF_HUGE_PAGE + 100000);
        char *block = cf_pool_take(&bytes);
        ck_assert(block && (uintptr_t)block % CF_HUGE_PAGE == 0);
        if (before) ck_assert_int_eq(block[before - 1], step - 1);
        block[bytes - 1] = (char)step;
        cf_pool_give(block, before = bytes);
    }
}
END_TEST

START_TEST(the_caches_of_a_deep_decoder_are_all_kept) {
    enum { CACHES = 200 };
    cf_trim_memory();
    char *blocks[CACHES];
    size_t bytes = 128 << 10;
    for (int step = 0; step < 2; step++) {
        for (int i = 0; i < CACHES; i++) {
            blocks[i] = cf_pool_take(&bytes);
            ck_assert_int_eq(blocks[i][0], step);
            blocks[i][0] = 1;
        }
        for (int i = 0; i < CACHES; i++)
            cf_pool_give(blocks[i], bytes);
    }
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("pool", &tests);
    tcase_add_test(tests, a_block_that_is_outgrown_keeps_its_pages);
    tcase_add_test(tests, the_caches_of_a_deep_decoder_are_all_kept);
    return suite;
}
