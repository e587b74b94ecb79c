/* Shape arithmetic: ops on small values that the host already has, which record nothing. Each
 * gives the very bits that a kernel would, or else NULL, and the caller then records the op. So a
 * mistake, such as a division by zero, is reported by the op itself. */
#ifndef CF_ONNX_OPS_FOLD_H
#define CF_ONNX_OPS_FOLD_H

#include "onnx/ops/operands.h"
#include "onnx/recorder.h"

typedef enum {
    CF_FOLD_NEVER,
    CF_FOLD_ADD,
    CF_FOLD_SUB,
    CF_FOLD_MUL,
    CF_FOLD_DIV,
    CF_FOLD_REMAINDER,
    CF_FOLD_MIN,
    CF_FOLD_MAX,
    CF_FOLD_AND,
    CF_FOLD_OR,
    CF_FOLD_NEG,
    CF_FOLD_ABS,
    CF_FOLD_NOT,
    CF_FOLD_FLOOR,
    CF_FOLD_CEIL,
    CF_FOLD_SQRT,
    /* The rest give bools. */
    CF_FOLD_EQUAL,
    CF_FOLD_LESS,
    CF_FOLD_LESS_EQUAL,
    CF_FOLD_GREATER,
    CF_FOLD_GREATER_EQUAL
} cf_fold;

/* For an op of one operand, pass it twice. */
cf_onnx_value *cf_fold_elementwise(cf_import *node, cf_fold op, const cf_onnx_value *a,
                                   const cf_onnx_value *b);
cf_onnx_value *cf_fold_where(cf_import *node, const cf_onnx_value *condition,
                             const cf_onnx_value *a, const cf_onnx_value *b);
cf_onnx_value *cf_fold_cast(cf_import *node, const cf_onnx_value *x, cf_dtype to);
/* To a shape that x is known to broadcast to. */
cf_onnx_value *cf_fold_expand(cf_import *node, const cf_onnx_value *x, cf_dims shape);
/* Takes entries of an axis, as Gather does. */
cf_onnx_value *cf_fold_select(cf_import *node, const cf_onnx_value *x, int axis,
                              cf_dims index_shape, const int64_t *indices);
/* Of all the node's inputs. */
cf_onnx_value *cf_fold_concat(cf_import *node, int axis);

/* Whether a value of this shape may live on the host. */
bool cf_fits_host(cf_dims shape);

/* Broadcasts `shape` with `other`, or returns false. */
bool cf_broadcast_with(dim_list *shape, cf_dims other);

/* The same elements in another shape: on the host if x is, and else recorded. NULL on failure. */
cf_onnx_value *cf_reshaped(cf_import *node, cf_onnx_value *x, cf_dims shape);

#endif
