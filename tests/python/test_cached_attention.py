"""Attention whose masks are all by position, which has a kernel that skips the hidden keys."""

import ml_dtypes
import numpy as np
import pytest

import castfuse as cf

DEVICES = [
    cf.Device(threads=1),
    cf.Device(threads=2, isa="avx2"),
    cf.Device(threads=5, executor="portable", fusion=False),
    cf.Device(threads=2, isa="baseline"),
]
# Batch, heads, key heads, queries, keys, depth, width of the values.
SHAPES = [
    (1, 9, 3, 1, 5000, 64, 64),
    (1, 7, 1, 1, 9000, 32, 40),
    (1, 14, 7, 2, 3000, 32, 40),
    (2, 4, 2, 70, 150, 24, 19),
    (3, 2, 2, 131, 140, 5, 3),
    (1, 2, 1, 1, 140_000, 8, 8),
]


def operands(shape, dtype):
    batch, heads, key_heads, queries, keys, depth, width = shape
    random = np.random.default_rng(keys).standard_normal
    return (
        random((batch, heads, queries, depth), np.float32),
        random((batch, key_heads, keys, depth), np.float32).astype(dtype),
        random((batch, key_heads, keys, width), np.float32).astype(dtype),
    )


def exact(q, k, v, seen):
    k, v = (np.repeat(x.astype(float), q.shape[1] // k.shape[1], 1) for x in (k, v))
    terms = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])) * seen
    return terms @ v / np.maximum(terms.sum(3, keepdims=True), 1e-300)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("window", [None, 0.6])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_it_is_right_and_has_the_bits_of_a_mask(shape, window, dtype):
    batch, _, _, queries, keys, *_ = shape
    q, k, v = operands(shape, dtype)
    before = window and int(window * keys)
    offset = (keys - queries - 3) - 20 * np.arange(batch)
    at = offset[:, None, None, None] + np.arange(queries)[:, None]
    seen = (np.arange(keys) <= at) & (np.arange(keys) >= at - (before or keys))
    want = exact(q, k, v, seen)
    unseen = ~seen.any(2)[..., None]
    spoilt = [np.where(unseen, dtype(np.nan), x) for x in (k, v)]
    for device in DEVICES:
        query = cf.asarray(q, device=device)
        got = cf.attention(query, *spoilt, causal=True, query_offset=offset, window=(before, None))
        np.testing.assert_allclose(got.numpy(), want, atol=1e-5)
        np.testing.assert_array_equal(got.numpy(), cf.attention(query, k, v, seen).numpy())


def test_a_later_value_cannot_reach_an_earlier_query():
    q, k, v = operands((1, 2, 2, 20, 20, 8, 8), np.float32)
    want = exact(q, k, v, np.tri(20))
    v[:, :, 9] = np.inf
    got = cf.attention(q, k, v, causal=True).numpy()
    np.testing.assert_allclose(got[:, :, :9], want[:, :, :9], atol=1e-5)
    assert np.isinf(got[:, :, 9:]).all()


@pytest.mark.parametrize("queries", [1, 30])
def test_keys_may_be_views(queries):
    q, k, v = operands((2, 4, 2, queries, 50, 16, 16), np.float16)
    lengths = np.array([40, 7])
    want = exact(q, k[:, :, 5:], v[:, :, 5:], np.arange(45) < lengths[:, None, None, None])
    by_position = cf.asarray(k.swapaxes(1, 2)[:, 5:]).swapaxes(1, 2)
    got = cf.attention(q, by_position, cf.asarray(v)[:, :, 5:], lengths=lengths)
    np.testing.assert_allclose(got.numpy(), want, atol=1e-5)


def test_a_cache_gives_the_same_bits_however_it_is_fed():
    q, k, v = operands((1, 6, 2, 100, 100, 32, 32), np.float16)

    @cf.function(donate="cache")
    def step(cache, at, q, fresh):
        cache = [cf.take_set(old, at, new, 2) for old, new in zip(cache, fresh, strict=True)]
        return cf.attention(q, *cache, causal=True, query_offset=at[:1]), cache

    def feed(chunk):
        cache = [np.full((1, 2, 300, 32), np.nan, np.float16) for _ in range(2)]
        parts = np.split(np.arange(100), range(chunk, 100, chunk))
        fed = [step(cache, at, q[:, :, at], (k[:, :, at], v[:, :, at]))[0] for at in parts]
        return np.concatenate(fed, 2)

    whole = feed(100)
    np.testing.assert_allclose(whole, exact(q, k, v, np.tri(100)), atol=1e-5)
    for chunk in 1, 7:
        np.testing.assert_array_equal(feed(chunk), whole)
