"""A small call that is made again after every case that passes.

A case can pass and still leave its library broken. Without this, the next case would take the blame.
"""

from __future__ import annotations

from contextlib import suppress

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.call import Call
from kconform.checks.copies import Results
from kconform.checks.examine import plan_calls
from kconform.checks.plan import Site
from kconform.checks.rounds import same_results
from kconform.checks.signature import Finding
from kconform.contract.case import Case
from kconform.results.records import Outcome
from kconform.results.scope import proves_little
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
        # On the path that the case took: another may have a known failure.
        self._plan, self._expectation = plan_calls(kernel, oracle.inputs, case), oracle.expectation()
        self._arguments = oracle.arguments()
        self._call = Call(kernel, self._plan, site).load(self._arguments)
        self._first = self._results()

    def is_unchanged(self) -> bool:
        """If not, that is only a suspicion: a kernel need not give the same bits twice."""
        return same_results(self._first, self._results())

    def _results(self) -> Results:
        call, results = self._call, dict[str, torch.Tensor | None]()
        with suppress(Finding, Unsupported):
            (call.load(self._arguments) if self._plan.overwrites else call).forward()
            results.update(call.outputs())
            if self._plan.differentiable:
                call.backward(self._expectation.upstream)
                results.update(call.gradients(self._expectation.differentiated))
        return results
