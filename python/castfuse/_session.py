"""InferenceSession, which takes ONNX Runtime's arguments."""

import functools
import operator
import os
import time
import traceback
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from castfuse import _core
from castfuse._arrays import NUMPY_DTYPES, plain_array
from castfuse._binding import IOBinding
from castfuse._device import environment_sets_precision
from castfuse._options import RunOptions, SessionOptions
from castfuse._profiling import Profile
from castfuse._tensor import Tensor
from castfuse._value import OrtValue
from castfuse.errors import ArgumentError, Error, FileError, FormatError, UnsupportedError

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg", "set_seed"]

PROVIDER = "CPUExecutionProvider"
_PICKLE_VERSION = 1
Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
_seed: int | None = None


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output, as the model declares it.

    `type` is ONNX's spelling, such as "tensor(float)". Each extent of `shape` is a number, a
    symbol's name, or None.
    """

    name: str
    type: str
    shape: list[int | str | None]
    _dtype: str | None = field(repr=False)
    _required: bool = field(repr=False)
    _sequence: bool = field(repr=False)
    _optional: bool = field(repr=False)


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def set_seed(seed: int) -> None:
    """Make the sessions that are opened from now on repeat their draws of random numbers."""
    global _seed
    _seed = operator.index(seed)


@functools.cache
def _background(process: int) -> "Executor":
    """The threads of `run_async`. The child of a fork needs its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="castfuse")


def _node_args(ports: list[tuple[Any, ...]]) -> list[NodeArg]:
    return [NodeArg(name, kind, shape or [], *rest) for name, kind, shape, *rest in ports]


