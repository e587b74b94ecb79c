#include "tests/support/networks.h"

#include <stdlib.h>

typedef enum { FLOATS, BYTES, BLOCKS } weights_kind;

typedef struct {
    cf_device *device;
    cf_dtype dtype;
    weights_kind kind;
    uint64_t seed;
} builder;

/* From -scale to scale. */
static cf_tensor *floats(builder *b, cf_dims shape, double scale) {
    cf_tensor *unit = cf_random(b->device, CF_F32, shape, b->seed++);
    return cf_cast(cf_mul(cf_sub(unit, cf_float(0.5)), cf_float(2 * scale)), b->dtype);
}

static cf_tensor *bytes(builder *b, cf_dtype dtype, cf_dims shape) {
    cf_tensor *unit = cf_random(b->device, CF_F32, shape, b->seed++);
    return cf_bitcast(cf_cast(cf_mul(unit, cf_float(256)), CF_U8), dtype);
}

static cf_tensor *rescaled(cf_tensor *sums, cf_quantized x) {
    return cf_mul(cf_cast(sums, CF_F32), cf_div(x.scale, cf_float(1024)));
}

/* A transformer */

enum { TOKENS = 21, HEADS = 3, HEAD = 16, WIDTH = HEADS * HEAD, HIDDEN = 112, BLOCK = 16 };

static cf_tensor *linear(builder *b, cf_tensor *x, int64_t k, int64_t n) {
    cf_tensor *product;
    if (b->kind == BYTES) {
        cf_quantized q = cf_quantize_dynamic(x);
        cf_tensor *weights = bytes(b, CF_I8, CF_DIMS(k, n));
        product = rescaled(cf_matmul_integer(q.values, q.zero, weights, NULL), q);
    } else if (b->kind == BLOCKS) {
        cf_tensor *codes = bytes(b, CF_U8, CF_DIMS(n, k / BLOCK, BLOCK / 2));
        product =
            cf_matmul_blocks(x, codes, floats(b, CF_DIMS(n, k / BLOCK), 0.03), NULL, 4, BLOCK);
    } else {
        product = cf_matmul(x, floats(b, CF_DIMS(k, n), 0.2));
    }
    return cf_add(product, floats(b, CF_DIMS(n), 0.1));
}

static cf_tensor *heads(builder *b, cf_tensor *x) {
    x = cf_reshape(linear(b, x, WIDTH, WIDTH), CF_DIMS(1, TOKENS, HEADS, HEAD));
    return cf_swap_dims(x, 1, 2);
}

static cf_tensor *transformer(builder *b, cf_tensor *x) {
    x = cf_add(x, cf_sin(floats(b, CF_DIMS(TOKENS, WIDTH), 30)));
    for (int layer = 0; layer < 2; layer++) {
        cf_tensor *normal = cf_layer_norm(x, -1, floats(b, CF_DIMS(WIDTH), 2), NULL, 1e-5);
        cf_tensor *q = heads(b, normal), *k = heads(b, normal), *v = heads(b, normal);
        cf_tensor *mixed = cf_swap_dims(cf_attention(q, k, v, NULL, 0.25), 1, 2);
        x = cf_add(x, linear(b, cf_reshape(mixed, CF_DIMS(TOKENS, WIDTH)), WIDTH, WIDTH));
        cf_tensor *hidden = cf_gelu(linear(b, cf_rms_norm(x, -1, NULL, 1e-5), WIDTH, HIDDEN));
        x = cf_add(x, linear(b, hidden, HIDDEN, WIDTH));
    }
    return cf_log_softmax(linear(b, cf_slice(x, 0, TOKENS - 3, TOKENS, 1), WIDTH, 150), -1);
}

/* A convolutional network */

static cf_tensor *convolve(builder *b, cf_tensor *x, int64_t out, int64_t size, int64_t stride,
                           int64_t groups) {
    cf_window window = CF_WINDOW_INIT;
    window.strides = CF_DIMS(stride, stride);
    window.pad_before = window.pad_after = CF_DIMS(size / 2, size / 2);
    cf_dims shape = CF_DIMS(out, cf_tensor_shape(x).at[1] / groups, size, size);
    if (b->kind == BYTES) {
        cf_quantized q = cf_quantize_dynamic(x);
        cf_tensor *weights = bytes(b, CF_I8, shape);
        return rescaled(cf_conv_integer(q.values, q.zero, weights, NULL, groups, &window), q);
    }
    cf_tensor *weights = floats(b, shape, 0.3);
    return cf_conv(x, weights, floats(b, CF_DIMS(out), 0.1), groups, &window);
}

static cf_tensor *convolutional(builder *b, cf_tensor *x) {
    x = cf_relu(convolve(b, x, 20, 3, 2, 1));
    x = cf_add(x, convolve(b, cf_silu(convolve(b, x, 20, 3, 1, 20)), 20, 1, 1, 1));
    x = convolve(b, cf_max_pool(x, CF_DIMS(2, 2), NULL), 37, 3, 2, 1);
    x = cf_mean(cf_average_pool(cf_tanh(x), CF_DIMS(3, 3), NULL, false), CF_DIMS(2, 3), false);
    return cf_softmax(linear(b, x, 37, 10), -1);
}

