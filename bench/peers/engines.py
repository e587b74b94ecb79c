"""Prepares a chain in each engine. An engine is imported only when it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .chains import Array, Chain, dtype
from .openvino import Inference
from .to_onnx import serialise


class Prepared(NamedTuple):
    run: Callable[[], Any]
    """This alone is timed."""
    fetch: Callable[[Any], list[Any]] = list
    """Turns what `run` returned into arrays."""


class NumpyOps:
    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def to(self, x: Any, name: str) -> Any:
        return x.astype(dtype(name))

    def mean(self, x: Any) -> Any:
        return x.mean(axis=-1, keepdims=True)

    def sigmoid(self, x: Any) -> Any:
        return 1 / (self.module.exp(-x) + 1)

    def softmax(self, x: Any) -> Any:
        weights = self.module.exp(x - x.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)


def numpy(subject: Chain, inputs: list[Array], threads: int) -> Prepared:
    ops = NumpyOps(np)
    return Prepared(lambda: subject.compute(ops, *inputs))


def session_of(module: str) -> Callable[[Chain, list[Array], int], Prepared]:
    def prepare(subject: Chain, inputs: list[Array], threads: int) -> Prepared:
        runtime = import_module(module)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        model = serialise(subject, inputs)
        session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
        feeds = {f"in{i}": array for i, array in enumerate(inputs)}
        return Prepared(lambda: session.run(None, feeds))

    return prepare


def openvino(subject: Chain, inputs: list[Array], threads: int) -> Prepared:
    inference = Inference(serialise(subject, inputs), threads)
    for i, array in enumerate(inputs):
        np.copyto(inference.buffer("input", i, array), array)
    shapes = numpy(subject, inputs, threads).run()
    return Prepared(
        inference.run,
        lambda _: [inference.buffer("output", i, like) for i, like in enumerate(shapes)],
    )


def xla(subject: Chain, inputs: list[Array], threads: int) -> Prepared:
    """XLA has no setting for threads: it takes them from the affinity mask."""
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    ops = NumpyOps(jax.numpy)
    vars(ops).update(sigmoid=jax.nn.sigmoid, softmax=jax.nn.softmax)
    function = jax.jit(lambda *values: subject.compute(ops, *values))
    placed = jax.device_put(inputs)
    return Prepared(lambda: jax.block_until_ready(function(*placed)))


def inductor(subject: Chain, inputs: list[Array], threads: int) -> Prepared:
    torch = import_module("torch")
    torch.compiler.reset()
    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)

    class TorchOps:
        clip, round, sigmoid = torch.clamp, torch.round, torch.sigmoid
        sqrt, tanh = torch.sqrt, torch.tanh

        @staticmethod
        def to(x: Any, name: str) -> Any:
            return x.to(getattr(torch, name))

        @staticmethod
        def mean(x: Any) -> Any:
            return torch.mean(x, -1, True)

        @staticmethod
        def softmax(x: Any) -> Any:
            return torch.softmax(x, -1)

    # By way of bytes, since from_numpy does not know bfloat16.
    tensors = [
        torch.from_numpy(a.view(np.uint8)).view(getattr(torch, a.dtype.name)) for a in inputs
    ]
    function = torch.compile(subject.compute, fullgraph=True, dynamic=False)
    return Prepared(
        lambda: function(TorchOps, *tensors), lambda results: [r.float().numpy() for r in results]
    )


class Engine(NamedTuple):
    title: str
    prepare: Callable[[Chain, list[Array], int], Prepared]


ENGINES = {
    "castfuse": Engine("castfuse", session_of("castfuse")),
    "onnxruntime": Engine("ONNX Runtime", session_of("onnxruntime")),
    "openvino": Engine("OpenVINO", openvino),
    "inductor": Engine("TorchInductor", inductor),
    "xla": Engine("XLA", xla),
    "numpy": Engine("NumPy", numpy),
}
