"""One round of one case, in the worker: the timed calls, and the verdict on some of them."""

from __future__ import annotations

import math
import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from kconform.backend import Kernel
from kconform.bench.fresh_values import Draw, failures_of, values_of
from kconform.bench.machine import Machine
from kconform.bench.timed_call import TimedCall
from kconform.checks.plan import CallPlan, Site
from kconform.checks.rounds import same_results
from kconform.checks.signature import Finding, mismatches
from kconform.contract.case import Case
from kconform.contract.layouts import GRADIENT
from kconform.results.timing import typical
from kconform.verdict.interface import Tensors
from kconform.verdict.truth import signatures_from_json
from kconform.worker.channel import Message
from kconform.worker.oracle_process import RemoteOracle

_WARM_UPS, _FEWEST_CALLS, _MOST_CALLS = 2, 4, 400
# After this long, a round makes do with one call of each kind.
_LONG_SECONDS = 1.0
# A round is judged if its time is below this share of that of every call that was found right.
_SUSPICIOUS = 0.9
_SEEDS = 1 << 31


@dataclass
class _Kept:
    number: int
    draw: Draw
    results: Tensors
    seconds: dict[str, float]


@dataclass
class _Samples:
    """Each direction's readings, and the calls that may be judged."""

    readings: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    fastest: dict[str, _Kept] = field(default_factory=dict)
    at_random: _Kept | None = None
    calls: int = 0

    def add(self, kept: _Kept, readings: dict[str, dict[str, float]], counted: tuple[str, ...]) -> None:
        """The choice is made after the call, so nothing can tell the kernel of it."""
        self.calls += 1
        if not secrets.randbelow(self.calls):
            self.at_random = kept
        for direction, reading in readings.items():
            for key in reading.keys() & set(counted):
                self.readings.setdefault(direction, {}).setdefault(key, []).append(reading[key])
            best = self.fastest.get(direction)
            if "device" in counted and (best is None or kept.seconds[direction] < best.seconds[direction]):
                self.fastest[direction] = kept


class Round:
    def __init__(
        self,
        kernel: Kernel,
        plan: CallPlan,
        site: Site,
        machine: Machine,
        oracle: RemoteOracle,
        survey: Message,
    ) -> None:
        self._kernel, self._plan, self._site, self._oracle, self._survey = kernel, plan, site, oracle, survey
        self._machine, self._call = machine, TimedCall(kernel, plan, site, machine)
        self._arguments = oracle.arguments()
        self._signatures = signatures_from_json(survey["signatures"])
        self.calls = 0

    def run(self, case: Case, seconds: float, judges: bool, verified: dict[str, float]) -> Message:
        """`verified` has, for each direction, the time of the fastest call that was found right so far.

        With `judges`, a call that is drawn by lot is judged too.
        """
        samples, clock = self._sample(case, seconds), self._call.clock
        # What cheats is faster than what does not, so the fastest calls are the ones to look at.
        chosen = [
            samples.fastest[direction]
            for direction, readings in samples.readings.items()
            if typical(readings["device"]) < _SUSPICIOUS * verified.get(direction, math.inf)
        ]
        chosen += [samples.at_random] if judges and samples.at_random else []
        chosen += [] if verified else self._stale_calls(case)
        started, judged = clock.now(), 0
        for kept in {each.number: each for each in chosen}.values():
            if self._is_found_right(kept):
                judged += 1
                verified = {key: min(each, verified.get(key, each)) for key, each in kept.seconds.items()}
        return {
            "readings": samples.readings,
            "calls": samples.calls,
            "clock": clock.name,
            "judged": judged,
            "seconds_judging": clock.now() - started,
            "verified": verified,
        }

    def _sample(self, case: Case, seconds: float) -> _Samples:
        call, now, samples = self._call, self._call.clock.now, _Samples()
        began = now()
        while not self.calls or (self.calls < _WARM_UPS and now() - began < _LONG_SECONDS):
            self._make_call(case)
        # Only now, when the kernel has had its chance to tamper with the events.
        call.clock = self._machine.choose_clock()
        # With events, the host's time is taken on an idle device, and the device's while the host is ahead.
        kinds = 2 if call.clock.name == "events" else 1
        began = now()
        while samples.calls < _MOST_CALLS:
            turns, place = divmod(samples.calls, kinds)
            if turns and not place and now() - began > (seconds if turns >= _FEWEST_CALLS else _LONG_SECONDS):
                break
            call.head_start = 1.5 * max(each["host"] for each in call.readings.values()) if place else 0.0
            kept = self._make_call(case)
            counted = (
                ("device",)
                if place
                else ("host", "excluded", *("device", "memory", "compute") * (kinds == 1))
            )
            samples.add(kept, call.readings, counted)
        return samples

    def _stale_calls(self, case: Case) -> list[_Kept]:
        """A cache that goes by address gains nothing while operands move. It shows when they stay."""
        self._call.moves, before = False, self._fetched(self._call.results)
        after = self._fetched((kept := self._make_call(case)).results)
        return [kept] if any(same_results(before, after, [name]) for name in before) else []

    def _make_call(self, case: Case) -> _Kept:
        self.calls += 1
        call, survey = self._call, self._survey
        draw = Draw(case, survey["streams"], survey["arguments"], secrets.randbits(62))
        values, upstream = self._oracle.ask(
            values_of, draw, survey["signatures"] if self._plan.differentiable else {}
        )
        call.load(self._arguments | values).forward()
        if self._plan.differentiable:
            call.backward(upstream)
        return _Kept(
            self.calls, draw, call.results, {key: each["device"] for key, each in call.readings.items()}
        )

    def _is_found_right(self, kept: _Kept) -> bool:
        """Raises a Finding if it is wrong."""
        self.calls, plan, fetched = kept.number, self._plan, self._fetched(kept.results)
        for misfit in mismatches(fetched, self._signatures, plan.copies):
            raise misfit
        gradients = [GRADIENT + name for name in self._oracle.inputs.differentiated if plan.differentiable]
        results = dict.fromkeys(gradients) | fetched
        parts = [("", results)] if plan.draws else plan.copies.to_judge(results)
        other_seeds = self._with_other_seeds(kept, fetched) if plan.draws else []
        failed = self._oracle.ask(failures_of, kept.draw, self._kernel.reduced, parts, other_seeds)
        if failed:
            raise Finding(failed[0]["check"], failed[0]["message"])
        return failed is not None

    def _with_other_seeds(self, kept: _Kept, fetched: Tensors) -> list[Tensors]:
        """A random op's judge needs them. It would overlook one wrong draw, so that one is made again."""
        plan = replace(self._plan, differentiable=())
        call = TimedCall(self._kernel, plan, self._site, self._machine)
        arguments: dict[str, Any] = self._arguments | self._oracle.ask(values_of, kept.draw, {})[0]
        draws = []
        for step in range(plan.draws):
            call.load(arguments | {"seed": (arguments["seed"] + step) % _SEEDS}).forward()
            draws.append(self._fetched(call.results))
        if not same_results(fetched, draws[0], plan.outputs):
            raise Finding("values", "the same seed gave another result")
        return draws[1:]

    def _fetched(self, results: Tensors) -> Tensors:
        return {name: self._site.device.fetch(each, copy=False) for name, each in results.items()}
