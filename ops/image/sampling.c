/* Reading images at fractional positions that are themselves tensors. */
#include "ops/composite.h"
#include "ops/linalg/window.h"

typedef struct {
    cf_filter filter;
    cf_edges edges;
    bool align_corners;
} sampler;

/* The pixels that make up each sample, as tensors of [taps, images, samples]. */
typedef struct {
    cf_tensor *index, *weight, *inside;
} taps;

static cf_tensor *reflect(const sampler *s, cf_tensor *position, int64_t extent) {
    double low = s->align_corners ? 0 : -0.5, range = (double)(extent - s->align_corners);
    if (range == 0) return scaled(position, 0);
    cf_tensor *phase = cf_fmod(cf_abs(cf_sub(position, cf_float(low))), cf_float(2 * range));
    return cf_add(cf_minimum(phase, cf_sub(cf_float(2 * range), phase)), cf_float(low));
}

static cf_tensor *clamp_to(cf_tensor *position, int64_t extent) {
    return cf_clamp(position, cf_int(0), cf_int(extent - 1));
}

/* Keys's cubic convolution with a = -0.75, at distances of up to 2. */
static cf_tensor *cubic_weight(cf_tensor *d) {
    cf_tensor *near = cf_mul(cf_sub(scaled(d, 1.25), cf_float(2.25)), cf_mul(d, d));
    cf_tensor *far = cf_mul(cf_add(cf_mul(cf_sub(d, cf_float(5)), d), cf_float(8)), d);
    return cf_where(cf_less_equal(d, cf_float(1)), cf_add(near, cf_float(1)),
                    scaled(cf_sub(far, cf_float(4)), -0.75));
}

/* The taps along one axis, for positions of [images, samples]. */
static taps axis_taps(const sampler *s, cf_tensor *position, int64_t extent) {
    int count = s->filter == CF_FILTER_NEAREST ? 1 : s->filter == CF_FILTER_LINEAR ? 2 : 4;
    position = insert_axis(position, 0);
    /* No tap reaches the image from further out, and an infinite position has no fraction. */
    if (s->edges != CF_EDGES_REFLECTION)
        position = cf_clamp(position, cf_int(-count), cf_int(extent + count));
    cf_tensor *pixel = cf_round(position), *weight = NULL;
    if (count > 1) {
        cf_tensor *offsets = cf_sub(positions_along(position, count, 0, 3), cf_int(count / 2 - 1));
        pixel = cf_add(cf_floor(position), cf_as_like(offsets, position));
        cf_tensor *distance = cf_abs(cf_sub(position, pixel));
        weight =
            s->filter == CF_FILTER_LINEAR ? cf_sub(cf_float(1), distance) : cubic_weight(distance);
    }
    if (s->edges == CF_EDGES_REFLECTION) pixel = reflect(s, pixel, extent);
    cf_tensor *clamped = clamp_to(pixel, extent);
    return (taps){cf_as(clamped, CF_I64), weight,
                  s->edges == CF_EDGES_ZEROS ? cf_equal(clamped, pixel) : NULL};
}

/* Combines each tap of a with each tap of b. NULL stands for "the same everywhere". */
static cf_tensor *crossed(cf_tensor *(*combine)(cf_tensor *, cf_tensor *), cf_tensor *a,
                          cf_tensor *b) {
    return a && b ? merge_axes(combine(insert_axis(a, 1), insert_axis(b, 0)), 0, 2) : b;
}

/* Samples the i64 `images` of x, [batch, channels, spatial...], at one tensor of [images, samples]
 * positions for each spatial axis. Gives [images, channels, samples]. */
