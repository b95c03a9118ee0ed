"""A seeded sample of the standard cases for the Ascend adapters, with torch's own arithmetic forbidden."""

import functools
import math
import random
from collections import Counter
from pathlib import Path

import yaml

from kconform.backend import Kernel
from kconform.checks.capability import refused_dtype, untaken_options
from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.contract import GroupOp
from kconform.results.records import outcome
from kconform.suite.discovery import Suites
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

from ..harness import Report, Started
from . import mindspeed_library, torch_npu_library
from .graphs import WithGraphs

A2, A950 = "Ascend910B3", "Ascend950PR_9599"
NARROW_SHAPES = yaml.safe_load(Path(__file__).with_name("shapes.yaml").read_text(encoding="utf-8"))
MOST_ELEMENTS = 2**21
MOST_REFUSALS = 8
suites = functools.cache(Suites)


def start(backend, chip=A2, among=None, **release):
    mindspeed_library.install()
    torch_npu_library.install(chip, **release)
    return Started(among or suites(), backend)


def own_ops(started):
    kernels = started.kernels.values()
    return [each.op for each in kernels if each.backend == started.name and not _spans_ranks(each.op)]


def _spans_ranks(op):
    return isinstance(suites().op(op), GroupOp)


def cases_of(op, entries):
    return [case for entry in entries for case in expand(read_entry(suites().op(op), entry))]


@functools.cache
def candidates(op):
    """The cases in the narrow shapes, then the smoke level, then the standard one in a random order."""
    cases = [each for each in load_cases(suites(), Selection(ops=[op])) if _is_small(each)]
    random.Random(op).shuffle(cases)
    return [*cases_of(op, NARROW_SHAPES.get(op, ())), *sorted(cases, key=lambda case: case.level != "smoke")]


def _is_small(case):
    sizes = [size for size in case.shapes.values() if size]
    return (
        math.prod(sizes) <= MOST_ELEMENTS
        and max(sizes) <= 600
        and case.copies == 1
        and "far" not in case.layouts.values()
    )


def _traits(case):
    options = {
        (name, value if isinstance(value, str) else bool(value)) for name, value in case.params.items()
    }
    empty = {("empty", name) for name, size in case.shapes.items() if not size}
    return {case.dtype, *options, *empty, *case.layouts.values()}


def run_case(started, case, graphs=False):
    oracle, kernel = LocalOracle(suites().op(case.op), case), started.kernels[case.op]
    site = Site(WithGraphs(), promises=("graph_safe",)) if graphs else Site(no_fallback=True)
    if reason := refused_dtype(started.session.refused_dtypes, oracle.inputs.op, case):
        result = outcome("unsupported", reason)
    else:
        result = check_kernel(kernel, oracle, case, site)
    result.pop("outputs", None)
    options = untaken_options(Kernel(case.op, lambda: None, ""), oracle.inputs.op, oracle.inputs.described)
    known = {"backend": started.name, "op": case.op, "case": case.id, "dtype": case.dtype, "options": options}
    return known | result


def run_sample(started, ops=None, most=40):
    """Up to `most` cases of each op that are not refused, each with a trait that none before it had."""
    ops, results = ops or own_ops(started), []
    for op in ops:
        tries, ran = Counter(), 0
        for case in candidates(op):
            traits = _traits(case)
            is_new = case.name == "served" or min(tries[each] for each in traits) < MOST_REFUSALS
            if is_new and case.dtype in started.kernels[op].dtypes:
                results.append(result := run_case(started, case))
                has_run = result["status"] != "unsupported"
                tries.update(dict.fromkeys(traits, MOST_REFUSALS if has_run else 1))
                if (ran := ran + has_run) == most:
                    break
    return Report([(started.name, op) for op in ops], results)
