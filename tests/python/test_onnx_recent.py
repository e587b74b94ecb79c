"""What opsets 27 to 29 added, beyond the cases of ONNX's suite. Its evaluator is the oracle."""

from fractions import Fraction

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from castfuse import errors
from single_node import Node, Weight, floats, halves, integers
from tiny_models import assert_same

f32, i64, u8 = np.float32, np.int64, np.uint8
CODEBOOKS = {f"gguf:iq{name}" for name in "1_s 1_m 2_xxs 2_xs 2_s 3_xxs 3_s".split()}


def recent(op, *inputs, **attributes):
    return Node(op, *inputs, opset=29, reference=True, **attributes)


def packed_blocks(name, count=40):
    length, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    return recent("DequantizePacked", integers(count * size), format=name, shape=[count, length])


def forms():
    yield packed_blocks("gguf:q8_k", 0)
    yield recent("Pack", integers(3, 7, high=2), radix=3, group_size=5, axis=0)
    yield recent("Unpack", integers(2, 3), i64(8), bits=3)
    yield recent(
        "GroupedMatMul", floats(3, 4), floats(2, 5, 4), i64([[1], [0], [1]]), floats(2, 5), transB=1
    )
    yield recent("LogCumSumExp", floats(3, 5), axis=-1)
    yield recent("GeGLU", floats(3, 5), floats(3, 5), approximate="tanh")
    yield recent("Gemm", floats(2, 4, 3), floats(4, 5), floats(3, 1), transA=1)
    yield recent(
        "CausalConvWithState",
        floats(2, 3, 0),
        floats(3, 1, 2),
        None,
        floats(2, 3, 2),
        outputs=2,
        dilation=2,
    )
    for steps in (0, 3):
        qkv = floats(2, steps, 8), floats(2, steps, 8), floats(2, steps, 12)
        yield recent(
            "LinearAttention",
            *qkv,
            floats(2, 4, 4, 3),
            floats(2, steps, 4),
            floats(2, steps, 1),
            outputs=3,
            q_num_heads=2,
            kv_num_heads=2,
            v_num_heads=4,
        )


FAMILIES = (forms,)


@pytest.mark.parametrize("node", list(forms()), ids=repr)
def test_matches_the_reference(node):
    node.check()


@pytest.mark.parametrize("name", sorted(set(GGUF_FORMATS) - CODEBOOKS))
def test_any_bytes_of_a_block_format_decode_exactly(name):
    node = packed_blocks(name)
    with np.errstate(all="ignore"):
        assert_same(node.run()[0], node.expected()[0])


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(
    "code",
    [{"bits": bits} for bits in range(1, 9)]
    + [{"radix": r, "group_size": g} for r, g in ((3, 5), (5, 1), (2, 62), (255, 7), (4, 4))],
    ids=str,
)
def test_codes_pack_and_unpack(code, word):
    codes = integers(2, 67, 3, high=code.get("radix", 2 ** code.get("bits", 0)) - 1)
    node = recent("Pack", codes, axis=1, output_type=word, **code)
    (words,) = node.expected()
    assert_same(node.run()[0], words)
    assert_same(recent("Unpack", words, i64(67), axis=-2, **code).run()[0], codes)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_a_mean_of_scattered_integers_is_exact(dtype):
    x, updates = integers(6, dtype=dtype), integers(20, dtype=dtype)
    places = integers(20, dtype=i64, low=0, high=4)
    groups = [[int(x[i]), *map(int, updates[places == i])] for i in range(6)]
    want = np.array([Fraction(sum(group), len(group)) // 1 for group in groups], dtype)
    assert_same(recent("ScatterElements", x, places, updates, reduction="mean").run()[0], want)


def test_a_running_log_sum_neither_overflows_nor_underflows():
    x = floats(3, 77) * np.linspace(1, 900, 77, dtype=f32) - 500
    x[1, :5], x[2, 40] = -np.inf, np.inf
    recent("LogCumSumExp", x, axis=1).check(
        [np.logaddexp.accumulate(x.astype(float), 1).astype(f32)]
    )


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("rows", "k", "n"), [(1, 70, 33), (300, 19, 130), (5, 1, 1), (4, 0, 3)])
def test_a_grouped_product_reads_only_the_chosen_matrices(rows, k, n, transposed):
    x, weights, bias = floats(rows, k), floats(5, k, n), floats(5, n)
    groups = i64([0, 1, 3, 4])[integers(rows, 3, high=3)]
    want = np.einsum("mk,mskn->msn", x, weights[groups]) + bias[groups]
    weights[2] = np.nan
    stored = Weight(weights.swapaxes(1, 2).copy() if transposed else weights)
    recent("GroupedMatMul", x, stored, groups, bias, transB=transposed).check([want])


@pytest.mark.parametrize(
    "node",
    [
        recent("SwiGLU", halves(3, 40, low=-9, high=9), halves(3, 40), alpha=1.7),
        recent("GeGLU", halves(3, 40, low=-9, high=9), halves(3, 40)),
        recent("GroupedMatMul", halves(7, 40), halves(3, 40, 9), i64([[2, 0]] * 7), halves(3, 9)),
        recent("CausalConvWithState", halves(2, 4, 9), halves(4, 1, 3), halves(4), halves(2, 4, 4),
               outputs=2, dilation=2, activation="silu"),
        recent("LinearAttention", *[halves(2, 5, 8) for _ in range(3)], outputs=2, q_num_heads=2,
               kv_num_heads=2, update_rule="linear"),
    ],
    ids=repr,
)  # fmt: skip
def test_half_precision_rounds_once(node):
    node.check_rounds_once()


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (packed_blocks("gguf:iq2_s", 1), "'iq2_s' is not implemented"),
        (recent("DequantizePacked", integers(19), format="gguf:q4_0", shape=[32]), "whole blocks"),
        (recent("Pack", u8([1]), bits=2, radix=4), "either bits"),
        (recent("Pack", u8([1]), radix=256, group_size=8), "below 2\\^63"),
        (recent("Unpack", u8([1, 2]), i64(9), bits=4), "9 codes take 5 words"),
        (recent("GroupedMatMul", floats(1, 2), floats(3, 2, 2), i64([[3]])), "index 3"),
        (recent("GroupedMatMul", floats(1, 2), floats(3, 2, 2), i64([[-1]])), "-1"),
        (recent("SwiGLU", floats(2, 3), floats(2, 1)), "extent of 3, not 1"),
        (recent("LinearAttention", *[floats(1, 2, 4)] * 3, q_num_heads=1, kv_num_heads=1), "decay"),
        (recent("CausalConvWithState", floats(1, 2, 4), floats(2, 1, 3), None, floats(1, 2, 3)),
         "the state has an extent of 3, not 2"),
    ],
    ids=repr,
)  # fmt: skip
def test_mistakes_name_their_cause(node, words):
    with pytest.raises(errors.Error, match=words):
        node.run()
