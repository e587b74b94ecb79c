/* The ops of object detectors that work on boxes. How much work a box takes depends on its values,
 * so these run on the host. */
#include "onnx/ops/operands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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

/* One sample along one axis: its two pixels, with weights of zero if it is outside. */
typedef struct {
    int64_t at[2];
    double weight[2];
} neighbours;

/* The samples of a region along one axis, `per_bin` for each of its bins. */
typedef struct {
    neighbours *samples;
    int64_t per_bin;
} sample_line;

/* More samples than this along one axis of one region are taken for a damaged box. */
enum { MOST_SAMPLES = 1 << 14 };

static neighbours neighbours_of(float position, int64_t extent) {
    if (!(position >= -1 && position <= (float)extent)) return (neighbours){0};
    double clamped = fmin(fmax(position, 0), (double)(extent - 1));
    int64_t low = (int64_t)clamped;
    double fraction = clamped - (double)low;
    return (neighbours){{low, cf_min64(low + 1, extent - 1)}, {1 - fraction, fraction}};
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
    if (wanted * (double)bins > MOST_SAMPLES) {
        cf_refuse(node, CF_ERR_LIMIT, "a region needs more than %d samples a side", MOST_SAMPLES);
        return false;
    }
    line->per_bin = (int64_t)wanted;
    for (int64_t b = 0; b < bins; b++)
        for (int64_t i = 0; i < line->per_bin; i++)
            line->samples[b * line->per_bin + i] = neighbours_of(
                start + (float)b * bin + ((float)i + 0.5f) * bin / (float)wanted, extent);
    return true;
}

/* The standard's maximum is over the weighted corners, not over the interpolated samples. */
static void pool_bin(const feature_maps *maps, int64_t image, const sample_line *lines, int64_t row,
                     int64_t column, bool maximum, double *out) {
    int64_t across = lines[1].per_bin, count = lines[0].per_bin * across;
    for (int64_t sample = 0; sample < count; sample++) {
        const neighbours *y = &lines[0].samples[row * lines[0].per_bin + sample / across];
        const neighbours *x = &lines[1].samples[column * across + sample % across];
        for (int corner = 0; corner < 4; corner++) {
            const unaligned_double *in = pixel(maps, image, y->at[corner / 2], x->at[corner % 2]);
            double weight = y->weight[corner / 2] * x->weight[corner % 2];
            if (maximum)
                keep_largest(out, in, weight, maps->channels, sample == 0 && corner == 0);
            else
                add_weighted(out, in, weight / (double)count, maps->channels);
        }
    }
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
    neighbours *samples = cf_scratch(node, 2 * MOST_SAMPLES, sizeof *samples);
    if (cf_import_failed(node)) return NULL;
    sample_line lines[] = {{samples, 0}, {samples + MOST_SAMPLES, 0}};
    for (int region = 0; region < images.count; region++) {
        const double *box = boxes.at + 4 * region;
        if (!check_image(node, &maps, images.at[region]) ||
            !place_samples(node, box[1], box[3], rows, maps.height, &lines[0]) ||
            !place_samples(node, box[0], box[2], columns, maps.width, &lines[1]))
            return NULL;
        for (int64_t bin = 0; bin < rows * columns; bin++, out += maps.channels)
            pool_bin(&maps, (int64_t)images.at[region], lines, bin / columns, bin % columns,
                     maximum, out);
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
    for (int start = 0; start < boxes.count; start += 5) {
        const double *box = boxes.at + start + 1;
        if (!check_image(node, &maps, boxes.at[start])) return NULL;
        for (int64_t bin = 0; bin < rows * columns; bin++, out += maps.channels)
            pool_range(&maps, (int64_t)boxes.at[start],
                       bin_range(box[1], box[3], scale, bin / columns, rows, maps.height),
                       bin_range(box[0], box[2], scale, bin % columns, columns, maps.width), out);
    }
    return pooled_tensor(node, shape, values);
}

typedef struct {
    float score, low[2], high[2];
    int64_t index;
} candidate;

static candidate candidate_of(const double *box, bool centred, double score, int64_t index) {
    candidate c = {.score = (float)score, .index = index};
    for (int axis = 0; axis < 2; axis++) {
        float a = (float)box[axis], b = (float)box[axis + 2];
        c.low[axis] = centred ? a - b / 2 : fminf(a, b);
        c.high[axis] = centred ? a + b / 2 : fmaxf(a, b);
    }
    return c;
}

static int by_falling_score(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool overlaps(const candidate *a, const candidate *b, float threshold) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
        area_a *= a->high[axis] - a->low[axis];
        area_b *= b->high[axis] - b->low[axis];
    }
    return shared > 0 && shared / (area_a + area_b - shared) > threshold;
}

