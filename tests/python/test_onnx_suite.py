"""ONNX's own conformance cases, as the onnx package ships them.

Each case passes, or is in onnx_suite_failures.txt and fails in the way that the file says.
"""

import re
import warnings
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.model import collect_testcases as model_cases
from onnx.backend.test.case.node import collect_testcases as node_cases

import castfuse
from castfuse import errors

with warnings.catch_warnings(action="ignore"):
    NODE_CASES = list(node_cases(None))
    CASES = NODE_CASES + [case for case in model_cases() if case.model]

LINES = Path(__file__).with_name("onnx_suite_failures.txt").read_text().splitlines()
FAILURES = [line.split(maxsplit=2) for line in LINES if line and not line.startswith("#")]


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def assert_same(got, want, case):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair, case)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if "float" in want.dtype.name:
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, case.atol)
        else:
            assert got.tolist() == want.tolist()


def expected(case, inputs, outputs):
    """The cases are made as they load, and releases of ml_dtypes differ on a float that is out of
    range for a few bits. Its integers wrap in all of them."""
    if re.search(r"^test_cast(like)?_FLOAT(16)?_to_U?INT[24]", case.name):
        return [as_array(inputs[0]).astype(np.int8).astype(as_array(outputs[0]).dtype)]
    return [as_array(output) for output in outputs]


def check(case):
    session = castfuse.InferenceSession(case.model.SerializeToString())
    names = [port.name for port in session.get_inputs()]
    assert case.data_sets
    for inputs, outputs in case.data_sets:
        got = session.run(None, dict(zip(names, map(as_array, inputs), strict=True)))
        assert_same(got, expected(case, inputs, outputs), case)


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


def test_the_page_counts_the_cases_that_pass():
    page = (Path(__file__).parents[2] / "docs" / "onnx-ops.md").read_text()
    failing = [c for c in NODE_CASES if any(fnmatch(c.name, entry[0]) for entry in FAILURES)]
    assert f"{len(NODE_CASES) - len(failing):,} of the {len(NODE_CASES):,} node cases" in page
    assert sum(map(int, re.findall(r"^\| (\d+) \|", page, re.MULTILINE))) == len(failing)
