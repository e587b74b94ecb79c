"""Ops along axes: reductions, scans, norms and order. An `axis` of None means every axis."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from castfuse._arrays import is_float
from castfuse._tensor import (
    Axes,
    Operand,
    Tensor,
    as_dims,
    as_tensor,
    record,
    record_along,
    record_in_order,
)

__all__ = [
    "Indexed", "all", "any", "argmax", "argmin", "argsort", "cummax", "cummin", "cumprod", "cumsum",
    "layer_norm", "log_softmax", "max", "max_abs", "max_with_indices", "mean", "min",
    "min_with_indices", "prod", "rms_norm", "softmax", "sort", "sort_with_indices", "std", "sum",
    "topk", "var",
]  # fmt: skip


class Indexed(NamedTuple):
    """Values, and the int64 positions that they came from."""

    values: Tensor
    indices: Tensor


def _indexed(op: str, x: Operand, *parameters: Any) -> Indexed:
    return Indexed(*record_in_order(op, [as_tensor(x)], *parameters))


def _reduction(x: Operand, axis: Axes, keepdims: bool) -> tuple[Tensor, tuple[int, ...], bool]:
    """Return the C API's arguments. To it no axes means all of them, and to NumPy it means none."""
    axes = () if axis is None else as_dims(axis)
    if axis is not None and not axes:
        return as_tensor(x)[None], (0,), False
    return as_tensor(x), axes, bool(keepdims)


def _reduce(op: str, x: Operand, axis: Axes, keepdims: bool) -> Tensor:
    tensor, *parameters = _reduction(x, axis, keepdims)
    return record(op, [tensor], *parameters)


def _accumulating(x: Operand, dtype: DTypeLike | None) -> Tensor:
    """As in NumPy, integers and bools add up in 64 bits."""
    tensor = as_tensor(x)
    if dtype is None and not is_float(tensor.dtype):
        dtype = "uint64" if tensor.dtype.name.startswith("uint") else "int64"
    return tensor if dtype is None else tensor.astype(dtype)


def _averaging(x: Operand, dtype: DTypeLike | None) -> Tensor:
    tensor = as_tensor(x)
    return _accumulating(
        tensor, "float64" if dtype is None and not is_float(tensor.dtype) else dtype
    )


def sum(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the sum, in an order that depends on the shape alone. Integers widen to 64 bits."""
    return _reduce("sum", _accumulating(x, dtype), axis, keepdims)


def prod(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the product. Integers widen to 64 bits."""
    return _reduce("prod", _accumulating(x, dtype), axis, keepdims)


def mean(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """Return the mean. That of integers is a float64."""
    return _reduce("mean", _averaging(x, dtype), axis, keepdims)


def _variance(x: Tensor, axis: Axes, ddof: float, keepdims: bool) -> Tensor:
    wide = x.astype("float32") if x.dtype.itemsize < 4 else x
    squares = sum((wide - mean(wide, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    count = x.size if axis is None else math.prod(x.shape[at] for at in as_dims(axis))
    return squares / float(count - ddof if count > ddof else 0)


def var(x: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """Return the variance, with the count less `ddof` as its divisor."""
    tensor = _averaging(x, None)
    return _variance(tensor, axis, ddof, keepdims).astype(tensor.dtype)


def std(x: Operand, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """Return the square root of the variance."""
    tensor = _averaging(x, None)
    return record("sqrt", [_variance(tensor, axis, ddof, keepdims)]).astype(tensor.dtype)


def min(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the smallest value, or NaN if there is one."""
    return _reduce("min", x, axis, keepdims)


def max(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the largest value, or NaN if there is one."""
    return _reduce("max", x, axis, keepdims)


def max_abs(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the largest magnitude."""
    return _reduce("max_abs", x, axis, keepdims)


def any(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return whether any element is nonzero."""
    return _reduce("any", x, axis, keepdims)


def all(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return whether every element is nonzero."""
    return _reduce("all", x, axis, keepdims)


def argmin(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the position of the first smallest value or NaN."""
    return _reduce("argmin", x, axis, keepdims)


def argmax(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Return the position of the first largest value or NaN."""
    return _reduce("argmax", x, axis, keepdims)


def min_with_indices(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Indexed:
    """Return `min` and `argmin` together."""
    return _indexed("min_with_indices", *_reduction(x, axis, keepdims))


def max_with_indices(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Indexed:
    """Return `max` and `argmax` together."""
    return _indexed("max_with_indices", *_reduction(x, axis, keepdims))


def _scan(op: str, x: Tensor, axis: int | None) -> Tensor:
    return record(op, [x.flatten()], 0) if axis is None else record(op, [x], axis)


def cumsum(x: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return the running sum. Integers widen to 64 bits."""
    return _scan("cumsum", _accumulating(x, dtype), axis)


def cumprod(x: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Return the running product. Integers widen to 64 bits."""
    return _scan("cumprod", _accumulating(x, dtype), axis)


def cummin(x: Operand, axis: int | None = None) -> Tensor:
    """Return the running minimum."""
    return _scan("cummin", as_tensor(x), axis)


def cummax(x: Operand, axis: int | None = None) -> Tensor:
    """Return the running maximum."""
    return _scan("cummax", as_tensor(x), axis)


def softmax(x: Operand, axis: int = -1) -> Tensor:
    """Return exp(x) over its sum along `axis`, computed without overflow."""
    return record("softmax", [x], axis)


def log_softmax(x: Operand, axis: int = -1) -> Tensor:
    """Return the logarithm of `softmax`, computed without underflow."""
    return record("log_softmax", [x], axis)


def layer_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalise to mean 0 and variance 1 over `axis` and every axis after it."""
    return record_along("layer_norm", x, axis, [scale, bias], epsilon)


def rms_norm(
    x: Operand, scale: Operand | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    """Divide by the root mean square over `axis` and every axis after it."""
    return record_along("rms_norm", x, axis, [scale], epsilon)


def sort(x: Operand, axis: int = -1, *, descending: bool = False) -> Tensor:
    """Sort, stably in either direction. NaN is the largest value."""
    return record("sort", [x], axis, bool(descending))


def argsort(x: Operand, axis: int = -1, *, descending: bool = False) -> Tensor:
    """Return the positions that `sort` takes its values from."""
    return record("argsort", [x], axis, bool(descending))


def sort_with_indices(x: Operand, axis: int = -1, *, descending: bool = False) -> Indexed:
    """Return `sort` and `argsort` together."""
    return _indexed("sort_with_indices", x, axis, bool(descending))


def topk(x: Operand, k: int, axis: int = -1, *, largest: bool = True) -> Indexed:
    """Return the `k` largest or smallest values, best first, and their positions."""
    return _indexed("topk_with_indices", x, k, axis, bool(largest))
