"""Measures what a new cache length costs a decoder: python -m bench.peers.decoding FOLDER

FOLDER is a decoder from bench.peers.export. Each step at a length that the session has never seen
takes turns with a step at one fixed length, whose plan is kept.
"""

import argparse
import statistics
from pathlib import Path
from time import perf_counter

import numpy as np

from .sessions import ENGINES, Feeds, open_session, read_tensors

STEPS = 64


def at_length(sample: Feeds, length: int) -> Feeds:
    """The sample's inputs for one new token, with `length` before it."""
    feeds = sample | {
        "attention_mask": np.ones((1, length + 1), np.int64),
        "position_ids": np.array([[length]]),
    }
    for name, cache in sample.items():
        if name.startswith("past_key_values."):
            feeds[name] = np.resize(cache, (*cache.shape[:2], length, cache.shape[3]))
    return feeds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.decoding", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="the median counts")
    options = parser.parse_args()
    sample = read_tensors(options.folder / "test_data_set_0", "input")

    def ratio(engine: str) -> float:
        session = open_session(engine, options.folder / "model.onnx", options.threads)

        def seconds(feeds: Feeds) -> float:
            start = perf_counter()
            session.run(None, feeds)
            return perf_counter() - start

        middle = STEPS + STEPS // 2
        fixed = at_length(sample, middle)
        for _ in range(4):
            seconds(fixed)
        steps = [at_length(sample, n) for n in range(STEPS, 2 * STEPS + 1) if n != middle]
        new, old = np.sum([(seconds(step), seconds(fixed)) for step in steps], axis=0)
        return float(new / old)

    for engine in ENGINES:
        ratios = [ratio(engine) for _ in range(options.rounds)]
        print(f"{engine}: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
