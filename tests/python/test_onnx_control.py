"""Subgraphs, functions, and shapes that depend on data. ONNX Runtime is the oracle."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import castfuse
from tiny_models import X, assert_same, load, proto


def assert_like_the_oracle(model, *feeds):
    """One session takes all the feeds twice over, so that what it keeps is tested too."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    oracle = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session = castfuse.InferenceSession(model.SerializeToString())
    for feed in feeds * 2:
        feed = {name: v if isinstance(v, list) else np.asarray(v) for name, v in feed.items()}
        for got, want in zip(session.run(None, feed), oracle.run(None, feed), strict=True):
            assert_same(got, want)


def test_a_branch_on_a_flag_or_on_the_data():
    branches = """y = If(c) <then_branch = a () => (float[] t) { t = Add(twice, x) },
                             else_branch = b () => (float[] e) { e = Transpose(twice) }>"""
    by_flag = f"(bool c, float[N, M] x) => (float[] y) {{ twice = Add(x, x) {branches} }}"
    assert_like_the_oracle(proto(by_flag), {"c": True, "x": X}, {"c": False, "x": X})
    by_data = f"""(float[N, M] x) => (float[] y) <float zero = {{0}}> {{ twice = Add(x, x)
        total = ReduceSum<keepdims=0>(twice)  c = Greater(total, zero)  {branches} }}"""
    assert_like_the_oracle(proto(by_data), {"x": X}, {"x": -X}, {"x": X[2:]})


def test_a_mistake_in_a_branch_counts_only_when_it_is_taken():
    session = load("""(bool c) => (int64[1] y) <int64[1] v = {7}, int64[1] s = {2}> {
        y = If(c) <then_branch = a () => (int64[1] t) { t = Identity(v) },
                   else_branch = b () => (int64[1] bad) { bad = Reshape(v, s) }> }""")
    with pytest.raises(Exception, match="'bad'.*cannot reshape"):
        session.run(None, {"c": np.array(False)})
    assert session.run(None, {"c": np.array(True)})[0] == 7


def test_a_shape_that_is_fed():
    model = proto("(float[N, M] x, int64[K] s) => (float[] y) { y = Reshape(x, s) }")
    assert_like_the_oracle(model, *({"x": X, "s": s} for s in ([2, 6], [6, 2], [12], [2, -1, 3])))


def test_lengths_that_outgrow_the_host():
    model = proto("""(int64[K] counts) => (int64[] y) <int64 zero = {0}, int64 one = {1}> {
        n = ReduceSum<keepdims=0>(counts)  y = Range(zero, n, one) }""")
    assert_like_the_oracle(model, {"counts": [1, 2]}, {"counts": [2] * 99}, {"counts": [2, 2]})


@pytest.mark.parametrize("counter", ["int64", "int64[1]"])
def test_loops_that_are_short_long_or_empty(counter):
    model = proto(f"""(int64 n, float[4] x) => (float[4] y, float[] all, int64[] turns) {{
        y, all, turns = Loop(n, "", x) <body = b ({counter} i, bool c, float[4] a)
                => (bool d, float[4] z, float[4] each, {counter} turn) {{
            d = Identity(c)  z = Add(a, x)  each = Neg(z)  turn = Identity(i) }}> }}""")
    assert_like_the_oracle(model, *({"n": n, "x": X[0]} for n in (3, 0, 1, 300, 2)))


def test_nested_loops_that_end_on_their_data_and_grow_a_value():
    model = proto("""(float[K] x, float limit) => (float[] y) <int64 three = {3}, bool yes = {1}> {
        y = Loop("", yes, x) <body = outer (int64 i, bool c, float[] a) => (bool d, float[] z) {
            b = Loop(three, "", a) <body = inner (int64 j, bool e, float[] p)
                => (bool f, float[] q) { f = Identity(e)  q = Add(p, a) }>
            z = Concat<axis=0>(b, x)  top = ReduceMax<keepdims=0>(z)  d = Less(top, limit) }> }""")
    assert_like_the_oracle(model, *({"x": X[2], "limit": np.float32(n)} for n in (1, 5000)))


def test_a_loop_builds_a_sequence():
    model = proto("""(int64 n, float[4] x) => (float[] y, int64 length) { empty = SequenceEmpty()
        s = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[4]) a)
                => (bool d, seq(float[4]) z) {
            d = Identity(c)  f = Cast<to=1>(i)  item = Mul(x, f)  z = SequenceInsert(a, item) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(s)  length = SequenceLength(s) }""")
    assert_like_the_oracle(model, {"n": 3, "x": X[0]}, {"n": 600, "x": X[1]})


def test_appending_takes_no_copy_of_a_sequence():
    """Copies would pass the limit on what describes sequences."""
    chain = " ".join(f"s{i + 1} = SequenceInsert(s{i}, x)" for i in range(20_000))
    session = load(f"""(float x) => (int64 n) {{
        s0 = SequenceEmpty()  {chain}  n = SequenceLength(s20000) }}""")
    assert session.run(None, {"x": 1}) == [20_000]


