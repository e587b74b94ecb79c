/* In a transposed convolution, input i and tap t meet at output i * stride + t * dilation - before.
 * So the outputs with one remainder by the stride, a phase, are a plain convolution with a few of
 * the taps, reversed. No zeros are put between inputs or taps, where an infinity would turn them to
 * NaN.
 */
#include "fusion/decompose/conv.h"

#include <stdlib.h>

/* Neighbouring phases of one axis that differ only in starting from neighbouring taps. */
typedef struct {
    int64_t phase, count;
    int64_t tap, taps; /* The first of the first phase, and how many each has; perhaps none. */
    int64_t input;     /* What that tap reads for the phase's first output. */
    int64_t positions;
} phase_run;

typedef struct {
    phase_run *runs;
    int count;
    cf_slide along;
    int64_t extent;               /* Of the result. */
    int64_t tap_step, input_step; /* From one of a phase's taps to the next. */
} phased_axis;

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static int by_phase(const void *a, const void *b) {
    int64_t x = ((const phase_run *)a)->phase, y = ((const phase_run *)b)->phase;
    return (x > y) - (x < y);
}

static void add_run(phased_axis *axis, phase_run run) {
    run.positions = cf_ceil_div(axis->extent - run.phase, axis->along.stride);
    phase_run *last = axis->count ? &axis->runs[axis->count - 1] : NULL;
    if (last && run.taps && last->taps == run.taps && last->input == run.input &&
        last->positions == run.positions && last->tap + last->count == run.tap)
        last->count += run.count;
    else
        axis->runs[axis->count++] = run;
}

/* The phases from `first` to `end`, which no tap reaches. The later ones may have an output less.
 */
static void add_gap(phased_axis *axis, int64_t first, int64_t end) {
    int64_t shorter = cf_min64(cf_max64(axis->extent % axis->along.stride, first), end);
    if (first < shorter) add_run(axis, (phase_run){.phase = first, .count = shorter - first});
    if (shorter < end) add_run(axis, (phase_run){.phase = shorter, .count = end - shorter});
}

static phased_axis find_phases(cf_arena *arena, cf_slide along, int64_t extent) {
    int64_t divisor = common_divisor(along.stride, along.dilation);
    phased_axis axis = {.along = along,
                        .extent = extent,
                        .tap_step = along.stride / divisor,
                        .input_step = along.dilation / divisor};
    int64_t count = cf_min64(along.kernel, axis.tap_step), end = cf_min64(along.stride, extent);
    phase_run *phases = CF_NEW(arena, phase_run, count);
    for (int64_t tap = 0; tap < count; tap++) {
        int64_t output = tap * along.dilation - along.before;
        int64_t phase = (output % along.stride + along.stride) % along.stride;
        phases[tap] = (phase_run){phase,
                                  1,
                                  tap,
                                  cf_ceil_div(along.kernel - tap, axis.tap_step),
                                  (phase - output) / along.stride,
                                  0};
    }
    qsort(phases, (size_t)count, sizeof *phases, by_phase);
    axis.runs = CF_NEW(arena, phase_run, 2 * count + 2);
    int64_t next = 0;
    for (int64_t i = 0; i < count && phases[i].phase < end; next = phases[i++].phase + 1) {
        add_gap(&axis, next, phases[i].phase);
        add_run(&axis, phases[i]);
    }
    add_gap(&axis, next, end);
    return axis;
}

typedef struct {
    const cf_node *node;
    cf_convolution plain;
    phased_axis axes[CF_MAX_SPATIAL];
    const phase_run *chosen[CF_MAX_SPATIAL]; /* The piece that is being made. */
} transposing;

/* The piece's weights, from [channels, outputs of a group, kernel...]. */
static int piece_weights(cf_emitter *e, const transposing *self) {
    const int rank = (int)self->plain.sliding.rank;
    cf_region stored, view = {0};
    cf_region_whole(&stored, cf_emitted(e, self->node->in[CF_CONV_WEIGHTS])->shape);
    int64_t channels = stored.shape.at[0] / self->plain.sliding.groups;
    cf_region_add_axis(&view, self->plain.sliding.groups, channels, stored.strides[0]);
    for (int i = 0; i < rank; i++) {
        const phase_run *run = self->chosen[i];
        view.offset +=
            (run->tap + (run->taps - 1) * self->axes[i].tap_step) * stored.strides[2 + i];
        cf_region_add_axis(&view, run->taps, -self->axes[i].tap_step, stored.strides[2 + i]);
    }
    cf_region_add_axis(&view, channels, 1, stored.strides[0]);
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&view, self->chosen[i]->count, 1, stored.strides[2 + i]);
    cf_region_add_axis(&view, stored.shape.at[1], 1, stored.strides[1]);
    return cf_emit_region(e, CF_OP_VIEW, self->node->in[CF_CONV_WEIGHTS], &view);
}

