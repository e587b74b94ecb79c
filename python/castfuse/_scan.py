"""A loop whose body is recorded once."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from castfuse import _core
from castfuse._device import Device
from castfuse._function import Layout, _fill, _flatten, _is_recording
from castfuse._tensor import Tensor, as_tensor, device_among

__all__ = ["scan"]


def _nesting(layout: Layout) -> Any:
    """Return a layout without its dtypes and shapes. A list nests as a tuple does."""
    kind, first, *rest = layout
    if kind == "dict":
        return first, _nesting(rest[0])
    if kind == "sequence":
        return [_nesting(item) for item in rest]
    if kind == "constant" and first is not None:
        raise TypeError(f"scan carries and stacks arrays, not {type(first)}; use a NumPy scalar")
    return kind


def _arrays_of(value: Any) -> tuple[Layout, list[Any]]:
    arrays: list[Any] = []
    layout = _flatten(value, arrays)
    _nesting(layout)
    return layout, arrays


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
    condition: Callable[[Any], Any] | None = None,
    device: Device | None = None,
) -> tuple[Any, Any]:
    """Run `carry, y = body(carry, x)` for each entry `x` along the first axis of `xs`.

    Returns the last carry and the stacked `y`s, as lazy tensors. Each of the four may be arrays
    nested in tuples, lists and dicts, or None, and the carry keeps the dtypes and shapes of `init`.
    Without `xs`, the loop takes `length` iterations, and `x` is the position, an int64. `reverse`
    goes from the last position to the first. With a `condition`, it ends as soon as
    `condition(carry)` is false, and the entries that it has not reached are zeros.

    The body runs once, on tensors whose values it cannot read. A random op in it draws new values
    at each position. Evaluate the results together, or the loop runs for each.
    """
    carry_layout, carried = _arrays_of(init)
    xs_layout, scanned = _arrays_of(xs)
    on = device or device_among(carried + scanned)
    if length is None:
        if not scanned or not scanned[0].shape:
            raise TypeError("scan needs a length, or an array with an axis to scan")
        length = scanned[0].shape[0]
    y_layouts: list[Layout] = []

    def handles_of(carry: list[Any], rest: list[Any]) -> tuple[_core.TensorHandle, ...]:
        tensors = [as_tensor(x, on) for x in carry]
        test = [condition(_fill(carry_layout, iter(tensors)))] if condition else []
        return tuple(as_tensor(x, on)._handle for x in test + tensors + rest)

    def record(handles: list[_core.TensorHandle]) -> tuple[_core.TensorHandle, ...]:
        position, *inputs = (Tensor(handle, on) for handle in handles)
        given = iter(inputs[condition is not None :])
        carry = _fill(carry_layout, given)
        carry, y = body(carry, position if xs is None else _fill(xs_layout, given))
        layout, arrays = _arrays_of(carry)
        if _nesting(layout) != _nesting(carry_layout):
            raise TypeError("scan: the carry that the body gives does not nest as init does")
        y_layout, entries = _arrays_of(y)
        y_layouts.append(y_layout)
        return handles_of(arrays, entries)

    conditional = condition is not None
    token = _is_recording.set(True)
    try:
        results = _core.scan(
            on._handle,
            record,
            handles_of(carried, scanned),
            conditional + len(carried),
            operator.index(length),
            reverse,
            conditional,
        )
    finally:
        _is_recording.reset(token)
    tensors = (Tensor(handle, on) for handle in results[conditional:])
    return _fill(carry_layout, tensors), _fill(y_layouts[0], tensors)
