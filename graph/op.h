/* The primitives. Every other op is a composition of these, in ops/. */
#ifndef CF_GRAPH_OP_H
#define CF_GRAPH_OP_H

#include "core/dtype.h"

/* An op's traits. */
enum {
    /* What kind of op it is. */
    CF_LEAF = 1 << 0,
    /* Operands broadcast to the result's shape. They have one dtype, which is the result's too,
     * except in casts, in comparisons and for the condition of WHERE. Strings never get here. */
    CF_ELEMENTWISE = 1 << 1,
    CF_PRODUCT = 1 << 2,   /* A matrix product, of one kind or another. */
    CF_LIBRARY = 1 << 3,   /* Runs on its own in exec/library, on contiguous operands. */
    CF_TYPED = 1 << 4,     /* The planner must recognise it, and then decomposes it. */
    CF_WINDOWED = 1 << 5,  /* It slides a window: see graph/window.h. */
    CF_QUANTIZES = 1 << 6, /* It quantises or dequantises, which counts as a cast. */

    /* What holds of its operands and its result. */
    CF_FLOAT_ONLY = 1 << 7,
    CF_COMMUTES = 1 << 8,
    CF_COMPARES = 1 << 9,      /* The result is bool. */
    CF_PICKS = 1 << 10,        /* Each element of the result copies one of the first operand's. */
    CF_NEVER_ROUNDS = 1 << 11, /* Whatever float dtype holds its operands holds its result. */

    /* What running it involves. */
    CF_FAILS = 1 << 12,        /* Some values are an error. */
    CF_FAILS_ON_INT = 1 << 13, /* Likewise, for integer dtypes alone. */
    CF_COSTLY = 1 << 14        /* It takes many times as long as an addition. */
};

#define CF_FLOAT_OP (CF_ELEMENTWISE | CF_FLOAT_ONLY)
#define CF_FLOAT_FUNCTION (CF_FLOAT_OP | CF_COSTLY)

