"""Contract runs on a sample of the small standard cases, in which each dtype and option is met."""

import zlib
from collections import defaultdict

from kconform.contract import GroupOp
from kconform.contract.inputs import footprint
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import RecentOracles

from ..harness import Report, Started, isolated

LARGEST = 2**20
MOST_TRIES = 60
"""For each op, from its first judged case on. A case that the backend declines counts."""
KINDS = ("format", "to", "kind", "score", "activation", "fn")


class StartedOnTheHost(Started):
    def _simulated(self, kernel):
        return kernel


def run_sample(install, backend, ops=(), device=None):
    return isolated(_run_sample, install, backend, list(ops), device)


def _features(op, case):
    """What a case has that could take another path through an adapter."""
    options = {name: value for name, value in case.params.items() if value != op.params[name].default}
    named = {(name, value) if name in KINDS else name for name, value in options.items()}
    arguments = {each for each in named if each in op.arguments or isinstance(each, tuple)}
    others = named & {"alibi", "window_left", "window_right", "padding", "dropped", "batched_tables"}
    return {case.dtype, *arguments, *others, *set(case.layouts.values()) & {"stepped", "transposed"}}


def _run_sample(install, name, ops, device):
    install()
    suites = Suites()
    backend = (StartedOnTheHost if device == "cpu" else Started)(suites, name, device)
    ops = ops or [op for op in backend.kernels if not isinstance(suites.op(op), GroupOp)]
    if name == "vllm" and device != "cpu" and "linear" in ops:
        ops.remove("linear")  # only the CPU build has it
    cases = load_cases(suites, Selection(level="standard", ops=ops))
    met, tries, results = defaultdict(set), defaultdict(int), []
    for case in sorted(cases, key=lambda case: (case.level != "smoke", zlib.crc32(case.id.encode()))):
        op = suites.op(case.op)
        features = _features(op, case)
        if features <= met[case.op] or tries[case.op] >= MOST_TRIES or case.copies > 1:
            continue
        if case.dtype in backend.kernels[case.op].dtypes and footprint(op, case.settings()) <= LARGEST:
            tries[case.op] += bool(met[case.op])
            results.append(result := backend.check(RecentOracles().get(op, case), case))
            if result["status"] != "unsupported" and not result.get("weak"):
                met[case.op] |= features
    return Report([(name, op) for op in ops], results)
