"""False alarms on the cases that `kconform fuzz` draws.

    python benchmarks/false_alarms.py [--cases 100 | --climb SECONDS] [--seed 0] [--op OP]...

Each case meets every correct kernel in selfcheck/. Ops across ranks are left out. Exits 1 on a false alarm.
`--climb` steers toward the limits. That finds gaps in the noise model, and says nothing about the rate.
"""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from kconform.checks.examine import check_kernel
from kconform.contract.case import Case
from kconform.contract.op import Op
from kconform.results.records import Outcome, outcome
from kconform.results.scope import worst_ratio
from kconform.run.request import Request
from kconform.search.factors import Taken, searched_dtypes
from kconform.search.op_search import OpSearch
from kconform.search.session import entries_by_op
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

# A climb reports its nearest pass from this share of the limit on.
NEAR = 0.8


@dataclass(frozen=True)
class Run:
    case: Case
    kernel: str
    result: Outcome

    @property
    def ratio(self) -> float:
        return worst_ratio(self.result) or 0.0


def runs_of(op: Op, case: Case, kernels: Sequence[KnownKernel]) -> Iterator[Run]:
    oracle = LocalOracle(op, case)
    for each in kernels:
        if case.dtype not in each.kernel.dtypes or not each.applies(case):
            continue
        each.reset()
        try:
            result = check_kernel(each.kernel, oracle, case, figures=case.final_limits, repeat="never")
        except Exception as error:
            result = outcome("error", f"raised {error!r}")
        if result["status"] != "unsupported":
            yield Run(case, each.name, result)
        if result["status"] == "error":
            return


def judge(search: OpSearch, case: Case, kernels: Sequence[KnownKernel]) -> list[Run]:
    runs = list(runs_of(search.op, case, kernels))
    worst = max(runs, key=lambda run: (run.result["status"] != "passed", run.ratio), default=None)
    search.note(case, worst.result if worst else outcome("unsupported"))
    return [run for run in runs if run.result["status"] != "error"]


def drawn(search: OpSearch, kernels: Sequence[KnownKernel], cases: int) -> Iterator[Run]:
    while search.judged < cases and not search.is_hopeless:
        if case := search.propose():
            yield from judge(search, case, kernels)


def climbed(search: OpSearch, kernels: Sequence[KnownKernel], seconds: float) -> Iterator[Run]:
    """The first half of the time finds the cases to start from."""
    started = time.process_time()
    while (spent := time.process_time() - started) < seconds and not search.is_hopeless:
        if case := search.propose(climbing=float(spent > seconds / 2)):
            yield from judge(search, replace(case, final_limits=True), kernels)


def report(runs: Iterator[Run]) -> tuple[int, int]:
    """Prints the false alarms. Returns how many runs and alarms there were."""
    count, alarms, nearest = 0, 0, None
    for run in runs:
        count += 1
        if run.result["status"] == "failed":
            alarms += 1
            print(f"  {run.case.id} on {run.kernel!r}: {run.result['message'].splitlines()[0]}", flush=True)
        elif run.ratio > (nearest.ratio if nearest else NEAR):
            nearest = run
    if nearest:
        print(f"~ {nearest.case.id} on {nearest.kernel!r}: passed at {nearest.ratio:.2f} of the limit")
    return count, alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    how_far = parser.add_mutually_exclusive_group()
    how_far.add_argument("--cases", type=int, default=100, help="for each op")
    how_far.add_argument("--climb", type=float, metavar="SECONDS", help="of CPU time, for each op")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--op", action="append", default=[])
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")

    suites = Suites()
    correct = [each for each in load_known_kernels(suites) if not each.faulty]
    all_runs = all_alarms = 0
    for name, entries in entries_by_op(Request(suites, Selection(ops=options.op))).items():
        op, started = suites.op(name), time.process_time()
        if op.group_size(dict.fromkeys(op.shapes, 1)):
            continue
        taken = Taken(searched_dtypes(op, entries), op.arguments)
        search = OpSearch(op, taken, entries, options.seed, "smoke" if options.climb else "standard")
        kernels = [each for each in correct if each.kernel.op == name]
        runs, alarms = report(
            climbed(search, kernels, options.climb)
            if options.climb
            else drawn(search, kernels, options.cases)
        )
        discarded = "".join(f"; {times} discarded: {why}" for why, times in search.discarded.most_common(2))
        print(
            f"{name}: {alarms} in {runs} runs, {time.process_time() - started:.0f} s{discarded}", flush=True
        )
        all_runs, all_alarms = all_runs + runs, all_alarms + alarms
    print(f"{all_alarms} false alarms in {all_runs} runs")
    return int(all_alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
