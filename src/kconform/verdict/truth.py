"""A case's expected values: the reference in float64, on the very inputs that the kernel gets."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from kconform.contract.fields import GradientInto
from kconform.contract.inputs import CaseInputs
from kconform.contract.op import Arguments
from kconform.verdict.evaluation import Evaluation
from kconform.verdict.interface import CaseError, Signature, Tensors
from kconform.verdict.op_functions import judged_masks, masked


@dataclass(frozen=True)
class Truth:
    signatures: dict[str, Signature]
    expected: Tensors
    """The outputs as they are compared, then the gradients."""
    judged_shares: dict[str, float]
    """For each result with a mask, the share of its elements that count."""

    def facts(self) -> dict[str, Any]:
        """All but the tensors, as JSON."""
        return {"signatures": signatures_as_json(self.signatures), "judged_shares": self.judged_shares}

    @classmethod
    def from_facts(cls, facts: dict[str, Any], expected: Tensors) -> Truth:
        return cls(signatures_from_json(facts["signatures"]), expected, facts["judged_shares"])


def signatures_as_json(signatures: dict[str, Signature]) -> dict[str, Any]:
    return {
        name: [each.shape, str(each.dtype).removeprefix("torch."), each.differentiable, each.any_integer]
        for name, each in signatures.items()
    }


def signatures_from_json(listed: dict[str, Any]) -> dict[str, Signature]:
    return {
        name: Signature(tuple(shape), getattr(torch, dtype), *flags)
        for name, (shape, dtype, *flags) in listed.items()
    }


def compute_truth(inputs: CaseInputs, arguments: Arguments) -> tuple[Truth, Tensors]:
    """With the upstream gradients that it rests on."""
    evaluation = Evaluation(inputs.op, arguments, inputs.differentiated)
    signatures = signatures_of(inputs, evaluation.outputs)
    upstream = upstream_for(inputs, signatures)
    results = evaluation.results(upstream)
    del evaluation
    expected = {name: _kept(inputs, name, results.pop(name)) for name in list(results)}
    masks = judged_masks(inputs.op, arguments, bool(upstream))
    shares = {name: float(mask.double().mean()) for name, mask in masks.items() if mask.any()}
    return Truth(signatures, expected, shares), upstream


def signatures_of(inputs: CaseInputs, outputs: Tensors) -> dict[str, Signature]:
    return {name: _signature(inputs, name, output) for name, output in outputs.items()}


def upstream_for(inputs: CaseInputs, signatures: dict[str, Signature]) -> Tensors:
    """No gradient flows into what is not judged."""
    upstream = {
        name: inputs.upstream(name, each.shape, each.dtype)
        for name, each in signatures.items()
        if each.differentiable
    }
    return masked(upstream, judged_masks(inputs.op, inputs.arguments))


def is_exact(inputs: CaseInputs, name: str, expected: torch.Tensor) -> bool:
    """Data movement, integers and quantised codes have no noise."""
    dtype = inputs.dtype_of_result(name)
    is_float = expected.is_floating_point() and dtype.is_floating_point
    return (
        not is_float
        or dtype.itemsize == 1
        or _is_only_moved(inputs, name)
        or _counts(inputs, expected, dtype)
    )


def _counts(inputs: CaseInputs, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether it is made of sums of small whole numbers, which every order of adding gets exactly."""
    if not (inputs.op.sums_products and inputs.settings.profile.is_sparse and expected.numel()):
        return False
    return float(expected.abs().max()) <= 1 / torch.finfo(dtype).eps


def _is_only_moved(inputs: CaseInputs, name: str) -> bool:
    exact = inputs.op.exact(inputs.settings)
    return name in exact if isinstance(exact, Collection) else bool(exact)


def _signature(inputs: CaseInputs, name: str, output: torch.Tensor) -> Signature:
    dtype = inputs.declared_dtypes.get(
        name, inputs.float_dtype if output.is_floating_point() else output.dtype
    )
    # In a float case, an int64 result can only hold ids.
    holds_ids = name in inputs.op.ids or (dtype == torch.int64 and inputs.settings.dtype.is_floating_point)
    # An input that is handed back as it came has no gradient to check.
    differentiable = output.grad_fn is not None and not _gradient_is_off(inputs, name)
    return Signature(tuple(output.shape), dtype, differentiable, holds_ids)


def _gradient_is_off(inputs: CaseInputs, output: str) -> bool:
    flag = GradientInto(output)
    return any(each == flag and not getattr(inputs.settings, name) for name, each in inputs.op.params.items())


def _kept(inputs: CaseInputs, name: str, result: torch.Tensor) -> torch.Tensor:
    """A true result as it is held: in float32 where that is 8,000 times finer than the kernel's."""
    if not result.is_floating_point():
        return result.contiguous()
    dtype = inputs.dtype_of_result(name)
    result = result.to(torch.float32 if dtype.itemsize < 4 else torch.float64).contiguous()
    if not result.numel() or not dtype.is_floating_point or _is_only_moved(inputs, name):
        return result
    if name in inputs.op.nonfinite:
        # What is too large for the dtype rounds to an infinity.
        stored = result.to(dtype).to(result.dtype)
        return result.where(stored.abs() < math.inf, stored)
    least, most = result.aminmax()
    if not (peak := max(-float(least), float(most))) <= torch.finfo(dtype).max:
        raise CaseError(
            f"the true {name} reaches {peak:.3g}, which {dtype} cannot hold: "
            "give the case smaller values or sizes"
        )
    return result
