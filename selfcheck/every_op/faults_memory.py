"""Faults of addressing, planted in every op."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.planting import GITHUB, misreading, then, with_gradient
from .._shared.types import Change, Kernel
from .kernels import CORRECT, FORWARD_ONLY, OPERANDS

catalogue = Catalogue()

_REPORTS = {
    ("attention", "q"): "pytorch/pytorch/issues/181133",
    ("rope", "x"): "vllm-project/vllm/pull/17091",
}
_VECTOR_BYTES = 16
_MAY_OVERWRITE = ("top_k_top_p",)


def _as_if_contiguous(x: Tensor) -> Tensor:
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())


def _outer_stride_derived(x: Tensor) -> Tensor:
    return x.as_strided(x.shape, (x.shape[1] * x.stride(1), *x.stride()[1:])) if x.dim() > 1 else x


def _aligned_down(x: Tensor) -> Tensor:
    offset = int(x.storage_offset())
    return x.as_strided(x.shape, x.stride(), offset - offset % (_VECTOR_BYTES // x.element_size()))


def _plant_misaddressing(op: str, operand: str, name: str, view: Change, report: str = "") -> None:
    kernel = misreading(CORRECT[op], operand, lambda x: view(x).clone())
    catalogue.fault(op, name, when=lambda case: operand in case.layouts, report=report)(kernel)


def _scribble(x: Tensor) -> Tensor:
    x.data.zero_()
    return x


def _use_as_scratch(op: str, operand: str, **arguments: Any) -> Any:
    results = CORRECT[op](**{**arguments, operand: arguments[operand].clone()})
    _scribble(arguments[operand])
    return results


def _pad_in_place(x: Tensor) -> Tensor:
    """Fills the last vector up with zeros."""
    if x.is_contiguous():
        _scribble(x.data.as_strided([-x.numel() % 8], [1], x.storage_offset() + x.numel()))
    return x


def _upstream(op: str, change: Change) -> Kernel:
    return then(CORRECT[op], lambda y: with_gradient(y, change))


def _consume(upstream: Tensor) -> Tensor:
    kept = upstream.clone()
    _scribble(upstream)
    return kept


for op, names in OPERANDS.items():
    operands = names.split()
    main = operands[0]
    for operand in operands:
        report = GITHUB + _REPORTS[op, operand] if (op, operand) in _REPORTS else ""
        _plant_misaddressing(op, operand, f"the strides of {operand} are ignored", _as_if_contiguous, report)
    if op != "rope_table":
        _plant_misaddressing(op, main, f"the outer stride of {main} is derived", _outer_stride_derived)
    report = GITHUB + "NVIDIA/TransformerEngine/pull/886" if op == "rms_norm" else ""
    _plant_misaddressing(op, main, f"vector loads take {main} to be aligned", _aligned_down, report)
    catalogue.fault(op, f"{main} is padded to whole vectors in place")(
        misreading(CORRECT[op], main, _pad_in_place)
    )
    if op not in _MAY_OVERWRITE:
        catalogue.fault(op, f"{main} is used as scratch space")(partial(_use_as_scratch, op, main))
    # A mean loss is a scalar, which has no strides.
    if op not in (*FORWARD_ONLY, "linear_cross_entropy"):
        catalogue.fault(op, "the upstream strides are ignored", when=lambda case: "grad" in case.layouts)(
            _upstream(op, _as_if_contiguous)
        )
    if op not in FORWARD_ONLY:
        report = GITHUB + "linkedin/Liger-Kernel/pull/376" if op == "rms_norm" else ""
        catalogue.fault(op, "the backward overwrites the upstream gradient", report=report)(
            _upstream(op, _consume)
        )
