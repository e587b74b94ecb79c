"""Functions whose results take over their arguments' memory."""

import numpy as np
import pytest

import castfuse as cf
from castfuse.errors import ArgumentError, BadValueError


def test_a_cache_gains_rows_in_place():
    @cf.function(donate="cache")
    def step(cache, at, rows):
        cache = [cf.take_set(part, at, rows * scale, 1) for scale, part in enumerate(cache, 1)]
        return cache[0].sum() + cache[1].sum(), cache[::-1]

    cache = [np.zeros((2, 6, 3), np.float32) for _ in range(2)]
    want = np.zeros((2, 6, 3), np.float32)
    for first in 0, 2, 1:
        at, rows = np.array([first, first + 1]), np.full((2, 2, 3), first + 1, np.float32)
        want[:, at] = rows
        total, (second, first_part) = step(cache, at, rows)
        assert first_part is cache[0]
        assert second is cache[1]
        assert total == 3 * want.sum()
        np.testing.assert_array_equal(cache, [want, 2 * want])


def test_old_values_are_read_before_they_are_overwritten():
    @cf.function(donate=("a", "b"))
    def step(a, b):
        return cf.take_set(a, [0], 9), a[::-1] + b, a * 1.0

    a, b = np.arange(5000, dtype=np.int32), np.ones(5000, np.int32)
    *_, old = step(a, b=b)
    np.testing.assert_array_equal(old, np.arange(5000))
    np.testing.assert_array_equal(a, [9, *range(1, 5000)])
    np.testing.assert_array_equal(b, np.arange(5000, 0, -1))


def test_a_donated_array_may_also_be_another_argument():
    step = cf.function(lambda x, y: (cf.take_set(x, [0, 1], y[1::-1]), y.sum()), donate="x")
    x = np.array([1, 2, 4], np.int64)
    assert step(x, x)[1] == 7
    assert x.tolist() == [2, 1, 4]


def test_a_bad_index_spares_the_other_rows():
    step = cf.function(lambda x, at: cf.take_set(x, at, 0), donate="x")
    x = np.arange(1, 5)
    with pytest.raises(BadValueError, match="select_set: the index 4"):
        step(x, np.array([4]))
    assert x.tolist() == [1, 2, 3, 4]


def test_what_cannot_be_donated_is_refused():
    step = cf.function(lambda x, y: (x + 1, y + 1), donate=("x", "y"))
    x = np.zeros(8)
    frozen = np.broadcast_to(x, 8)
    for bad in frozen, np.zeros(16)[::2], cf.zeros(8):
        with pytest.raises(ArgumentError, match="writable, contiguous"):
            step(bad, np.zeros(8))
    with pytest.raises(ArgumentError, match="share memory"):
        step(x[:5], x[3:])
    with pytest.raises(ArgumentError, match=r"no result can take over a donated float64\[8\]"):
        cf.function(lambda x: x.sum(), donate="x")(x)
    with pytest.raises(ArgumentError, match="no parameter"):
        cf.function(lambda x: x, donate="y")
