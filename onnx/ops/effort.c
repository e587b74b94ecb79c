#include "onnx/ops/effort.h"

#include "core/unrolling.h"
#include "onnx/ops/compose.h"
#include "onnx/recorder.h"

void cf_leave_for_a_run(cf_import *node) {
    if (cf_avoids_work(node->recorder)) cf_give_up_plan(node, "it takes long");
}

bool cf_may_unroll(cf_import *node, int64_t steps) {
    enum { FEW_STEPS = 256 };
    if (!node->recorder->shapes_only || steps > FEW_STEPS) cf_leave_for_a_run(node);
    /* The nodes last as long as the arena, so counting them there adds up all of a model's ops. */
    return !cf_import_failed(node) &&
           cf_import_check(node, cf_count_unrolled(cf_import_device(node), steps,
                                                   &node->recorder->arena->total));
}

cf_tensor *cf_evaluated_input(cf_import *node, int index) {
    cf_leave_for_a_run(node);
    /* Stored in half precision, a value would lose its headroom. */
    cf_tensor *x = widened_if_float(cf_input(node, index));
    cf_host_data(node, x);
    return x;
}
