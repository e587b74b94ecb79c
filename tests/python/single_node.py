"""Models of one node, run on castfuse and on an oracle."""

import copy

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import castfuse

_random = np.random.default_rng(0)


def floats(*shape, low=-1.0, high=1.0, dtype=np.float32):
    return _random.uniform(low, high, shape).astype(dtype)


def integers(*shape, dtype=np.uint8, low=None, high=None):
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return _random.integers(low, high, shape, dtype, endpoint=True)


def halves(*shape, **limits):
    return floats(*shape, dtype=np.float16, **limits)


class Weight:
    """An input that the model holds as an initializer."""

    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


class Broadcast(Weight):
    """An input of any size that takes a few bytes: the model expands it from one element."""

    def __init__(self, value, *shape):
        super().__init__(value)
        self.shape = shape


class Node:
    """An op with its inputs, None for an absent one. "ms.Gelu" is com.microsoft's Gelu.

    `outputs` is a count, or the positions of those to compute. The oracle is ONNX Runtime, or with
    `reference` the onnx package's evaluator, for what ONNX Runtime lacks.
    """

    def __init__(self, op, *inputs, opset=21, outputs=1, atol=1e-5, reference=False, **attributes):
        self.op, self.inputs, self.opset, self.attributes = op, inputs, opset, attributes
        self.outputs = range(outputs) if isinstance(outputs, int) else outputs
        self.atol, self.reference = atol, reference

    def __repr__(self):
        settings = [f"{name}={value}" for name, value in self.attributes.items()]
        return "-".join([self.op, str(self.opset), *settings]).replace(" ", "")

    def feeds(self):
        given = enumerate(self.inputs)
        return {f"x{i}": np.asarray(x) for i, x in given if not isinstance(x, Weight | None)}

    def model(self):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        results = [f"y{i}" if i in self.outputs else "" for i in range(max(self.outputs) + 1)]
        domain = "com.microsoft" if self.op.startswith("ms.") else ""
        op = self.op.removeprefix("ms.")
        expansions = []
        for i, x in enumerate(self.inputs):
            if isinstance(x, Broadcast):
                shape = numpy_helper.from_array(np.int64(x.shape))
                expansions += [
                    helper.make_node("Constant", [], [f"shape{i}"], value=shape),
                    helper.make_node("Expand", [f"x{i}", f"shape{i}"], [f"expanded{i}"]),
                ]
        read = [f"expanded{i}" if isinstance(x, Broadcast) else names[i]
                for i, x in enumerate(self.inputs)]  # fmt: skip
        graph = helper.make_graph(
            [*expansions, helper.make_node(op, read, results, domain=domain, **self.attributes)],
            op,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in self.feeds().items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            [
                numpy_helper.from_array(x.value, name)
                for name, x in zip(names, self.inputs, strict=True)
                if isinstance(x, Weight)
            ],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def session(self, **settings):
        options = castfuse.SessionOptions(**settings)
        return castfuse.InferenceSession(self.model().SerializeToString(), options)

    def run(self):
        return self.session().run(None, self.feeds())

    def expected(self):
        if self.reference:
            return ReferenceEvaluator(self.model()).run(None, self.feeds())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        return session.run(None, self.feeds())

    def check(self, expected=None):
        expected = self.expected() if expected is None else expected
        for got, want in zip(self.run(), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "O":
                assert got.tolist() == want.tolist()
            else:
                rtol = 1e-4 if want.dtype.kind == "f" else 0
                np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, self.atol)

    def check_rounds_once(self):
        """With f16 inputs, each result is the oracle's in f32, but for one rounding."""
        wide = copy.copy(self)
        wide.inputs = [
            x.astype(np.float32) if getattr(x, "dtype", None) == np.float16 else x
            for x in self.inputs
        ]
        for got, want in zip(self.run(), wide.expected(), strict=True):
            assert (got.dtype, got.shape) == (np.float16, want.shape)
            half_step = np.spacing(np.abs(got)).astype(float) / 2
            assert np.all(np.abs(got - want) <= half_step + self.atol)
