"""The calls on other values that a case with `after` makes around its own.

They show state that a kernel keeps by shape or address, and results that a later call overwrites.
Their own results are not judged: other cases do that.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from kconform.backend import Kernel, Unsupported
from kconform.checks.call import Call
from kconform.checks.plan import CallPlan, Site
from kconform.checks.signature import Finding


class OtherCalls:
    def __init__(self, kernel: Kernel, plan: CallPlan, site: Site, arguments: Mapping[str, Any]) -> None:
        self._plan, self.arguments = plan, arguments
        self._dense = Call(kernel, dataclasses.replace(plan, layouts={}), site)
        self._has_worked: set[tuple[str, bool]] = set()
        self._findings: list[Finding] = []

    def before(self, call: Call) -> None:
        """At the addresses of `call`. A dense call comes first, to show strides that are kept by shape."""
        for earlier in [self._dense] * bool(self._plan.layouts) + [call] * self._plan.earlier_calls:
            self._try(earlier, earlier.load(self.arguments).forward)
            if self._plan.differentiable:
                self._try(earlier, earlier.backward)
        # One whose backward never comes, as in an evaluation step.
        self._try(call, call.load(self.arguments).forward)

    def forward_between(self) -> None:
        self._try(self._dense, self._dense.load(self.arguments).forward)

    def backward_between(self) -> None:
        self._try(self._dense, self._dense.backward)

    def take_findings(self) -> list[Finding]:
        findings, self._findings = self._findings[:1], []
        return findings

    def _try(self, call: Call, step: Callable[[], None]) -> None:
        """The other options may have a fault of their own. But what has worked once must work again."""
        kind = (step.__name__, call is self._dense or not self._plan.layouts)
        try:
            step()
            self._has_worked.add(kind)
        except Finding as finding:
            if kind in self._has_worked:
                message = f"in a call on other inputs, which had worked before, {finding.message}"
                self._findings.append(Finding(finding.check, message))
        except Unsupported:
            pass
