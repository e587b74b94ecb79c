/* Activation functions that an attribute names, as in the recurrent ops and the fused ones. */
#ifndef CF_ONNX_OPS_GATES_H
#define CF_ONNX_OPS_GATES_H

#include "onnx/importer.h"

/* Looks a function up, in any letter case, or fails the node. Its first parameter, if it has one,
 * is taken off the front of `firsts`, and its second off `seconds`; an empty list gives the
 * default. */
cf_activation cf_gate_named(cf_import *node, const char *name, cf_reals *firsts, cf_reals *seconds);

#endif
