"""The verdict on all that one call of a kernel returned."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import torch

from kconform.contract.layouts import GRADIENT
from kconform.verdict.blocks import flat, magnitude
from kconform.verdict.compare import FINAL, Limits, compare, excess
from kconform.verdict.interface import Assessment, Tensors
from kconform.verdict.judge import Verdict, explain, metrics
from kconform.verdict.truncation import is_truncated

if TYPE_CHECKING:
    from kconform.contract.case import Tolerance
    from kconform.results.records import FailedCheck

_MOST_EXPLAINED = 3
# An early stage rests on few noisy runs, so it passes only what is well inside its limits.
_CLEARLY_PASSED = 0.75
_COSTLY_ELEMENTS = 1 << 20
# Rounding can tip a row or two any distance, but not most of the elements in this many.
_MANY_ROWS = 32
_PLAINLY_WRONG = 16


class Answers(Protocol):
    """A case's expected values and their limits."""

    @property
    def expected(self) -> Tensors: ...

    @property
    def footprint(self) -> int: ...

    def limits(self, name: str, stage: int = FINAL) -> Limits: ...


def assess(
    answers: Answers,
    compared: Mapping[str, torch.Tensor | None],
    tolerance: Tolerance | None,
    figures: bool,
    objected: Sequence[FailedCheck] = (),
) -> Assessment:
    """`compared` holds the results in the form of the expected values, and None for a missing gradient."""
    verdicts = [judge(answers, name, got, tolerance) for name, got in compared.items() if got is not None]
    failed = [each for each in verdicts if not each.passed]
    assessment = Assessment(list(objected))
    recorded = assessment.recorded
    if failed or figures:
        recorded["outputs"] = [metrics(each) for each in verdicts]
    if failed:
        # A wrong output explains wrong gradients, so together they are one finding.
        by_name = {each["name"]: each for each in recorded["outputs"]}
        worst, explained = max(failed, key=lambda each: each.comparison.ratio), failed[:_MOST_EXPLAINED]
        if not any(each is worst for each in explained):
            explained.append(worst)
        message = "\n".join(explain(each, by_name[each.name], each is worst) for each in explained)
        in_gradients = failed[0].name.startswith(GRADIENT) and not objected
        assessment.failed.append({"check": "gradients" if in_gradients else "values", "message": message})
    if missing := [name for name, got in compared.items() if got is None and answers.expected[name].any()]:
        hint = "no gradient arrived; declare backward=False if the kernel has no backward"
        assessment.failed.append({"check": "gradients", "message": f"{', '.join(sorted(missing))}: {hint}"})
    spreads = [each.limits.spread for each in verdicts if each.limits.spread]
    if unmodelled := sorted({name for spread in spreads for name in spread.unmodelled}):
        recorded["warnings"] = [
            f"the noise model has no rule for {', '.join(unmodelled)}, so the limits may be too tight"
        ]
    if figures and not assessment.failed:
        outputs = [each for each in verdicts if not each.name.startswith(GRADIENT) and each.got.numel()]
        if outputs and all(each.comparison.zero_passes for each in outputs):
            recorded["weak"] = True
        if tolerance and not all(judge(answers, each.name, each.got).passed for each in verdicts):
            recorded["lenient"] = True
    return assessment


def judge(answers: Answers, name: str, got: torch.Tensor, tolerance: Tolerance | None = None) -> Verdict:
    """On one output or gradient, with as few noisy runs as will decide."""
    expected, limits = answers.expected[name], answers.limits(name, 0)
    values, wanted, dtype = flat(got), flat(expected), limits.dtype
    # Widened once, for the metrics too.
    got = values.view(got.shape)
    if dtype is None or tolerance:
        limits = Limits.within(tolerance, dtype) if tolerance and dtype else limits
        return Verdict(name, got, expected, limits, compare(values, wanted, limits))
    costly = answers.footprint > _COSTLY_ELEMENTS
    # Among millions of elements, a quick estimate always leaves a few close to their limits.
    passes_at = 1.0 if costly else _CLEARLY_PASSED
    for stage in range(FINAL + 1):
        limits = answers.limits(name, stage)
        comparison = compare(values, wanted, limits, math.inf if stage == FINAL else passes_at)
        if comparison.ratio <= passes_at:
            break
        # No amount of noise explains a NaN or an infinity.
        if stage and (math.isinf(comparison.worst) or (costly and _plainly_wrong(values, wanted, limits))):
            comparison = compare(values, wanted, limits)
            break
    return Verdict(name, got, expected, limits, comparison, is_truncated(got, expected, dtype))


def _plainly_wrong(got: torch.Tensor, expected: torch.Tensor, limits: Limits) -> bool:
    if len(expected) < _MANY_ROWS * limits.width:
        return False
    ratios = excess(got, expected, limits.of(magnitude(expected), slice(None)))
    return int((ratios > _PLAINLY_WRONG).count_nonzero()) > len(expected) / 2
