"""Times one engine, in a process of its own so that no other's threads or allocator get in the way.

Arguments: ENGINE THREADS SECONDS CHAIN/SIZE... It prints a line of JSON for each case.
"""

import json
import os
import statistics
import sys
from collections.abc import Callable
from time import perf_counter

import numpy as np

from .chains import CHAINS, SIZES, inputs_for
from .engines import ENGINES, Prepared

FEWEST_CALLS = 5


def check(prepared: Prepared, reference: Prepared) -> None:
    """Allows two units in the last place of the narrowest float, as engines round differently."""
    for got, want in zip(prepared.fetch(prepared.run()), reference.run(), strict=True):
        slack = 2**-7 if want.dtype.name == "bfloat16" else 2**-9
        got, want = np.asarray(got, np.float32), np.asarray(want, np.float32)
        if got.shape != want.shape or not np.allclose(got, want, rtol=slack, atol=1e-5):
            raise ArithmeticError("the result is not NumPy's")


def typical_seconds(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while (start := perf_counter()) < deadline or len(times) < FEWEST_CALLS:
        run()
        times.append(perf_counter() - start)
    return statistics.median(times)


def time_case(engine: str, case: str, threads: int, seconds: float) -> float:
    name, size = case.split("/")
    inputs = inputs_for(CHAINS[name], SIZES[size])
    prepared = ENGINES[engine].prepare(CHAINS[name], inputs, threads)
    check(prepared, ENGINES["numpy"].prepare(CHAINS[name], inputs, threads))
    return typical_seconds(prepared.run, seconds)


def main(engine: str, threads: str, seconds: str, *cases: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
    for case in cases:
        outcome: dict[str, object]
        try:
            outcome = {"seconds": time_case(engine, case, int(threads), float(seconds))}
        except ImportError as error:
            sys.exit(f"{engine} cannot be loaded: {error}")
        except Exception as error:  # Each engine refuses a dtype with an error of its own.
            outcome = {"refused": " ".join(str(error).split())[:200]}
        print(json.dumps({"case": case, **outcome}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
