/* linalg.h against plain loops. The values are small whole numbers wherever that makes every sum
 * exact, so the results must be equal whatever order they are added in. */
#include "tests/support/oracle.h"
#include "tests/support/samples.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { MOST_ELEMENTS = 1 << 17, UNFUSED = TEST_BACKENDS, DEVICES };

static cf_device *device;
static cf_scope *scope;
static uint64_t state = 1;
static double want[MOST_ELEMENTS];

/* Every back end, and then one without fusion. */
static void start(int which) {
    device = test_device(which % TEST_BACKENDS);
    ck_assert_ok(cf_device_set(device, CF_SETTING_FUSION, which != UNFUSED));
    ck_assert_ok(cf_device_set(device, CF_SETTING_THREADS, 1 + which % 3));
    scope = cf_scope_open();
}

static void finish(void) {
    cf_scope_close(scope);
    cf_device_release(device);
}

static int64_t size_of(cf_dims shape) {
    int64_t size = 1;
    for (int i = 0; i < shape.count; i++)
        size *= shape.at[i];
    ck_assert_int_le(size, MOST_ELEMENTS);
    return size;
}

static cf_tensor *tensor_of(cf_dtype dtype, cf_dims shape, const double *values) {
    static uint64_t elements[MOST_ELEMENTS];
    for (int64_t i = 0, size = size_of(shape); i < size; i++)
        oracle_store(dtype, elements, i, oracle_bits(dtype, values[i]));
    return cf_from_data(device, dtype, shape, elements);
}

static int between(int low, int high) {
    return low + (int)((test_random_bits(&state) >> 8) % (uint64_t)(high - low + 1));
}

/* Multiples of `unit` from low to high of them, as near as the dtype comes. */
static cf_tensor *multiples(cf_dtype dtype, cf_dims shape, int low, int high, double unit) {
    static double values[MOST_ELEMENTS];
    for (int64_t i = 0, size = size_of(shape); i < size; i++)
        values[i] = between(low, high) * unit;
    return tensor_of(dtype, shape, values);
}

static cf_tensor *small(cf_dtype dtype, cf_dims shape) { return multiples(dtype, shape, -4, 4, 1); }

/* The values of a tensor that is data; 0 for NULL. */
static double at(cf_tensor *x, int64_t index) {
    const void *data;
    if (!x || cf_data(x, &data) != CF_OK) return x ? NAN : 0;
    cf_dtype dtype = cf_tensor_dtype(x);
    return (double)oracle_value(dtype, oracle_load(dtype, data, index));
}

/* Compares with `want`, rounded once or wrapped into the dtype. */
static void expect(cf_tensor *got, cf_dtype dtype, cf_dims shape, double tolerance) {
    ck_assert_ok(cf_eval(got));
    ck_assert_str_eq(cf_dtype_name(cf_tensor_dtype(got)), cf_dtype_name(dtype));
    ck_assert_int_eq(cf_tensor_shape(got).count, shape.count);
    for (int i = 0; i < shape.count; i++)
        ck_assert_int_eq(cf_tensor_shape(got).at[i], shape.at[i]);
    for (int64_t i = 0, size = size_of(shape); i < size; i++) {
        uint64_t bits = oracle_bits(dtype, want[i]);
        if (cf_dtype_is_integer(dtype))
            oracle_cast(CF_I64, (uint64_t)(int64_t)want[i], dtype, CF_CAST_DEFAULT,
                        CF_ROUND_NEAREST, &bits);
        double value = at(got, i), right = (double)oracle_value(dtype, bits);
        if (value != right && !(fabs(value - right) <= tolerance) &&
            !(isnan(value) && isnan(right)))
            ck_abort_msg("%s element %d: got %g, want %g", cf_dtype_name(dtype), (int)i, value,
                         right);
    }
}

static void expect_error(cf_tensor *result, cf_status status, const char *words) {
    ck_assert_int_eq(cf_tensor_status(result), status);
    ck_assert_msg(strstr(cf_last_error(), words), "\"%s\" lacks \"%s\"", cf_last_error(), words);
}

