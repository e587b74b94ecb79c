"""Faults are planted in the middle of a model, and drift must name the planted node."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import castfuse
from command import as_json, refusal, save_model
from command import castfuse as command
from tiny_models import proto

X = np.random.default_rng(0).normal(size=(16, 64)).astype(np.float16)
H = np.tanh(X.astype(np.float64)).astype(np.float16).astype(np.float64)
TYPES = {
    "f16": ("float16", np.float16),
    "bf16": ("bfloat16", ml_dtypes.bfloat16),
    "f32": ("float", np.float32),
}
both_ways = pytest.mark.parametrize("dtype", ["f16", "f32"])


def model_of(body, dtype="f16", **constants):
    """`body` makes z of h, between harmless nodes. HALF in it is the model's dtype."""
    name, numpy_type = TYPES[dtype]
    graph = f"""(HALF[16, 64] x) => (HALF[16, 64] y) {{
        h = Tanh(x)  {body}  s = Sin(z)  y = Add(s, h) }}"""
    model = proto(graph.replace("HALF", name))
    for key, value in constants.items():
        array = value if isinstance(value, np.ndarray) else np.array(value, numpy_type)
        model.graph.initializer.append(numpy_helper.from_array(array, key))
    return model


def examine(body, dtype="f16", as_dtype="f16", **constants):
    model = model_of(body, dtype, **constants).SerializeToString()
    feeds = {"x": X.astype(TYPES[dtype][1])}
    return castfuse.drift(model, feeds, as_dtype=as_dtype if dtype == "f32" else None)


def named(report):
    return [(finding.node, finding.kind) for finding in report.findings]


OVERFLOW = "a = Mul(h, k)  planted = Mul(a, k)  b = Div(planted, k)  z = Div(b, k)"
CANCELLATION = "a = Add(h, k)  moved = Identity(a)  planted = Sub(moved, k)  z = Mul(planted, h)"


@both_ways
@pytest.mark.parametrize("sign", [1, -1])
def test_overflow_has_its_node_value_and_count(dtype, sign):
    report = examine("m = Abs(h)  a = Mul(m, j)  " + OVERFLOW[15:], dtype, j=sign * 300, k=300)
    assert named(report) == [("planted", "overflow")]
    with np.errstate(over="ignore"):
        product = np.abs(H).astype(np.float16) * np.float16(300) * np.float16(300)
    finding = report.findings[0]
    assert (finding.count, finding.size) == (np.isinf(product).sum(), X.size)
    assert finding.index == np.abs(X).argmax()
    assert finding.value == pytest.approx(sign * 9e4 * np.abs(H).max(), rel=1e-3)
    assert report.keep_in_f32 == ["planted", "b"]
    assert report.outputs[0].broken == finding.count


@both_ways
@pytest.mark.parametrize(
    "body, k",
    [
        ("a = Mul(h, k)  planted = Exp(a)  z = Log(planted)", 12),
        ("a = Mul(h, k)  planted = Mul(a, a)  z = Div(a, planted)", 400),
        ("a = Mul(h, k)  t = Transpose(a)  planted = MatMul(t, a)  z = MatMul(h, planted)", 200),
        ("a = Add(h, k)  planted = ReduceSum(a)  z = Div(h, planted)", 100),
    ],
)
def test_kinds_of_overflow(dtype, body, k):
    assert named(examine(body, dtype, k=k))[0] == ("planted", "overflow")


def test_a_cast_overflows():
    body = "a = Cast<to=1>(h)  b = Mul(a, k)  planted = Cast<to=10>(b)  z = Tanh(planted)"
    assert named(examine(body, k=np.array(1e5, np.float32))) == [("planted", "overflow")]


def test_the_cast_of_a_weight_overflows():
    report = examine("planted = Cast<to=10>(k)  z = Div(h, planted)", k=np.array(1e5, np.float32))
    assert named(report) == [("planted", "overflow")]


