"""castfuse dump, and CASTFUSE_DUMP."""

import difflib
import json

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from command import CHAIN, as_json, castfuse, on_terminal, refusal, save_model

LAYERS = """(float16[8, 64] x, float[64, 64] w, float[64, 64] v) => (float16[8, 64] y) {
    wide = Cast<to=1>(x)  same = Cast<to=1>(wide)  first = MatMul(same, w)  active = Relu(first)
    second = MatMul(active, v)  shifted = Exp(second)  y = Cast<to=10>(shifted) }"""
HOSTILE = ['"quoted\\"', "<script>alert(1)</script>&", "two\nlines\x1b[2J\x9b", "%s%n\u202e猫"]
TYPES = {
    "bool": np.bool_, "u8": np.uint8, "i16": np.int16, "i32": np.int32, "f16": np.float16,
    "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip


@pytest.fixture
def chain(tmp_path):
    return save_model(tmp_path / "chain.onnx")


@pytest.fixture
def layers(tmp_path):
    return save_model(tmp_path / "layers.onnx", LAYERS)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_summary_counts_and_bytes(chain):
    dump = as_json("dump", chain, "--shape", "batch=16")
    n, bias = 16 * 64, 64 * 4
    assert (dump["format"], dump["version"]) == ("castfuse-dump", 1)
    assert dump["summary"] == {
        "ops": 4, "kernels": 1, "casts": 2, "casts_eliminated": 0, "casts_fused": 2,
        "casts_standalone": 0, "bytes_moved": 4 * n + bias, "workspace_bytes": 0,
        "peak_memory_bytes": 2 * n, "flops": 0, "arithmetic": 4 * n,
    }  # fmt: skip
    assert dump["unfused"]["kernels"] == 4
    assert dump["unfused"]["bytes_moved"] == (6 + 8 + 8 + 6) * n + bias
    unfused = as_json("dump", chain, "--shape", "batch=16", env={"CASTFUSE_FUSION": "0"})
    assert unfused["summary"].items() >= dump["unfused"].items()
    alone = by_name(unfused["casts"])["wide"]
    assert (alone["fate"], alone["bytes"]) == ("standalone", 6 * n) and "fusion is off" in alone[
        "why"
    ]


def test_every_cast_and_kernel_has_its_reason(layers):
    dump = as_json("dump", layers)
    casts, kernels = by_name(dump["casts"]), dump["kernels"]
    assert (casts["same"]["fate"], casts["same"]["reason"]) == ("eliminated", "same_dtype")
    assert (casts["wide"]["fate"], casts["wide"]["reason"]) == ("fused", "exact")
    assert casts["y"]["example"] == {"before": "0.1", "after": repr(float(np.float16(0.1)))}
    assert [kernel["names"] for kernel in kernels] == [
        ["wide", "first", "active"],
        ["second", "shifted", "y"],
    ]
    assert [kernel["reason"] for kernel in kernels] == ["matmul_operand", "output"]
    assert "second" in kernels[0]["why"] and kernels[0]["flops"] == 2 * 8 * 64 * 64


@pytest.mark.parametrize(
    ("inputs", "body", "count"),
    [
        ("float[8,64] x, float[64,32] w", "p = MatMul(x, w) y = Exp(p)", 8 * 32 * (2 * 64 + 1)),
        ("float[8,64] x", "y = Transpose(x)", 0),
        ("float[8,64] x", "s = ReduceMax<keepdims=0>(x) y = Neg(s)", 8 * 64 + 1),
        ("float[1,4,10,10] x, float[4,1,3,3] w", "y = Conv<group=4>(x, w)", 4 * 8 * 8 * 2 * 9),
        ("float[1,4,10,10] x, float[6,4,3,3] w", "y = Conv(x, w)", 6 * 8 * 8 * 2 * 4 * 9),
    ],
)
def test_arithmetic_is_counted_alike_on_any_cpu(tmp_path, inputs, body, count):
    model = save_model(tmp_path / "m.onnx", f"({inputs}) => (float[] y) {{ {body} }}")
    for options in ([], ["--isa", "baseline", "--threads", 3]):
        dump = as_json("dump", model, *options)
        assert dump["summary"]["arithmetic"] == count
        assert sum(kernel["arithmetic"] for kernel in dump["kernels"]) == count


@pytest.mark.parametrize("source", TYPES)
def test_examples_of_lossy_casts_are_true(tmp_path, source):
    codes = {name: helper.np_dtype_to_tensor_dtype(np.dtype(t)) for name, t in TYPES.items()}
    spelled = {
        name: helper.tensor_dtype_to_string(code).split(".")[1].lower()
        for name, code in codes.items()
    }
    targets = [name for name in TYPES if name != source]
    outputs = ", ".join(f"{spelled[t]}[4] to_{t}" for t in targets)
    nodes = " ".join(f"to_{t} = Cast<to={codes[t]}>(x)" for t in targets)
    model = save_model(
        tmp_path / "casts.onnx", f"({spelled[source]}[4] x) => ({outputs}) {{ {nodes} }}"
    )
    casts = by_name(as_json("dump", model)["casts"])
    for target in targets:
        cast = casts[f"to_{target}"]
        exact = np.can_cast(TYPES[source], TYPES[target])
        assert cast["reason"] == ("exact" if exact else "lossy"), target
        if not exact:
            before = np.array(float(cast["example"]["before"])).astype(TYPES[source])
            with np.errstate(over="ignore"):
                after = float(before.astype(TYPES[target]))
            assert after == float(cast["example"]["after"]) != float(before), cast


def test_one_more_node_changes_only_its_own_lines(tmp_path, layers):
    assert castfuse("dump", layers, "-t", 1).stdout == castfuse("dump", layers, "-t", 3).stdout
    longer = LAYERS.replace("wide = Cast<to=1>(x)", "flipped = Neg(x) wide = Cast<to=1>(flipped)")
    texts = [
        castfuse("dump", m).stdout.splitlines()
        for m in (layers, save_model(tmp_path / "b/layers.onnx", longer))
    ]
    changed = [line for line in difflib.ndiff(*texts) if line[0] in "+-"]
    assert any("flipped" in line for line in changed)
    assert not any(name in line for line in changed for name in ("second", "shifted", "y:"))


def test_node_shows_its_neighbourhood(layers):
    dump = as_json("dump", layers, "--node", "shifted")
    assert list(by_name(dump["recorded"])) == ["second", "shifted", "y"]
    assert list(by_name(dump["kernels"])) == list(by_name(dump["casts"])) == ["y"]
    assert dump["summary"]["kernels"] == 2
    text = castfuse("dump", layers, "--node", "shifted").stdout
    assert "shifted: f32[8,64] = exp(second)" in text and "relu" not in text and "first" not in text
    assert "some names that hold it are shifted" in refusal("dump", layers, "--node", "Shift")


def test_ir_and_assembly_come_on_request(chain):
    assert "ir" not in as_json("dump", chain)["kernels"][0]["loops"][0]
    (loop,) = as_json("dump", chain, "--ir", "--assembly")["kernels"][0]["loops"]
    assert "load.f16" in loop["ir"]
    assert ("vcvtph2ps" in loop.get("assembly", "")) == (loop["executor"] == "native")
    assert as_json("dump", chain, "--executor", "portable")["kernels"][0]["executor"] == "portable"


def test_profile_and_trace(tmp_path, layers):
    dump = as_json("dump", layers, "--profile")
    for kernel in dump["kernels"]:
        assert kernel["gflop_per_second"] == pytest.approx(
            kernel["flops"] / kernel["seconds"] / 1e9, 1e-4
        )
    assert "GFLOP/s" in castfuse("dump", layers, "--profile").stdout
    castfuse("dump", layers, "-o", tmp_path / "times.trace.json")
    first, second = json.loads((tmp_path / "times.trace.json").read_text())["traceEvents"]
    assert (first["ph"], first["name"], second["name"]) == ("X", "active", "y")
    assert second["ts"] > first["ts"] + first["dur"] > 0


def test_wide_precision_lists_the_roundings_it_drops(tmp_path):
    graph = "(float16[4] x) => (float16[4] y) { square = Mul(x, x)  y = Sqrt(square) }"
    model = save_model(tmp_path / "half.onnx", graph)
    assert as_json("dump", model)["dropped_roundings"] == []
    assert (
        "square: f16[4] is carried as f32" in castfuse("dump", model, "--precision", "wide").stdout
    )


def test_hostile_names_stay_text(tmp_path):
    model = save_model(
        tmp_path / "m.onnx",
        CHAIN,
        dict(zip(["wide", "biased", "squashed", "y"], HOSTILE, strict=True)),
    )
    assert as_json("dump", model)["kernels"][0]["names"] == HOSTILE
    model.write_bytes(model.read_bytes().replace(b"alert", b"\xff\xc0\xed\xa0\x80"))
    for name in ("text", "json", "trace"):
        text = castfuse("dump", model, "--format", name, text=False).stdout.decode()
        assert text.replace("\n", "").isprintable()
        assert name == "text" or json.loads(text)
    text = castfuse("dump", model).stdout
    assert r"two\x0alines\x1b[2J\u009b" in text and r"\xff\xc0\xed\xa0\x80" in text and "猫" in text


def test_a_long_name_keeps_its_end(tmp_path):
    name = "猫" * 20000 + "tail!"
    dump = as_json("dump", save_model(tmp_path / "m.onnx", CHAIN, {"y": name}), "--node", name)
    assert dump["kernels"][0]["name"] == "猫" * 339 + "tail!"


def test_colour_on_a_terminal_alone(chain):
    assert "\x1b[" not in castfuse("dump", chain).stdout
    assert "\x1b[" in on_terminal("stdout", "dump", chain)
    assert "\x1b[" not in on_terminal("stdout", "dump", chain, env={"NO_COLOR": "1"})


def test_a_shape_that_depends_on_data_is_noted(tmp_path):
    graph = """(float[100] x) => (float[1, n] y) {
        found = NonZero(x)  real = Cast<to=1>(found)  y = Sqrt(real) }"""
    dump = as_json("dump", save_model(tmp_path / "m.onnx", graph))
    assert "recorded at each run" in dump["note"] and "nor counted: 1" in dump["note"]
    assert dump["kernels"][-1]["names"][-2:] == ["real", "y"]


def test_unknown_format_lists_the_known(chain):
    assert "text, json" in refusal("dump", chain, "--format", "pdf")


def test_the_environment_dumps_every_plan(tmp_path, chain):
    folder = tmp_path / "new/dumps"
    castfuse("run", chain, env={"CASTFUSE_DUMP": str(folder)})
    plans = {path: json.loads(path.read_text()) for path in folder.glob("*.json")}
    (path,) = (path for path, plan in plans.items() if "squashed" in by_name(plan["recorded"]))
    assert plans[path]["summary"] == as_json("dump", chain)["summary"]
    assert "= tanh(biased)" in path.with_suffix(".txt").read_text()
    assert "CASTFUSE_DUMP: cannot write" in refusal("run", chain, env={"CASTFUSE_DUMP": str(chain)})
