"""The layering check can fail."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "source, header, status",
    [
        ("fusion/a.c", '"graph/x.h"', 0),
        ("graph/a.c", '"fusion/x.h"', 1),
        ("graph/a.c", '"../fusion/x.h"', 1),
        ("onnx/a.c", "<graph/x.h>", 1),
        ("cli/a.c", "<stdio.h>", 0),
    ],
)
def test_an_include_is_judged_by_its_folder(source, header, status, tmp_path):
    for name, text in (("graph/x.h", ""), ("fusion/x.h", ""), (source, f"#include {header}")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    check = Path(__file__).parents[2] / ".ci/layering.py"
    assert subprocess.run([sys.executable, check, tmp_path]).returncode == status
