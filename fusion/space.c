#include "fusion/space.h"

#include <stdlib.h>

/* Maps are searched in a list, so a bound on them keeps planning linear. */
enum { MAX_MAPS = 256 };

void cf_space_add_axis(cf_space *space, int64_t extent, unsigned role) {
    if (extent == 1) return;
    for (cf_map *map = space->maps; map; map = map->next)
        map->stride[space->rank] = 0;
    space->extent[space->rank] = extent;
    space->role[space->rank++] = (uint8_t)role;
}

/* The axis keeps the outer part, and the next one is the inner part, of `inner` positions. */
static bool split_axis(cf_space *space, int axis, int64_t inner) {
    int64_t outer = cf_quotient(space->extent[axis], inner);
    if (space->rank == CF_MAX_AXES || outer * inner != space->extent[axis]) return false;
    for (int a = space->rank; a > axis; a--) {
        space->extent[a] = space->extent[a - 1];
        space->role[a] = space->role[a - 1];
    }
    for (cf_map *map = space->maps; map; map = map->next) {
        for (int a = space->rank; a > axis; a--)
            map->stride[a] = map->stride[a - 1];
        map->stride[axis] *= inner;
    }
    space->extent[axis] = outer;
    space->extent[axis + 1] = inner;
    space->rank++;
    return true;
}

cf_axes cf_space_axes(const cf_space *space, unsigned role) {
    cf_axes axes = 0;
    for (int a = 0; a < space->rank; a++)
        axes |= (cf_axes)((space->role[a] & role) != 0) << a;
    return axes;
}

int64_t cf_space_size(const cf_space *space, cf_axes axes) {
    int64_t size = 1;
    for (; axes; axes &= axes - 1)
        size *= space->extent[__builtin_ctz(axes)];
    return size;
}

static const cf_map *intern(cf_space *space, const cf_map *wanted) {
    for (const cf_map *map = space->maps; map; map = map->next) {
        int a = 0;
        while (a < space->rank && map->stride[a] == wanted->stride[a])
            a++;
        if (a == space->rank && map->offset == wanted->offset) return map;
    }
    cf_map *map = cf_arena_copy(space->arena, wanted, 1, sizeof *wanted);
    map->next = space->maps;
    space->map_count++;
    return space->maps = map;
}

const cf_map *cf_map_along(cf_space *space, const cf_map *map, cf_axes axes, int64_t step) {
    cf_map result = map ? *map : (cf_map){0};
    for (int a = space->rank - 1; a >= 0; a--) {
        if (!(axes >> a & 1)) continue;
        result.stride[a] += step;
        step *= space->extent[a];
    }
    return intern(space, &result);
}

/* A view as a number system: a row-major position has a digit for each axis. */
typedef struct {
    int count;
    struct digit {
        int64_t extent, stride;
        int64_t weight; /* What 1 in this digit adds to the position. */
        int64_t reach;  /* The largest value that it has been seen to take. */
    } at[CF_MAX_RANK];
} digits;

static void find_digits(digits *view, cf_dims shape, const int64_t *strides) {
    view->count = 0;
    for (int i = 0; i < shape.count; i++) {
        if (shape.at[i] == 1) continue;
        struct digit *last = view->count ? &view->at[view->count - 1] : NULL;
        if (last && last->stride == strides[i] * shape.at[i])
            *last = (struct digit){.extent = last->extent * shape.at[i], .stride = strides[i]};
        else
            view->at[view->count++] = (struct digit){.extent = shape.at[i], .stride = strides[i]};
    }
    int64_t weight = 1;
    for (int i = view->count - 1; i >= 0; weight *= view->at[i--].extent)
        view->at[i].weight = weight;
}

/* How far a step of `positions` moves through the view. Notes that it is taken `times` times. */
static int64_t take_step(digits *view, int64_t positions, int64_t times) {
    int64_t distance = 0;
    for (struct digit *digit = view->at; positions; digit++) {
        int64_t value = digit->weight == 1 ? positions : cf_quotient(positions, digit->weight);
        positions -= value * digit->weight;
        digit->reach += value * times;
        distance += value * digit->stride;
    }
    return distance;
}

/* If an axis counts one digit past its end, splits it where that digit carries. */
static bool split_at_carry(cf_space *space, int axis, const digits *view, int64_t step) {
    const struct digit *digit = view->at;
    while (digit->weight > step)
        digit++;
    int64_t span = digit->weight * digit->extent;
    if (step * (space->extent[axis] - 1) < span) return false;
    int64_t inner = cf_quotient(span, step);
    return inner > 1 && inner * step == span && split_axis(space, axis, inner);
}

