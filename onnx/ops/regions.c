/* Pools over the regions that an object detector proposes. How much work a region takes depends on
 * its values, so these run on the host. */
#include "onnx/ops/effort.h"
#include "onnx/ops/operands.h"

#include <inttypes.h>
#include <math.h>

typedef double __attribute__((aligned(1))) unaligned_double;

/* Feature maps as [batch, height, width, channels], so that the loops over channels vectorise. */
typedef struct {
    const unaligned_double *data;
    int64_t batch, channels, height, width;
} feature_maps;

static bool read_maps(cf_import *node, feature_maps *maps) {
    if (!cf_expect_floats(node, 0, 4, 4)) return false;
    cf_tensor *x = cf_input(node, 0);
    *maps = (feature_maps){cf_host_data(node, converted(cf_move_axis(x, 1, 3), CF_F64)),
                           extent_of(x, 0), extent_of(x, 1), extent_of(x, 2), extent_of(x, 3)};
    if (cf_tensor_size(x) == 0) cf_refuse(node, CF_ERR_SHAPE, "the feature maps are empty");
    return !cf_import_failed(node);
}

static const unaligned_double *pixel(const feature_maps *maps, int64_t image, int64_t y,
                                     int64_t x) {
    return maps->data + ((image * maps->height + y) * maps->width + x) * maps->channels;
}

static bool check_image(cf_import *node, const feature_maps *maps, double image) {
    if (image >= 0 && image < (double)maps->batch) return true;
    cf_refuse(node, CF_ERR_VALUE, "a region is in image %g of %" PRId64, image, maps->batch);
    return false;
}

/* Zeros for `shape`, which is [regions, rows, columns, channels]. */
static double *pooled_values(cf_import *node, cf_dims shape) {
    return cf_scratch(node, (size_t)cf_product_of(shape), sizeof(double));
}

static cf_tensor *pooled_tensor(cf_import *node, cf_dims shape, const double *values) {
    cf_tensor *y = cf_from_data(cf_import_device(node), CF_F64, shape, values);
    return converted(cf_move_axis(y, 3, 1), cf_input_dtype(node, 0));
}

static void add_weighted(double *out, const unaligned_double *in, double weight, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out[i] += weight * in[i];
}

static void keep_largest(double *out, const unaligned_double *in, double weight, int64_t count,
                         bool first) {
    for (int64_t i = 0; i < count; i++)
        out[i] = first || weight * in[i] > out[i] ? weight * in[i] : out[i];
}

/* A pixel along one axis, and the weights that a bin's samples give it. Interpolation is separable,
 * so merging the samples bounds a bin's work by the pixels that it covers. */
typedef struct {
    int64_t at;
    double total, least, most;
} tap;

/* More samples than this along one axis of one region are taken for a damaged box. */
enum { MOST_SAMPLES = 1 << 14 };

/* The taps of a region along one axis. Those of bin b are from starts[b] up to starts[b + 1]. */
typedef struct {
    tap *taps;
    int64_t *starts;
    int64_t per_bin; /* Of samples. */
} sample_line;

/* Samples come in order, so a pixel that already has a tap has one of the bin's last two. */
static void add_tap(sample_line *line, int64_t bin, int64_t at, double weight) {
    int64_t *end = &line->starts[bin + 1];
    for (int64_t i = cf_max64(line->starts[bin], *end - 2); i < *end; i++) {
        tap *old = &line->taps[i];
        if (old->at < at) continue;
        *old =
            (tap){old->at, old->total + weight, fmin(old->least, weight), fmax(old->most, weight)};
        return;
    }
    line->taps[(*end)++] = (tap){at, weight, weight, weight};
}

/* A sample outside the image still counts, with a weight of zero. */
static void add_sample(sample_line *line, int64_t bin, float position, int64_t extent) {
    bool inside = position >= -1 && position <= (float)extent;
    double clamped = fmin(fmax(position, 0), (double)(extent - 1));
    int64_t low = (int64_t)clamped;
    double fraction = clamped - (double)low;
    add_tap(line, bin, low, inside ? 1 - fraction : 0);
    add_tap(line, bin, cf_min64(low + 1, extent - 1), inside ? fraction : 0);
}

