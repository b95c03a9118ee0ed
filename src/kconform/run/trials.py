"""Running variants of a failing case, and telling whether each fails in the same way."""

from __future__ import annotations

import dataclasses
import re
import time
from collections.abc import Sequence

from kconform.contract.case import Case
from kconform.results.records import Outcome
from kconform.run.execution import result_line
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.suite.expectations import KnownFailure, apply_known_failures

FAULTS = ("failed", "crashed", "timeout")
# The seconds that a variant's kernel may take, unless --timeout is less. A first call may compile.
_PATIENCE_WITH_HANGS = 5.0
_PATIENCE = 30.0
_PATIENCE_TO_CONFIRM = 4
_ERROR_WORDS = 7


class OutOfTime(Exception):
    pass


def fault(result: Outcome) -> tuple[str, ...]:
    """Equal for results that fail alike. Two exceptions differ if they start with other words."""
    words = re.findall(r"[^\W\d]+", result["message"].rpartition(" (")[0])[:_ERROR_WORDS]
    return (result["status"], result["check"] or "", *(words if result["check"] == "raised" else ()))


class Trials:
    def __init__(
        self,
        suites: Suites,
        backend: str,
        options: RunnerOptions,
        failure: Outcome,
        budget: float,
        known: Sequence[KnownFailure] = (),
    ) -> None:
        self._suites, self._backend, self._options = suites, backend, options
        self._known = known
        self.fault = fault(failure)
        hung = failure["status"] == "timeout"
        patience = _PATIENCE_WITH_HANGS if hung else max(_PATIENCE, 2 * failure.get("seconds", 0))
        self._patience = min(options.timeout, patience)
        self._deadline = time.monotonic() + budget
        self._runner: BackendRunner | None = None
        self._results: dict[tuple[object, ...], Outcome] = {}
        self._isolated = False
        self.count = 0

    def result(self, case: Case) -> Outcome:
        """Raises OutOfTime once the budget is spent."""
        if (key := (case.id, case.tolerance)) not in self._results:
            if time.monotonic() > self._deadline:
                raise OutOfTime
            self._results[key] = result = self._run(case, self._patience)
            # A runner gives an op up after a dozen deaths, and here deaths are what is wanted.
            if self._isolated or result["status"] in ("crashed", "timeout"):
                self.close()
        return self._results[key]

    def fails_alike(self, result: Outcome) -> bool:
        return fault(result) == self.fault

    def confirm(self, case: Case) -> Outcome:
        """The case's result in a fresh worker, with more time, so that slowness is not taken for a hang."""
        self.close()
        return self._run(case, min(self._options.timeout, self._patience * _PATIENCE_TO_CONFIRM))

    def isolate(self) -> None:
        """Forget every result, and give each later trial a worker of its own."""
        self.close()
        self._results.clear()
        self._isolated = True

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def _run(self, case: Case, timeout: float) -> Outcome:
        if self._runner is None:
            options = dataclasses.replace(self._options, timeout=timeout, cache=False)
            self._runner = BackendRunner(self._suites, self._backend, options)
        self.count += 1
        result = result_line(self._backend, case, self._runner.run(case))
        # A variant must not slip from a new fault into a listed one.
        apply_known_failures(self._known, case, result)
        if result["status"] == "xpassed":
            result["status"] = "passed"
        return result