/* The product of [2, 3, m, k] and [2, 3, k, n]. A step is how many matrices an operand moves on by
 * along a batch axis. Zero points have one for each row or column, or a single one. */
static void multiply(cf_tensor *const x[2], cf_tensor *const zeros[2], const int steps[2][2], int m,
                     int n, int k) {
    for (int i = 0; i < 6 * m * n; i++) {
        int entry = i / (m * n), row = i / n % m, col = i % n;
        int a = entry / 3 * steps[0][0] + entry % 3 * steps[0][1];
        int b = entry / 3 * steps[1][0] + entry % 3 * steps[1][1];
        double a_zero = zeros[0] ? at(zeros[0], (a * m + row) % cf_tensor_size(zeros[0])) : 0;
        double b_zero = zeros[1] ? at(zeros[1], (b * n + col) % cf_tensor_size(zeros[1])) : 0;
        want[i] = 0;
        for (int j = 0; j < k; j++)
            want[i] += (at(x[0], (a * m + row) * k + j) - a_zero) *
                       (at(x[1], (b * k + j) * n + col) - b_zero);
    }
}

static cf_tensor *const no_zeros[2];
static const int shared_right[2][2] = {{3, 1}, {0, 0}}, crossed[2][2] = {{1, 0}, {0, 1}};

START_TEST(matmul_of_every_dtype_broadcasts) {
    start(_i);
    for (cf_dtype dtype = CF_I8; dtype < CF_STRING; dtype++) {
        int low = dtype == CF_F8E8M0 ? 1 : -4;
        cf_tensor *x[] = {multiples(dtype, CF_DIMS(2, 1, 4, 9), low, 4, 1),
                          multiples(dtype, CF_DIMS(3, 9, 5), low, 4, 1)};
        multiply(x, no_zeros, crossed, 4, 5, 9);
        expect(cf_matmul(x[0], x[1]), dtype, CF_DIMS(2, 3, 4, 5), 0);
    }
    finish();
}
END_TEST

START_TEST(matmul_takes_vectors_views_and_empty_operands) {
    start(_i);
    cf_tensor *x[] = {small(CF_F16, CF_DIMS(2, 3, 7, 20)), small(CF_F32, CF_DIMS(20, 70))};
    multiply(x, no_zeros, shared_right, 7, 70, 20);
    expect(cf_matmul(x[0], x[1]), CF_F32, CF_DIMS(2, 3, 7, 70), 0);
    expect(cf_transpose(cf_matmul(cf_transpose(x[1]), cf_transpose(x[0]))), CF_F32,
           CF_DIMS(2, 3, 7, 70), 0);
    cf_tensor *row = cf_slice(cf_reshape(x[0], CF_DIMS(-1)), 0, 0, 20, 1);
    expect(cf_matmul(row, x[1]), CF_F32, CF_DIMS(70), 0);
    expect(cf_matmul(cf_transpose(x[1]), row), CF_F32, CF_DIMS(70), 0);
    expect(cf_matmul(row, cf_reshape(cf_slice(x[1], 1, 0, 1, 1), CF_DIMS(20))), CF_F32, CF_NO_DIMS,
           0);
    memset(want, 0, sizeof want);
    expect(cf_matmul(small(CF_I8, CF_DIMS(2, 0)), small(CF_I8, CF_DIMS(0, 3))), CF_I8,
           CF_DIMS(2, 3), 0);
    expect(cf_matmul(small(CF_F32, CF_DIMS(0, 2, 20)), x[1]), CF_F32, CF_DIMS(0, 2, 70), 0);
    finish();
}
END_TEST

