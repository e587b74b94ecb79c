/* DFT and STFT. A short transform is a matrix product, and a long one is split into short ones, so
 * that both time and tables grow as n log n. They work in f64: in f32, the rounding of the large
 * bins would swamp the small ones. */
#include "onnx/ops/operands.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_DIRECT = 64 };

/* Signals along the last axis. `imaginary` is NULL for real ones. */
typedef struct {
    cf_tensor *real, *imaginary;
} complex_pair;

typedef cf_tensor *(*product_fn)(cf_tensor *, cf_tensor *);

/* `b` is not real. */
static complex_pair multiply(product_fn times, complex_pair a, complex_pair b) {
    complex_pair y = {times(a.real, b.real), times(a.real, b.imaginary)};
    if (!a.imaginary) return y;
    return (complex_pair){cf_sub(y.real, times(a.imaginary, b.imaginary)),
                          cf_add(y.imaginary, times(a.imaginary, b.real))};
}

static complex_pair conjugate(complex_pair x) {
    return (complex_pair){x.real, x.imaginary ? cf_neg(x.imaginary) : NULL};
}

static complex_pair transposed(complex_pair x) {
    return (complex_pair){cf_transpose(x.real), x.imaginary ? cf_transpose(x.imaginary) : NULL};
}

static complex_pair reshaped(complex_pair x, cf_dims shape) {
    return (complex_pair){cf_reshape(x.real, shape),
                          x.imaginary ? cf_reshape(x.imaginary, shape) : NULL};
}

/* Cuts the signals to `length`, or pads them with zeros. */
static complex_pair resized(complex_pair x, int64_t length) {
    int last = rank_of(x.real) - 1;
    int64_t change = length - extent_of(x.real, last);
    return (complex_pair){cf_pad_one_axis(x.real, last, 0, change, NULL),
                          x.imaginary ? cf_pad_one_axis(x.imaginary, last, 0, change, NULL) : NULL};
}

/* exp(-2 pi i steps / n), for i64 steps. The sine of a whole or half turn is exactly zero, which
 * keeps the first and the middle bin of a real signal real. */
static complex_pair roots_of_unity(cf_tensor *steps, int64_t n) {
    steps = cf_remainder(steps, cf_int(n));
    cf_tensor *angle = scaled(converted(steps, CF_F64), -2 * M_PI / (double)n);
    cf_tensor *half_turn = cf_equal(cf_add(steps, steps), cf_int(n));
    return (complex_pair){cf_cos(angle), cf_where(half_turn, cf_float(0), cf_sin(angle))};
}

static complex_pair twiddles(cf_import *node, int64_t rows, int64_t columns, int64_t n) {
    return roots_of_unity(
        cf_mul(cf_positions_along(node, rows, 0, 2), cf_positions_along(node, columns, 1, 2)), n);
}

static complex_pair transform(cf_import *node, complex_pair x);

/* Bluestein's way for a length with no small factor: a convolution with a chirp, through
 * transforms whose length is a power of two. */
static complex_pair transform_by_chirp(cf_import *node, complex_pair x, int64_t n) {
    int64_t padded = 1;
    while (padded < 2 * n - 1)
        padded *= 2;
    cf_tensor *time = cf_positions_along(node, n, 1, 2),
              *lag = cf_positions_along(node, padded, 1, 2);
    lag = cf_minimum(lag, cf_sub(cf_int(padded), lag));
    complex_pair chirp = roots_of_unity(cf_mul(time, time), 2 * n);
    complex_pair response = transform(node, conjugate(roots_of_unity(cf_mul(lag, lag), 2 * n)));
    complex_pair spectrum = transform(node, resized(multiply(cf_mul, x, chirp), padded));
    complex_pair y = conjugate(transform(node, conjugate(multiply(cf_mul, spectrum, response))));
    double scale = 1 / (double)padded;
    return multiply(cf_mul, resized(y, n),
                    (complex_pair){scaled(chirp.real, scale), scaled(chirp.imaginary, scale)});
}

/* The forward transform of each row of [rows, n]. Each level of recursion at least halves n, but
 * for one that quadruples it at most, so there are fewer than 64. */
static complex_pair transform(cf_import *node, complex_pair x) {
    int64_t rows = extent_of(x.real, 0), n = extent_of(x.real, 1);
    if (n <= LONGEST_DIRECT) return multiply(cf_matmul, x, twiddles(node, n, n, n));
    int64_t factor = LONGEST_DIRECT;
    while (n % factor != 0 || (factor > 16 && factor * factor > n))
        factor--;
    for (int64_t prime = 17; factor == 1 && prime <= LONGEST_DIRECT; prime++)
        if (n % prime == 0) factor = prime;
    if (factor == 1) return transform_by_chirp(node, x, n);
    /* Cooley and Tukey's way: as a matrix, transform the columns, twiddle, then the rows. */
    int64_t rest = n / factor;
    x = transposed(reshaped(x, CF_DIMS(rows, factor, rest)));
    x = multiply(cf_matmul, x, twiddles(node, factor, factor, factor));
    x = transposed(multiply(cf_mul, x, twiddles(node, rest, factor, n)));
    x = transform(node, reshaped(x, CF_DIMS(rows * factor, rest)));
    return reshaped(transposed(reshaped(x, CF_DIMS(rows, factor, rest))), CF_DIMS(rows, n));
}

