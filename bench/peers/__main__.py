"""Times the chains in castfuse and its peers, and draws the README's chart.

Run it from the project's root, as `python -m bench.peers`. Timings are saved as they come, and only
those that are missing are measured, so a run can be stopped, narrowed and resumed. The chart always
shows all that is saved. An engine that is not installed is left out.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import chart
from .chains import CHAINS, SIZES
from .engines import ENGINES

ROOT = Path(__file__).resolve().parents[2]
VERSION = 1
SUBJECT = "castfuse"


def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


class Timings:
    """For each engine and case, the median seconds of each round; none where it was refused."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path = path
        self.here = {"cpu": cpu_name(), "threads": threads}
        self.saved: dict[str, Any] = {"version": VERSION, "machine": self.here, "engines": {}}
        if path.exists():
            self.saved = json.loads(path.read_text())
        if self.saved.get("version") != VERSION:
            sys.exit(f"{path} is not a file of timings of version {VERSION}")

    def of(self, engine: str) -> dict[str, list[float]]:
        cases: dict[str, list[float]] = self.saved["engines"].setdefault(engine, {})
        return cases

    def lacks(self, engine: str, case: str, rounds: int) -> bool:
        return case not in self.of(engine) or 0 < len(self.of(engine)[case]) < rounds

    def best(self, case: str) -> dict[str, float]:
        return {engine: min(times) for engine in ENGINES if (times := self.of(engine).get(case))}

    def add(self, engine: str, outcome: dict[str, Any]) -> None:
        times = self.of(engine).setdefault(outcome["case"], [])
        if "seconds" in outcome:
            times.append(float(f"{outcome['seconds']:.4g}"))
        else:
            print(f"{engine} refuses {outcome['case']}: {outcome['refused']}", file=sys.stderr)
        draft = self.path.with_suffix(".draft")
        text = json.dumps(self.saved, indent=1)
        draft.write_text(re.sub(r"\[[^]]*]", lambda m: "".join(m[0].split()), text) + "\n")
        draft.replace(self.path)


def run_worker(timings: Timings, engine: str, cases: list[str], seconds: float) -> bool:
    if timings.saved["machine"] != timings.here:
        sys.exit(f"{timings.path} is from {timings.saved['machine']}; remove it, or use --timings")
    print(f"{engine}: {len(cases)} cases", file=sys.stderr)
    command = [sys.executable, "-m", "bench.peers.worker", engine, str(timings.here["threads"])]
    with subprocess.Popen(
        [*command, str(seconds), *cases], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as worker:
        for line in worker.stdout or ():
            if line.startswith('{"case"'):  # Some engines log to standard output.
                timings.add(engine, json.loads(line))
    return worker.returncode == 0


def measure(timings: Timings, options: argparse.Namespace) -> None:
    cases = [f"{chain}/{size}" for size in options.sizes for chain in options.chains]
    engines = list(options.engines)
    for engine in engines if options.again else ():
        for case in cases:
            timings.of(engine).pop(case, None)
    for rounds in range(1, options.rounds + 1):
        for engine in list(engines):
            missing = [case for case in cases if timings.lacks(engine, case, rounds)]
            if missing and not run_worker(timings, engine, missing, options.time):
                engines.remove(engine)


def tabulate(timings: Timings) -> list[chart.Bar]:
    """Prints the best round of each engine, and returns the cases that can be compared."""
    print(f"{'microseconds':20}", *(f"{engine:>11}" for engine in ENGINES), " speed-up")
    bars = []
    for size, chain in ((size, chain) for size in SIZES for chain in CHAINS):
        best = timings.best(f"{chain}/{size}")
        cells = [f"{best[e] * 1e6:11.1f}" if e in best else f"{'-':>11}" for e in ENGINES]
        peers = sorted(best.keys() - {SUBJECT}, key=best.__getitem__)
        if peers and SUBJECT in best:
            bars.append(
                chart.Bar(chain, size, best[peers[0]] / best[SUBJECT], ENGINES[peers[0]].title)
            )
            cells.append(f"{bars[-1].speedup:9.2f}")
        if best:
            print(f"{chain + '/' + size:20}", *cells)
    return bars


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    for name, choices in (("engines", ENGINES), ("chains", CHAINS), ("sizes", SIZES)):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--rounds", type=int, default=2, help="the best counts; 0 only draws")
    parser.add_argument("--again", action="store_true", help="measure what is saved anew")
    parser.add_argument("--time", type=float, default=0.15, help="seconds for a case in a round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timings", type=Path, default=ROOT / "docs/peers.json")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs/peers.svg")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    timings = Timings(options.timings, options.threads)
    measure(timings, options)
    refused = [case for case, times in timings.of(SUBJECT).items() if not times]
    bars = tabulate(timings)
    if refused:
        sys.exit(f"no chart: castfuse failed on {', '.join(refused)}")
    if not bars:
        sys.exit("no chart yet: no case has a timing of both castfuse and a peer")
    peers = [
        e.title for name, e in ENGINES.items() if name != SUBJECT and any(timings.of(name).values())
    ]
    machine = timings.saved["machine"]
    caption = f"Against {', '.join(peers)}. {machine['cpu']}, {machine['threads']} threads."
    options.chart.write_text(chart.draw(bars, caption), encoding="utf-8")
    print(chart.headline(bars))


if __name__ == "__main__":
    main()
