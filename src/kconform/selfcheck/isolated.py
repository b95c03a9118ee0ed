"""Where a specimen of an op across ranks meets a case: on a real group, as in a run."""

from __future__ import annotations

from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.share import share_case, share_op
from kconform.flags import DEFAULT_TIMEOUT
from kconform.results.records import Outcome, outcome
from kconform.run.runner import lost_outcome
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_specimens
from kconform.selfcheck.local import LocalBench, Trial, trial_of
from kconform.selfcheck.rules import RULES, OtherRules
from kconform.selfcheck.scores import EMPTY
from kconform.suite.discovery import Suites
from kconform.worker.channel import Message
from kconform.worker.process import WorkerLost
from kconform.worker.ranks.group import Group
from kconform.worker.serve import Server

# A planted deadlock costs this long.
_FAULT_TIMEOUT = 5.0


class GroupBench:
    def __init__(self, suites: Suites, op: GroupOp) -> None:
        self._op = op
        self._start_request = {
            "do": "start",
            "server": f"{__name__}:{SpecimenServer.__name__}",
            "suites": [str(root) for root in suites.private],
            "backend": "cpu",
        }
        self._groups: dict[int, Group] = {}

    def run(self, specimen: KnownKernel, case: Case, rivals_only: bool = False) -> Trial:
        size = case.shapes["ranks"]
        try:
            if size not in self._groups:
                self._groups[size] = Group(["cpu"] * size, DEFAULT_TIMEOUT)
                if reason := self._groups[size].request(self._start_request).get("unavailable"):
                    self._groups.pop(size).close()
                    return Trial(outcome("not_run", reason))
            self._groups[size].timeout = _FAULT_TIMEOUT if specimen.faulty else DEFAULT_TIMEOUT
            reply = self._groups[size].request(
                {"do": "run", "case": case.to_wire(), "specimen": specimen.name}
            )
        except WorkerLost as lost:
            del self._groups[size]
            result = lost_outcome(lost)
            # A crash or a deadlock needs no tolerance, so every rule is credited with it.
            return Trial(result, frozenset(() if result["status"] == "error" else RULES))
        if reply["spent"]:
            self._groups.pop(size).close()
        return trial_of(reply["outcome"], {rule for each in reply["ranks"] for rule in each["rivals"]})

    def why_zeros_pass(self, case: Case) -> str | None:
        reasons = []
        for rank in range(case.shapes["ranks"]):
            if not (reason := LocalBench(share_op(self._op, case, rank)).why_zeros_pass(share_case(case))):
                return None
            reasons.append(reason)
        # Ranks that receive nothing say least.
        return min(reasons, key=lambda reason: reason == EMPTY)

    def close(self) -> None:
        while self._groups:
            self._groups.popitem()[1].close()


class SpecimenServer(Server):
    """A rank that runs the specimen that each request names, and applies the other rules too."""

    def start(self, request: Message) -> Message:
        reply = super().start(request)
        self._specimens = {(each.kernel.op, each.name): each for each in load_specimens(self._suites)}
        self._key = ""
        return reply

    def run(self, request: Message) -> Message:
        self._specimen = self._specimens[request["case"]["op"], request["specimen"]]
        self._failing: set[str] = set()
        return super().run(request) | {"rivals": sorted(self._failing)}

    def _check(self, case: Case) -> Outcome:
        op = self._suites.op(case.op)
        assert isinstance(op, GroupOp)
        if case.problem_key != self._key:
            self._key, self._rivals = case.problem_key, OtherRules(self._member.problem(op, case))
        self._specimen.reset()
        return self._member.check(
            self._specimen.kernel,
            op,
            case,
            self._device,
            self._watch,
            lambda results: self._failing.update(self._rivals.failing(results)),
        )
