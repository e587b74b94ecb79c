"""Products and lookups on block weights, against the gguf package's reading of the same bytes."""

import gguf
import numpy as np
import pytest
from gguf.quants import Q4_K, dequantize
from onnx import TensorProto, helper, numpy_helper

import castfuse as cf
from castfuse import errors

f32 = np.float32
# Where each format has its f16s: the scale, and then any offset.
HALVES = {"q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2], "q8_0": [0], "q4_k": [0, 2],
          "q5_k": [0, 2], "q6_k": [208]}  # fmt: skip
DEVICES = [
    cf.Device(threads=threads, isa=isa, cpu_features=features)
    for threads, isa, features in [(1, None, None), (3, None, []), (2, "avx2", None)]
]
ROW_COUNTS = [1, 2, 3, 4, 5, 6, 7, 13, 37, 150]


def fma(a, b, c):
    return (np.float64(a) * b + c).astype(f32)


def same_bits(got, want):
    np.testing.assert_array_equal(np.asarray(got).view(np.uint32), want.view(np.uint32))


def in_order(a, weights):
    total = np.zeros((len(a), len(weights)), f32)
    for k in range(a.shape[1]):
        total = fma(a[:, k, None], weights[:, k], total)
    return total


def on_bytes(a, codes, scales, offsets=None, zeros=None):
    """docs/numerics.md's definition. The last three have an element for each 32 codes."""
    a = np.pad(a, [(0, 0), (0, -a.shape[1] % 32)])
    total = np.zeros((len(a), len(codes)), f32)
    for unit in range(a.shape[1] // 32):
        x = a[:, 32 * unit : 32 * unit + 32]
        size = np.abs(x).max(1, keepdims=True)
        q = np.rint(x * (f32(127) / np.where(size > 0, size, f32(1))))
        step, q_sum = size / f32(127), q.sum(1, keepdims=True)
        sums = np.float64(q) @ codes[:, 32 * unit : 32 * unit + 32].T
        if zeros is not None:
            sums = fma(zeros[:, unit], -q_sum, sums)
        total = fma(sums, step * scales[:, unit], total)
        if offsets is not None:
            total = fma(offsets[:, unit], step * q_sum, total)
    return total


def activations(rng, m, k):
    a = (rng.standard_normal((m, k)) * rng.uniform(0.01, 10, (m, 1))).astype(f32)
    a[0, :32] = 0
    a[1], a[2] = 3, -3  # The largest sums that a code can make.
    return a


class Weights:
    def __init__(self, rng, format, n, k):
        self.format, self.type = format, gguf.GGMLQuantizationType[format.upper()]
        length, size = gguf.GGML_QUANT_SIZES[self.type]
        self.blocks = rng.integers(0, 256, (n, k // length, size), np.uint8)
        self.blocks[1:5] = np.uint8([0, 0xFF, 0x80, 0x7F])[: n - 1, None, None]
        self.halves = rng.normal(0, 0.01, (2, n, k // length, 1)).astype(np.float16)
        self.bytes = self.with_halves(self.halves)
        self.values = dequantize(self.bytes, self.type)

    def with_halves(self, halves):
        blocks = self.blocks.copy()
        for at, half in zip(HALVES[self.format], halves, strict=False):
            blocks[..., at : at + 2] = half.view(np.uint8)
        return blocks.reshape(len(blocks), -1)

    def as_integers(self):
        """Codes, scales and offsets, as on_bytes takes them."""
        n = len(self.blocks)
        codes = dequantize(self.with_halves(np.float16([[1], [0]])), self.type)
        d, m = self.halves.astype(f32)
        if self.format in ("q4_k", "q5_k"):
            sixes = Q4_K.get_scale_min(self.blocks[..., 4:16].reshape(-1, 12))
            s, t = (x.reshape(n, -1, 8) for x in sixes)
            codes = codes / np.maximum(s, 1).reshape(n, -1).repeat(32, 1)
            return codes, (d * s).reshape(n, -1), -(m * t).reshape(n, -1)
        scales = d[..., 0].repeat(8 if self.format == "q6_k" else 1, 1)
        return codes, scales, m[..., 0] if len(HALVES[self.format]) == 2 else None


def check_everywhere(multiply, a, operands, want):
    for device in DEVICES:
        for weight in (False, True):
            held = [cf.asarray(x, device=device, weight=weight) for x in operands]
            for m in (m for m in ROW_COUNTS if m <= len(a)):
                same_bits(multiply(cf.asarray(a[:m], device=device), *held), want[:m])


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("format", HALVES)
def test_a_product_has_the_bits_of_its_definition(format, dtype):
    rng = np.random.default_rng(1)
    for m, n, k in [(150, 139, 512 if "k" in format else 352), (5, 35, 2304), (5, 1, 256)]:
        w, a = Weights(rng, format, n, k), activations(rng, m, k)
        want = in_order(a, w.values) if dtype == "float32" else on_bytes(a, *w.as_integers())
        exact = np.float64(a) @ w.values.T
        assert np.linalg.norm(want - exact) < 0.02 * np.linalg.norm(exact)
        check_everywhere(
            lambda x, y: cf.matmul_packed(x, y, format, activations=dtype), a, [w.bytes], want
        )


@pytest.mark.parametrize("format", HALVES)
def test_a_lookup_dequantises_its_rows(format):
    w = Weights(np.random.default_rng(2), format, 9, 512)
    indices = np.array([[8, 0, 1], [3, 3, -2]])
    same_bits(cf.select_packed(w.bytes, indices, format), w.values[indices])
    same_bits(cf.dequantize_packed(w.bytes, format), w.values)


def block_weights(rng, bits, block, n, k, zero_dtype):
    """The operands of matmul_blocks, and the codes less any implied zero point."""
    blocks = -(-k // block)
    packed = rng.integers(0, 256, (n, blocks, block * bits // 8), np.uint8)
    packed[0], packed[1] = 0, 255
    codes = (packed[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1).reshape(n, -1)
    operands = [
        packed,
        rng.normal(0, 0.1, (n, blocks)).astype("f2" if zero_dtype == "f4" else "f4"),
    ]
    if zero_dtype:
        operands.append(rng.uniform(0, 1 << bits, (n, blocks)).astype(zero_dtype))
    return operands, codes - (0 if zero_dtype else 1 << bits - 1)


@pytest.mark.parametrize("zero_dtype", [None, "u1", "f4"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_blocks_on_bytes_has_the_bits_of_its_definition(bits, zero_dtype):
    rng = np.random.default_rng(3)
    for block, m, n, k in [(32, 37, 70, 300), (96, 5, 35, 2200)]:
        operands, codes = block_weights(rng, bits, block, n, k, zero_dtype)
        scales, *zeros = (x.astype(f32).repeat(block // 32, 1) for x in operands[1:])
        a = activations(rng, m, k)
        check_everywhere(
            lambda *x, block=block: cf.matmul_blocks(
                *x, bits=bits, block=block, activations="int8"
            ),
            a,
            operands,
            on_bytes(a, codes, scales, None, *zeros),
        )


@pytest.mark.parametrize("level", [0, 4])
def test_only_accuracy_level_4_rounds_the_activations(level):
    rng = np.random.default_rng(4)
    (packed, scales), codes = block_weights(rng, 4, 32, 64, 1024, None)
    a = activations(rng, 5, 1024)
    node = helper.make_node("MatMulNBits", ["a", "b", "s"], ["y"], domain="com.microsoft", K=1024,
                            N=64, block_size=32, accuracy_level=level)  # fmt: skip
    graph = helper.make_graph(
        [node],
        "g",
        [helper.make_tensor_value_info("a", TensorProto.FLOAT, a.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(packed, "b"), numpy_helper.from_array(scales, "s")],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    session = cf.InferenceSession(
        helper.make_model(graph, opset_imports=opsets).SerializeToString()
    )
    weights = codes.astype(f32) * scales.repeat(32, 1)
    want = on_bytes(a, codes, scales) if level == 4 else in_order(a, weights)
    for _ in range(3):  # In place, while it packs, and packed.
        same_bits(session.run(None, {"a": a})[0], want)


def test_views_and_epilogues_fuse_with_the_product():
    rng = np.random.default_rng(5)
    w, a = Weights(rng, "q5_0", 70, 96), activations(rng, 6, 96).astype(np.float16)
    bias, columns = rng.standard_normal(70).astype(f32), cf.asarray(a.T.copy())
    x = columns.T.astype(f32).reshape(2, 3, 96)
    got = cf.maximum(cf.matmul_packed(x, w.bytes, "q5_0", activations="int8") + bias, 0)
    want = np.maximum(on_bytes(f32(a), *w.as_integers()) + bias, 0)
    same_bits(got, want.reshape(2, 3, 70))


@pytest.mark.parametrize("rows", [2, 9])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_makes_only_its_own_row_nan(value, rows):
    w, a = Weights(np.random.default_rng(6), "q4_0", 5, 64), np.full((rows, 64), 1e-42, f32)
    a[1, 40] = value
    got = np.asarray(cf.matmul_packed(a, w.bytes, "q4_0", activations="int8"))
    assert np.isnan(got[1]).all()
    assert not np.delete(got, 1, 0).any()


def test_bad_operands_are_refused_by_name():
    a, rows = np.ones((2, 64), f32), np.zeros((3, 36), np.uint8)
    assert cf.matmul_packed(a[:0], rows, "q4_0").shape == (0, 3)
    for error, words, arguments, dtype in [
        (errors.UnsupportedError, "q2_k", (a, rows, "q2_k"), f32),
        (errors.ShapeError, "32 values in every 34 bytes", (a, rows, "q8_0"), f32),
        (errors.ShapeError, "weights", (a, rows[0], "q4_0"), f32),
        (errors.DTypeError, "u8", (a, np.int8(rows), "q4_0"), f32),
        (errors.DTypeError, "f64", (np.float64(a), rows, "q4_0"), f32),
        (errors.ArgumentError, "f32 or i8", (a, rows, "q4_0"), np.uint8),
    ]:
        with pytest.raises(error, match=words):
            cf.matmul_packed(*arguments, activations=dtype)
    with pytest.raises(errors.ArgumentError, match="multiple of 32"):
        cf.matmul_blocks(
            a, np.zeros((3, 4, 8), np.uint8), a[:1, :12].reshape(3, 4), bits=4, block=16,
            activations="int8",
        )  # fmt: skip
