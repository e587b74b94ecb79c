/* A convolution is the product of its weights and a view of its input's windows. */
#include "ops/linalg/window.h"

#include <inttypes.h>

/* A convolution's arguments, checked. */
typedef struct {
    const char *name;
    cf_dtype dtype;
    int64_t groups;
    cf_sliding sliding;
} convolution;

static cf_status check(convolution *c, cf_tensor *const in[3], const cf_window *window,
                       bool transposed) {
    const cf_tensor *x = in[0], *weights = in[1], *bias = in[2];
    if (weights->shape.count != x->shape.count || x->shape.count < 3)
        return cf_fail(CF_ERR_SHAPE, "%s: %s and its weights %s need the same rank, of 3 or more",
                       c->name, cf_describe(x).text, cf_describe(weights).text);
    const int64_t *w = weights->shape.at, channels = x->shape.at[1];
    CF_TRY(cf_sliding_init(&c->sliding, c->name, x, cf_dims_of(w + 2, x->shape.count - 2), window));
    if (c->groups < 1 || c->groups > cf_max64(1, w[0]) || channels % c->groups ||
        w[0] % c->groups || (transposed ? w[0] != channels : w[1] != channels / c->groups))
        return cf_fail(CF_ERR_SHAPE,
                       "%s: the channels of %s do not fit the weights %s in %" PRId64 " groups",
                       c->name, cf_describe(x).text, cf_describe(weights).text, c->groups);
    int64_t outputs = transposed ? w[1] * c->groups : w[0];
    if (bias && !cf_dims_equal(bias->shape, CF_DIMS(outputs)))
        return cf_fail(CF_ERR_SHAPE, "%s: the bias %s needs one axis of %" PRId64, c->name,
                       cf_describe(bias).text, outputs);
    return cf_product_dtype(c->name, in, 3, CF_TAKES_NUMBERS, &c->dtype);
}

/* A loop of more taps would run out of registers, and one over shorter rows would spend its time
 * moving that many pointers on. */
enum { MOST_WRITTEN_TAPS = 32, SHORTEST_WRITTEN_ROW = 24 };

/* One tap of a tensor whose kernel axes start at axis 2, which it keeps with extents of 1. */
static cf_tensor *tap_of(cf_tensor *x, const cf_sliding *sliding, int64_t tap) {
    cf_region region;
    if (x->status != CF_OK) return x;
    cf_region_whole(&region, x->shape);
    for (int i = sliding->rank - 1; i >= 0; tap /= sliding->kernel[i--])
        cf_region_narrow(&region, 2 + i, tap % sliding->kernel[i], 1, 1);
    return cf_view(x, &region);
}

/* A group of one input and one output channel has no matrices to speak of. Written out tap by tap,
 * it is one elementwise loop, which keeps its sum in a register. */
static cf_tensor *convolve_depthwise(const convolution *c, cf_tensor *windows, cf_tensor *weights,
                                     cf_dims result) {
    const cf_sliding *sliding = &c->sliding;
    cf_extents shape = {2, {1, c->groups}}, axes = cf_kernel_axes(sliding, 2);
    cf_extents_add_all(&shape, sliding->kernel, sliding->rank);
    for (int i = 0; i < sliding->rank; i++)
        cf_extents_add(&shape, 1);
    int64_t taps = weights->size / c->groups;
    weights = cf_reshape(weights, cf_extents_dims(&shape));
    if (taps > MOST_WRITTEN_TAPS || result.at[result.count - 1] < SHORTEST_WRITTEN_ROW)
        return cf_sum(cf_mul(windows, weights), cf_extents_dims(&axes), false);
    cf_tensor *sum = NULL;
    for (int64_t tap = 0; tap < taps; tap++) {
        cf_tensor *term = cf_mul(tap_of(windows, sliding, tap), tap_of(weights, sliding, tap));
        sum = sum ? cf_add(sum, term) : term;
    }
    return cf_reshape(sum, result);
}

/* The routine pads as it goes, and sums a few rows at a time. The limits bound what it stages, and
 * how long it runs before it can be cancelled. */
static bool suits_routine(const cf_sliding *sliding, const cf_tensor *x, const int64_t *positions) {
    enum { LONGEST_KERNEL = 32, FARTHEST = 128, MOST_POSITIONS = 16384 };
    bool suits = x->dtype == CF_F32 && x->size && sliding->rank == 2 && sliding->strides[1] <= 2;
    for (int i = 0; suits && i < 2; i++)
        suits = positions[i] > 1 && positions[i] <= MOST_POSITIONS &&
                sliding->kernel[i] <= LONGEST_KERNEL && sliding->before[i] >= 0 &&
                sliding->after[i] >= 0 &&
                cf_max64(cf_sliding_span(sliding, i), sliding->strides[i]) <= FARTHEST;
    return suits;
}

