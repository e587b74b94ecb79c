"""Standing in for ONNX Runtime, and serving as an onnx.backend."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from castfuse import InferenceSession, backend
from tiny_models import X, assert_same, proto

LIBRARY = """
import importlib.util, sys
import castfuse
castfuse.replace_onnxruntime()
castfuse.replace_onnxruntime()

import onnxruntime as ort
import onnxruntime.backend
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert importlib.util.find_spec("onnxruntime") and ort.get_device() == "CPU"
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
model = sys.stdin.buffer.read()
session = ort.InferenceSession(model, sess_options=options, providers=ort.get_available_providers())
assert isinstance(session, castfuse.InferenceSession)
print(ort.backend.run(model, {"pixels": [[1, 2]]})[0].tolist())
try:
    session.run(None, {})
except InvalidArgument:
    print("refused")
"""


def test_a_library_that_imports_onnxruntime_gets_castfuse():
    command = [sys.executable, "-c", LIBRARY]
    printed = subprocess.check_output(command, input=proto().SerializeToString())
    assert printed.splitlines() == [b"[[3.0, 5.0]]", b"refused"]


TOOLS = """
import sys
import castfuse
castfuse.replace_onnxruntime()

import numpy as np
from onnxruntime import quantization
from onnxruntime.capi import build_and_package_info
from onnxruntime.transformers.fusion_options import FusionOptions

class Samples(quantization.CalibrationDataReader):
    left = [None, {"x": np.eye(2, dtype=np.float32)}]

    def get_next(self):
        return self.left.pop()

quantization.quant_pre_process(sys.argv[1], sys.argv[1], skip_symbolic_shape=True)
quantization.quantize_static(sys.argv[1], sys.argv[2], Samples())
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
"""


def test_onnx_runtimes_tools_work_beside_the_stand_in(tmp_path):
    paths = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    graph = "(float[N,2] x) => (float[N,2] y) <float[2,2] w = {1,2,3,4}> { y = MatMul(x, w) }"
    onnx.save(proto(graph), paths[0])
    subprocess.run([sys.executable, "-c", TOOLS, *paths], check=True)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(paths[1]).graph.node}
    (y,) = InferenceSession(paths[1]).run(None, {"x": np.eye(2, dtype=np.float32)})
    np.testing.assert_allclose(y, [[1, 2], [3, 4]], atol=0.05)


@pytest.mark.parametrize("inputs", [X, [X], {"pixels": X}, [onnx.numpy_helper.from_array(X)]])
def test_the_backend_runs_a_model(inputs):
    outputs = backend.prepare(proto(), intra_op_num_threads=1).run(inputs)
    assert_same(outputs["y"], 2 * X + 1)


def test_the_backend_runs_a_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(backend.run_node(node, [X, np.float32(2)])[0], np.minimum(X, 2))


def test_the_backend_says_what_it_cannot_run():
    assert backend.is_compatible(proto())
    assert not backend.is_compatible(proto(), "CUDA:0")
    assert not backend.is_compatible(proto("(float x) => (float y) { y = Unheard(x) }"))
