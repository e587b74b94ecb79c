/* Pools over the regions that an object detector proposes. How much work a region takes depends on
 * its values, so these run on the host. */
#include "ops/host.h"

#include <inttypes.h>
#include <math.h>

/* Feature maps as [batch, height, width, channels], so that the loops over channels vectorise. */
typedef struct {
    const cf_unaligned_double *data;
    int64_t batch, channels, height, width;
} feature_maps;

/* The operands of a pool, evaluated, and its result as [regions, rows, columns, channels]. */
typedef struct {
    feature_maps maps;
    const cf_unaligned_double *boxes, *images;
    int64_t count, rows, columns;
    cf_tensor *result;
    double *values;
} region_pooling;

static cf_status check(const char *name, const region_pooling *p, cf_tensor *x, cf_tensor *boxes,
                       cf_tensor *images) {
    CF_TRY(cf_check_operand(name, "the feature maps", x, CF_TAKES_FLOAT, 4, 4));
    CF_TRY(cf_check_shaped(name, "the boxes", boxes, CF_TAKES_NUMBERS, CF_DIMS(-1, 4)));
    CF_TRY(cf_check_shaped(name, "the images", images, CF_TAKES_NUMBERS, extents_of(boxes, 0, 1)));
    CF_TRY(cf_check_range(name, "the number of rows", p->rows, 1, INT32_MAX));
    CF_TRY(cf_check_range(name, "the number of columns", p->columns, 1, INT32_MAX));
    return x->size ? CF_OK : cf_fail(CF_ERR_SHAPE, "%s: the feature maps are empty", name);
}

static cf_status start_pooling(const char *name, region_pooling *p, cf_tensor *x, cf_tensor *boxes,
                               cf_tensor *images) {
    CF_TRY(check(name, p, x, boxes, images));
    p->count = images->size;
    p->maps =
        (feature_maps){NULL, extent_of(x, 0), extent_of(x, 1), extent_of(x, 2), extent_of(x, 3)};
    CF_TRY(cf_read_doubles(cf_move_axis(x, 1, 3), &p->maps.data));
    CF_TRY(cf_read_doubles(boxes, &p->boxes));
    CF_TRY(cf_read_doubles(images, &p->images));
    for (int64_t i = 0; i < p->count; i++)
        if (!(p->images[i] >= 0 && p->images[i] < (double)p->maps.batch))
            return cf_fail(CF_ERR_VALUE, "%s: a region is in image %g of %" PRId64, name,
                           p->images[i], p->maps.batch);
    cf_dims shape = CF_DIMS(p->count, p->rows, p->columns, p->maps.channels);
    p->result = cf_table(x->device, CF_F64, shape, &p->values);
    return cf_tensor_status(p->result);
}

static const cf_unaligned_double *pixel(const feature_maps *maps, int64_t image, int64_t y,
                                        int64_t x) {
    return maps->data + ((image * maps->height + y) * maps->width + x) * maps->channels;
}

static void add_weighted(double *out, const cf_unaligned_double *in, double weight, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out[i] += weight * in[i];
}

static void keep_largest(double *out, const cf_unaligned_double *in, double weight, int64_t count,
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
static cf_status start_line(cf_device *device, int64_t bins, int64_t extent, sample_line *line) {
    bins = cf_min64(bins, MOST_SAMPLES);
    int64_t taps = cf_min64(cf_product_of(CF_DIMS(bins, extent)), 2 * MOST_SAMPLES);
    line->taps = cf_scope_memory(device, taps, sizeof(tap));
    line->starts = line->taps ? cf_scope_memory(device, bins + 1, sizeof(int64_t)) : NULL;
    return line->starts ? CF_OK : CF_ERR_MEMORY;
}

static cf_status place_samples(const cf_roi_options *how, double from, double to, int64_t bins,
                               int64_t extent, sample_line *line) {
    float scale = (float)how->spatial_scale, shift = how->half_pixel ? 0.5f : 0;
    float start = (float)from * scale - shift, length = (float)to * scale - shift - start;
    float bin = (how->half_pixel ? length : fmaxf(length, 1)) / (float)bins;
    double wanted = how->samples > 0 ? (double)how->samples : fmax(ceilf(bin), 0);
    if (fmax(wanted, 1) * (double)bins > MOST_SAMPLES)
        return cf_fail(CF_ERR_LIMIT, "roi_align: a region needs more than %d samples a side",
                       MOST_SAMPLES);
    line->per_bin = (int64_t)wanted;
    for (int64_t b = 0; b < bins; b++) {
        line->starts[b + 1] = line->starts[b];
        for (int64_t n = 0; n < line->per_bin; n++) {
            int64_t i = bin < 0 ? line->per_bin - 1 - n : n; /* A box may run backwards. */
            add_sample(line, b, start + (float)b * bin + ((float)i + 0.5f) * bin / (float)wanted,
                       extent);
        }
    }
    return CF_OK;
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
            const cf_unaligned_double *in = pixel(maps, image, y->at, x->at);
            if (maximum) {
                keep_largest(out, in, y->most * x->most, maps->channels, i == ys[0] && j == xs[0]);
                keep_largest(out, in, y->least * x->least, maps->channels, false);
            } else {
                add_weighted(out, in, y->total * x->total / samples, maps->channels);
            }
        }
    return (ys[1] - ys[0]) * (xs[1] - xs[0]);
}

