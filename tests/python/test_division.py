"""Division of 64-bit integers, which native code estimates in f64, against Python's integers."""

import numpy as np
import pytest

import castfuse
from test_quantized import EVERY_DEVICE


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_quotients_are_exact_beside_every_multiple(dtype):
    random = np.random.default_rng(0)

    def of_every_length(count):
        bits = random.integers(0, 1 << 64, count, np.uint64).astype(dtype)
        return bits >> random.integers(0, 64, count).astype(dtype)

    edges = [((1 << n) + d) % (1 << 64) for n in (0, 16, 32, 52, 53, 63, 64) for d in (-1, 0, 1)]
    edges = np.array(edges, np.uint64).astype(dtype)
    b = np.concatenate([of_every_length(20_000), np.tile(edges, len(edges))])
    b[b == 0] = 3
    a = np.concatenate([of_every_length(20_000), np.repeat(edges, len(edges))])
    multiples = a - np.array([x % y for x, y in zip(a.tolist(), b.tolist(), strict=True)], dtype)
    a, b = np.concatenate([a, multiples, multiples - 1, multiples + 1]), np.tile(b, 4)
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    whole = [abs(x) // abs(y) * (-1 if x * y < 0 else 1) % (1 << 64) for x, y in pairs]
    rests = [x % y for x, y in pairs]
    for device in EVERY_DEVICE:
        x, y = castfuse.asarray(a, device=device), castfuse.asarray(b, device=device)
        assert np.asarray(castfuse.trunc_divide(x, y)).view(np.uint64).tolist() == whole
        assert np.asarray(castfuse.remainder(x, y)).tolist() == rests