START_TEST(integers_never_pass_through_a_float) {
    start(_i);
    const uint64_t a[] = {(1ull << 63) + 1, (1ull << 53) + 1}, b[] = {3, (1ull << 31) + 1};
    uint64_t got;
    ck_assert_ok(cf_read(cf_matmul(cf_from_data(device, CF_U64, CF_DIMS(2), a),
                                   cf_from_data(device, CF_U64, CF_DIMS(2), b)),
                         &got, sizeof got));
    ck_assert_uint_eq(got, a[0] * b[0] + a[1] * b[1]);
    finish();
}
END_TEST

START_TEST(matmul_integer_subtracts_its_zero_points) {
    start(_i);
    for (int kind = 0; kind < 18; kind++) {
        bool shared = kind >= 9;
        cf_tensor *x[] = {multiples(CF_U8, CF_DIMS(2, shared ? 3 : 1, 4, 21), 0, 255, 1),
                          multiples(CF_I8, CF_DIMS(shared ? 1 : 3, 21, 5), -128, 127, 1)};
        cf_dims rows = CF_DIMS(2, shared ? 3 : 1, 4, 1), cols = CF_DIMS(5);
        cf_tensor *zeros[] = {
            kind % 3 ? multiples(CF_U8, kind % 3 == 1 ? CF_NO_DIMS : rows, 0, 255, 1) : NULL,
            kind / 3 % 3 ? multiples(CF_I8, kind / 3 % 3 == 1 ? CF_NO_DIMS : cols, -128, 127, 1)
                         : NULL};
        multiply(x, zeros, shared ? shared_right : crossed, 4, 5, 21);
        expect(cf_matmul_integer(x[0], zeros[0], x[1], zeros[1]), CF_I32, CF_DIMS(2, 3, 4, 5), 0);
    }
    finish();
}
END_TEST

START_TEST(matmul_blocks_unpacks_low_bits_first) {
    enum { M = 3, N = 5, K = 40, BLOCK = 16, BLOCKS = 3 };
    start(_i);
    for (int bits = 2; bits <= 8; bits *= 2) {
        cf_dtype dtype = bits == 4 ? CF_F16 : CF_F32;
        cf_tensor *a = small(dtype, CF_DIMS(1, M, K)),
                  *scales = multiples(dtype, CF_DIMS(N, BLOCKS), 1, 4, 0.25);
        cf_tensor *packed = multiples(CF_U8, CF_DIMS(N, BLOCKS, BLOCK * bits / 8), 0, 255, 1);
        cf_tensor *zeros = bits == 2 ? NULL : multiples(CF_U8, CF_DIMS(N, BLOCKS), 0, 15, 1);
        memset(want, 0, sizeof want);
        for (int i = 0; i < M * N * K; i++) {
            int k = i % K, col = i / K % N, bit = (col * BLOCKS * BLOCK + k) * bits;
            int code = (int)at(packed, bit / 8) >> bit % 8 & ((1 << bits) - 1),
                block = col * BLOCKS + k / BLOCK;
            want[i / K] += at(a, i / K / N * K + k) * (code - (zeros ? at(zeros, block) : 2)) *
                           at(scales, block);
        }
        expect(cf_matmul_blocks(a, packed, scales, zeros, bits, BLOCK), dtype, CF_DIMS(1, M, N), 0);
    }
    finish();
}
END_TEST

START_TEST(attention_shares_key_heads_and_applies_masks) {
    enum { B = 2, H = 4, KV = 2, Q = 7, KEYS = 19, D = 8, DV = 5 };
    start(_i);
    for (int kind = 0; kind < 3; kind++) {
        cf_dtype dtype = kind == 1 ? CF_F16 : CF_F32;
        cf_tensor *q = small(dtype, CF_DIMS(B, H, Q, D)),
                  *k = small(dtype, CF_DIMS(B, KV, KEYS, D));
        cf_tensor *v = small(dtype, CF_DIMS(B, KV, KEYS, DV));
        cf_tensor *mask = kind ? small(kind == 1 ? dtype : CF_BOOL, CF_DIMS(Q, KEYS)) : NULL;
        for (int row = 0; row < B * H * Q; row++) {
            int first_key = row / Q / (H / KV) * KEYS;
            double total = 0, sums[DV] = {0};
            for (int key = 0; key < KEYS; key++) {
                double score = 0, masked = at(mask, row % Q * KEYS + key);
                for (int d = 0; d < D; d++)
                    score += at(q, row * D + d) * at(k, (first_key + key) * D + d);
                double weight = kind == 2 ? exp(score / 8) * masked : exp(score / 8 + masked);
                total += weight;
                for (int d = 0; d < DV; d++)
                    sums[d] += weight * at(v, (first_key + key) * DV + d);
            }
            for (int d = 0; d < DV; d++)
                want[row * DV + d] = sums[d] / total;
        }
        expect(cf_attention(q, k, v, mask, 0.125), dtype, CF_DIMS(B, H, Q, DV),
               kind == 1 ? 0x1p-9 : 1e-5);
    }
    finish();
}
END_TEST

