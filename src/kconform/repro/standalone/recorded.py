"""Stands in for the parts of the engine that need the reference or numpy: their answers were recorded."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from kconform.repro.standalone.values import decoded
from kconform.verdict.truncation import is_truncated

_WORST_ELEMENTS = 5


@dataclass(frozen=True)
class Verdict:
    name: str
    complaint: str = ""

    @property
    def passed(self) -> bool:
        return not self.complaint


def judge(problem: Any, name: str, got: torch.Tensor, tolerance: object = None) -> Verdict:
    """Every element within its limit, the errors small as a whole, and 16-bit results rounded to nearest."""
    if not (expected := problem.truth.expected[name]).numel():
        return Verdict(name)
    rules = problem.rules[name]
    values, wanted, limit = (each.double().reshape(-1) for each in (got, expected, decoded(rules["limit"])))
    # NaN and infinities must agree by position.
    same = (values == wanted) | (values.isnan() & wanted.isnan())
    ratios = ((values - wanted).abs() / limit).nan_to_num(math.inf, math.inf).masked_fill(same, 0)

    if count := int((ratios > 1).sum()):
        complaint = f"{count} of {len(ratios)} elements are beyond their limit"
    elif (rms := float(ratios.square().mean().sqrt())) > rules["rms"]:
        complaint = (
            f"a small error throughout: the RMS of error / limit is {rms:.3g}, above {rules['rms']:.3g}"
        )
    elif rules["rounded_to"] and is_truncated(got, expected, decoded(rules["rounded_to"])):
        complaint = "rounded toward zero instead of to nearest"
    else:
        return Verdict(name)
    worst = ratios.sort(descending=True, stable=True).indices[: min(count or 1, _WORST_ELEMENTS)]
    for at in worst:
        index = [int(axis) for axis in torch.unravel_index(at, expected.shape)]
        complaint += f"\n  at {index} got {values[at]:.9g}, expected {wanted[at]:.9g} +- {limit[at]:.3g}"
    return Verdict(name, complaint)


def metrics(problem: Any, verdict: Verdict) -> dict[str, str]:
    return {"name": verdict.name}


def explain(verdict: Verdict, figures: object) -> str:
    return f"{verdict.name}: {verdict.complaint}"


def other_arguments(kernel: object, op: object, case: Any) -> Any:
    return case.other_arguments


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.dtype != second.dtype or first.shape != second.shape:
        return False
    rows = (each.reshape(-1).clone(memory_format=torch.contiguous_format) for each in (first, second))
    return not first.numel() or torch.equal(*(row.view(torch.uint8) for row in rows))


def refusal(*_: object) -> None:
    """The case was accepted where the reproducer was written."""


too_large = filled_the_device = refusal
# A rank only joins its group through the engine, and computes no reference.
Problem = RecentProblems = share_op = object


def within_host_memory(*_: object) -> nullcontext[None]:
    return nullcontext()
