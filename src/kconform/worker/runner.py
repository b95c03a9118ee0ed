"""Running one backend's cases, so that whatever a kernel does to its process costs one case."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from kconform.results.records import Outcome, outcome
from kconform.suite.case import Case
from kconform.suite.discovery import Suites
from kconform.worker.channel import KERNEL_PHASES, Message
from kconform.worker.process import Worker, WorkerLost

DEFAULT_TIMEOUT = 300.0
# An op is given up after this many deaths with no survivor; the backend, after two such ops.
_DEATHS_TO_GIVE_UP = 12
_OPS_TO_GIVE_UP = 2
_QUICK_CASE_SECONDS = 1.0
_CERTAIN_RESTARTS = 8


@dataclass(frozen=True)
class RunnerOptions:
    device: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    cache: bool = True


class BackendRunner:
    """Starts the backend at once. `info` then describes it, or has the key "unavailable"."""

    def __init__(self, suites: Suites, name: str, options: RunnerOptions) -> None:
        self.name = name
        self._options = options
        self._start_request = {
            "do": "start",
            "suites": [str(root) for root in suites.private],
            "backend": name,
            "device": options.device,
            "cache": options.cache,
        }
        self._worker: Worker | None = None
        self._previous: Case | None = None
        self._known_good: dict[str, Case] = {}
        self._unexplained: Counter[str] = Counter()
        self._deaths: Counter[str] = Counter()
        self._survived: set[str] = set()
        self._abandoned: dict[str, str] = {}
        self._stopped: str | None = None
        self.info = self._start()

    def run(self, case: Case) -> Outcome:
        if "unavailable" not in self.info and case.op not in self.info["kernels"]:
            return outcome("unsupported", f"{self.name} has no kernel for {case.op}")
        if reason := self._stopped or self._abandoned.get(case.op):
            return outcome("not_run", reason)
        previous = self._previous
        result = self._attempt(case)
        if result["status"] in ("crashed", "timeout"):
            self._count_death(case, result)
        elif result["status"] in ("passed", "failed"):
            self._survived.add(case.op)
        if (
            result["status"] == "passed"
            and result["seconds"] < _QUICK_CASE_SECONDS
            and not result.get("weak")
        ):
            self._known_good[case.op] = case
        elif result["status"] in ("failed", "error") and self._worker:
            self._replace_if_harmed(case, result, previous)
        return result

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = self._previous = None

    def _start(self) -> Message:
        worker = Worker(self._options.timeout)
        try:
            reply = worker.request(self._start_request)
        except WorkerLost as lost:
            reply = {"unavailable": f"its process {lost.cause} while starting\n{lost.output}".strip()}
        if "unavailable" in reply:
            worker.close()
            self._stopped = f"{self.name} cannot start: {reply['unavailable']}"
        else:
            self._worker = worker
        return reply

    def _attempt(self, case: Case) -> Outcome:
        if self._worker is None:
            self._start()
        if self._worker is None:
            return outcome("not_run", self._stopped or "")
        try:
            reply = self._worker.request({"do": "run", "case": case.to_wire()})
        except WorkerLost as lost:
            was_used = self._previous is not None
            self.close()
            # Before this case's kernel had run, the death was an earlier case's doing, or nobody's.
            return self._attempt(case) if was_used and lost.phase == "preparing" else lost_outcome(lost)
        result: Outcome = reply["outcome"]
        if result["status"] in ("failed", "error") and (printed := self._worker.output()):
            result["output"] = printed
        self._previous = case
        if reply["poisoned"]:
            if result["status"] == "unsupported":
                result.update({"status": "failed", "check": "raised"})
            result["message"] += "\nThe device stopped working, so the worker was replaced."
        if reply["poisoned"] or reply["spent"]:
            self.close()
        return result

    def _replace_if_harmed(self, case: Case, result: Outcome, previous: Case | None) -> None:
        """A library can be left broken while its device works. A case that passed before shows that."""
        if (known_good := self._known_good.get(case.op)) is None:
            # With nothing to probe with, start afresh; but less and less often if that never helps.
            self._unexplained[case.op] += 1
            if (count := self._unexplained[case.op]) <= _CERTAIN_RESTARTS or count.bit_count() == 1:
                self.close()
            return
        if self._attempt(known_good)["status"] == "passed":
            return
        self.close()
        result["message"] += "\nAfter this, a case that had passed failed too, so the worker was replaced."
        if previous and self._attempt(case)["status"] == "passed":
            result["message"] += f" This case passes in a fresh worker; the one before it was {previous.id}."
        self.close()

    def _count_death(self, case: Case, result: Outcome) -> None:
        self._deaths[case.op] += 1
        if case.op in self._survived or self._deaths[case.op] < _DEATHS_TO_GIVE_UP:
            return
        cause = f"died on each of its first {_DEATHS_TO_GIVE_UP} {case.op} cases: {result['message']}"
        self._abandoned[case.op] = f"stopped early, because {self.name} {cause}"
        if not self._survived and len(self._abandoned) >= _OPS_TO_GIVE_UP:
            self._stopped = next(iter(self._abandoned.values()))


def lost_outcome(lost: WorkerLost) -> Outcome:
    if lost.phase == "preparing" or (lost.timed_out and lost.phase not in KERNEL_PHASES):
        result = outcome("error", f"outside the kernel, while {lost.phase}, the worker {lost.cause}")
    elif lost.timed_out:
        result = outcome("timeout", f"the kernel's {lost.phase} {lost.cause}")
    else:
        when = f"in the kernel's {lost.phase}" if lost.phase in KERNEL_PHASES else "after the kernel returned"
        result = outcome("crashed", f"the worker {lost.cause} {when}")
    if lost.output:
        result["output"] = lost.output
    return result
