"""Model files as people have them: every encoding of a weight, external data, and bad files."""

import gzip
import io
import json
import os
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import castfuse
from castfuse import errors
from tiny_models import AFFINE, X, assert_affine, assert_same, load, proto

LATEST_TYPE = 26
NUMERIC_TYPES = [
    name
    for name, code in TensorProto.DataType.items()
    if code <= LATEST_TYPE and name not in ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
]


def giving(weight=None, sparse=None):
    """A model whose only output is its weight `w`."""
    outputs = [helper.make_empty_tensor_value_info("w")]
    graph = helper.make_graph(
        [], "g", [], outputs, [weight] if weight else [], sparse_initializer=sparse
    )
    return helper.make_model(graph).SerializeToString()


def weight_of(model):
    return castfuse.InferenceSession(model).run(None, {})[0]


@pytest.mark.parametrize("count", [5, 5001])
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", NUMERIC_TYPES)
def test_every_dtype_in_either_encoding(name, raw, count):
    code = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    values = np.resize([1, 2, 4] if name == "FLOAT8E8M0" else [1, 0, -2, -1], count).astype(dtype)
    tensor = (
        numpy_helper.from_array(values, "w")
        if raw
        else helper.make_tensor("w", code, [count], values)
    )
    assert_same(weight_of(giving(tensor)), values)


