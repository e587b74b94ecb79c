"""Loops as steps of a plan. The oracles are NumPy, and the same body recorded at each iteration."""

import json
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import castfuse as cf
from castfuse import errors
from tiny_models import assert_same, load, proto

f16, f32 = np.float16, np.float32


def noise(*shape, dtype=f32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def unrolled(body, carry, xs):
    ys = []
    for i in range(xs.shape[0]):
        carry, y = body(carry, xs[i])
        ys.append(y[None])
    return carry, cf.concatenate(ys)


def loops_of(report):
    return [kernel for kernel in report["kernels"] if kernel["kind"] == "loop"]


@pytest.mark.parametrize("count", [0, 1, 2, 7])
@pytest.mark.parametrize("reverse", [False, True])
def test_nested_carries_inputs_and_results(count, reverse):
    def body(carry, x):
        total, (a, b) = carry["total"] + x[0] * x[1], carry["pair"]
        return {"total": total, "pair": (b, a)}, [total, None, x[1]]

    xs = np.arange(3 * count).reshape(count, 3), np.arange(count) + 1
    init = {"total": np.ones(3, np.int64), "pair": (f32(1), f32(2))}
    carry, (totals, nothing, echo) = cf.scan(body, init, xs, reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    products = xs[0] * xs[1][:, None]
    assert_same(totals, 1 + np.cumsum(products[order], 0)[order])
    assert_same(carry["total"], 1 + products.sum(0))
    assert_same(carry["pair"][0], f32(1 + count % 2))
    assert_same(echo, xs[1])
    assert nothing is None


@pytest.mark.parametrize("precision", ["exact", "headroom", "wide"])
@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_bits_are_those_of_the_unrolled_graph(precision, fusion, dtype):
    device = cf.Device(precision=precision, fusion=fusion)
    w, xs, start = (
        cf.asarray(noise(*s, dtype=dtype), device=device) for s in [(9, 9), (6, 2, 9), (2, 9)]
    )

    def body(h, x):
        h = cf.tanh(h @ (w * 0.3).T + x) * cf.exp(w[0])
        return h, cf.softmax(h, -1)

    last, ys = cf.scan(body, start * 1.1, xs * 0.7)
    want_last, want_ys = unrolled(body, start * 1.1, xs * 0.7)
    cf.evaluate(last, ys)
    cf.evaluate(want_last, want_ys)
    assert_same(last, want_last)
    assert_same(ys, want_ys)


@pytest.mark.parametrize("isa", ["baseline", "avx2", None])
@pytest.mark.parametrize("rows", [1, 3, 6, 7])
@pytest.mark.parametrize(("dtype", "largest"), [(f32, 3), (f32, 3000), (f16, 2000)])
def test_later_iterations_multiply_their_own_rows(isa, rows, dtype, largest):
    device, random = cf.Device(isa=isa), np.random.default_rng(rows)

    def products(weight, xs):
        def body(total, x):
            return total + x[:, 1:] @ weight.astype("float32"), x[:, :-1] @ weight.astype("float32")

        return cf.scan(body, cf.zeros((rows, weight.shape[1]), device=device), xs)

    for k, n in [(1, 40), (33, 5), (64, 100), (128, 384), (512, 331), (513, 64)]:
        w = random.integers(-largest, largest, (k, n))
        run = cf.function(partial(products, cf.asarray(w.astype(dtype), device=device)))
        for _ in range(2):
            xs = random.integers(-2, 3, (4, rows, k + 1))
            total, each = run(cf.asarray(xs.astype(f32), device=device))
            assert_same(total, f32((xs[..., 1:] @ w).sum(0)))
            assert_same(each, f32(xs[..., :-1] @ w))


def test_a_dequantised_weight_is_still_read_as_integers():
    def bytes_of(x):
        return cf.dequantize(cf.quantize(x, f32(0.03), dtype="int8"), f32(0.03))

    w = bytes_of(cf.asarray(noise(300, 300)))

    def body(h, _):
        return cf.tanh(bytes_of(h) @ w), h

    start, xs = cf.asarray(noise(2, 300)), cf.asarray(noise(3))
    assert_same(cf.scan(body, start, xs)[0], unrolled(body, start, xs)[0])


def test_loops_nest_and_read_every_level():
    def outer(total, row):
        inner, _ = cf.scan(lambda s, j: (s + row * j + total, None), total * 0, length=4)
        return inner, inner

    rows = np.arange(15).reshape(5, 3)
    want = np.stack(list(accumulate(rows, lambda t, row: 6 * row + 4 * t, initial=1))[1:])
    assert_same(cf.scan(outer, np.ones(3, np.int64), rows)[1], want)
    assert_same(cf.function(lambda t, r: cf.scan(outer, t, r)[1])(np.ones(3, np.int64), rows), want)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_condition_ends_it_early(reverse):
    last, ys = cf.scan(
        lambda x, _: (x * 2, x), f32(1), length=6, reverse=reverse, condition=lambda x: x < 5
    )
    assert_same(last, f32(8))
    assert_same(ys, f32([1, 2, 4, 0, 0, 0])[:: -1 if reverse else 1])


def test_a_body_that_never_runs_cannot_fail():
    zero = cf.asarray(np.int32(0))
    last, _ = cf.scan(
        lambda x, _: (x + 6 // zero, None), np.int32(3), length=9, condition=lambda _: zero != 0
    )
    assert_same(last, np.int32(3))


@pytest.mark.parametrize("fusion", [True, False])
def test_an_error_names_its_op_and_its_iteration(fusion):
    xs = cf.asarray(np.int32([[1, 2], [3, 4], [5, 0], [0, 0]]), device=cf.Device(fusion=fusion))
    forward, backward = (
        cf.scan(lambda total, x: (total + 60 // x, None), xs[0], xs, reverse=r)[0] for r in (0, 1)
    )
    with pytest.raises(errors.Error, match="iteration 2: .*division by zero at index 1"):
        cf.evaluate(forward, backward)
    with pytest.raises(errors.Error, match="iteration 3: .*division by zero at index 0"):
        cf.evaluate(backward)


def test_mistakes_in_recording():
    kept = []

    def leak(carry, x):
        kept.append(carry)
        return carry, None

    x = noise(3, 2)
    cf.scan(leak, x[0], x)
    for body, arguments, cause in [
        (lambda c, x: (c[:1], None), (x[0], x), r"starts as f32\[2\], and the body gives f32\[1\]"),
        (lambda c, x: ((c, c), None), (x[0], x), "does not nest"),
        (lambda c, x: (c, None), (x[0], (x, x[:2])), "needs 3 entries"),
        (lambda c, x: (c, None), (x[0],), "needs a length"),
        (lambda c, x: (c, None), (0.5, x), "NumPy scalar"),
        (lambda c, x: (c + kept[0], None), (x[0], x), "from inside another loop"),
        (lambda c, x: (np.asarray(c), None), (x[0], x), "placeholder"),
        (lambda c, x: 1 // 0, (x[0], x), "by zero"),
    ]:
        with pytest.raises(Exception, match=cause):
            cf.scan(body, *arguments)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_independent_loops_of_unequal_lengths(threads):
    device = cf.Device(threads=threads)
    counts = [3000, 2500, 2, 2900, 2800, 2700]
    start = cf.asarray(np.arange(64), device=device)
    stacks = [cf.scan(lambda a, i: (a + i, a), start, length=n)[1] for n in counts]
    sums = [cf.sum(stack, 0) for stack in stacks]
    cf.evaluate(*sums)
    for n, got in zip(counts, sums, strict=True):
        assert_same(got, n * np.arange(64) + n * (n - 1) * (n - 2) // 6)


@pytest.mark.parametrize("n", [2, 5, 40])
def test_determinants(n):
    x = noise(3, n, n, dtype=np.float64)
    x[0, :, n // 2] = 0
    np.testing.assert_allclose(cf.det(x), np.linalg.det(x), rtol=1e-10)


# ONNX


def counted(body, ports="", head="float[4] x", count="n", start='""'):
    return f"""(int64 n, {head}) => (float[] y) <{ports or "bool yes = {1}"}> {{
        y = Loop({count}, {start}, x) <body = b (int64 i, bool c, float[] a) => (bool d, float[] z)
        {{ {body} }}> }}"""


def report_of(session, feeds):
    return json.loads(session.dump(feeds, format="json"))


def test_a_plan_does_not_grow_with_the_trip_count():
    session = load(counted("d = Identity(c)  z = Add(a, x)"))
    feeds = [{"n": np.array(n), "x": f32([0, 1, 2, 3])} for n in (100, 100_000)]
    short, long = (report_of(session, feed) for feed in feeds)
    for figure in ("ops", "kernels", "workspace_bytes"):
        assert short["summary"][figure] == long["summary"][figure]
    assert 1000 * short["summary"]["bytes_moved"] == long["summary"]["bytes_moved"]
    (loop,) = loops_of(long)
    assert (loop["iterations"], loop["body"]["kernels"][0]["names"]) == (100_000, ["z"])
    assert "for 100 iterations" in session.dump(feeds[0])
    assert_same(session.run(None, feeds[1])[0], 100_001 * feeds[1]["x"])


def test_a_loop_that_ends_on_its_data_is_planned():
    body = "z = Add(a, x)  top = ReduceMax<keepdims=0>(z)  d = Less(top, limit)"
    session = load(counted(body, "float limit = {1000}", count='""'))
    for step, taken in [(1, 1000), (300, 4), (2000, 2)]:
        feeds = {"n": np.array(0), "x": f32([0, 0, step, 0])}
        assert_same(session.run(None, feeds)[0], taken * feeds["x"])
    report = report_of(session, feeds)
    assert loops_of(report)[0]["conditional"]


@pytest.mark.parametrize("most", [3, 500, 2**62])
def test_a_loop_that_ends_on_its_data_gathers_what_it_reached(most):
    session = load("""(int64 n, bool go, float x) => (float y, float[] all) <float limit = {20}> {
        y, all = Loop(n, go, x) <body = b (int64 i, bool c, float a) => (bool d, float z, float e)
            { z = Add(a, x)  d = Less(z, limit)  e = Neg(a) }> }""")
    for go in (True, False):
        y, gathered = session.run(None, {"n": np.array(most), "go": go, "x": f32(2)})
        taken = go * min(most, 9)
        assert_same(y, f32(2 + 2 * taken))
        assert_same(gathered, -2 * np.arange(1, taken + 1, dtype=f32))


def test_a_length_that_a_short_loop_counts_stays_known():
    session = load("""(float[20] x) => (float[] y)
        <int64 n = {6}, int64[1] zero = {0}, int64[1] two = {2}> {
        length, sum = Loop(n, "", zero, x) <body = b (int64 i, bool c, int64[1] k, float[20] a)
            => (bool c, int64[1] more, float[20] z) { more = Add(k, two)  z = Add(a, x) }>
        y = Slice(sum, zero, length) }""")
    recorded = cf.function(lambda x: session.record({"x": x})[0])
    x = np.arange(20, dtype=f32)
    assert_same(recorded(cf.asarray(x, device=session.device)), 7 * x[:12])


def test_an_error_in_a_body_names_its_node():
    session = load(counted("d = Identity(c)  picked = Gather(x, i)  z = Add(a, picked)"))
    with pytest.raises(errors.Error, match="'y': iteration 4: node 'picked': .*4"):
        session.run(None, {"n": np.array(9), "x": noise(4)})


@pytest.mark.parametrize("count", [4, 12])
def test_an_overflow_is_carried_between_iterations(count):
    graph = """(int64 n, float16[2] x, float16[N] factors) => (float16[2] y, float16[] all) {
        y, each = Loop(n, "", x) <body = b (int64 i, bool c, float16[2] a)
            => (bool c, float16[2] z, float16[2] e) {
                f = Gather(factors, i)  z = Mul(a, f)  e = Identity(z) }>
        all = Div(each, x) }"""
    factors = f16([16, 16, 1 / 16, 1 / 16] + [1] * 8)
    feeds = {"n": np.array(count), "x": f16([1, 4096]), "factors": factors}
    y, ratios = load(graph).run(None, feeds)
    assert_same(y, feeds["x"])
    assert_same(ratios, np.cumprod(factors)[:count, None].repeat(2, 1))
    assert_same(load(graph, precision="exact").run(None, feeds)[0], f16([1, np.inf]))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("backwards", [0, 1])
def test_a_long_scan_along_any_axis(axis, backwards):
    session = load(f"""(float[] start, float[] x) => (float[] y, float[] all) {{
        y, all = Scan(start, x) <num_scan_inputs=1,
            scan_input_axes=[{axis}], scan_input_directions=[{backwards}],
            scan_output_axes=[{axis}], scan_output_directions=[{1 - backwards}],
            body = b (float[] a, float[] item) => (float[] z, float[] e) {{
                z = Add(a, item)  e = Neg(z) }}> }}""")
    x = np.arange(210, dtype=f32).reshape(5, 6, 7)
    feeds = {"start": np.zeros_like(x.sum(axis)), "x": x}
    sums = -np.cumsum(np.flip(x, axis) if backwards else x, axis)
    y, gathered = session.run(None, feeds)
    assert_same(y, x.sum(axis))
    assert_same(gathered, sums if backwards else np.flip(sums, axis))
    assert loops_of(report_of(session, feeds))


def test_a_seeded_draw_is_new_at_each_iteration_however_it_is_recorded():
    session = load("""(int64 n, int64 m) => (float[] y) {
        y = Loop(n, "") <body = a (int64 i, bool c) => (bool c, float[] row) {
            row = Loop(m, "") <body = b (int64 j, bool e) => (bool e, float[2] r) {
                r = RandomUniform<shape=[2], seed=5.0>() }> }> }""")
    draws = {
        (n, m): session.run(None, {"n": np.array(n), "m": np.array(m)})[0]
        for n in (3, 8)
        for m in (3, 8)
    }
    assert len(np.unique(draws[8, 8])) == 128
    for (n, m), got in draws.items():
        assert_same(got, draws[8, 8][:n, :m])
    stack = np.asarray(cf.scan(lambda _, i: (None, cf.random((2,), seed=1)), None, length=5)[1])
    assert len(np.unique(stack)) == 10


@pytest.mark.parametrize("threads", [1, 2])
def test_both_directions_of_a_long_layer(threads):
    def graph(direction):
        return f"""(float[] x, float[] w, float[] r) => (float[] y, float[] h) {{
            y, h = LSTM<hidden_size=24, direction="{direction}">(x, w, r) }}"""

    x, w, r = noise(200, 2, 5), noise(2, 96, 5), noise(2, 96, 24) / 5
    session = load(graph("bidirectional"), intra_op_num_threads=threads)
    y, h = session.run(None, {"x": x, "w": w, "r": r})
    for side, order in enumerate([slice(None), slice(None, None, -1)]):
        feeds = {"x": x[order], "w": w[side, None], "r": r[side, None]}
        want_y, want_h = ReferenceEvaluator(proto(graph("forward"))).run(None, feeds)
        np.testing.assert_allclose(y[order, side], want_y[:, 0], atol=1e-5)
        np.testing.assert_allclose(h[side], want_h[0], atol=1e-5)
    assert len(loops_of(report_of(session, {"x": x, "w": w, "r": r}))) == 2
