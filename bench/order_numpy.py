#!/usr/bin/env python3
"""Sets NumPy beside the suite's order/ rows. Exits with 1 if castfuse is slower on any.

The two take turns, a row at a time, on data of the same kind. NumPy gets its fastest spelling: its
argsort need not be stable, and where it can it writes into memory that is already mapped.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
SIDE = 1024
DTYPES = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64"}
Array = NDArray[Any]


def numpy_work(work: str, dtype: np.dtype[Any]) -> Callable[[], object]:
    random = np.random.default_rng(1)
    x: Array
    if dtype.kind == "f":
        x = random.random(SIDE * SIDE, dtype=dtype)
    else:
        x = np.frombuffer(random.bytes(SIDE * SIDE * dtype.itemsize), dtype).copy()
    square, out = x.reshape(SIDE, SIDE), np.zeros_like(x)
    square_out = out.reshape(SIDE, SIDE)
    indices, rows = random.integers(x.size, size=x.size), random.integers(SIDE, size=SIDE)

    def sort(values: Array, into: Array) -> None:
        np.copyto(into, values)
        into.sort()

    def top(values: Array, into: Array, k: int) -> Array:
        np.copyto(into, values)
        into.partition(-k)
        return np.sort(into[..., -k:])[..., ::-1]

    works: dict[str, Callable[[], object]] = {
        "sort": lambda: sort(x, out),
        "sort-rows": lambda: sort(square, square_out),
        "argsort": x.argsort,
        "top-10": lambda: top(x, out, 10),
        "top-1000": lambda: top(x, out, 1000),
        "top-10-rows": lambda: top(square, square_out, 10),
        "cumsum": lambda: x.cumsum(dtype=dtype, out=out),
        "cumsum-columns": lambda: square.cumsum(0, dtype=dtype, out=square_out),
        "gather": lambda: x.take(indices),
        "select-rows": lambda: square.take(rows, 0),
        "transpose": lambda: np.copyto(square_out, square.T),
    }
    return works[work]


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="the start of a row's name")
    parser.add_argument("--bench", type=Path, default=ROOT / "build" / "castfuse-bench")
    parser.add_argument("--time", type=float, default=0.2, help="seconds for each side of a row")
    options = parser.parse_args()

    def suite(*arguments: str) -> str:
        return subprocess.check_output([options.bench, *arguments], text=True)

    print(f"{'row':26}{'castfuse':>12}{'NumPy ' + np.__version__:>14}{'speed-up':>10}")
    slower = False
    for name in suite("--list", f"^order/{options.filter}").split():
        report = json.loads(suite(f"^{name}$", "--time", f"{options.time}s", "--format", "json"))
        ours = report["rows"][0]["seconds"]["value"]
        _, work, dtype = name.split("/")
        theirs = median_seconds(numpy_work(work, np.dtype(DTYPES[dtype])), options.time)
        slower |= ours > theirs
        print(f"{name:26}{ours * 1e3:9.2f} ms{theirs * 1e3:11.2f} ms{theirs / ours:10.2f}")
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
