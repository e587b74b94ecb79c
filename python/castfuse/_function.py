"""Recording a Python function once, to call it many times."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from castfuse import _core
from castfuse._arrays import dtype_code
from castfuse._device import Device
from castfuse._tensor import Tensor, as_tensor, borrow, device_among

__all__ = ["function"]

_RECORDINGS_KEPT = 64
_ARRAYS = (Tensor, np.ndarray, np.generic)
_is_recording = ContextVar("is_recording", default=False)

# How values nest: a kind, and what it needs to be built again. It is hashable, to key a cache.
Layout = tuple[Any, ...]


def _flatten(value: Any, arrays: list[Any]) -> Layout:
    """Move the arrays in nested tuples, lists and dicts to `arrays`."""
    if isinstance(value, _ARRAYS):
        arrays.append(value)
        return "array", value.dtype, value.shape
    if isinstance(value, dict):
        return "dict", tuple(value), _flatten(tuple(value.values()), arrays)
    if isinstance(value, (tuple, list)):
        return "sequence", type(value), *[_flatten(item, arrays) for item in value]
    if not isinstance(value, Hashable):
        raise TypeError(f"a recorded function takes arrays and hashable values, not {type(value)}")
    # 1 equals 1.0 and 0.0 equals -0.0, yet they record different graphs.
    return "constant", value, type(value), value.hex() if isinstance(value, float) else None


def _rebuild(layout: Layout, make_array: Callable[[Any, Any], Any]) -> Any:
    kind, first, *rest = layout
    if kind == "array":
        return make_array(first, rest[0])
    if kind == "dict":
        return dict(zip(first, _rebuild(rest[0], make_array), strict=True))
    if kind == "sequence":
        make = first._make if hasattr(first, "_make") else first  # A named tuple has _make.
        return make([_rebuild(item, make_array) for item in rest])
    return first


def _fill(layout: Layout, arrays: Iterator[Any]) -> Any:
    return _rebuild(layout, lambda dtype, shape: next(arrays))


class _Recording:
    """The plan of one function, for one layout of its arguments."""

    def __init__(self, body: Callable[..., Any], arguments: Layout, device: Device) -> None:
        inputs: list[_core.TensorHandle] = []

        def placeholder(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Tensor:
            inputs.append(_core.record("placeholder", device._handle, dtype_code(dtype), shape))
            return Tensor(inputs[-1], device)

        args, kwargs = _rebuild(arguments, placeholder)
        token = _is_recording.set(True)
        try:
            result = body(*args, **kwargs)
        finally:
            _is_recording.reset(token)
        found: list[Any] = []
        self.results = _flatten(result, found)
        outputs = tuple(as_tensor(output, device)._handle for output in found)
        self.output_count = len(outputs)
        self.plan = _core.function_new(tuple(inputs), outputs)


def function(body: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function of tensors, so that it is recorded once and then only run.

    Arguments and results may nest in tuples, lists and dicts. The body runs again for each new set
    of dtypes, shapes and values that are not arrays; pass a number that varies as a NumPy scalar.
    It cannot read its tensors' values, and what it captures is kept as a constant.

    A call with NumPy arrays returns NumPy arrays. One with any `Tensor` returns evaluated tensors.
    """
    recording_for = functools.lru_cache(_RECORDINGS_KEPT)(functools.partial(_Recording, body))

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        layout = _flatten((args, kwargs), arrays)
        device = device_among(arrays)
        if _is_recording.get():
            args, kwargs = _fill(layout, (as_tensor(x, device) for x in arrays))
            return body(*args, **kwargs)
        recording = recording_for(layout, device)
        inputs = tuple((x if isinstance(x, Tensor) else borrow(x, device))._handle for x in arrays)
        outputs = _core.function_call(recording.plan, inputs, recording.output_count)
        if any(isinstance(x, Tensor) for x in arrays):
            return _fill(recording.results, (Tensor(handle, device) for handle in outputs))
        return _fill(recording.results, (_core.to_array(handle, True) for handle in outputs))

    return call
