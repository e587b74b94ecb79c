/* What holds for a whole network: its bits under every instruction set and feature, and what a run
 * allocates. */
#include "core/buffer.h"
#include "core/cpu.h"
#include "core/device.h"
#include "core/memory.h"
#include "tests/support/fixture.h"
#include "tests/support/networks.h"

#include <stdlib.h>
#include <string.h>

static void expect_same_bits(const test_network *want, int index, int backend) {
    test_network got;
    ck_assert_ok(test_network_open(test_on, index, &got));
    ck_assert_msg(memcmp(got.output, want->output, want->output_bytes) == 0,
                  "%s differs on backend %d with features %#x", got.name, backend,
                  test_on->settings.cpu_features);
    test_network_close(&got);
}

static int distinct_bytes(const unsigned char *bytes, size_t count) {
    bool seen[256] = {0};
    int distinct = 0;
    for (size_t i = 0; i < count; i++) {
        distinct += !seen[bytes[i]];
        seen[bytes[i]] = true;
    }
    return distinct;
}

START_TEST(the_bits_are_the_same_with_each_feature_masked) {
    test_network want;
    ck_assert_ok(test_network_open(test_on, _i, &want));
    ck_assert_int_ge(distinct_bytes(want.output, want.output_bytes), 16); /* So not all NaN. */
    const bool all_fuse = cf_cpu_isa() == CF_ISA_BASELINE; /* Or else the baseline is x86's. */
    for (int backend = 0; backend < TEST_BACKENDS; backend++) {
        test_use(backend, 1 + backend % 3);
        if (!all_fuse && cf_device_get(test_on, CF_SETTING_ISA) == CF_ISA_BASELINE) continue;
        const int64_t features = cf_device_get(test_on, CF_SETTING_CPU_FEATURES);
        expect_same_bits(&want, _i, backend);
        for (int64_t bit = 1; bit <= features; bit *= 2) {
            ck_assert_ok(cf_device_set(test_on, CF_SETTING_CPU_FEATURES, features & ~bit));
            if (features & bit) expect_same_bits(&want, _i, backend);
        }
    }
    test_use(0, 2);
    test_on->settings.cpu_features = CF_CPU_EMULATED;
    expect_same_bits(&want, _i, 0);
    test_network_close(&want);
}
END_TEST

enum { NEVER = 1 << 30 };

START_TEST(a_run_allocates_only_its_workspace) {
    test_use(0, 2);
    test_network network;
    ck_assert_ok(test_network_open(test_on, _i, &network));
    cf_fail_allocation(NEVER);
    ck_assert_ok(test_network_run(&network));
    int64_t by_run = NEVER - cf_fail_allocation(NEVER);
    cf_buffer_release(cf_buffer_new(test_on, 1 << 20));
    int64_t by_one_buffer = NEVER - cf_fail_allocation(0);
    ck_assert_msg(by_run <= by_one_buffer, "%s allocates %d times", network.name, (int)by_run);
    test_network_close(&network);
}
END_TEST

START_TEST(the_variable_masks_features) {
    static const struct {
        const char *text;
        cf_isa ceiling;
        unsigned allowed;
    } cases[] = {
        {"avx512", CF_ISA_AVX512, CF_CPU_VNNI | CF_CPU_BF16 | CF_CPU_DOTPROD},
        {"avx512,-vnni", CF_ISA_AVX512, CF_CPU_BF16 | CF_CPU_DOTPROD},
        {"AVX2,-BF16,-vnni", CF_ISA_AVX2, CF_CPU_DOTPROD},
        {"-dotprod", CF_ISA_AVX512, CF_CPU_VNNI | CF_CPU_BF16},
        {"baseline", CF_ISA_BASELINE, CF_CPU_VNNI | CF_CPU_BF16 | CF_CPU_DOTPROD},
    };
    setenv("CASTFUSE_ISA", cases[_i].text, 1);
    cf_device *device;
    ck_assert_ok(cf_device_new(&device));
    ck_assert_int_eq(device->isa_ceiling, cases[_i].ceiling);
    ck_assert_int_eq(device->allowed_features, cases[_i].allowed);
    ck_assert_int_eq(cf_device_get(device, CF_SETTING_CPU_FEATURES),
                     cases[_i].ceiling ? cf_cpu_features(cases[_i].ceiling) & cases[_i].allowed
                                       : 0);
    cf_device_release(device);
}
END_TEST

START_TEST(a_mask_that_makes_no_sense_is_refused_by_name) {
    static const char *const cases[][2] = {{"avx2,vnni", "has 'vnni'"},
                                           {"-amx", "has '-amx'"},
                                           {"avx2,", "has ''"},
                                           {"-vnni,avx2", "has 'avx2'"},
                                           {"neon,-vnni", "is 'neon'"}};
    setenv("CASTFUSE_ISA", cases[_i][0], 1);
    cf_device *device;
    ck_assert_int_eq(cf_device_new(&device), CF_ERR_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(cf_last_error(), cases[_i][1]));
    ck_assert_int_eq(cf_device_set(test_on, CF_SETTING_CPU_FEATURES, CF_CPU_EMULATED),
                     CF_ERR_ARGUMENT);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("networks", &tests);
    tcase_add_loop_test(tests, the_bits_are_the_same_with_each_feature_masked, 0, TEST_NETWORKS);
    tcase_add_loop_test(tests, a_run_allocates_only_its_workspace, 0, TEST_NETWORKS);
    tcase_add_loop_test(tests, the_variable_masks_features, 0, 5);
    tcase_add_loop_test(tests, a_mask_that_makes_no_sense_is_refused_by_name, 0, 5);
    return suite;
}
