"""Convolution and pooling in every form, against NumPy tap by tap, and the layouts between them."""

import functools
import itertools
import json

import ml_dtypes
import numpy as np
import pytest

import castfuse
from tiny_models import assert_same

SETTINGS = [{}, {"fusion": False}, {"executor": "portable", "threads": 1}, {"isa": "avx2"}]
SETTINGS += [  # Each optional feature that this CPU has, masked in turn.
    {"isa": isa, "cpu_features": set(features) - {masked}}
    for isa in ("avx512", "avx2")
    for features in [castfuse.Device(isa=isa).cpu_features]
    for masked in features
]
DEVICES = [castfuse.Device(**settings) for settings in SETTINGS]
BASELINE = [castfuse.Device(isa="baseline", fusion=fusion) for fusion in (True, False)]
HAS_FMA = castfuse.default_device().isa != "baseline"


def random_window(random, rank):
    def each(low, high):
        return [int(value) for value in random.integers(low, high + 1, rank)]

    padding = list(zip(each(-1, 3), each(-1, 3), strict=True))
    dilations = each(1, 3) if random.random() < 0.4 else each(1, 1)
    return each(1, 4), {"strides": each(1, 3), "dilations": dilations, "padding": padding}


def tap_slices(tap, counts, window):
    along = zip(tap, counts, window["strides"], window["dilations"], strict=True)
    return (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in along))


def padded(x, padding, value=0):
    grown = np.pad(
        x, [(0, 0)] * 2 + [(max(a, 0), max(b, 0)) for a, b in padding], constant_values=value
    )
    return grown[(..., *(slice(max(-a, 0), b if b < 0 else None) for a, b in padding))]


def spans(kernel, window):
    return (np.array(kernel) - 1) * window["dilations"] + 1


def taps(x, kernel, window, value=0):
    """Each tap's element of every window, in row-major order."""
    x = padded(x, window["padding"], value)
    counts = (x.shape[2:] - spans(kernel, window)) // window["strides"] + 1
    return [(tap, x[tap_slices(tap, counts, window)]) for tap in np.ndindex(*kernel)]


def spread(vector, like):
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def convolved(x, w, bias, groups, window):
    """By fused multiply-adds, over rows, columns and then channels."""
    exact = np.longdouble if x.dtype.kind == "f" else x.dtype
    total = x.dtype.type(0)
    for (tap, part), c in itertools.product(taps(x, w.shape[2:], window), range(w.shape[1])):
        inputs = np.repeat(part[:, c :: w.shape[1]], len(w) // groups, 1).astype(exact)
        total = (inputs * spread(w[(slice(None), c, *tap)], x) + total).astype(x.dtype)
    return total + spread(bias, x)


def convolved_back(x, w, bias, groups, window):
    extents = (np.array(x.shape[2:]) - 1) * window["strides"] + spans(w.shape[2:], window)
    y = np.zeros((len(x), groups, w.shape[1], *extents), x.dtype)
    for tap, c in itertools.product(np.ndindex(*w.shape[2:]), range(len(w))):
        term = x[:, c : c + 1] * spread(w[(c, slice(None), *tap)], x)
        y[:, c * groups // len(w)][tap_slices(tap, x.shape[2:], window)] += term
    y = y.reshape(len(x), -1, *extents)
    return padded(y, [(-a, -b) for a, b in window["padding"]]) + spread(bias, x)


def random_layer(seed, dtype, transposed=False):
    random = np.random.default_rng(seed)
    rank = int(random.choice([1, 2, 2, 2, 3]))
    kernel, window = random_window(random, rank)
    groups, inputs, outputs = [(1, 3, 5), (1, 17, 33), (2, 2, 3), (19, 1, 1), (3, 1, 2)][seed % 5]
    extents = random.integers(0, [40, 14, 3][rank - 1], rank) + (
        7 if transposed else spans(kernel, window) + 2
    )
    shapes = [
        (1 + seed % 2, groups * inputs, *extents),
        (groups * inputs, outputs, *kernel) if transposed else (groups * outputs, inputs, *kernel),
        (groups * outputs,),
    ]
    if transposed or np.dtype(dtype).kind == "i":  # Small integers, whose sums have any order.
        return [random.integers(1, 9, s).astype(dtype) for s in shapes], groups, window
    return [random.standard_normal(s).astype(dtype) for s in shapes], groups, window


def on(device, operands, channels_last):
    x, *rest = (castfuse.asarray(operand, device=device) for operand in operands)
    if channels_last:  # A convolution that copies leaves them there.
        identity = np.eye(x.shape[1], dtype=x.dtype).reshape(x.shape[1], -1, *[1] * (x.ndim - 2))
        x = castfuse.conv(x, castfuse.asarray(identity, device=device))
    return x, *rest


@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_has_one_order(seed):
    operands, groups, window = random_layer(seed, np.float32)

    def result(device, last):
        return castfuse.conv(*on(device, operands, last), groups=groups, **window)

    want = convolved(*operands, groups, window)
    for device, last in itertools.product(DEVICES if HAS_FMA else [], (False, True)):
        assert_same(result(device, last), want)
    unfused = result(BASELINE[1], False)
    np.testing.assert_allclose(unfused, want, atol=1e-4)
    for last in (False, True):
        assert_same(result(BASELINE[0], last), unfused)


@pytest.mark.skipif(not HAS_FMA, reason="The oracle fuses its multiply-adds.")
@pytest.mark.parametrize("height", [2, 3, 5, 7])
@pytest.mark.parametrize("shape", [(3, 28), (9, 33), (6, 50), (150, 64)])
def test_a_depthwise_convolution_of_wide_planes(height, shape):
    random = np.random.default_rng(height)
    shapes = [(2, 17, *shape), (17, 1, height, 4), (17,)]
    operands = [random.standard_normal(s).astype(np.float32) for s in shapes]
    for strides, dilations in [((1, 1), (1, 1)), ((2, 1), (2, 2)), ((1, 2), (2, 1))]:
        window = {"strides": strides, "dilations": dilations, "padding": [(7, 3), (2, 1)]}
        want = convolved(*operands, 17, window)
        for device in DEVICES:
            assert_same(castfuse.conv(*on(device, operands, False), groups=17, **window), want)


@pytest.mark.skipif(not HAS_FMA, reason="The oracle fuses its multiply-adds.")
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("seed", range(15))
def test_a_convolution_of_halves_rounds_once(seed, dtype):
    operands, groups, window = random_layer(seed, dtype)
    want = convolved(*(x.astype(np.float32) for x in operands), groups, window).astype(dtype)
    for device, last in itertools.product(DEVICES, (False, True)):
        assert_same(castfuse.conv(*on(device, operands, last), groups=groups, **window), want)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.int8])
