"""GGUF and safetensors files, as the packages of those names write them."""

import json
import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import castfuse as cf
from castfuse.errors import Error, FormatError, LimitError, UnsupportedError
from gguf_files import SCALES_AT, Kind, finish, stored_as

BLOCKS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "tq1_0", "tq2_0", "mxfp4", *SCALES_AT]
DTYPES = [*"?bBhHiIqQefd", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


def test_gguf_tensors(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2, 3, 256))
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any")
    writer.add_custom_alignment(128)
    plain = {f"{dtype}": (values * 20).astype(dtype) for dtype in "bhiqefd"}
    for name, array in plain.items():
        writer.add_tensor(name, array)
    stored = {name: stored_as(values, name, rng) for name in ["bf16", *BLOCKS]}
    for name, array in stored.items():
        writer.add_tensor(name, array, raw_dtype=Kind[name.upper()])
    finish(writer)

    weights = cf.Weights(tmp_path / "w.gguf")
    assert list(weights) == [*plain, *stored]
    assert set(weights.shapes.values()) == {values.shape}
    for name, array in plain.items():
        np.testing.assert_array_equal(weights[name].numpy(), array, strict=True)
    for name, array in stored.items():
        assert weights.types[name] == name
        got = weights[name] if name == "bf16" else cf.dequantize_packed(weights[name], name)
        wanted = gguf.dequantize(array, Kind[name.upper()])
        np.testing.assert_array_equal(got.astype(np.float32).numpy(), wanted, name)


def test_gguf_q2_0(tmp_path):
    """The package does not know this type, so it writes one of the same size."""
    codes = np.random.default_rng(0).integers(4, size=(2, 16, 4))
    scales = np.float16([[0.5], [3]])
    stored = np.hstack([scales.view(np.uint8), (codes << [0, 2, 4, 6]).sum(-1).astype(np.uint8)])
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any")
    writer.add_tensor("w", stored, raw_dtype=Kind.Q4_0)
    finish(writer)
    was, now = (struct.pack("<QQI", width, 2, kind) for width, kind in [(32, 2), (64, 42)])
    (tmp_path / "w.gguf").write_bytes((tmp_path / "w.gguf").read_bytes().replace(was, now))
    weights = cf.Weights(tmp_path / "w.gguf")
    got = cf.dequantize_packed(weights["w"], weights.types["w"]).numpy()
    np.testing.assert_array_equal(got, (codes.reshape(2, 64) - 1) * scales)


def test_gguf_metadata(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "any")
    wanted = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -2, "uint32": 2**32 - 1}
    wanted |= {"int32": -3, "uint64": 2**64 - 1, "int64": -(2**63), "float32": 0.5}
    wanted |= {"float64": 0.1, "bool": True, "string": "naïve\0 名前"}
    for kind, value in wanted.items():
        getattr(writer, f"add_{kind}")(kind, value)
    writer.add_array("nested", [["a"], ["b", "c"]])
    lists = {"words": ["a", "", "é"], "numbers": [1, -2, 3]}
    for key, value in lists.items():
        writer.add_array(key, value)
    finish(writer)
    metadata = cf.Weights(tmp_path / "w.gguf").metadata
    assert metadata == {"general.architecture": "any", "nested": None} | wanted | lists


def test_safetensors(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {np.dtype(d).name: rng.uniform(0, 9, (3, 5)).astype(d) for d in DTYPES}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 4), "f"), "名前": np.arange(3)}
    safetensors.numpy.save_file(arrays, tmp_path / "w", {"format": "pt", "note": "é"})
    weights = cf.Weights(tmp_path / "w")
    assert weights.metadata == {"format": "pt", "note": "é"}
    assert weights.shapes == {name: array.shape for name, array in arrays.items()}
    assert weights.types["bfloat16"] == "bf16"
    for name, array in arrays.items():
        np.testing.assert_array_equal(weights[name].numpy(), array, strict=True)


@pytest.mark.parametrize("map_files", [False, True])
def test_only_a_mapped_file_is_needed_later(tmp_path, map_files):
    path, values = tmp_path / "w", np.arange(1 << 19, dtype=np.float32)
    safetensors.numpy.save_file({"x": values}, path)
    x = cf.Weights(path, cf.Device(map_files=map_files))["x"]
    with open("/proc/self/maps") as maps:
        assert (str(path) in maps.read()) == map_files
    if not map_files:
        path.write_bytes(b"gone")
    np.testing.assert_array_equal(x.numpy(), values)


