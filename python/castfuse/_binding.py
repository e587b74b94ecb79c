"""ONNX Runtime's wrappers for values on other hardware. On a CPU they are plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from castfuse.errors import ArgumentError, UnsupportedError

__all__ = ["IOBinding", "OrtValue"]


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"castfuse runs on the CPU, not on {device_type!r}")


class OrtValue:
    """An array under ONNX Runtime's name. It shares the array's memory."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Wrap an array."""
        _require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        """Wrap a new array of zeros."""
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def numpy(self) -> NDArray[Any]:
        """Return the array."""
        return self._array

    def shape(self) -> list[int]:
        """Return the array's extents."""
        return list(self._array.shape)

    def device_name(self) -> str:
        """Return "cpu"."""
        return "cpu"

    def is_tensor(self) -> bool:
        """Return False for a sequence or an absent optional."""
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, np_arr: NDArray[Any]) -> None:
        """Overwrite the array with another of its dtype and shape."""
        if (np_arr.dtype, np_arr.shape) != (self._array.dtype, self._array.shape):
            raise ArgumentError(
                f"cannot overwrite {self._array.dtype}{self.shape()} "
                f"with {np_arr.dtype}{list(np_arr.shape)}"
            )
        self._array[...] = np_arr

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)


class IOBinding:
    """Named inputs and outputs for `InferenceSession.run_with_iobinding`."""

    def __init__(self) -> None:
        self._feeds: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Feed an array to an input."""
        self._feeds[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feed a wrapped array to an input."""
        self._feeds[name] = ortvalue.numpy()

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        """Ask for an output, in new memory at each run."""
        _require_cpu(device_type)
        self._targets[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Ask for an output to be copied into `ortvalue`."""
        self._targets[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Return the latest run's outputs, in the order that they were bound."""
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Return copies of the latest run's outputs."""
        return [output.numpy().copy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        """Forget the inputs."""
        self._feeds.clear()

    def clear_binding_outputs(self) -> None:
        """Forget the outputs."""
        self._targets.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Do nothing: a CPU has nothing in flight."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, results: list[Any]) -> None:
        targets = list(self._targets.values()) or [None] * len(results)
        self._outputs = []
        for target, result in zip(targets, results, strict=True):
            if target:
                target.update_inplace(result)
            self._outputs.append(target or OrtValue(result))