def test_any_raw_byte_but_zero_is_true():
    for repeats in (1, 5000):
        raw = bytes([0, 2, 255]) * repeats
        tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[len(raw)], raw_data=raw)
        assert weight_of(giving(tensor)).tobytes() == bytes([0, 1, 1]) * repeats


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    values = numpy_helper.from_array(np.array([7, 8], ml_dtypes.bfloat16), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    assert_same(
        weight_of(giving(sparse=[sparse])), np.array([[0, 7, 0], [0, 0, 8]], ml_dtypes.bfloat16)
    )


@pytest.mark.parametrize(
    "indices, cause", [([1, 2], "indices of the shape"), ([[1]], "rank 2"), ([6], "out of range")]
)
def test_a_sparse_initializer_with_bad_indices(indices, cause):
    values = numpy_helper.from_array(np.float32([7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    with pytest.raises(Exception, match=f"initializer 'w'.*{cause}"):
        weight_of(giving(sparse=[sparse]))


def external(folder, location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(giving(tensor))
    return folder / "model.onnx"


PAIR = np.float32([3, 4])


def test_external_data_past_4_gb(tmp_path):
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(offset := 2**32 + 1)  # The hole takes no room on the disk.
        file.write(PAIR.tobytes())
    assert_same(weight_of(external(tmp_path, "w.bin", offset=offset, length=8)), PAIR)


def test_external_data_in_a_subfolder_from_a_relative_path(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    PAIR.tofile(tmp_path / "data/w.bin")
    external(tmp_path, "./data/w.bin")
    monkeypatch.chdir(tmp_path)
    assert_same(weight_of("model.onnx"), PAIR)


def test_external_data_through_the_links_of_a_hub_cache(tmp_path):
    blob = external(tmp_path / "blobs", "w.bin")
    PAIR.tofile(tmp_path / "blobs/9f86d0")
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to("../blobs/9f86d0")
    assert_same(weight_of(snapshot / "model.onnx"), PAIR)


@pytest.mark.parametrize(
    "location, entries, cause",
    [
        ("../in.bin", {}, "outside the model's folder"),
        ("{root}/in/w.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("up/in.bin", {}, "outside the model's folder"),
        ("w.bin\0.txt", {}, "zero byte"),
        ("sub", {}, "a folder"),
        ("absent.bin", {}, "absent.bin: No such file"),
        ("pipe", {}, "not a regular file"),
        ("w.bin", {"offset": 4}, "cut off"),
        ("w.bin", {"offset": -1}, "offset '-1'"),
        ("w.bin", {"offset": 2**64}, "offset"),
        ("w.bin", {"length": 4}, "needs 8 bytes"),
        ("lfs.bin", {}, "Git LFS pointer"),
    ],
)
def test_bad_external_data(location, entries, cause, tmp_path):
    path = external(tmp_path / "in", location.format(root=tmp_path), **entries)
    PAIR.tofile(tmp_path / "in/w.bin")
    PAIR.tofile(tmp_path / "in.bin")
    (tmp_path / "in/link.bin").symlink_to("../in.bin")
    (tmp_path / "in/up").symlink_to("..")
    (tmp_path / "in/sub").mkdir()
    (tmp_path / "in/lfs.bin").write_bytes(LFS_POINTER)
    os.mkfifo(tmp_path / "in/pipe")
    with pytest.raises(Exception, match=f"initializer 'w'.*{cause}"):
        castfuse.InferenceSession(path)


def test_a_file_is_mapped_once_however_it_is_spelled(tmp_path, monkeypatch):
    monkeypatch.setenv("CASTFUSE_MAP_FILES", "1")
    np.resize(PAIR, 2**19).tofile(data := tmp_path / "w.bin")
    model = onnx.load(path := external(tmp_path, "w.bin"), load_external_data=False)
    for spelling in ("./w.bin", ".//w.bin", "././w.bin"):
        model.graph.initializer.append(model.graph.initializer[0])
        model.graph.initializer[-1].name = model.graph.initializer[-1].external_data[0].value = (
            spelling
        )
    path.write_bytes(model.SerializeToString())
    descriptors, session = os.listdir("/proc/self/fd"), castfuse.InferenceSession(path)
    assert Path("/proc/self/maps").read_text().count(str(data)) == 1
    assert os.listdir("/proc/self/fd") == descriptors
    del session
    assert str(data) not in Path("/proc/self/maps").read_text()


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(bytes(2**20))


def replace(path):
    path.with_suffix(".new").write_bytes(b"other")
    path.with_suffix(".new").rename(path)


@pytest.mark.parametrize("name", ["model.onnx", "w.bin"])
@pytest.mark.parametrize(
    "change, harmless",
    [
        (Path.unlink, True),
        (replace, True),
        (overwrite, False),
        (lambda p: os.truncate(p, 9), False),
    ],
)
def test_a_mapped_file_that_changes(name, change, harmless, tmp_path, monkeypatch):
    monkeypatch.setenv("CASTFUSE_MAP_FILES", "1")
    weight = np.resize(PAIR, 2**19)
    model = onnx.load_from_string(giving(numpy_helper.from_array(weight, "w")))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=name == "w.bin", location="w.bin")
    os.utime(tmp_path / name, (0, 0))  # Or the change could fall in the same tick of the clock.
    session = castfuse.InferenceSession(path)
    change(tmp_path / name)
    if harmless:
        assert_same(session.run(None, {})[0], weight)
    else:
        for use in (lambda feeds: session.run(None, feeds), session.record, session.dump):
            with pytest.raises(OSError, match=f"{name} has changed"):
                use({})


def test_a_model_in_memory_has_no_folder(tmp_path):
    with pytest.raises(Exception, match="opened by its path"):
        castfuse.InferenceSession(external(tmp_path, "w.bin").read_bytes())


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", "data")
    return buffer.getvalue()


def safetensors(padded_to):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    return struct.pack("<Q", padded_to) + header.ljust(padded_to) + PAIR.tobytes()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
WHOLE = proto().SerializeToString()


@pytest.mark.parametrize(
    "content, what",
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html><body>Not Found</body></html>", "HTML page"),
        (b'{"error": "Entry not found"}', "JSON"),
        (LFS_POINTER, "Git LFS pointer"),
        (zipped(), "zip archive"),
        (gzip.compress(WHOLE), "gzip"),
        (safetensors(72), "safetensors"),
        (safetensors(0x108), "safetensors"),
        (WHOLE[:2], "cut off"),
        (WHOLE[: len(WHOLE) // 2], "cut off"),
        (WHOLE[:-6], "cut off"),
        (b"Entry not found", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_named_for_what_it_is(content, what, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(Exception, match=f"m.onnx: .*{what}"):
        castfuse.InferenceSession(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "dims, size, cause",
    [
        ([3], 8, "needs 12 bytes, and it has 8"),
        ([-2], 8, "extent -2"),
        ([2**32, 2**32], 0, "overflows"),
        ([1] * 17, 4, "limit of 16"),
    ],
)
def test_a_weight_that_contradicts_itself(dims, size, cause):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=bytes(size))
    with pytest.raises(Exception, match=f"initializer 'w'.*{cause}"):
        weight_of(giving(tensor))


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("Add(b, one)", "Add(b, c)", "cycle.*'c'"),
        ("Add(b, one)", "Add(b, ghost)", "node 'c'.*'ghost'"),
        ("b = Cast", "a = Cast", "'a' is defined twice"),
        ("y = Cast", "z = Cast", "output 'y'"),
        ("Cast<to=1>(c)", "Identity(c)", "output 'y' is declared as f32"),
        ("y = Cast<to=1>(c)", "y = SequenceEmpty()", "'y' is declared as tensor.*a sequence"),
        ("y = Cast<to=1>(c)", "y = Optional()", "'y' is declared as tensor.*an absent optional"),
        ("pixels", "p" * 70_000, "limit of 65536"),
    ],
    ids=lambda value: value[:20],
)
def test_a_graph_that_makes_no_sense(old, new, cause):
    with pytest.raises(Exception, match=cause):
        load(AFFINE.replace(old, new)).run(None, {"pixels": X})


def test_everything_unsupported_is_listed_at_once():
    with pytest.raises(Exception, match="unsupported") as error:
        load(
            """(float x, bool c) => (float y) { a = Mystery(x)  b = Mystery(a)  d = Gelu(b)
            e = Relu<slope=2>(d)  y = If(c) <else_branch = f () => (float z) { z = Neg(e) },
                then_branch = t () => (float z) { z = vendor.Special(e) }> }""",
            opset=17,
        )
    for lack in ("Mystery", "Gelu in opset 17", "attribute 'slope' of Relu", "vendor.Special"):
        assert str(error.value).count(lack) == 1


def test_an_opset_from_the_future_is_read_as_the_latest():
    assert_affine(load(opset=99))


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("odd = Mystery(x)", "Mystery in opset 99"),
        ("odd = Relu<slope=2>(x)", "'slope' of Relu"),
        ("odd = Relu(x, x)", "Relu takes 1 input"),
        ("odd, more = Relu(x)", "Relu gives at most 1"),
        ("odd = Elu<alpha=[1.0]>(x)", "'alpha' of Elu must be a float"),
        ("odd = Cast(x)", "needs the attribute 'to'"),
    ],
)
def test_a_node_from_the_future_that_has_changed_is_named(node, words):
    with pytest.raises(errors.UnsupportedError, match=words) as error:
        load(f"(float x) => (float y) {{ {node}  y = Neg(odd) }}", opset=99)
    assert "node 'odd'" in str(error.value)


@pytest.mark.parametrize("values", [np.float32([1, np.nan]), np.array(["a", "bc"], object)])
def test_a_weight_may_be_stored_twice_only_with_the_same_values(values):
    model = onnx.load_from_string(giving(numpy_helper.from_array(values, "w")))
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", code, [2], values))
    assert_same(weight_of(model.SerializeToString()), values)
    for other in (values[::-1], values[None]):
        model.graph.initializer[1].CopyFrom(numpy_helper.from_array(other, "w"))
        with pytest.raises(errors.Error, match="'w'.* different values"):
            weight_of(model.SerializeToString())
