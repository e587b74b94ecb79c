"""What the sweep times: one op, on operands of given shapes and dtypes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import castfuse as cf


@dataclass(frozen=True)
class Operand:
    """Uniform values from `low` to `high`. A weight is a constant of the function."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = 0.1
    high: float = 0.9
    weight: bool = False

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __str__(self) -> str:
        dtype = self.dtype.replace("float", "f").replace("uint", "u").replace("int", "i")
        return f"{dtype}[{','.join(map(str, self.shape))}]"


def x(*shape: int, dtype: str = "float32", weight: bool = False) -> Operand:
    """Return an operand whose values suit nearly every op."""
    if "float" in dtype:
        return Operand(shape, dtype, weight=weight)
    return Operand(shape, dtype, *((0, 2) if dtype == "bool" else (1, 8)), weight)


def w(*shape: int, dtype: str = "float32") -> Operand:
    return x(*shape, dtype=dtype, weight=True)


def below(high: int, *shape: int, dtype: str = "int64") -> Operand:
    return Operand(shape, dtype, 0, high)


@lru_cache(32)
def values_of(operand: Operand, position: int) -> NDArray[Any]:
    values = np.random.default_rng(position).uniform(operand.low, operand.high, operand.shape)
    return (values if "float" in operand.dtype else np.floor(values)).astype(operand.dtype)


class Case:
    """A call of `castfuse.<op>`, or of `body` where the op's arguments need arranging.

    `work` is the f32 multiply-adds, or operations as cheap, that a good method takes. `reads` is
    the share of the first operand that the op has to read.
    """

    def __init__(
        self,
        op: str,
        *arguments: Any,
        work: float = 0,
        reads: float = 1,
        body: Callable[..., Any] | None = None,
        label: str = "",
        **keywords: Any,
    ) -> None:
        self.op, self.arguments, self.keywords = op, arguments, keywords
        self.body = body or getattr(cf, op)
        self.work, self.reads = work, reads
        words = [op, label, *map(str, arguments), *(f"{k}={v}" for k, v in keywords.items())]
        self.name = " ".join(word.replace(" ", "") for word in words if word)

    def prepare(self, device: cf.Device) -> tuple[Callable[[], Any], float]:
        """Return a call that has already been planned, and the bytes that it must move."""
        fixed, fed, sizes = list(self.arguments), {}, []
        for i, operand in enumerate(self.arguments):
            if isinstance(operand, Operand):
                values = values_of(operand, i)
                sizes.append(values.nbytes)
                fixed[i] = cf.array(values, device=device)
                if not operand.weight:
                    fed[i] = fixed[i]
        places, inputs = list(fed), list(fed.values())

        def apply(*tensors: cf.Tensor) -> Any:
            given = dict(zip(places, tensors, strict=True))
            return self.body(*(given.get(i, a) for i, a in enumerate(fixed)), **self.keywords)

        run = apply if self.op in EVALUATE_THEIR_OPERANDS else cf.function(apply)

        def call() -> Any:
            result = run(*inputs)
            return np.asarray(result) if run is apply else result

        result = call()
        parts = result if isinstance(result, tuple) else (result,)
        written = sum(part.size * part.dtype.itemsize for part in parts if part is not None)
        return call, sizes[0] * self.reads + sum(sizes[1:]) + written


# These cannot be part of a function, so their times include recording.
EVALUATE_THEIR_OPERANDS = {"non_max_suppression", "roi_align", "roi_max_pool"}
