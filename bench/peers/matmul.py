"""Times f32 matrix products in castfuse and ONNX Runtime, turn by turn.

Run it from the project's root, as `python -m bench.peers.matmul [MxNxK ...]`. A square product has
two inputs; in any other, the right operand is a weight, which both engines may pack.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import onnx

ENGINES = ("castfuse", "onnxruntime")
SHAPES = (
    *("128x128x128", "512x512x512", "1024x1024x1024"),
    *("1x4096x4096", "16x3072x768", "128x768x3072", "197x768x192", "1024x1536x384"),
)
# Longer than castfuse's threads spin for after a product, under either OpenMP runtime.
SETTLING_SECONDS = 0.25


def parse_shape(text: str) -> tuple[int, int, int]:
    m, n, k = map(int, text.split("x"))
    return m, n, k


def prepare(shape: tuple[int, int, int], threads: int) -> list[Callable[[], Any]]:
    m, n, k = shape
    random = np.random.default_rng(0)
    feeds = {
        "a": random.standard_normal((m, k), np.float32),
        "b": random.standard_normal((k, n), np.float32),
    }
    model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 21)])
    graph, f32 = model.graph, onnx.TensorProto.FLOAT
    graph.name = "matmul"
    if not m == n == k:
        graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop("b"), "b"))
    graph.input.extend(onnx.helper.make_tensor_value_info(x, f32, feeds[x].shape) for x in feeds)
    graph.output.append(onnx.helper.make_tensor_value_info("c", f32, (m, n)))
    graph.node.append(onnx.helper.make_node("MatMul", ["a", "b"], ["c"]))

    def call_of(engine: str) -> Callable[[], Any]:
        runtime = import_module(engine)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        session = runtime.InferenceSession(model.SerializeToString(), options)
        return lambda: session.run(None, feeds)[0]

    return [call_of(engine) for engine in ENGINES]


def median_seconds(call: Callable[[], Any], budget: float) -> float:
    time.sleep(SETTLING_SECONDS)
    times: list[float] = []
    while sum(times) < budget or len(times) < 5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.matmul", description=__doc__)
    parser.add_argument("shapes", nargs="*", type=parse_shape, metavar="MxNxK")
    parser.add_argument("--rounds", type=int, default=7, help="the median counts")
    parser.add_argument("--time", type=float, default=0.1, help="seconds for a case in a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    print(f"{'GFLOP/s':16}", *(f"{engine:>12}" for engine in ENGINES), " speed-up")
    for shape in options.shapes or map(parse_shape, SHAPES):
        name, calls = "x".join(map(str, shape)), prepare(shape, options.threads)
        if not np.allclose(calls[0](), calls[1](), rtol=1e-3, atol=1e-3):
            sys.exit(f"{name}: the engines disagree")
        rounds = [[median_seconds(c, options.time) for c in calls] for _ in range(options.rounds)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        # Neighbours in time run at the same clock and load, so the ratio is taken round by round.
        speedup = statistics.median(peer / subject for subject, peer in rounds)
        work = 2e-9 * float(np.prod(shape))
        print(f"{name:16} {work / ours:12.1f} {work / theirs:12.1f} {speedup:9.2f}", flush=True)


if __name__ == "__main__":
    main()