def test_a_sequence_of_too_many_items_is_refused():
    session = load("""(int64[1] size) => (int64 n) {
        x = ConstantOfShape(size)  items = SplitToSequence(x)  n = SequenceLength(items) }""")
    with pytest.raises(castfuse.errors.LimitError, match="'items'.*too many items"):
        session.run(None, {"size": [10**9]})
    assert session.run(None, {"size": [5]}) == [5]


def test_a_loop_variable_cannot_be_an_initializer():
    with pytest.raises(Exception, match="'a' is both an input and an initializer"):
        load("""(int64 n, float x) => (float y, float z) { y, z = Loop(n, "", x, x) <body =
            b (int64 i, bool c, float a, float p) => (bool c, float r, float p) <float a = {1}> {
                r = Neg(a) }> }""")


SCAN_BODY = """body = b (float[K] state, float[K] item) => (float[K] next, float[K] each) {
    next = Add(state, item)  each = Neg(next) }"""


def test_a_scan_along_any_axis_in_either_direction():
    model = proto(f"""(float[3] start, float[3, M] x) => (float[3] y, float[] all) {{
        y, all = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1], {SCAN_BODY}> }}""")
    assert_like_the_oracle(model, {"start": X[:, 0], "x": X})


def test_a_scan_of_a_batch_with_lengths():
    model = proto(
        f"""(int64[2] lengths, float[2, 2] start, float[2, 3, 2] x) => (float[] y, float[] all) {{
        y, all = Scan(lengths, start, x) <num_scan_inputs=1, directions=[1], {SCAN_BODY}> }}""",
        opset=8,
    )
    assert_like_the_oracle(model, {"lengths": [3, 2], "start": X[:2, :2], "x": X.reshape(2, 3, 2)})


def with_functions(graph, *functions):
    header = 'opset_import: ["" : 21, "local" : 1]'
    text = "".join(f'<domain: "local", {header}> {function}' for function in functions)
    return onnx.parser.parse_model(f"<ir_version: 10, {header}> g {graph} {text}")


def test_functions_with_attributes_defaults_and_absent_inputs():
    model = with_functions(
        """(float[3, 4] x) => (float[] y, float[] z) <float low = {-2}> {
            y = local.outer<along=1>(x, low)  z = local.outer(x) }""",
        """outer <along: int = 0> (x, low) => (y) {
            c = Clip(x, low)  y = local.inner<axis: int = @along>(c) }""",
        "inner <axis> (x) => (y) { y = Concat<axis: int = @axis>(x, x) }",
    )
    session = castfuse.InferenceSession(model.SerializeToString())
    y, z = session.run(None, {"x": X})
    assert_same(y, np.tile(np.maximum(X, -2), (1, 2)))
    assert_same(z, np.tile(X, (2, 1)))


@pytest.mark.parametrize(
    "calls, depth, cause",
    [
        (1, 70, "deeper than the limit of 64"),
        (4, 20, "expand past the limit"),
        (1, 0, "calls itself"),
    ],
)
def test_functions_without_end_are_refused(calls, depth, cause):
    def function(level):
        chain = " ".join(f"t{i + 1} = local.f{level + 1}(t{i})" for i in range(calls))
        return f"f{level} (t0) => (t{calls}) {{ {chain} }}"

    last = f"f{depth} (x) => (y) {{ y = {'Neg' if depth else 'local.f0'}(x) }}"
    model = with_functions(
        "(float x) => (float y) { y = local.f0(x) }", *map(function, range(depth)), last
    )
    with pytest.raises(Exception, match=cause):
        castfuse.InferenceSession(model.SerializeToString())


def test_an_attribute_counts_each_time_that_it_is_referred_to():
    uses = " ".join(f"t{i} = Constant<value: tensor = @a>()" for i in range(200))
    model = with_functions("() => (float[] y) { y = local.f() }", f"f <a> () => (t0) {{ {uses} }}")
    megabyte = onnx.numpy_helper.from_array(np.zeros(2**18, np.float32))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("a", megabyte))
    with pytest.raises(castfuse.errors.LimitError, match="expand past the limit"):
        castfuse.InferenceSession(model.SerializeToString())


def test_a_cycle_through_a_subgraph_is_refused():
    with pytest.raises(Exception, match="cycle.*'y'"):
        load("""(bool c) => (float y) { y = If(c) <then_branch = t () => (float z) { z = Neg(y) },
            else_branch = e () => (float z) { z = Abs(y) }> }""")


