/* Fourier transforms. A short transform is a matrix product, and a long one is split into short
 * ones, so that both time and tables grow as n log n. They work in f64: in f32, the rounding of the
 * large bins would swamp the small ones. */
#include "ops/composite.h"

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
    cf_tensor *angle = scaled(cf_as(steps, CF_F64), -2 * M_PI / (double)n);
    cf_tensor *half_turn = cf_equal(cf_add(steps, steps), cf_int(n));
    return (complex_pair){cf_cos(angle), cf_where(half_turn, cf_float(0), cf_sin(angle))};
}

static complex_pair twiddles(cf_tensor *beside, int64_t rows, int64_t columns, int64_t n) {
    return roots_of_unity(
        cf_mul(positions_along(beside, rows, 0, 2), positions_along(beside, columns, 1, 2)), n);
}

static complex_pair transform(complex_pair x);

/* Bluestein's way for a length with no small factor: a convolution with a chirp, through
 * transforms whose length is a power of two. */
static complex_pair transform_by_chirp(complex_pair x, int64_t n) {
    int64_t padded = 1;
    while (padded < 2 * n - 1)
        padded *= 2;
    cf_tensor *time = positions_along(x.real, n, 1, 2),
              *lag = positions_along(x.real, padded, 1, 2);
    lag = cf_minimum(lag, cf_sub(cf_int(padded), lag));
    complex_pair chirp = roots_of_unity(cf_mul(time, time), 2 * n);
    complex_pair response = transform(conjugate(roots_of_unity(cf_mul(lag, lag), 2 * n)));
    complex_pair spectrum = transform(resized(multiply(cf_mul, x, chirp), padded));
    complex_pair y = conjugate(transform(conjugate(multiply(cf_mul, spectrum, response))));
    double scale = 1 / (double)padded;
    return multiply(cf_mul, resized(y, n),
                    (complex_pair){scaled(chirp.real, scale), scaled(chirp.imaginary, scale)});
}

/* The forward transform of each row of [rows, n]. Each level of recursion at least halves n, but
 * for one that quadruples it at most, so there are fewer than 64. */
static complex_pair transform(complex_pair x) {
    int64_t rows = extent_of(x.real, 0), n = extent_of(x.real, 1);
    if (n <= LONGEST_DIRECT) return multiply(cf_matmul, x, twiddles(x.real, n, n, n));
    int64_t factor = LONGEST_DIRECT;
    while (n % factor != 0 || (factor > 16 && factor * factor > n))
        factor--;
    for (int64_t prime = 17; factor == 1 && prime <= LONGEST_DIRECT; prime++)
        if (n % prime == 0) factor = prime;
    if (factor == 1) return transform_by_chirp(x, n);
    /* Cooley and Tukey's way: as a matrix, transform the columns, twiddle, then the rows. */
    int64_t rest = n / factor;
    x = transposed(reshaped(x, CF_DIMS(rows, factor, rest)));
    x = multiply(cf_matmul, x, twiddles(x.real, factor, factor, factor));
    x = transposed(multiply(cf_mul, x, twiddles(x.real, rest, factor, n)));
    x = transform(reshaped(x, CF_DIMS(rows * factor, rest)));
    return reshaped(transposed(reshaped(x, CF_DIMS(rows, factor, rest))), CF_DIMS(rows, n));
}

/* The same along the last of any number of axes. */
static complex_pair transform_last(complex_pair x) {
    cf_dims shape = cf_tensor_shape(x.real);
    int64_t rows = cf_product_of(extents_of(x.real, 0, shape.count - 1));
    x = reshaped(x, CF_DIMS(rows, extent_of(x.real, -1)));
    return reshaped(transform(x), shape);
}

/* Splits a tensor whose last axis holds a real number, or a real and an imaginary part. */
static complex_pair split_parts(cf_tensor *x) {
    int last = rank_of(x) - 1;
    return (complex_pair){entry_of(x, last, 0),
                          extent_of(x, -1) == 2 ? entry_of(x, last, 1) : NULL};
}

static cf_tensor *join_parts(complex_pair x) {
    int rank = rank_of(x.real);
    cf_tensor *real = insert_axis(x.real, rank);
    return x.imaginary ? joined(real, insert_axis(x.imaginary, rank), rank) : real;
}

/* A real signal's spectrum is symmetric, so each bin between the first and the middle one stands
 * for two. The real part of the inverse is then the whole signal. */
static complex_pair count_mirrored_bins(complex_pair x, int64_t n) {
    cf_tensor *bin = positions_along(x.real, n / 2 + 1, 0, 1);
    cf_tensor *mirrored = cf_not_equal(cf_remainder(cf_add(bin, bin), cf_int(n)), cf_int(0));
    cf_tensor *weight = cf_add(cf_as(mirrored, CF_F64), cf_float(1));
    x = resized(x, n / 2 + 1);
    return (complex_pair){cf_mul(x.real, weight), x.imaginary ? cf_mul(x.imaginary, weight) : NULL};
}

static cf_status check(cf_tensor *x, int *axis, int64_t length) {
    CF_TRY(cf_check_operand("dft", "the input", x, CF_TAKES_FLOAT, 2, CF_MAX_RANK));
    CF_TRY(cf_find_axis("dft", x, *axis, axis));
    if (*axis == rank_of(x) - 1 || extent_of(x, -1) < 1 || extent_of(x, -1) > 2)
        return cf_fail(CF_ERR_SHAPE,
                       "dft: the last axis of %s must hold a number's 1 or 2 parts, and cannot be "
                       "transformed",
                       cf_describe(x).text);
    return cf_check_range("dft", "the length", length, 1, 1 << 29);
}

cf_tensor *cf_dft(cf_tensor *x, int axis, int64_t length, bool inverse, bool onesided) {
    cf_composite op = cf_composite_begin();
    if (check(x, &axis, length) != CF_OK) return cf_composite_fail(op);
    int last = rank_of(x) - 2;
    complex_pair z = split_parts(cf_move_axis(cf_as(x, CF_F64), axis, last));
    if (inverse) z = conjugate(onesided ? count_mirrored_bins(z, length) : z);
    z = transform_last(resized(z, length));
    if (inverse) z = onesided ? (complex_pair){z.real, NULL} : conjugate(z);
    if (!inverse && onesided) z = resized(z, length / 2 + 1);
    cf_tensor *y = scaled(join_parts(z), inverse ? 1 / (double)length : 1);
    return cf_composite_end(op, cf_as(cf_move_axis(y, last, axis), x->dtype));
}
