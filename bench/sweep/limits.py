"""How fast one core of this machine can be, measured as the cases are."""

from collections.abc import Callable
from functools import partial
from math import inf
from time import perf_counter

import numpy as np

import castfuse as cf

from .case import Case, w, x

COPIED_BYTES = [1 << power for power in range(12, 27)]
SQUARE = 384


def least_seconds(call: Callable[[], object], seconds: float) -> float:
    """Return the shortest of at least two calls: noise only ever adds time."""
    least, calls, end = inf, 0, perf_counter() + seconds
    while (start := perf_counter()) < end or calls < 2:
        call()
        least, calls = min(least, perf_counter() - start), calls + 1
    return least


class Limits:
    """The times of an empty call, of copies of each size, and of a large product."""

    def __init__(self, device: cf.Device) -> None:
        source, target = np.ones((2, COPIED_BYTES[-1] // 2), np.uint8)
        self._probes: list[Callable[[], object]] = [
            Case("negative", x(1)).prepare(device)[0],
            Case("matmul", x(SQUARE, SQUARE), w(SQUARE, SQUARE)).prepare(device)[0],
            *(partial(np.copyto, target[: n // 2], source[: n // 2]) for n in COPIED_BYTES),
        ]
        self._least = [inf] * len(self._probes)

    def measure(self) -> None:
        self._least = [
            min(least, least_seconds(probe, 0.02))
            for least, probe in zip(self._least, self._probes, strict=True)
        ]

    def seconds(self, moved: float, work: float) -> float:
        """Return the time of a call that reads and writes `moved` bytes, and does `work`."""
        call, product, *copies = self._least
        return call + max(float(np.interp(moved, COPIED_BYTES, copies)), work * product / SQUARE**3)

    def __str__(self) -> str:
        call, product, *copies = self._least
        rates = [n / seconds / 1e9 for n, seconds in zip(COPIED_BYTES, copies, strict=True)]
        return (
            f"A call takes {call * 1e6:.1f} us. Copies move {max(rates):.0f} GB/s at best, and "
            f"{rates[-1]:.0f} in memory. A product does {SQUARE**3 / product / 1e9:.0f} GMAC/s."
        )
