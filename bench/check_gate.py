#!/usr/bin/env python3
"""Measures how often the regression gate is right, on small models that it makes. Needs onnx.

quiet, busy  A model against its own baseline, alone and beside a busy loop on one core.
unfused      The same under CASTFUSE_FUSION=0, which must fail and name the lost fusion.
slower       A model with the same plan metrics and 30% more arithmetic, which must fail.

Exits with 1 on more than 1 false alarm in 40, any unfused run that passes, or fewer than 18 slower
runs caught in 20. It takes a quiet machine, so it is not part of CI.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

TRIALS = ("quiet", "busy", "unfused", "slower")
DEPTH = 20
RUNS_PER_BASELINE = 5


def write_model(path: Path, depth: int) -> None:
    """f16 in, `depth` tanh in f32, f16 out: one kernel, whose time goes with the depth."""
    half = onnx.TensorProto.FLOAT16
    nodes = [make_node("Cast", ["x"], ["t0"], "widen", to=onnx.TensorProto.FLOAT)]
    nodes += [make_node("Tanh", [f"t{i}"], [f"t{i + 1}"], f"tanh{i}") for i in range(depth)]
    nodes += [make_node("Cast", [f"t{depth}"], ["y"], "narrow", to=half)]
    x, y = (make_tensor_value_info(name, half, [256, 256]) for name in "xy")
    onnx.save(
        make_model(make_graph(nodes, "gate", [x], [y]), opset_imports=[make_opsetid("", 21)]), path
    )


@contextmanager
def busy_loop() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as loop:
        try:
            os.sched_setaffinity(loop.pid, {min(os.sched_getaffinity(0))})
            yield
        finally:
            loop.kill()


def bench(options: argparse.Namespace, *arguments: str | Path, fusion: str = "1") -> dict[str, Any]:
    """The row's comparison, if it has one."""
    command = [options.command, "bench", *arguments, "--time", options.time, "--format", "json"]
    done = subprocess.run(
        command, env=os.environ | {"CASTFUSE_FUSION": fusion}, stdout=subprocess.PIPE, check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(2)
    comparison: dict[str, Any] = json.loads(done.stdout)["rows"][0].get("comparison", {})
    if (comparison.get("verdict") == "regression") != (done.returncode == 1):
        sys.exit("the exit status does not follow the verdict")
    return comparison


def outcome(trial: str, comparison: dict[str, Any]) -> str:
    lost = [name for fusion in comparison["lost_fusions"] for name in fusion["nodes"]]
    if trial == "unfused" and not {"widen", "tanh0", "narrow"} <= set(lost):
        return "the lost fusion is not named"
    if trial == "slower" and comparison["plan"] != "ok":
        return "the plan differs"
    return str(comparison["verdict"])


def run_trial(trial: str, folder: Path, options: argparse.Namespace) -> Counter[str]:
    model, subject, baseline = (folder / name for name in ("a.onnx", "b.onnx", "baseline.json"))
    write_model(model, DEPTH)
    write_model(subject, DEPTH * 13 // 10 if trial == "slower" else DEPTH)
    outcomes: Counter[str] = Counter()
    for run in range(options.runs):
        if run % RUNS_PER_BASELINE == 0:
            bench(options, model, "--save", baseline)
        with busy_loop() if trial == "busy" else nullcontext():
            fusion = "0" if trial == "unfused" else "1"
            comparison = bench(options, subject, "--baseline", baseline, fusion=fusion)
        outcomes[outcome(trial, comparison)] += 1
        if options.verbose:
            print(
                trial, comparison["verdict"], comparison.get("ratio", ""), *comparison["notes"][:1]
            )
    print(f"{trial}: " + ", ".join(f"{count} {name}" for name, count in outcomes.most_common()))
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--runs", type=int, default=20, help="comparisons in each trial")
    parser.add_argument("--time", default="1s", help="for each measurement")
    parser.add_argument("--command", default=Path(__file__).resolve().parents[1] / "build/castfuse")
    parser.add_argument("--verbose", action="store_true", help="print every comparison")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        alarms = {
            trial: run_trial(trial, Path(folder), options)["regression"] for trial in options.trials
        }
    false_alarms = [alarms[trial] for trial in ("quiet", "busy") if trial in alarms]
    holds = (
        40 * sum(false_alarms) <= options.runs * len(false_alarms)
        and alarms.get("unfused", options.runs) == options.runs
        and 20 * alarms.get("slower", options.runs) >= 18 * options.runs
    )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
