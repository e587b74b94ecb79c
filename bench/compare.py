#!/usr/bin/env python3
"""Compares the suite in the working tree with the suite at a git revision.

Both are built alike, then run alternately, a row at a time. Each process gives one round, so the
interval covers what differs between processes too. Options that are not listed here, such as
--fail-if-slower and --format, go to the comparison. Exits with 1 on a regression.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FEWEST_ROUNDS = 6
Report = dict[str, Any]


def output_of(*command: str | Path, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        sys.stderr.buffer.write(done.stdout[-4000:] + done.stderr[-4000:])
        print(f"failed: {' '.join(map(str, command))}", file=sys.stderr)
        sys.exit(2)
    return done.stdout


def export(revision: str, folder: Path) -> Path:
    """Unpacks the revision, once. The checkout and its index are not touched."""
    name = f"{revision}^{{commit}}"
    commit = output_of("git", "-C", ROOT, "rev-parse", "--verify", name).decode().strip()
    source = folder / commit[:12]
    if not source.exists():
        draft = Path(tempfile.mkdtemp(dir=folder))
        output_of("tar", "-x", "-C", draft, stdin=output_of("git", "-C", ROOT, "archive", commit))
        draft.rename(source)
    return source


def build(source: Path, folder: Path) -> Path:
    print(f"building {source}", file=sys.stderr)
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DCASTFUSE_BENCH=ON"]
    output_of("cmake", "-S", source, "-B", folder, *settings)
    jobs = str(len(os.sched_getaffinity(0)))
    output_of("cmake", "--build", folder, "--target", "castfuse-bench", "--parallel", jobs)
    return folder / "castfuse-bench"


def list_rows(program: Path, filters: list[str]) -> list[str]:
    return output_of(program, "--list", *filters).decode().splitlines()


def run_row(program: Path, name: str, seconds: str) -> Report:
    literal = "".join(f"\\{c}" if c in r".[]()*+?{}|^$\\" else c for c in name)
    report: Report = json.loads(output_of(program, f"^{literal}$", "--time", seconds, "-f", "json"))
    return report


def pooled(reports: list[Report]) -> Report:
    """One row, with a round for each process."""
    rows = [report["rows"][0] for report in reports]
    rounds = {
        series: [statistics.median(row["rounds"][series]) for row in rows]
        for series in rows[0]["rounds"]
    }
    return {key: value for key, value in rows[0].items() if key != "limit"} | {"rounds": rounds}


def measure(programs: list[Path], options: argparse.Namespace) -> list[Report]:
    """Returns a report for each program, of the rows that both have."""
    shared = set(list_rows(programs[0], []))
    names = [name for name in list_rows(programs[1], options.filters) if name in shared]
    if not names:
        print("the revision has none of those rows", file=sys.stderr)
        sys.exit(2)
    totals: list[Report] = [{"rows": []}, {"rows": []}]
    for done, name in enumerate(names):
        print(f"[{done + 1}/{len(names)}] {name}", file=sys.stderr)
        runs: list[list[Report]] = [[], []]
        for number in range(options.rounds):
            for side in (number % 2, 1 - number % 2):
                runs[side].append(run_row(programs[side], name, options.time))
        for total, reports in zip(totals, runs, strict=True):
            total.update(reports[0], rows=[*total["rows"], pooled(reports)])
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("revision")
    parser.add_argument("filters", nargs="*", help="regular expressions that choose rows")
    parser.add_argument("--rounds", type=int, default=8, help="processes for each side of a row")
    parser.add_argument("--time", default="50ms", help="for each process")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build-compare", help="for the builds"
    )
    options, passed_on = parser.parse_known_args()
    if options.rounds < FEWEST_ROUNDS:
        parser.error(f"an interval needs {FEWEST_ROUNDS} rounds or more")
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    source = export(options.revision, folder)
    programs = [build(source, source / "build"), build(ROOT, folder / "tree")]
    before, after = folder / "before.json", folder / "after.json"
    for path, report in zip((before, after), measure(programs, options), strict=True):
        path.write_text(json.dumps(report))
    return subprocess.call([programs[1], "--from", after, "--baseline", before, *passed_on])


if __name__ == "__main__":
    sys.exit(main())