/* The rest */

/* Each function of the math library, on magnitudes from 2^-14 to 2^14. A NaN's bits may differ. */
static cf_tensor *functions(builder *b, cf_tensor *x) {
    static cf_tensor *(*const unary[])(cf_tensor *) = {
        cf_exp,  cf_expm1, cf_log,   cf_log1p, cf_log2, cf_log10, cf_erf,
        cf_sin,  cf_cos,   cf_tan,   cf_asin,  cf_acos, cf_atan,  cf_sinh,
        cf_cosh, cf_tanh,  cf_asinh, cf_acosh, cf_atanh};
    enum { UNARY = sizeof unary / sizeof *unary };
    cf_tensor *other = floats(b, cf_tensor_shape(x), 10), *parts[UNARY + 3];
    x = cf_mul(x, cf_exp(other));
    for (int i = 0; i < UNARY; i++)
        parts[i] = unary[i](x);
    parts[UNARY] = cf_pow(x, other);
    parts[UNARY + 1] = cf_atan2(x, other);
    parts[UNARY + 2] = cf_fmod(x, other);
    cf_tensor *all = cf_cat(parts, UNARY + 3, 0);
    return cf_where(cf_is_nan(all), cf_float(0), all);
}

/* Its weights are large enough to be dequantised a panel at a time. */
static cf_tensor *search(builder *b, cf_tensor *x) {
    cf_tensor *table = cf_cast(bytes(b, CF_I8, CF_DIMS(256, 1100)), b->dtype);
    cf_tensor *scores = cf_matmul(x, cf_mul(table, floats(b, CF_DIMS(1100), 0.01)));
    return cf_topk(cf_topk(scores, 500, -1, true), 20, -1, false);
}

static const struct {
    const char *name;
    cf_tensor *(*record)(builder *b, cf_tensor *x);
    cf_dtype dtype;
    weights_kind kind;
    int rank;
    int64_t shape[4];
} networks[] = {
    {"transformer_f32", transformer, CF_F32, FLOATS, 2, {TOKENS, WIDTH}},
    {"transformer_f64", transformer, CF_F64, FLOATS, 2, {TOKENS, WIDTH}},
    {"transformer_f16", transformer, CF_F16, FLOATS, 2, {TOKENS, WIDTH}},
    {"transformer_bf16", transformer, CF_BF16, FLOATS, 2, {TOKENS, WIDTH}},
    {"transformer_int8", transformer, CF_F32, BYTES, 2, {TOKENS, WIDTH}},
    {"transformer_q4", transformer, CF_F32, BLOCKS, 2, {TOKENS, WIDTH}},
    {"convolutional_f32", convolutional, CF_F32, FLOATS, 4, {2, 3, 37, 41}},
    {"convolutional_f16", convolutional, CF_F16, FLOATS, 4, {2, 3, 37, 41}},
    {"convolutional_bf16", convolutional, CF_BF16, FLOATS, 4, {2, 3, 37, 41}},
    {"convolutional_int8", convolutional, CF_F32, BYTES, 4, {2, 3, 37, 41}},
    {"functions_f32", functions, CF_F32, FLOATS, 1, {3001}},
    {"functions_f64", functions, CF_F64, FLOATS, 1, {3001}},
    {"functions_f16", functions, CF_F16, FLOATS, 1, {3001}},
    {"search", search, CF_F32, FLOATS, 2, {8, 256}},
};
_Static_assert(sizeof networks / sizeof *networks == TEST_NETWORKS, "a network has no row");

cf_status test_network_open(cf_device *device, int index, test_network *network) {
    builder b = {device, networks[index].dtype, networks[index].kind, 1};
    cf_dims shape = cf_dims_of(networks[index].shape, networks[index].rank);
    cf_scope *scope = cf_scope_open();
    cf_tensor *values = floats(&b, shape, 1), *x = cf_placeholder(device, b.dtype, shape);
    cf_tensor *y = networks[index].record(&b, x);
    *network = (test_network){.name = networks[index].name,
                              .input = malloc(cf_tensor_bytes(x)),
                              .output = malloc(cf_tensor_bytes(y)),
                              .output_bytes = cf_tensor_bytes(y)};
    cf_status status = cf_read(values, network->input, cf_tensor_bytes(x));
    if (status == CF_OK) status = cf_function_new(&x, 1, &y, 1, &network->function);
    cf_scope_close(scope);
    for (int run = 0; run < 3 && status == CF_OK; run++)
        status = test_network_run(network);
    if (status != CF_OK) test_network_close(network);
    return status;
}

cf_status test_network_run(const test_network *network) {
    return cf_function_run(network->function, (const void *[]){network->input}, &network->output);
}

void test_network_close(test_network *network) {
    cf_function_release(network->function);
    free(network->input);
    free(network->output);
}
