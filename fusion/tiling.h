/* How a group's axes become a kernel's batch, p and q, and how large its blocks are. */
#ifndef CF_FUSION_TILING_H
#define CF_FUSION_TILING_H

#include "fusion/group.h"

typedef struct {
    cf_axis_list batch, p, q;
    int64_t period; /* The vector axis was lengthened from runs of this many; or 1. */
} cf_tiling;

/* What the size of a block depends on. */
typedef struct {
    int64_t bytes_per_element; /* In memory and in scratch. */
    bool buffered, transposed;
    bool gathers;
    bool shares_picks; /* A gather takes the same columns of every row. */
    bool one_stage;
    int lanes; /* The fewest rows of accumulators that a reduction across rows rotates, or 0. */
    int threads;
} cf_block_load;

/* `maps` are those through which the group touches memory. */
cf_tiling cf_choose_tiling(const cf_group *group, const cf_map *const *maps, int map_count);

/* Sets the kernel's extents and those of its blocks. */
void cf_choose_blocks(const cf_group *group, const cf_tiling *tiling, const cf_block_load *load,
                      cf_kernel *kernel);

/* Sets `joined` if that pays, and gives the operands the scratch that it needs. */
void cf_join_short_rows(cf_kernel *kernel);

#endif