/* A bin has at most two taps for each sample, and one for each pixel. */
static sample_line new_line(cf_import *node, int64_t bins, int64_t extent) {
    bins = cf_min64(bins, MOST_SAMPLES);
    int64_t taps = cf_min64(cf_product_of(CF_DIMS(bins, extent)), 2 * MOST_SAMPLES);
    return (sample_line){cf_scratch(node, (size_t)taps, sizeof(tap)),
                         cf_scratch(node, (size_t)bins + 1, sizeof(int64_t)), 0};
}

static bool place_samples(cf_import *node, double from, double to, int64_t bins, int64_t extent,
                          sample_line *line) {
    bool half_pixel = cf_opset(node) >= 16 && cf_attr_choice(node, "coordinate_transformation_mode",
                                                             "half_pixel output_half_pixel") == 0;
    float scale = (float)cf_attr_float(node, "spatial_scale", 1), shift = half_pixel ? 0.5f : 0;
    float start = (float)from * scale - shift, length = (float)to * scale - shift - start;
    float bin = (half_pixel ? length : fmaxf(length, 1)) / (float)bins;
    int64_t ratio = cf_attr_int(node, "sampling_ratio", 0);
    double wanted = ratio > 0 ? (double)ratio : fmax(ceilf(bin), 0);
    if (fmax(wanted, 1) * (double)bins > MOST_SAMPLES) {
        cf_refuse(node, CF_ERR_LIMIT, "a region needs more than %d samples a side", MOST_SAMPLES);
        return false;
    }
    line->per_bin = (int64_t)wanted;
    for (int64_t b = 0; b < bins; b++) {
        line->starts[b + 1] = line->starts[b];
        for (int64_t n = 0; n < line->per_bin; n++) {
            int64_t i = bin < 0 ? line->per_bin - 1 - n : n; /* A box may run backwards. */
            add_sample(line, b, start + (float)b * bin + ((float)i + 0.5f) * bin / (float)wanted,
                       extent);
        }
    }
    return true;
}

/* The standard's maximum is over the weighted corners, not over the interpolated samples. Returns
 * how many pixels it read. */
static int64_t pool_bin(const feature_maps *maps, int64_t image, const sample_line *lines,
                        int64_t row, int64_t column, bool maximum, double *out) {
    const int64_t *ys = lines[0].starts + row, *xs = lines[1].starts + column;
    double samples = (double)(lines[0].per_bin * lines[1].per_bin);
    for (int64_t i = ys[0]; i < ys[1]; i++)
        for (int64_t j = xs[0]; j < xs[1]; j++) {
            const tap *y = &lines[0].taps[i], *x = &lines[1].taps[j];
            const unaligned_double *in = pixel(maps, image, y->at, x->at);
            if (maximum) {
                keep_largest(out, in, y->most * x->most, maps->channels, i == ys[0] && j == xs[0]);
                keep_largest(out, in, y->least * x->least, maps->channels, false);
            } else {
                add_weighted(out, in, y->total * x->total / samples, maps->channels);
            }
        }
    return (ys[1] - ys[0]) * (xs[1] - xs[0]);
}

static cf_tensor *import_roi_align(cf_import *node) {
    feature_maps maps;
    cf_reals boxes = cf_input_reals(node, 1), images = cf_input_reals(node, 2);
    if (!read_maps(node, &maps) || !cf_expect_extents(node, 1, CF_DIMS(images.count, 4)))
        return NULL;
    int64_t rows = count_attr(node, "output_height", 1);
    int64_t columns = count_attr(node, "output_width", 1);
    bool maximum = cf_attr_choice(node, "mode", "avg max");
    cf_dims shape = CF_DIMS(images.count, rows, columns, maps.channels);
    double *values = pooled_values(node, shape), *out = values;
    sample_line lines[] = {new_line(node, rows, maps.height), new_line(node, columns, maps.width)};
    if (cf_import_failed(node)) return NULL;
    int64_t spent = 0;
    for (int region = 0; region < images.count; region++) {
        const double *box = boxes.at + 4 * region;
        if (!check_image(node, &maps, images.at[region]) ||
            !place_samples(node, box[1], box[3], rows, maps.height, &lines[0]) ||
            !place_samples(node, box[0], box[2], columns, maps.width, &lines[1]))
            return NULL;
        int64_t samples = lines[0].per_bin + lines[1].per_bin;
        for (int64_t bin = 0; bin < rows * columns; bin++, out += maps.channels) {
            int64_t pixels = pool_bin(&maps, (int64_t)images.at[region], lines, bin / columns,
                                      bin % columns, maximum, out);
            if (!cf_spend(node, &spent, samples + pixels * maps.channels)) return NULL;
        }
    }
    return pooled_tensor(node, shape, values);
}

