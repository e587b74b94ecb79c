"""Times whole models in castfuse and ONNX Runtime: python -m bench.peers.models FOLDER...

A folder holds model.onnx and test_data_set_N/input_K.pb. Each engine runs in a fresh process, and
the best of several rounds counts.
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

import onnx

from .worker import typical_seconds

ENGINES = ("castfuse", "onnxruntime")


def memory_megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else 0


def measure(engine: str, folder: Path, threads: int) -> dict[str, float]:
    data_sets = {}
    for data_set in sorted(folder.glob("test_data_set_*")):
        tensors = (onnx.load_tensor(str(path)) for path in data_set.glob("input_*.pb"))
        data_sets[data_set.name] = {t.name: onnx.numpy_helper.to_array(t) for t in tensors}
    runtime = importlib.import_module(engine)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads

    resident, start = memory_megabytes("VmRSS"), perf_counter()
    session = runtime.InferenceSession(str(folder / "model.onnx"), options)
    session.run(None, next(iter(data_sets.values())))
    figures = {"load, ms": (perf_counter() - start) * 1e3}
    for name, feeds in data_sets.items():
        figures[f"{name}, ms"] = typical_seconds(partial(session.run, None, feeds), 0.4) * 1e3
    figures["memory, MB"] = memory_megabytes("VmHWM") - resident
    return figures


def compare(folder: Path, threads: int, rounds: int) -> None:
    best: dict[str, dict[str, float]] = {}
    for engine in ENGINES * rounds:
        command = [sys.executable, "-m", "bench.peers.models", str(folder), "--engine", engine]
        child = subprocess.run([*command, "--threads", str(threads)], capture_output=True)
        if child.returncode:
            print(f"{engine}: {child.stderr.decode().splitlines()[-1:]}", file=sys.stderr)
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
