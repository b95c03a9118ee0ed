"""A case's inputs and what is right for them. One serves every layout and every kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch

from kconform.contract.op import Arguments, Op
from kconform.inputs.build import hash_inputs, make_arguments, make_upstream
from kconform.inputs.layouts import UPSTREAM
from kconform.suite.case import Case
from kconform.suite.sizes import footprint
from kconform.verdict.evaluation import GRADIENT, Evaluation, Tensors
from kconform.verdict.noise import Disturbance
from kconform.verdict.spread import STAGES, Spread, SpreadEstimate


class CaseError(Exception):
    """No correct kernel could pass this case, so it says nothing about the kernel."""


@dataclass(frozen=True)
class Signature:
    shape: tuple[int, ...]
    dtype: torch.dtype
    differentiable: bool


@dataclass(frozen=True)
class Truth:
    signatures: dict[str, Signature]
    """Of the outputs, as the kernel must return them."""
    expected: Tensors
    """The outputs as they are compared, then the gradients. Floats are float64."""


class Problem:
    """Everything is computed when it is first needed, so a case that a kernel refuses costs little."""

    def __init__(self, op: Op, case: Case) -> None:
        self.op = op
        self.axes = case.axes()
        self.described = op.describe(self.axes)
        self.exact = op.exact(self.axes)
        self._expanded = case.expanded
        self._declared_dtypes = op.output_dtypes(self.axes)
        self.differentiated = tuple(
            name for name in op.differentiable if case.backward and self.described.get(name) is not None
        )
        self._spreads: dict[int, dict[str, Spread]] = {}
        self._upstream: Tensors = {}

    @cached_property
    def footprint(self) -> int:
        return footprint(self.op, self.axes)

    @cached_property
    def arguments(self) -> Arguments:
        return make_arguments(self.described, self.axes, self._expanded)

    @cached_property
    def truth(self) -> Truth:
        evaluation = Evaluation(self.op, self.arguments, self.differentiated)
        signatures = {
            name: Signature(
                tuple(output.shape),
                self._declared_dtypes.get(
                    name, self.axes.dtype if output.is_floating_point() else output.dtype
                ),
                # An input that is handed back as it came has no gradient to check.
                output.grad_fn is not None,
            )
            for name, output in evaluation.outputs.items()
        }
        results = evaluation.results(self._upstream_for(signatures))
        truth = Truth(signatures, {name: result.contiguous() for name, result in results.items()})
        self._check_range(truth)
        return truth

    @property
    def upstream(self) -> Tensors:
        """The gradient that flows into each differentiable output."""
        return self._upstream_for(self.truth.signatures)

    @cached_property
    def inputs_hash(self) -> str:
        return hash_inputs(self.arguments, self.upstream)

    def dtype_of(self, result: str) -> torch.dtype:
        """The dtype whose rounding a compared result has had."""
        if result.startswith(GRADIENT):
            dtype: torch.dtype = self.arguments[result.removeprefix(GRADIENT)].dtype
            return dtype
        return self._declared_dtypes.get(result, self.axes.dtype)

    def is_exact(self, result: str) -> bool:
        """Data movement, integers and quantised codes have no noise."""
        dtype = self.dtype_of(result)
        is_float = self.truth.expected[result].is_floating_point() and dtype.is_floating_point
        return self.exact or not is_float or dtype.itemsize == 1

    def spreads(self, stage: int) -> dict[str, Spread]:
        """The noise of each inexact result, from the runs of that stage."""
        if stage not in self._spreads:
            self._spreads[stage] = self._estimate(stage) if stage else {}
        return self._spreads[stage]

    def bytes_held(self) -> int:
        """About how much memory what has been computed so far takes."""
        tensors = [
            each for each in vars(self).get("arguments", {}).values() if isinstance(each, torch.Tensor)
        ]
        tensors += self.truth.expected.values() if "truth" in vars(self) else []
        tensors += [spread.sigma for spreads in self._spreads.values() for spread in spreads.values()]
        return sum(tensor.nbytes for tensor in tensors)

    def _estimate(self, stage: int) -> dict[str, Spread]:
        estimates = {
            name: SpreadEstimate(expected, self.dtype_of(name))
            for name, expected in self.truth.expected.items()
            if expected.numel() and not self.is_exact(name)
        }
        for number, run in enumerate(STAGES[stage]):
            disturbance = Disturbance(self.axes.dtype, 100 * stage + number, run.amplitude, run.snap)
            dtype = torch.promote_types(run.dtype, self.axes.dtype)
            evaluation = Evaluation(self.op, self.arguments, self.differentiated, dtype, disturbance)
            results = evaluation.results(self.upstream)
            for name, estimate in estimates.items():
                estimate.add(results.pop(name), run)
        return {name: estimates.pop(name).finish() for name in list(estimates)}

    def _upstream_for(self, signatures: dict[str, Signature]) -> Tensors:
        if not self._upstream:
            self._upstream = {
                name: make_upstream(name, each.shape, each.dtype, self.axes, UPSTREAM in self._expanded)
                for name, each in signatures.items()
                if each.differentiable
            }
        return self._upstream

    def _check_range(self, truth: Truth) -> None:
        for name, expected in truth.expected.items():
            dtype = self.dtype_of(name)
            if self.exact or not (
                expected.numel() and expected.is_floating_point() and dtype.is_floating_point
            ):
                continue
            least, most = expected.aminmax()
            if not (peak := max(-float(least), float(most))) <= torch.finfo(dtype).max:
                raise CaseError(
                    f"the true {name} reaches {peak:.3g}, which {dtype} cannot hold: "
                    "give the case smaller values or sizes"
                )
