"""The calls that one case makes of a kernel, and every check on them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import cast

import torch

from kconform.backend import Kernel, Unsupported, notes
from kconform.checks.call import Call
from kconform.checks.copies import Results
from kconform.checks.fallback import FallbackWatch, extent, fallback_warnings
from kconform.checks.isolation import beside_nan_rows
from kconform.checks.other_calls import OtherCalls
from kconform.checks.plan import CallPlan, Site
from kconform.checks.promises import Promises
from kconform.checks.signature import Finding, mismatches
from kconform.raw import same_bits
from kconform.results.records import Check, FailedCheck, Outcome, failure, outcome
from kconform.verdict.interface import Expectation, Oracle, Tensors

_SEEDS = 1 << 31


@dataclass
class _Round:
    """What one judged call gave."""

    parts: list[tuple[str, Results]] = field(default_factory=list)
    """The results to judge, each with a prefix for its messages."""
    failed: list[FailedCheck] = field(default_factory=list)
    declined: str | None = None

    def add(self, findings: Iterable[Finding]) -> None:
        self.failed += [{"check": each.check, "message": each.message} for each in findings]

    @property
    def checks(self) -> set[Check]:
        return {each["check"] for each in self.failed}


class CallSequence:
    """Whatever was computed is judged, so no failed check hides another."""

    def __init__(self, kernel: Kernel, plan: CallPlan, oracle: Oracle, site: Site) -> None:
        self._kernel, self._plan, self._oracle, self._site = kernel, plan, oracle, site
        self._fallback = FallbackWatch(site.device, kernel) if site.no_fallback else None
        self._call = Call(kernel, plan, site, self._fallback)
        self._expectation: Expectation | None = None
        self._others: OtherCalls | None = None
        self._draws: list[Tensors] = []
        self._recorded: Outcome = {}

    def run(self) -> Outcome:
        notes.clear()
        plan, self._arguments = self._plan, self._oracle.arguments()
        if plan.other is not None:
            self._others = OtherCalls(self._kernel, plan, self._site, self._oracle.arguments(plan.other))
            self._others.before(self._call)
        self._call.load(self._arguments)
        with self._site.device.side_stream() if self._others else nullcontext():
            first = self._round()
        if first.parts and plan.draws:
            self._draw_others(first)
        self._judge(first, plan.figures)
        can_repeat = bool(first.parts) and "raised" not in first.checks
        if can_repeat and (plan.repeat == "always" or (plan.repeat == "after a pass" and not first.failed)):
            self._repeat(first)
        if plan.nan_rows and not first.failed and not first.declined:
            self._check_isolation(first)
        self._look_for_fallback(first)
        if plan.promises and not first.failed and not first.declined:
            self._check_promises(first)
        if first.failed:
            return self._failure(first.failed) | self._recorded
        if first.declined:
            promises: Outcome = (
                {"promises": self._recorded["promises"]} if "promises" in self._recorded else {}
            )
            return outcome("unsupported", first.declined) | promises
        return outcome("passed") | self._recorded

    def _round(self, is_repeat: bool = False) -> _Round:
        done = _Round()
        results: dict[str, torch.Tensor | None] = {}
        try:
            self._call.forward()
            if self._others:
                self._others.forward_between()
            results.update(self._checked_outputs(done))
            if self._plan.differentiable:
                results.update(self._gradients(is_repeat))
        except Finding as finding:
            done.add([finding])
        except Unsupported as error:
            reason = str(error) or "the kernel gave no reason"
            if results:
                self._recorded.update({"forward_only": True, "backward_declined": reason})
            else:
                done.declined = reason
        done.add(self._others.take_findings() if self._others else ())
        # A refused launch may raise only at the next one, which would otherwise be another case's.
        if fault := self._site.device.fault():
            done.add([Finding("raised", f"after the call, the device {fault}")])
        else:
            done.add(self._call.damage(results))
        # A rank that receives nothing has no outputs, and still takes part in every call.
        if results or not (self._plan.outputs or done.failed or done.declined):
            # To a random op's judge, the copies are further draws.
            done.parts = [("", results)] if self._plan.draws else self._plan.copies.to_judge(results)
        return done

    def _checked_outputs(self, done: _Round) -> Tensors:
        # Fetched first: while the oracle works, a thread that the kernel left running could finish them.
        outputs = self._call.outputs()
        self._expectation = self._expectation or self._oracle.expectation()
        self._recorded["inputs_hash"] = self._expectation.inputs_hash
        done.add(mismatches(outputs, self._expectation.signatures, self._plan.copies))
        return outputs

    def _gradients(self, is_repeat: bool) -> dict[str, torch.Tensor | None]:
        assert self._expectation
        others = self._others
        # First in the order of a pipeline, then in that of a model's layers.
        if others and is_repeat:
            others.backward_between()
        self._call.backward(self._expectation.upstream)
        if others and not is_repeat:
            # Before they are read: this overwrites gradients that lie in a workspace.
            others.backward_between()
        return self._call.gradients(self._expectation.differentiated)

    def _draw_others(self, first: _Round) -> None:
        """Neighbouring seeds, which a generator that only shifts its counter makes alike."""
        try:
            for step in range(1, self._plan.draws):
                seed = (self._arguments["seed"] + step) % _SEEDS
                self._call.load(self._arguments | {"seed": seed}).forward()
                self._draws.append(self._checked_outputs(_Round()))
        except (Finding, Unsupported) as error:
            first.add([error if isinstance(error, Finding) else Finding("raised", f"another seed: {error}")])
            first.parts = []
        self._call.load(self._arguments)

    def _judge(self, done: _Round, figures: bool) -> None:
        for prefix, results in done.parts:
            assessment = self._oracle.assess(results, self._draws, self._plan.tolerance, figures)
            self._recorded.update(assessment.recorded)
            for each in assessment.failed:
                done.failed.append({"check": each["check"], "message": prefix + each["message"]})
            if assessment.failed:
                return

    def _repeat(self, first: _Round) -> None:
        second = self._round(is_repeat=True)
        first.declined = second.declined
        identical = _same(first, second)
        if self._plan.draws and second.parts and not _same(first, second, self._plan.outputs):
            second.add([Finding("values", "the same seed gave another result")])
        elif not identical:
            figures = self._recorded.get("outputs")
            self._judge(second, figures=False)
            if first.failed and figures:
                self._recorded["outputs"] = figures
        known = first.checks | ({"gradients"} if "values" in first.checks else set())
        news = [each for each in second.failed if each["check"] not in known]
        self._recorded["repeat_identical"] = identical and not news
        if news:
            again = failure(news)
            opening = "a second call also" if first.failed else "the first call passed, but a second one"
            first.add([Finding("repeat", f"{opening} failed {again['check']}: {again['message']}")])
            self._recorded["repeat_check"] = again["check"]

    def _look_for_fallback(self, first: _Round) -> None:
        if warnings := fallback_warnings(self._site.printed()):
            self._recorded["warnings"] = [*self._recorded.get("warnings", []), *warnings]
        if self._fallback and not first.declined:
            self._recorded["fallback_check"] = extent(self._kernel)
            warned = f"the work left the device: {warnings[0]}" if warnings else ""
            if objection := warned or self._fallback.objection():
                first.add([Finding("fallback", objection)])

    def _check_isolation(self, first: _Round) -> None:
        opening = "with NaN in every third row, from row 1"
        try:
            outputs = beside_nan_rows(self._kernel, self._plan, self._site, self._arguments)
        except Finding as finding:
            first.add([Finding(finding.check, f"{opening}, {finding.message}")])
        except Unsupported as error:
            first.declined = f"{opening}: {error}"
        else:
            failed = self._oracle.assess(outputs, (), self._plan.tolerance, False).failed if outputs else ()
            first.add(
                Finding("values", f"{opening}, the others are wrong: {each['message']}") for each in failed
            )

    def _check_promises(self, first: _Round) -> None:
        promises = Promises(self._kernel, self._plan, self._oracle, self._site)
        outcomes = self._recorded["promises"] = {}
        for name in self._plan.promises:
            outcomes[name], message = promises.check(name, has_backward="forward_only" not in self._recorded)
            if outcomes[name] == "broken":
                first.add([Finding(cast(Check, name), message)])
            elif message:
                first.declined = message

    def _failure(self, failed: list[FailedCheck]) -> Outcome:
        result = failure(failed)
        if self._plan.other is not None:
            result["message"] += " (this case also calls the kernel on other inputs, before and in between)"
        for assumption in notes.assumptions:
            result["message"] += f"\nThis rests on an assumption not yet confirmed on hardware: {assumption}"
        return result


def _same(first: _Round, second: _Round, names: Iterable[str] = ()) -> bool:
    pairs = zip(first.parts, second.parts, strict=False)
    return len(first.parts) == len(second.parts) and all(same_results(a[1], b[1], names) for a, b in pairs)


def same_results(first: Results, second: Results, names: Iterable[str] = ()) -> bool:
    """Bit for bit, in those results or else in all."""
    pairs = ((first.get(name), second.get(name)) for name in names or {*first, *second})
    return all(
        one is other if one is None or other is None else same_bits(one, other) for one, other in pairs
    )