/* A window over two axes, of which a one-dimensional case has a first one that does nothing. */
typedef struct {
    int rank;
    int64_t in[2], kernel[2], strides[2], dilations[2], before[2], after[2];
    cf_window window;
} geometry;

static void random_geometry(geometry *g, int least_pad) {
    *g = (geometry){between(1, 2), {1}, {1}, {1}, {1}, {0}, {0}, CF_WINDOW_INIT};
    int first = 2 - g->rank;
    for (int i = first; i < 2; i++) {
        g->kernel[i] = between(1, 3);
        g->strides[i] = between(1, 3);
        g->dilations[i] = between(1, 2);
        g->before[i] = between(least_pad, 2);
        g->after[i] = between(least_pad, 2);
        g->in[i] = between(5, i ? 40 : 7);
    }
    g->window.strides = cf_dims_of(g->strides + first, g->rank);
    g->window.dilations = cf_dims_of(g->dilations + first, g->rank);
    g->window.pad_before = cf_dims_of(g->before + first, g->rank);
    g->window.pad_after = cf_dims_of(g->after + first, g->rank);
}

static cf_dims shape_in(int64_t room[4], const geometry *g, int64_t a, int64_t b,
                        const int64_t spatial[2]) {
    memcpy(room, (int64_t[]){a, b, spatial[2 - g->rank], spatial[1]}, 4 * sizeof *room);
    return cf_dims_of(room, 2 + g->rank);
}

static void output_extents(const geometry *g, bool transposed, int64_t out[2]) {
    for (int i = 0; i < 2; i++) {
        int64_t reach = (g->kernel[i] - 1) * g->dilations[i] + 1 - g->before[i] - g->after[i];
        out[i] = transposed ? (g->in[i] - 1) * g->strides[i] + reach
                            : (g->in[i] - reach) / g->strides[i] + 1;
    }
}

/* Where a tap of the window at a position falls in the larger plane, or -1 for outside it. */
static int64_t tap_in(const geometry *g, const int64_t small_plane[2], const int64_t plane[2],
                      int64_t position, int64_t tap) {
    int64_t y = position / small_plane[1] * g->strides[0] + tap / g->kernel[1] * g->dilations[0] -
                g->before[0];
    int64_t x = position % small_plane[1] * g->strides[1] + tap % g->kernel[1] * g->dilations[1] -
                g->before[1];
    return y < 0 || y >= plane[0] || x < 0 || x >= plane[1] ? -1 : y * plane[1] + x;
}

