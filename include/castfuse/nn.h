/** Layers of neural networks, each composed of other ops. tensor.h and ops.h give the rules of
 *  ownership and errors that they follow. Floats narrower than f32 work in f32 inside, and round
 *  once. A result has the dtype of `x`. */
#ifndef CASTFUSE_NN_H
#define CASTFUSE_NN_H

#include "castfuse/ops.h"

CF_BEGIN_DECLS

/** Brings each of the `groups` groups of channels in each image of the floats [batch, channels,
 *  ...] to a mean of 0 and a variance of 1, as cf_layer_norm does, and then applies `scale` and
 *  `bias`, each [channels] or NULL. CF_ERR_SHAPE unless `groups` divides the channels. */
CF_API cf_tensor *cf_group_norm(cf_tensor *x, int64_t groups, cf_tensor *scale, cf_tensor *bias,
                                double epsilon);

/** cf_group_norm with a group for each channel. */
CF_API cf_tensor *cf_instance_norm(cf_tensor *x, cf_tensor *scale, cf_tensor *bias, double epsilon);

/** Rotary position embedding of the floats [batch, heads, positions, d]. `cosines` and `sines` are
 *  [positions, pairs], or [batch, positions, pairs], where either of the first two may be 1. Each
 *  of the first `pairs` pairs (a, b) becomes (a cos - b sin, b cos + a sin), and the rest of d
 *  stays. Pair i is the elements i and pairs + i, or with `interleaved` 2i and 2i + 1. */
CF_API cf_tensor *cf_rotary_embedding(cf_tensor *x, cf_tensor *cosines, cf_tensor *sines,
                                      bool interleaved);

/** The functions that can be chosen by a value. `a` and `b` are a cf_activation's parameters. */
typedef enum cf_activation_kind {
    CF_ACTIVATION_RELU = 0,
    CF_ACTIVATION_TANH = 1,
    CF_ACTIVATION_SIGMOID = 2,
    CF_ACTIVATION_SOFTPLUS = 3,
    CF_ACTIVATION_SOFTSIGN = 4, /**< x / (1 + |x|). */
    CF_ACTIVATION_MISH = 5,
    CF_ACTIVATION_HARD_SWISH = 6, /**< x * hard_sigmoid(x, 1 / 6, 1 / 2). */
    CF_ACTIVATION_GELU = 7,
    CF_ACTIVATION_GELU_TANH = 8,
    CF_ACTIVATION_SWISH = 9,             /**< x * sigmoid(a * x). */
    CF_ACTIVATION_LEAKY_RELU = 10,       /**< With the slope a. */
    CF_ACTIVATION_THRESHOLDED_RELU = 11, /**< x above a, and else 0. */
    CF_ACTIVATION_ELU = 12,              /**< With the alpha a. */
    CF_ACTIVATION_CELU = 13,             /**< x above 0, and else a * (exp(x / a) - 1). */
    CF_ACTIVATION_SELU = 14,             /**< b * elu(x, a). */
    CF_ACTIVATION_HARD_SIGMOID = 15,     /**< a * x + b, clamped to [0, 1]. */
    CF_ACTIVATION_AFFINE = 16,           /**< a * x + b. */
    CF_ACTIVATION_SCALED_TANH = 17,      /**< a * tanh(b * x). */
    CF_ACTIVATION_SHRINK = 18,           /**< x - b above a, x + b below -a, and else 0. */
    CF_ACTIVATION_CLAMP = 19             /**< To [a, b]. */
} cf_activation_kind;

typedef struct cf_activation {
    cf_activation_kind kind;
    double a, b;
} cf_activation;

/** Applies the function to floats. CF_ACTIVATION_SHRINK takes integers too. */
CF_API cf_tensor *cf_activate(cf_tensor *x, cf_activation activation);

/** cf_activate(gate) * x, of floats of one shape: a gated linear unit, such as SwiGLU. */
CF_API cf_tensor *cf_gate(cf_tensor *x, cf_tensor *gate, cf_activation activation);

/** log(cumsum(exp(x))) of floats along `axis`, with no overflow or underflow on the way. */
CF_API cf_tensor *cf_log_cumsum_exp(cf_tensor *x, int axis);

/** Chooses the `k` experts with the largest of the floats `logits`, [tokens, experts], for
 *  cf_grouped_matmul. Gives their shares and their positions, each [tokens, k]. The shares come
 * from `weights`, which has the same shape, or if that is NULL from the softmax of all the logits.
 * With `normalize`, each token's add up to 1. */
CF_API cf_indexed cf_route(cf_tensor *logits, cf_tensor *weights, int64_t k, bool normalize);

/** What a layer that carries a state from call to call gives. Each is owned as a single result is,
 *  and a mistake is carried by all three. A sequence gives the same bits whole or in pieces, if the
 *  state has 32 bits or more. */
