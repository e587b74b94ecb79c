"""The model that the README runs."""

from pathlib import Path

import onnx
import onnx.parser

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_classifier_is_its_text():
    parsed = onnx.parser.parse_model((EXAMPLES / "classifier.onnxtxt").read_text())
    saved = onnx.load(EXAMPLES / "classifier.onnx")
    assert onnx.printer.to_text(saved) == onnx.printer.to_text(parsed)
