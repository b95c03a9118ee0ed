"""Moves to the `full` level the standard cases that add nothing, by writing cases/retired/.

    python scripts/retire_cases.py [OP...]

A case of a sweep is retired if every three of its traits meet in a case that stays and that asks no more of
a kernel, and if every planted fault is caught without it. The largest go first. All ops take 20 minutes.
"""

from __future__ import annotations

import sys
import textwrap
import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.results.retired import mark
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.rules import SUITE
from kconform.selfcheck.scoring import Effort, score_cases
from kconform.suite.discovery import Suites, standard_root
from kconform.suite.entry import read_entries
from kconform.suite.plan import expand_entries
from kconform.suite.retirement import record_of


def traits(case: Case) -> Iterator[Hashable]:
    """What a kernel may choose its path by."""
    yield from (case.dtype, ("values", case.values), ("backward", case.backward), *case.params.items())
    yield from (("layout", *each) for each in case.layouts.items() or [("all", "contiguous")])
    yield from (("after", name) for name in (() if case.after is None else ["", *case.after]))
    yield from (("copies", case.copies), *case.shapes.items())


def demands(op: Op, case: Case) -> Iterator[Hashable]:
    """What makes some kernels decline a case, or may hide a fault in it."""
    yield from (
        name for name in op.opt_in & case.params.keys() if case.params[name] != op.params[name].default
    )
    yield from (("layout", layout) for layout in case.layouts.values())
    is_unusual = {
        ("values", case.values): case.values != "normal",
        case.dtype: not case.dtype.endswith("float16"),
        "forward only": not case.backward,
        "empty": 0 in case.shapes.values(),
    }
    yield from filter(is_unusual.get, is_unusual)


def as_table(rows: Sequence[set[Hashable]]) -> np.ndarray:
    columns = list(set().union(*rows))
    return np.array([[column in row for column in columns] for row in rows], bool)


def covered_by_others(op: Op, cases: Sequence[Case], swept: set[str]) -> set[str]:
    """`swept` names the entries that may lose cases. The others were each written for a kind of fault."""
    has = as_table([set(traits(case)) for case in cases])
    asks = as_table([set(demands(op, case)) for case in cases])
    stays = np.ones(len(cases), bool)
    for at in np.argsort([-case.cost(footprint(op, case.settings())) for case in cases], kind="stable"):
        if cases[at].name not in swept:
            continue
        stays[at] = False
        shared = has[stays & ~asks[:, ~asks[at]].any(1)][:, has[at]].astype(np.float32)
        stays[at] = not all((shared[rows > 0].T @ shared[rows > 0]).all() for rows in shared.T)
    return {case.id for case, stay in zip(cases, stays, strict=True) if not stay}


def catching(suites: Suites, faults: Sequence[KnownKernel], cases: Sequence[Case]) -> dict[str, str]:
    """Each fault that these cases of one dtype catch, with the first that does."""
    scores = score_cases(suites, faults, cases, Effort(seeds=1, rules=(SUITE,))).faults if cases else []
    return {fault.name: fault.caught[SUITE] for fault in scores if fault.caught}


def needed(suites: Suites, faults: Sequence[KnownKernel], cases: Sequence[Case], spare: set[str]) -> set[str]:
    """Those of the spare cases that alone catch some fault."""
    ids = set()
    for dtype in dict.fromkeys(case.dtype for case in cases):
        own = [case for case in cases if case.dtype == dtype]
        caught = catching(suites, faults, [case for case in own if case.id not in spare])
        missed = [fault for fault in faults if fault.name not in caught]
        for name, case_id in catching(suites, missed, [case for case in own if case.id in spare]).items():
            print(f"  {case_id} stays, for the fault {name!r}")
            ids.add(case_id)
    return ids


def main(ops: Sequence[str]) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    suites = Suites()
    faults = [each for each in load_known_kernels(suites) if each.faulty]
    for name in ops or suites.op_names():
        entries = list(read_entries(standard_root() / "cases" / f"{name}.yaml", suites))
        cases = expand_entries(suites, [entry for entry in entries if entry.level != "full"])
        swept = {entry.name for entry in entries if entry.sweeps and entry.level == "standard"}
        spare = covered_by_others(suites.op(name), cases, swept)
        retired = spare - needed(suites, faults, cases, spare) if spare else spare
        record_of(name).parent.mkdir(exist_ok=True)
        record_of(name).unlink(missing_ok=True)
        if retired:
            record_of(name).write_text(textwrap.fill(" ".join(sorted(map(mark, retired))), 110) + "\n")
        print(f"{name}: {len(retired)} of {len(cases)} retired", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
