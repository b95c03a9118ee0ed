"""Running an op's reference, forward and backward, on a case's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext

import torch

from kconform.contract.layouts import GRADIENT
from kconform.contract.op import Arguments, Op
from kconform.noise import Disturbance
from kconform.verdict.interface import Tensors
from kconform.verdict.op_functions import ask, comparable, widen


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
        self.outputs: Tensors = dict(zip(op.outputs_for(arguments), results, strict=True))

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
