/* Whole models, whose plans show what no single op's can: layouts, and fusion across layers. */
#include "bench/suite.h"

#include <math.h>

enum { TOKENS = 64, HEADS = 4, HEAD_SIZE = 32, WIDTH = HEADS * HEAD_SIZE, LAYERS = 2 };
enum { SIDE = 56, CLASSES = 10 };

static cf_tensor *evaluated(cf_tensor *x) {
    bench_check(cf_eval(x));
    return x;
}

/* Scaled so that activations keep their size from layer to layer. */
static cf_tensor *weights(cf_dtype dtype, cf_dims shape, int64_t fan_in) {
    cf_tensor *values = cf_mul(bench_random(CF_F32, shape), cf_float(1 / sqrt((double)fan_in)));
    return evaluated(cf_cast(values, dtype));
}

static cf_tensor *bias(cf_dtype dtype, int64_t count) {
    return weights(dtype, CF_DIMS(count), count);
}

static cf_tensor *linear(cf_tensor *x, int64_t from, int64_t to) {
    cf_dtype dtype = cf_tensor_dtype(x);
    cf_tensor *product = cf_matmul(x, weights(dtype, CF_DIMS(from, to), from));
    return cf_add(product, bias(dtype, to));
}

static cf_tensor *normalized(cf_tensor *x) {
    cf_dtype dtype = cf_tensor_dtype(x);
    cf_tensor *scale = weights(dtype, CF_DIMS(WIDTH), 1);
    return cf_layer_norm(x, -1, scale, bias(dtype, WIDTH), 1e-5);
}

static cf_tensor *projected_to_heads(cf_tensor *x) {
    cf_tensor *split = cf_reshape(linear(x, WIDTH, WIDTH), CF_DIMS(1, TOKENS, HEADS, HEAD_SIZE));
    return cf_permute(split, CF_DIMS(0, 2, 1, 3));
}

static cf_tensor *encoder_layer(cf_tensor *x) {
    cf_tensor *in = normalized(x), *q = projected_to_heads(in), *k = projected_to_heads(in);
    cf_tensor *heads = cf_attention(q, k, projected_to_heads(in), NULL, 1 / sqrt(HEAD_SIZE));
    cf_tensor *joined =
        cf_reshape(cf_permute(heads, CF_DIMS(0, 2, 1, 3)), CF_DIMS(1, TOKENS, WIDTH));
    x = cf_add(x, linear(joined, WIDTH, WIDTH));
    cf_tensor *hidden = cf_gelu(linear(normalized(x), WIDTH, 4 * (int64_t)WIDTH));
    return cf_add(x, linear(hidden, 4 * (int64_t)WIDTH, WIDTH));
}

static void add_transformer(cf_dtype dtype) {
    bench_row *row = bench_begin("models/transformer/%s", cf_dtype_name(dtype));
    if (!row) return;
    cf_tensor *x = bench_input(row, bench_random(dtype, CF_DIMS(1, TOKENS, WIDTH)));
    for (int layer = 0; layer < LAYERS; layer++)
        x = encoder_layer(x);
    bench_output(row, normalized(x));
    bench_end(row);
}

typedef struct {
    int64_t from, to, side, stride, groups;
} conv_layer;

static const conv_layer stem = {3, 16, 3, 2, 1}, dense = {16, 16, 3, 1, 1},
                        expand = {16, 64, 1, 1, 1}, depthwise = {64, 64, 3, 1, 64},
                        project = {64, 16, 1, 1, 1};

static cf_tensor *filters(cf_dtype dtype, conv_layer layer) {
    int64_t channels = layer.from / layer.groups;
    return weights(dtype, CF_DIMS(layer.to, channels, layer.side, layer.side),
                   channels * layer.side * layer.side);
}

