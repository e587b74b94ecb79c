/** The tensor ops. tensor.h gives the rules of ownership and errors that they all follow.
 *
 *  Operands broadcast as in NumPy, and mixed dtypes promote (cf_promote). An operand may be a bare
 *  number (cf_float, cf_int) if another is on a device. A negative axis counts from the end, and
 *  empty tensors work. Each result is rounded to its dtype once, to nearest even; integers wrap. An
 *  op with no comment of its own is NumPy's or PyTorch's of that name.
 *
 *  Besides what its entry says, an op's result may carry:
 *  - CF_ERR_SHAPE: operands do not broadcast or fit, or an axis is out of range or named twice;
 *  - CF_ERR_DTYPE: the op does not take the dtype (docs/ops.md has the table), or two do not mix;
 *  - CF_ERR_DEVICE: the operands are on different devices, or none is on any;
 *  - CF_ERR_ARGUMENT: an enum has no such value, or a step or a count makes no sense. */
#ifndef CASTFUSE_OPS_H
#define CASTFUSE_OPS_H

#include "castfuse/tensor.h"

CF_BEGIN_DECLS

/* Creation. A `value`, bound or step is a bare number or a tensor of one element. A value that an
 * integer dtype cannot hold is CF_ERR_VALUE. */

/** A tensor whose values the caller does not care about. */
CF_API cf_tensor *cf_empty(cf_device *device, cf_dtype dtype, cf_dims shape);
CF_API cf_tensor *cf_zeros(cf_device *device, cf_dtype dtype, cf_dims shape);
CF_API cf_tensor *cf_ones(cf_device *device, cf_dtype dtype, cf_dims shape);
CF_API cf_tensor *cf_full(cf_device *device, cf_dtype dtype, cf_dims shape, cf_tensor *value);
/** start, start + step, ... short of `stop`. The three are evaluated now, to find the length.
 *  CF_ERR_VALUE for a step of 0, or for one of them that is not finite. */
CF_API cf_tensor *cf_arange(cf_device *device, cf_dtype dtype, cf_tensor *start, cf_tensor *stop,
                            cf_tensor *step);
/** 0, 1, ... count - 1. */
CF_API cf_tensor *cf_iota(cf_device *device, cf_dtype dtype, int64_t count);

/** Random values depend on the seed and the position alone. This one is uniform over [0, 1) for a
 *  float, and over every value for an integer or bool. */
CF_API cf_tensor *cf_random(cf_device *device, cf_dtype dtype, cf_dims shape, uint64_t seed);
/** Uniform over [low, high). The bounds are evaluated now. CF_ERR_VALUE unless they are finite and
 *  hold a value of the dtype between them. */
CF_API cf_tensor *cf_random_uniform(cf_device *device, cf_dtype dtype, cf_dims shape,
                                    cf_tensor *low, cf_tensor *high, uint64_t seed);
/** Rounded to the nearest integer for an integer dtype. CF_ERR_VALUE unless both figures are finite
 *  and the deviation is not negative. */
CF_API cf_tensor *cf_random_normal(cf_device *device, cf_dtype dtype, cf_dims shape, double mean,
                                   double deviation, uint64_t seed);
/** 1 with `probability`, which broadcasts to `shape`, and else 0. A bare number outside [0, 1] is
 *  CF_ERR_VALUE. */
CF_API cf_tensor *cf_random_bernoulli(cf_device *device, cf_dtype dtype, cf_dims shape,
                                      cf_tensor *probability, uint64_t seed);

/* Casts. They round once, straight from the source value. One to or from strings runs at once, and
 * text that is no number or does not fit is CF_ERR_VALUE. */

/** In the mode CF_CAST_DEFAULT. */
CF_API cf_tensor *cf_cast(cf_tensor *x, cf_dtype to);
/** A checked cast that fails is CF_ERR_VALUE when it is evaluated. */
CF_API cf_tensor *cf_cast_with(cf_tensor *x, cf_dtype to, cf_cast_mode mode);

typedef enum cf_rounding {
    CF_ROUND_NEAREST = 0, /**< A tie goes up. */
    CF_ROUND_UP = 1,
    CF_ROUND_DOWN = 2
} cf_rounding;

/** A cast to CF_F8E8M0, the one dtype (powers of two) that is often wanted rounded up or down. */
CF_API cf_tensor *cf_cast_e8m0(cf_tensor *x, cf_cast_mode mode, cf_rounding rounding);

/** The same bits as another dtype of the same width. A computed NaN shows as the canonical one. */
CF_API cf_tensor *cf_bitcast(cf_tensor *x, cf_dtype to);

/** The dtype that an op on `a` and `b` works in. CF_ERR_DTYPE where there is none. */
CF_API cf_status cf_promote(cf_dtype a, cf_dtype b, cf_dtype *result);

