"""Run clang-tidy on every C file of a build: tidy.py BUILD_FOLDER."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def findings(database: str, source: str) -> str:
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", database, source], capture_output=True, text=True
    )
    return result.stdout + result.stderr if result.returncode else ""


def main() -> int:
    listed = Path(sys.argv[1], "compile_commands.json").read_text()
    commands = json.loads(listed.replace(" -mstringop-strategy=libcall", ""))  # It is gcc's alone.
    # A file that is built for each instruction set is read once, as the widest one.
    by_file = {command["file"]: command for command in commands}
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(by_file.values())))
        reports = list(filter(None, pool.map(partial(findings, database), by_file)))
    print(*reports, f"clang-tidy: {len(reports)} of {len(by_file)} files have findings", sep="\n")
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main())