def test_loading_evaluates_nothing():
    """The branch that is not taken would sum 2^50 elements to find a shape."""
    session = load("""(bool c) => (int64[] y) <int64[2] huge = {33554432, 33554432},
                                               float[3] w = {1, 0, 2}> {
        y = If(c) <then_branch = a () => (int64[] t) { n = Sin(w)  t = NonZero(n) },
                   else_branch = b () => (int64[] e) {
            z = ConstantOfShape(huge)  p = Exp(z)  s = ReduceSum(p)  e = NonZero(s) }> }""")
    assert_same(session.run(None, {"c": True})[0], np.array([[0, 2]]))


def nested_loops(depth, condition):
    """Spliced as bytes, because protobuf will not nest so deep. Each gives y = Neg(x)."""

    def field(number, content):
        size = len(content)
        return (
            bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content
        )

    def part(text):
        return onnx.parser.parse_graph(f"g {text}").SerializeToString()

    loop = onnx.helper.make_node("Loop", ["n", condition, "x"], ["y"]).SerializeToString()
    body = onnx.AttributeProto(name="body", type=onnx.AttributeProto.GRAPH).SerializeToString()
    ports = "(int64 i, bool c, float[] x) => (bool c, float[] y)"
    top = "(int64 n, bool go, float[] x) => (float[] y)"
    graph = part(f"{ports} {{ y = Neg(x) }}")
    for level in reversed(range(depth)):
        empty = part(f"{ports if level else top} {{}}")
        graph = empty + field(1, loop + field(5, body + field(6, graph)))
    model = proto()
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


@pytest.mark.parametrize("condition", ["", "go"], ids=["by iterations", "as steps"])
def test_the_deepest_nesting_fits_a_small_stack(condition):
    def run(depth):
        session = castfuse.InferenceSession(nested_loops(depth, condition))
        return session.run(None, {"n": 1, "go": True, "x": X})[0]

    previous = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert_same(pool.submit(run, 64).result(), -X)
            with pytest.raises(castfuse.errors.LimitError, match="deeper than the limit of 64"):
                pool.submit(run, 65).result()
    finally:
        threading.stack_size(previous)


def test_a_model_with_no_inputs_or_outputs():
    assert load("() => () { unused = Constant<value_int=1>() }").run(None, {}) == []


def test_an_initializer_stands_in_for_an_input():
    model = proto("""(float[4] w, float[3, 4] x) => (float[] y) <float[4] w = {1, 2, 3, 4}> {
        squared = Mul(w, w)  y = Add(x, squared) }""")
    assert_like_the_oracle(model, {"x": X}, {"x": X, "w": X[0]})


def test_only_what_a_wanted_output_needs_is_run():
    session = load("(int32 a, int32 b) => (int32 q, int32 s) { q = Div(a, b)  s = Add(a, b) }")
    feeds = {"a": np.array(5, np.int32), "b": np.array(0, np.int32)}
    assert session.run(["s"], feeds) == [5]
    with pytest.raises(Exception, match="zero"):
        session.run(["q"], feeds)


def test_outputs_of_a_recorded_run_alias_nothing():
    session = load("""(float[4] x) => (float[4] a, float[4] b, float[2] c, int64[] where)
        <float[2] w = {1, 2}> {
        a = Identity(x)  b = Identity(x)  c = Identity(w)  where = NonZero(x) }""")
    x = X[0].copy()
    a, b, c, _ = session.run(None, {"x": x})
    a[:] = c[:] = 0
    assert_same(b, X[0])
    assert_same(x, X[0])
    assert_same(session.run(None, {"x": x})[2], np.float32([1, 2]))


@pytest.mark.parametrize("rows", [0, 2])
def test_a_loop_of_no_turns_keeps_the_shape_of_its_items(rows):
    session = load("""(int64 count, int32[N, 3, 4] x) => (int32[] y) { y = Loop(count, "") <body =
        b (int64 i, bool go) => (bool go, int32[] item) {
        row = Gather(x, i)  item = Transpose(row) }> }""")
    x = np.ones((rows, 3, 4), np.int32)
    assert_same(session.run(None, {"count": np.array(0), "x": x})[0], np.zeros((0, 4, 3), np.int32))


def test_a_body_that_never_runs_may_make_no_sense():
    session = load("""(int64 count, float[3] x) => (float[] y) <int64[2] shape = {2, 2}> {
        y = Loop(count, "") <body = b (int64 i, bool go) => (bool go, float[K, 5] item) {
        item = Reshape(x, shape) }> }""")
    assert session.run(None, {"count": np.array(0), "x": X[0, :3]})[0].shape == (0, 0, 5)


def test_a_scan_of_no_length_keeps_the_shape_of_its_items():
    session = load("""(float[N, M] x) => (float[] y) { y = Scan(x) <num_scan_inputs = 1, body =
        b (float[] row) => (float[] item) { item = Concat<axis=0>(row, row) }> }""")
    assert_same(session.run(None, {"x": X[:0]})[0], np.zeros((0, 8), np.float32))
