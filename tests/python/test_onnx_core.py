"""The core importers: old opset forms, shape arithmetic on the host, and what they refuse."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from single_node import Node, Weight, floats, integers
from tiny_models import X, assert_same, load

A, ROW, COLUMN = floats(2, 3, 4), floats(4), floats(3)
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def ints(*values):
    return Weight(values, np.int64)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


# ONNX Runtime starts at opset 7, so NumPy is the oracle before that.
@pytest.mark.parametrize(
    "node, expected",
    [
        (Node("Add", A, ROW, opset=1, broadcast=1, consumed_inputs=[0, 0]), [A + ROW]),
        (Node("Sub", A, COLUMN, opset=6, broadcast=1, axis=1), [A - COLUMN[:, None]]),
        (Node("Less", A, A[:, :, 0], opset=1, broadcast=1, axis=0), [A[:, :, :1] > A]),
        (Node("Pow", abs(A), COLUMN, opset=1, broadcast=1, axis=1), [abs(A) ** COLUMN[:, None]]),
        (Node("Cast", A * 9, opset=1, to="INT32"), [(A * 9).astype(np.int32)]),
        (Node("Clip", A, opset=1, min=-0.5), [np.maximum(A, -0.5)]),
        (Node("Reshape", A, opset=1, shape=[0, -1]), [A.reshape(2, 12)]),
        (Node("Concat", A, A, opset=1), [np.concatenate([A, A], 1)]),
        (Node("Tile", A, np.float32(2), np.float32(1), opset=1), [np.tile(A, (1, 2, 1))]),
        (Node("Split", ROW, np.float32([1, 3]), opset=1, outputs=2), [ROW[:1], ROW[1:]]),
        (Node("Softmax", A, opset=1), [softmax(A.reshape(2, 12)).reshape(A.shape)]),
        (
            Node("Gemm", A[0], A[1], COLUMN, opset=1, transB=1, broadcast=1),
            [A[0] @ A[1].T + COLUMN],
        ),
        (Node("Dropout", A, opset=6, is_test=1, outputs=2), [A, np.ones_like(A)]),
    ],
    ids=lambda value: repr(value) if isinstance(value, Node) else "",
)
def test_the_earliest_forms(node, expected):
    node.check(expected)


FORMS = [
    Node("Clip", A, opset=7, min=-0.25, max=0.5),
    Node("Slice", A, opset=9, starts=[1, -3], ends=[9, -1], axes=[0, 2]),
    Node("Slice", A, ints(-9), ints(LOWEST), ints(2), ints(-1)),
    Node("Slice", A, ints(HIGHEST), ints(LOWEST), ints(1), ints(-2)),
    Node("Slice", A[:0], ints(-1), ints(LOWEST), ints(0), ints(-1)),
    Node("Squeeze", A[:1, :, :1], opset=11, axes=[-1]),
    Node("Squeeze", A[:1, :, :1], opset=11),
    Node("Unsqueeze", A, opset=11, axes=[4, 0]),
    Node("Split", A, opset=11, axis=-1, split=[1, 0, 3], outputs=3),
    Node("Split", A, opset=13, axis=2, outputs=2),
    Node("Flatten", A, opset=9, axis=3),
    Node("TopK", A, opset=9, k=2, axis=1, outputs=2),
    Node("TopK", A, ints(3), opset=10, outputs=2),
    Node("LogSoftmax", A, opset=11, axis=0),
    Node("ReduceSum", A, opset=11, axes=[0, -1], keepdims=0),
    Node("ReduceL2", integers(3, 4, dtype=np.int32, low=-9, high=9), opset=13, axes=[1]),
    Node("ReduceLogSumExp", A * 200, opset=13, axes=[1]),
    Node("ReduceSumSquare", A, noop_with_empty_axes=1, reference=True),
    Node("Scatter", A[0], np.int64([[2, 0, 1, 1]]), A[1, :1], opset=9),
    Node("Gather", A, Weight([[-1]], np.int32), axis=1),
    Node("Mean", A, ROW, COLUMN[:, None], opset=8),
    Node("Pow", A, Weight(3, np.int64)),
    Node("Pow", abs(A), Weight([[[[-0.5]]]], np.float32)),
    Node("Pow", np.int32([2, 3, 10]), np.float32([0.5, 2, 3])),
    Node("Range", np.float32(1), np.float32(-1), np.float32(-0.25)),
    Node("Range", np.int16(100), np.int16(-100), np.int16(-3)),
    Node("Gemm", A[0], A[1], Weight(ROW * np.nan), transA=1, beta=0.0, alpha=2.0),
    Node("Gather", np.array(["a", "bb", "ccc"], object), np.int64([2, 0])),
]


@pytest.mark.parametrize("node", FORMS, ids=repr)
def test_forms_that_onnx_runtime_has(node):
    node.check()


def test_half_precision_gemm_rounds_once():
    a, b, c = np.float16([[2048, 1]]), np.float16([[1], [1]]), np.float16([1])
    assert_same(Node("Gemm", a, b, c).run()[0], np.float16([[2050]]))  # Rounding twice gives 2048.


def test_extremes_of_no_integers_are_the_ends_of_their_range():
    empty = np.zeros((2, 0), np.int8)
    Node("ReduceMax", empty, ints(1), keepdims=0).check([np.int8([-128, -128])])
    Node("ReduceMin", empty, ints(1), keepdims=0).check([np.int8([127, 127])])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(
    "op", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less", "GreaterOrEqual"]
)
def test_the_host_computes_the_same_bits_as_a_kernel(op, dtype):
    whole = np.issubdtype(dtype, np.integer)
    limits = np.iinfo(dtype) if whole else np.finfo(dtype)
    values = [limits.min, -7, 3, limits.max] + ([] if whole else [0.1, -0.0, np.inf, limits.tiny])
    attributes = {"fmod": int(not whole)} if op == "Mod" else {}
    for a, b in itertools.product(np.array(values, dtype), repeat=2):
        (folded,) = Node(op, Weight([a]), Weight([[b], [b]]), **attributes).run()
        (computed,) = Node(op, np.array([a]), np.array([[b], [b]]), **attributes).run()
        assert_same(folded, computed)
        assert np.isnan(folded[0]) or folded.tobytes() == computed.tobytes()


def test_a_cast_of_a_shape_is_still_a_shape():
    session = load("""(float[N, M] x) => (float[A, B] y) <float[2] factors = {2, 0.5}> {
        s = Shape(x)  f = Cast<to=1>(s)  m = Mul(f, factors)  h = Cast<to=10>(m)
        t = Cast<to=7>(h)  y = Reshape(x, t) }""")
    assert_same(session.run(None, {"x": X})[0], X.reshape(6, 2))
    assert_same(session.run(None, {"x": X[:1]})[0], X[:1].reshape(2, 2))


@pytest.mark.parametrize("given", [np.asarray, Weight])
def test_casts_of_strings(given):
    numbers = np.int64([LOWEST, HIGHEST, 2**53 + 1])
    text = np.array([str(n) for n in numbers], object)
    assert_same(Node("Cast", given(numbers), to=TensorProto.STRING).run()[0], text)
    assert_same(Node("Cast", given(text), to=TensorProto.INT64).run()[0], numbers)
    scalar = np.array("-1E-2", object)
    assert_same(Node("Cast", given(scalar), to=TensorProto.DOUBLE).run()[0], -0.01)


def test_saturate_is_for_float8_alone():
    big = np.float32([1e6])
    assert_same(
        Node("Cast", big, to=TensorProto.FLOAT16, saturate=1).run()[0], np.float16([np.inf])
    )
    like = np.zeros(0, ml_dtypes.float8_e5m2)
    assert Node("CastLike", big, like).run()[0] == 57344
    assert Node("CastLike", big, like, saturate=0).run()[0] == np.inf


def test_dropout_in_training_draws_anew_at_each_run():
    ones = np.ones(4000, np.float32)
    session = Node("Dropout", ones, Weight(0.75, np.float32), Weight(True), outputs=2).session()
    (y, mask), (_, other) = (session.run(None, {"x0": ones}) for _ in range(2))
    assert_same(y, mask * np.float32(4))
    assert 800 < mask.sum() < 1200 and (mask != other).any()


@pytest.mark.parametrize(
    "node, cause",
    [
        (Node("Cast", A), "needs the attribute 'to'"),
        (Node("Cast", A, to="FLOAT"), "'to' of Cast must be an integer"),
        (Node("Cast", A, to=99), "unknown data type 99"),
        (Node("Cast", A, to=TensorProto.COMPLEX64), "complex"),
        (Node("Cast", A, opset=1, to="REAL"), "unknown data type 'REAL'"),
        (Node("Cast", A, A, to=1), "takes 1 input, not 2"),
        (Node("Cast", A, opset=24, to=24, round_mode="odd"), "'round_mode' is 'odd'"),
        (Node("Cast", np.array(["1", "one"], object), to=1), "one"),
        (Node("Add", None, A), "needs its input 0"),
        (Node("Add", A, A.astype(np.float16)), "input 0 is f32, but input 1 is f16"),
        (Node("Add", A, COLUMN), "broadcast"),
        (Node("Relu", A, outputs=2), "at most 1 output"),
        (Node("Exp", np.int32([1])), "takes floats"),
        (Node("Div", np.int32([1]), np.int32([0])), "zero"),
        (Node("Div", ints(1), ints(0)), "zero"),
        (Node("Gather", ints(1, 2), ints(2)), "2"),
        (Node("Gather", A, np.int64([0, 5])), "5"),
        (Node("Reshape", A, ints(5, -1)), r"cannot reshape \[2,3,4\] to \[5,-1\]"),
        (Node("Reshape", A, ints(-1, -1)), "cannot reshape"),
        (Node("Reshape", A, ints(24, *[1] * 16)), "limit of 16"),
        (Node("Squeeze", A, ints(0)), "is not 1"),
        (Node("Unsqueeze", A, ints(0, 0)), "repeat"),
        (Node("Slice", A, ints(0), ints(1), ints(0), ints(0)), "step"),
        (Node("Split", A, ints(1, 2), outputs=2), "cannot split"),
        (Node("Expand", A, ints(5)), "cannot broadcast"),
        (Node("Softmax", A, axis=3), "axis 3"),
        (Node("Range", ints(0), ints(1), ints(0)), "step is 0"),
        (Node("Gemm", A[0], A[1], floats(2, 3, 3), transB=1), "rank"),
        (Node("Mod", A, A, fmod=2), "'fmod' must be 0 or 1"),
    ],
    ids=lambda value: repr(value) if isinstance(value, Node) else "",
)
def test_an_error_names_the_node_and_the_cause(node, cause):
    with pytest.raises(Exception, match=f"y0.*{cause}|{cause}.*y0"):
        node.run()
