"""Running an op's reference, forward and backward, on a case's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch

from kconform.contract.op import Arguments, Op
from kconform.noise import Disturbance

Tensors = dict[str, torch.Tensor]
GRADIENT = "grad "
"""Starts the name of each gradient among a case's results."""


def widen(arguments: Arguments, dtype: torch.dtype) -> Arguments:
    return {name: _widened(value, dtype) for name, value in arguments.items()}


def _widened(value: Any, dtype: torch.dtype) -> Any:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype).detach() if is_float else value


def restated(op: Op, outputs: Tensors, arguments: Arguments) -> Tensors:
    """The outputs in the form in which they are compared."""
    if op.restate is None:
        return outputs
    return dict(op.restate(widen(outputs, torch.float64), **widen(arguments, torch.float64)))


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
        self._running = disturbance.running if disturbance else nullcontext
        widened = widen(arguments, dtype)
        self._leaves = {name: widened[name].requires_grad_() for name in wanted}
        compute = (disturbance and op.rounding_model) or op.compute
        with torch.enable_grad(), self._running():
            returned = compute(**widened)
        results = returned if isinstance(returned, tuple) else (returned,)
        self.outputs: Tensors = dict(zip(op.outputs, results, strict=True))

    def results(self, upstream: Mapping[str, torch.Tensor]) -> Tensors:
        """The outputs as they are compared, then the gradients."""
        outputs = {name: output.detach() for name, output in self.outputs.items()}
        results = restated(self._op, outputs, self._arguments)
        if upstream:
            ends = [self.outputs[name] for name in upstream]
            seeds = [upstream[name].to(end.dtype) for name, end in zip(upstream, ends, strict=True)]
            with self._running():
                gradients = torch.autograd.grad(ends, list(self._leaves.values()), seeds, allow_unused=True)
            for (name, leaf), gradient in zip(self._leaves.items(), gradients, strict=True):
                results[GRADIENT + name] = torch.zeros_like(leaf) if gradient is None else gradient
        return results
