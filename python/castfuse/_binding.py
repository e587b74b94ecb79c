"""Inputs and outputs that are named ahead of a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from castfuse._value import ElementType, OrtValue, array_at, require_cpu
from castfuse.errors import ArgumentError

if TYPE_CHECKING:
    from castfuse._session import InferenceSession

__all__ = ["IOBinding"]


class IOBinding:
    """Named inputs and outputs for `InferenceSession.run_with_iobinding`.

    Each run reads the bound inputs' memory anew. Memory that is bound by its address must stay
    valid for as long as it is bound. Names are checked by the run.
    """

    def __init__(self, session: "InferenceSession | None" = None) -> None:
        self._feeds: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Feed an array to an input."""
        self._feeds[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feed a wrapped array to an input."""
        self._feeds[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Feed the memory at an address to an input. The type is NumPy's, or ONNX's number."""
        require_cpu(device_type)
        self._feeds[name] = array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output: copied to `buffer_ptr`, or else in new memory at each run."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ArgumentError(f"output {name!r}: an address needs an element type and a shape")
        else:
            self._targets[name] = OrtValue(array_at(buffer_ptr, element_type, shape))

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
        targets = list(self._targets.items()) or [("", None)] * len(results)
        self._outputs = []
        for (name, target), result in zip(targets, results, strict=True):
            try:
                if target:
                    target.update_inplace(result)
            except ValueError as error:
                raise ArgumentError(f"output {name!r}: {error}") from None
            self._outputs.append(target or OrtValue(result))
