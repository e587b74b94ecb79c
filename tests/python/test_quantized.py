"""Quantised graphs: what a product of dequantised tensors means, and which conversions go."""

import json

import numpy as np
import pytest

import castfuse
from test_windows import DEVICES, convolved, convolved_back, random_layer, spread
from tiny_models import assert_same

F32 = np.float32
EVERY_DEVICE = [*DEVICES, castfuse.Device(isa="baseline")]
SIGNS = [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.uint8)]


class Quantized:
    """Integers over their whole range, with a scale and a zero point of the shape `each`."""

    def __init__(self, random, dtype, shape, each=()):
        limits = np.iinfo(dtype)
        self.values, self.zero = (
            random.integers(limits.min, limits.max, size, dtype, endpoint=True)
            for size in (shape, each)
        )
        self.scale = np.asarray(random.uniform(0.001, 0.1, each), F32)
        self.centred = self.values.astype(np.int64) - self.zero

    def on(self, device):
        parts = (castfuse.asarray(x, device=device) for x in (self.values, self.scale, self.zero))
        return castfuse.dequantize(*parts)


def report_of(tensor):
    return json.loads(castfuse.dump(tensor, format="json"))


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 40, 300), (37, 19, 5), (7, 3, 2100), (2, 2, 40000)])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_product_is_an_exact_sum(left, right, m, n, k, per_channel):
    random = np.random.default_rng(k)
    a = Quantized(random, left, (2, m, k), (2, m, 1) * per_channel)
    b = Quantized(random, right, (n, k), (n, 1) * per_channel)
    if k > 33025:  # The sum passes 2^31.
        for x in (a, b):
            x.values[...], x.zero[...] = np.iinfo(x.values.dtype).max, np.iinfo(x.values.dtype).min
            x.centred[...] = 255
    want = (a.centred @ b.centred.T).astype(F32) * (a.scale * b.scale.T)
    for device in EVERY_DEVICE:
        assert_same(a.on(device) @ b.on(device).T, want)
        x, y = a.on(device), b.on(device).T
        castfuse.evaluate(x, y)
        assert_same(x @ y, want)
        assert_same(
            castfuse.function(lambda q, y=y: q.astype(F32) * 0 + (a.on(q.device) @ y))(
                castfuse.asarray(np.zeros((), F32), device=device)
            ),
            want,
        )


def test_half_precision_scales():
    random = np.random.default_rng(0)
    a, b = Quantized(random, np.uint8, (5, 70)), Quantized(random, np.int8, (70, 9), (9,))
    a.scale, b.scale = a.scale.astype(np.float16), b.scale.astype(np.float16)
    want = (a.centred @ b.centred).astype(F32) * (a.scale.astype(F32) * b.scale.astype(F32))
    for device in DEVICES:
        assert_same(a.on(device) @ b.on(device), want.astype(np.float16))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_is_an_exact_sum(seed, transposed):
    (x, w, bias), groups, window = random_layer(seed, F32, transposed)
    random, (left, right) = np.random.default_rng(seed), SIGNS[seed % 4]
    each = list(np.ones(w.ndim, int))
    each[transposed] = w.shape[transposed] if seed % 3 else 1
    images = (len(x), *[1] * (x.ndim - 1)) if seed % 7 == 1 else ()
    a, b = Quantized(random, left, x.shape, images), Quantized(random, right, w.shape, each)
    if seed % 8 < 4:
        b.centred += b.zero
        b.zero[...] = 0
    oracle = convolved_back if transposed else convolved
    sums = oracle(a.centred, b.centred, np.zeros(len(bias), int), groups, window)
    scales = np.resize(b.scale.ravel(), len(bias))
    want = sums.astype(F32) * (a.scale * spread(scales, x)) + spread(bias, x)
    convolve = castfuse.conv_transpose if transposed else castfuse.conv
    for device in EVERY_DEVICE:
        shift = castfuse.asarray(bias, device=device)
        assert_same(convolve(a.on(device), b.on(device), shift, groups=groups, **window), want)


