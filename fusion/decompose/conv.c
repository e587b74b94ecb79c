/* A convolution is the product of its input's windows and its weights. Each result sums over the
 * window's rows, columns and channels in that order, whatever the layout and the kernel. */
#include "fusion/decompose/conv.h"

enum { INPUT, WEIGHTS, BIAS };

/* [groups, batch, positions..., kernel..., channels of a group]. */
static int emit_windows(cf_emitter *e, const cf_convolution *c) {
    const cf_sliding *sliding = &c->sliding;
    const int rank = (int)sliding->rank, channel = cf_channel_axis(c);
    cf_extents reached;
    cf_extents_set(&reached, cf_emitted(e, c->x)->shape);
    int64_t first[CF_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        cf_slide along = sliding->along[i];
        first[cf_spatial_axis(c, i)] = -along.before;
        reached.at[cf_spatial_axis(c, i)] =
            (c->positions[i] - 1) * along.stride + cf_slide_span(along);
    }
    cf_region padded;
    int zero = cf_emit_number(e, cf_emitted(e, c->x)->dtype, 0);
    int x = cf_emit_padded(e, c->x, first, cf_extents_dims(&reached), zero, &padded);

    int64_t channels = reached.at[channel] / sliding->groups;
    cf_region view = {.offset = padded.offset};
    cf_region_add_axis(&view, sliding->groups, channels, padded.strides[channel]);
    cf_region_add_axis(&view, reached.at[0], 1, padded.strides[0]);
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&view, c->positions[i], sliding->along[i].stride,
                           padded.strides[cf_spatial_axis(c, i)]);
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&view, sliding->along[i].kernel, sliding->along[i].dilation,
                           padded.strides[cf_spatial_axis(c, i)]);
    cf_region_add_axis(&view, channels, 1, padded.strides[channel]);
    return cf_emit_region(e, CF_OP_VIEW, x, &view);
}

int cf_emit_convolution(cf_emitter *e, const cf_convolution *c, cf_dims shape) {
    const int64_t groups = c->sliding.groups;
    int64_t k = cf_extent_product(cf_emitted(e, c->weights)->shape, 1, (int)c->sliding.rank + 2);
    int windows = emit_windows(e, c);
    e->why = CF_WHY_WINDOWS;
    if (groups == 1) return cf_emit_matmul(e, windows, c->weights, 1, k, shape);
    int64_t m = cf_emitted(e, windows)->size / groups / k;
    int64_t n = cf_emitted(e, c->weights)->size / groups / k;
    int sums = cf_emit_matmul(e, windows, c->weights, groups, k, CF_DIMS(groups, m, n));
    cf_region interleaved = {{3, {m, groups, n}}, 0, {n, m * n, 1}};
    return cf_emit_reshape(e, cf_emit_region(e, CF_OP_VIEW, sums, &interleaved), shape);
}

/* From [outputs, channels of a group, kernel...]. */
static int arrange_weights(cf_emitter *e, int weights, const cf_sliding *sliding) {
    cf_region stored, view = {0};
    cf_region_whole(&stored, cf_emitted(e, weights)->shape);
    int64_t outputs = stored.shape.at[0] / sliding->groups;
    cf_region_add_axis(&view, sliding->groups, outputs, stored.strides[0]);
    for (int i = 0; i < sliding->rank; i++)
        cf_region_add_axis(&view, sliding->along[i].kernel, 1, stored.strides[2 + i]);
    cf_region_add_axis(&view, stored.shape.at[1], 1, stored.strides[1]);
    cf_region_add_axis(&view, outputs, 1, stored.strides[0]);
    return cf_emit_region(e, CF_OP_VIEW, weights, &view);
}

/* The library kernel pads as it goes, and sums a few rows of a plane at a time. The limits bound
 * what it stages, and how long it runs before it can be cancelled. */
