/* The vectorised steps of non-maximum suppression. */
#ifndef CF_EXEC_LIBRARY_BOXES_H
#define CF_EXEC_LIBRARY_BOXES_H

#include "core/cpu.h"
#include "exec/library/parts.h"

typedef struct {
    float low[2], high[2], area;
} cf_box;

enum { CF_BOXES_A_BLOCK = 32 };

/* Boxes side by side. A place that is all zeros overlaps nothing. */
typedef struct {
    float low[2][CF_BOXES_A_BLOCK], high[2][CF_BOXES_A_BLOCK], area[CF_BOXES_A_BLOCK];
} cf_box_block;

typedef struct {
    /* Writes a key for each of up to 2^32 scores that is at least `least`, and counts them. A key's
     * low half is its score's position. Keys rise as scores fall, and then with the position. */
    int64_t (*rank)(const cf_loose_f32 *scores, int64_t count, float least, int64_t *keys);
    /* Whether the intersection over union with any of the others is above `threshold`. */
    bool (*overlaps)(const cf_box *box, const cf_box_block *others, int64_t blocks,
                     float threshold);
} cf_box_steps;

CF_ISA_DECLARE(const cf_box_steps, cf_box_steps);

#endif
