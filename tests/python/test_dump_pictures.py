"""The drawn formats of a dump: DOT, SVG, and the HTML page in a real browser."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import castfuse as cf
from browser import Browser
from command import castfuse, refusal, save_model

LAYERS = """(float16[8, 64] x, float[64, 64] w) => (float[8, 64] y)
    <float[1] gain = {2}, int64[1] zero = {0}> {
    wide = Cast<to=1>(x)  same = Cast<to=1>(wide)  first = MatMul(same, w)  active = Relu(first)
    second = MatMul(active, w)  root = Sqrt(gain)  scaled = Mul(second, root)
    extents = Shape(x)  rows = Gather(extents, zero)  count = Cast<to=1>(rows)
    mean = Div(scaled, count)  y = Softmax(mean) }"""
DRAWN = ["x", "wide", "same", "w", "first", "active", "second", "scaled", "mean", "y"]
# Each name, and how it must read.
HOSTILE = {
    '"quoted\\"] \\N \\G \\n \\': '"quoted\\"] \\N \\G \\n \\',
    "</script><script>document.title='hit'</script>": None,
    "<!--<script> <img src=x onerror=\"document.title='hit'\">": None,
    "</b>>]; a -> b ]]> &amp; &#0; &nothing; --": None,
    "two\nlines\x1b[2J\x9b\uffff": r"two\x0alines\x1b[2J\u009b\uffff",
    "%s%n\u202e猫 ${x} `y`": r"%s%n\u202e猫 ${x} `y`",
    "not UTF8!": r"not \xff\xc0\xed\xa0\x80",
    "__proto__": None,
}
SHOWN = [shown or name for name, shown in HOSTILE.items()]
SVG = "{http://www.w3.org/2000/svg}"


def save_chain(path, names):
    """Casts from f16 to f32 and back, with these names."""
    nodes = " ".join(f"v{i + 1} = Cast<to={10 if i % 2 else 1}>(v{i})" for i in range(len(names)))
    graph = f"(float16[64] v0) => (float16[64] y) {{ {nodes} y = Neg(v{len(names)}) }}"
    return save_model(path, graph, {f"v{i + 1}": name for i, name in enumerate(names)})


@pytest.fixture
def hostile(tmp_path):
    model = save_chain(tmp_path / '<i>&"title.onnx', list(HOSTILE))
    model.write_bytes(model.read_bytes().replace(b"UTF8!", b"\xff\xc0\xed\xa0\x80"))
    return model


@pytest.fixture
def layers(tmp_path):
    return save_model(tmp_path / "layers.onnx", LAYERS)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def open_page(chromium, tmp_path):
    def dump_and_open(model, *options, command="dump"):
        castfuse(command, model, *options, "-o", tmp_path / "plan.html", env={"PATH": ""})
        chromium.open(tmp_path / "plan.html")
        return chromium

    yield dump_and_open
    assert chromium.reported("Runtime.exceptionThrown") == []
    assert len(chromium.reported("Network.requestWillBeSent")) == 1  # The page itself.


def read_dot(text):
    """By Graphviz's own parser: each cluster's names, and the recorded side's edges."""
    done = subprocess.run(["dot", "-Tdot_json"], input=text.encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    graph = json.loads(done.stdout)
    objects = graph["objects"]
    names = [re.match("<b>(.*?)</b>", entry["label"])[1] for entry in objects]
    clusters = {
        entry["name"].removeprefix("cluster_"): [names[n] for n in entry["nodes"]]
        for entry in objects
        if "nodes" in entry
    }
    edges = [
        (names[edge["tail"]], names[edge["head"]])
        for edge in graph["edges"]
        if objects[edge["tail"]]["name"].startswith("recorded")
    ]
    return clusters, sorted(edges)


def svg_texts(text):
    return [element.text for element in ElementTree.fromstring(text).iter(f"{SVG}text")]


def test_dot_clusters_kernels_and_folds_constants_and_shapes_away(layers):
    clusters, edges = read_dot(castfuse("dump", layers, "--format", "dot").stdout)
    assert clusters["recorded"] == DRAWN
    assert clusters["kernel0"] == ["wide", "first", "active"]
    assert set(clusters["planned"]) == set(DRAWN) - {"same"}
    path = [name for name in DRAWN if name != "w"]
    assert edges == sorted([*zip(path, path[1:], strict=False), ("w", "first"), ("w", "second")])


def test_a_picture_of_one_neighbourhood(layers):
    clusters, edges = read_dot(castfuse("dump", layers, "-f", "dot", "--node", "same").stdout)
    assert edges == [("same", "first"), ("wide", "same")]
    assert list(clusters) == ["recorded", "planned", "kernel0"]


def test_a_label_given_twice_draws_no_cycle(tmp_path):
    model = save_chain(tmp_path / "m.onnx", ["a", "b", "a", "a"])
    clusters, edges = read_dot(castfuse("dump", model, "--format", "dot").stdout)
    assert clusters["recorded"] == ["v0", "a", "b", "a", "y"] and len(edges) == 4


def test_hostile_names_stay_text_in_svg(hostile, tmp_path):
    castfuse("dump", hostile, "-o", tmp_path / "plan.svg")
    texts = svg_texts((tmp_path / "plan.svg").read_bytes())
    assert [text for text in texts if text in SHOWN] == SHOWN and hostile.name in texts


def test_blank_and_long_names_are_drawn(tmp_path):
    model = save_chain(tmp_path / "m.onnx", [" ", "猫" * 20000 + "end"])
    assert "..." + "猫" * 61 + "end" in svg_texts(castfuse("dump", model, "-f", "svg").stdout)


def test_a_missing_or_failing_dot_is_explained(layers, tmp_path):
    only_here = {"PATH": str(tmp_path)}
    assert "apt-get install graphviz" in refusal("dump", layers, "-f", "svg", env=only_here)
    (tmp_path / "dot").write_text("#!/bin/sh\necho 'no fonts' >&2\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    assert "`dot` failed: no fonts" in refusal("dump", layers, "-f", "svg", env=only_here)


def test_a_signal_ends_a_slow_dot(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text(
        f"#!/bin/sh\necho $$ > {tmp_path}/pid\nkill -USR1 $PPID\nexec {shutil.which('sleep')} 30\n"
    )
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        cf.dump(cf.ones(2) + 1, format="svg")
    signal.signal(signal.SIGUSR1, previous)
    assert time.monotonic() - start < 30, "it waited for dot"
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


def test_the_environment_chooses_formats(layers, tmp_path):
    def endings(folder, formats):
        env = {"CASTFUSE_DUMP": str(tmp_path / folder), "CASTFUSE_DUMP_FORMATS": formats}
        castfuse("run", layers, env=env)
        return {path.suffix for path in (tmp_path / folder).iterdir()}

    assert endings("usual", "") == {".txt", ".json", ".dot", ".html"}
    assert endings("chosen", "svg,text") == {".svg", ".txt"}
    assert any("active" in svg_texts(path.read_bytes()) for path in tmp_path.glob("chosen/*.svg"))
    for formats, words in [("pdf", "no format 'pdf'"), ("trace", "needs a profile")]:
        env = {"CASTFUSE_DUMP": str(tmp_path), "CASTFUSE_DUMP_FORMATS": formats}
        assert words in refusal("run", layers, env=env)


def test_python_draws_sessions_and_lazy_tensors(layers):
    session = cf.InferenceSession(layers)
    feeds = {"x": np.ones((8, 64), np.float16), "w": np.ones((64, 64), np.float32)}
    assert read_dot(session.dump(feeds, format="dot"))[0]["recorded"] == DRAWN
    assert "GFLOP/s" in session.dump(feeds, node="first", profile_seconds=1e-6)
    with pytest.raises(cf.Error, match="'w'"):
        session.dump({"x": feeds["x"]})
    y = (cf.asarray(feeds["w"]).label("start") * 3).label("tripled")
    assert read_dot(cf.dump(y, format="dot"))[1] == [("start", "tripled")]
    assert "tripled" in svg_texts(y._repr_mimebundle_()["image/svg+xml"])


def backgrounds(page, selector):
    found = f"[...document.querySelectorAll('{selector}')]"
    return page.evaluate(f"{found}.map(each => getComputedStyle(each).backgroundColor)")


def test_each_kernel_has_a_colour(open_page, layers):
    page = open_page(layers)
    assert len(set(backgrounds(page, ".kernel"))) == len(page.texts(".kernel")) > 1
    assert page.texts("td, #strip div") == []


def test_a_click_gives_the_reason(open_page, layers):
    page = open_page(layers, "--profile", "--ir")
    assert page.texts("#recorded .box b") == DRAWN
    assert page.texts("#planned .kernel .box b")[:3] == ["wide", "first", "active"]
    assert len(page.texts("#recorded path")) == 10
    page.click("#recorded .box", DRAWN.index("same"))
    assert "eliminated: its operand already has this dtype" in page.texts("#details")[0]
    page.click("#recorded .box", DRAWN.index("active"))
    assert page.texts(".box.selected b") == ["active", "active"]
    assert "many times (read by second)" in page.texts("#details")[0]
    page.click("#planned .heading")
    assert page.texts("#recorded .selected b") == ["wide", "first", "active"]
    assert "GFLOP/s" in page.texts("#details")[0] and page.texts("#details pre")


def test_hostile_names_stay_text_in_a_profile(open_page, tmp_path):
    names = [name for name in HOSTILE if "UTF8" not in name]
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(len(names)))
    graph = f"(float[64] v0) => (float[64] v{len(names)}) {{ {nodes} }}"
    model = save_model(tmp_path / "m.onnx", graph, {f"v{i + 1}": n for i, n in enumerate(names)})
    page = open_page(model, "--fusion=off", "--time=1ms", command="profile")
    assert sorted(page.texts("td .name")) == sorted(HOSTILE[name] or name for name in names)
    assert len(page.texts("script")) == 3 and page.texts("img, i") == []


def test_a_profile_of_2000_nodes_in_two_plans(open_page, tmp_path):
    nodes = " ".join(
        f"p{i} = MatMul(v{i}, w)  a{i} = Abs(p{i})  b{i} = Sqrt(a{i})  v{i + 1} = Neg(b{i})"
        for i in range(500)
    )
    graph = f"""(float[4, 16] v0, float[16, 16] w) => (float[2, n] y) {{
        {nodes}  found = NonZero(v500)  real = Cast<to=1>(found)  y = Exp(real) }}"""
    page = open_page(save_model(tmp_path / "m.onnx", graph), "--time=1ms", command="profile")
    profile = json.loads(page.texts("#profile")[0])
    kernels = profile["kernels"]
    assert page.texts("td .name") == [kernel["name"] for kernel in kernels] and len(kernels) > 500

    # The table sorts, in both directions, and a row leads to its kernel in whichever plan.
    page.click("th button", page.texts("th").index("Name"))
    products = [name for name in page.texts("td .name") if name.startswith("p")]
    assert products == [f"p{i}" for i in range(500)]
    page.click("th button", page.texts("th").index("Name"))
    page.click("tbody tr")
    assert page.texts("tr.selected .name") == ["y"] == page.texts("#recorded .selected b")[-1:]
    assert len(page.texts(".box")) < 100
    page.type("#search", "p499")
    page.click("tbody tr")
    assert page.texts("#recorded .selected b")[:2] == ["p499", "a499"]
    assert len(page.texts("#recorded .box")) > 2000 and "of the run" in page.texts("#details")[0]

    # The slower that a kernel is, the less blue its colour has.
    plan = next(kernel["plan"] for kernel in kernels if kernel["name"] == "p0")
    blues = [int(re.findall(r"\d+", color)[2]) for color in backgrounds(page, ".kernel")]
    by_time = [blues[kernel["id"]] for kernel in kernels if kernel["plan"] == plan]
    assert by_time == sorted(by_time) and by_time[0] < by_time[-1]
    assert backgrounds(page, "#strip div") == backgrounds(page, ".kernel")

    # The plot has a dot for each kernel that computes, further right for more work on each byte.
    plotted = [kernel for kernel in reversed(kernels) if kernel["arithmetic"]]
    xs = page.evaluate(
        "[...document.querySelectorAll('#roofline circle')].map(c => c.cx.baseVal.value)"
    )
    intensities = np.log([kernel["arithmetic"] / kernel["bytes"] for kernel in plotted])
    assert np.corrcoef(xs, intensities)[0, 1] == pytest.approx(1)
    page.click("#roofline circle", len(plotted) - 1)
    assert page.texts("#roofline .selected")[0].startswith(plotted[-1]["name"] + ":")

    page.type("#search", " ")
    page.evaluate("grouping.value = 'ops', grouping.onchange()")
    assert sorted(page.texts("td .name")) == sorted(op["name"] for op in profile["ops"])


def test_hostile_names_can_be_searched_and_clicked(open_page, hostile):
    page = open_page(hostile)
    assert page.texts("#recorded .box b") == ["v0", *SHOWN, "y"]
    for row, name in enumerate(SHOWN, 1):
        page.type("#search", name)
        assert page.texts("#recorded .match b") == [name]
        page.click("#recorded .box", 0)
        page.click("#recorded .box", row)
        assert page.texts("#details h3") == [name] and "eliminated" in page.texts("#details")[0]
    assert page.evaluate("document.title") == hostile.name
    assert len(page.texts("script")) == 3 and page.texts("img, i") == []


def test_search_steps_through_a_large_graph(open_page, tmp_path):
    page = open_page(save_chain(tmp_path / "m.onnx", [f"step{i}." for i in range(700)]))
    page.type("#search", "STEP69")
    page.press("Enter")
    assert page.texts("#found") == ["2 of 11"]
    page.click("#recorded .match", 2)  # Which the search has scrolled into view.
    assert page.texts("#details h3") == ["step691."]
    page.type("#search", "absent")
    assert page.texts("#found") == ["no match"] and page.texts(".match") == []