static cf_tensor *sample_images(const sampler *s, cf_tensor *x, cf_tensor *images,
                                cf_tensor *const *positions) {
    int rank = rank_of(x);
    taps all = {cf_along_axis(images, 1, 3), NULL, NULL};
    for (int axis = 2; axis < rank; axis++) {
        int64_t extent = extent_of(x, axis);
        taps next = axis_taps(s, positions[axis - 2], extent);
        all.index = crossed(cf_add, cf_mul(all.index, cf_int(extent)), next.index);
        all.weight = crossed(cf_mul, all.weight, next.weight);
        all.inside = crossed(cf_logical_and, all.inside, next.inside);
    }
    /* With the channels last, one index serves them all. Taps outside read a row of zeros, where a
     * weight of zero would turn an infinite pixel into NaN. */
    cf_tensor *pixels = merge_axes(cf_move_axis(x, 1, rank - 1), 0, rank - 1);
    if (all.inside) {
        all.index = cf_where(all.inside, all.index, cf_int(extent_of(pixels, 0)));
        pixels = cf_pad_one_axis(pixels, 0, 0, 1, NULL);
    }
    cf_tensor *values = cf_select(pixels, 0, all.index);
    if (!all.weight) return cf_transpose(entry_of(values, 0, 0));
    values = cf_working_float(values);
    cf_tensor *terms = cf_mul(values, cf_as_like(insert_axis(all.weight, 3), values));
    return cf_transpose(cf_sum(terms, CF_DIMS(0), false));
}

static cf_tensor *sample(const sampler *s, cf_tensor *x, cf_tensor *const *positions) {
    return sample_images(s, x, positions_along(x, extent_of(x, 0), 0, 1), positions);
}

static cf_status check_grid(cf_tensor *x, cf_tensor *grid, const sampler *s) {
    const char *name = "grid_sample";
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_NO_STRING, 3, CF_MAX_RANK));
    dim_list shape = {1, {extent_of(x, 0)}};
    for (int axis = 2; axis < rank_of(x); axis++)
        append(&shape, -1);
    append(&shape, rank_of(x) - 2);
    CF_TRY(cf_check_shaped(name, "the grid", grid, CF_TAKES_FLOAT, as_dims(&shape)));
    CF_TRY(cf_check_range(name, "the filter", s->filter, 0, CF_FILTER_CUBIC));
    return cf_check_range(name, "the rule for edges", s->edges, 0, CF_EDGES_REFLECTION);
}

cf_tensor *cf_grid_sample(cf_tensor *x, cf_tensor *grid, cf_filter filter, cf_edges edges,
                          bool align_corners) {
    sampler s = {filter, edges, align_corners};
    cf_composite op = cf_composite_begin();
    if (check_grid(x, grid, &s) != CF_OK) return cf_composite_fail(op);
    int axes = rank_of(x) - 2;
    cf_tensor *points = cf_working_float(merge_axes(grid, 1, axes + 1)), *positions[CF_MAX_RANK];
    for (int axis = 0; axis < axes; axis++) {
        double extent = (double)extent_of(x, axis + 2);
        cf_tensor *shifted = cf_add(entry_of(points, 2, axes - 1 - axis), cf_float(1));
        positions[axis] = align_corners ? scaled(shifted, (extent - 1) / 2)
                                        : scaled(cf_sub(scaled(shifted, extent), cf_float(1)), 0.5);
    }
    cf_tensor *y = split_axis(sample(&s, x, positions), 2, extents_of(grid, 1, axes + 1));
    return cf_composite_end(op, cf_as(y, x->dtype));
}

static cf_status check_crops(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, cf_dims size,
                             cf_filter filter) {
    const char *name = "crop_and_resize";
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 4, 4));
    CF_TRY(cf_check_shaped(name, "the boxes", boxes, CF_TAKES_FLOAT, CF_DIMS(-1, 4)));
    CF_TRY(cf_check_shaped(name, "the images", images, CF_TAKES_INT, extents_of(boxes, 0, 1)));
    CF_TRY(cf_check_range(name, "the number of rows", size.at[0], 1, INT32_MAX));
    CF_TRY(cf_check_range(name, "the number of columns", size.at[1], 1, INT32_MAX));
    return cf_check_range(name, "the filter", filter, 0, CF_FILTER_CUBIC);
}

/* [boxes, count] positions along an axis. The last is the box's own edge, which a sum of steps
 * could round past the image's. */
static cf_tensor *box_points(cf_tensor *boxes, int axis, int64_t count, int64_t extent) {
    cf_tensor *start = part_of(boxes, 1, axis, 1), *end = part_of(boxes, 1, axis + 2, 1);
    double last = (double)(extent - 1);
    if (count == 1) return scaled(cf_add(start, end), last / 2);
    cf_tensor *steps = positions_along(boxes, count, 1, 2);
    cf_tensor *pitch = cf_div(scaled(cf_sub(end, start), last), cf_int(count - 1));
    return cf_where(cf_equal(steps, cf_int(count - 1)), scaled(end, last),
                    cf_add(scaled(start, last), cf_mul(cf_as_like(steps, pitch), pitch)));
}

