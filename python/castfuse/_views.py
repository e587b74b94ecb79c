"""Views and joins. A view copies nothing: it becomes strides on a load."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from castfuse import _core
from castfuse._tensor import (
    Axes,
    Operand,
    Shape,
    Tensor,
    as_dims,
    as_tensor,
    device_among,
    operand_handle,
    record,
)
from castfuse.errors import ShapeError

__all__ = [
    "as_strided", "broadcast_to", "concatenate", "expand_dims", "flip", "pad", "reshape", "squeeze",
    "stack", "swapaxes", "tile", "transpose", "unfold",
]  # fmt: skip


def _positions(axes: Shape, rank: int) -> list[int]:
    listed = as_dims(axes)
    found = sorted({axis % rank for axis in listed if -rank <= axis < rank})
    if len(found) != len(listed):
        raise ShapeError(f"{listed} are not distinct axes of a tensor of rank {rank}")
    return found


def reshape(x: Operand, shape: Shape) -> Tensor:
    """Take a new shape. One extent may be -1, for whatever is left."""
    return record("reshape", [x], as_dims(shape))


def transpose(x: Operand, axes: Axes = None) -> Tensor:
    """Reorder the axes; for None, reverse them."""
    tensor = as_tensor(x)
    return record("permute", [tensor], range(tensor.ndim)[::-1] if axes is None else as_dims(axes))


def swapaxes(x: Operand, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    return record("swap_dims", [x], axis1, axis2)


def flip(x: Operand, axis: Axes = None) -> Tensor:
    """Reverse the elements along some axes, or along all for None."""
    axes = () if axis is None else as_dims(axis)
    return record("flip", [x], axes) if axes or axis is None else as_tensor(x)


def broadcast_to(x: Operand, shape: Shape) -> Tensor:
    """Repeat the axes of extent 1, and add leading ones, to reach `shape`."""
    return record("expand", [x], as_dims(shape))


def expand_dims(x: Operand, axis: Shape) -> Tensor:
    """Add axes of extent 1, at these positions of the result."""
    tensor = as_tensor(x)
    shape = list(tensor.shape)
    for position in _positions(axis, tensor.ndim + len(as_dims(axis))):
        shape.insert(position, 1)
    return reshape(tensor, shape)


def squeeze(x: Operand, axis: Axes = None) -> Tensor:
    """Remove axes of extent 1: those given, or all for None."""
    tensor = as_tensor(x)
    units = [at for at, extent in enumerate(tensor.shape) if extent == 1]
    dropped = units if axis is None else _positions(axis, tensor.ndim)
    if not set(dropped) <= set(units):
        raise ShapeError(f"squeeze: axis {axis} of {tensor.shape} does not have an extent of 1")
    return reshape(tensor, [extent for at, extent in enumerate(tensor.shape) if at not in dropped])


def unfold(x: Operand, axis: int, size: int, step: int = 1) -> Tensor:
    """Slide a window: `axis` then counts the windows, and a new last axis runs over each."""
    return record("unfold", [x], axis, size, step)


def as_strided(x: Operand, shape: Shape, strides: Shape, offset: int = 0) -> Tensor:
    """Return any view at all. `strides` and `offset` count elements of x in row-major order."""
    return record("as_strided", [x], as_dims(shape), as_dims(strides), offset)


def tile(x: Operand, reps: Shape) -> Tensor:
    """Lay copies end to end, with a count for each of the last axes."""
    tensor, counts = as_tensor(x), as_dims(reps)
    tensor = reshape(tensor, (1,) * (len(counts) - tensor.ndim) + tensor.shape)
    for axis, times in enumerate(counts, -len(counts)):
        tensor = record("repeat_dim", [tensor], axis, times)
    return tensor


def _tensors(parts: Iterable[Operand]) -> list[Tensor]:
    listed = list(parts)
    device = device_among(listed)
    return [as_tensor(part, device) for part in listed]


def concatenate(parts: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join along an axis. Whatever computes a part writes it straight into the result."""
    tensors = _tensors(parts)
    handle = _core.record("cat", tuple(tensor._handle for tensor in tensors), axis)
    return Tensor(handle, tensors[0].device)


def stack(parts: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join along a new axis."""
    return concatenate([expand_dims(part, axis) for part in _tensors(parts)], axis)


def pad(
    x: Operand,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    value: Operand | None = None,
) -> Tensor:
    """Surround x with `value`, or zeros. `pad_width` is as in NumPy, and a negative width crops."""
    tensor = as_tensor(x)
    before, after = np.broadcast_to(pad_width, (tensor.ndim, 2)).T.tolist()
    filler = operand_handle(value, tensor.device)
    return Tensor(_core.record("pad", tensor._handle, before, after, filler), tensor.device)
