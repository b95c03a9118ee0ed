"""Faults of precision and range: the right formula in too narrow a type."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import Arithmetic, in_blocks, stored
from .._shared.common_faults import CommonFaults
from .._shared.planting import (
    GITHUB,
    backward_only,
    is_short,
    with_values,
    without_low_bits,
)
from .._shared.types import HALVES, Kernel
from ..attention.ops import family
from ..attention.tiled import Flash
from ..feed_forward.activations import on_joined
from ..feed_forward.kernels import ffn, linear
from .kernels import CORRECT

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
at_any_size = partial(catalogue.fault, when=is_short)
_FIRST_OPERANDS = {"attention": "v", "paged_attention": "v_cache", "kv_cache_write": "k"}
_FIRST_OPERANDS |= {"cross_entropy": "logits", "moe_topk": "logits"}


def _truncating(op: str, **arguments: Any) -> Tensor:
    dtype = arguments[_FIRST_OPERANDS.get(op, "x")].dtype
    wide = {
        name: each.float() if isinstance(each, Tensor) and each.dtype == dtype else each
        for name, each in arguments.items()
    }
    cut = partial(without_low_bits, bits=16 if dtype == torch.bfloat16 else 13)
    return with_values(CORRECT[op](**wide), cut).to(dtype)


for op in ("activation", "attention", "layer_norm", "linear", "rms_norm", "rope", "softmax"):
    at_any_size(op, "the result is truncated, not rounded", dtypes=HALVES)(partial(_truncating, op))


for op in (
    *("activation", "add_rms_norm", "attention", "cross_entropy", "grouped_linear", "kv_cache_write"),
    *("linear", "moe_topk", "paged_attention", "quantize", "rope"),
):
    common.operand_through_float16(op, _FIRST_OPERANDS.get(op, "x"))

for op in ("attention_varlen", "ffn", "layer_norm", "rope_table", "scaled_linear", "softmax"):
    common.result_through_bfloat16(op)

for op, operand in (("attention", "k"), ("linear", "weight"), ("rms_norm", "x"), ("cross_entropy", "logits")):
    common.gradient_through_float16(op, operand)


def _in_style(op: str, ops: Arithmetic) -> Kernel:
    project = partial(linear, ops=ops)
    if op in ("ffn", "grouped_linear"):
        return partial(CORRECT[op], project=project)
    attention_ops = family(Flash(ops, tile=1 << 20), project)
    return attention_ops.get(op) or partial(CORRECT[op], ops=ops)


class Tf32(Arithmetic):
    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        return without_low_bits(left, 13) @ without_low_bits(right, 13)


for op in ("attention", "ffn", "grouped_linear", "linear", "paged_attention", "self_attention"):
    at_any_size(op, "products run in TF32", dtypes=["float32"])(_in_style(op, Tf32()))
at_any_size("linear", "the backward's products run in TF32", dtypes=["float32"])(
    backward_only(CORRECT["linear"], _in_style("linear", Tf32()))
)


class NarrowSums(Arithmetic):
    """Running sums are stored in a 16-bit dtype after every few terms."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def sum(self, x: Tensor, axis: int = -1) -> Tensor:
        x = x.transpose(axis, -1)
        total = x[..., :0].sum(-1, keepdim=True)
        for part in in_blocks(x, _stretch(x)).sum(-1, keepdim=True).unbind(-2):
            total = stored(total + part, self._dtype)
        return total.transpose(axis, -1)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        total = left[..., :0] @ right[..., :0, :]
        for a, b in zip(left.split(_stretch(left), -1), right.split(_stretch(left), -2), strict=True):
            total = stored(total + a @ b, self._dtype)
        return total


def _stretch(x: Tensor) -> int:
    return max(16, x.shape[-1] // 512)


def _narrow_sums(op: str, **arguments: Any) -> Any:
    dtype = arguments.get("out_dtype") or arguments[_FIRST_OPERANDS.get(op, "x")].dtype
    return _in_style(op, NarrowSums(dtype))(**arguments)


for op in (
    *("add_rms_norm", "attention", "cross_entropy", "ffn", "grouped_linear", "layer_norm", "linear"),
    *("paged_attention", "rms_norm", "scaled_linear", "softmax"),
):
    report = GITHUB + "microsoft/onnxruntime/issues/29034" if op == "add_rms_norm" else ""
    catalogue.fault(op, "sums are held in 16 bits", dtypes=HALVES, report=report)(partial(_narrow_sums, op))
for op in ("layer_norm", "linear", "rms_norm"):
    catalogue.fault(op, "the backward's sums are held in 16 bits", dtypes=HALVES)(
        backward_only(CORRECT[op], partial(_narrow_sums, op))
    )


class Overflowing(Arithmetic):
    def sigmoid(self, x: Tensor) -> Tensor:
        return x.exp() / (1 + x.exp())

    def tanh(self, x: Tensor) -> Tensor:
        return ((2 * x).exp() - 1) / ((2 * x).exp() + 1)


for kind, function in (("silu", "sigmoid"), ("gelu_tanh", "tanh")):
    overflowing = _in_style("activation", Overflowing())
    catalogue.fault(
        "activation",
        f"{function} is a ratio of exponentials",
        when=lambda case, kind=kind: case.kind == kind,  # type: ignore[misc]
    )(overflowing)
    catalogue.fault(
        "ffn",
        f"{function} is a ratio of exponentials",
        when=lambda case, kind=kind: case.activation == kind,  # type: ignore[misc]
    )(partial(ffn, activate=on_joined(overflowing)))
for op, kernel in family(Flash(Overflowing())).items():
    if op != "self_attention":
        catalogue.fault(op, "the cap's tanh is a ratio of exponentials", when=lambda case: case.softcap)(
            kernel
        )
