"""A session in a long-lived server: its files change, and its requests have many shapes."""

import gc
import os
import pickle
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import castfuse

MIB = 2**20
measures_memory = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer keeps freed memory"
)


def whole_numbers(*shape, seed=0):
    """Small enough that their products and sums are exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape, np.int8).astype(np.float32)


def model_of(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def session_of(graph, options=None, **weights):
    return castfuse.InferenceSession(model_of(graph, **weights).SerializeToString(), options)


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / MIB


PRODUCT = "(float[M,K] x) => (float[M,N] y) { y = MatMul(x, w) }"


def publish(folder, weight, name):
    """Save a product by `weight`, which lies in the file `name`."""
    folder.mkdir()
    model, path = model_of(PRODUCT, w=weight), folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=name == "w.bin", location="w.bin")
    os.utime(folder / name, (0, 0))
    return path


def assert_product(session, weight, rows=1):
    x = whole_numbers(rows, len(weight), seed=7)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x @ weight)


CHANGES = {
    "touched": lambda live, _: os.utime(live),
    "shortened": lambda live, _: os.truncate(live, 9),
    "copied with its date": lambda live, other: shutil.copy2(other, live),
    "deleted": lambda live, _: live.unlink(),
}


@pytest.mark.parametrize("name", ["model.onnx", "w.bin"])
@pytest.mark.parametrize("change", CHANGES)
def test_an_open_session_does_not_depend_on_its_files(name, change, tmp_path):
    weight, descriptors = whole_numbers(1000, 1500), os.listdir("/proc/self/fd")
    session = castfuse.InferenceSession(publish(tmp_path / "live", weight, name))
    assert os.listdir("/proc/self/fd") == descriptors
    publish(tmp_path / "next", -weight, name)
    CHANGES[change](tmp_path / "live" / name, tmp_path / "next" / name)
    for rows in (1, 1, 40):
        assert_product(session, weight, rows)


@pytest.mark.parametrize("map_files", [False, True])
@pytest.mark.parametrize("name", ["model.onnx", "w.bin"])
def test_a_pickle_goes_by_the_content_of_its_files(name, map_files, tmp_path):
    weight, options = whole_numbers(1000, 1500), castfuse.SessionOptions(map_files=map_files)
    path = publish(tmp_path / "live", weight, name)
    pickled = pickle.dumps(castfuse.InferenceSession(path, options))
    os.utime(live := tmp_path / "live" / name)
    assert_product(pickle.loads(pickled), weight)
    weight[500, 700] += 1
    publish(tmp_path / "next", weight, name)
    shutil.copy2(tmp_path / "next" / name, live)
    with pytest.raises(castfuse.errors.FileError, match=f"{name} has changed"):
        pickle.loads(pickled)


def test_a_pickle_describes_the_file_that_was_opened(tmp_path):
    weight = whole_numbers(8, 8)
    session = castfuse.InferenceSession(path := publish(tmp_path / "live", weight, "model.onnx"))
    onnx.save(model_of(PRODUCT, w=-weight), path)
    with pytest.raises(castfuse.errors.FileError, match="has changed"):
        pickle.loads(pickle.dumps(session))


def test_weights_that_share_their_bytes(tmp_path):
    weight = whole_numbers(300, 300)
    graph = "(float[M,K] x) => (float[M,N] y, float[K,N] z) { y = MatMul(x, w) z = Neg(twin) }"
    path = tmp_path / "model.onnx"
    onnx.save(model_of(graph, w=weight), path, save_as_external_data=True, location="w.bin")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer.append(model.graph.initializer[0])
    model.graph.initializer[1].name = "twin"
    path.write_bytes(model.SerializeToString())
    session, x = castfuse.InferenceSession(path), whole_numbers(1, 300)
    for _ in range(3):
        np.testing.assert_array_equal(session.run(["y"], {"x": x})[0], x @ weight)
    np.testing.assert_array_equal(session.run(["z"], {"x": x})[0], -weight)


@measures_memory
@pytest.mark.parametrize("name", ["model.onnx", "w.bin"])
def test_a_weight_is_resident_once_and_goes_with_its_session(name, tmp_path):
    weight = whole_numbers(2048, 6144)
    path, x = publish(tmp_path / "live", weight, name), whole_numbers(1, 2048)
    want, before = x @ weight, resident()
    session = castfuse.InferenceSession(path)
    for _ in range(3):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], want)
    assert resident() - before < 1.25 * weight.nbytes / MIB
    del session
    assert resident() - before < 8


@measures_memory
def test_a_tied_table_is_resident_once(tmp_path):
    table, ids = whole_numbers(24000, 512), np.array([5, 23999])
    graph = """(int64[M] ids) => (float[M,N] y)
        { x = Gather(table, ids) w = Transpose(table) y = MatMul(x, w) }"""
    onnx.save(model_of(graph, table=table), path := tmp_path / "model.onnx")
    want, before = table[ids] @ table.T, resident()
    session = castfuse.InferenceSession(path)
    for _ in range(4):
        np.testing.assert_array_equal(session.run(None, {"ids": ids})[0], want)
    assert resident() - before < 1.25 * table.nbytes / MIB


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("scale", [1, 1.001])
def test_a_tied_table_is_read_from_its_packed_form(tmp_path, dtype, scale):
    table = (np.random.default_rng(0).integers(-9, 9, (1000, 96)) * scale).astype(dtype)
    product = "MatMulInteger" if dtype == np.int8 else "MatMul"
    graph = f"""(int64[M] ids) => (float[M,96] x, float[M,96] twice, float[M,N] y) {{
        rows = Gather(table, ids) x = Cast<to=1>(rows) w = Transpose(table) p = {product}(rows, w)
        y = Cast<to=1>(p) back = Neg(ids) more = Gather(table, back) wide = Cast<to=1>(more)
        twice = Add(wide, wide) }}"""
    onnx.save(model_of(graph, table=table), path := tmp_path / "model.onnx")
    session, wide = castfuse.InferenceSession(path), table.astype(np.float32)
    for first in range(0, 1000, 200):
        ids = np.arange(first, first + 200, 7)
        x, twice, y = session.run(None, {"ids": ids})
        np.testing.assert_array_equal(x, wide[ids])
        np.testing.assert_array_equal(twice, 2 * wide[-ids])
        np.testing.assert_allclose(y, wide[ids] @ wide.T, rtol=0.01, atol=0.01)


TABLE = whole_numbers(1024, 256)
WINDOW = """(float[1] x, int64[1] start, int64[1] end) => (float[N,256] y)
    { part = Slice(table, start, end) minus = Neg(part) y = Add(minus, x) }"""


def assert_window(session, start, end):
    (y,) = session.run(None, {"x": np.float32([1]), "start": [start], "end": [end]})
    assert np.array_equal(y, 1 - TABLE[start:end])


@measures_memory
@pytest.mark.parametrize("window", [lambda i: (0, 600 + i), lambda i: (i, 600 + i)])
def test_plans_do_not_pile_up_constants(window):
    session = session_of(WINDOW, table=TABLE)
    assert_window(session, 0, 1024)
    before = resident()
    for i in range(300):
        assert_window(session, *window(i))
        assert_window(session, *window(i))
    assert resident() - before < 32  # A constant for each would be 175.


@measures_memory
def test_plans_share_what_an_op_makes_of_a_weight():
    """The slice is recorded for each plan, since its end is an input's extent."""
    graph = """(float[M,K] x) => (float[M,N] y) <int64[1] zero = {0}>
        { k = Shape<start=1>(x) part = Slice(w, zero, k) minus = Neg(part) y = MatMul(x, minus) }"""
    weight = whole_numbers(1024, 1024)
    session, minus = session_of(graph, w=weight), -weight
    for _ in range(2):
        assert_product(session, minus, 32)
    before = resident()
    for rows in range(1, 32):
        assert_product(session, minus, rows)
        assert_product(session, minus, rows)
    assert resident() - before < 24  # A copy for each would be 124.


