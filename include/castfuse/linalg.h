/** Matrix products and what is built on them: convolution, attention and quantised products; also
 *  pooling and quantisation. tensor.h and ops.h give the rules that they follow.
 *
 *  Floats narrower than f32 are read at their own width, accumulate in f32 and round once. Each
 *  result accumulates in the order of k, so neither blocking nor threads change a bit. */
#ifndef CASTFUSE_LINALG_H
#define CASTFUSE_LINALG_H

#include "castfuse/ops.h"

CF_BEGIN_DECLS

/** NumPy's matmul: batched, broadcasting, and a vector counts as a row or a column. Integers are
 *  exact, and wrap into their dtype. */
CF_API cf_tensor *cf_matmul(cf_tensor *a, cf_tensor *b);

/** (a - a_zero) @ (b - b_zero) of 8-bit or narrower integers, exactly, as i32. A zero point is
 *  NULL, or has its operand's dtype and broadcasts to it with an extent of 1 along k. */
CF_API cf_tensor *cf_matmul_integer(cf_tensor *a, cf_tensor *a_zero, cf_tensor *b,
                                    cf_tensor *b_zero);

/** a[..., k] times the transpose of n x k weights, (q - zero) * scale, that stay packed.
 *  `packed` is u8 [n, blocks, block * bits / 8], low bits first, with `bits` 2, 4 or 8,
 *  `block` a multiple of 16 and blocks = ceil(k / block). Floats have 32 bits or fewer.
 *  `scales` is [n, blocks], and so is `zeros`: u8, or a float dtype, or NULL for the middle of the
 *  range. The result has a's dtype. Any other `bits` or `block` is CF_ERR_ARGUMENT. */
CF_API cf_tensor *cf_matmul_blocks(cf_tensor *a, cf_tensor *packed, cf_tensor *scales,
                                   cf_tensor *zeros, int bits, int64_t block);

/** The same, with `activations` as in cf_matmul_packed. CF_I8 needs a `block` that is a multiple of
 *  32. */
CF_API cf_tensor *cf_matmul_blocks_with(cf_tensor *a, cf_tensor *packed, cf_tensor *scales,
                                        cf_tensor *zeros, int bits, int64_t block,
                                        cf_dtype activations);

/** a[..., k] times the transpose of n x k weights that stay in GGUF's blocks. `bytes` is u8 with a
 *  row of blocks for each of n, as a file holds them. `format` is q4_0, q4_1, q5_0, q5_1, q8_0,
 * q4_k, q5_k or q6_k, and any other is CF_ERR_UNSUPPORTED. The result has a's dtype, a float of 32
 * bits or fewer.
 *
 *  With `activations` CF_F32, it has the bits of the product with cf_dequantize_packed's weights.
 *  With CF_I8, each 32 elements of a row of `a` are first rounded to 8 bits and a scale, which is
 *  faster. Any other dtype is CF_ERR_ARGUMENT. */
CF_API cf_tensor *cf_matmul_packed(cf_tensor *a, cf_tensor *bytes, const char *format,
                                   cf_dtype activations);

/** The rows of such weights that the integers `indices` name, as f32 [indices..., k]: an embedding
 *  lookup. It takes every format of cf_dequantize_packed, and indices as cf_select does. */
CF_API cf_tensor *cf_select_packed(cf_tensor *bytes, cf_tensor *indices, const char *format);

/** The name of the format that GGUF gives this number, or NULL unless cf_matmul_packed takes it. */
CF_API const char *cf_packed_format_name(int gguf_type);

/** The values and the bytes in a block of one of those formats; or CF_ERR_UNSUPPORTED. Either
 *  pointer may be NULL. */
CF_API cf_status cf_packed_format_size(const char *format, int64_t *length, int64_t *bytes);

/** Multiplies each row of x by the matrices that it chooses, as a mixture of experts does, and
 * reads no other matrix. `groups` is integers of [rows, choices], and one that is negative or names
 * no matrix is CF_ERR_VALUE when it is evaluated. x is floats of [rows, k], or of [rows, choices,
 * k]. `weights` is floats of [matrices, k, n], or with `transposed` of [matrices, n, k]. `bias` is
 *  [matrices, n] or NULL. Gives [rows, choices, n] in x's dtype. */
CF_API cf_tensor *cf_grouped_matmul(cf_tensor *x, cf_tensor *groups, cf_tensor *weights,
                                    cf_tensor *bias, bool transposed);

/** Likewise, with the weights of cf_matmul_blocks, each with one more axis in front. */
CF_API cf_tensor *cf_grouped_matmul_blocks(cf_tensor *x, cf_tensor *groups, cf_tensor *packed,
                                           cf_tensor *scales, cf_tensor *zeros, cf_tensor *bias,
                                           int bits, int64_t block);

/** NumPy's einsum of `count` operands, as matrix products from left to right. Floats round once.
 *  CF_ERR_FORMAT for an equation that is malformed or has another number of terms. */
CF_API cf_tensor *cf_einsum(const char *equation, cf_tensor *const *operands, size_t count);

