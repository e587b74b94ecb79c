/** Ops on images of [batch, channels, spatial...]: resizing, sampling, and the boxes of an object
 *  detector. tensor.h and ops.h give the rules of ownership and errors that they follow. A result
 *  has the dtype of the first operand, and is rounded once. Start each struct of options from its
 *  _INIT macro, whose defaults NULL stands for too. */
#ifndef CASTFUSE_IMAGE_H
#define CASTFUSE_IMAGE_H

#include "castfuse/linalg.h"

CF_BEGIN_DECLS

typedef enum cf_filter {
    CF_FILTER_NEAREST = 0,
    CF_FILTER_LINEAR = 1,
    CF_FILTER_CUBIC = 2
} cf_filter;

/** Where element i of a resized axis lies in the original, as in ONNX's Resize. */
typedef enum cf_coordinates {
    CF_COORDINATES_HALF_PIXEL = 0,           /**< (i + 0.5) / scale - 0.5. */
    CF_COORDINATES_HALF_PIXEL_SYMMETRIC = 1, /**< The same, moved so that the centres meet. */
    CF_COORDINATES_PYTORCH_HALF_PIXEL = 2,   /**< The same, but a lone element lies at 0. */
    CF_COORDINATES_ALIGN_CORNERS = 3,        /**< The first elements meet, and so do the last. */
    CF_COORDINATES_ASYMMETRIC = 4,           /**< i / scale. */
    CF_COORDINATES_TF_HALF_PIXEL = 5,        /**< (i + 0.5) / scale. */
    CF_COORDINATES_CROP = 6                  /**< The corners meet those of the region. */
} cf_coordinates;

/** Which neighbour CF_FILTER_NEAREST takes. */
typedef enum cf_nearest {
    CF_NEAREST_TIE_DOWN = 0,
    CF_NEAREST_TIE_UP = 1,
    CF_NEAREST_FLOOR = 2,
    CF_NEAREST_CEIL = 3,
    CF_NEAREST_BY_SCALE = 4 /**< The ceiling on an axis that shrinks, and else the floor. */
} cf_nearest;

typedef struct cf_resize_options {
    size_t size;                /**< sizeof(cf_resize_options). */
    cf_filter filter;           /**< Nearest by default. */
    cf_coordinates coordinates; /**< Half-pixel by default. */
    cf_nearest nearest;         /**< A tie goes down by default. */
    bool antialias;             /**< Widens a linear or cubic filter as much as an axis shrinks. */
    bool exclude_outside;       /**< Drops the taps beyond an edge, where they would repeat it. */
    double cubic_coefficient;   /**< -0.75 by default. */
    /** A positive scale for each axis of x; or NULL, for the new extent over the old. */
    const double *scales;
    /** For CF_COORDINATES_CROP: where the region starts on each axis of x, and then where it ends,
     *  with 0 for the first element and 1 for the last. NULL for all of x. */
    const double *region;
    double outside_value; /**< What a crop finds beyond x. */
} cf_resize_options;

#define CF_RESIZE_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(cf_resize_options), CF_FILTER_NEAREST, CF_COORDINATES_HALF_PIXEL,                   \
            CF_NEAREST_TIE_DOWN, false, false, -0.75, NULL, NULL, 0                                \
    }

/** Resamples x to `shape`, which has an extent for each of its axes. Coordinates are found in f32,
 *  and interpolated integers round to nearest. CF_ERR_SHAPE if an empty axis is to grow, and
 *  CF_ERR_VALUE for a scale that is not positive and finite. */
CF_API cf_tensor *cf_resize(cf_tensor *x, cf_dims shape, const cf_resize_options *options);

/** What lies beyond an image. */
typedef enum cf_edges { CF_EDGES_ZEROS = 0, CF_EDGES_BORDER = 1, CF_EDGES_REFLECTION = 2 } cf_edges;

/** Reads x at the points of `grid`, floats of [batch, outputs..., spatial axes], and gives [batch,
 *  channels, outputs...]. A point lists the last axis first. -1 and 1 are the image's outer edges,
 *  or with `align_corners` the centres of its first and last pixels. */
