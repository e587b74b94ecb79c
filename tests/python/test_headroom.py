"""Headroom: an f16 result that is too large keeps its value. The oracle is NumPy, op by op."""

import pickle

import numpy as np
import pytest

import castfuse
from tiny_models import assert_same, load

F16 = np.float16
LARGE = np.array([300, -400, 2.5, 0.001, -0.0, np.inf], F16)
SETTINGS = [{}, {"fusion": False}, {"executor": "portable"}, {"isa": "baseline"}]


def rounded(x):
    """An f32 result as headroom keeps it."""
    half = x.astype(F16).astype(np.float32)
    return np.where(np.isinf(half), x, half)


def model(body, outputs="float16[N] y"):
    return f"(float16[N] x) => ({outputs}) {{ {body} }}"


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


OPS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Where": lambda a, b: np.where(a < b, b, -a),
    "Flip": lambda a: a[::-1],
    "Roll": lambda a, b: np.concatenate([a[1:], b[:1]]),
}
TEXTS = {
    "Where": "c# = Less({0}, {1}) n# = Neg({0}) v# = Where(c#, {1}, n#)",
    "Flip": "v# = Slice({0}, minus, lowest, zero, minus)",
    "Roll": "t# = Slice({0}, one, highest) h# = Slice({1}, zero, one) v# = Concat<axis=0>(t#, h#)",
}
UNARY = {"Neg", "Sqrt", "Flip"}


def random_model(random, x):
    """Returns its text, the values of its outputs, and whether any result was too large."""
    values, lines = [x.astype(np.float32)], ["v0 = Identity(x)"]
    for index in range(1, 10):
        op = random.choice(list(OPS))
        picks = [index - 1, random.integers(index)][: 1 if op in UNARY else 2]
        values.append(rounded(OPS[op](*(values[i] for i in picks))))
        names = [f"v{i}" for i in picks]
        text = TEXTS[op].format(*names) if op in TEXTS else f"v# = {op}({', '.join(names)})"
        lines.append(text.replace("#", str(index)))
    constants = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1},
        int64[1] lowest = {-1000}, int64[1] highest = {1000}"""
    graph = f"""(float16[N] x) => (float16[N] v9, float[N] wide) <{constants}>
        {{ {" ".join(lines)} wide = Cast<to=1>(v5) }}"""
    overflows = any((np.isfinite(v) & (abs(v) > 65504)).any() for v in values)
    return graph, [values[9].astype(F16), values[5]], overflows


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_random_models(settings):
    random, counts = np.random.default_rng(0), {False: 0, True: 0}
    for _ in range(120):
        x = (random.uniform(0.5, 2, 37) * random.choice([1, 30, 3000, 30000])).astype(F16)
        graph, wanted, overflows = random_model(random, x)
        counts[overflows] += 1
        for precision in [None] if overflows else [None, "headroom", "exact"]:
            session = load(graph, precision=precision, **settings)
            for _ in range(2):
                for got, want in zip(session.run(None, {"x": x}), wanted, strict=True):
                    assert_same(got, want)
    assert min(counts.values()) >= 30


def test_a_row_is_the_same_before_and_after_another_overflowed():
    session = load(model("s = Mul(x, x) t = Tanh(x) u = Add(s, t) y = Softmax(u)"))
    small = np.linspace(-2, 2, 41).astype(F16)
    before = session.run(None, {"x": small})[0]
    assert_same(session.run(None, {"x": np.array([300, 400], F16)})[0], np.array([0, 1], F16))
    assert_same(session.run(None, {"x": small})[0], before)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(
    ("middle", "keeps"),
    [
        ("t = Identity(s)", True),
        ("t = Cast<to=10>(s)", True),
        ("w = Cast<to=1>(s) t = Cast<to=10>(w)", True),
        ("w = Cast<to=11>(s) v = Transpose(w) t = CastLike(v, x)", True),
        ("w = Cast<to=1>(s) a = Abs(w) t = Cast<to=10>(a)", False),
        ("w = Cast<to=1>(x) a = Mul(w, w) t = Cast<to=10>(a)", False),
    ],
)
def test_only_a_cast_from_another_dtype_gives_infinity(middle, keeps, settings):
    session = load(model(f"s = Mul(x, x) {middle} y = Sqrt(t)"), **settings)
    square = rounded(LARGE.astype(np.float32) ** 2)
    want = np.sqrt(square if keeps else square.astype(F16).astype(np.float32)).astype(F16)
    assert_same(session.run(None, {"x": LARGE})[0], want)


def test_exact_precision_overflows():
    session = load(model("s = Mul(x, x) y = Sqrt(s)"), precision="exact")
    assert_same(session.run(None, {"x": LARGE})[0], np.sqrt(LARGE * LARGE))


@pytest.mark.parametrize("there", ["", "exact", "wide"])
@pytest.mark.parametrize(("here", "want"), [("", 300), ("headroom", 300), ("exact", np.inf)])
def test_a_pickled_session_keeps_its_precision(here, want, there, monkeypatch):
    monkeypatch.setenv("CASTFUSE_PRECISION", here)
    session = load(model("s = Mul(x, x) y = Sqrt(s)"))
    monkeypatch.setenv("CASTFUSE_PRECISION", there)
    for _ in range(2):
        session = pickle.loads(pickle.dumps(session))
        assert session.device.precision != "wide"
        assert_same(session.run(None, {"x": np.array([300], F16)})[0], np.array([want], F16))


def test_the_rounding_inside_an_op_has_headroom():
    body = "p = MatMul(x, x) s = ReduceSumSquare<keepdims=0>(x) y = Div(p, s)"
    session = load(model(body, "float16 y"))
    assert_same(session.run(None, {"x": np.full(100, 300, F16)})[0], F16(1))


def test_a_constant_has_headroom():
    graph = """(float16[N] x) => (float16[N] y) <float16[1] c = {23728}>
        { s = Mul(c, c) y = Div(s, x) }"""  # The bits of 300.
    session = load(graph)
    for count in (1, 2, 3):
        assert_same(session.run(None, {"x": np.full(count, 300, F16)})[0], np.full(count, 300, F16))


def test_a_value_that_is_evaluated_midway_keeps_its_headroom():
    body = """s = Mul(x, x) n = NonZero(x) i = Squeeze(n) g = Gather(s, i) y = Sqrt(g)"""
    x = np.array([300, 0, 400, 2], F16)
    assert_same(load(model(body)).run(None, {"x": x})[0], x[x != 0])


def test_a_program_is_exact_beside_a_model():
    session = load(model("s = Mul(x, x) y = Sqrt(s) z = Neg(s)", "float16[N] y, float16[N] z"))
    x = np.array([300, 2], F16)
    y, z = session.record({"x": x})
    assert_same(y, x)
    assert_same(castfuse.sqrt(y * y), np.array([np.inf, 2], F16))
    assert_same(session.record({"x": z})[0], np.array([np.inf, 4], F16))


@pytest.mark.parametrize("evaluated", [False, True])
def test_a_program_may_ask_for_headroom(evaluated):
    x = castfuse.asarray(LARGE, device=castfuse.Device(precision="headroom"))
    square = x * x
    if evaluated:
        assert_same(square, LARGE * LARGE)
    assert_same(castfuse.sqrt(square), np.sqrt(rounded(LARGE.astype(np.float32) ** 2)).astype(F16))
    assert_same((square.astype(np.float32) + 0).astype(F16) / 4, LARGE * LARGE / F16(4))
