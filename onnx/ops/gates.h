/* Activation functions that an attribute names, as in the recurrent ops and the fused ones. */
#ifndef CF_ONNX_OPS_GATES_H
#define CF_ONNX_OPS_GATES_H

#include "onnx/importer.h"

typedef struct {
    int kind;
    double parameters[2];
} cf_gate;

/* Looks a function up, in any letter case, or fails the node. Its first parameter, if it has one,
 * is taken off the front of `firsts`, and its second off `seconds`; an empty list gives the
 * default. */
cf_gate cf_gate_named(cf_import *node, const char *name, cf_reals *firsts, cf_reals *seconds);

/* Works in f32 or f64, and rounds once. */
cf_tensor *cf_gate_apply(cf_gate gate, cf_tensor *x);

#endif
