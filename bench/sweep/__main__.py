"""Times every public op on one thread, and ranks the cases by their time over their limit.

The limit is the time of an empty call, plus the longer of a copy of as many bytes and of the
case's arithmetic at the rate of a large matrix product. CASTFUSE_ISA chooses the instruction set.
"""

import argparse
import re
import statistics
from math import inf

import castfuse as cf

from .cases import all_cases
from .limits import Limits, least_seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose names match")
    parser.add_argument("--top", type=int, default=40, help="how many of the worst to print")
    parser.add_argument("--each-op", action="store_true", help="print only an op's worst case")
    parser.add_argument("--rounds", type=int, default=3, help="passes over all the cases")
    parser.add_argument("--time", type=float, default=0.006, help="seconds for a case in a round")
    options = parser.parse_args()
    try:
        cases = [case for case in all_cases() if re.search(options.only, case.name)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not cases:
        parser.error(f"no case matches {options.only!r}")
    if options.rounds < 1 or options.top < 1:
        parser.error("--rounds and --top must be at least 1")

    device = cf.Device(threads=1)
    limits = Limits(device)
    least, moved = dict.fromkeys(cases, inf), {}
    for _ in range(options.rounds):
        limits.measure()
        for case in cases:
            call, moved[case] = case.prepare(device)
            least[case] = min(least[case], least_seconds(call, options.time))

    ratios = {case: least[case] / limits.seconds(moved[case], case.work) for case in cases}
    ranked = sorted(cases, key=ratios.__getitem__, reverse=True)
    if options.each_op:
        worst = {case.op: case for case in reversed(ranked)}
        ranked = [case for case in ranked if worst[case.op] is case]
    print(f"{limits}\n{'time/limit':>10} {'time, us':>10}  case")
    for case in ranked[: options.top]:
        print(f"{ratios[case]:10.1f} {least[case] * 1e6:10.1f}  {case.name}")
    print(
        f"{len(cases)} cases: {statistics.geometric_mean(ratios.values()):.2f} times the limit "
        f"(geometric mean), and {sum(ratio > 10 for ratio in ratios.values())} over 10 times"
    )


if __name__ == "__main__":
    main()
