"""Devices: back ends with their settings."""

import operator
import os
from collections.abc import Iterable
from typing import Any, Literal

from castfuse import _core
from castfuse._arrays import choice_code

__all__ = ["Device", "default_device"]

Executor = Literal["native", "portable"]
Isa = Literal["baseline", "avx2", "avx512"]
CpuFeature = Literal["vnni", "bf16", "dotprod"]
Precision = Literal["exact", "wide", "headroom"]

# In the order of cf_setting, each with its values in the order of their codes; None for a count.
_SETTINGS: dict[str, tuple[Any, ...] | None] = {
    "threads": None,
    "fusion": (False, True),
    "executor": ("native", "portable"),
    "isa": ("baseline", "avx2", "avx512"),
    "precision": ("exact", "wide", "headroom"),
    "memory_limit": None,
    "strict_dtypes": (False, True),
    "spinning": (False, True),
    "map_files": (False, True),
    "cpu_features": ("vnni", "bf16", "dotprod"),  # A set, with a bit for each.
}


class Device:
    """A back end with its settings, which are fixed once it is made.

    A setting left as None takes its default, or its CASTFUSE_ environment variable. Reading one
    back gives the value in force.

    Args:
        threads: How many threads a kernel may use.
        fusion: With False, every op runs alone, as recorded. The results are the same.
        executor: "native" compiles kernels; "portable" interprets them.
        isa: A ceiling on the instruction set.
        precision: "wide" carries float16 and bfloat16 intermediates as float32. "headroom"
            lets a float16 result keep a value that is too large for it; left as None, the nodes
            of a model have that, and other tensors are "exact".
        memory_limit: The most bytes that tensors and workspaces may hold at once.
        strict_dtypes: With True, mixing dtypes in an op is an error.
        spinning: With False, idle threads use no CPU once a run has ended.
        map_files: With True, sessions map their files, which must then not be written to.
        cpu_features: A ceiling on the optional instructions: those of "vnni", "bf16" and
            "dotprod" that may be used. The results are the same.
    """

    threads: int
    fusion: bool
    executor: Executor
    isa: Isa
    precision: Precision
    memory_limit: int
    strict_dtypes: bool
    spinning: bool
    map_files: bool
    cpu_features: tuple[CpuFeature, ...]
    _handle: "_core.DeviceHandle"
    _chosen_precision: Precision | None  # None for the default, which differs for a model.

    def __init__(
        self,
        *,
        threads: int | None = None,
        fusion: bool | None = None,
        executor: Executor | None = None,
        isa: Isa | None = None,
        precision: Precision | None = None,
        memory_limit: int | None = None,
        strict_dtypes: bool | None = None,
        spinning: bool | None = None,
        map_files: bool | None = None,
        cpu_features: Iterable[CpuFeature] | None = None,
    ) -> None:
        given = (
            *(threads, fusion, executor, isa, precision),
            *(memory_limit, strict_dtypes, spinning, map_files, cpu_features),
        )
        handle = vars(self)["_handle"] = _core.device_new()
        for setting, (name, value) in enumerate(zip(_SETTINGS, given, strict=True)):
            if value is not None:
                _core.device_set(handle, setting, _encode(name, value))
            vars(self)[name] = _decode(name, _core.device_get(handle, setting))
        chosen = precision is not None or environment_sets_precision()
        vars(self)["_chosen_precision"] = self.precision if chosen else None

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a device's settings are fixed: make another Device")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in _SETTINGS)
        return f"Device({settings})"


def environment_sets_precision() -> bool:
    """Return whether a new device would take its precision from the environment."""
    return bool(os.environ.get("CASTFUSE_PRECISION"))


_made: dict[str, Device] = {}


def default_device() -> Device:
    """Return the device of tensors that are given none. It is made at the first call."""
    # Threads that race to make it must all get the same one, which functools.cache does not ensure.
    return _made.get("default") or _made.setdefault("default", Device())


def _encode(name: str, value: Any) -> int:
    choices = _SETTINGS[name]
    if choices is None:
        return operator.index(value)
    if name != "cpu_features":
        return choice_code(name, value, choices)
    if isinstance(value, str):
        raise TypeError(f"cpu_features is a collection of names, such as [{value!r}]")
    return sum({1 << choice_code(name, feature, choices) for feature in value})


def _decode(name: str, code: int) -> Any:
    choices = _SETTINGS[name]
    if choices is None:
        return code
    if name != "cpu_features":
        return choices[code]
    return tuple(feature for bit, feature in enumerate(choices) if code >> bit & 1)
