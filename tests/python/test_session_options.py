"""The parts of ONNX Runtime's session API that its clients use, beyond a plain run."""

import json
import pickle
import queue
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import castfuse
from castfuse import InferenceSession, OrtValue, SessionOptions, errors
from tiny_models import X, assert_affine, assert_same, load, proto

SCALED = "(float[N,4] x) => (float[N,4] y) <float[4] w = {1,2,3,4}> { a = Mul(x, w) y = Relu(a) }"
W = np.float32([1, 2, 3, 4])


def run(session, x=X):
    return session.run(None, {"x": x})[0]


def scaled(options, model=None):
    return InferenceSession((model or proto(SCALED)).SerializeToString(), options)


def with_raw_weight():
    model = proto(SCALED)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(W, "w"))
    return model


@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_bound_addresses_are_read_and_written_at_each_run(element_type):
    session, x, y = load(), X.copy(), np.zeros_like(X)
    binding = castfuse.IOBinding(session)
    binding.bind_input("pixels", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 3
        session.run_with_iobinding(binding)
        assert_same(y, 2 * x + 1)
    binding.bind_output("y", "cpu", 0, element_type, [2, 4], y.ctypes.data)
    with pytest.raises(errors.ArgumentError, match=r"output 'y'.*\[2, 4\].*\[3, 4\]"):
        session.run_with_iobinding(binding)


def test_a_binding_refuses_what_is_no_memory():
    binding = load().io_binding()
    binding.bind_input("pixels", "cpu", 0, np.float32, [0, 4], 0)
    with pytest.raises(errors.ArgumentError, match="0 is not the address of 16 bytes"):
        binding.bind_input("pixels", "cpu", 0, np.float32, [1, 4], 0)
    with pytest.raises(errors.ArgumentError, match="needs an element type and a shape"):
        binding.bind_output("y", buffer_ptr=X.ctypes.data)
    with pytest.raises(errors.UnsupportedError, match="by its address"):
        binding.bind_input("pixels", "cpu", 0, onnx.TensorProto.STRING, [1], X.ctypes.data)


@pytest.mark.parametrize("code", sorted(set(range(1, 27)) - {14, 15}))
def test_a_value_knows_its_onnx_type(code):
    value = OrtValue.ortvalue_from_shape_and_type([2], code)
    assert value.numpy().dtype == onnx.helper.tensor_dtype_to_np_dtype(code)
    assert value.element_type() == code
    assert value.data_type() == f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


def test_a_value_shares_its_memory():
    x = X.astype(ml_dtypes.bfloat16)
    value = OrtValue.from_dlpack(OrtValue.ortvalue_from_numpy(x))
    assert_same(value.numpy(), x)
    assert value.data_ptr() == x.ctypes.data
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(value, np.float64, copy=False)


def test_from_dlpack_copies_as_it_is_told():
    assert np.shares_memory(castfuse.from_dlpack(X, copy=False).numpy(), X)
    assert not np.shares_memory(castfuse.from_dlpack(X, copy=True).numpy(), X)
    with pytest.raises(BufferError):
        castfuse.from_dlpack(X.T, copy=False)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Transpose(x)", [4, "M", "N"]),
        ("y = Concat<axis=2>(x, x)", ["N", "M", 8]),
        ("y = Concat<axis=0>(x, x)", [None, "M", 4]),
        ("y = Flatten<axis=2>(x)", [None, 4]),
        ("y = Slice(x, zero, many, zero)", [None, "M", 4]),
        ("y = Slice(x, zero, one, zero)", [1, "M", 4]),
        ("y = RandomNormalLike(x)", ["N", "M", 4]),
        ("y = Squeeze(x)", []),
        ("m = ReduceMax<keepdims=0>(x) y = Range(m, m, m)", []),
        ("i = NonZero(x) y = Cast<to=1>(i)", []),
    ],
)
def test_output_shapes_are_inferred(body, shape):
    constants = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] many = {5000}"
    session = load(f"(float[N,M,4] x) => (float[] y) <{constants}> {{ {body} }}")
    assert session.get_outputs()[0].shape == shape


def test_what_an_output_declares_is_kept_and_its_type_is_inferred():
    model = proto("(float[N,4] x) => (float[rows,?] y, z) { y = Relu(x) z = Shape(x) }")
    outputs = scaled(None, model).get_outputs()
    assert [(o.type, o.shape) for o in outputs] == [
        ("tensor(float)", ["rows", 4]),
        ("tensor(int64)", [2]),
    ]


