"""castfuse bench. Verdicts on time are tested on reports with made-up times, through --from."""

import json
import statistics
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command import CHAIN, COMMAND, as_json, castfuse, on_terminal, refusal, save_model

BRIEF = ("--time", "1ms")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("bench") / "chain/model.onnx")


@pytest.fixture(scope="module")
def measured(model):
    castfuse("bench", model, *BRIEF, "--save", model.with_name("measured.json"))
    return model.with_name("measured.json").read_text()


@pytest.fixture
def report(tmp_path, measured):
    """Writes the measured report with steady times that are so many times a millisecond."""

    def write(name, seconds=1.0, machine=1.0, waiting=0.0, **changes):
        tree = json.loads(measured) | changes
        wobble = [1e-3 + 1e-6 * (i % 5) for i in range(12)]
        factors = {"seconds": seconds, "compute": machine, "memory": machine}
        rounds = {series: [factor * w for w in wobble] for series, factor in factors.items()}
        tree["rows"][0]["rounds"] = rounds | {"waiting": [waiting] * 12}
        (tmp_path / name).write_text(json.dumps(tree))
        return tmp_path / name

    return write


def comparison(*arguments, **options):
    return as_json("bench", *arguments, **options)["rows"][0]["comparison"]


def test_saved_report(measured):
    saved = json.loads(measured)
    assert (saved["format"], saved["version"]) == ("castfuse-bench", 1)
    assert saved["cpu"] and saved["settings"]["threads"] >= 1 and saved["build"]["compiler"]
    (row,) = saved["rows"]
    assert row["load_seconds"] > 0 and row["first_run_seconds"] > 0 and "peak_memory_bytes" in row
    times = sorted(row["rounds"]["seconds"])
    assert (
        times[0]
        <= row["seconds"]["low"]
        <= row["seconds"]["value"]
        <= row["seconds"]["high"]
        <= times[-1]
    )
    assert row["plan"]["groups"] == [["wide", "biased", "squashed", "y"]]
    assert [kernel["name"] for kernel in row["slowest_kernels"]] == ["y"]


def test_a_baseline_of_version_1_still_opens(model):
    """Users commit baselines, so this file is never saved again: a new version gets one more."""
    old = Path(__file__).with_name("baseline_v1.json")
    (row,) = as_json("bench", "--from", old, "--baseline", old)["rows"]
    times = json.loads(old.read_text())["rows"][0]["rounds"]["seconds"]
    assert row["seconds"]["value"] == pytest.approx(statistics.median(times), 1e-5)
    assert row["comparison"]["ratio"]["value"] == pytest.approx(1)
    found = comparison(model, "--plan-only", "--fusion", "off", "--baseline", old)
    assert found["lost_fusions"] == [{"nodes": ["wide", "biased", "squashed", "y"], "kernels": 4}]
    assert found["plan"] == "inconclusive" and "from revision 1 of" in found["notes"][-1]
    found = comparison(model, "--plan-only", "--baseline", old)
    assert found["verdict"] == "ok" and not found["notes"], "it has no count of arithmetic"


@pytest.mark.parametrize("step", [-1, 1])
def test_across_planner_revisions_plans_are_reported_and_only_time_fails(report, measured, step):
    before = report("before.json", planner_revision=json.loads(measured)["planner_revision"] + step)

    def costlier(seconds):
        path = report("now.json", seconds)
        path.write_text(path.read_text().replace('"kernels": 1', '"kernels": 3'))
        return "--from", path, "--baseline"

    found = comparison(*costlier(1), before)
    assert (found["plan"], found["time"]) == ("inconclusive", "ok")
    assert "kernels: 1 -> 3" in found["notes"]
    assert comparison(*costlier(1.3), before, status=1)["time"] == "regression"
    assert comparison(*costlier(1), report("same.json"), status=1)["plan"] == "regression"


