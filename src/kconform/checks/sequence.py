"""The calls that one case makes of a kernel, and every check on them."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import torch

from kconform.backend import Kernel, Unsupported, notes
from kconform.checks.call import Call
from kconform.checks.copies import Results
from kconform.checks.device import is_out_of_memory
from kconform.checks.fallback import FallbackWatch, extent, fallback_warnings
from kconform.checks.isolation import beside_nan_rows
from kconform.checks.other_calls import OtherCalls
from kconform.checks.plan import CallPlan, Site
from kconform.checks.promises import Promises
from kconform.checks.rounds import Round
from kconform.checks.signature import Finding, mismatches, output_bytes
from kconform.checks.streams import StreamOrder
from kconform.results.records import Check, FailedCheck, Outcome, failure, outcome
from kconform.verdict.interface import Oracle, Tensors

_SEEDS = 1 << 31


class CallSequence:
    """Whatever was computed is judged, so no failed check hides another."""

    def __init__(self, kernel: Kernel, plan: CallPlan, oracle: Oracle, site: Site) -> None:
        # On the host it can wait, and a case that the kernel declines then needs no reference.
        self._expectation = oracle.expectation() if site.device.module else None
        if self._expectation:
            plan = replace(plan, output_bytes=output_bytes(self._expectation.signatures, plan.copies))
        self._kernel, self._plan, self._oracle, self._site = kernel, plan, oracle, site
        self._fallback = FallbackWatch(site, kernel) if site.no_fallback or site.host_ops else None
        self._call = Call(kernel, plan, site, self._fallback)
        self._others: OtherCalls | None = None
        self._draws: list[Tensors] = []
        self._recorded: Outcome = {}

    def run(self) -> Outcome:
        notes.clear()
        first = Round()
        try:
            self._make_calls(first)
        except RuntimeError as error:
            # An error that sticks may come from a call that is not judged, and show in our own next step.
            if is_out_of_memory(error) or not (fault := self._site.device.fault()):
                raise
            first.add([Finding("raised", f"a call of this case broke the device, which {fault}")])
        if first.failed:
            return self._failure(first.failed) | self._recorded
        if first.declined:
            promises: Outcome = (
                {"promises": self._recorded["promises"]} if "promises" in self._recorded else {}
            )
            return outcome("unsupported", first.declined) | promises
        return outcome("passed") | self._recorded

    def _make_calls(self, first: Round) -> None:
        plan, self._arguments = self._plan, self._oracle.arguments()
        if plan.other is not None:
            self._others = OtherCalls(self._kernel, plan, self._site, self._oracle.arguments(plan.other))
            self._others.before(self._call)
        self._call.load(self._arguments)
        self._round(first)
        if first.parts and plan.draws:
            self._draw_others(first)
        self._judge(first, plan.figures)
        can_repeat = bool(first.parts) and "raised" not in first.checks
        if can_repeat and (plan.repeat == "always" or (plan.repeat == "after a pass" and not first.failed)):
            self._repeat(first)
        if plan.nan_rows and first.is_clean:
            self._check_isolation(first)
        self._look_for_fallback(first)
        if self._others and self._site.device.has_streams and first.is_clean:
            self._check_streams(first, self._others)
        if plan.promises and first.is_clean:
            self._check_promises(first)

    def _round(self, done: Round, is_repeat: bool = False) -> Round:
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
        if fault := self._site.device.fault():
            done.add([Finding("raised", f"after the call, the device {fault}")])
        else:
            done.add(self._call.damage(results))
        # A rank that receives nothing has no outputs, and still takes part in every call.
        if results or not (self._plan.outputs or done.failed or done.declined):
            done.parts = self._parts(results)
        return done

    def _parts(self, results: Results) -> list[tuple[str, Results]]:
        # To a random op's judge, the copies are further draws.
        return [("", results)] if self._plan.draws else self._plan.copies.to_judge(results)

    def _checked_outputs(self, done: Round) -> Tensors:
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

    def _draw_others(self, first: Round) -> None:
        """Neighbouring seeds, which a generator that only shifts its counter makes alike."""
        try:
            for step in range(1, self._plan.draws):
                seed = (self._arguments["seed"] + step) % _SEEDS
                self._call.load(self._arguments | {"seed": seed}).forward()
                self._draws.append(self._checked_outputs(Round()))
        except (Finding, Unsupported) as error:
            first.add([error if isinstance(error, Finding) else Finding("raised", f"another seed: {error}")])
            first.parts = []
        self._call.load(self._arguments)

    def _judge(self, done: Round, figures: bool) -> None:
        for prefix, results in done.parts:
            assessment = self._oracle.assess(results, self._draws, self._plan.tolerance, figures)
            self._recorded.update(assessment.recorded)
            for each in assessment.failed:
                done.failed.append({"check": each["check"], "message": prefix + each["message"]})
            if assessment.failed:
                return

    def _repeat(self, first: Round) -> None:
        second = self._round(Round(), is_repeat=True)
        first.declined = second.declined
        identical = first.same_as(second)
        if self._plan.draws and second.parts and not first.same_as(second, self._plan.outputs):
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

    def _look_for_fallback(self, first: Round) -> None:
        if warnings := fallback_warnings(self._site.printed()):
            self._recorded["warnings"] = [*self._recorded.get("warnings", []), *warnings]
        if first.declined or not self._site.forbids_fallback:
            return
        warned = f"the work left the device: {warnings[0]}" if warnings else ""
        if objection := warned or (self._fallback and self._fallback.objection()):
            first.add([Finding("fallback", objection)])
        if self._site.no_fallback:
            self._recorded["fallback_check"] = extent(self._kernel)

    def _check_streams(self, first: Round, others: OtherCalls) -> None:
        assert self._expectation
        plan = self._plan
        if "forward_only" in self._recorded:
            plan = replace(plan, differentiable=())
        order = StreamOrder(self._kernel, plan, self._site, self._expectation)
        for meaning, results in order.trials(self._arguments, others.arguments):
            again = Round()
            if isinstance(results, Finding):
                again.add([results])
            elif not first.same_as(again := Round(self._parts(results))):
                self._judge(again, figures=False)
            first.add(Finding(each["check"], f"{meaning}: {each['message']}") for each in again.failed)
            if first.failed:
                return

    def _check_isolation(self, first: Round) -> None:
        opening = "with NaN in every third row, from row 1"
        try:
            outputs = beside_nan_rows(self._kernel, self._plan, self._site, self._arguments)
        except Finding as finding:
            first.add([Finding(finding.check, f"{opening}, {finding.message}")])
        except Unsupported as error:
            first.declined = f"{opening}: {error}"
        else:
            if outputs and (seen := self._oracle.assess(outputs, (), self._plan.tolerance, False)).failed:
                wrong = f"{opening}, the others are wrong"
                first.add(Finding("values", f"{wrong}: {each['message']}") for each in seen.failed)
                # The figures must be those that the message speaks of.
                figures = [*self._recorded.get("outputs", ()), *seen.recorded.get("outputs", ())]
                self._recorded["outputs"] = list({each["name"]: each for each in figures}.values())

    def _check_promises(self, first: Round) -> None:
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
