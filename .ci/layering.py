"""Fail on an #include or a test of the CPU that is out of place: layering.py [TOP_FOLDER]."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include those before it.
ENGINE = ["include", "core", "graph", "fusion", "exec", "dump", "ops"]
MAY_INCLUDE = {folder: ENGINE[:level] for level, folder in enumerate(ENGINE)} | {
    "onnx": ["include", "core"],
    "drift": ["include", "core", "dump", "onnx"],
    "weights": ["include", "core", "graph", "onnx"],
    "gate": [*ENGINE, "onnx"],
    "generate": ["include"],
    "cli": ["include", "generate"],
    "python": ["include"],
    "examples": ["include"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')

LIBRARY = [*ENGINE, "onnx", "drift", "weights", "gate"]
MAY_KNOW_THE_CPU = (
    "exec/vector.h",
    "exec/matmul/microkernels_isa.c",
    "exec/x86/",
    "core/cpu.",
    "core/float_mode.h",
)
KNOWS_THE_CPU = re.compile(
    r"""\b(
      _(mm|MM)\d*_\w+ | __m(64|128|256|512|mask)\w* | X86(?=\()        # x86's intrinsics
    | v[a-z0-9_]+_(b?f|[sup])(8|16|32|64)(?=\() | [a-z]+\d+x\d+(x\d)?_t  # Arm's
    | (\w*intrin|cpuid|arm_\w+|auxv)\.h
    | (__)?asm(__)?(?=\s*(\w*volatile\w*\s*)?\((?!""\s*[:)]))  # An empty one suits any CPU.
    | __(AVX|SSE|SSSE|FMA|F16C|BMI|ARM_|FP_FAST|x86|amd64|i386|aarch64|arm__)\w*
    | __builtin_(cpu|ia32|aarch64)_\w+ | __get_cpuid\w* | getauxval
    )""",
    re.VERBOSE,
)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


def folder_of(header: str, source: Path, top: Path) -> str | None:
    """Return the top-level folder that the compiler finds a header in, or None for the system's."""
    for base in (source.parent, top, top / "include"):
        if (base / header).is_file():
            return Path(os.path.relpath(base / header, top)).parts[0]
    return None


def stray_includes(top: Path) -> Iterator[str]:
    for folder, allowed in MAY_INCLUDE.items():
        for source in sorted((top / folder).rglob("*.[ch]")):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                found = INCLUDE.match(line)
                target = found and folder_of(found[1], source, top)
                if target and target not in (folder, *allowed):
                    yield f"{source}:{number}: {folder}/ may not include {target}/"


def stray_intrinsics(top: Path) -> Iterator[str]:
    for folder in LIBRARY:
        for source in sorted((top / folder).rglob("*.[ch]")):
            if source.relative_to(top).as_posix().startswith(MAY_KNOW_THE_CPU):
                continue
            code = COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source.read_text())
            for number, line in enumerate(code.splitlines(), 1):
                if found := KNOWS_THE_CPU.search(line):
                    yield f"{source}:{number}: {found[0]} belongs in exec/vector.h or core/cpu.c"


def main() -> int:
    top = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    found = [*stray_includes(top), *stray_intrinsics(top)]
    print(*found, f"{len(found)} lines go against the layering", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
