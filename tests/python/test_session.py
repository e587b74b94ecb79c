"""InferenceSession: models, feeds, outputs, options and errors."""

import gc
import sys
import types
import weakref

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import castfuse
from castfuse import errors
from tiny_models import X, assert_affine, assert_same, load, proto

TWO_OUTPUTS = """(float[N] x) => (float[N] minus, float[N] same) {
    minus = Neg(x)  same = Identity(x) }"""
PORTS = """(float[batch, ?, 3] x, int64 n, optional(float[2]) maybe, seq(int32[k]) items,
    float[1] w) => (float[batch, ?, 3] y) <float[1] w = {2}> { y = Mul(x, w) }"""


def identity(kind):
    return load(f"({kind} x) => ({kind} y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_model_is_a_str_a_path_or_bytes(form, tmp_path):
    onnx.save(proto(), path := tmp_path / "modèle.onnx")
    session = castfuse.InferenceSession(source := form(path), providers=["CPUExecutionProvider"])
    assert_affine(session)
    assert session._model_path == (None if isinstance(source, bytes) else str(path))


def test_what_is_no_model_is_refused(tmp_path):
    with pytest.raises(OSError, match="absent.onnx"):
        castfuse.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.FormatError):
        castfuse.InferenceSession(b"<!DOCTYPE html>")
    with pytest.raises(TypeError, match="path or bytes"):
        castfuse.InferenceSession(3)
    with pytest.raises(TypeError, match="opened"):
        castfuse.InferenceSession.__new__(castfuse.InferenceSession).run(None, {})


def test_it_describes_a_model_as_onnx_runtime_does():
    model = proto(PORTS)
    model.producer_name, model.domain, model.model_version, model.doc_string = "p", "d", 7, "doc"
    onnx.helper.set_model_props(model, {"labels": "é,b"})
    ours, theirs = (
        engine.InferenceSession(model.SerializeToString()) for engine in (castfuse, onnxruntime)
    )
    for getter in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        got, want = (
            [(p.name, p.type, p.shape if p.type.startswith("tensor") else 0) for p in ports]
            for ports in (getattr(ours, getter)(), getattr(theirs, getter)())
        )
        assert got == want
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)


@pytest.mark.parametrize(
    "feed",
    [
        X.T,
        X[::-1, ::2],
        X[:0],
        np.broadcast_to(X[0], (5, 4)),
        X.astype(">f4"),
        np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(3, 4),
        X.tolist(),
        [[1, 2], [3, 4]],
        [[]],
        list(X),
        memoryview(X),
        castfuse.OrtValue.ortvalue_from_numpy(X),
    ],
)
def test_any_layout_of_a_feed_reads_right(feed):
    assert_affine(load(), feed)


@pytest.mark.parametrize("feed", [3, np.int64(3), np.array(3), np.array(3, np.longlong)])
def test_a_scalar_comes_back_with_no_axes(feed):
    (y,) = identity("int64").run(None, {"x": feed})
    assert isinstance(y, np.ndarray)
    assert_same(y, np.array(3))


@pytest.mark.parametrize(
    "kind, dtype",
    [
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("float8e5m2", ml_dtypes.float8_e5m2),
        ("int4", ml_dtypes.int4),
    ],
)
def test_narrow_dtypes_go_in_and_out(kind, dtype):
    session = load(
        f"({kind}[N] x) => ({kind}[N] y, float[N] z) {{ y = Identity(x) z = Cast<to=1>(x) }}"
    )
    x = np.array([-3, 0, 6]).astype(dtype)
    y, z = session.run(None, {"x": x})
    assert_same(y, x)
    assert z.tolist() == [-3, 0, 6]


@pytest.mark.parametrize("form", [list, np.array, lambda words: np.array(words, object)])
def test_strings_come_back_as_objects(form):
    words = ["", "naïve", "a\0b"]
    assert_same(identity("string[N]").run(None, {"x": form(words)})[0], np.array(words, object))


@pytest.mark.parametrize("word", ["end\0", b"end\0"])
def test_a_lone_string_keeps_every_character(word):
    assert identity("string").run(None, {"x": word})[0].item() == "end\0"


def test_sequences_are_lists_and_absent_optionals_are_none():
    session = identity("seq(float[N])")
    items = session.run(None, {"x": [X[0], [1, 2]]})[0]
    assert [item.tolist() for item in items] == [X[0].tolist(), [1, 2]]
    assert not np.shares_memory(items[0], X)
    assert session.run(None, {"x": []}) == [[]]
    session = identity("optional(float[N])")
    assert session.run(None, {"x": None}) == session.run(None, {}) == [None]
    assert_same(session.run(None, {"x": X[0]})[0], X[0])


