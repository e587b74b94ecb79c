/* Convolution and its transpose. */
#include "ops/linalg/window.h"

#include <inttypes.h>

/* The planner makes a plain convolution for each phase of a transposed one, or for a run of them.
 */
enum { MOST_PHASES = 1 << 16 };

/* A convolution's arguments, checked. */
typedef struct {
    const char *name;
    bool transposed;
    cf_dtype dtype;
    cf_padded_window window;
    cf_extents shape;
} convolution;

static cf_status transposed_shape(convolution *c, const cf_tensor *x, int64_t channels) {
    c->shape = (cf_extents){2, {x->shape.at[0], channels}};
    cf_extents windows = {2, {x->shape.at[0], x->shape.at[1]}};
    int64_t phases = 1, size;
    for (int i = 0; i < c->window.sliding.rank; i++) {
        cf_slide along = c->window.sliding.along[i];
        int64_t extent, edges = cf_slide_span(along) - along.before - c->window.after[i];
        if (__builtin_mul_overflow(x->shape.at[2 + i] - 1, along.stride, &extent) ||
            __builtin_add_overflow(extent, edges, &extent) || extent < 0)
            return cf_fail(CF_ERR_SHAPE, "%s: the window leaves axis %d of %s no valid extent",
                           c->name, 2 + i, cf_describe(x).text);
        /* Dilation puts phases with no tap between the others. */
        phases *= cf_min64(along.kernel * (along.dilation > 1 ? 2 : 1), along.stride);
        if (phases > MOST_PHASES)
            return cf_fail(CF_ERR_LIMIT, "%s: both the kernel and the strides cover more than %d",
                           c->name, MOST_PHASES);
        cf_extents_add(&c->shape, extent);
        int64_t reach = cf_min64(extent, INT64_MAX / 2) / along.stride + cf_slide_span(along);
        cf_extents_add_all(&windows, (int64_t[]){along.kernel, reach}, 2);
    }
    CF_TRY(cf_check_shape(c->name, c->dtype, cf_extents_dims(&c->shape), &size));
    return cf_check_shape(c->name, c->dtype, cf_extents_dims(&windows), &size);
}

static cf_status check(convolution *c, cf_tensor *const in[3], int64_t groups,
                       const cf_window *window) {
    const cf_tensor *x = in[0], *weights = in[1], *bias = in[2];
    if (weights->shape.count != x->shape.count || x->shape.count < 3)
        return cf_fail(CF_ERR_SHAPE, "%s: %s and its weights %s need the same rank, of 3 or more",
                       c->name, cf_describe(x).text, cf_describe(weights).text);
    const int64_t *w = weights->shape.at, channels = x->shape.at[1];
    CF_TRY(cf_check_window(c->name, x, cf_dims_of(w + 2, x->shape.count - 2), window, &c->window));
    if (groups < 1 || groups > cf_max64(1, w[0]) || channels % groups || w[0] % groups ||
        (c->transposed ? w[0] != channels : w[1] != channels / groups))
        return cf_fail(CF_ERR_SHAPE,
                       "%s: the channels of %s do not fit the weights %s in %" PRId64 " groups",
                       c->name, cf_describe(x).text, cf_describe(weights).text, groups);
    c->window.sliding.groups = groups;
    int64_t outputs = c->transposed ? w[1] * groups : w[0];
    if (bias && !cf_dims_equal(bias->shape, CF_DIMS(outputs)))
        return cf_fail(CF_ERR_SHAPE, "%s: the bias %s needs one axis of %" PRId64, c->name,
                       cf_describe(bias).text, outputs);
    CF_TRY(cf_product_dtype(c->name, in, 3, CF_TAKES_NUMBERS, &c->dtype));
    return c->transposed ? transposed_shape(c, x, outputs)
                         : cf_windowed_shape(c->name, x, outputs, &c->window, &c->shape);
}

/* Takes and gives the accumulator's dtype. */
static cf_tensor *record_sums(const convolution *c, cf_tensor *const in[3]) {
    cf_tensor *failed = cf_unusable_of(c->name, in, 2, 3);
    if (failed) return failed;
    cf_dims shape = cf_extents_dims(&c->shape);
    if (in[0]->size && in[1]->size && cf_extent_product(shape, 0, shape.count))
        return cf_record(&(cf_recipe){.op = CF_OP_CONV,
                                      .dtype = in[0]->dtype,
                                      .mode = c->transposed ? CF_CONV_TRANSPOSED : 0,
                                      .shape = shape,
                                      .attrs = cf_sliding_attrs(&c->window.sliding),
                                      .in = in,
                                      .input_count = in[2] ? 3 : 2});
    cf_tensor *zeros = cf_empty_product(in, 2, in[0]->dtype, shape);
    if (!in[2]) return zeros;
    cf_extents channels = {1, {in[2]->size}};
    while (channels.count < shape.count - 1)
        cf_extents_add(&channels, 1);
    return cf_add(zeros, cf_reshape(in[2], cf_extents_dims(&channels)));
}

static cf_tensor *convolve(convolution *c, cf_tensor *in[3], int64_t groups,
                           const cf_window *window) {
    cf_tensor *failed = cf_unusable_of(c->name, in, 2, 3);
    if (failed) return failed;
    if (check(c, in, groups, window) != CF_OK) return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    for (int i = 0; i < 3 && in[i]; i++)
        in[i] = cf_accumulable(in[i], c->dtype);
    return cf_scope_return(scope, cf_as(record_sums(c, in), c->dtype));
}

static cf_tensor *zero_points(cf_tensor *zero, const cf_tensor *x) {
    return zero && zero->device ? zero
                                : cf_full(x->device, x->dtype, CF_NO_DIMS, zero ? zero : cf_int(0));
}

cf_tensor *cf_convolve_bytes(const char *name, cf_tensor *const given[4], int64_t groups,
                             const cf_window *window) {
    convolution c = {.name = name};
    cf_tensor *wide[] = {cf_as(given[0], CF_I32), cf_as(given[1], CF_I32), NULL};
    cf_tensor *failed = cf_unusable_of(name, wide, 2, 3);
    if (failed) return failed;
    if (check(&c, wide, groups, window) != CF_OK) return cf_poison_last();
    cf_dims shape = cf_extents_dims(&c.shape);
    if (!wide[0]->size || !wide[1]->size || !cf_extent_product(shape, 0, shape.count))
        return cf_empty_product(given, 4, CF_I32, shape);
    cf_tensor *in[] = {given[0], given[1], zero_points(given[2], given[0]),
                       zero_points(given[3], given[1])};
    if ((failed = cf_unusable(name, in, CF_COUNT(in)))) return failed;
    return cf_record(&(cf_recipe){.op = CF_OP_CONV_INT,
                                  .dtype = CF_I32,
                                  .shape = shape,
                                  .attrs = cf_sliding_attrs(&c.window.sliding),
                                  .in = in,
                                  .input_count = CF_COUNT(in)});
}

cf_tensor *cf_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, int64_t groups,
                   const cf_window *window) {
    return convolve(&(convolution){.name = "conv"}, (cf_tensor *[]){x, weights, bias}, groups,
                    window);
}

cf_tensor *cf_conv_transpose(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, int64_t groups,
                             const cf_window *window) {
    return convolve(&(convolution){.name = "conv_transpose", .transposed = true},
                    (cf_tensor *[]){x, weights, bias}, groups, window);
}