/* The structural primitives, with their `mode` and `attrs`:
 *
 * DATA, PLACEHOLDER  Values in memory, and a function's argument.
 * LITERAL   A scalar that the planner needs. attrs = its bits.
 * TRANSFER  Its operand, which its own device evaluates first.
 * SEQUENCE  A list of tensors, for sessions. It is never planned.
 * VIEW      attrs = offset, then a stride for each axis, over the operand's row-major elements.
 * PLACE     Its operand, broadcast to its shape, as one part of the ASSEMBLE that alone uses it.
 *           attrs are as a VIEW's, over the ASSEMBLE's elements.
 * ASSEMBLE  Concat and pad: PLACE operands that cover it without overlapping.
 * CAST      mode = a cf_cast_mode, plus a cf_rounding << CF_ROUNDING_SHIFT.
 * FMA       Of f32 and f64, inside compound ops.
 * BITCAST   mode = 1 if a NaN is first made canonical, which cf_record decides.
 * REDUCE    mode = the op that combines: ADD, MUL, MIN or MAX. attrs = outer, extent, inner: the
 *           operand as three axes, of which the middle one goes. extent is at least 1, and the
 *           dtype is an integer or float of 32 or 64 bits.
 * MATMUL    attrs = batch, m, n, k: [batch, m, k] times [batch, k, n], whatever shapes the operands
 *           and the result call themselves. k is at least 1, and the dtype is f32, f64, i32 or
 *           i64. mode = a cf_product_mode (window.h).
 * MATMUL_INT  A MATMUL of i32 whose operands are bytes with zero points, and
 * MATMUL_BLOCKS  one of f32 whose weights are in blocks. exec/matmul/quantized.h describes their
 *           operands, and the attrs after the first four.
 * LOOP      Runs a body many times, as body.h says. It has no values of its own:
 * LOOP_RESULT  is one of its results. attrs = which.
 * ROUND_HALF  Any number as the f32 that has its nearest f16's value, or its own if that overflows.
 *
 * The typed nodes, which say what to compute and leave the planner to say how (fusion/decompose):
 *
 * CONV      Of x, weights and perhaps a bias, in a MATMUL's dtype. mode and attrs are in window.h.
 * CONV_INT  A CONV of i32 whose operands are bytes, with no bias. The third is x's one zero point,
 *           and the fourth the weights': one, or one for each channel of the result.
 * POOL      The largest element of each window of x, or their sum in a wide dtype. The second
 *           operand is the scalar that padding counts as. Like a CONV, it has no empty operand.
 * ATTENTION As attention.h says. No operand is empty.
 * QUANTIZE  Of x and a scale, both f32 or both f64, and perhaps a zero point of any dtype.
 * DEQUANTIZE  Of any numbers, a scale of f32 or f64, and perhaps a zero point. It is worked out in
 *           the scale's dtype, and rounded to its own.
 *
 * The library kernels, which read their operands' shapes too. A wide dtype has 32 or 64 bits.
 *
 * IOTA      Each element is its own row-major position, in a wide integer dtype.
 * RANDOM    attrs = seed, stream, bound. u32 or u64 words, uniform below the bound, or over every
 *           value if that is 0. Each depends on the attrs and its position alone, but in a loop
 *           a u64 operand is added to the seed.
 * GATHER    Of values of any dtype, by indices of a wide integer dtype. mode = a cf_indexing, and
 *           attrs = its one parameter. The planner also indexes tables of 256 bytes by bytes.
 * SCATTER   As GATHER, with updates that have the shape of GATHER's result. The mode also has a
 *           cf_update << CF_UPDATE_SHIFT; any but assignment needs a wide dtype.
 * SCAN      mode and attrs are a REDUCE's, and the middle axis stays. The dtype is wide.
 * SORT      Along the last axis of a wide dtype, stably. mode = CF_SORT_ flags. With
 *           CF_SORT_INDICES the result is i64, and its last extent may be less: the first so
 *           many.
 * DEPTHWISE Convolves each plane of f32 [images, channels, height, width] with its channel's filter
 *           in [channels, 1, rows, columns], and adds any third operand's element for the channel.
 *           attrs = stride, dilation and zeros before, down and then across. No operand is empty,
 *           no padding is negative, and the stride across is 1 or 2.
 * PLANE_POOL  A POOL of f32 [images, channels, height, width], without its second operand: padding
 *           is left out. attrs = a cf_windows, within the limits of exec/library/pool.h. No window
 *           is dilated or all padding, none of that is negative, and the stride across is 1 or 2.
 * ATTEND    An ATTENTION whose only masks are by position, as attention.h says.
 * GROUPED   Multiplies each row of f32 or f64 [rows, k] by the matrix that its element of the
 * second operand, i64 [rows], names; equal ones in a run share one product. Then come floats of
 *           [matrices, k, n], or with a mode of 1 [matrices, n, k]; or else, with the last two
 * attrs of a MATMUL_BLOCKS, a stack of each of its other operands. No operand is empty. */