/* Arithmetic. An integer division by zero is CF_ERR_VALUE when it is evaluated. */

CF_API cf_tensor *cf_add(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_sub(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_mul(cf_tensor *a, cf_tensor *b);
/** Integers divide toward zero. */
CF_API cf_tensor *cf_div(cf_tensor *a, cf_tensor *b);
/** Has the sign of `b`, as Python's % does. */
CF_API cf_tensor *cf_remainder(cf_tensor *a, cf_tensor *b);
/** Has the sign of `a`, as C's % and fmod do. */
CF_API cf_tensor *cf_fmod(cf_tensor *a, cf_tensor *b);
/** An integer to a negative power is 0, except for the bases 1 and -1, and CF_ERR_VALUE for 0. */
CF_API cf_tensor *cf_pow(cf_tensor *base, cf_tensor *exponent);
/** These three carry NaN, and put -0 below +0. Either bound of a clamp may be NULL, and where
 *  they cross, `high` wins. */
CF_API cf_tensor *cf_minimum(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_maximum(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_clamp(cf_tensor *x, cf_tensor *low, cf_tensor *high);
CF_API cf_tensor *cf_neg(cf_tensor *x);
CF_API cf_tensor *cf_abs(cf_tensor *x);
/** -1, 0 or 1, and NaN for NaN. */
CF_API cf_tensor *cf_sign(cf_tensor *x);
/** These four leave integers as they are. cf_round takes a tie to the even neighbour. */
CF_API cf_tensor *cf_floor(cf_tensor *x);
CF_API cf_tensor *cf_ceil(cf_tensor *x);
CF_API cf_tensor *cf_round(cf_tensor *x);
CF_API cf_tensor *cf_trunc(cf_tensor *x);

/* Float functions. An integer or bool operand is promoted to f32. */

CF_API cf_tensor *cf_sqrt(cf_tensor *x);
CF_API cf_tensor *cf_rsqrt(cf_tensor *x);
CF_API cf_tensor *cf_reciprocal(cf_tensor *x);
CF_API cf_tensor *cf_exp(cf_tensor *x);
CF_API cf_tensor *cf_expm1(cf_tensor *x);
CF_API cf_tensor *cf_log(cf_tensor *x);
CF_API cf_tensor *cf_log1p(cf_tensor *x);
CF_API cf_tensor *cf_log2(cf_tensor *x);
CF_API cf_tensor *cf_log10(cf_tensor *x);
CF_API cf_tensor *cf_erf(cf_tensor *x);
CF_API cf_tensor *cf_sin(cf_tensor *x);
CF_API cf_tensor *cf_cos(cf_tensor *x);
CF_API cf_tensor *cf_tan(cf_tensor *x);
CF_API cf_tensor *cf_asin(cf_tensor *x);
CF_API cf_tensor *cf_acos(cf_tensor *x);
CF_API cf_tensor *cf_atan(cf_tensor *x);
CF_API cf_tensor *cf_atan2(cf_tensor *y, cf_tensor *x);
CF_API cf_tensor *cf_sinh(cf_tensor *x);
CF_API cf_tensor *cf_cosh(cf_tensor *x);
CF_API cf_tensor *cf_tanh(cf_tensor *x);
CF_API cf_tensor *cf_asinh(cf_tensor *x);
CF_API cf_tensor *cf_acosh(cf_tensor *x);
CF_API cf_tensor *cf_atanh(cf_tensor *x);

/* Activations and norms. Dtypes narrower than f32 work in f32 inside, and round once. */

CF_API cf_tensor *cf_relu(cf_tensor *x);
/** slope * x below 0, and else x. */
CF_API cf_tensor *cf_leaky_relu(cf_tensor *x, double slope);
/** alpha * (exp(x) - 1) below 0, and else x. */
CF_API cf_tensor *cf_elu(cf_tensor *x, double alpha);
CF_API cf_tensor *cf_sigmoid(cf_tensor *x);
/** alpha * x + beta, clamped to [0, 1]. */
CF_API cf_tensor *cf_hard_sigmoid(cf_tensor *x, double alpha, double beta);
/** x * sigmoid(x). */
CF_API cf_tensor *cf_silu(cf_tensor *x);
/** log(1 + exp(x)), with no overflow. */
CF_API cf_tensor *cf_softplus(cf_tensor *x);
/** x * tanh(softplus(x)). */
CF_API cf_tensor *cf_mish(cf_tensor *x);
/** x * (1 + erf(x / sqrt(2))) / 2. */
CF_API cf_tensor *cf_gelu(cf_tensor *x);
/** The approximation of GELU by tanh. */
CF_API cf_tensor *cf_gelu_tanh(cf_tensor *x);
CF_API cf_tensor *cf_softmax(cf_tensor *x, int axis);
CF_API cf_tensor *cf_log_softmax(cf_tensor *x, int axis);
/** (x - mean) / sqrt(variance + epsilon) * scale + bias, over `axis` and every axis after it.
 *  `scale` and `bias` broadcast to x, and either may be NULL. */
CF_API cf_tensor *cf_layer_norm(cf_tensor *x, int axis, cf_tensor *scale, cf_tensor *bias,
                                double epsilon);
/** x / sqrt(mean(x * x) + epsilon) * scale, over the same axes. `scale` may be NULL. */
CF_API cf_tensor *cf_rms_norm(cf_tensor *x, int axis, cf_tensor *scale, double epsilon);

/* Comparisons and masks. The results are bool; a logical op reads any number as `!= 0`. */

CF_API cf_tensor *cf_equal(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_not_equal(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_less(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_less_equal(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_greater(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_greater_equal(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_is_nan(cf_tensor *x);
CF_API cf_tensor *cf_is_inf(cf_tensor *x);
CF_API cf_tensor *cf_logical_and(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_logical_or(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_logical_xor(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_logical_not(cf_tensor *x);
/** `a` where the bool `condition` holds, and `b` elsewhere. */
CF_API cf_tensor *cf_where(cf_tensor *condition, cf_tensor *a, cf_tensor *b);
/** `x`, with `value` in x's dtype where the bool `mask` holds. */
CF_API cf_tensor *cf_mask_fill(cf_tensor *x, cf_tensor *mask, cf_tensor *value);

/* Bits, of integers and bool. */

CF_API cf_tensor *cf_bitwise_and(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_bitwise_or(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_bitwise_xor(cf_tensor *a, cf_tensor *b);
CF_API cf_tensor *cf_bitwise_not(cf_tensor *x);
/** A count that is negative, or the width or more, shifts every bit out. A signed right shift
 *  brings in the sign. */
CF_API cf_tensor *cf_shift_left(cf_tensor *x, cf_tensor *count);
CF_API cf_tensor *cf_shift_right(cf_tensor *x, cf_tensor *count);

/* Reductions over `axes`; CF_NO_DIMS means all of them. `keep` leaves each as an extent of 1. The
 * order of a sum depends on the shape alone. An extreme of no elements is CF_ERR_SHAPE. */

/** These two keep x's dtype, except that bool gives i64. */
CF_API cf_tensor *cf_sum(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_prod(cf_tensor *x, cf_dims axes, bool keep);
/** Of integers: accumulated exactly, then truncated. Of no floats: NaN. */
CF_API cf_tensor *cf_mean(cf_tensor *x, cf_dims axes, bool keep);
/** These three carry NaN. cf_max_abs is the largest absolute value. */
CF_API cf_tensor *cf_min(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_max(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_max_abs(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_any(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_all(cf_tensor *x, cf_dims axes, bool keep);
/** The i64 position of the first extreme or NaN, counted over the reduced axes as one. */
CF_API cf_tensor *cf_argmin(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_tensor *cf_argmax(cf_tensor *x, cf_dims axes, bool keep);

/** Two results of one op, each owned as a single result is. A mistake is carried by both. */
typedef struct cf_indexed {
    cf_tensor *values;
    cf_tensor *indices;
} cf_indexed;

/** The extremes, and what cf_argmin or cf_argmax gives. */
CF_API cf_indexed cf_min_with_indices(cf_tensor *x, cf_dims axes, bool keep);
CF_API cf_indexed cf_max_with_indices(cf_tensor *x, cf_dims axes, bool keep);

/* Scans along one axis, each element included in its own result. */

CF_API cf_tensor *cf_cumsum(cf_tensor *x, int axis);
CF_API cf_tensor *cf_cumprod(cf_tensor *x, int axis);
CF_API cf_tensor *cf_cummin(cf_tensor *x, int axis);
CF_API cf_tensor *cf_cummax(cf_tensor *x, int axis);

/* Order. It is stable in either direction, NaN is the largest value, and indices are i64. */

CF_API cf_tensor *cf_sort(cf_tensor *x, int axis, bool descending);
CF_API cf_tensor *cf_argsort(cf_tensor *x, int axis, bool descending);
CF_API cf_indexed cf_sort_with_indices(cf_tensor *x, int axis, bool descending);
/** The `k` largest or smallest, best first. CF_ERR_SHAPE unless k is from 0 to the extent. */
CF_API cf_tensor *cf_topk(cf_tensor *x, int64_t k, int axis, bool largest);
CF_API cf_tensor *cf_argtopk(cf_tensor *x, int64_t k, int axis, bool largest);
CF_API cf_indexed cf_topk_with_indices(cf_tensor *x, int64_t k, int axis, bool largest);

/* Views. They become strides on a load, and copy nothing. */

/** One extent may be -1, for whatever is left. */
CF_API cf_tensor *cf_reshape(cf_tensor *x, cf_dims shape);
/** Swaps the last two axes. */
CF_API cf_tensor *cf_transpose(cf_tensor *x);
/** Swaps the axes `a` and `b`. */
CF_API cf_tensor *cf_swap_dims(cf_tensor *x, int a, int b);
/** Axis i of the result is x's axes[i]. The list names each axis once. */
CF_API cf_tensor *cf_permute(cf_tensor *x, cf_dims axes);
/** Reverses the order along `axes`; CF_NO_DIMS means all of them. */
CF_API cf_tensor *cf_flip(cf_tensor *x, cf_dims axes);
/** Broadcasts to `shape`. */
CF_API cf_tensor *cf_expand(cf_tensor *x, cf_dims shape);
/** Python's x[start:stop:step] on one axis: negative positions count from the end, and positions
 *  past either end are clamped, so INT64_MAX and INT64_MIN mean "to the end". */
CF_API cf_tensor *cf_slice(cf_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);
/** Sliding windows: `axis` counts the windows, `step` apart, and a new last axis runs over each. */
CF_API cf_tensor *cf_unfold(cf_tensor *x, int axis, int64_t size, int64_t step);
/** Any view at all: element (i, j, ...) is x's row-major element offset + i * strides[0] + ...
 *  Strides may be 0 or negative. CF_ERR_SHAPE if it reaches outside x. */
CF_API cf_tensor *cf_as_strided(cf_tensor *x, cf_dims shape, cf_dims strides, int64_t offset);
/** Lays `times` copies end to end along `axis`. */
CF_API cf_tensor *cf_repeat_dim(cf_tensor *x, int axis, int64_t times);

/* Joining. Whatever computes a part writes it straight into the result. */

/** Joins one part or more, which have the same extents on every other axis. */
CF_API cf_tensor *cf_cat(cf_tensor *const *parts, size_t count, int axis);
/** Surrounds x with `value` (NULL for 0). Both lists have a count for each axis; a negative one
 *  crops. */
CF_API cf_tensor *cf_pad(cf_tensor *x, cf_dims before, cf_dims after, cf_tensor *value);
/** x with a slice replaced by `values`, which broadcast to it. The three lists are cf_slice's
 *  arguments for the leading axes. */
CF_API cf_tensor *cf_slice_assign(cf_tensor *x, cf_dims starts, cf_dims stops, cf_dims steps,
                                  cf_tensor *values);

/* Indexing, by tensors of any integer dtype. A negative index counts from the end, and one out of
 * range is CF_ERR_VALUE when it is evaluated, with its position and value. An op that updates
 * returns a new tensor, and its `updates` broadcast to what the indices pick. */

/** How an update meets the element that is there. Updates apply in row-major order. */
typedef enum cf_update {
    CF_UPDATE_ASSIGN = 0,
    CF_UPDATE_ADD = 1,
    CF_UPDATE_MUL = 2,
    CF_UPDATE_MIN = 3,
    CF_UPDATE_MAX = 4,
    /** The mean of the element and all its updates. That of integers is exact, and rounds down. */
    CF_UPDATE_MEAN = 5
} cf_update;

/** out[i][j] = x[i][indices[i][j]] for axis 1: NumPy's take_along_axis, ONNX's GatherElements. */
CF_API cf_tensor *cf_gather(cf_tensor *x, int axis, cf_tensor *indices);
/** x with the elements that cf_gather would pick updated. */
CF_API cf_tensor *cf_scatter(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates,
                             cf_update how);
/** cf_scatter with CF_UPDATE_ADD. */
CF_API cf_tensor *cf_scatter_add(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates);
/** Whole slices, with the shape of `indices` in place of `axis`: NumPy's take, ONNX's Gather. */
CF_API cf_tensor *cf_select(cf_tensor *x, int axis, cf_tensor *indices);
/** Adds `updates`, shaped as cf_select's result, onto those slices. */
CF_API cf_tensor *cf_select_add(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates);
/** Puts `updates` in place of those slices. It is how a function adds rows to a cache, which
 *  cf_function_run can then update in place. */
CF_API cf_tensor *cf_select_set(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates);
/** The last axis of `indices` holds coordinates in x's axes after the first `batch_dims`, which the
 *  two share: ONNX's GatherND. */
CF_API cf_tensor *cf_gather_nd(cf_tensor *x, cf_tensor *indices, int batch_dims);
/** x with the slices that cf_gather_nd would pick, with no batch axes, updated. */
CF_API cf_tensor *cf_scatter_nd(cf_tensor *x, cf_tensor *indices, cf_tensor *updates,
                                cf_update how);

CF_END_DECLS

#endif
