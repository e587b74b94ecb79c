/* What ops do before they record: check operands, axes and shapes, and agree on a dtype.
 *
 * A check that returns a tensor gives NULL when all is well, and else the op's result. */
#ifndef CF_OPS_OPERANDS_H
#define CF_OPS_OPERANDS_H

#include "castfuse/ops.h"
#include "core/error.h"
#include "core/integers.h"
#include "core/scalar.h"
#include "graph/tensor.h"

/* The kinds of dtype that an op takes. */
enum {
    CF_TAKES_BOOL = 1 << CF_KIND_BOOL,
    CF_TAKES_INT = 1 << CF_KIND_INT,
    CF_TAKES_FLOAT = 1 << CF_KIND_FLOAT,
    CF_TAKES_STRING = 1 << CF_KIND_STRING,
    CF_TAKES_NUMBERS = CF_TAKES_INT | CF_TAKES_FLOAT,
    CF_TAKES_BITS = CF_TAKES_BOOL | CF_TAKES_INT,
    CF_TAKES_NO_STRING = CF_TAKES_BOOL | CF_TAKES_NUMBERS,
    CF_TAKES_ANY = CF_TAKES_NO_STRING | CF_TAKES_STRING
};

static inline bool cf_is_taken(cf_dtype dtype, unsigned takes) {
    return takes >> cf_dtypes[dtype].kind & 1;
}

/* Checks the lone operand of an op, which must be on a device. */
cf_tensor *cf_reject(const char *name, cf_tensor *x, unsigned takes);

/* As cf_reject, and makes *axis count from the start. */
cf_tensor *cf_reject_axis(const char *name, cf_tensor *x, unsigned takes, int *axis);

/* Checks the arguments of an op that has no operand to take them from. */
cf_status cf_check_new(const char *name, const cf_device *device, cf_dtype dtype, cf_dims shape,
                       unsigned takes);

cf_status cf_check_list(const char *name, const char *what, cf_dims list);
cf_status cf_find_axis(const char *name, const cf_tensor *x, int64_t axis, int *found);

/* A bit for each of `axes`, or for every axis if there are none. */
cf_status cf_find_axes(const char *name, const cf_tensor *x, cf_dims axes, unsigned *mask);

/* What several operands have in common. */
typedef struct {
    cf_device *device;
    cf_dtype dtype;
} cf_common;

/* Finds the one device of the operands, and promotes the dtypes of those from `first_value` on. */
cf_tensor *cf_reject_mix(const char *name, cf_tensor *const *operands, size_t count,
                         size_t first_value, unsigned takes, cf_common *common);

/* The dtype that the operands promote to; `strict` refuses to mix. */
cf_status cf_promote_operands(const char *name, cf_tensor *const *operands, size_t count,
                              bool strict, cf_dtype *dtype);

cf_status cf_broadcast_operands(const char *name, cf_tensor *const *operands, size_t count,
                                cf_extents *shape);

/* CF_ERR_SHAPE unless `x`, which the message calls `what`, broadcasts to `shape`. */
cf_status cf_check_broadcast(const char *name, const char *what, const cf_tensor *x, cf_dims shape);

/* Evaluates a bare number or a tensor of one element, and reads it. */
cf_tensor *cf_reject_number(const char *name, const char *what, cf_tensor *x, cf_number *number);

#endif