def test_a_constant_that_would_not_fit_is_blamed_on_its_reader():
    body = "k = Constant<value_float=1e6>()  planted = Mul(h, k)  z = Tanh(planted)"
    assert named(examine(body, "f32")) == [("planted", "overflow")]


@pytest.mark.parametrize(
    "spelling, name", [("float16", "f16"), (np.float16, "f16"), (ml_dtypes.bfloat16, "bf16")]
)
def test_a_dtype_is_spelled_as_anywhere_in_the_module(spelling, name):
    assert json.loads(examine(OVERFLOW, "f32", spelling, k=300).json)["as"] == name


def test_bf16_has_the_range_that_f16_lacks_but_not_the_digits():
    assert not examine(OVERFLOW, "f32", "bf16", k=300).findings
    assert not examine(CANCELLATION, "f16", k=48).findings
    for dtype in "bf16", "f32":
        assert named(examine(CANCELLATION, dtype, "bf16", k=48)) == [("planted", "precision")]


@both_ways
def test_nan_that_half_precision_makes(dtype):
    report = examine(
        "a = Mul(h, k)  b = Mul(a, a)  planted = Div(b, b)  z = Neg(planted)", dtype, k=1e-4
    )
    assert named(report) == [("planted", "nan"), ("b", "precision")]
    assert (report.findings[0].count, report.findings[0].value) == (X.size, 1)
    assert {"b", "planted"} <= set(report.keep_in_f32)


@both_ways
@pytest.mark.parametrize(
    "body", ["z = Sqrt(h)", "a = Relu(h)  z = Log(a)", "a = Relu(h)  z = Div(h, a)"]
)
def test_what_the_wide_run_has_too_is_no_finding(dtype, body):
    assert not examine(body, dtype).findings


@both_ways
def test_cancellation(dtype):
    report = examine(CANCELLATION, dtype, k=2000)
    assert named(report) == [("planted", "precision")]
    lost = (H + 2000).astype(np.float16).astype(np.float64) - 2000 - H
    worst = report.nodes[0]
    assert (worst.node, worst.cause) == ("planted", "cancellation")
    assert worst.added_error == pytest.approx(np.linalg.norm(lost) / np.linalg.norm(H), rel=0.02)
    assert report.nodes[1].added_error < 1e-3, "the nodes after it only inherit the error"
    assert report.keep_in_f32 == ["a", "moved", "planted"]


def test_cancellation_of_weights_that_would_be_rounded():
    report = examine("planted = Sub(j, k)  z = Mul(planted, h)", "f32", j=4001, k=4000)
    assert named(report) == [("planted", "precision")]
    assert (report.nodes[0].cause, report.nodes[0].added_error) == ("cancellation", 1)


@both_ways
def test_underflow(dtype):
    body = """a = Mul(h, tiny)  planted = Mul(a, tiny)  moved = Identity(planted)
        b = Div(moved, tiny)  c = Div(b, tiny)  z = Exp(c)"""
    report = examine(body, dtype, tiny=2**-12)
    assert named(report) == [("planted", "precision")]
    assert report.nodes[0].cause == "underflow"
    assert report.nodes[0].flushed == pytest.approx((np.abs(H) <= 0.5).sum(), abs=2)
    assert report.keep_in_f32 == ["planted", "moved", "b"]


def test_a_loss_that_reaches_no_output_is_ranked_but_is_no_finding():
    report = examine("a = Mul(h, k)  planted = Mul(a, k)  z = Add(planted, h)", k=1e-4)
    assert (report.nodes[0].node, report.findings) == ("planted", [])


def test_the_drift_of_an_output_is_that_between_the_two_precisions():
    model = model_of(CANCELLATION, k=100).SerializeToString()
    sessions = [
        castfuse.InferenceSession(model, castfuse.SessionOptions(precision=precision))
        for precision in ("exact", "wide")
    ]
    exact, wide = (session.run(None, {"x": X})[0].astype(np.float64) for session in sessions)
    for session in sessions:
        (output,) = castfuse.drift(session, {"x": X}).outputs
        want = np.linalg.norm(exact - wide) / np.linalg.norm(wide)
        assert output.drift == pytest.approx(want, rel=0.01)


