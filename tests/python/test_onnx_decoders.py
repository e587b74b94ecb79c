"""The ops of com.microsoft that current decoders are exported with, against ONNX Runtime."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

from castfuse import errors
from single_node import Node, Weight, floats, integers
from tiny_models import assert_same

f32, i32, i64, u8 = np.float32, np.int32, np.int64, np.uint8
ANGLES = floats(40, 8, high=6)
ROTATIONS = Weight(np.cos(ANGLES)), Weight(np.sin(ANGLES))
TOKENS, LOGITS = floats(2, 5, 32), floats(10, 6) * 3


def convolutions():
    op, taps = "ms.CausalConvWithState", (Weight(floats(6, 1, 4)), Weight(floats(6)))
    for steps, dilation in product((1, 7), (1, 2)):
        yield Node(
            op,
            floats(2, 6, steps),
            *taps,
            floats(2, 6, 3 * dilation),
            outputs=2,
            dilation=dilation,
            activation="silu",
        )
    yield Node(op, floats(2, 6, 2), taps[0], outputs=2)
    yield Node(op, floats(2, 5, 2, 3), *taps, floats(2, 3, 2, 3), outputs=2, channels_last=1)


def linear_attentions():
    op = "ms.LinearAttention"
    for queries, keys, heads in ((2, 2, 2), (4, 2, 2), (2, 2, 4)):
        qkv = floats(2, 5, queries * 8), floats(2, 5, keys * 8) / 2, floats(2, 5, heads * 3)
        state, rate = floats(2, heads, 8, 3), floats(2, 5, heads, low=0)
        sizes = {"outputs": 2, "q_num_heads": queries, "kv_num_heads": heads}
        yield Node(op, *qkv, state, floats(2, 5, heads, high=0), rate, **sizes)
        yield Node(op, *qkv, None, floats(2, 5, heads * 8, high=0), update_rule="gated", **sizes)
        yield Node(op, *qkv, state, None, rate[..., :1], update_rule="delta", scale=0.7, **sizes)
    yield Node("ms.LinearAttentionGate", TOKENS, floats(32), floats(32), TOKENS * 3, outputs=2)


def delta_nets():
    op, state = "ms.GatedDeltaNet", floats(2, 4, 3, 8)
    for tokens in ((2, 5), (10,)):
        qkv = floats(*tokens, 2, 8), floats(*tokens, 2, 8) / 2, floats(*tokens, 4, 3)
        gates = floats(*tokens, 4, high=0), floats(*tokens, 4, low=0)
        yield Node(op, *qkv, None, *gates, state, outputs=2)
        yield Node(
            op,
            floats(*tokens, 44),
            None,
            None,
            None,
            *gates,
            state,
            floats(4),
            floats(4),
            outputs=2,
            gate_activation="softplus",
            beta_activation="sigmoid",
            qk_l2_norm=1,
        )
        yield Node(
            op,
            *qkv,
            None,
            floats(*tokens, 4, 8),
            gates[1],
            state,
            floats(4),
            floats(32),
            outputs=2,
            gate_activation="kda",
        )


def mixtures():
    up, down = Weight(floats(6, 16, 32) / 4), Weight(floats(6, 32, 16))
    for activation, normalize in product(("relu", "gelu", "silu", "identity"), (0, 1)):
        yield Node(
            "ms.MoE",
            TOKENS,
            LOGITS,
            up,
            floats(6, 16),
            down,
            floats(6, 32),
            k=2,
            activation_type=activation,
            normalize_routing_weights=normalize,
        )
    yield Node(
        "ms.MoE",
        TOKENS,
        LOGITS,
        floats(6, 32, 32),
        floats(6, 32),
        down,
        k=3,
        activation_type="swiglu",
        swiglu_fusion=1,
        swiglu_limit=1.5,
        activation_alpha=1.702,
        activation_beta=1.0,
    )
    for groups in (1, 3):
        yield Node(
            "ms.MoEGroupRouter",
            LOGITS,
            floats(6) / 4,
            top_k=2,
            n_group=groups,
            topk_group=min(groups, 2),
        )


def quantized_mixture(bits, block, zeros=False, shares=None, **attributes):
    def layer(n, k):
        blocks = (k // block,) if block else ()
        points = (n, -(-k // block * bits // 8)) if block else (n * bits // 8,)
        scales = floats(6, n, *blocks, low=0.2, high=0.4) / 2**bits
        weights = Weight(integers(6, n, k * bits // 8)), Weight(scales), Weight(floats(6, n))
        return weights, Weight(integers(6, *points)) if zeros else None

    (up, up_zeros), (down, down_zeros) = layer(128, 32), layer(32, 64)
    attributes |= {"block_size": block} if block else {}
    return Node(
        "ms.QMoE",
        TOKENS,
        LOGITS,
        *up,
        *down,
        None,
        None,
        None,
        up_zeros,
        down_zeros,
        None,
        shares,
        k=2,
        expert_weight_bits=bits,
        activation_type="swiglu",
        swiglu_fusion=1,
        atol=2e-2 if bits == 8 else 1e-4,
        **attributes,
    )


def quantized_mixtures():
    for bits, block, zeros in product((2, 4, 8), (0, 16), (False, True)):
        yield quantized_mixture(bits, block, zeros, normalize_routing_weights=1)
    for normalize in (0, 1):
        yield quantized_mixture(
            4, 32, shares=floats(10, 6, low=0), normalize_routing_weights=normalize
        )


def small_chains():
    streams = floats(2, 5, 4, 8)
    for activation in ("silu", "sigmoid"):
        yield Node("ms.GatedRMSNorm", TOKENS, floats(8), floats(2, 5, 32), activation=activation)
    yield Node("ms.GatedAdd", TOKENS, floats(2, 5, 32), floats(2, 5, 1))
    yield Node("ms.ScaledSiLU", TOKENS, alpha=3.0)
    yield Node("ms.ScaledSiLU", TOKENS, f32(0.3))
    yield Node("ms.BranchwiseRMSNorm", TOKENS, floats(32), num_branches=4)
    yield Node("ms.BranchwiseRMSNorm", streams, floats(8), epsilon=0.1)
    yield Node("ms.HyperConnectionPreMix", TOKENS, floats(2, 5, 32), num_branches=4)
    yield Node("ms.HyperConnectionPreMix", streams, floats(2, 5, 4), reduction_scale=0.25)
    yield Node(
        "ms.HyperConnectionPostMix",
        TOKENS,
        floats(2, 5, 8),
        floats(2, 5, 4),
        floats(2, 5, 4, 4),
        num_branches=4,
    )
    yield Node("ms.HyperConnectionPostMix", streams, floats(2, 5, 8), floats(2, 5, 4, 8))
    yield Node(
        "ms.EngramGate",
        streams,
        floats(2, 5, 4, 8),
        floats(2, 5, 8),
        *[floats(4, 8) for _ in range(3)],
        outputs=2,
    )
    for layout in (0, 1):
        yield Node(
            "ms.MRotaryEmbedding",
            TOKENS,
            integers(3, 2, 5, dtype=i64, low=0, high=39),
            *ROTATIONS,
            mrope_section=[4, 3, 1],
            mrope_layout=layout,
            num_heads=2,
        )


def hashes():
    op, sizes = "ms.NGramHashMapping", {"max_ngram_size": 3, "n_head_per_ngram": 2, "outputs": 2}
    given = (
        i64([[5, 2, 7, 9, 2, 2, 4], [1, 3, 3, 8, 6, 0, 2]]),
        integers(3, dtype=i64),
        i64([11, 13, 17, 19]),
    )
    yield Node(op, *given, pad_id=3, **sizes)
    yield Node(op, *given, None, None, i64(2), pad_id=3, **sizes)
    yield Node(
        op,
        *given,
        i64([[4, 2], [2, 9]]),
        i64([0, 11, 24, 41]),
        i64(2),
        pad_id=3,
        reset_on_eos=1,
        **sizes,
    )


def tables():
    op, ids = "ms.GatherBlockQuantized", i64([[8, 0, -2], [9, -10, 3]])
    for bits in (2, 4, 8):
        for zero in (None, Weight(integers(9, -(-3 * bits // 8)))):
            yield Node(
                op,
                Weight(integers(9, 6 * bits)),
                ids,
                Weight(floats(9, 3)),
                zero,
                bits=bits,
                block_size=16,
            )
    nibbles = Weight(integers(40, 5, dtype=np.int8, low=-8, high=7), ml_dtypes.int4)
    yield Node(
        op, nibbles, i64([39, 15, -24]), Weight(floats(3, 5)), quantize_axis=0, block_size=16
    )
    yield Node(
        op, Weight(floats(9, 20), ml_dtypes.float8_e4m3fn), ids, Weight(floats(1, 1)), block_size=0
    )
    for code, length, size in ((2, 64, 36), (14, 256, 210)):
        yield Node(
            "ms.GatherPacked",
            Weight(integers(9, size, high=40)),
            ids,
            K=length,
            packed_type=code,
            output_dtype=1,
        )
    order = Weight(np.arange(64, dtype=i32) * 7 % 4)
    for zero in (None, Weight(floats(5, 4, high=15))):
        yield Node(
            "ms.MatMulNBits",
            floats(3, 64),
            Weight(integers(5, 4, 8)),
            Weight(floats(5, 4)),
            zero,
            order,
            K=64,
            N=5,
            block_size=16,
            atol=1e-4,
        )
    yield Node(
        "ms.MatMulNBits",
        floats(3, 64),
        integers(0, 4, 8),
        floats(0),
        None,
        None,
        floats(5),
        K=64,
        N=5,
        block_size=16,
    )


FAMILIES = (
    convolutions,
    linear_attentions,
    delta_nets,
    mixtures,
    quantized_mixtures,
    small_chains,
    hashes,
    tables,
)


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=repr)
def test_matches_onnx_runtime(node):
    node.check()


@pytest.mark.parametrize("fusion", [0, 2])
def test_gated_experts_in_any_layout(fusion):
    gate, linear, down = floats(6, 16, 32), floats(6, 16, 32), floats(6, 32, 16)
    settings = {"k": 2, "activation_type": "swiglu", "atol": 1e-4}
    woven = np.stack([gate, linear], 2).reshape(6, 32, 32)
    want = Node("ms.MoE", TOKENS, LOGITS, woven, None, down, swiglu_fusion=1, **settings).expected()
    layers = (np.hstack([gate, linear]), None, down) if fusion else (gate, None, down, None, linear)
    Node("ms.MoE", TOKENS, LOGITS, *layers, swiglu_fusion=fusion, **settings).check(want)


def test_quantised_experts_need_not_normalise_their_shares():
    shares = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
    node = quantized_mixture(4, 32, shares=shares)
    want = node.expected()
    node.inputs = node.inputs[:-1]
    node.check(want)


def test_group_indices_choose_among_packed_zero_points():
    a, codes, scales, zeros = floats(3, 64), integers(5, 4, 8), floats(5, 4), integers(5, 2)
    order = np.arange(64, dtype=i32) * 7 % 4
    q, z = (np.stack([x & 15, x >> 4], -1).reshape(5, -1).astype(f32) for x in (codes, zeros))
    node = Node("ms.MatMulNBits", a, codes, scales, zeros, order, K=64, N=5, block_size=16)
    node.check([a @ ((q - z[:, order]) * scales[:, order]).T])


def test_the_sparse_mixer_shares_among_near_ties():
    """Each expert answers with its own unit vector, so the result is the shares."""
    logits, units = f32([[3, 5, 4.95, 4.88], [-2, -9, -1, -2.01]]), np.eye(4, dtype=f32)
    node = Node(
        "ms.MoE",
        floats(2, 4),
        logits,
        floats(4, 1, 4),
        None,
        np.zeros((4, 4, 1), f32),
        units,
        k=2,
        use_sparse_mixer=1,
    )
    one, two = 1 / (1 + np.exp(-0.05)), 1 / (1 + np.exp(-0.01))
    node.check([f32([[0, one, 1 / (1 + np.exp(-0.07)), 0], [two, 0, 1, 0]])])


def test_a_token_has_the_same_bits_in_any_company():
    node = quantized_mixture(4, 16)
    (together,) = node.run()
    node.inputs = (TOKENS[1, 2:3], LOGITS[7:8], *node.inputs[2:])
    assert_same(node.run()[0], together[1, 2:3])


def grouped(count, caches, lengths, extra=(), **attributes):
    """`extra` maps the positions of later inputs to their values."""
    qkv = [floats(len(lengths), count, width) for width in (64, 32, 32)]
    later = [dict(extra).get(index) for index in range(7, max(extra, default=0) + 1)]
    return Node(
        "ms.GroupQueryAttention",
        *qkv,
        *caches,
        i32(lengths) - 1,
        i32(max(*lengths, count)),
        *later,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


def check_rows(node, queries, rows):
    """Only so many of each sequence's results, and of the rows of its caches, are specified."""
    got, want = node.run(), node.expected()
    assert [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in want]
    for b, counts in enumerate(zip(queries, rows, rows, strict=True)):
        for mine, theirs, count in zip(got, want, counts, strict=True):
            np.testing.assert_allclose(
                mine[b][..., :count, :], theirs[b][..., :count, :], 1e-4, node.atol
            )
    return want[1:]


