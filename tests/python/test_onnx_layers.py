"""The layer ops of the default domain, in the forms that ONNX's own suite leaves out."""

from itertools import product

import numpy as np
import pytest

from castfuse import errors
from single_node import Node, Weight, floats, halves, integers

f32, i64 = np.float32, np.int64
IMAGE = floats(2, 4, 7, 6)


def convolutions():
    bias = Weight(floats(6))
    for pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        yield Node("Conv", IMAGE, Weight(floats(6, 2, 2, 3)), bias, opset=7, group=2, auto_pad=pad)
        yield Node("ConvTranspose", IMAGE, floats(4, 6, 3, 4), bias, auto_pad=pad, strides=[2, 3])
    yield Node("Conv", floats(1, 3, 20), floats(6, 3, 3), bias, dilations=[3], pads=[4, 1])
    yield Node("Conv", floats(1, 2, 4, 5, 6), floats(3, 2, 2, 3, 2), strides=[1, 2, 2])
    yield Node("ConvTranspose", floats(2, 4, 9), floats(4, 3, 4), bias, opset=10, group=2,
               strides=[3], pads=[1, 2], output_padding=[2], dilations=[2])  # fmt: skip
    yield Node("ConvTranspose", IMAGE, floats(4, 2, 3, 3), strides=[2, 2], output_shape=[14, 10])
    for group in (1, 2):
        x, w = integers(2, 4, 7, 6), Weight(integers(6, 4 // group, 3, 2))
        window = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1]}
        yield Node("ConvInteger", x, w, np.uint8(100), Weight(120, np.uint8), **window)
        yield Node("QLinearConv", x, f32(0.02), np.uint8(100), w, floats(6, low=0.01, high=0.02),
                   np.full(6, 120, np.uint8), f32(0.1), np.uint8(128),
                   integers(6, dtype=np.int32, low=-999, high=999), atol=1, **window)  # fmt: skip
    yield Node("Col2Im", floats(2, 12, 12), Weight([5, 6]), Weight([2, 3]), strides=[2, 1],
               pads=[1, 0, 0, 2], dilations=[1, 2])  # fmt: skip
    yield Node("DeformConv", IMAGE, floats(6, 2, 2, 2), floats(2, 16, 4, 5), floats(6),
               floats(2, 8, 4, 5), opset=19, group=2, offset_group=2, strides=[2, 1],
               pads=[1, 0, 0, 0], reference=True)  # fmt: skip


def pools():
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1]}
    for ceil, flag in product((0, 1), (0, 1)):
        yield Node("AveragePool", IMAGE, opset=19, ceil_mode=ceil, count_include_pad=flag, **window)
        yield Node("MaxPool", IMAGE, outputs=2, ceil_mode=ceil, storage_order=flag, **window)
    yield Node("AveragePool", IMAGE, opset=7, kernel_shape=[2, 2], auto_pad="SAME_LOWER")
    yield Node("MaxPool", integers(1, 2, 4, 5, 3, low=1, high=3), outputs=2, storage_order=1,
               kernel_shape=[2, 2, 2], pads=[1] * 6)  # fmt: skip
    yield Node("LpPool", IMAGE, opset=11, p=3, **window)
    yield Node("GlobalLpPool", IMAGE, opset=7, p=3)
    yield Node("GlobalMaxPool", floats(2, 3, 5))
    places = np.array([[[[0, 8], [16, 24]]]])
    yield Node("MaxUnpool", floats(1, 1, 2, 2), places, Weight([1, 1, 5, 5]), opset=11,
               kernel_shape=[2, 2], strides=[2, 2])  # fmt: skip


def norms():
    for opset, shape in ((7, (4,)), (9, (4,)), (15, (4,)), (7, (4, 7, 6))):
        statistics = [Weight(floats(*shape, low=0.5)) for _ in range(4)]
        spatial = {"spatial": 0} if len(shape) > 1 else {}
        yield Node("BatchNormalization", IMAGE, *statistics, opset=opset, epsilon=0.01, **spatial)
    yield Node("InstanceNormalization", floats(2, 3, 50), floats(3), floats(3), opset=7)
    yield Node("GroupNormalization", IMAGE, floats(4), floats(4), num_groups=2)
    yield Node("LRN", IMAGE, opset=7, size=3, alpha=0.5)
    yield Node("LRN", IMAGE, opset=7, size=11, alpha=0.5)
    yield Node("LpNormalization", IMAGE, opset=7, p=1, axis=1)
    yield Node("MeanVarianceNormalization", IMAGE, opset=13, axes=[1, 3], atol=1e-4)
    yield Node("SimplifiedLayerNormalization", IMAGE, floats(7, 6), axis=2)


