#include "onnx/ops/effort.h"

#include "onnx/ops/compose.h"
#include "onnx/recorder.h"

void cf_leave_for_a_run(cf_import *node) {
    if (cf_avoids_work(node->recorder)) cf_give_up_plan(node, "it takes long");
}

cf_tensor *cf_evaluated_input(cf_import *node, int index) {
    cf_leave_for_a_run(node);
    /* Stored in half precision, a value would lose its headroom. */
    cf_tensor *x = widened_if_float(cf_input(node, index));
    cf_host_data(node, x);
    return x;
}
