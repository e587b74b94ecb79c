"""Matrix products and what is built on them; also pooling and quantisation.

Images are [batch, channels, spatial...]. A window's `strides`, `dilations` and `padding` are each
one integer, or one for each spatial axis. `padding` may also be a (before, after) for each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import DTypeLike

from castfuse import _core
from castfuse._arrays import choice_code, dtype_code
from castfuse._reductions import Indexed
from castfuse._tensor import (
    Operand,
    Tensor,
    as_dims,
    as_tensor,
    device_among,
    is_bare_number,
    record,
    record_in_order,
)
from castfuse.errors import ArgumentError

__all__ = [
    "Quantized", "attention", "attention_scores", "average_pool", "conv", "conv_integer",
    "conv_quantized", "conv_transpose", "dequantize", "dequantize_packed", "det", "dft", "einsum",
    "grouped_matmul", "grouped_matmul_blocks", "inverse", "lp_pool", "matmul", "matmul_blocks",
    "matmul_integer", "matmul_packed", "max_pool", "max_pool_with_indices", "pack_codes",
    "quantize", "quantize_dynamic", "requantize", "select_packed", "unpack_codes",
]  # fmt: skip

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = PerAxis | Sequence[tuple[int, int]]
Stage = Literal["scaled", "capped", "masked", "weights"]


class Quantized(NamedTuple):
    """Integers that stand for (values - zero) * scale."""

    values: Tensor
    scale: Tensor
    zero: Tensor


def shape_of(x: Any) -> tuple[int, ...]:
    """NumPy's own function would evaluate a tensor."""
    return x.shape if isinstance(x, Tensor) else np.shape(x)


def per_axis(count: int, values: Any) -> tuple[int, ...]:
    """One integer stands for all `count` spatial axes."""
    return as_dims(values) * (1 if np.ndim(values) else count)


def window_lists(count: int, strides: PerAxis, dilations: PerAxis, padding: Any) -> list[Any]:
    """Return the four lists of a cf_window."""
    before, after = zip(*padding, strict=True) if np.ndim(padding) == 2 else (padding, padding)
    return [per_axis(count, values) for values in (strides, dilations, before, after)]


def _per_axis(x: Operand, values: PerAxis) -> tuple[int, ...]:
    return per_axis(len(shape_of(x)) - 2, values)


def _window(x: Operand, strides: PerAxis, dilations: PerAxis, padding: Padding) -> list[Any]:
    return window_lists(len(shape_of(x)) - 2, strides, dilations, padding)


def _scalar(value: Any, dtype: DTypeLike) -> Any:
    """A Python number as a scalar of `dtype`, for a parameter that must be a tensor."""
    return np.array(value, dtype) if is_bare_number(value) else value


def _dtype(x: Any) -> Any:
    return x.dtype if isinstance(x, Tensor) else np.asarray(x).dtype


def matmul(a: Operand, b: Operand, /) -> Tensor:
    """Return a @ b. Narrow floats are read at their own width, and accumulate in float32."""
    return record("matmul", [a, b])


def matmul_integer(
    a: Operand, b: Operand, a_zero: Operand | None = None, b_zero: Operand | None = None
) -> Tensor:
    """Return (a - a_zero) @ (b - b_zero) of 8-bit or narrower integers, exactly, as int32."""
    return record("matmul_integer", [a, a_zero, b, b_zero])


def matmul_blocks(
    a: Operand,
    packed: Operand,
    scales: Operand,
    zeros: Operand | None = None,
    *,
    bits: int,
    block: int,
    activations: DTypeLike = np.float32,
) -> Tensor:
    """Return `a` times the transpose of n x k weights, (q - zero) * scale, that stay packed.

    `packed` is uint8 [n, blocks, block * bits / 8], low bits first. `scales` and `zeros` are
    [n, blocks]; with no `zeros`, each is the middle of the range. `activations` is as in
    `matmul_packed`, and int8 needs a `block` that is a multiple of 32.
    """
    operands = [a, packed, scales, zeros]
    return record("matmul_blocks_with", operands, bits, block, dtype_code(activations))


def matmul_packed(
    a: Operand, blocks: Operand, format: str, *, activations: DTypeLike = np.float32
) -> Tensor:
    """Return `a` times the transpose of n x k weights that stay in GGUF's blocks, such as "q4_k".

    `blocks` is uint8, with a row for each of n. With float32 `activations`, the result has the bits
    of the product with `dequantize_packed`'s weights. With int8, each 32 elements of a row of `a`
    are first rounded to 8 bits and a scale, which is faster.
    """
    return record("matmul_packed", [a, blocks], format, dtype_code(activations))


