"""The lazy tensor, and recording an op on it."""

from __future__ import annotations

import contextlib
import html
import json
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import castfuse  # Its ops are defined in terms of Tensor, so they are looked up when called.
from castfuse import _core, _dlpack
from castfuse._arrays import choice_code, dtype_code, dtype_of_code, plain_array
from castfuse._device import Device, default_device

__all__ = ["Tensor", "evaluate"]

Operand: TypeAlias = "Tensor | ArrayLike"
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = "Shape | None"
CastMode = Literal["default", "saturate", "checked"]

_MOST_OPS_DRAWN = 200  # Graphviz can take minutes over more, and a notebook asks unbidden.


def _operator(op: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if other is None:
            return NotImplemented
        function = getattr(castfuse, op)
        result: Tensor = function(other, self) if reflected else function(self, other)
        return result

    return method


def _method(op: str) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = getattr(castfuse, op)(self, *args, **kwargs)
        return result

    method.__name__, method.__doc__ = op, f"The same as `castfuse.{op}(self, ...)`."
    return method


class Tensor:
    """An immutable array whose ops are recorded, and run fused when a value is asked for.

    Make one with `castfuse.asarray`. A mistake of shape or dtype raises at once; a bad value, such
    as an index out of range, raises when the tensor is evaluated.

    Attributes:
        shape: Its extents.
        dtype: A NumPy dtype, from ml_dtypes for the narrow types.
        device: The device that it belongs to.
    """

    __slots__ = ("__weakref__", "_handle", "device", "dtype", "shape")
    __array_priority__ = 100  # So that `array + tensor` is recorded too.

    def __init__(self, handle: _core.TensorHandle, device: Device) -> None:
        code, extents = _core.describe(handle)
        self._handle = handle
        self.device = device
        self.dtype: np.dtype[Any] = dtype_of_code(code)
        self.shape: tuple[int, ...] = tuple(extents)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_evaluated(self) -> bool:
        """Whether its values are in memory."""
        return _core.is_evaluated(self._handle)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return castfuse.transpose(self)

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""
        return castfuse.swapaxes(self, -1, -2)

    def astype(self, dtype: DTypeLike, mode: CastMode = "default") -> Tensor:
        """Cast, rounding once, straight from the source value.

        `mode` says what becomes of a value that `dtype` cannot hold. By default an integer wraps,
        and a float is clamped into an integer or overflows in a float. "saturate" always clamps.
        With "checked", a value that does not fit an integer is an error.
        """
        return record("cast_with", [self], dtype_code(dtype), cast_mode_code(mode))

    def view(self, dtype: DTypeLike) -> Tensor:
        """Read the same bits as another dtype of the same width."""
        return record("bitcast", [self], dtype_code(dtype))

    def to_device(self, device: Device) -> Tensor:
        """Return the same values on another device."""
        return Tensor(_core.record("to_device", self._handle, device._handle), device)

    def label(self, name: str) -> Tensor:
        """Name the tensor in dumps and errors, and return it."""
        _core.label(self._handle, name)
        return self

    def numpy(self) -> NDArray[Any]:
        """Evaluate, and return a read-only array that shares the tensor's memory."""
        evaluate(self)
        return _core.to_array(self._handle, False)

    def item(self) -> Any:
        """Evaluate, and return the one element as a Python value."""
        return self.numpy().item()

    def tolist(self) -> Any:
        """Evaluate, and return nested lists."""
        return self.numpy().tolist()

    def reshape(self, *shape: Shape) -> Tensor:
        """Take a new shape, as a tuple or as extents. One may be -1."""
        return castfuse.reshape(self, _gathered(shape))

    def transpose(self, *axes: Shape) -> Tensor:
        """Reorder the axes; with none given, reverse them."""
        return castfuse.transpose(self, _gathered(axes) if axes else None)

    def flatten(self) -> Tensor:
        """Return the elements along one axis."""
        return self.reshape(self.size)

    all, any = _method("all"), _method("any")
    sum, prod, mean = _method("sum"), _method("prod"), _method("mean")
    var, std = _method("var"), _method("std")
    min, max = _method("min"), _method("max")
    argmin, argmax, argsort = _method("argmin"), _method("argmax"), _method("argsort")
    cumsum, cumprod = _method("cumsum"), _method("cumprod")
    clip, round, take = _method("clip"), _method("round"), _method("take")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("bitwise_not")

    def __pos__(self) -> Tensor:
        return self

    def __getitem__(self, key: Any) -> Tensor:
        return castfuse._indexing.index(self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self.numpy()
        if copy is False and dtype is not None and np.dtype(dtype) != self.dtype:
            raise ValueError(f"cannot read {self.dtype} as {np.dtype(dtype)} without a copy")
        return np.array(values, dtype) if copy else np.asarray(values, dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's own functions evaluate their arguments, and return arrays."""
        return function(*_evaluated(args), **{key: _evaluated(x) for key, x in kwargs.items()})

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **request: Any) -> Any:
        """Evaluate, and lend the memory, which the consumer must not write to."""
        evaluate(self)
        # Before version 1, DLPack could not say "read-only", and NumPy lends it no such array.
        unversioned = max_version is None or max_version[0] < 1
        array = _core.to_array(self._handle, unversioned)
        return _dlpack.export_array(array, max_version=max_version, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return castfuse.asarray, (self.numpy(),)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A notebook shows a lazy tensor's graph: drawn, or as text where it cannot be drawn."""
        if self.is_evaluated:
            return {}
        if json.loads(castfuse.dump(self, format="json"))["summary"]["ops"] <= _MOST_OPS_DRAWN:
            with contextlib.suppress(castfuse.Error):
                return {"image/svg+xml": castfuse.dump(self, format="svg")}
        return {"text/html": f"<pre>{html.escape(castfuse.dump(self))}</pre>"}

    def __repr__(self) -> str:
        if not self.is_evaluated:
            return f"Tensor(<lazy>, shape={self.shape}, dtype={self.dtype})"
        values = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, dtype={self.dtype})"


def evaluate(*tensors: Tensor) -> None:
    """Compute several tensors of one device in one plan, so that they share work and kernels."""
    if tensors:
        _core.evaluate(tuple(tensor._handle for tensor in tensors))


def _evaluated(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        items = map(_evaluated, value)
        return list(items) if isinstance(value, list) else tuple(items)
    return value.numpy() if isinstance(value, Tensor) else value


def _gathered(extents: tuple[Any, ...]) -> Any:
    return extents[0] if len(extents) == 1 else extents


def cast_mode_code(mode: CastMode) -> int:
    return choice_code("mode", mode, get_args(CastMode))


def as_dims(shape: Shape) -> tuple[int, ...]:
    """Return one integer, or several, as a tuple."""
    items: Any = shape if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)  # type: ignore[arg-type]
    return tuple(map(operator.index, items))


def device_among(operands: Iterable[object]) -> Device:
    """Return the device of the first tensor, or the default one if there is no tensor."""
    return next((x.device for x in operands if isinstance(x, Tensor)), None) or default_device()


def borrow(array: Any, device: Device, is_weight: bool = False) -> Tensor:
    return Tensor(_core.from_array(device._handle, plain_array(array), is_weight), device)


def as_tensor(x: Operand, device: Device | None = None) -> Tensor:
    """An array is copied, so that an op sees the values that it had when the op was recorded."""
    return (
        x if isinstance(x, Tensor) else borrow(np.array(x, order="C"), device or default_device())
    )


def is_bare_number(x: object) -> bool:
    """Python's numbers take the dtype of the tensor that they meet. NumPy's keep their own."""
    return isinstance(x, (int, float)) and not isinstance(x, np.generic)


def operand_handle(x: Operand | None, device: Device) -> Any:
    return x if x is None or is_bare_number(x) else as_tensor(x, device)._handle


def record(op: str, operands: Sequence[Operand | None], *parameters: Any) -> Tensor:
    """Record an op of the C API whose tensors come before its other parameters."""
    device = device_among(operands)
    handles = [operand_handle(x, device) for x in operands]
    if all(x is None or is_bare_number(x) for x in handles):
        handles[0] = as_tensor(handles[0], device)._handle
    return Tensor(_core.record(op, *handles, *parameters), device)


def record_along(
    op: str, x: Operand, axis: int, operands: Sequence[Operand | None], *parameters: Any
) -> Tensor:
    """Record an op of the C API that takes a tensor, an axis, and then more tensors."""
    first = as_tensor(x, device_among([x, *operands]))
    handles = [operand_handle(other, first.device) for other in operands]
    return Tensor(_core.record(op, first._handle, axis, *handles, *parameters), first.device)


def record_in_order(op: str, *arguments: Any) -> list[Tensor]:
    """Record any op of the C API, and return its results. Each list is a run of its operands."""
    device = device_among(x for run in arguments if isinstance(run, list) for x in run)
    flat: list[Any] = []
    for run in arguments:
        flat += [operand_handle(x, device) for x in run] if isinstance(run, list) else [run]
    result = _core.record(op, *flat)
    return [Tensor(handle, device) for handle in (result if isinstance(result, list) else [result])]