/* Where the piece lies in the result: [batch, positions..., groups, phases..., outputs of a group].
 */
static cf_region piece_region(const transposing *self) {
    const cf_convolution *c = &self->plain;
    const int rank = (int)c->sliding.rank, channel = cf_channel_axis(c);
    cf_region result, piece = {0};
    cf_region_whole(&result, self->node->shape);
    int64_t outputs = result.shape.at[channel] / c->sliding.groups;
    cf_region_add_axis(&piece, result.shape.at[0], 1, result.strides[0]);
    for (int i = 0; i < rank; i++) {
        int64_t stride = result.strides[cf_spatial_axis(c, i)];
        piece.offset += self->chosen[i]->phase * stride;
        cf_region_add_axis(&piece, self->chosen[i]->positions, self->axes[i].along.stride, stride);
    }
    cf_region_add_axis(&piece, c->sliding.groups, outputs, result.strides[channel]);
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&piece, self->chosen[i]->count, 1,
                           result.strides[cf_spatial_axis(c, i)]);
    cf_region_add_axis(&piece, outputs, 1, result.strides[channel]);
    return piece;
}

/* Each of a group's phases has the zero points of that group's outputs. */
static int piece_zeros(cf_emitter *e, const transposing *self) {
    const int zeros = self->node->in[CF_CONV_WEIGHT_ZERO];
    if (cf_emitted(e, zeros)->size == 1) return zeros;
    int64_t groups = self->plain.sliding.groups, outputs = cf_emitted(e, zeros)->size / groups;
    cf_region view = {{3, {groups, 1, outputs}}, 0, {outputs, 0, 1}};
    for (int i = 0; i < self->plain.sliding.rank; i++)
        view.shape.at[1] *= self->chosen[i]->count;
    return cf_emit_region(e, CF_OP_VIEW, zeros, &view);
}

static int piece_sums(cf_emitter *e, transposing *self, cf_dims shape) {
    cf_convolution *c = &self->plain;
    for (int i = 0; i < c->sliding.rank; i++) {
        const phase_run *run = self->chosen[i];
        if (!run->taps) return cf_emit_number(e, self->node->dtype, 0);
        int64_t step = self->axes[i].input_step;
        c->sliding.along[i] = (cf_slide){run->taps, 1, step, (run->taps - 1) * step - run->input};
        c->positions[i] = run->positions;
    }
    c->weights = piece_weights(e, self);
    if (c->on_bytes) c->weight_zero = piece_zeros(e, self);
    return cf_emit_convolution(e, c, shape);
}

static int add_bias(cf_emitter *e, const transposing *self, int sums, cf_extents shape) {
    if (!cf_conv_has_bias(self->node)) return sums;
    for (int axis = 0; axis < shape.count - 1; axis++)
        if (axis != 1 + self->plain.sliding.rank) shape.at[axis] = 1;
    return CF_EMIT(e, ADD, sums,
                   cf_emit_reshape(e, self->node->in[CF_CONV_BIAS], cf_extents_dims(&shape)));
}

/* A lone piece is read through a view, so that what follows can be its epilogue. */
static int in_result_order(cf_emitter *e, const transposing *self, int sums,
                           const cf_region *piece) {
    cf_region view, order = *piece;
    cf_region_broadcast(&view, cf_emitted(e, sums)->shape, cf_extents_dims(&piece->shape));
    for (int i = 1; i < order.shape.count; i++) {
        int to = i;
        while (to > 0 && order.strides[to - 1] < order.strides[i])
            to--;
        cf_region_move_axis(&order, i, to);
        cf_region_move_axis(&view, i, to);
    }
    return cf_emit_reshape(e, cf_emit_region(e, CF_OP_VIEW, sums, &view), self->node->shape);
}

int cf_decompose_transposed_conv(cf_emitter *e, const cf_node *node) {
    transposing self = {.node = node, .plain = cf_convolution_of(e, node)};
    const int rank = (int)self.plain.sliding.rank;
    int count = 1;
    for (int i = 0; i < rank; i++) {
        self.axes[i] = find_phases(e->builder.temp, self.plain.sliding.along[i],
                                   node->shape.at[cf_spatial_axis(&self.plain, i)]);
        count *= self.axes[i].count;
    }
    int *places = CF_NEW(e->builder.temp, int, count);
    for (int piece = 0; piece < count; piece++) {
        for (int i = 0, rest = piece; i < rank; rest /= self.axes[i++].count)
            self.chosen[i] = &self.axes[i].runs[rest % self.axes[i].count];
        cf_region region = piece_region(&self);
        int sums = piece_sums(e, &self, cf_extents_dims(&region.shape));
        sums = add_bias(e, &self, sums, region.shape);
        if (count == 1) return in_result_order(e, &self, sums, &region);
        places[piece] = cf_emit_region(e, CF_OP_PLACE, sums, &region);
    }
    return cf_emit_assembly(e, places, count, node->shape);
}
