"""castfuse profile, castfuse.profile, and castfuse dump --against. No test expects a speed."""

import json
import time
from itertools import pairwise

import numpy as np
import pytest

import castfuse as cf
from command import CHAIN, as_json, castfuse, refusal, save_model

BRIEFLY = ("--time", "1ms")
# The count of positive elements decides a shape, so a run is two plans.
TWO_PLANS = """(float[8, 64] x, float[64, 64] w) => (float[2, n] y) {
    p = MatMul(x, w)  active = Relu(p)  found = NonZero(active)
    real = Cast<to=1>(found)  y = Sqrt(real) }"""
WEIGHTS_ALONE = """(float[8, 64] x, int8[64, 64] w) => (float[8, 64] y) <float scale = {0.5}> {
    real = DequantizeLinear(w, scale)  y = MatMul(x, real) }"""


def profile_of(work, *args):
    return json.loads(cf.profile(work, *args, format="json", seconds=1e-3))


def total(rows):
    return sum(row["seconds"] for row in rows)


def findings(profile):
    return {
        (found["kind"], found["reason"]): [profile["kernels"][k]["name"] for k in found["kernels"]]
        for found in profile["advice"]
    }


def test_every_plan_is_ranked_and_the_totals_agree(tmp_path):
    profile = as_json("profile", save_model(tmp_path / "m.onnx", TWO_PLANS), *BRIEFLY)
    kernels, limits = profile["kernels"], profile["limits"]
    assert (profile["format"], profile["version"]) == ("castfuse-profile", 1)
    (product,) = (kernel for kernel in kernels if kernel["op"] == "matmul")
    (root,) = (kernel for kernel in kernels if kernel["name"] == "y")
    assert product["plan"] != root["plan"] and product["name"] == "p"
    assert product["arithmetic"] >= 2 * 8 * 64 * 64 and product["calls"] == pytest.approx(1)
    assert [k["seconds"] for k in kernels] == sorted((k["seconds"] for k in kernels), reverse=True)
    for key in ("kernels", "ops", "layers", "plans"):
        assert total(profile[key]) == pytest.approx(profile["summary"]["kernel_seconds"], 1e-4)
    for kernel in kernels:
        if kernel["bound"] in ("memory", "cache"):
            least = min(kernel["bytes"] / limits[kernel["bound"]], kernel["seconds"])
        else:
            least = kernel["arithmetic"] / limits[kernel["bound"]]
        assert kernel["least_seconds"] == pytest.approx(least, 1e-4)


def test_the_trace_is_a_timeline_with_its_gaps(tmp_path):
    model, path = save_model(tmp_path / "m.onnx", TWO_PLANS), tmp_path / "run.trace.json"
    castfuse("profile", model, *BRIEFLY, "-o", path)
    run, *events = json.loads(path.read_text())["traceEvents"]
    kernels = [event for event in events if event["cat"] != "plan"]
    assert run["name"] == "run" and len(events) - len(kernels) >= 2
    assert (kernels[0]["name"], kernels[-1]["name"]) == ("p", "y")
    assert kernels[0]["ts"] > 0 and kernels[-1]["ts"] + kernels[-1]["dur"] < run["dur"]
    assert all(a["ts"] + a["dur"] < b["ts"] for a, b in pairwise(kernels))


def test_a_large_model_fits_one_screen_and_names_stay_text(tmp_path):
    nodes, names = [], {}
    for i in range(60):
        nodes.append(f"p{i} = MatMul(v{i}, w)  s{i} = Softmax(p{i})  v{i + 1} = CumSum(s{i}, axis)")
        names |= {v: f"/net/{v}x/" + "long\x1b" * 30 for v in (f"p{i}", f"s{i}", f"v{i + 1}")}
    graph = f"""(float[4, 8] v0, float[8, 8] w) => (float[4, 8] v60) <int64 axis = {{0}}>
        {{ {" ".join(nodes)} }}"""
    model = save_model(tmp_path / "m.onnx", graph, names)
    lines = castfuse("profile", model, *BRIEFLY).stdout.splitlines()
    assert len(lines) <= 50 and all(line.isprintable() and len(line) < 140 for line in lines)
    assert sum("170 other kernels" in line for line in lines) == 1
    assert "177 other kernels" in castfuse("profile", model, *BRIEFLY, "--rows", 3).stdout


def test_advice_names_the_kernels_and_their_reasons(tmp_path):
    chain = save_model(tmp_path / "chain.onnx")
    found = findings(as_json("profile", chain, *BRIEFLY, "--fusion=off", "--executor=portable"))
    assert found["standalone_cast", "fusion_off"] == ["wide"]
    assert sorted(found["not_compiled", "portable"]) == ["biased", "squashed", "wide", "y"]
    model = save_model(tmp_path / "q.onnx", WEIGHTS_ALONE)
    assert findings(as_json("profile", model, *BRIEFLY))["in_floats", "float_operand"] == ["y"]
    assert "Quantise the activations too" in castfuse("profile", model, *BRIEFLY).stdout