/** The determinant of each matrix of the floats [..., n, n], worked in f64. */
CF_API cf_tensor *cf_det(cf_tensor *x);

/** The inverse of each, likewise. That of a singular matrix is not finite. */
CF_API cf_tensor *cf_inverse(cf_tensor *x);

/** The discrete Fourier transform along `axis` of floats whose last axis holds a real number, or a
 *  real and an imaginary part; the result's holds both. The signal is first cut, or padded with
 *  zeros, to `length`, which is from 1 to 2^29. With `onesided`, a spectrum has only its first
 *  length / 2 + 1 bins, and its inverse only a real part. It works in f64, in n log n time. */
CF_API cf_tensor *cf_dft(cf_tensor *x, int axis, int64_t length, bool inverse, bool onesided);

/** softmax(q @ transpose(k) * scale + mask) @ v, without ever storing all the scores.
 *  q is [batch, heads, queries, d]; k and v are [batch, kv_heads, keys, d], where kv_heads divides
 *  heads. `mask` is NULL, bool (true to attend) or a float to add, and broadcasts to the scores.
 *  v's last extent may differ, and is the result's. A query that attends to no key gives NaN. */
CF_API cf_tensor *cf_attention(cf_tensor *q, cf_tensor *k, cf_tensor *v, cf_tensor *mask,
                               double scale);

/** What cf_attention_with does to the scores, in this order. Any tensor may be NULL. Start from
 *  CF_ATTENTION_OPTIONS_INIT, whose defaults NULL stands for too.
 *
 *  Key j has the position j, and query i the position i + query_offset. */
typedef struct cf_attention_options {
    size_t size;        /**< sizeof(cf_attention_options), so that later releases can add fields. */
    double scale;       /**< Multiplies them. NaN, the default, stands for 1 / sqrt(d). */
    double softcap;     /**< If positive, makes them softcap * tanh(scores / softcap). */
    cf_tensor *bias;    /**< Floats to add, which broadcast to them. */
    cf_tensor *mask;    /**< Bools that broadcast to them. False hides a key. */
    cf_tensor *lengths; /**< Integers of [batch]. Hides the keys from that position on. */
    cf_tensor *query_offset; /**< A bare integer, or integers of [batch] or [1]. 0 by default. */
    bool causal;             /**< Hides the keys after the query's position. */
    int64_t window_before;   /**< Hides those more than so far before it. -1, the default: none. */
    int64_t window_after;    /**< Likewise, after it. */
    cf_tensor *sink; /**< Floats of [heads] or [1]: one more score, which weighs no value. */
} cf_attention_options;

#define CF_ATTENTION_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(cf_attention_options), __builtin_nan(""), 0, NULL, NULL, NULL, NULL, false, -1, -1, \
            NULL                                                                                   \
    }

/** As cf_attention, with masks by position that take no memory. A hidden key has a weight of
 *  exactly 0, whatever the bias of the others, and a query that sees no key gives zeros.
 *  CF_ERR_ARGUMENT for a window below -1, or a softcap that is negative or not finite. */
CF_API cf_tensor *cf_attention_with(cf_tensor *q, cf_tensor *k, cf_tensor *v,
                                    const cf_attention_options *options);

typedef enum cf_scores_stage {
    CF_SCORES_SCALED = 0,
    CF_SCORES_CAPPED = 1,
    CF_SCORES_MASKED = 2, /**< With the bias, and -infinity for a hidden key. */
    CF_SCORES_WEIGHTS = 3 /**< After the softmax. */
} cf_scores_stage;

/** The [batch, heads, queries, keys] scores that cf_attention_with has at a stage. */
CF_API cf_tensor *cf_attention_scores(cf_tensor *q, cf_tensor *k, cf_scores_stage stage,
                                      const cf_attention_options *options);

/** How a window moves over the spatial axes of [batch, channels, spatial...]. Each list has one
 *  entry for each spatial axis, or none for its default. Start from CF_WINDOW_INIT.
 *
 *  An entry of 2^31 or more, or a stride or dilation below 1, is CF_ERR_ARGUMENT. A negative pad
 *  crops. More than 6 spatial axes are CF_ERR_LIMIT, and a window that is larger than its padded
 *  input is CF_ERR_SHAPE. A NULL window has every default. */
typedef struct cf_window {
    size_t size;        /**< sizeof(cf_window), so that later releases can add fields. */
    cf_dims strides;    /**< 1 by default. */
    cf_dims dilations;  /**< 1 by default. */
    cf_dims pad_before; /**< 0 by default. */
    cf_dims pad_after;  /**< 0 by default. */
} cf_window;

#define CF_WINDOW_INIT                                                                             \
    {                                                                                              \
        sizeof(cf_window), {0, NULL}, {0, NULL}, {0, NULL}, { 0, NULL }                            \
    }

/** Convolves x, padded with zeros, as ONNX's Conv does. `weights` is [out_channels, channels /
 *  groups, kernel...], and `bias` is [out_channels] or NULL. Integers accumulate exactly, and wrap
 *  into their dtype. */
