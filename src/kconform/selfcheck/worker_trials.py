"""Trials in real workers, as in a run: for ops across ranks, and for faults that harm their process."""

from __future__ import annotations

from kconform.backend import Kernel
from kconform.contract.case import Case
from kconform.contract.share import share_of
from kconform.flags import DEFAULT_TIMEOUT
from kconform.results.records import Outcome
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.rules import RULES, ObservedOracle, OtherRules
from kconform.selfcheck.trial import Trial, trial_of
from kconform.suite.discovery import Suites
from kconform.verdict.oracle import CaseOracle, LocalOracle
from kconform.worker.channel import Message
from kconform.worker.serve import Server

# A planted deadlock costs this long.
_FAULT_TIMEOUT = 5.0


class WorkerTrials:
    def __init__(self, suites: Suites) -> None:
        self._suites = suites
        self._runners: dict[tuple[int, bool], BackendRunner] = {}

    def run(self, known: KnownKernel, case: Case) -> Trial:
        size, no_fallback = self._suites.op(case.op).group_size(case.shapes), known.check == "fallback"
        if (size, no_fallback) not in self._runners:
            options = RunnerOptions(cache=False, no_fallback=no_fallback)
            server = f"{__name__}:{KnownKernelServer.__name__}"
            self._runners[size, no_fallback] = BackendRunner(
                self._suites, "cpu", options, ["cpu"] * size, server
            )
        runner = self._runners[size, no_fallback]
        timeout = _FAULT_TIMEOUT if known.faulty and size else DEFAULT_TIMEOUT
        result, replies = runner.attempt(case, timeout, kernel=known.name)
        if known.isolated:
            runner.close()
        if result["status"] in ("crashed", "timeout"):
            # A crash or a deadlock needs no tolerance, so every rule is credited with it.
            return Trial(result, frozenset(RULES))
        return trial_of(result, {rule for each in replies for rule in each["failing"]}, known.check)

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()


class KnownKernelServer(Server):
    """Runs the known kernel that each request names, and applies the other rules too."""

    def start(self, request: Message) -> Message:
        reply = super().start(request)
        self._known = {(each.kernel.op, each.name): each for each in load_known_kernels(self._suites)}
        self._key = ""
        return reply

    def run(self, request: Message) -> Message:
        self._named = self._known[request["case"]["op"], request["kernel"]]
        self._failing: set[str] = set()
        self._named.reset()
        return super().run(request) | {"failing": sorted(self._failing)}

    def _kernel(self, case: Case) -> Kernel:
        return self._named.kernel

    def _oracle(self, case: Case) -> CaseOracle:
        if case.inputs_key != self._key:
            # As in a plain test, the other rules compute their reference beside the kernel.
            share = share_of(self._suites.op(case.op), case, self._member.rank if self._member else 0)
            self._key, self._rules = case.inputs_key, OtherRules(LocalOracle(*share))
        observed = ObservedOracle(super()._oracle(case), self._rules)
        self._failing = observed.failing
        return observed

    def _harm_done(self, case: Case, passed: Outcome) -> str | None:
        """The next request names another kernel, so no earlier call says anything about it."""
        return None
