"""What the benchmarks of ONNX models share: sessions, test data, and alternate timing."""

import statistics
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from .worker import typical_seconds

ENGINES = ("castfuse", "onnxruntime")
Feeds = dict[str, NDArray[Any]]
# Longer than castfuse's threads spin for after a run, under either OpenMP runtime.
SETTLING_SECONDS = 0.25


def open_session(engine: str, model: Path | bytes, threads: int) -> Any:
    runtime = import_module(engine)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(model if isinstance(model, bytes) else str(model), options)


def read_tensors(data_set: Path, kind: str) -> Feeds:
    """The files input_N.pb or output_N.pb of a folder in the layout of ONNX's tests, by name."""
    tensors = (onnx.load_tensor(str(path)) for path in sorted(data_set.glob(f"{kind}_*.pb")))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


def time_by_turns(
    calls: Sequence[Callable[[], object]], rounds: int, seconds: float
) -> tuple[float, float, float]:
    """The seconds that each of two calls takes, and the second's over the first's."""

    def time_one(call: Callable[[], object]) -> float:
        time.sleep(SETTLING_SECONDS)
        return typical_seconds(call, seconds)

    times = [[time_one(call) for call in calls] for _ in range(rounds)]
    first, second = map(statistics.median, zip(*times, strict=True))
    # Neighbours in time run at the same clock and load, so the ratio is taken round by round.
    return first, second, statistics.median(b / a for a, b in times)
