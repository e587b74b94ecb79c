"""Models in ONNX's text syntax, for the tests of the Python module."""

import numpy as np
import onnx.parser

import castfuse

AFFINE = """(float[N, M] pixels) => (float[N, M] y) <float two = {2}, double one = {1}> {
    a = Mul(pixels, two)  b = Cast<to=11>(a)  c = Add(b, one)  y = Cast<to=1>(c) }"""
X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


def proto(graph=AFFINE, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> tiny {graph}')


def load(graph=AFFINE, opset=21, **options):
    model = proto(graph, opset).SerializeToString()
    return castfuse.InferenceSession(model, castfuse.SessionOptions(**options))


def assert_same(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if got.dtype.kind == "V":  # NumPy's helpers do not know the NaNs of ml_dtypes.
        got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)


def assert_affine(session, x=X):
    assert_same(session.run(None, {"pixels": x})[0], 2 * np.asarray(x, np.float32) + 1)
