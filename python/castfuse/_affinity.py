"""Imported before the extension, so that its OpenMP runtime starts with all the places' CPUs.

Under OMP_PROC_BIND or OMP_PLACES, an OpenMP runtime pins the thread that starts it. If NumPy's or
PyTorch's has done so, the one that the wheel bundles would take that one CPU for the whole machine.
"""

import contextlib
import ctypes
import importlib
import os
import re
from pathlib import Path


def _cpus_in_places(runtime: ctypes.CDLL) -> set[int]:
    found: set[int] = set()
    for place in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        found.update(cpus)
    return found


def _cpus_of_other_runtimes() -> set[int]:
    if not {"OMP_PROC_BIND", "OMP_PLACES"} & os.environ.keys():
        return set()
    mapped = Path("/proc/self/maps").read_bytes()
    found: set[int] = set()
    for path in set(re.findall(rb" (/(?:.*/)?lib[gi]?omp5?[-.][^/\n]*)$", mapped, re.MULTILINE)):
        with contextlib.suppress(OSError, AttributeError):  # Deleted since, or without places.
            found |= _cpus_in_places(ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD))
    return found


def _load_extension() -> None:
    placed, pinned = _cpus_of_other_runtimes(), os.sched_getaffinity(0)
    if placed <= pinned:
        return
    os.sched_setaffinity(0, placed)
    try:
        importlib.import_module("castfuse._core")
    finally:
        os.sched_setaffinity(0, pinned)


_load_extension()
