"""The cases: each op over dtypes, axes, and small and odd sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import log2, prod
from typing import Any

import castfuse as cf

from .case import Case, Operand, below, w, x

Cases = Iterator[Case]

COUNT = 100_003
FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("uint8", "int32", "int64")
MIXED = ("float32", "float16", "float64", *INTEGERS)
WIDTHS = ("uint8", "float16", "float32", "int64")
MATH_WORK = 20  # A range reduction and a polynomial.
DIVISION_WORK = 8

# A shape and an axis: rows from very short to very long, and axes with few or many inside them.
AXES = [
    *(((200_000 // n, n), 1) for n in (3, 7, 17, 49, 64, 768)),
    ((2, 151_936), 1),
    ((3, 66_667), 0),
    ((21, 9_999), 0),
    ((512, 512), 0),
    ((66_667, 3), 0),
    ((12_000, 17), 0),
    ((100, 400, 5), 1),
]


def cost(dtype: str) -> int:
    """Return how many f32 lanes an element takes."""
    return 2 if dtype.endswith("64") else 1


def elementwise() -> Cases:
    math = """exp expm1 log log1p log2 log10 erf sin cos tan asin acos atan sinh cosh tanh asinh
        acosh atanh sigmoid silu softplus mish gelu gelu_tanh elu"""
    plain = "floor ceil round trunc isnan isinf leaky_relu hard_sigmoid"
    comparing = "equal not_equal less less_equal greater greater_equal minimum maximum"
    for names, operands, dtypes, work in [
        (math, 1, ("float32", "float16", "float64"), MATH_WORK),
        ("pow atan2", 2, ("float32", "float64"), 2 * MATH_WORK),
        ("sqrt rsqrt reciprocal", 1, FLOATS, DIVISION_WORK),
        (plain, 1, FLOATS, 1),
        ("negative abs sign relu", 1, MIXED, 1),
        (f"add subtract multiply {comparing}", 2, MIXED, 1),
        ("divide trunc_divide floor_divide remainder fmod", 2, MIXED, DIVISION_WORK),
        ("pow", 2, INTEGERS, DIVISION_WORK),
        ("bitwise_not", 1, INTEGERS, 1),
        ("bitwise_and bitwise_or bitwise_xor left_shift right_shift", 2, INTEGERS, 1),
        ("logical_not", 1, ("bool",), 1),
        ("logical_and logical_or logical_xor", 2, ("bool",), 1),
        ("clip", 3, MIXED, 2),
    ]:
        for op, dtype in product(names.split(), dtypes):
            operand = Operand((COUNT,), dtype, 1, 9) if op == "acosh" else x(COUNT, dtype=dtype)
            yield Case(op, *[operand] * operands, work=work * cost(dtype) * COUNT)
    for op, dtype in product(("trunc_divide", "remainder"), ("int32", "int64", "uint64")):
        large = below(1 << (30 if dtype == "int32" else 62), COUNT, dtype=dtype)
        yield Case(op, large, 50_257, work=DIVISION_WORK * cost(dtype) * COUNT)
    mask = x(COUNT, dtype="bool")
    for dtype in WIDTHS:
        values = x(COUNT, dtype=dtype)
        yield Case("where", mask, values, values)
        yield Case("mask_fill", values, mask, 0)
        for n in (3, 7, 17, 49):
            yield Case("add", x(COUNT // n, n, dtype=dtype), x(n, dtype=dtype))
            yield Case("add", x(COUNT // n, n, dtype=dtype), x(COUNT // n, 1, dtype=dtype))
    for source, target in product(MIXED, (*MIXED, "bool", "float8_e4m3fn")):
        if source != target:
            yield Case("astype", x(COUNT, dtype=source), target, body=cf.Tensor.astype, work=COUNT)
    yield Case("cast_e8m0", x(COUNT), work=4 * COUNT)

    def chain(values: cf.Tensor, bias: cf.Tensor) -> cf.Tensor:
        return cf.gelu(values.astype("float32") + bias).astype(values.dtype) * cf.silu(values)

    for dtype in FLOATS[:3]:
        rows = x(128, 768, dtype=dtype)
        yield Case("gelu", rows, x(768), body=chain, label="chain", work=2 * MATH_WORK * rows.size)


def along_axes() -> Cases:
    for names, dtypes, work in [
        ("sum max argmax", ("float32", "float16", "uint8", "int64"), 1),
        ("mean cumsum", ("float32", "float64", "int32"), 1),
        ("prod min max_abs argmin min_with_indices max_with_indices", ("float32",), 1),
        ("cumprod cummin cummax", ("int32",), 1),
        ("any all", ("bool",), 1),
        ("var std", ("float32",), 3),
        ("softmax", ("float32", "float16"), MATH_WORK),
        ("log_softmax", ("float32",), MATH_WORK),
        ("log_cumsum_exp", ("float32",), 2 * MATH_WORK),
    ]:
        for op, dtype, (shape, axis) in product(names.split(), dtypes, AXES):
            yield Case(op, x(*shape, dtype=dtype), axis=axis, work=work * prod(shape))
    for axes in ((0, 2, 3), (0, 1), (1, 3), (2, 3), None):
        yield Case("mean", x(8, 64, 23, 23), axis=axes)
    for (shape, axis), op in product(AXES, ("sort", "argsort", "sort_with_indices")):
        network = log2(shape[axis]) ** 2 * prod(shape)  # A bitonic one, with its shuffles.
        yield Case(op, x(*shape), axis=axis, work=network)
    for (shape, axis), k in product(AXES, (1, 4, 50)):
        if k < shape[axis]:
            yield Case("topk", x(*shape), k, axis=axis, work=4 * min(k, 8) * prod(shape))
    for op, dtype, (shape, axis) in product(("layer_norm", "rms_norm"), FLOATS[:2], AXES):
        if axis == len(shape) - 1:
            yield Case(op, x(*shape, dtype=dtype), w(shape[1], dtype=dtype), work=5 * prod(shape))
    for side in (7, 56):
        image = x(1, 200_704 // side**2, side, side)
        scale = w(image.shape[1])
        yield Case("group_norm", image, 32, scale, scale, work=5 * image.size)
        yield Case("instance_norm", image, scale, scale, work=5 * image.size)
    yield Case("route", x(2048, 64), 4, work=(MATH_WORK + 16) * 2048 * 64)


def of_parts(op: Callable[..., cf.Tensor], *parts: cf.Tensor, axis: int) -> cf.Tensor:
    return op(parts, axis)


def moves() -> Cases:
    for dtype in WIDTHS:
        of = partial(x, dtype=dtype)
        for shape in ((3, 66_667), (66_667, 3), (7, 28_571), (28_571, 7), (447, 449), (512, 512)):
            yield Case("transpose", of(*shape))
            yield Case("flip", of(*shape), 1)
        yield Case("swapaxes", of(64, 12, 64, 4), 1, 2)
        yield Case("swapaxes", of(4096, 7, 7), 1, 2)
        yield Case("transpose", of(3, 4, 4, 64, 64), (0, 3, 1, 4, 2))
        yield Case("reshape", of(447, 449), -1)
        yield Case("expand_dims", of(447, 449), 1)
        yield Case("squeeze", of(447, 1, 449))
        yield Case("unfold", of(50_000), 0, 5, 2)
        yield Case("as_strided", of(200_000), (66_000,), (3,))
        for n in (2, 5, 64):
            yield Case("broadcast_to", of(200_000 // n, 1), (200_000 // n, n))
            yield Case("tile", of(100_000 // n, n), (1, 2))
            yield Case("pad", of(200_000 // n, n), ((0, 0), (1, 2)))
            parts = [of(50_000 // n, n), of(50_000 // n, 1), of(50_000 // n, 2 * n)]
            yield Case("concatenate", *parts, axis=1, body=partial(of_parts, cf.concatenate))
        for axis in (0, 1):
            yield Case("stack", *[of(66_667)] * 3, axis=axis, body=partial(of_parts, cf.stack))
        yield Case("pad", of(64, 56, 56), ((0, 0), (1, 1), (1, 1)))
        yield Case("pad", of(64, 56, 56), body=reflected, label="reflect")
        yield Case("slice_assign", of(400, 512), (slice(None), slice(0, None, 2)), of(400, 256))


def reflected(image: cf.Tensor) -> cf.Tensor:
    """Pad the last two axes by 3, as ONNX's Pad does."""
    image = cf.concatenate([image[:, 3:0:-1], image, image[:, -2:-5:-1]], 1)
    return cf.concatenate([image[..., 3:0:-1], image, image[..., -2:-5:-1]], 2)


