"""Applying the functions with which an op has a say in its verdict: masks, restated outputs, its judge."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import torch

from kconform.contract.case import Tolerance
from kconform.contract.layouts import GRADIENT
from kconform.contract.op import CHOSEN, Arguments, Op
from kconform.noise.marks import declaring
from kconform.results.records import FailedCheck
from kconform.verdict.assessment import Answers, assess
from kconform.verdict.interface import Assessment, Tensors

T = TypeVar("T")


def widen(arguments: Mapping[str, Any], dtype: torch.dtype = torch.float64) -> Arguments:
    return {name: _widened(value, dtype) for name, value in arguments.items()}


def _widened(value: Any, dtype: torch.dtype) -> Any:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype).detach() if is_float else value


@lru_cache(1024)
def _takes_dtypes(hook: Callable[..., Any]) -> bool:
    return "dtypes" in inspect.signature(hook).parameters


def ask(hook: Callable[..., T], arguments: Arguments, *results: Mapping[str, torch.Tensor]) -> T:
    """Calls one of an op's functions, which get float64 and the arguments that a kernel gets."""
    given = {name: value for name, value in arguments.items() if name != CHOSEN}
    if _takes_dtypes(hook):
        tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        given.setdefault("dtypes", {name: each.dtype for name, each in tensors.items()})
    return hook(*map(widen, results), **widen(given))


def judged_masks(op: Op, arguments: Arguments, gradients: bool = False) -> Mapping[str, torch.Tensor]:
    hooks = filter(None, [op.masks, op.gradient_masks if gradients else None])
    return {name: mask for hook in hooks for name, mask in ask(hook, arguments).items()}


def masked(results: Tensors, masks: Mapping[str, torch.Tensor]) -> Tensors:
    """With zeros wherever nothing is judged."""
    # Indexing, since torch has no `where` for float8.
    cleared = {name: results[name].clone() for name in masks.keys() & results.keys()}
    for name, each in cleared.items():
        (each.view(torch.uint8) if each.element_size() == 1 else each)[
            ~masks[name].bool().expand_as(each)
        ] = 0
    return results | cleared


def comparable(op: Op, results: Tensors, arguments: Arguments) -> Tensors:
    """Outputs and gradients in the form in which they are compared."""
    outputs = {name: each for name, each in results.items() if not name.startswith(GRADIENT)}
    gradients = {name: each for name, each in results.items() if name not in outputs}
    if op.restate:
        outputs = dict(ask(op.restate, arguments, outputs))
    for name in op.own_judge.instead_of if op.own_judge else ():
        outputs.pop(name, None)
    outputs |= {name: torch.view_as_real(each) for name, each in outputs.items() if each.is_complex()}
    return masked(outputs | gradients, judged_masks(op, arguments, bool(gradients)))


def objections(op: Op, arguments: Arguments, draws: Sequence[Tensors]) -> list[FailedCheck]:
    """What an op's own judge has against the outputs of each draw."""
    if (own := op.own_judge) is None:
        return []
    outputs = {
        name: torch.stack([each[name] for each in draws]) if own.draws else draws[0][name]
        for name in op.outputs_for(arguments)
    }
    objection = ask(own.function, arguments, outputs)
    return [{"check": "values", "message": objection}] if objection else []


def assess_call(
    op: Op,
    arguments: Arguments,
    answers_for: Callable[[Tensors], Answers],
    results: Mapping[str, torch.Tensor | None],
    draws: Sequence[Tensors],
    tolerance: Tolerance | None,
    figures: bool,
    reduced: Collection[str] = (),
) -> Assessment:
    arrived = {name: each for name, each in results.items() if each is not None}
    with declaring(reduced):
        failed = objections(op, arguments, [arrived, *draws])
    if failed and op.read_choice:
        # What follows from a choice that is not valid cannot be computed.
        return Assessment(failed)
    compared = dict.fromkeys(results.keys() - arrived.keys()) | comparable(op, arrived, arguments)
    return assess(answers_for(arrived), compared, tolerance, figures, failed)
