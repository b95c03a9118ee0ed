"""A seeded sample of every entry of the level `full`, on correct kernels.

    python benchmarks/full_level.py [--cases 3] [--seed 0] [--gib 8] [--op OP]... [--entry GLOB]

A small case meets every correct kernel in selfcheck/, and a large one the first that takes it: torch's own,
as a rule. Cases across ranks meet the cpu backend. Exits 1 unless every run passes. It needs Linux.
"""

from __future__ import annotations

import argparse
import random
import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from kconform.checks.capability import host_bytes
from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.results.records import Outcome, outcome
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.suite.discovery import Suites
from kconform.suite.entry import Entry, read_entries
from kconform.suite.plan import expand_entries
from kconform.suite.selection import ops_meant
from kconform.verdict.oracle import LocalOracle

# In elements: a case that meets every kernel, and an entry's whole sample.
SMALL, SAMPLE = 1 << 17, 1 << 22
# A case that its copies make huge keeps only enough of them for the smaller size.
HUGE, SHRUNK = 1 << 29, 1 << 26
PRODUCTS = re.compile(r"(add|b|badd|_grouped_)?b?mm|convolution(_backward)?|_scaled_dot_product_flash.*")


class QuickProducts(TorchDispatchMode):
    """Gives torch's 16-bit products to its float32 kernels. Without 16-bit instructions, they take hours."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if not PRODUCTS.fullmatch(name) or (dtype := args[0].dtype).itemsize != 2:
            return func(*args, **kwargs)
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x.float() if x.dtype == dtype else x, (args, kwargs)
        )
        results = func(*args, **kwargs)
        if name.endswith("for_cpu"):
            # The log-sum-exp stays in float32.
            return results[0].to(dtype), results[1]
        return tree_map_only(torch.Tensor, lambda x: x.to(dtype), results)


def sample(entry: Entry, cases: list[Case], count: int, seed: str) -> list[Case]:
    """Random cases, as far as they are cheap. Else one of the cheapest."""
    random.Random(f"{seed} {cases[0].id}").shuffle(cases)
    costs = {case.id: case.cost(footprint(entry.op, case.settings())) for case in cases}
    chosen, room = [], SAMPLE
    for case in cases:
        if len(chosen) < count and costs[case.id] <= room:
            chosen.append(case)
            room -= costs[case.id]
    return chosen or [min(cases, key=lambda case: costs[case.id])]


def runs_of(
    op: Op, case: Case, kernels: Sequence[KnownKernel], is_small: bool
) -> Iterator[tuple[str, Outcome]]:
    oracle, site = (
        LocalOracle(op, case),
        Site() if is_small else Site(watch=lambda direction: QuickProducts()),
    )
    for each in kernels:
        try:
            result = check_kernel(
                each.kernel, oracle, case, site, repeat="always" if case.copies > 1 else "never"
            )
        except Exception as error:
            result = outcome("error", f"raised {error!r}")
        if result["status"] != "unsupported":
            yield each.name, result
            if not is_small:
                return


def memory(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def try_entry(
    entry: Entry, cases: list[Case], correct: Sequence[KnownKernel], ranks: BackendRunner, gib: float
) -> Counter[str]:
    op, counts = entry.op, Counter[str]()
    for case in cases:
        elements = footprint(op, case.settings())
        if host_bytes(elements, case.backward) > gib * 2**30:
            print(f"  too large: {case.id}")
            counts["too large"] += 1
            continue
        if case.cost(elements) > HUGE and case.copies > 2:
            case = case.changed(op, copies=max(2, SHRUNK // elements))
            counts["with fewer copies"] += 1
        kernels = [each for each in correct if each.kernel.op == op.name and each.applies(case)]
        kernels.sort(key=lambda each: each.name != "torch's own")
        if op.group_size(case.shapes):
            runs = [("cpu", ranks.run(case))]
        else:
            runs = list(runs_of(op, case, kernels, case.cost(elements) <= SMALL))
        for name, result in runs or [("any kernel", outcome("unsupported", "none takes it"))]:
            counts[result["status"]] += 1
            if result["status"] != "passed":
                print(f"  {result['status']}: {case.id} on {name!r}: {result['message'].splitlines()[0]}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=3, help="for each entry, at most")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--gib", type=float, default=8, help="leave out cases that may need more memory")
    parser.add_argument("--op", action="append", default=[])
    parser.add_argument("--entry", default="*", help="a glob on the entries' names")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")

    suites, totals = Suites(), Counter[str]()
    ops = ops_meant(suites, options.op) or suites.op_names()
    entries = [
        entry
        for file in suites.case_files()
        for entry in read_entries(file, suites)
        if entry.level == "full" and entry.op.name in ops and fnmatchcase(entry.name, options.entry)
    ]
    correct = [each for each in load_known_kernels(suites) if not each.faulty]
    with closing(BackendRunner(suites, "cpu", RunnerOptions(cache=False))) as ranks:
        for entry in entries:
            cases = sample(entry, expand_entries(suites, [entry]), options.cases, options.seed)
            # This resets the peak.
            Path("/proc/self/clear_refs").write_text("5")
            started, before = time.perf_counter(), memory("VmRSS")
            counts = try_entry(entry, cases, correct, ranks, options.gib)
            cost = f"{time.perf_counter() - started:.1f} s, {(memory('VmHWM') - before) / 2**30:.2f} GiB"
            print(f"{entry.op.name} {entry.name}: {listed(counts)}; {cost}", flush=True)
            totals += counts
    print(f"{len(entries)} entries: {listed(totals)}")
    return int(bool(totals.keys() - {"passed", "too large", "with fewer copies"}))


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.most_common())


if __name__ == "__main__":
    sys.exit(main())