typedef struct {
    int64_t start, end;
} pixel_range;

static pixel_range bin_range(double from, double to, float scale, int64_t bin, int64_t bins,
                             int64_t extent) {
    float start = roundf((float)from * scale);
    float size = fmaxf(roundf((float)to * scale) - start + 1, 1) / (float)bins;
    double ends[] = {start + floorf((float)bin * size), start + ceilf((float)(bin + 1) * size)};
    for (int i = 0; i < 2; i++)
        ends[i] = fmin(fmax(ends[i], 0), (double)extent);
    return (pixel_range){(int64_t)ends[0], (int64_t)ends[1]};
}

static void pool_range(const feature_maps *maps, int64_t image, pixel_range ys, pixel_range xs,
                       double *out) {
    for (int64_t y = ys.start; y < ys.end; y++)
        for (int64_t x = xs.start; x < xs.end; x++)
            keep_largest(out, pixel(maps, image, y, x), 1, maps->channels,
                         y == ys.start && x == xs.start);
}

static cf_tensor *import_max_roi_pool(cf_import *node) {
    feature_maps maps;
    cf_reals boxes = cf_input_reals(node, 1);
    cf_dims pooled = cf_attr_ints(node, "pooled_shape");
    if (pooled.count != 2) return cf_refuse(node, CF_ERR_SHAPE, "pooled_shape needs 2 entries");
    if (!read_maps(node, &maps) || !cf_expect_extents(node, 1, CF_DIMS(-1, 5))) return NULL;
    int64_t rows = cf_bounded(node, "pooled_shape", pooled.at[0], 1);
    int64_t columns = cf_bounded(node, "pooled_shape", pooled.at[1], 1);
    float scale = (float)cf_attr_float(node, "spatial_scale", 1);
    cf_dims shape = CF_DIMS(boxes.count / 5, rows, columns, maps.channels);
    double *values = pooled_values(node, shape), *out = values;
    if (cf_import_failed(node)) return NULL;
    int64_t spent = 0;
    for (int start = 0; start < boxes.count; start += 5) {
        const double *box = boxes.at + start + 1;
        if (!check_image(node, &maps, boxes.at[start])) return NULL;
        for (int64_t bin = 0; bin < rows * columns; bin++, out += maps.channels) {
            pixel_range ys = bin_range(box[1], box[3], scale, bin / columns, rows, maps.height);
            pixel_range xs = bin_range(box[0], box[2], scale, bin % columns, columns, maps.width);
            pool_range(&maps, (int64_t)boxes.at[start], ys, xs, out);
            if (!cf_spend(node, &spent, (ys.end - ys.start) * (xs.end - xs.start) * maps.channels))
                return NULL;
        }
    }
    return pooled_tensor(node, shape, values);
}

#define ROI_ALIGN "mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f"

const cf_importer cf_region_importers[] = {
    {"RoiAlign", 10, {3, 3}, 1, ROI_ALIGN, import_roi_align, 0},
    {"RoiAlign", 16, {3, 3}, 1, ROI_ALIGN " coordinate_transformation_mode:s", import_roi_align, 0},
    {"MaxRoiPool", 1, {2, 2}, 1, "pooled_shape:I! spatial_scale:f", import_max_roi_pool, 0},
    {0},
};
