"""ONNX Runtime's wrapper for values on any hardware. On a CPU it holds a plain array."""

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from castfuse import _dlpack
from castfuse._arrays import dtype_code, dtype_of_code
from castfuse.errors import ArgumentError, DTypeError, UnsupportedError

__all__ = ["OrtValue"]

ElementType = DTypeLike | int

# In the order of TensorProto.DataType from 1: ONNX's name, and NumPy's where that differs.
_TYPES = """float:float32 uint8 int8 uint16 int16 int32 int64 string:object bool float16
double:float64 uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn:float8_e4m3fn
float8e4m3fnuz:float8_e4m3fnuz float8e5m2:float8_e5m2 float8e5m2fnuz:float8_e5m2fnuz uint4 int4
float4e2m1:float4_e2m1fn float8e8m0:float8_e8m0fnu uint2 int2""".split()
_DTYPES = [np.dtype(names.rpartition(":")[2]) for names in _TYPES]


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"castfuse runs on the CPU, not on {device_type!r}")


def _dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 1 <= element_type <= len(_DTYPES):
        raise DTypeError(f"ONNX has no element type {element_type}")
    return _DTYPES[element_type - 1]


def array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    """Return a view of the caller's memory, which the caller keeps alive."""
    dtype, extents = _dtype_of(element_type), [operator.index(extent) for extent in shape]
    if dtype.kind in "OSUT" or dtype.name.endswith(("int4", "int2", "e2m1fn")):
        raise UnsupportedError(f"{dtype} cannot be bound by its address; bind an array")
    if min(extents, default=0) < 0:
        raise ArgumentError(f"the shape {extents} has a negative extent")
    if (size := math.prod(extents) * dtype.itemsize) == 0:
        return np.empty(extents, dtype)
    if address <= 0:
        raise ArgumentError(f"{address} is not the address of {size} bytes")
    memory = (ctypes.c_char * size).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(extents)


class OrtValue:
    """An array under ONNX Runtime's name. It shares the array's memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Wrap an array."""
        require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Wrap an array, reading its bits as another type of the same width."""
        if (dtype := _dtype_of(onnx_element_type)).itemsize != data.itemsize:
            raise DTypeError(f"cannot read {data.dtype} as {dtype}, whose width is another")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        """Wrap a new array of zeros. The type is NumPy's, or ONNX's number."""
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype_of(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Wrap another library's CPU array."""
        return cls(_dlpack.import_array(data))

    def numpy(self) -> NDArray[Any]:
        """Return the array."""
        return self._array

    def shape(self) -> list[int]:
        """Return the array's extents."""
        return list(self._array.shape)

    def element_type(self) -> int:
        """Return ONNX's number for the array's dtype."""
        return _DTYPES.index(dtype_of_code(dtype_code(self._array.dtype))) + 1

    def data_type(self) -> str:
        """Return ONNX's spelling of the type, such as "tensor(float)"."""
        return f"tensor({_TYPES[self.element_type() - 1].partition(':')[0]})"

    def data_ptr(self) -> int:
        """Return the address of the elements, which must be contiguous."""
        if not self._array.flags.c_contiguous:
            raise ArgumentError("the array is not contiguous, so no address describes it")
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        """Return the size of the elements."""
        return self._array.nbytes

    def device_name(self) -> str:
        """Return "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """Return False for an absent optional."""
        return self._array is not None

    def is_tensor(self) -> bool:
        """Return False for a sequence or an absent optional."""
        return isinstance(self._array, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Return whether it holds a list of arrays."""
        return isinstance(self._array, list)

    def is_sparse_tensor(self) -> bool:
        """Return False."""
        return False

    def update_inplace(self, np_arr: "NDArray[Any] | OrtValue") -> None:
        """Overwrite the array with another of its dtype and shape."""
        values = np.asarray(np_arr)
        if (values.dtype, values.shape) != (self._array.dtype, self._array.shape):
            raise ArgumentError(
                f"cannot overwrite {self._array.dtype}{self.shape()} "
                f"with {values.dtype}{list(values.shape)}"
            )
        self._array[...] = values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and dtype is not None and np.dtype(dtype) != self._array.dtype:
            raise ArgumentError(f"{self._array.dtype} cannot become {dtype} without a copy")
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **request: Any) -> Any:
        return _dlpack.export_array(self._array, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU
