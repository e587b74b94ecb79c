"""castfuse run: its arguments, its files and its checks."""

import io
import json
import os
import pickle
import resource
import signal
import subprocess
import time

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from command import COMMAND, as_json, castfuse, refusal, save_model

TWICE = "(float[n, m] x) => (float[n, m] y) { y = Add(x, x) }"
SUM_AND_GAP = """(float[n] a, float[n] b) => (float[n] sum, float[n] gap) {
    sum = Add(a, b)  gap = Sub(a, b) }"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(tmp_path / "twice.onnx", TWICE)
    np.save("x.npy", X)


def save_identity(path, dtype):
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (onnx.helper.make_tensor_value_info(name, element, None) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)]), path)
    return path


def save_data_set(folder, inputs, outputs):
    folder.mkdir(parents=True)
    for role, arrays in (("input", inputs), ("output", outputs)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{role}_{i}.pb")


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def test_version_and_help():
    assert "allocator: " in castfuse("--version").stdout
    for command in ("run", "dump", "drift", "bench"):
        assert f"  {command} " in castfuse("--help").stdout
        text = castfuse(command, "--help").stdout
        assert "--threads" in text and "Examples:" in text
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("", "no command"),
        ("walk", "unknown command 'walk'"),
        ("run", "needs a MODEL"),
        ("run absent.onnx", "absent.onnx"),
        ("run twice.onnx --fast", "unknown option '--fast'"),
        ("run twice.onnx --threads", "--threads needs N"),
        ("run twice.onnx --threads=two", "--threads expects a whole number, 0 or more, not 'two'"),
        ("run twice.onnx --isa neon", "baseline|avx2|avx512"),
        ("run twice.onnx --shape n", "--shape expects"),
        ("run twice.onnx --shape k=2", "its symbolic sizes: n, m"),
        ("run twice.onnx --shape n=7 x.npy", "x.npy is f32[2,3], which does not fit"),
        ("run twice.onnx -i z=x.npy", "no input 'z'; it has 'x'"),
        ("run twice.onnx x.npy x.npy", "no input is left"),
        ("run twice.onnx absent.npy", "cannot read absent.npy"),
        ("run twice.onnx --exact --cosine 0.9", "choose one"),
        ("run twice.onnx -s n=1000,m=1000 --memory-limit 1M", "limit"),
        ("run twice.onnx -o nowhere/y.npy", "cannot write nowhere/y.npy"),
    ],
)
def test_bad_usage_names_the_cause(arguments, words):
    assert words in refusal(*arguments.split())


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())
def test_npy_in_every_layout(dtype):
    model = save_identity("identity.onnx", dtype)
    want = (np.arange(24).reshape(2, 3, 4) % 7 * 15).astype(dtype)
    swapped = want.astype(want.dtype.newbyteorder(">"))
    layouts = [
        (want, (1, 0)),
        (np.asfortranarray(want), (2, 0)),
        (np.asfortranarray(swapped), (3, 0)),
    ]
    for array, version in layouts:
        done = castfuse(
            "run", model, "/dev/stdin", "-f", "npy", input=npy_bytes(array, version), text=False
        )
        np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), want, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 0, 2)])
def test_npy_shapes(shape):
    np.save("in.npy", np.full(shape, 2.5, np.float32))
    castfuse("run", save_identity("identity.onnx", "f4"), "in.npy", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.load("in.npy"), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_npy_of_ml_dtypes(name):
    want = np.array([-3, 0, 2, 6]).astype(getattr(ml_dtypes, name))
    np.save("in.npy", want)
    model = save_identity("identity.onnx", want.dtype)
    assert as_json("run", model, "in.npy")["runs"][0]["outputs"][0]["values"] == [-3, 0, 2, 6]
    castfuse("run", model, "in.npy", "-o", "out.npy")
    assert np.load("out.npy").view(want.dtype).tolist() == want.tolist()


@pytest.mark.parametrize("descr", ["<U8", ">U8"])
def test_npy_of_strings(descr):
    words = [["", "naïve"], ["猫🐈", "a b"]]
    np.save("in.npy", np.asfortranarray(np.array(words, descr)))
    castfuse("run", save_identity("identity.onnx", object), "in.npy", "-o", "out.npy")
    assert np.load("out.npy").tolist() == words


def test_npy_header_of_python_2(tmp_path):
    header = b"{u'shape': (2L, 3L), u'fortran_order': False, u'descr': \"<f4\"}\n"
    (tmp_path / "old.npy").write_bytes(
        b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + X.tobytes()
    )
    castfuse("run", "twice.onnx", "old.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize(
    "content, words",
    [
        (b"", "it is empty"),
        (b"<!doctype html><p>Sign in", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\3\4....", "zip archive"),
        (b'\x40\0\0\0\0\0\0\0{"x":{"dtype":"F32"', "a safetensors file"),
        (pickle.dumps(X), "a Python pickle"),
        (b"1.0,2.0,3.0\n", "not a .npy file"),
        (npy_bytes(X)[:40], "cut off inside its header"),
        (npy_bytes(X)[:-1], "23 of its 24 bytes"),
        (npy_bytes(X) + b"\0", "1 more bytes"),
        (npy_bytes(X).replace(b"\1\0", b"\4\0", 1), "version 4.0"),
        (npy_bytes(X).replace(b"(2, 3)", b"(2,-3)"), "header is damaged"),
        (npy_bytes(X).replace(b"3), }" + b" " * 18, b"9" + b"0" * 18 + b"), }"), "too large"),
        (npy_bytes(np.zeros((1,) * 17)), "more than 16 axes"),
        (npy_bytes(X.astype(np.complex64)), "'<c8'"),
        (npy_bytes(X.astype(object)), "pickled"),
        (npy_bytes(np.zeros(2, "f4,i4")), "named fields"),
        (npy_bytes(X.astype(ml_dtypes.bfloat16)), "but f32 is expected"),
        (npy_bytes(X.astype(np.float64)), "'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_file_is_named_for_what_it_is(tmp_path, content, words):
    (tmp_path / "bad.npy").write_bytes(content)
    assert words in refusal("run", "twice.onnx", "bad.npy")


def test_inputs_and_outputs_by_name_and_in_order(tmp_path):
    model = save_model(tmp_path / "pair.onnx", SUM_AND_GAP)
    a, b = np.float32([5, 7]), np.float32([1, 2])
    np.save("a.npy", a)
    onnx.save_tensor(numpy_helper.from_array(b), "b.pb")
    castfuse("run", model, "b.pb", "-i", "a=a.npy", "-o", "gap=gap.pb", "-o", "sum.npy")
    np.testing.assert_array_equal(np.load("sum.npy"), a + b)
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load_tensor("gap.pb")), a - b)
    castfuse("run", model, "a.npy", "b.pb", "-o", "new/folder/")
    np.testing.assert_array_equal(np.load("new/folder/output_1.npy"), a - b)
    assert "output gap: f32[2] = [4, 5]" in castfuse("run", model, "a.npy", "b.pb").stdout


def test_sequences_and_optionals_travel_as_pb(tmp_path):
    graph = "(optional(seq(float[])) x) => (optional(seq(float[])) y) { y = Identity(x) }"
    model = save_model(tmp_path / "wrapped.onnx", graph)
    (tmp_path / "in.pb").write_bytes(numpy_helper.from_optional([X, X[0]]).SerializeToString())
    castfuse("run", model, "in.pb", "-o", "out.pb", "--expect", "in.pb")
    got = numpy_helper.to_optional(
        onnx.OptionalProto.FromString((tmp_path / "out.pb").read_bytes())
    )
    assert [item.tolist() for item in got] == [X.tolist(), X[0].tolist()]
    assert "only a .pb" in refusal("run", model, "in.pb", "-o", "out.npy")


def test_seeded_inputs(tmp_path):
    graph = """(float16[n] x, int64[n, k] i) => (float16[n] y, int64[n, k] j) {
        y = Identity(x)  j = Identity(i) }"""
    model = save_model(tmp_path / "pair.onnx", graph)
    first, again, other = (
        as_json("run", model, "--shape", "n=4000", *seed)["runs"][0]["outputs"]
        for seed in ([], [], ["--seed", 1])
    )
    assert first == again != other
    assert abs(np.mean(first[0]["values"])) < 0.1 and abs(np.std(first[0]["values"]) - 1) < 0.1
    assert first[1]["shape"] == [4000, 1] and set(first[1]["values"]) == {0, 1}


def test_defaults_come_from_the_data_set_where_they_fit(tmp_path):
    model = save_model(tmp_path / "case/model.onnx", SUM_AND_GAP)
    save_data_set(tmp_path / "case/test_data_set_0", [X[0], X[1]], [])

    def sources(*arguments):
        inputs = as_json("run", model, *arguments)["runs"][0]["inputs"]
        return [(entry["source"].rpartition("/")[2], *entry["shape"]) for entry in inputs]

    assert sources() == [("input_0.pb", 3), ("input_1.pb", 3)]
    assert sources("--shape", "n=5") == sources("--shape", "b=5") == [("seeded", 5)] * 2
    np.save("three.npy", X[0])
    np.save("six.npy", X.ravel())
    assert sources("three.npy") == [("three.npy", 3), ("input_1.pb", 3)]
    assert sources("six.npy") == [("six.npy", 6), ("seeded", 6)]


def test_backend_test_folder(tmp_path):
    save_model(tmp_path / "case/model.onnx", TWICE)
    save_data_set(tmp_path / "case/test_data_set_0", [X], [2 * X])
    assert "1 of 1 outputs match" in castfuse("run", "case").stdout
    wrong = 2 * X
    wrong[1, 0] = 6.5
    save_data_set(tmp_path / "case/test_data_set_1", [X], [wrong])
    assert (
        "MISMATCH: 1 of 6 differ; [1,0] is 6, not 6.5" in castfuse("run", "case", status=1).stdout
    )
    castfuse("run", "twice.onnx", "case/test_data_set_0")
    (tmp_path / "case/data.json").write_text('{"rtol": 0.1, "atol": 0}')
    castfuse("run", "case")
    castfuse("run", "case", "--exact", status=1)
    save_data_set(tmp_path / "bare", [X], [])
    assert "no output_0.pb" in refusal("run", "twice.onnx", "--check", "bare")


@pytest.mark.parametrize(
    "got, want, flags, status",
    [
        ([1, np.nan, np.inf], [1.0005, np.nan, np.inf], [], 0),
        ([1], [1.002], [], 1),
        ([1], [1.002], ["--atol", 0.01], 0),
        ([np.nan], [1], ["--atol", 1e9], 1),
        ([1], [np.inf], [], 1),
        ([0.0], [-0.0], [], 0),
        ([0.0], [-0.0], ["--exact"], 1),
        ([1, 0], [1, 0.01], ["--cosine", 0.9999], 0),
        ([1, 0], [1, 0.02], ["--cosine", 0.9999], 1),
        ([1, 0], [2, 0], ["--cosine", 0.9999], 1),
        ([1, 1], [[1, 1]], [], 1),
    ],
)
def test_tolerances(got, want, flags, status):
    np.save("got.npy", np.float32(got))
    np.save("want.npy", np.float32(want))
    model = save_identity("identity.onnx", "f4")
    castfuse("run", model, "got.npy", "--expect", "want.npy", *flags, status=status)


@pytest.mark.parametrize(
    "name, rule",
    [("about.txt", "exact"), ("about.txt", "close 0 0"), ("data.json", '{"rtol": 0, "atol": 0}')],
)
def test_a_stated_tolerance_as_windows_saves_it(tmp_path, name, rule):
    np.save("near.npy", 2 * X * np.float32(1.0001))
    castfuse("run", "twice.onnx", "x.npy", "-e", "near.npy")
    (tmp_path / name).write_bytes(f"{rule} \r\n".encode("utf-8-sig"))
    castfuse("run", "twice.onnx", "x.npy", "-e", "near.npy", status=1)


def check_beside(tmp_path, name, content, *flags, status):
    """Checks an output whose cosine to what is expected is 0.9965, and returns the message."""
    np.save("got.npy", np.float32([1, 1, 1, 1]))
    np.save("want.npy", np.float32([1.1, 0.9, 1.063, 0.937]))
    (tmp_path / name).write_bytes(content)
    model = save_identity("identity.onnx", "f4")
    return castfuse("run", model, "got.npy", "-e", "want.npy", *flags, status=status).stderr


@pytest.mark.parametrize(
    "name, content, status",
    [
        ("about.txt", b"cosine 0.99", 0),
        ("about.txt", b"cosine 0.999\n", 1),
        ("about.txt", b"\r\n  Cosine\t9.9E-1\rwritten on a Mac", 0),
        ("about.txt", b"close 0.2 0\nM\xfcller's model, described in Latin-1", 0),
        ("about.txt", b"Exactly what it says.\nclose to the original", 1),
        ("about.txt", b"", 1),
        ("data.json", b'{"model_name": "m", "rtol": 0.2}', 0),
        ("data.json", b'{"ATOL": 1}', 0),
        ("data.json", b'{"url": ""}', 1),
    ],
)
def test_a_stated_tolerance_decides(tmp_path, name, content, status):
    check_beside(tmp_path, name, content, status=status)


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("about.txt", b"cosine 0,9999", "'0,9999' is not a number"),
        ("about.txt", b"cosine 99.99%", "'99.99%' is not a number"),
        ("about.txt", b"cosine 99.99", "no cosine is above 1"),
        ("about.txt", b"cosine nan", "'nan' is not a number"),
        ("about.txt", b"cosine -0.9", "'-0.9' is not a number"),
        ("about.txt", b"close 1e-4 1,5e-5", "'1,5e-5' is not a number"),
        ("about.txt", b"close 1e-4", "a rule is"),
        ("about.txt", b"cosine: 0.9999", "a rule is"),
        ("about.txt", "cosine\N{NO-BREAK SPACE}0.9999".encode(), "a rule is"),
        ("about.txt", b'"exact"', "a rule is"),
        ("about.txt", b"My case\n\nexact\n", "must be the first line"),
        ("about.txt", "exact".encode("utf-16"), "iconv -f UTF-16 "),
        ("data.json", b'{"rtol": 0,001}', "not JSON: line 1"),
        ("data.json", b'{"rtol": 0.001', "cut off"),
        ("data.json", b'{"rtol": 1, "rtol": 0}', "duplicate"),
        ("data.json", b'{"rtol": "0.001"}', '"rtol" should be a number'),
        ("data.json", b'{"atol": -1}', '"atol" should be a number'),
        ("data.json", b"[0.001, 0]", "should be an object"),
        ("data.json", b"", "empty"),
        ("data.json", "{}".encode("utf-16"), "iconv -f UTF-16 "),
    ],
)
def test_a_tolerance_that_cannot_be_understood_is_refused(tmp_path, name, content, words):
    message = check_beside(tmp_path, name, content, status=2)
    assert name in message and words in message
    check_beside(tmp_path, name, content, "--cosine", "0.99", status=0)
    castfuse("run", "identity.onnx", "got.npy")


@pytest.mark.parametrize("name", ["about.txt", "data.json"])
def test_a_broken_link_to_a_tolerance_is_refused(tmp_path, name):
    (tmp_path / name).symlink_to("gone")
    assert name in check_beside(tmp_path, "other.txt", b"", status=2)


def test_an_output_is_checked_before_it_replaces_what_was_expected():
    np.save("y.npy", X)
    castfuse("run", "twice.onnx", "x.npy", "--expect", "y.npy", "-o", "y.npy", status=1)
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize("command", ["run", "dump", "drift --as f16", "bench --plan-only"])
def test_every_command_writes_versioned_json_unless_told_otherwise(tmp_path, command):
    arguments = *command.split(), "twice.onnx", "-o", "report.json"
    castfuse(*arguments)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format"], report["version"]) == (f"castfuse-{arguments[0]}", 1)
    castfuse(*arguments, "--format", "text")
    assert not (tmp_path / "report.json").read_text().startswith("{")


def test_integers_are_compared_exactly():
    np.save("got.npy", np.int64([2**60]))
    np.save("want.npy", np.int64([2**60 + 1]))
    castfuse("run", save_identity("identity.onnx", "i8"), "got.npy", "-e", "want.npy", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "--version",
        "run twice.onnx",
        "run twice.onnx -f npy",
        "dump twice.onnx",
        "drift twice.onnx --as f16",
        "bench twice.onnx --plan-only",
    ],
)
def test_full_standard_output_is_an_error(arguments):
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal(*arguments.split(), stdout=full)


def test_a_pipe_that_does_not_block_gets_everything():
    ours, its = os.pipe()
    os.set_blocking(its, False)
    command = [COMMAND, "run", "twice.onnx", "-s", "n=1000,m=1000", "-f", "npy"]
    with subprocess.Popen(command, stdout=its) as child, open(ours, "rb") as pipe:
        os.close(its)
        start = pipe.read(1)
        time.sleep(0.05)  # For the pipe to fill.
        assert np.load(io.BytesIO(start + pipe.read())).shape == (1000, 1000)
    assert child.returncode == 0


def test_a_closed_pipe_ends_the_command_quietly():
    ours, its = os.pipe()
    os.close(ours)
    assert castfuse("dump", "twice.onnx", stdout=its, status=-signal.SIGPIPE).stderr == ""
    os.close(its)


def test_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "y.npy").write_text("old")
    before = set(tmp_path.iterdir())

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = refusal("run", "twice.onnx", "-s", "n=999", "-o", "y.npy", preexec_fn=small_disk)
    assert "cannot write y.npy" in message
    assert (tmp_path / "y.npy").read_text() == "old" and set(tmp_path.iterdir()) == before


def test_replacing_a_file_keeps_its_link_and_mode(tmp_path):
    real, link = tmp_path / "real.npy", tmp_path / "link.npy"
    real.touch(0o600)
    link.symlink_to(real)
    castfuse("run", "twice.onnx", "x.npy", "-o", link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(np.load(real), 2 * X)
