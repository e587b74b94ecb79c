"""Times whole models in castfuse and ONNX Runtime: python -m bench.peers.models FOLDER...

A folder holds model.onnx and test_data_set_N/{input,output}_K.pb. Each engine runs in a fresh
process, and the best of several rounds counts.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from .sessions import ENGINES, open_session, read_tensors
from .worker import typical_seconds


def memory_megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else 0


def check(session: Any, data_set: Path) -> None:
    """Loose enough for 4-bit weights: this only keeps a wrong answer from being timed."""
    for name, expected in read_tensors(data_set, "output").items():
        (result,) = session.run([name], read_tensors(data_set, "input"))
        got, want = (x.astype(np.float64).ravel() for x in (result, expected))
        if not got @ want >= 0.9 * np.linalg.norm(got) * np.linalg.norm(want):
            sys.exit(f"{name} is not as expected in {data_set}")


def measure(engine: str, folder: Path, threads: int) -> dict[str, float]:
    data_sets = sorted(folder.glob("test_data_set_*"))
    feeds = [read_tensors(data_set, "input") for data_set in data_sets]
    importlib.import_module(engine)

    resident, start = memory_megabytes("VmRSS"), perf_counter()
    session = open_session(engine, folder / "model.onnx", threads)
    session.run(None, feeds[0])
    figures = {"load, ms": (perf_counter() - start) * 1e3}
    for data_set, inputs in zip(data_sets, feeds, strict=True):
        seconds = typical_seconds(partial(session.run, None, inputs), 0.4)
        figures[f"{data_set.name}, ms"] = seconds * 1e3
    figures["memory, MB"] = memory_megabytes("VmHWM") - resident
    check(session, data_sets[0])
    return figures


def compare(folder: Path, threads: int, rounds: int) -> None:
    best: dict[str, dict[str, float]] = {}
    for engine in ENGINES * rounds:
        command = [sys.executable, "-m", "bench.peers.models", str(folder), "--engine", engine]
        child = subprocess.run([*command, "--threads", str(threads)], capture_output=True)
        if child.returncode:
            print(f"{engine}: {child.stderr.decode().strip().splitlines()[-1:]}", file=sys.stderr)
            continue
        for name, figure in json.loads(child.stdout).items():
            row = best.setdefault(name, {})
            row[engine] = min(figure, row.get(engine, figure))
    for name, row in best.items():
        cells = [f"{row[engine]:12.2f}" if engine in row else f"{'-':>12}" for engine in ENGINES]
        ratio = f"{row[ENGINES[1]] / row[ENGINES[0]]:6.2f}" if len(row) == len(ENGINES) else ""
        print(f"{folder.name + ' ' + name:40}", *cells, ratio, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.models", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", choices=ENGINES, help="measure only this one, once, as JSON")
    options = parser.parse_args()
    if options.engine:
        print(json.dumps(measure(options.engine, options.folders[0], options.threads)))
        return
    print(f"{'':40}", *(f"{engine:>12}" for engine in ENGINES), " ratio")
    for folder in options.folders:
        compare(folder, options.threads, options.rounds)


if __name__ == "__main__":
    main()
