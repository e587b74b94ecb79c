/* Resize and Upsample, and sampling at the points of a grid. */
#include "onnx/ops/effort.h"
#include "onnx/ops/operands.h"

#include <math.h>

/* Along an axis longer than this, a table of taps takes too long to make at load. */
enum { LONGEST_AT_LOAD = 1 << 15 };

/* What a node asks of each axis of its input. Sizes and scales are f32, as in ONNX Runtime. */
typedef struct {
    dim_list axes; /* Those that its lists are about. */
    dim_list shape;
    double scales[CF_MAX_RANK], region[2 * CF_MAX_RANK];
} resizing;

static resizing start_resizing(cf_import *node) {
    cf_dims shape = cf_input_shape(node, 0);
    resizing r = {.axes = cf_axes_or_all(node, cf_attr_ints(node, "axes"), shape.count)};
    append_all(&r.shape, shape);
    for (int axis = 0; axis < shape.count; axis++)
        r.scales[axis] = r.region[shape.count + axis] = 1;
    return r;
}

static bool expect_count(cf_import *node, const char *list, int count, int expected) {
    if (count != expected)
        cf_refuse(node, CF_ERR_SHAPE, "%s has %d entries, not %d", list, count, expected);
    return !cf_import_failed(node);
}

static void apply_scales(cf_import *node, resizing *r, cf_reals scales) {
    if (!expect_count(node, "scales", scales.count, r->axes.count)) return;
    for (int i = 0; i < scales.count; i++) {
        int64_t axis = r->axes.at[i];
        float scale = (float)scales.at[i], extent = scale * (float)r->shape.at[axis];
        if (!(scale > 0 && extent < 0x1p31f))
            cf_refuse(node, CF_ERR_VALUE, "the scale %g is out of range", scales.at[i]);
        else if (scale != 1)
            r->shape.at[axis] = (int64_t)extent;
        r->scales[axis] = scale;
    }
}

/* Returns whether the scales are other than the ratios of the extents. */
static bool apply_sizes(cf_import *node, resizing *r, cf_dims sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = cf_attr_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (!expect_count(node, "sizes", sizes.count, r->axes.count)) return false;
    float common = NAN;
    for (int i = 0; i < sizes.count; i++) {
        int64_t *extent = &r->shape.at[r->axes.at[i]];
        int64_t size = cf_bounded(node, "a size", sizes.at[i], 0);
        float scale = *extent ? (float)size / (float)*extent : 1;
        common = policy == NOT_LARGER ? fminf(common, scale) : fmaxf(common, scale);
        if (policy == STRETCH) *extent = size;
    }
    for (int i = 0; policy != STRETCH && i < sizes.count; i++) {
        int64_t *extent = &r->shape.at[r->axes.at[i]];
        double size = fmin(roundf(common * (float)*extent), 0x1p31);
        *extent = cf_bounded(node, "a size", (int64_t)size, 0);
        r->scales[r->axes.at[i]] = common;
    }
    return policy != STRETCH && common > 0;
}

static void apply_region(cf_import *node, resizing *r, cf_reals region) {
    int count = r->axes.count;
    if (!expect_count(node, "roi", region.count, 2 * count)) return;
    for (int i = 0; i < count; i++) {
        r->region[r->axes.at[i]] = region.at[i];
        r->region[r->shape.count + r->axes.at[i]] = region.at[count + i];
    }
}

static cf_tensor *resize(cf_import *node, const resizing *r, const cf_resize_options *options) {
    cf_tensor *x = cf_input(node, 0);
    for (int axis = 0; axis < r->shape.count; axis++)
        if (cf_max64(r->shape.at[axis], extent_of(x, axis)) > LONGEST_AT_LOAD)
            cf_leave_for_a_run(node);
    return cf_import_failed(node) ? NULL : cf_resize(x, as_dims(&r->shape), options);
}