def select_packed(blocks: Operand, indices: Operand, format: str) -> Tensor:
    """Return the float32 rows that `indices` name, of weights in GGUF's blocks."""
    return record("select_packed", [blocks, indices], format)


def grouped_matmul(
    x: Operand,
    groups: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    transposed: bool = False,
) -> Tensor:
    """Return x[i] @ weights[groups[i, j]] + bias[groups[i, j]], reading no other matrix.

    `x` may also have a row for each choice. With `transposed`, each matrix is [n, k].
    """
    return record("grouped_matmul", [x, groups, weights, bias], bool(transposed))


def grouped_matmul_blocks(
    x: Operand,
    groups: Operand,
    packed: Operand,
    scales: Operand,
    zeros: Operand | None = None,
    bias: Operand | None = None,
    *,
    bits: int,
    block: int,
) -> Tensor:
    """Return `grouped_matmul` with a stack of the weights that `matmul_blocks` takes."""
    return record("grouped_matmul_blocks", [x, groups, packed, scales, zeros, bias], bits, block)


def einsum(equation: str, /, *operands: Operand) -> Tensor:
    """Return NumPy's einsum, worked as matrix products from left to right."""
    device = device_among(operands)
    handles = tuple(as_tensor(x, device)._handle for x in operands)
    return Tensor(_core.record("einsum", equation, handles), device)


def det(x: Operand, /) -> Tensor:
    """Return the determinant of each matrix in the last two axes."""
    return record("det", [x])


def inverse(x: Operand, /) -> Tensor:
    """Return the inverse of each matrix in the last two axes."""
    return record("inverse", [x])


def dft(
    x: Operand,
    axis: int = -2,
    length: int | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    """Return the Fourier transform along `axis`. The last axis holds a number's 1 or 2 parts.

    The signal is cut or padded to `length`. With `onesided`, a spectrum has only its first
    length // 2 + 1 bins, and its inverse is real.
    """
    shape = shape_of(x)
    if length is None:
        length = shape[axis] if -len(shape) <= axis < len(shape) else 1
        length = 2 * (length - 1) if inverse and onesided else length
    return record("dft", [x], axis, length, bool(inverse), bool(onesided))


def _attention_options(
    mask: Operand | None,
    scale: float | None,
    *,
    bias: Operand | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    lengths: Operand | None = None,
    query_offset: Operand | None = None,
    softcap: float = 0,
    sink: Operand | None = None,
) -> list[Any]:
    """Return the fields of a cf_attention_options."""
    if mask is not None and _dtype(mask) != np.bool_:
        if bias is not None:
            raise ArgumentError("attention: beside a bias, the mask must be bool")
        mask, bias = None, mask
    reach = [-1 if distance is None else distance for distance in window]
    operands = [bias, mask, lengths, query_offset]
    return [math.nan if scale is None else scale, softcap, operands, bool(causal), *reach, [sink]]


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand | None = None,
    scale: float | None = None,
    *,
    bias: Operand | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    lengths: Operand | None = None,
    query_offset: Operand | None = None,
    softcap: float = 0,
    sink: Operand | None = None,
) -> Tensor:
    """Return softmax(q @ k.mT * scale + mask) @ v, without ever storing all the scores.

    The operands are [batch, heads, positions, d], and k and v may have fewer heads than q. A bool
    `mask` is True to attend, and may have a float `bias` beside it. `scale` is 1 / sqrt(d) by
    default. A positive `softcap` bounds the scores first, and `sink` is one more for each head.

    Query i has the position i + query_offset. `causal` hides the keys after it, `window` those more
    than so far (before, after) it, and `lengths` those from each sequence's length on. These take
    no memory. A query that sees no key gives zeros.
    """
    options = _attention_options(
        mask, scale, bias=bias, causal=causal, window=window, lengths=lengths,
        query_offset=query_offset, softcap=softcap, sink=sink,
    )  # fmt: skip
    return record_in_order("attention_with", [q, k, v], *options)[0]


def attention_scores(
    q: Operand,
    k: Operand,
    mask: Operand | None = None,
    scale: float | None = None,
    *,
    stage: Stage = "weights",
    **options: Any,
) -> Tensor:
    """Return the [batch, heads, queries, keys] scores that `attention` has at a stage."""
    code = choice_code("stage", stage, get_args(Stage))
    fields = _attention_options(mask, scale, **options)
    return record_in_order("attention_scores", [q, k], code, *fields)[0]


