"""The verdict on what one call of a kernel returned."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from kconform.contract.case import Tolerance
from kconform.results.records import Metrics, number
from kconform.verdict.blocks import Array, flat, magnitude, row_width
from kconform.verdict.compare import Comparison, Limits, compare, excess
from kconform.verdict.metrics import error_figures, failure_details
from kconform.verdict.problem import Problem
from kconform.verdict.spread import FINAL
from kconform.verdict.truncation import is_truncated

# An early stage rests on few noisy runs, so it passes only what is well inside its limits.
_CLEARLY_PASSED = 0.75
_COSTLY_ELEMENTS = 1 << 20
# Rounding can tip a row or two any distance, but not most of the elements in this many.
_MANY_ROWS = 32
_PLAINLY_WRONG = 16


@dataclass(frozen=True)
class Verdict:
    """On one output or gradient."""

    name: str
    got: torch.Tensor
    limits: Limits
    comparison: Comparison
    truncated: bool = False

    @property
    def passed(self) -> bool:
        return self.comparison.ratio <= 1 and not self.truncated


def limits_at(problem: Problem, name: str, stage: int = FINAL) -> Limits:
    if problem.is_exact(name):
        return Limits()
    width = row_width(problem.truth.expected[name])
    return Limits(problem.dtype_of(name), problem.spreads(stage).get(name) if stage else None, width=width)


def judge(problem: Problem, name: str, got: torch.Tensor, tolerance: Tolerance | None = None) -> Verdict:
    expected = problem.truth.expected[name]
    values, wanted = flat(got), flat(expected)
    # Widened once, for the metrics too.
    got = torch.from_numpy(values).view(got.shape)
    if problem.is_exact(name) or tolerance:
        limits = Limits() if problem.is_exact(name) else Limits(tolerance=tolerance)
        return Verdict(name, got, limits, compare(values, wanted, limits))
    costly = problem.footprint > _COSTLY_ELEMENTS
    # Among millions of elements, a quick estimate always leaves a few close to their limits.
    passes_at = 1.0 if costly else _CLEARLY_PASSED
    for stage in range(FINAL + 1):
        limits = limits_at(problem, name, stage)
        comparison = compare(values, wanted, limits, math.inf if stage == FINAL else passes_at)
        if comparison.ratio <= passes_at:
            break
        # No amount of noise explains a NaN or an infinity.
        if stage and (math.isinf(comparison.worst) or (costly and _plainly_wrong(values, wanted, limits))):
            comparison = compare(values, wanted, limits)
            break
    return Verdict(name, got, limits, comparison, is_truncated(got, expected, problem.dtype_of(name)))


def _plainly_wrong(got: Array, expected: Array, limits: Limits) -> bool:
    if expected.size < _MANY_ROWS * limits.width:
        return False
    ratios = excess(got, expected, limits.of(magnitude(expected), slice(None)))
    return int(np.count_nonzero(ratios > _PLAINLY_WRONG)) > expected.size / 2


def metrics(problem: Problem, verdict: Verdict) -> Metrics:
    expected = problem.truth.expected[verdict.name]
    figures: Metrics = {
        "name": verdict.name,
        "shape": list(expected.shape),
        "ratio": number(verdict.comparison.ratio),
    }
    if expected.numel():
        values, wanted = flat(verdict.got), flat(expected)
        figures.update(error_figures(values, wanted, problem.dtype_of(verdict.name)))
        if not verdict.passed:
            figures.update(failure_details(values, wanted, tuple(expected.shape), verdict.limits))
    return figures


def explain(verdict: Verdict, figures: Metrics) -> str:
    """Why a tensor failed, in a sentence."""
    comparison = verdict.comparison
    element = figures["worst"][0]
    where = f"at {element['index']} got {element['got']}, expected {element['expected']}"
    if comparison.worst > 1:
        if not math.isfinite(float(element["got"])):
            beyond = ""
        elif float(element["limit"]) == 0:
            beyond = ", and it must be exact"
        else:
            beyond = f", {comparison.worst:.3g} times the limit of {element['limit']}"
        count = f"{figures['bad']} of {math.prod(figures['shape'])} elements"
        return f"{verdict.name}: {count} beyond the limit; worst {where}{beyond}"
    if verdict.truncated:
        return f"{verdict.name}: rounded toward zero instead of to nearest; {where}"
    return (
        f"{verdict.name}: a small error throughout: its RMS is {comparison.rms:.3g} sigma of rounding noise, "
        f"{comparison.ratio:.3g} times the limit of {comparison.rms_limit:.3g}; worst {where}"
    )