@pytest.mark.parametrize("seed", range(5))
def test_a_convolution_of_integers(seed, dtype):
    operands, groups, window = random_layer(seed, dtype)
    for device in DEVICES:
        got = castfuse.conv(*on(device, operands, False), groups=groups, **window)
        assert_same(got, convolved(*operands, groups, window))


@pytest.mark.parametrize("seed", range(60))
def test_a_transposed_convolution_keeps_an_infinity_to_its_taps(seed):
    operands, groups, window = random_layer(seed, np.float32, transposed=True)
    operands[0].flat[seed * 31 % operands[0].size] = np.inf
    want = convolved_back(*operands, groups, window)
    for device in DEVICES:
        got = castfuse.conv_transpose(*on(device, operands, False), groups=groups, **window)
        assert_same(got, want)


@pytest.mark.parametrize("seed", range(40))
def test_pools(seed):
    random = np.random.default_rng(seed)
    kernel, window = random_window(random, 1 + seed % 3)
    if seed % 4 == 0:  # More windows in the padding than get a kernel each.
        kernel[0], window["padding"][0] = 13, (9, 7)
    extents = spans(kernel, window) + random.integers(2, 9, len(kernel))
    x = random.standard_normal((2, [3, 20][seed % 2], *extents)).astype(np.float32)
    largest = functools.reduce(np.maximum, (part for _, part in taps(x, kernel, window, -np.inf)))
    total, count = (sum(p for _, p in taps(v, kernel, window)) for v in (x, np.ones_like(x)))
    means = []
    for device, last in itertools.product(DEVICES, (False, True)):
        (tensor,) = on(device, [x], last)
        assert_same(castfuse.max_pool(tensor, kernel, **window), largest)
        means.append(np.asarray(castfuse.average_pool(tensor, kernel, **window)))
        assert_same(means[-1], means[0])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(means[0], total / count, atol=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_pools_of_wide_planes(seed):
    random = np.random.default_rng(seed)
    kernel = random.integers(1, [6, 17][seed % 3 == 0], 2).tolist()
    window = {
        "strides": random.integers(1, [4, 3]).tolist(),
        "dilations": [1, 1],
        "padding": [random.integers(0, min(k, 3 + seed % 4), 2).tolist() for k in kernel],
    }
    shape = (2, 3, kernel[0] + random.choice([0, 5, 130]), kernel[1] + random.integers(31, 80))
    x = random.standard_normal(shape).astype(np.float32)
    x[0, 0], x[0, 1] = -0.0, random.choice([-0.0] * 9 + [0.0], shape[2:])
    x[1, 0].flat[random.integers(0, x[1, 0].size, 4)] = np.nan, -np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        parts = np.array([part for _, part in taps(x, kernel, window, -np.inf)])
        largest = np.copysign(
            parts.max(0), np.where(np.signbit(parts).all(0), -1, 1), dtype=x.dtype
        )
        total, count = (sum(p for _, p in taps(v, kernel, window)) for v in (x, np.ones_like(x)))
    unfused = np.asarray(castfuse.average_pool(*on(DEVICES[1], [x], False), kernel, **window))
    np.testing.assert_allclose(unfused, total / count, atol=1e-5)
    for device in [*DEVICES, BASELINE[0]]:
        (tensor,) = on(device, [x], False)
        for pool, want in ((castfuse.max_pool, largest), (castfuse.average_pool, unfused)):
            got = np.asarray(pool(tensor, kernel, **window))
            assert_same(got, want)
            assert_same(np.signbit(got[0]), np.signbit(want[0]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.uint8, np.int8])
@pytest.mark.parametrize("seed", range(6))
def test_a_max_pool_of_other_dtypes(seed, dtype):
    random = np.random.default_rng(seed)
    kernel, window = random_window(random, 1 + seed % 3)
    extents = spans(kernel, window) + random.integers(2, 9, len(kernel))
    x = random.integers(-128, 128, (2, [3, 70][seed % 2], *extents)).astype(dtype)
    least = np.iinfo(dtype).min if x.dtype.kind in "iu" else -np.inf
    want = functools.reduce(np.maximum, (part for _, part in taps(x, kernel, window, least)))
    for device, last in itertools.product(DEVICES, (False, True)):
        assert_same(castfuse.max_pool(*on(device, [x], last), kernel, **window), want)


def test_padding_after_a_row_changes_no_window():
    x = np.random.default_rng(0).standard_normal((1, 2, 30)).astype(np.float32)
    options = {"padding": [(9, 0)], "count_padding": True}
    want = np.asarray(castfuse.average_pool(x, 12, **options))
    for length in (3, 4, 9, 20):
        assert_same(
            castfuse.average_pool(x[..., :length].copy(), 12, **options), want[..., : length - 2]
        )


def test_a_window_far_larger_than_its_image_is_not_stored():
    x = np.arange(98, dtype=np.float32).reshape(1, 2, 7, 7)
    tensor = castfuse.asarray(x, device=castfuse.Device(memory_limit=1 << 20))
    window = {"strides": 100000, "padding": [(0, 99993), (50000, 49993)]}
    assert_same(castfuse.max_pool(tensor, 100000, **window), x.max((2, 3), keepdims=True))
    assert_same(castfuse.average_pool(tensor, 100000, **window), x.mean((2, 3), keepdims=True))


def between_convolutions(random, x, earlier):
    """One of the ops that a network has there, on [batch, channels, height, width]."""
    n, c, h, w = x.shape
    axis = int(random.integers(4))
    peers = [other for other in earlier if other.shape == x.shape]
    order = castfuse.asarray(random.integers(x.shape[axis], size=5), device=x.device)
    ops = [
        lambda: castfuse.relu(x).astype(np.float16).astype(np.float32),
        lambda: x + peers[0],
        lambda: x * castfuse.sigmoid(castfuse.mean(x, (2, 3), keepdims=True)),
        lambda: x - castfuse.sum(x, axis, keepdims=True),
        lambda: x + castfuse.sum(x, (1, 3), keepdims=True)[0],
        lambda: castfuse.softmax(x, axis),
        lambda: castfuse.concatenate([peers[0], x], axis),
        lambda: castfuse.pad(x, [(0, 0), (1, 0), (0, 2), (1, 1)]),
        lambda: x[:, c // 2 :, ::-1, ::2],
        lambda: castfuse.take(x, order, axis),
        lambda: castfuse.swapaxes(x, 1, axis),
        lambda: castfuse.layer_norm(x.reshape(n, c, h * w), axis=-1).reshape(n, c, h, w),
        lambda: castfuse.broadcast_to(x.reshape(n, c, h, 1, w), (n, c, h, 2, w)).reshape(
            n, c, -1, w
        ),
        lambda: castfuse.max_pool(x, 3, strides=2, padding=1),
        lambda: x.reshape(n, c * h, 1, w),
        lambda: castfuse.resize(x, (n, c, 2 * h, w + 3), "linear"),
        lambda: castfuse.group_norm(x, 1 + (c % 2 == 0)),
    ]
    return ops[random.integers(len(ops))]()


@pytest.mark.parametrize("seed", range(60))
def test_layouts_change_no_bit(seed):
    def network(device):
        random = np.random.default_rng(seed)

        def noise(*shape):
            return castfuse.asarray(random.standard_normal(shape).astype(np.float32), device=device)

        values = [noise(2, 3, 9, 11)]
        for step in range(7):
            x = values[-1]
            if step % 4 == 0:
                values.append(castfuse.conv(x, noise(1 + seed % 20, x.shape[1], 3, 3), padding=1))
            else:
                values.append(between_convolutions(random, x, values))
        castfuse.evaluate(values[3], values[-1])
        return values[3], values[-1]

    for got, want in zip(network(DEVICES[0]), network(DEVICES[1]), strict=True):
        assert_same(got, want)


def test_a_dump_says_what_a_typed_node_became():
    x, w = (castfuse.asarray(np.ones(shape, np.float32)) for shape in [(1, 4, 8, 8), (4, 4, 3, 3)])
    report = json.loads(castfuse.dump(castfuse.max_pool(castfuse.conv(x, w), 2), format="json"))
    typed = {node["op"]: node for node in report["recorded"] if "removed" in node}
    assert typed["conv"]["detail"] == "window 3x3, stride 1x1"
    assert typed["pool"]["removed"]["reason"] == "primitives"
