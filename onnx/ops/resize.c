/* Resize and Upsample. Interpolation is separable, so each axis is resized in turn, through a table
 * of taps made on the host. Coordinates are f32, as in ONNX Runtime and PyTorch: that decides which
 * neighbour a near tie goes to. */
#include "onnx/ops/operands.h"

#include <math.h>

typedef enum { NEAREST, LINEAR, CUBIC } filter_kind;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, TOWARD_DETAIL } rounding_rule;
typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP
} coordinate_rule;

typedef struct {
    filter_kind filter;
    rounding_rule rounding;
    coordinate_rule coordinates;
    double cubic_coefficient, outside_value;
    bool antialias, exclude_outside;
} resize_method;

typedef struct {
    int axis;
    int64_t from, to;
    float scale;
    float crop_start, crop_end;
} axis_change;

static float source_position(const resize_method *method, const axis_change *change,
                             int64_t index) {
    float x = (float)index, last = (float)(change->from - 1);
    float centred = (x + 0.5f) / change->scale - 0.5f;
    switch (method->coordinates) {
    case HALF_PIXEL: return centred;
    case HALF_PIXEL_SYMMETRIC:
        return centred + ((float)change->from - (float)change->to / change->scale) / 2;
    case PYTORCH_HALF_PIXEL: return change->to > 1 ? centred : 0;
    case ALIGN_CORNERS: return change->to > 1 ? x * last / (float)(change->to - 1) : 0;
    case ASYMMETRIC: return x / change->scale;
    case TF_HALF_PIXEL: return (x + 0.5f) / change->scale;
    default:
        if (change->to == 1) return (change->crop_start + change->crop_end) / 2 * last;
        return change->crop_start * last +
               x * (change->crop_end - change->crop_start) * last / (float)(change->to - 1);
    }
}

/* Also makes NaN, from a bad region, a position. */
static double within(double position, double low, double high) {
    return fmin(fmax(position, low), high);
}

static int64_t nearest_index(const resize_method *method, const axis_change *change,
                             int64_t index) {
    double x = within(source_position(method, change, index), 0, (double)(change->from - 1));
    switch (method->rounding) {
    case PREFER_FLOOR: return (int64_t)ceil(x - 0.5);
    case PREFER_CEIL: return (int64_t)floor(x + 0.5);
    case FLOOR: return (int64_t)x;
    case CEIL: return (int64_t)ceil(x);
    default: return (int64_t)(change->scale < 1 ? ceil(x) : x);
    }
}

static cf_tensor *resize_nearest(cf_import *node, const resize_method *method,
                                 const axis_change *change, cf_tensor *x) {
    int64_t *sources = cf_scratch(node, (size_t)change->to, sizeof *sources);
    if (!sources) return NULL;
    int64_t times = change->to / change->from;
    bool repeats = times * change->from == change->to;
    for (int64_t i = 0; i < change->to; i++) {
        sources[i] = nearest_index(method, change, i);
        repeats = repeats && sources[i] == i / times;
    }
    int axis = change->axis;
    if (repeats) /* Then it is a view. */
        return merge_axes(cf_repeat_dim(insert_axis(x, axis + 1), axis + 1, times), axis, axis + 2);
    return cf_select(x, axis,
                     cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(change->to), sources));
}

