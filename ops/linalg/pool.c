/* The largest element, or the mean, of each window. */
#include "ops/linalg/window.h"

#include <math.h>

/* A value that no other of x's dtype is below. */
static cf_tensor *lowest(cf_tensor *x) {
    const cf_dtype_info *info = &cf_dtypes[x->dtype];
    if (cf_is_int(x->dtype))
        return cf_int_like(x, info->has & CF_HAS_SIGN ? INT64_MIN >> (63 - info->digits) : 0);
    if (!(info->has & CF_HAS_SIGN)) return cf_float_like(x, ldexp(1, info->min_exponent));
    return cf_float_like(x, info->has & CF_HAS_INF ? -INFINITY : -info->largest);
}

static cf_tensor *record_pool(const char *name, int mode, cf_tensor *x, cf_tensor *padding,
                              const cf_padded_window *window) {
    cf_tensor *in[] = {x, padding}, *failed = cf_unusable(name, in, 2);
    cf_extents shape;
    if (failed) return failed;
    if (cf_windowed_shape(name, x, x->shape.at[1], window, &shape) != CF_OK)
        return cf_poison_last();
    if (x->size == 0) { /* Joined to the padding, so that an error in it is still found. */
        in[0] = cf_reshape(x, CF_DIMS(0));
        in[1] = cf_reshape(padding, CF_DIMS(1));
        return cf_expand(cf_cat(in, 2, 0), cf_extents_dims(&shape));
    }
    return cf_record(&(cf_recipe){.op = CF_OP_POOL,
                                  .dtype = x->dtype,
                                  .mode = mode,
                                  .shape = cf_extents_dims(&shape),
                                  .attrs = cf_sliding_attrs(&window->sliding),
                                  .in = in,
                                  .input_count = 2});
}

cf_tensor *cf_max_pool(cf_tensor *x, cf_dims kernel, const cf_window *given) {
    cf_tensor *failed = cf_reject("max_pool", x, CF_TAKES_NUMBERS);
    if (failed) return failed;
    cf_padded_window window;
    if (cf_check_window("max_pool", x, kernel, given, &window) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, record_pool("max_pool", CF_POOL_MAX, x, lowest(x), &window));
}

cf_tensor *cf_sum_windows(const char *name, cf_tensor *x, const cf_padded_window *window) {
    return record_pool(name, 0, x, cf_int_like(x, 0), window);
}

/* The number of elements of x that each window covers. */
static cf_tensor *count_covered(const cf_tensor *x, const cf_padded_window *window,
                                bool count_padding) {
    double whole = 1;
    bool padded = false;
    for (int i = 0; i < window->sliding.rank; i++) {
        whole *= (double)window->sliding.along[i].kernel;
        padded |= window->sliding.along[i].before > 0 || window->after[i] > 0;
    }
    if (count_padding || !padded) return cf_float(whole);
    cf_extents plane = {2, {1, 1}};
    cf_extents_add_all(&plane, x->shape.at + 2, x->shape.count - 2);
    return cf_sum_windows("average_pool",
                          cf_ones(x->device, cf_accumulator(x->dtype), cf_extents_dims(&plane)),
                          window);
}

cf_tensor *cf_average_pool(cf_tensor *x, cf_dims kernel, const cf_window *given,
                           bool count_padding) {
    cf_tensor *failed = cf_reject("average_pool", x, CF_TAKES_FLOAT);
    if (failed) return failed;
    cf_padded_window window;
    if (cf_check_window("average_pool", x, kernel, given, &window) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    cf_tensor *sums = cf_sum_windows("average_pool", cf_accumulable(x, x->dtype), &window);
    cf_tensor *means = cf_div(sums, count_covered(x, &window, count_padding));
    return cf_scope_return(scope, cf_as(means, x->dtype));
}
