/* Pooling is a reduction over a view of the windows. */
#include "ops/linalg/window.h"

#include <math.h>

/* A value that no other of the dtype is below; NULL for 0. */
static cf_tensor *lowest(cf_dtype dtype) {
    const cf_dtype_info *info = &cf_dtypes[dtype];
    if (cf_is_int(dtype))
        return info->has & CF_HAS_SIGN ? cf_int(INT64_MIN >> (63 - info->digits)) : NULL;
    if (!(info->has & CF_HAS_SIGN)) return cf_float(ldexp(1, info->min_exponent));
    return cf_float(info->has & CF_HAS_INF ? -INFINITY : -info->largest);
}

/* A maximum does not depend on the order, so it can be taken along one axis after another. That
 * reads fewer elements, and all but the last axis's lie side by side whatever the strides. */
static cf_tensor *max_along(cf_tensor *x, const cf_sliding *sliding, int axis) {
    cf_sliding line = *sliding;
    for (int i = 0; i < line.rank; i++) {
        if (i != axis) line.kernel[i] = line.strides[i] = 1;
        if (axis > 0) line.before[i] = line.after[i] = 0;
    }
    cf_extents axes = cf_kernel_axes(&line, 2);
    return cf_max(cf_windows("max_pool", x, &line, lowest(x->dtype)), cf_extents_dims(&axes),
                  false);
}

cf_tensor *cf_max_pool(cf_tensor *x, cf_dims kernel, const cf_window *window) {
    cf_tensor *failed = cf_reject("max_pool", x, CF_TAKES_NUMBERS);
    if (failed) return failed;
    cf_sliding sliding;
    if (cf_sliding_init(&sliding, "max_pool", x, kernel, window) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    for (int axis = 0; axis < sliding.rank && x->status == CF_OK; axis++)
        x = max_along(x, &sliding, axis);
    return cf_scope_return(scope, x);
}

static cf_tensor *sum_windows(cf_tensor *x, const cf_sliding *sliding) {
    cf_extents axes = cf_kernel_axes(sliding, 2);
    return cf_sum(cf_windows("average_pool", x, sliding, NULL), cf_extents_dims(&axes), false);
}

/* The number of elements of x that each window covers. */
static cf_tensor *count_covered(const cf_tensor *x, const cf_sliding *sliding, bool count_padding) {
    double whole = 1;
    bool padded = false;
    for (int i = 0; i < sliding->rank; i++) {
        whole *= (double)sliding->kernel[i];
        padded |= sliding->before[i] > 0 || sliding->after[i] > 0;
    }
    if (count_padding || !padded) return cf_float(whole);
    cf_extents plane = {2, {1, 1}};
    cf_extents_add_all(&plane, x->shape.at + 2, sliding->rank);
    return sum_windows(cf_ones(x->device, cf_accumulator(x->dtype), cf_extents_dims(&plane)),
                       sliding);
}

cf_tensor *cf_average_pool(cf_tensor *x, cf_dims kernel, const cf_window *window,
                           bool count_padding) {
    cf_tensor *failed = cf_reject("average_pool", x, CF_TAKES_FLOAT);
    if (failed) return failed;
    cf_sliding sliding;
    if (cf_sliding_init(&sliding, "average_pool", x, kernel, window) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    cf_tensor *sums = sum_windows(cf_accumulable(x, x->dtype), &sliding);
    cf_tensor *means = cf_div(sums, count_covered(x, &sliding, count_padding));
    return cf_scope_return(scope, cf_as(means, x->dtype));
}
