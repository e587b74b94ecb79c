#!/usr/bin/env python3
"""Measures how often the regression gate is right, at a threshold of 10%, on a transformer encoder
that it makes. Needs onnx, and the Python package.

baseline    No change, against a baseline; half of the runs beside a busy core. None may fail.
paired      No change, turn by turn; half beside a busy core. None may fail, and at most one in ten
            may be inconclusive.
arithmetic  15% more arithmetic, against a baseline, beside a busy core. All must fail, and name it.
unfused     Fusion off, against a baseline. All must fail, and name a lost fusion.
slower      The same plan, held up for 25% of each run, turn by turn. 19 in 20 must fail.
isa         The same plan on the lowest instruction set, turn by turn. 19 in 20 must fail.

Exits with 1 if a trial falls short. It takes minutes and an idle machine, so it is not part of CI.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array

import castfuse

LAYERS, TOKENS, WIDTH, HEADS = 4, 32, 256, 4
HIDDEN, WIDER_HIDDEN = 1024, 1264  # Of the feed-forward block. The wider does 15% more in all.
RUNS_PER_BASELINE = 5
Comparison = dict[str, Any]


def write_encoder(path: Path, hidden: int) -> Path:
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def op(kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(nodes)}"
        nodes.append(make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(values: Any, dtype: type = np.float32) -> str:
        weights.append(from_array(np.asarray(values, dtype), f"weight{len(weights)}"))
        return weights[-1].name

    def dense(x: str, rows: int, columns: int) -> str:
        product = op("MatMul", x, constant(random.normal(0, rows**-0.5, (rows, columns))))
        return op("Add", product, constant(random.normal(0, 0.1, columns)))

    def heads(x: str, *order: int) -> str:
        shape = constant([TOKENS, HEADS, -1], np.int64)
        return op("Transpose", op("Reshape", dense(x, WIDTH, WIDTH), shape), perm=order)

    def add_and_norm(x: str, change: str) -> str:
        return op("LayerNormalization", op("Add", x, change), constant(np.ones(WIDTH)))

    x = "x"
    for _ in range(LAYERS):
        scores = op("MatMul", heads(x, 1, 0, 2), heads(x, 1, 2, 0))
        shares = op("Softmax", op("Mul", scores, constant((WIDTH / HEADS) ** -0.5)))
        mixed = op("Transpose", op("MatMul", shares, heads(x, 1, 0, 2)), perm=(1, 0, 2))
        joined = op("Reshape", mixed, constant([TOKENS, WIDTH], np.int64))
        x = add_and_norm(x, dense(joined, WIDTH, WIDTH))
        x = add_and_norm(x, dense(op("Gelu", dense(x, WIDTH, hidden)), hidden, WIDTH))
    first, last = (
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, [TOKENS, WIDTH]) for name in ("x", x)
    )
    graph = make_graph(nodes, "encoder", [first], [last], weights)
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 21)]), path)
    return path


@contextmanager
def busy_loop() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as loop:
        try:
            os.sched_setaffinity(loop.pid, {min(os.sched_getaffinity(0))})
            yield
        finally:
            loop.kill()


class Trials:
    """Each public method makes one comparison, and gets the number of the run."""

    def __init__(self, folder: Path, command: str, seconds: float) -> None:
        self.command, self.seconds = command, seconds
        self.model = write_encoder(folder / "encoder.onnx", HIDDEN)
        self.wider = write_encoder(folder / "wider.onnx", WIDER_HIDDEN)
        self.saved = folder / "baseline.json"
        self.feed = {"x": np.random.default_rng(1).normal(size=(TOKENS, WIDTH)).astype(np.float32)}

    def _bench(self, *arguments: str | Path, busy: bool = False) -> Comparison:
        command = [self.command, "bench", *arguments, f"--time={self.seconds}", "--format=json"]
        with busy_loop() if busy else nullcontext():
            done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode not in (0, 1):
            sys.exit(2)
        comparison: Comparison = json.loads(done.stdout)["rows"][0].get("comparison", {})
        if (comparison.get("verdict") == "regression") != (done.returncode == 1):
            sys.exit("the exit status does not follow the verdict")
        return comparison

    def _with_baseline(self, run: int, *arguments: str | Path, busy: bool) -> Comparison:
        if run % RUNS_PER_BASELINE == 0:
            self._bench(self.model, "--save", self.saved)
        return self._bench(*arguments, "--baseline", self.saved, busy=busy)

    def _in_turns(self, subject: Any, reference: Any) -> Comparison:
        report = castfuse.bench(subject, self.feed, against=reference, seconds=self.seconds)
        comparison: Comparison = report.rows[0]["comparison"]
        return comparison

    def baseline(self, run: int) -> Comparison:
        return self._with_baseline(run, self.model, busy=run % 2 == 1)

    def paired(self, run: int) -> Comparison:
        return self._bench(self.model, "--against", self.model, busy=run % 2 == 1)

    def arithmetic(self, run: int) -> Comparison:
        found = self._with_baseline(run, self.wider, busy=True)
        named = any(note.startswith("arithmetic: ") for note in found["notes"])
        return found if named else found | {"verdict": "the arithmetic is not named"}

    def unfused(self, run: int) -> Comparison:
        found = self._with_baseline(run, self.model, "--fusion=off", "--plan-only", busy=False)
        return found if found["lost_fusions"] else found | {"verdict": "no lost fusion is named"}

    def slower(self, run: int) -> Comparison:
        def held_up(share: float) -> Callable[[Any], None]:
            session = castfuse.InferenceSession(self.model)

            def call(feed: Any) -> None:
                start = perf_counter()
                session.run(None, feed)
                end = start + (perf_counter() - start) * (1 + share)
                while perf_counter() < end:
                    pass

            return call

        return self._in_turns(held_up(0.25), held_up(0))

    def isa(self, run: int) -> Comparison:
        options = castfuse.SessionOptions()
        options.isa = "baseline"
        lowest = castfuse.InferenceSession(self.model, options)
        found = self._in_turns(lowest, castfuse.InferenceSession(self.model))
        return found if found["plan"] == "ok" else found | {"verdict": "the plan differs"}


# For each trial: its runs, and the least and the most share of them that may have each verdict.
TARGETS: dict[str, tuple[int, dict[str, tuple[float, float]]]] = {
    "baseline": (100, {"regression": (0, 0)}),
    "paired": (100, {"regression": (0, 0), "inconclusive": (0, 0.1)}),
    "arithmetic": (20, {"regression": (1, 1)}),
    "unfused": (20, {"regression": (1, 1)}),
    "slower": (20, {"regression": (0.95, 1)}),
    "isa": (20, {"regression": (0.95, 1)}),
}


def holds(name: str, trials: Trials, options: argparse.Namespace) -> bool:
    runs, shares = options.runs or TARGETS[name][0], TARGETS[name][1]
    verdicts: Counter[str] = Counter()
    start = perf_counter()
    for run in range(runs):
        comparison = getattr(trials, name)(run)
        verdicts[comparison["verdict"]] += 1
        if options.verbose:
            print(
                name, comparison["verdict"], comparison.get("ratio", ""), *comparison["notes"][:2]
            )
    met = all(least <= verdicts[key] / runs <= most for key, (least, most) in shares.items())
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{name}: {counts} ({perf_counter() - start:.0f} s)", "" if met else "FALLS SHORT")
    sys.stdout.flush()
    return met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--runs", type=int, help="comparisons in each trial, in place of 100 or 20")
    parser.add_argument("--time", type=float, default=0.15, help="seconds for each measurement")
    parser.add_argument("--command", default=Path(__file__).resolve().parents[1] / "build/castfuse")
    parser.add_argument("--verbose", action="store_true", help="print every comparison")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder), options.command, options.time)
        results = [holds(name, trials, options) for name in options.trials]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
