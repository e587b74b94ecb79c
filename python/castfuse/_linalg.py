"""Matrix products and what is built on them; also pooling and quantisation.

Images are [batch, channels, spatial...]. A window's `strides`, `dilations` and `padding` are each
one integer, or one for each spatial axis. `padding` may also be a (before, after) for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from castfuse._arrays import dtype_code
from castfuse._tensor import Operand, Tensor, as_dims, record

__all__ = [
    "attention", "average_pool", "conv", "conv_transpose", "dequantize", "matmul", "matmul_blocks",
    "matmul_integer", "max_pool", "quantize",
]  # fmt: skip

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = PerAxis | Sequence[tuple[int, int]]


def _shape(x: Any) -> tuple[int, ...]:
    """NumPy's own function would evaluate a tensor."""
    return x.shape if isinstance(x, Tensor) else np.shape(x)


def _per_axis(x: Any, values: Any) -> tuple[int, ...]:
    """One integer stands for every spatial axis of `x`."""
    return as_dims(values) * (1 if np.ndim(values) else len(_shape(x)) - 2)


def _window(x: Operand, strides: PerAxis, dilations: PerAxis, padding: Any) -> list[Any]:
    """Return the four lists of a cf_window."""
    before, after = zip(*padding, strict=True) if np.ndim(padding) == 2 else (padding, padding)
    return [_per_axis(x, values) for values in (strides, dilations, before, after)]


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
) -> Tensor:
    """Return `a` times the transpose of n x k weights, (q - zero) * scale, that stay packed.

    `packed` is uint8 [n, blocks, block * bits / 8], low bits first. `scales` and `zeros` are
    [n, blocks]; with no `zeros`, each is the middle of the range.
    """
    return record("matmul_blocks", [a, packed, scales, zeros], bits, block)


def attention(
    q: Operand, k: Operand, v: Operand, mask: Operand | None = None, scale: float | None = None
) -> Tensor:
    """Return softmax(q @ k.mT * scale + mask) @ v, without ever storing all the scores.

    The operands are [batch, heads, positions, d], and k and v may have fewer heads than q. A bool
    `mask` is True to attend. `scale` is 1 / sqrt(d) by default.
    """
    return record("attention", [q, k, v, mask], _shape(q)[-1] ** -0.5 if scale is None else scale)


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


def dequantize(q: Operand, scale: Operand, zero: Operand | None = None) -> Tensor:
    """Return (q - zero) * scale, in the dtype of `scale`."""
    return record("dequantize", [q, scale, zero])
