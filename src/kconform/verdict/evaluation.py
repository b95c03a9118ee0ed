"""Running an op's reference, forward and backward, on a case's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch

from kconform.contract.layouts import GRADIENT
from kconform.contract.op import CHOSEN, Arguments, Op
from kconform.noise import Disturbance
from kconform.results.records import FailedCheck
from kconform.verdict.interface import Tensors

T = TypeVar("T")


def widen(arguments: Mapping[str, Any], dtype: torch.dtype = torch.float64) -> Arguments:
    return {name: _widened(value, dtype) for name, value in arguments.items()}


def _widened(value: Any, dtype: torch.dtype) -> Any:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype).detach() if is_float else value


def ask(hook: Callable[..., T], arguments: Arguments, *results: Mapping[str, torch.Tensor]) -> T:
    """Calls one of an op's functions, which get float64 and the arguments that a kernel gets."""
    given = {name: value for name, value in arguments.items() if name != CHOSEN}
    return hook(*map(widen, results), **widen(given))


def judged_masks(op: Op, arguments: Arguments) -> Mapping[str, torch.Tensor]:
    return ask(op.masks, arguments) if op.masks else {}


def masked(results: Tensors, masks: Mapping[str, torch.Tensor]) -> Tensors:
    """With zeros wherever nothing is judged."""
    # Indexing, since torch has no `where` for float8.
    cleared = {name: results[name].clone() for name in masks.keys() & results.keys()}
    for name, each in cleared.items():
        (each.view(torch.uint8) if each.element_size() == 1 else each)[~masks[name].expand_as(each)] = 0
    return results | cleared


def comparable(op: Op, results: Tensors, arguments: Arguments) -> Tensors:
    """Outputs and gradients in the form in which they are compared."""
    outputs = {name: each for name, each in results.items() if not name.startswith(GRADIENT)}
    gradients = {name: each for name, each in results.items() if name not in outputs}
    if op.restate:
        outputs = dict(ask(op.restate, arguments, outputs))
    for name in op.own_judge.instead_of if op.own_judge else ():
        outputs.pop(name, None)
    return masked(outputs | gradients, judged_masks(op, arguments))


def objections(op: Op, arguments: Arguments, draws: Sequence[Tensors]) -> list[FailedCheck]:
    """What an op's own judge has against the outputs of each draw."""
    if (own := op.own_judge) is None:
        return []
    outputs = {
        name: torch.stack([each[name] for each in draws]) if own.draws else draws[0][name]
        for name in op.outputs
    }
    objection = ask(own.function, arguments, outputs)
    return [{"check": "values", "message": objection}] if objection else []


class Evaluation:
    """One run of the reference. The forward runs at once; `results` finishes it."""

    def __init__(
        self,
        op: Op,
        arguments: Arguments,
        wanted: tuple[str, ...],
        dtype: torch.dtype = torch.float64,
        disturbance: Disturbance | None = None,
    ) -> None:
        self._op = op
        self._arguments = arguments
        self._disturbance = disturbance
        self._running = disturbance.running if disturbance else nullcontext
        widened = widen(arguments, dtype)
        self._leaves = {name: widened[name].requires_grad_() for name in wanted}
        compute = op.rounding_model if disturbance and op.rounding_model else op.compute
        with torch.enable_grad(), self._running():
            returned = compute(**widened)
        results = returned if isinstance(returned, tuple) else (returned,)
        self.outputs: Tensors = dict(zip(op.outputs, results, strict=True))

    def results(self, upstream: Mapping[str, torch.Tensor]) -> Tensors:
        """The outputs and gradients, as they are compared."""
        results = {name: output.detach() for name, output in self.outputs.items()}
        if upstream:
            ends = [self.outputs[name] for name in upstream]
            seeds = [upstream[name].to(end.dtype) for name, end in zip(upstream, ends, strict=True)]
            with self._running():
                gradients = torch.autograd.grad(ends, list(self._leaves.values()), seeds, allow_unused=True)
            for (name, leaf), gradient in zip(self._leaves.items(), gradients, strict=True):
                results[GRADIENT + name] = torch.zeros_like(leaf) if gradient is None else gradient
        if self._disturbance and self._op.cancelling_sizes:
            sizes = ask(self._op.cancelling_sizes, self._arguments, results)
            for name in sorted(sizes.keys() & results.keys()):
                result = results[name]
                results[name] = result + self._disturbance.error(sizes[name].expand_as(result).to(result))
        return comparable(self._op, results, self._arguments)
