/* Bounds on what an importer itself does, where a few bytes of a model could ask for any amount. */
#ifndef CF_ONNX_OPS_EFFORT_H
#define CF_ONNX_OPS_EFFORT_H

#include "onnx/importer.h"

/* Fails the node unless it may record its ops `steps` times over. */
bool cf_may_unroll(cf_import *node, int64_t steps);

/* Adds about so many nanoseconds to *spent, which starts at 0, and now and then asks whether the
 * run has been cancelled. False if the node has failed, for that or any other reason. */
bool cf_spend(cf_import *node, int64_t *spent, int64_t nanoseconds);

/* About what it takes to record one step of an unrolled op. */
enum { CF_STEP_NANOSECONDS = 20000 };

#endif