MASKINGS = [
    "m = Where(hidden, low, zero)  masked = Add(scores, m)",
    "masked = Where(hidden, low, scores)",
    "m = Where(hidden, low, zero)  twice = Add(m, m)  masked = Add(scores, twice)",
    "b = CastLike(hidden, h)  m = Mul(b, low)  n = Identity(m)  masked = Add(n, scores)",
]


@pytest.mark.parametrize(
    "dtype, as_dtype", [("f16", None), ("bf16", None), ("f32", "f16"), ("f32", "bf16")]
)
@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("infinite", [False, True])
def test_a_mask_is_no_finding(dtype, as_dtype, masking, infinite):
    low = -np.inf if infinite else ml_dtypes.finfo(TYPES[dtype][1]).min
    body = f"scores = Mul(h, k)  {masking}  z = Softmax(masked)"
    hidden = ~np.tri(16, 64, 8, bool)
    report = examine(body, dtype, as_dtype, k=20, low=low, zero=0, hidden=hidden)
    assert not report.findings


@both_ways
def test_a_row_that_is_all_masked(dtype):
    body = f"scores = Mul(h, k)  {MASKINGS[0]}  z = Softmax(masked)"
    mask = {"low": np.finfo(TYPES[dtype][1]).min, "zero": 0, "hidden": ~np.tri(16, 64, -4, bool)}
    assert not examine(body, dtype, k=8, **mask).findings
    # Scores below -16 take every element of such a row to -inf.
    report = examine(body.replace("Mul", "Sub"), dtype, k=40, **mask)
    assert named(report) == [("z", "nan")]


def test_f32s_mask_is_cast_to_f16():
    body = "m = Where(hidden, low, zero)  c = Cast<to=10>(m)  a = Add(h, c)  z = Softmax(a)"
    low, zero = np.array(np.finfo(np.float32).min), np.zeros((), np.float32)
    assert not examine(body, low=low, zero=zero, hidden=~np.tri(16, 64, 8, bool)).findings


def test_a_mask_hides_no_overflow_beside_it():
    body = "a = Mul(h, k)  m = Where(hidden, low, a)  planted = Add(m, m)  z = Softmax(planted)"
    report = examine(body, k=40000, low=-65504, hidden=~np.tri(16, 64, 8, bool))
    assert named(report)[0] == ("planted", "overflow")


LOOP = """z = Loop<body = turn (int64 i, bool go, HALF[16, 64] v) => (bool on, HALF[16, 64] w) {
    on = Identity(go)  planted = OP(v, k)  w = Identity(planted) }>(turns, , h)"""


@both_ways
def test_inside_a_loop(dtype):
    report = examine(LOOP.replace("OP", "Mul"), dtype, k=10, turns=np.array(6))
    assert named(report)[0] == ("planted", "overflow")


@both_ways
def test_drift_builds_up_over_the_turns_of_a_loop(dtype):
    step = 2**-13
    report = examine(LOOP.replace("OP", "Add"), dtype, k=step, turns=np.array(200))
    exact, wide = H.astype(np.float16), H + 200 * step
    for _ in range(200):
        exact += np.float16(step)
    (planted,) = (node for node in report.nodes if node.node == "planted")
    want = np.linalg.norm(exact - wide) / np.linalg.norm(wide)
    assert planted.drift == pytest.approx(want, rel=0.02)
    assert planted.added_error < want / 20


@both_ways
def test_inside_a_branch(dtype):
    branch = CANCELLATION.replace("z =", "t =")
    body = f"""z = If<then_branch = yes () => (HALF[16, 64] t) {{ {branch} }},
        else_branch = no () => (HALF[16, 64] e) {{ e = Identity(h) }}>(taken)"""
    assert named(examine(body, dtype, k=2000, taken=np.array(True))) == [("planted", "precision")]
    assert not examine(body, dtype, k=2000, taken=np.array(False)).findings


