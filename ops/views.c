/* Views. Each is one node over its operand's row-major elements; the planner composes chains. */
#include "ops/strings.h"

cf_tensor *cf_record_region(cf_op op, cf_tensor *x, const cf_region *region) {
    int64_t attrs[1 + CF_MAX_RANK];
    attrs[0] = region->offset;
    for (int i = 0; i < region->shape.count; i++) {
        attrs[1 + i] = region->strides[i];
        if (region->shape.at[i] == 0) attrs[0] = 0;
    }
    return cf_derive(op, 0, x, cf_extents_dims(&region->shape),
                     cf_dims_of(attrs, 1 + region->shape.count));
}

static bool is_whole(const cf_region *region, cf_dims shape) {
    if (region->offset || !cf_dims_equal(cf_extents_dims(&region->shape), shape)) return false;
    int64_t stride = 1;
    for (int i = shape.count - 1; i >= 0; stride *= shape.at[i--])
        if (shape.at[i] > 1 && region->strides[i] != stride) return false;
    return true;
}

cf_tensor *cf_view(cf_tensor *x, const cf_region *region) {
    if (x->status != CF_OK || is_whole(region, x->shape)) return cf_result(x);
    return x->dtype == CF_STRING ? cf_strings_view(x, region)
                                 : cf_record_region(CF_OP_VIEW, x, region);
}

/* Replaces a -1 by whatever is left, and checks the number of elements. */
static cf_status complete_shape(const cf_tensor *x, cf_dims wanted, cf_extents *shape) {
    CF_TRY(cf_check_list("reshape", "extents", wanted));
    cf_extents_set(shape, wanted);
    int open = 0;
    while (open < wanted.count && wanted.at[open] != -1)
        open++;
    if (open < wanted.count) shape->at[open] = 1;
    int64_t size = 0;
    cf_status status = cf_check_shape("reshape", x->dtype, cf_extents_dims(shape), &size);
    if (status == CF_ERR_LIMIT) return status;
    if (status == CF_OK && open == wanted.count && size == x->size) return CF_OK;
    if (status == CF_OK && open < wanted.count && size && x->size % size == 0) {
        shape->at[open] = x->size / size;
        return CF_OK;
    }
    return cf_fail(CF_ERR_SHAPE, "reshape: cannot lay the %lld elements of %s out as %s",
                   (long long)x->size, cf_describe(x).text,
                   cf_describe_shape(x->dtype, wanted).text);
}

cf_tensor *cf_reshape(cf_tensor *x, cf_dims shape) {
    cf_tensor *failed = cf_reject("reshape", x, CF_TAKES_ANY);
    if (failed) return failed;
    cf_extents complete;
    if (complete_shape(x, shape, &complete) != CF_OK) return cf_poison_last();
    cf_region region;
    cf_region_whole(&region, cf_extents_dims(&complete));
    return cf_view(x, &region);
}

cf_tensor *cf_permute(cf_tensor *x, cf_dims axes) {
    cf_tensor *failed = cf_reject("permute", x, CF_TAKES_ANY);
    if (failed) return failed;
    unsigned mask;
    if (cf_find_axes("permute", x, axes, &mask) != CF_OK) return cf_poison_last();
    if (axes.count != x->shape.count)
        return cf_poison(CF_ERR_SHAPE, "permute: %s needs %d axes, not %d", cf_describe(x).text,
                         x->shape.count, axes.count);
    cf_region whole, region;
    cf_region_whole(&whole, x->shape);
    region.offset = 0;
    region.shape.count = axes.count;
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.at[i] < 0 ? axes.at[i] + axes.count : axes.at[i];
        region.shape.at[i] = x->shape.at[axis];
        region.strides[i] = whole.strides[axis];
    }
    return cf_view(x, &region);
}

static cf_tensor *swap(const char *name, cf_tensor *x, int a, int b) {
    cf_tensor *failed = cf_reject_axis(name, x, CF_TAKES_ANY, &a);
    if (failed) return failed;
    if (cf_find_axis(name, x, b, &b) != CF_OK) return cf_poison_last();
    int64_t order[CF_MAX_RANK];
    for (int i = 0; i < x->shape.count; i++)
        order[i] = i == a ? b : i == b ? a : i;
    return cf_permute(x, cf_dims_of(order, x->shape.count));
}

cf_tensor *cf_transpose(cf_tensor *x) { return swap("transpose", x, -2, -1); }
cf_tensor *cf_swap_dims(cf_tensor *x, int a, int b) { return swap("swap_dims", x, a, b); }

cf_tensor *cf_flip(cf_tensor *x, cf_dims axes) {
    cf_tensor *failed = cf_reject("flip", x, CF_TAKES_ANY);
    if (failed) return failed;
    unsigned mask;
    if (cf_find_axes("flip", x, axes, &mask) != CF_OK) return cf_poison_last();
    cf_region region;
    cf_region_whole(&region, x->shape);
    for (int i = 0; i < x->shape.count; i++)
        if (mask >> i & 1) cf_region_narrow(&region, i, x->shape.at[i] - 1, x->shape.at[i], -1);
    return cf_view(x, &region);
}

