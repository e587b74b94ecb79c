"""Fail on an #include that goes against the layering: layering.py [TOP_FOLDER]."""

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
    "cli": ["include"],
    "python": ["include"],
    "examples": ["include"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def folder_of(header: str, source: Path, top: Path) -> str | None:
    """Return the top-level folder that the compiler finds a header in, or None for the system's."""
    for base in (source.parent, top, top / "include"):
        if (base / header).is_file():
            return Path(os.path.relpath(base / header, top)).parts[0]
    return None


def violations(top: Path) -> Iterator[str]:
    for folder, allowed in MAY_INCLUDE.items():
        for source in sorted((top / folder).rglob("*.[ch]")):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                found = INCLUDE.match(line)
                target = found and folder_of(found[1], source, top)
                if target and target not in (folder, *allowed):
                    yield f"{source}:{number}: {folder}/ may not include {target}/"


def main() -> int:
    found = list(violations(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    print(*found, f"{len(found)} includes go against the layering", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