@pytest.mark.parametrize(
    "flags, env, precision",
    [
        ([], {}, "headroom"),
        (["--precision", "exact"], {}, "exact"),
        ([], {"CASTFUSE_PRECISION": "wide"}, "wide"),
    ],
)
def test_a_report_names_the_precision_that_the_model_ran_under(model, flags, env, precision):
    settings = as_json("bench", model, "--plan-only", *flags, env=env)["settings"]
    assert settings["precision"] == precision


@pytest.mark.parametrize(
    "now, flags, verdict, words",
    [
        ({}, [], "ok", ""),
        ({"seconds": 0.7}, [], "faster", ""),
        ({"seconds": 1.3}, [], "regression", "30% slower"),
        ({"seconds": 1.3}, ["--fail-if-slower", "50%"], "ok", ""),
        ({"seconds": 3, "machine": 3}, [], "inconclusive", "3.00 times as long"),
        ({"seconds": 3, "waiting": 0.5}, [], "inconclusive", "other work took a CPU"),
        ({"seconds": 3, "cpu": "Abacus"}, [], "inconclusive", "CPU differs"),
        ({"seconds": 3, "settings": {"threads": 999}}, [], "inconclusive", "threads differ"),
    ],
)
def test_verdicts_on_time(report, now, flags, verdict, words):
    arguments = "--from", report("now.json", **now), "--baseline", report("before.json"), *flags
    found = comparison(*arguments, status=int(verdict == "regression"))
    assert found["verdict"] == verdict and words in " ".join(found["notes"])


def test_a_flag_makes_inconclusive_fail(report, measured, model):
    strict = "--fail-if-inconclusive", "--baseline", report("before.json")
    assert comparison("--from", report("now.json"), *strict)["passed"]
    done = castfuse("bench", "--from", report("now.json", waiting=0.5), *strict, status=1)
    assert "1 inconclusive: failed for want of an answer" in done.stdout
    assert not comparison(model, "--plan-only", "-s", "batch=9", *strict, status=1)["passed"]
    assert "needs --baseline" in refusal("bench", model, "--fail-if-inconclusive")

    older = report("older.json", planner_revision=json.loads(measured)["planner_revision"] - 1)
    found = comparison(model, "--plan-only", "--fusion", "off", *strict[:2], older)
    assert found["verdict"] == "inconclusive" and found["passed"], "an upgrade fails no gate"


def test_more_arithmetic_is_a_regression_on_any_cpu(tmp_path, model, report):
    graph = CHAIN.replace("Tanh(biased)", "Tanh(twice)").replace(
        "squashed =", "twice = Mul(biased, biased) squashed ="
    )
    changed = save_model(tmp_path / "changed.onnx", graph)
    found = comparison(changed, *BRIEF, "-b", report("before.json", cpu="Abacus"), status=1)
    assert found["plan"] == "regression" and not found["lost_fusions"]
    assert found["notes"][0].startswith("arithmetic: ") and "(+64 operations)" in found["notes"][0]
    castfuse("bench", changed, "--plan-only", "--save", tmp_path / "more.json")
    assert comparison(model, "--plan-only", "-b", tmp_path / "more.json")["verdict"] == "ok"


PICKS = """(float[64, 64] x) => (float[2, N] y) {
    before = %s  zero = Constant<value_float=0.0>()  kept = Greater(before, zero)
    places = NonZero(kept)  y = Cast<to=1>(places) }"""


def test_arithmetic_counts_in_every_plan_of_a_run(tmp_path):
    first = save_model(tmp_path / "a.onnx", PICKS % "Neg(x)")
    second = save_model(
        tmp_path / "b.onnx", (PICKS % "Neg(same)").replace("before =", "same = Tanh(x) before =")
    )
    castfuse("bench", first, *BRIEF, "--save", tmp_path / "a.json")
    assert comparison(first, "--plan-only", "-b", tmp_path / "a.json")["notes"] == []
    found = comparison(second, "--plan-only", "-b", tmp_path / "a.json", status=1)
    assert f"(+{64 * 64} operations)" in found["notes"][0]


