/* A convolution is the product of its input's windows and its weights. Each result sums over the
 * window's rows, columns and channels in that order, whatever the layout and the kernel. */
#include "fusion/decompose/conv.h"

#include <string.h>

/* These bound what a thread stages for a band of windows, and how long it runs before it can be
 * cancelled. A depthwise one stages only a few of its channels at a time. */
enum { MOST_BAND_ELEMENTS = 4 << 20, MOST_DEPTHWISE_TAPS = 1024, DEPTHWISE_CHANNELS = 256 };

/* Groups of one channel and a few outputs would leave most lanes idle, so they run as depthwise.
 * The phases of a transposed one gain nothing by that. */
enum { MOST_MULTIPLIER = 8, FEWEST_GROUPS = 8 };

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
        reached.at[cf_spatial_axis(c, i)] = cf_slide_reach(along, c->positions[i]);
    }
    cf_region padded;
    int zero = c->on_bytes ? c->x_zero : cf_emit_number(e, cf_emitted(e, c->x)->dtype, 0);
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

/* [groups, batch, spatial..., channels of a group]. */
static int emit_images(cf_emitter *e, const cf_convolution *c, int64_t groups) {
    cf_region view;
    cf_region_whole(&view, cf_emitted(e, c->x)->shape);
    const int last = view.shape.count - 1;
    cf_region_move_axis(&view, cf_channel_axis(c), last);
    view.shape.at[last] /= groups;
    cf_region_insert("conv", &view, 0, groups, view.shape.at[last] * view.strides[last]);
    return cf_emit_region(e, CF_OP_VIEW, c->x, &view);
}

/* Each channel of such images, so many times over. */
static int repeat_channels(cf_emitter *e, int images, int64_t times) {
    if (times == 1) return images;
    cf_region view;
    cf_region_whole(&view, cf_emitted(e, images)->shape);
    cf_extents shape = view.shape;
    shape.at[shape.count - 1] *= times;
    cf_region_add_axis(&view, times, 0, 0);
    return cf_emit_reshape(e, cf_emit_region(e, CF_OP_VIEW, images, &view),
                           cf_extents_dims(&shape));
}

/* A sequence is an image of one line. */
static cf_image_axis image_axis(const cf_emitter *e, const cf_convolution *c, int from_last) {
    int i = (int)c->sliding.rank - from_last;
    if (i < 0) return (cf_image_axis){1, 1, {1, 1, 1, 0}};
    return (cf_image_axis){cf_emitted(e, c->x)->shape.at[cf_spatial_axis(c, i)], c->positions[i],
                           c->sliding.along[i]};
}

static bool is_padded(cf_image_axis axis) {
    return axis.slide.before > 0 ||
           cf_slide_reach(axis.slide, axis.out) - axis.slide.before > axis.in;
}

/* A product's extents, and how it reads its left operand. */
typedef struct {
    int64_t batch, m, n, k;
    cf_product_mode mode;
    cf_windows windows;
    int64_t multiplier; /* On channels, how many outputs each has. */
} product;

/* Windows that lie apart, and inside the input, are a view that a product reads as well as any. */
static bool is_plain_view(const cf_convolution *c, const cf_windows *w) {
    if (is_padded(w->y) || is_padded(w->x)) return false;
    return cf_window_taps(w) == 1 || (!c->on_bytes && w->y.slide.kernel <= w->y.slide.stride &&
                                      w->x.slide.kernel <= w->x.slide.stride);
}

static void choose_mode(cf_emitter *e, const cf_convolution *c, product *p) {
    e->why = CF_WHY_WINDOWS;
    if (!e->tuned || c->sliding.rank > 2) return;
    p->windows = (cf_windows){image_axis(e, c, 2), image_axis(e, c, 1)};
    const int64_t taps = cf_window_taps(&p->windows);
    const bool multiplies = !c->transposed && p->n <= MOST_MULTIPLIER && p->batch >= FEWEST_GROUPS;
    bool depthwise = (p->n == 1 || multiplies) && p->k == taps && taps <= MOST_DEPTHWISE_TAPS &&
                     (c->on_bytes || cf_emitted(e, c->x)->dtype == CF_F32);
    int64_t channels = depthwise ? cf_min64(p->batch * p->n, DEPTHWISE_CHANNELS) : p->k / taps;
    if (depthwise || !is_plain_view(c, &p->windows)) {
        if (cf_band_pixels(&p->windows, CF_WIDE_IMAGE) * (double)channels > MOST_BAND_ELEMENTS)
            return;
        p->mode = depthwise ? CF_ON_CHANNELS : CF_ON_WINDOWS;
    }
    e->why = CF_WHY_TUNED;
}

