/* Cat, pad and slice_assign: results that are covered by parts. */
#include "core/memory.h"
#include "ops/strings.h"

/* A list of parts. After a failure, adding does nothing, and `failed` is the result. */
typedef struct {
    cf_part *parts;
    size_t count, capacity;
    cf_tensor *failed;
} layout;

static void add_part(layout *list, cf_tensor *x, const cf_region *region) {
    if (!list->failed && x->status != CF_OK) list->failed = x;
    if (list->failed) return;
    if (cf_reserve(&list->parts, &list->capacity, list->count + 1, sizeof(cf_part)) == CF_OK)
        list->parts[list->count++] = (cf_part){x, *region};
    else
        list->failed = cf_poison_last();
}

static cf_tensor *record_parts(const cf_part *parts, size_t count, cf_dims shape) {
    if (parts[0].x->dtype == CF_STRING) return cf_strings_assemble(parts, count, shape);
    if (count == 1 && cf_dims_equal(cf_extents_dims(&parts[0].region.shape), shape))
        return cf_expand(parts[0].x, shape);
    cf_tensor **placed = cf_calloc(count, sizeof *placed);
    if (!placed) return cf_poison_last();
    for (size_t i = 0; i < count; i++)
        placed[i] = cf_record_region(CF_OP_PLACE, parts[i].x, &parts[i].region);
    cf_tensor *result = cf_record(&(cf_recipe){.op = CF_OP_ASSEMBLE,
                                               .dtype = parts[0].x->dtype,
                                               .shape = shape,
                                               .in = placed,
                                               .input_count = (int)count});
    cf_free(placed);
    return result;
}

/* Ends the list and the scope. */
static cf_tensor *assemble(cf_scope *scope, layout *list, cf_dims shape) {
    cf_tensor *result = list->failed ? list->failed : record_parts(list->parts, list->count, shape);
    cf_free(list->parts);
    return cf_scope_return(scope, result);
}

static cf_status joined_shape(cf_tensor *const *parts, size_t count, int axis, cf_extents *shape) {
    cf_extents_set(shape, parts[0]->shape);
    for (size_t i = 1; i < count; i++) {
        cf_dims other = parts[i]->shape;
        bool fits = other.count == shape->count;
        for (int j = 0; fits && j < other.count; j++)
            fits = j == axis || other.at[j] == shape->at[j];
        if (!fits)
            return cf_fail(CF_ERR_SHAPE, "cat: cannot join %s with part %zu, %s, along axis %d",
                           cf_describe(parts[0]).text, i, cf_describe(parts[i]).text, axis);
        if (__builtin_add_overflow(shape->at[axis], other.at[axis], &shape->at[axis]))
            shape->at[axis] = INT64_MAX;
    }
    return cf_check_new("cat", parts[0]->device, parts[0]->dtype, cf_extents_dims(shape),
                        CF_TAKES_ANY);
}

cf_tensor *cf_cat(cf_tensor *const *parts, size_t count, int axis) {
    if (count == 0 || count > INT32_MAX)
        return cf_poison(CF_ERR_ARGUMENT, "cat: cannot join %zu parts", count);
    cf_common common;
    cf_tensor *failed = cf_reject_mix("cat", parts, count, 0, CF_TAKES_ANY, &common);
    if (failed) return failed;
    cf_extents shape;
    if (cf_find_axis("cat", parts[0], axis, &axis) != CF_OK ||
        joined_shape(parts, count, axis, &shape) != CF_OK)
        return cf_poison_last();

    cf_scope *scope = cf_scope_open();
    layout list = {0};
    int64_t start = 0;
    for (size_t i = 0; i < count; start += parts[i++]->shape.at[axis]) {
        cf_region region;
        cf_region_whole(&region, cf_extents_dims(&shape));
        cf_region_narrow(&region, axis, start, parts[i]->shape.at[axis], 1);
        add_part(&list, cf_as(parts[i], common.dtype), &region);
    }
    return assemble(scope, &list, cf_extents_dims(&shape));
}

