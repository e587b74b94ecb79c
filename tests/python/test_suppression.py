"""Non-maximum suppression against a plain greedy search, with few boxes and with many."""

import numpy as np
import pytest

import castfuse as cf
from single_node import Node

f32 = np.float32


def greedy(boxes, scores, most, overlap, least):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    area, kept = (high - low).prod(1), []
    for i in np.argsort(-scores, kind="stable"):
        if len(kept) == most or not float(scores[i]) > least:
            break
        sides = np.minimum(high[kept], high[i]) - np.maximum(low[kept], low[i])
        shared = np.maximum(sides, 0).prod(1)
        with np.errstate(invalid="ignore"):
            if not (shared / (area[kept] + area[i] - shared) > f32(overlap)).any():
                kept.append(i)
    return kept


@pytest.mark.parametrize(
    "count, most, overlap, least",
    [(33, 99, 0, -9), (700, 40, 0.5, 0), (2001, 2001, 0.25, -1), (3001, 9, 1, 2.5)],
)
def test_keeps_what_a_greedy_search_does(count, most, overlap, least):
    random = np.random.default_rng(count)
    boxes = random.integers(-20, 20, (2, count, 4)).astype(f32)
    boxes[:, 3, 1] = np.nan
    scores = random.normal(size=(2, 2, count)).astype(f32).round(1)  # Ties, and both zeros.
    scores[..., 5], scores[..., 7] = np.nan, np.inf
    want = [
        [image, kind, i]
        for image, kind in np.ndindex(2, 2)
        for i in greedy(boxes[image], scores[image, kind], most, overlap, least)
    ]
    node = Node("NonMaxSuppression", boxes, scores, np.int64([most]), f32([overlap]), f32([least]))
    for isa in "baseline", "avx2", "avx512":
        assert node.session(isa=isa).run(None, node.feeds())[0].tolist() == want


@pytest.mark.parametrize(
    "scores, least, want",
    [
        (f32([0.1, 0.05]), 0.1, [0]),  # The f32 is a little above the f64.
        (f32([0.7, 0.8]), 0.7, [1]),  # And this one is below.
        (np.array([0.5, 0.5 + 1e-12]), 0.5, [1]),
        (f32([np.inf, 1]), np.inf, []),
        (f32([np.inf, 1]), 1e300, [0]),
        (f32([-np.inf, np.nan]), -np.inf, [0]),
    ],
)
def test_a_score_must_be_above_the_least(scores, least, want):
    boxes = f32([[[0, 0, 1, 1], [2, 2, 3, 3]]])
    kept = cf.non_max_suppression(boxes, scores[None, None], 9, 0.5, least_score=least)
    assert np.asarray(kept)[:, 2].tolist() == want