def test_constants_that_differ_only_in_a_value_are_not_shared():
    graph = """(float[1] x, int64 n) => (float[N,256] y) { steps = Range(n, five, one)
        count = Shape(steps) f = Cast<to=1>(count) scaled = Mul(table, f) y = Add(scaled, x) }"""
    session = session_of(graph, table=TABLE, five=np.array(5), one=np.array(1))
    for n in (0, 1, 2, 3, 0):
        (y,) = session.run(None, {"x": np.float32([0]), "n": n})
        assert np.array_equal(y, TABLE * (5 - n))


def test_a_request_that_fits_the_limit_is_served_whatever_came_before():
    session = session_of(WINDOW, castfuse.SessionOptions(memory_limit=MIB), table=TABLE)
    with pytest.raises(MemoryError):
        session.run(None, {"x": np.float32([1]), "start": [0], "end": [1024]})
    for start in range(200):
        for end in (start + 30, start + 400) * 2:
            assert_window(session, start, end)


@measures_memory
def test_an_output_that_outlives_its_session_goes_back_too():
    session, before = session_of(PRODUCT, w=whole_numbers(1, 4096)), resident()
    (y,) = session.run(None, {"x": np.ones((4096, 1), np.float32)})
    del session
    assert resident() - before > 60
    del y
    assert resident() - before < 8
