"""Damaged nodes, and small ones that ask for any amount of work."""

import copy
import threading

import numpy as np
import pytest

import castfuse
import test_onnx_core
import test_onnx_decoders
import test_onnx_layers
import test_onnx_microsoft
import test_onnx_older
import test_onnx_recent
from castfuse import errors
from single_node import Broadcast, Node, Weight, floats

f32 = np.float32
ONE = f32(1)
EXTREMES = {
    "i": (0, -1, 2**31 - 1, 2**63 - 1, -(2**63)),
    "f": (0.0, -1.0, 3e38, np.inf, np.nan),
}
MODULES = (
    test_onnx_older,
    test_onnx_decoders,
    test_onnx_recent,
    test_onnx_layers,
    test_onnx_microsoft,
)
FAMILIES = [family for module in MODULES for family in module.FAMILIES]
SOUND = [node for family in FAMILIES for node in family()] + test_onnx_core.FORMS


def damaged_attributes(value):
    if isinstance(value, list):
        yield from ([*value, value[0]], value[1:] or value * 3)
        yield from ([extreme] * len(value) for extreme in damaged_attributes(value[0]))
    else:
        yield from EXTREMES.get(np.asarray(value).dtype.kind, ())


def damaged_inputs(given):
    x = np.asarray(getattr(given, "value", given))
    if given is None or x.dtype == object or x.size == 0:
        return
    element = x.flat[0]
    yield from (None, element, x[..., None], np.full(x.shape, "1", object), x.astype(bool))
    for axis in range(x.ndim):
        yield x.take([], axis)
        yield Broadcast(element, *x.shape[:axis], 2**40, *x.shape[axis + 1 :])
    if x.size <= 16:
        for extreme in EXTREMES.get(x.dtype.kind, ()):
            yield Weight(np.full(x.shape, extreme).astype(x.dtype))


def damaged(node):
    """Copies of a node, with one fault each."""
    for name, value in node.attributes.items():
        for other in damaged_attributes(value):
            changed = copy.copy(node)
            changed.attributes = {**node.attributes, name: other}
            yield changed
    for index, given in enumerate(node.inputs):
        for other in damaged_inputs(given):
            changed = copy.copy(node)
            changed.inputs = (*node.inputs[:index], other, *node.inputs[index + 1 :])
            yield changed


def run_briefly(node, **settings):
    """Cancels whatever takes long."""
    options = castfuse.RunOptions()
    timer = threading.Timer(0.05, setattr, (options, "terminate", True))
    session = node.session(intra_op_num_threads=1, **settings)
    timer.start()
    try:
        return session.run(None, node.feeds(), options)
    finally:
        timer.cancel()


@pytest.mark.parametrize("node", {node.op: node for node in SOUND}.values(), ids=repr)
def test_a_damaged_node_runs_or_is_refused_in_the_terms_of_the_model(node):
    for each in damaged(node):
        try:
            run_briefly(each, memory_limit=1 << 22)
        except errors.Error as error:
            assert "NULL" not in str(error), each


def long_rnn(steps, directions=1):
    weights = Weight(floats(directions, 1, 1))
    direction = "forward" if directions == 1 else "bidirectional"
    return Node("RNN", Broadcast(ONE, steps, 1, 1), weights, weights, direction=direction)


def test_steps_past_the_memory_limit_are_refused():
    for node in (long_rnn(2**40), Node("Det", Broadcast(ONE, 2**27, 2**27))):
        with pytest.raises(errors.OutOfMemoryError):
            node.session(memory_limit=1 << 22).run(None, {})
    (y,) = long_rnn(10**4, directions=2).session(memory_limit=1 << 20).run(None, {})
    assert y.shape == (10**4, 2, 1, 1)


MAPS = np.ones((1, 1, 1000, 1000), f32)
REGIONS = np.tile(f32([0, 0, 0, 999, 999]), (10**5, 1))


@pytest.mark.parametrize(
    "node",
    [
        Node("RoiAlign", Broadcast(ONE, *MAPS.shape), Weight(REGIONS[:30000, 1:]),
             Weight(np.zeros(30000, np.int64))),
        Node("RoiAlign", MAPS, REGIONS[:, 1:], np.zeros(10**5, np.int64)),
        Node("MaxRoiPool", MAPS, REGIONS, pooled_shape=[1, 1]),
        Node("NonMaxSuppression", np.zeros((1, 300000, 4), f32), np.ones((1, 1, 300000), f32),
             np.int64([10**6])),
    ],
    ids=repr,
)  # fmt: skip
def test_minutes_of_work_on_the_host_can_be_cancelled(node):
    with pytest.raises(errors.CancelledError):
        run_briefly(node)


def test_work_follows_the_data_and_not_the_window():
    x = floats(1, 3, 2, 2)
    Node("LRN", x, size=2**31 - 1).check([x])
    boxes = np.tile(f32([0.5, 0.5, 1.5, 1.5]), (200, 1))
    node = Node("RoiAlign", x, boxes, np.zeros(200, np.int64), sampling_ratio=2**14)
    node.check([np.tile(x.mean((2, 3), keepdims=True), (200, 1, 1, 1))])
