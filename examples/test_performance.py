"""A performance gate in pytest.

SAVE_BASELINES=1 pytest test_performance.py    # once, and after a change that is meant
pytest test_performance.py                     # in CI, with the baseline committed
"""

import os
from pathlib import Path

import numpy as np

import castfuse as cf

BASELINE = Path(__file__).with_name("feed_forward.baseline.json")


@cf.function
def feed_forward(x: cf.Tensor, up: cf.Tensor, down: cf.Tensor) -> cf.Tensor:
    return x + cf.gelu(x @ up) @ down


def test_feed_forward_is_no_slower() -> None:
    random = np.random.default_rng(0)
    shapes = (32, 128), (128, 512), (512, 128)
    arguments = [random.normal(0, 0.1, shape).astype(np.float16) for shape in shapes]
    if os.environ.get("SAVE_BASELINES"):
        cf.bench(feed_forward, *arguments, save=BASELINE, seconds=0.2)
    report = cf.bench(feed_forward, *arguments, baseline=BASELINE, seconds=0.2)
    assert report.passed, report.text
