#!/usr/bin/env python3
"""Times two threads against one, beside a busy process.

It keeps to two cores, and runs a loop on one of them. A stall is rare and long, so the figure is a
mean and not a median. Exits with 1 if two threads take over twice the time of one.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

from check_gate import busy_loop
from peers.layers import LAYERS
from peers.sessions import open_session, read_tensors

SHORT_RUNS = ("matmul/128x128x128", "matmul/197x768x192")


def mean_seconds(call: Callable[[], object], seconds: float) -> float:
    call()
    start, calls = perf_counter(), 0
    while (elapsed := perf_counter() - start) < seconds:
        call()
        calls += 1
    return elapsed / calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="models, besides two short products")
    parser.add_argument("--time", type=float, default=2, help="seconds for each thread count")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    cases = {name: LAYERS[name]() for name in SHORT_RUNS}
    for folder in options.folders:
        feeds = read_tensors(folder / "test_data_set_0", "input")
        cases[folder.name] = (folder / "model.onnx").read_bytes(), feeds

    print(f"{'milliseconds':24} {'one thread':>12} {'two threads':>12}  ratio")
    worst = 0.0
    with busy_loop():
        for name, (model, feeds) in cases.items():
            sessions = [open_session("castfuse", model, threads) for threads in (1, 2)]
            one, two = (mean_seconds(partial(s.run, None, feeds), options.time) for s in sessions)
            print(f"{name:24} {one * 1e3:12.3f} {two * 1e3:12.3f} {two / one:6.2f}", flush=True)
            worst = max(worst, two / one)
    return int(worst > 2)


if __name__ == "__main__":
    sys.exit(main())
