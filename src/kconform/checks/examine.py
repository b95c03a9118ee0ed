"""Every check, in the order in which a failure is named."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress

import torch

from kconform.backend import Kernel, Unsupported, notes
from kconform.checks.buffers import same_bits
from kconform.checks.call import Call, Finding, Setup, Watch
from kconform.checks.capability import (
    filled_the_device,
    refusal,
    too_large,
    untaken_options,
    within_host_memory,
)
from kconform.checks.copies import copy_of, oddest_copy
from kconform.checks.device import Device
from kconform.contract.case import Case
from kconform.contract.inputs import make_arguments
from kconform.contract.op import Arguments, Op
from kconform.results.records import Outcome, outcome
from kconform.verdict.evaluation import GRADIENT, Tensors, restated
from kconform.verdict.judge import Verdict, explain, judge, metrics
from kconform.verdict.problem import CaseError, Problem

_MOST_EXPLAINED = 3

Observer = Callable[[Tensors], None]
"""Is shown a call's outputs and gradients, as they are compared, before they are judged."""


def check_kernel(
    kernel: Kernel,
    problem: Problem,
    case: Case,
    device: Device | None = None,
    watch: Watch = nullcontext,
    *,
    figures: bool = True,
    repeat: bool = True,
    observe: Observer = lambda results: None,
) -> Outcome:
    """Run `case` on `kernel`. Without `figures`, a pass carries no metrics, which saves time."""
    setup = Setup(kernel, problem, case, device or Device(), watch)
    if reason := refusal(kernel, problem, case) or too_large(problem, case, setup.device):
        return outcome("unsupported", reason)
    notes.clear()
    examination = _Examination(setup, figures, observe)
    try:
        with within_host_memory(problem, case, setup.device):
            result = examination.run(repeat)
    except Unsupported as error:
        return outcome("unsupported", str(error) or "the kernel gave no reason")
    except CaseError as error:
        return outcome("error", str(error))
    except Finding as finding:
        if filled_the_device(problem, case, setup.device, finding.__cause__):
            return outcome("unsupported", f"too large for the device: {finding.message}")
        result = outcome("failed", finding.message, finding.check)
        if case.after is not None:
            result["message"] += " (this case also calls the kernel on other inputs, before and in between)"
        for assumption in notes.assumptions:
            result["message"] += f"\nThis rests on an assumption not yet confirmed on hardware: {assumption}"
    result.update(examination.recorded)
    adapter = f"{kernel.backend}.{getattr(kernel.function, '__name__', kernel.op)}"
    result["function"] = ", ".join(notes.functions) or kernel.calls or adapter
    if kernel.composed or notes.composed:
        result["composed"] = True
    if case.backward and not kernel.backward:
        result["forward_only"] = True
    return result


def other_arguments(kernel: Kernel, op: Op, case: Case) -> Arguments:
    """Those of the calls that a case with `after` makes besides its own."""
    case = dataclasses.replace(case, seed=-1 - case.seed)
    axes = dataclasses.replace(case, params={**case.params, **(case.after or {})}).settings()
    if op.objection(axes) or untaken_options(kernel, op, op.describe(axes)):
        axes = case.settings()
    return make_arguments(op.describe(axes), axes, case.expanded)