/* Each group has `ins` and `outs` channels. */
static void check_convolution(cf_dtype dtype, bool transposed, geometry g, int64_t groups,
                              int64_t ins, int64_t outs) {
    int64_t images = between(1, 2), taps = g.kernel[0] * g.kernel[1], out[2], room[4];
    output_extents(&g, transposed, out);
    cf_tensor *x = small(dtype, shape_in(room, &g, images, groups * ins, g.in));
    cf_tensor *w = small(dtype, shape_in(room, &g, groups * (transposed ? ins : outs),
                                         transposed ? outs : ins, g.kernel));
    cf_tensor *bias = between(0, 1) ? small(dtype, CF_DIMS(groups * outs)) : NULL;
    int64_t in_area = g.in[0] * g.in[1], area = out[0] * out[1];
    for (int64_t i = 0; i < images * groups * outs * area; i++)
        want[i] = at(bias, i / area % (groups * outs));
    for (int64_t pair = 0; pair < images * groups * outs * ins; pair++) {
        int64_t in = pair % ins, plane = pair / ins, group = plane / outs % groups;
        int64_t filter =
            transposed ? (group * ins + in) * outs + plane % outs : pair % (groups * outs * ins);
        for (int64_t i = 0; i < (transposed ? in_area : area) * taps; i++) {
            int64_t near = i / taps, far = tap_in(&g, transposed ? g.in : out,
                                                  transposed ? out : g.in, near, i % taps);
            if (far >= 0)
                want[plane * area + (transposed ? far : near)] +=
                    at(x, (plane / outs * ins + in) * in_area + (transposed ? near : far)) *
                    at(w, filter * taps + i % taps);
        }
    }
    expect((transposed ? cf_conv_transpose : cf_conv)(x, w, bias, groups, &g.window), dtype,
           shape_in(room, &g, images, groups * outs, out), 0);
}

START_TEST(convolutions_match_their_definition) {
    static const cf_dtype dtypes[] = {CF_F32, CF_F16, CF_BF16, CF_F64, CF_I8, CF_I32, CF_U64};
    start(_i);
    for (size_t i = 0; i < 8 * COUNT(dtypes); i++) {
        geometry g;
        random_geometry(&g, i % 2 ? -1 : 0);
        int64_t groups = between(1, 3), ins = between(1, 3);
        int64_t outs = between(0, 3) || groups > 1 ? between(1, 2) : 20;
        check_convolution(dtypes[i % COUNT(dtypes)], i % 2, g, groups, ins, outs);
    }
    finish();
}
END_TEST

/* From planes smaller than a vector to ones of several bands, with padding of whole bands too. */
START_TEST(depthwise_convolutions_take_any_plane) {
    start(_i);
    for (int i = 0; i < 48; i++) {
        geometry g;
        do
            random_geometry(&g, 0);
        while (g.rank != 2);
        bool large = i % 12 == 0;
        for (int axis = 0; axis < 2; axis++) {
            g.kernel[axis] = between(1, large ? 3 : 7);
            g.in[axis] = (g.kernel[axis] - 1) * g.dilations[axis] + between(1, axis ? 36 : 9);
        }
        g.strides[1] = between(1, 2);
        if (large) g.in[0] += 30, g.in[1] += 200, g.before[0] *= 12, g.after[0] *= 12;
        check_convolution(i % 5 ? CF_F32 : CF_F16, i % 12 == 7 && g.in[0] > 4 && g.in[1] > 4, g,
                          between(2, 3), 1, 1);
    }
    finish();
}
END_TEST

START_TEST(depthwise_convolutions_take_any_number_of_taps) {
    enum { CHANNELS = 3, LENGTH = 70 };
    start(_i);
    for (int taps = 31; taps <= 34; taps++) {
        cf_tensor *x = small(CF_F32, CF_DIMS(1, CHANNELS, LENGTH)),
                  *w = small(CF_F32, CF_DIMS(CHANNELS, 1, taps));
        int out = LENGTH - taps + 1;
        memset(want, 0, sizeof want);
        for (int i = 0; i < CHANNELS * out; i++)
            for (int tap = 0; tap < taps; tap++)
                want[i] += at(x, i / out * LENGTH + i % out + tap) * at(w, i / out * taps + tap);
        expect(cf_conv(x, w, NULL, CHANNELS, NULL), CF_F32, CF_DIMS(1, CHANNELS, out), 0);
    }
    finish();
}
END_TEST

typedef enum { MAXIMUM, MEAN, MEAN_WITH_PADDING } pooling;

