/* The elements that a fusion group visits, and maps from them into the nodes that it touches.
 *
 * A space starts as one axis, and splits an axis only when a view needs it. That is how a reshape
 * after a permute usually still comes down to one set of strides. */
#ifndef CF_FUSION_SPACE_H
#define CF_FUSION_SPACE_H

#include "castfuse/base.h"
#include "core/arena.h"
#include "graph/walk.h"

enum { CF_MAX_AXES = CF_MAX_RANK + 2 };

/* What an axis is to the group's reductions and its matmul. For a matmul's operand, M is its outer
 * walk and N its inner one. */
enum { CF_ROLE_ROW = 1, CF_ROLE_BATCH = 2, CF_ROLE_M = 4, CF_ROLE_N = 8 };

typedef uint32_t cf_axes; /* A bit for each axis. Splitting an axis makes it stale. */

/* From a position in the space to a row-major element of a node. Equal maps are the same object. */
typedef struct cf_map {
    struct cf_map *next;
    int64_t offset;
    int64_t stride[CF_MAX_AXES];
} cf_map;

typedef struct {
    cf_arena *arena;
    int rank, map_count;
    int64_t extent[CF_MAX_AXES]; /* None is 1. */
    uint8_t role[CF_MAX_AXES];
    cf_map *maps;
} cf_space;

/* Appends an axis, along which every map stands still. There must be room for it. */
void cf_space_add_axis(cf_space *space, int64_t extent, unsigned role);

cf_axes cf_space_axes(const cf_space *space, unsigned role);
static inline cf_axes cf_space_all(const cf_space *space) {
    return ((cf_axes)1 << space->rank) - 1;
}
int64_t cf_space_size(const cf_space *space, cf_axes axes);

/* `map`, which may be NULL, plus `step` for each row-major position along `axes`. */
const cf_map *cf_map_along(cf_space *space, const cf_map *map, cf_axes axes, int64_t step);

/* Follows `map`, which leads into `shape`, on through that shape's strides. NULL if no strides
 * describe the result. */
const cf_map *cf_map_through(cf_space *space, const cf_map *map, cf_dims shape,
                             const int64_t *strides, int64_t offset);

/* Follows `map`, which leads into `shape`, on into an operand that broadcasts to it. Or NULL. */
const cf_map *cf_map_broadcast(cf_space *space, const cf_map *map, cf_dims shape, cf_dims operand);

/* Splits axes so that none steps both within and between runs of `run` elements of `map`. */
bool cf_map_split_at(cf_space *space, const cf_map *map, int64_t run);

/* The axes along which it moves. */
cf_axes cf_map_axes(const cf_space *space, const cf_map *map);

/* Whether those axes reach each of `size` elements exactly once. */
bool cf_map_covers(const cf_space *space, const cf_map *map, int64_t size);

/* Whether it visits consecutive elements, in order. */
bool cf_map_is_dense(const cf_space *space, const cf_map *map);

/* Axes in an order, outermost first. */
typedef struct {
    int count;
    uint8_t at[CF_MAX_AXES];
} cf_axis_list;

cf_axis_list cf_axis_list_of(cf_axes axes);

/* Its walk over those axes, in `room`, which has CF_MAX_AXES entries. */
cf_walk cf_map_walk(const cf_space *space, const cf_map *map, const cf_axis_list *list,
                    cf_axis *room);

/* The same, in an arena. */
cf_walk cf_map_keep_walk(const cf_space *space, const cf_map *map, const cf_axis_list *list,
                         cf_arena *arena);

#endif
