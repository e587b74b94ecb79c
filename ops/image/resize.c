/* Interpolation is separable, so each axis is resized in turn, through a table of taps made on the
 * host. Coordinates are f32, as in ONNX Runtime and PyTorch: that decides which neighbour a near
 * tie goes to. */
#include "ops/host.h"

#include <math.h>

typedef struct {
    int axis;
    int64_t from, to;
    float scale;
    float crop_start, crop_end;
} axis_change;

static float source_position(const cf_resize_options *method, const axis_change *change,
                             int64_t index) {
    float x = (float)index, last = (float)(change->from - 1);
    float centred = (x + 0.5f) / change->scale - 0.5f;
    switch (method->coordinates) {
    case CF_COORDINATES_HALF_PIXEL: return centred;
    case CF_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return centred + ((float)change->from - (float)change->to / change->scale) / 2;
    case CF_COORDINATES_PYTORCH_HALF_PIXEL: return change->to > 1 ? centred : 0;
    case CF_COORDINATES_ALIGN_CORNERS:
        return change->to > 1 ? x * last / (float)(change->to - 1) : 0;
    case CF_COORDINATES_ASYMMETRIC: return x / change->scale;
    case CF_COORDINATES_TF_HALF_PIXEL: return (x + 0.5f) / change->scale;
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

static int64_t nearest_index(const cf_resize_options *method, const axis_change *change,
                             int64_t index) {
    double x = within(source_position(method, change, index), 0, (double)(change->from - 1));
    switch (method->nearest) {
    case CF_NEAREST_TIE_DOWN: return (int64_t)ceil(x - 0.5);
    case CF_NEAREST_TIE_UP: return (int64_t)floor(x + 0.5);
    case CF_NEAREST_FLOOR: return (int64_t)x;
    case CF_NEAREST_CEIL: return (int64_t)ceil(x);
    default: return (int64_t)(change->scale < 1 ? ceil(x) : x);
    }
}

static cf_tensor *resize_nearest(const cf_resize_options *method, const axis_change *change,
                                 cf_tensor *x) {
    int64_t *sources;
    cf_tensor *indices = cf_table(x->device, CF_I64, CF_DIMS(change->to), &sources);
    if (!sources) return indices;
    int64_t times = change->to / change->from;
    bool repeats = times * change->from == change->to, even = !repeats && change->to > 1;
    for (int64_t i = 0; i < change->to; i++) {
        sources[i] = nearest_index(method, change, i);
        even = even && (i == 0 || (sources[i] > sources[0] &&
                                   sources[i] - sources[i - 1] == sources[1] - sources[0]));
        repeats = repeats && sources[i] == i / times;
    }
    int axis = change->axis;
    /* These two are views. */
    if (even)
        return cf_slice(x, axis, sources[0], sources[change->to - 1] + 1, sources[1] - sources[0]);
    if (repeats)
        return merge_axes(cf_repeat_dim(insert_axis(x, axis + 1), axis + 1, times), axis, axis + 2);
    return cf_select(x, axis, indices);
}

static double filter_weight(const cf_resize_options *method, double distance) {
    double d = fabs(distance), a = method->cubic_coefficient;
    if (method->filter == CF_FILTER_LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static cf_tensor *resize_filtered(const cf_resize_options *method, const axis_change *change,
                                  cf_tensor *x) {
    /* Antialiasing widens the filter by as much as the axis shrinks. */
    double narrowing = method->antialias ? fmin(change->scale, 1) : 1;
    double support = method->filter == CF_FILTER_LINEAR ? 1 : 2;
    int64_t reach = (int64_t)fmin(ceil(support / narrowing), 0x1p56);
    int64_t taps = 2 * reach, count = change->to, last = change->from - 1, *sources;
    double *weights;
    dim_list shape = {2, {taps, count}};
    cf_tensor *indices = cf_table(x->device, CF_I64, as_dims(&shape), &sources);
    if (!sources) return indices;
    for (int axis = change->axis + 1; axis < rank_of(x); axis++)
        append(&shape, 1);
    cf_tensor *table = cf_table(x->device, CF_F64, as_dims(&shape), &weights);
    if (!weights) return table;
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
    x = cf_working_float(x);
    return cf_sum(cf_mul(cf_select(x, change->axis, indices), cf_as_like(table, x)),
                  CF_DIMS(change->axis), false);
}

/* Fills in what a crop takes from beyond the image. */
static cf_tensor *extrapolate(const cf_resize_options *method, const axis_change *change,
                              cf_tensor *y) {
    bool *outside;
    cf_tensor *mask = cf_table(y->device, CF_BOOL, CF_DIMS(change->to), &outside);
    if (!outside) return mask;
    for (int64_t i = 0; i < change->to; i++) {
        float position = source_position(method, change, i);
        outside[i] = position < 0 || position > (float)(change->from - 1);
    }
    cf_tensor *value = cf_full(y->device, CF_F64, CF_NO_DIMS, cf_float(method->outside_value));
    return cf_where(cf_along_axis(mask, change->axis, rank_of(y)), cf_as_like(value, y), y);
}

static cf_tensor *resize_axis(const cf_resize_options *method, const axis_change *change,
                              cf_tensor *x) {
    bool crops = change->crop_start != 0 || change->crop_end != 1;
    if (x->status != CF_OK || (change->from == change->to && change->scale == 1 && !crops))
        return x;
    if (change->to == 0) return part_of(x, change->axis, 0, 0);
    if (change->from == 0)
        return cf_poison(CF_ERR_SHAPE, "resize: axis %d is empty, and cannot grow", change->axis);
    x = method->filter == CF_FILTER_NEAREST ? resize_nearest(method, change, x)
                                            : resize_filtered(method, change, x);
    return crops && x->status == CF_OK ? extrapolate(method, change, x) : x;
}

static axis_change change_of(const cf_resize_options *method, cf_dims from, cf_dims to, int axis) {
    axis_change change = {axis, from.at[axis], to.at[axis], .scale = 1, .crop_end = 1};
    if (method->scales)
        change.scale = (float)method->scales[axis];
    else if (change.from)
        change.scale = (float)change.to / (float)change.from;
    if (method->region) {
        change.crop_start = (float)method->region[axis];
        change.crop_end = (float)method->region[from.count + axis];
    }
    return change;
}

CF_IN_FLOAT_MODE static cf_tensor *resize(cf_tensor *input, cf_dims shape,
                                          const cf_resize_options *method) {
    axis_change changes[CF_MAX_RANK];
    for (int i = 0; i < shape.count; i++)
        changes[i] = change_of(method, input->shape, shape, i);
    /* Picking along an inner axis costs more an element, so it goes where the tensor is smaller. */
    cf_tensor *x = input;
    for (int i = 0; i < shape.count; i++)
        if (changes[i].to < changes[i].from) x = resize_axis(method, &changes[i], x);
    for (int i = shape.count - 1; i >= 0; i--)
        if (changes[i].to >= changes[i].from) x = resize_axis(method, &changes[i], x);
    bool to_integer = x->dtype != input->dtype && !cf_is_float(input->dtype);
    return cf_as(to_integer ? cf_round(x) : x, input->dtype);
}

static cf_status check(cf_tensor *x, cf_dims shape, const cf_resize_options *method) {
    const char *name = "resize";
    unsigned takes = method->filter == CF_FILTER_NEAREST ? CF_TAKES_ANY : CF_TAKES_NO_STRING;
    CF_TRY(cf_check_list(name, "extents", shape));
    CF_TRY(cf_check_operand(name, "the input", x, takes, shape.count, shape.count));
    CF_TRY(cf_check_new(name, x->device, x->dtype, shape, takes));
    CF_TRY(cf_check_range(name, "the filter", method->filter, 0, CF_FILTER_CUBIC));
    CF_TRY(cf_check_range(name, "the rule for coordinates", method->coordinates, 0,
                          CF_COORDINATES_CROP));
    CF_TRY(
        cf_check_range(name, "the rule for the nearest", method->nearest, 0, CF_NEAREST_BY_SCALE));
    if (method->region && method->coordinates != CF_COORDINATES_CROP)
        return cf_fail(CF_ERR_ARGUMENT, "%s: a region needs the coordinates of a crop", name);
    for (int i = 0; method->scales && i < shape.count; i++)
        if (!((float)method->scales[i] > 0 && isfinite((float)method->scales[i])))
            return cf_fail(CF_ERR_VALUE, "%s: the scale %g is out of range", name,
                           method->scales[i]);
    return CF_OK;
}

cf_tensor *cf_resize(cf_tensor *x, cf_dims shape, const cf_resize_options *options) {
    cf_resize_options method = CF_RESIZE_OPTIONS_INIT;
    cf_composite op = cf_composite_begin();
    if (cf_read_options("resize", &method, options,
                        CF_SIZE_THROUGH(cf_resize_options, outside_value)) != CF_OK ||
        check(x, shape, &method) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, resize(x, shape, &method));
}
