/** A loop whose body is recorded once, so that recording, planning and the plan's memory do not
 *  grow with the number of iterations. */
#ifndef CASTFUSE_SCAN_H
#define CASTFUSE_SCAN_H

#include "castfuse/tensor.h"

CF_BEGIN_DECLS

/** Records one iteration, in a scope of its own. `position` is an i64 of rank 0. `inputs` has the
 *  carried values, and then that entry of each scanned tensor. It fills `outputs` with the carried
 *  values for the next iteration, of the same dtypes and shapes, and then an entry for each stacked
 *  result; those are borrowed. It may leave the last entries NULL, and their results are NULL too.
 *
 *  It may read any other tensor. Treat its arguments as placeholders: what depends on them has no
 *  value, and no use once it returns. Any status but CF_OK becomes that of cf_scan. */
typedef cf_status (*cf_scan_body)(void *context, cf_tensor *position, cf_tensor *const *inputs,
                                  cf_tensor **outputs);

/** Start from CF_SCAN_SPEC_INIT. */
typedef struct cf_scan_spec {
    size_t size; /**< sizeof(cf_scan_spec), so that later releases can add fields. */
    cf_scan_body body;
    void *context;
    int64_t count;  /**< Of iterations. */
    size_t carried; /**< Values that each iteration hands to the next. */
    size_t scanned; /**< Inputs of [count, ...], of which each iteration reads one entry. */
    size_t stacked; /**< Results of [count, ...], of which each iteration gives one entry. */
    bool reverse;   /**< The position counts down from count - 1, and not up from 0. */
    /** The first carried value is one bool, and the loop ends early once that is false. The entries
     *  that it has not reached are zeros. */
    bool conditional;
} cf_scan_spec;

#define CF_SCAN_SPEC_INIT                                                                          \
    { sizeof(cf_scan_spec), NULL, NULL, 0, 0, 0, 0, false, false }

/** Records a loop, calling spec->body once. `inputs` has the first carried values and then the
 *  scanned tensors. `outputs` gets the last carried values and then the stacked results, each owned
 *  as an op's result is. Evaluate those that you need together, or the loop runs for each. The two
 *  lists may be one array.
 *
 *  The results have the bits that recording each iteration would give, but a random op in the body
 *  draws new values at each position. What depends on no argument of the body is computed once.
 *
 *  Errors: one that a tensor carries; CF_ERR_DTYPE or CF_ERR_SHAPE for strings, a carried value
 *  that changes, or a scanned tensor of another length; CF_ERR_DEVICE for a tensor that is not on
 *  `device`; CF_ERR_LIMIT for loops more than 128 deep. The outputs are then all NULL. */
CF_API cf_status cf_scan(cf_device *device, const cf_scan_spec *spec, cf_tensor *const *inputs,
                         cf_tensor **outputs);

CF_END_DECLS

#endif
