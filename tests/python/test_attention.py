"""Attention and its ONNX forms, against the definition in NumPy."""

import re

import numpy as np
import pytest

import castfuse as cf
from castfuse import errors
from single_node import Node, floats

f32, i64 = np.float32, np.int64
LOWEST = np.finfo(f32).min
Q, K, V = floats(2, 4, 3, 8), floats(2, 2, 7, 8), floats(2, 2, 7, 5)
STAGES = "scaled", "capped", "masked", "weights"


def stages(
    q, k, mask=None, scale=None, *, bias=0, causal=False, window=(None, None), lengths=None,
    query_offset=0, softcap=0, sink=None,
):  # fmt: skip
    k = np.repeat(k, q.shape[1] // k.shape[1], 1).astype(float)
    scaled = q @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    capped = softcap * np.tanh(scaled / softcap) if softcap else scaled
    key = np.arange(k.shape[2])
    age = np.arange(q.shape[2])[:, None] + np.reshape(query_offset, (-1, 1, 1, 1)) - key
    before, after = (np.inf if reach is None else reach for reach in window)
    seen = (age <= before) & (-age <= (0 if causal else after)) & (True if mask is None else mask)
    if lengths is not None:
        seen = seen & (key < np.reshape(lengths, (-1, 1, 1, 1)))
    masked = np.where(seen, capped + bias, -np.inf)
    extra = np.reshape(-np.inf if sink is None else sink, (-1, 1, 1))
    top = np.maximum(np.maximum(masked.max(-1, keepdims=True), extra), -1e300)
    terms = np.exp(masked - top)
    total = terms.sum(-1, keepdims=True) + np.exp(extra - top)
    return scaled, capped, masked, terms / np.where(total == 0, 1, total)


def attend(q, k, v, **options):
    return stages(q, k, **options)[-1] @ np.repeat(v, q.shape[1] // v.shape[1], 1)


def assert_close(got, want):
    np.testing.assert_allclose(np.asarray(got), want, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0.0},
        {"causal": True},
        {"causal": True, "query_offset": 4},
        {"causal": True, "query_offset": 6},
        {"causal": True, "query_offset": i64([-2, 3]), "lengths": np.uint8([7, 5])},
        {"window": (1, 2), "query_offset": 2},
        {"window": (0, None), "query_offset": i64([5]), "sink": floats(4)},
        {"window": (2**62, 2**63 - 1), "lengths": i64([0, 2**63 - 1])},
        {"mask": floats(3, 7) > 0.5, "bias": floats(2, 1, 1, 7), "softcap": 0.5},
        {"bias": f32([LOWEST] * 2 + [0] * 5), "causal": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(options):
    assert_close(cf.attention(Q, K, V, **options), attend(Q, K, V, **options))
    for stage, want in zip(STAGES, stages(Q, K, **options), strict=True):
        assert_close(cf.attention_scores(Q, K, stage=stage, **options), want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_later_key_gets_no_weight_beside_keys_of_the_lowest_score(dtype):
    q = Q[:, :2].astype(dtype)
    padding = np.full(3, np.finfo(dtype).min)
    weights = np.asarray(cf.attention_scores(q, q, padding, causal=True))
    assert weights.dtype == dtype
    assert not np.triu(weights, 1).any()
    np.testing.assert_allclose(weights.sum(-1), 1, 2e-3)


@pytest.mark.parametrize("length", [1, 5, 17, 70])
def test_padding_and_later_tokens_change_no_bit(length):
    q, k, v = floats(1, 2, 90, 16), floats(1, 1, 90, 16), floats(1, 1, 90, 16)
    short = [x[:, :, :length] for x in (q, k, v)]
    padded = cf.attention(q, k, v, lengths=[length])[:, :, :length]
    np.testing.assert_array_equal(padded, cf.attention(*short))
    whole = cf.attention(q, k, v, causal=True)[:, :, length - 1 : length]
    token = cf.attention(short[0][:, :, -1:], *short[1:], causal=True, query_offset=length - 1)
    np.testing.assert_array_equal(whole, token)


def test_masks_by_position_take_no_memory():
    device = cf.Device(memory_limit=3 << 20, threads=1)
    x = floats(1, 1, 2048, 8)
    t = cf.asarray(x, device=device)
    y = cf.attention(t, t, t, causal=True, window=(99, None), lengths=[2000], softcap=9.0)
    assert len(re.findall(r"kernel \S+: attention", str(cf.dump(y)))) == 1
    want = attend(x[:, :, 1500:1502], x, x, query_offset=1500, window=(99, 0), softcap=9.0)
    assert_close(np.asarray(y)[:, :, 1500:1502], want)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"softcap": -1.0}, "softcap cannot be -1"),
        ({"window": (-2, 0)}, "window before is -2"),
        ({"lengths": [1]}, "the lengths has an extent of 1, not 2"),
        ({"query_offset": 0.5}, "query offset cannot be f64"),
        ({"sink": floats(3)}, "the sink"),
        ({"mask": floats(7), "bias": floats(7)}, "must be bool"),
    ],
)
def test_mistakes(options, words):
    with pytest.raises(errors.ArgumentError, match=words):
        cf.attention(Q, K, V, **options)


@pytest.mark.parametrize("mode", range(4))
def test_onnx_caps_then_adds_then_hides(mode):
    bias, how = floats(3, 7, high=9), {"softcap": 2.0, "causal": True, "query_offset": 4}
    fresh, past = (K[:, :, 4:], V[:, :, 4:]), (K[:, :, :4], V[:, :, :4])
    Node("Attention", Q, *fresh, bias, *past, opset=23, outputs=(0, 3), qk_matmul_output_mode=mode,
         softcap=2.0, is_causal=1).check(
        [f32(attend(Q, K, V, bias=bias, **how)), f32(stages(Q, K, bias=bias, **how)[mode])]
    )  # fmt: skip


def test_onnx_windows_count_from_the_end_of_a_cache():
    lengths = i64([7, 4])
    want = attend(Q, K, V, window=(1, 1), lengths=lengths, query_offset=lengths - 3)
    Node("Attention", Q, K, V, None, None, None, lengths, opset=25, left_window_size=1,
         right_window_size=1).check([f32(want)])  # fmt: skip


@pytest.mark.parametrize("queries", [1, 3])
def test_unidirectional_attention_under_left_padding(queries):
    q, k, v = floats(1, 1, queries, 8), floats(1, 1, 3, 8), floats(1, 1, 3, 8)
    kept = np.int32([[0, 0, 1]])
    want = attend(q, k, v, bias=np.where(kept, 0, LOWEST), causal=queries > 1)
    Node("ms.MultiHeadAttention", q[0], k[0], v[0], None, kept, num_heads=1, unidirectional=1,
         mask_filter_value=float(LOWEST)).check([f32(want[0])])  # fmt: skip


@pytest.mark.parametrize(("queries", "keys", "past"), [(2, 5, 0), (3, 4, 2), (4, 2, 0), (3, 3, 2)])
def test_the_last_unidirectional_query_sees_every_key(queries, keys, past):
    q, k, v = floats(1, 1, queries, 8), floats(1, 1, past + keys, 8), floats(1, 1, past + keys, 8)
    seen = np.tri(queries, past + keys, past, bool)
    seen[-1] = True
    cache = [None, None, None, k[:, :, :past], v[:, :, :past]] if past else []
    Node("ms.MultiHeadAttention", q[0], k[0, :, past:], v[0, :, past:], *cache, num_heads=1,
         unidirectional=1).check([f32(attend(q, k, v, mask=seen)[0])])  # fmt: skip