@both_ways
def test_shapes_sequences_and_random_numbers_are_no_finding(dtype):
    body = """t = Neg(h)  shape = Shape(t)  noise = RandomNormalLike(h)  a = Add(h, noise)
        list = SequenceConstruct(a, h)  b = SequenceAt(list, zero)
        up = Resize(b, , scales)  mean = ReduceMax(up)  z = Expand(mean, shape)"""
    scales = np.array([1, 1.99999], np.float32)
    assert not examine(body, dtype, zero=np.array(0), scales=scales).findings


def test_memory_is_bounded_by_what_is_live():
    chain = "  ".join(f"v{i + 1} = Sin(v{i})" for i in range(100))
    model = proto(f"(float16[N] v0) => (float16[N] v100) {{ {chain} }}").SerializeToString()
    x = np.ones(1 << 16, np.float16)
    session = castfuse.InferenceSession(model, castfuse.SessionOptions(memory_limit=30 * x.nbytes))
    assert len(castfuse.drift(session, {"v0": x}).nodes) == 100


@pytest.mark.parametrize(
    "options, words",
    [({"as_dtype": "int8"}, "f16 or bf16"), ({"tolerance": 0}, "above 0"), ({}, "'x' is missing")],
)
def test_bad_arguments(options, words):
    with pytest.raises(castfuse.errors.ArgumentError, match=words):
        castfuse.drift(model_of("z = Neg(h)").SerializeToString(), {}, **options)


# The command


def saved(folder, body, dtype="f16", **constants):
    onnx.save(model_of(body, dtype, **constants), folder / "model.onnx")
    np.save(folder / "x.npy", X.astype(TYPES[dtype][1]))
    return folder / "model.onnx", "-i", folder / "x.npy"


def test_the_command_reports_as_the_module_does(tmp_path):
    arguments = saved(tmp_path, OVERFLOW, k=300)
    report = examine(OVERFLOW, k=300)
    text = command("drift", *arguments, status=1, env={"CASTFUSE_PRECISION": "wide"}).stdout
    assert text == f"{report}\n"
    assert text.startswith("Overflow, first at planted (Mul, f16)\n")
    assert f"{report.findings[0].count} of 1024 values become infinite" in text
    command("drift", *arguments, "-o", tmp_path / "out.json", status=1)
    written = json.loads((tmp_path / "out.json").read_text())
    assert written == json.loads(report.json)
    assert (written["version"], written["as"]) == (1, None)


def test_the_commands_options(tmp_path):
    arguments = saved(tmp_path, CANCELLATION, "f32", k=2000)
    assert "--as" in refusal("drift", *arguments)
    report = as_json("drift", *arguments, "--as", "f16", status=1)
    assert (report["as"], report["findings"][0]["node"]) == ("f16", "planted")
    text = command("drift", *arguments, "--as", "f16", "--tolerance", "90%", "--top", 1).stdout
    assert text.startswith("No finding") and text.count(", f16)") == 1
    assert "f16|bf16" in refusal("drift", *arguments, "--as", "f64")
    assert "one MODEL" in refusal("drift")


def test_names_stay_text(tmp_path):
    graph = f"""(float[64] x) => (float16[64] y) <float k = {{1e9}}> {{
        a = Mul(x, k)  y = Cast<to={TensorProto.FLOAT16}>(a) }}"""
    path = save_model(tmp_path / "model.onnx", graph, {"y": '"\x1b[2J\n??'})
    path.write_bytes(path.read_bytes().replace(b"??", b"\xff\xfe"))
    assert '"\\x1b[2J\\x0a\\xff\\xfe (Cast' in command("drift", path, status=1).stdout
    assert as_json("drift", path, status=1)["keep_in_f32"] == ['"\x1b[2J\n\\xff\\xfe']
