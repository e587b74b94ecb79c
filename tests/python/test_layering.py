"""The layering check can fail."""

import subprocess
import sys
from pathlib import Path

import pytest


def status_of(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(exist_ok=True, parents=True)
        (top / name).write_text(text)
    check = Path(__file__).parents[2] / ".ci/layering.py"
    return subprocess.run([sys.executable, check, top]).returncode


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
    files = {"graph/x.h": "", "fusion/x.h": "", source: f"#include {header}"}
    assert status_of(tmp_path, files) == status


@pytest.mark.parametrize(
    "source, text, status",
    [
        ("exec/a.c", "#ifdef __AVX2__", 1),
        ("ops/a.c", "#if defined(__aarch64__)", 1),
        ("exec/a.c", "#include <immintrin.h>", 1),
        ("exec/library/a.c", "x = _mm256_add_ps(a, b);", 1),
        ("exec/a.c", "x = X86(add_ps)(a, b);", 1),
        ("exec/a.c", "x = vfmaq_f32(a, b, c);", 1),
        ("onnx/a.c", 'if (__builtin_cpu_supports("avx2"))', 1),
        ("core/a.c", '__asm__("pause");', 1),
        ("core/a.c", 'asm volatile("" "pause");', 1),
        ("core/a.c", '__asm__("" : "+r"(x));', 0),
        ("exec/a.c", "/* Unlike\n * _mm_add_ps. */", 0),
        ("exec/vector.h", "#ifdef __AVX2__", 0),
        ("exec/x86/a.c", "#ifdef __x86_64__", 0),
    ],
)
def test_few_files_may_know_the_cpu(source, text, status, tmp_path):
    assert status_of(tmp_path, {source: text}) == status