def test_work_that_is_random_is_not_gated(tmp_path):
    model = save_model(tmp_path / "a.onnx", PICKS % "RandomNormalLike(x)")
    castfuse("bench", model, "--plan-only", "--save", tmp_path / "a.json")
    found = comparison(model, "--plan-only", "-b", tmp_path / "a.json")
    assert found["verdict"] == "ok" and "differs from run to run" in found["notes"][0]


def test_a_lost_fusion_is_named_even_on_another_cpu(model, report):
    arguments = model, *BRIEF, "--baseline", report("before.json", cpu="Abacus")
    assert comparison(*arguments)["plan"] == "ok"
    found = comparison(*arguments, env={"CASTFUSE_FUSION": "0"}, status=1)
    assert found["lost_fusions"] == [{"nodes": ["wide", "biased", "squashed", "y"], "kernels": 4}]
    table = castfuse("bench", *arguments, "--fusion", "off", status=1).stdout
    for words in ("kernels: 1 -> 4", "no longer fused: wide, biased, squashed, y", "on -> off"):
        assert words in table


def test_a_change_of_the_model_that_splits_a_kernel(tmp_path, model, report):
    graph = CHAIN.replace(
        "squashed = Tanh(biased)",
        "one = Constant<value_int=1>() total = CumSum(biased, one) squashed = Tanh(total)",
    )
    changed = save_model(tmp_path / "changed.onnx", graph)
    found = comparison(changed, "--plan-only", "--baseline", report("before.json"), status=1)
    assert (
        found["lost_fusions"][0]["kernels"] == 2 and "in no kernel before: total" in found["notes"]
    )
    castfuse("bench", changed, "--plan-only", "--save", tmp_path / "worse.json")
    assert (
        comparison(model, "--plan-only", "--baseline", tmp_path / "worse.json")["verdict"] == "ok"
    )


def test_other_shapes_are_no_regression(model, report):
    found = comparison(model, *BRIEF, "--shape", "batch=500", "--baseline", report("before.json"))
    assert found["verdict"] == "inconclusive" and "inputs differ" in found["notes"][0]


def test_models_are_matched_by_the_ends_of_their_paths(tmp_path):
    old = [save_model(tmp_path / f"old/{name}/model.onnx") for name in "ab"]
    new = [save_model(tmp_path / f"new/{name}/model.onnx") for name in "bca"]
    castfuse("bench", *old, "--plan-only", "--save", tmp_path / "b.json")
    rows = as_json("bench", *new, "--plan-only", "--baseline", tmp_path / "b.json")["rows"]
    assert [row["comparison"]["with"] for row in rows] == [str(old[1]), "", str(old[0])]
    assert "nothing to compare" in refusal(
        "bench", new[1], "--plan-only", "-b", tmp_path / "b.json"
    )


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda tree: json.dumps(tree, indent="\t", sort_keys=True).replace("\n", "\r\n").encode(),
        lambda tree: json.dumps(tree).encode("utf-8-sig"),
        lambda tree: json.dumps(
            json.loads(json.dumps(tree), parse_int=float) | {"later": 1}
        ).encode(),
    ],
)
def test_a_reformatted_baseline_reads_the_same(report, rewrite):
    before = report("before.json")
    arguments = "--from", report("now.json", 1.3), "--baseline", before
    want = comparison(*arguments, status=1)
    before.write_bytes(rewrite(json.loads(before.read_text())))
    assert comparison(*arguments, status=1) == want


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_baseline_in_utf16_is_refused_with_the_command_that_mends_it(report, encoding):
    path = report("it's a $name.json", cpu="Größe")
    text = path.read_text().replace(r"\u00f6", "ö")
    path.write_bytes(text.encode(encoding))
    message = refusal("bench", "--from", path)
    assert path.read_bytes() == text.encode(encoding)
    subprocess.run(message[message.index("iconv -f") :], shell=True, check=True)
    assert path.read_bytes() == text.encode()
    assert as_json("bench", "--from", path)["cpu"] == "Größe"