class _Examination:
    def __init__(self, setup: Setup, figures: bool, observe: Observer) -> None:
        self._setup = setup
        self._figures = figures
        self._observe = observe
        self._missing: list[str] = []
        self.recorded: Outcome = {}

    def run(self, repeat: bool) -> Outcome:
        setup = self._setup
        if setup.case.after is None:
            call = Call(setup, setup.problem.arguments)
            first = self._results(call)
        else:
            call, first = self._results_among_other_calls()
        self.recorded["inputs_hash"] = setup.problem.inputs_hash
        self._judge(first, record=True)
        if damage := call.damage():
            raise damage
        if not repeat:
            return outcome("passed")
        try:
            second = self._results(call)
            identical = all(map(_same, first, second)) and len(first) == len(second)
            self.recorded["repeat_identical"] = identical
            if not identical:
                self._judge(second, record=False)
            if damage := call.damage():
                raise damage
        except Finding as finding:
            self.recorded["repeat_identical"] = False
            message = f"the first call passed, but a second one failed {finding.check}: {finding.message}"
            raise Finding("repeat", message) from finding.__cause__
        return outcome("passed")

    def _results(self, call: Call, between: Call | None = None) -> list[tuple[str, Tensors]]:
        """What the call gave, in one part or, with copies, in two: each with a prefix for its messages."""
        call.forward()
        if between:
            with suppress(Unsupported, Finding):
                between.forward()
        results = call.outputs()
        if self._setup.backward:
            results.update(self._arrived(call.gradients()))
        if (copies := self._setup.case.copies) == 1:
            return [("", results)]
        picked = dict.fromkeys([oddest_copy(results, copies), 0])
        return [(f"in copy {index + 1} of {copies}, ", copy_of(results, copies, index)) for index in picked]

    def _arrived(self, gradients: Mapping[str, torch.Tensor | None]) -> Tensors:
        problem, arrived = self._setup.problem, {}
        for name, gradient in gradients.items():
            expected = problem.truth.expected[name]
            if self._setup.case.copies > 1 and name.removeprefix(GRADIENT) not in problem.op.rowwise:
                continue
            if gradient is not None:
                arrived[name] = gradient
            elif expected.any():
                self._missing.append(name)
        return arrived

    def _results_among_other_calls(self) -> tuple[Call, list[tuple[str, Tensors]]]:
        """Shows state that a kernel keeps by shape or address, and results that a later call overwrites."""
        setup = self._setup
        other = other_arguments(setup.kernel, setup.problem.op, setup.case)
        call, between = Call(setup, other), Call(setup, other, dense=True)
        # The other calls are not judged: other cases do that. A dense one shows strides kept by shape.
        for earlier in (between, call) if setup.case.layouts else (call,):
            with suppress(Unsupported, Finding):
                earlier.forward()
        call.load(setup.problem.arguments)
        with setup.device.side_stream():
            return call, self._results(call, between)

    def _judge(self, parts: list[tuple[str, Tensors]], record: bool) -> None:
        problem, tolerance = self._setup.problem, self._setup.case.tolerance
        for prefix, results in parts:
            outputs = {name: results[name] for name in problem.truth.signatures}
            compared = restated(problem.op, outputs, problem.arguments)
            compared = compared | {name: each for name, each in results.items() if name not in outputs}
            self._observe(compared)
            verdicts = [judge(problem, name, got, tolerance) for name, got in compared.items()]
            failed = [verdict for verdict in verdicts if not verdict.passed]
            if failed or (record and self._figures):
                self.recorded["outputs"] = [metrics(problem, verdict) for verdict in verdicts]
            if failed:
                raise self._finding(prefix, failed)
            if self._missing:
                hint = "declare backward=False if the kernel has no backward"
                raise Finding("gradients", f"{', '.join(self._missing)}: no gradient arrived; {hint}")
            if record and self._figures:
                self._flag(verdicts)

    def _finding(self, prefix: str, failed: list[Verdict]) -> Finding:
        figures = {each["name"]: each for each in self.recorded["outputs"]}
        reasons = [prefix + explain(verdict, figures[verdict.name]) for verdict in failed[:_MOST_EXPLAINED]]
        return Finding("gradients" if failed[0].name.startswith(GRADIENT) else "values", "\n".join(reasons))

    def _flag(self, verdicts: list[Verdict]) -> None:
        problem = self._setup.problem
        outputs = [each for each in verdicts if each.name in problem.truth.signatures and each.got.numel()]
        if outputs and all(verdict.comparison.zero_passes for verdict in outputs):
            self.recorded["weak"] = True
        if self._setup.case.tolerance and not all(
            judge(problem, each.name, each.got).passed for each in verdicts
        ):
            self.recorded["lenient"] = True


def _same(first: tuple[str, Tensors], second: tuple[str, Tensors]) -> bool:
    return first[1].keys() == second[1].keys() and all(
        same_bits(first[1][name], second[1][name]) for name in first[1]
    )
