/* NonMaxSuppression, on the host. */
#include "onnx/ops/effort.h"
#include "onnx/ops/operands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
static int64_t suppress(cf_import *node, candidate *candidates, int64_t count, int64_t most,
                        float threshold, int64_t *spent) {
    enum { NANOSECONDS_A_PAIR = 10 };
    qsort(candidates, (size_t)count, sizeof *candidates, by_falling_score);
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < most; i++) {
        int64_t rival = 0;
        while (rival < kept && !overlaps(&candidates[rival], &candidates[i], threshold))
            rival++;
        if (rival == kept) candidates[kept++] = candidates[i];
        if (!cf_spend(node, spent, rival * NANOSECONDS_A_PAIR)) break;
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
    bool takes_any = !cf_has_input(node, 4);
    double least_score = cf_input_real(node, 4, 0);
    bool centred = cf_attr_flag(node, "center_point_box", false);
    if (!(overlap >= 0 && overlap <= 1))
        return cf_refuse(node, CF_ERR_VALUE, "iou_threshold is %g, outside 0 to 1", overlap);
    int64_t lists = count ? scores.count / count : 0, found = 0, spent = 0;
    candidate *candidates = cf_scratch(node, lists ? (size_t)count : 0, sizeof *candidates);
    int64_t(*selected)[3] = cf_scratch(node, (size_t)(lists * most), sizeof *selected);
    if (cf_import_failed(node)) return NULL;
    for (int64_t list = 0; list < lists; list++) {
        int64_t image = list / classes, eligible = 0;
        const double *score = scores.at + list * count;
        for (int64_t i = 0; i < count; i++)
            if (takes_any ? !isnan(score[i]) : score[i] > least_score)
                candidates[eligible++] =
                    candidate_of(boxes.at + 4 * (image * count + i), centred, score[i], i);
        int64_t kept = suppress(node, candidates, eligible, most, overlap, &spent);
        if (cf_import_failed(node)) return NULL;
        for (int64_t i = 0; i < kept; i++)
            memcpy(selected[found++], (int64_t[]){image, list % classes, candidates[i].index},
                   sizeof *selected);
    }
    return cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(found, 3), selected);
}

const cf_importer cf_suppression_importers[] = {
    {"NonMaxSuppression", 10, {2, 5}, 1, "center_point_box:i", import_non_max_suppression, 0},
    {0},
};