def test_a_dump_says_why_a_product_stays_in_floats():
    random, device = np.random.default_rng(0), DEVICES[0]
    a = Quantized(random, np.uint8, (4, 8)).on(device)
    cases = {
        "varying_scale": Quantized(random, np.int8, (8, 3), (8, 1)).on(device),
        "float_operand": castfuse.asarray(np.ones((8, 3), F32), device=device),
    }
    for reason, b in cases.items():
        assert report_of(a @ b)["recorded"][-1]["in_floats"]["reason"] == reason
        np.testing.assert_allclose(a @ b, np.asarray(a) @ np.asarray(b), rtol=1e-4, atol=1e-3)
    report = report_of(a @ Quantized(random, np.int8, (8, 3)).on(device))
    assert [cast["reason"] for cast in report["casts"]] == ["read_as_integers"] * 2


@pytest.mark.parametrize(("source", "target"), SIGNS)
def test_a_costly_function_of_bytes_is_a_table(source, target):
    x = Quantized(np.random.default_rng(0), source, (131, 257))
    scale, zero = F32(0.03), target(5)

    def rational(values):
        return values * values / (abs(values) + F32(1.5))

    def result(device):
        parameters = (castfuse.asarray(np.asarray(a), device=device) for a in (scale, zero))
        return castfuse.quantize(rational(x.on(device)), *parameters, dtype=target)

    limits = np.iinfo(target)
    steps = np.rint(rational(x.centred.astype(F32) * x.scale) / scale) + zero
    want = np.clip(steps, limits.min, limits.max).astype(target)
    for device in EVERY_DEVICE:
        assert_same(result(device), want)
        assert_same(result(device) // 2, want // 2)
    divisions = [node for node in report_of(result(None))["planned"] if node["op"] == "div"]
    assert [node["shape"] for node in divisions] == [[256], [256]]


def max_pool(x):
    if isinstance(x, np.ndarray):
        return x.reshape(2, 3, 4, 2, 4, 2).max((3, 5))
    return castfuse.max_pool(x, 2, strides=2)


MOVES = {
    "nothing": lambda xp, x: x,
    "view": lambda xp, x: xp.swapaxes(x, 1, 3)[:, ::2].reshape(-1),
    "concat": lambda xp, x: xp.concatenate([x, x[:, :1]], 1),
    "pool": lambda xp, x: max_pool(x),
    "relu": lambda xp, x: xp.maximum(x, 0),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("scale", [0.02, 3e-43, 1e37, -0.5, 0, np.inf])
@pytest.mark.parametrize("same", [True, False])
def test_a_pair_goes_only_with_a_proof(move, dtype, scale, same):
    q = Quantized(np.random.default_rng(0), dtype, (2, 3, 8, 8))
    first, second = F32(scale), F32(scale if same else 0.013)
    with np.errstate(all="ignore"):
        steps = np.rint(move(np, q.centred.astype(F32) * first) / second) + q.zero
    want = np.nan_to_num(steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)
    for device in DEVICES[1::-1]:
        values, zero, before = (
            castfuse.asarray(x, device=device) for x in (q.values, q.zero, first)
        )
        after = before if same else castfuse.asarray(second, device=device)
        y = castfuse.quantize(
            move(castfuse, castfuse.dequantize(values, before, zero)), after, zero, dtype=dtype
        )
        reasons = [cast["reason"] for cast in report_of(y)["casts"]]
        assert_same(y, want)
    assert ("quantized_again" in reasons) == (same and 0 < scale < 1)


@pytest.mark.parametrize("each", [(), (5000, 1), (64,)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_gather_dequantises_only_its_rows(each, axis):
    table, picks = Quantized(np.random.default_rng(0), np.int8, (5000, 64), each), [[3, -1], [0, 3]]
    device = DEVICES[0]
    y = castfuse.take(table.on(device), castfuse.asarray(np.array(picks), device=device), axis)
    assert report_of(y)["summary"]["workspace_bytes"] < table.values.size / 4
    assert_same(y, np.take(table.centred.astype(F32) * table.scale, picks, axis))
