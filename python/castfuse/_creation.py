"""Making tensors. A `device` of None is the default one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from castfuse import _core, _dlpack
from castfuse._arrays import dtype_code, is_float, plain_array
from castfuse._device import Device, default_device
from castfuse._tensor import Operand, Shape, Tensor, as_dims, borrow, device_among, operand_handle

__all__ = [
    "arange", "array", "asarray", "empty", "from_dlpack", "full", "ones", "random",
    "random_bernoulli", "random_normal", "random_uniform", "zeros",
]  # fmt: skip


def asarray(
    x: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
    weight: bool = False,
) -> Tensor:
    """Return `x` as a tensor. A contiguous array is not copied, and must not change from now on.

    With `weight`, matmul keeps the values in the layout that it likes best, for later calls.
    """
    if isinstance(x, Tensor):
        tensor = x if device in (None, x.device) else x.to_device(device or x.device)
    elif hasattr(x, "__dlpack__"):
        tensor = borrow(_dlpack.import_array(x), device or default_device(), weight)
    else:
        tensor = borrow(np.asarray(x, dtype), device or default_device(), weight)
    return tensor if dtype is None or np.dtype(dtype) == tensor.dtype else tensor.astype(dtype)


def array(x: Operand, dtype: DTypeLike | None = None, *, device: Device | None = None) -> Tensor:
    """Return a tensor with a copy of the values of `x`."""
    if hasattr(x, "__dlpack__") and not isinstance(x, Tensor):
        return asarray(_dlpack.import_array(x).copy(), dtype, device=device)
    return asarray(x if isinstance(x, Tensor) else np.array(x, dtype), dtype, device=device)


def from_dlpack(x: Any, *, device: Device | None = None, copy: bool | None = None) -> Tensor:
    """Share another library's contiguous CPU array, which must not change from now on.

    Any other array is copied. `copy=True` always copies, and `copy=False` raises `BufferError`
    where it would have to.
    """
    given = _dlpack.import_array(x)
    values = plain_array(given.copy() if copy else given)
    if copy is False and values.size and not np.may_share_memory(values, given):
        raise BufferError("only a contiguous array in the machine's byte order can be shared")
    return borrow(values, device or default_device())


def _make(op: str, shape: Shape, dtype: DTypeLike, device: Device | None, *more: Any) -> Tensor:
    device = device or device_among(more)
    handles = [operand_handle(x, device) for x in more]
    handle = _core.record(op, device._handle, dtype_code(dtype), as_dims(shape), *handles)
    return Tensor(handle, device)


def empty(shape: Shape, dtype: DTypeLike = "float32", *, device: Device | None = None) -> Tensor:
    """Return a tensor whose values the caller does not care about."""
    return _make("empty", shape, dtype, device)


def zeros(shape: Shape, dtype: DTypeLike = "float32", *, device: Device | None = None) -> Tensor:
    """Return a tensor of zeros."""
    return _make("zeros", shape, dtype, device)


def ones(shape: Shape, dtype: DTypeLike = "float32", *, device: Device | None = None) -> Tensor:
    """Return a tensor of ones."""
    return _make("ones", shape, dtype, device)


def _dtype_for(value: Operand) -> np.dtype[Any]:
    dtype: np.dtype[Any] = getattr(value, "dtype", np.dtype(type(value)))
    return np.dtype("float32") if type(value) is float else dtype


def full(
    shape: Shape,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Tensor:
    """Return a tensor of one value. A Python float gives float32 by default."""
    dtype = _dtype_for(fill_value) if dtype is None else dtype
    return _make("full", shape, dtype, device, fill_value)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Tensor:
    """Return start, start + step, ... short of `stop`: int64 by default, or float32 for floats."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if dtype is None:
        dtype = "float32" if any(is_float(_dtype_for(x)) for x in bounds) else "int64"
    device = device or default_device()
    handles = [operand_handle(x, device) for x in bounds]
    return Tensor(_core.record("arange", device._handle, dtype_code(dtype), *handles), device)


def random(
    shape: Shape, dtype: DTypeLike = "float32", *, seed: int, device: Device | None = None
) -> Tensor:
    """Draw floats from [0, 1), or any integer. A value depends on its seed and position alone."""
    return _make("random", shape, dtype, device, int(seed))


def random_uniform(
    shape: Shape,
    low: Operand,
    high: Operand,
    dtype: DTypeLike = "float32",
    *,
    seed: int,
    device: Device | None = None,
) -> Tensor:
    """Draw from [low, high)."""
    return _make("random_uniform", shape, dtype, device, low, high, int(seed))


def random_normal(
    shape: Shape,
    mean: float = 0.0,
    deviation: float = 1.0,
    dtype: DTypeLike = "float32",
    *,
    seed: int,
    device: Device | None = None,
) -> Tensor:
    """Draw from a normal distribution."""
    return _make("random_normal", shape, dtype, device, float(mean), float(deviation), int(seed))


def random_bernoulli(
    shape: Shape,
    probability: Operand,
    dtype: DTypeLike = "bool",
    *,
    seed: int,
    device: Device | None = None,
) -> Tensor:
    """Draw 1 with `probability`, which broadcasts to `shape`, and else 0."""
    return _make("random_bernoulli", shape, dtype, device, probability, int(seed))
