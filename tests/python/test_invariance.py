"""A row's bits do not depend on its batch, on the padding after it, or on how it lies in memory."""

import numpy as np
import pytest

import castfuse
from tiny_models import assert_same

EXTENTS = [2, 3, 9, 15, 16, 17, 33, 100, 4097, 65535, 65537, 140000]


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def ordered_sum(row):
    """The order of docs/numerics.md."""
    if len(row) > 65536:
        return ordered_sum(
            np.array([ordered_sum(p) for p in np.split(row, range(65536, len(row), 65536))])
        )
    total = row.dtype.type(0)
    for chunk in np.split(row, range(4096, len(row), 4096)):
        count = 128 // row.itemsize
        lanes = np.pad(chunk, (0, -len(chunk) % count)).reshape(-1, count).cumsum(0)[-1]
        while len(lanes) > 1:
            lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
        total += lanes[0]
    return total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extent", EXTENTS)
def test_a_sum_has_one_order(extent, dtype):
    row = noise(extent, dtype=dtype)
    want = ordered_sum(row)
    for padding in (0, 1, 14, 70000):
        padded = np.pad(row, (0, padding))
        for outer, inner in [(1, 1), (3, 1), (1, 3), (2, 17)]:
            x = np.broadcast_to(padded[:, None], (outer, len(padded), inner)).copy()
            assert_same(castfuse.sum(castfuse.asarray(x), 1), np.full((outer, inner), want))


def test_padding_on_any_axis_changes_no_sum():
    x = noise(7, 5, 11)
    want = ordered_sum(np.apply_along_axis(ordered_sum, 1, np.apply_along_axis(ordered_sum, 2, x)))
    for padding in [(0, 0, 0), (30, 0, 0), (0, 13, 0), (2, 1, 40)]:
        padded = np.pad(x, [(0, count) for count in padding])
        assert_same(castfuse.sum(castfuse.asarray(padded)), want)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_mean_takes_axes_that_lie_apart_from_the_last(channels):
    x = noise(40, 3, 7, 11)
    means = [
        ordered_sum(np.apply_along_axis(ordered_sum, 1, x[:, c].reshape(40, -1))) for c in range(3)
    ]
    got = castfuse.mean(castfuse.asarray(x[:, :channels].copy()), (0, 2, 3))
    assert_same(got, np.array(means[:channels]) / np.float32(40 * 77))


def test_long_sums_that_share_a_pass_keep_their_order():
    x = noise(2, 70001)
    both = castfuse.function(lambda x: castfuse.sum(x * x, 1) - castfuse.sum(x, 1))
    assert_same(both(x), np.array([ordered_sum(row * row) - ordered_sum(row) for row in x]))


@pytest.mark.parametrize("length", [1, 5, 9, 17, 40])
def test_masked_keys_change_no_bit_of_attention(length):
    q, k, v = (noise(2, 3, 70, 16 + i // 2) for i in range(3))

    def attend(batch, keys):
        heads = (castfuse.asarray(x[:batch, :, :keys].copy()) for x in (q, k, v))
        mask = castfuse.asarray(np.arange(keys) < length)
        return np.asarray(castfuse.attention(*heads, mask=mask))[:1, :, :length]

    for batch, keys in [(2, length), (1, 50), (2, 70)]:
        assert_same(attend(batch, keys), attend(1, length))