static cf_tensor *record_depthwise(const cf_sliding *s, cf_tensor *x, cf_tensor *weights,
                                   cf_tensor *bias, cf_dims result) {
    cf_tensor *in[] = {x, weights, bias}, *failed = cf_unusable_of("conv", in, 2, 3);
    if (failed) return failed;
    return cf_record(&(cf_recipe){.op = CF_OP_DEPTHWISE,
                                  .dtype = CF_F32,
                                  .shape = result,
                                  .attrs = CF_DIMS(s->strides[0], s->dilations[0], s->before[0],
                                                   s->strides[1], s->dilations[1], s->before[1]),
                                  .in = in,
                                  .input_count = bias ? 3 : 2});
}

static cf_tensor *add_bias(const convolution *c, cf_tensor *sums, cf_tensor *bias) {
    if (!bias) return sums;
    cf_extents shape = {1, {bias->size}};
    for (int i = 0; i < c->sliding.rank; i++)
        cf_extents_add(&shape, 1);
    return cf_add(sums, cf_reshape(bias, cf_extents_dims(&shape)));
}

/* Takes and gives the accumulator's dtype. `bias` may be NULL. */
static cf_tensor *convolve(const convolution *c, cf_tensor *x, cf_tensor *weights,
                           cf_tensor *bias) {
    cf_tensor *in[] = {cf_windows(c->name, x, &c->sliding, NULL), weights};
    cf_tensor *failed = cf_unusable(c->name, in, 2), *windows = in[0];
    if (failed) return failed;
    const int rank = c->sliding.rank;
    const int64_t *w = weights->shape.at, images = x->shape.at[0];

    cf_extents shape = {2, {images, w[0]}};
    cf_extents_add_all(&shape, windows->shape.at + 2 + rank, rank);
    cf_dims result = cf_extents_dims(&shape);
    if (w[0] == c->groups && w[1] == 1)
        return suits_routine(&c->sliding, x, shape.at + 2)
                   ? record_depthwise(&c->sliding, x, weights, bias, result)
                   : add_bias(c, convolve_depthwise(c, windows, weights, result), bias);
    int64_t k = cf_extent_product(weights->shape, 1, rank + 2);
    if (images != 1) {
        cf_extents repeated = {1, {images}};
        cf_extents_add_all(&repeated, w, rank + 2);
        weights = cf_expand(weights, cf_extents_dims(&repeated));
    }
    return add_bias(c, cf_record_product(weights, windows, images * c->groups, k, result), bias);
}

