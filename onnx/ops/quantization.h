/* What the quantised ops share. A parameter is an input that holds scales or zero points; an absent
 * one is NULL. */
#ifndef CF_ONNX_OPS_QUANTIZATION_H
#define CF_ONNX_OPS_QUANTIZATION_H

#include "onnx/ops/operands.h"

/* A parameter with one value for a whole tensor, as a scalar. */
cf_tensor *cf_whole_parameter(cf_import *node, int index);

/* A parameter with one value, or one for each entry of an axis of x, ready to broadcast to x. */
cf_tensor *cf_axis_parameter(cf_import *node, int index, const cf_tensor *x, int64_t axis);

/* The real values of an input that is followed by its scale and its zero point. */
cf_tensor *cf_real_input(cf_import *node, int index);

/* y in the dtype of input `model`, by the input `scale` and the zero point that follows it. */
cf_tensor *cf_quantized_output(cf_import *node, cf_tensor *y, int scale, int model);

/* Quantises sums * scale by the scale at `index` and the zero point that follows it. */
cf_tensor *cf_requantized_output(cf_import *node, cf_tensor *sums, cf_tensor *scale, int index);

/* The matrix product of what two quantised tensors stand for, in f32. */
cf_tensor *cf_quantized_product(cf_quantized a, cf_quantized b);

/* The right operand of a product, from three inputs. Its parameters may go by column. */
cf_quantized cf_right_operand(cf_import *node, int values, int scale, int zero);

/* The left one, whose parameters may go by row. */
cf_quantized cf_left_operand(cf_import *node, int values, int scale, int zero);

/* The `count` fields of `bits` bits that the last axis of a u8 tensor holds, low bits first. */
cf_tensor *cf_unpack_fields(cf_tensor *packed, int bits, int64_t count);

/* An attribute that must be 2, 4 or 8. */
int cf_bits_attr(cf_import *node, const char *name, int otherwise);

#endif
