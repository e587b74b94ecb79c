"""Turning what callers pass into what the extension reads: plain arrays and enum values."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from castfuse import _core
from castfuse.errors import ArgumentError, BadValueError, DTypeError

NUMPY_DTYPES = dict(_core.dtypes)
# Backwards, so that float32 maps to f32 and not to flex32, which comes after it.
_CODES: dict[object, int] = {
    dtype: code for code, (_, dtype) in reversed(list(enumerate(_core.dtypes)))
}
_TEXT_KINDS = "OSUT"
_LITERALS = (list, tuple, range, int, float, str, bytes)


def dtype_code(dtype: DTypeLike) -> int:
    """Return the cf_dtype of whatever NumPy takes for a dtype."""
    resolved = np.dtype(dtype)
    native = resolved if resolved.isnative else resolved.newbyteorder("=")
    code = _CODES.get(np.dtype(object) if resolved.kind in _TEXT_KINDS else native)
    if code is None:
        raise DTypeError(f"castfuse has no dtype {resolved}")
    return code


def dtype_of_code(code: int) -> np.dtype[Any]:
    return _core.dtypes[code][1]


def is_float(dtype: np.dtype[Any]) -> bool:
    """NumPy's `kind` does not tell ml_dtypes' floats from its integers."""
    return "float" in dtype.type.__name__ or dtype.kind == "f"


def plain_array(value: Any, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """Return `value` as an array, copied only if it must be.

    Python's own values and lists have no dtype, so they take `dtype`. Arrays keep theirs.
    """
    is_literal = isinstance(value, _LITERALS) and not hasattr(value, "dtype")
    array = _from_literal(value, dtype) if is_literal and dtype is not None else np.asarray(value)
    if array.dtype.kind in _TEXT_KINDS:
        array = array.astype(object, order="C", copy=False)
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise DTypeError("its elements are neither numbers of one dtype nor strings")
        return array
    return array.astype(dtype_of_code(dtype_code(array.dtype)), order="C", copy=False)


def can_be_donated(value: Any) -> bool:
    """Whether the extension reads it where it lies, and may write there."""
    if not isinstance(value, np.ndarray) or value.dtype.kind in _TEXT_KINDS:
        return False
    return bool(value.flags.writeable and value.flags.c_contiguous and value.dtype.isnative)


def overlap(arrays: list[NDArray[Any]]) -> bool:
    """Whether any two of some contiguous arrays share a byte."""
    spans = sorted((array.ctypes.data, array.nbytes) for array in arrays if array.size)
    return any(start + size > later for (start, size), (later, _) in pairwise(spans))


def _from_literal(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Floats round to `dtype`, but no number is truncated or wrapped into an integer."""
    if dtype.kind == "O":
        return np.asarray(value, dtype)
    given = np.asarray(value)
    if given.dtype.kind in "SUTc":
        raise DTypeError(f"expected numbers of dtype {dtype}, got {given.dtype}")
    if given.dtype.kind == "O" and None in given:
        raise DTypeError(f"expected numbers of dtype {dtype}, got None")
    array = np.asarray(value, dtype)
    if is_float(dtype):
        return array
    # Between a signed and an unsigned dtype, a value that wrapped would wrap back unnoticed.
    back = array.astype(given.dtype)
    if not np.array_equal(back, given) or not np.array_equal(array < 0, given < 0):
        raise BadValueError(f"its values are not all exactly {dtype}")
    return array


def choice_code(name: str, value: object, choices: tuple[object, ...]) -> int:
    """Return the value of a C enum whose members are `choices`, in order."""
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {choices}, not {value!r}")
    return choices.index(value)