static void check_pooling(cf_dtype dtype, pooling kind) {
    geometry g;
    random_geometry(&g, 0);
    int64_t out[2], room[4], taps = g.kernel[0] * g.kernel[1];
    output_extents(&g, false, out);
    cf_tensor *x = multiples(dtype, shape_in(room, &g, 2, 3, g.in), -100, 20, 1);
    for (int64_t i = 0, area = out[0] * out[1]; i < 6 * area; i++) {
        double largest = (double)oracle_value(dtype, oracle_bits(dtype, -INFINITY)), sum = 0,
               count = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t where = tap_in(&g, out, g.in, i % area, tap);
            if (where < 0) continue;
            double value = at(x, i / area * g.in[0] * g.in[1] + where);
            largest = fmax(largest, value);
            sum += value;
            count++;
        }
        want[i] = kind == MAXIMUM ? largest : sum / (kind == MEAN ? count : (double)taps);
    }
    cf_dims kernel = cf_dims_of(g.kernel + 2 - g.rank, g.rank);
    expect(kind == MAXIMUM ? cf_max_pool(x, kernel, &g.window)
                           : cf_average_pool(x, kernel, &g.window, kind == MEAN_WITH_PADDING),
           dtype, shape_in(room, &g, 2, 3, out), 0);
}

START_TEST(pooling_matches_its_definition) {
    static const cf_dtype dtypes[] = {CF_F32, CF_F16, CF_F64, CF_I8, CF_U8, CF_I64};
    start(_i);
    for (size_t i = 0; i < 6 * COUNT(dtypes); i++) {
        cf_dtype dtype = dtypes[i / 6];
        check_pooling(dtype, cf_dtype_is_float(dtype) ? (pooling)(i % 3) : MAXIMUM);
    }
    finish();
}
END_TEST

START_TEST(quantising_rounds_to_even_and_saturates) {
    start(_i);
    cf_tensor *x =
        tensor_of(CF_F32, CF_DIMS(2, 4), (double[]){1, 3, -1000, 1000, 0.25, 0.75, -1.25, 1e9});
    cf_tensor *scale = tensor_of(CF_F32, CF_DIMS(2, 1), (double[]){2, 0.5});
    cf_tensor *zero = tensor_of(CF_U8, CF_DIMS(2, 1), (double[]){1, 128});
    cf_tensor *q = cf_quantize(x, scale, zero, CF_U8);
    memcpy(want, (double[]){1, 3, 0, 255, 128, 130, 126, 255}, 8 * sizeof *want);
    expect(q, CF_U8, CF_DIMS(2, 4), 0);
    memcpy(want, (double[]){0, 4, -2, 508, 0, 1, -1, 63.5}, 8 * sizeof *want);
    expect(cf_dequantize(q, cf_cast(scale, CF_F16), zero), CF_F16, CF_DIMS(2, 4), 0);
    memcpy(want, (double[]){0, 2, -8, 7, 0, 2, -2, 7}, 8 * sizeof *want);
    expect(cf_quantize(x, scale, NULL, CF_I4), CF_I4, CF_DIMS(2, 4), 0);
    memcpy(want, (double[]){0.5, 1.5, -448, 448, 0.5, 1.5, -2.5, 448}, 8 * sizeof *want);
    expect(cf_quantize(x, scale, NULL, CF_F8E4M3FN), CF_F8E4M3FN, CF_DIMS(2, 4), 0);
    finish();
}
END_TEST