static cf_tensor *convolved_with(cf_tensor *x, cf_tensor *kernel, conv_layer layer) {
    cf_window window = CF_WINDOW_INIT;
    window.strides = CF_DIMS(layer.stride, layer.stride);
    window.pad_before = window.pad_after = CF_DIMS(layer.side / 2, layer.side / 2);
    return cf_conv(x, kernel, bias(cf_tensor_dtype(x), layer.to), layer.groups, &window);
}

static cf_tensor *convolved(cf_tensor *x, conv_layer layer) {
    return convolved_with(x, filters(cf_tensor_dtype(x), layer), layer);
}

static cf_window every_second(void) {
    static const int64_t twos[] = {2, 2};
    cf_window window = CF_WINDOW_INIT;
    window.strides = (cf_dims){2, twos};
    return window;
}

static cf_tensor *averaged_over_pixels(cf_tensor *x) { return cf_mean(x, CF_DIMS(2, 3), false); }

/* A residual block, an inverted bottleneck, and a step up and down in resolution. */
static void add_convolutional(cf_dtype dtype) {
    bench_row *row = bench_begin("models/convolutional/%s", cf_dtype_name(dtype));
    if (!row) return;
    const cf_window strided = every_second();
    cf_tensor *x = bench_input(row, bench_random(dtype, CF_DIMS(1, 3, SIDE, SIDE)));
    x = cf_max_pool(cf_relu(convolved(x, stem)), CF_DIMS(2, 2), &strided);
    x = cf_relu(cf_add(x, convolved(cf_relu(convolved(x, dense)), dense)));
    cf_tensor *wide = cf_silu(convolved(cf_silu(convolved(x, expand)), depthwise));
    x = cf_add(x, convolved(wide, project));
    cf_tensor *spreading = weights(dtype, CF_DIMS(16, 8, 2, 2), 16);
    x = cf_relu(cf_conv_transpose(x, spreading, bias(dtype, 8), 1, &strided));
    x = cf_average_pool(x, CF_DIMS(2, 2), &strided, false);
    bench_output(row, cf_softmax(linear(averaged_over_pixels(x), 8, CLASSES), -1));
    bench_end(row);
}

/* As a quantiser writes a model: each tensor is quantised, and dequantised for its readers. */
static cf_tensor *through_bytes(cf_tensor *x) {
    cf_tensor *scale = cf_float(1.0 / 32), *zero = cf_int(128);
    return cf_dequantize(cf_quantize(x, scale, zero, CF_U8), scale, zero);
}

static cf_tensor *stored_as_bytes(cf_tensor *values) {
    cf_tensor *scale = cf_float(1.0 / 128);
    return cf_dequantize(evaluated(cf_quantize(values, scale, NULL, CF_I8)), scale, NULL);
}

static cf_tensor *convolved_in_bytes(cf_tensor *x, conv_layer layer) {
    cf_tensor *kernel = stored_as_bytes(filters(CF_F32, layer));
    return through_bytes(cf_relu(convolved_with(x, kernel, layer)));
}

static void add_quantized(void) {
    bench_row *row = bench_begin("models/quantized/u8");
    if (!row) return;
    const cf_window strided = every_second();
    cf_tensor *x = through_bytes(bench_input(row, bench_random(CF_F32, CF_DIMS(1, 3, SIDE, SIDE))));
    x = through_bytes(cf_max_pool(convolved_in_bytes(x, stem), CF_DIMS(2, 2), &strided));
    x = through_bytes(cf_add(x, convolved_in_bytes(x, dense)));
    x = convolved_in_bytes(convolved_in_bytes(x, expand), depthwise);
    cf_tensor *classes = stored_as_bytes(weights(CF_F32, CF_DIMS(64, CLASSES), 64));
    bench_output(row, cf_matmul(through_bytes(averaged_over_pixels(x)), classes));
    bench_end(row);
}

BENCH_ROWS(models) {
    add_transformer(CF_F32);
    add_transformer(CF_F16);
    add_convolutional(CF_F32);
    add_convolutional(CF_F16);
    add_quantized();
}
