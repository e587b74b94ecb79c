"""A session's profile, in the form of ONNX Runtime's: a list of Chrome's trace events."""

import json
import os
import struct
import threading
import time
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, TextIO

from castfuse.errors import FileError

_MOST_BYTES = 64 << 20
_KERNEL_HEAD = struct.Struct("qqq")  # Its start, its end, and how many names follow.


def _kernels(listing: bytes) -> Iterator[tuple[int, int, list[str]]]:
    at = 0
    while at < len(listing):
        start, end, name_count = _KERNEL_HEAD.unpack_from(listing, at)
        at += _KERNEL_HEAD.size
        names = []
        for _ in range(name_count):
            stop = listing.index(0, at)
            names.append(listing[at:stop].decode(errors="surrogateescape"))
            at = stop + 1
        yield start, end, names


def _create(prefix: str) -> TextIO:
    """Sessions that start in the same moment still get a file each."""
    stem = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
    numbers = count()
    while True:
        try:
            return open(f"{stem}_{next(numbers)}.json", "x", encoding="ascii")
        except FileExistsError:
            continue
        except OSError as error:
            raise FileError(
                f"cannot write the profile {error.filename}: {error.strerror}"
            ) from None


class Profile:
    """Keeps runs as the extension lists them, up to a bound, and writes them out at the end.

    Args:
        prefix: The start of the file's path.
        ops: The op of each of the model's nodes.
        start_ns: When the session began to load, by the monotonic clock.
    """

    def __init__(self, prefix: str, ops: Mapping[str, str], start_ns: int) -> None:
        self._ops, self._start_ns, self._loaded_ns = ops, start_ns, time.monotonic_ns()
        self.start_time_ns = time.time_ns() - (self._loaded_ns - start_ns)
        self._process, self._thread = os.getpid(), threading.get_native_id()
        self._runs: list[tuple[int, int, int, bytes]] = []
        self._room = _MOST_BYTES
        with _create(prefix) as file:
            self._path, self._full_path = file.name, os.path.realpath(file.name)

    def note_run(self, start_ns: int, kernels: bytes) -> None:
        self._room -= len(kernels) + 200
        if self._room >= 0:
            self._runs.append((start_ns, time.monotonic_ns(), threading.get_native_id(), kernels))

    def write(self) -> str:
        """Return the file's path. The child of a fork leaves the file to its parent."""
        if os.getpid() != self._process:
            return ""
        with open(self._full_path, "w", encoding="ascii") as file:
            for number, event in enumerate(self._events()):
                file.write((",\n" if number else "[\n") + json.dumps(event))
            file.write("\n]\n")
        return self._path

    def _events(self) -> Iterator[dict[str, Any]]:
        loading = self._start_ns, self._loaded_ns, self._thread
        yield self._event("Session", "session_initialization", *loading)
        for start, end, thread, listing in list(self._runs):
            for kernel_start, kernel_end, names in _kernels(listing):
                nodes = [name for name in names if name in self._ops]
                leader, op = (nodes[0], self._ops[nodes[0]]) if nodes else ("copy", "Identity")
                event = self._event(
                    "Node", f"{leader}_kernel_time", kernel_start, kernel_end, thread
                )
                event["args"] = {"op_name": op, "provider": "CPUExecutionProvider", "nodes": nodes}
                yield event
            yield self._event("Session", "model_run", start, end, thread)
        if self._room < 0:
            now = time.monotonic_ns()
            yield self._event("Session", "later_runs_left_out", now, now, self._thread)

    def _event(self, kind: str, name: str, start: int, end: int, thread: int) -> dict[str, Any]:
        first, last = (start - self._start_ns) // 1000, (end - self._start_ns) // 1000
        span = {"ph": "X", "ts": first, "dur": last - first}
        return {"cat": kind, "name": name, "pid": self._process, "tid": thread, **span, "args": {}}
