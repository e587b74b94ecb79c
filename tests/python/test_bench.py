"""castfuse.bench. No verdict here depends on how fast the machine is."""

import runpy
import threading
from pathlib import Path

import numpy as np
import pytest

import castfuse as cf
from command import as_json, save_model

pytestmark = pytest.mark.filterwarnings("ignore:other work took a CPU")
BRIEF = {"seconds": 0.001, "budget_seconds": 0.001}
UNTIMED = BRIEF | {"threshold": 1e10}
X = np.linspace(-2, 2, 32, dtype=np.float32).reshape(4, 8)


@cf.function
def layer(x, repeats=1):
    for _ in range(repeats):
        x = cf.tanh(x)
    return x


def test_a_function_is_gated_on_its_plan(tmp_path):
    path = tmp_path / "baseline.json"
    first = cf.bench(layer, X, save=path, **BRIEF)
    (row,) = first.rows
    assert first.passed and first.verdict is None
    assert (row["name"], row["inputs"], row["plan"]["arithmetic"]) == ("layer", "[4,8]", X.size)
    assert cf.bench(layer, X, baseline=path, plan_only=True).verdict == "ok"

    before = path.read_text()
    with pytest.warns(RuntimeWarning, match="not replaced"):
        report = cf.bench(layer, X, 2, baseline=path, save=path, **BRIEF)
    assert not report and report.verdict == "regression" and path.read_text() == before
    assert "arithmetic: 32 -> 64" in str(report) and "| regression |" in report.markdown

    other_shape = cf.bench(layer, X[:2], baseline=path, plan_only=True, fail_if_inconclusive=True)
    assert other_shape.verdict == "inconclusive" and not other_shape.passed
    with pytest.raises(cf.errors.ArgumentError, match="nothing to compare with 'other'"):
        cf.bench(layer, X, baseline=path, plan_only=True, name="other")


def test_a_session_shares_baselines_with_the_command(tmp_path):
    model, path = save_model(tmp_path / "model.onnx"), tmp_path / "baseline.json"
    feed = {"x": np.ones((1, 64), np.float16), "bias": np.ones(64, np.float32)}
    session = cf.InferenceSession(model)
    cf.bench(session, feed, save=path, plan_only=True)
    report = as_json("bench", model, "--plan-only", "--baseline", path, "--fusion", "off", status=1)
    changes = [note for note in report["rows"][0]["comparison"]["notes"] if "settings" in note]
    assert changes == ["settings.fusion changed: on -> off"]
    old = Path(__file__).with_name("baseline_v1.json")
    assert cf.bench(session, feed, baseline=old, plan_only=True).verdict == "ok"


def test_against_compares_outputs():
    ours, its = cf.bench(layer, X.astype(np.float16), against=(layer, X), **UNTIMED).rows
    got = np.tanh(X.astype(np.float16).astype(np.float64)).astype(np.float16)
    gap = np.abs(got.astype(np.float64) - np.tanh(X.astype(np.float64))).max()
    assert ours["outputs"][0]["largest_difference"] == pytest.approx(gap, 1e-2)
    assert ours["same_inputs"] and ours["comparison"]["with"] == its["name"]
    assert "the same values" in cf.bench(layer, X, against=layer, **UNTIMED).text
    assert "different inputs" in cf.bench(layer, X, against=(layer, -X), **UNTIMED).text


def test_any_callable_is_timed_with_its_results_evaluated():
    results, threads = [], set()

    def lazy():
        threads.add(threading.get_native_id())
        results.append(cf.tanh(cf.asarray(X)))
        return {"y": results[-1]}

    (row,) = cf.bench(lazy, streams=3, **BRIEF).rows
    assert "plan" not in row and len(threads) == 3
    assert all(cf._core.is_evaluated(result._handle) for result in results)


def test_donated_state_is_updated_as_in_a_real_call():
    state = np.zeros(4, np.float32)
    report = cf.bench(cf.function(lambda state: state + 1, donate="state"), state, **BRIEF)
    assert report.rows[0]["plan"]["kernels"] == 1 and state[0] >= 8


@pytest.mark.parametrize("on_the_caller", [True, False])
def test_an_exception_reaches_the_caller(on_the_caller):
    def fail():
        if (threading.current_thread() is threading.main_thread()) == on_the_caller:
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        cf.bench(fail, streams=2, **BRIEF)


@pytest.mark.parametrize(
    "subject, options, error, words",
    [
        (layer, {"seconds": -1}, cf.errors.ArgumentError, "time must be"),
        (layer, {"threshold": np.nan}, cf.errors.ArgumentError, "threshold must be"),
        (layer, {"baseline": "absent.json"}, cf.errors.FileError, "absent.json"),
        (layer, {"baseline": ""}, cf.errors.ArgumentError, "empty path"),
        (layer, {"baseline": __file__}, cf.errors.FormatError, "not JSON"),
        (layer, {"fail_if_inconclusive": True}, cf.errors.ArgumentError, "needs baseline"),
        (np.tanh, {"plan_only": True}, cf.errors.ArgumentError, "has no plan"),
        ("model.onnx", {}, TypeError, "a session or something to call"),
    ],
)
def test_refusals(subject, options, error, words):
    with pytest.raises(error, match=words):
        cf.bench(subject, X, **options)


def test_the_example_fails_once_its_function_does_more(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "examples/test_performance.py").read_text()

    def run(source):
        (tmp_path / "example.py").write_text(source.replace("seconds=0.2", "plan_only=True"))
        runpy.run_path(tmp_path / "example.py")["test_feed_forward_is_no_slower"]()

    monkeypatch.setenv("SAVE_BASELINES", "1")
    run(text)
    monkeypatch.delenv("SAVE_BASELINES")
    run(text)
    with pytest.raises(AssertionError, match="arithmetic: "):
        run(text.replace("x + cf.gelu", "x * x + cf.gelu"))
