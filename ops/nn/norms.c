/* Norms over groups of channels. */
#include "ops/composite.h"

#include <inttypes.h>

static cf_status check(const char *name, cf_tensor *x, int64_t groups, cf_tensor *scale,
                       cf_tensor *bias) {
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 2, CF_MAX_RANK));
    int64_t channels = extent_of(x, 1);
    if (groups < 1 || channels % groups)
        return cf_fail(CF_ERR_SHAPE, "%s: %" PRId64 " channels do not make %" PRId64 " groups",
                       name, channels, groups);
    CF_TRY(cf_check_optional(name, "the scale", scale, CF_TAKES_FLOAT, CF_DIMS(channels)));
    return cf_check_optional(name, "the bias", bias, CF_TAKES_FLOAT, CF_DIMS(channels));
}

static cf_tensor *normalize(cf_tensor *x, int64_t groups, cf_tensor *scale, cf_tensor *bias,
                            double epsilon) {
    cf_tensor *y = split_axis(cf_working_float(x), 1, CF_DIMS(groups, extent_of(x, 1) / groups));
    y = cf_reshape(cf_layer_norm(merge_axes(y, 2, CF_MAX_RANK), 2, NULL, NULL, epsilon), x->shape);
    if (scale) y = cf_mul(y, cf_along_axis(cf_as_like(scale, y), 1, rank_of(x)));
    return cf_as(cf_plus_optional(y, cf_along_axis(bias, 1, rank_of(x))), x->dtype);
}

static cf_tensor *group_norm(const char *name, cf_tensor *x, int64_t groups, cf_tensor *scale,
                             cf_tensor *bias, double epsilon) {
    cf_composite op = cf_composite_begin();
    if (check(name, x, groups, scale, bias) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, normalize(x, groups, scale, bias, epsilon));
}

cf_tensor *cf_group_norm(cf_tensor *x, int64_t groups, cf_tensor *scale, cf_tensor *bias,
                         double epsilon) {
    return group_norm("group_norm", x, groups, scale, bias, epsilon);
}

cf_tensor *cf_instance_norm(cf_tensor *x, cf_tensor *scale, cf_tensor *bias, double epsilon) {
    return group_norm("instance_norm", x, cf_max64(extent_of(x, 1), 1), scale, bias, epsilon);
}
