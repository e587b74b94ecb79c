"""DLPack, by way of NumPy. The dtypes that NumPy cannot send or receive go as unsigned integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from castfuse import _core

CPU = (1, 0)
_UNSIGNED = 1
_NARROW_FLOATS = {
    4: np.dtype("bfloat16"),
    10: np.dtype("float8_e4m3fn"),
    11: np.dtype("float8_e4m3fnuz"),
    12: np.dtype("float8_e5m2"),
    13: np.dtype("float8_e5m2fnuz"),
    14: np.dtype("float8_e8m0fnu"),
}


def export_array(array: NDArray[Any], **request: Any) -> Any:
    """Return a capsule. Keywords that are None are left out, which older NumPy needs."""
    request = {name: value for name, value in request.items() if value is not None}
    for code, dtype in _NARROW_FLOATS.items():
        if array.dtype == dtype:
            capsule = array.view(f"u{dtype.itemsize}").__dlpack__(**request)
            _core.dlpack_set_code(capsule, code)
            return capsule
    return array.__dlpack__(**request)


class _Disguise:
    """A producer whose narrow floats look like unsigned integers."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.dtype: np.dtype[Any] | None = None

    def __dlpack__(self, **request: Any) -> Any:
        capsule = self.producer.__dlpack__(**request)
        self.dtype = _NARROW_FLOATS.get(_core.dlpack_code(capsule))
        if self.dtype is not None:
            _core.dlpack_set_code(capsule, _UNSIGNED)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.producer.__dlpack_device__()


def import_array(producer: Any) -> NDArray[Any]:
    """Return a view of the producer's memory."""
    if isinstance(producer, np.ndarray):
        return producer
    disguise = _Disguise(producer)
    array = np.from_dlpack(disguise)
    return array if disguise.dtype is None else array.view(disguise.dtype)
