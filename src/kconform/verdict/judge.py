"""The verdict on one output or gradient, in figures and in words."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from kconform.results.records import Metrics, number
from kconform.verdict.blocks import flat
from kconform.verdict.compare import Comparison, Limits
from kconform.verdict.metrics import error_figures, failure_details


@dataclass(frozen=True)
class Verdict:
    name: str
    got: torch.Tensor
    expected: torch.Tensor
    limits: Limits
    comparison: Comparison
    truncated: bool = False

    @property
    def passed(self) -> bool:
        return self.comparison.ratio <= 1 and not self.truncated


def metrics(verdict: Verdict) -> Metrics:
    shape = tuple(verdict.expected.shape)
    figures: Metrics = {"name": verdict.name, "shape": list(shape), "ratio": number(verdict.comparison.ratio)}
    if math.prod(shape):
        values, wanted = flat(verdict.got), flat(verdict.expected)
        figures.update(error_figures(values, wanted, verdict.limits.dtype))
        if not verdict.passed:
            figures.update(failure_details(values, wanted, shape, verdict.limits))
    return figures


def explain(verdict: Verdict, figures: Metrics, is_worst: bool) -> str:
    """Why a tensor failed, in a sentence. Only the worst gives a multiple of the limit: the case's figure."""
    comparison = verdict.comparison
    element = figures["worst"][0]
    where = f"at {element['index']} got {element['got']}, expected {element['expected']}"
    multiple = f"{float(figures['ratio']):.3g} times the limit"
    limit_of = f"{multiple} of" if is_worst else "with a limit of"
    if comparison.worst > 1:
        if not math.isfinite(float(element["got"]) - float(element["expected"])):
            beyond = ""
        elif float(element["limit"]) == 0:
            beyond = ", and it must be exact"
        elif is_worst and comparison.ratio > comparison.worst:
            beyond = f", with a limit of {element['limit']}; its RMS error is {multiple}"
        else:
            beyond = f", {limit_of} {element['limit']}"
        count = f"{figures['bad']} of {math.prod(figures['shape'])} elements"
        return f"{verdict.name}: {count} beyond the limit; worst {where}{beyond}"
    if verdict.truncated:
        return f"{verdict.name}: rounded toward zero instead of to nearest; {where}"
    return (
        f"{verdict.name}: a small error throughout: its RMS is {comparison.rms:.3g} sigma of rounding noise, "
        f"{limit_of} {comparison.rms_limit:.3g}; worst {where}"
    )
