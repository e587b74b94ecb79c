#include "tests/support/suite.h"

cf_device *test_device(int backend) {
    static const struct {
        cf_executor executor;
        cf_isa isa;
    } backends[TEST_BACKENDS] = {
        {CF_EXECUTOR_NATIVE, CF_ISA_AVX512},     {CF_EXECUTOR_NATIVE, CF_ISA_AVX2},
        {CF_EXECUTOR_PORTABLE, CF_ISA_AVX512},   {CF_EXECUTOR_PORTABLE, CF_ISA_AVX2},
        {CF_EXECUTOR_PORTABLE, CF_ISA_BASELINE},
    };
    cf_device *device;
    ck_assert_ok(cf_device_new(&device));
    ck_assert_ok(cf_device_set(device, CF_SETTING_EXECUTOR, backends[backend].executor));
    ck_assert_ok(cf_device_set(device, CF_SETTING_ISA, backends[backend].isa));
    return device;
}
