#include "core/unrolling.h"

#include "core/error.h"

#include <inttypes.h>

/* docs/limits.md states this. */
enum { MOST_STEPS = 1 << 18 };

/* About what the nodes of one step of an LSTM take while they are recorded and planned. */
enum { STEP_BYTES = 32 << 10 };

cf_status cf_count_unrolled(const cf_device *device, int64_t steps, size_t *bytes) {
    if (steps > MOST_STEPS)
        return cf_fail(CF_ERR_LIMIT, "%" PRId64 " steps pass the limit of %d", steps, MOST_STEPS);
    size_t limit = (size_t)cf_device_get(device, CF_SETTING_MEMORY_LIMIT);
    size_t total = *bytes + (size_t)steps * STEP_BYTES;
    if (total > limit)
        return cf_fail(CF_ERR_MEMORY,
                       "out of memory: unrolling %" PRId64
                       " steps would pass the device's memory limit of %zu bytes",
                       steps, limit);
    *bytes = total;
    return CF_OK;
}
