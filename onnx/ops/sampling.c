/* Reading images at fractional positions that are themselves tensors. */
#include "onnx/ops/sliding.h"

#include <inttypes.h>

typedef enum { LINEAR, NEAREST, CUBIC } filter_kind;
typedef enum { ZEROS, BORDER, REFLECTION } edge_rule;

typedef struct {
    filter_kind filter;
    edge_rule edges;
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
static taps axis_taps(cf_import *node, const sampler *s, cf_tensor *position, int64_t extent) {
    int count = s->filter == NEAREST ? 1 : s->filter == LINEAR ? 2 : 4;
    position = insert_axis(position, 0);
    /* No tap reaches the image from further out, and an infinite position has no fraction. */
    if (s->edges != REFLECTION)
        position = cf_clamp(position, cf_int(-count), cf_int(extent + count));
    cf_tensor *pixel = cf_round(position), *weight = NULL;
    if (count > 1) {
        cf_tensor *offsets = cf_sub(cf_positions_along(node, count, 0, 3), cf_int(count / 2 - 1));
        pixel = cf_add(cf_floor(position), cast_like(offsets, position));
        cf_tensor *distance = cf_abs(cf_sub(position, pixel));
        weight = s->filter == LINEAR ? cf_sub(cf_float(1), distance) : cubic_weight(distance);
    }
    if (s->edges == REFLECTION) pixel = reflect(s, pixel, extent);
    cf_tensor *clamped = clamp_to(pixel, extent);
    return (taps){converted(clamped, CF_I64), weight,
                  s->edges == ZEROS ? cf_equal(clamped, pixel) : NULL};
}

/* Combines each tap of a with each tap of b. NULL stands for "the same everywhere". */
static cf_tensor *crossed(cf_tensor *(*combine)(cf_tensor *, cf_tensor *), cf_tensor *a,
                          cf_tensor *b) {
    return a && b ? merge_axes(combine(insert_axis(a, 1), insert_axis(b, 0)), 0, 2) : b;
}

/* Samples x, of [images, channels, spatial...], at one tensor of [images, samples] positions for
 * each spatial axis. Gives [images, channels, samples]. */
static cf_tensor *sample(cf_import *node, const sampler *s, cf_tensor *x,
                         cf_tensor *const *positions) {
    int rank = rank_of(x);
    taps all = {cf_positions_along(node, extent_of(x, 0), 1, 3), NULL, NULL};
    for (int axis = 2; axis < rank; axis++) {
        int64_t extent = extent_of(x, axis);
        taps next = axis_taps(node, s, positions[axis - 2], extent);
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
    values = widened(values);
    cf_tensor *terms = cf_mul(values, cast_like(insert_axis(all.weight, 3), values));
    return cf_transpose(cf_sum(terms, CF_DIMS(0), false));
}

static cf_tensor *import_grid_sample(cf_import *node) {
    if (!cf_expect_rank(node, 0, 3, CF_MAX_RANK)) return NULL;
    cf_tensor *x = cf_input(node, 0), *grid = cf_input(node, 1);
    int rank = rank_of(x), axes = rank - 2;
    if (!cf_expect_floats(node, 1, rank, rank)) return NULL;
    if (extent_of(grid, 0) != extent_of(x, 0) || extent_of(grid, -1) != axes)
        return cf_refuse(node, CF_ERR_SHAPE, "the grid is not [%" PRId64 ", ..., %d]",
                         extent_of(x, 0), axes);
    /* Opset 20 renamed the modes. Either spelling means the same. */
    static const filter_kind filters[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    sampler s = {filters[cf_attr_choice(node, "mode", "linear bilinear nearest cubic bicubic")],
                 cf_attr_choice(node, "padding_mode", "zeros border reflection"),
                 cf_attr_flag(node, "align_corners", false)};
    cf_tensor *points = widened(merge_axes(grid, 1, rank - 1)), *positions[CF_MAX_RANK];
    for (int axis = 0; axis < axes; axis++) {
        double extent = (double)extent_of(x, axis + 2);
        cf_tensor *shifted = cf_add(entry_of(points, 2, axes - 1 - axis), cf_float(1));
        positions[axis] = s.align_corners
                              ? scaled(shifted, (extent - 1) / 2)
                              : scaled(cf_sub(scaled(shifted, extent), cf_float(1)), 0.5);
    }
    return cast_like(split_axis(sample(node, &s, x, positions), 2, extents_of(grid, 1, rank - 1)),
                     x);
}

static cf_tensor *import_affine_grid(cf_import *node) {
    cf_dims size = cf_input_ints(node, 1);
    if (size.count != 4 && size.count != 5)
        return cf_refuse(node, CF_ERR_SHAPE, "size has %d entries, not 4 or 5", size.count);
    int axes = size.count - 2;
    if (!cf_expect_extents(node, 0, CF_DIMS(size.at[0], axes, axes + 1))) return NULL;
    bool corners = cf_attr_flag(node, "align_corners", false);
    cf_tensor *theta = cf_input(node, 0);
    /* As [batch, 1 for each spatial axis..., coordinate, column]. */
    cf_tensor *columns =
        cf_replace_axes(widened(theta), 1, 1, cf_dims_of(CF_DIMS(1, 1, 1).at, axes));
    cf_tensor *grid = NULL;
    for (int column = 0; column < axes; column++) {
        int axis = axes - column;
        int64_t extent = cf_bounded(node, "a size", size.at[axis + 1], 0);
        cf_tensor *steps = converted(cf_positions_along(node, extent, axis, axes + 2), CF_F64);
        double pitch = 2 / (double)cf_max64(extent - corners, 1);
        cf_tensor *line = cf_add(scaled(steps, pitch), cf_float(corners ? -1 : pitch / 2 - 1));
        grid = plus_optional(cf_mul(cast_like(line, columns), entry_of(columns, axes + 2, column)),
                             grid);
    }
    return cast_like(cf_add(grid, entry_of(columns, axes + 2, axes)), theta);
}

/* Where each tap of each window lies along one axis, before its offset: [kernel * outputs]. */
static cf_tensor *tap_positions(cf_import *node, const cf_sliding *sliding, int axis) {
    int rank = sliding->rank;
    cf_tensor *tap = cf_positions_along(node, sliding->kernel[axis], axis, 2 * rank);
    cf_tensor *window = cf_positions_along(node, sliding->outputs[axis], rank + axis, 2 * rank);
    cf_tensor *position = cf_add(cf_mul(tap, cf_int(sliding->dilations[axis])),
                                 cf_mul(window, cf_int(sliding->strides[axis])));
    dim_list shape = {0};
    append_all(&shape, cf_dims_of(sliding->kernel, rank));
    append_all(&shape, cf_dims_of(sliding->outputs, rank));
    position = cf_expand(cf_sub(position, cf_int(sliding->before[axis])), as_dims(&shape));
    return merge_axes(position, 0, CF_MAX_RANK);
}

static cf_tensor *import_deform_conv(cf_import *node) {
    enum { IMAGE, WEIGHTS, OFFSETS, BIAS, MASK };
    cf_tensor *x = cf_input(node, IMAGE), *weights = cf_input(node, WEIGHTS);
    cf_sliding sliding;
    if (!cf_sliding_fit(node, extents_from(x, 2), extents_from(weights, 2), &sliding)) return NULL;
    int rank = sliding.rank;
    int64_t batch = extent_of(x, 0), channels = extent_of(x, 1);
    int64_t groups = count_attr(node, "group", 1), sets = count_attr(node, "offset_group", 1);
    int64_t kernel = cf_product_of(cf_dims_of(sliding.kernel, rank));
    cf_dims outputs = cf_dims_of(sliding.outputs, rank);
    dim_list shape = {2, {batch, cf_product_of(CF_DIMS(sets, kernel))}};
    append_all(&shape, outputs);
    cf_expect_extents(node, MASK, as_dims(&shape));
    shape.at[1] = cf_product_of(CF_DIMS(sets, kernel, rank));
    if (!cf_expect_extents(node, OFFSETS, as_dims(&shape))) return NULL;

    /* Each set of channels that shares its offsets is sampled as an image of its own. */
    int64_t images = cf_product_of(CF_DIMS(batch, sets)), places = cf_product_of(outputs);
    cf_tensor *offsets =
        cf_reshape(widened(cf_input(node, OFFSETS)), CF_DIMS(images, kernel, rank, places));
    cf_tensor *positions[CF_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        positions[axis] = plus_optional(merge_axes(entry_of(offsets, 2, axis), 1, 3),
                                        tap_positions(node, &sliding, axis));
    cf_tensor *split = merge_axes(split_axis(x, 1, CF_DIMS(sets, channels / sets)), 0, 2);
    cf_tensor *patches = sample(node, &(sampler){LINEAR, ZEROS, false}, split, positions);
    if (cf_has_input(node, MASK))
        patches = cf_mul(patches, cf_reshape(cast_like(cf_input(node, MASK), patches),
                                             CF_DIMS(images, 1, extent_of(patches, 2))));
    /* What is left is a convolution with a kernel of one. */
    shape.at[1] = cf_product_of(CF_DIMS(channels, kernel));
    cf_tensor *columns = merge_axes(cf_reshape(patches, as_dims(&shape)), 2, CF_MAX_RANK);
    cf_tensor *filters = insert_axis(merge_axes(cast_like(weights, columns), 1, CF_MAX_RANK), 2);
    cf_tensor *y =
        cf_conv(columns, filters, cast_like(cf_input(node, BIAS), columns), groups, NULL);
    return cast_like(split_axis(y, 2, outputs), x);
}

// clang-format off
const cf_importer cf_sampling_importers[] = {
    {"GridSample", 16, {2, 2}, 1, "align_corners:i mode:s padding_mode:s", import_grid_sample, 0},
    {"AffineGrid", 20, {2, 2}, 1, "align_corners:i", import_affine_grid, 0},
    {"DeformConv", 19, {3, 5}, 1,
     "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I", import_deform_conv, 0},
    {0},
};
// clang-format on
