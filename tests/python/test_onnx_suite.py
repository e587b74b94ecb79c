"""ONNX's own conformance cases, as the onnx package ships them.

Each case passes, or is in onnx_suite_failures.txt and fails in the way that the file says.
"""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import castfuse
from castfuse import errors

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
GROUPS = "node", "simple", "pytorch-converted", "pytorch-operator"
CASES = [path.parent for group in GROUPS for path in sorted(DATA.glob(f"{group}/*/model.onnx"))]

LINES = Path(__file__).with_name("onnx_suite_failures.txt").read_text().splitlines()
FAILURES = [line.split(maxsplit=2) for line in LINES if line and not line.startswith("#")]

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def read_values(folder, prefix, ports):
    values = {}
    for index, port in enumerate(ports):
        message, convert = READERS[port.type.WhichOneof("value")]
        values[port.name] = convert(
            message.FromString((folder / f"{prefix}_{index}.pb").read_bytes())
        )
    return values


def assert_same(got, want):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if "float" in want.dtype.name:
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-3, atol=1e-7)
        else:
            assert got.tolist() == want.tolist()


def check(case):
    session = castfuse.InferenceSession(case / "model.onnx")
    graph = onnx.load(case / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    fed = [port for port in graph.input if port.name not in weights]
    for folder in case.glob("test_data_set_*"):
        got = session.run(None, read_values(folder, "input", fed))
        assert_same(got, list(read_values(folder, "output", graph.output).values()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    listed = [entry for entry in FAILURES if fnmatch(case.name, entry[0])]
    if not listed:
        check(case)
        return
    _, outcome, detail = listed[0]
    if outcome == "refused":
        with pytest.raises(errors.UnsupportedError, match=detail):
            check(case)
    else:
        with pytest.raises(AssertionError):
            check(case)


def test_every_known_failure_names_a_case():
    for pattern, outcome, _ in FAILURES:
        assert outcome in ("refused", "differs")
        assert any(fnmatch(case.name, pattern) for case in CASES), pattern
