"""The composite ops of linalg.h, nn.h and image.h, against NumPy or ONNX Runtime."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import castfuse as cf
from castfuse import errors
from single_node import Node, Weight, floats, integers

f32, i64, u8 = np.float32, np.int64, np.uint8
IMAGE = floats(2, 4, 5, 7)
BOXES, IMAGES = f32([[0, 1, 9, 7], [2.5, 0, 5, 3.5]]), i64([1, 0])


def assert_close(got, want):
    got = np.asarray(got)
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, 1e-4, 1e-5)


def onnx_runtime(op, *inputs, **attributes):
    results = Node(op, *inputs, **attributes).expected()
    return results if len(results) > 1 else results[0]


def windows(x, kernel, padding=0):
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2)
    return sliding_window_view(padded, kernel, (2, 3))


def test_gate_and_log_cumsum_exp():
    assert_close(cf.gate(IMAGE, -IMAGE, "swish", 2), -IMAGE * IMAGE / (1 + np.exp(2 * IMAGE)))
    assert_close(cf.log_cumsum_exp(IMAGE * 200, 2), np.logaddexp.accumulate(IMAGE * 200, 2))


def test_inverse_swaps_rows_and_crops_reach_the_corners():
    matrix = f32([[0, 2, 1], [0, 0, 4], [5, 1, 0]])
    assert_close(cf.inverse(matrix), np.linalg.inv(matrix))
    assert_close(
        cf.crop_and_resize(IMAGE, f32([[0, 1, 1, 0]]), [1], (3, 4)), IMAGE[1:, :, ::2, ::-2]
    )


def test_routed_products():
    x, logits, codes, scales = (
        floats(7, 16),
        floats(7, 4),
        integers(4, 3, 16, high=15),
        floats(4, 3, 1),
    )
    shares, chosen = cf.route(logits, 2, normalize=True)
    best = np.argsort(-logits)[:, :2]
    top = np.exp(np.take_along_axis(logits, best, 1))
    assert_close(shares, top / top.sum(1, keepdims=True))
    weights = (codes - f32(8)) * scales
    want = np.einsum("mk,msnk->msn", x, weights[best])
    assert_close(cf.grouped_matmul(x, chosen, weights, transposed=True), want)
    packed = cf.pack_codes(codes[:, :, None], 16)
    assert_close(cf.grouped_matmul_blocks(x, chosen, packed, scales, bits=4, block=16), want)
    assert_close(cf.unpack_codes(packed, 16, 16), codes[:, :, None])


def test_dequantize_packed_keeps_the_rows():
    codes = integers(3, 32, dtype=np.int8)
    rows = np.hstack([np.full((3, 1), 0.5, np.float16).view(u8), codes.view(u8)])
    assert_close(cf.dequantize_packed(rows, "q8_0"), codes / 2)


@pytest.mark.parametrize("layer", ["causal_conv", "linear_attention"])
def test_a_state_gives_the_same_bits_whole_or_a_step_at_a_time(layer):
    taps = floats(5, 3)

    def run(x, state=None):
        if layer == "causal_conv":
            return cf.causal_conv(x[:, 0], taps, state=state, dilation=2)
        x = x.swapaxes(2, 3)
        return cf.linear_attention(x, x[:, :2], -x, decay=-x * x, rate=x[..., 0], state=state)

    whole, state = run(IMAGE), None
    for time in range(7):
        outputs, state, _ = run(IMAGE[..., time : time + 1], state)
        np.testing.assert_array_equal(outputs[:, :, 0], whole.outputs[:, :, time])
        np.testing.assert_array_equal(state, whole.states[:, time])
    np.testing.assert_array_equal(state, whole.state)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_group_norm(groups):
    scale, bias, rows = floats(4), floats(4), IMAGE.reshape(2, groups, -1).astype(float)
    plain = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 0.1)
    plain = plain.reshape(IMAGE.shape)
    assert_close(cf.group_norm(IMAGE, groups, epsilon=0.1), plain)
    want = plain * scale[:, None, None] + bias[:, None, None]
    assert_close(cf.group_norm(IMAGE, groups, scale, bias, 0.1), want)
    if groups == 4:
        assert_close(cf.instance_norm(IMAGE, scale, bias, 0.1), want)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_rotary_embedding(interleaved, batch):
    angles, want = floats(*batch, 5, 3, high=6), IMAGE.copy()
    first, second = (np.s_[0:6:2], np.s_[1:6:2]) if interleaved else (np.s_[:3], np.s_[3:6])
    pairs = (IMAGE[..., first] + 1j * IMAGE[..., second]) * np.exp(1j * angles)[..., None, :, :]
    want[..., first], want[..., second] = pairs.real, pairs.imag
    got = cf.rotary_embedding(IMAGE, np.cos(angles), np.sin(angles), interleaved=interleaved)
    assert_close(got, want)


def test_activations_by_name():
    x = IMAGE * 3
    assert_close(cf.activate(x, "softsign"), x / (1 + abs(x)))
    assert_close(cf.activate(x, "selu", 2, 3), 3 * np.where(x > 0, x, 2 * np.expm1(x)))
    assert_close(cf.activate(x, "clip", -1, 2), x.clip(-1, 2))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, x, h, c, w, r, bias):
    ahead, echo = x @ w + np.split(bias, 2)[0], h @ r + np.split(bias, 2)[1]
    if cell == "rnn":
        return np.tanh(ahead + echo), c
    if cell == "gru":
        update, reset, _ = np.split(sigmoid(ahead + echo), 3)
        fresh = np.tanh(np.split(ahead, 3)[2] + reset * np.split(echo, 3)[2])
        return (1 - update) * fresh + update * h, c
    admit, show, keep, fresh = np.split(ahead + echo, 4)
    c = sigmoid(keep) * c + sigmoid(admit) * np.tanh(fresh)
    return sigmoid(show) * np.tanh(c), c


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("cell", "gates"), [("rnn", 1), ("gru", 3), ("lstm", 4)])
def test_recurrent(cell, gates, reverse):
    x, lengths, first = floats(6, 2, 3), [6, 4], floats(2, 5)
    weights = floats(3, 5 * gates), floats(5, 5 * gates), floats(10 * gates)
    outputs, state, memory = np.zeros((6, 2, 5)), first.astype(float), np.zeros((2, 5))
    for row, length in enumerate(lengths):
        for time in range(length)[:: -1 if reverse else 1]:
            state[row], memory[row] = step(cell, x[time, row], state[row], memory[row], *weights)
            outputs[time, row] = state[row]
    got = cf.recurrent(
        cell, x, *weights, state=first, lengths=lengths, reverse=reverse,
        linear_before_reset=cell == "gru",
    )  # fmt: skip
    for pair in zip(got, (outputs, state, memory), strict=True):
        assert_close(*pair)


def test_a_recurrent_layer_takes_activations():
    x, w, r = floats(1, 2, 3), floats(3, 5), floats(5, 5)
    got = cf.recurrent("rnn", x, w, r, activations=[("affine", 2, 1)], clip=0.5)
    assert_close(got.outputs, 2 * (x @ w).clip(-0.5, 0.5) + 1)


def interpolate(x, rows, columns):
    for axis, points in ((2, rows), (3, columns)):
        x = np.apply_along_axis(lambda v, at: np.interp(at, np.arange(len(v)), v), axis, x, points)
    return x


def test_resize():
    assert_close(cf.resize(IMAGE, (10, 21)), IMAGE.repeat(2, 2).repeat(3, 3))
    centres = (np.arange(7) + 0.5) / 1.5 - 0.5, (np.arange(3) + 0.5) / 0.5 - 0.5
    got = cf.resize(IMAGE, (7, 3), "linear", scales=[1.5, 0.5])
    assert_close(got, interpolate(IMAGE, *centres))
    want = interpolate(IMAGE, np.linspace(1, 3, 4), np.linspace(0, 9, 4))
    want[..., 3] = 8
    how = {"coordinates": "crop", "region": [(0.25, 0.75), (0, 1.5)], "outside_value": 8}
    assert_close(cf.resize(IMAGE, (4, 4), "linear", **how), want)
    want = onnx_runtime("Resize", IMAGE, None, None, Weight([2, 4, 3, 4]), mode="cubic",
                        antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)  # fmt: skip
    how = {"antialias": True, "exclude_outside": True, "cubic_coefficient": -0.5}
    assert_close(cf.resize(IMAGE, (3, 4), "cubic", **how), want)


@pytest.mark.parametrize("opset", [13, 19])
@pytest.mark.parametrize("mode", ["align_corners", "tf_crop_and_resize"])
@pytest.mark.parametrize("scale", [0.7, 1.1, 1.5])
def test_onnx_corners_meet_at_a_fractional_length(opset, mode, scale):
    want = interpolate(IMAGE, *(np.linspace(0, n - 1, int(n * scale)) for n in (5, 7)))
    region, scales = Weight([0] * 4 + [1] * 4, f32), Weight([1, 1, scale, scale], f32)
    Node("Resize", IMAGE, region, scales, opset=opset, mode="linear",
         coordinate_transformation_mode=mode).check([f32(want)])  # fmt: skip


def test_sampling():
    halve = f32([[[0.5, 0, 0], [0, 0.5, 0]]] * 2)
    grid = cf.affine_grid(halve, (3, 4), align_corners=True)
    want = interpolate(IMAGE, np.linspace(1, 3, 3), np.linspace(1.5, 4.5, 4))
    assert_close(cf.grid_sample(IMAGE, grid, align_corners=True), want)
    far = floats(2, 3, 3, 2, low=-3, high=3)
    want = onnx_runtime("GridSample", IMAGE, far, mode="nearest", padding_mode="reflection")
    assert_close(cf.grid_sample(IMAGE, far, "nearest", edges="reflection"), want)


def test_a_deformable_convolution_with_whole_offsets_is_a_shifted_one():
    w, mask = floats(3, 4, 2, 2), floats(2, 4, 4, 6)
    offsets = np.tile(f32([0, 1])[:, None, None], (2, 4, 4, 6))
    shifted = np.pad(IMAGE[..., 1:], [(0, 0)] * 3 + [(0, 1)])
    want = np.einsum(
        "ncyxij,ocij,nijyx->noyx", windows(shifted, (2, 2)), w, mask.reshape(2, 2, 2, 4, 6)
    )
    assert_close(cf.deform_conv(IMAGE, w, offsets, mask=mask), want)


def test_col2im_undoes_windows_that_do_not_overlap():
    columns = (
        windows(IMAGE, (3, 3), 1)[:, :, ::3, ::3].transpose(0, 1, 4, 5, 2, 3).reshape(2, 36, 6)
    )
    assert_close(cf.col2im(columns, (5, 7), 3, strides=3, padding=1), IMAGE)


def test_pools():
    want = (abs(windows(IMAGE, (3, 2), 1)) ** 3).sum((4, 5)) ** (1 / 3)
    assert_close(cf.lp_pool(IMAGE, (3, 2), 3, padding=1), want)
    values, indices = cf.max_pool_with_indices(IMAGE, 2)
    assert_close(values, windows(IMAGE, (2, 2)).max((4, 5)))
    assert_close(IMAGE.ravel()[np.asarray(indices)], np.asarray(values))


@pytest.mark.parametrize("pad", [0, 2**19])
def test_onnx_pools_do_not_pay_for_a_window_far_larger_than_the_image(pad):
    how = {"kernel_shape": [2**20] * 2, "strides": [2**20] * 2, "pads": [pad, pad, 0, 0]}
    planes = IMAGE.reshape(2, 4, 1, 1, 35)
    places = planes.argmax(4) + 35 * np.arange(8).reshape(2, 4, 1, 1)
    Node("LpPool", IMAGE, ceil_mode=1, **how).check([np.linalg.norm(planes, axis=4)])
    Node("MaxPool", IMAGE, outputs=2, ceil_mode=1, **how).check([planes.max(4), places])
    (means,) = Node("AveragePool", IMAGE, ceil_mode=1, count_include_pad=1, **how).run()
    assert_close(means * float((pad + 5) * (pad + 7)), planes.sum(4))


@pytest.mark.parametrize("dilation", [1, 2])
def test_onnx_counts_padding_but_not_what_ceil_mode_lets_hang_over(dilation):
    Node("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[3, 5], pads=[1, 1, 1, 1], ceil_mode=1,
         count_include_pad=1, dilations=[dilation, 1], opset=19).check()  # fmt: skip


@pytest.mark.parametrize("opset", [11, 22])
def test_onnx_unpooling_undoes_pooling(opset):
    values, places = onnx_runtime("MaxPool", IMAGE, outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    want = np.zeros_like(IMAGE)
    want.flat[places] = values
    Node("MaxUnpool", values, places, Weight(IMAGE.shape), opset=opset, kernel_shape=[2, 2],
         strides=[2, 2]).check([want])  # fmt: skip


def test_boxes():
    how = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": 2}
    want = onnx_runtime("RoiAlign", IMAGE, BOXES, IMAGES, **how)
    assert_close(cf.roi_align(IMAGE, BOXES, IMAGES, (2, 3), spatial_scale=0.5, samples=2), want)
    want = IMAGE[1:, :, 1:4, 2:6].max((2, 3), keepdims=True)
    assert_close(cf.roi_max_pool(IMAGE, f32([[2, 1, 5, 3]]), [1], (1, 1)), want)
    boxes = f32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6], [8, 8, 9, 9]]])
    kept = cf.non_max_suppression(boxes, f32([[[2, 3, 1, 0]]]), 9, 0.5, least_score=0)
    assert np.asarray(kept).tolist() == [[0, 0, 1], [0, 0, 2]]


@pytest.mark.parametrize("groups", [1, 2])
def test_quantised_convolution(groups):
    x, w, zeros = integers(2, 4, 5, 7), integers(6, 4 // groups, 3, 3), integers(6)
    patches = windows(x.astype(int) - 9, (3, 3), 1).reshape(2, groups, -1, 5, 7, 3, 3)
    filters = (w - zeros.astype(int)[:, None, None, None]).reshape(groups, -1, *w.shape[1:])
    sums = np.einsum("ngcyxij,gocij->ngoyx", patches, filters).reshape(2, 6, 5, 7)
    np.testing.assert_array_equal(cf.conv_integer(x, w, 9, zeros, padding=1, groups=groups), sums)
    bias, scales = integers(6, dtype=np.int32, low=-999, high=999), f32(2.0 ** -np.arange(6))
    steps = np.rint((sums + bias[:, None, None]) * scales[:, None, None] / 512)
    got = cf.conv_quantized(
        (x, 0.5, 9), (w, scales, zeros), bias, scale=256, zero=np.int8(3), padding=1, groups=groups
    )
    np.testing.assert_array_equal(got, np.int8((steps + 3).clip(-128, 127)), strict=True)


def test_into_bytes():
    values, scale, zero = map(np.asarray, cf.quantize_dynamic(f32([-10, 0.9, 500])))
    assert (values.tolist(), scale, zero) == ([0, 5, 255], 2, 5)
    assert np.asarray(cf.requantize(np.int32([-99, 5, 7, 999]), 0.5, 10)).tolist() == [
        0,
        12,
        14,
        255,
    ]


def test_einsum_and_determinants():
    a, b = floats(3, 4, 4), integers(4, 2, dtype=np.int8)
    assert_close(cf.einsum("bii,ik->kb", a, b), np.einsum("bii,ik->kb", a, b))
    assert_close(cf.det(a), np.linalg.det(a))


@pytest.mark.parametrize("length", [8, 67, 200])
def test_fourier_transforms(length):
    x = floats(2, length, 1)
    spectrum = np.fft.rfft(x[..., 0].astype(float))
    got = cf.dft(x, onesided=True)
    assert_close(got, np.stack([spectrum.real, spectrum.imag], -1))
    assert_close(cf.dft(got, 1, length, inverse=True, onesided=True), x)


RNN = floats(2, 1, 3), floats(3, 4), floats(4, 4)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: cf.group_norm(IMAGE, 3), "4 channels do not make 3 groups"),
        (lambda: cf.instance_norm(IMAGE, floats(3)), "the scale has an extent of 3, not 4"),
        (lambda: cf.rotary_embedding(IMAGE, floats(5, 4), floats(5, 4)), "fewer pairs"),
        (lambda: cf.activate(IMAGE, "elu"), "elu takes 1 parameters, not 0"),
        (lambda: cf.recurrent("gru", *RNN), "the recurrence has an extent of 4, not 12"),
        (lambda: cf.recurrent("rnn", *RNN, memory=floats(1, 4)), "only an LSTM"),
        (lambda: cf.recurrent("lstm", *RNN, activations=["tanh"]), "takes 3 activations"),
        (lambda: cf.resize(IMAGE, (2, 2), scales=[1]), "same last axes"),
        (lambda: cf.resize(IMAGE, 2, scales=[0]), "the scale 0"),
        (lambda: cf.resize(IMAGE, 2, region=[(0, 1)]), "coordinates of a crop"),
        (lambda: cf.grid_sample(IMAGE, IMAGE), "the grid has an extent of 7, not 2"),
        (lambda: cf.col2im(floats(1, 4, 5), (3, 3), 2), "extent of 5, not 4"),
        (lambda: cf.lp_pool(IMAGE, 2, 0), "p is 0"),
        (lambda: cf.roi_align(IMAGE, BOXES, [0, 2], (1, 1)), "image 2 of 2"),
        (lambda: cf.conv_integer(IMAGE, IMAGE), "the input cannot be of f32"),
        (lambda: cf.einsum("ij,jk", IMAGE[0, 0]), "does not fit"),
        (lambda: cf.det(IMAGE), "not square"),
        (lambda: cf.dft(IMAGE), "1 or 2 parts"),
    ],
)
def test_mistakes_name_their_cause(mistake, words):
    with pytest.raises(errors.Error, match=words):
        mistake()