def test_the_changelogs_command_mends_a_baseline_in_utf16(tmp_path, report):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    (command,) = (line for line in changelog.splitlines() if line.lstrip().startswith("iconv "))
    path = report("baseline.json")
    want = as_json("bench", "--from", path)
    path.write_bytes(path.read_text().encode("utf-16"))
    subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    assert as_json("bench", "--from", path) == want


@pytest.mark.parametrize(
    "damage, words",
    [
        (lambda text: text[: text.index('"rows"')], "cut off"),
        (lambda text: "<<<<<<< HEAD\n" + text, "merge conflict"),
        (lambda text: "notes to keep", "not JSON"),
        (lambda text: "[1, 2]", "not a baseline"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer castfuse"),
        (lambda text: text.replace('_revision": ', '_revision": -'), "planner_revision"),
        (lambda text: text.replace('"kernels": 1', '"kernels": "1"'), "plan.kernels"),
        (lambda text: text.replace('"arithmetic": ', '"arithmetic": -'), "plan.arithmetic"),
        (lambda text: "version https://git-lfs.github.com/spec/v1", "LFS pointer"),
        (lambda text: text.replace('["wide"', "[7"), "plan.groups[0]"),
        (lambda text: text.replace('"seconds": [', '"seconds": [1, '), "rounds.compute"),
        (lambda text: text.replace('"memory": [', '"memory": [-'), "rounds.memory[0]"),
    ],
)
def test_a_damaged_or_newer_baseline_is_refused_and_kept(tmp_path, model, measured, damage, words):
    path = tmp_path / "baseline.json"
    path.write_text(damage(measured))
    for flag in ("--baseline", "--save"):
        assert words in refusal("bench", model, flag, path)
    assert path.read_text() == damage(measured)


def test_a_baseline_is_replaced_only_on_purpose(model, report):
    path = report("before.json")
    before = path.read_text()
    assert "would overwrite" in refusal("bench", model, "--baseline", path, "-o", path)
    arguments = "bench", model, "--plan-only", "--baseline", path, "--save", path
    assert "not replaced" in castfuse(*arguments, "--fusion", "off", status=1).stderr
    assert path.read_text() == before
    castfuse(*arguments)
    assert json.loads(path.read_text())["rows"][0].keys() == {"name", "inputs", "plan"}


def test_against_pairs_the_rounds(model):
    arguments = model, "--against", model, *BRIEF, "--fail-if-slower", "1e12%"
    first, second = as_json("bench", *arguments)["rows"]
    ratios = sorted(
        a / b for a, b in zip(first["rounds"]["seconds"], second["rounds"]["seconds"], strict=True)
    )
    middle = (ratios[(len(ratios) - 1) // 2] + ratios[len(ratios) // 2]) / 2
    assert first["comparison"]["ratio"]["value"] == pytest.approx(middle, 1e-4)
    assert first["comparison"]["with"] == second["name"]


def test_against_reports_how_far_the_outputs_differ(tmp_path):
    ports = "(float[4] x) => (float[4] y, float[N] z)"
    first = save_model(tmp_path / "a.onnx", ports + "{ y = Abs(x) z = Concat<axis=0>(x, x) }")
    ports = "(float[4] x) => (float[4] z, float[4] y)"
    second = save_model(tmp_path / "b.onnx", ports + "{ y = Relu(x) z = Neg(x) }")
    x = np.float32([3, -4, 12, np.nan])
    np.save(tmp_path / "x.npy", x)
    arguments = first, "-a", second, "-i", tmp_path / "x.npy", *BRIEF, "--fail-if-slower", "1e12%"
    row = as_json("bench", *arguments)["rows"][0]
    got, want = np.abs(x[:3]), np.maximum(x[:3], 0)
    norm = np.linalg.norm
    assert row["same_inputs"] and row["outputs"] == [
        {
            "name": "y",
            "differing": 1,
            "not_finite": 0,
            "largest_difference": 4,
            "relative_error": pytest.approx(norm(got - want) / norm(want), 1e-5),
            "cosine": pytest.approx(got @ want / norm(got) / norm(want), 1e-5),
        },
        {"name": "z", "not_compared": "the shapes differ"},
    ]
    assert "output y: relative error 0.323" in castfuse("bench", *arguments).stdout


def test_shapes_percentiles_and_streams(model):
    arguments = model, *BRIEF, "--shape", "batch=3", "--streams", "3"
    (row,) = as_json("bench", *arguments)["rows"]
    for found in row["percentiles"], row["streams"]["percentiles"]:
        assert 0 < found["p50"] <= found["p90"] <= found["p99"] and found["samples"] >= 3
    assert row["streams"]["count"] == 3 and row["streams"]["calls_per_second"] > 0
    table = castfuse("bench", *arguments).stdout
    assert "inputs: [3,64] [64]" in table and "a call: p50" in table and "streams 3: " in table
    assert "up to 256" in refusal("bench", model, "--streams", "99999999999")
    assert "nothing is timed" in refusal("bench", model, "--streams", "2", "--plan-only")


def other_build(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return "--against-build", path


def test_two_builds_take_turns(tmp_path, model, report):
    """The other build is a script, whose every turn takes a nanosecond."""
    log, swift = tmp_path / "log", report("swift.json", 1e-6, build={"version": "0.0.1"})
    other = other_build(tmp_path / "other", f'echo "$@" >> {log}; cat {swift}')
    flags = *BRIEF, "--budget", "1ms", "-t", "1", "-s", "batch=1", "--fusion", "on"
    ours, its = as_json("bench", model, *other, *flags, status=1)["rows"]
    assert ours["comparison"]["verdict"] == "regression" and its["build"] == {"version": "0.0.1"}
    assert "this second measurement confirms the first" in " ".join(ours["comparison"]["notes"])
    assert its["seconds"]["value"] == pytest.approx(1.0015e-9, 1e-3)
    turns = log.read_text().splitlines()
    assert len(turns) == 1 + 2 * len(its["rounds"]["seconds"])
    assert all(turn.endswith(f"batch=1 --threads=1 --fusion=on -- {model}") for turn in turns)


def test_the_plans_of_two_builds(tmp_path, model):
    other = other_build(tmp_path / "other", f'CASTFUSE_FUSION=1 exec {COMMAND} "$@"')
    found = comparison(model, *other, "--plan-only", env={"CASTFUSE_FUSION": "0"}, status=1)
    assert {"kernels: 1 -> 4", "settings.fusion changed: on -> off"} <= set(found["notes"])


@pytest.mark.parametrize(
    "script, words", [("exit 3", "exited with 3"), ("echo hello", "not JSON"), ("", "is empty")]
)
def test_a_build_that_gives_no_report(tmp_path, model, script, words):
    assert words in refusal("bench", model, *other_build(tmp_path / "other", script))
    assert "cannot start" in refusal("bench", model, "--against-build", tmp_path / "absent")


def test_a_baseline_can_go_to_standard_output(tmp_path, model):
    done = castfuse("bench", model, "--plan-only", "--save", "-", "-o", tmp_path / "table")
    assert json.loads(done.stdout)["rows"][0]["plan"]["kernels"] == 1


def test_markdown_keeps_names_as_text(tmp_path):
    model = save_model(tmp_path / "a|b.onnx", CHAIN, {"wide": "<img src=x>\n@all"})
    castfuse("bench", model, "--plan-only", "--save", tmp_path / "b.json")
    arguments = "--plan-only", "-b", tmp_path / "b.json", "--fusion", "off", "-f", "markdown"
    text = castfuse("bench", model, *arguments, status=1).stdout
    assert "| name | kernels | verdict |\n| --- | ---: | --- |\n" in text
    assert r"a\|b.onnx | 4 | regression |" in text and r"\<img src=x\>\\x0a\@all" in text


def test_progress_shows_on_a_terminal_alone(model):
    assert "[#" in on_terminal("stderr", "bench", model, *BRIEF)
    assert castfuse("bench", model, *BRIEF).stderr == ""


def test_a_threshold_needs_its_percent_sign(model):
    assert "such as 10%" in refusal("bench", model, "--fail-if-slower", "0.1")