cf_tensor *cf_crop_and_resize(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, int64_t rows,
                              int64_t columns, cf_filter filter, double outside_value) {
    cf_dims size = CF_DIMS(rows, columns);
    cf_composite op = cf_composite_begin();
    if (check_crops(x, boxes, images, size, filter) != CF_OK) return cf_composite_fail(op);
    cf_tensor *positions[2], *inside[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t extent = extent_of(x, axis + 2);
        cf_tensor *line = box_points(cf_working_float(boxes), axis, size.at[axis], extent);
        cf_tensor *points = merge_axes(
            cf_expand(insert_axis(line, 2 - axis), CF_DIMS(images->size, rows, columns)), 1, 3);
        inside[axis] = cf_equal(clamp_to(points, extent), points);
        positions[axis] =
            filter == CF_FILTER_NEAREST ? cf_floor(cf_add(points, cf_float(0.5))) : points;
    }
    cf_tensor *y = sample_images(&(sampler){filter, CF_EDGES_BORDER, true}, x,
                                 cf_checked_positions(images, extent_of(x, 0)), positions);
    y = cf_where(insert_axis(cf_logical_and(inside[0], inside[1]), 1), y, cf_float(outside_value));
    return cf_composite_end(op, cf_as(split_axis(y, 2, size), x->dtype));
}

static cf_status check_maps(cf_tensor *theta, cf_dims spatial) {
    const char *name = "affine_grid";
    CF_TRY(cf_check_list(name, "spatial extents", spatial));
    CF_TRY(cf_check_range(name, "the number of spatial axes", spatial.count, 2, 3));
    for (int i = 0; i < spatial.count; i++)
        CF_TRY(cf_check_range(name, "an extent", spatial.at[i], 0, INT32_MAX));
    return cf_check_shaped(name, "theta", theta, CF_TAKES_FLOAT,
                           CF_DIMS(-1, spatial.count, spatial.count + 1));
}

cf_tensor *cf_affine_grid(cf_tensor *theta, cf_dims spatial, bool align_corners) {
    cf_composite op = cf_composite_begin();
    if (check_maps(theta, spatial) != CF_OK) return cf_composite_fail(op);
    int axes = spatial.count;
    /* As [batch, 1 for each spatial axis..., coordinate, column]. */
    cf_tensor *columns =
        cf_replace_axes(cf_working_float(theta), 1, 1, cf_dims_of(CF_DIMS(1, 1, 1).at, axes));
    cf_tensor *grid = NULL;
    for (int column = 0; column < axes; column++) {
        int axis = axes - column;
        int64_t extent = spatial.at[axis - 1];
        cf_tensor *steps = cf_as(positions_along(theta, extent, axis, axes + 2), CF_F64);
        double pitch = 2 / (double)cf_max64(extent - align_corners, 1);
        cf_tensor *line =
            cf_add(scaled(steps, pitch), cf_float(align_corners ? -1 : pitch / 2 - 1));
        grid = cf_plus_optional(
            cf_mul(cf_as_like(line, columns), entry_of(columns, axes + 2, column)), grid);
    }
    return cf_composite_end(op,
                            cf_as(cf_add(grid, entry_of(columns, axes + 2, axes)), theta->dtype));
}

/* A deformable convolution's arguments. Each set of channels shares its offsets. */
typedef struct {
    cf_tensor *x, *weights, *offsets, *mask;
    int64_t sets;
    cf_padded_window window;
    cf_extents result;
    cf_dims outputs; /* The spatial extents of the result. */
    int64_t taps;
} deformation;

