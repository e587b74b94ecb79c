"""The models of tests/cases, each of which pins down one corner of the numeric contract.

The first line of a case's about.txt is `exact` (every bit, a NaN's aside), `close` and perhaps two
tolerances, `steps N` for quantised integers, or `cosine FLOOR`.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import castfuse

CASES = sorted(path.parent for path in (Path(__file__).parents[1] / "cases").glob("*/model.onnx"))


def tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{prefix}_{i}.pb")) for i in range(count)
    ]


def assert_matches(got, want, rule, *figures):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if rule == "steps":
        assert np.abs(got.astype(int) - want).max() <= int(figures[0])
        return
    if rule == "cosine":
        assert np.linalg.norm(got - want) ** 2 <= 2 * (1 - float(figures[0])) * np.vdot(want, want)
        return
    if "float" not in want.dtype.name:
        np.testing.assert_array_equal(got, want)
        return
    with np.errstate(invalid="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
    tolerances = (0, 0) if rule == "exact" else map(float, figures or (1e-3, 1e-7))
    np.testing.assert_allclose(got, want, *tolerances)
    if rule == "exact":
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("fusion", ["0", "1"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, fusion, monkeypatch):
    monkeypatch.setenv("CASTFUSE_FUSION", fusion)
    rule = (case / "about.txt").read_text().splitlines()[0].split()
    session = castfuse.InferenceSession(case / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    data_sets = sorted(case.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        results = session.run(None, dict(zip(names, tensors(data, "input"), strict=True)))
        for got, want in zip(results, tensors(data, "output"), strict=True):
            assert_matches(got, want, *rule)