def test_a_callable_is_profiled_with_the_time_between_its_plans():
    x = cf.asarray(np.ones((16, 32), np.float32))

    def work(count):
        for i in range(count):
            (x @ x.T).label("/model/block.0/dense/product").numpy()
            cf.exp(x[: i + 1]).label("/model/head/exp").numpy()
        (x + 1).label("/model/block.7/dense/bias").numpy()
        time.sleep(0.002)
        return {"lazy": [cf.sqrt(x).label("root")]}

    profile = profile_of(work, 3)
    kernels = {kernel["name"].split("/")[-1]: kernel for kernel in profile["kernels"]}
    assert kernels["product"]["calls"] == pytest.approx(3) and "root" in kernels
    assert kernels["product"]["arithmetic"] == pytest.approx(3 * 2 * 16 * 16 * 32)
    assert sum(k["arithmetic"] for k in profile["kernels"] if "exp" in k["name"]) == 6 * 32
    assert {layer["name"]: layer["kernels"] for layer in profile["layers"]}[
        "/model/block.*/dense"
    ] == 2
    assert profile["summary"]["between_seconds"] > 0.002 < profile["summary"]["seconds"]


def test_a_session_that_overflows_is_profiled_in_the_plan_that_it_runs(tmp_path):
    graph = "(float16[4] x) => (float16[4] y) { square = Mul(x, x)  y = Sqrt(square) }"
    session = cf.InferenceSession(save_model(tmp_path / "m.onnx", graph))
    profile = profile_of(session.run, None, {"x": np.full(4, 1000, np.float16)})
    assert findings(profile)["headroom", "overflow"] == ["y"]


def test_what_cannot_be_profiled_is_refused(tmp_path):
    x, calls = cf.asarray(np.ones(4, np.int32)), []

    def fails_later():
        calls.append(None)
        return x // (len(calls) == 1)

    with pytest.raises(cf.Error, match="division by zero"):
        cf.profile(fails_later)
    with pytest.raises(ZeroDivisionError):
        cf.profile(lambda: 1 / 0)
    with pytest.raises(cf.Error, match="computes nothing"):
        cf.profile(lambda: x, format="trace")
    with pytest.raises(cf.Error, match="0 or more"):
        cf.profile(lambda: x + 1, seconds=float("nan"))
    assert "text, json" in refusal("profile", save_model(tmp_path / "m.onnx"), "-f", "svg")


def test_against_shows_what_changed_between_two_plans(tmp_path):
    old = save_model(tmp_path / "old.onnx")
    longer = CHAIN.replace("Tanh(biased)", "Tanh(sums)").replace(
        "squashed =", "axis = Constant<value_int=1>()  sums = CumSum(biased, axis)  squashed ="
    )
    new = save_model(tmp_path / "new.onnx", longer, {"sums": "sums\x1b"})
    diff = as_json("dump", new, "--against", old, "--shape", "batch=2")
    assert diff["summary"]["kernels"] == {"before": 1, "after": 3}
    assert list(diff["kernels"]["added"]) == ["biased", "sums\x1b"]
    assert diff["kernels"]["changed"]["y"]["arithmetic"] == {"before": 4 * 128, "after": 2 * 128}
    assert diff["casts"] == {"removed": {}, "added": {}, "changed": {}}
    text = castfuse("dump", old, "--against", new).stdout
    assert "kernels: 3 -> 1" in text and "\n- sums\\x1b: kind routine" in text
    assert "The plans are the same" in castfuse("dump", old, "--against", old).stdout


def test_against_takes_a_saved_dump(tmp_path):
    model, saved = save_model(tmp_path / "m.onnx"), tmp_path / "saved.json"
    castfuse("dump", model, "-o", saved)
    diff = as_json("dump", model, "--against", saved, "--fusion", "off")
    assert diff["settings"] == {"fusion": {"before": "on", "after": "off"}}
    assert diff["casts"]["changed"]["wide"]["fate"] == {"before": "fused", "after": "standalone"}
    assert "text or json" in refusal("dump", model, "--against", saved, "-f", "html")
    assert "whole plans" in refusal("dump", model, "--against", saved, "--profile")
    castfuse("dump", model, "--node", "y", "-o", saved)
    assert "without --node" in refusal("dump", model, "--against", saved)
    for text, words in [("{", "line 1"), ("[]", "not a dump")]:
        saved.write_text(text)
        assert words in refusal("dump", model, "--against", saved)
    odd = {"format": "castfuse-dump", "version": 1, "summary": {"ops": []}, "casts": {}}
    saved.write_text(json.dumps(odd | {"kernels": [3, {"root": -1, "nodes": [9], "ops": [1]}]}))
    assert "2 removed, 1 added" in castfuse("dump", model, "--against", saved).stdout
