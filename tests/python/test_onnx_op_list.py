"""docs/onnx-ops.md lists exactly the ops that load, and exactly the standard ones that do not."""

import re
from pathlib import Path

import onnx
import pytest
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

import castfuse
from castfuse import errors

PAGE = (Path(__file__).parents[2] / "docs" / "onnx-ops.md").read_text()
STANDARD = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}


def listed(heading):
    """The names in the last column of the table under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[-2] for line in section.splitlines() if line.startswith("|")]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def known_ops(domain):
    extensions = {schema.name for schema in get_all_operator_schema() if schema.domain == domain}
    return extensions if domain else extensions | STANDARD


def is_imported(domain, op):
    """A node with no inputs is seldom valid, but only an op that is lacking is refused by name."""
    node = helper.make_node(op, [], ["y"], domain=domain)
    graph = helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info("y")])
    opsets = [("", onnx.defs.onnx_opset_version()), ("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*o) for o in opsets])
    try:
        castfuse.InferenceSession(model.SerializeToString())
    except errors.Error as error:
        return not re.search(rf"unsupported: (com\.microsoft\.)?{op}$", str(error))
    return True


@pytest.mark.parametrize(
    ("domain", "heading"), [("", "The default domain"), ("com.microsoft", "com.microsoft")]
)
def test_the_page_lists_the_ops_that_load(domain, heading):
    assert listed(heading) == {op for op in known_ops(domain) if is_imported(domain, op)}


def test_the_page_lists_the_standard_ops_that_are_refused():
    assert listed("Ops that are refused") == {op for op in STANDARD if not is_imported("", op)}
