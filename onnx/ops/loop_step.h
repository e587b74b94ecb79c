/* Recording a Loop's or a Scan's body once, as a cf_scan. That takes a body whose values are all
 * tensors of numbers, with the same shapes at every iteration. Any other needs iterations.h. */
#ifndef CF_ONNX_OPS_LOOP_STEP_H
#define CF_ONNX_OPS_LOOP_STEP_H

#include "onnx/recorder.h"

typedef struct {
    const cf_onnx_graph *body;
    int64_t count;
    /* Of a Loop, whose body takes the iteration's number and a condition first, and gives a
     * condition first. NULL for a Scan. */
    cf_onnx_value *condition;
    int carried, scanned;
    cf_onnx_value *const *inputs; /* The carried values, then those scanned along their axis 0. */
} cf_onnx_loop;

/* Returns the last carried values, and then the gathered outputs, stacked along axis 0. NULL if the
 * node has failed, or if the loop has to be recorded an iteration at a time. */
cf_onnx_value **cf_record_loop_step(cf_import *node, const cf_onnx_loop *loop);

/* Some exporters declare a body's counter and condition as lists of one. */
cf_onnx_value *cf_as_declared(cf_import *node, const cf_port *port, cf_onnx_value *scalar);

#endif
