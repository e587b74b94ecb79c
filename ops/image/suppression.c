/* Non-maximum suppression, on the host. */
#include "exec/library/boxes.h"
#include "exec/library/sort.h"
#include "ops/host.h"

#include <math.h>
#include <string.h>

typedef struct {
    int64_t most;
    double overlap, least_score;
    bool centred;
    cf_isa isa;
    int64_t spent;
    int64_t *keys;        /* Of one class's candidates. */
    cf_box_block *blocks; /* The boxes that it has kept. */
} suppression;

static cf_box box_of(const cf_loose_f32 *numbers, bool centred) {
    cf_box box = {.area = 1};
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[axis + 2];
        box.low[axis] = centred ? a - b / 2 : a < b ? a : b;
        box.high[axis] = centred ? a + b / 2 : a < b ? b : a;
        box.area *= box.high[axis] - box.low[axis];
    }
    return box;
}

static void keep(cf_box_block *blocks, int64_t place, const cf_box *box) {
    cf_box_block *block = &blocks[place / CF_BOXES_A_BLOCK];
    int64_t i = place % CF_BOXES_A_BLOCK;
    if (i == 0) memset(block, 0, sizeof *block);
    for (int axis = 0; axis < 2; axis++) {
        block->low[axis][i] = box->low[axis];
        block->high[axis][i] = box->high[axis];
    }
    block->area[i] = box->area;
}

/* Puts some of the least keys in order at the front, about `wanted` at most, and counts them. */
static int64_t sort_some(const cf_sorter *sorter, int64_t *keys, int64_t count, int64_t wanted) {
    while (count > cf_max64(wanted, CF_SORT_SMALL)) {
        int64_t below = sorter->halve(keys, count, true);
        if (below == 0) break;
        count = below;
    }
    sorter->sort(keys, count, true);
    return count;
}

/* Replaces the first keys with the positions of the boxes that survive, best first, and leaves
 * their number in *count. It often ends early, so it sorts only as far as it gets. */
static cf_status suppress(suppression *how, const cf_loose_f32 *boxes, int64_t *count) {
    enum { NANOSECONDS_A_BLOCK = 10 };
    const cf_box_steps *steps = CF_ISA_PICK(how->isa, cf_box_steps);
    int64_t kept = 0, sorted = 0;
    for (int64_t i = 0; i < *count && kept < how->most; i++) {
        if (i == sorted)
            sorted += sort_some(CF_ISA_PICK(how->isa, cf_sorter), how->keys + i, *count - i, 4 * i);
        int64_t position = (uint32_t)how->keys[i], blocks = cf_ceil_div(kept, CF_BOXES_A_BLOCK);
        cf_box box = box_of(boxes + 4 * position, how->centred);
        if (!steps->overlaps(&box, how->blocks, blocks, (float)how->overlap)) {
            keep(how->blocks, kept, &box);
            how->keys[kept++] = position;
        }
        CF_TRY(cf_spend(&how->spent, blocks * NANOSECONDS_A_BLOCK));
    }
    *count = kept;
    return CF_OK;
}

/* The least f32 that is above `score`, or a NaN if none is. But -infinity admits itself. */
static float least_to_pass(double score) {
    float nearest = (float)score;
    if (score == INFINITY) return NAN;
    return nearest > score || score == -INFINITY ? nearest : nextafterf(nearest, INFINITY);
}

CF_IN_FLOAT_MODE static cf_tensor *select_boxes(suppression *how, cf_tensor *boxes,
                                                cf_tensor *scores) {
    cf_device *device = scores->device;
    int64_t classes = extent_of(scores, 1), count = extent_of(scores, 2), found = 0;
    int64_t lists = count ? scores->size / count : 0, most = lists ? cf_min64(how->most, count) : 0;
    /* Rounding could carry an f64 across the threshold, so it is tested first. */
    if (scores->dtype == CF_F64 && how->least_score != -INFINITY) {
        scores = cf_where(cf_greater(scores, cf_float(how->least_score)), scores, cf_float(NAN));
        how->least_score = -INFINITY;
    }
    const void *corners, *score;
    if (cf_data(cf_as(boxes, CF_F32), &corners) != CF_OK ||
        cf_data(cf_as(scores, CF_F32), &score) != CF_OK)
        return cf_poison_last();
    how->isa = (cf_isa)cf_device_get(device, CF_SETTING_ISA);
    how->keys = cf_scope_memory(device, lists ? count : 0, sizeof *how->keys);
    how->blocks = cf_scope_memory(device, cf_ceil_div(most, CF_BOXES_A_BLOCK), sizeof *how->blocks);
    int64_t(*selected)[3] = cf_scope_memory(device, lists * most, sizeof *selected);
    if (!how->keys || !how->blocks || !selected) return cf_poison_last();
    float least = least_to_pass(how->least_score);
    for (int64_t list = 0; list < lists; list++) {
        int64_t image = list / classes;
        int64_t left =
            CF_ISA_PICK(how->isa, cf_box_steps)
                ->rank((const cf_loose_f32 *)score + list * count, count, least, how->keys);
        if (suppress(how, (const cf_loose_f32 *)corners + 4 * image * count, &left) != CF_OK)
            return cf_poison_last();
        for (int64_t i = 0; i < left; i++)
            memcpy(selected[found++], (int64_t[]){image, list % classes, how->keys[i]},
                   sizeof *selected);
    }
    return cf_from_data(device, CF_I64, CF_DIMS(found, 3), selected);
}

static cf_status check(const suppression *how, cf_tensor *boxes, cf_tensor *scores) {
    const char *name = "non_max_suppression";
    CF_TRY(cf_check_operand(name, "the scores", scores, CF_TAKES_FLOAT, 3, 3));
    CF_TRY(cf_check_shaped(name, "the boxes", boxes, CF_TAKES_NUMBERS,
                           CF_DIMS(extent_of(scores, 0), extent_of(scores, 2), 4)));
    CF_TRY(cf_check_range(name, "the number of boxes", extent_of(scores, 2), 0, UINT32_MAX));
    CF_TRY(cf_check_range(name, "the most to keep", how->most, 0, INT64_MAX));
    if (how->overlap >= 0 && how->overlap <= 1) return CF_OK;
    return cf_fail(CF_ERR_VALUE, "%s: the overlap is %g, outside 0 to 1", name, how->overlap);
}

cf_tensor *cf_non_max_suppression(cf_tensor *boxes, cf_tensor *scores, int64_t most, double overlap,
                                  double least_score, bool centred) {
    suppression how = {
        .most = most, .overlap = overlap, .least_score = least_score, .centred = centred};
    cf_composite op = cf_composite_begin();
    if (check(&how, boxes, scores) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, select_boxes(&how, boxes, scores));
}
