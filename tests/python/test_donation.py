"""Functions and sessions whose results take over their arguments' memory."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import castfuse as cf
from castfuse.errors import ArgumentError, BadValueError
from single_node import Node, floats, halves


def test_a_cache_gains_rows_in_place():
    @cf.function(donate="cache")
    def step(cache, at, rows):
        cache = [cf.take_set(part, at, rows * scale, 1) for scale, part in enumerate(cache, 1)]
        return cache[0].sum() + cache[1].sum(), cache[::-1]

    cache = [np.zeros((2, 6, 3), np.float32) for _ in range(2)]
    want = np.zeros((2, 6, 3), np.float32)
    for first in 0, 2, 1:
        at, rows = np.array([first, first + 1]), np.full((2, 2, 3), first + 1, np.float32)
        want[:, at] = rows
        total, (second, first_part) = step(cache, at, rows)
        assert first_part is cache[0]
        assert second is cache[1]
        assert total == 3 * want.sum()
        np.testing.assert_array_equal(cache, [want, 2 * want])


def test_old_values_are_read_before_they_are_overwritten():
    @cf.function(donate=("a", "b"))
    def step(a, b):
        return cf.take_set(a, [0], 9), a[::-1] + b, a * 1.0

    a, b = np.arange(5000, dtype=np.int32), np.ones(5000, np.int32)
    *_, old = step(a, b=b)
    np.testing.assert_array_equal(old, np.arange(5000))
    np.testing.assert_array_equal(a, [9, *range(1, 5000)])
    np.testing.assert_array_equal(b, np.arange(5000, 0, -1))


def test_a_donated_array_may_also_be_another_argument():
    step = cf.function(lambda x, y: (cf.take_set(x, [0, 1], y[1::-1]), y.sum()), donate="x")
    x = np.array([1, 2, 4], np.int64)
    assert step(x, x)[1] == 7
    assert x.tolist() == [2, 1, 4]


def test_a_bad_index_spares_the_other_rows():
    step = cf.function(lambda x, at: cf.take_set(x, at, 0), donate="x")
    x = np.arange(1, 5)
    with pytest.raises(BadValueError, match="select_set: the index 4"):
        step(x, np.array([4]))
    assert x.tolist() == [1, 2, 3, 4]


def test_what_cannot_be_donated_is_refused():
    step = cf.function(lambda x, y: (x + 1, y + 1), donate=("x", "y"))
    x = np.zeros(8)
    frozen = np.broadcast_to(x, 8)
    for bad in frozen, np.zeros(16)[::2], cf.zeros(8):
        with pytest.raises(ArgumentError, match="writable, contiguous"):
            step(bad, np.zeros(8))
    with pytest.raises(ArgumentError, match="share memory"):
        step(x[:5], x[3:])
    with pytest.raises(ArgumentError, match=r"no result can take over a donated float64\[8\]"):
        cf.function(lambda x: x.sum(), donate="x")(x)
    with pytest.raises(ArgumentError, match="no parameter"):
        cf.function(lambda x: x, donate="y")


def run_bound(session, feeds, shared):
    """`shared` maps each output to the input whose array it is bound to, or to None."""
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    for output, name in shared.items():
        if name:
            binding.bind_ortvalue_output(output, cf.OrtValue.ortvalue_from_numpy(feeds[name]))
        else:
            binding.bind_output(output)
    session.run_with_iobinding(binding)
    return [value.numpy() for value in binding.get_outputs()]


def grouped(count, caches, lengths, draw=floats, **attributes):
    qkv = [draw(len(lengths), count, width) for width in (64, 32, 32)]
    ends = np.int32(lengths) - 1, np.int32(max(*lengths, count))
    tables = draw(12, 8), draw(12, 8)
    attributes |= {"outputs": 3, "num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    return Node("ms.GroupQueryAttention", *qkv, *caches, *ends, *tables, **attributes)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 3}, {"softcap": 2.0}], ids=str)
@pytest.mark.parametrize(
    "turns", [[(4, [4]), (1, [5]), (3, [8]), (1, [9])], [(4, [4, 2]), (1, [5, 3]), (1, [6, 4])]]
)
def test_grouped_attention_updates_bound_caches(turns, attributes):
    caches = np.full((2, len(turns[0][1]), 2, 12, 16), 7, np.float32)
    for count, lengths in turns:
        node = grouped(count, caches, lengths, **attributes)
        want, *rows = node.expected()
        got, *_ = run_bound(node.session(), node.feeds(), {"y0": None, "y1": "x3", "y2": "x4"})
        for b, length in enumerate(lengths):
            np.testing.assert_allclose(got[b, :length], want[b, :length], atol=1e-5)
            kept = np.stack(rows)[:, b, :, :length]
            np.testing.assert_allclose(caches[:, b, :, :length], kept, atol=1e-6)
        assert (caches[:, :, :, max(lengths) :] == 7).all()


def test_a_bound_cache_takes_no_memory_even_after_an_overflow():
    caches = np.zeros((2, 1, 2, 1 << 15, 16), np.float16)
    node = grouped(1, caches, [3], halves)
    node.inputs[1][:] = 60000
    node.inputs[7][:] = node.inputs[8][:] = 1
    session = node.session(memory_limit=caches[0].nbytes * 3 // 4)
    run_bound(session, node.feeds(), {"y0": None, "y1": "x3", "y2": "x4"})
    assert caches[0, 0, 0, 2].tolist() == [0] * 8 + [np.inf] * 8
    np.testing.assert_array_equal(caches[1, 0, :, 2].ravel(), node.inputs[2].ravel())
    with pytest.raises(MemoryError):
        session.run(None, node.feeds())


def test_a_full_cache_is_an_error():
    node = grouped(1, np.zeros((2, 1, 2, 4, 16), np.float32), [5])
    with pytest.raises(BadValueError, match="the index 4 .* of extent 4"):
        run_bound(node.session(), node.feeds(), {"y1": "x3", "y2": "x4"})


@pytest.mark.parametrize("starts", [[5], [5, 0]])
def test_tensor_scatter_updates_a_bound_cache(starts):
    cache, rows = halves(len(starts), 2, 1 << 13, 8), halves(len(starts), 2, 3, 8)
    want = cache.copy()
    for b, start in enumerate(starts):
        want[b, :, start : start + 3] = rows[b]
    node = Node("TensorScatter", cache, rows, np.int64(starts), opset=24)
    run_bound(node.session(memory_limit=cache.nbytes // 2), node.feeds(), {"y0": "x0"})
    np.testing.assert_array_equal(cache, want)


@pytest.mark.parametrize("op", ["Neg", "NonZero"])
def test_any_output_may_be_bound_to_an_input(op):
    """The shape of NonZero's result depends on values, so that model is recorded at each run."""
    node = Node("Transpose", np.arange(1600).reshape(40, 40))
    model = node.model()
    model.graph.node.append(helper.make_node(op, ["x0"], ["other"]))
    model.graph.output.append(helper.make_tensor_value_info("other", TensorProto.INT64, None))
    x, session = node.inputs[0].copy(), cf.InferenceSession(model.SerializeToString())
    other, _ = run_bound(session, node.feeds(), {"other": None, "y0": "x0"})
    np.testing.assert_array_equal(node.inputs[0], x.T)
    np.testing.assert_array_equal(other, -x if op == "Neg" else np.nonzero(x))
    with pytest.raises(ArgumentError, match="'y0' cannot take over input 'x0'"):
        node = Node("Transpose", floats(2, 3))
        run_bound(node.session(), node.feeds(), {"y0": "x0"})