class InferenceSession(_core.Session):
    """An ONNX model, ready to run.

    A session may be shared between threads, used after `fork`, and pickled. A pickle holds the
    options, and the model's bytes or else its absolute path. Unpickling raises `FileError` if the
    content of one of its files has changed.

    Args:
        path_or_bytes: The model's file, or its content.
        sess_options: Copied, so that later changes have no effect.
        providers: Any but the CPU's draws a warning.

    Attributes:
        device: The device that the options describe.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"expected castfuse.SessionOptions, not {type(sess_options)}")
        start_ns = time.monotonic_ns()
        self.set_providers(providers, provider_options)
        self._sess_options = sess_options._copy() if sess_options else SessionOptions()
        self.device = self._sess_options._make_device()
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        self._source: str | bytes
        if isinstance(path_or_bytes, (str, os.PathLike)):
            self._model_path = os.fsdecode(path_or_bytes)
            self._load(os.fsencode(path_or_bytes), is_path=True)
            self._source = _absolute(self._model_path)
        elif isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
            self._source = self._model_bytes = bytes(path_or_bytes)
            self._load(self._model_bytes, is_path=False)
        else:
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes)}")
        self._inputs = _node_args(self._input_ports())
        self._outputs = _node_args(self._output_ports())
        self._inferred_outputs: list[NodeArg] | None = None
        self._profile: Profile | None = None
        if self._sess_options.enable_profiling:
            prefix = self._sess_options.profile_file_prefix
            self._profile = Profile(prefix, dict(self._nodes()), start_ns)
            self._write_profile = weakref.finalize(self, self._profile.write)
            self._set_profiled(True)

    def _load(self, source: bytes, is_path: bool) -> None:
        options, device = self._sess_options, self.device._handle
        extents = tuple((*key, extent) for key, extent in options._extents.items())
        initializers = tuple(
            (name, _core.from_array(device, array, True), required)
            for name, (array, required) in options._initializers.items()
        )
        save_path, extra = options._save_path(), tuple(options.extra_outputs)
        self._open(device, source, is_path, extents, initializers, _seed, save_path, extra)

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs, leaving out those that an initializer stands in for."""
        return [port for port in self._inputs if port._required or port._optional]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the inputs that an initializer stands in for unless they are fed."""
        return [port for port in self._inputs if not (port._required or port._optional)]

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, in the order that `run` gives them.

        A type or an extent that the model leaves out is inferred where it can be.
        """
        if self._inferred_outputs is None:
            self._inferred_outputs = _node_args(self._inferred_ports())
        return list(self._inferred_outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """Return the model's names, descriptions and metadata."""
        return ModelMetadata(
            producer_name=self._info("producer_name"),
            graph_name=self._info("graph_name"),
            graph_description=self._info("graph_doc_string"),
            domain=self._info("domain"),
            description=self._info("doc_string"),
            version=int(self._info("model_version") or 0),
            custom_metadata_map=dict(self._metadata()),
        )

    def get_session_options(self) -> SessionOptions:
        """Return a copy of the options that the session was made with."""
        return self._sess_options._copy()

    def get_providers(self) -> list[str]:
        """Return the one provider that there is, the CPU's."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the options of each provider. The CPU's has none."""
        return {PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Warn of any provider but the CPU's. The model runs on the CPU regardless."""
        if isinstance(providers, str):
            providers = [providers]
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != PROVIDER:
                warnings.warn(f"castfuse has no {name}, and runs on the CPU", stacklevel=2)

    def disable_fallback(self) -> None:
        """Do nothing: there is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def record(self, input_feed: Mapping[str, Any]) -> list[Tensor | None]:
        """Return the outputs as lazy tensors, so that the model fuses with the ops around it.

        A feed that is a `Tensor` must be on `self.device`; any other is copied there. An absent
        optional output is None.
        """
        outputs = _core.session_record(self, self._as_handles(input_feed, self._outputs))
        return [None if handle is None else Tensor(handle, self.device) for handle in outputs]

    def dump(
        self,
        input_feed: Mapping[str, Any],
        *,
        format: str = "text",
        node: str | None = None,
        profile_seconds: float = 0.0,
        ir: bool = False,
        assembly: bool = False,
    ) -> str:
        """Show the plan for these feeds. The options are those of `castfuse.dump`."""
        options = format, node, profile_seconds, ir, assembly
        return _core.session_dump(self, self._as_handles(input_feed), options)

    def _as_handles(
        self, input_feed: Mapping[str, Any], results: Sequence[NodeArg] = ()
    ) -> "tuple[_core.TensorHandle | None, ...]":
        """Return a tensor for each input. Neither they nor `results` may be sequences."""
        for port in (*self._inputs, *results):
            if port._sequence:
                raise UnsupportedError(f"{port.name!r} is a sequence, which only run can carry")
        positions = {port.name: position for position, port in enumerate(self._inputs)}
        handles: list[_core.TensorHandle | None] = [None] * len(self._inputs)
        for name, value in input_feed.items():
            if name not in positions:
                self._refuse_name("input", name)
            if isinstance(value, Tensor):
                handles[positions[name]] = value._handle
            elif value is not None:
                array = self._convert_feed(positions[name], value).copy()
                handles[positions[name]] = _core.from_array(self.device._handle, array, False)
        return tuple(handles)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Do as `run` does, with each output wrapped in an `OrtValue`."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Start a run on another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is empty unless the run failed. The fed arrays must not change until then.
        """
        feeds = self._as_dict(input_feed)

        def run_and_answer() -> None:
            try:
                outputs, error = self.run(output_names, feeds, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            try:
                callback(outputs, user_data, error)
            except Exception:  # Nobody waits for the future, which would hide this.
                warnings.warn(f"run_async's callback: {traceback.format_exc()}", stacklevel=1)

        _background(os.getpid()).submit(run_and_answer)

    def end_profiling(self) -> str:
        """Stop profiling, write the profile and return its path; or "" if there is none.

        A session that is not asked writes it when it is deleted, or at exit.
        """
        self._set_profiled(False)
        return (self._write_profile() or "") if self._profile else ""

    def get_profiling_start_time_ns(self) -> int:
        """Return the time that the profile's events count from, or 0 if there is no profile."""
        return self._profile.start_time_ns if self._profile else 0

    def io_binding(self) -> IOBinding:
        """Return an empty set of named inputs and outputs, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Run on the binding's inputs, and leave the outputs in it.

        A key-value cache that is bound as both an input and an output is updated in place.
        """
        targets = iobinding._targets
        arrays = {name: target.numpy() for name, target in targets.items() if target}
        iobinding._deliver(self._run_bound(targets, iobinding._feeds, run_options, arrays))

    def __getstate__(self) -> tuple[Any, ...]:
        options = self.get_session_options()
        # The one setting that changes results must not depend on the other process's environment.
        options.precision = self.device._chosen_precision
        options.optimized_model_filepath = ""  # It has been written.
        local = "device", "_sess_options", "_profile", "_write_profile"
        attributes = {name: value for name, value in vars(self).items() if name not in local}
        # A digest covers all of a mapped file, but only the part of another that was needed.
        options.map_files = self.device.map_files
        attributes["_digests"] = [digest for _, digest in self._files()]
        return _PICKLE_VERSION, self._source, options, attributes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_VERSION:
            raise FormatError("this session was pickled by another version of castfuse")
        _, source, options, attributes = state
        vars(self).update(attributes)
        digests = vars(self).pop("_digests", ())
        if options.precision is None and environment_sets_precision():
            options.precision = "headroom"
        InferenceSession.__init__(self, source, options)
        for (path, digest), pickled in zip(self._files(), digests, strict=False):
            if digest != pickled:
                raise FileError(f"{path} has changed since the pickled session was opened")

    def __reduce__(self) -> tuple[Any, ...]:
        return _core.Session.__new__, (type(self),), self.__getstate__()

    # The extension calls the rest, when a run is profiled or given anything but plain arrays.

    def _note_run(self, start_ns: int, kernels: bytes) -> None:
        if self._profile:
            self._profile.note_run(start_ns, kernels)

    def _as_dict(self, feeds: object) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"input_feed must map names to values, not be {type(feeds)}")
        return dict(feeds)

    def _refuse_name(self, kind: str, name: object) -> NoReturn:
        ports = self._inputs if kind == "input" else self._outputs
        known = ", ".join(port.name for port in ports)
        raise ArgumentError(f"the model has no {kind} {name!r}; its {kind}s are: {known}")

    def _convert_feed(self, position: int, value: Any) -> Any:
        port = self._inputs[position]
        dtype = NUMPY_DTYPES[port._dtype] if port._dtype else None
        try:
            if port._sequence and isinstance(value, (list, tuple)):
                return [plain_array(item, dtype) for item in value]
            return plain_array(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            kind = type(error) if isinstance(error, Error) else ArgumentError
            raise kind(f"input {port.name!r}: {error}") from None


def _absolute(path: str) -> str:
    """Unlike abspath, this keeps each "..", whose meaning depends on the links before it."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
