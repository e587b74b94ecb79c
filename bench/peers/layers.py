"""Times single layers in castfuse and ONNX Runtime, alternately.

Run it from the project's root, as `python -m bench.peers.layers [PATTERN]`.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .sessions import ENGINES, Feeds, open_session, time_by_turns

Layer = tuple[bytes, Feeds]
random = np.random.default_rng(0)


def normal(*shape: int) -> NDArray[np.float32]:
    return random.standard_normal(shape, np.float32)


def one_node(op: str, inputs: list[NDArray[Any]], fed: int = 1, **attributes: Any) -> Layer:
    """The first `fed` inputs come with each run. The rest are weights, which an engine may pack."""
    named = {f"x{index}": array for index, array in enumerate(inputs)}
    feeds = dict(list(named.items())[:fed])
    dtype = onnx.helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, list(named), ["y"], **attributes)],
        op,
        [onnx.helper.make_tensor_value_info(name, dtype, x.shape) for name, x in feeds.items()],
        [onnx.helper.make_tensor_value_info("y", dtype, None)],
        [onnx.numpy_helper.from_array(x, name) for name, x in named.items() if name not in feeds],
    )
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    return model.SerializeToString(), feeds


def matmul(m: int, n: int, k: int) -> Layer:
    """A square product has two inputs. In any other, the right operand is a weight."""
    return one_node("MatMul", [normal(m, k), normal(k, n)], fed=2 if m == n == k else 1)


def matmul_4bit(m: int, n: int, k: int) -> Layer:
    """In blocks of 32, with the activations rounded to 8 bits."""
    codes = random.integers(0, 256, (n, k // 32, 16), np.uint8)
    inputs = [normal(m, k), codes, normal(n, k // 32) / k]
    return one_node(
        "MatMulNBits", inputs, domain="com.microsoft", K=k, N=n, block_size=32, accuracy_level=4
    )


def depthwise(channels: int, side: int, stride: int) -> Layer:
    inputs = [normal(1, channels, side, side), normal(channels, 1, 3, 3)]
    return one_node("Conv", inputs, group=channels, pads=[1] * 4, strides=[stride] * 2)


def quantized_conv(channels: int, side: int) -> Layer:
    x = random.integers(0, 256, (1, channels, side, side), np.uint8)
    # Without VNNI, ONNX Runtime's sums saturate on weights of more than 7 bits.
    w = random.integers(-64, 64, (channels, channels, 3, 3), np.int8)
    scale, middle = np.array(0.02, np.float32), np.array(128, np.uint8)
    inputs = [x, scale, middle, w, scale, np.array(0, np.int8), np.array(1, np.float32), middle]
    return one_node("QLinearConv", inputs, pads=[1] * 4)


def lstm(steps: int, width: int) -> Layer:
    weights = [normal(1, 4 * width, width) / width for _ in range(2)]
    return one_node("LSTM", [normal(steps, 1, width), *weights], hidden_size=width)


SIZES: dict[Callable[..., Layer], list[tuple[int, ...]]] = {
    matmul: [
        *((side, side, side) for side in (128, 512, 1024)),
        *((1, 4096, 4096), (16, 3072, 768), (128, 768, 3072), (197, 768, 192), (1024, 1536, 384)),
    ],
    matmul_4bit: [(1, 8192, 2048), (512, 8192, 2048)],
    depthwise: [(32, 112, 1), (144, 56, 2), (384, 14, 1)],
    quantized_conv: [(64, 56), (256, 14)],
    lstm: [(64, 128), (64, 512)],
}
LAYERS = {
    f"{make.__name__}/{'x'.join(map(str, size))}": partial(make, *size)
    for make, sizes in SIZES.items()
    for size in sizes
}


def agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    slack = 1e-3 if ours.dtype.kind == "f" else 1
    return np.allclose(ours.astype(float), theirs.astype(float), rtol=1e-3, atol=slack)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.layers", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="picks layers by name")
    parser.add_argument("--rounds", type=int, default=7, help="the median counts")
    parser.add_argument("--time", type=float, default=0.1, help="seconds for a case in a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    print(f"{'microseconds':26}", *(f"{engine:>12}" for engine in ENGINES), " speed-up")
    for name in filter(re.compile(options.pattern).search, LAYERS):
        model, feeds = LAYERS[name]()
        calls = [partial(open_session(e, model, options.threads).run, None, feeds) for e in ENGINES]
        if not agree(calls[0]()[0], calls[1]()[0]):
            sys.exit(f"{name}: the engines disagree")
        ours, theirs, speedup = time_by_turns(calls, options.rounds, options.time)
        print(f"{name:26} {ours * 1e6:12.1f} {theirs * 1e6:12.1f} {speedup:9.2f}", flush=True)


if __name__ == "__main__":
    main()
