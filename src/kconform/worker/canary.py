"""A small call that is made again after every case that passes.

A case can pass and still leave its library broken. Without this, the next case would take the blame.
"""

from __future__ import annotations

import dataclasses

from kconform.backend import Kernel, Unsupported
from kconform.checks.buffers import same_bits
from kconform.checks.call import Call
from kconform.checks.examine import plan_calls
from kconform.checks.plan import Site
from kconform.checks.signature import Finding
from kconform.contract.case import Case
from kconform.results.records import Outcome
from kconform.results.scope import proves_little
from kconform.verdict.interface import Tensors
from kconform.verdict.oracle import CaseOracle

_MOST_ELEMENTS = 1 << 15


def is_fit(oracle: CaseOracle, case: Case, passed: Outcome) -> bool:
    is_plain = (
        not case.layouts and case.after is None and case.cost(oracle.inputs.footprint) <= _MOST_ELEMENTS
    )
    return is_plain and passed["repeat_identical"] and not proves_little(passed)


class Canary:
    def __init__(self, kernel: Kernel, oracle: CaseOracle, case: Case, site: Site) -> None:
        self.case = case
        plan = dataclasses.replace(plan_calls(kernel, oracle.inputs, case), differentiable=())
        self._arguments, self._reloads = oracle.arguments(), bool(plan.overwrites)
        self._call = Call(kernel, plan, site).load(self._arguments)
        self._first = self._outputs()

    def is_unchanged(self) -> bool:
        """If not, that is only a suspicion: a kernel need not give the same bits twice."""
        first, now = self._first, self._outputs()
        return now.keys() == first.keys() and all(same_bits(now[name], first[name]) for name in now)

    def _outputs(self) -> Tensors:
        try:
            (self._call.load(self._arguments) if self._reloads else self._call).forward()
            return self._call.outputs()
        except (Finding, Unsupported):
            return {}
