"""Indexing. A negative index counts from the end, and one out of range is an error."""

from __future__ import annotations

import operator
from typing import Any, Literal, get_args

import numpy as np

from castfuse import _core
from castfuse._arrays import choice_code, is_float
from castfuse._tensor import Operand, Tensor, as_tensor, operand_handle, record, record_along
from castfuse._views import broadcast_to, expand_dims, stack, transpose

__all__ = [
    "gather_nd", "scatter", "scatter_nd", "slice_assign", "take", "take_add", "take_along_axis",
    "take_set",
]  # fmt: skip

Update = Literal["assign", "add", "mul", "min", "max", "mean"]
_FARTHEST = 2**63 - 1


def take(x: Operand, indices: Operand, axis: int | None = None) -> Tensor:
    """Return whole slices, with the shape of `indices` in place of `axis`. None flattens x."""
    tensor = as_tensor(x, indices.device if isinstance(indices, Tensor) else None)
    source = tensor.flatten() if axis is None else tensor
    return record_along("select", source, axis or 0, [as_tensor(indices, tensor.device)])


def take_add(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Tensor:
    """Return x with `updates`, shaped as the result of `take`, added onto those slices."""
    return record_along("select_add", x, axis, [indices, updates])


def take_set(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Tensor:
    """Return x with `updates`, shaped as the result of `take`, in place of those slices."""
    return record_along("select_set", x, axis, [indices, updates])


def take_along_axis(x: Operand, indices: Operand, axis: int = -1) -> Tensor:
    """Return x[i, indices[i, j]] at [i, j], for axis 1 of a matrix."""
    return record_along("gather", x, axis, [indices])


def scatter(
    x: Operand, indices: Operand, updates: Operand, axis: int = -1, how: Update = "assign"
) -> Tensor:
    """Return x updated where `take_along_axis` would read, in row-major order."""
    code = choice_code("how", how, get_args(Update))
    return record_along("scatter", x, axis, [indices, updates], code)


def gather_nd(x: Operand, indices: Operand, batch_dims: int = 0) -> Tensor:
    """Read at the coordinates that the last axis of `indices` holds."""
    return record("gather_nd", [x, indices], batch_dims)


def scatter_nd(x: Operand, indices: Operand, updates: Operand, how: Update = "assign") -> Tensor:
    """Return x updated where `gather_nd` would read, in row-major order."""
    return record("scatter_nd", [x, indices, updates], choice_code("how", how, get_args(Update)))


def slice_assign(x: Operand, slices: slice | tuple[slice, ...], values: Operand) -> Tensor:
    """Return x with `values` at slices of its leading axes, such as `numpy.s_[1:, ::2]`."""
    tensor = as_tensor(x)
    bounds = [_bounds(part) for part in (slices if isinstance(slices, tuple) else (slices,))]
    columns = [[row[at] for row in bounds] for at in range(3)]
    filler = operand_handle(values, tensor.device)
    return Tensor(_core.record("slice_assign", tensor._handle, *columns, filler), tensor.device)


def _bounds(part: slice) -> list[int]:
    """Return the start, stop and step that cf_slice takes."""
    if not isinstance(part, slice):
        raise TypeError(f"expected a slice, not {part!r}")
    step = 1 if part.step is None else operator.index(part.step)
    first, last = (0, _FARTHEST) if step > 0 else (_FARTHEST, -_FARTHEST)
    start = first if part.start is None else operator.index(part.start)
    stop = last if part.stop is None else operator.index(part.stop)
    return [max(-_FARTHEST, min(bound, _FARTHEST)) for bound in (start, stop, step)]


def index(x: Tensor, key: Any) -> Tensor:
    """Return x[key] by NumPy's rules. A mask is evaluated now, since it decides the shape."""
    parts = [_normalise(part, x) for part in (key if isinstance(key, tuple) else (key,))]
    if not any(part is ... for part in parts):
        parts.append(...)
    spare = x.ndim - sum(map(_axes_read, parts))
    if spare < 0 or sum(part is ... for part in parts) > 1:
        raise IndexError(f"too many indices or ellipses for a tensor of shape {x.shape}")

    # Among arrays an integer counts as one more array, which decides where their axes go.
    picking = [at for at, part in enumerate(parts) if isinstance(part, (int, Tensor))]
    adjacent = not picking or picking[-1] - picking[0] < len(picking)
    picks: dict[int, Tensor] = {}
    axis = 0
    for part in parts:
        if isinstance(part, int):
            x = _pick_one(x, axis, part)
            continue
        if part is None:
            x = expand_dims(x, axis)
        elif isinstance(part, slice):
            x = record("slice", [x], axis, *_bounds(part))
        elif isinstance(part, Tensor):
            x, coordinates = _coordinates(x, axis, part)
            picks.update(enumerate(coordinates, axis))
            axis += len(coordinates) - 1
        axis += spare if part is ... else 1
    return _pick_many(x, picks, adjacent) if picks else x


def _normalise(part: Any, x: Tensor) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, (int, np.integer)) and not isinstance(part, bool):
        return int(part)
    is_empty_list = isinstance(part, (list, tuple)) and not np.size(part)
    tensor = as_tensor(np.array(part, np.int64) if is_empty_list else part, x.device)
    if is_float(tensor.dtype) or tensor.dtype == object:
        raise IndexError(f"an index must be an integer or a bool, not {tensor.dtype}")
    return tensor


def _axes_read(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype == bool:
        return part.ndim
    return 0 if part is None or part is ... else 1


def _pick_one(x: Tensor, axis: int, position: int) -> Tensor:
    extent = x.shape[axis]
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of range for an axis of extent {extent}")
    kept = record("slice", [x], axis, position % extent, position % extent + 1, 1)
    return kept.squeeze(axis)


def _coordinates(x: Tensor, axis: int, part: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return an integer tensor for each axis that `part` reads, and x with any axis it adds."""
    if part.dtype != bool:
        return x, [part]
    if not part.shape:
        x, part = expand_dims(x, axis), part[None]
    if part.shape != x.shape[axis : axis + part.ndim]:
        raise IndexError(f"a mask of shape {part.shape} does not fit {x.shape} at axis {axis}")
    return x, [as_tensor(found, x.device) for found in np.nonzero(part.numpy())]


def _pick_many(x: Tensor, picks: dict[int, Tensor], adjacent: bool) -> Tensor:
    first = min(picks)
    if len(picks) == 1 and adjacent:
        return take(x, picks[first], first)
    shape = np.broadcast_shapes(*(pick.shape for pick in picks.values()))
    signed = [pick.astype("int64", "saturate") for pick in picks.values()]
    coordinates = stack([broadcast_to(pick, shape) for pick in signed], -1)
    others = [axis for axis in range(x.ndim) if axis not in picks]
    picked = gather_nd(transpose(x, [*picks, *others]), coordinates)
    if not adjacent:
        return picked
    new, rest = range(len(shape)), range(len(shape), picked.ndim)
    return transpose(picked, [*rest[:first], *new, *rest[first:]])