@pytest.mark.parametrize("capacity", [4, 6])
def test_a_sliding_cache_over_a_whole_conversation(capacity):
    caches, total = [np.zeros((1, 2, capacity, 16), f32)] * 2, 0
    for count in (7, 1, 1, 1, 3, 9, 1):
        total += count
        extra = {7: ROTATIONS[0], 8: ROTATIONS[1], 10: floats(1, 4, count, total)}
        node = grouped(
            count, caches, [total], extra, sliding_window_cache=1, local_window_size=4, do_rotary=1
        )
        pitch = capacity - 3
        caches = check_rows(node, [count], [total + pitch * ((capacity - total) // pitch)])


def test_sequences_of_unlike_lengths():
    caches = floats(2, 2, 2, 6, 16)
    sliding = {"sliding_window_cache": 1, "local_window_size": 4}
    check_rows(grouped(1, caches, [3, 11], **sliding), [1, 1], [3, 5])
    check_rows(grouped(8, caches, [8, 8], **sliding), [8, 8], [5, 5])
    check_rows(grouped(3, caches, [9, 4], {16: i32([2, 3])}, **sliding), [2, 3], [6, 4])
    check_rows(grouped(3, caches, [3, 5], {16: i32([1, 3])}), [1, 3], [3, 5])
    check_rows(grouped(5, [None, None], [5, 3], causal=0), [5, 3], [5, 3])
    check_rows(grouped(1, caches, [6, 2], causal=0), [1, 1], [6, 2])


@pytest.mark.parametrize(("kind", "shape"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
@pytest.mark.parametrize(("count", "total"), [(1, 5), (4, 4)])
@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_cache(kind, shape, count, total, bits):
    scales = {index: floats(*shape, low=1.5, high=3) / 2**bits for index in (12, 13)}
    caches = integers(2, 1, 2, 6, 2 * bits, dtype=np.int8 if bits == 8 else u8)
    node = grouped(
        count,
        caches,
        [total],
        scales,
        k_quant_type=kind,
        v_quant_type=kind,
        kv_cache_bit_width=bits,
        atol=1e-4,
    )
    check_rows(node, [count], [total])


@pytest.mark.parametrize("stage", [1, 2])
def test_grouped_attention_gives_its_scores(stage):
    node = grouped(
        3,
        floats(2, 1, 2, 2, 16),
        [5],
        {10: floats(1, 4, 3, 5)},
        qk_output=stage,
        local_window_size=3,
    )
    node.outputs = range(4)
    node.check()


@pytest.mark.parametrize("op", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
def test_beams_attend_to_their_ancestors_in_shared_buffers(op):
    qkv, buffers = [floats(4, 1, 16) for _ in range(3)], floats(2, 4, 2, 6, 8)
    beams, mask = (
        integers(2, 2, 6, dtype=i32, low=0, high=1),
        np.tile(i32([1, 0, 1, 1, 0, 0]), (4, 1)),
    )
    rows = (beams + i32([0, 2])[:, None, None]).reshape(1, 4, 1, 6, 1)
    past = np.take_along_axis(buffers, rows, 1)[:, :, :, :3]
    y, *present = Node(
        "ms.MultiHeadAttention", *qkv, None, mask[:, :4], None, *past, outputs=3, num_heads=2
    ).expected()
    want = buffers.copy()
    want[:, :, :, 3] = np.stack(present)[:, :, :, 3]
    if op == "MultiHeadAttention":
        node = Node(
            f"ms.{op}", *qkv, None, mask, None, *buffers, i32([3]), beams, outputs=3, num_heads=2
        )
    else:
        node = Node(
            f"ms.{op}",
            *qkv,
            mask,
            None,
            *buffers,
            i32([3]),
            i32([2]),
            beams,
            outputs=3,
            num_heads=2,
            past_present_share_buffer=1,
        )
    node.check([y, *want])


def test_queries_and_keys_are_normed_before_they_rotate():
    weights, rotations = floats(2, 16), dict(enumerate(ROTATIONS, 7))
    node = grouped(3, [None, None], [3], rotations | {14: weights[0], 15: weights[1]}, do_rotary=1)
    plain = grouped(3, [None, None], [3], rotations, do_rotary=1)
    heads = [x.reshape(1, 3, -1, 16) for x in node.inputs[:2]]
    normed = [
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w
        for x, w in zip(heads, weights, strict=True)
    ]
    plain.inputs = (*[x.reshape(1, 3, -1) for x in normed], *node.inputs[2:9])
    node.check(plain.expected())


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (
            grouped(1, floats(2, 1, 2, 3, 16), [9], sliding_window_cache=1, local_window_size=4),
            "cache of 3 cannot hold",
        ),
        (Node("ms.MoE", TOKENS, LOGITS, floats(6, 8, 32), None, floats(6, 32, 8), k=7), "k is 7"),
        (Node("ms.MoE", TOKENS, LOGITS, floats(6, 8, 32), None, floats(6, 32, 9)), "9, not 8"),
        (quantized_mixture(4, 16, quant_type="fp4"), "'quant_type' .* other than int"),
    ],
    ids=repr,
)
def test_mistakes_name_their_cause(node, words):
    with pytest.raises(errors.Error, match=words):
        node.run()