typedef struct cf_stateful {
    cf_tensor *outputs;
    cf_tensor *state;  /**< For the next call. It has the dtype of the one that was given. */
    cf_tensor *states; /**< The state after each step, along a new axis that follows the batch. */
} cf_stateful;

/** Convolves each channel of the floats [batch, channels, time] with its own row of `weights`,
 *  [channels, taps], so that the last tap meets the present step. `bias` is [channels] or NULL. The
 *  state is the steps before x: [batch, channels, (taps - 1) * dilation], or NULL for zeros. */
CF_API cf_stateful cf_causal_conv(cf_tensor *x, cf_tensor *weights, cf_tensor *bias,
                                  cf_tensor *state, int64_t dilation);

/** Attention whose past is a matrix S for each head: [batch, heads, d, v's last extent], or NULL
 *  for zeros. q, k and v are floats of [batch, their heads, time, d], and v's last extent may
 *  differ. v has `heads`; k's heads divide that; and q's divide it or are a multiple of it. A step
 *  - multiplies the rows of S by exp(decay), unless `decay`, [batch, heads, time, d], is NULL;
 *  - adds the outer product of k and v, or with `rate`, [batch, heads, time], that of k and
 *    rate * (v - k @ S), which is the delta rule;
 *  - and gives scale * q @ S, for as many heads as q or v has, whichever is more.
 *  `decay` and `rate` broadcast. A scale of NaN stands for 1 / sqrt(d). It is a cf_scan. */
CF_API cf_stateful cf_linear_attention(cf_tensor *q, cf_tensor *k, cf_tensor *v, cf_tensor *decay,
                                       cf_tensor *rate, cf_tensor *state, double scale);

/** The cells of ONNX's RNN, GRU and LSTM, with their gates in the same order. */
typedef enum cf_cell {
    CF_CELL_RNN = 0, /**< One gate. */
    CF_CELL_GRU = 1, /**< Three: update, reset and candidate. */
    CF_CELL_LSTM = 2 /**< Four: input, output, forget and candidate. */
} cf_cell;

/** Start from CF_RECURRENT_OPTIONS_INIT, whose defaults NULL stands for too. Any pointer may be
 *  NULL. Setting what the cell does not have is CF_ERR_ARGUMENT. */
typedef struct cf_recurrent_options {
    size_t size;       /**< sizeof(cf_recurrent_options), so that later releases can add fields. */
    cf_tensor *bias;   /**< [2 * gates * hidden]: that of the input, then that of the state. */
    cf_tensor *state;  /**< [batch, hidden] to start from; 0 by default. */
    cf_tensor *memory; /**< Likewise, an LSTM's cell state. */
    /** Integers of [batch], from 0 to time. Past its length a sequence gives zeros and keeps its
     *  state, and one of no steps ends in zeros. Any other length is CF_ERR_VALUE. */
    cf_tensor *lengths;
    cf_tensor *peepholes; /**< An LSTM's [3 * hidden], for its first three gates. */
    /** One for an RNN (tanh by default), two for a GRU (sigmoid, tanh), and three for an LSTM
     *  (sigmoid, tanh, tanh). */
    const cf_activation *activations;
    double clip;              /**< If positive, bounds the size of each gate's sum. */
    bool reverse;             /**< Runs from each sequence's last step to its first. */
    bool linear_before_reset; /**< A GRU resets after the product, as PyTorch's does. */
    bool coupled_forget;      /**< An LSTM's forget gate is 1 minus its input gate. */
    /** With a scale, an RNN's or LSTM's matrix is of 8-bit integers, and what it multiplies goes
     *  through cf_quantize_dynamic. Each has one element, or one for each column. */
    cf_tensor *weight_scale, *weight_zero, *recurrence_scale, *recurrence_zero;
} cf_recurrent_options;

#define CF_RECURRENT_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(cf_recurrent_options), NULL, NULL, NULL, NULL, NULL, NULL, 0, false, false, false,  \
            NULL, NULL, NULL, NULL                                                                 \
    }

/** Each is owned as a single result is, and a mistake is carried by all three. */
typedef struct cf_recurrent_result {
    cf_tensor *outputs; /**< The state after each step: [time, batch, hidden]. */
    cf_tensor *state;   /**< The last one: [batch, hidden]. */
    cf_tensor *memory;  /**< An LSTM's last cell state; zeros for another cell. */
} cf_recurrent_result;

/** One direction of a recurrent layer over the floats [time, batch, features]. `weights` is
 *  [features, gates * hidden], and `recurrence` is [hidden, gates * hidden]. It is a cf_scan. */
CF_API cf_recurrent_result cf_recurrent(cf_cell cell, cf_tensor *x, cf_tensor *weights,
                                        cf_tensor *recurrence, const cf_recurrent_options *options);

CF_END_DECLS

#endif