static int emit_product(cf_emitter *e, const cf_convolution *c, const product *p, int weights,
                        cf_dims shape) {
    int64_t attrs[6 + CF_WINDOWS_ATTRS] = {p->batch, p->m, p->n, p->k};
    const int count = c->on_bytes ? 6 : 4;
    if (c->on_bytes) attrs[5] = cf_emitted(e, c->weight_zero)->size > 1;
    memcpy(attrs + count, &p->windows, sizeof p->windows);
    const int in[] = {p->mode ? repeat_channels(e, emit_images(e, c, p->batch), p->multiplier)
                              : emit_windows(e, c),
                      weights, c->x_zero, c->weight_zero};
    return cf_emit(e, (cf_node){.op = c->on_bytes ? CF_OP_MATMUL_INT : CF_OP_MATMUL,
                                .dtype = c->on_bytes ? CF_I32 : cf_emitted(e, c->x)->dtype,
                                .mode = (uint8_t)p->mode,
                                .input_count = c->on_bytes ? 4 : 2,
                                .in = in,
                                .shape = shape,
                                .attrs = {count + (p->mode ? CF_WINDOWS_ATTRS : 0), attrs}});
}

int cf_emit_convolution(cf_emitter *e, const cf_convolution *c, cf_dims shape) {
    const int64_t groups = c->sliding.groups;
    const int64_t k =
        cf_extent_product(cf_emitted(e, c->weights)->shape, 1, (int)c->sliding.rank + 2);
    const int64_t n = cf_emitted(e, c->weights)->size / groups / k;
    const int64_t m = cf_extent_product(shape, 0, shape.count) / groups / n;
    product p = {groups, m, n, k, .mode = CF_ON_MATRICES, .multiplier = 1};
    choose_mode(e, c, &p);
    if (p.mode == CF_ON_CHANNELS) {
        p.n = groups * n;
        p.multiplier = n;
        p.batch = 1;
        cf_region by_taps = {{3, {k, groups, n}}, 0, {n, k * n, 1}};
        return emit_product(e, c, &p, cf_emit_region(e, CF_OP_VIEW, c->weights, &by_taps), shape);
    }
    if (groups == 1) return emit_product(e, c, &p, c->weights, shape);
    int sums = emit_product(e, c, &p, c->weights, CF_DIMS(groups, m, n));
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
bool cf_conv_suits_planes(const cf_node *node, const cf_node *weights, const cf_sliding *sliding) {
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

cf_convolution cf_convolution_of(cf_emitter *e, const cf_node *node) {
    cf_convolution c = {.x = node->in[CF_CONV_INPUT],
                        .channels_last = node->mode & CF_CHANNELS_LAST,
                        .transposed = node->mode & CF_CONV_TRANSPOSED,
                        .on_bytes = node->op == CF_OP_CONV_INT,
                        .sliding = cf_sliding_of(node->attrs.at)};
    if (!c.on_bytes) return c;
    c.x_zero = cf_emit_reshape(e, node->in[CF_CONV_X_ZERO], CF_NO_DIMS);
    c.weight_zero = node->in[CF_CONV_WEIGHT_ZERO];
    return c;
}

int cf_decompose_conv(cf_emitter *e, const cf_node *node) {
    if (node->mode & CF_CONV_TRANSPOSED) return cf_decompose_transposed_conv(e, node);
    cf_convolution c = cf_convolution_of(e, node);
    if (e->tuned &&
        cf_conv_suits_planes(node, cf_emitted(e, node->in[CF_CONV_WEIGHTS]), &c.sliding))
        return emit_planes(e, node, &c.sliding);
    c.weights = arrange_weights(e, node->in[CF_CONV_WEIGHTS], &c.sliding);
    for (int i = 0; i < c.sliding.rank; i++)
        c.positions[i] = node->shape.at[cf_spatial_axis(&c, i)];
    cf_region result;
    cf_region_whole(&result, node->shape);
    cf_region_move_axis(&result, cf_channel_axis(&c), node->shape.count - 1);
    int sums = cf_emit_convolution(e, &c, cf_extents_dims(&result.shape));
    if (cf_conv_has_bias(node)) sums = CF_EMIT(e, ADD, sums, node->in[CF_CONV_BIAS]);
    if (c.channels_last) return sums;
    cf_region_whole(&result, cf_emitted(e, sums)->shape);
    cf_region_move_axis(&result, node->shape.count - 1, 1);
    return cf_emit_region(e, CF_OP_VIEW, sums, &result);
}
