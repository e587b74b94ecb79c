#include "ops/operands.h"

#include "core/device.h"

static cf_tensor *no_device(const char *name) {
    return cf_poison(CF_ERR_DEVICE,
                     "%s: no operand is on a device; a bare number needs a tensor beside it, or "
                     "make one with cf_full",
                     name);
}

static cf_tensor *not_defined(const char *name, cf_dtype dtype, cf_dims shape) {
    return cf_poison(CF_ERR_DTYPE, "%s: not defined on %s", name,
                     cf_describe_shape(dtype, shape).text);
}

cf_tensor *cf_reject(const char *name, cf_tensor *x, unsigned takes) {
    cf_tensor *failed = cf_unusable(name, &x, 1);
    if (failed) return failed;
    if (!x->device) return no_device(name);
    return cf_is_taken(x->dtype, takes) ? NULL : not_defined(name, x->dtype, x->shape);
}

cf_tensor *cf_reject_axis(const char *name, cf_tensor *x, unsigned takes, int *axis) {
    cf_tensor *failed = cf_reject(name, x, takes);
    if (failed) return failed;
    return cf_find_axis(name, x, *axis, axis) == CF_OK ? NULL : cf_poison_last();
}

cf_status cf_check_new(const char *name, const cf_device *device, cf_dtype dtype, cf_dims shape,
                       unsigned takes) {
    if (!device) return cf_fail(CF_ERR_ARGUMENT, "%s: the device is NULL", name);
    int64_t size;
    CF_TRY(cf_check_shape(name, dtype, shape, &size));
    if (cf_is_taken(dtype, takes)) return CF_OK;
    return cf_fail(CF_ERR_DTYPE, "%s: not defined on %s", name, cf_dtypes[dtype].name);
}

cf_status cf_check_list(const char *name, const char *what, cf_dims list) {
    if (list.count < 0 || (list.count > 0 && !list.at))
        return cf_fail(CF_ERR_ARGUMENT, "%s: the %s are not a list", name, what);
    if (list.count <= CF_MAX_RANK) return CF_OK;
    return cf_fail(CF_ERR_LIMIT, "%s: %d %s are past the limit of %d", name, list.count, what,
                   CF_MAX_RANK);
}

cf_status cf_find_axis(const char *name, const cf_tensor *x, int64_t axis, int *found) {
    int rank = x->shape.count;
    if (axis < -rank || axis >= rank)
        return cf_fail(CF_ERR_SHAPE, "%s: %s has no axis %lld", name, cf_describe(x).text,
                       (long long)axis);
    *found = (int)(axis < 0 ? axis + rank : axis);
    return CF_OK;
}

cf_status cf_find_axes(const char *name, const cf_tensor *x, cf_dims axes, unsigned *mask) {
    CF_TRY(cf_check_list(name, "axes", axes));
    *mask = axes.count ? 0 : (1u << x->shape.count) - 1;
    for (int i = 0, axis = 0; i < axes.count; i++) {
        CF_TRY(cf_find_axis(name, x, axes.at[i], &axis));
        if (*mask >> axis & 1)
            return cf_fail(CF_ERR_SHAPE, "%s: axis %d of %s is named twice", name, axis,
                           cf_describe(x).text);
        *mask |= 1u << axis;
    }
    return CF_OK;
}

cf_tensor *cf_reject_mix(const char *name, cf_tensor *const *operands, size_t count,
                         size_t first_value, unsigned takes, cf_common *common) {
    cf_tensor *failed = cf_unusable(name, operands, count), *placed = NULL;
    if (failed) return failed;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]->device) continue;
        if (!placed) placed = operands[i];
        if (operands[i]->device != placed->device)
            return cf_poison(CF_ERR_DEVICE,
                             "%s: %s and %s are on different devices; use cf_to_device", name,
                             cf_describe(placed).text, cf_describe(operands[i]).text);
    }
    if (!placed) return no_device(name);
    common->device = placed->device;
    if (cf_promote_operands(name, operands + first_value, count - first_value,
                            placed->device->strict_dtypes, &common->dtype) != CF_OK)
        return cf_poison_last();
    return cf_is_taken(common->dtype, takes) ? NULL
                                             : not_defined(name, common->dtype, placed->shape);
}

static bool broadcast_into(cf_extents *shape, cf_dims other) {
    for (int i = 1; i <= other.count; i++) {
        int64_t *extent = &shape->at[shape->count - i], wanted = other.at[other.count - i];
        if (*extent != wanted && *extent != 1 && wanted != 1) return false;
        if (wanted != 1) *extent = wanted;
    }
    return true;
}

/* The first operand that does not broadcast with the one at `last`. */
static const cf_tensor *find_clash(cf_tensor *const *operands, size_t last) {
    for (size_t i = 0; i + 1 < last; i++) {
        cf_dims a = operands[i]->shape, b = operands[last]->shape;
        cf_extents both;
        cf_extents_set(&both, a.count > b.count ? a : b);
        if (!broadcast_into(&both, a.count > b.count ? b : a)) return operands[i];
    }
    return operands[last - 1];
}

cf_status cf_broadcast_operands(const char *name, cf_tensor *const *operands, size_t count,
                                cf_extents *shape) {
    shape->count = 0;
    for (size_t i = 0; i < count; i++)
        while (shape->count < operands[i]->shape.count)
            shape->at[shape->count++] = 1;
    for (size_t i = 0; i < count; i++)
        if (!broadcast_into(shape, operands[i]->shape))
            return cf_fail(CF_ERR_SHAPE, "%s: cannot broadcast %s with %s", name,
                           cf_describe(find_clash(operands, i)).text,
                           cf_describe(operands[i]).text);
    return CF_OK;
}

cf_status cf_check_broadcast(const char *name, const char *what, const cf_tensor *x,
                             cf_dims shape) {
    bool fits = x->shape.count <= shape.count;
    for (int i = 1; fits && i <= x->shape.count; i++) {
        int64_t extent = x->shape.at[x->shape.count - i];
        fits = extent == 1 || extent == shape.at[shape.count - i];
    }
    if (fits) return CF_OK;
    return cf_fail(CF_ERR_SHAPE, "%s: cannot broadcast %s %s to %s", name, what,
                   cf_describe(x).text, cf_describe_shape(x->dtype, shape).text);
}

cf_tensor *cf_reject_number(const char *name, const char *what, cf_tensor *x, cf_number *number) {
    cf_tensor *failed = cf_unusable(name, &x, 1);
    if (failed) return failed;
    if (x->size != 1 || x->dtype == CF_STRING)
        return cf_poison(x->size != 1 ? CF_ERR_SHAPE : CF_ERR_DTYPE,
                         "%s: the %s must be one number, not %s", name, what, cf_describe(x).text);
    if (!cf_tensor_buffer(x) && cf_eval(x) != CF_OK)
        return cf_poison(cf_last_status(), "%s: the %s is needed now: %s", name, what,
                         cf_last_error());
    *number = cf_number_load(x->dtype, cf_tensor_buffer(x)->data);
    return NULL;
}
