/* The running log of a sum of exponentials. */
#include "ops/composite.h"

/* log(exp(a) + exp(b)). Equal infinities have no difference. */
static cf_tensor *log_add_exp(cf_tensor *a, cf_tensor *b) {
    cf_tensor *gap = cf_where(cf_equal(a, b), cf_float(0), cf_abs(cf_sub(a, b)));
    return cf_add(cf_maximum(a, b), cf_log1p(cf_exp(cf_neg(gap))));
}

/* Each round doubles how far back an element reaches. Shifting by one maximum instead would let the
 * early sums underflow. */
cf_tensor *cf_log_cumsum_exp(cf_tensor *x, int axis) {
    cf_composite op = cf_composite_begin();
    cf_tensor *failed = cf_reject_axis("log_cumsum_exp", x, CF_TAKES_FLOAT, &axis);
    if (failed) return cf_composite_end(op, failed);
    cf_tensor *y = cf_working_float(x);
    int64_t extent = x->size ? extent_of(x, axis) : 0;
    for (int64_t reach = 1; reach < extent; reach *= 2) {
        cf_tensor *later = log_add_exp(part_of(y, axis, reach, extent - reach),
                                       part_of(y, axis, 0, extent - reach));
        y = joined(part_of(y, axis, 0, reach), later, axis);
    }
    return cf_composite_end(op, cf_as(y, x->dtype));
}
