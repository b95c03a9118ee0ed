"""A seeded sample of a level: few small cases, in which each op meets every trait."""

import functools
import random
from collections import Counter

from kconform.checks.capability import options_set, refusal
from kconform.contract import GroupOp
from kconform.contract.inputs import CaseInputs
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

MOST_ELEMENTS = 1 << 18
MOST_ATTEMPTS = 8


def options_of(case):
    return {(name, each if isinstance(each, str) else bool(each)) for name, each in case.params.items()}


def all_traits(case):
    """What an adapter might treat in its own way."""
    sizes = {(name, size) for name, size in case.shapes.items() if size <= 1 or name == "block"}
    return {case.dtype, ("after", case.after is not None), *case.layouts.values(), *options_of(case), *sizes}


@functools.cache
def shuffled_cases(suites, op, level):
    """Those of the smoke level come first."""
    cases = load_cases(suites, Selection(level=level, ops=[op]))
    random.Random(0).shuffle(cases)
    plain = (each for each in cases if "far" not in each.layouts.values())
    return sorted(plain, key=lambda case: case.level != "smoke")


def own_kernels(suites, backend):
    """Those of one device."""
    return [each for op, each in backend.kernels.items() if not isinstance(suites.op(op), GroupOp)]


def sample(suites, kernel, check, traits=all_traits, level="standard"):
    """The results of `check(oracle, case)`, each with the "options" that its case sets."""
    op, met, attempts = suites.op(kernel.op), set(), Counter()
    for case in shuffled_cases(suites, kernel.op, level):
        if not (wanted := {each for each in traits(case) - met if attempts[each] < MOST_ATTEMPTS}):
            continue
        inputs = CaseInputs(op, case)
        if case.cost(inputs.footprint) <= MOST_ELEMENTS and not refusal(kernel, op, case, inputs.described):
            result = check(LocalOracle(op, case), case)
            attempts.update(wanted)
            met |= traits(case) if result["status"] != "unsupported" else set()
            yield result | {"options": options_set(op, inputs.described)}