def indexing() -> Cases:
    for dtype in WIDTHS:
        of = partial(x, dtype=dtype)
        for n in (1, 3, 17, 384):
            rows = 200_000 // n
            picks = below(rows, rows // 2)
            yield Case("take", of(rows, n), picks, 0, reads=0.5)
            yield Case("take_add", of(rows, n), picks, of(rows // 2, n))
            yield Case("gather_nd", of(rows, n), below(rows, rows // 2, 1), reads=0.5)
            yield Case("scatter_nd", of(rows, n), below(rows, rows // 2, 1), of(rows // 2, n))
        yield Case("take", of(512, 512), below(512, 300), 1)
        for axis in (0, 1):
            yield Case("take_along_axis", of(400, 400), below(400, 400, 400), axis)
            for how in ("assign", "add"):
                yield Case("scatter", of(400, 400), below(400, 400, 400), of(400, 400), axis, how)


def made_beside(op: Callable[..., cf.Tensor], like: cf.Tensor) -> cf.Tensor:
    return op(like.size, dtype=like.dtype, device=like.device) + like


def creation() -> Cases:
    for dtype in ("float32", "float16", "float64"):
        makers: list[tuple[str, dict[str, Any], int]] = [
            ("zeros", {}, 1),
            ("ones", {}, 1),
            ("full", {"fill_value": 3}, 1),
            ("arange", {}, 1),
            ("random", {"seed": 1}, MATH_WORK),
            ("random_uniform", {"low": 1, "high": 2, "seed": 1}, MATH_WORK),
            ("random_bernoulli", {"probability": 0.5, "seed": 1}, MATH_WORK),
            ("random_normal", {"seed": 1}, 3 * MATH_WORK),
        ]
        for op, keywords, work in makers:
            body = partial(made_beside, partial(getattr(cf, op), **keywords))
            yield Case(op, x(60_001, dtype=dtype), body=body, work=work * cost(dtype) * 60_001)


def windows() -> Cases:
    for (channels, side), (kernel, stride) in product(
        ((16, 112), (192, 35), (512, 20), (2048, 7)), ((2, 2), (3, 1), (3, 2), (5, 1))
    ):
        image = x(1, channels, side, side)
        window: dict[str, Any] = {"strides": stride, "padding": (kernel - 1) // 2}
        window["work"] = 2 * kernel * image.size / stride
        yield Case("max_pool", image, (kernel, kernel), **window)
        yield Case("max_pool", x(*image.shape, dtype="uint8"), (kernel, kernel), **window)
        yield Case("average_pool", image, (kernel, kernel), **window)
        if kernel == 2:
            yield Case("max_pool_with_indices", image, (kernel, kernel), **window)
            yield Case("lp_pool", image, (kernel, kernel), 2, **window)
    for channels, outputs, side, kernel, groups in [
        (3, 32, 112, 3, 1),
        (64, 64, 28, 3, 1),
        (17, 19, 33, 3, 1),
        (256, 128, 14, 1, 1),
        (128, 128, 14, 3, 16),
        (96, 96, 28, 3, 96),
        (960, 960, 7, 5, 960),
    ]:
        image, taps = x(1, channels, side, side), w(outputs, channels // groups, kernel, kernel)
        window = {"padding": kernel // 2, "groups": groups, "work": taps.size * side**2}
        yield Case("conv", image, taps, **window)
        octets = x(*image.shape, dtype="uint8"), w(*taps.shape, dtype="int8")
        yield Case("conv_integer", *octets, **window)
        yield Case("conv_quantized", *octets, body=quantized_conv, **window)
    yield Case("conv_transpose", x(1, 64, 32, 32), w(64, 32, 4, 4), strides=2, work=1 << 25)
    yield Case("causal_conv", x(1, 512, 301), w(512, 4), work=4 * 512 * 301)
    yield Case("deform_conv", x(1, 32, 30, 30), w(32, 32, 3, 3), x(1, 18, 28, 28), work=9e6)
    yield Case("col2im", x(1, 16 * 9, 38 * 38), (40, 40), (3, 3))


def quantized_conv(image: cf.Tensor, taps: cf.Tensor, **window: Any) -> cf.Tensor:
    return cf.conv_quantized((image, 0.1, 3), (taps, 0.1, 0), scale=0.5, zero=3, **window)


def images() -> Cases:
    for kind, taps in (("nearest", 1), ("linear", 2), ("cubic", 4)):
        yield Case("resize", x(1, 16, 57, 57), (114, 114), kind, work=2 * taps * 16 * 114**2)
        yield Case("resize", x(1, 3, 240, 320), (112, 112), kind, work=3 * taps * 3 * 112**2)
        grid = x(1, 57, 57, 2)
        yield Case("grid_sample", x(1, 32, 40, 40), grid, kind, work=taps**2 * 16 * grid.size)
    image, boxes, owners = x(1, 32, 40, 40), Operand((50, 4), high=39), below(1, 50)
    yield Case("crop_and_resize", image, x(50, 4), owners, (7, 7), work=4 * 50 * 32 * 49)
    yield Case("roi_align", image, boxes, owners, (7, 7), samples=2, work=16 * 50 * 32 * 49)
    yield Case("roi_max_pool", image, boxes, owners, (7, 7), work=4 * 50 * 32 * 49)
    yield Case("affine_grid", x(4, 2, 3), (160, 160))
    yield Case("non_max_suppression", x(1, 2000, 4), x(1, 4, 2000), 100, 0.45, work=8e6)


def products() -> Cases:
    for dtype, (batch, m, k, n) in product(
        FLOATS,
        [
            (1, 256, 256, 256),
            (1, 97, 101, 103),
            (1, 1, 512, 512),
            (1, 512, 512, 1),
            (1, 5000, 64, 3),
            (1, 3, 20_000, 3),
            (64, 49, 32, 49),
            (10_000, 3, 3, 3),
            (1000, 8, 8, 8),
        ],
    ):
        operands = x(batch, m, k, dtype=dtype), x(batch, k, n, dtype=dtype)
        yield Case("matmul", *operands, work=batch * m * k * n * cost(dtype))
    blocks = w(512, 16, 16, dtype="uint8"), w(512, 16)
    for m in (1, 67):
        work = m * 512 * 512
        yield Case("matmul_integer", x(m, 512, dtype="uint8"), w(512, 512, dtype="int8"), work=work)
        yield Case("matmul_blocks", x(m, 512), *blocks, bits=4, block=32, work=work)
    tokens, experts, work = x(67, 256), below(4, 67, 2), 2 * 67 * 256 * 256
    yield Case("grouped_matmul", tokens, experts, w(4, 256, 256), work=work)
    blocks = w(4, 256, 8, 16, dtype="uint8"), w(4, 256, 8)
    yield Case("grouped_matmul_blocks", tokens, experts, *blocks, bits=4, block=32, work=work)
    yield Case("einsum", "bqc,bchw->bqhw", x(2, 50, 64), x(2, 64, 23, 23), work=6400 * 23 * 23)
    for op, (batch, n) in product(("det", "inverse"), ((5000, 3), (8, 32))):
        yield Case(op, x(batch, n, n), work=batch * n**3)
    for rows, n in ((250, 512), (250, 400), (1, 65_536), (64, 1009)):
        work = 4 * rows * n * round(log2(n))
        yield Case("dft", x(rows, n, 1), 1, n, onesided=True, work=work)
    for queries, keys in ((1, 1001), (49, 49), (197, 197)):
        q, kv, scores = x(1, 6, queries, 64), x(1, 6, keys, 64), 6 * queries * keys
        yield Case("attention", q, kv, kv, work=scores * (128 + MATH_WORK))
        yield Case("attention_scores", q, kv, work=scores * (64 + MATH_WORK))
    heads = x(1, 4, 33, 32)
    yield Case("linear_attention", heads, heads, heads, work=2 * 32 * heads.size)
    for (cell, gates), batch in product((("rnn", 1), ("gru", 3), ("lstm", 4)), (1, 16)):
        taps = w(128, gates * 128)
        yield Case("recurrent", cell, x(20, batch, 128), taps, taps, work=40 * batch * taps.size)


def codes_and_layers() -> Cases:
    yield Case("quantize", x(COUNT), 0.1, dtype="int8", work=DIVISION_WORK * COUNT)
    yield Case("quantize_dynamic", x(COUNT), work=DIVISION_WORK * COUNT)
    yield Case("dequantize", x(COUNT, dtype="uint8"), 0.1, 3)
    yield Case("requantize", x(COUNT, dtype="int32"), 0.1, 3, work=4 * COUNT)
    for radix, group in ((16, 2), (3, 5)):
        yield Case("pack_codes", below(radix, 200, 1000, dtype="uint8"), radix, group, work=2e5)
        words = below(radix**group, 200, 1000 // group, dtype="uint8")
        yield Case("unpack_codes", words, 1000, radix, group, work=4e5)
    for layout, size in (("q8_0", 34), ("q4_k", 144), ("q6_k", 210)):
        yield Case("dequantize_packed", below(60, 64, 8 * size, dtype="uint8"), layout)
    yield Case("activate", x(COUNT), "softsign", work=DIVISION_WORK * COUNT)
    yield Case("gate", x(COUNT), x(COUNT), "swish", 1.0, work=MATH_WORK * COUNT)
    for interleaved in (False, True):
        angles = x(197, 32)
        yield Case("rotary_embedding", x(1, 12, 197, 64), angles, angles, interleaved=interleaved)


def all_cases() -> list[Case]:
    kinds = elementwise, along_axes, moves, indexing, creation, windows, images, products
    return [case for kind in (*kinds, codes_and_layers) for case in kind()]
