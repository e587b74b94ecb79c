"""The chains. Each is written once against `k`, which every engine supplies in its own terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Results = tuple[Any, ...]

COLUMNS = 1024
SIZES = {"4K": 2**12, "256K": 2**18, "16M": 2**24}


class Chain(NamedTuple):
    compute: Callable[..., Results]
    matrices: list[str]
    """The dtype of each full-size input."""
    rows: list[str]
    """The dtype of each input that is one row, broadcast. These come last."""


CHAINS: dict[str, Chain] = {}


def dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def chain(matrices: str, rows: str = "") -> Callable[[Callable[..., Results]], None]:
    def register(compute: Callable[..., Results]) -> None:
        CHAINS[compute.__name__] = Chain(compute, matrices.split(), rows.split())

    return register


def inputs_for(subject: Chain, elements: int) -> list[Array]:
    random = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        is_row = len(shape) == 1
        if "int" in name:
            return random.integers(2 if is_row else 120, size=shape).astype(name)
        values = random.random(shape) + 0.5 if is_row else random.standard_normal(shape)
        return values.astype(dtype(name))

    matrices = [draw(name, (elements // COLUMNS, COLUMNS)) for name in subject.matrices]
    return matrices + [draw(name, (COLUMNS,)) for name in subject.rows]


@chain("uint8", rows="float32 float32")
def normalize(k: Any, image: Any, centre: Any, gain: Any) -> Results:
    unit = k.to(image, "float32") * (1 / 255)
    return (k.to((unit - centre) * gain, "float16"),)


@chain("float16", rows="float32")
def bias_gelu(k: Any, activations: Any, bias: Any) -> Results:
    h = k.to(activations, "float32") + bias
    inner = (h + h * h * h * 0.044715) * 0.7978846
    return (k.to(h * 0.5 * (k.tanh(inner) + 1.0), "float16"),)


@chain("bfloat16 bfloat16")
def swiglu(k: Any, gate: Any, value: Any) -> Results:
    gate, value = k.to(gate, "float32"), k.to(value, "float32")
    return (k.to(gate * k.sigmoid(gate) * value, "bfloat16"),)


@chain("int32", rows="float32")
def requantize(k: Any, sums: Any, step: Any) -> Results:
    level = k.round(k.to(sums, "float32") * step) + 3.0
    return (k.to(k.clip(level, 0.0, 255.0), "uint8"),)


@chain("int8")
def cast_ladder(k: Any, x: Any) -> Results:
    for rung in ("int32", "float32", "float64", "float32"):
        x = k.to(x, rung)
    return (k.to(k.to(x * 0.125, "float32"), "float16"),)


@chain("float16 float32 float32 float32")
def adam(k: Any, gradient: Any, momentum: Any, root: Any, weights: Any) -> Results:
    gradient = k.to(gradient, "float32")
    momentum = momentum * 0.9 + gradient * 0.1
    variance = root * root * 0.999 + gradient * gradient * 0.001
    weights = weights - momentum * 0.001 / (k.sqrt(variance) + 1e-8)
    return momentum, variance, weights, k.to(weights, "float16")


@chain("float16 float16", rows="float32")
def add_rmsnorm(k: Any, update: Any, stream: Any, gain: Any) -> Results:
    h = k.to(update, "float32") + k.to(stream, "float32")
    return (k.to(h / k.sqrt(k.mean(h * h) + 1e-5) * gain, "float16"),)


@chain("float16", rows="int64")
def masked_softmax(k: Any, logits: Any, keep: Any) -> Results:
    bias = (k.to(keep, "float32") - 1.0) * 10000.0
    return (k.to(k.softmax(k.to(logits, "float32") * 0.125 + bias), "float16"),)
