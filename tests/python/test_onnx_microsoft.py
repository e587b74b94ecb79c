"""The ops of com.microsoft, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest

from castfuse import errors
from single_node import Node, Weight, floats, halves, integers

f32, i32, u8 = np.float32, np.int32, np.uint8
HIDDEN = floats(2, 5, 16)
KEPT = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 1, 0]], i32)
ANGLES = floats(20, 8, high=6)
ROTATIONS = Weight(np.cos(ANGLES)), Weight(np.sin(ANGLES))


def attentions():
    projection = HIDDEN, Weight(floats(16, 48)), Weight(floats(48))
    masks = None, KEPT, i32([5, 3]), i32([5, 4, 0, 2]), integers(2, 5, 5, dtype=i32, low=0, high=1)
    for mask in masks:
        yield Node("ms.Attention", *projection, mask, num_heads=2, atol=2e-3)
    yield Node("ms.Attention", *projection, KEPT, None, floats(1, 4, 5, 5), num_heads=4, scale=0.1,
               mask_filter_value=-3.0)  # fmt: skip
    yield Node("ms.Attention", *projection, None, floats(2, 2, 2, 3, 8), outputs=2, num_heads=2,
               unidirectional=1)  # fmt: skip
    yield Node("ms.Attention", HIDDEN, floats(16, 28), floats(28), num_heads=2,
               qkv_hidden_sizes=[8, 8, 12])  # fmt: skip
    yield Node("ms.QAttention", integers(2, 5, 16), Weight(integers(16, 48)), floats(48), f32(0.01),
               f32(0.004), KEPT, u8(128), u8(120), num_heads=2)  # fmt: skip


def multi_head_attentions():
    op, qkv = "ms.MultiHeadAttention", [floats(2, 5, 16) for _ in range(3)]
    yield Node(op, *qkv, floats(48), KEPT, floats(2, 2, 5, 5), num_heads=2)
    yield Node(op, *qkv, None, i32([4, 2]), num_heads=4, unidirectional=1)
    yield Node(op, HIDDEN, floats(2, 7, 16), floats(2, 7, 12), floats(44), num_heads=2, scale=0.5)
    yield Node(op, HIDDEN, floats(2, 2, 7, 8), floats(2, 2, 7, 8), floats(48), num_heads=2)
    yield Node(op, *qkv, None, None, None, floats(2, 2, 3, 8), floats(2, 2, 3, 8), outputs=3,
               num_heads=2, unidirectional=1)  # fmt: skip


def grouped(count, past, lengths, *extra, packed=False, **attributes):
    batch = len(lengths)
    qkv = [floats(batch, count, width) for width in (64, 32, 32)]
    qkv = [np.concatenate(qkv, -1), None, None] if packed else qkv
    caches = [floats(batch, 2, past, 16) if past else None for _ in range(2)]
    return Node("ms.GroupQueryAttention", *qkv, *caches, i32(lengths) - 1, i32(max(lengths)),
                *extra, outputs=3, num_heads=4, kv_num_heads=2, **attributes)  # fmt: skip


def group_query_attentions():
    for step in ((5, 0, [5, 5]), (1, 6, [7, 4]), (3, 4, [7]), (1, 12, [7, 4])):
        yield grouped(*step)
        yield grouped(*step, *ROTATIONS, packed=True, do_rotary=1, local_window_size=3)
    yield grouped(1, 6, [7], *ROTATIONS, np.array([[11]]), do_rotary=1, rotary_interleaved=1)
    yield grouped(3, 4, [7], None, None, None, floats(1, 4, 3, 7), softcap=0.5, scale=0.9)
    yield grouped(3, 4, [7], None, None, None, None, floats(4))
    yield grouped(3, 0, [3], *ROTATIONS, np.array([[4, 9, 2]]), do_rotary=1)
    yield grouped(3, 4, [7], smooth_softmax=1)


def rotations():
    op, places = "ms.RotaryEmbedding", integers(2, 5, dtype=np.int64, low=0, high=19)
    yield Node(op, floats(2, 5, 32), np.array([3]), *ROTATIONS)
    yield Node(op, floats(2, 3, 5, 16), places, *ROTATIONS, interleaved=1)
    yield Node(op, floats(2, 5, 48), places, *ROTATIONS, num_heads=2, rotary_embedding_dim=16)


def norms():
    scale, bias = Weight(floats(16)), Weight(floats(16))
    yield Node("ms.SkipLayerNormalization", HIDDEN, floats(5, 16), scale)
    yield Node("ms.SkipLayerNormalization", HIDDEN, floats(2, 5, 16), scale, bias, floats(16),
               outputs=(0, 3), epsilon=0.1)  # fmt: skip
    yield Node("ms.SkipSimplifiedLayerNormalization", HIDDEN, floats(2, 5, 16), scale, bias,
               outputs=(0, 3))  # fmt: skip
    op, ids = "ms.EmbedLayerNormalization", integers(2, 5, dtype=i32, low=0, high=8)
    words, places = floats(9, 16), floats(9, 16)
    yield Node(op, ids, KEPT, words, places, floats(2, 16), scale, bias, KEPT, outputs=3)
    yield Node(op, ids, None, words, places, None, scale, bias, None, ids[::-1].copy(), outputs=2)
    tables = integers(9, 16), integers(9, 16), None, integers(16), integers(16)
    steps = [None if table is None else f32(0.01 + i / 100) for i, table in enumerate(tables)]
    zeros = [None if table is None else u8(100 + i) for i, table in enumerate(tables)]
    yield Node(
        "ms.QEmbedLayerNormalization",
        ids,
        None,
        *tables,
        None,
        *steps,
        *zeros,
        outputs=2,
        atol=1e-4,
    )


def activations():
    yield Node("ms.Gelu", HIDDEN * 4)
    yield Node("ms.FastGelu", HIDDEN * 4)
    yield Node("ms.QuickGelu", HIDDEN * 4)
    for op in ("ms.FastGelu", "ms.BiasGelu"):
        yield Node(op, HIDDEN * 4, floats(16))


def fused_products():
    yield Node("ms.FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.3)
    yield Node("ms.FusedMatMul", floats(3, 2, 4), floats(5, 2, 4), transBatchA=1, transBatchB=1,
               transB=1)  # fmt: skip
    yield Node("ms.FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, beta=2.0,
               activation="LeakyRelu", activation_alpha=0.2)  # fmt: skip
    yield Node("ms.FusedGemm", floats(3, 4), floats(4, 1), f32([np.nan]), beta=0.0,
               activation="Tanh")  # fmt: skip
    convolution = floats(1, 3, 6, 6), floats(4, 3, 3, 3), floats(4)
    yield Node("ms.FusedConv", *convolution, floats(1, 4, 4, 4), activation="Relu")
    for name in ("Clip", "HardSigmoid"):
        yield Node("ms.FusedConv", *convolution, activation=name, activation_params=[0.2, 0.6])


def quantized_products():
    # Seven bits, because ONNX Runtime's sums of pairs saturate on a CPU without VNNI.
    weights = Weight(integers(16, 6, dtype=np.int8, low=-64, high=63))
    scales, zeros = floats(6, low=0.01, high=0.02), integers(6, dtype=np.int8, low=-5, high=5)
    yield Node("ms.DynamicQuantizeMatMul", HIDDEN, weights, scales, zeros, floats(6))
    yield Node("ms.MatMulIntegerToFloat", integers(2, 3, 16), weights, f32(0.01), scales, u8(99),
               zeros, floats(6))  # fmt: skip
    operands = integers(3, 16), f32(0.01), u8(99), weights, scales, zeros, i32(range(6))
    yield Node("ms.QGemm", *operands, alpha=0.5)
    yield Node("ms.QGemm", *operands, f32(0.05), u8(128), atol=1)
    for bits, zero in product((4, 8), (None, "packed")):
        packed, steps = Weight(integers(6, 3, 4 * bits)), Weight(floats(18, low=0.001, high=0.01))
        zero = zero and Weight(integers(6 * -(-3 * bits // 8)))
        yield Node("ms.MatMulNBits", floats(2, 3, 80), packed, steps, zero, None, floats(6), K=80,
                   N=6, bits=bits, block_size=32, atol=1e-4)  # fmt: skip
    yield Node("ms.MatMulNBits", floats(1, 64), integers(6, 2, 16), floats(12), floats(12, high=9),
               K=64, N=6, bits=4, block_size=32, atol=1e-4)  # fmt: skip
    for kind in (0, 1):
        yield Node("ms.MatMulBnb4", floats(2, 3, 41), Weight(integers(103)), Weight(floats(13)),
                   K=41, N=5, block_size=16, quant_type=kind)  # fmt: skip
    for zero in (None, integers(9, 2)):
        yield Node("ms.GatherBlockQuantized", Weight(integers(9, 32)), np.array([[8, 0, -2]]),
                   floats(9, 4), zero, block_size=16)  # fmt: skip
    gates = [Weight(integers(2, rows, 20)) for rows in (16, 5)]
    steps = [f32([0.004, 0.005]), u8([128, 120])] * 2
    yield Node("ms.DynamicQuantizeLSTM", HIDDEN, *gates, floats(2, 40), None, None, None, None,
               *steps, outputs=3, hidden_size=5, direction="bidirectional", atol=1e-4)  # fmt: skip


def quantized_layers():
    """A tie may round either way, so these may be one step off."""
    a, b = ((integers(2, 3, 4, 5), Weight(0.02, f32), Weight(zero, u8)) for zero in (128, 90))
    result = Weight(0.03, f32), Weight(100, u8)
    for op in ("ms.QLinearAdd", "ms.QLinearMul"):
        yield Node(op, *a, *b, *result, atol=1)
    yield Node("ms.QLinearConcat", *result, *a, *b, axis=1, atol=1)
    yield Node("ms.QLinearLeakyRelu", *a, *result, alpha=0.3, atol=1)
    yield Node("ms.QLinearAveragePool", *a, *result, kernel_shape=[2, 2], atol=1)
    yield Node("ms.QLinearGlobalAveragePool", *a, *result, channels_last=1, atol=1)
    unit = Weight(1 / 256, f32), Weight(0, u8)
    yield Node("ms.QLinearSigmoid", *a, *unit, atol=1)
    softmax = Node("ms.QLinearSoftmax", *a, *unit, axis=1, atol=1)
    softmax.attributes["opset"] = 13
    yield softmax
    yield Node("ms.QLinearWhere", floats(5) > 0, *a, *b, *result, atol=1)
    yield Node("ms.NhwcMaxPool", a[0], kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)
    filters = Weight(integers(6, 5, 2, 2, dtype=np.int8, low=-64, high=63)), f32(0.001), np.int8(0)
    yield Node("ms.QLinearConv", *a, *filters, *result, channels_last=1, pads=[1, 0, 0, 1], atol=1)
    yield Node("ms.QuantizeLinear", HIDDEN, *result)
    yield Node("ms.DequantizeLinear", *a)


FAMILIES = (attentions, multi_head_attentions, group_query_attentions, rotations, norms,
            activations, fused_products, quantized_products, quantized_layers)  # fmt: skip


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=repr)
def test_matches_onnx_runtime(node):
    node.check()


@pytest.mark.parametrize(
    "node",
    [
        Node("ms.Attention", halves(2, 5, 16), halves(16, 48), halves(48), num_heads=2),
        Node("ms.MultiHeadAttention", *[halves(2, 5, 16)] * 3, halves(48), num_heads=2),
        Node("ms.FusedConv", halves(1, 3, 6, 6), halves(4, 3, 3, 3), halves(4), halves(1, 4, 4, 4),
             activation="Tanh"),
        Node("ms.MatMulNBits", halves(9, 32), integers(6, 1, 16), halves(6), None, None, halves(6),
             K=32, N=6, bits=4, block_size=32),
        Node("ms.SkipLayerNormalization", halves(2, 5, 16), halves(5, 16), *[halves(16)] * 3),
        Node("ms.BiasGelu", halves(2, 5, 16), halves(16)),
        Node("ms.MoE", halves(5, 16), halves(5, 4), halves(4, 8, 16), halves(4, 8),
             halves(4, 16, 8), k=2, activation_type="silu"),
    ],
    ids=repr,
)  # fmt: skip
def test_half_precision_rounds_once(node):
    node.check_rounds_once()


def test_packed_multi_head_attention_matches_the_separate_form():
    q, k, v = (floats(2, 5, 2, 8) for _ in range(3))
    op, flat = "ms.MultiHeadAttention", [x.reshape(2, 5, 16) for x in (q, k, v)]
    expected = Node(op, *flat, num_heads=2).expected()
    Node(op, np.stack([q, k, v], 3), num_heads=2).check(expected)
    Node(op, flat[0], np.stack([k, v], 3), num_heads=2).check(expected)


def test_multi_head_attention_gives_its_scores():
    node = Node(
        "ms.MultiHeadAttention",
        HIDDEN,
        -HIDDEN,
        HIDDEN,
        None,
        KEPT,
        floats(2, 2, 5, 5),
        outputs=4,
        num_heads=2,
    )
    model = node.model()
    model.graph.output[3].type.tensor_type.elem_type = 1  # ONNX Runtime cannot infer it.
    node.model = lambda: model
    node.check()


def test_image_ops_with_channels_last_match_the_standard_ones():
    x, weights, bias, scale, skip = (
        floats(2, 4, 5, 6),
        floats(4, 4, 3, 2),
        floats(4),
        floats(4),
        floats(2, 4),
    )

    def last(image):
        return np.moveaxis(image, 1, -1).copy()

    (y,) = Node("Conv", x, weights, bias, pads=[1, 0, 1, 1]).expected()
    Node("ms.NhwcConv", last(x), last(weights), bias, pads=[1, 0, 1, 1]).check([last(y)])
    fused = Node(
        "ms.NhwcFusedConv", last(x), weights, bias, last(x), pads=[1, 0, 1, 1], activation="Relu"
    )
    fused.check([last(np.maximum(y + x, 0))])
    total = x + (skip + bias)[..., None, None]
    (y,) = Node("GroupNormalization", total, scale, bias, num_groups=2).expected()
    Node("ms.GroupNorm", total, scale, bias, groups=2, activation=0, channels_last=0).check([y])
    skipping = Node(
        "ms.SkipGroupNorm", last(x), scale, bias, skip, bias, outputs=2, groups=2, activation=1
    )
    skipping.check([last(y / (1 + np.exp(-y))), last(total)])


def test_bias_add_and_gemm_fast_gelu():
    weights, bias = floats(16, 16), floats(16)
    Node("ms.BiasAdd", HIDDEN, bias, HIDDEN).check([2 * HIDDEN + bias])
    want = Node("ms.FastGelu", HIDDEN @ weights, bias).expected()
    Node("ms.GemmFastGelu", HIDDEN, weights, bias).check(want)


def test_bias_split_gelu_gates_one_half_by_the_other():
    bias = floats(16)
    (gate,) = Node("ms.Gelu", (HIDDEN + bias)[..., 8:]).expected()
    Node("ms.BiasSplitGelu", HIDDEN, bias).check([(HIDDEN + bias)[..., :8] * gate])


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("ms.Attention", HIDDEN, floats(16, 48), num_heads=2, do_rotary=1), "do_rotary"),
        (Node("ms.RotaryEmbedding", HIDDEN, np.array([0]), *ROTATIONS, scale=2.0), "scale"),
        (
            Node("ms.MatMulNBits", HIDDEN, integers(2, 1, 6), floats(2), K=16, N=2, bits=3,
                 block_size=16),
            "bits=3",
        ),
    ],
    ids=repr,
)  # fmt: skip
def test_what_is_not_implemented_is_refused_by_name(node, words):
    with pytest.raises(errors.UnsupportedError, match=words):
        node.run()


def test_a_token_past_the_total_length_is_an_error():
    node = grouped(1, 6, [7])
    node.inputs = (*node.inputs[:5], i32([7]), i32(7))
    with pytest.raises(errors.BadValueError, match="7"):
        node.run()
