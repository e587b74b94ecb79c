"""Gathers as the loads of fused kernels, and reductions that are unrolled, against NumPy."""

import json

import numpy as np
import pytest

import castfuse
from test_quantized import EVERY_DEVICE
from tiny_models import assert_same


def kernels_of(tensor):
    return json.loads(castfuse.dump(tensor, format="json"))["kernels"]


def indices_for(random, kind, extent, count):
    return {
        "random": random.integers(-extent, extent, count),
        "enlarging": np.arange(count) * extent // count,
        "reversed": (np.arange(count) * extent // count)[::-1].copy(),
    }[kind]


@pytest.mark.parametrize("kind", ["random", "enlarging", "reversed"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((70, 40), 1, 300), ((3, 90, 17), 2, 40), ((50, 33), 0, 700), ((4, 9, 5000), 1, 7)],
)
def test_a_gather_fuses_with_its_reader(shape, axis, count, dtype, kind):
    random = np.random.default_rng(count)
    table = random.integers(0, 100, shape).astype(dtype)
    indices = indices_for(random, kind, shape[axis], count).astype(
        np.int32 if dtype == np.uint8 else np.int64
    )
    picked = np.take(table, indices, axis)
    row = random.integers(0, 100, picked.shape[-1]).astype(dtype)
    for device in EVERY_DEVICE:
        x, at, shift = (castfuse.asarray(a, device=device) for a in (table, indices, row))
        assert_same(castfuse.take(x, at, axis), picked)
        assert_same(castfuse.take(x, at, axis) + shift, picked + row)
        assert_same(castfuse.maximum(castfuse.take(x, at, axis), 50), np.maximum(picked, 50))
        assert_same(castfuse.maximum(castfuse.take(x, at, axis), 50).T, np.maximum(picked, 50).T)
    x, at, shift = (castfuse.asarray(a) for a in (table, indices, row))
    assert len(kernels_of(castfuse.take(x, at, axis) + shift)) == 1


def test_a_lookup_fuses_into_a_row_kernel():
    random = np.random.default_rng(0)
    table, ids = random.integers(0, 9, (100, 64)).astype(np.float32), random.integers(0, 100, 77)

    def centred(rows):
        rows = rows * 2
        return rows - rows.max(-1, keepdims=True)

    got = centred(castfuse.take(castfuse.asarray(table), castfuse.asarray(ids), 0))
    assert len(kernels_of(got)) == 1
    assert_same(got, centred(table[ids]))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_fused_gather_names_a_bad_index(axis):
    indices = np.arange(40)
    indices[33] = 64
    for device in EVERY_DEVICE:
        x, at = (castfuse.asarray(a, device=device) for a in (np.ones((64, 64)), indices))
        with pytest.raises(castfuse.Error, match=r"the index 64 at position \[33\]"):
            np.asarray(castfuse.take(x, at, axis) + 1)


def folded(terms):
    """The documented order, for as many terms as there are lanes."""
    terms = list(terms)
    for half in (8, 4, 2, 1):
        for i in range(min(half, len(terms) - half)):
            terms[i] = terms[i] + terms[i + half]
        terms = terms[:half]
    return terms[0]


@pytest.mark.parametrize("extent", [2, 3, 7, 16])
def test_a_short_reduction_is_elementwise_work_with_the_same_order(extent):
    random = np.random.default_rng(extent)
    x = random.standard_normal((5, extent, 1, 900)).astype(np.float32)
    weights = random.standard_normal((extent, 1, 1)).astype(np.float32)
    for device in EVERY_DEVICE:
        a, b = (castfuse.asarray(array, device=device) for array in (x, weights))
        assert_same((a * b).sum(1), folded(np.moveaxis(x * weights, 1, 0)))
        assert_same(a.max(1), x.max(1))
    total = (castfuse.asarray(x) * castfuse.asarray(weights)).sum(1)
    assert [kernel["kind"] for kernel in kernels_of(total)] == ["elementwise"]