/* The same along the last of any number of axes. */
static complex_pair transform_last(cf_import *node, complex_pair x) {
    cf_dims shape = cf_tensor_shape(x.real);
    int64_t rows = cf_product_of(extents_of(x.real, 0, shape.count - 1));
    x = reshaped(x, CF_DIMS(rows, extent_of(x.real, -1)));
    return reshaped(transform(node, x), shape);
}

/* Splits a tensor whose last axis holds a real number, or a real and an imaginary part. */
static bool split_parts(cf_import *node, cf_tensor *x, complex_pair *parts) {
    int64_t count = extent_of(x, -1);
    if (count != 1 && count != 2) {
        cf_refuse(node, CF_ERR_SHAPE, "the last axis has an extent of %" PRId64 ", not 1 or 2",
                  count);
        return false;
    }
    int last = rank_of(x) - 1;
    *parts = (complex_pair){entry_of(x, last, 0), count == 2 ? entry_of(x, last, 1) : NULL};
    return true;
}

static cf_tensor *join_parts(complex_pair x) {
    int rank = rank_of(x.real);
    cf_tensor *real = insert_axis(x.real, rank);
    return x.imaginary ? joined(real, insert_axis(x.imaginary, rank), rank) : real;
}

/* A real signal's spectrum is symmetric, so each bin between the first and the middle one stands
 * for two. The real part of the inverse is then the whole signal. */
static complex_pair count_mirrored_bins(cf_import *node, complex_pair x, int64_t n) {
    cf_tensor *bin = cf_positions_along(node, n / 2 + 1, 0, 1);
    cf_tensor *mirrored = cf_not_equal(cf_remainder(cf_add(bin, bin), cf_int(n)), cf_int(0));
    cf_tensor *weight = cf_add(converted(mirrored, CF_F64), cf_float(1));
    x = resized(x, n / 2 + 1);
    return (complex_pair){cf_mul(x.real, weight), x.imaginary ? cf_mul(x.imaginary, weight) : NULL};
}

static cf_tensor *import_dft(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, CF_MAX_RANK)) return NULL;
    cf_tensor *input = cf_input(node, 0);
    int last = rank_of(input) - 2;
    int64_t named = cf_opset(node) < 20 ? cf_attr_int(node, "axis", 1) : cf_input_int(node, 2, -2);
    int axis = cf_axis_in(node, named, rank_of(input));
    if (axis > last) return cf_refuse(node, CF_ERR_SHAPE, "the last axis cannot be transformed");
    bool inverse = cf_attr_flag(node, "inverse", false);
    bool onesided = cf_attr_flag(node, "onesided", false);
    int64_t given = cf_bounded(node, "the signal's length", extent_of(input, axis), 0);
    int64_t n = cf_input_int(node, 1, inverse && onesided ? 2 * (given - 1) : given);
    if (n < 1 || n > 1 << 29)
        return cf_refuse(node, CF_ERR_VALUE, "a length of %" PRId64 " is out of range", n);
    complex_pair x;
    if (!split_parts(node, cf_move_axis(converted(input, CF_F64), axis, last), &x)) return NULL;
    if (inverse) x = conjugate(onesided ? count_mirrored_bins(node, x, n) : x);
    x = transform_last(node, resized(x, n));
    if (inverse) x = onesided ? (complex_pair){x.real, NULL} : conjugate(x);
    if (!inverse && onesided) x = resized(x, n / 2 + 1);
    cf_tensor *y = scaled(join_parts(x), inverse ? 1 / (double)n : 1);
    return cast_like(cf_move_axis(y, last, axis), input);
}

static cf_tensor *import_stft(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, 3)) return NULL;
    cf_tensor *input = cf_input(node, 0), *window = cf_input(node, 2);
    int64_t hop = cf_bounded(node, "frame_step", cf_input_int(node, 1, 1), 1);
    int64_t n = cf_input_int(node, 3, window ? extent_of(window, 0) : extent_of(input, 1));
    if (n < 1 || n > cf_min64(extent_of(input, 1), 1 << 29))
        return cf_refuse(node, CF_ERR_SHAPE, "frames of %" PRId64 " do not fit the signal", n);
    if (!cf_expect_extents(node, 2, CF_DIMS(n))) return NULL;
    cf_tensor *signal = converted(rank_of(input) == 2 ? insert_axis(input, 2) : input, CF_F64);
    cf_tensor *frames = cf_unfold(signal, 1, n, hop);
    if (window) frames = cf_mul(frames, cast_like(window, frames));
    complex_pair x;
    if (!split_parts(node, cf_transpose(frames), &x)) return NULL;
    x = transform_last(node, x);
    if (cf_attr_flag(node, "onesided", true)) x = resized(x, n / 2 + 1);
    return cast_like(join_parts(x), input);
}

const cf_importer cf_fourier_importers[] = {
    {"DFT", 17, {1, 2}, 1, "axis:i inverse:i onesided:i", import_dft, 0},
    {"DFT", 20, {1, 3}, 1, "inverse:i onesided:i", import_dft, 0},
    {"STFT", 17, {2, 4}, 1, "onesided:i", import_stft, 0},
    {0},
};