def activations():
    for op in ("Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "ThresholdedRelu"):
        yield Node(op, IMAGE * 4, opset=12, alpha=0.7)
    yield Node("PRelu", IMAGE, floats(4, 1, 1), opset=7)
    yield Node("Shrink", integers(9, dtype=np.int32, low=-9, high=9), opset=9, lambd=2.0, bias=1.0)
    yield Node("Hardmax", IMAGE, opset=11, axis=2)


def pads():
    for mode in ("constant", "reflect", "edge"):
        yield Node("Pad", IMAGE, opset=7, mode=mode, pads=[0, 0, 2, 1, 0, 0, 0, 3], value=1.5)
        yield Node("Pad", IMAGE, Weight([0, 0, -2, 1, 0, 0, 3, -1]), opset=13, mode=mode)
    yield Node("Pad", IMAGE, Weight([], i64), None, Weight([], i64))


def resizes():
    scales = Weight([1, 1, 1.7, 0.6], f32)
    for mode in ("nearest", "linear"):
        yield Node("Upsample", IMAGE, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield Node("Upsample", IMAGE, Weight([1, 1, 2, 3], f32), opset=9, mode=mode)
        yield Node("Resize", IMAGE, scales, opset=10, mode=mode)
    rules = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    for mode, rule in product(("nearest", "linear", "cubic"), rules):
        how = {"mode": mode, "coordinate_transformation_mode": rule}
        yield Node("Resize", IMAGE, None, scales, opset=13, **how)
        yield Node("Resize", IMAGE, None, None, Weight([2, 4, 3, 13]), opset=18, **how)
    yield Node("Resize", IMAGE, Weight([], f32), scales, opset=11, nearest_mode="floor",
               coordinate_transformation_mode="tf_half_pixel_for_nn")  # fmt: skip
    yield Node("Resize", IMAGE, None, scales, opset=18, mode="linear", antialias=1)
    yield Node("Resize", floats(1, 2, 9, 40), None, Weight([1, 1, 1 / 3, 0.25], f32))
    yield Node("Resize", integers(1, 2, 4, 4), None, scales, mode="linear", atol=1)


def samplers():
    grid = floats(2, 5, 3, 2, low=-2.2, high=2.2)
    modes, edges = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    for mode, edge, corners in product(modes, edges, (0, 1)):
        yield Node("GridSample", IMAGE, grid, opset=16, mode=mode, padding_mode=edge,
                   align_corners=corners, atol=1e-4)  # fmt: skip
    boxes = np.array([[0, 1, 9, 12], [3.3, 2.1, 3.9, 8], [-4, -3, 20, 6]], f32)
    for opset, mode, ratio in product((10, 16), ("avg", "max"), (0, 1, 7)):
        yield Node("RoiAlign", IMAGE, boxes, np.array([1, 0, 1]), opset=opset, mode=mode,
                   sampling_ratio=ratio, output_height=2, output_width=3,
                   spatial_scale=0.5)  # fmt: skip
    yield Node("RoiAlign", IMAGE, f32([[5, 6, 1, 0.5]]), np.array([1]), sampling_ratio=9)
    yield Node("NonMaxSuppression", floats(1, 3, 4), f32([[[-np.inf, 1, 0]]]), i64([9]), f32([1]))
    regions = np.hstack([np.array([[1], [0], [1]], f32), boxes])
    yield Node("MaxRoiPool", IMAGE, regions, opset=7, pooled_shape=[2, 3], spatial_scale=0.5)
    for centred in (0, 1):
        yield Node("NonMaxSuppression", floats(2, 60, 4, low=0), floats(2, 3, 60), i64([9]),
                   f32([0.3]), f32([0.1]), center_point_box=centred)  # fmt: skip


def recurrent(op, gates, directions, lengths=(6, 2, 4), **attributes):
    width = gates * 5
    inputs = [
        floats(6, 3, 4),
        Weight(floats(directions, width, 4)),
        Weight(floats(directions, width, 5)),
        Weight(floats(directions, 2 * width)),
        np.array(lengths, np.int32),
        floats(directions, 3, 5),
    ]
    inputs += [floats(directions, 3, 5), floats(directions, 15)] if op == "LSTM" else []
    return Node(op, *inputs, outputs=2 + (op == "LSTM"), hidden_size=5, atol=1e-4, **attributes)


def recurrences():
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        yield recurrent(op, gates, 1, opset=7, direction="reverse")
        yield recurrent(op, gates, 1, lengths=(0, 6, 1), opset=14)
        yield recurrent(op, gates, 2, opset=14, direction="bidirectional", clip=0.8)
    yield recurrent("GRU", 3, 1, linear_before_reset=1)
    yield recurrent("LSTM", 4, 1, input_forget=1)
    yield recurrent("LSTM", 4, 1, activations=["HardSigmoid", "Softsign", "LeakyRelu"],
                    activation_alpha=[0.3, 0.1], activation_beta=[0.4])  # fmt: skip


def einsums():
    for equation, *shapes in (
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("...ij,...jk", (3, 1, 2, 4), (1, 5, 4, 3)),
        ("iij,k->kj", (3, 3, 2), (4,)),
        ("ab, ab ->", (2, 3), (2, 3)),
        ("ba", (2, 3)),
        ("ab,b,c->a", (2, 1), (3,), (4,)),
    ):
        yield Node("Einsum", *(floats(*shape) for shape in shapes), equation=equation)


def quantizers():
    scales = floats(4, low=0.005, high=0.01)
    yield Node("QuantizeLinear", IMAGE, f32(0.004), np.int8(3), opset=10)
    yield Node("QuantizeLinear", IMAGE, scales, integers(4), opset=13)
    yield Node("DequantizeLinear", integers(3, 4, dtype=np.int8), scales, opset=13, axis=-1)
    yield Node(
        "DequantizeLinear", integers(7, 2), floats(3, 2), integers(3, 2), axis=0, block_size=3
    )
    for x in (IMAGE, IMAGE + 3, IMAGE * 0):
        yield Node("DynamicQuantizeLinear", x, outputs=3, atol=1e-8)
    yield Node(
        "MatMulInteger", integers(2, 3, 40), Weight(integers(40, 5)), np.uint8(7), integers(5)
    )


def others():
    labels = integers(2, 7, 6, dtype=i64, low=0, high=3)
    yield Node("SoftmaxCrossEntropyLoss", IMAGE, labels, floats(4, low=0), opset=12, outputs=2,
               ignore_index=2)  # fmt: skip
    yield Node("Det", floats(3, 6, 6))
    yield Node("Det", np.array([[0, 1, 2], [0, 3, 4], [0, 5, 7]], f32))
    yield Node("NonZero", integers(3, 4, 5, low=0, high=1))
    yield Node("NonZero", np.zeros((2, 3), f32))
    yield Node("NonZero", floats(3, 700, 2) > 0.99)
    yield Node("Compress", IMAGE, np.array([True, False, True]), opset=9, axis=2)
    for order in (0, 1):
        rows = integers(2, 30, dtype=i64, low=-1, high=1)
        yield Node("Unique", rows, outputs=4, sorted=order, axis=1)
    yield Node("Unique", np.array(["b", "ab", "", "b", "a"], object), outputs=4)
    yield Node("OneHot", np.array([[1, -2], [7, -9]]), Weight(4), f32([-1, 2]), opset=11, axis=1)
    yield Node("DepthToSpace", IMAGE, opset=7, blocksize=2)
    yield Node("ReverseSequence", IMAGE, np.array([3, 1]), batch_axis=0, time_axis=1)
    yield Node("ReverseSequence", floats(5, 3, 4), np.array([5, 1, 4]))
    yield Node("STFT", floats(2, 900, 1), Weight(160), floats(400), outputs=1, atol=1e-3)
    yield Node("MelWeightMatrix", *map(Weight, (40, 400, 16000, f32(20), f32(7600))))


FAMILIES = (convolutions, pools, norms, activations, pads, resizes, samplers, recurrences, einsums,
            quantizers, others)  # fmt: skip


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=repr)
def test_matches_the_oracle(node):
    node.check()


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_a_pad_longer_than_its_axis_repeats(mode):
    expected = np.pad(IMAGE, [(0, 0)] * 3 + [(9, 20)], mode)
    Node("Pad", IMAGE, Weight([9, 20]), None, Weight([-1]), mode=mode).check([expected])


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
@pytest.mark.parametrize("padded", [2, 3, 4])
def test_several_axes_are_padded_from_themselves(mode, padded):
    x = floats(3, 4, 5, 19)
    pads = [(0, 0)] * (4 - padded) + [(1, 2), (3, 0), (0, 7), (2, 3)][-padded:]
    Node("Pad", x, Weight(np.transpose(pads).ravel()), mode=mode).check([np.pad(x, pads, mode)])


@pytest.mark.parametrize("length", [1, 64, 67, 134, 400, 37 * 41, 10007, 1 << 17])
def test_dft_matches_numpy(length):
    parts = floats(2, length, 2, dtype=np.float64)
    signal = parts[..., 0] + 1j * parts[..., 1]
    for inverse, want in enumerate((np.fft.fft(signal), np.fft.ifft(signal))):
        (got,) = Node("DFT", parts, inverse=inverse).run()
        np.testing.assert_allclose(got[..., 0] + 1j * got[..., 1], want, rtol=0, atol=1e-10)


@pytest.mark.parametrize("length", [8, 9, 200])
def test_one_sided_inverse_dft_restores_a_real_signal(length):
    signal = floats(3, length)
    spectrum = np.fft.rfft(signal)
    parts = np.stack([spectrum.real, spectrum.imag], -1).astype(f32)
    Node("DFT", parts, Weight(length), inverse=1, onesided=1).check([signal[..., None]])


@pytest.mark.parametrize(
    "node",
    [
        Node("BatchNormalization", halves(50, 4), *[halves(4, low=0.5)] * 4),
        Node("Col2Im", halves(2, 9, 64), Weight([10, 10]), Weight([3, 3])),
    ],
    ids=repr,
)
def test_half_precision_rounds_once(node):
    node.check_rounds_once()


def test_integers_of_64_bits_do_not_pass_through_a_float():
    x = i64([2**53 + 1, -(2**62) - 1, 1])
    assert Node("Shrink", x, lambd=1.5, bias=2.0).run()[0].tolist() == [2**53 - 1, 1 - 2**62, 0]
    assert not Node("OneHot", np.uint64([2**64 - 1]), Weight(3), f32([0, 1])).run()[0].any()


def test_a_scale_for_each_row_of_a_matrix_times_a_vector():
    a, b, scales = integers(3, 4, high=9), integers(4, high=3), f32([1, 2, 0.25])
    one, zero = f32(1), np.uint8(0)
    node = Node("QLinearMatMul", a, scales, np.zeros(3, np.uint8), b, one, zero, one, zero)
    node.check([np.rint(a @ b * scales).astype(np.uint8)])


def test_sampling_at_infinity_gives_the_padding():
    grid = f32([[[[np.inf, -np.inf]]]] * 2)
    Node("GridSample", IMAGE, grid).check([np.zeros((2, 4, 1, 1), f32)])
    Node("GridSample", IMAGE, grid, padding_mode="border").check([IMAGE[:, :, :1, -1:]])


SEEN = np.array([[0, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 0, 1, 1, 1]], bool)
CACHED = np.array([np.tri(3, 5, 2), np.tri(3, 5, -1)], bool)[:, None]


# What is hidden, as the standard has said since onnx 1.23. Older oracles give NaN or differ.
@pytest.mark.parametrize(
    ("seen", "inputs", "attributes"),
    [
        (SEEN, [SEEN], {}),
        (SEEN, [f32(np.where(SEEN, 0, -np.inf))], {}),
        (SEEN, [f32(np.where(SEEN, 0, -np.inf))], {"softcap": 2.0}),
        (SEEN[2], [f32(np.where(SEEN[2:], 0, -3e38))], {"softcap": 2.0}),
        (SEEN[1], [np.zeros((3, 2), f32)], {"softcap": 2.0}),
        (CACHED, [None, None, None, i64([5, 2])], {"is_causal": 1}),
    ],
)
def test_attention_gives_hidden_keys_no_weight(seen, inputs, attributes):
    q, k, v = floats(2, 2, 3, 4), floats(2, 1, 5, 4), floats(2, 1, 5, 4)
    scores, cap = q @ k.swapaxes(2, 3) / 2, attributes.get("softcap")
    weights = np.exp(cap * np.tanh(scores / cap) if cap else scores) * seen
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    for outputs, expected in ((1, [weights @ v]), ((0, 3), [weights @ v, weights])):
        Node("Attention", q, k, v, *inputs, opset=24, outputs=outputs, qk_matmul_output_mode=3,
             **attributes).check(expected)  # fmt: skip


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        (Node("RandomNormal", shape=[40000], mean=3.0, scale=2.0), 3, 2),
        (Node("RandomNormalLike", np.zeros(40000)), 0, 1),
        (Node("RandomUniform", shape=[200, 200], low=2.0, high=8.0), 5, 3**0.5),
        (Node("RandomUniformLike", np.zeros(40000, i64), dtype=1), 0.5, 12**-0.5),
        (Node("Bernoulli", np.full(40000, 0.2, f32)), 0.2, 0.4),
        (Node("Multinomial", np.log(f32([[0.5, 1e-30, 0.5]])), sample_size=40000), 1, 1),
    ],
    ids=repr,
)
def test_random_ops_follow_their_distribution_and_differ_between_runs(node, mean, deviation):
    session = node.session()
    first, second = (session.run(None, node.feeds())[0] for _ in range(2))
    assert not np.array_equal(first, second)
    # Eight standard errors: chance alone does not fail this.
    assert first.mean() == pytest.approx(mean, abs=deviation / 25)
    assert first.std() == pytest.approx(deviation, abs=deviation / 25)


