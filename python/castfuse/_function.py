"""Recording a Python function once, to call it many times."""

from __future__ import annotations

import functools
import inspect
import struct
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, overload

import numpy as np

from castfuse import _core
from castfuse._arrays import can_be_donated, dtype_code, overlap
from castfuse._device import Device
from castfuse._tensor import Tensor, as_tensor, borrow, device_among
from castfuse.errors import ArgumentError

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


def _check_donated(arrays: list[Any]) -> None:
    if not all(map(can_be_donated, arrays)):
        raise ArgumentError("a donated array must be a writable, contiguous NumPy array")
    if overlap(arrays):
        raise ArgumentError("two donated arrays share memory")


class _Recording:
    """The plan of one function, for one layout of its arguments."""

    def __init__(
        self, body: Callable[..., Any], donate: Sequence[str], arguments: Layout, device: Device
    ) -> None:
        inputs: list[Tensor] = []

        def placeholder(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Tensor:
            handle = _core.record("placeholder", device._handle, dtype_code(dtype), shape)
            inputs.append(Tensor(handle, device))
            return inputs[-1]

        args, kwargs = _rebuild(arguments, placeholder)
        donated: list[Tensor] = []
        if donate:
            named = inspect.signature(body).bind(*args, **kwargs).arguments
            _flatten([named[name] for name in donate if name in named], donated)
        token = _is_recording.set(True)
        try:
            result = body(*args, **kwargs)
        finally:
            _is_recording.reset(token)
        found: list[Any] = []
        self.results = _flatten(result, found)
        outputs = [as_tensor(output, device) for output in found]
        self.plan = _core.function_new(
            tuple(x._handle for x in inputs), tuple(x._handle for x in outputs)
        )
        identities = set(map(id, donated))
        self.donated = [i for i, x in enumerate(inputs) if id(x) in identities]
        self.takes_over = self._share_out(inputs, outputs) if donated else [-1] * len(outputs)
        self.packed = struct.pack(f"{len(outputs)}i", *self.takes_over) if donated else None

    def _share_out(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[int]:
        """Give each donated input to its update, or else to the first result that is like it."""
        updated = (_core.function_updated_input(self.plan, j) for j in range(len(outputs)))
        takes_over = [i if i in self.donated else -1 for i in updated]
        kinds = [(x.dtype, x.shape) for x in outputs]
        for i in self.donated:
            if i in takes_over:
                continue
            dtype, shape = kind = inputs[i].dtype, inputs[i].shape
            free = [j for j, taken in enumerate(takes_over) if taken < 0 and kinds[j] == kind]
            if not free:
                raise ArgumentError(f"no result can take over a donated {dtype}{list(shape)}")
            takes_over[free[0]] = i
        return takes_over


Body = Callable[..., Any]

# Not an attribute of the decorated function, which `functools.wraps` would copy to any wrapper.
_recorders: weakref.WeakKeyDictionary[Body, Callable[[Layout, Device], _Recording]]
_recorders = weakref.WeakKeyDictionary()


def recorded_call(call: Body, args: tuple[Any, ...]) -> tuple[_Recording, list[Tensor]] | None:
    """Return the recording and the inputs of a call, if `function` made what is called."""
    recorder = _recorders.get(call) if isinstance(call, types.FunctionType) else None
    if recorder is None:
        return None
    arrays: list[Any] = []
    layout = _flatten((args, {}), arrays)
    device = device_among(arrays)
    inputs = [x if isinstance(x, Tensor) else borrow(x, device) for x in arrays]
    return recorder(layout, device), inputs


@overload
def function(body: Body, *, donate: str | Sequence[str] = ()) -> Body: ...
@overload
def function(*, donate: str | Sequence[str]) -> Callable[[Body], Body]: ...
def function(body: Body | None = None, *, donate: str | Sequence[str] = ()) -> Body:
    """Decorate a function of tensors, so that it is recorded once and then only run.

    Arguments and results may nest in tuples, lists and dicts. The body runs again for each new set
    of dtypes, shapes and values that are not arrays; pass a number that varies as a NumPy scalar.
    It cannot read its tensors' values, and what it captures is kept as a constant.

    A call with NumPy arrays returns NumPy arrays. One with any `Tensor` returns evaluated tensors.

    `donate` names the parameters that hold state, as writable NumPy arrays. Each is overwritten by
    a result, and returned as that result: by its `take_set` or assigning scatter, or else by the
    first one of its dtype and shape. Such an update is done in place if nothing else reads the old
    array.
    """
    if body is None:
        return functools.partial(function, donate=donate)
    names = (donate,) if isinstance(donate, str) else tuple(donate)
    for name in names:
        if name not in inspect.signature(body).parameters:
            raise ArgumentError(f"cannot donate {name!r}, which is no parameter of the function")
    recording_for = functools.lru_cache(_RECORDINGS_KEPT)(
        functools.partial(_Recording, body, names)
    )

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        layout = _flatten((args, kwargs), arrays)
        device = device_among(arrays)
        if _is_recording.get():
            args, kwargs = _fill(layout, (as_tensor(x, device) for x in arrays))
            return body(*args, **kwargs)
        recording = recording_for(layout, device)
        takes_over = recording.takes_over
        if recording.donated:
            _check_donated([arrays[i] for i in recording.donated])
        inputs = tuple((x if isinstance(x, Tensor) else borrow(x, device))._handle for x in arrays)
        outputs = _core.function_call(recording.plan, inputs, len(takes_over), recording.packed)
        if any(isinstance(x, Tensor) for x in arrays):
            results: list[Any] = [Tensor(handle, device) for handle in outputs]
        else:
            results = [_core.to_array(handle, True) for handle in outputs]
        if recording.donated:
            results = [x if i < 0 else arrays[i] for x, i in zip(results, takes_over, strict=True)]
        return _fill(recording.results, iter(results))

    _recorders[call] = recording_for
    return call