CF_API cf_tensor *cf_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias, int64_t groups,
                          const cf_window *window);

/** The transpose of cf_conv. `weights` is [channels, out_channels / groups, kernel...]. The
 *  window's pads crop the result, and negative ones extend it. */
CF_API cf_tensor *cf_conv_transpose(cf_tensor *x, cf_tensor *weights, cf_tensor *bias,
                                    int64_t groups, const cf_window *window);

/** The largest element of each window, or NaN if it has one. `kernel` has an extent for each
 *  spatial axis. Padding counts as the dtype's lowest value. */
CF_API cf_tensor *cf_max_pool(cf_tensor *x, cf_dims kernel, const cf_window *window);

/** cf_max_pool, and the i64 row-major position in all of x of each window's first maximum. */
CF_API cf_indexed cf_max_pool_with_indices(cf_tensor *x, cf_dims kernel, const cf_window *window);

/** The p-norm of each window, of floats. CF_ERR_ARGUMENT unless p is positive and finite. */
CF_API cf_tensor *cf_lp_pool(cf_tensor *x, double p, cf_dims kernel, const cf_window *window);

/** The mean of each window, of floats. With `count_padding`, padding counts as zeros; without it,
 *  it is left out. */
CF_API cf_tensor *cf_average_pool(cf_tensor *x, cf_dims kernel, const cf_window *window,
                                  bool count_padding);

/** x / scale, rounded to even, plus `zero` (or NULL), saturated into the integer or float dtype
 *  `to`. `scale` is a float, and it and `zero` broadcast to x. Their dtypes need not agree. */
CF_API cf_tensor *cf_quantize(cf_tensor *x, cf_tensor *scale, cf_tensor *zero, cf_dtype to);

/** (q - zero) * scale, in scale's dtype, or in f32 for a bare one. `zero` may be NULL. */
CF_API cf_tensor *cf_dequantize(cf_tensor *q, cf_tensor *scale, cf_tensor *zero);

/** Packs u8 codes below `radix`, which is from 2 to 256, along `axis` into words of u8 or u32. Each
 *  `group` codes make one number, lowest digit first, which takes as few bits as hold any such.
 *  Those bits fill the words from the low end, and zeros pad the last. So codes of b bits have the
 *  radix 2^b and a group of 1. CF_ERR_ARGUMENT unless radix^group is below 2^63. */
CF_API cf_tensor *cf_pack_codes(cf_tensor *codes, int axis, int radix, int group, cf_dtype word);

/** Undoes that. CF_ERR_SHAPE unless `count` codes take just as many words as the axis has. */
CF_API cf_tensor *cf_unpack_codes(cf_tensor *words, int axis, int radix, int group, int64_t count);

/** The f32 values of GGUF's blocks, which lie end to end along the last axis of the u8 `bytes`.
 *  `format` is q1_0, q2_0, q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k to q6_k, q8_k, iq4_nl, iq4_xs,
 *  tq1_0, tq2_0, mxfp4 or nvfp4, and any other is CF_ERR_UNSUPPORTED. CF_ERR_SHAPE for part of a
 *  block. */
CF_API cf_tensor *cf_dequantize_packed(cf_tensor *bytes, const char *format);

/** Integers that stand for (values - zero) * scale. As a result, each is owned as a single result
 *  is, and a mistake is carried by all three. As an argument, `zero` may be NULL. */
typedef struct cf_quantized {
    cf_tensor *values, *scale, *zero;
} cf_quantized;

/** Floats as u8, over the smallest range that holds them and 0. The scale, an f32, and the zero
 *  point are scalars. Zeros alone get the scale 1. */
CF_API cf_quantized cf_quantize_dynamic(cf_tensor *x);

/** The integers `sums` times the float `scale`, rounded to even, plus `zero`, saturated into zero's
 *  dtype; or into u8 if it is NULL. Both broadcast to the sums. */
CF_API cf_tensor *cf_requantize(cf_tensor *sums, cf_tensor *scale, cf_tensor *zero);

/** cf_conv of x - x_zero and weights - weight_zero, of 8-bit or narrower integers, exactly, as i32.
 *  A zero point is NULL, or has its operand's dtype and one element. That of the weights may be
 *  [out_channels]. */
CF_API cf_tensor *cf_conv_integer(cf_tensor *x, cf_tensor *x_zero, cf_tensor *weights,
                                  cf_tensor *weight_zero, int64_t groups, const cf_window *window);

/** cf_conv_integer plus the integers `bias` ([out_channels] or NULL), and then cf_requantize by
 *  x.scale * weights.scale / scale and `zero`. The weights' scale may be [out_channels], and every
 *  other has one element. */
CF_API cf_tensor *cf_conv_quantized(cf_quantized x, cf_quantized weights, cf_tensor *bias,
                                    cf_tensor *scale, cf_tensor *zero, int64_t groups,
                                    const cf_window *window);

CF_END_DECLS

#endif
