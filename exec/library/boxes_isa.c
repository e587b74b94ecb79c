/* Loops without branches, which the compiler vectorises. */
#include "exec/library/boxes.h"

#include <string.h>

enum { SCORES_A_GLANCE = 32 };

static inline int64_t key_of(float score, int64_t position) {
    int32_t bits;
    memcpy(&bits, &score, sizeof bits);
    int64_t size = bits & INT32_MAX;
    return (bits < 0 ? size : -size) * (INT64_C(1) << 32) + position;
}

/* In a detector nearly every score is too low, so whole runs of them are passed over. */
static int64_t rank(const cf_loose_f32 *scores, int64_t count, float least, int64_t *keys) {
    int64_t found = 0;
    for (int64_t first = 0; first < count; first += SCORES_A_GLANCE) {
        int length = (int)cf_min64(SCORES_A_GLANCE, count - first);
        uint32_t passed = 0;
        for (int i = 0; i < length; i++)
            passed |= (uint32_t)(scores[first + i] >= least) << i;
        for (; passed; passed &= passed - 1) {
            int64_t position = first + __builtin_ctz(passed);
            keys[found++] = key_of(scores[position], position);
        }
    }
    return found;
}

static inline float shared_length(const cf_box *box, const cf_box_block *block, int axis, int i) {
    float low = block->low[axis][i], high = block->high[axis][i];
    float length = (high < box->high[axis] ? high : box->high[axis]) -
                   (low > box->low[axis] ? low : box->low[axis]);
    return length > 0 ? length : 0;
}

static bool overlaps(const cf_box *box, const cf_box_block *others, int64_t blocks,
                     float threshold) {
    for (const cf_box_block *block = others; block < others + blocks; block++) {
        int any = 0;
        for (int i = 0; i < CF_BOXES_A_BLOCK; i++) {
            float shared = shared_length(box, block, 0, i) * shared_length(box, block, 1, i);
            any |= shared / (block->area[i] + box->area - shared) > threshold;
        }
        if (any) return true;
    }
    return false;
}

const cf_box_steps CF_ISA_NAME(cf_box_steps) = {rank, overlaps};
