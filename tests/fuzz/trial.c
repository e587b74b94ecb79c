#include "tests/fuzz/trial.h"

#include "core/device.h"

#include <stdio.h>
#include <stdlib.h>

enum { MEMORY_LIMIT = 1 << 20 };

void require(bool holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "Broken: %s. The last error: %s\n", promise, cf_last_error());
    abort();
}

trial start_trial(cf_executor executor) {
    cf_device *device;
    require(cf_device_new(&device) == CF_OK, "a device can be made");
    cf_device_set(device, CF_SETTING_THREADS, 1);
    cf_device_set(device, CF_SETTING_MEMORY_LIMIT, MEMORY_LIMIT);
    cf_device_set(device, CF_SETTING_EXECUTOR, executor);
    return (trial){device, cf_scope_open()};
}

void end_trial(trial ended) {
    cf_scope_close(ended.scope);
    require(ended.device->refs == 1, "no tensor outlives its scope");
    require(ended.device->memory_used == 0, "all memory returns to the device");
    cf_device_release(ended.device);
}
