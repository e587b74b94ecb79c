"""Convolutions large enough to be cut into bands, with their weights packed, against NumPy."""

import json

import numpy as np
import pytest

import castfuse
from test_quantized import EVERY_DEVICE, F32, SIGNS, Quantized
from test_windows import convolved, spread
from tiny_models import assert_same

# Input shape, outputs, groups, kernel, stride, dilation.
LAYERS = {
    "stem": ((1, 3, 61, 70), 32, 1, (7, 7), 2, 1),
    "narrow": ((2, 8, 40, 37), 8, 1, (3, 3), 1, 1),
    "one_vector": ((1, 16, 33, 35), 16, 1, (3, 3), 1, 2),
    "odd_channels": ((1, 6, 30, 30), 23, 1, (3, 2), 1, 1),
    "small_images": ((11, 20, 7, 7), 80, 1, (3, 3), 1, 1),
    "heavy": ((1, 260, 15, 15), 150, 1, (3, 3), 1, 1),
    "wide": ((2, 4, 3, 600), 20, 1, (3, 3), 2, 1),
    "sequence": ((2, 8, 2500), 1, 1, (7,), 1, 3),
    "grouped": ((2, 24, 25, 25), 48, 3, (3, 3), 1, 1),
    "depthwise": ((2, 144, 30, 29), 144, 144, (3, 3), 1, 1),
    "depthwise_strided": ((1, 300, 21, 21), 300, 300, (5, 5), 2, 1),
    "depthwise_sequence": ((1, 40, 900), 40, 40, (4,), 1, 1),
    "depthwise_doubled": ((2, 24, 19, 21), 48, 24, (3, 3), 2, 1),
    "depthwise_times_seven": ((1, 43, 500), 301, 43, (5,), 1, 2),
    "one_output": ((3, 5, 20, 300), 1, 1, (3, 5), 1, 1),
    "seven_outputs": ((5, 12, 19, 40), 7, 1, (5, 3), 1, 1),
    "narrow_groups": ((2, 32, 28, 28), 32, 8, (3, 3), 1, 1),
    "pointwise": ((1, 24, 45, 45), 96, 1, (1, 1), 1, 1),
}