static double filter_weight(const resize_method *method, double distance) {
    double d = fabs(distance), a = method->cubic_coefficient;
    if (method->filter == LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static cf_tensor *resize_filtered(cf_import *node, const resize_method *method,
                                  const axis_change *change, cf_tensor *x) {
    /* Antialiasing widens the filter by as much as the axis shrinks. */
    double narrowing = method->antialias ? fmin(change->scale, 1) : 1;
    int64_t reach = (int64_t)ceil((method->filter == LINEAR ? 1 : 2) / narrowing);
    int64_t taps = 2 * reach, count = change->to, last = change->from - 1;
    size_t entries = (size_t)cf_product_of(CF_DIMS(taps, count));
    int64_t *sources = cf_scratch(node, entries, sizeof *sources);
    double *weights = cf_scratch(node, entries, sizeof *weights);
    if (!sources || !weights) return NULL;
    for (int64_t i = 0; i < count; i++) {
        double position = within(source_position(method, change, i), -1, (double)change->from);
        int64_t first = (int64_t)floor(position) - reach + 1;
        double total = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t source = first + tap, clamped = cf_min64(cf_max64(source, 0), last);
            double weight = filter_weight(method, ((double)source - position) * narrowing);
            if (method->exclude_outside && source != clamped) weight = 0;
            sources[tap * count + i] = clamped;
            total += weights[tap * count + i] = weight;
        }
        for (int64_t tap = 0; tap < taps && total != 0; tap++)
            weights[tap * count + i] /= total;
    }
    cf_device *device = cf_import_device(node);
    dim_list shape = {2, {taps, count}};
    cf_tensor *indices = cf_from_data(device, CF_I64, as_dims(&shape), sources);
    for (int axis = change->axis + 1; axis < rank_of(x); axis++)
        append(&shape, 1);
    cf_tensor *factors = cast_like(cf_from_data(device, CF_F64, as_dims(&shape), weights), x);
    return cf_sum(cf_mul(cf_select(x, change->axis, indices), factors), CF_DIMS(change->axis),
                  false);
}

/* Fills in what a crop takes from beyond the image. */
static cf_tensor *extrapolate(cf_import *node, const resize_method *method,
                              const axis_change *change, cf_tensor *y) {
    bool *outside = cf_scratch(node, (size_t)change->to, sizeof *outside);
    if (!outside) return NULL;
    for (int64_t i = 0; i < change->to; i++) {
        float position = source_position(method, change, i);
        outside[i] = position < 0 || position > (float)(change->from - 1);
    }
    cf_device *device = cf_import_device(node);
    cf_tensor *mask = cf_from_data(device, CF_BOOL, CF_DIMS(change->to), outside);
    cf_tensor *value = cf_full(device, CF_F64, CF_NO_DIMS, cf_float(method->outside_value));
    return cf_where(cf_along_axis(mask, change->axis, rank_of(y)), cast_like(value, y), y);
}

static cf_tensor *resize_axis(cf_import *node, const resize_method *method,
                              const axis_change *change, cf_tensor *x) {
    bool crops =
        method->coordinates == TF_CROP && (change->crop_start != 0 || change->crop_end != 1);
    if (change->from == change->to && change->scale == 1 && !crops) return x;
    if (change->to == 0) return part_of(x, change->axis, 0, 0);
    if (change->from == 0)
        return cf_refuse(node, CF_ERR_SHAPE, "axis %d is empty, and cannot grow", change->axis);
    x = method->filter == NEAREST ? resize_nearest(node, method, change, x)
                                  : resize_filtered(node, method, change, widened(x));
    return crops ? extrapolate(node, method, change, x) : x;
}

static cf_tensor *resize(cf_import *node, const resize_method *method, const axis_change *changes,
                         int count) {
    if (cf_import_failed(node)) return NULL;
    cf_tensor *input = cf_input(node, 0), *x = input;
    /* Picking along an inner axis costs more an element, so it goes where the tensor is smaller. */
    for (int i = 0; i < count; i++)
        if (changes[i].to < changes[i].from) x = resize_axis(node, method, &changes[i], x);
    for (int i = count - 1; i >= 0; i--)
        if (changes[i].to >= changes[i].from) x = resize_axis(node, method, &changes[i], x);
    bool to_integer =
        cf_tensor_dtype(x) != cf_tensor_dtype(input) && !cf_dtype_is_float(cf_tensor_dtype(input));
    return cast_like(to_integer ? cf_round(x) : x, input);
}

static void change_by_scales(cf_import *node, axis_change *changes, int count, cf_reals scales) {
    if (scales.count != count) {
        cf_refuse(node, CF_ERR_SHAPE, "there are %d scales for %d axes", scales.count, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        axis_change *change = &changes[i];
        change->scale = (float)scales.at[i];
        float span = change->scale * (float)change->from;
        if (!(change->scale > 0 && span < 0x1p31f)) {
            cf_refuse(node, CF_ERR_VALUE, "the scale %g is out of range", scales.at[i]);
            return;
        }
        change->to = change->scale == 1 ? change->from : (int64_t)span;
    }
}

static void change_to_sizes(cf_import *node, axis_change *changes, int count, cf_dims sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = cf_attr_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (sizes.count != count) {
        cf_refuse(node, CF_ERR_SHAPE, "there are %d sizes for %d axes", sizes.count, count);
        return;
    }
    float common = NAN;
    for (int i = 0; i < count; i++) {
        axis_change *change = &changes[i];
        change->to = cf_bounded(node, "a size", sizes.at[i], 0);
        change->scale = change->from ? (float)change->to / (float)change->from : 1;
        common = policy == NOT_LARGER ? fminf(common, change->scale) : fmaxf(common, change->scale);
    }
    for (int i = 0; i < count; i++) {
        axis_change *change = &changes[i];
        if (policy != STRETCH) {
            change->scale = common;
            int64_t size = (int64_t)fmin(roundf(common * (float)change->from), 0x1p31);
            change->to = cf_bounded(node, "a size", size, 0);
        }
    }
}

/* Returns how many axes may change. */
static int list_axes(cf_import *node, axis_change *changes) {
    cf_dims shape = cf_input_shape(node, 0);
    dim_list axes = cf_axes_or_all(node, cf_attr_ints(node, "axes"), shape.count);
    for (int i = 0; i < axes.count; i++)
        changes[i] = (axis_change){.axis = (int)axes.at[i], .from = shape.at[axes.at[i]]};
    return axes.count;
}

static cf_tensor *import_resize(cf_import *node) {
    resize_method method = {
        .filter = cf_attr_choice(node, "mode", "nearest linear cubic"),
        .rounding =
            cf_attr_choice(node, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
        .coordinates = cf_attr_choice(node, "coordinate_transformation_mode",
                                      "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                      "align_corners asymmetric tf_half_pixel_for_nn "
                                      "tf_crop_and_resize"),
        .cubic_coefficient = cf_attr_float(node, "cubic_coeff_a", -0.75),
        .outside_value = cf_attr_float(node, "extrapolation_value", 0),
        .antialias = cf_attr_flag(node, "antialias", false),
        .exclude_outside = cf_attr_flag(node, "exclude_outside", false),
    };
    axis_change changes[CF_MAX_RANK];
    int count = list_axes(node, changes);
    cf_reals scales = cf_input_reals(node, 2);
    cf_dims sizes = cf_input_ints(node, 3);
    if (scales.count && sizes.count)
        return cf_refuse(node, CF_ERR_ARGUMENT, "scales and sizes cannot both be given");
    if (sizes.count)
        change_to_sizes(node, changes, count, sizes);
    else
        change_by_scales(node, changes, count, scales);
    if (method.coordinates == TF_CROP) {
        cf_reals region = cf_input_reals(node, 1);
        if (region.count != 2 * count)
            return cf_refuse(node, CF_ERR_SHAPE, "roi has %d entries, not %d", region.count,
                             2 * count);
        for (int i = 0; i < count; i++) {
            changes[i].crop_start = (float)region.at[i];
            changes[i].crop_end = (float)region.at[count + i];
        }
    }
    return resize(node, &method, changes, count);
}

/* Upsample, and Resize as it first was. */
static cf_tensor *import_upsample(cf_import *node) {
    resize_method method = {
        .filter = cf_attr_choice(node, "mode", "nearest linear bilinear") ? LINEAR : NEAREST,
        .rounding = TOWARD_DETAIL,
        .coordinates = ASYMMETRIC,
    };
    double image[] = {1, 1, cf_attr_float(node, "height_scale", 1),
                      cf_attr_float(node, "width_scale", 1)};
    cf_reals scales = cf_has_input(node, 1)         ? cf_input_reals(node, 1)
                      : cf_has_attr(node, "scales") ? cf_attr_floats(node, "scales")
                                                    : (cf_reals){CF_COUNT(image), image};
    axis_change changes[CF_MAX_RANK];
    int count = list_axes(node, changes);
    change_by_scales(node, changes, count, scales);
    return resize(node, &method, changes, count);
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
    {0},
};
// clang-format on
