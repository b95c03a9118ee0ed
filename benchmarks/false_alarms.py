"""False alarms on the cases that `kconform fuzz` draws.

    python benchmarks/false_alarms.py [--cases 100] [--seed 0] [--op OP]...

Each case meets every correct kernel in selfcheck/. Ops across ranks are left out. Exits 1 on a false alarm.
"""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from collections.abc import Sequence

import torch

from kconform.results.records import outcome
from kconform.run.request import Request
from kconform.search.factors import Taken, searched_dtypes
from kconform.search.op_search import OpSearch
from kconform.search.session import entries_by_op
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.local_trials import LocalTrials
from kconform.suite.discovery import Suites
from kconform.suite.selection import Selection


def measure(search: OpSearch, cases: int, kernels: Sequence[KnownKernel]) -> tuple[int, int]:
    """The runs that were judged, and the false alarms among them."""
    trials, runs, alarms = LocalTrials(search.op, other_rules=False), 0, 0
    while search.judged < cases and not search.is_hopeless:
        if (case := search.propose()) is None:
            continue
        told = outcome("unsupported")
        for each in kernels:
            if case.dtype not in each.kernel.dtypes or not each.applies(case):
                continue
            try:
                result = trials.run(each, case).outcome
            except Exception as error:
                result = outcome("error", f"raised {error!r}")
            told = told if result["status"] == "unsupported" else result
            if result["status"] == "error":
                break
            runs += result["status"] != "unsupported"
            if result["status"] == "failed":
                alarms += 1
                print(f"  {case.id} on {each.name!r}: {result['message'].splitlines()[0]}", flush=True)
        search.note(case, told)
    return runs, alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100, help="for each op")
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
        search = OpSearch(op, taken, entries, options.seed, "standard")
        runs, alarms = measure(search, options.cases, [each for each in correct if each.kernel.op == name])
        discarded = "".join(f"; {times} discarded: {why}" for why, times in search.discarded.most_common(2))
        print(
            f"{name}: {alarms} in {runs} runs, {time.process_time() - started:.0f} s{discarded}", flush=True
        )
        all_runs, all_alarms = all_runs + runs, all_alarms + alarms
    print(f"{all_alarms} false alarms in {all_runs} runs")
    return int(all_alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
