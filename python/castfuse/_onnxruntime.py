"""ONNX Runtime's module-level functions, and standing in for that module."""

import functools
import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from castfuse import _binding, _options, _session, _value, errors

__all__ = [
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# Libraries choose features by this number, so it is that of the interface that we follow.
_INTERFACE_VERSION = "1.24.2"

_EXCEPTIONS = {
    "Fail": errors.Error,
    "RuntimeException": errors.Error,
    "EPFail": errors.Error,
    "InvalidArgument": errors.ArgumentError,
    "InvalidGraph": errors.FormatError,
    "InvalidProtobuf": errors.FormatError,
    "NoSuchFile": errors.FileError,
    "NotImplemented": errors.UnsupportedError,
}


def get_available_providers() -> list[str]:
    """Return the one provider that there is, the CPU's."""
    return [_session.PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    """Return "CPU"."""
    return "CPU"


def get_version_string() -> str:
    """Return the version of ONNX Runtime whose interface castfuse follows."""
    return _INTERFACE_VERSION


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Do nothing: castfuse needs no GPU's libraries."""


def set_default_logger_severity(level: int) -> None:
    """Do nothing: castfuse writes no log."""


set_default_logger_verbosity = set_default_logger_severity


def disable_telemetry_events() -> None:
    """Do nothing: castfuse has no telemetry."""


def replace_onnxruntime() -> None:
    """Make `import onnxruntime` give castfuse, for the rest of this process.

    Call it before importing the libraries that use ONNX Runtime: one that has already imported the
    real module keeps it, and a warning says so. If ONNX Runtime is installed, its tools that are
    written in Python, such as `onnxruntime.quantization`, can still be imported.
    """
    present = sys.modules.get("onnxruntime")
    if getattr(present, "InferenceSession", None) is _session.InferenceSession:
        return
    if present:
        warnings.warn("what has already imported onnxruntime keeps using it", stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]

    modules = (_binding, _options, _session, _value, sys.modules[__name__])
    api = {name: getattr(module, name) for module in modules for name in module.__all__}
    real = importlib.util.find_spec("onnxruntime")
    tools = list(real.submodule_search_locations or ()) if real else []
    capi = tuple(os.path.join(folder, "capi") for folder in tools)
    # Searching our own folder first is how `import onnxruntime.backend` finds backend.py.
    folders = [os.path.dirname(__file__), *tools]
    _install("onnxruntime", {**api, "__version__": _INTERFACE_VERSION, "__path__": folders})
    _install("onnxruntime.capi", {"__path__": list(capi)})
    quantiser = functools.partial(_quantiser, capi)
    for name in ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"):
        _install(f"onnxruntime.capi.{name}", api | _EXCEPTIONS | {"__getattr__": quantiser})


def _quantiser(folders: tuple[str, ...], name: str) -> Any:
    """The tools for block weights call ONNX Runtime's own library, which only they load."""
    library = _real_library(folders) if name.startswith("quantize_") else None
    if not library or not hasattr(library, name):
        raise AttributeError(f"castfuse, standing in for ONNX Runtime, has no {name!r}")
    return getattr(library, name)


@functools.cache
def _real_library(folders: tuple[str, ...]) -> ModuleType | None:
    spec = PathFinder.find_spec("onnxruntime_pybind11_state", folders)
    if not spec or not spec.loader:
        return None
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    return library


def _install(name: str, members: dict[str, Any]) -> None:
    module = sys.modules[name] = ModuleType(name, "castfuse, standing in for ONNX Runtime.")
    vars(module).update(members, __spec__=ModuleSpec(name, None, is_package="__path__" in members))
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
