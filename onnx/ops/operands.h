/* Reading a node's inputs and attributes, and refusing those that do not fit. */
#ifndef CF_ONNX_OPS_OPERANDS_H
#define CF_ONNX_OPS_OPERANDS_H

#include "onnx/ops/compose.h"

/* Fails the node if the input is absent: a row cannot require one that follows an optional one. */
bool cf_expect_input(cf_import *node, int index);

/* Fails the node if one of its inputs has an empty name. */
bool cf_expect_all_inputs(cf_import *node);

/* Fails the node unless its inputs from `first` up to `end`, where present, have one dtype. ONNX
 * never promotes, though the engine would. */
bool cf_expect_one_dtype(cf_import *node, int first, int end);

/* Fails the node unless the input is absent or has this shape, in which -1 matches any extent. */
bool cf_expect_extents(cf_import *node, int index, cf_dims extents);

/* Fails the node unless the input is of a float dtype, and has from `least` to `most` axes. */
bool cf_expect_floats(cf_import *node, int index, int least, int most);

/* Fails the node unless the input is absent or of an integer dtype. */
bool cf_expect_integers(cf_import *node, int index);

/* Fails the node unless the value is from `least` to INT32_MAX, within which products of two
 * settings cannot overflow. Gives `least` then. */
int64_t cf_bounded(cf_import *node, const char *name, int64_t value, int64_t least);

/* An integer attribute that must be at least 1. */
static inline int64_t count_attr(cf_import *node, const char *name, int64_t otherwise) {
    return cf_bounded(node, name, cf_attr_int(node, name, otherwise), 1);
}

/* The axes that a list names, each once and from 0; every axis if it is empty. */
dim_list cf_axes_or_all(cf_import *node, cf_dims axes, int rank);

/* The attribute "axis", as an axis of input 0. */
static inline int axis_attr(cf_import *node, int64_t otherwise) {
    return cf_axis_in(node, cf_attr_int(node, "axis", otherwise), cf_input_shape(node, 0).count);
}

/* A list that older opsets give as an attribute, and newer ones as an input. Empty if absent. */
static inline cf_dims list_operand(cf_import *node, const char *attribute, int index) {
    return cf_has_input(node, index) ? cf_input_ints(node, index) : cf_attr_ints(node, attribute);
}

#endif