static bool is_empty(const cf_region *region) {
    return cf_extent_product(cf_extents_dims(&region->shape), 0, region->shape.count) == 0;
}

/* What surrounds the middle part: `fill` itself, or with `same_place` its elements at that place.
 */
typedef struct {
    cf_tensor *fill;
    bool same_place;
} surroundings;

static void add_around(layout *list, surroundings around, const cf_region *region) {
    if (is_empty(region)) return;
    add_part(list, around.same_place ? cf_view(around.fill, region) : around.fill, region);
}

/* Covers what lies before and after some positions of one axis. */
static void add_ends(layout *list, surroundings around, const cf_region *region, int axis,
                     int64_t start, int64_t end) {
    cf_region before = *region, after = *region;
    cf_region_narrow(&before, axis, 0, start, 1);
    cf_region_narrow(&after, axis, end, region->shape.at[axis] - end, 1);
    add_around(list, around, &before);
    add_around(list, around, &after);
}

static cf_status padded_shape(const cf_tensor *x, cf_dims before, cf_dims after,
                              cf_extents *shape) {
    CF_TRY(cf_check_list("pad", "counts", before));
    CF_TRY(cf_check_list("pad", "counts", after));
    if (before.count != x->shape.count || after.count != x->shape.count)
        return cf_fail(CF_ERR_SHAPE, "pad: %s needs %d counts on each side, not %d and %d",
                       cf_describe(x).text, x->shape.count, before.count, after.count);
    shape->count = x->shape.count;
    for (int i = 0; i < shape->count; i++) {
        cf_i128 extent = (cf_i128)x->shape.at[i] + before.at[i] + after.at[i];
        if (extent < 0)
            return cf_fail(CF_ERR_SHAPE, "pad: %lld and %lld crop more than axis %d of %s has",
                           (long long)before.at[i], (long long)after.at[i], i, cf_describe(x).text);
        shape->at[i] = extent > INT64_MAX ? INT64_MAX : (int64_t)extent;
    }
    return cf_check_new("pad", x->device, x->dtype, cf_extents_dims(shape), CF_TAKES_ANY);
}

/* How much of `extent` a count crops. */
static int64_t cropped(int64_t count, int64_t extent) {
    return count >= 0 ? 0 : -cf_max64(count, -extent);
}

cf_tensor *cf_pad(cf_tensor *x, cf_dims before, cf_dims after, cf_tensor *value) {
    cf_tensor *failed = cf_reject("pad", x, CF_TAKES_ANY);
    if (failed) return failed;
    cf_extents shape;
    if (padded_shape(x, before, after, &shape) != CF_OK) return cf_poison_last();

    cf_scope *scope = cf_scope_open();
    surroundings around = {cf_filler("pad", value, (cf_common){x->device, x->dtype}), false};
    layout list = {.failed = around.fill->status == CF_OK ? NULL : around.fill};
    cf_region kept, middle;
    cf_region_whole(&kept, x->shape);
    cf_region_whole(&middle, cf_extents_dims(&shape));
    for (int i = 0; i < shape.count; i++) {
        int64_t first = cropped(before.at[i], x->shape.at[i]);
        int64_t count = x->shape.at[i] - first - cropped(after.at[i], x->shape.at[i] - first);
        int64_t start = cf_min64(cf_max64(before.at[i], 0), shape.at[i]);
        cf_region_narrow(&kept, i, first, count, 1);
        add_ends(&list, around, &middle, i, start, start + count);
        cf_region_narrow(&middle, i, start, count, 1);
    }
    add_part(&list, cf_view(x, &kept), &middle);
    return assemble(scope, &list, cf_extents_dims(&shape));
}

