"""ONNX Runtime's tools make the narrow forms. It and NumPy give the errors to expect."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import castfuse
from command import as_json, refusal
from command import castfuse as command
from tiny_models import proto

RNG = np.random.default_rng(0)
FEEDS = [{"x": RNG.normal(size=(rows, 32)).astype(np.float32)} for rows in (8, 5, 8)]
X = np.concatenate([feed["x"] for feed in FEEDS]).astype(np.float64)
SIGNATURE = "(float[N, 32] x) => (float[N, 32] y)"


def model_of(body, signature=SIGNATURE, **weights):
    model = proto(f"{signature} {{ {body} }}")
    for node in model.graph.node:
        node.name = node.output[0].upper()
    for name, value in weights.items():
        array = value if isinstance(value, np.ndarray | np.generic) else np.float32(value)
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def compare(model, reference, feeds=FEEDS, **options):
    models = model.SerializeToString(), reference.SerializeToString()
    return castfuse.drift_against(*models, feeds, **options)


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def run(path, feeds=FEEDS):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, feed)[0] for feed in feeds])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def quantise(form, source, target, keep=(), feeds=FEEDS):
    # Unsigned weights, since the signed ones saturate in ONNX Runtime on some CPUs.
    options = {"nodes_to_exclude": list(keep), "weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **options)
    else:
        options["quant_format"] = quantization.QuantFormat[form]
        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(source, target, Reader(feeds), **options)
    return target


def weights(*shape):
    return (RNG.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_the_list_mends_a_planted_outlier(tmp_path, form, op):
    """One column of `b` is huge, and the next product ignores it."""
    w = {f"w{i}": weights(32, 32) for i in range(5)}
    w["w1"][:, 0] *= 300
    w["w2"][0] = 0
    body = f"""a = MatMul(x, w0)  r = Relu(a)  b = {op}(r, w1)  c = MatMul(b, w2)
        d = MatMul(c, w3)  y = MatMul(d, w4)"""
    onnx.save(model_of(body, **w), original := tmp_path / "f32.onnx")
    broken = quantise(form, original, tmp_path / "int8.onnx")
    report = castfuse.drift_against(broken, original, FEEDS)
    assert not report.within_tolerance
    assert report.outputs[0].drift == pytest.approx(error(run(broken), run(original)), rel=0.02)
    assert report.layers[0].node in ("B", "C") and report.layers[0].cause == "coarse steps"
    assert set(report.keep_in_f32) - {"B_MatMul"} == {"B", "C"}
    assert report.kept_weights == pytest.approx(2 / 5)
    assert all(layer.added_error < 0.03 for layer in report.layers if layer.node not in "BC")

    mended = error(run(quantise(form, original, broken, report.keep_in_f32)), run(original))
    assert mended < 0.05 and report.expected_drift == pytest.approx(mended, rel=0.2)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_convolutions_whose_relu_is_dropped_clip_on_larger_data(tmp_path, form):
    body = """a = Conv(x, w0)  r = Relu(a)  p = MaxPool<kernel_shape=[2, 2]>(r)  y = Conv(p, w1)"""
    signature = "(float[1, 4, 8, 8] x) => (float[1, 4, 3, 3] y)"
    model = model_of(body, signature, w0=weights(8, 4, 3, 3), w1=weights(4, 8, 3, 3))
    onnx.save(model, original := tmp_path / "f32.onnx")
    feeds = [{"x": RNG.normal(size=(1, 4, 8, 8)).astype(np.float32)}]
    int8 = quantise(form, original, tmp_path / "int8.onnx", feeds=feeds)
    assert "Relu" not in [node.op_type for node in onnx.load(int8).graph.node]
    report = castfuse.drift_against(int8, original, feeds)
    assert report.within_tolerance and not report.keep_in_f32
    assert {"r", "y"} <= {layer.value for layer in report.layers}
    assert all(layer.local_error < 0.03 and layer.cause != "clipping" for layer in report.layers)
    report = castfuse.drift_against(int8, original, {"x": 3 * feeds[0]["x"]})
    assert report.layers[0].cause == "clipping" and "cut to" in str(report)


def test_a_layer_is_ranked_by_what_reaches_the_output():
    """`a` is rounded coarsely but hardly counts, and `b` is clipped."""
    ends = "a = Sin(x)  b = Cos(x)  {}  faint = Mul({}, k)  y = Add(faint, {})"
    pairs = """qa = QuantizeLinear(a, sa, z)  da = DequantizeLinear(qa, sa, z)
        qb = QuantizeLinear(b, sb, z)  db = DequantizeLinear(qb, sb, z)"""
    model = model_of(ends.format(pairs, "da", "db"), k=0.01, sa=1, sb=0.005, z=np.int8(0))
    report = compare(model, model_of(ends.format("", "a", "b"), k=0.01))
    a, b = np.sin(X), np.cos(X)
    da, db, y = np.round(a), np.clip(np.round(b / 0.005), -128, 127) * 0.005, 0.01 * a + b
    first, second = report.layers[:2]
    assert (first.node, first.part, first.cause) == ("B", "value", "clipping")
    assert (second.node, second.cause, second.step) == ("A", "coarse steps", 1)
    assert first.limits == pytest.approx([-0.64, 0.635])
    assert first.range == pytest.approx([b.min(), b.max()], abs=1e-5)
    assert second.local_error == pytest.approx(error(da, a), rel=1e-3)
    assert second.added_error == pytest.approx(error(0.01 * da + b, y), rel=1e-3)
    assert first.added_error == pytest.approx(error(0.01 * a + db, y), rel=1e-3)
    assert report.keep_in_f32 == ["B", "Y"]
    assert report.expected_drift == pytest.approx(second.added_error, rel=1e-3)
    got = (0.01 * da + db).ravel()
    cosine = got @ y.ravel() / np.linalg.norm(got) / np.linalg.norm(y)
    assert report.outputs[0].cosine == pytest.approx(cosine, abs=1e-5)


def test_four_bit_weights():
    w = weights(32, 32)
    scales = np.abs(w).max(axis=0) / 7
    codes = (np.round(w / scales).T + 8).astype(np.uint8)
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(32, 1, 16)
    product = "com.microsoft.MatMulNBits<K=32, N=32, bits=4, block_size=32>(x, w_Q4, scales)"
    model = model_of(f"a = {product}  y = Tanh(a)", w_Q4=packed, scales=scales)
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.node[0].name = "A_Q4"
    report = compare(model, model_of("a = MatMul(x, w)  y = Tanh(a)", w=w), tolerance=0.01)
    want = error(np.tanh(X @ ((codes.T - 8.0) * scales)), np.tanh(X @ w))
    assert report.layers[0].added_error == pytest.approx(want, rel=1e-3)
    assert (report.layers[0].cause, report.keep_in_f32) == ("coarse steps", ["A"])


NORM = "a = Mul(x, k)  s = Mul(a, a)  {}  t = Sqrt({})  y = Div(t, k)"


def test_f16_overflow_keeps_the_nodes_that_give_and_read_it():
    half = SIGNATURE.replace("float", "float16")
    model = model_of(NORM.format("", "s"), half, k=np.float16(300))
    report = compare(model, model_of(NORM.format("", "s"), k=300))
    causes = {layer.node: layer.cause for layer in report.layers}
    assert causes == {"A": "rounding", "S": "overflow", "T": "overflow", "Y": "rounding"}
    assert report.outputs[0].drift == report.layers[0].added_error == np.inf
    assert report.keep_in_f32 == ["S", "T"] and report.expected_drift < 1e-3


def test_a_cast_down_and_up_is_a_layer():
    model = model_of(NORM.format("h = Cast<to=10>(s)  f = Cast<to=1>(h)", "f"), k=300)
    first = compare(model, model_of(NORM.format("", "s"), k=300)).layers[0]
    assert (first.node, first.part, first.cause) == ("S", "value", "overflow")


def test_a_mask_of_the_lowest_value_is_no_overflow():
    body = "masked = Add(x, mask)  y = Softmax(masked)"
    masks = [np.where(np.arange(32) < 20, 0, np.finfo(t).min).astype(t) for t in ("f2", "f4")]
    model = model_of(body, SIGNATURE.replace("float", "float16"), mask=masks[0])
    report = compare(model, model_of(body, mask=masks[1]))
    assert [layer.local_error < 1e-3 for layer in report.layers] == [True, True]


def test_other_weights_and_integer_outputs():
    body, signature = (
        "a = MatMul(x, w)  y = ArgMax<axis=1>(a)",
        "(float[N, 32] x) => (int64[N, 1] y)",
    )
    w, other = weights(32, 32), weights(32, 32)
    report = compare(model_of(body, signature, w=w + other), model_of(body, signature, w=w))
    flipped = np.mean((X @ (w + other)).argmax(1) != (X @ w).argmax(1))
    assert report.outputs[0].drift == report.layers[0].added_error == pytest.approx(flipped)
    assert report.layers[0].cause == "difference"


def test_drift_that_no_layer_explains_gets_no_list():
    body = "a = Mul(x, k)  i = Cast<to=7>(a)  y = Add(i, n)"
    signature = "(float[N, 32] x) => (int64[N, 32] y)"
    model = model_of(body, signature, k=10.01, n=np.int64(1))
    report = compare(model, model_of(body, signature, k=10, n=np.int64(0)))
    assert not report.within_tolerance and not report.keep_in_f32
    assert "do not explain" in str(report)


def test_bad_requests_are_refused():
    model = model_of("y = Tanh(x)")
    with pytest.raises(castfuse.Error, match="no output of numbers with the same name"):
        compare(model, model_of("z = Tanh(x)", SIGNATURE.replace(" y", " z")))
    with pytest.raises(castfuse.Error, match=r"the reference: .*'pixels'"):
        compare(model, model_of("y = Tanh(pixels)", SIGNATURE.replace(" x", " pixels")))
    with pytest.raises(castfuse.Error, match="sample 1: "):
        compare(model, model, [FEEDS[0], {"x": np.ones((2, 3), np.float32)}])
    with pytest.raises(castfuse.Error, match="samples, not 0"):
        compare(model, model, [])


@pytest.mark.parametrize("layout", ["{}.npy", "{}/input_0.npy"])
def test_the_command_takes_a_folder_of_samples(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    name = 'a"\x1b[2J\n'
    for path, k in ("model.onnx", 1.25), ("original.onnx", 1):
        model = model_of("y = Mul(x, k)", k=k)
        model.graph.node[0].name = name
        onnx.save(model, path)
    arguments = "drift", "model.onnx", "--against", "original.onnx", "--data", "samples"
    (tmp_path / "samples").mkdir()
    assert "holds no sample" in refusal(*arguments)
    for i, feed in enumerate(FEEDS):
        path = tmp_path / "samples" / layout.format(i)
        path.parent.mkdir(exist_ok=True)
        np.save(path, feed["x"])
    report = as_json(*arguments, status=1)
    assert (report["samples"], report["tolerance"], report["keep_in_f32"]) == (3, 0.1, [name])
    assert report["outputs"][0]["drift"] == pytest.approx(0.25)
    text = command(*arguments, status=1).stdout
    assert "\x1b" not in text and json.loads(text[text.index("\n[") :]) == [name]
    assert "No finding" in command(*arguments, "--tolerance", "30%").stdout
    assert "--as" in refusal(*arguments, "--as", "f16")


def test_checking_nothing_is_no_success(tmp_path):
    onnx.save(model_of("y = Tanh(x)"), path := tmp_path / "f32.onnx")
    message = refusal("drift", path)
    assert "nothing was checked" in message and "--against" in message and "--as f16" in message


def test_an_intermediate_value_can_be_fetched(tmp_path):
    onnx.save(model_of("a = Neg(x)  dead = Abs(a)  y = Tanh(a)"), path := tmp_path / "m.onnx")
    x = FEEDS[0]["x"]
    options = castfuse.SessionOptions(extra_outputs=["dead", "y", "a", "a"])
    session = castfuse.InferenceSession(path, options)
    assert [(port.name, port.type) for port in session.get_outputs()] == [
        (name, "tensor(float)") for name in ("y", "dead", "a")
    ]
    np.testing.assert_array_equal(session.run(["a", "dead"], {"x": x}), [-x, abs(x)])

    np.save(tmp_path / "x.npy", x)
    command("run", path, tmp_path / "x.npy", "--fetch", "a", "-o", f"a={tmp_path}/a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), -x)
    assert "no value 'b'" in refusal("run", path, "--fetch", "b")
    assert "its first output is 'dead'" in refusal("run", path, "--fetch", "DEAD")