def text(name):
    return struct.pack("<Q", len(name)) + name


def gguf_bytes(keys=(), tensors=(), version=3):
    head = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys))
    return head + b"".join([*keys, *tensors]) + bytes(256)


def described(extents=(32,), kind=0, offset=0, name=b"w"):
    return text(name) + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, offset)


def safetensors_bytes(header=None, **changes):
    tensor = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes
    return text(header or json.dumps({"w": tensor}).encode()) + bytes(8)


# fmt: off
REFUSALS = [
    (b"", FormatError, "seems to be empty"),
    (b"version https://git-lfs.github.com/spec/v1", FormatError, "Git LFS pointer"),
    (gguf_bytes(version=1), UnsupportedError, "version 1 of GGUF"),
    (gguf_bytes(version=3 << 24), UnsupportedError, "big-endian"),
    (gguf_bytes(tensors=[described(kind=16)]), UnsupportedError, "'w' has the type iq2_xxs"),
    (gguf_bytes(tensors=[described(kind=4)]), UnsupportedError, "unknown type 4"),
    (gguf_bytes(tensors=[described([33], 2)]), FormatError, "not whole q4_0 blocks"),
    (gguf_bytes(tensors=[described([1000])]), FormatError, "'w'.* pass the end"),
    (gguf_bytes(tensors=[described(offset=2**64 - 32)]), FormatError, "pass the end"),
    (gguf_bytes(tensors=[described([2**32, 2**32])]), LimitError, "too large"),
    (gguf_bytes(tensors=[described([2**63])]), FormatError, "negative extent"),
    (gguf_bytes(tensors=[described([1] * 17)]), LimitError, "over 16 axes"),
    (gguf_bytes(tensors=[described()] * 2), FormatError, "tensor 'w' twice"),
    (gguf_bytes(tensors=[described(name=b"a\0b")]), FormatError, "NUL"),
    (gguf_bytes(tensors=[described(name=b"n" * 65537)]), LimitError, "over 65536 bytes"),
    (gguf_bytes(tensors=[b""] * (2**18 + 1)), LimitError, "over 262144 tensors"),
    (gguf_bytes([text(b"k") + struct.pack("<I", 13)]), FormatError, "'k'.* no type of value 13"),
    (gguf_bytes([text(b"k") + struct.pack("<IIQ", 9, 8, 2**61)]), FormatError, "past the end"),
    (gguf_bytes([text(b"k") + b"\t\0\0\0" + struct.pack("<IQ", 9, 1) * 17]), LimitError, "deep"),
    (gguf_bytes([text(b"general.alignment") + struct.pack("<II", 4, 0)]), FormatError, "power of"),
    (safetensors_bytes(dtype="C64"), UnsupportedError, "'w' has the type C64"),
    (safetensors_bytes(shape=[1]), FormatError, "takes 4 bytes, but has 8"),
    (safetensors_bytes(shape=[2.0]), FormatError, "no valid shape"),
    (safetensors_bytes(shape=[1] * 17), LimitError, "over 16 axes"),
    (safetensors_bytes(data_offsets=[4, 12]), FormatError, "pass the end"),
    (safetensors_bytes(data_offsets=[8, 0]), FormatError, "two offsets"),
    (safetensors_bytes(b'{"w": 1, "w": 2}'), FormatError, "duplicate"),
    (safetensors_bytes(b'{"__metadata__": {"k": 1}}'), FormatError, "'k' is no string"),
    (safetensors_bytes()[:20], FormatError, "past the end"),
]
# fmt: on


@pytest.mark.parametrize(("content", "error", "words"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(tmp_path, content, error, words):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(error, match=f"bad: .*{words}"):
        cf.Weights(tmp_path / "bad")


@pytest.mark.parametrize(
    "start",
    [gguf_bytes([struct.pack("<Q", 2**27)]), struct.pack("<Q", 2**24 + 1) + b"{"],
    ids=["gguf", "safetensors"],
)
def test_a_huge_header_is_refused(tmp_path, start):
    with open(tmp_path / "bad", "wb") as file:
        file.write(start)
        file.truncate(2**28)
    with pytest.raises(LimitError, match="header has over"):
        cf.Weights(tmp_path / "bad")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(Error, match="cannot open .*nowhere"):
        cf.Weights(tmp_path / "nowhere")