static cf_status find_slice(const cf_tensor *x, cf_dims starts, cf_dims stops, cf_dims steps,
                            cf_region *slice) {
    const char *name = "slice_assign";
    CF_TRY(cf_check_list(name, "starts", starts));
    CF_TRY(cf_check_list(name, "stops", stops));
    CF_TRY(cf_check_list(name, "steps", steps));
    if (starts.count > x->shape.count || stops.count != starts.count || steps.count != starts.count)
        return cf_fail(CF_ERR_SHAPE, "%s: %d starts, %d stops and %d steps do not fit %s", name,
                       starts.count, stops.count, steps.count, cf_describe(x).text);
    cf_region_whole(slice, x->shape);
    for (int i = 0; i < starts.count; i++)
        CF_TRY(cf_region_slice(name, slice, i, starts.at[i], stops.at[i], steps.at[i]));
    return CF_OK;
}

/* Covers what a slice steps over on one axis: count - 1 gaps of step - 1. */
static void add_gaps(layout *list, surroundings around, const cf_region *region, int axis,
                     int64_t start, int64_t count, int64_t step) {
    if (count < 2 || step < 2) return;
    cf_region gaps = *region;
    cf_region_narrow(&gaps, axis, start + 1, count - 1, step);
    if (cf_region_insert("slice_assign", &gaps, axis + 1, step - 1, region->strides[axis]) == CF_OK)
        add_around(list, around, &gaps);
    else
        list->failed = cf_poison_last();
}

/* Covers all of x but a slice that is not empty, and leaves that slice, walked forward, in
 * `middle`. */
static void add_outside(layout *list, cf_tensor *x, const cf_region *slice, cf_region *middle) {
    surroundings around = {x, true};
    cf_region_whole(middle, x->shape);
    int64_t corner = slice->offset;
    for (int i = 0; i < x->shape.count; i++) {
        int64_t count = slice->shape.at[i], step = slice->strides[i] / middle->strides[i];
        int64_t start = corner / middle->strides[i];
        corner %= middle->strides[i];
        if (step < 0) {
            start += (count - 1) * step;
            step = -step;
        }
        add_ends(list, around, middle, i, start, start + (count - 1) * step + 1);
        add_gaps(list, around, middle, i, start, count, step);
        cf_region_narrow(middle, i, start, count, step);
    }
    /* Even when nothing of x is left, an error in computing it must still be found. */
    cf_region nothing = {.shape = {1, {0}}, .strides = {1}};
    if (list->count == 0) add_part(list, cf_view(x, &nothing), &nothing);
}

/* Parts are stored forward, so it is the values that turn round for a negative step. */
static cf_tensor *turned_forward(cf_tensor *values, const cf_region *slice) {
    cf_region region;
    cf_region_broadcast(&region, values->shape, cf_extents_dims(&slice->shape));
    for (int i = 0; i < slice->shape.count; i++)
        if (slice->strides[i] < 0)
            cf_region_narrow(&region, i, slice->shape.at[i] - 1, slice->shape.at[i], -1);
    return cf_view(values, &region);
}

cf_tensor *cf_slice_assign(cf_tensor *x, cf_dims starts, cf_dims stops, cf_dims steps,
                           cf_tensor *values) {
    const char *name = "slice_assign";
    cf_common common;
    cf_tensor *failed = cf_reject(name, x, CF_TAKES_ANY);
    if (!failed)
        failed = cf_reject_mix(name, (cf_tensor *[]){x, values}, 2, 0, CF_TAKES_ANY, &common);
    if (failed) return failed;
    cf_region slice, middle;
    if (find_slice(x, starts, stops, steps, &slice) != CF_OK ||
        cf_check_broadcast(name, "the values", values, cf_extents_dims(&slice.shape)) != CF_OK)
        return cf_poison_last();

    cf_scope *scope = cf_scope_open();
    layout list = {0};
    if (is_empty(&slice)) {
        cf_region_whole(&middle, x->shape);
        add_part(&list, cf_as(x, common.dtype), &middle);
        cf_region_whole(&middle, cf_extents_dims(&slice.shape));
    } else {
        cf_tensor *promoted = cf_as(x, common.dtype);
        if (promoted->status != CF_OK) return cf_scope_return(scope, promoted);
        add_outside(&list, promoted, &slice, &middle);
    }
    add_part(&list, turned_forward(cf_operand_as(name, values, common), &slice), &middle);
    return assemble(scope, &list, x->shape);
}
