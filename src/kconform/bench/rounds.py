"""Timing a batch of cases. Each has a turn in every round, which spreads it over time and processes."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

from kconform.bench.summary import timing_of
from kconform.contract.case import Case
from kconform.contract.layouts import FAR
from kconform.results.records import Outcome, Result
from kconform.run.execution import BackendRun
from kconform.run.runner import BackendRunner
from kconform.worker.channel import Message

# The least for one case's turn, and for a whole round. A machine's speed drifts over seconds.
_TURN_SECONDS, _ROUND_SECONDS = 0.1, 0.8
# A case that has taken this long stops after these many rounds.
_LONG_SECONDS, _ENOUGH_ROUNDS = 60.0, 5
_CHEAP_RESTART_SECONDS = 3.0


class BenchRun(BackendRun):
    @cached_property
    def runner(self) -> BackendRunner:
        started = time.monotonic()
        server = "kconform.bench.server:BenchServer"
        runner = BackendRunner(self.request.suites, self.backend, self.request.options, server=server)
        self.seconds_to_start = time.monotonic() - started
        return runner


class TimedCase:
    """One case on one backend. It is checked at once, and `result` is final when it has no rounds left."""

    def __init__(self, run: BenchRun, case: Case, rounds: int) -> None:
        started = time.monotonic()
        self.run, self._case, self.result = run, case, run.run(case)
        self.first_calls: dict[str, float] = cast(Message, self.result).pop("first_calls", {})
        self._rounds: list[Message] = []
        self._most_rounds, self._seconds, self._seconds_judging = rounds, 0.0, 0.0
        self._judged_round = secrets.randbelow(min(rounds, _ENOUGH_ROUNDS))
        self.has_rounds_left = self.result["status"] in ("passed", "xpassed")
        if self.has_rounds_left and (reason := self._why_not_timed()):
            self.result["not_timed"], self.has_rounds_left = reason, False
        if self.has_rounds_left:
            self._survey = self._ask(stage="survey")
        self.result["seconds"] = round(time.monotonic() - started, 4)

    def _why_not_timed(self) -> str | None:
        if self.run.request.suites.op(self._case.op).group_size(self._case.shapes):
            return "an op across ranks is only checked: a rank's time would include waiting for its peers"
        return "a far operand cannot move to other addresses" if FAR in self._case.layouts.values() else None

    def take_turn(self, seconds: float, batch: str) -> None:
        started, is_last = time.monotonic(), len(self._rounds) + 1 == self._most_rounds
        measured = self._ask(
            stage="round",
            survey=self._survey,
            seconds=seconds,
            judges=len(self._rounds) == self._judged_round or 0 < self._seconds_judging < seconds / 2,
            verified=self._rounds[-1]["verified"] if self._rounds else {},
        )
        self._seconds += time.monotonic() - started
        if not self.has_rounds_left:
            return
        self._rounds.append(measured)
        self._seconds_judging = max(self._seconds_judging, measured["seconds_judging"])
        if is_last or (self._seconds > _LONG_SECONDS and len(self._rounds) >= _ENOUGH_ROUNDS):
            self.has_rounds_left = False
            self.result["seconds"] = round(self.result["seconds"] + self._seconds, 4)
            if any(each["judged"] for each in self._rounds):
                self.result["timing"] = timing_of(self._survey, self._rounds, self.first_calls, batch)
            else:
                self.result["not_timed"] = (
                    "no timed call could be judged: with other values, the true result overflows"
                )

    def _ask(self, **request: Any) -> Message:
        run, backward = self.run, not self.result.get("forward_only")
        seen, replies = run.runner.attempt(
            self._case, run.request.options.timeout, backward=backward, **request
        )
        if seen["status"] == "passed":
            return {"process": replies[0]["process"], **replies[0]["measured"]}
        self.has_rounds_left = False
        if seen["status"] == "unsupported":
            self.result["not_timed"] = seen["message"]
        else:
            self._fail(seen)
        return {}

    def _fail(self, seen: Outcome) -> None:
        if seen["status"] in ("crashed", "timeout"):
            seen["message"] = f"the case passed, but while it was timed, {seen['message']}"
        seen["message"] += f"\nOnly `kconform bench` makes these calls. Give it --case {self._case.id}"
        if "function" in self.result:
            seen["function"] = self.result["function"]
        self.result = self.run.with_known_failures(self._case, seen)
        self.run.runner.close()


def time_batch(
    planned: Sequence[tuple[Case, Sequence[BenchRun]]], rounds: int, advance: Callable[[float], None]
) -> Iterator[Result]:
    """Gives each result once it is final. `advance` is told how many results' worth of work was done."""
    rivals: list[list[TimedCase]] = []
    for case, runs in planned:
        rivals.append([])
        for run in runs:
            if (timed := TimedCase(run, case, rounds)).has_rounds_left:
                rivals[-1].append(timed)
            else:
                yield timed.result
            advance(1 / (rounds + 1) if timed.has_rounds_left else 1)

    everyone = [each for group in rivals for each in group]
    seconds, batch = max(_TURN_SECONDS, _ROUND_SECONDS / max(1, len(everyone))), secrets.token_hex(8)
    # A new worker imports its library again, and may compile or tune each kernel again.
    restarts = {each.run: each.run.seconds_to_start for each in everyone}
    for each in everyone:
        restarts[each.run] += sum(each.first_calls.values())
    started = dict.fromkeys(restarts, time.monotonic())
    for number in range(rounds):
        for run, cost in restarts.items():
            if number and cost < _CHEAP_RESTART_SECONDS + (time.monotonic() - started[run]) / 2:
                run.runner.close()
                started[run] = time.monotonic()
        for group in rivals:
            for timed in group[:: -1 if number % 2 else 1]:
                if timed.has_rounds_left:
                    timed.take_turn(seconds, batch)
                    if not timed.has_rounds_left:
                        yield timed.result
                advance(1 / (rounds + 1))
