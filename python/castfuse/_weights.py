"""Files of weights: GGUF and safetensors."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from castfuse import _core
from castfuse._device import Device, default_device
from castfuse._tensor import Tensor

__all__ = ["Weights"]


class Weights(Mapping[str, Tensor]):
    """The tensors of a GGUF or safetensors file by name, as they are stored.

    A tensor in a block format is uint8, and its last axis holds the bytes of a row. The file is
    read, or mapped if the device has `map_files`.

    Attributes:
        types: How each tensor is stored: a dtype such as "f16", or a block format such as "q4_k".
        shapes: The extents of each tensor in values, outermost first.
        metadata: The file's own keys, with numbers, strings or lists. A list of lists is None.
    """

    def __init__(self, path: str | os.PathLike[str], device: Device | None = None) -> None:
        device = device or default_device()
        tensors, metadata = _core.load_weights(device._handle, os.fsencode(path))
        self._tensors = {name: Tensor(handle, device) for name, handle, _, _ in tensors}
        self.types = {name: stored for name, _, stored, _ in tensors}
        self.shapes = {name: tuple(shape) for name, _, _, shape in tensors}
        self.metadata: dict[str, Any] = {
            key: None if value is None else Tensor(value, device).tolist()
            for key, value in metadata
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