cf_tensor *cf_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, int64_t groups,
                   const cf_window *window) {
    convolution c = {.name = "conv", .groups = groups};
    cf_tensor *in[] = {x, weights, bias}, *failed = cf_unusable_of(c.name, in, 2, 3);
    if (failed) return failed;
    if (check(&c, in, window, false) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    if (bias) bias = cf_accumulable(bias, c.dtype);
    cf_tensor *sums =
        convolve(&c, cf_accumulable(x, c.dtype), cf_accumulable(weights, c.dtype), bias);
    return cf_scope_return(scope, cf_as(sums, c.dtype));
}

/* In a transposed convolution of stride s, output q * s + r is the sum over j of input q - j times
 * tap j * s + r. So each remainder r, a phase, is a plain convolution with every s-th tap reversed,
 * and no zeros need to be put between the inputs. This is the window of those convolutions. */
static cf_sliding phase_window(const cf_sliding *sliding) {
    cf_sliding phases = *sliding;
    for (int i = 0; i < sliding->rank; i++) {
        if (sliding->strides[i] > 1) {
            phases.kernel[i] = cf_ceil_div(cf_sliding_span(sliding, i), sliding->strides[i]);
            phases.dilations[i] = phases.strides[i] = 1;
        }
        phases.before[i] = phases.after[i] = cf_sliding_span(&phases, i) - 1;
    }
    return phases;
}

/* Adds zeros to the end of each axis, or crops it, to give x the extents of `shape`. */
static cf_tensor *resize(cf_tensor *x, const cf_extents *shape) {
    if (x->status != CF_OK || cf_dims_equal(x->shape, cf_extents_dims(shape))) return x;
    cf_extents before = {.count = shape->count}, after = *shape;
    for (int i = 0; i < shape->count; i++)
        after.at[i] -= x->shape.at[i];
    return cf_pad(x, cf_extents_dims(&before), cf_extents_dims(&after), NULL);
}

/* The weights with zero taps for their dilation, and up to a whole number of taps for each phase.
 */
static cf_tensor *spread_taps(cf_tensor *weights, const cf_sliding *sliding,
                              const cf_sliding *phases) {
    cf_extents single = {0}, spread, merged, whole;
    cf_extents_add_all(&single, weights->shape.at, 2);
    spread = merged = whole = single;
    for (int i = 0; i < sliding->rank; i++) {
        int64_t taps = sliding->kernel[i],
                gap = sliding->strides[i] > 1 ? sliding->dilations[i] : 1;
        cf_extents_add_all(&single, (int64_t[]){taps, 1}, 2);
        cf_extents_add_all(&spread, (int64_t[]){taps, gap}, 2);
        cf_extents_add(&merged, taps * gap);
        cf_extents_add(&whole, phases->kernel[i] * sliding->strides[i]);
    }
    weights = resize(cf_reshape(weights, cf_extents_dims(&single)), &spread);
    return resize(cf_reshape(weights, cf_extents_dims(&merged)), &whole);
}

/* The weights of a plain convolution with an output channel for each phase of each channel. */
static cf_tensor *phase_weights(const convolution *c, cf_tensor *weights,
                                const cf_sliding *phases) {
    const int rank = phases->rank;
    const int64_t inputs = weights->shape.at[0] / c->groups, outputs = weights->shape.at[1];
    cf_extents split = {3, {c->groups, inputs, outputs}}, order = {2, {0, 2}};
    cf_extents shape = {2, {-1, inputs}}, taps = cf_kernel_axes(phases, 3 + rank);
    for (int i = 0; i < rank; i++) {
        cf_extents_add_all(&split, (int64_t[]){phases->kernel[i], c->sliding.strides[i]}, 2);
        cf_extents_add(&order, 4 + 2 * i);
    }
    cf_extents_add(&order, 1);
    for (int i = 0; i < rank; i++)
        cf_extents_add(&order, 3 + 2 * i);
    cf_extents_add_all(&shape, phases->kernel, rank);
    weights = cf_reshape(spread_taps(weights, &c->sliding, phases), cf_extents_dims(&split));
    weights = cf_flip(cf_permute(weights, cf_extents_dims(&order)), cf_extents_dims(&taps));
    return cf_reshape(weights, cf_extents_dims(&shape));
}

/* [batch, channels * phases, positions...] as [batch, channels, positions * phases...]. */
static cf_tensor *interleave_phases(cf_tensor *sums, int64_t channels, const cf_sliding *sliding) {
    if (sums->status != CF_OK) return sums;
    const int rank = sliding->rank;
    const int64_t *positions = sums->shape.at + 2;
    cf_extents split = {2, {sums->shape.at[0], channels}}, shape = split, order = {2, {0, 1}};
    cf_extents_add_all(&split, sliding->strides, rank);
    cf_extents_add_all(&split, positions, rank);
    for (int i = 0; i < rank; i++) {
        cf_extents_add_all(&order, (int64_t[]){2 + rank + i, 2 + i}, 2);
        cf_extents_add(&shape, positions[i] * sliding->strides[i]);
    }
    sums = cf_permute(cf_reshape(sums, cf_extents_dims(&split)), cf_extents_dims(&order));
    return cf_reshape(sums, cf_extents_dims(&shape));
}

static cf_status transposed_shape(const convolution *c, const cf_tensor *x, int64_t channels,
                                  cf_extents *shape) {
    const cf_sliding *sliding = &c->sliding;
    *shape = (cf_extents){2, {x->shape.at[0], channels}};
    for (int i = 0; i < sliding->rank; i++) {
        int64_t extent,
            edges = cf_sliding_span(sliding, i) - sliding->before[i] - sliding->after[i];
        if (__builtin_mul_overflow(x->shape.at[2 + i] - 1, sliding->strides[i], &extent) ||
            __builtin_add_overflow(extent, edges, &extent) || extent < 0)
            return cf_fail(CF_ERR_SHAPE, "%s: the window leaves axis %d of %s no valid extent",
                           c->name, 2 + i, cf_describe(x).text);
        cf_extents_add(shape, extent);
    }
    int64_t size;
    return cf_check_shape(c->name, c->dtype, cf_extents_dims(shape), &size);
}

static cf_tensor *convolve_transposed(const convolution *c, cf_tensor *x, cf_tensor *weights,
                                      const cf_extents *shape) {
    if (x->size == 0 || weights->size == 0)
        return cf_empty_product((cf_tensor *[]){x, weights}, 2, cf_accumulator(c->dtype),
                                cf_extents_dims(shape));
    convolution plain = *c;
    plain.sliding = phase_window(&c->sliding);
    weights = cf_accumulable(phase_weights(c, weights, &plain.sliding), c->dtype);
    cf_tensor *sums = convolve(&plain, cf_accumulable(x, c->dtype), weights, NULL);
    sums = interleave_phases(sums, shape->at[1], &c->sliding);
    if (sums->status != CF_OK) return sums;
    cf_extents before = {.count = shape->count}, after = before;
    for (int i = 2; i < shape->count; i++) {
        before.at[i] = -c->sliding.before[i - 2];
        after.at[i] = shape->at[i] - sums->shape.at[i] - before.at[i];
    }
    return cf_pad(sums, cf_extents_dims(&before), cf_extents_dims(&after), NULL);
}

cf_tensor *cf_conv_transpose(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, int64_t groups,
                             const cf_window *window) {
    convolution c = {.name = "conv_transpose", .groups = groups};
    cf_tensor *in[] = {x, weights, bias}, *failed = cf_unusable_of(c.name, in, 2, 3);
    if (failed) return failed;
    cf_extents shape;
    if (check(&c, in, window, true) != CF_OK ||
        transposed_shape(&c, x, weights->shape.at[1] * groups, &shape) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    if (bias) bias = cf_accumulable(bias, c.dtype);
    cf_tensor *sums = convolve_transposed(&c, x, weights, &shape);
    return cf_scope_return(scope, cf_as(add_bias(&c, sums, bias), c.dtype));
}
