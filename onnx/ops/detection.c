/* The ops on an object detector's boxes, which read their inputs' values. */
#include "onnx/ops/effort.h"
#include "onnx/ops/operands.h"

#include <float.h>
#include <math.h>

static cf_tensor *import_roi_align(cf_import *node) {
    cf_roi_options options = CF_ROI_OPTIONS_INIT;
    options.spatial_scale = cf_attr_float(node, "spatial_scale", 1);
    options.maximum = cf_attr_choice(node, "mode", "avg max");
    options.half_pixel =
        cf_opset(node) >= 16 &&
        cf_attr_choice(node, "coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
    options.samples = cf_max64(cf_attr_int(node, "sampling_ratio", 0), 0);
    int64_t rows = count_attr(node, "output_height", 1);
    int64_t columns = count_attr(node, "output_width", 1);
    cf_tensor *x = cf_evaluated_input(node, 0), *boxes = cf_evaluated_input(node, 1);
    cf_tensor *images = cf_evaluated_input(node, 2);
    if (cf_import_failed(node)) return NULL;
    return converted(cf_roi_align(x, boxes, images, rows, columns, &options),
                     cf_input_dtype(node, 0));
}

/* Each region is its image, and then its box. */
static cf_tensor *import_max_roi_pool(cf_import *node) {
    cf_dims pooled = cf_attr_ints(node, "pooled_shape");
    if (pooled.count != 2) return cf_refuse(node, CF_ERR_SHAPE, "pooled_shape needs 2 entries");
    cf_tensor *x = cf_evaluated_input(node, 0), *regions = cf_evaluated_input(node, 1);
    if (!cf_expect_extents(node, 1, CF_DIMS(-1, 5))) return NULL;
    cf_tensor *y =
        cf_roi_max_pool(x, part_of(regions, 1, 1, 4), entry_of(regions, 1, 0), pooled.at[0],
                        pooled.at[1], cf_attr_float(node, "spatial_scale", 1));
    return converted(y, cf_input_dtype(node, 0));
}

static cf_tensor *import_non_max_suppression(cf_import *node) {
    cf_tensor *boxes = cf_evaluated_input(node, 0), *scores = cf_evaluated_input(node, 1);
    int64_t most = cf_max64(cf_input_int(node, 2, 0), 0);
    double overlap = cf_input_real(node, 3, 0), least_score = cf_input_real(node, 4, -INFINITY);
    /* A threshold that is given must be passed, even if it is -infinity. */
    if (cf_has_input(node, 4) && least_score == -INFINITY) least_score = -DBL_MAX;
    bool centred = cf_attr_flag(node, "center_point_box", false);
    if (cf_import_failed(node)) return NULL;
    return cf_non_max_suppression(boxes, scores, most, overlap, least_score, centred);
}

#define ROI_ALIGN "mode:s output_height:i output_width:i sampling_ratio:i spatial_scale:f"

const cf_importer cf_detection_importers[] = {
    {"RoiAlign", 10, {3, 3}, 1, ROI_ALIGN, import_roi_align, 0},
    {"RoiAlign", 16, {3, 3}, 1, ROI_ALIGN " coordinate_transformation_mode:s", import_roi_align, 0},
    {"MaxRoiPool", 1, {2, 2}, 1, "pooled_shape:I! spatial_scale:f", import_max_roi_pool, 0},
    {"NonMaxSuppression", 10, {2, 5}, 1, "center_point_box:i", import_non_max_suppression, 0},
    {0},
};