// clang-format off
#define CF_OPS(X) /* id, name, operands (-1 for any number), traits */                             \
    X(DATA,        "data",        0, CF_LEAF)                                                      \
    X(PLACEHOLDER, "placeholder", 0, CF_LEAF)                                                      \
    X(LITERAL,     "literal",     0, CF_LEAF)                                                      \
    X(TRANSFER,    "to_device",   1, 0)                                                            \
    X(SEQUENCE,    "sequence",   -1, 0)                                                            \
    X(VIEW,        "view",        1, CF_PICKS)                                                     \
    X(PLACE,       "place",       1, 0)                                                            \
    X(ASSEMBLE,    "assemble",   -1, 0)                                                            \
    X(REDUCE,      "reduce",      1, 0)                                                            \
    X(MATMUL,      "matmul",      2, CF_PRODUCT)                                                   \
    X(MATMUL_INT,  "matmul_int",  4, CF_PRODUCT)                                                   \
    X(MATMUL_BLOCKS, "matmul_blocks", -1, CF_PRODUCT)                                              \
    X(LOOP,        "loop",       -1, 0)                                                            \
    X(LOOP_RESULT, "loop_result", 1, 0)                                                            \
    X(CONV,        "conv",       -1, CF_TYPED | CF_WINDOWED)                                       \
    X(CONV_INT,    "conv_int",    4, CF_TYPED | CF_WINDOWED)                                       \
    X(POOL,        "pool",        2, CF_TYPED | CF_WINDOWED)                                       \
    X(ATTENTION,   "attention",  -1, CF_TYPED)                                                     \
    X(QUANTIZE,    "quantize",   -1, CF_TYPED | CF_ELEMENTWISE | CF_QUANTIZES)                     \
    X(DEQUANTIZE,  "dequantize", -1, CF_TYPED | CF_ELEMENTWISE | CF_QUANTIZES)                     \
    X(COPY,        "copy",        1, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(CAST,        "cast",        1, CF_ELEMENTWISE)                                               \
    X(BITCAST,     "bitcast",     1, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(ROUND_HALF,  "round_half",  1, CF_ELEMENTWISE)                                               \
    X(WHERE,       "where",       3, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(ADD,         "add",         2, CF_ELEMENTWISE | CF_COMMUTES)                                 \
    X(SUB,         "sub",         2, CF_ELEMENTWISE)                                               \
    X(MUL,         "mul",         2, CF_ELEMENTWISE | CF_COMMUTES)                                 \
    X(DIV,         "div",         2, CF_ELEMENTWISE | CF_FAILS_ON_INT | CF_COSTLY)                 \
    X(REMAINDER,   "remainder",   2, CF_ELEMENTWISE | CF_FAILS_ON_INT | CF_COSTLY)                 \
    X(FMOD,        "fmod",        2, CF_ELEMENTWISE | CF_FAILS_ON_INT | CF_COSTLY)                 \
    X(POW,         "pow",         2, CF_ELEMENTWISE | CF_FAILS_ON_INT | CF_COSTLY)                 \
    X(MIN,         "minimum",     2, CF_ELEMENTWISE | CF_COMMUTES | CF_NEVER_ROUNDS)               \
    X(MAX,         "maximum",     2, CF_ELEMENTWISE | CF_COMMUTES | CF_NEVER_ROUNDS)               \
    X(NEG,         "neg",         1, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(ABS,         "abs",         1, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(SIGN,        "sign",        1, CF_ELEMENTWISE | CF_NEVER_ROUNDS)                             \
    X(EQUAL,       "equal",       2, CF_ELEMENTWISE | CF_COMPARES | CF_COMMUTES)                   \
    X(NOT_EQUAL,   "not_equal",   2, CF_ELEMENTWISE | CF_COMPARES | CF_COMMUTES)                   \
    X(LESS,        "less",        2, CF_ELEMENTWISE | CF_COMPARES)                                 \
    X(LESS_EQUAL,  "less_equal",  2, CF_ELEMENTWISE | CF_COMPARES)                                 \
    X(AND,         "and",         2, CF_ELEMENTWISE | CF_COMMUTES)                                 \
    X(OR,          "or",          2, CF_ELEMENTWISE | CF_COMMUTES)                                 \
    X(XOR,         "xor",         2, CF_ELEMENTWISE | CF_COMMUTES)                                 \
    X(NOT,         "not",         1, CF_ELEMENTWISE)                                               \
    X(SHIFT_LEFT,  "shift_left",  2, CF_ELEMENTWISE)                                               \
    X(SHIFT_RIGHT, "shift_right", 2, CF_ELEMENTWISE)                                               \
    X(FMA,         "fma",         3, CF_FLOAT_OP)                                                  \
    X(FLOOR,       "floor",       1, CF_FLOAT_OP)                                                  \
    X(CEIL,        "ceil",        1, CF_FLOAT_OP)                                                  \
    X(ROUND,       "round",       1, CF_FLOAT_OP)                                                  \
    X(TRUNC,       "trunc",       1, CF_FLOAT_OP)                                                  \
    X(SQRT,        "sqrt",        1, CF_FLOAT_FUNCTION)                                            \
    X(EXP,         "exp",         1, CF_FLOAT_FUNCTION)                                            \
    X(EXPM1,       "expm1",       1, CF_FLOAT_FUNCTION)                                            \
    X(LOG,         "log",         1, CF_FLOAT_FUNCTION)                                            \
    X(LOG1P,       "log1p",       1, CF_FLOAT_FUNCTION)                                            \
    X(LOG2,        "log2",        1, CF_FLOAT_FUNCTION)                                            \
    X(LOG10,       "log10",       1, CF_FLOAT_FUNCTION)                                            \
    X(SIGMOID,     "sigmoid",     1, CF_FLOAT_FUNCTION)                                            \
    X(ERF,         "erf",         1, CF_FLOAT_FUNCTION)                                            \
    X(SIN,         "sin",         1, CF_FLOAT_FUNCTION)                                            \
    X(COS,         "cos",         1, CF_FLOAT_FUNCTION)                                            \
    X(TAN,         "tan",         1, CF_FLOAT_FUNCTION)                                            \
    X(ASIN,        "asin",        1, CF_FLOAT_FUNCTION)                                            \
    X(ACOS,        "acos",        1, CF_FLOAT_FUNCTION)                                            \
    X(ATAN,        "atan",        1, CF_FLOAT_FUNCTION)                                            \
    X(ATAN2,       "atan2",       2, CF_FLOAT_FUNCTION)                                            \
    X(SINH,        "sinh",        1, CF_FLOAT_FUNCTION)                                            \
    X(COSH,        "cosh",        1, CF_FLOAT_FUNCTION)                                            \
    X(TANH,        "tanh",        1, CF_FLOAT_FUNCTION)                                            \
    X(ASINH,       "asinh",       1, CF_FLOAT_FUNCTION)                                            \
    X(ACOSH,       "acosh",       1, CF_FLOAT_FUNCTION)                                            \
    X(ATANH,       "atanh",       1, CF_FLOAT_FUNCTION)                                            \
    X(IOTA,        "iota",        0, CF_LIBRARY)                                                   \
    X(RANDOM,      "random",     -1, CF_LIBRARY)                                                   \
    X(GATHER,      "gather",      2, CF_LIBRARY | CF_FAILS | CF_PICKS)                             \
    X(SCATTER,     "scatter",     3, CF_LIBRARY | CF_FAILS)                                        \
    X(SCAN,        "scan",        1, CF_LIBRARY)                                                   \
    X(SORT,        "sort",        1, CF_LIBRARY)                                                   \
    X(ATTEND,      "attend",      5, CF_LIBRARY)                                                   \
    X(GROUPED,     "grouped_matmul", -1, CF_LIBRARY)                                               \
    X(PLANE_POOL,  "plane_pool",  1, CF_LIBRARY)                                                   \
    X(DEPTHWISE,   "depthwise",  -1, CF_LIBRARY)
// clang-format on

#define CF_OP_ENUM(id, ...) CF_OP_##id,
typedef enum { CF_OPS(CF_OP_ENUM) CF_OP_COUNT } cf_op;

enum { CF_ROUNDING_SHIFT = 2, CF_CAST_MODE_MASK = 3 };

typedef enum {
    CF_INDEX_ELEMENTS, /* As cf_gather, along the axis. */
    CF_INDEX_SLICES,   /* As cf_select, along the axis. */
    CF_INDEX_ND        /* As cf_gather_nd, after so many batch axes. */
} cf_indexing;

enum { CF_UPDATE_SHIFT = 2, CF_INDEXING_MASK = 3 };
enum { CF_SORT_DESCENDING = 1, CF_SORT_INDICES = 2 };

typedef struct {
    const char *name;
    int arity;
    unsigned traits;
} cf_op_info;

extern const cf_op_info cf_ops[CF_OP_COUNT];

static inline bool cf_op_is(cf_op op, unsigned traits) { return cf_ops[op].traits & traits; }

/* Whether a DEQUANTIZE with operands of these dtypes is one that a product takes as integers. With
 * no zero point, `zero` is `values`. */
static inline bool cf_dequantizes_bytes(cf_dtype values, cf_dtype scale, cf_dtype zero) {
    return cf_is_int(values) && cf_dtypes[values].size == 1 && scale == CF_F32 && zero == values;
}

/* Whether a product looks through such a node for a DEQUANTIZE. */
static inline bool cf_keeps_dequantized(cf_op op, int mode, cf_dtype dtype) {
    return op == CF_OP_VIEW || (op == CF_OP_CAST && mode == CF_CAST_DEFAULT && dtype == CF_F32);
}

#endif