def test_a_seed_decides_the_random_values():
    a, b, c = (Node("RandomUniform", shape=[9], seed=seed).run()[0] for seed in (1.0, 1.0, 1.5))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("Conv", IMAGE, floats(2, 4, 3, 3), auto_pad="SIDEWAYS"), "SIDEWAYS"),
        (Node("Conv", IMAGE, floats(2, 4, 3, 3), strides=[0, 1]), "strides is 0"),
        (Node("Conv", IMAGE, floats(2, 4, 3, 3), kernel_shape=[2, 2]), "kernel_shape"),
        (Node("Conv", IMAGE, halves(2, 4, 3, 3)), "input 1 is f16"),
        (Node("MaxPool", IMAGE, kernel_shape=[9, 2]), "does not fit"),
        (Node("BatchNormalization", IMAGE, *[floats(3)] * 4), "extent of 3, not 4"),
        (Node("Pad", IMAGE, Weight([1, 1])), "pads has 2 entries"),
        (Node("Resize", IMAGE, None, Weight([1, 1, -2, 1], f32)), "scale -2"),
        (Node("Resize", IMAGE, None, Weight([1] * 4, f32), mode="area"), "area"),
        (Node("Einsum", floats(2, 3), floats(4, 5), equation="ij,jk"), "extent of 4, not 3"),
        (Node("Einsum", floats(2, 3), equation="ij->k"), "new or repeated"),
        (recurrent("RNN", 1, 1, activations=["Sine"]), "Sine"),
        (Node("TensorScatter", IMAGE, IMAGE[:, :, :1], np.array([0, -1]), opset=24), "-1"),
        (Node("RoiAlign", IMAGE, floats(1, 4), np.array([2])), "image 2 of 2"),
        (Node("SoftmaxCrossEntropyLoss", floats(2, 3), np.array([0, 3])), "3"),
        (Node("NegativeLogLikelihoodLoss", floats(2, 3), np.array([0, -1])), "-1"),
        (Node("MaxUnpool", floats(1, 1, 1), i64([[[-1]]]), kernel_shape=[2]), "-1"),
        (Node("ReverseSequence", floats(2, 2), i64([1, -1])), "-1"),
        (recurrent("GRU", 3, 1, lengths=(6, 7, 1)), "7"),
        (Node("Attention", IMAGE, IMAGE, IMAGE, opset=23, scale=0.0), "scale is 0"),
    ],
    ids=repr,
)
def test_bad_nodes_are_refused_with_the_cause(node, words):
    with pytest.raises(errors.Error, match=words):
        node.run()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reduction", ["min", "max"])
def test_a_scattered_extreme_carries_nan_and_orders_the_zeros(dtype, reduction):
    values = np.array([-np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan, -np.nan], dtype)
    i, j = np.indices((10, 10)).reshape(2, 1, -1)
    pick = np.minimum if reduction == "min" else np.maximum
    want = np.where(np.maximum(i, j) >= 8, np.nan, values[pick(i, j)])
    for op, indices in ("ScatterND", i64([[0]])), ("ScatterElements", np.zeros_like(i)):
        (got,) = Node(op, values[i], indices, values[j], reduction=reduction).run()
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
