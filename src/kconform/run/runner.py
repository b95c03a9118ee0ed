"""Running one backend's cases, so that whatever a kernel does to its process costs one case."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from kconform.contract.case import Case
from kconform.results.records import Outcome, outcome
from kconform.run.groups import Groups
from kconform.run.lookahead import Lookahead
from kconform.run.request import AnyWorker, RunnerOptions
from kconform.suite.discovery import Suites
from kconform.worker.channel import KERNEL_PHASES, Message
from kconform.worker.process import Worker, WorkerLost
from kconform.worker.ranks.blame import GroupLost
from kconform.worker.ranks.group import Group
from kconform.worker.ranks.placement import Placement

_QUICK_CASE_SECONDS = 1.0
# Restarts that are made on suspicion alone: at least this many for each op, and more while they are cheap.
_CERTAIN_RESTARTS = 8
_RESTART_SECONDS = 30.0


class BackendRunner:
    """Starts the backend at once. `info` then describes it, or has the key "unavailable".

    Cases across ranks go to a runner of their own for each size, whose worker is a group on `ranks`.
    `server` names a class that answers in place of the worker's own.
    """

    def __init__(
        self,
        suites: Suites,
        name: str,
        options: RunnerOptions,
        ranks: Sequence[str] | Placement = (),
        server: str = "",
    ) -> None:
        self.name = name
        self._suites = suites
        self._ranks = ranks if isinstance(ranks, Placement) else Placement(ranks)
        self._groups = Groups(name, options, partial(BackendRunner, suites, name, options))
        self._options = options
        self.start_request = {
            "do": "start",
            "suites": [str(root) for root in suites.private],
            "backend": name,
            "device": options.device,
            "server": server,
            "cache": options.cache,
            "no_fallback": options.no_fallback,
            "promises": list(options.promises),
        }
        self._worker: AnyWorker | None = None
        self._previous: Case | None = None
        self._begun: tuple[Case, Worker] | None = None
        self._known_good: dict[str, Case] = {}
        self._failures: Counter[str] = Counter()
        self._seconds_starting = 0.0
        self._stopped: str | None = None
        self.lookahead: Lookahead | None = None
        self.info = self._start()

    def begin(self, case: Case) -> None:
        """Hands an idle worker the case that `run` will be asked for next."""
        is_taken = case.op in self.info.get("kernels", ()) and not self._suites.op(case.op).group_size(
            case.shapes
        )
        if is_taken and isinstance(self._worker, Worker) and not self._begun:
            self._worker.submit(self._request(case))
            self._begun = case, self._worker

    def run(self, case: Case, is_known: Callable[[Outcome], bool] = lambda result: False) -> Outcome:
        """Wrong numbers that `is_known` accounts for cast no suspicion on the worker."""
        if "unavailable" not in self.info and case.op not in self.info["kernels"]:
            return outcome("unsupported", f"{self.name} has no kernel for {case.op}")
        if self._stopped:
            return outcome("not_run", self._stopped)
        if not self._ranks and (size := self._suites.op(case.op).group_size(case.shapes)):
            return self._groups.run(case, size, self.info)
        previous = self._previous
        result = self._attempt(case)
        if (
            result["status"] == "passed"
            and result["seconds"] < _QUICK_CASE_SECONDS
            and not result.get("weak")
        ):
            self._known_good[case.op] = case
        elif result["check"] in ("values", "gradients") and is_known(result):
            return result
        elif result["status"] in ("failed", "error") and self._worker:
            self._replace_if_harmed(case, result, previous)
        return result

    def close(self) -> None:
        self._retire()
        self._groups.close()
        if self.lookahead:
            self.lookahead.close()

    def _retire(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = self._previous = self._begun = None

    def _start(self) -> Message:
        timeout = self._options.timeout
        worker: AnyWorker = Group(self._ranks, timeout) if self._ranks else self._options.launch(timeout)
        started = time.monotonic()
        try:
            reply = worker.request(self.start_request)
        except WorkerLost as lost:
            who = _who(lost, "its process")
            reply = {"unavailable": f"{who} {lost.cause} while starting\n{lost.output}".strip()}
        self._seconds_starting += time.monotonic() - started
        if "unavailable" in reply:
            worker.close()
            self._stopped = f"{self.name} cannot start: {reply['unavailable']}"
        else:
            self._worker = worker
        return reply

    def _attempt(self, case: Case) -> Outcome:
        return self.attempt(case, self._options.timeout)[0]

    def attempt(self, case: Case, timeout: float, **more: object) -> tuple[Outcome, list[Message]]:
        """One try, with each process's whole reply. `more` goes into the request."""
        if self._begun and self._begun[0] is not case:
            self._retire()
        if self._worker is None:
            self._start()
        if self._worker is None:
            return outcome("not_run", self._stopped or ""), []
        self._worker.timeout = timeout
        begun, self._begun = self._begun, None
        try:
            reply = begun[1].reply() if begun else self._worker.request(self._request(case) | more)
        except WorkerLost as lost:
            was_used = self._previous is not None
            self._retire()
            # Before this case's kernel had run, the death was an earlier case's doing, or nobody's.
            if was_used and lost.phase == "preparing":
                return self.attempt(case, timeout, **more)
            return _lost_outcome(lost), []
        result: Outcome = reply["outcome"]
        if result["status"] in ("failed", "error") and (printed := self._worker.output()):
            result["output"] = printed
        self._previous = case
        if reply["poisoned"]:
            result["message"] += "\nThe device stopped working, so the worker was replaced."
        if reply["poisoned"] or reply["spent"]:
            self._retire()
        return result, reply.get("ranks", [reply])

    def _request(self, case: Case) -> Message:
        if self.lookahead and isinstance(self._worker, Worker):
            self.lookahead.connect(self._worker, case)
        return {"do": "run", "case": case.to_wire() | {"run_seed": self._options.seed}}

    def _replace_if_harmed(self, case: Case, result: Outcome, previous: Case | None) -> None:
        """A library can be left broken while its device works. A case that passed before shows that."""
        self._failures[case.op] += 1
        count = self._failures[case.op]
        # Suspicion fades if it keeps coming to nothing.
        due = count <= _CERTAIN_RESTARTS or count.bit_count() == 1
        cheap = self._seconds_starting < _RESTART_SECONDS
        if (known_good := self._known_good.get(case.op)) is None:
            if due or cheap:
                self._retire()
        elif self._attempt(known_good)["status"] != "passed":
            result["message"] += (
                "\nAfter this, a case that had passed failed too, so the worker was replaced."
            )
            self._try_afresh(case, result, previous)
            self._retire()
        elif previous and due and cheap and not self._ranks:
            # The case that passed may itself be what did the harm.
            self._try_afresh(case, result, previous)

    def _try_afresh(self, case: Case, result: Outcome, previous: Case | None) -> None:
        self._retire()
        if previous and self._attempt(case)["status"] == "passed":
            result["message"] += f"\nThis case passes in a fresh worker; the one before it was {previous.id}."


def _who(lost: WorkerLost, otherwise: str) -> str:
    return lost.who if isinstance(lost, GroupLost) else otherwise


def _lost_outcome(lost: WorkerLost) -> Outcome:
    who = _who(lost, "the worker")
    if lost.phase == "preparing" or (lost.timed_out and lost.phase not in KERNEL_PHASES):
        result = outcome("error", f"outside the kernel, while {lost.phase}, {who} {lost.cause}")
    elif lost.timed_out:
        result = outcome("timeout", f"the kernel's {lost.phase} {lost.cause}")
    else:
        when = f"in the kernel's {lost.phase}" if lost.phase in KERNEL_PHASES else "after the kernel returned"
        result = outcome("crashed", f"{who} {lost.cause} {when}")
    if lost.phase in KERNEL_PHASES:
        result["phase"] = lost.phase
    if isinstance(lost, GroupLost):
        result["message"] += lost.details
        if lost.rank is not None:
            result["rank"] = lost.rank
    if lost.output:
        result["output"] = lost.output
    return result
