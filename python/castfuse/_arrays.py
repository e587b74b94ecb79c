"""Turning what callers pass into the contiguous, native arrays that the extension reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from castfuse import _core
from castfuse.errors import BadValueError, DTypeError

NUMPY_DTYPES = dict(_core.dtypes)
_KNOWN = frozenset(NUMPY_DTYPES.values())
_TEXT_KINDS = "OSUT"


def plain_array(value: Any, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """Return `value` as an array, copied only if it must be.

    Python's own numbers and lists have no dtype, so they take `dtype`. Arrays keep theirs.
    """
    is_literal = isinstance(value, (list, tuple, range, int, float)) and not hasattr(value, "dtype")
    array = _from_literal(value, dtype) if is_literal and dtype is not None else np.asarray(value)
    if array.dtype.kind in _TEXT_KINDS:
        array = array.astype(object, order="C", copy=False)
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise DTypeError("its elements are neither numbers of one dtype nor strings")
        return array
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if native not in _KNOWN:
        raise DTypeError(f"castfuse has no dtype {array.dtype}")
    return array.astype(native, order="C", copy=False)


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
    if "float" not in dtype.name and not np.array_equal(array.astype(given.dtype), given):
        raise BadValueError(f"its values are not all exactly {dtype}")
    return array