def layer(name):
    shape, outputs, groups, kernel, stride, dilation = LAYERS[name]
    window = {
        "strides": [stride] * len(kernel),
        "dilations": [dilation] * len(kernel),
        "padding": [(k // 2, (k - 1) // 2) for k in kernel],
    }
    return shape, (outputs, shape[1] // groups, *kernel), groups, window


def check_runs(record, x, want):
    """A weight is read in place, then packed, and then found packed."""
    for device in EVERY_DEVICE:
        function = castfuse.function(record(device))
        for _ in range(3):
            assert_same(function(castfuse.asarray(x, device=device)), want)


def small_integers(random, shape, dtype=F32):
    """Their sums are exact in any order, with or without a fused multiply-add."""
    return random.integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [F32, np.float16])
@pytest.mark.parametrize("name", LAYERS)
def test_floats(name, dtype):
    shape, filters, groups, window = layer(name)
    random = np.random.default_rng(0)
    x, w, bias = (small_integers(random, s, np.int32) for s in (shape, filters, filters[:1]))

    def record(device):
        weights = [castfuse.asarray(a.astype(dtype), device=device) for a in (w, bias)]
        return lambda x: castfuse.relu(castfuse.conv(x, *weights, groups=groups, **window))

    want = np.maximum(convolved(x, w, bias, groups, window), 0)
    check_runs(record, x.astype(dtype), want.astype(dtype))


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_bytes(name, centred):
    shape, filters, groups, window = layer(name)
    random = np.random.default_rng(1)
    left, right = SIGNS[(list(LAYERS).index(name) + centred) % 4]
    x = Quantized(random, left, shape)
    w = Quantized(random, right, filters, (filters[0], *[1] * (len(filters) - 1)))
    if centred:
        w.zero[...] = 128 if right == np.uint8 else 0
        w.centred = w.values.astype(np.int64) - w.zero
    sums = convolved(x.centred, w.centred, np.zeros(filters[0], int), groups, window)
    values = sums.astype(F32) * (x.scale * spread(w.scale.ravel(), sums))
    scale, zero = np.abs(values).max() / F32(200), np.uint8(77)

    def record(device):
        given = [castfuse.asarray(np.asarray(a), device=device) for a in (x.scale, x.zero)]
        wanted = [castfuse.asarray(np.asarray(a), device=device) for a in (scale, zero)]
        weights = w.on(device)
        return lambda q: castfuse.quantize(
            castfuse.conv(castfuse.dequantize(q, *given), weights, groups=groups, **window),
            *wanted,
            dtype=np.uint8,
        )

    check_runs(record, x.values, np.clip(np.rint(values / scale) + zero, 0, 255).astype(np.uint8))


def kernels_of(tensor):
    return json.loads(castfuse.dump(tensor, format="json"))["kernels"]


@pytest.mark.parametrize(
    ("dtype", "shape", "channels", "stride"),
    [
        (F32, (1, 5, 70, 71), 96, 2),
        (F32, (3, 8, 31, 31), 150, 1),
        (np.float16, (1, 4, 9, 700), 130, 1),
        (np.uint8, (2, 8, 80, 80), 144, 2),
    ],
)
def test_a_wide_tensor_between_two_layers_is_not_stored(dtype, shape, channels, stride):
    random = np.random.default_rng(2)
    x = np.abs(small_integers(random, shape, np.int32))
    expand = small_integers(random, (channels, shape[1], 1, 1), np.int32)
    depthwise = small_integers(random, (channels, 1, 3, 3), np.int32)
    window = {"strides": [stride] * 2, "dilations": [1, 1], "padding": [(1, 1), (1, 1)]}
    wide = np.maximum(np.einsum("nchw,oc->nohw", x, expand[..., 0, 0]), 0)
    want = convolved(wide, depthwise, np.zeros(channels, np.int32), channels, window)
    quantized = dtype == np.uint8

    def record(device):
        one = castfuse.asarray(np.ones((), F32), device=device)
        zero = castfuse.asarray(np.zeros((), np.uint8), device=device)

        def real(tensor):
            return castfuse.dequantize(tensor, one) if quantized else tensor

        first, second = (
            real(castfuse.asarray(w.astype(np.int8 if quantized else dtype), device=device))
            for w in (expand, depthwise)
        )

        def both(x):
            y = castfuse.relu(castfuse.conv(real(x), first))
            y = castfuse.quantize(y, one, zero, dtype=np.uint8) if quantized else y
            return castfuse.conv(real(y), second, groups=channels, **window)

        return both

    check_runs(record, x.astype(dtype), want.astype(F32 if quantized else dtype))
    kernels = kernels_of(record(castfuse.default_device())(castfuse.asarray(x.astype(dtype))))
    assert [kernel["kind"] for kernel in kernels].count("matmul") == 1


def test_a_convolution_stores_no_padding():
    x, w = castfuse.asarray(np.ones((1, 8, 20, 20), F32)), np.ones((8, 8, 3, 3), F32)
    for _ in range(3):
        x = castfuse.relu(castfuse.conv(x, castfuse.asarray(w), padding=[(1, 1), (1, 1)]))
    assert [kernel["kind"] for kernel in kernels_of(x)] == ["matmul"] * 3


def test_a_residual_is_updated_in_place():
    random = np.random.default_rng(4)
    x, w = small_integers(random, (300, 64)), small_integers(random, (64, 64))

    def blocks(xp, x, w):
        total = x @ w
        for _ in range(3):
            total = total + xp.sign(total[:, :8] @ w[:8]) @ w
        return total @ w

    for device in EVERY_DEVICE:
        got = blocks(castfuse, *(castfuse.asarray(a, device=device) for a in (x, w)))
        assert_same(got, blocks(np, x, w))
    total = blocks(castfuse, castfuse.asarray(x), castfuse.asarray(w))
    summary = json.loads(castfuse.dump(total, format="json"))["summary"]
    assert summary["workspace_bytes"] == 2 * x.nbytes


def test_of_two_products_that_meet_one_is_stored_as_bytes():
    random = np.random.default_rng(3)
    x = Quantized(random, np.uint8, (50, 40)).on(None)
    scale, zero = (castfuse.asarray(np.asarray(a)) for a in (F32(0.5), np.uint8(9)))

    def branch():
        product = x @ Quantized(random, np.int8, (40, 30)).on(None)
        return castfuse.dequantize(
            castfuse.quantize(product, scale, zero, dtype=np.uint8), scale, zero
        )

    total = castfuse.quantize(branch() + branch(), scale, zero, dtype=np.uint8)
    report = json.loads(castfuse.dump(total, format="json"))
    written = [report["planned"][n] for k in report["kernels"] for n in k["writes"]]
    assert [node["dtype"] for node in written if np.prod(node["shape"]) > 30] == ["u8", "u8"]


@pytest.mark.parametrize("columns", [16, 24, 33, 96, 200])
def test_short_rows_are_joined(columns):
    random = np.random.default_rng(columns)
    x, both = small_integers(random, (531, columns)), small_integers(random, (531, 2 * columns))
    row = small_integers(random, columns)

    def chain(xp, x, both, row):
        for _ in range(6):
            x = xp.abs(x * row - both[:, :columns]) - row
        return xp.concatenate([x, both], 1)

    for device in EVERY_DEVICE:
        tensors = (castfuse.asarray(a, device=device) for a in (x, both, row))
        assert_same(chain(castfuse, *tensors), chain(np, x, both, row))
