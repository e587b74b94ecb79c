"""Retired ops, and forms outside the standard that older files hold. ONNX Runtime is the oracle."""

from itertools import product

import numpy as np
import pytest

from castfuse import errors
from single_node import Node, Weight, floats, integers
from tiny_models import assert_same

f32, i32, i64 = np.float32, np.int32, np.int64
IMAGE = floats(2, 3, 6, 8)


def retired_ops():
    yield Node("Affine", IMAGE, opset=8, alpha=1.5, beta=-2.0)
    yield Node("ScaledTanh", IMAGE, opset=8, alpha=1.7, beta=0.6)
    yield Node("ParametricSoftplus", IMAGE * 30, opset=8, alpha=0.2, beta=5.0)
    yield Node("Scale", IMAGE, opset=8, scale=0.3)
    yield Node("ImageScaler", IMAGE, opset=8, scale=2.0, bias=[0.1, -0.2, 3.0])
    yield Node("Crop", IMAGE, opset=8, border=[1, 2, 3, 0])
    yield Node("Crop", IMAGE, opset=8, border=[1, 2, 0, 0], scale=[3, 5])
    yield Node("DynamicSlice", IMAGE, i64([1, -5]), i64([99, -1]), i64([1, 3]), opset=9)
    for across, scales in product((0, 1), repeat=2):
        yield Node(
            "MeanVarianceNormalization",
            IMAGE[:1],
            opset=8,
            across_channels=across,
            normalize_variance=scales,
        )


def loose_forms():
    small = floats(1, 2, 2, 7)
    window = {"kernel_shape": [4, 2], "strides": [3, 2]}
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield Node(op, small, **window)
        yield Node(op, IMAGE, **window, auto_pad="", pads=[1, 0, 1, 1])
        for padding in ("VALID", "SAME_LOWER"):
            yield Node(op, IMAGE, **window, auto_pad=padding, pads=[1, 1, 1, 1])
    yield Node("MaxPool", small, outputs=2, **window)
    yield Node("AveragePool", small, **window, count_include_pad=1)
    yield Node("AveragePool", small, **window, count_include_pad=1, pads=[1, 0, 0, 0])
    for opset in (7, 9):
        parameters = [Weight(floats(3, low=0.5)) for _ in range(4)]
        yield Node("BatchNormalization", IMAGE, *parameters, opset=opset, outputs=5)


def small_extensions():
    yield Node("ms.Inverse", floats(2, 3, 5, 5) + 2 * np.eye(5, dtype=f32)[::-1], atol=1e-4)
    yield Node("ms.Trilu", IMAGE, i64(-1), upper=0)
    yield Node(
        "ms.GridSample", IMAGE, floats(2, 3, 4, 2) * 1.2, mode="bicubic", padding_mode="border"
    )
    yield Node("ms.ExpandDims", IMAGE, i32(-2))
    yield Node("ms.GatherND", IMAGE, i32([[1, 2], [0, 0]]))
    yield Node("ms.Pad", IMAGE, i64([[0, 0, 1, 2, 0, 0, 3, 0]]), f32([4]))
    yield Node("ms.Range", i32(2), i32(9))
    yield Node("ms.Unique", f32([2, 1, 1, 3, 4, 3]), outputs=3)
    yield Node("ms.UnfoldTensor", IMAGE, dim=2, size=3, step=2)
    yield Node("ms.TransposeMatMul", floats(2, 4, 3), floats(4, 5), transA=1, alpha=0.5)
    yield Node(
        "ms.MatMulInteger16",
        integers(3, 4, dtype=np.int16),
        integers(4, 2, dtype=np.int16, low=-99, high=99),
    )
    yield Node(
        "ms.ConvTransposeWithDynamicPads",
        IMAGE,
        floats(3, 2, 3, 3),
        i64([1, 0, 2, 1]),
        floats(2),
        strides=[2, 2],
    )
    for metric in ("sqeuclidean", "euclidean"):
        yield Node("ms.CDist", floats(4, 6), floats(3, 6), metric=metric)
    boxes = f32([[0, 0, 1, 1], [0.9, 0.1, 0.2, 0.7], [-0.3, 0.5, 0.6, 1.4], [0.1, 0.5, 0.5, 1]])
    for mode, size in product(("bilinear", "nearest"), ([4, 7], [1, 3])):
        yield Node(
            "ms.CropAndResize",
            IMAGE,
            boxes,
            i32([1, 0, 1, 0]),
            i32(size),
            mode=mode,
            extrapolation_value=9.0,
        )


FAMILIES = retired_ops, loose_forms, small_extensions


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=repr)
def test_matches_onnx_runtime(node):
    node.check()


@pytest.mark.parametrize("shape", [(0,), (0, 0), (5, 0), (0, 3, 1)])
def test_concat_leaves_out_an_empty_operand(shape):
    x, empty = floats(2, 3), floats(*shape)
    assert_same(Node("Concat", empty, x, empty, x, axis=1).run()[0], np.hstack([x, x]))


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("Crop", IMAGE, opset=8, border=[5, 0, 5, 0]), "does not fit axis 3"),
        (Node("ImageScaler", IMAGE, opset=8, bias=[1.0, 2.0]), "extent of 3, not 2"),
        (Node("Conv", IMAGE, floats(1, 3, 7, 1), strides=[2, 2]), "does not fit"),
        (Node("ms.CropAndResize", IMAGE, floats(1, 4), i32([2]), i32([2, 2])), "index 2"),
        (Node("ms.Inverse", IMAGE), "not square"),
    ],
    ids=repr,
)
def test_mistakes_name_their_cause(node, words):
    with pytest.raises(errors.Error, match=words):
        node.run()