static bool suits_planes(const cf_node *node, const cf_node *weights, const cf_sliding *sliding) {
    enum { LONGEST_KERNEL = 32, FARTHEST = 128, MOST_POSITIONS = 16384 };
    bool suits = node->mode == 0 && node->dtype == CF_F32 && sliding->rank == 2 &&
                 weights->shape.at[0] == sliding->groups && weights->shape.at[1] == 1 &&
                 sliding->along[1].stride <= 2;
    for (int i = 0; suits && i < 2; i++) {
        cf_slide along = sliding->along[i];
        suits = node->shape.at[2 + i] > 1 && node->shape.at[2 + i] <= MOST_POSITIONS &&
                along.kernel <= LONGEST_KERNEL && along.before >= 0 && along.before <= FARTHEST &&
                cf_max64(cf_slide_span(along), along.stride) <= FARTHEST;
    }
    return suits;
}

static int emit_planes(cf_emitter *e, const cf_node *node, const cf_sliding *sliding) {
    const cf_slide y = sliding->along[0], x = sliding->along[1];
    e->why = CF_WHY_TUNED;
    return cf_emit(e, (cf_node){.op = CF_OP_DEPTHWISE,
                                .dtype = node->dtype,
                                .input_count = node->input_count,
                                .in = node->in,
                                .shape = node->shape,
                                .attrs = CF_DIMS(y.stride, y.dilation, y.before, x.stride,
                                                 x.dilation, x.before)});
}

int cf_decompose_conv(cf_emitter *e, const cf_node *node) {
    if (node->mode & CF_CONV_TRANSPOSED) return cf_decompose_transposed_conv(e, node);
    cf_convolution c = {.x = node->in[INPUT],
                        .channels_last = node->mode & CF_CHANNELS_LAST,
                        .sliding = cf_sliding_of(node->attrs.at)};
    if (e->tuned && suits_planes(node, cf_emitted(e, node->in[WEIGHTS]), &c.sliding))
        return emit_planes(e, node, &c.sliding);
    c.weights = arrange_weights(e, node->in[WEIGHTS], &c.sliding);
    for (int i = 0; i < c.sliding.rank; i++)
        c.positions[i] = node->shape.at[cf_spatial_axis(&c, i)];
    cf_region result;
    cf_region_whole(&result, node->shape);
    cf_region_move_axis(&result, cf_channel_axis(&c), node->shape.count - 1);
    int sums = cf_emit_convolution(e, &c, cf_extents_dims(&result.shape));
    if (node->input_count > BIAS) sums = CF_EMIT(e, ADD, sums, node->in[BIAS]);
    if (c.channels_last) return sums;
    cf_region_whole(&result, cf_emitted(e, sums)->shape);
    cf_region_move_axis(&result, node->shape.count - 1, 1);
    return cf_emit_region(e, CF_OP_VIEW, sums, &result);
}

int cf_decompose_conv_int(cf_emitter *e, const cf_node *node) {
    enum { INPUT_ZERO = 2, WEIGHT_ZERO };
    cf_dims weights = cf_emitted(e, node->in[WEIGHTS])->shape;
    int zero = node->in[WEIGHT_ZERO];
    if (cf_emitted(e, zero)->size > 1) {
        int64_t groups = node->attrs.at[0];
        cf_region view = {{2, {weights.at[0], 1}}, 0, {1, 0}};
        if (node->mode & CF_CONV_TRANSPOSED)
            view = (cf_region){
                {3, {groups, weights.at[0] / groups, weights.at[1]}}, 0, {weights.at[1], 0, 1}};
        cf_extents shape = {2, {weights.at[0], view.shape.at[view.shape.count - 1]}};
        while (shape.count < weights.count)
            cf_extents_add(&shape, 1);
        zero =
            cf_emit_reshape(e, cf_emit_region(e, CF_OP_VIEW, zero, &view), cf_extents_dims(&shape));
    }
    int in[] = {
        CF_EMIT(e, SUB, cf_emit_as(e, node->in[INPUT], CF_I32),
                cf_emit_as(e, node->in[INPUT_ZERO], CF_I32)),
        CF_EMIT(e, SUB, cf_emit_as(e, node->in[WEIGHTS], CF_I32), cf_emit_as(e, zero, CF_I32))};
    cf_node plain = *node;
    plain.in = in;
    plain.input_count = 2;
    return cf_decompose_conv(e, &plain);
}
