"""Mixed precision for free on a CPU: ONNX models and lazy tensors whose casts are fused away."""

from castfuse import _core, errors
from castfuse._core import trim_memory
from castfuse._device import Device
from castfuse._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from castfuse._session import InferenceSession, ModelMetadata, NodeArg
from castfuse.errors import Error

__version__ = _core.version

__all__ = [
    "Device",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "errors",
    "trim_memory",
]