cf_tensor *cf_expand(cf_tensor *x, cf_dims shape) {
    cf_tensor *failed = cf_reject("expand", x, CF_TAKES_ANY);
    if (failed) return failed;
    if (cf_check_new("expand", x->device, x->dtype, shape, CF_TAKES_ANY) != CF_OK ||
        cf_check_broadcast("expand", "the operand", x, shape) != CF_OK)
        return cf_poison_last();
    cf_region region;
    cf_region_broadcast(&region, x->shape, shape);
    return cf_view(x, &region);
}

cf_tensor *cf_slice(cf_tensor *x, int axis, int64_t start, int64_t stop, int64_t step) {
    cf_tensor *failed = cf_reject_axis("slice", x, CF_TAKES_ANY, &axis);
    if (failed) return failed;
    cf_region region;
    cf_region_whole(&region, x->shape);
    if (cf_region_slice("slice", &region, axis, start, stop, step) != CF_OK)
        return cf_poison_last();
    return cf_view(x, &region);
}

cf_tensor *cf_unfold(cf_tensor *x, int axis, int64_t size, int64_t step) {
    cf_tensor *failed = cf_reject_axis("unfold", x, CF_TAKES_ANY, &axis);
    if (failed) return failed;
    if (step < 1)
        return cf_poison(CF_ERR_ARGUMENT, "unfold: the step %lld is not positive", (long long)step);
    if (size < 0 || size > x->shape.at[axis])
        return cf_poison(CF_ERR_SHAPE, "unfold: a window of %lld does not fit axis %d of %s",
                         (long long)size, axis, cf_describe(x).text);
    cf_region region;
    cf_region_whole(&region, x->shape);
    if (cf_region_insert("unfold", &region, x->shape.count, size, region.strides[axis]) != CF_OK)
        return cf_poison_last();
    cf_region_narrow(&region, axis, 0, (x->shape.at[axis] - size) / step + 1, step);
    return cf_view(x, &region);
}

cf_tensor *cf_as_strided(cf_tensor *x, cf_dims shape, cf_dims strides, int64_t offset) {
    const char *name = "as_strided";
    cf_tensor *failed = cf_reject(name, x, CF_TAKES_ANY);
    if (failed) return failed;
    int64_t size = 0;
    if (cf_check_shape(name, x->dtype, shape, &size) != CF_OK ||
        cf_check_list(name, "strides", strides) != CF_OK)
        return cf_poison_last();
    if (strides.count != shape.count)
        return cf_poison(CF_ERR_SHAPE, "%s: %d strides for %d axes", name, strides.count,
                         shape.count);
    cf_region region;
    cf_region_whole(&region, shape);
    if (size == 0) return cf_view(x, &region);
    region.offset = offset;
    cf_i128 lowest = offset, highest = offset;
    for (int i = 0; i < shape.count; i++) {
        if (shape.at[i] > 1) region.strides[i] = strides.at[i];
        *(strides.at[i] < 0 ? &lowest : &highest) += (cf_i128)strides.at[i] * (shape.at[i] - 1);
    }
    if (lowest < 0 || highest >= x->size)
        return cf_poison(CF_ERR_SHAPE, "%s: the view %s reaches %s the elements of %s", name,
                         cf_describe_shape(x->dtype, shape).text, lowest < 0 ? "before" : "past",
                         cf_describe(x).text);
    return cf_view(x, &region);
}

cf_tensor *cf_repeat_dim(cf_tensor *x, int axis, int64_t times) {
    const char *name = "repeat_dim";
    cf_tensor *failed = cf_reject_axis(name, x, CF_TAKES_ANY, &axis);
    if (failed) return failed;
    if (times < 0)
        return cf_poison(CF_ERR_ARGUMENT, "%s: cannot repeat %lld times", name, (long long)times);
    if (times == 1) return cf_result(x);
    cf_extents shape;
    cf_extents_set(&shape, x->shape);
    if (__builtin_mul_overflow(shape.at[axis], times, &shape.at[axis])) shape.at[axis] = INT64_MAX;
    if (cf_check_new(name, x->device, x->dtype, cf_extents_dims(&shape), CF_TAKES_ANY) != CF_OK)
        return cf_poison_last();
    int64_t outer = cf_extent_product(x->shape, 0, axis);
    int64_t rest = cf_extent_product(x->shape, axis, x->shape.count);
    cf_region copies = {.shape = {3, {outer, rest ? times : 1, rest}}, .strides = {rest, 0, 1}};
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, cf_reshape(cf_view(x, &copies), cf_extents_dims(&shape)));
}