/* Strides describe the result as long as no digit ever carries. */
const cf_map *cf_map_through(cf_space *space, const cf_map *map, cf_dims shape,
                             const int64_t *strides, int64_t offset) {
    digits view;
    find_digits(&view, shape, strides);
    if (view.count == 1 && view.at[0].stride == 1 && offset == 0) return map;
    if (space->map_count >= MAX_MAPS) return NULL;
    cf_map result = {.offset = offset};
    if (view.count == 0) return intern(space, &result);

    int64_t lowest = map->offset;
    for (int a = 0; a < space->rank; a++)
        if (map->stride[a] < 0) lowest += (space->extent[a] - 1) * map->stride[a];
    result.offset += take_step(&view, lowest, 1);
    for (int a = 0; a < space->rank; a++) {
        if (!map->stride[a]) continue;
        while (split_at_carry(space, a, &view, llabs(map->stride[a])))
            continue;
        int64_t last = space->extent[a] - 1,
                distance = take_step(&view, llabs(map->stride[a]), last);
        result.stride[a] = map->stride[a] < 0 ? -distance : distance;
        if (map->stride[a] < 0) result.offset += last * distance;
    }
    for (int i = 0; i < view.count; i++)
        if (view.at[i].reach >= view.at[i].extent) return NULL;
    return intern(space, &result);
}

const cf_map *cf_map_broadcast(cf_space *space, const cf_map *map, cf_dims shape, cf_dims operand) {
    int64_t strides[CF_MAX_RANK], dense = 1;
    for (int i = shape.count - 1, j = operand.count - 1; i >= 0; i--, j--) {
        int64_t extent = j >= 0 ? operand.at[j] : 1;
        strides[i] = extent == 1 ? 0 : dense;
        dense *= extent;
    }
    return cf_map_through(space, map, shape, strides, 0);
}

bool cf_map_split_at(cf_space *space, const cf_map *map, int64_t run) {
    for (int a = 0; a < space->rank; a++) {
        int64_t stride = map->stride[a];
        if (stride > 0 && stride < run && stride * space->extent[a] > run)
            return run % stride == 0 && split_axis(space, a, run / stride);
    }
    return true;
}

cf_axes cf_map_axes(const cf_space *space, const cf_map *map) {
    cf_axes axes = 0;
    for (int a = 0; a < space->rank; a++)
        axes |= (cf_axes)(map->stride[a] != 0) << a;
    return axes;
}

bool cf_map_covers(const cf_space *space, const cf_map *map, int64_t size) {
    int64_t covered = 1;
    for (cf_axes left = cf_map_axes(space, map); left;) {
        int a = space->rank - 1;
        while (a >= 0 && !(left >> a & 1 && llabs(map->stride[a]) == covered))
            a--;
        if (a < 0) return false;
        covered *= space->extent[a];
        left &= ~((cf_axes)1 << a);
    }
    return covered == size;
}

bool cf_map_is_dense(const cf_space *space, const cf_map *map) {
    int64_t dense = 1;
    for (int a = space->rank - 1; a >= 0; dense *= space->extent[a--])
        if (map->stride[a] != dense) return false;
    return true;
}

cf_axis_list cf_axis_list_of(cf_axes axes) {
    cf_axis_list list = {0};
    for (; axes; axes &= axes - 1)
        list.at[list.count++] = (uint8_t)__builtin_ctz(axes);
    return list;
}

cf_walk cf_map_walk(const cf_space *space, const cf_map *map, const cf_axis_list *list,
                    cf_axis *room) {
    int rank = 0;
    for (int i = 0; i < list->count; i++) {
        cf_axis axis = {space->extent[list->at[i]], map->stride[list->at[i]]};
        if (rank && room[rank - 1].stride == axis.stride * axis.extent)
            axis.extent *= room[--rank].extent;
        room[rank++] = axis;
    }
    return (cf_walk){rank, room};
}

cf_walk cf_map_keep_walk(const cf_space *space, const cf_map *map, const cf_axis_list *list,
                         cf_arena *arena) {
    if (list->count == 0) return (cf_walk){0};
    cf_axis room[CF_MAX_AXES];
    cf_walk walk = cf_map_walk(space, map, list, room);
    return (cf_walk){walk.rank, cf_arena_copy(arena, room, (size_t)walk.rank, sizeof *room)};
}