CF_API cf_tensor *cf_grid_sample(cf_tensor *x, cf_tensor *grid, cf_filter filter, cf_edges edges,
                                 bool align_corners);

/** Samples each of `boxes` at rows x columns points, from corner to corner, as TensorFlow does. x
 * is floats of [batch, channels, height, width]. `boxes` is floats of [count, 4] that hold y1, x1,
 * y2 and x2, with 0 for the first pixel and 1 for the last, and the integers `images`, [count], say
 *  which image each is in. A point beyond it gives `outside_value`, and a tie for the nearest pixel
 *  goes up. Gives [count, channels, rows, columns]. */
CF_API cf_tensor *cf_crop_and_resize(cf_tensor *x, cf_tensor *boxes, cf_tensor *images,
                                     int64_t rows, int64_t columns, cf_filter filter,
                                     double outside_value);

/** The grid of the affine maps `theta`, floats of [batch, n, n + 1], over an image of the n extents
 *  `spatial`, where n is 2 or 3. */
CF_API cf_tensor *cf_affine_grid(cf_tensor *theta, cf_dims spatial, bool align_corners);

/** cf_conv, with each tap moved and read by linear interpolation. `offsets` is [batch,
 *  offset_groups * taps * spatial axes, outputs...], and `mask`, which weighs the taps, is [batch,
 *  offset_groups * taps, outputs...] or NULL. All are floats. */
CF_API cf_tensor *cf_deform_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias,
                                 cf_tensor *offsets, cf_tensor *mask, int64_t groups,
                                 int64_t offset_groups, const cf_window *window);

/** Adds `columns`, of [batch, channels * taps, windows], onto the pixels that such windows cover in
 *  an image of the extents `spatial`. */
CF_API cf_tensor *cf_col2im(cf_tensor *columns, cf_dims spatial, cf_dims kernel,
                            const cf_window *window);

/* How much work a box takes depends on its values, so the rest evaluate their operands now, and
 * give CF_ERR_PLACEHOLDER for one that depends on a placeholder. */

typedef struct cf_roi_options {
    size_t size;          /**< sizeof(cf_roi_options). */
    double spatial_scale; /**< From the boxes' units to pixels; 1 by default. */
    /** Takes the largest of the weighted corners, as ONNX does, and not the samples' mean. */
    bool maximum;
    /** Puts a pixel's centre at 0.5, which is the default. Without it, the centre is at 0 and a box
     *  is at least a pixel wide. */
    bool half_pixel;
    int64_t samples; /**< Along each side of a bin. 0, the default, takes one for each pixel. */
} cf_roi_options;

#define CF_ROI_OPTIONS_INIT                                                                        \
    { sizeof(cf_roi_options), 1, false, true, 0 }

/** Pools each of `boxes`, floats of [count, 4] that hold x1, y1, x2 and y2, into rows x columns
 * bins of interpolated samples. x is floats of [batch, channels, height, width], and `images`
 * [count] says which image each box is in. Gives [count, channels, rows, columns]. CF_ERR_VALUE for
 * an image that x lacks, and CF_ERR_LIMIT past 16,384 samples along a side of a box. */
CF_API cf_tensor *cf_roi_align(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, int64_t rows,
                               int64_t columns, const cf_roi_options *options);

/** Likewise, but each bin is the largest of the whole pixels that it covers, or 0 for none. */
CF_API cf_tensor *cf_roi_max_pool(cf_tensor *x, cf_tensor *boxes, cf_tensor *images, int64_t rows,
                                  int64_t columns, double spatial_scale);

/** For each image and class, keeps at most `most` boxes, best first. It leaves out those whose
 * score is NaN or is not above `least_score` (-infinity admits any), and those whose intersection
 * over union with a kept one is above `overlap`, which is from 0 to 1 or else CF_ERR_VALUE.
 * `scores` is floats of [batch, classes, count]. `boxes` is [batch, count, 4]: two corners, or with
 * `centred` a centre and a size. `count` is below 2^32. Gives i64 [kept, 3]: the image, the class
 * and the box. */
CF_API cf_tensor *cf_non_max_suppression(cf_tensor *boxes, cf_tensor *scores, int64_t most,
                                         double overlap, double least_score, bool centred);

CF_END_DECLS

#endif
