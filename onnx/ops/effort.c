#include "onnx/ops/effort.h"

#include "core/cancel.h"
#include "onnx/limits.h"
#include "onnx/recorder.h"

#include <inttypes.h>

/* About what the nodes of one step of an LSTM take while they are recorded and planned. */
enum { STEP_BYTES = 32 << 10 };

/* Asking runs the caller's code, which in Python waits for the interpreter's lock. */
enum { NANOSECONDS_BETWEEN_QUESTIONS = 20000000 };

/* Nothing can cancel a load, and what it records lasts as long as the model. */
static void leave_for_a_run(cf_import *node) {
    if (node->recorder->mode == CF_RECORD_CONSTANTS) cf_give_up_plan(node, "it takes long");
}

bool cf_may_unroll(cf_import *node, int64_t steps) {
    if (steps > CF_ONNX_MOST_UNROLLED_STEPS)
        return cf_refuse(node, CF_ERR_LIMIT, "%" PRId64 " steps pass the limit of %d", steps,
                         CF_ONNX_MOST_UNROLLED_STEPS);
    leave_for_a_run(node);
    /* The nodes last as long as the arena, so counting them there adds up all of a model's ops. */
    cf_arena *arena = node->recorder->arena;
    size_t limit = (size_t)cf_device_get(cf_import_device(node), CF_SETTING_MEMORY_LIMIT);
    size_t total = arena->total + (size_t)steps * STEP_BYTES;
    if (total > limit)
        cf_refuse(node, CF_ERR_MEMORY,
                  "out of memory: unrolling %" PRId64
                  " steps would pass the device's memory limit of %zu bytes",
                  steps, limit);
    if (!cf_import_failed(node)) arena->total = total;
    return !cf_import_failed(node);
}

bool cf_spend(cf_import *node, int64_t *spent, int64_t nanoseconds) {
    *spent += nanoseconds;
    if (*spent < NANOSECONDS_BETWEEN_QUESTIONS) return !cf_import_failed(node);
    *spent = 0;
    leave_for_a_run(node);
    return cf_import_check(node, cf_check_cancelled());
}
