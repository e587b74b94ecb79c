"""Run the code samples of Markdown pages against the build in build/: samples.py PAGE...

A page's samples run in order, in a scratch folder that mirrors the checkout. It also holds
`model.onnx`, whose input is `x`, float32 [batch, 4], and `x.npy` to feed it; but not for the
README, which must work as it stands. The page's Python blocks make one program. A C block with no
`main` becomes the body of one.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TOP = Path(__file__).resolve().parent.parent
BUILD = TOP / "build"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Lines that install, build or test. Each has a step of its own in .ci/run, or needs the network.
NOT_RUN = re.compile(
    r"^(git clone|cd castfuse|sudo |apt-get |python3 -m venv|pip |cmake |scripts/test|\.ci/run"
    r"|micromamba ).*$",
    re.MULTILINE,
)
C_MAIN = """#include <castfuse/castfuse.h>
#include <stdio.h>
int main(void) {{
{}
}}
"""
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(BUILD), os.path.dirname(sys.executable), os.environ["PATH"]]),
    "PYTHONPATH": str(BUILD / "python"),
    "LD_LIBRARY_PATH": str(BUILD),
}


def furnish(folder: Path) -> None:
    for entry in TOP.iterdir():
        if entry.is_dir() and entry.name != "scripts":
            (folder / entry.name).symlink_to(entry)
    # The scripts find the checkout from their own path, so a link would mislead them.
    (folder / "scripts").mkdir()
    (folder / "scripts/demo").write_text(f'#!/bin/sh\nexec "{TOP}/scripts/demo"\n')
    (folder / "scripts/demo").chmod(0o755)


def add_the_readers_files(folder: Path) -> None:
    shutil.copy(TOP / "examples/classifier.onnx", folder / "model.onnx")
    np.save(folder / "x.npy", np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))


def commands_for(language: str, code: str, folder: Path) -> list[list[str]]:
    if language == "c":
        (folder / "sample.c").write_text(code if "main(" in code else C_MAIN.format(code))
        flags = ["-Wall", "-Werror", f"-I{TOP}/include", f"-L{BUILD}", "-lcastfuse", "-lm"]
        return [["cc", "sample.c", *flags, "-o", "sample"], ["./sample"]]
    if language == "python":
        (folder / "sample.py").write_text(code)
        return [[sys.executable, "sample.py"]]
    return [["bash", "-euo", "pipefail", "-c", NOT_RUN.sub("", code)]]


def samples_of(page: Path) -> list[tuple[str, str]]:
    blocks = BLOCK.findall(page.read_text())
    python = "\n".join(code for language, code in blocks if language == "python")
    others = [block for block in blocks if block[0] in ("c", "sh", "bash")]
    return others + ([("python", python)] if python else [])


def passes(language: str, code: str, folder: Path) -> bool:
    for command in commands_for(language, code, folder):
        result = subprocess.run(
            command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
        )
        if result.returncode:
            print(f"This sample failed:\n{code}\n{result.stdout}{result.stderr}")
            return False
    return True


def main() -> int:
    all_pass = True
    for page in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            furnish(Path(folder))
            if page.name != "README.md":
                add_the_readers_files(Path(folder))
            results = [passes(*sample, Path(folder)) for sample in samples_of(page)]
        print(f"{page}: {sum(results)} of {len(results)} samples ran")
        all_pass = all_pass and bool(results) and all(results)
    return 0 if all_pass else 1


if __name__ == "__main__":
    sys.exit(main())
