"""Faults of addressing and of state, planted in every op."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.planting import GITHUB, given, misreading, then, with_gradient, writing
from .._shared.types import Change, Kernel
from .kernels import CORRECT

catalogue = Catalogue()

# Each op's tensors, with its main input first and, last, one that a kernel might prepare once and keep.
_OPERANDS = {
    "activation": "x",
    "add_rms_norm": "x residual weight",
    "attention": "q k v bias alibi_slopes mask",
    "attention_varlen": "q k v cu_seqlens_k",
    "cross_entropy": "logits target",
    "ffn": "x down_weight gate_weight up_bias gate_bias down_bias up_weight",
    "grouped_linear": "x weight group_sizes",
    "kv_cache_write": "k v slots",
    "layer_norm": "x bias weight",
    "linear": "x bias weight",
    "moe_topk": "logits",
    "paged_attention": "q k_cache v_cache seq_lens block_table",
    "quantize": "x",
    "rms_norm": "x weight",
    "rope": "x sin cos",
    "rope_table": "positions",
    "scaled_linear": "x weight x_scale bias weight_scale",
    "self_attention": "x qkv_bias out_weight mask qkv_weight",
    "softmax": "x mask",
}
_FORWARD_ONLY = ("kv_cache_write", "moe_topk", "paged_attention", "quantize", "rope_table", "scaled_linear")
_REPORTS = {
    ("attention", "q"): "pytorch/pytorch/issues/181133",
    ("rope", "x"): "vllm-project/vllm/pull/17091",
}
_VECTOR_BYTES = 16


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


def _among_other_calls(case: Any) -> bool:
    return case.after is not None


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


def _plant_stale_copy(op: str, operand: str) -> None:
    kept: dict[object, Tensor] = {}

    def prepared(x: Tensor) -> Tensor:
        return kept.setdefault((x.data_ptr(), x.shape), x.detach().clone())

    name = f"{operand} is cached by its address"
    catalogue.fault(op, name, when=_among_other_calls, reset=kept.clear)(
        misreading(CORRECT[op], operand, prepared)
    )


def _plant_shared_output(op: str) -> None:
    kept: dict[object, Tensor] = {}

    def into_workspace(y: Tensor) -> Tensor:
        return kept.setdefault(y.shape, torch.empty_like(y)).data.copy_(y)

    name = "every call returns the same buffer"
    catalogue.fault(op, name, when=_among_other_calls, reset=kept.clear)(writing(CORRECT[op], into_workspace))


def _plant_stale_options(op: str, *options: str) -> None:
    plans: dict[object, dict[str, Any]] = {}

    def planned(true: Any) -> dict[str, Any]:
        shape = getattr(true, _OPERANDS[op].split()[0]).shape
        return plans.setdefault(shape, {name: getattr(true, name) for name in options})

    name = f"a plan cached by shape keeps its first {' and '.join(options)}"
    catalogue.fault(op, name, when=_among_other_calls, reset=plans.clear)(given(CORRECT[op], planned))


def _plant_uncleared_gradient(op: str, operand: str) -> None:
    totals: dict[object, Tensor] = {}

    def added(gradient: Tensor) -> Tensor:
        return totals.setdefault(gradient.shape, torch.zeros_like(gradient)).add_(gradient).clone()

    kernel = given(CORRECT[op], lambda true: {operand: with_gradient(getattr(true, operand), added)})
    catalogue.fault(op, f"the accumulator of grad {operand} is zeroed only once", reset=totals.clear)(kernel)


def _upstream(op: str, change: Change) -> Kernel:
    return then(CORRECT[op], lambda y: with_gradient(y, change))


def _consume(upstream: Tensor) -> Tensor:
    kept = upstream.clone()
    _scribble(upstream)
    return kept


for op, names in _OPERANDS.items():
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
    catalogue.fault(op, f"{main} is used as scratch space")(partial(_use_as_scratch, op, main))
    _plant_shared_output(op)
    _plant_stale_copy(op, operands[-1])
    if op not in _FORWARD_ONLY:
        catalogue.fault(op, "the upstream strides are ignored", when=lambda case: "grad" in case.layouts)(
            _upstream(op, _as_if_contiguous)
        )
        report = GITHUB + "linkedin/Liger-Kernel/pull/376" if op == "rms_norm" else ""
        catalogue.fault(op, "the backward overwrites the upstream gradient", report=report)(
            _upstream(op, _consume)
        )

for op, *options in (
    ("activation", "kind"),
    ("attention", "causal"),
    ("attention", "scale"),
    ("attention", "window"),
    ("attention", "softcap"),
    ("attention_varlen", "causal"),
    ("attention_varlen", "window", "softcap"),
    ("cross_entropy", "ignore_index"),
    ("cross_entropy", "label_smoothing"),
    ("ffn", "activation"),
    ("layer_norm", "eps"),
    ("moe_topk", "renormalize"),
    ("paged_attention", "scale"),
    ("paged_attention", "window"),
    ("rms_norm", "eps"),
    ("add_rms_norm", "eps"),
    ("rope", "interleaved"),
    ("rope_table", "base"),
    ("self_attention", "causal"),
    ("softmax", "scale"),
):
    _plant_stale_options(op, *options)

for op, operand in (("attention", "q"), ("layer_norm", "bias"), ("linear", "weight"), ("rms_norm", "weight")):
    _plant_uncleared_gradient(op, operand)