def conv(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
) -> Tensor:
    """Convolve with `weights` of shape [out_channels, channels / groups, kernel...]."""
    return record("conv", [x, weights, bias], groups, *_window(x, strides, dilations, padding))


def conv_transpose(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
) -> Tensor:
    """Transpose `conv`, with `weights` [channels, out_channels / groups, kernel...].

    `padding` crops the result, and a negative one extends it.
    """
    window = _window(x, strides, dilations, padding)
    return record("conv_transpose", [x, weights, bias], groups, *window)


def max_pool(
    x: Operand,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
) -> Tensor:
    """Return the largest value of each window. Padding never wins."""
    return record("max_pool", [x], _per_axis(x, kernel), *_window(x, strides, dilations, padding))


def max_pool_with_indices(
    x: Operand,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
) -> Indexed:
    """Return `max_pool`, and where in the flattened `x` each maximum first stands."""
    window = _window(x, strides, dilations, padding)
    return Indexed(*record_in_order("max_pool_with_indices", [x], _per_axis(x, kernel), *window))


def lp_pool(
    x: Operand,
    kernel: PerAxis,
    p: float = 2,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
) -> Tensor:
    """Return the p-norm of each window."""
    return record("lp_pool", [x], p, _per_axis(x, kernel), *_window(x, strides, dilations, padding))


def average_pool(
    x: Operand,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    count_padding: bool = False,
) -> Tensor:
    """Return the mean of each window. With `count_padding`, padding counts as zeros."""
    window = _window(x, strides, dilations, padding)
    return record("average_pool", [x], _per_axis(x, kernel), *window, bool(count_padding))


def quantize(
    x: Operand, scale: Operand, zero: Operand | None = None, *, dtype: DTypeLike
) -> Tensor:
    """Return x / scale, rounded to even, plus `zero`, saturated into `dtype`."""
    return record("quantize", [x, scale, zero], dtype_code(dtype))


def pack_codes(
    codes: Operand, radix: int, group: int = 1, *, axis: int = -1, dtype: DTypeLike = np.uint8
) -> Tensor:
    """Pack uint8 codes below `radix` into uint8 or uint32, each `group` of them as one number."""
    return record("pack_codes", [codes], axis, radix, group, dtype_code(dtype))


def unpack_codes(
    words: Operand, count: int, radix: int, group: int = 1, *, axis: int = -1
) -> Tensor:
    """Return the `count` codes that `pack_codes` put along `axis`."""
    return record("unpack_codes", [words], axis, radix, group, count)


def dequantize_packed(blocks: Operand, format: str) -> Tensor:
    """Return the float32 values of GGUF's blocks, such as "q4_k", from rows of their bytes."""
    return record("dequantize_packed", [blocks], format)


def dequantize(q: Operand, scale: Operand, zero: Operand | None = None) -> Tensor:
    """Return (q - zero) * scale, in the dtype of `scale`."""
    return record("dequantize", [q, scale, zero])


def quantize_dynamic(x: Operand) -> Quantized:
    """Return `x` as uint8, over the smallest range that holds its values and 0."""
    return Quantized(*record_in_order("quantize_dynamic", [x]))


def requantize(sums: Operand, scale: Operand, zero: Operand | None = None) -> Tensor:
    """Return integers times `scale`, rounded to even, plus `zero`, saturated into zero's dtype.

    That is uint8 for None or a Python number.
    """
    return record("requantize", [sums, _scalar(scale, np.float32), _scalar(zero, np.uint8)])


def conv_integer(
    x: Operand,
    weights: Operand,
    x_zero: Operand | None = None,
    weight_zero: Operand | None = None,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
) -> Tensor:
    """Return `conv` of x - x_zero and weights - weight_zero, of bytes, exactly, as int32."""
    operands = [x, _scalar(x_zero, _dtype(x)), weights, _scalar(weight_zero, _dtype(weights))]
    return record("conv_integer", operands, groups, *_window(x, strides, dilations, padding))


def conv_quantized(
    x: tuple[Operand, Operand, Operand | None],
    weights: tuple[Operand, Operand, Operand | None],
    bias: Operand | None = None,
    *,
    scale: Operand,
    zero: Operand | None = None,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
) -> Tensor:
    """Convolve two (values, scale, zero), add an integer `bias`, and `requantize` to `scale`."""
    operands: list[Operand | None] = []
    for values, step, offset in (x, weights):
        operands += [values, _scalar(step, np.float32), _scalar(offset, _dtype(values))]
    operands += [bias, _scalar(scale, np.float32), _scalar(zero, np.uint8)]
    return record("conv_quantized", operands, groups, *_window(x[0], strides, dilations, padding))
