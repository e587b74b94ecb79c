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
LATEST = onnx.defs.onnx_opset_version()
STANDARD = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}


def listed(heading):
    """The names in the last column of the table under a heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[-2] for line in section.splitlines() if line.startswith("|")]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def known_ops(domain):
    extensions = {schema.name for schema in get_all_operator_schema() if schema.domain == domain}
    return extensions if domain else extensions | STANDARD


def refusal(domain, op, opset=LATEST, attributes=(), inputs=0):
    node = helper.make_node(op, ["x"] * inputs, ["y"], domain=domain)
    node.attribute.extend(attributes)
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_empty_tensor_value_info("x")],
        [helper.make_empty_tensor_value_info("y")],
    )
    opsets = [("", opset), ("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*o) for o in opsets])
    try:
        castfuse.InferenceSession(model.SerializeToString())
    except errors.Error as error:
        return str(error)
    return ""


def is_imported(domain, op):
    """A node with no inputs is seldom valid, but only an op that is lacking is refused by name."""
    return not re.search(rf"unsupported: (com\.microsoft\.)?{op}$", refusal(domain, op))


@pytest.mark.parametrize(
    ("domain", "heading"), [("", "The default domain"), ("com.microsoft", "com.microsoft")]
)
def test_the_page_lists_the_ops_that_load(domain, heading):
    assert listed(heading) == {op for op in known_ops(domain) if is_imported(domain, op)}


def test_the_page_lists_the_standard_ops_that_are_refused():
    assert listed("Ops that are refused") == {op for op in STANDARD if not is_imported("", op)}


def spelled_out(name, attribute):
    """An attribute at its default, or if it is required at any value; or else None."""
    default = (
        onnx.AttributeProto.FromString(attribute._default_value)
        if hasattr(attribute, "_default_value")
        else attribute.default_value
    )
    if default.type:
        return default
    any_value = {"INT": 1, "FLOAT": 1.0, "STRING": "a", "INTS": [1], "FLOATS": [1.0]}
    kind = attribute.type.name
    return (
        helper.make_attribute(name, any_value[kind])
        if attribute.required and kind in any_value
        else None
    )


def test_no_attribute_is_refused_at_its_default():
    """In any version of any op that loads."""
    schemas = [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]
    tried, refused = 0, []
    for schema in schemas:
        if schema.domain not in ("", "com.microsoft") or not is_imported(
            schema.domain, schema.name
        ):
            continue
        attributes = list(filter(None, (spelled_out(*item) for item in schema.attributes.items())))
        opset = LATEST if schema.domain else schema.since_version
        message = refusal(schema.domain, schema.name, opset, attributes, schema.min_input)
        tried += len(attributes) * (not message)
        refused += [message] if "unsupported" in message else []
    assert not refused
    assert tried > 1000
