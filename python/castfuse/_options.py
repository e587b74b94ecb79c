"""The options of a session and of a run, under ONNX Runtime's names."""

import copy
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from castfuse._arrays import plain_array
from castfuse._device import Device, Executor, Isa, Precision
from castfuse._value import OrtValue
from castfuse.errors import ArgumentError, CancelledError, UnsupportedError

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "RunOptions",
    "SessionOptions",
]


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL turns fusion off, and every other level turns all of it on."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted for compatibility: kernels run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Accepted for compatibility: the plan fixes the order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _config_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise ArgumentError(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """ONNX Runtime's session options, and castfuse's own, most of which are a `Device`'s.

    Of ONNX Runtime's fields, those in the first group take effect. Those in the last tune parts
    that castfuse does not have and change no result, so they are only kept.
    """

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    fusion: bool | None = None
    executor: Executor | None = None
    isa: Isa | None = None
    precision: Precision | None = None
    memory_limit: int | None = None
    spinning: bool | None = None
    map_files: bool | None = None
    extra_outputs: Sequence[str] = ()

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    # By name, and whether that is a denotation.
    _extents: dict[tuple[str, bool], int] = field(default_factory=dict, init=False, repr=False)
    # Each with whether the model must have it.
    _initializers: dict[str, tuple[NDArray[Any], bool]] = field(
        default_factory=dict, init=False, repr=False
    )

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep one of ONNX Runtime's configuration entries.

        "session.intra_op.allow_spinning" and "session.force_spinning_stop" set `spinning`, unless
        that is given. No other has an effect.
        """
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Return what `add_session_config_entry` was given for `key`."""
        return _config_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fix every extent of the inputs and outputs that has this symbol."""
        self._extents[name, False] = operator.index(value)

    def add_free_dimension_override_by_denotation(self, name: str, value: int) -> None:
        """Fix every free extent whose axis has this denotation, such as "DATA_BATCH"."""
        self._extents[name, True] = operator.index(value)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Give values for the initializer of this name, in any model that has one.

        Sessions share the array's memory, which must not change from now on.
        """
        self._add_initializer(name, plain_array(value), required=False)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Give values, which are copied, for initializers whose external data is then not read."""
        if len(names) != len(values):
            raise ArgumentError(f"there are {len(names)} names for {len(values)} values")
        for name, value in zip(names, values, strict=True):
            self._add_initializer(name, plain_array(value).copy(), required=True)

    def register_custom_ops_library(self, path: str) -> None:
        """Refuse: such a library is written against ONNX Runtime's internals."""
        raise UnsupportedError(f"castfuse cannot load the custom op library {path}")

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Give the default to each field that an earlier release's pickle lacks."""
        SessionOptions.__init__(self)
        for name, value in state[1].items():
            setattr(self, name, value)

    def _add_initializer(self, name: str, array: NDArray[Any], required: bool) -> None:
        if name in self._initializers:
            raise ArgumentError(f"the initializer {name!r} has been given already")
        self._initializers[name] = array, required

    def _copy(self) -> "SessionOptions":
        """Unlike a deep copy, this shares the initializers' memory."""
        twin = copy.copy(self)
        twin._entries, twin._extents = dict(self._entries), dict(self._extents)
        twin._initializers = dict(self._initializers)
        names = self.extra_outputs
        twin.extra_outputs = (names,) if isinstance(names, str) else tuple(names)
        return twin

    def _save_path(self) -> bytes:
        path = os.fsencode(self.optimized_model_filepath)
        kind = "ORT" if path.lower().endswith(b".ort") else "ONNX"
        if path and self._entries.get("session.save_model_format", kind) != "ONNX":
            raise UnsupportedError("optimized_model_filepath: castfuse writes ONNX, and not .ort")
        return path

    def _spinning(self) -> bool | None:
        if self.spinning is not None:
            return self.spinning
        if self._entries.get("session.force_spinning_stop") == "1":
            return False
        allowed = self._entries.get("session.intra_op.allow_spinning")
        return None if allowed is None else allowed == "1"

    def _make_device(self) -> Device:
        disabled = self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        return Device(
            threads=max(self.intra_op_num_threads, 0),
            fusion=False if disabled and self.fusion is None else self.fusion,
            executor=self.executor,
            isa=self.isa,
            precision=self.precision,
            memory_limit=self.memory_limit,
            spinning=self._spinning(),
            map_files=self.map_files,
        )


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that were given these options.

    A run looks at it when it starts, and then about every 20 ms.
    """

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keep one of ONNX Runtime's configuration entries. None has an effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Return what `add_run_config_entry` was given for `key`."""
        return _config_entry(self._entries, key)

    def _check(self) -> None:
        if self.terminate:
            raise CancelledError("the run was cancelled: RunOptions.terminate is set")
