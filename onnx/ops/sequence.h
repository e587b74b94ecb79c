/* What the ops on sequences share with the loops that gather them. */
#ifndef CF_ONNX_OPS_SEQUENCE_H
#define CF_ONNX_OPS_SEQUENCE_H

#include "onnx/ops/fold.h"

/* For cf_count_item_bytes: about what an item takes that is a tensor of its own, and one that will
 * be part of a plan too. */
enum { CF_EVALUATED_ITEM_BYTES = 256, CF_LAZY_ITEM_BYTES = 2048 };

/* Joins the items of a sequence, of which there is at least one, along an axis; or with `new_axis`,
 * stacks them along a new one. NULL on failure. */
cf_tensor *cf_join_items(cf_import *node, const cf_tensor *sequence, int64_t axis, bool new_axis);

#endif