/* Moves the candidates that survive to the front, best first, and counts them. */
static int64_t suppress(candidate *candidates, int64_t count, int64_t most, float threshold) {
    qsort(candidates, (size_t)count, sizeof *candidates, by_falling_score);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < most; i++) {
        int64_t rival = 0;
        while (rival < kept && !overlaps(&candidates[rival], &candidates[i], threshold))
            rival++;
        if (rival == kept) candidates[kept++] = candidates[i];
    }
    return kept;
}

static cf_tensor *import_non_max_suppression(cf_import *node) {
    if (!cf_expect_floats(node, 1, 3, 3)) return NULL;
    const int64_t *shape = cf_input_shape(node, 1).at;
    int64_t classes = shape[1], count = shape[2];
    cf_expect_extents(node, 0, CF_DIMS(shape[0], count, 4));
    cf_reals boxes = cf_input_reals(node, 0), scores = cf_input_reals(node, 1);
    int64_t most = cf_min64(cf_max64(cf_input_int(node, 2, 0), 0), count);
    float overlap = (float)cf_input_real(node, 3, 0);
    double least_score = cf_input_real(node, 4, -INFINITY);
    bool centred = cf_attr_flag(node, "center_point_box", false);
    if (!(overlap >= 0 && overlap <= 1))
        return cf_refuse(node, CF_ERR_VALUE, "iou_threshold is %g, outside 0 to 1", overlap);
    int64_t lists = count ? scores.count / count : 0, found = 0;
    candidate *candidates = cf_scratch(node, lists ? (size_t)count : 0, sizeof *candidates);
    int64_t(*selected)[3] = cf_scratch(node, (size_t)(lists * most), sizeof *selected);
    if (cf_import_failed(node)) return NULL;
    for (int64_t list = 0; list < lists; list++) {
        int64_t image = list / classes, eligible = 0;
        for (int64_t i = 0; i < count; i++)
            if (scores.at[list * count + i] > least_score)
                candidates[eligible++] = candidate_of(boxes.at + 4 * (image * count + i), centred,
                                                      scores.at[list * count + i], i);
        int64_t kept = suppress(candidates, eligible, most, overlap);
        for (int64_t i = 0; i < kept; i++)
            memcpy(selected[found++], (int64_t[]){image, list % classes, candidates[i].index},
                   sizeof *selected);
    }
    return cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(found, 3), selected);
}

#define ROI_ALIGN "mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f"

const cf_importer cf_detection_importers[] = {
    {"RoiAlign", 10, {3, 3}, 1, ROI_ALIGN, import_roi_align, 0},
    {"RoiAlign", 16, {3, 3}, 1, ROI_ALIGN " coordinate_transformation_mode:s", import_roi_align, 0},
    {"MaxRoiPool", 1, {2, 2}, 1, "pooled_shape:I! spatial_scale:f", import_max_roi_pool, 0},
    {"NonMaxSuppression", 10, {2, 5}, 1, "center_point_box:i", import_non_max_suppression, 0},
    {0},
};