static cf_tensor *import_resize(cf_import *node) {
    cf_resize_options options = CF_RESIZE_OPTIONS_INIT;
    options.filter = cf_attr_choice(node, "mode", "nearest linear cubic");
    options.nearest =
        cf_attr_choice(node, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    options.coordinates = cf_attr_choice(node, "coordinate_transformation_mode",
                                         "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                         "align_corners asymmetric tf_half_pixel_for_nn "
                                         "tf_crop_and_resize");
    options.cubic_coefficient = cf_attr_float(node, "cubic_coeff_a", -0.75);
    options.outside_value = cf_attr_float(node, "extrapolation_value", 0);
    options.antialias = cf_attr_flag(node, "antialias", false);
    options.exclude_outside = cf_attr_flag(node, "exclude_outside", false);
    resizing r = start_resizing(node);
    cf_reals scales = cf_input_reals(node, 2);
    cf_dims sizes = cf_input_ints(node, 3);
    if (scales.count && sizes.count)
        return cf_refuse(node, CF_ERR_ARGUMENT, "scales and sizes cannot both be given");
    if (!sizes.count) apply_scales(node, &r, scales);
    if (!sizes.count || apply_sizes(node, &r, sizes)) options.scales = r.scales;
    if (options.coordinates == CF_COORDINATES_CROP) {
        apply_region(node, &r, cf_input_reals(node, 1));
        options.region = r.region;
    }
    return resize(node, &r, &options);
}

/* Upsample, and Resize as it first was. */
static cf_tensor *import_upsample(cf_import *node) {
    resizing r = start_resizing(node);
    cf_resize_options options = CF_RESIZE_OPTIONS_INIT;
    if (cf_attr_choice(node, "mode", "nearest linear bilinear")) options.filter = CF_FILTER_LINEAR;
    options.nearest = CF_NEAREST_BY_SCALE;
    options.coordinates = CF_COORDINATES_ASYMMETRIC;
    options.scales = r.scales;
    double image[] = {1, 1, cf_attr_float(node, "height_scale", 1),
                      cf_attr_float(node, "width_scale", 1)};
    cf_reals scales = cf_has_input(node, 1)         ? cf_input_reals(node, 1)
                      : cf_has_attr(node, "scales") ? cf_attr_floats(node, "scales")
                                                    : (cf_reals){CF_COUNT(image), image};
    apply_scales(node, &r, scales);
    return resize(node, &r, &options);
}

static cf_tensor *import_grid_sample(cf_import *node) {
    /* Opset 20 renamed the modes. Either spelling means the same. */
    static const cf_filter filters[] = {CF_FILTER_LINEAR, CF_FILTER_LINEAR, CF_FILTER_NEAREST,
                                        CF_FILTER_CUBIC, CF_FILTER_CUBIC};
    int mode = cf_attr_choice(node, "mode", "linear bilinear nearest cubic bicubic");
    return cf_grid_sample(cf_input(node, 0), cf_input(node, 1), filters[mode],
                          cf_attr_choice(node, "padding_mode", "zeros border reflection"),
                          cf_attr_flag(node, "align_corners", false));
}

static cf_tensor *import_crop_and_resize(cf_import *node) {
    cf_dims size = cf_input_ints(node, 3);
    if (!expect_count(node, "crop_size", size.count, 2)) return NULL;
    bool nearest = cf_attr_choice(node, "mode", "bilinear nearest");
    return cf_crop_and_resize(cf_input(node, 0), cf_input(node, 1), cf_input(node, 2), size.at[0],
                              size.at[1], nearest ? CF_FILTER_NEAREST : CF_FILTER_LINEAR,
                              cf_attr_float(node, "extrapolation_value", 0));
}

static cf_tensor *import_affine_grid(cf_import *node) {
    cf_dims size = cf_input_ints(node, 1);
    if (size.count != 4 && size.count != 5)
        return cf_refuse(node, CF_ERR_SHAPE, "size has %d entries, not 4 or 5", size.count);
    if (!cf_expect_extents(node, 0, CF_DIMS(size.at[0], -1, -1))) return NULL;
    return cf_affine_grid(cf_input(node, 0), cf_dims_of(size.at + 2, size.count - 2),
                          cf_attr_flag(node, "align_corners", false));
}

// clang-format off
const cf_importer cf_resize_importers[] = {
    {"Upsample", 1, {1, 1}, 1, "height_scale:f! mode:s width_scale:f!", import_upsample, 0},
    {"Upsample", 7, {1, 1}, 1, "mode:s scales:F!", import_upsample, 0},
    {"Upsample", 9, {2, 2}, 1, "mode:s", import_upsample, 0},
    {"Resize", 10, {2, 2}, 1, "mode:s", import_upsample, 0},
    {"Resize", 11, {1, 4}, 1,
     "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:i "
     "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s", import_resize, 0},
    {"GridSample", 16, {2, 2}, 1, "align_corners:i mode:s padding_mode:s", import_grid_sample, 0},
    {"AffineGrid", 20, {2, 2}, 1, "align_corners:i", import_affine_grid, 0},
    {"com.microsoft.GridSample", 1, {2, 2}, 1, "align_corners:i mode:s padding_mode:s",
     import_grid_sample, 0},
    {"com.microsoft.CropAndResize", 1, {4, 4}, 1, "extrapolation_value:f mode:s",
     import_crop_and_resize, 0},
    {0},
};
// clang-format on