@pytest.mark.parametrize(("way", "name"), [("name", "N"), ("denotation", "DATA_BATCH")])
def test_a_free_dimension_can_be_fixed(way, name):
    model, options = proto(SCALED), SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    override = getattr(options, f"add_free_dimension_override_by_{way}")
    override(name, 3)
    session = pickle.loads(pickle.dumps(scaled(options, model)))
    assert session.get_inputs()[0].shape == [3, 4]
    assert_same(run(session), np.maximum(X * W, 0))
    with pytest.raises(errors.ShapeError, match="extent 3 on axis 0"):
        run(session, X[:2])
    override(name, -2)
    with pytest.raises(errors.ArgumentError, match="cannot be fixed at -2"):
        scaled(options, model)


def test_a_given_initializer_takes_the_models_place():
    options = SessionOptions()
    options.add_initializer("w", OrtValue.ortvalue_from_numpy(X[2]))
    options.add_initializer("of another model", OrtValue.ortvalue_from_numpy(X))
    assert_same(run(scaled(options)), np.maximum(X * X[2], 0))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("w", X, r"f32\[4\], and what is given in its place is f32\[3,4\]"),
        ("w", np.zeros(4), r"is f64\[4\]"),
        ("v", W, "'v': the model has none"),
    ],
)
def test_an_initializer_that_does_not_fit_is_refused(name, value, words):
    options = SessionOptions()
    options.add_external_initializers([name], [OrtValue.ortvalue_from_numpy(value)])
    with pytest.raises(errors.ArgumentError, match=words):
        scaled(options)


def test_the_saved_model_holds_the_options(tmp_path):
    model = with_raw_weight()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "absent.bin")
    model.graph.initializer[0].ClearField("raw_data")
    options = SessionOptions(optimized_model_filepath=str(path := tmp_path / "saved.onnx"))
    options.add_free_dimension_override_by_name("N", 3)
    options.add_external_initializers(["w"], [OrtValue.ortvalue_from_numpy(X[2])])
    assert_same(run(scaled(options, model)), np.maximum(X * X[2], 0))
    onnx.checker.check_model(path)
    graph = onnx.load(path).graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert_same(onnx.numpy_helper.to_array(graph.initializer[0]), X[2])


def test_a_saved_model_takes_its_external_data_along(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    onnx.save(with_raw_weight(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    options = SessionOptions(optimized_model_filepath=str(saved := folder / "saved.onnx"))
    for source in tmp_path / "m.onnx", saved:
        InferenceSession(source, options)
        assert_same(run(InferenceSession(saved)), np.maximum(X * W, 0))
    assert sorted(file.name for file in folder.iterdir()) == ["saved.onnx", "saved.onnx.data"]


def test_a_model_that_cannot_be_saved_says_why(tmp_path):
    with pytest.raises(errors.FileError, match="cannot write.*absent/saved.onnx"):
        load(optimized_model_filepath=str(tmp_path / "absent/saved.onnx"))
    with pytest.raises(errors.UnsupportedError, match=r"not \.ort"):
        load(optimized_model_filepath=str(tmp_path / "saved.ort"))


def test_a_profile_has_each_kernel_inside_its_run(tmp_path):
    graph = "(float[N,N] x) => (float[N,N] y) { [product] p = MatMul(x, x) y = Relu(p) }"
    session = load(graph, enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    for _ in range(3):
        run(session, np.ones((64, 64), np.float32))
    path = Path(session.end_profiling())
    assert path.parent == tmp_path and path.name.startswith("trace_")
    _, *events = json.loads(path.read_text())
    assert [event["name"] for event in events] == ["product_kernel_time", "model_run"] * 3
    for kernel, whole in zip(events[::2], events[1::2], strict=True):
        assert (kernel["args"]["op_name"], kernel["args"]["nodes"]) == ("MatMul", ["product", "y"])
        assert whole["ts"] <= kernel["ts"] <= whole["ts"] + whole["dur"] - kernel["dur"]
    assert session.end_profiling() == load().end_profiling() == ""


def test_a_deleted_session_writes_its_profile(tmp_path):
    assert_affine(load(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace")))
    (path,) = tmp_path.iterdir()
    assert json.loads(path.read_text())[-1]["name"] == "model_run"


def test_an_asynchronous_run_answers_with_its_outputs_or_its_error():
    session, answers = load(), queue.Queue()
    session.run_async(["y"], {"pixels": X}, lambda *answer: answers.put(answer), "ticket")
    outputs, *rest = answers.get()
    assert_same(outputs[0], 2 * X + 1)
    assert rest == ["ticket", ""]
    session.run_async(None, {}, lambda *answer: answers.put(answer), 7)
    assert answers.get() == ([], 7, "input 'pixels' is missing")


def test_a_seed_repeats_a_sessions_draws(monkeypatch):
    monkeypatch.setattr("castfuse._session._seed", None)

    def draws(seed):
        castfuse.set_seed(seed)
        session = load("(float[N,4] x) => (float[N,4] y) { y = RandomNormalLike(x) }")
        return [run(session).tobytes() for _ in range(2)]

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 4