@pytest.mark.parametrize(
    "feeds",
    [
        {},
        {"pixel": X},
        {"pixels": X.astype(np.float64)},
        {"pixels": X.astype(np.complex64)},
        {"pixels": X.ravel()},
        {"pixels": None},
        {"pixels": [[1], [2, 3]]},
        {"pixels": [[None]]},
        {"pixels": [["1"]]},
        {"pixels": object()},
    ],
)
def test_a_bad_feed_names_the_input(feeds):
    session = load()
    with pytest.raises(ValueError, match="pixels"):
        session.run(None, feeds)
    assert_affine(session)


@pytest.mark.parametrize(
    "kind, values",
    [
        *(("uint8", [value]) for value in (1.5, 256, -1, np.nan, np.int64(300), np.int8(-1))),
        ("uint64", [np.int64(-1)]),
        ("int64", [np.uint64(2**63)]),
        ("uint32", [np.int32([-1])]),
        ("int4", [8]),
        ("bool", [2]),
    ],
)
def test_a_list_is_never_truncated_or_wrapped(kind, values):
    with pytest.raises(ValueError, match="input 'x': "):
        identity(f"{kind}[]").run(None, {"x": values})


def test_outputs_come_in_the_order_asked_for():
    session, feeds = load(TWO_OUTPUTS), {"x": X[0]}
    assert_same(session.run(["same", "minus", "same"], feeds), [X[0], -X[0], X[0]])
    assert_same(session.run([], types.MappingProxyType(feeds)), [-X[0], X[0]])
    assert_same(session.run(input_feed=feeds, output_names=("same",), run_options=None), [X[0]])
    with pytest.raises(ValueError, match="'other'.*minus, same"):
        session.run(["other"], feeds)
    for bad in [(feeds,), ("same", feeds), (None, [X]), (None, feeds, None, None)]:
        with pytest.raises(TypeError):
            session.run(*bad)


def test_a_model_may_have_many_ports():
    inputs, outputs = (", ".join(f"float {side}{i}" for i in range(70)) for side in "xy")
    body = " ".join(f"y{i} = Neg(x{i})" for i in range(70))
    session, feeds = (
        load(f"({inputs}) => ({outputs}) {{ {body} }}"),
        {f"x{i}": i for i in range(70)},
    )
    assert session.run(None, feeds) == [-i for i in range(70)]
    assert session.run(["y69"], feeds) == [-69]


def test_outputs_are_the_callers_own_and_feeds_are_let_go():
    session, x = load(TWO_OUTPUTS), np.ones(1000, np.float32)
    references = sys.getrefcount(x)
    minus, same = session.run(None, {"x": x})
    assert sys.getrefcount(x) == references
    assert not same.flags.owndata  # It is the engine's buffer, not a copy of it.
    same.fill(7)
    session.run(None, {"x": x + 1})
    gone = weakref.ref(session)
    del session
    gc.collect()
    assert gone() is None
    assert (set(x), set(minus), set(same)) == ({1}, {-1}, {7})


def test_options_reach_the_device():
    device = load(intra_op_num_threads=3, executor="portable", isa="baseline").device
    assert (device.threads, device.executor, device.isa) == (3, "portable", "baseline")
    level = castfuse.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert not load(graph_optimization_level=level).device.fusion
    with pytest.raises(ValueError, match="precision.*'exact', 'wide'"):
        load(precision="narrow")
    with pytest.raises(AttributeError):
        castfuse.SessionOptions().intra_op_threads = 2
    with pytest.raises(MemoryError):
        assert_affine(load(memory_limit=1 << 20), np.zeros((1000, 1000), np.float32))


def test_a_session_keeps_its_own_copy_of_the_options():
    options = castfuse.SessionOptions()
    options.add_session_config_entry("key", "before")
    session = castfuse.InferenceSession(proto().SerializeToString(), options)
    options.add_session_config_entry("key", "after")
    assert session.get_session_options().get_session_config_entry("key") == "before"


def test_another_provider_draws_a_warning():
    session = load()
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session.set_providers([("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == castfuse.get_available_providers() == ["CPUExecutionProvider"]


def test_a_binding_fills_the_callers_array():
    session = load(TWO_OUTPUTS)
    target = castfuse.OrtValue.ortvalue_from_shape_and_type([4], np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X[0])
    binding.bind_output("same")
    binding.bind_ortvalue_output("minus", target)
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [X[0], -X[0]])
    assert_same(target.numpy(), -X[0])


def test_a_recorded_model_joins_the_callers_ops():
    session = load()
    (y,) = session.record({"pixels": castfuse.asarray(X, device=session.device) * 3})
    assert not y.is_evaluated
    assert_same(y - 1, 6 * X)
