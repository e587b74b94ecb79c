#include "onnx/ops/effort.h"

#include "core/cancel.h"
#include "onnx/limits.h"
#include "onnx/recorder.h"

#include <inttypes.h>

/* About what the nodes of one step take while they are recorded and planned. */
enum { STEP_BYTES = 16 << 10 };

/* Asking runs the caller's code, which in Python waits for the interpreter's lock. */
enum { NANOSECONDS_BETWEEN_QUESTIONS = 20000000 };

bool cf_may_unroll(cf_import *node, int64_t steps) {
    int64_t memory = cf_device_get(cf_import_device(node), CF_SETTING_MEMORY_LIMIT);
    if (steps > CF_ONNX_MOST_UNROLLED_STEPS)
        cf_refuse(node, CF_ERR_LIMIT, "%" PRId64 " steps pass the limit of %d", steps,
                  CF_ONNX_MOST_UNROLLED_STEPS);
    else if (steps > memory / STEP_BYTES)
        cf_refuse(node, CF_ERR_MEMORY,
                  "out of memory: unrolling %" PRId64
                  " steps would pass the device's memory limit of %" PRId64 " bytes",
                  steps, memory);
    return !cf_import_failed(node);
}

bool cf_spend(cf_import *node, int64_t *spent, int64_t nanoseconds) {
    *spent += nanoseconds;
    if (*spent < NANOSECONDS_BETWEEN_QUESTIONS) return !cf_import_failed(node);
    *spent = 0;
    return cf_import_check(node, cf_check_cancelled());
}
