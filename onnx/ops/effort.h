/* Bounds on what recording a node does, where a few bytes of a model could ask for any amount. */
#ifndef CF_ONNX_OPS_EFFORT_H
#define CF_ONNX_OPS_EFFORT_H

#include "onnx/importer.h"

/* Keeps a node that takes long to record out of the constants: nothing can cancel a load, and what
 * it records lasts as long as the model. */
void cf_leave_for_a_run(cf_import *node);

/* An input, evaluated, for an op that reads its operands' values. */
cf_tensor *cf_evaluated_input(cf_import *node, int index);

#endif
