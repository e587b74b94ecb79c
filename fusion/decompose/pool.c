/* A pool reduces along one spatial axis after another, which reads fewer elements than whole
 * windows would. Taps that lie in the padding are left out where that saves storing it. That
 * changes no sum: it rotates the lanes of the reduction, whose fold is the same under any rotation.
 */
#include "fusion/decompose/emit.h"
#include "fusion/kernel.h"
#include "graph/window.h"

/* Up to so many windows that reach into the padding each get a kernel of their own. */
enum { MOST_EDGES = 4 };

/* One axis of a pool. */
typedef struct {
    cf_op op;
    int x, fill, axis;
    cf_slide along;
    cf_extents shape; /* Of its result. */
} pooling;

/* The taps from `first` to `end` of the windows from `position` on. */
typedef struct {
    int64_t position, count, first, end;
} windows;

/* The taps that lie inside x in at least one of those windows. */
static windows taps_inside(const cf_emitter *e, const pooling *p, int64_t position, int64_t count) {
    cf_slide along = p->along;
    int64_t extent = cf_emitted(e, p->x)->shape.at[p->axis];
    int64_t start = position * along.stride - along.before;
    int64_t last_start = start + (count - 1) * along.stride;
    int64_t first = cf_ceil_div(cf_max64(-last_start, 0), along.dilation);
    int64_t end = cf_ceil_div(cf_max64(extent - start, 0), along.dilation);
    if (along.kernel > CF_ROW_CHUNK) first -= first % CF_ROW_CHUNK; /* Chunks do not rotate. */
    return (windows){position, count, first, cf_min64(end, along.kernel)};
}

/* `view` is the first tap of every window. */
static int combine_taps(cf_emitter *e, cf_op op, int x, cf_region view, int count, int64_t step) {
    const cf_dtype dtype = cf_emitted(e, x)->dtype;
    int taps[CF_FEW_LANES];
    for (int i = 0; i < count; i++, view.offset += step)
        taps[i] = cf_emit_as(e, cf_emit_region(e, CF_OP_VIEW, x, &view), cf_working_dtype(dtype));
    return cf_emit_as(e, cf_emit_fold(e, op, taps, count), dtype);
}

static int reduce_windows(cf_emitter *e, const pooling *p, windows part) {
    cf_extents result = p->shape, reached = p->shape;
    result.at[p->axis] = part.count;
    cf_region view;
    if (part.first >= part.end) {
        cf_region_broadcast(&view, CF_NO_DIMS, cf_extents_dims(&result));
        return cf_emit_region(e, CF_OP_VIEW, p->fill, &view);
    }
    cf_slide along = p->along;
    along.kernel = part.end - part.first;
    int64_t first[CF_MAX_RANK] = {0};
    first[p->axis] = part.position * along.stride + part.first * along.dilation - along.before;
    reached.at[p->axis] = cf_slide_reach(along, part.count);
    int x = cf_emit_padded(e, p->x, first, cf_extents_dims(&reached), p->fill, &view);

    int64_t tap_stride = along.kernel > 1 ? view.strides[p->axis] * along.dilation : 0;
    cf_region_narrow(&view, p->axis, 0, part.count, along.stride);
    if (along.kernel <= CF_FEW_LANES)
        return combine_taps(e, p->op, x, view, (int)along.kernel, tap_stride);
    /* The taps come first, so that the positions are what a kernel's lanes run over. */
    cf_region_insert("pool", &view, 0, along.kernel, tap_stride);
    cf_dtype dtype = cf_emitted(e, x)->dtype;
    x = cf_emit_as(e, cf_emit_region(e, CF_OP_VIEW, x, &view), cf_working_dtype(dtype));
    return cf_emit_as(e, cf_emit_reduce(e, p->op, x, 0, cf_extents_dims(&result)), dtype);
}

static int place_windows(cf_emitter *e, const pooling *p, int64_t position, int64_t count) {
    cf_region region;
    cf_region_whole(&region, cf_extents_dims(&p->shape));
    cf_region_narrow(&region, p->axis, position, count, 1);
    return cf_emit_region(e, CF_OP_PLACE, reduce_windows(e, p, taps_inside(e, p, position, count)),
                          &region);
}