CF_IN_FLOAT_MODE static cf_status align_regions(const region_pooling *p,
                                                const cf_roi_options *how) {
    const feature_maps *maps = &p->maps;
    sample_line lines[2];
    CF_TRY(start_line(p->result->device, p->rows, maps->height, &lines[0]));
    CF_TRY(start_line(p->result->device, p->columns, maps->width, &lines[1]));
    double *out = p->values;
    for (int64_t region = 0, spent = 0; region < p->count; region++) {
        const cf_unaligned_double *box = p->boxes + 4 * region;
        CF_TRY(place_samples(how, box[1], box[3], p->rows, maps->height, &lines[0]));
        CF_TRY(place_samples(how, box[0], box[2], p->columns, maps->width, &lines[1]));
        int64_t samples = lines[0].per_bin + lines[1].per_bin;
        for (int64_t bin = 0; bin < p->rows * p->columns; bin++, out += maps->channels) {
            int64_t pixels = pool_bin(maps, (int64_t)p->images[region], lines, bin / p->columns,
                                      bin % p->columns, how->maximum, out);
            CF_TRY(cf_spend(&spent, samples + pixels * maps->channels));
        }
    }
    return CF_OK;
}

cf_tensor *cf_roi_align(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, int64_t rows,
                        int64_t columns, const cf_roi_options *options) {
    const char *name = "roi_align";
    cf_roi_options how = CF_ROI_OPTIONS_INIT;
    region_pooling p = {.rows = rows, .columns = columns};
    cf_composite op = cf_composite_begin();
    if (cf_read_options(name, &how, options, CF_SIZE_THROUGH(cf_roi_options, samples)) != CF_OK ||
        cf_check_range(name, "the number of samples", how.samples, 0, INT64_MAX) != CF_OK ||
        start_pooling(name, &p, x, boxes, images) != CF_OK || align_regions(&p, &how) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, cf_as(cf_move_axis(p.result, 3, 1), x->dtype));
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

CF_IN_FLOAT_MODE static cf_status pool_regions(const region_pooling *p, double spatial_scale) {
    const feature_maps *maps = &p->maps;
    float scale = (float)spatial_scale;
    double *out = p->values;
    for (int64_t region = 0, spent = 0; region < p->count; region++) {
        const cf_unaligned_double *box = p->boxes + 4 * region;
        for (int64_t bin = 0; bin < p->rows * p->columns; bin++, out += maps->channels) {
            pixel_range ys =
                bin_range(box[1], box[3], scale, bin / p->columns, p->rows, maps->height);
            pixel_range xs =
                bin_range(box[0], box[2], scale, bin % p->columns, p->columns, maps->width);
            pool_range(maps, (int64_t)p->images[region], ys, xs, out);
            CF_TRY(cf_spend(&spent, (ys.end - ys.start) * (xs.end - xs.start) * maps->channels));
        }
    }
    return CF_OK;
}

cf_tensor *cf_roi_max_pool(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, int64_t rows,
                           int64_t columns, double spatial_scale) {
    region_pooling p = {.rows = rows, .columns = columns};
    cf_composite op = cf_composite_begin();
    if (start_pooling("roi_max_pool", &p, x, boxes, images) != CF_OK ||
        pool_regions(&p, spatial_scale) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, cf_as(cf_move_axis(p.result, 3, 1), x->dtype));
}
