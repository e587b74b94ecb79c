/* Non-maximum suppression, on the host. */
#include "ops/host.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    float score, low[2], high[2];
    int64_t index;
} candidate;

static candidate candidate_of(const cf_unaligned_double *box, bool centred, double score,
                              int64_t index) {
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

typedef struct {
    int64_t most;
    double overlap, least_score;
    bool centred;
    int64_t spent;
} suppression;

/* Moves the candidates that survive to the front, best first, and leaves their number in *count. */
static cf_status suppress(suppression *how, candidate *candidates, int64_t *count) {
    enum { NANOSECONDS_A_PAIR = 10 };
    qsort(candidates, (size_t)*count, sizeof *candidates, by_falling_score);
    int64_t kept = 0;
    for (int64_t i = 0; i < *count && kept < how->most; i++) {
        int64_t rival = 0;
        while (rival < kept && !overlaps(&candidates[rival], &candidates[i], (float)how->overlap))
            rival++;
        if (rival == kept) candidates[kept++] = candidates[i];
        CF_TRY(cf_spend(&how->spent, rival * NANOSECONDS_A_PAIR));
    }
    *count = kept;
    return CF_OK;
}

static bool is_eligible(const suppression *how, double score) {
    return how->least_score == -INFINITY ? !isnan(score) : score > how->least_score;
}

CF_IN_FLOAT_MODE static cf_tensor *select_boxes(suppression *how, cf_tensor *boxes,
                                                cf_tensor *scores) {
    const cf_unaligned_double *corners, *score;
    if (cf_read_doubles(boxes, &corners) != CF_OK || cf_read_doubles(scores, &score) != CF_OK)
        return cf_poison_last();
    int64_t classes = extent_of(scores, 1), count = extent_of(scores, 2), found = 0;
    int64_t lists = count ? scores->size / count : 0;
    candidate *candidates = cf_scope_memory(scores->device, lists ? count : 0, sizeof *candidates);
    if (!candidates) return cf_poison_last();
    int64_t(*selected)[3] =
        cf_scope_memory(scores->device, lists * cf_min64(how->most, count), sizeof *selected);
    if (!selected) return cf_poison_last();
    for (int64_t list = 0; list < lists; list++, score += count) {
        int64_t image = list / classes, left = 0;
        for (int64_t i = 0; i < count; i++)
            if (is_eligible(how, score[i]))
                candidates[left++] =
                    candidate_of(corners + 4 * (image * count + i), how->centred, score[i], i);
        if (suppress(how, candidates, &left) != CF_OK) return cf_poison_last();
        for (int64_t i = 0; i < left; i++)
            memcpy(selected[found++], (int64_t[]){image, list % classes, candidates[i].index},
                   sizeof *selected);
    }
    return cf_from_data(scores->device, CF_I64, CF_DIMS(found, 3), selected);
}

static cf_status check(const suppression *how, cf_tensor *boxes, cf_tensor *scores) {
    const char *name = "non_max_suppression";
    CF_TRY(cf_check_operand(name, "the scores", scores, CF_TAKES_FLOAT, 3, 3));
    CF_TRY(cf_check_shaped(name, "the boxes", boxes, CF_TAKES_NUMBERS,
                           CF_DIMS(extent_of(scores, 0), extent_of(scores, 2), 4)));
    CF_TRY(cf_check_range(name, "the most to keep", how->most, 0, INT64_MAX));
    if (how->overlap >= 0 && how->overlap <= 1) return CF_OK;
    return cf_fail(CF_ERR_VALUE, "%s: the overlap is %g, outside 0 to 1", name, how->overlap);
}

cf_tensor *cf_non_max_suppression(cf_tensor *boxes, cf_tensor *scores, int64_t most, double overlap,
                                  double least_score, bool centred) {
    suppression how = {most, overlap, least_score, centred, 0};
    cf_composite op = cf_composite_begin();
    if (check(&how, boxes, scores) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, select_boxes(&how, boxes, scores));
}