/* The windows that reach no padding. */
static windows interior(cf_image_axis axis) {
    const cf_slide along = axis.slide;
    int64_t room = axis.in + along.before - cf_slide_span(along);
    int64_t start = cf_min64(cf_ceil_div(cf_max64(along.before, 0), along.stride), axis.out);
    int64_t end = cf_max64(cf_min64(room < 0 ? 0 : room / along.stride + 1, axis.out), start);
    return (windows){start, end - start, 0, along.kernel};
}

static int pool_along(cf_emitter *e, const pooling *p) {
    int64_t count = p->shape.at[p->axis], extent = cf_emitted(e, p->x)->shape.at[p->axis];
    const windows inside = interior((cf_image_axis){extent, count, p->along});
    int64_t edges = count - inside.count;
    if (edges == 0 || edges > MOST_EDGES || count == 1)
        return reduce_windows(e, p, taps_inside(e, p, 0, count));
    int places[MOST_EDGES + 1], pieces = 0;
    for (int64_t position = 0, run; position < count; position += run) {
        run = position == inside.position && inside.count ? inside.count : 1;
        places[pieces++] = place_windows(e, p, position, run);
    }
    return cf_emit_assembly(e, places, pieces, cf_extents_dims(&p->shape));
}

/* Stored padding would make a sum of -0 into +0, and the library kernel stores none. */
static bool suits_planes_along(cf_image_axis axis, bool sums) {
    const cf_slide along = axis.slide;
    return along.dilation == 1 && along.kernel <= CF_FEW_LANES && along.before >= 0 &&
           along.before < along.kernel && (axis.out - 1) * along.stride - along.before < axis.in &&
           along.stride <= axis.in && (!sums || axis.out - interior(axis).count <= MOST_EDGES);
}

static bool suits_planes(const cf_node *node, const cf_windows *plane) {
    enum { WIDEST = 16384 }; /* It bounds what is staged, and the time until it can be cancelled. */
    const bool sums = !(node->mode & CF_POOL_MAX);
    return node->dtype == CF_F32 && cf_min64(plane->x.in, plane->x.out) >= CF_FEW_LANES &&
           plane->x.in <= WIDEST && plane->x.slide.stride <= 2 &&
           suits_planes_along(plane->y, sums) && suits_planes_along(plane->x, sums);
}

static int emit_planes(cf_emitter *e, const cf_node *node, const cf_windows *plane) {
    e->why = CF_WHY_TUNED;
    return cf_emit(e, (cf_node){.op = CF_OP_PLANE_POOL,
                                .dtype = node->dtype,
                                .mode = node->mode,
                                .input_count = 1,
                                .in = node->in,
                                .shape = node->shape,
                                .attrs = cf_dims_of((const int64_t *)plane, CF_WINDOWS_ATTRS)});
}

int cf_decompose_pool(cf_emitter *e, const cf_node *node) {
    cf_sliding sliding = cf_sliding_of(node->attrs.at);
    if (e->tuned && sliding.rank == 2 && !(node->mode & CF_CHANNELS_LAST)) {
        const int64_t *in = cf_emitted(e, node->in[0])->shape.at, *out = node->shape.at;
        const cf_windows plane = {{in[2], out[2], sliding.along[0]},
                                  {in[3], out[3], sliding.along[1]}};
        if (suits_planes(node, &plane)) return emit_planes(e, node, &plane);
    }
    pooling p = {.op = node->mode & CF_POOL_MAX ? CF_OP_MAX : CF_OP_ADD,
                 .x = node->in[0],
                 .fill = node->in[1]};
    cf_extents_set(&p.shape, cf_emitted(e, p.x)->shape);
    for (int i = 0; i < sliding.rank; i++) {
        p.axis = i + (node->mode & CF_CHANNELS_LAST ? 1 : 2);
        p.along = sliding.along[i];
        p.shape.at[p.axis] = node->shape.at[p.axis];
        p.x = pool_along(e, &p);
    }
    return p.x;
}
