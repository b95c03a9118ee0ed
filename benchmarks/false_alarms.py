"""False alarms on cases that the suite does not ship, as users' own case files have them.

    python benchmarks/false_alarms.py [--cases 100] [--seed 0] [--op OP]...

Each case is a standard one with other sizes, values and seed. It meets every correct kernel in selfcheck/.
Exits 1 on a false alarm.
"""

from __future__ import annotations

import argparse
import math
import random
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice

import torch

from kconform.contract.case import Case
from kconform.contract.distributions import DISTRIBUTIONS
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.local_trials import LocalTrials
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.suite.sizes import resized

MOST_ELEMENTS = 1 << 19


def variations(op: Op, shipped: Sequence[Case], draw: random.Random) -> Iterator[Case]:
    plain = [case for case in shipped if not case.layouts and case.after is None and case.copies == 1]
    # The other entries set their range by options, which a distribution would take beyond the op's contract.
    profiled = {case.name for case in plain if case.values != "normal"}
    while True:
        case = draw.choice(plain)
        changes = {
            name: round(math.exp(draw.uniform(0, math.log(min(op.shapes[name].longest, 70_000)))))
            for name in draw.sample(list(op.shapes), min(2, len(op.shapes)))
        }
        if sizes := resized(op, case.shapes, changes):
            values = draw.choice(DISTRIBUTIONS) if case.name in profiled else "normal"
            case = case.changed(op, shapes=sizes, values=values, seed=draw.randrange(10, 1000))
            if not op.objection(case.settings()) and footprint(op, case.settings()) <= MOST_ELEMENTS:
                yield case


def measure(op: Op, cases: Iterator[Case], kernels: Sequence[KnownKernel]) -> tuple[int, int]:
    """The runs that were judged, and the false alarms among them."""
    trials, runs, alarms = LocalTrials(op), 0, 0
    for case in cases:
        for each in kernels:
            if case.dtype not in each.kernel.dtypes or not each.applies(case):
                continue
            outcome = trials.run(each, case).outcome
            # An `error` is a case whose true result does not fit its dtype.
            runs += outcome["status"] in ("passed", "failed")
            if outcome["status"] == "failed":
                alarms += 1
                print(f"  {case.id} on {each.name!r}: {outcome['message'].splitlines()[0]}", flush=True)
    return runs, alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100, help="for each op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--op", action="append")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")

    suites = Suites()
    correct = sorted(
        (each for each in load_known_kernels(suites) if not each.faulty), key=lambda k: not k.plain
    )
    all_runs = all_alarms = 0
    for name in options.op or suites.op_names():
        op, shipped = suites.op(name), load_cases(suites, Selection((), "standard", (name,)))
        if op.group_size(shipped[0].shapes):
            continue
        started = time.process_time()
        cases = variations(op, shipped, random.Random(f"{name} {options.seed}"))
        kernels = [each for each in correct if each.kernel.op == name]
        runs, alarms = measure(op, islice(cases, options.cases), kernels)
        print(f"{name}: {alarms} in {runs} runs, {time.process_time() - started:.0f} s", flush=True)
        all_runs, all_alarms = all_runs + runs, all_alarms + alarms
    print(f"{all_alarms} false alarms in {all_runs} runs")
    return int(all_alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