START_TEST(mistakes_are_named) {
    start(0);
    cf_tensor *matrix = small(CF_F32, CF_DIMS(2, 3)), *bytes = small(CF_U8, CF_DIMS(3, 3));
    cf_tensor *image = small(CF_F32, CF_DIMS(1, 4, 5, 5)), *w = small(CF_F32, CF_DIMS(4, 2, 3, 3));
    expect_error(cf_matmul(matrix, matrix), CF_ERR_SHAPE, "f32[2,3] by f32[2,3]");
    expect_error(cf_matmul(matrix, cf_float(2)), CF_ERR_SHAPE, "scalar");
    expect_error(cf_matmul(matrix, NULL), CF_ERR_ARGUMENT, "NULL");
    expect_error(cf_matmul(small(CF_F32, CF_DIMS(2, 1, 1)), small(CF_F32, CF_DIMS(3, 1, 1))),
                 CF_ERR_SHAPE, "batch");
    expect_error(cf_matmul(cf_cast(bytes, CF_BOOL), cf_cast(bytes, CF_BOOL)), CF_ERR_DTYPE, "bool");
    expect_error(cf_matmul_integer(matrix, NULL, bytes, NULL), CF_ERR_DTYPE, "8 bits");
    expect_error(cf_matmul_integer(bytes, small(CF_U8, CF_DIMS(3)), bytes, NULL), CF_ERR_SHAPE,
                 "along k");
    expect_error(cf_matmul_integer(bytes, cf_int(256), bytes, NULL), CF_ERR_VALUE, "256");
    expect_error(cf_matmul_blocks(matrix, bytes, matrix, NULL, 3, 16), CF_ERR_ARGUMENT, "bits");
    expect_error(cf_matmul_blocks(matrix, bytes, matrix, NULL, 4, 16), CF_ERR_SHAPE, "u8[1,1,8]");
    expect_error(cf_attention(image, w, w, NULL, 1), CF_ERR_SHAPE, "differ");
    expect_error(cf_attention(image, image, image, matrix, 1), CF_ERR_SHAPE, "mask");
    expect_error(cf_conv(image, w, NULL, 1, NULL), CF_ERR_SHAPE, "1 groups");
    expect_error(cf_conv(image, w, NULL, 0, NULL), CF_ERR_SHAPE, "0 groups");
    expect_error(cf_conv(image, w, matrix, 2, NULL), CF_ERR_SHAPE, "bias");
    expect_error(cf_max_pool(image, CF_DIMS(6, 1), NULL), CF_ERR_SHAPE, "spans 6");
    expect_error(cf_average_pool(image, CF_DIMS(2), NULL, true), CF_ERR_SHAPE, "kernel");
    expect_error(cf_quantize(matrix, bytes, NULL, CF_U8), CF_ERR_DTYPE, "scale");
    cf_window window = CF_WINDOW_INIT;
    window.strides = CF_DIMS(1, 0);
    expect_error(cf_conv(image, w, NULL, 2, &window), CF_ERR_ARGUMENT, "strides has 0");
    window.strides = CF_NO_DIMS;
    window.pad_after = CF_DIMS(8, 0);
    expect_error(cf_conv_transpose(image, w, NULL, 1, &window), CF_ERR_SHAPE, "axis 2");
    finish();
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("linalg", &tests);
    tcase_add_loop_test(tests, matmul_of_every_dtype_broadcasts, 0, DEVICES);
    tcase_add_loop_test(tests, matmul_takes_vectors_views_and_empty_operands, 0, DEVICES);
    tcase_add_loop_test(tests, integers_never_pass_through_a_float, 0, DEVICES);
    tcase_add_loop_test(tests, matmul_integer_subtracts_its_zero_points, 0, DEVICES);
    tcase_add_loop_test(tests, matmul_blocks_unpacks_low_bits_first, 0, DEVICES);
    tcase_add_loop_test(tests, attention_shares_key_heads_and_applies_masks, 0, DEVICES);
    tcase_add_loop_test(tests, convolutions_match_their_definition, 0, DEVICES);
    tcase_add_loop_test(tests, depthwise_convolutions_take_any_number_of_taps, 0, DEVICES);
    tcase_add_loop_test(tests, depthwise_convolutions_take_any_plane, 0, DEVICES);
    tcase_add_loop_test(tests, pooling_matches_its_definition, 0, DEVICES);
    tcase_add_loop_test(tests, quantising_rounds_to_even_and_saturates, 0, DEVICES);
    tcase_add_test(tests, mistakes_are_named);
    return suite;
}