static cf_status check_deformation(deformation *d, const cf_window *window) {
    const char *name = "deform_conv";
    CF_TRY(cf_check_operand(name, "the input", d->x, CF_TAKES_FLOAT, 3, CF_MAX_RANK));
    int rank = rank_of(d->x);
    CF_TRY(cf_check_operand(name, "the weights", d->weights, CF_TAKES_FLOAT, rank, rank));
    if (d->sets < 1 || extent_of(d->x, 1) % d->sets)
        return cf_fail(CF_ERR_SHAPE, "%s: the offset groups do not divide the channels of %s", name,
                       cf_describe(d->x).text);
    CF_TRY(cf_check_window(name, d->x, extents_from(d->weights, 2), window, &d->window));
    CF_TRY(cf_windowed_shape(name, d->x, extent_of(d->weights, 0), &d->window, &d->result));
    d->outputs = cf_dims_of(d->result.at + 2, rank - 2);
    d->taps = cf_product_of(extents_from(d->weights, 2));
    dim_list shape = {2, {extent_of(d->x, 0), cf_product_of(CF_DIMS(d->sets, d->taps))}};
    append_all(&shape, d->outputs);
    CF_TRY(cf_check_optional(name, "the mask", d->mask, CF_TAKES_FLOAT, as_dims(&shape)));
    shape.at[1] = cf_product_of(CF_DIMS(d->sets, d->taps, rank - 2));
    return cf_check_shaped(name, "the offsets", d->offsets, CF_TAKES_FLOAT, as_dims(&shape));
}

/* Where each tap of each window lies along one axis, before its offset: [taps * outputs]. */
static cf_tensor *tap_positions(const deformation *d, int axis) {
    cf_slide along = d->window.sliding.along[axis];
    int rank = d->outputs.count;
    cf_tensor *tap = positions_along(d->x, along.kernel, axis, 2 * rank);
    cf_tensor *window =
        positions_along(d->x, extent_of(d->offsets, 2 + axis), rank + axis, 2 * rank);
    cf_tensor *position =
        cf_add(cf_mul(tap, cf_int(along.dilation)), cf_mul(window, cf_int(along.stride)));
    dim_list shape = {0};
    append_all(&shape, extents_from(d->weights, 2));
    append_all(&shape, d->outputs);
    position = cf_expand(cf_sub(position, cf_int(along.before)), as_dims(&shape));
    return merge_axes(position, 0, CF_MAX_RANK);
}

/* [batch, channels * taps, outputs]. Each set of channels is sampled as an image of its own. */
static cf_tensor *deformed_patches(const deformation *d) {
    int rank = d->outputs.count;
    int64_t batch = extent_of(d->x, 0), channels = extent_of(d->x, 1);
    int64_t images = cf_product_of(CF_DIMS(batch, d->sets)), places = cf_product_of(d->outputs);
    cf_tensor *offsets =
        cf_reshape(cf_working_float(d->offsets), CF_DIMS(images, d->taps, rank, places));
    cf_tensor *positions[CF_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        positions[axis] =
            cf_plus_optional(merge_axes(entry_of(offsets, 2, axis), 1, 3), tap_positions(d, axis));
    cf_tensor *split = merge_axes(split_axis(d->x, 1, CF_DIMS(d->sets, channels / d->sets)), 0, 2);
    cf_tensor *patches =
        sample(&(sampler){CF_FILTER_LINEAR, CF_EDGES_ZEROS, false}, split, positions);
    if (d->mask)
        patches = cf_mul(patches, cf_reshape(cf_as_like(d->mask, patches),
                                             CF_DIMS(images, 1, extent_of(patches, 2))));
    return cf_reshape(patches, CF_DIMS(batch, cf_product_of(CF_DIMS(channels, d->taps)), places));
}

cf_tensor *cf_deform_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, cf_tensor *offsets,
                          cf_tensor *mask, int64_t groups, int64_t offset_groups,
                          const cf_window *window) {
    deformation d = {
        .x = x, .weights = weights, .offsets = offsets, .mask = mask, .sets = offset_groups};
    cf_composite op = cf_composite_begin();
    if (check_deformation(&d, window) != CF_OK) return cf_composite_fail(op);
    /* What is left is a convolution with a kernel of one. */
    cf_tensor *columns = deformed_patches(&d);
    cf_tensor *filters = insert_axis(merge_axes(cf_as_like(weights, columns), 1, CF_MAX_RANK), 2);
    cf_tensor *y = cf_conv(columns, filters, cf_as_like(bias, columns), groups, NULL);
    return cf_composite_end(op, cf_as(split_axis(y, 2, d.outputs), x->dtype));
}
